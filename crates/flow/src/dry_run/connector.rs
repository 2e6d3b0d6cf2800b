//! The connector of a flow's destination in a dry run. It reads the real system, notes what it is told to write, and
//! from then on shows the system as if those writes had been made.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use crosstie_connect::{
    Change, Connector, CycleRow, Fault, ReadSummary, Rehearsal, Row, SqlTable, Write, Written,
};
use crosstie_engine::{Op, flow::Mapper};
use crosstie_hub::{FlowStore, MASK};
use crosstie_model::{
    RecordId, Text,
    flow::{Endpoint, Flow, HubFlow, Path, join_key, key_part, split_key},
};
use serde_json::{Value as Json, json};

use super::{
    PlannedWrite, ShownRow, Spool, SyncPlan, WriteCounts, locked, lookalikes::SignedRow, made_up::MadeUpIds,
    rows::RowViewer,
};
use crate::hub::merge_json;

/// The start of each refusal that a destination's catalog predicts. These never quote a masked value.
pub(super) const FORESEEN: &str = "the database would refuse it";

/// What all the flows of a dry run add to.
#[derive(Default)]
pub(super) struct Notes {
    pub plan: SyncPlan,
    pub made_up: MadeUpIds,
    /// For each record in the cycle that is being written, the ID of its new row.
    pub reserved_ids: BTreeMap<Text, Text>,
    /// By the name of the flow.
    pub destinations: BTreeMap<String, PretendedWrites>,
}

/// What one flow has pretended to write.
#[derive(Default)]
pub(super) struct PretendedWrites {
    pub counts: WriteCounts,
    pub creates: Spool<SignedRow>,
    rows: BTreeMap<Text, PretendedRow>,
    rehearsal: Rehearsal,
}

impl PretendedWrites {
    pub fn is_deleted(&self, id: &str) -> bool {
        matches!(self.rows.get(id.trim()), Some(PretendedRow::Deleted))
    }
}

/// A row that has been written shows only its ID and its key from then on. Its real values are out of date, and the hub
/// would take them for edits. Where a missing field counts as empty, the whole row has to be kept.
enum PretendedRow {
    Created(Option<Box<Json>>),
    Updated(Option<Box<Json>>),
    Deleted,
}

pub(super) struct DryRunConnector {
    real: Box<dyn Connector>,
    store: FlowStore,
    viewer: RowViewer,
    /// The top-level fields that the flow is known to write.
    written: Vec<String>,
    notes: Arc<Mutex<Notes>>,
}

impl DryRunConnector {
    pub fn new(
        real: Box<dyn Connector>,
        store: &FlowStore,
        written: Vec<String>,
        notes: Arc<Mutex<Notes>>,
    ) -> Self {
        locked(&notes).destinations.entry(store.name().into()).or_default();
        Self { real, store: store.clone(), viewer: RowViewer::new(store), written, notes }
    }

    fn endpoint(&self) -> &Endpoint {
        self.store.flow().destination()
    }

    /// The row as the run has left it, if the run has written to it.
    fn pretended(&self, id: &str) -> Option<Option<Json>> {
        let notes = locked(&self.notes);
        Some(match notes.destinations[self.store.name()].rows.get(id.trim())? {
            PretendedRow::Deleted => None,
            PretendedRow::Created(kept) | PretendedRow::Updated(kept) => {
                Some(self.with_id(kept.as_deref().cloned().unwrap_or_else(|| json!({})), id))
            }
        })
    }

    fn is_new(&self, id: &str) -> bool {
        matches!(
            locked(&self.notes).destinations[self.store.name()].rows.get(id.trim()),
            Some(PretendedRow::Created(_))
        )
    }

    fn with_id(&self, mut row: Json, id: &str) -> Json {
        // An ID that is also a field keeps its type.
        if self.endpoint().id.id(&row) != Some(id.trim()) {
            self.endpoint().id.set(&mut row, id.into());
        }
        row
    }

