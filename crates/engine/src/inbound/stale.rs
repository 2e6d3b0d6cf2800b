//! Puts a source's entities in order by their own times, which are only a hint: clocks run ahead, and go back.

use crosstie_model::{Field, FieldUpdate, Value};

use super::{IncomingEntity, Intent};
use crate::{
    Clock, ConflictCause, Engine, EngineError, EntityKey, Entry, Record, Via, references::live_or_not,
};

impl<'a> Engine<'a> {
    /// Drops the fields that the source has changed since, and says whether the entity is still worth reading.
    pub(super) fn drop_stale_fields(
        &mut self,
        incoming: &mut IncomingEntity<'a, '_>,
        key: &EntityKey,
        waiting: Option<&Entry>,
    ) -> Result<bool, EngineError> {
        // A row that a flow has just read is its system's present state, whatever its time says.
        let is_present = incoming.entity.via.is_some_and(Via::is_present);
        let Some(at) = incoming.entity.at.filter(|_| !is_present) else { return Ok(true) };
        let latest = self.latest_times(incoming, key, waiting)?;
        if incoming.entity.intent == Intent::Delete {
            return Ok(latest.upserted <= Some(at));
        }
        let is_deleted_since = latest.deleted > Some(at);
        let (stale, fresh): (Vec<_>, Vec<_>) = (incoming.entity.carried(incoming.domain))
            .partition(|field| is_deleted_since || latest.has_later(field.id, at));
        if stale.is_empty() {
            return Ok(!is_deleted_since);
        }
        self.list_repeated_values(incoming, key, &stale)?;
        let mut raw = incoming.entity.raw.clone();
        raw.0.retain(|(name, _)| stale.iter().all(|field| field.name != *name));
        incoming.reread(raw);
        Ok(!fresh.is_empty())
    }

    fn latest_times(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
        waiting: Option<&Entry>,
    ) -> Result<Clock, EngineError> {
        let (at, mut latest) =
            (incoming.entity.at, waiting.map(|entry| entry.clock.clone()).unwrap_or_default());
        if let Some(mut link) =
            self.linked(key)?.and_then(|(record, index)| record.replicas[index].link().cloned())
        {
            link.distrust_future(latest.upserted, self.now);
            // The hub's writes may have moved the link's clock on while the wrongly stamped entity waited. Its
            // change was made before its entry was opened.
            if let Some(entry) = waiting {
                link.before_leap = link.before_leap.min(Some(entry.opened_at));
            }
            // A time of 2099 from the entry would replace the link's true time, and then be forgotten as untrue.
            // The link's own times are therefore added back afterwards.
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

    /// Lays the entity over the one in quarantine. If that one's times lie in the future, they must not hide this
    /// one's true times.
    pub(super) fn overlay_entry_and_clock(
        &mut self,
        incoming: &mut IncomingEntity<'a, '_>,
        entry: &Entry,
    ) -> Result<(), EngineError> {
        let (own, at) = (incoming.clock.clone(), incoming.entity.at);
        self.overlay_entry(incoming, entry)?;
        incoming.clock.distrust_future(at, self.now);
        incoming.clock.absorb(&own);
        Ok(())
    }

    /// Lists a stale value that may really be an edit.
    ///
    /// An entity that was only late comes once. If a source's clock has gone back, its users' edits look just as
    /// old, but each export has them again. So a value is listed the second time in a row that it is dropped. A
    /// flow may overwrite a row before it reads it again, so a value from its list is listed the first time.
    fn list_repeated_values(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
        stale: &[&Field],
    ) -> Result<(), EngineError> {
        let Some((before, index)) = self.linked(key)? else { return Ok(()) };
        let mut record = Record::clone(&before);
        let is_last_chance = incoming.entity.via == Some(Via::LaggingList);
        for &field in stale {
            let Some(given) = incoming.entity.fields.get(field.id) else { continue };
            let replica = &mut record.replicas[index];
            let held = replica.view().value(field.id);
            let theirs = given.over(held);
            if theirs != *held
                && replica.note_stale(field.id, &theirs, is_last_chance)
                && !self.has_held(&before, key, field, given, &theirs)?
            {
                self.list_held_value(&record, index, field, &theirs, Some(ConflictCause::Stale))?;
            }
        }
        if record == *before { Ok(()) } else { self.save_bookkeeping(incoming.domain, record) }
    }

    /// Whether an earlier version of the record had this value.
    fn has_held(
        &mut self,
        record: &Record,
        key: &EntityKey,
        field: &Field,
        given: &FieldUpdate,
        theirs: &Value,
    ) -> Result<bool, EngineError> {
        let value = self.resolve(field, key.source, theirs, &live_or_not)?;
        let stored = self.set.stored_versions(record.id)?;
        let unsaved = self.changes.versions.iter().filter(|version| version.record == record.id);
        let mut held = stored.iter().chain(unsaved).map(|version| version.fields.value(field.id));
        // An entity may name only some members or items, and says nothing of the others.
        Ok(held.any(|held| *held == value || !field.has_references() && given.over(held) == *held))
    }
}
