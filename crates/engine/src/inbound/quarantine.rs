//! Opens and closes entries, and keeps what waits in them from being duplicated or overwritten.

use std::{borrow::Cow, sync::Arc};

use crosstie_model::{Domain, EntryId, Fields, Raw, RawEntity, RecordId, Source, SourceId, Text, Value};

use super::{Arrival, Entity, Intent, as_held, news::Blanks, whole_row_key};
use crate::{
    Cause, Correction, Engine, EntityKey, Entry, Fault, Happening, Outcome, Problem, Record, Replica,
    Resolution, Resolved, Ruling, Side, Slot, Space, Verdict, Via, Waiting,
    matching::{Search, entry_keys, learned::profile},
    outbound::{Echo, judge},
    references::only_live,
    references::{Target, is_pending, references_in},
    state::next,
};

/// How many records that an entry may be are looked at again in its own commit.
const MOST_TOUCHED: usize = 2000;

impl<'a> Engine<'a> {
    pub fn open_entry(&mut self, key: &EntityKey) -> Result<Option<Arc<Entry>>, Fault> {
        for id in self.set.filed(Space::EntryOf.key(key.domain, key.hashed()))? {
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
            ruling: Ruling::default(),
            sighting: 0,
        }
    }

    pub(super) fn quarantine(
        &mut self,
        arrival: &Arrival<'a, '_>,
        mut problem: Problem,
    ) -> Result<Verdict, Fault> {
        self.name_twins(arrival, &mut problem)?;
        let raw = arrival.entity.raw.clone();
        // A source that is read whole on every run would otherwise take each entry from under its steward.
        let earlier = arrival.repeats.as_deref().filter(|earlier| earlier.problem.cause == problem.cause);
        let transaction = arrival.transaction_after(earlier);
        if transaction != arrival.number {
            // The entry has just been closed to make way for this entity, and stays open after all.
            let closing = self.changes.events.iter().rposition(|event| event.transaction == transaction);
            closing.map(|place| self.changes.events.remove(place));
        }
        let blank = match earlier {
            Some(earlier) => {
                Entry { entity: raw, problem: earlier.problem.renewed(problem), ..earlier.clone() }
            }
            None => self.new_entry(arrival.domain, arrival.source, raw, problem),
        };
        let entry = Entry {
            transaction: Some(transaction),
            identity: arrival.entity.identity.clone(),
            clock: arrival.clock.clone(),
            corrections: arrival.corrections.clone(),
            overruled: arrival.overruled.clone(),
            ruling: arrival.ruling,
            ..blank
        };
        let (id, Problem { cause, nuance, .. }) = (entry.id, &entry.problem);
        let (cause, nuance) = (Some(*cause), *nuance);
        let record = self.file_entry(arrival, entry)?;
        Ok(Verdict { entry: Some(id), cause, nuance, ..arrival.verdict(Outcome::Quarantined, record) })
    }

    /// Stores an open entry with all that it now waits for and protects. Returns the entity's record.
    pub(super) fn file_entry(
        &mut self,
        arrival: &Arrival<'a, '_>,
        mut entry: Entry,
    ) -> Result<Option<RecordId>, Fault> {
        (entry.watches, entry.match_keys, entry.linked) = (Vec::new(), Vec::new(), None);
        if let Some(key) = entry.entity_key() {
            let values = self.values_to_match(arrival.domain, key.source, &arrival.entity)?;
            for field in arrival.domain.fields.iter().filter(|field| field.has_references()) {
                let unresolved =
                    references_in(field, values.value(field.id)).into_iter().filter(|(_, r)| is_pending(r));
                entry
                    .watches
                    .extend(unresolved.map(|(kind, r)| Target::of_pending(self.model, kind, r).hashed()));
            }
            let doubted_in = (entry.problem.cause == Cause::PossibleDuplicate).then_some(entry.id);
            entry.linked = self.protect_edits(arrival, &key, doubted_in)?;
            // A row that has outlived its delete is no longer its old record's, and may be a new one's.
            if self.linked(&key)?.is_none_or(|(record, place)| record.replicas[place].has_outlived_delete())
                && arrival.entity.intent == Intent::Upsert
                && arrival.source.channel.is_some()
            {
                entry.match_keys = entry_keys(self.model, arrival.domain, key.source, &values);
                if entry.problem.cause == Cause::IdReused {
                    entry.match_keys.extend(whole_row_key(arrival.domain, key.source, &values));
                }
            }
        }
        if !entry.problem.awaits.is_empty() && arrival.domain.in_cycle {
            self.cycle_suspects.insert(entry.id);
        }
        self.touch_possible_matches(&entry)?;
        let linked = entry.linked;
        self.set.put_entry(entry);
        Ok(linked)
    }

