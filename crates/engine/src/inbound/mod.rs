//! From an entity to a record.
//!
//! [`Engine::ingest`] puts each entity in order with what its source sent before (`stale.rs`), checks that its ID
//! still means the same thing (`identity`), finds its record (`find.rs`), works out its news (`news.rs`) and
//! applies it (`upsert.rs` or `delete.rs`). An entity that fails any step goes to `quarantine.rs`.

mod approval;
mod cascaded_deletes;
mod crossing;
mod delete;
mod draft;
mod entity;
mod entry_actions;
mod entry_cycles;
mod find;
mod id_change;
mod identity;
mod items;
mod match_preview;
mod news;
mod prefetch;
mod quarantine;
mod relinking;
mod repeated_ids;
mod resubmit;
mod scored;
mod source_merges;
mod stale;
mod subscribed;
mod upsert;

use std::{borrow::Cow, cell::Cell, collections::BTreeMap, sync::Arc};

use crosstie_model::{BatchId, Domain, FieldId, Raw, RawEntity, RecordId, Source, TransactionId};
pub use entity::Entity;
use entity::{Admission, Intent};
pub(crate) use entity::{MAX_SHOWN_CHARACTERS, as_held, invalid_field, is_directive, shown_text};
pub(crate) use entry_cycles::EntryCycles;
pub use identity::HeldBack;
pub(crate) use identity::{compares, note_remaining_copies, whole_row_key};
pub use match_preview::{MatchHit, MatchPreview};
pub(crate) use repeated_ids::repeated_row_key;
pub use scored::score_against;
pub(crate) use scored::{CandidateCache, may_be_by_score};
pub(crate) use upsert::lacks_required;

use crate::{
    Clock, Correction, Engine, EngineError, EntityKey, Entry, Identity, Life, LinkRow, Outcome, Record,
    Resolution, StewardDecision, Verdict, Via,
};

/// An entity on its way in.
pub(crate) struct IncomingEntity<'m, 'e> {
    domain: &'m Domain,
    source: &'m Source,
    entity: Cow<'e, Entity>,
    number: TransactionId,
    /// Its transaction number has been asked for, and so may be stored somewhere. If not, a polled entity that
    /// changes nothing needs no number.
    is_cited: Cell<bool>,
    /// Its source is read again and again, and may well say what it said last time.
    is_polled: bool,
    /// The times of its fields, some of which may come from an entry that it was laid over.
    clock: Clock,
    corrections: Vec<Correction>,
    overruled: RawEntity,
    decision: StewardDecision,
    /// It comes from a quarantine entry, and is being tried again.
    has_waited: bool,
    /// The open entry that held these very values.
    repeats: Option<Arc<Entry>>,
    /// Set if its batch looks like a reloaded table: the other records that it matched before any row was applied.
    shifted: Option<Vec<RecordId>>,
    /// It takes the match key that another entity of its batch gives up, and is otherwise plainly itself.
    is_swap: bool,
    /// For an entity that leaves an end-dated record, or restores it: the fields in which it holds only what it was
    /// sent.
    only_received: Vec<FieldId>,
}

