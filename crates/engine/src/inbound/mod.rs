//! From an entity to a record: order, quarantine, matching, news and deletes.

mod approval;
mod cascaded;
mod delete;
mod draft;
mod entity;
mod find;
mod identity;
mod leaving;
mod merged;
mod news;
mod prospect;
mod quarantine;
mod repeated;
mod resubmit;
mod rulings;
mod scored;
mod stale;
mod subscribed;
mod swap;
mod together;
mod upsert;

use std::{borrow::Cow, cell::Cell, collections::BTreeMap, sync::Arc};

use crosstie_model::{BatchId, Domain, FieldId, Raw, RawEntity, RecordId, Source, TransactionId, Value};
pub use entity::Entity;
use entity::{Admission, Intent};
pub(crate) use entity::{as_held, invalid_field, is_directive, shown_text};
pub use identity::HeldBack;
pub(crate) use identity::whole_row_key;
pub use prospect::{Hit, Prospect};
pub(crate) use repeated::repeated_row_key;
pub(crate) use scored::Candidate;
pub(crate) use upsert::lacks_required;

use crate::{
    Clock, Correction, Engine, EntityKey, Entry, Fault, Identity, Life, LinkRow, Outcome, Record, Resolution,
    Ruling, Space, Verdict, Via, references::targets_in,
};

/// An entity on its way in.
pub(crate) struct Arrival<'m, 'e> {
    domain: &'m Domain,
    source: &'m Source,
    entity: Cow<'e, Entity>,
    number: TransactionId,
    /// Its number has been asked for, and so may be stored somewhere.
    is_cited: Cell<bool>,
    /// Its source is read again and again, and may well say what it said last time.
    is_polled: bool,
    /// The times of its fields, some of which may come from an entry that it was laid over.
    clock: Clock,
    corrections: Vec<Correction>,
    overruled: RawEntity,
    ruling: Ruling,
    /// It is an entry's entity, which is tried again.
    has_waited: bool,
    /// The open entry that held these very values.
    repeats: Option<Arc<Entry>>,
    /// Set if its batch looks like a reloaded table: the other records that it matched before any row was applied.
    shifted: Option<Vec<RecordId>>,
    /// For an entity that leaves an end-dated record, or restores it: the fields in which it holds only what it was sent.
    only_received: Vec<FieldId>,
}

impl<'m, 'e> Arrival<'m, 'e> {
    fn new(
        domain: &'m Domain,
        source: &'m Source,
        entity: Cow<'e, Entity>,
        transaction: TransactionId,
    ) -> Self {
        let (corrections, overruled, ruling, repeats, shifted, only_received) = Default::default();
        Self {
            domain,
            source,
            clock: entity.clock(domain),
            entity,
            number: transaction,
            is_cited: Cell::new(false),
            is_polled: false,
            corrections,
            overruled,
            ruling,
            has_waited: false,
            repeats,
            shifted,
            only_received,
        }
    }

    /// One that is only asked about, and is in no batch.
    fn hypothetical(domain: &'m Domain, source: &'m Source, entity: &'e Entity) -> Self {
        Self::new(domain, source, Cow::Borrowed(entity), TransactionId { batch: BatchId(0), position: 0 })
    }

    fn transaction(&self) -> TransactionId {
        self.is_cited.set(true);
        self.number
    }

    /// The transaction for an entry that this keeps open. A row that is only read again stays with its first.
    fn transaction_after(&self, earlier: Option<&Entry>) -> TransactionId {
        earlier
            .and_then(|entry| entry.transaction)
            .filter(|_| self.is_polled)
            .unwrap_or_else(|| self.transaction())
    }

    fn key(&self) -> Option<EntityKey> {
        self.entity.identity.as_ref().map(|identity| self.key_of(identity))
    }

    fn key_of(&self, identity: &Identity) -> EntityKey {
        EntityKey { domain: self.domain.id, source: self.source.id, key: identity.key.clone() }
    }

    fn verdict(&self, outcome: Outcome, record: Option<RecordId>) -> Verdict {
        Verdict::new(outcome, self.entity.identity.as_ref().map(|identity| identity.id.clone()), record)
    }

    fn reread(&mut self, raw: RawEntity) {
        self.entity = Cow::Owned(Entity::read(self.domain, self.source, raw));
    }

    fn is_repeat_of(&self, link: LinkRow) -> bool {
        link.live && link.digest == Some(self.entity.digest)
    }
}

impl<'a> Engine<'a> {
    /// Takes in entities, in order. They are numbered on from `first`.
    pub fn ingest(
        &mut self,
        domain: &'a Domain,
        source: &'a Source,
        first: TransactionId,
        entities: &[Entity],
    ) -> Result<Vec<Verdict>, Fault> {
        self.ingest_with((domain, source), first, entities, None)
    }

