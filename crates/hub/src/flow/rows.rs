//! What a hub flow asks about the rows behind its source's links, and what it tells of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use crosstie_engine::{
    Cause, Engine, Entry, Facts, Identity, Link, Need, Outcome, Record, Replica, RowEvidence, Tally, Via,
    flow::{AbsentLink, IdOwner, KnownTimes, LastSeen, Listing, is_known_row},
};
use crosstie_model::{
    BatchId, ConflictId, Domain, EntryId, Fields, Moment, RawEntity, RecordId, Source, Text,
};
use crosstie_store::EntryFilter;

use super::store::FlowStore;
use crate::{
    EntryQuery, Paging, Result, identity_of,
    storage::{ROWS_AT_ONCE, RepoTransaction, entity_key, linked_records, survivors, walk_entries},
    view::EntryView,
};

/// The links whose rows a read did not show, and how many live links that is out of.
pub struct AbsentLinks {
    pub links: Vec<AbsentLink>,
    pub live_links: usize,
}

/// Where the hub stood before a read, so that what the read brought can be told from what was there.
#[derive(Clone, Copy)]
pub struct ReadMark {
    at: Moment,
    last_entry: EntryId,
    last_batch: Option<BatchId>,
    last_conflict: ConflictId,
    last_sighting: u64,
    rollback_signs: u64,
}

