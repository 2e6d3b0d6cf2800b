//! Holds the delete of a parent while it has live children.
//!
//! Deleting an account in the ERP would delete its contacts there too, or leave them without a reference that they
//! require. So the account's delete waits, and so does the create of such a contact. A flow's delete also waits for
//! a contact that has moved to another account, until the move has reached that system.

use std::sync::Arc;

use crosstie_model::{Domain, Field, Model, RecordId, Reference, ReferenceType, Source, SourceId, Value};

use super::content::ChannelReplica;
use crate::{
    Engine, EngineError, IndexKey, Life, Record, Replica, ReplicaState, Space,
    index::sorted_set,
    references::{IdScheme, Target, live_or_not, references_in, targets_in},
};

/// How many of a deleted parent's children are read at once, in the search for one that is live.
const CHILDREN_PER_READ: usize = 1000;

fn references<'r>(domain: &'r Domain, record: &'r Record) -> Vec<(&'r ReferenceType, &'r Reference)> {
    let fields = domain.fields.iter().filter(|field| field.has_references());
    fields.flat_map(|field| references_in(field, record.value(field.id))).collect()
}

/// The references that a record cannot do without.
fn required_references<'r>(
    domain: &'r Domain,
    record: &'r Record,
) -> Vec<(&'r ReferenceType, &'r Reference)> {
    let mut all = references(domain, record);
    all.retain(|(kind, _)| kind.required);
    all
}

fn requires(field: &Field, parents: &Domain) -> bool {
    match &field.kind {
        crosstie_model::FieldType::Reference(kind) => kind.required && kind.target == Some(parents.id),
        _ => field.members().iter().any(|member| requires(member, parents)),
    }
}

impl Record {
    pub(crate) fn undeleted_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|replica| !replica.is_deleted())
    }
}