    /// The IDs of a cycle's new rows, which are needed before any of them is written.
    fn reserve_ids(&self, rows: &[CycleRow]) -> Vec<Option<Text>> {
        let (model, own) = (self.store.model(), &self.endpoint().connection.name);
        let Notes { made_up, reserved_ids, .. } = &mut *locked(&self.notes);
        let reserve = |row: &CycleRow| {
            let record = row.write.key.parse::<RecordId>().ok().filter(|_| row.write.id().is_none())?;
            let domain = &model.domain(record.domain())?.name;
            let is_its = |flow: &HubFlow| flow.domain == *domain && flow.with.connection.name == *own;
            let flow = model.flows.iter().find(|flow| flow.as_hub().is_some_and(is_its))?;
            let id = id_for(flow, row.connector.id_parts(), row.write, made_up);
            reserved_ids.insert(row.write.key.clone(), id.clone());
            Some(id)
        };
        rows.iter().map(reserve).collect()
    }

    /// What each write's row holds now. It is None for a create, and for a row that cannot be known.
    fn old_rows(&self, writes: &[&Write]) -> Result<Vec<Option<Json>>, Fault> {
        let is_unwritten = |id: &Text| self.pretended(id).is_none();
        let known = |write: &&Write| match write.id()? {
            id if self.is_new(id) => Some(json!({})),
            id => write.as_read.as_ref().filter(|_| is_unwritten(id)).map(|row| row.fields.clone()),
        };
        let mut rows: Vec<_> = writes.iter().map(known).collect();
        let indexes =
            Vec::from_iter((0..writes.len()).filter(|&at| writes[at].id().is_some() && rows[at].is_none()));
        let unknown = Vec::from_iter(indexes.iter().map(|&at| writes[at]));
        let found = match (self.store.flow().as_hub(), self.store.channel()) {
            _ if unknown.is_empty() => Vec::new(),
            _ if self.endpoint().capabilities().can_reread => {
                self.real.get(&unknown).into_iter().map(|row| Some(row.ok()??.fields)).collect()
            }
            (Some(flow), Ok((domain, source))) => {
                let asked =
                    Vec::from_iter(unknown.iter().filter_map(|write| Some((&write.key, write.id()?))));
                let views = self.store.views(&asked).map_err(|error| Fault::Stopped(error.to_string()))?;
                views
                    .iter()
                    .map(|view| Mapper { flow, domain, source }.payload(view.as_ref()?).ok())
                    .collect()
            }
            _ => Vec::new(),
        };
        indexes.into_iter().zip(found).for_each(|(at, row)| rows[at] = row);
        Ok(rows)
    }

    /// What the real system would say to each write, as far as that can be known without making it.
    fn verdicts(
        &self,
        writes: &[&Write],
        old_rows: &[Option<Json>],
    ) -> Result<Vec<Result<(), Fault>>, Fault> {
        let unseen = Vec::from_iter(
            (0..writes.len())
                .filter(|&at| matches!(writes[at].change, Change::Update(_)) && old_rows[at].is_none()),
        );
        let exist = self.real.rows_exist(&Vec::from_iter(unseen.iter().map(|&at| writes[at])))?;
        let as_read = |(write, old): (&&Write, &Option<Json>)| Write {
            as_read: old.clone().map(|fields| Row { fields, etag: None }),
            ..Write::clone(write)
        };
        let aimed = Vec::from_iter(writes.iter().zip(old_rows).map(as_read));
        let Notes { made_up, destinations, .. } = &mut *locked(&self.notes);
        let rehearsal = &mut destinations.entry(self.store.name().into()).or_default().rehearsal;
        let verdicts =
            self.real.rehearse(&Vec::from_iter(&aimed), rehearsal, &|id| made_up.number_of(id).is_some());
        let foreseen = |cause: String| format!("{FORESEEN}: {}", self.viewer.without_masked_values(cause));
        let mut verdicts = Vec::from_iter(verdicts.into_iter().map(|verdict| match verdict {
            Err(Fault::Refused(cause)) => Err(Fault::Refused(foreseen(cause))),
            Err(Fault::Duplicate(cause)) => Err(Fault::Duplicate(foreseen(cause))),
            other => other,
        }));
        for (at, _) in unseen.into_iter().zip(exist.into_iter().flatten()).filter(|(_, exists)| !exists) {
            verdicts[at] = Err(Fault::Gone("it has no row to update".into()));
        }
        Ok(verdicts)
    }

