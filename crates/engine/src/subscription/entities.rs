//! Turns a record's course into the entities that carry it out.

use crosstie_model::{ChangeKind, EntityOp, ImportAction, ImportKind, Raw, RawEntity, RecordId};

use super::{
    Consideration, Orders, Subject,
    course::{Course, Footing},
};
use crate::{Digest, Engine, Fault, Life, LinkRow, Mark, Membership};

impl Engine<'_> {
    pub(super) fn import_entities(&mut self, of: &Consideration, orders: &mut Orders) -> Result<(), Fault> {
        let mut subjects = self.named_here(of, false);
        subjects.extend(self.ends_to_simulate(of)?.into_iter().map(|end| (end, true)));
        for (subject, is_named) in
            subjects.into_iter().filter_map(|(id, is_named)| Some((of.subject(id)?, is_named)))
        {
            let (mut footing, merges) = self.footing_after_merges(subject)?;
            let course = of.course(subject, &footing);
            let course = Some(course).filter(|_| is_named || footing.is_here());
            self.review_membership(subject, course, &mut footing);
            self.order(subject, course, footing, merges, orders)?;
        }
        Ok(())
    }

    /// Its footing as it will be once the records that it has absorbed have followed, and the entities that do that.
    pub(super) fn footing_after_merges(
        &mut self,
        Subject { record, fit }: Subject,
    ) -> Result<(Footing, Vec<RawEntity>), Fault> {
        let (mut footing, mut merges) = (self.footing(fit.key(record.id))?, Vec::new());
        let can_inherit = !footing.is_unsubscribed();
        for &id in record.absorbed.iter().filter(|_| !fit.ignores(ChangeKind::Deleted)) {
            let mut loser = self.footing(fit.key(id))?;
            if can_inherit && record.is_live() {
                merges.extend(recall(id, &mut loser, &footing));
            }
            if !loser.has_live_link() && loser.entry.is_none() {
                continue;
            }
            self.set.put_mark(&loser.key, Mark { former: None, awaits: Vec::new(), ..loser.mark.clone() })?;
            let mut delete = delete(id);
            if can_inherit {
                delete.set("_merged_into", Raw::Text(footing.key.key.clone()));
            }
            merges.extend(Some(delete).filter(|delete| !loser.has_taken(delete)));
            if can_inherit && loser.has_live_link() {
                if footing.link.is_none() || footing.is_missing_end() && !loser.is_missing_end() {
                    self.set_membership(record.id, &mut footing, loser.mark.membership);
                }
                // Nothing can be merged into a record until it has been restored.
                let is_restored = std::mem::take(&mut footing.is_withdrawn);
                merges.splice(0..0, is_restored.then(|| bare(record.id)));
                let link = footing.link.or(loser.link);
                footing.link =
                    link.map(|link| LinkRow { digest: None, live: link.live || is_restored, ..link });
            }
        }
        Ok((footing, merges))
    }

    /// A missing end that has come to be wanted for itself may now pull in others.
    fn review_membership(
        &mut self,
        Subject { record, fit }: Subject,
        course: Option<Course>,
        footing: &mut Footing,
    ) {
        let is_copied =
            fit.import.kind == ImportKind::Entities(ImportAction::Copy) && !fit.ignores(ChangeKind::Created);
        let qualifies = is_copied && record.passes == Some(true) && footing.is_missing_end();
        if qualifies || matches!(course, Some(Course::Import(_))) {
            self.set_membership(record.id, footing, Membership::Own);
        }
        if record.is_live() && std::mem::take(&mut footing.mark.holds_relationships) {
            self.prompts(&footing.key).reconsidered.push(record.id);
        }
    }

    fn set_membership(&mut self, id: RecordId, footing: &mut Footing, membership: Membership) {
        if footing.is_missing_end() && membership == Membership::Own && footing.link.is_some() {
            self.prompts(&footing.key).reconsidered.push(id);
        }
        footing.mark.membership = membership;
    }

    /// Orders what the course calls for, and stores the mark. With no course, only the merges are carried out.
    pub(super) fn order(
        &mut self,
        subject @ Subject { record, fit }: Subject,
        course: Option<Course>,
        mut footing: Footing,
        mut merges: Vec<RawEntity>,
        orders: &mut Orders,
    ) -> Result<(), Fault> {
        footing.mark.awaits.clear();
        if footing.has_live_link() {
            footing.mark.former = None;
        }
        let entity = match course {
            None | Some(Course::Leave(_)) => None,
            Some(Course::Refresh) => Some(fit.entity(record)),
            Some(Course::Import(action)) => Some(newcomer(subject, &footing, action)),
            Some(Course::Restore) => Some(newcomer(subject, &footing, ImportAction::Copy)),
            Some(Course::Remove) => {
                footing.mark.former = footing.link.map(|link| link.record).or(footing.mark.former);
                self.prompts(&footing.key)
                    .reconsidered
                    .extend((!fit.import.is_of_relationships()).then_some(record.id));
                Some(delete(record.id))
            }
        };
        merges.extend(entity.filter(|entity| !footing.has_taken(entity)));
        if !merges.is_empty() {
            orders.entry(fit.domain.id).or_default().extend(merges);
        }
        self.set.put_mark(&footing.key, footing.mark)
    }
}

