//! Opens and closes entries, and keeps what waits in them from being duplicated or overwritten.

use std::{borrow::Cow, sync::Arc};

use crosstie_model::{Domain, EntryId, Fields, Raw, RawEntity, RecordId, Source, SourceId, Text, Value};

use super::{Entity, IncomingEntity, Intent, as_held, news::BlankPolicy, whole_row_key};
use crate::{
    Cause, Correction, Engine, EngineError, EntityKey, Entry, EventDetail, Outcome, Problem,
    QuarantinedEdits, Record, Replica, Resolution, Resolved, Side, Slot, Space, StewardDecision, Verdict,
    Via,
    inbound::scored::learned_keys,
    matching::{Search, entry_keys, learned::profile},
    outbound::{EchoKind, classify_echo},
    references::only_live,
    references::{Target, is_pending, references_in},
    state::next,
};

/// If an entry may match at most this many records, their creates are held or freed in the entry's own commit.
const MOST_TOUCHED: usize = 2000;

impl<'a> Engine<'a> {
    pub fn open_entry(&mut self, key: &EntityKey) -> Result<Option<Arc<Entry>>, EngineError> {
        for id in self.set.lookup(Space::EntryOf.key(key.domain, key.hashed()))? {
            let entry = self.set.entry(EntryId(id))?;
            if entry.entity_key().as_ref() == Some(key) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    pub(crate) fn new_entry(
        &mut self,
        domain: &Domain,
        source: &Source,
        entity: RawEntity,
        problem: Problem,
    ) -> Entry {
        Entry {
            id: EntryId::new(domain.id, next(&mut self.set.ledger(domain.id).serials.entries)),
            transaction: None,
            source: source.id,
            identity: None,
            entity,
            problem,
            opened_at: self.now,
            clock: Default::default(),
            linked: None,
            watches: Vec::new(),
            match_keys: Vec::new(),
            resolved: None,
            corrections: Vec::new(),
            overruled: RawEntity::default(),
            decision: StewardDecision::default(),
            sighting: 0,
        }
    }

    pub(super) fn quarantine(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        mut problem: Problem,
    ) -> Result<Verdict, EngineError> {
        self.name_twins(incoming, &mut problem)?;
        let raw = incoming.entity.raw.clone();
        // An entity that is the same as the one in its entry keeps that entry. Otherwise every run of a flow would
        // replace the entries that a steward is working on.
        let earlier = incoming.repeats.as_deref().filter(|earlier| earlier.problem.cause == problem.cause);
        let transaction = incoming.transaction_after(earlier);
        if transaction != incoming.number {
            // The entry was closed a moment ago to make way for this entity. It stays open after all, so the event
            // of its closing is taken back.
            let closing = self.changes.events.iter().rposition(|event| event.transaction == transaction);
            closing.map(|index| self.changes.events.remove(index));
        }
        let blank = match earlier {
            Some(earlier) => {
                Entry { entity: raw, problem: earlier.problem.renewed(problem), ..earlier.clone() }
            }
            None => self.new_entry(incoming.domain, incoming.source, raw, problem),
        };
        let entry = Entry {
            transaction: Some(transaction),
            identity: incoming.entity.identity.clone(),
            clock: incoming.clock.clone(),
            corrections: incoming.corrections.clone(),
            overruled: incoming.overruled.clone(),
            decision: incoming.decision,
            ..blank
        };
        let (id, Problem { cause, nuance, .. }) = (entry.id, &entry.problem);
        let (cause, nuance) = (Some(*cause), *nuance);
        let record = self.file_entry(incoming, entry)?;
        Ok(Verdict { entry: Some(id), cause, nuance, ..incoming.verdict(Outcome::Quarantined, record) })
    }

    /// Stores an open entry with all that it now waits for and protects. Returns the entity's record.
    pub(super) fn file_entry(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        mut entry: Entry,
    ) -> Result<Option<RecordId>, EngineError> {
        (entry.watches, entry.match_keys, entry.linked) = (Vec::new(), Vec::new(), None);
        if let Some(key) = entry.entity_key() {
            let values = self.values_to_match(incoming.domain, key.source, &incoming.entity)?;
            for field in incoming.domain.fields.iter().filter(|field| field.has_references()) {
                let unresolved =
                    references_in(field, values.value(field.id)).into_iter().filter(|(_, r)| is_pending(r));
                entry
                    .watches
                    .extend(unresolved.map(|(kind, r)| Target::of_pending(self.model, kind, r).hashed()));
            }
            let doubted_in = (entry.problem.cause == Cause::PossibleDuplicate).then_some(entry.id);
            entry.linked = self.protect_edits(incoming, &key, doubted_in)?;
            // A row that has outlived its delete is no longer its old record's, and may be a new one's.
            if self.linked(&key)?.is_none_or(|(record, index)| record.replicas[index].has_outlived_delete())
                && incoming.entity.intent == Intent::Upsert
                && incoming.source.channel.is_some()
            {
                entry.match_keys = entry_keys(self.model, incoming.domain, key.source, &values);
                if entry.problem.cause == Cause::IdReused {
                    entry.match_keys.extend(whole_row_key(incoming.domain, key.source, &values));
                }
            }
        }
        if !entry.problem.awaits.is_empty() && incoming.domain.in_cycle {
            self.entry_cycles.suspect(entry.id);
        }
        self.refresh_possible_matches(&entry)?;
        let linked = entry.linked;
        self.set.put_entry(entry);
        Ok(linked)
    }

    /// Marks the fields in which a linked entity's entry holds news, so that updates leave them out.
    fn protect_edits(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        doubted_in: Option<EntryId>,
    ) -> Result<Option<RecordId>, EngineError> {
        let Some((record, index)) = self.linked(key)? else { return Ok(None) };
        let replica = &record.replicas[index];
        let readings = self.read_news(incoming, key, &record, replica, BlankPolicy::Clear)?;
        let is_corrected =
            |name: &Text| incoming.corrections.iter().any(|correction| correction.field == *name);
        let valid = readings.into_iter().filter(|one| one.may_be_edit() || is_corrected(&one.field.name));
        let valid = valid.map(|one| (one.field.id, one.theirs));
        let invalid =
            incoming.domain.fields.iter().filter(|field| incoming.entity.has_problem_in(&field.name));
        let invalid = invalid
            .filter_map(|field| {
                Some((field.id, as_held(field, incoming.source, incoming.entity.raw.get(&field.name)?)))
            })
            .filter(|(field, held): &(_, Value)| replica.view().get(*field) != Some(held));
        let news = valid.chain(invalid).collect();
        let uncorrected = incoming.corrections.iter().filter_map(|correction| {
            let field = incoming.domain.field_named(&correction.field)?;
            let sent = correction.sent.as_ref().map(|raw| as_held(field, incoming.source, raw));
            Some((field.id, sent.unwrap_or_else(|| replica.view().value(field.id).clone())))
        });
        let uncorrected = uncorrected.collect();
        let has_outlived_delete = match incoming.has_waited {
            // A retried entity may have been read before the delete, so it is no new evidence.
            true => replica.has_outlived_delete(),
            false => replica.is_deleted() && incoming.entity.via.is_some_and(Via::is_present),
        };
        // A row that the hub itself has deleted comes back when its system is restored from a backup.
        let is_deactivated = incoming.source.channel.as_ref().is_some_and(|channel| channel.restores);
        if has_outlived_delete
            && !replica.has_outlived_delete()
            && !is_deactivated
            && record.ended_by != Some(key.source)
        {
            self.note_sign_of_rollback(incoming.domain, key.source);
        }
        let mut record = Record::clone(&record);
        if let Some(link) = record.replicas[index].link_mut() {
            link.distrust_future(incoming.entity.at, self.now);
            let overtaken = link.quarantined.take().map(|waiting| waiting.overtaken).unwrap_or_default();
            link.protect_edits(QuarantinedEdits { news, overtaken, uncorrected, doubted_in });
            if incoming.entity.intent != Intent::Delete {
                incoming.note_row(link);
                link.row.iter_mut().for_each(|row| row.has_outlived_delete = has_outlived_delete);
            }
        }
        let id = record.id;
        self.save_bookkeeping(incoming.domain, record)?;
        Ok(Some(id))
    }

    /// Lists the quarantined edits that a write has overwritten at their source. That happens if the write was
    /// fetched before the edit arrived. The write's echo will replace the edit in the entry too, so it would be
    /// lost.
    pub(crate) fn list_overwritten_edits(
        &mut self,
        domain: &Domain,
        record: &Record,
        replica: &Replica,
        written: &Fields,
    ) -> Result<(), EngineError> {
        let Some(waiting) = replica.quarantined_edits() else { return Ok(()) };
        for field in &domain.fields {
            if let (Some(edit), Some(written)) = (waiting.news.get(field.id), written.get(field.id))
                && edit != written
            {
                let source = replica.source;
                let kept =
                    record.slots.get(field.id).map_or(Side { source, value: Value::Empty }, Slot::side);
                let replaced = Side { source, value: self.resolve(field, source, edit, &only_live)? };
                let conflict = self.conflict(record.id, field.id, kept, replaced);
                self.list_conflict(conflict);
            }
        }
        Ok(())
    }

    /// [`Self::list_overwritten_edits`] for when the next entity comes before any answer to the write. That entity may
    /// be the write's echo, or the edit of a user who saw only what was written.
    pub(super) fn list_edits_under_echo(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
    ) -> Result<(), EngineError> {
        let Some((record, index)) = self.linked(key)? else { return Ok(()) };
        let replica = &record.replicas[index];
        let Some(waiting) = replica.quarantined_edits() else { return Ok(()) };
        let echoed = incoming.entity.fields.iter().filter_map(|(field, given)| {
            let unanswered = self.unanswered_values(incoming, replica, field).last();
            let (written, edit) = (replica.being_written(field).or(unanswered)?, waiting.news.get(field)?);
            (given.over(edit) != *edit).then(|| (field, written.clone()))
        });
        let echoed = echoed.collect();
        self.list_overwritten_edits(incoming.domain, &record, replica, &echoed)
    }

    /// Queues the records whose creates this entry may hold, or may have held until now.
    pub(super) fn refresh_possible_matches(&mut self, entry: &Entry) -> Result<(), EngineError> {
        self.to_refresh.add(entry.problem.candidates.iter().copied());
        if entry.match_keys.is_empty() {
            return Ok(());
        }
        let (domain, source) = self.source_of_entry(entry)?;
        let values =
            self.values_to_match(domain, source.id, &Entity::read(domain, source, entry.entity.clone()))?;
        let lost =
            self.key_of_lost_rows(domain, source.id, &values).map(|hash| Space::Match.key(domain.id, hash));
        if let Some(lost) = lost {
            self.to_refresh.add(self.set.lookup(lost)?.into_iter().map(RecordId));
        }
        match self.all_candidates(domain, source.id, &values, Search::WhateverItRefersTo)? {
            // So many records are left to the cascade, which takes them a chunk at a time. No duplicate is sent
            // meanwhile, since a fetch checks each request again.
            many if many.len() > MOST_TOUCHED => self
                .match_keys(domain, source.id, &values, Search::WhateverItRefersTo)
                .into_iter()
                .for_each(|key| self.wake(key)),
            few => self.to_refresh.add(few),
        }
        if let Some(rule) = &domain.learned {
            // Matching passes over keys that very many records share, but here they count. Otherwise a create that
            // this entry held would never be freed.
            let keys = learned_keys(domain, rule, &profile(rule, &values));
            self.to_refresh
                .add(self.set.lookup_ids_up_to(&keys, usize::MAX)?.into_iter().flatten().map(RecordId));
        }
        Ok(())
    }

    pub(crate) fn source_of_entry(&self, entry: &Entry) -> Result<(&'a Domain, &'a Source), EngineError> {
        let domain = self.domain(entry.id.domain())?;
        let gone = || {
            EngineError::Inconsistent(format!(
                "quarantine entry {} is open, but its source is gone",
                entry.id
            ))
        };
        Ok((domain, domain.source(entry.source).ok_or_else(gone)?))
    }

    pub(crate) fn close_entry(&mut self, entry: &Entry, how: Resolution) -> Result<(), EngineError> {
        let domain = self.domain(entry.id.domain())?;
        self.set.put_entry(Entry { resolved: Some(Resolved { how, at: self.now }), ..entry.clone() });
        if let (Some(transaction), false) = (entry.transaction, how == Resolution::Resubmitted) {
            self.log(domain, transaction, EventDetail::Closed(how));
        }
        self.refresh_possible_matches(entry)?;
        if let Some((record, index)) = entry.entity_key().map(|key| self.linked(&key)).transpose()?.flatten()
        {
            let mut record = Record::clone(&record);
            record.replicas[index].link_mut().into_iter().for_each(|link| link.quarantined = None);
            self.save_bookkeeping(domain, record)?;
        }
        Ok(())
    }

    /// An entry's entity and its corrections, less the fields that the record has had newer values for since.
    pub(super) fn unsuperseded_values(
        &mut self,
        entry: &Entry,
    ) -> Result<(RawEntity, Vec<Correction>), EngineError> {
        let domain = self.domain(entry.id.domain())?;
        let (mut raw, mut corrections) = (entry.entity.clone(), entry.corrections.clone());
        if let Some((record, index)) = entry.entity_key().map(|key| self.linked(&key)).transpose()?.flatten()
            && let Some(waiting) = record.replicas[index].quarantined_edits()
        {
            let waits = |name: &str| {
                domain.field_named(name).is_none_or(|field| !waiting.overtaken.contains(&field.id))
            };
            raw.0.retain(|(name, _)| waits(name));
            corrections.retain(|correction| waits(&correction.field));
        }
        Ok((raw, corrections))
    }

    pub(super) fn list_overruled(
        &mut self,
        incoming: &IncomingEntity,
        record: RecordId,
    ) -> Result<(), EngineError> {
        let (domain, source) = (incoming.domain, incoming.source);
        self.list_replaced_values(domain, (source, SourceId::STEWARD), record, &incoming.overruled)
    }

    /// Lists as conflicts those of these values that the record does not have. They are in the source's terms, and
    /// are attributed to `author`.
    pub fn list_replaced_values(
        &mut self,
        domain: &Domain,
        (source, author): (&Source, SourceId),
        id: RecordId,
        values: &RawEntity,
    ) -> Result<(), EngineError> {
        for (field, raw) in values.0.iter().filter_map(|(name, raw)| Some((domain.field_named(name)?, raw))) {
            let (Some(record), theirs) = (self.unpurged_survivor(id)?, as_held(field, source, raw)) else {
                break;
            };
            if !theirs.is_empty() && !self.means_same_as(field, source.id, &theirs, record.value(field.id))? {
                let kept = record.side(field.id, source.id);
                let replaced =
                    Side { source: author, value: self.resolve(field, source.id, &theirs, &only_live)? };
                let conflict = self.conflict(record.id, field.id, kept, replaced);
                self.list_conflict(conflict);
            }
        }
        Ok(())
    }

    /// Lays a newer entity over the one that waits, so that a partial update loses nothing.
    pub(super) fn overlay_entry(
        &mut self,
        incoming: &mut IncomingEntity<'a, '_>,
        entry: &Entry,
    ) -> Result<(), EngineError> {
        let (domain, source) = (incoming.domain, incoming.source);
        let (older, corrections) = self.unsuperseded_values(entry)?;
        let older = Entity::read(domain, source, older);
        if older.intent == Intent::Delete {
            return Ok(());
        }
        // An invalid value is dropped if the entity has a link. Without one it is kept, since it may be in the very
        // field that the entity would match by.
        let keeps_invalid = entry.linked.is_none();
        let is_kept = |name: &str| match domain.field_named(name) {
            Some(_) => keeps_invalid || !older.has_problem_in(name),
            // A flow's row shows its key each time, so one that it lacks has been removed.
            None if name == "_record" && incoming.entity.via.is_some_and(Via::is_present) => false,
            None if name == "_record" => {
                entry.problem.field.as_deref() != Some(name) && entry.problem.cause != Cause::RecordEndDated
            }
            None if name == RawEntity::MAY_BE => entry.linked.is_none(),
            None => name == "_op" && !older.has_problem_in(name),
        };
        let mut raw = incoming.entity.raw.clone();
        for (name, old) in older.raw.0.iter().filter(|(name, _)| is_kept(name)) {
            let value = match (raw.get(name), domain.field_named(name)) {
                (Some(new), Some(field)) => field.overlay(old, new, &source.locale),
                (Some(_), None) => continue,
                (None, _) => old.clone(),
            };
            raw.set(name, value);
        }
        if let Some(via) = older.via.filter(|via| via.suspicion().is_some() && entry.linked.is_none()) {
            via.mark(&mut raw);
        }
        incoming.overruled = entry.overruled.clone();
        // A source that only repeats what a steward has corrected has not been sent the correction yet.
        for correction in &corrections {
            let (name, sent) = (&correction.field, correction.sent.as_ref());
            let Some(field) = domain.field_named(name) else { continue };
            let held = |raw: Option<&Raw>| raw.map(|raw| as_held(field, source, raw)).unwrap_or_default();
            let newer = incoming.entity.raw.get(name);
            // A correction that changes nothing stands for a write of the hub's (see `relinking.rs`), and the echo
            // of that may be tidied.
            let is_tidied = || {
                held(sent) == held(older.raw.get(name))
                    && classify_echo(field, &held(sent), &[], &held(newer)) == EchoKind::Tidied
            };
            if newer.is_none() || held(newer) == held(sent) || sent.is_some() && is_tidied() {
                older
                    .raw
                    .get(name)
                    .filter(|_| is_kept(name))
                    .into_iter()
                    .for_each(|value| raw.set(name, value.clone()));
                let sent = sent.map(|sent| newer.unwrap_or(sent).clone());
                incoming.corrections.push(Correction { field: name.clone(), sent });
            } else if let Some(record) = entry
                .linked
                .filter(|_| held(newer) != held(older.raw.get(name)) && older.fields.contains(field.id))
            {
                let mut side = |source, raw| {
                    Ok::<_, EngineError>(Side {
                        source,
                        value: self.resolve(field, entry.source, &held(raw), &only_live)?,
                    })
                };
                let (kept, replaced) =
                    (side(source.id, newer)?, side(SourceId::STEWARD, older.raw.get(name))?);
                let conflict = self.conflict(record, field.id, kept, replaced);
                self.list_conflict(conflict);
            } else if let Some(own) =
                older.raw.get(name).filter(|_| entry.linked.is_none() && older.fields.contains(field.id))
            {
                incoming.overruled.set(name, own.clone());
            }
        }
        // A steward's choice of record still holds, but an approval does not cover the new values.
        incoming.decision = StewardDecision { is_approved: false, ..entry.decision };
        incoming.clock.absorb(&entry.clock);
        incoming.entity = Cow::Owned(Entity::read(domain, source, raw));
        Ok(())
    }
}
