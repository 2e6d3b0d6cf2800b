//! A connector for dry runs. It reads the real system, and only notes what it is told to write.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crosstie_connect::{Change, Connector, CycleRow, Fault, ReadSummary, Row, SqlTable, Write, Written};
use crosstie_engine::Op;
use crosstie_model::{
    Text,
    flow::{Endpoint, Path, id_in, join_key, key_part},
};
use serde::Serialize;
use serde_json::{Value as Json, json};

/// In a dry run, the first new row gets the ID -1900000001. It is a number so that expressions can calculate with
/// it, and one that no real row is likely to have.
const MADE_UP_IDS: i64 = -1_900_000_000;

/// A write that a real run would make.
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

pub(crate) struct DryRunConnector {
    real: Box<dyn Connector>,
    flow: String,
    connection: String,
    id_field: Path,
    planned: Arc<Mutex<Vec<PlannedWrite>>>,
    /// The rows that the run has pretended to write. They are not read from the real system, which does not have
    /// those writes.
    pretended: Mutex<HashMap<Text, Json>>,
}

impl DryRunConnector {
    pub fn new(
        real: Box<dyn Connector>,
        flow: &str,
        endpoint: &Endpoint,
        planned: Arc<Mutex<Vec<PlannedWrite>>>,
    ) -> Self {
        let (connection, id_field) = (endpoint.connection.name.to_string(), endpoint.id.clone());
        Self { real, flow: flow.into(), connection, id_field, planned, pretended: Mutex::default() }
    }

    /// The ID of a row that is not really created. A key of several parts keeps those that the create gives, since a
    /// reference to the row may share them.
    fn id_for(&self, create: &Write, made_up: &str) -> Text {
        match self.real.id_parts() {
            [] | [_] => made_up.into(),
            parts => {
                let given = |part: &Path| part.get(&create.payload).and_then(key_part).unwrap_or(made_up);
                join_key(&Vec::from_iter(parts.iter().map(given))).into()
            }
        }
    }

    fn planned(&self) -> MutexGuard<'_, Vec<PlannedWrite>> {
        self.planned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connector for DryRunConnector {
    fn check(&self) -> Result<(), Fault> {
        self.real.check()
    }

    fn lacks_table(&self) -> bool {
        self.real.lacks_table()
    }

    fn proves_deletes(&self) -> bool {
        true
    }

    fn max_writes_at_once(&self) -> usize {
        self.real.max_writes_at_once()
    }

    fn reads_one_snapshot(&self) -> bool {
        self.real.reads_one_snapshot()
    }

    fn table(&self) -> Option<SqlTable<'_>> {
        self.real.table()
    }

    fn write_cycle(&self, rows: &[CycleRow]) -> Result<Vec<Written>, Fault> {
        match rows.iter().all(|row| row.connector.table().is_some()) {
            true => rows.iter().flat_map(|row| row.connector.write(&[row.write])).collect(),
            false => Err(Fault::Refused("only a database can write several rows in one transaction".into())),
        }
    }

    fn id_parts(&self) -> &[Path] {
        self.real.id_parts()
    }

    fn id_after(&self, update: &Write) -> Option<Text> {
        self.real.id_after(update)
    }

    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.real.read(since, take)
    }

    fn resume(
        &self,
        next_page: &Json,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.real.resume(next_page, take)
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        // Made-up IDs are left out of look-ups. No real row refers to one, and a column of UUIDs would refuse to be
        // compared with it.
        let issued = self.planned().len();
        let searchable = |create: &&Write| {
            let [payload, item] = [&create.payload, &create.item]
                .map(|values| with_made_up_ids(values, issued, |_| Json::Null));
            Write { payload, item, ..Write::clone(create) }
        };
        self.real.find(&creates.iter().map(searchable).collect::<Vec<_>>().iter().collect::<Vec<_>>())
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

    fn rows_exist(&self, writes: &[&Write]) -> Result<Option<Vec<bool>>, Fault> {
        let issued = self.planned().len();
        let is_real = |write: &&Write| write.id().and_then(|id| new_row_number(id, issued)).is_none();
        let held = self.real.rows_exist(&writes.iter().copied().filter(is_real).collect::<Vec<_>>())?;
        Ok(held.map(Vec::into_iter).map(|mut held| {
            writes.iter().map(|write| !is_real(write) || held.next() == Some(true)).collect()
        }))
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        let mut planned = self.planned();
        let mut pretended = self.pretended.lock().unwrap_or_else(PoisonError::into_inner);
        let note = |write: &&Write| {
            let (op, id) = match &write.change {
                Change::Create | Change::Repeat => {
                    (Op::Create, self.id_for(write, &(MADE_UP_IDS - 1 - planned.len() as i64).to_string()))
                }
                Change::Update(id) => (Op::Update, id.clone()),
                Change::Delete(id) => (Op::Delete, id.clone()),
            };
            // A later read of this row gives only its ID, so that the hub takes no edits from it.
            let (mut row, mut answer) = (json!({}), write.payload.clone());
            [&mut row, &mut answer]
                .into_iter()
                .for_each(|record| self.id_field.set(record, id.as_str().into()));
            pretended.insert(id.clone(), row);
            let (flow, connection, payload) = (
                self.flow.clone(),
                self.connection.clone(),
                with_made_up_ids(&write.payload, planned.len(), |row| shown(row).into()),
            );
            let issued = planned.len() + 1;
            planned.push(PlannedWrite {
                flow,
                connection,
                op,
                key: write.key.to_string(),
                id: shown_id(&id, issued),
                payload,
            });
            Ok(Written { id: Some(id), answer })
        };
        writes.iter().map(note).collect()
    }
}

/// The number of the new row that this ID was made up for, if it is made up. At most `issued` IDs have been.
fn new_row_number(id: &str, issued: usize) -> Option<i64> {
    MADE_UP_IDS.checked_sub(id.parse().ok()?).filter(|number| (1..=issued as i64).contains(number))
}

/// An ID with each made-up part in words.
fn shown_id(id: &str, issued: usize) -> String {
    let parts = id.split('|').map(|part| new_row_number(part, issued).map_or_else(|| part.into(), shown));
    Vec::from_iter(parts).join("|")
}

fn shown(new_row: i64) -> String {
    format!("(new {new_row})")
}

/// These values, with each made-up ID replaced by what `replace` makes of its row's number.
fn with_made_up_ids(values: &Json, issued: usize, replace: fn(i64) -> Json) -> Json {
    match values {
        Json::Array(items) => items.iter().map(|item| with_made_up_ids(item, issued, replace)).collect(),
        Json::Object(members) => {
            members.iter().map(|(name, value)| (name, with_made_up_ids(value, issued, replace))).collect()
        }
        value => {
            id_in(value).and_then(|id| new_row_number(id, issued)).map_or_else(|| value.clone(), replace)
        }
    }
}