impl Engine<'_> {
    /// Reads the children with which [`Self::live_child`] begins. The first is usually enough, and a parent with a
    /// million is looked at again by every chunk that deletes some of them.
    pub(super) fn prefetch_newest_children(&mut self, keys: &[IndexKey]) -> Result<(), EngineError> {
        let filed = self.set.lookup_ids_up_to(keys, usize::MAX)?;
        let newest = filed.iter().flat_map(|children| children.iter().rev().take(CHILDREN_PER_READ));
        self.set.prefetch_records(newest.copied().map(RecordId))
    }

    /// A live record that requires this end-dated one, either directly or through end-dated records that the source
    /// has yet to delete.
    pub(super) fn live_child(
        &mut self,
        source: &Source,
        parent: &Record,
    ) -> Result<Option<RecordId>, EngineError> {
        let (mut parents, mut seen) = (Vec::new(), foldhash::HashSet::from_iter([parent.id]));
        let mut found = self.live_child_or_ended_ones(source, parent, &mut parents)?;
        while found.is_none()
            && let Some(parent) = parents.pop()
        {
            if seen.insert(parent.id) {
                found = self.live_child_or_ended_ones(source, &parent, &mut parents)?;
            }
        }
        Ok(found)
    }

    fn live_child_or_ended_ones(
        &mut self,
        source: &Source,
        parent: &Record,
        ended: &mut Vec<Arc<Record>>,
    ) -> Result<Option<RecordId>, EngineError> {
        let (domain, mut filed) = (self.domain(parent.id.domain())?, Vec::new());
        for key in child_probes(self.model, domain, parent) {
            filed.extend(self.set.lookup_ids(key)?);
        }
        let has_flow = self.model.has_flow(domain, source.id, |_| true);
        // Children are mostly deleted oldest first, so the newest is the likeliest to be live.
        let children: Vec<_> = sorted_set(filed).into_iter().rev().map(RecordId).collect();
        for (count, &id) in children.iter().enumerate() {
            if count % CHILDREN_PER_READ == 0 {
                self.set.prefetch_records(children[count..].iter().take(CHILDREN_PER_READ).copied())?;
            }
            let child = self.set.record(id)?;
            let mut replicas =
                child.undeleted_replicas().filter(|replica| replica.source == source.id).peekable();
            if !child.is_live() && (!has_flow || replicas.peek().is_none()) {
                continue;
            }
            // Without a flow, the delete of a merged record is not held, because its children are repointed to the
            // survivor anyway.
            let requires =
                (has_flow || parent.life == Life::EndDated) && self.parents_of(&child)?.contains(&parent.id);
            let is_yet_to_move = has_flow
                && replicas
                    .any(|replica| refers_by(self.model, &child, replica, parent, |kind| kind.required));
            if requires || is_yet_to_move {
                if child.is_live() {
                    return Ok(Some(id));
                }
                ended.push(child.clone());
            }
        }
        Ok(None)
    }

    /// The records that this one requires.
    fn parents_of(&mut self, child: &Record) -> Result<Vec<RecordId>, EngineError> {
        let mut parents = Vec::new();
        for (kind, reference) in required_references(self.domain(child.id.domain())?, child) {
            parents.extend(self.parent_named(kind, reference)?);
        }
        Ok(parents)
    }

    fn parent_named(
        &mut self,
        kind: &ReferenceType,
        reference: &Reference,
    ) -> Result<Option<RecordId>, EngineError> {
        Ok(match reference {
            Reference::Record(id) => Some(*id),
            pending => self.locate(&Target::of_pending(self.model, kind, pending))?.map(|(id, _)| id),
        })
    }

    /// For a child that is being saved. Queues the parents whose deletes the change may hold up or free, and
    /// updates the child's `former_parents`.
    pub(crate) fn track_parents(
        &mut self,
        domain: &Domain,
        before: Option<&Record>,
        child: &mut Record,
    ) -> Result<(), EngineError> {
        let all = required_references(domain, child);
        let now = if child.is_live() { &all[..] } else { &[] };
        let earlier =
            before.filter(|before| before.is_live()).map(|before| required_references(domain, before));
        let earlier = earlier.unwrap_or_default();
        // A new entity's reference resolves only to a live record, which is due no delete. Leaving those out spares
        // a bulk load from reading every parent.
        let is_new_entity = before.is_none() && child.created.transaction.is_some();
        let gained = now.iter().filter(|one| !earlier.contains(one));
        let gained =
            gained.filter(|(_, reference)| !is_new_entity || !matches!(reference, Reference::Record(_)));
        // An end-dated child holds up its parent only for the sake of its own live children, and only in the
        // systems that still have it. So deleting one of its copies may free the parent.
        let has_lost_copy = !child.is_live()
            && !domain.referrers.is_empty()
            && before.is_some_and(|before| {
                before.undeleted_replicas().count() != child.undeleted_replicas().count()
            });
        let freed = all.iter().filter(|_| has_lost_copy);
        for (kind, reference) in gained.chain(earlier.iter().filter(|one| !now.contains(one))).chain(freed) {
            let parent = self.parent_named(kind, reference)?;
            self.to_refresh.add_parents(parent);
        }
        let mut former = child.former_parents.clone();
        self.to_refresh.add_parents(former.iter().copied());
        // Parents of optional references are tracked too. A row may keep such a reference for good, since it is not
        // overwritten when the record's new parent is itself deleted.
        let present = if before.is_some() { references(domain, child) } else { Vec::new() };
        for left in
            before.iter().flat_map(|before| references(domain, before)).filter(|one| !present.contains(one))
        {
            former.extend(self.parent_named(left.0, left.1)?);
        }
        for target in
            before.map(|before| newly_shown_parents(self.model, domain, before, child)).unwrap_or_default()
        {
            let is_other = |&parent: &RecordId| all.iter().all(|(_, own)| **own != Reference::Record(parent));
            former.extend(self.locate(&target)?.map(|(parent, _)| parent).filter(is_other));
        }
        child.former_parents = self.still_referred_to(child, former)?;
        self.to_refresh.add_parents(child.former_parents.iter().copied());
        Ok(())
    }

    /// Those of the parents that the child no longer refers to, while one of its rows still does, in a system where
    /// a flow would delete them.
    fn still_referred_to(
        &mut self,
        child: &Record,
        parents: Vec<RecordId>,
    ) -> Result<Vec<RecordId>, EngineError> {
        let mut kept = Vec::new();
        for id in sorted_set(parents) {
            let domain = self.domain(id.domain())?;
            let has_flow = |replica: &&Replica| self.model.has_flow(domain, replica.source, |_| true);
            let replicas: Vec<_> = child.undeleted_replicas().filter(has_flow).collect();
            if replicas.is_empty() {
                continue;
            }
            // A reference to a purged record is pending on a link that is about to go, so it does not count as
            // present.
            let parent = self.set.record(id)?;
            let is_present = |(_, one): &(_, &Reference)| **one == Reference::Record(id);
            if references(self.domain(child.id.domain())?, child).iter().any(is_present)
                || parent.life != Life::Purged && self.parents_of(child)?.contains(&id)
            {
                continue;
            }
            kept.extend(
                replicas
                    .iter()
                    .any(|replica| copy_refers_to(self.model, child, replica, &parent))
                    .then_some(id),
            );
        }
        Ok(kept)
    }

    /// Takes the queued parents, and returns those that are not live, with their own ancestors that are not live
    /// either.
    pub(super) fn ended_parents(&mut self) -> Result<Vec<RecordId>, EngineError> {
        let mut ended = foldhash::HashSet::default();
        while let ids = self.to_refresh.take_parents()
            && !ids.is_empty()
        {
            self.set.prefetch_records(ids.iter().copied())?;
            for id in ids {
                if let Some(record) = self.set.known_record(id).filter(|record| !record.is_live())
                    && ended.insert(id)
                {
                    let above = self.parents_of(&record)?;
                    self.to_refresh
                        .add_parents(above.into_iter().chain(record.former_parents.iter().copied()));
                }
            }
        }
        Ok(sorted_set(ended.into_iter().collect()))
    }

    /// Whether a flow is to empty this row's reference to an end-dated parent, as the system that deleted the parent
    /// has done in its own row.
    ///
    /// The CRM takes Ana off an account, and deletes the account. Her record keeps the reference, so that restoring
    /// the account brings it back. But the ERP's foreign key would refuse the delete while her row there names it.
    pub(super) fn follows_dropped_parent(
        &mut self,
        to: ChannelReplica,
        field: &Field,
    ) -> Result<bool, EngineError> {
        // A reference that came after the delete is pending. It is a user's edit, which the deleter never saw.
        let Value::Reference(Reference::Record(id)) = to.record.value(field.id) else { return Ok(false) };
        if field.required || !self.model.has_flow(to.domain, to.replica.source, |flow| flow.reads) {
            return Ok(false);
        }
        let Some(parent) = self.set.survivor(*id)? else { return Ok(false) };
        let has_dropped = |replica: &Replica| replica.view().get(field.id).is_some_and(Value::is_empty);
        Ok(copy_refers_to(self.model, to.record, to.replica, &parent)
            && copies_in_deleter(to, &parent).any(has_dropped))
    }

    /// Whether the system that deleted a list's target has also taken it out of its own copy of the list. The other
    /// systems must then do so too, or their foreign keys would refuse the delete.
    pub(super) fn is_dropped_by_deleter(
        &mut self,
        to: ChannelReplica,
        field: &Field,
        reference: &Reference,
    ) -> Result<bool, EngineError> {
        let Reference::Record(id) = reference else { return Ok(false) };
        let Some(target) = self.set.survivor(*id)? else { return Ok(false) };
        let has_dropped = |replica: &Replica| {
            replica.view().contains(field.id) && !copy_refers_to(self.model, to.record, replica, &target)
        };
        Ok(copies_in_deleter(to, &target).any(has_dropped))
    }

    /// Whether the child has lost this end-dated parent in the systems that it came from too, so that the reference
    /// is as good as empty. That is so if the source that gave the reference deleted the parent itself, or if every
    /// copy of the child has dropped it.
    pub(super) fn has_dropped_parent(
        &mut self,
        to: ChannelReplica,
        field: &Field,
        reference: &Reference,
    ) -> Result<bool, EngineError> {
        let (Reference::Record(id), Some(slot)) = (reference, to.record.slots.get(field.id)) else {
            return Ok(false);
        };
        let Some(parent) = self.set.survivor(*id)? else { return Ok(false) };
        if parent.ended_by.or(parent.stamp.source) == Some(slot.source) {
            return Ok(true);
        }
        let mut has_copy = false;
        for replica in
            to.record.replicas.iter().filter(|replica| matches!(replica.state(), ReplicaState::Linked(_)))
        {
            let held = self.resolve(field, replica.source, replica.view().value(field.id), &live_or_not)?;
            if references_in(field, &held).iter().any(|(_, named)| **named == Reference::Record(parent.id)) {
                return Ok(false);
            }
            has_copy = true;
        }
        Ok(has_copy && slot.source != SourceId::STEWARD)
    }
}

