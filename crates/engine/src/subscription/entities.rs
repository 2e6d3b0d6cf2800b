//! Turns the decision about a publisher's record into the entities that carry it out.

use crosstie_model::{ChangeKind, EntityOp, ImportAction, ImportKind, Raw, RawEntity, RecordId};

use super::{
    EntitiesByDomain, ImportCandidate, ImportContext,
    decision::{ImportDecision, LocalState},
};
use crate::{Digest, Engine, EngineError, Life, LinkRow, Membership, SubscriptionMark};

impl Engine<'_> {
    pub(super) fn import_entities(
        &mut self,
        context: &ImportContext,
        to_send: &mut EntitiesByDomain,
    ) -> Result<(), EngineError> {
        let mut candidates = self.named_in_group(context, false);
        candidates.extend(self.ends_to_consider(context)?.into_iter().map(|end| (end, true)));
        for (candidate, is_named) in
            candidates.into_iter().filter_map(|(id, is_named)| Some((context.candidate(id)?, is_named)))
        {
            let (mut local, merges) = self.local_state_after_merges(candidate)?;
            let decision = context.decide(candidate, &local);
            let decision = Some(decision).filter(|_| is_named || local.is_imported());
            self.review_membership(candidate, decision, &mut local);
            self.emit(candidate, decision, local, merges, to_send)?;
        }
        Ok(())
    }

    /// Returns the entities that repeat here the publisher's merges into this record, and the record's local state
    /// as it will be once those are taken in.
    pub(super) fn local_state_after_merges(
        &mut self,
        ImportCandidate { record, active }: ImportCandidate,
    ) -> Result<(LocalState, Vec<RawEntity>), EngineError> {
        let (mut local, mut merges) = (self.local_state(active.key(record.id))?, Vec::new());
        let can_inherit = !local.is_unsubscribed();
        for &id in record.absorbed.iter().filter(|_| !active.ignores(ChangeKind::Deleted)) {
            let mut loser = self.local_state(active.key(id))?;
            if can_inherit && record.is_live() {
                merges.extend(relink(id, &mut loser, &local));
            }
            if !loser.has_live_link() && loser.entry.is_none() {
                continue;
            }
            self.set.put_mark(
                &loser.key,
                SubscriptionMark { former: None, awaits: Vec::new(), ..loser.mark.clone() },
            )?;
            let mut delete = delete(id);
            if can_inherit {
                delete.set("_merged_into", Raw::Text(local.key.key.clone()));
            }
            merges.extend(Some(delete).filter(|delete| !loser.already_has(delete)));
            if can_inherit && loser.has_live_link() {
                if local.link.is_none() || local.is_missing_end() && !loser.is_missing_end() {
                    self.set_membership(record.id, &mut local, loser.mark.membership);
                }
                // Nothing can be merged into a record until it has been restored.
                let is_restored = std::mem::take(&mut local.is_withdrawn);
                merges.splice(0..0, is_restored.then(|| id_only(record.id)));
                let link = local.link.or(loser.link);
                local.link =
                    link.map(|link| LinkRow { digest: None, live: link.live || is_restored, ..link });
            }
        }
        Ok((local, merges))
    }

    /// A record that came in only as a missing end may now be wanted on its own account. Its relationships are then
    /// considered again, as are those that were left out while it was end-dated.
    fn review_membership(
        &mut self,
        ImportCandidate { record, active }: ImportCandidate,
        decision: Option<ImportDecision>,
        local: &mut LocalState,
    ) {
        let is_copied = active.import.kind == ImportKind::Entities(ImportAction::Copy)
            && !active.ignores(ChangeKind::Created);
        let qualifies = is_copied && record.passes == Some(true) && local.is_missing_end();
        if qualifies || matches!(decision, Some(ImportDecision::Import(_))) {
            self.set_membership(record.id, local, Membership::Own);
        }
        if record.is_live() && std::mem::take(&mut local.mark.holds_relationships) {
            self.pending_tasks(&local.key).reconsidered.push(record.id);
        }
    }

    fn set_membership(&mut self, id: RecordId, local: &mut LocalState, membership: Membership) {
        if local.is_missing_end() && membership == Membership::Own && local.link.is_some() {
            self.pending_tasks(&local.key).reconsidered.push(id);
        }
        local.mark.membership = membership;
    }

    /// Adds the entities that the decision calls for to `to_send`, and stores the mark. With no decision, only the
    /// merges are sent.
    pub(super) fn emit(
        &mut self,
        candidate @ ImportCandidate { record, active }: ImportCandidate,
        decision: Option<ImportDecision>,
        mut local: LocalState,
        mut merges: Vec<RawEntity>,
        to_send: &mut EntitiesByDomain,
    ) -> Result<(), EngineError> {
        local.mark.awaits.clear();
        if local.has_live_link() {
            local.mark.former = None;
        }
        let entity = match decision {
            None | Some(ImportDecision::Skip(_)) => None,
            Some(ImportDecision::Refresh) => Some(active.entity(record)),
            Some(ImportDecision::Import(action)) => Some(first_entity(candidate, &local, action)),
            Some(ImportDecision::Restore) => Some(first_entity(candidate, &local, ImportAction::Copy)),
            Some(ImportDecision::Remove) => {
                local.mark.former = local.link.map(|link| link.record).or(local.mark.former);
                self.pending_tasks(&local.key)
                    .reconsidered
                    .extend((!active.import.is_of_relationships()).then_some(record.id));
                Some(delete(record.id))
            }
        };
        merges.extend(entity.filter(|entity| !local.already_has(entity)));
        if !merges.is_empty() {
            to_send.entry(active.domain.id).or_default().extend(merges);
        }
        self.set.put_mark(&local.key, local.mark)
    }
}

/// The entity for a record that is not imported at present. If it once had a record here, the entity names that
/// one, so as not to make a duplicate.
fn first_entity(
    ImportCandidate { record, active }: ImportCandidate,
    local: &LocalState,
    action: ImportAction,
) -> RawEntity {
    let mut entity = active.entity(record);
    let op = match action {
        ImportAction::Match => Some(EntityOp::Match),
        ImportAction::Review => Some(EntityOp::Review),
        // Without an `_op`, the entity would inherit the `_op` of the one that waits in quarantine.
        ImportAction::Copy | ImportAction::Manual => local.entry.is_some().then_some(EntityOp::Upsert),
    };
    if let Some(op) = op {
        entity.set_op(op);
    }
    let former = local.former.as_ref().filter(|former| local.link.is_none() && former.life != Life::Purged);
    entity.0.extend(former.map(|former| ("_record".into(), Raw::Text(former.id.to_string().into()))));
    entity
}

impl LocalState {
    /// Whether the hub already has this very entity. To send it again would only fill the journal, or undo a
    /// steward's corrections to its quarantine entry.
    fn already_has(&self, entity: &RawEntity) -> bool {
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

/// The publisher deleted this record, restored it and merged it, and only the delete was seen here. The returned
/// entity gives it its link back, so that the merge reaches the record that it had.
fn relink(id: RecordId, loser: &mut LocalState, survivor: &LocalState) -> Option<RawEntity> {
    let mut entity = id_only(id);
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

fn id_only(id: RecordId) -> RawEntity {
    RawEntity::with_id(id.to_string())
}

fn delete(id: RecordId) -> RawEntity {
    RawEntity::deletion(id.to_string())
}
