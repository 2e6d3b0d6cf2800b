//! A deleted parent and its live children. Deleting the parent in a system would take the children with it, or
//! leave them without a reference that they need, so the delete waits. So does the create of such a child.

use crosstie_model::{Domain, Field, Model, RecordId, Reference, ReferenceType, Source, SourceId};

use super::content::Destination;
use crate::{
    Engine, Fault, IndexKey, Life, Record, Space,
    index::sorted_set,
    references::{Target, live_or_not, references_in},
};

/// The references that a live record cannot do without.
fn required_references<'r>(
    domain: &'r Domain,
    record: &'r Record,
) -> Vec<(&'r ReferenceType, &'r Reference)> {
    let fields = domain.fields.iter().filter(|field| record.is_live() && field.has_references());
    let all = fields.flat_map(|field| references_in(field, record.value(field.id)));
    all.filter(|(kind, _)| kind.required).collect()
}

fn requires(field: &Field, parents: &Domain) -> bool {
    match &field.kind {
        crosstie_model::FieldType::Reference(kind) => kind.required && kind.target == Some(parents.id),
        _ => field.members().iter().any(|member| requires(member, parents)),
    }
}

/// The domains that have a required reference to this one.
pub fn dependants<'m>(model: &'m Model, parents: &'m Domain) -> impl Iterator<Item = &'m Domain> {
    let children = parents.referrers.iter().filter_map(|&id| model.domain(id));
    children.filter(|child| child.fields.iter().any(|field| requires(field, parents)))
}

