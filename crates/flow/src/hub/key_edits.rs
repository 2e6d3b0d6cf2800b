//! Lets links follow the rows whose keys were changed in the system itself. A read keeps back its new rows, and those
//! that have a new description, until it has ended. `engine::flow::key_edits` then says which linked rows they are.

use std::collections::{BTreeMap, HashSet};

use crosstie_connect::Write;
use crosstie_engine::{
    RowEvidence, Via,
    flow::{AbsentLink, Doubt, HeldRows, KeyEdits, KeyLayout, LastSeen, Mapper},
};
use crosstie_hub::{FlowChanges, FlowStore, KeyEditRead};
use crosstie_model::{Field, FieldType, RawEntity, RecordId, Text, shortened};

use super::{
    HubFlowRun,
    pass_end::{Coverage, PassEnd},
    read::ROWS_AT_ONCE,
};
use crate::{
    destination::{Destination, first_fatal_fault},
    job::{Job, RunError, RunResult},
};

/// One read's search for edited keys. The default searches for none.
#[derive(Default)]
pub(super) struct KeyEditSearch<'m> {
    layout: Option<KeyLayout<'m>>,
    unlinked: HeldRows,
    overwritten: HeldRows,
    found: KeyEdits,
    /// The pass that found them has shown every row.
    has_seen_all: bool,
    /// The rows that go to the hub once their links have moved.
    moved_rows: HeldRows,
    /// The keys of the links that must not be deleted, since they wait for a read of their parent's flow.
    pub waiting: HashSet<Text>,
    /// Some rows were not given to the hub, so the next read must bring them again.
    pub has_left_rows: bool,
    /// Only a complete read can tell what those rows are.
    pub needs_complete_read: bool,
}

/// Whether a row is gone. It may only have left the flow's query, or been passed over between two pages.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Gone,
    There,
    Unknown,
}

