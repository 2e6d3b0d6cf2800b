//! Puts a source's entities in order by their own times, which are only a hint: clocks run ahead, and go back.

use crosstie_model::{Field, FieldUpdate, Value};

use super::{Arrival, Intent};
use crate::{Clock, ConflictCause, Engine, EntityKey, Entry, Fault, Record, Via, references::live_or_not};

impl<'a> Engine<'a> {
    /// Drops the fields that the source has changed since, and says whether the entity is still worth reading.
    pub(super) fn drop_stale_fields(
        &mut self,
        arrival: &mut Arrival<'a, '_>,
        key: &EntityKey,
        waiting: Option<&Entry>,
    ) -> Result<bool, Fault> {
        // A row that a flow has just read is its system's present state, whatever its time says.
        let is_present = arrival.entity.via.is_some_and(Via::is_present);
        let Some(at) = arrival.entity.at.filter(|_| !is_present) else { return Ok(true) };
        let latest = self.latest_times(arrival, key, waiting)?;
        if arrival.entity.intent == Intent::Delete {
            return Ok(latest.upserted <= Some(at));
        }
        let is_deleted_since = latest.deleted > Some(at);
        let (stale, fresh): (Vec<_>, Vec<_>) = (arrival.entity.carried(arrival.domain))
            .partition(|field| is_deleted_since || latest.has_later(field.id, at));
        if stale.is_empty() {
            return Ok(!is_deleted_since);
        }
        self.list_repeated_values(arrival, key, &stale)?;
        let mut raw = arrival.entity.raw.clone();
        raw.0.retain(|(name, _)| stale.iter().all(|field| field.name != *name));
        arrival.reread(raw);
        Ok(!fresh.is_empty())
    }

    fn latest_times(
        &mut self,
        arrival: &Arrival,
        key: &EntityKey,
        waiting: Option<&Entry>,
    ) -> Result<Clock, Fault> {
        let (at, mut latest) =
            (arrival.entity.at, waiting.map(|entry| entry.clock.clone()).unwrap_or_default());
        if let Some(mut link) =
            self.linked(key)?.and_then(|(record, place)| record.replicas[place].link().cloned())
        {
            link.distrust_future(latest.upserted, self.now);
            // Writes may have moved the link's clock on while the wrongly stamped entity waited.
            if let Some(entry) = waiting {
                link.before_leap = link.before_leap.min(Some(entry.opened_at));
            }
            // An entry that is stamped 2099 replaces the link's times, and is then distrusted. The true ones must stay.
            let mut own = link.clock.clone();
            own.distrust_future(at, self.now);
            link.clock.absorb(&latest);
            link.distrust_future(at, self.now);
            link.clock.absorb(&own);
            return Ok(link.clock);
        }
        latest.deleted = latest.deleted.max(self.set.tombstone(key)?.and_then(|tombstone| tombstone.at));
        latest.distrust_future(at, self.now);
        Ok(latest)
    }

    /// Lays the entity over the one that waits, whose times in the future must not hide its own true ones.
    pub(super) fn lay_over_in_order(
        &mut self,
        arrival: &mut Arrival<'a, '_>,
        entry: &Entry,
    ) -> Result<(), Fault> {
        let (own, at) = (arrival.clock.clone(), arrival.entity.at);
        self.lay_over(arrival, entry)?;
        arrival.clock.distrust_future(at, self.now);
        arrival.clock.absorb(&own);
        Ok(())
    }

    /// An entity that was only late comes once. If a source's clock has gone back, its users' edits look just as old,
    /// but each export has them again. So a value is listed the second time running that it is dropped. A flow may
    /// overwrite a row before it reads it again, so a value from its list is listed the first time.
    fn list_repeated_values(
        &mut self,
        arrival: &Arrival,
        key: &EntityKey,
        stale: &[&Field],
    ) -> Result<(), Fault> {
        let Some((before, place)) = self.linked(key)? else { return Ok(()) };
        let mut record = Record::clone(&before);
        let is_last_chance = arrival.entity.via == Some(Via::LaggingList);
        for &field in stale {
            let Some(given) = arrival.entity.fields.get(field.id) else { continue };
            let replica = &mut record.replicas[place];
            let held = replica.view.value(field.id);
            let theirs = given.over(held);
            if theirs != *held
                && replica.note_stale(field.id, &theirs, is_last_chance)
                && !self.has_held(&before, key, field, given, &theirs)?
            {
                self.list_unheld(&record, place, field, &theirs, Some(ConflictCause::Stale))?;
            }
        }
        if record == *before { Ok(()) } else { self.save_quietly(arrival.domain, record) }
    }

    fn has_held(
        &mut self,
        record: &Record,
        key: &EntityKey,
        field: &Field,
        given: &FieldUpdate,
        theirs: &Value,
    ) -> Result<bool, Fault> {
        let value = self.resolve(field, key.source, theirs, &live_or_not)?;
        let stored = self.set.facts.versions(record.id)?;
        let unsaved = self.changes.versions.iter().filter(|version| version.record == record.id);
        let mut held = stored.iter().chain(unsaved).map(|version| version.fields.value(field.id));
        // An entity may name only some members or items, and says nothing of the others.
        Ok(held.any(|held| *held == value || !field.has_references() && given.over(held) == *held))
    }
}
