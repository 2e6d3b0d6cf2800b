//! Joins flows to the simulated systems, over a network on which calls fail.

use std::ops::ControlFlow;

use crosstie_connect::{Change, Connector, Fault, ReadSummary, Row, UnansweredCause, Write, Written};
use crosstie_model::{
    Text,
    flow::{Endpoint, Path},
};
use serde_json::Value as Json;

use super::{
    SharedSystems,
    child_rows::{flattened, with_children},
    plan::{NAMES, Table, TableKind},
    reads::ListRead,
    systems::{FaultMode, SimulatedSystems},
};

/// This is far more than a few dozen rows can need. It ends a run that would otherwise go on for ever.
const MAX_CALLS_IN_A_RUN: usize = 3000;

struct SimulatedConnector {
    systems: SharedSystems,
    table: Table,
    endpoint: Endpoint,
}

impl crosstie_flow::Systems for SharedSystems {
    fn open(&self, endpoint: &Endpoint) -> Box<dyn Connector> {
        let system =
            NAMES.iter().position(|name| *name == endpoint.connection.name.as_str()).unwrap_or_default();
        let call = if let crosstie_model::flow::EndpointKind::Http(http) = &endpoint.kind {
            http.calls().next()
        } else {
            None
        };
        let path = call.map(|call| call.url.to_string()).unwrap_or_default();
        let kind =
            TableKind::ALL.into_iter().find(|kind| path.contains(kind.name())).unwrap_or(TableKind::Orders);
        Box::new(SimulatedConnector {
            systems: self.clone(),
            table: Table { system, kind },
            endpoint: endpoint.clone(),
        })
    }
}

impl SimulatedSystems {
    /// True once in `odds` times, but only while faults are on.
    pub fn faults_one_in(&mut self, odds: u8) -> bool {
        self.fault_mode == FaultMode::Faulty && self.rng.u8(..odds) == 0
    }

    /// Before a call is carried out, a user may act, and the call may fail.
    pub fn before_call(&mut self, table: Table, call: &str) -> Result<(), Fault> {
        self.traffic.calls += 1;
        if self.traffic.calls == MAX_CALLS_IN_A_RUN {
            self.break_promise(format!("traffic never ends: one run makes {MAX_CALLS_IN_A_RUN} calls"));
        }
        if self.env.get().is_down || self.broken.is_some() {
            return Err(Fault::Stopped("the run is over".into()));
        }
        if self.faults_one_in(12) {
            self.let_a_user_act();
        }
        let fault = match self.faults_one_in(25).then(|| self.rng.u8(..3)) {
            None => return Ok(()),
            Some(0) => Fault::Throttled { cause: "throttled".into(), next_page: None },
            Some(1) => Fault::Unanswered(UnansweredCause::ServerError, "500".into()),
            Some(_) => Fault::Unanswered(UnansweredCause::Lost, "the call was lost".into()),
        };
        self.count_and_log(table, "calls failed", format!("a {call} fails: {fault}"));
        Err(fault)
    }
}

impl SimulatedConnector {
    fn shown(&self, row: Json) -> Json {
        with_children(&self.endpoint.children, row)
    }

    fn write_one(&self, write: &Write) -> Result<Written, Fault> {
        let mut systems = self.systems.get();
        let at = write.id().and_then(|id| systems.find(self.table, id));
        let flat =
            flattened(&self.endpoint.children, write, at.map_or(&Json::Null, |at| &systems.rows[at].fields));
        if flat.payload != write.payload {
            systems.tally.count("writes of child rows", 1);
        }
        let written = systems.write(self.table, &flat)?;
        Ok(Written { answer: self.shown(written.answer), ..written })
    }

    fn list(
        &self,
        mut listing: ListRead,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        loop {
            let page = self.systems.get().next_page(&mut listing).map_err(|fault| match fault {
                Fault::Throttled { cause, .. } => Fault::Throttled { cause, next_page: listing.bookmark() },
                other => other,
            })?;
            if page.is_empty()
                || page.into_iter().map(|row| self.shown(row)).try_for_each(&mut *take).is_break()
            {
                return Ok(listing.summary);
            }
        }
    }
}

impl Connector for SimulatedConnector {
    fn check(&self) -> Result<(), Fault> {
        Ok(())
    }

    fn max_writes_at_once(&self) -> usize {
        self.systems.get().profile(self.table).width
    }

    fn proves_deletes(&self) -> bool {
        false
    }

    fn reads_one_snapshot(&self) -> bool {
        false
    }

    fn id_parts(&self) -> &[Path] {
        &self.endpoint.id_parts
    }

    fn id_after(&self, update: &Write) -> Option<Text> {
        let Change::Update(id) = &update.change else { return None };
        self.endpoint.id_after(id, &update.payload).filter(|_| !self.endpoint.id_parts.is_empty())
    }

    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.list(ListRead::new(self.table, since), take)
    }

    fn resume(
        &self,
        next_page: &Json,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.systems.get().count_and_log(
            self.table,
            "reads resumed",
            format!("a read goes on from {next_page}"),
        );
        self.list(ListRead::resumed(self.table, next_page), take)
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        let find = |create: &&Write| {
            let rows = self.systems.get().look_up(self.table, &create.key)?;
            Ok(rows.map(|rows| rows.into_iter().map(|row| self.shown(row)).collect()))
        };
        creates.iter().map(find).collect()
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        let get = |write: &&Write| {
            let fields = self.systems.get().reread(self.table, write.id().map_or("", |id| id.as_str()))?;
            Ok(fields.map(|fields| Row { fields: self.shown(fields), etag: None }))
        };
        writes.iter().map(get).collect()
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        writes.iter().map(|write| self.write_one(write)).collect()
    }
}
