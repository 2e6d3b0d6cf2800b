//! Makes one record of two, for a steward or because a source has merged its own entities.

use crosstie_model::{ChangeKind, ConflictId, Domain, Field, Fields, Moment, RecordId};

use crate::{
    Engine, Fault, Joined, Life, Notice, Presence, Record, Replica, Slot, Stamp, Stay, index::sorted_set,
};

impl Record {
    /// The records that merges and splits have mixed with this one. Some may now stand for it.
    pub fn kin(&self) -> Vec<RecordId> {
        sorted_set(self.past.iter().map(|stay| stay.record).filter(|&kin| kin != self.id).collect())
    }

    /// The record, less the values that only came back from a create of `other` which has no link yet.
    /// In a merge they would undo the edits made since that create, with the rank of the source that took it.
    fn without_echoes_of(&self, other: &Record) -> Record {
        let mut record = self.clone();
        let may_be_echoed = |copy: &&Replica| {
            self.possible_echo.is_some() || matches!(copy.presence, Presence::AwaitingLink(_))
        };
        for copy in other.replicas.iter().filter(may_be_echoed) {
            let Some(sent) = copy.unclaimed_create() else { continue };
            record.slots.retain(|field, slot| {
                slot.source != copy.source
                    || sent.get(field) != Some(&slot.value)
                    || !other.slots.contains(field)
            });
        }
        record
    }

    /// The field, if it was emptied in what may be a copy of `other` that its source has yet to name. Someone may
    /// then have removed the very value that `other` brings to a merge.
    fn emptied_copy_of(&self, other: &Record, field: &Field) -> Option<&Slot> {
        let slot = self.slots.get(field.id).filter(|slot| slot.value.is_empty())?;
        let copies = other
            .replicas
            .iter()
            .filter(|copy| copy.source == slot.source || self.links_of(copy.source).next().is_some());
        let mut sent = copies.filter_map(|copy| copy.unclaimed_create()?.get(field.id));
        sent.any(|sent| !sent.is_empty()).then_some(slot)
    }

    /// Takes over what must be remembered of the loser. Returns what is left of that, its replicas still in it.
    pub(crate) fn take_in(&mut self, loser: &Record, now: Moment) -> Record {
        let stay = Stay { record: loser.id, from: Moment(i64::MIN), until: now };
        self.past = sorted_set([&self.past[..], &loser.past, &[stay]].concat());
        let linked: Vec<_> = self.link_keys().chain(loser.link_keys()).collect();
        self.apart = sorted_set([&self.apart[..], &loser.apart].concat());
        self.apart.retain(|key| !linked.contains(key));
        let (slots, apart) = (Fields::default(), Vec::new());
        Record { life: Life::Merged(self.id), slots, apart, possible_echo: None, ..loser.clone() }
    }
}

impl Replica {
    /// Forgets what made sense only against the versions of the record that it is leaving.
    pub(crate) fn uprooted(mut self, joined: Joined) -> Self {
        (self.outbox.failure, self.outbox.instruction) = (None, None);
        if let Some(flight) = &mut self.outbox.flight {
            (flight.version, flight.displaced) = Default::default();
        }
        if let Some(link) = self.link_mut() {
            (link.joined, link.digest) = (Some(joined), None);
        }
        self
    }
}

impl Engine<'_> {
    /// Both are live. What refers to the loser follows in the cascade.
    pub(crate) fn merge_records(
        &mut self,
        domain: &Domain,
        survivor: &Record,
        loser: &Record,
        stamp: Stamp,
    ) -> Result<(), Fault> {
        // After an earlier merge, what looks like an echo may also be a value that someone gave.
        let mixed = [survivor, loser].map(|record| Some(record).filter(|record| !record.past.is_empty()));
        let (mut merged, loser) = (survivor.without_echoes_of(loser), &loser.without_echoes_of(survivor));
        let (mut listed, unechoed) = (Vec::new(), [merged.slots.clone(), loser.slots.clone()]);
        for field in &domain.fields {
            listed.extend(self.blend(&mut merged, field, loser)?);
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
        let mut stub = Record { merge_conflicts: listed, ..merged.take_in(loser, self.now) };
        for replica in std::mem::take(&mut stub.replicas) {
            if domain.source(replica.source).is_some_and(|source| !source.contributes) {
                // Its copy is kept under the loser's ID, so that is the one to delete.
                stub.replicas.push(replica);
            } else if replica.presence != Presence::Absent || replica.outbox.flight.is_some() {
                merged.adopt(replica.uprooted(Joined { from: loser.id, at: self.now }));
            }
        }
        let linked: Vec<_> = merged.links().map(|(source, _)| source).collect();
        merged
            .replicas
            .retain(|replica| replica.presence != Presence::Declined || !linked.contains(&replica.source));
        let told = self.changes.notices.len();
        self.save(domain, stub, stamp)?;
        self.save(domain, merged, stamp)?;
        // The survivor is told of first, and even if its values are the same.
        self.changes.notices.truncate(told);
        for (id, change) in [(survivor.id, ChangeKind::Modified), (loser.id, ChangeKind::Deleted)] {
            self.changes.notices.push(Notice::of(domain, &*self.set.record(id)?, change));
        }
        Ok(())
    }

    /// Rankings decide, and then the survivor's own value. What loses only to that is listed, not lost.
    fn blend(
        &mut self,
        survivor: &mut Record,
        field: &Field,
        loser: &Record,
    ) -> Result<Option<ConflictId>, Fault> {
        let Some(offered) = loser.slots.get(field.id) else { return Ok(None) };
        let offered = Slot { value: self.repoint(field, &offered.value)?, ..offered.clone() };
        let Some(own) = survivor.slots.get_mut(field.id) else {
            survivor.slots.set(field.id, offered);
            return Ok(None);
        };
        let (own_rank, offered_rank) = (own.best_rank(field), offered.best_rank(field));
        if self.repoint(field, &own.value)? == offered.value {
            own.agreement = sorted_set([&own.agreement[..], &offered.agreement].concat());
            return Ok(None);
        }
        let takes_offer = offered_rank < own_rank || offered_rank == own_rank && own.value.is_empty();
        let lost = if takes_offer { std::mem::replace(own, offered) } else { offered };
        let (home, best) = (if takes_offer { &*survivor } else { loser }, own_rank.min(offered_rank));
        let is_listed = !lost.value.is_empty()
            && (own_rank == offered_rank || self.has_giver_of_rank(home, field, &lost, best)?);
        Ok(is_listed.then(|| self.list_loser(survivor, field, &lost)))
    }

    /// End-dating forgets who agreed with a value, so after a restore it ranks lower than those who gave it.
    fn has_giver_of_rank(
        &mut self,
        record: &Record,
        field: &Field,
        slot: &Slot,
        rank: usize,
    ) -> Result<bool, Fault> {
        for (source, link) in record.links() {
            if field.ranking.as_ref().is_some_and(|ranking| ranking.rank(source) <= rank)
                && let Some(given) = link.given.get(field.id)
                && self.stands_for(field, source, given, &slot.value)?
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

impl Slot {
    /// That of its most trusted backer. An empty value counts only where a source agrees with it.
    fn best_rank(&self, field: &Field) -> usize {
        let backers = self.agreement.iter().chain((!self.value.is_empty()).then_some(&self.source));
        let ranks =
            field.ranking.iter().flat_map(|ranking| backers.clone().map(|&backer| ranking.rank(backer)));
        ranks.min().unwrap_or(usize::MAX)
    }
}
