//! The rows that a flow's delete of their parent may take with it, where no read would bring them back or miss them.

use std::sync::Arc;

use crosstie_model::{
    Domain, Field, FieldType, RawEntity, RecordId, Source, Value,
    flow::{HubFlow, id_in},
};
use serde_json::Value as Json;

use crate::{
    Engine, Fault, Instruction, Presence, Record, Space,
    index::sorted_set,
    references::{Naming, Target, targets_in},
};

/// A list would show that a row has gone. Without one a write does, and is safe if it can overwrite no edit.
fn learns_only_by_writing(flow: &HubFlow) -> bool {
    flow.writes
        && (!flow.reads || !flow.with.capabilities().is_readable && flow.with.capabilities().can_reread)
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
            for copy in child.replicas.iter_mut().filter(|copy| copy.source == source.id) {
                let has_row = matches!(copy.presence, Presence::Mirrored | Presence::Linked(_));
                copy.outbox.instruction = match copy.outbox.instruction {
                    _ if copy.outbox.is_dropped(before.version) => continue,
                    _ if copy.outbox.flight.is_some() => Some(Instruction::ResendNext),
                    _ if has_row => Some(Instruction::Resend),
                    other => other,
                };
            }
            self.save_quietly(children, child)?;
        }
        Ok(())
    }

    fn present_and_former_children(
        &mut self,
        domain: &Domain,
        parent: &Record,
    ) -> Result<Vec<RecordId>, Fault> {
        let mut ids = self.referrers_of(domain, parent)?;
        for &children in &domain.referrers {
            ids.extend(
                self.set.filed(Space::FormerChildren.key(children, parent.id.0))?.into_iter().map(RecordId),
            );
        }
        self.set.fetch_records(ids.iter().copied())?;
        Ok(sorted_set(ids))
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
            for id in self.present_and_former_children(domain, &parent)? {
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

    /// The records whose rows this one depends on in its own system, at any remove.
    pub fn ancestors_of(
        &mut self,
        domain: &Domain,
        source: &Source,
        row: &RawEntity,
    ) -> Result<Vec<RecordId>, Fault> {
        let (mut targets, mut found) = (Vec::new(), foldhash::HashSet::default());
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let Some(raw) = row.get(&field.name) else { continue };
            match field.parse(raw, &source.locale) {
                Ok(given) => {
                    targets.extend(targets_in(self.model, field, source.id, &given.over(&Value::Empty)))
                }
                Err(_) => self.salvage_targets(field, source, &raw.to_json(), &mut targets),
            }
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

    /// What an invalid list or group still names.
    fn salvage_targets(&self, field: &Field, source: &Source, value: &Json, targets: &mut Vec<Target>) {
        match (&field.kind, value) {
            (_, Json::Array(items)) => {
                items.iter().for_each(|item| self.salvage_targets(field, source, item, targets))
            }
            (FieldType::Reference(kind), id) => {
                targets
                    .extend(id_in(id).map(|id| Naming::of(self.model, kind, source.id).target(&id.into())));
            }
            _ => {
                let members = field.members().iter();
                members.for_each(|member| {
                    self.salvage_targets(member, source, &value[member.name.as_str()], targets)
                });
            }
        }
    }
}
