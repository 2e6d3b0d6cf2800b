//! Turns a read's rows into entities, and keeps back those that must not reach the hub yet.

use std::collections::{BTreeMap, HashSet};

use crosstie_engine::{
    RequestKey, Via,
    flow::{
        EchoSearch, FindingKind, Freshness, Listing, ListingDecision, Mapper, RowVersion, UnknownCodes,
        digest_of, freshness,
    },
};
use crosstie_hub::{FlowStore, identity_of};
use crosstie_model::{Limits, Raw, RawEntity, Text, shortened};
use serde_json::Value as Json;

use super::{key_edits::KeyEditSearch, lost_children::ChildGuard, pass_end::PassEnd, read::ROWS_AT_ONCE};
use crate::{
    destination::Destination,
    job::{RunError, RunResult, check_size},
};

/// With more unreadable rows than this, the fault is in the flow's mapping and not in the rows, so the flow stops.
const MAX_UNREADABLE: usize = 1000;

/// What one read has held back so far, and what it needs to decide about its next rows.
pub(super) struct Intake<'s> {
    pub mapper: Mapper<'s>,
    pub store: &'s FlowStore,
    pub limits: Limits,
    pub echoes: EchoSearch,
    pub key_edits: KeyEditSearch<'s>,
    pub child_guard: ChildGuard<'s>,
    /// The IDs of the rows that are to be marked as `Via::ListAtLastId`.
    pub doubtful_last_ids: HashSet<Text>,
    /// By message key: the row and why it cannot be read, or None for one that was unreadable and no longer is.
    pub unreadable: BTreeMap<Text, Option<(Json, String)>>,
    pub unknown_codes: UnknownCodes,
    /// Deletes go last, since a later row may be the same thing under a new ID.
    pub deletes: Vec<RawEntity>,
    /// The rows that have no link, if those must wait for the end of the list. Such a row may be the survivor of a
    /// merge, which must take over a record and not get a new one. It may also be one of the `former_keys` under a
    /// new ID.
    pub unlinked_rows: Option<Vec<RawEntity>>,
    /// The keys of the links that the flow had before its table or `id` was changed.
    pub former_keys: Vec<Text>,
    /// The IDs of the rows that this read has shown others to be merged into.
    pub survivors: HashSet<Text>,
    /// The IDs of listed rows that are older than what the hub knows of them.
    pub outdated_ids: Vec<Text>,
}

type MappedRow = (Json, RawEntity);

