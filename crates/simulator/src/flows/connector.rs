//! Joins flows to the pretend systems, over a network on which calls fail.

use std::ops::ControlFlow;

use crosstie_connect::{Connector, Fault, ReadSummary, Row, UnansweredCause, Write, Written};
use crosstie_model::flow::Endpoint;
use serde_json::Value as Json;

use super::{
    Shared,
    plan::{Kind, NAMES, Table},
    reads::Listing,
    systems::{Systems, Weather},
};

/// Far more than a few dozen rows can need. It ends a run that would otherwise go on for ever.
const MOST_CALLS_IN_A_RUN: usize = 3000;

struct Pretend {
    systems: Shared,
    table: Table,
}

impl crosstie_flow::Systems for Shared {
    fn open(&self, endpoint: &Endpoint) -> Box<dyn Connector> {
        let system =
            NAMES.iter().position(|name| *name == endpoint.connection.name.as_str()).unwrap_or_default();
        let call = if let crosstie_model::flow::EndpointKind::Http(http) = &endpoint.kind {
            http.calls().next()
        } else {
            None
        };
        let path = call.map(|call| call.url.to_string()).unwrap_or_default();
        let kind = Kind::ALL.into_iter().find(|kind| path.contains(kind.name())).unwrap_or(Kind::Orders);
        Box::new(Pretend { systems: self.clone(), table: Table { system, kind } })
    }
}

impl Systems {
    pub fn is_unlucky(&mut self, odds: u8) -> bool {
        self.weather == Weather::Stormy && self.dice.u8(..odds) == 0
    }

    /// What may happen before any call is carried out.
    pub fn approach(&mut self, table: Table, call: &str) -> Result<(), Fault> {
        self.traffic.calls += 1;
        if self.traffic.calls == MOST_CALLS_IN_A_RUN {
            self.break_promise(format!("traffic never ends: one run makes {MOST_CALLS_IN_A_RUN} calls"));
        }
        if self.fate.get().is_down || self.broken.is_some() {
            return Err(Fault::Stopped("the run is over".into()));
        }
        if self.is_unlucky(12) {
            self.let_a_user_act();
        }
        let fault = match self.is_unlucky(25).then(|| self.dice.u8(..3)) {
            None => return Ok(()),
            Some(0) => Fault::Throttled { cause: "throttled".into(), next_page: None },
            Some(1) => Fault::Unanswered(UnansweredCause::ServerError, "500".into()),
            Some(_) => Fault::Unanswered(UnansweredCause::Lost, "the call was lost".into()),
        };
        self.tell(table, "calls failed", format!("a {call} fails: {fault}"));
        Err(fault)
    }
}

impl Pretend {
    fn list(
        &self,
        mut listing: Listing,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        loop {
            let page = self.systems.get().next_page(&mut listing).map_err(|fault| match fault {
                Fault::Throttled { cause, .. } => Fault::Throttled { cause, next_page: listing.bookmark() },
                other => other,
            })?;
            if page.is_empty() || page.into_iter().try_for_each(&mut *take).is_break() {
                return Ok(listing.summary);
            }
        }
    }
}

impl Connector for Pretend {
    fn check(&self) -> Result<(), Fault> {
        Ok(())
    }

    fn max_writes_at_once(&self) -> usize {
        self.systems.get().habits(self.table).width
    }

    fn proves_deletes(&self) -> bool {
        false
    }

    fn reads_one_snapshot(&self) -> bool {
        false
    }

    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.list(Listing::new(self.table, since), take)
    }

    fn resume(
        &self,
        next_page: &Json,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.systems.get().tell(self.table, "reads resumed", format!("a read goes on from {next_page}"));
        self.list(Listing::resumed(self.table, next_page), take)
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        creates.iter().map(|create| self.systems.get().look_up(self.table, &create.key)).collect()
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        let get = |write: &&Write| {
            let fields = self.systems.get().reread(self.table, write.id().map_or("", |id| id.as_str()))?;
            Ok(fields.map(|fields| Row { fields, etag: None }))
        };
        writes.iter().map(get).collect()
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        writes.iter().map(|write| self.systems.get().write(self.table, write)).collect()
    }
}
