//! The rows that a flow's delete of their parent may take with it, where no read would bring them back or miss them.

use std::sync::Arc;

use crosstie_model::{Domain, RecordId, Source, Value, flow::HubFlow};

use crate::{
    Engine, Entity, Fault, Instruction, Presence, Record,
    references::{live_or_not, targets_in},
};

/// A list would show that a row has gone. Without one a write does, and is safe if it can overwrite no edit.
fn learns_only_by_writing(flow: &HubFlow) -> bool {
    flow.writes && (!flow.reads || !flow.with.is_readable() && flow.with.can_reread())
}

impl Engine<'_> {
    /// A flow has deleted the parent's row. A child whose row went with it is then created again, or fails.
    pub(super) fn resend_unlisted_children(
        &mut self,
        domain: &Domain,
        source: &Source,
        parent: &Record,
    ) -> Result<(), Fault> {
        let model = self.model;
        let is_unlisted = |children: &Domain| model.has_flow(children, source.id, learns_only_by_writing);
        if !domain.referrers.iter().filter_map(|&id| model.domain(id)).any(is_unlisted)
            || !model.has_flow(domain, source.id, |flow| flow.with.may_cascade())
        {
            return Ok(());
        }
        let ids = self.referrers_of(domain, parent)?;
        self.set.fetch_records(ids.iter().copied())?;
        for id in ids {
            let (children, before) = (self.domain(id.domain())?, self.set.record(id)?);
            if !before.is_live() || !is_unlisted(children) {
                continue;
            }
            let mut child = Record::clone(&before);
            for copy in child.replicas.iter_mut().filter(|copy| copy.source == source.id) {
                let has_row = matches!(copy.presence, Presence::Mirrored | Presence::Linked(_));
                copy.outbox.instruction = match copy.outbox.instruction {
                    Some(Instruction::Drop(version)) if version == before.version => continue,
                    _ if copy.outbox.flight.is_some() => Some(Instruction::ResendNext),
                    _ if has_row => Some(Instruction::Resend),
                    other => other,
                };
            }
            self.save_quietly(children, child)?;
        }
        Ok(())
    }

    /// The end-dated records whose rows depend on this record's, at any remove, and are sent no delete.
    pub fn kept_descendants(&mut self, source: &Source, id: RecordId) -> Result<Vec<Arc<Record>>, Fault> {
        let model = self.model;
        let keeps_rows = |domain: &Domain| {
            domain
                .source(source.id)
                .is_some_and(|own| own.channel.as_ref().is_none_or(|channel| !channel.deletes))
        };
        let (mut kept, mut seen, mut parents) = (Vec::new(), foldhash::HashSet::from_iter([id]), vec![id]);
        while let Some(id) = parents.pop() {
            let domain = self.domain(id.domain())?;
            if !domain.descendants.iter().filter_map(|&id| model.domain(id)).any(keeps_rows) {
                continue;
            }
            let parent = self.set.record(id)?;
            let children = self.referrers_of(domain, &parent)?;
            self.set.fetch_records(children.iter().copied())?;
            for id in children {
                let child = self.set.record(id)?;
                let mut copies = child.undeleted_copies().filter(|copy| copy.source == source.id);
                if copies.any(|copy| self.copy_refers_to(&child, copy, &parent)) && seen.insert(id) {
                    parents.push(id);
                    kept.extend(
                        (!child.is_live() && keeps_rows(self.domain(id.domain())?)).then(|| child.clone()),
                    );
                }
            }
        }
        Ok(kept)
    }

    /// The records whose rows this entity's depends on in its own system, at any remove.
    pub fn ancestors_of(
        &mut self,
        domain: &Domain,
        source: &Source,
        entity: &Entity,
    ) -> Result<Vec<RecordId>, Fault> {
        let (mut targets, mut found) = (Vec::new(), foldhash::HashSet::default());
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let Some(given) = entity.fields.get(field.id) else { continue };
            let value = self.resolve_given(field, source.id, given, &Value::Empty, &live_or_not)?;
            targets.extend(targets_in(self.model, field, source.id, &value));
        }
        while let Some(target) = targets.pop() {
            let Some((id, _)) = self.locate(&target)?.filter(|(id, _)| found.insert(*id)) else { continue };
            let (parents, parent) = (self.domain(id.domain())?, self.set.record(id)?);
            for copy in parent.undeleted_copies().filter(|copy| copy.source == source.id) {
                targets.extend(self.targets_in_copy(parents, copy));
            }
        }
        Ok(found.into_iter().collect())
    }
}
