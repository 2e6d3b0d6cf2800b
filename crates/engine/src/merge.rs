//! Makes one record of two, for a steward or because a source has merged its own entities.

use crosstie_model::{ChangeKind, ConflictId, Domain, Field, Fields, Moment, RecordId};

use crate::{
    Engine, EngineError, Life, LinkMove, Record, RecordEvent, Replica, ReplicaState, SharedPeriod, Slot,
    Stamp, index::sorted_set, lists::same_items, survivorship,
};

impl Record {
    /// The records that merges and splits have mixed with this one. Some may now stand for it.
    pub fn related_records(&self) -> Vec<RecordId> {
        sorted_set(
            self.shared_periods
                .iter()
                .map(|period| period.record)
                .filter(|&related| related != self.id)
                .collect(),
        )
    }

    /// The record without the values that are only the echo of an unlinked create of `other`.
    ///
    /// The hub creates Ada in the ERP with phone=1, and the ERP's echo becomes a second record. Meanwhile the CRM
    /// sets phone=2. If the two are merged, the echoed 1 must not undo that edit just because the ERP ranks higher.
    fn without_echoes_of(&self, other: &Record) -> Record {
        let mut record = self.clone();
        let may_be_echoed = |replica: &&Replica| self.possible_echo.is_some() || replica.is_awaiting_link();
        for replica in other.replicas.iter().filter(may_be_echoed) {
            let Some(sent) = replica.unclaimed_create() else { continue };
            record.slots.retain(|field, slot| {
                slot.source != replica.source
                    || sent.get(field) != Some(&slot.value)
                    || !other.slots.contains(field)
            });
        }
        record
    }

    /// The field's slot, if it was emptied in this record, and this record may be the echo of an unlinked create of
    /// `other`. A user may then have removed the very value that `other` brings to the merge.
    fn emptied_copy_of(&self, other: &Record, field: &Field) -> Option<&Slot> {
        let slot = self.slots.get(field.id).filter(|slot| slot.value.is_empty())?;
        let replicas = other.replicas.iter().filter(|replica| {
            replica.source == slot.source || self.links_of(replica.source).next().is_some()
        });
        let mut sent = replicas.filter_map(|replica| replica.unclaimed_create()?.get(field.id));
        sent.any(|sent| !sent.is_empty()).then_some(slot)
    }

    /// Takes over the loser's shared periods and separations. Returns the stub that the loser becomes, which still
    /// has its replicas.
    pub(crate) fn absorb_history(&mut self, loser: &Record, now: Moment) -> Record {
        let period = SharedPeriod { record: loser.id, from: Moment(i64::MIN), until: now };
        self.shared_periods =
            sorted_set([&self.shared_periods[..], &loser.shared_periods, &[period]].concat());
        let linked: Vec<_> = self.link_keys().chain(loser.link_keys()).collect();
        self.separated = sorted_set([&self.separated[..], &loser.separated].concat());
        self.separated.retain(|key| !linked.contains(key));
        let (slots, separated) = (Fields::default(), Vec::new());
        Record { life: Life::Merged(self.id), slots, separated, possible_echo: None, ..loser.clone() }
    }
}

