//! Finds the rows that a system may delete along with their parent, where no read would show that they have gone.

use std::sync::Arc;

use crosstie_model::{
    Domain, Field, FieldType, Model, RawEntity, RecordId, Source, Value,
    flow::{HubFlow, id_in},
};
use serde_json::Value as Json;

use crate::{
    Engine, EngineError, Instruction, Record, Space,
    index::sorted_set,
    outbound::copy_refers_to,
    outbound::targets_in_copy,
    references::{IdScheme, Target, targets_in},
};

/// Whether only a write can show this flow that a row has gone, because it reads no list. That write is safe only
/// if it can overwrite no edit.
fn learns_only_by_writing(flow: &HubFlow) -> bool {
    flow.writes
        && (!flow.reads || !flow.with.capabilities().is_readable && flow.with.capabilities().can_reread)
}

impl Engine<'_> {
    /// A flow has deleted the parent's row, so its live children are sent again. A child whose row went with the
    /// parent is then created anew, or its request fails where someone can see it.
    pub(super) fn resend_unlisted_children(
        &mut self,
        domain: &Domain,
        source: &Source,
        parent: &Record,
    ) -> Result<(), EngineError> {
        let model = self.model;
        let is_unlisted = |children: &Domain| model.has_flow(children, source.id, learns_only_by_writing);
        if !domain.referrers.iter().filter_map(|&id| model.domain(id)).any(is_unlisted)
            || !model.has_flow(domain, source.id, |flow| flow.with.capabilities().may_cascade)
        {
            return Ok(());
        }
        for id in self.present_and_former_children(domain, parent)? {
            let (children, before) = (self.domain(id.domain())?, self.set.record(id)?);
            if !before.is_live() || !is_unlisted(children) {
                continue;
            }
            let mut child = Record::clone(&before);
            for replica in child.replicas.iter_mut().filter(|replica| replica.source == source.id) {
                let has_row = replica.is_mirror() || replica.link().is_some();
                replica.outbox.instruction = match replica.outbox.instruction {
                    _ if replica.outbox.is_dropped(before.version) => continue,
                    _ if replica.outbox.in_flight.is_some() => Some(Instruction::ResendNext),
                    _ if has_row => Some(Instruction::Resend),
                    other => other,
                };
            }
            self.save_bookkeeping(children, child)?;
        }
        Ok(())
    }

    fn present_and_former_children(
        &mut self,
        domain: &Domain,
        parent: &Record,
    ) -> Result<Vec<RecordId>, EngineError> {
        let mut ids = self.referrers_of(domain, parent)?;
        for &children in &domain.referrers {
            ids.extend(
                self.set.lookup(Space::FormerChildren.key(children, parent.id.0))?.into_iter().map(RecordId),
            );
        }
        self.set.prefetch_records(ids.iter().copied())?;
        Ok(sorted_set(ids))
    }

    /// The end-dated records whose rows depend on this record's, at any remove, and are sent no delete.
    pub fn kept_descendants(
        &mut self,
        source: &Source,
        id: RecordId,
    ) -> Result<Vec<Arc<Record>>, EngineError> {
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
            for id in self.present_and_former_children(domain, &parent)? {
                let child = self.set.record(id)?;
                let mut replicas = child.undeleted_replicas().filter(|replica| replica.source == source.id);
                if replicas.any(|replica| copy_refers_to(self.model, &child, replica, &parent))
                    && seen.insert(id)
                {
                    parents.push(id);
                    kept.extend(
                        (!child.is_live() && keeps_rows(self.domain(id.domain())?)).then(|| child.clone()),
                    );
                }
            }
        }
        Ok(kept)
    }

    /// The records whose rows this one depends on in its own system, at any remove.
    pub fn ancestors_of(
        &mut self,
        domain: &Domain,
        source: &Source,
        row: &RawEntity,
    ) -> Result<Vec<RecordId>, EngineError> {
        let (mut targets, mut found) = (Vec::new(), foldhash::HashSet::default());
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let Some(raw) = row.get(&field.name) else { continue };
            match field.parse(raw, &source.locale) {
                Ok(given) => {
                    targets.extend(targets_in(self.model, field, source.id, &given.over(&Value::Empty)))
                }
                Err(_) => salvage_targets(self.model, field, source, &raw.to_json(), &mut targets),
            }
        }
        while let Some(target) = targets.pop() {
            let Some((id, _)) = self.locate(&target)?.filter(|(id, _)| found.insert(*id)) else { continue };
            let (parents, parent) = (self.domain(id.domain())?, self.set.record(id)?);
            for replica in parent.undeleted_replicas().filter(|replica| replica.source == source.id) {
                targets.extend(targets_in_copy(self.model, parents, replica));
            }
        }
        Ok(found.into_iter().collect())
    }
}

/// Collects the IDs that can still be read from a list or a group that is invalid as a whole.
fn salvage_targets(model: &Model, field: &Field, source: &Source, value: &Json, targets: &mut Vec<Target>) {
    match (&field.kind, value) {
        (_, Json::Array(items)) => {
            items.iter().for_each(|item| salvage_targets(model, field, source, item, targets))
        }
        (FieldType::Reference(kind), id) => {
            targets.extend(id_in(id).map(|id| IdScheme::of(model, kind, source.id).target(&id.into())));
        }
        _ => {
            let members = field.members().iter();
            members.for_each(|member| {
                salvage_targets(model, member, source, &value[member.name.as_str()], targets)
            });
        }
    }
}