impl Engine<'_> {
    /// Where the children that may hold up this record's delete are filed. One that arrived after the delete
    /// is pending on one of its IDs.
    pub(super) fn child_probes(&self, domain: &Domain, record: &Record) -> Vec<IndexKey> {
        let is_due_a_delete = |replica: &crate::Replica| {
            !replica.took_delete
                && domain.source(replica.source).is_some_and(|source| source.channel.is_some())
        };
        if record.life != Life::EndDated || !record.replicas.iter().any(is_due_a_delete) {
            return Vec::new();
        }
        let probes_in = |child: &Domain| {
            let names = record.link_rows().map(|(key, _)| key.hashed()).chain([record.id.0]);
            let pending = names.map(|name| Space::Pending.key(child.id, name));
            pending.chain([Space::Referrers.key(child.id, record.id.0)]).collect::<Vec<_>>()
        };
        dependants(self.model, domain).flat_map(probes_in).collect()
    }

    /// A live record that requires this end-dated one.
    pub(super) fn live_child(&mut self, domain: &Domain, parent: &Record) -> Result<Option<RecordId>, Fault> {
        let mut filed = Vec::new();
        for key in self.child_probes(domain, parent) {
            filed.extend(self.set.filed(key)?);
        }
        // Children are mostly deleted oldest first, so the newest is the likeliest to be live.
        for id in sorted_set(filed).into_iter().rev().map(RecordId) {
            let child = self.set.record(id)?;
            for (kind, reference) in required_references(self.domain(id.domain())?, &child) {
                if self.parent_named(kind, reference)? == Some(parent.id) {
                    return Ok(Some(id));
                }
            }
        }
        Ok(None)
    }

    /// Each parent that the copy of one of these children requires though the child has moved on, with that child.
    pub fn parents_still_required(
        &mut self,
        source: &Source,
        children: &[RecordId],
    ) -> Result<Vec<(RecordId, RecordId)>, Fault> {
        self.set.fetch_records(children.iter().copied())?;
        let mut found = Vec::new();
        for &child in children {
            let parents = self.former_parents(source, child, |kind| kind.required)?;
            found.extend(parents.into_iter().map(|parent| (parent, child)));
        }
        Ok(found)
    }

    /// The records that a live child has moved away from, and that its copy in this source still refers to.
    pub(crate) fn former_parents(
        &mut self,
        source: &Source,
        child: RecordId,
        is_wanted: impl Fn(&ReferenceType) -> bool,
    ) -> Result<Vec<RecordId>, Fault> {
        let (domain, child, mut parents) =
            (self.domain(child.domain())?, self.set.record(child)?, Vec::new());
        let copies = child.replicas.iter().filter(|copy| copy.source == source.id && !copy.took_delete);
        for copy in copies.filter(|_| child.is_live()) {
            for field in domain.fields.iter().filter(|field| field.has_references()) {
                if self.evidently_holds(field, source.id, copy.view.value(field.id), child.value(field.id)) {
                    continue;
                }
                let held = self.resolve(field, source.id, copy.view.value(field.id), &live_or_not)?;
                let present = references_in(field, child.value(field.id));
                let former = references_in(field, &held).into_iter().filter(|one| !present.contains(one));
                parents.extend(former.filter_map(|(kind, reference)| match reference {
                    Reference::Record(id) if is_wanted(kind) => Some(*id),
                    _ => None,
                }));
            }
        }
        Ok(parents)
    }

    fn parent_named(
        &mut self,
        kind: &ReferenceType,
        reference: &Reference,
    ) -> Result<Option<RecordId>, Fault> {
        Ok(match reference {
            Reference::Record(id) => Some(*id),
            pending => self.locate(&Target::of_pending(self.model, kind, pending))?.map(|(id, _)| id),
        })
    }

    /// Has the deletes looked at again that this change of a child holds up or frees.
    pub(crate) fn touch_parents(
        &mut self,
        domain: &Domain,
        before: Option<&Record>,
        child: &Record,
    ) -> Result<(), Fault> {
        let now = required_references(domain, child);
        let earlier = before.map(|before| required_references(domain, before)).unwrap_or_default();
        // An entity's reference resolves only to a live record, so a bulk load need not read each parent.
        let is_new_entity = before.is_none() && child.created.transaction.is_some();
        let gained = now.iter().filter(|one| !earlier.contains(one));
        let gained =
            gained.filter(|(_, reference)| !is_new_entity || !matches!(reference, Reference::Record(_)));
        for (kind, reference) in gained.chain(earlier.iter().filter(|one| !now.contains(one))) {
            let parent = self.parent_named(kind, reference)?;
            self.suspected_parents.extend(parent);
        }
        Ok(())
    }

    /// Those of the suspected parents that are end-dated.
    pub(super) fn ended_parents(&mut self) -> Result<Vec<RecordId>, Fault> {
        let mut ids = sorted_set(std::mem::take(&mut self.suspected_parents));
        self.set.fetch_records(ids.iter().copied())?;
        ids.retain(|&id| self.set.known_record(id).is_some_and(|record| record.life == Life::EndDated));
        Ok(ids)
    }

    /// Whether a child has lost this end-dated parent in the systems that it came from: the source that gave the
    /// reference deleted the parent itself, or every copy has dropped the reference. It is then as good as empty.
    pub(super) fn is_disowned(
        &mut self,
        to: Destination,
        field: &Field,
        reference: &Reference,
    ) -> Result<bool, Fault> {
        let (Reference::Record(id), Some(slot)) = (reference, to.record.slots.get(field.id)) else {
            return Ok(false);
        };
        let Some(parent) = self.set.survivor(*id)? else { return Ok(false) };
        if parent.ended_by.or(parent.stamp.source) == Some(slot.source) {
            return Ok(true);
        }
        let mut has_copy = false;
        for copy in to.record.replicas.iter().filter(|copy| copy.link().is_some() && !copy.took_delete) {
            let held = self.resolve(field, copy.source, copy.view.value(field.id), &live_or_not)?;
            if references_in(field, &held).iter().any(|(_, named)| **named == Reference::Record(parent.id)) {
                return Ok(false);
            }
            has_copy = true;
        }
        Ok(has_copy && slot.source != SourceId::STEWARD)
    }
}