/// The index keys of the children that may hold up this record's delete. They include those that arrived after the
/// delete, which are pending on one of its IDs.
pub(super) fn child_probes(model: &Model, domain: &Domain, record: &Record) -> Vec<IndexKey> {
    let has_channel =
        |replica: &Replica| domain.source(replica.source).is_some_and(|source| source.channel.is_some());
    if record.is_live() || !record.undeleted_replicas().any(has_channel) {
        return Vec::new();
    }
    let children = domain.referrers.iter().filter_map(|&id| model.domain(id));
    let children = children.filter(|child| child.fields.iter().any(|field| requires(field, domain)));
    let probes_in = |child: &Domain| {
        let names = record.link_rows().map(|(key, _)| key.hashed()).chain([record.id.0]);
        let pending = names.map(|name| Space::Pending.key(child.id, name));
        let resolved =
            [Space::Referrers, Space::FormerChildren].map(|space| space.key(child.id, record.id.0));
        pending.chain(resolved).collect::<Vec<_>>()
    };
    children.flat_map(probes_in).collect()
}

/// All that a replica's row may refer to, by its own system's IDs: in its view, in the write in flight, or in a
/// quarantined edit.
pub(crate) fn targets_in_copy(model: &Model, domain: &Domain, replica: &Replica) -> Vec<Target> {
    targets_by(model, domain, replica, |_| true)
}