fn newcomer(Subject { record, fit }: Subject, footing: &Footing, action: ImportAction) -> RawEntity {
    let mut entity = fit.entity(record);
    let op = match action {
        ImportAction::Match => Some(EntityOp::Match),
        ImportAction::Review => Some(EntityOp::Review),
        // It would inherit that of the entity that waits.
        ImportAction::Copy | ImportAction::Manual => footing.entry.is_some().then_some(EntityOp::Upsert),
    };
    if let Some(op) = op {
        entity.set_op(op);
    }
    let former =
        footing.former.as_ref().filter(|former| footing.link.is_none() && former.life != Life::Purged);
    entity.0.extend(former.map(|former| ("_record".into(), Raw::Text(former.id.to_string().into()))));
    entity
}

impl Footing {
    /// Whether sending this again could do nothing but fill the journal, or undo a steward's work on its entry.
    fn has_taken(&self, entity: &RawEntity) -> bool {
        match (&self.entry, self.link) {
            (Some(entry), _) => {
                let sent = |name: &str| {
                    entry
                        .corrections
                        .iter()
                        .find(|edit| edit.field.as_str() == name)
                        .map(|edit| edit.sent.as_ref())
                };
                entity
                    .0
                    .iter()
                    .all(|(name, value)| sent(name).unwrap_or(entry.entity.get(name)) == Some(value))
            }
            (None, Some(link)) => link.live && link.digest == Some(Digest::of(entity)),
            (None, None) => false,
        }
    }
}

/// The publisher restored this record before it merged it, and only its delete was seen here. The entity gives
/// it back its link, so that the merge reaches the record that it had.
fn recall(id: RecordId, loser: &mut Footing, survivor: &Footing) -> Option<RawEntity> {
    let mut entity = bare(id);
    let record = match (&loser.former, loser.link) {
        (_, Some(link)) if loser.is_withdrawn => link.record,
        (Some(former), None) if former.is_live() && former.links_of(survivor.key.source).next().is_none() => {
            entity.set("_record", Raw::Text(former.id.to_string().into()));
            former.id
        }
        _ => return None,
    };
    (!loser.is_unsubscribed() && loser.entry.is_none()).then(|| {
        loser.link = Some(LinkRow { record, live: true, digest: None });
        entity
    })
}

fn bare(id: RecordId) -> RawEntity {
    RawEntity::with_id(id.to_string())
}

fn delete(id: RecordId) -> RawEntity {
    RawEntity::deletion(id.to_string())
}