impl KeyEditSearch<'_> {
    /// Keeps the rows that may have another row's key or description, and returns the others.
    pub fn hold(&mut self, store: &FlowStore, mut rows: Vec<RawEntity>) -> RunResult<Vec<RawEntity>> {
        let Some(layout) = &self.layout else { return Ok(rows) };
        let mut seen = store.last_seen(&rows)?.into_iter();
        rows.retain(|row| {
            let is_plain =
                matches!(Via::of(row), Some(Via::List | Via::ListByKeys)) && row.get("_op").is_none();
            match seen.next().filter(|_| is_plain) {
                Some(LastSeen::Never) if row.get("_record").is_none() => self.unlinked.push(row),
                Some(LastSeen::Other(view)) if layout.has_new_description(row, &view) => {
                    self.overwritten.push(row)
                }
                _ => return true,
            }
            false
        });
        Ok(rows)
    }

    /// Passes on the held rows, apart from those that wait or whose links have to move first.
    pub fn release(
        &mut self,
        (store, destination): (&FlowStore, &Destination),
        end: &PassEnd,
        mut pass: impl FnMut(Vec<RawEntity>),
    ) -> RunResult {
        let (unlinked, overwritten) =
            (std::mem::take(&mut self.unlinked), std::mem::take(&mut self.overwritten));
        let Some(layout) = self.layout.as_ref().filter(|_| !unlinked.is_empty() || !overwritten.is_empty())
        else {
            return Ok(());
        };
        let (listing, settled, is_complete) = (end.listing, end.settled, end.coverage == Coverage::All);
        let read = KeyEditRead {
            layout,
            unlinked: &unlinked,
            overwritten: &overwritten,
            doubted_keys: end.doubted_keys,
            listing,
            is_complete,
            settled,
        };
        self.found = store.key_edits(&read, |mut links| {
            let mut answers = presence(destination, &Vec::from_iter(&links), end)?.into_iter();
            links.retain(|_| answers.next() != Some(Presence::There));
            Ok::<_, RunError>(links)
        })?;
        // A read in parts could never end if it had to begin again for each row that waits.
        if end.coverage == Coverage::Part {
            self.found.waiting_rows.clear();
        }
        self.has_seen_all = is_complete && end.is_whole;
        let unproven = self.keep_proven(destination, end)?;
        let mut possible_owners = BTreeMap::<_, Vec<RecordId>>::new();
        for Doubt { id, link, is_key_in_use } in &self.found.doubts {
            for id in [id].into_iter().chain(is_key_in_use.then_some(&link.identity.id)) {
                possible_owners.entry(id.trim()).or_default().push(link.record);
            }
        }
        let waiting: HashSet<_> = self.found.waiting_rows.iter().chain(&unproven).map(Text::as_str).collect();
        let moved: HashSet<_> = self.found.moved.iter().map(|(_, id)| id.as_str()).collect();
        self.has_left_rows |= !waiting.is_empty() || !self.found.waiting_links.is_empty();
        self.needs_complete_read |= !unproven.is_empty();
        for mut rows in overwritten.chunks(ROWS_AT_ONCE).chain(unlinked.chunks(ROWS_AT_ONCE)) {
            rows.retain_mut(|row| {
                let id = Text::from(row.id().unwrap_or_default());
                possible_owners.get(id.as_str()).into_iter().for_each(|records| row.may_be(records));
                moved.contains(id.as_str()).then(|| self.moved_rows.push(row)).is_none()
                    && !waiting.contains(id.as_str())
            });
            pass(rows);
        }
        Ok(())
    }

    /// Drops the verdicts on rows that are still there. Returns the IDs of the rows that only a complete read can judge.
    fn keep_proven(&mut self, destination: &Destination, end: &PassEnd) -> RunResult<Vec<Text>> {
        let KeyEdits { moved, doubts, .. } = &mut self.found;
        let lacking =
            doubts.extract_if(.., |doubt| !doubt.is_key_in_use).map(|doubt| (doubt.link, doubt.id, false));
        let pairs = Vec::from_iter(moved.drain(..).map(|(link, id)| (link, id, true)).chain(lacking));
        let answers = presence(destination, &Vec::from_iter(pairs.iter().map(|(link, ..)| link)), end)?;
        let mut unproven = Vec::new();
        for ((link, id, is_sure), answer) in pairs.into_iter().zip(answers) {
            match (answer, end.coverage) {
                (Presence::There, _) => {}
                (Presence::Gone, _) if is_sure => moved.push((link, id)),
                (Presence::Unknown, Coverage::Changes) => unproven.push(id),
                // Nothing suggests that the old row is gone, and a read in parts deletes nothing.
                (Presence::Unknown, Coverage::Part) if !is_sure => {}
                (Presence::Gone | Presence::Unknown, _) => {
                    doubts.push(Doubt { id, link, is_key_in_use: false })
                }
            }
        }
        Ok(unproven)
    }
}

fn presence(destination: &Destination, links: &[&AbsentLink], end: &PassEnd) -> RunResult<Vec<Presence>> {
    if links.is_empty() {
        return Ok(Vec::new());
    }
    let asked = Vec::from_iter(links.iter().map(|link| Write::for_reading(&link.identity.id)));
    let (connector, asked) = (&destination.connector, Vec::from_iter(&asked));
    let known = |is_there| if is_there { Presence::There } else { Presence::Gone };
    if let Some(are_there) = connector.rows_exist(&asked)? {
        return Ok(are_there.into_iter().map(known).collect());
    }
    if destination.endpoint.capabilities().can_reread {
        let rows = connector.get(&asked);
        first_fatal_fault(&rows).map_or(Ok(()), Err)?;
        return Ok(rows
            .iter()
            .map(|row| row.as_ref().map_or(Presence::Unknown, |row| known(row.is_some())))
            .collect());
    }
    let is_proof = end.coverage == Coverage::All && end.is_whole && connector.reads_one_snapshot();
    Ok(links
        .iter()
        .map(|link| if is_proof && link.was_listed() { Presence::Gone } else { Presence::Unknown })
        .collect())
}

