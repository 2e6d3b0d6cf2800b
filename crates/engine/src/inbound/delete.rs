use crosstie_model::{Domain, Moment, RecordId, Source, TransactionId};

use crate::{Engine, EntityKey, Fault, Life, Op, Outcome, Presence, Record, Space, Tombstone};

impl Engine<'_> {
    pub(crate) fn delete(
        &mut self,
        domain: &Domain,
        source: &Source,
        key: &EntityKey,
        transaction: TransactionId,
        at: Option<Moment>,
    ) -> Result<(Outcome, Option<RecordId>), Fault> {
        let Some((record, place)) = self.linked(key)? else {
            self.bury(domain, key, transaction, at)?;
            return Ok((Outcome::Ignored, None));
        };
        let mut record = Record::clone(&record);
        let others = |linked: &dyn Fn(_) -> bool| record.links().filter(|(of, _)| linked(*of)).count() > 1;
        let only_unlinks = source.on_delete == crosstie_model::OnDelete::Unlink && others(&|_| true);
        let outcome = if !record.is_live() || record.replicas[place].took_delete {
            Outcome::Ignored
        } else if only_unlinks || others(&|of| of == source.id) {
            Outcome::Unlinked
        } else {
            Outcome::EndDated
        };
        if outcome == Outcome::Unlinked {
            record.drop_link(place);
            self.bury(domain, key, transaction, at)?;
        } else {
            let replica = &mut record.replicas[place];
            replica.took_delete = true;
            if let Some(link) = replica.link_mut() {
                link.clock.deleted = link.clock.deleted.max(at);
                (link.last, link.digest) = (Some(transaction), None);
            }
        }
        if outcome == Outcome::EndDated {
            record.life = Life::EndDated;
            record.slots.retain(|_, slot| {
                slot.agreement.clear();
                true
            });
        }
        let (id, stamp) = (record.id, self.stamp(Some(source.id), Some(transaction)));
        self.save(domain, record, stamp)?;
        Ok((outcome, Some(id)))
    }

    /// Remembers a delete for which there is no link, if an older upsert, an acknowledgement or a reference
    /// may yet name that entity.
    fn bury(
        &mut self,
        domain: &Domain,
        key: &EntityKey,
        transaction: TransactionId,
        at: Option<Moment>,
    ) -> Result<(), Fault> {
        let delivery = self.set.ledger(key.domain).creates_in_flight(key.source);
        let at = at.max(self.set.tombstone(key)?.and_then(|earlier| earlier.at));
        if at.is_some() || delivery.is_some() || !domain.referrers.is_empty() {
            self.set.put_tombstone(key, Some(Tombstone { transaction, at, delivery }))?;
            self.wake_referrers(domain, Space::Pending, key.hashed());
        }
        Ok(())
    }
}

impl Record {
    fn drop_link(&mut self, place: usize) {
        let dropped = self.replicas.remove(place);
        let source = dropped.source;
        if self.links_of(source).next().is_none() {
            self.leave_agreement(source);
            self.add_replica(source, Presence::Declined);
        }
        // The entity may not have been that create's echo, so the acknowledgement must still find it.
        if dropped.outbox.flight.as_ref().is_some_and(|flight| flight.op == Op::Create) {
            self.detach_create(source, dropped.outbox);
        }
    }
}
