//! A connector for dry runs: it reads the real system, and only notes what it is told to write.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    sync::{Arc, Mutex, PoisonError},
};

use crosstie_connect::{Change, Connector, Fault, ReadSummary, Row, Write, Written};
use crosstie_engine::Op;
use crosstie_model::{
    Text,
    flow::{Endpoint, Path},
};
use serde::Serialize;
use serde_json::{Value as Json, json};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlannedWrite {
    pub flow: String,
    pub connection: String,
    pub op: Op,
    /// The source's ID, or in a hub flow the record's.
    pub key: String,
    /// The destination's ID. What would be created has a made-up one, such as `(new 1)`.
    pub id: String,
    pub payload: Json,
}

pub(crate) struct Rehearsal {
    real: Box<dyn Connector>,
    flow: String,
    connection: String,
    id_field: Path,
    planned: Arc<Mutex<Vec<PlannedWrite>>>,
    /// The rows that the real system does not hold as they would be by now.
    pretended: Mutex<HashMap<Text, Json>>,
}

impl Rehearsal {
    pub fn new(
        real: Box<dyn Connector>,
        flow: &str,
        endpoint: &Endpoint,
        planned: Arc<Mutex<Vec<PlannedWrite>>>,
    ) -> Self {
        let (connection, id_field) = (endpoint.connection.name.to_string(), endpoint.id.clone());
        Self { real, flow: flow.into(), connection, id_field, planned, pretended: Mutex::default() }
    }
}

impl Connector for Rehearsal {
    fn check(&self) -> Result<(), Fault> {
        self.real.check()
    }

    fn proves_deletes(&self) -> bool {
        true
    }

    fn width(&self) -> usize {
        self.real.width()
    }

    fn reads_one_snapshot(&self) -> bool {
        self.real.reads_one_snapshot()
    }

    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.real.read(since, take)
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        self.real.find(creates)
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        let pretended = self.pretended.lock().unwrap_or_else(PoisonError::into_inner);
        let known = |write: &Write| {
            pretended.get(write.id()?).map(|fields| Row { fields: fields.clone(), etag: None })
        };
        let mut real = self
            .real
            .get(&writes.iter().copied().filter(|write| known(write).is_none()).collect::<Vec<_>>())
            .into_iter();
        writes
            .iter()
            .filter_map(|write| known(write).map(|row| Ok(Some(row))).or_else(|| real.next()))
            .collect()
    }

    fn holds(&self, writes: &[&Write]) -> Result<Option<Vec<bool>>, Fault> {
        self.real.holds(writes)
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        let mut planned = self.planned.lock().unwrap_or_else(PoisonError::into_inner);
        let mut pretended = self.pretended.lock().unwrap_or_else(PoisonError::into_inner);
        let note = |write: &&Write| {
            let (op, id) = match &write.change {
                Change::Create | Change::Repeat => {
                    (Op::Create, format!("(new {})", planned.len() + 1).into())
                }
                Change::Update(id) => (Op::Update, id.clone()),
                Change::Delete(id) => (Op::Delete, id.clone()),
            };
            // A row that has only its ID tells the hub nothing new.
            let (mut row, mut answer) = (json!({}), write.payload.clone());
            [&mut row, &mut answer]
                .into_iter()
                .for_each(|record| self.id_field.set(record, id.as_str().into()));
            pretended.insert(id.clone(), row);
            let (flow, connection, payload) =
                (self.flow.clone(), self.connection.clone(), write.payload.clone());
            planned.push(PlannedWrite {
                flow,
                connection,
                op,
                key: write.key.to_string(),
                id: id.to_string(),
                payload,
            });
            Ok(Written { id: Some(id), answer })
        };
        writes.iter().map(note).collect()
    }
}