    /// With `idle`, an entity that says nothing new is only counted there, and takes no number and no verdict.
    pub fn ingest_with(
        &mut self,
        (domain, source): (&'a Domain, &'a Source),
        first: TransactionId,
        entities: &[Entity],
        mut idle: Option<&mut BTreeMap<Outcome, u64>>,
    ) -> Result<Vec<Verdict>, Fault> {
        let numbered = entities.iter().zip(first.position..).map(|(entity, position)| {
            Arrival::new(domain, source, Cow::Borrowed(entity), TransactionId { position, ..first })
        });
        let mut arrivals: Vec<_> = numbered.collect();
        self.fetch_for(&arrivals)?;
        self.mark_shifted(&mut arrivals)?;
        let mut verdicts = Vec::with_capacity(arrivals.len());
        for mut arrival in arrivals {
            (arrival.number.position, arrival.is_polled) =
                (first.position + verdicts.len() as u32, idle.is_some());
            let ahead = self.record_ahead_of(&arrival)?;
            let verdict = self.admit(&mut arrival)?;
            ahead.iter().try_for_each(|before| self.list_rolled_back(domain, source.id, before, &verdict))?;
            let ledger = self.set.ledger(domain.id);
            *ledger.outcomes.entry((source.id, verdict.outcome)).or_default() += 1;
            let volume = ledger.traffic.at(self.now);
            volume.received += 1;
            volume.quarantined += u64::from(verdict.outcome == Outcome::Quarantined);
            let is_idle = !arrival.is_cited.get()
                && matches!(verdict.outcome, Outcome::Unchanged | Outcome::Ignored | Outcome::Quarantined);
            match idle.as_deref_mut().filter(|_| is_idle) {
                Some(counts) => *counts.entry(verdict.outcome).or_default() += 1,
                None => verdicts.push(verdict),
            }
            if domain.in_cycle {
                self.release_entries(domain.id)?;
            }
        }
        Ok(verdicts)
    }

    /// Reads, set by set, what these entities are likely to need.
    fn fetch_for(&mut self, arrivals: &[Arrival<'a, '_>]) -> Result<(), Fault> {
        self.set.fetch_links(arrivals.iter().filter_map(Arrival::key))?;
        let (mut linked, mut unlinked, mut filed, mut targets) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for arrival in arrivals {
            let Some(key) = arrival.key() else { continue };
            let link = self.set.known_link(&key);
            if link.is_some_and(|link| arrival.is_repeat_of(link)) {
                continue;
            }
            filed.push(Space::EntryOf.key(key.domain, key.hashed()));
            for field in arrival.domain.fields.iter().filter(|field| field.has_references()) {
                if let Some(given) = arrival.entity.fields.get(field.id) {
                    targets.extend(targets_in(self.model, field, key.source, &given.over(&Value::Empty)));
                }
            }
            match link {
                Some(link) => linked.push((arrival, key, link.record)),
                None => unlinked.push((arrival, key)),
            }
        }
        self.fetch_targets(targets)?;
        self.set.fetch_tombstones(unlinked.iter().map(|(_, key)| key.clone()))?;
        let choosy = unlinked.iter().filter(|(arrival, _)| arrival.entity.admission != Admission::Always);
        self.set.fetch_marks(choosy.map(|(_, key)| key.clone()))?;
        let mut records: Vec<_> = linked.iter().map(|(.., record)| *record).collect();
        let (mut watched, mut blocks) = (Vec::new(), Vec::new());
        for (arrival, key) in unlinked {
            let named = arrival.entity.record.as_ref().and_then(|id| id.parse::<RecordId>().ok());
            records.extend(named.filter(|id| id.domain() == key.domain));
            self.candidate_keys(arrival, &mut filed, &mut blocks)?;
            watched
                .extend(arrival.domain.in_cycle.then(|| Space::EntryWatches.key(key.domain, key.hashed())));
        }
        self.set.fetch_records(records)?;
        for (arrival, key, record) in linked {
            if self.set.known_record(record).is_some_and(|record| arrival.changes_match_key(&key, &record)) {
                self.candidate_keys(arrival, &mut filed, &mut Vec::new())?;
            }
        }
        self.set.fetch_filed(filed)?;
        self.set.fetch_blocks(&blocks, crosstie_match::MAX_BLOCK_SIZE)?;
        self.set.fetch_few(watched)
    }