    /// Adds a write to the plan, and answers as the system would.
    fn pretend(&self, write: &Write, old: Option<Json>) -> Result<Written, Fault> {
        let new_id = self.real.id_after(write);
        let Notes { plan, made_up, reserved_ids, destinations } = &mut *locked(&self.notes);
        let (op, id) = match &write.change {
            Change::Create | Change::Repeat => {
                let reserved = reserved_ids.remove(&write.key);
                (
                    Op::Create,
                    reserved
                        .unwrap_or_else(|| id_for(self.store.flow(), self.real.id_parts(), write, made_up)),
                )
            }
            Change::Update(id) => (Op::Update, id.clone()),
            Change::Delete(id) => (Op::Delete, id.clone()),
        };
        let payload = made_up.in_words(&write.payload);
        let planned = PlannedWrite {
            flow: self.store.name().into(),
            connection: self.endpoint().connection.name.to_string(),
            op,
            key: write.key.to_string(),
            id: if self.viewer.hides_ids(self.real.id_parts()) {
                MASK.into()
            } else {
                made_up.id_in_words(&id)
            },
            payload: self.viewer.masked(&payload),
            changes: match (op, &old) {
                (Op::Update, old) => self.viewer.changes(old.as_ref(), &payload),
                (Op::Delete, Some(old)) => self.viewer.losses(&self.viewer.narrowed(old, &self.written)),
                _ => Vec::new(),
            },
        };
        let own = destinations.entry(planned.flow.clone()).or_default();
        let unkept = |error| Fault::Stopped(format!("the plan cannot be kept in a temporary file: {error}"));
        plan.writes.push(&planned).map_err(unkept)?;
        own.counts.add(&planned, self.viewer.filled_fields(&payload).into_iter());
        if op == Op::Create {
            let shown = ShownRow { id: planned.id, fields: planned.payload };
            own.creates.push(&(shown, self.viewer.signature(&write.payload))).map_err(unkept)?;
        }
        let was_new = matches!(
            own.rows.insert(id.trim().into(), PretendedRow::Deleted),
            Some(PretendedRow::Created(_))
        );
        if op == Op::Delete {
            return Ok(Written::default());
        }
        let (id, kept) = (new_id.unwrap_or(id), self.part_to_keep(write, old));
        let row = if was_new || op == Op::Create {
            PretendedRow::Created(kept)
        } else {
            PretendedRow::Updated(kept)
        };
        own.rows.insert(id.trim().into(), row);
        Ok(Written { answer: self.with_id(write.payload.clone(), &id), id: Some(id) })
    }