impl<'m, 'e> IncomingEntity<'m, 'e> {
    fn new(
        domain: &'m Domain,
        source: &'m Source,
        entity: Cow<'e, Entity>,
        transaction: TransactionId,
    ) -> Self {
        let (corrections, overruled, decision, repeats, shifted, only_received) = Default::default();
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
            decision,
            has_waited: false,
            repeats,
            shifted,
            is_swap: false,
            only_received,
        }
    }

    /// An entity that is only being asked about, and is in no batch.
    fn hypothetical(domain: &'m Domain, source: &'m Source, entity: &'e Entity) -> Self {
        Self::new(domain, source, Cow::Borrowed(entity), TransactionId { batch: BatchId(0), position: 0 })
    }

    fn transaction(&self) -> TransactionId {
        self.is_cited.set(true);
        self.number
    }

    /// The transaction to store in its entry. A row that a flow has only read again keeps the one that it had.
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
    ) -> Result<Vec<Verdict>, EngineError> {
        self.ingest_with((domain, source), first, entities, None)
    }

    /// [`Self::ingest`] for a source that is polled. If `idle` is given, an entity that says nothing new is only
    /// counted there, and gets no transaction number and no verdict.
    pub fn ingest_with(
        &mut self,
        (domain, source): (&'a Domain, &'a Source),
        first: TransactionId,
        entities: &[Entity],
        mut idle: Option<&mut BTreeMap<Outcome, u64>>,
    ) -> Result<Vec<Verdict>, EngineError> {
        let numbered = entities.iter().zip(first.position..).map(|(entity, position)| {
            IncomingEntity::new(domain, source, Cow::Borrowed(entity), TransactionId { position, ..first })
        });
        let mut batch: Vec<_> = numbered.collect();
        self.prefetch_for(&batch)?;
        self.mark_shifted_ids(&mut batch)?;
        let mut verdicts = Vec::with_capacity(batch.len());
        for mut incoming in batch {
            (incoming.number.position, incoming.is_polled) =
                (first.position + verdicts.len() as u32, idle.is_some());
            let ahead = self.record_if_time_went_back(&incoming)?;
            let verdict = self.ingest_one(&mut incoming)?;
            ahead.iter().try_for_each(|before| self.list_rolled_back(domain, source.id, before, &verdict))?;
            let ledger = self.set.ledger(domain.id);
            *ledger.outcomes.entry((source.id, verdict.outcome)).or_default() += 1;
            let volume = ledger.traffic.at(self.now);
            volume.received += 1;
            volume.quarantined += u64::from(verdict.outcome == Outcome::Quarantined);
            let is_idle = !incoming.is_cited.get()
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

    /// Puts a newly sent entity in order with what its source sent before, then incorporates it.
    fn ingest_one(&mut self, incoming: &mut IncomingEntity<'a, '_>) -> Result<Verdict, EngineError> {
        let Some(key) = incoming.key() else { return self.incorporate(incoming) };
        let link = self.set.link(&key)?;
        // The entity is the same as the last one. It can have no open entry to supersede, because opening one drops
        // the link's digest.
        if let Some(link) = link.filter(|&link| incoming.is_repeat_of(link)) {
            return Ok(incoming.verdict(Outcome::Unchanged, Some(link.record)));
        }
        if self.is_purged(incoming, link)? {
            return Ok(incoming.verdict(Outcome::Ignored, None));
        }
        if let Some(reason) = incoming.entity.raw.get(RawEntity::SET_ASIDE).and_then(Raw::as_id) {
            return self.set_row_aside(incoming, reason);
        }
        self.skip_ids_in_use(incoming);
        if link.is_none() {
            self.mark_if_reloaded(incoming)?;
        }
        let waiting = self.open_entry(&key)?;
        if !self.drop_stale_fields(incoming, &key, waiting.as_deref())? {
            return Ok(incoming.verdict(Outcome::Stale, link.map(|link| link.record)));
        }
        if let Some(verdict) = self.stop_reused_id(incoming, &key, waiting.as_ref())? {
            return Ok(verdict);
        }
        if let Some(entry) = waiting {
            if incoming.entity.intent != Intent::Delete {
                self.list_edits_under_echo(incoming, &key)?;
                self.overlay_entry_and_clock(incoming, &entry)?;
            } else {
                self.list_edits_under_delete(incoming.domain, &key)?;
                self.keep_edits_under_cascade(incoming, &key)?;
                self.forget_leftover(incoming.domain, &entry)?;
            }
            self.close_entry(&entry, Resolution::Superseded)?;
            if says_the_same(&incoming.entity.raw, &entry.entity) {
                (incoming.decision, incoming.repeats) = (entry.decision, Some(entry));
            }
        }
        self.incorporate(incoming)
    }

    /// Whether the entity belongs to a purged record, whose delete its source has yet to take. It is ignored, since
    /// even quarantine would store its values again.
    fn is_purged(&mut self, incoming: &IncomingEntity, link: Option<LinkRow>) -> Result<bool, EngineError> {
        Ok(match (incoming.entity.intent, link) {
            (Intent::Purged, _) => true,
            (Intent::Upsert | Intent::Create, Some(link)) if !link.live => {
                self.set.record(link.record)?.life == Life::Purged
            }
            _ => false,
        })
    }

    /// The entity's record, and the index of its replica there.
    pub(crate) fn linked(&mut self, key: &EntityKey) -> Result<Option<(Arc<Record>, usize)>, EngineError> {
        let Some(link) = self.set.link(key)? else { return Ok(None) };
        let record = self.set.record(link.record)?;
        match record.replica_index(key.source, &key.key) {
            Some(index) => Ok(Some((record, index))),
            None => Err(EngineError::Inconsistent(format!(
                "record {} lacks its link to {:?}",
                record.id, key.key
            ))),
        }
    }

    /// Applies an entity that has been put in order, or quarantines it.
    fn incorporate(&mut self, incoming: &IncomingEntity<'a, '_>) -> Result<Verdict, EngineError> {
        if let (Intent::Delete, Some(key), []) =
            (incoming.entity.intent, incoming.key(), &incoming.entity.problems[..])
        {
            let decided = match self.spare_renumbered_record(incoming, &key)? {
                Some(spared) => spared,
                None => self.ingest_delete(incoming, &key)?,
            };
            return match decided {
                Ok(verdict) => self.note_deactivation(incoming, &key, &verdict).map(|()| verdict),
                Err(problem) => self.quarantine(incoming, problem),
            };
        }
        if let Some(verdict) = self.skip_unmatched(incoming)? {
            return Ok(verdict);
        }
        self.restore_with_publisher(incoming)?;
        self.restore_reactivated(incoming)?;
        // Making a draft asks for the transaction number. That counts only if the draft is then stored.
        let was_cited = incoming.is_cited.get();
        let decided = self.decide(incoming)?;
        incoming.is_cited.set(was_cited);
        match decided {
            Ok(draft) if self.repeats_ended_row(incoming, &draft) => {
                Ok(incoming.verdict(draft.outcome, Some(draft.record.id)))
            }
            Ok(draft) => {
                let verdict = self.apply_draft(incoming, draft)?;
                verdict.record.into_iter().try_for_each(|record| self.list_overruled(incoming, record))?;
                Ok(verdict)
            }
            Err(problem) => self.quarantine(incoming, problem),
        }
    }
}

fn says_the_same(a: &RawEntity, b: &RawEntity) -> bool {
    a.0.iter().chain(&b.0).all(|(name, _)| {
        matches!(name.as_str(), "_at" | Via::DIRECTIVE | RawEntity::MAY_BE) || a.get(name) == b.get(name)
    })
}