    /// Marks the fields in which a linked entity's entry holds news, so that updates leave them out.
    fn protect_edits(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        doubted_in: Option<EntryId>,
    ) -> Result<Option<RecordId>, Fault> {
        let Some((record, place)) = self.linked(key)? else { return Ok(None) };
        let replica = &record.replicas[place];
        let readings = self.read_news(arrival, key, &record, replica, Blanks::Clear)?;
        let is_corrected =
            |name: &Text| arrival.corrections.iter().any(|correction| correction.field == *name);
        let valid = readings.into_iter().filter(|one| one.may_be_edit() || is_corrected(&one.field.name));
        let valid = valid.map(|one| (one.field.id, one.theirs));
        let invalid = arrival.domain.fields.iter().filter(|field| arrival.entity.has_problem_in(&field.name));
        let invalid = invalid
            .filter_map(|field| {
                Some((field.id, as_held(field, arrival.source, arrival.entity.raw.get(&field.name)?)))
            })
            .filter(|(field, held): &(_, Value)| replica.view.get(*field) != Some(held));
        let news = valid.chain(invalid).collect();
        let uncorrected = arrival.corrections.iter().filter_map(|correction| {
            let field = arrival.domain.field_named(&correction.field)?;
            let sent = correction.sent.as_ref().map(|raw| as_held(field, arrival.source, raw));
            Some((field.id, sent.unwrap_or_else(|| replica.view.value(field.id).clone())))
        });
        let uncorrected = uncorrected.collect();
        let has_outlived_delete = match arrival.has_waited {
            // It may have been read before the delete.
            true => replica.has_outlived_delete(),
            false => replica.took_delete && arrival.entity.via.is_some_and(Via::is_present),
        };
        // A row that the hub itself has deleted comes back when its system is restored from a backup.
        let is_deactivated = arrival.source.channel.as_ref().is_some_and(|channel| channel.restores);
        if has_outlived_delete
            && !replica.has_outlived_delete()
            && !is_deactivated
            && record.ended_by != Some(key.source)
        {
            self.note_sign_of_rollback(arrival.domain, key.source);
        }
        let mut record = Record::clone(&record);
        if let Some(link) = record.replicas[place].link_mut() {
            link.distrust_future(arrival.entity.at, self.now);
            let overtaken = link.waiting.take().map(|waiting| waiting.overtaken).unwrap_or_default();
            link.waiting = Some(Box::new(Waiting { news, overtaken, uncorrected, doubted_in }));
            link.digest = None;
            if arrival.entity.intent != Intent::Delete {
                arrival.note_row(link);
                link.row.iter_mut().for_each(|row| row.has_outlived_delete = has_outlived_delete);
            }
        }
        let id = record.id;
        self.save_quietly(arrival.domain, record)?;
        Ok(Some(id))
    }

