//! Undoes the duplicate that is made when the echo of a create arrives before its acknowledgement.
//!
//! The hub creates Ada in the ERP, and the ERP exports its new row A9 before it acknowledges. If no rule matches
//! A9, it gets a record of its own, the twin. When the acknowledgement names A9, the twin is folded into Ada's
//! record.

use crosstie_model::{Domain, Field, Source, SourceId, Value};

use super::{Divergence, EchoKind, classify_echo};
use crate::{
    ConflictCause, Engine, EngineError, Life, Record, Replica, Slot, lists::same_items, survivorship,
};

impl Engine<'_> {
    /// Folds the twin into the survivor, whose create awaits its link at `index`. The twin has only one link, the
    /// echo's.
    pub(crate) fn absorb_echo(
        &mut self,
        domain: &Domain,
        source: &Source,
        mut survivor: Record,
        index: usize,
        twin: &Record,
    ) -> Result<(), EngineError> {
        let create = survivor.replicas.remove(index);
        let mut loser = survivor.absorb_history(twin, self.now);
        let (is_purged, mut deleted_by) = (survivor.life == Life::Purged, None);
        for mut replica in std::mem::take(&mut loser.replicas) {
            if let Some(link) = replica.link() {
                // If the source deleted the twin's entity, that delete is applied to the survivor below. If a
                // steward ended the twin, that only removed a duplicate.
                deleted_by = (!twin.is_live() && replica.is_deleted()).then(|| link.clone());
                let echo = replica.clone();
                replica.inherit_create(&create);
                if deleted_by.is_some() {
                    replica.mark_restored();
                }
                let index = survivor.adopt(replica);
                for field in domain.fields.iter().filter(|_| !is_purged) {
                    if !self.is_tidied_echo(&mut survivor, index, field, twin, &create)? {
                        self.merge_echoed_field(&mut survivor, field, twin, &create, &echo)?;
                    }
                }
            } else if domain.source(replica.source).is_some_and(|other| !other.contributes) {
                // A mirror keeps its row under the twin's ID, so the stub keeps the replica in order to delete that
                // row.
                loser.replicas.push(replica);
            } else if replica.unclaimed_create().is_some() {
                survivor.adopt(replica);
            }
        }
        let stamp = self.stamp(Some(source.id), None);
        self.save(domain, loser, stamp)?;
        self.save(domain, survivor, stamp)?;
        if is_purged {
            self.erase_history(twin.id);
        }
        deleted_by.map_or(Ok(()), |link| self.repeat_last_delete(domain, source, &link))
    }

    /// Whether the twin's value is only what the source made of the value in the create, such as `ADA` for `Ada`.
    /// If so, this opens a dispute for it.
    fn is_tidied_echo(
        &mut self,
        survivor: &mut Record,
        index: usize,
        field: &Field,
        twin: &Record,
        create: &Replica,
    ) -> Result<bool, EngineError> {
        let (sent, theirs) =
            (create.view().value(field.id), survivor.replicas[index].view().value(field.id).clone());
        let is_own = twin.slots.get(field.id).is_some_and(|slot| slot.source == create.source);
        if !is_own || !create.unconfirmed.contains(field.id) || *sent == theirs {
            return Ok(false);
        }
        let echo = classify_echo(field, sent, &[], &theirs);
        if echo == EchoKind::Shortened {
            self.list_held_value(survivor, index, field, &theirs, Some(ConflictCause::Altered))?;
        }
        if echo != EchoKind::Edit {
            let golden =
                self.sent_in_record_terms(survivor, index, Divergence { field, sent, theirs: &theirs })?;
            let replica = &mut survivor.replicas[index];
            replica.note_alteration(field.id, golden, theirs);
            replica.link_mut().into_iter().for_each(|link| drop(link.given.remove(field.id)));
        }
        Ok(echo != EchoKind::Edit)
    }

    /// Takes over one of the twin's values, if it is an edit and survivorship lets it win. It is listed if it loses
    /// only a tie, or if the survivor has been end-dated.
    fn merge_echoed_field(
        &mut self,
        survivor: &mut Record,
        field: &Field,
        twin: &Record,
        create: &Replica,
        echo: &Replica,
    ) -> Result<(), EngineError> {
        let Some(offered) = twin.slots.get(field.id) else { return Ok(()) };
        // The view is checked as well as what it gave, because the two differ if a steward corrected the entity.
        let (given, sent) =
            (echo.link().and_then(|link| link.given.get(field.id)), create.view().get(field.id));
        let is_echoed = given.is_none() || given == sent && echo.view().get(field.id) == sent;
        // A record that was merged into the twin may have left a value there, though its entity has gone. Such a
        // value is no echo.
        let is_left_over = !twin.shared_periods.is_empty()
            && !self.means_same_as(field, echo.source, echo.view().value(field.id), &offered.value)?;
        if is_echoed && offered.source != SourceId::STEWARD && !is_left_over {
            return Ok(());
        }
        let offered = Slot { value: self.repoint(field, &offered.value)?, ..offered.clone() };
        if !survivor.is_live() {
            let kept = survivor.side(field.id, offered.source);
            if !same_items(field, &kept.value, &offered.value) {
                // If another source has deleted the record, the edit has lost to that delete, and not to the value.
                match survivor
                    .ended_by
                    .filter(|&source| source != offered.source && source != SourceId::STEWARD)
                {
                    Some(deleter) => self.list_deleted_edit(survivor, field, deleter, offered.side()),
                    None => {
                        let conflict = self.conflict(survivor.id, field.id, kept, offered.side());
                        self.list_conflict(conflict);
                    }
                }
            }
            return Ok(());
        }
        let has_seen = self.has_shown(twin, field, survivor.value(field.id))?;
        let Some(own) = survivor.slots.get_mut(field.id) else {
            survivor.slots.set(field.id, offered);
            return Ok(());
        };
        if same_items(field, &own.value, &offered.value) {
            survivorship::unite_agreement(own, &offered);
            return Ok(());
        }
        let own = &*own;
        let was_sent_blank = create.view().get(field.id).is_some_and(|sent| sent.is_empty());
        let contest =
            survivorship::in_echo(field, own, &offered, has_seen || was_sent_blank && own.value.is_empty());
        // In a tie the two values have crossed.
        let is_preferred = contest.is_tie
            && survivorship::by_preference(
                self.domain(survivor.id.domain())?,
                field,
                offered.source,
                own.source,
            )
            .is_gt();
        if contest.is_tie {
            let (kept, lost) = if is_preferred { (&offered, own) } else { (own, &offered) };
            let conflict = self.conflict(survivor.id, field.id, kept.side(), lost.side());
            self.list_conflict(conflict);
        }
        if contest.takes_offer || is_preferred {
            survivor.slots.set(field.id, offered);
        }
        Ok(())
    }

    /// Whether the twin once had this value, or a tidied form of it. Its present one is then a later edit, by someone who saw that.
    fn has_shown(&mut self, twin: &Record, field: &Field, value: &Value) -> Result<bool, EngineError> {
        for version in self.set.stored_versions(twin.id)? {
            let shown = self.repoint(field, version.fields.value(field.id))?;
            if same_items(field, &shown, value)
                || classify_echo(field, value, &[], &shown) == EchoKind::Tidied
            {
                return Ok(!value.is_empty());
            }
        }
        Ok(false)
    }
}