    /// Puts a newly sent entity in order with what its source sent before, then incorporates it.
    fn admit(&mut self, arrival: &mut Arrival<'a, '_>) -> Result<Verdict, Fault> {
        let Some(key) = arrival.key() else { return self.incorporate(arrival) };
        let link = self.set.link(&key)?;
        // An open entry drops its link's digest, so there is none to supersede here.
        if let Some(link) = link.filter(|&link| arrival.is_repeat_of(link)) {
            return Ok(arrival.verdict(Outcome::Unchanged, Some(link.record)));
        }
        if self.is_purged(arrival, link)? {
            return Ok(arrival.verdict(Outcome::Ignored, None));
        }
        if let Some(reason) = arrival.entity.raw.get(RawEntity::SET_ASIDE).and_then(Raw::as_id) {
            return self.set_row_aside(arrival, reason);
        }
        self.skip_ids_in_use(arrival);
        if link.is_none() {
            self.mark_if_reloaded(arrival)?;
        }
        let waiting = self.open_entry(&key)?;
        if !self.drop_stale_fields(arrival, &key, waiting.as_deref())? {
            return Ok(arrival.verdict(Outcome::Stale, link.map(|link| link.record)));
        }
        if let Some(verdict) = self.stop_reused_id(arrival, &key, waiting.as_ref())? {
            return Ok(verdict);
        }
        if let Some(entry) = waiting {
            if arrival.entity.intent != Intent::Delete {
                self.list_edits_under_echo(arrival, &key)?;
                self.lay_over_in_order(arrival, &entry)?;
            } else {
                self.list_edits_under_delete(arrival.domain, &key)?;
                self.keep_edits_under_cascade(arrival, &key)?;
                self.forget_leftover(arrival.domain, &entry)?;
            }
            self.close_entry(&entry, Resolution::Superseded)?;
            if says_the_same(&arrival.entity.raw, &entry.entity) {
                (arrival.ruling, arrival.repeats) = (entry.ruling, Some(entry));
            }
        }
        self.incorporate(arrival)
    }

    /// Its source has yet to take the delete of a purged record. Even quarantine would store the values again.
    fn is_purged(&mut self, arrival: &Arrival, link: Option<LinkRow>) -> Result<bool, Fault> {
        Ok(match (arrival.entity.intent, link) {
            (Intent::Purged, _) => true,
            (Intent::Upsert | Intent::Create, Some(link)) if !link.live => {
                self.set.record(link.record)?.life == Life::Purged
            }
            _ => false,
        })
    }

    /// The entity's record, and the place of its replica there.
    pub(crate) fn linked(&mut self, key: &EntityKey) -> Result<Option<(Arc<Record>, usize)>, Fault> {
        let Some(link) = self.set.link(key)? else { return Ok(None) };
        let record = self.set.record(link.record)?;
        match record.place_of(key.source, &key.key) {
            Some(place) => Ok(Some((record, place))),
            None => Err(Fault::Inconsistent(format!("record {} lacks its link to {:?}", record.id, key.key))),
        }
    }

    fn incorporate(&mut self, arrival: &Arrival<'a, '_>) -> Result<Verdict, Fault> {
        if let (Intent::Delete, Some(key), []) =
            (arrival.entity.intent, arrival.key(), &arrival.entity.problems[..])
        {
            let decided = match self.spare_record(arrival, &key)? {
                Some(spared) => spared,
                None => self.take_delete(arrival, &key)?,
            };
            return match decided {
                Ok(verdict) => self.note_deactivation(arrival, &key, &verdict).map(|()| verdict),
                Err(problem) => self.quarantine(arrival, problem),
            };
        }
        if let Some(verdict) = self.pass_over_unmatched(arrival)? {
            return Ok(verdict);
        }
        self.restore_with_publisher(arrival)?;
        self.restore_reactivated(arrival)?;
        // A draft has the entity's number in it, which counts only if the draft is stored.
        let was_cited = arrival.is_cited.get();
        let decided = self.decide(arrival)?;
        arrival.is_cited.set(was_cited);
        match decided {
            Ok(draft) if self.only_repeats(arrival, &draft) => {
                Ok(arrival.verdict(draft.outcome, Some(draft.record.id)))
            }
            Ok(draft) => {
                let verdict = self.carry_out(arrival, draft)?;
                verdict.record.into_iter().try_for_each(|record| self.list_overruled(arrival, record))?;
                Ok(verdict)
            }
            Err(problem) => self.quarantine(arrival, problem),
        }
    }
}

fn says_the_same(a: &RawEntity, b: &RawEntity) -> bool {
    a.0.iter()
        .chain(&b.0)
        .all(|(name, _)| matches!(name.as_str(), "_at" | Via::DIRECTIVE) || a.get(name) == b.get(name))
}