impl Intake<'_> {
    /// The entities for some rows of a list. Rows that an `earlier` pass has shown in the same version are left
    /// out.
    pub fn listed(
        &mut self,
        rows: Vec<Json>,
        via: Via,
        listing: &mut Listing,
        earlier: Option<&Listing>,
    ) -> RunResult<Vec<RawEntity>> {
        let (with, mut wanted, mut set_aside) =
            (&self.mapper.flow.with, Vec::with_capacity(rows.len()), Vec::new());
        for row in rows {
            let Some(id) = with.id.id(&row) else {
                listing.note_unidentified();
                wanted.push(row);
                continue;
            };
            let key = identity_of(self.mapper.source, id).key;
            let version = with.capabilities().list_may_repeat_rows.then(|| self.version(&row));
            match listing.note(&key, version) {
                _ if earlier.is_some_and(|earlier| earlier.has_version(&key, version)) => {}
                ListingDecision::Take => wanted.push(row),
                ListingDecision::Skip => {}
                ListingDecision::SetAside => {
                    let reason = format!(
                        "One read gave two rows with the ID `{}` and other values, and the first stands. \
                         If they are two things, give the flow an id that tells them apart.",
                        shortened(id, 100)
                    );
                    set_aside.extend(self.set_aside(&row, &reason));
                }
            }
        }
        let readable = self.readable(wanted, via)?;
        let current = self.without_outdated(readable)?;
        let mut entities = self.screened(current)?;
        let is_doubtful =
            |row: &&mut RawEntity| row.id().is_some_and(|id| self.doubtful_last_ids.contains(id));
        entities.iter_mut().filter(is_doubtful).for_each(|row| Via::ListAtLastId.mark(row));
        let entities = self.child_guard.hold(self.store, entities)?;
        Ok(self.key_edits.hold(self.store, entities)?.into_iter().chain(set_aside).collect())
    }

    /// Passes on the rows that have waited for the end of the list.
    pub fn release(
        &mut self,
        destination: &Destination,
        end: &PassEnd,
        mut pass: impl FnMut(Vec<RawEntity>),
    ) -> RunResult {
        for rows in self.child_guard.release(end)?.chunks(ROWS_AT_ONCE) {
            pass(self.key_edits.hold(self.store, rows)?);
        }
        let mut unlinked = self.unlinked_rows(end.listing, end.has_ended);
        pass(unlinked.extract_if(.., |row| self.survivors.contains(row.id().unwrap_or_default())).collect());
        pass(self.key_edits.hold(self.store, unlinked)?);
        self.key_edits.release((self.store, destination), end, &mut pass)?;
        pass(self.echoes.take_cleared_rows());
        Ok(())
    }

    /// The rows that have waited for the end of this list. If the list lacks one of the former IDs, any of them may
    /// be that row, so each is marked to get no record of its own. After a list that failed, it is unknown whether
    /// that ID is really gone, and none is returned.
    fn unlinked_rows(&mut self, listing: &Listing, has_ended: bool) -> Vec<RawEntity> {
        let mut rows = self.unlinked_rows.as_mut().map(std::mem::take).unwrap_or_default();
        // A merge's survivor has its link by now. If it stayed held back, a write could overwrite its edits before
        // they were read.
        rows.extend(self.echoes.release(&self.survivors));
        if self.former_keys.iter().any(|key| !listing.has(key)) {
            rows.retain(|_| has_ended);
            let is_plain = |row: &&mut RawEntity| matches!(Via::of(row), Some(Via::List | Via::ListByKeys));
            rows.iter_mut().filter(is_plain).for_each(|row| Via::ListAfterMove.mark(row));
        }
        rows
    }

    /// Whether some new rows have been kept from the hub, because only a whole list can tell what they are.
    pub fn holds_unlinked_rows(&self) -> bool {
        !self.former_keys.is_empty() || self.echoes.unmatched_rows() > 0 || self.key_edits.has_left_rows
    }

    /// The entities for rows that may be out of date, such as a webhook's.
    pub fn reported(&mut self, rows: Vec<Json>) -> RunResult<Vec<RawEntity>> {
        let readable = self.readable(rows, Via::Report)?;
        self.screened(readable)
    }

    pub fn set_aside(&self, row: &Json, reason: &str) -> Option<RawEntity> {
        let mut entity = self.entity(row, Via::List).ok()?;
        entity.set_aside(reason);
        Some(entity)
    }

    fn version(&self, row: &Json) -> RowVersion {
        let values = self.mapper.stored(row).1.to_json();
        RowVersion::of(values, self.mapper.changed(&self.mapper.flow.with, row))
    }

    fn readable(&mut self, rows: Vec<Json>, via: Via) -> RunResult<Vec<MappedRow>> {
        let mut readable = Vec::with_capacity(rows.len());
        for row in rows {
            match self.entity(&row, via) {
                Ok(entity) => {
                    if !self.unreadable.is_empty() {
                        self.unreadable.entry(self.key_of(&row)).and_modify(|earlier| *earlier = None);
                    }
                    self.unknown_codes.note(&entity);
                    readable.push((row, entity));
                }
                Err(reason) if self.unreadable.values().flatten().count() >= MAX_UNREADABLE => {
                    return Err(RunError::Flow(format!(
                        "over {MAX_UNREADABLE} rows cannot be read, the last because {reason}. Check the flow's fields"
                    )));
                }
                Err(reason) => {
                    let key = self.key_of(&row);
                    let row = Some(row).filter(|row| check_size(row, &self.limits).is_ok());
                    self.unreadable.insert(key, Some((row.into(), reason)));
                }
            }
        }
        Ok(readable)
    }

    /// Finds the rows that are older than what the hub knows. An HTTP list may be a search index that is behind,
    /// and its old row would look like an edit that undoes the hub's last write.
    fn without_outdated(&mut self, rows: Vec<MappedRow>) -> RunResult<Vec<MappedRow>> {
        let with = &self.mapper.flow.with;
        if !with.capabilities().list_may_lag
            || with.modified.is_none()
            || !with.capabilities().can_reread && with.lag.is_zero()
        {
            return Ok(rows);
        }
        let ids: Vec<Text> = rows.iter().map(|(_, entity)| entity.id().unwrap_or_default().into()).collect();
        let (known, now, mut current) =
            (self.store.times_of_change(&ids)?, self.store.repo().hub().now(), Vec::new());
        for (((row, mut entity), id), known) in rows.into_iter().zip(ids).zip(known) {
            let times = self.mapper.changed(with, &row).zip(known);
            match times.map(|(listed, known)| {
                freshness(listed, known, with.capabilities().can_reread, with.lag, now)
            }) {
                Some(Freshness::Reread) => {
                    self.outdated_ids.push(id);
                    continue;
                }
                Some(Freshness::Lagging) => Via::LaggingList.mark(&mut entity),
                Some(Freshness::Current) | None => {}
            }
            current.push((row, entity));
        }
        Ok(current)
    }

    /// Returns the entities that may go to the hub now, and holds back the rest.
    fn screened(&mut self, rows: Vec<MappedRow>) -> RunResult<Vec<RawEntity>> {
        let is_delete = |entity: &RawEntity| entity.get("_op").is_some();
        if self.echoes.is_over()
            && self.unlinked_rows.is_none()
            && !rows.iter().any(|(_, entity)| is_delete(entity))
        {
            return Ok(rows.into_iter().map(|(_, entity)| entity).collect());
        }
        let linked = self.store.are_linked(rows.iter().map(|(_, entity)| entity.id().unwrap_or_default()))?;
        // A row that the hub already knows cannot be a create's echo, and must not be held back. Its record's
        // delete could otherwise go ahead without its edits, or its reactivation, being seen.
        let ids = rows.iter().map(|(_, entity)| Text::from(entity.id().unwrap_or_default()));
        let known = if self.echoes.is_over() {
            linked.clone()
        } else {
            self.store.are_known(&Vec::from_iter(ids))?
        };
        let mut entities = Vec::with_capacity(rows.len());
        for (((row, entity), is_linked), is_known) in rows.into_iter().zip(linked).zip(known) {
            let is_listed = Via::of(&entity).is_none_or(Via::is_present);
            match is_delete(&entity) {
                // The first merge into a survivor goes at once, and hands it the link. A second one waits with the
                // deletes, until the survivor has been read.
                true if is_linked
                    && entity
                        .get("_merged_into")
                        .and_then(Raw::as_id)
                        .is_some_and(|id| self.survivors.insert(id.into())) =>
                {
                    entities.push(entity)
                }
                true if is_linked && is_listed => self.deletes.push(entity),
                true => entities.push(without_values(entity)),
                false => {
                    let entity = if self.echoes.is_over() {
                        Some(entity)
                    } else {
                        self.echoes.screen(&row, entity, is_linked || is_known)
                    };
                    self.unlinked_rows
                        .as_mut()
                        .filter(|_| is_listed && !is_linked)
                        .unwrap_or(&mut entities)
                        .extend(entity);
                }
            }
        }
        Ok(entities)
    }

    fn entity(&self, row: &Json, via: Via) -> Result<RawEntity, String> {
        check_size(row, &self.limits)?;
        let entity = self.mapper.entity(row, via)?;
        match entity.id().is_some_and(|id| id.len() > self.limits.id_bytes) {
            true => Err(format!("its ID is over the limit id_bytes ({})", self.limits.id_bytes)),
            false => Ok(entity),
        }
    }

    fn key_of(&self, row: &Json) -> Text {
        let id = self.mapper.flow.with.id.id(row).filter(|id| id.len() <= self.limits.id_bytes);
        FindingKind::Unreadable
            .key(&id.map_or_else(|| RequestKey(digest_of(row.clone())).to_string(), String::from))
    }
}

/// Strips a delete down to its ID and directives, so that a deleted person's data is not stored without need.
pub(super) fn without_values(mut delete: RawEntity) -> RawEntity {
    delete.0.retain(|(name, _)| name.as_str() == "id" || name.starts_with('_'));
    delete
}