    /// An update that was fetched before an edit was quarantined has overwritten that edit at its source.
    /// The write's echo will replace it here too, so it is listed.
    pub(crate) fn list_overwritten_edits(
        &mut self,
        domain: &Domain,
        record: &Record,
        replica: &Replica,
        written: &Fields,
    ) -> Result<(), Fault> {
        let Some(waiting) = replica.link().and_then(|link| link.waiting.as_ref()) else { return Ok(()) };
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

    /// The same, where the next entity comes before the acknowledgement. It may be the write's echo,
    /// or the edit of a user who saw only what was written.
    pub(super) fn list_edits_under_echo(&mut self, arrival: &Arrival, key: &EntityKey) -> Result<(), Fault> {
        let Some((record, place)) = self.linked(key)? else { return Ok(()) };
        let replica = &record.replicas[place];
        let Some(waiting) = replica.link().and_then(|link| link.waiting.as_ref()) else { return Ok(()) };
        let echoed = arrival.entity.fields.iter().filter_map(|(field, given)| {
            let (written, edit) = (replica.being_written(field)?, waiting.news.get(field)?);
            (given.over(edit) != *edit).then(|| (field, written.clone()))
        });
        self.list_overwritten_edits(arrival.domain, &record, replica, &echoed.collect())
    }

    /// Has the creates that this entry may hold, or may have held, looked at again.
    pub(super) fn touch_possible_matches(&mut self, entry: &Entry) -> Result<(), Fault> {
        self.touched.extend(&entry.problem.candidates);
        if entry.match_keys.is_empty() {
            return Ok(());
        }
        let (domain, source) = self.sender_of(entry)?;
        let values =
            self.values_to_match(domain, source.id, &Entity::read(domain, source, entry.entity.clone()))?;
        let lost =
            self.key_of_lost_rows(domain, source.id, &values).map(|hash| Space::Match.key(domain.id, hash));
        if let Some(lost) = lost {
            self.touched.extend(self.set.filed(lost)?.into_iter().map(RecordId));
        }
        match self.all_candidates(domain, source.id, &values, Search::WhateverItRefersTo)? {
            // So many are left to the cascade, which takes them a chunk at a time. A fetch does not wait for that.
            crowd if crowd.len() > MOST_TOUCHED => self
                .match_keys(domain, source.id, &values, Search::WhateverItRefersTo)
                .into_iter()
                .for_each(|key| self.wake(key)),
            few => self.touched.extend(few),
        }
        if let Some(rule) = &domain.learned {
            // Even under a common key, or a create that this entry held would never be freed.
            let keys = Self::learned_keys(domain, rule, &profile(rule, &values));
            self.touched.extend(self.set.blocks(&keys, usize::MAX)?.into_iter().flatten().map(RecordId));
        }
        Ok(())
    }

    pub(crate) fn sender_of(&self, entry: &Entry) -> Result<(&'a Domain, &'a Source), Fault> {
        let domain = self.domain(entry.id.domain())?;
        let gone =
            || Fault::Inconsistent(format!("quarantine entry {} is open, but its source is gone", entry.id));
        Ok((domain, domain.source(entry.source).ok_or_else(gone)?))
    }

    pub(crate) fn close_entry(&mut self, entry: &Entry, how: Resolution) -> Result<(), Fault> {
        let domain = self.domain(entry.id.domain())?;
        self.set.put_entry(Entry { resolved: Some(Resolved { how, at: self.now }), ..entry.clone() });
        if let (Some(transaction), false) = (entry.transaction, how == Resolution::Resubmitted) {
            self.log(domain, transaction, Happening::Closed(how));
        }
        self.touch_possible_matches(entry)?;
        if let Some((record, place)) = entry.entity_key().map(|key| self.linked(&key)).transpose()?.flatten()
        {
            let mut record = Record::clone(&record);
            record.replicas[place].link_mut().into_iter().for_each(|link| link.waiting = None);
            self.save_quietly(domain, record)?;
        }
        Ok(())
    }

    /// An entry's entity and its corrections, less the fields that the record has had newer values for since.
    pub(super) fn still_waiting(&mut self, entry: &Entry) -> Result<(RawEntity, Vec<Correction>), Fault> {
        let domain = self.domain(entry.id.domain())?;
        let (mut raw, mut corrections) = (entry.entity.clone(), entry.corrections.clone());
        if let Some((record, place)) = entry.entity_key().map(|key| self.linked(&key)).transpose()?.flatten()
            && let Some(waiting) = record.replicas[place].link().and_then(|link| link.waiting.as_ref())
        {
            let waits = |name: &str| {
                domain.field_named(name).is_none_or(|field| !waiting.overtaken.contains(&field.id))
            };
            raw.0.retain(|(name, _)| waits(name));
            corrections.retain(|correction| waits(&correction.field));
        }
        Ok((raw, corrections))
    }

    pub(super) fn list_overruled(&mut self, arrival: &Arrival, record: RecordId) -> Result<(), Fault> {
        let (domain, source) = (arrival.domain, arrival.source);
        self.list_replaced_values(domain, (source, SourceId::STEWARD), record, &arrival.overruled)
    }

    /// Lists as conflicts those of these values that the record does not have. They are spelt
    /// as the source spells them, and were given by the author.
    pub fn list_replaced_values(
        &mut self,
        domain: &Domain,
        (source, author): (&Source, SourceId),
        id: RecordId,
        values: &RawEntity,
    ) -> Result<(), Fault> {
        for (field, raw) in values.0.iter().filter_map(|(name, raw)| Some((domain.field_named(name)?, raw))) {
            let (Some(record), theirs) = (self.unpurged(id)?, as_held(field, source, raw)) else { break };
            if !theirs.is_empty() && !self.stands_for(field, source.id, &theirs, record.value(field.id))? {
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
    pub(super) fn lay_over(&mut self, arrival: &mut Arrival<'a, '_>, entry: &Entry) -> Result<(), Fault> {
        let (domain, source) = (arrival.domain, arrival.source);
        let (older, corrections) = self.still_waiting(entry)?;
        let older = Entity::read(domain, source, older);
        if older.intent == Intent::Delete {
            return Ok(());
        }
        // Without a link, the invalid field may be the very one that the entity would match by.
        let keeps_invalid = entry.linked.is_none();
        let is_kept = |name: &str| match domain.field_named(name) {
            Some(_) => keeps_invalid || !older.has_problem_in(name),
            // A flow's row shows its key each time, so one that it lacks has been removed.
            None if name == "_record" && arrival.entity.via.is_some_and(Via::is_present) => false,
            None if name == "_record" => {
                entry.problem.field.as_deref() != Some(name) && entry.problem.cause != Cause::RecordEndDated
            }
            None => name == "_op" && !older.has_problem_in(name),
        };
        let mut raw = arrival.entity.raw.clone();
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
        arrival.overruled = entry.overruled.clone();
        // A source that only repeats what a steward has corrected has not been sent the correction yet.
        for correction in &corrections {
            let (name, sent) = (&correction.field, correction.sent.as_ref());
            let Some(field) = domain.field_named(name) else { continue };
            let held = |raw: Option<&Raw>| raw.map(|raw| as_held(field, source, raw)).unwrap_or_default();
            let newer = arrival.entity.raw.get(name);
            // One that changes nothing stands for a write of the hub's, whose echo may be tidied.
            let is_tidied = || {
                held(sent) == held(older.raw.get(name))
                    && judge(field, &held(sent), &[], &held(newer)) == Echo::Tidied
            };
            if newer.is_none() || held(newer) == held(sent) || sent.is_some() && is_tidied() {
                older
                    .raw
                    .get(name)
                    .filter(|_| is_kept(name))
                    .into_iter()
                    .for_each(|value| raw.set(name, value.clone()));
                let sent = sent.map(|sent| newer.unwrap_or(sent).clone());
                arrival.corrections.push(Correction { field: name.clone(), sent });
            } else if let Some(record) = entry
                .linked
                .filter(|_| held(newer) != held(older.raw.get(name)) && older.fields.contains(field.id))
            {
                let mut side = |source, raw| {
                    Ok::<_, Fault>(Side {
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
                arrival.overruled.set(name, own.clone());
            }
        }
        // It is still the same thing, but nobody has approved these values.
        arrival.ruling = Ruling { is_approved: false, ..entry.ruling };
        arrival.clock.absorb(&entry.clock);
        arrival.entity = Cow::Owned(Entity::read(domain, source, raw));
        Ok(())
    }
}