    /// See [`PretendedRow`].
    fn part_to_keep(&self, write: &Write, old: Option<Json>) -> Option<Box<Json>> {
        let (endpoint, mut row) = (self.endpoint(), old.unwrap_or_else(|| json!({})));
        merge_json(&mut row, &write.payload);
        if endpoint.omits_empty {
            return Some(Box::new(row));
        }
        let (key_field, mut kept) = (endpoint.key_field.as_ref()?, json!({}));
        key_field.set(&mut kept, key_field.get(&row)?.clone());
        Some(Box::new(kept))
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

    fn reusable_ids(&self, below: Option<i64>) -> Result<Vec<i64>, Fault> {
        self.real.reusable_ids(below)
    }

    fn max_writes_at_once(&self) -> usize {
        self.real.max_writes_at_once()
    }

    fn reads_one_snapshot(&self) -> bool {
        self.real.reads_one_snapshot()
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
        let is_there =
            |(id, row): (&Text, &PretendedRow)| (!matches!(row, PretendedRow::Deleted)).then(|| id.clone());
        let written = Vec::from_iter(
            locked(&self.notes).destinations[self.store.name()].rows.iter().filter_map(is_there),
        );
        let (mut left_out, mut flow) = (0, ControlFlow::Continue(()));
        let mut summary = self.real.read(since, &mut |row| {
            match self.endpoint().id.id(&row).and_then(|id| self.pretended(id)) {
                Some(_) => left_out += 1,
                None => flow = take(row),
            }
            flow
        })?;
        if flow.is_continue() {
            _ = written.iter().filter_map(|id| self.pretended(id)?).try_for_each(take);
        }
        summary.total = summary.total.map(|total| (total + written.len() as u64).saturating_sub(left_out));
        Ok(summary)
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
        let made_up = locked(&self.notes).made_up;
        let searchable = |create: &&Write| {
            let [payload, item] = [&create.payload, &create.item].map(|values| made_up.left_out(values));
            Write { payload, item, ..Write::clone(create) }
        };
        let mut found = self.real.find(&Vec::from_iter(&Vec::from_iter(creates.iter().map(searchable))));
        for rows in found.iter_mut().flatten().flatten() {
            rows.retain(|row| self.endpoint().id.id(row).and_then(|id| self.pretended(id)) != Some(None));
        }
        found
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        let known = Vec::from_iter(writes.iter().map(|write| self.pretended(write.id()?)));
        let others = writes.iter().zip(&known).filter(|(_, row)| row.is_none()).map(|(write, _)| *write);
        let mut real = self.real.get(&Vec::from_iter(others)).into_iter();
        let as_row = |row: Option<Json>| Ok(row.map(|fields| Row { fields, etag: None }));
        known.into_iter().filter_map(|row| row.map(as_row).or_else(|| real.next())).collect()
    }

    fn rows_exist(&self, writes: &[&Write]) -> Result<Option<Vec<bool>>, Fault> {
        let known = Vec::from_iter(writes.iter().map(|write| Some(self.pretended(write.id()?)?.is_some())));
        let others =
            writes.iter().zip(&known).filter(|(_, exists)| exists.is_none()).map(|(write, _)| *write);
        let real = self.real.rows_exist(&Vec::from_iter(others))?.map(Vec::into_iter);
        Ok(real
            .map(|mut real| known.into_iter().filter_map(|exists| exists.or_else(|| real.next())).collect()))
    }

    fn table(&self) -> Option<SqlTable<'_>> {
        self.real.table()
    }

    fn write_cycle(&self, rows: &[CycleRow]) -> Result<Vec<Written>, Fault> {
        if rows.iter().any(|row| row.connector.table().is_none()) {
            return Err(Fault::Refused("only a database can write several rows in one transaction".into()));
        }
        let ids = self.reserve_ids(rows);
        let written = rows.iter().flat_map(|row| {
            let mut write = row.write.clone();
            for reference in &row.references {
                let key =
                    ids[reference.target].as_ref().and_then(|id| split_key(id, reference.columns.len()));
                reference
                    .columns
                    .iter()
                    .zip(key.unwrap_or_default())
                    .for_each(|(column, part)| write.payload[column] = part.into());
            }
            row.connector.write(&[&write])
        });
        let written = written.collect();
        locked(&self.notes).reserved_ids.clear();
        written
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        let judged =
            self.old_rows(writes).and_then(|old_rows| Ok((self.verdicts(writes, &old_rows)?, old_rows)));
        match judged {
            Ok((verdicts, old_rows)) => (writes.iter().zip(old_rows).zip(verdicts))
                .map(|((write, old), verdict)| verdict.and_then(|()| self.pretend(write, old)))
                .collect(),
            Err(fault) => vec![Err(fault); writes.len()],
        }
    }
}

/// The ID that a create would give its row, which has these `parts`. Whatever the destination would choose is made up.
fn id_for(flow: &Flow, parts: &[Path], create: &Write, made_up: &mut MadeUpIds) -> Text {
    let (endpoint, can) = (flow.destination(), flow.destination().capabilities());
    // A direct flow may pass its source's ID on to an API, which then ignores it.
    let is_believed = can.answer_is_read_back || flow.as_hub().is_some();
    let given = |path: &Path| path.get(&create.payload).and_then(key_part).filter(|_| is_believed);
    let mut or_made_up = |part: Option<&str>| part.map_or_else(|| made_up.next(), String::from);
    match parts {
        [] if can.uses_senders_ids => given(&endpoint.id).unwrap_or(&create.key).into(),
        [] => or_made_up(given(&endpoint.id)).into(),
        [only] => or_made_up(given(only).or(given(&endpoint.id))).into(),
        parts => join_key(&Vec::from_iter(parts.iter().map(|part| or_made_up(given(part))))).into(),
    }
}