impl Engine<'_> {
    /// Merges two live records. References to the loser are repointed later, by the cascade.
    pub(crate) fn merge_records(
        &mut self,
        domain: &Domain,
        survivor: &Record,
        loser: &Record,
        stamp: Stamp,
    ) -> Result<(), EngineError> {
        // In a record that has been merged before, what looks like an echo may also be a value that someone gave.
        // It is left out of the merge all the same, but is listed.
        let mixed =
            [survivor, loser].map(|record| Some(record).filter(|record| !record.shared_periods.is_empty()));
        let (mut merged, loser) = (survivor.without_echoes_of(loser), &loser.without_echoes_of(survivor));
        let (mut listed, unechoed) = (Vec::new(), [merged.slots.clone(), loser.slots.clone()]);
        for field in &domain.fields {
            listed.extend(self.merge_field(&mut merged, field, loser)?);
            for (record, _) in mixed.iter().zip(&unechoed).filter(|(_, rest)| !rest.contains(field.id)) {
                if let Some(echo) = record.and_then(|record| record.slots.get(field.id))
                    && !echo.value.is_empty()
                    && echo.value != *merged.value(field.id)
                {
                    listed.push(self.list_loser(&merged, field, echo));
                }
            }
            let emptied = survivor.emptied_copy_of(loser, field).or(loser.emptied_copy_of(survivor, field));
            if let Some(emptied) = emptied.filter(|_| !merged.value(field.id).is_empty()) {
                listed.push(self.list_loser(&merged, field, emptied));
            }
        }
        let mut stub = Record { merge_conflicts: listed, ..merged.absorb_history(loser, self.now) };
        for replica in std::mem::take(&mut stub.replicas) {
            if domain.source(replica.source).is_some_and(|source| !source.contributes) {
                // A mirror keeps its row under the loser's ID, so the stub keeps the replica in order to delete
                // that row.
                stub.replicas.push(replica);
            } else if !replica.is_absent() || replica.outbox.in_flight.is_some() {
                merged.adopt(replica.moved(LinkMove { from: loser.id, at: self.now }));
            }
        }
        let linked: Vec<_> = merged.links().map(|(source, _)| source).collect();
        merged
            .replicas
            .retain(|replica| replica.state() != ReplicaState::Declined || !linked.contains(&replica.source));
        let told = self.changes.record_events.len();
        self.save(domain, stub, stamp)?;
        self.save(domain, merged, stamp)?;
        // The feed has the survivor's event before the loser's, and has it even if no value changed.
        self.changes.record_events.truncate(told);
        for (id, change) in [(survivor.id, ChangeKind::Modified), (loser.id, ChangeKind::Deleted)] {
            self.changes.record_events.push(RecordEvent::of(domain, &*self.set.record(id)?, change));
        }
        Ok(())
    }

    /// Gives the survivor the value that wins. A value that loses without any rule having decided is listed, and
    /// the conflict's ID is returned.
    fn merge_field(
        &mut self,
        survivor: &mut Record,
        field: &Field,
        loser: &Record,
    ) -> Result<Option<ConflictId>, EngineError> {
        let Some(offered) = loser.slots.get(field.id) else { return Ok(None) };
        let offered = Slot { value: self.repoint(field, &offered.value)?, ..offered.clone() };
        let Some(own) = survivor.slots.get_mut(field.id) else {
            survivor.slots.set(field.id, offered);
            return Ok(None);
        };

        if same_items(field, &self.repoint(field, &own.value)?, &offered.value) {
            survivorship::unite_agreement(own, &offered);
            return Ok(None);
        }
        let contest = survivorship::in_merge(field, own, &offered);
        let lost = if contest.takes_offer { std::mem::replace(own, offered) } else { offered };
        let (kept, origin) = (own.clone(), if contest.takes_offer { &*survivor } else { loser });
        let is_listed = !lost.value.is_empty()
            && (contest.is_tie || self.has_equal_giver(origin, field, &lost, &kept)?);
        Ok(is_listed.then(|| self.list_loser(survivor, field, &lost)))
    }

    /// Whether one of the entities that gave the losing value ranks as high as the winner. End-dating forgets who
    /// agreed with a value, so in a restored record it can lose to a source that ranks no higher than those who
    /// gave it. It is then listed like a tie.
    fn has_equal_giver(
        &mut self,
        record: &Record,
        field: &Field,
        lost: &Slot,
        kept: &Slot,
    ) -> Result<bool, EngineError> {
        for (source, link) in record.links() {
            if survivorship::would_tie_in_merge(field, kept, source, &lost.value)
                && let Some(given) = link.given.get(field.id)
                && self.means_same_as(field, source, given, &lost.value)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn list_loser(&mut self, merged: &Record, field: &Field, lost: &Slot) -> ConflictId {
        let conflict = self.conflict(merged.id, field.id, merged.side(field.id, lost.source), lost.side());
        let id = conflict.id;
        self.list_conflict(conflict);
        id
    }
}