impl<'f> HubFlowRun<'f> {
    /// None unless its key is made of fields, which users may edit.
    pub fn key_layout(&self) -> Option<KeyLayout<'f>> {
        KeyLayout::of(self.mapper, self.key_parts())
    }

    pub(super) fn search_for_key_edits(&self, job: &Job) -> RunResult<KeyEditSearch<'f>> {
        let layout = match self.key_layout() {
            Some(layout) if job.store.has_links()? => {
                Some(layout.comparing_values(job.store.has_unmapped_data_elsewhere()?))
            }
            _ => None,
        };
        Ok(KeyEditSearch { layout, ..KeyEditSearch::default() })
    }

    /// Lets the domain's other flows know whether this one's rows have anything of their own to lose.
    pub(super) fn note_unmapped_data(&self, job: &mut Job) -> RunResult {
        job.state.maps_whole_rows = false;
        if let Some(table) = self.destination.connector.table().filter(|table| !table.has_unmapped_columns())
        {
            let is_referred_to = job.state.is_referred_to.map_or_else(|| table.is_referred_to(), Ok)?;
            (job.state.is_referred_to, job.state.maps_whole_rows) = (Some(is_referred_to), !is_referred_to);
        }
        Ok(())
    }

    /// The domains whose keys the system may change in this flow's rows, when a user edits them. Any system does so in
    /// a row's own key, and a database also in its other references.
    pub fn cascading_parents(&self) -> Vec<&'f str> {
        let Mapper { flow, domain, .. } = self.mapper;
        let mapped = flow.fields.iter().filter_map(|mapping| domain.field_named(&mapping.field));
        let fields = match self.destination.connector.table() {
            Some(_) => mapped.collect(),
            None => self.key_layout().map(|layout| layout.key().to_vec()).unwrap_or_default(),
        };
        let target = |field: &'f Field| match &field.kind {
            FieldType::Reference(reference) => Some(reference.to.as_str()),
            _ => None,
        };
        fields.into_iter().filter_map(target).collect()
    }

    fn has_parent_in_key(&self) -> bool {
        self.key_layout().is_some_and(|layout| layout.has_parent_in_key())
    }

    /// Finds which of its parents' keys wait for a steward, and fails if that leaves all its rows in doubt.
    pub(super) fn find_doubted_keys(&mut self, job: &mut Job) -> RunResult {
        if self.cascading_parents().is_empty() {
            return Ok(());
        }
        let doubted = job.store.doubted_keys_of_parents()?;
        if let Some(id) = &doubted.passed {
            return Err(RunError::Flow(format!(
                "it waits, since the keys of its rows' parents may have passed from one row to another. Settle the \
                 quarantine entries about that, such as the one for `{}`",
                shortened(id, 100)
            )));
        }
        self.doubted_keys = if self.has_parent_in_key() { doubted } else { Default::default() };
        if !self.doubted_keys.is_empty() {
            job.warn("a parent's key may have been edited, so the rows under it wait until its quarantine entry is settled".into());
        }
        Ok(())
    }

    /// Moves the links, and then gives the hub their rows, whose new keys are now ordinary edits.
    pub(super) fn follow_key_edits(&self, job: &mut Job, search: &mut KeyEditSearch) -> RunResult {
        let KeyEdits { moved, waiting_links, waiting_rows, .. } = std::mem::take(&mut search.found);
        let key_changes = moved.into_iter().map(|(link, new)| (link.identity.id, new)).collect();
        job.commit(FlowChanges { key_changes, ..FlowChanges::default() })?;
        std::mem::take(&mut search.moved_rows)
            .chunks(ROWS_AT_ONCE)
            .try_for_each(|rows| self.submit(job, rows))?;
        if let Some(id) = waiting_rows.first() {
            job.run.counts.deferred += waiting_rows.len() as u64;
            job.warn(format!(
                "rows such as `{id}` may have moved with a parent whose key has changed, so they and the \
                 deletes of their old keys wait until the hub knows that parent"
            ));
        }
        if search.needs_complete_read {
            job.warn("a new row may be an old one under another key, so it waits for the next read".into());
        }
        let missing =
            |link: &AbsentLink| (link.identity.key.clone(), RowEvidence { is_missing: true, ..link.row });
        let newly_missing = waiting_links.iter().filter(|link| search.has_seen_all && !link.row.is_missing);
        job.store.note_unlisted_rows(&Vec::from_iter(newly_missing.map(missing)))?;
        search.waiting.extend(waiting_links.into_iter().map(|link| link.identity.key));
        Ok(())
    }
}