impl FlowStore {
    pub fn mark(&self) -> Result<ReadMark> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let ledger = tx.ledger(domain.id)?;
        Ok(ReadMark {
            at: self.repo.hub.now(),
            last_conflict: ConflictId::new(domain.id, ledger.serials.conflicts),
            last_sighting: ledger.serials.sightings,
            rollback_signs: ledger.source(source.id).rollback_signs,
            last_entry: EntryId::new(domain.id, ledger.serials.entries),
            last_batch: tx.batches_before(BatchId(i64::MAX), 1)?.pop().map(|batch| batch.id),
        })
    }

    /// How many of the source's entries have this cause, and the newest of them.
    pub fn open_entries(&self, cause: Cause) -> Result<(u64, Option<EntryView>)> {
        let (domain, source) = self.channel()?;
        let count = self.read()?.ledger(domain.id)?.count(Tally::Quarantined(source.id, cause));
        let query =
            EntryQuery { cause: Some(cause), source: Some(source.name.to_string()), ..EntryQuery::default() };
        let first = Paging { limit: Some(1), cursor: None };
        Ok((count, self.repo.quarantine().list_newest_first(&domain.name, &query, &first)?.items.pop()))
    }

    pub fn link_count(&self) -> Result<u64> {
        let (domain, source) = self.channel()?;
        Ok(self.read()?.ledger(domain.id)?.count(Tally::Links(source.id)))
    }

    pub fn has_links(&self) -> Result<bool> {
        Ok(self.link_count()? > 0)
    }

    /// What the hub knows each linked row to hold.
    pub fn held_values(&self, ids: &[Text]) -> Result<Vec<Option<Fields>>> {
        self.of_links(ids, |_, replica, _| Some(replica.view().clone()))
    }

    /// How each of a read's rows compares with its link. Only the records of changed rows are read.
    pub fn last_seen(&self, rows: &[RawEntity]) -> Result<Vec<LastSeen>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let keys =
            Vec::from_iter(rows.iter().map(|row| entity_key(domain, source, row.id().unwrap_or_default())));
        let links = Vec::from_iter(tx.links(&keys)?.into_iter().map(|link| link.filter(|link| link.live)));
        let changed = links
            .iter()
            .zip(rows)
            .map(|(link, row)| link.filter(|link| !link.has_taken(row)).map(|link| link.record));
        let records = survivors(&mut tx, changed.collect())?;
        let compared = links.iter().zip(records).zip(rows).map(|((link, record), row)| {
            let replica = record.as_ref().and_then(|record| linked_replica(record, source, row.id()?));
            match (link, replica) {
                (None, _) => LastSeen::Never,
                (_, None) => LastSeen::Same,
                (_, Some(replica)) => LastSeen::Other(replica.view().clone()),
            }
        });
        Ok(compared.collect())
    }

    pub fn rollback_signs(&self) -> Result<u64> {
        let (domain, source) = self.channel()?;
        Ok(self.read()?.ledger(domain.id)?.source(source.id).rollback_signs)
    }

    /// The live entities whose keys a complete read did not show, apart from those linked after `settled`.
    pub fn absent_links(&self, listing: &Listing, settled: Moment) -> Result<AbsentLinks> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let twinned = self.twinned_records(&mut tx, EntryId::floor(domain.id))?;
        let mut links = Vec::new();
        let live_links = self.each_unlisted(&mut tx, true, listing, |record| {
            links.extend(unlisted(record, source, listing, settled, twinned.contains(&record.id)));
        })?;
        let mut absent = AbsentLinks { links, live_links };
        // The walk above saw only live links. The row of an end-dated record may have got a new ID too, and its delete
        // must then go to that ID.
        for ids in Vec::from_iter(twinned).chunks(ROWS_AT_ONCE) {
            for record in tx.records(ids)?.iter().flatten().filter(|record| !record.is_live()) {
                absent.links.extend(unlisted(record, source, listing, settled, true));
            }
        }
        absent.links.sort_unstable_by(|a, b| a.identity.key.cmp(&b.identity.key));
        absent.links.dedup_by(|a, b| a.identity == b.identity);
        Ok(absent)
    }

    /// The rows of end-dated records that a complete read did not show, though no delete of them is known.
    pub fn absent_kept_rows(&self, listing: &Listing) -> Result<Vec<Identity>> {
        let (source, mut links) = (self.channel()?.1, Vec::new());
        self.each_unlisted(&mut self.read()?, false, listing, |record| {
            links.extend(unlisted(record, source, listing, Moment(i64::MAX), false));
        })?;
        Ok(links.into_iter().map(|link| link.identity).collect())
    }

    /// Visits the records that may have a link which the listing lacks. Returns how many links there are in all.
    pub(super) fn each_unlisted(
        &self,
        tx: &mut RepoTransaction<'_>,
        is_live: bool,
        listing: &Listing,
        mut visit: impl FnMut(&Record),
    ) -> Result<usize> {
        let ((domain, source), mut after, mut count) = (self.channel()?, Vec::new(), 0);
        loop {
            let links = tx.links_after((domain.id, source.id), is_live, &after, ROWS_AT_ONCE)?;
            let Some((last, _)) = links.last() else { return Ok(count) };
            (after, count) = (last.clone(), count + links.len());
            // A long key is stored as a hash, which no listing has. Such a link passes this filter, and its record,
            // which has the whole key, then decides.
            let unlisted_links =
                links.iter().filter(|(key, _)| !str::from_utf8(key).is_ok_and(|key| listing.has(key)));
            tx.records(&unlisted_links.map(|(_, record)| *record).collect::<Vec<_>>())?
                .iter()
                .flatten()
                .for_each(&mut visit);
        }
    }

    pub fn mark_cascades(&self, links: &mut [AbsentLink]) -> Result<()> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        for links in links.chunks_mut(ROWS_AT_ONCE) {
            tx.engine(domain)?.mark_cascades(domain, source, links)?;
        }
        Ok(())
    }

    /// The links that an incremental read did not show, though it brought a new row that may be the same thing.
    pub fn twinned_links(&self, listing: &Listing, settled: Moment, mark: ReadMark) -> Result<AbsentLinks> {
        let (source, mut tx) = (self.channel()?.1, self.read()?);
        let mut twinned = Vec::from_iter(self.twinned_records(&mut tx, mark.last_entry)?);
        twinned.sort_unstable();
        let mut links = Vec::new();
        for ids in twinned.chunks(ROWS_AT_ONCE) {
            for record in tx.records(ids)?.iter().flatten() {
                links.extend(unlisted(record, source, listing, settled, true));
            }
        }
        Ok(AbsentLinks { live_links: links.len(), links })
    }

    /// The records that an unlinked entry of the source has as candidates. The row in quarantine may be the same thing
    /// under a new ID.
    fn twinned_records(&self, tx: &mut RepoTransaction<'_>, after: EntryId) -> Result<HashSet<RecordId>> {
        let mut records = HashSet::new();
        self.each_open_entry(tx, after, None, |entry| {
            records.extend(entry.problem.candidates.iter().filter(|_| entry.linked.is_none()))
        })?;
        Ok(records)
    }

    pub(super) fn each_open_entry(
        &self,
        tx: &mut RepoTransaction<'_>,
        after: EntryId,
        cause: Option<Cause>,
        mut visit: impl FnMut(&Entry),
    ) -> Result<()> {
        let (domain, source) = self.channel()?;
        let ledger = tx.ledger(domain.id)?;
        let causes = Cause::ALL.iter().filter(|&&one| cause.is_none_or(|cause| cause == one));
        if causes.map(|&cause| ledger.count(Tally::Quarantined(source.id, cause))).all(|count| count == 0) {
            return Ok(());
        }
        walk_entries(
            tx,
            after,
            EntryFilter { source: Some(source.id), cause, ..EntryFilter::OPEN },
            |_, entries| {
                entries.iter().for_each(&mut visit);
                Ok(())
            },
        )
    }

    /// The IDs of rows that a list once brought, that wait in quarantine without a link, and that this one lacks.
    pub fn vanished_rows(&self, listing: &Listing) -> Result<Vec<Text>> {
        let (domain, mut ids) = (self.channel()?.0, Vec::new());
        self.each_open_entry(&mut self.read()?, EntryId::floor(domain.id), None, |entry| {
            let absent =
                entry.identity.as_ref().filter(|own| entry.is_unlinked_row() && !listing.has(&own.key));
            ids.extend(absent.map(|own| own.id.clone()));
        })?;
        Ok(ids)
    }

    /// The rows that wait in quarantine because they were read after their deletes.
    pub fn outlived_rows(&self) -> Result<Vec<Identity>> {
        let (floor, mut ids) = (EntryId::floor(self.channel()?.0.id), Vec::new());
        self.each_open_entry(&mut self.read()?, floor, Some(Cause::RecordEndDated), |entry| {
            ids.extend(entry.identity.iter().filter(|_| entry.linked.is_some()).map(|own| own.id.clone()));
        })?;
        let rows = self.of_links(&ids, |_, replica, link| {
            replica.has_outlived_delete().then(|| link.identity.clone())
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// Closes the entries for IDs that an earlier read brought twice, if the complete read since `mark` did not do so
    /// again.
    pub fn close_mended_repeats(&self, mark: ReadMark) -> Result<()> {
        let (floor, mut ids) = (EntryId::floor(self.channel()?.0.id), Vec::new());
        self.each_open_entry(&mut self.read()?, floor, Some(Cause::RepeatedId), |entry| {
            let is_old = entry.sighting <= mark.last_sighting;
            ids.extend((is_old && entry.entity.get(Via::DIRECTIVE).is_some()).then_some(entry.id));
        })?;
        self.decide_in_steps(&ids, |engine, _, ids| Ok(engine.close_repeated_id_entries(ids)?))
    }

    /// If the read since `mark` showed a sign of a restore, lists the edits that its other rows have undone.
    pub fn list_undone_edits(&self, mark: ReadMark) -> Result<()> {
        if self.rollback_signs()? == mark.rollback_signs {
            return Ok(());
        }
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let (mut updated, mut listed) = (BTreeSet::new(), HashMap::<_, Vec<_>>::new());
        let first = BatchId(mark.last_batch.map_or(0, |batch| batch.0 + 1));
        for batch in tx.batches_from(first, usize::MAX)? {
            if (batch.domain, batch.source) == (domain.id, source.id) {
                let verdicts = tx.verdicts(batch.id)?.into_iter();
                updated.extend(
                    verdicts.filter(|one| one.outcome == Outcome::Updated).filter_map(|one| one.record),
                );
            }
        }
        for conflict in tx.conflicts_after(mark.last_conflict, usize::MAX)? {
            listed.entry(conflict.record).or_default().push(conflict);
        }
        drop(tx);
        self.decide_in_steps(&Vec::from_iter(updated), |engine, (_, source), ids| {
            let listed_of = |id| listed.get(id).map_or(&[][..], Vec::as_slice);
            Ok(ids.iter().try_for_each(|id| engine.list_undone_edits(source.id, *id, listed_of(id)))?)
        })
    }

    pub fn note_read(&self, mark: ReadMark, took_every_row: bool, whole_since: Option<Moment>) -> Result<()> {
        self.decide(|engine, (domain, source)| {
            engine.note_read(
                domain,
                source,
                (mark.at, mark.last_batch.unwrap_or(BatchId(0))),
                took_every_row,
            );
            if let Some(began) = whole_since {
                engine.note_whole_read(domain, source, began);
            }
            Ok(())
        })
    }

    /// Stores what is known of rows that a list lacked. Each is given by the key of its link.
    pub fn note_unlisted_rows(&self, rows: &[(Text, RowEvidence)]) -> Result<()> {
        self.decide_in_steps(rows, |engine, (domain, source), rows| {
            Ok(engine.note_unlisted_rows(domain, source, rows)?)
        })
    }

    pub(super) fn decide_in_steps<T>(
        &self,
        items: &[T],
        decide: impl Fn(&mut Engine<'_>, (&Domain, &Source), &[T]) -> Result<()>,
    ) -> Result<()> {
        items
            .chunks(ROWS_AT_ONCE)
            .try_for_each(|items| self.decide(|engine, channel| decide(engine, channel, items)))
    }

    fn decide(&self, decide: impl Fn(&mut Engine<'_>, (&Domain, &Source)) -> Result<()>) -> Result<()> {
        let (domain, source) = self.channel()?;
        let (mut tx, deployed) = self.repo.write(Need::Admin, &domain.name)?;
        let channel = deployed.source(&domain.name, &source.name)?;
        tx.decide(channel.0, |engine| decide(engine, channel))?;
        tx.commit()
    }

    /// For each ID, the times of change that the hub has for its row.
    pub fn times_of_change(&self, ids: &[Text]) -> Result<Vec<Option<KnownTimes>>> {
        self.of_links(ids, |_, _, link| {
            Some(KnownTimes { latest: link.last_changed()?, last_read: link.clock.upserted })
        })
    }

    /// For each ID, whether it has a link whose row has not been deleted, though its record may have ended.
    pub fn have_rows(&self, ids: &[Text]) -> Result<Vec<bool>> {
        let has_row = self.of_links(ids, |_, replica, _| Some(!replica.is_deleted()))?;
        Ok(has_row.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// For each ID, whether the hub knows its row from before: by a link, even to a deactivated row, or as a reused ID.
    pub fn are_known(&self, ids: &[Text]) -> Result<Vec<bool>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let records = linked_records(&mut tx, domain, source, ids)?;
        let owners = self.owners_among(&mut tx, ids, &records)?;
        let known = ids.iter().zip(&records).zip(owners).map(|((id, record), owner)| {
            is_known_row(
                record.as_ref().and_then(|record| linked_replica(record, source, id)),
                owner.as_ref(),
            )
        });
        Ok(known.collect())
    }

    pub(super) fn owners_of_rows(&self, ids: &[Text]) -> Result<Vec<Option<IdOwner>>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let records = linked_records(&mut tx, domain, source, ids)?;
        self.owners_among(&mut tx, ids, &records)
    }

    /// `records` has the linked record of each ID, if there is one.
    fn owners_among(
        &self,
        tx: &mut RepoTransaction<'_>,
        ids: &[Text],
        records: &[Option<Record>],
    ) -> Result<Vec<Option<IdOwner>>> {
        let (domain, source) = self.channel()?;
        let by_link = |(id, record): (&Text, &Option<Record>)| {
            let record = record.as_ref()?;
            IdOwner::of_link(record, linked_replica(record, source, id)?)
        };
        let mut owners: Vec<_> = ids.iter().zip(records).map(by_link).collect();
        // Each entry is a query of its own, so the counts are asked first.
        let ledger = tx.ledger(domain.id)?;
        if IdOwner::ENTRY_CAUSES.iter().any(|&cause| ledger.count(Tally::Quarantined(source.id, cause)) > 0) {
            let mut engine = tx.engine(domain)?;
            for (id, owner) in ids.iter().zip(&mut owners).filter(|(_, owner)| owner.is_none()) {
                let entry = engine.open_entry(&entity_key(domain, source, id))?;
                *owner = entry.and_then(|entry| IdOwner::of_entry(&entry));
            }
        }
        Ok(owners)
    }

    fn of_links<T>(
        &self,
        ids: &[Text],
        pick: impl Fn(&Record, &Replica, &Link) -> Option<T>,
    ) -> Result<Vec<Option<T>>> {
        let (domain, source) = self.channel()?;
        let of = |(id, record): (&Text, Option<Record>)| {
            let record = record?;
            let replica = linked_replica(&record, source, id)?;
            pick(&record, replica, replica.link()?)
        };
        Ok(ids.iter().zip(linked_records(&mut self.read()?, domain, source, ids)?).map(of).collect())
    }
}

fn linked_replica<'r>(record: &'r Record, source: &Source, id: &str) -> Option<&'r Replica> {
    record.replicas.get(record.replica_index(source.id, &identity_of(source, id).key)?)
}

/// The record's links to rows that the listing lacks, apart from those that were made after `settled`.
pub(super) fn unlisted(
    record: &Record,
    source: &Source,
    listing: &Listing,
    settled: Moment,
    has_twin: bool,
) -> Vec<AbsentLink> {
    let replicas =
        record.replicas.iter().filter(|replica| replica.source == source.id && !replica.is_deleted());
    let links = replicas
        .filter_map(|replica| replica.link())
        .filter(|link| !listing.has(&link.identity.key) && link.since <= settled);
    let absent = |link: &Link| AbsentLink {
        identity: link.identity.clone(),
        record: record.id,
        row: link.row.unwrap_or_default(),
        has_twin,
        may_have_cascaded: false,
    };
    links.map(absent).collect()
}