pub(crate) fn copy_refers_to(model: &Model, child: &Record, replica: &Replica, parent: &Record) -> bool {
    refers_by(model, child, replica, parent, |_| true)
}

fn targets_by(
    model: &Model,
    domain: &Domain,
    replica: &Replica,
    counts: fn(&ReferenceType) -> bool,
) -> Vec<Target> {
    let fields = domain.fields.iter().filter(|field| field.has_references());
    let held = fields.flat_map(|field| {
        let edited = replica.link().and_then(|link| link.quarantined.as_ref()?.news.get(field.id));
        let values =
            replica.view().get(field.id).into_iter().chain(replica.being_written(field.id)).chain(edited);
        values.flat_map(|value| references_in(field, value))
    });
    let target = |(kind, reference): (_, &Reference)| match reference {
        Reference::Foreign(id) => Some(IdScheme::of(model, kind, replica.source).target(id)),
        _ => None,
    };
    held.filter(|(kind, _)| counts(kind)).filter_map(target).collect()
}

fn refers_by(
    model: &Model,
    child: &Record,
    replica: &Replica,
    parent: &Record,
    counts: fn(&ReferenceType) -> bool,
) -> bool {
    let Some(domain) = model.domain(child.id.domain()) else { return false };
    targets_by(model, domain, replica, counts).iter().any(|target| match target {
        Target::Link(key) => {
            key.domain == parent.id.domain() && parent.replica_index(key.source, &key.key).is_some()
        }
        Target::Record(id) => *id == parent.id,
        Target::Nothing => false,
    })
}

/// The required parents that a flow has just seen one of the child's rows refer to. If rankings refused the move,
/// the record does not refer to them, but the row does.
fn newly_shown_parents(model: &Model, domain: &Domain, before: &Record, child: &Record) -> Vec<Target> {
    let mut targets = Vec::new();
    for replica in
        child.undeleted_replicas().filter(|replica| replica.link().is_some_and(|link| link.row.is_some()))
    {
        let earlier = before.replicas.iter().find(|earlier| earlier.number == replica.number);
        if earlier.is_some_and(|earlier| earlier.outbox.in_flight.is_some()) {
            continue;
        }
        for (id, held) in replica.view().iter() {
            let Some(field) = domain.field(id).filter(|field| field.has_references()) else { continue };
            let is_required = references_in(field, held).iter().any(|(kind, _)| kind.required);
            if is_required && earlier.is_none_or(|earlier| earlier.view().value(id) != held) {
                targets.extend(targets_in(model, field, replica.source, held));
            }
        }
    }
    targets
}

/// The child's copies in the system that deleted this target, unless that is the destination itself.
fn copies_in_deleter<'r>(
    to: ChannelReplica<'r>,
    target: &Record,
) -> impl Iterator<Item = &'r Replica> + use<'r> {
    let deleter = target.ended_by.or(target.stamp.source).filter(|&source| source != to.replica.source);
    to.record.undeleted_replicas().filter(move |replica| Some(replica.source) == deleter)
}
