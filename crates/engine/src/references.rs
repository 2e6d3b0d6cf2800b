//! Turns the IDs in reference fields into records, and back.

use std::sync::Arc;

use crosstie_model::{
    Domain, Field, FieldType, FieldUpdate, ItemChange, Model, Patch, RecordId, Reference, ReferenceType,
    Source, SourceId, Text, Value,
};

use crate::{Engine, EngineError, EntityKey, Identity, Record, lists::same_in};

/// A placeholder in a mirror's view, for a reference to a record that the mirror no longer has. It equals no real
/// reference, so the field is sent again whatever the record holds.
pub(crate) fn forgotten_reference() -> Reference {
    Reference::Foreign(Text::default())
}

/// Which IDs a source uses when it refers to the records of a domain.
#[derive(Clone, Copy)]
pub(crate) enum IdScheme<'m> {
    /// It uses the IDs of this source, which is itself or the domain's default source.
    LinksOf(&'m Domain, &'m Source),
    RecordIds(&'m Domain),
    /// The model has no such domain yet.
    Undefined,
}

impl<'m> IdScheme<'m> {
    pub fn of(model: &'m Model, kind: &ReferenceType, speaker: SourceId) -> Self {
        let Some(domain) = kind.target.and_then(|id| model.domain(id)) else { return Self::Undefined };
        let default = domain.default_source.filter(|_| speaker != SourceId::STEWARD);
        let id_source = domain.source(speaker).or_else(|| domain.source(default?));
        match id_source {
            Some(source) if source.contributes => Self::LinksOf(domain, source),
            _ => Self::RecordIds(domain),
        }
    }

    pub fn target(self, id: &Text) -> Target {
        match self {
            // An ID that `id_key` cannot read names no entity: that entity would have been quarantined.
            Self::LinksOf(domain, source) => source.key_of(id).map_or(Target::Nothing, |key| {
                Target::Link(EntityKey { domain: domain.id, source: source.id, key })
            }),
            Self::RecordIds(domain) => id
                .parse()
                .ok()
                .filter(|id: &RecordId| id.domain() == domain.id)
                .map_or(Target::Nothing, Target::Record),
            Self::Undefined => Target::Nothing,
        }
    }
}

/// What an ID names, whether or not that exists yet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    Link(EntityKey),
    Record(RecordId),
    Nothing,
}

impl Target {
    pub fn of_pending(model: &Model, kind: &ReferenceType, reference: &Reference) -> Self {
        match reference {
            Reference::Pending { source, id } => IdScheme::of(model, kind, *source).target(id),
            _ => Self::Nothing,
        }
    }

    /// The index key under which the records and entries that wait for it are filed.
    pub fn hashed(&self) -> i64 {
        match self {
            Self::Link(key) => key.hashed(),
            Self::Record(id) => id.0,
            Self::Nothing => 0,
        }
    }

    pub fn into_link(self) -> Option<EntityKey> {
        match self {
            Self::Link(key) => Some(key),
            _ => None,
        }
    }
}

/// What a pending reference waits for.
pub struct AwaitedTarget<'r> {
    pub field: &'r Field,
    pub kind: &'r ReferenceType,
    pub reference: &'r Reference,
    /// The ID as its source spelt it.
    pub id: &'r Text,
    /// None where no entity can have that ID.
    pub entity: Option<EntityKey>,
    /// Its key in [`crate::Space::Pending`].
    pub term: i64,
}

impl Record {
    pub fn awaited<'r>(&'r self, model: &Model, domain: &'r Domain) -> Vec<AwaitedTarget<'r>> {
        let references = domain.fields.iter().flat_map(|field| {
            references_in(field, self.value(field.id)).into_iter().map(move |found| (field, found))
        });
        let pending = references.filter_map(|(field, (kind, reference))| {
            let Reference::Pending { id, .. } = reference else { return None };
            let target = Target::of_pending(model, kind, reference);
            Some(AwaitedTarget {
                field,
                kind,
                reference,
                id,
                term: target.hashed(),
                entity: target.into_link(),
            })
        });
        pending.collect()
    }
}

/// Every reference within a field's value, with its options.
pub fn references_in<'f, 'v>(field: &'f Field, value: &'v Value) -> Vec<(&'f ReferenceType, &'v Reference)> {
    let mut found = Vec::new();
    for item in value.items() {
        match (&field.kind, item) {
            (FieldType::Reference(kind), Value::Reference(reference)) => found.push((kind, reference)),
            (FieldType::Group { members, .. }, _) => {
                found.extend(
                    members.iter().flat_map(|member| references_in(member, item.member(&member.name))),
                );
            }
            _ => {}
        }
    }
    found
}

/// The value with each reference replaced, or dropped where `replace` gives none.
pub(crate) fn map_references<'f, E>(
    field: &'f Field,
    value: &Value,
    replace: &mut impl FnMut(&'f ReferenceType, &Reference) -> Result<Option<Reference>, E>,
) -> Result<Value, E> {
    Ok(match (&field.kind, value) {
        _ if !field.has_references() => value.clone(),
        (_, Value::List(items)) => Value::list(
            items.iter().map(|item| map_references(field, item, replace)).collect::<Result<_, E>>()?,
        ),
        (FieldType::Reference(kind), Value::Reference(reference)) => {
            replace(kind, reference)?.map_or(Value::Empty, Value::Reference)
        }
        (FieldType::Group { members, .. }, Value::Group(_)) => {
            let mapped = members.iter().map(|member| {
                Ok((member.name.clone(), map_references(member, value.member(&member.name), replace)?))
            });
            Value::group(mapped.collect::<Result<_, E>>()?)
        }
        _ => value.clone(),
    })
}

/// [`map_references`] for a replacement that reads nothing.
pub(crate) fn rewrite_references(
    field: &Field,
    value: &Value,
    mut replace: impl FnMut(&ReferenceType, &Reference) -> Option<Reference>,
) -> Value {
    let Ok(value) = map_references::<std::convert::Infallible>(field, value, &mut |kind, reference| {
        Ok(replace(kind, reference))
    });
    value
}

pub(crate) fn is_pending(reference: &Reference) -> bool {
    matches!(reference, Reference::Pending { .. })
}

pub(crate) fn has_pending(field: &Field, value: &Value) -> bool {
    field.has_references() && references_in(field, value).iter().any(|(_, reference)| is_pending(reference))
}

/// What each ID in a source's value names.
pub(crate) fn targets_in(model: &Model, field: &Field, speaker: SourceId, value: &Value) -> Vec<Target> {
    let target = |(kind, reference): (&ReferenceType, &Reference)| match reference {
        Reference::Foreign(id) => IdScheme::of(model, kind, speaker).target(id),
        Reference::Record(id) => Target::Record(*id),
        pending => Target::of_pending(model, kind, pending),
    };
    references_in(field, value).into_iter().map(target).collect()
}

/// What each reference in a record's field names.
pub(crate) fn targets_of(model: &Model, field: &Field, record: &Record) -> Vec<Target> {
    let slot = record.slots.get(field.id).filter(|_| field.has_references());
    slot.map(|slot| targets_in(model, field, slot.source, &slot.value)).unwrap_or_default()
}

/// Whether two of one source's values are the same, allowing for two spellings of one ID, and for an order that the
/// source does not keep.
pub(crate) fn same_value(model: &Model, field: &Field, speaker: SourceId, a: &Value, b: &Value) -> bool {
    let by_key = |value| {
        rewrite_references(field, value, |kind, reference| match reference {
            Reference::Foreign(id)
                if let Target::Link(link) = IdScheme::of(model, kind, speaker).target(id) =>
            {
                Some(Reference::Foreign(link.key))
            }
            other => Some(other.clone()),
        })
    };
    same_in(field, speaker, a, b) || field.has_references() && same_in(field, speaker, &by_key(a), &by_key(b))
}

impl Engine<'_> {
    /// The record that a target names, and whether it is live.
    pub(crate) fn locate(&mut self, target: &Target) -> Result<Option<(RecordId, bool)>, EngineError> {
        Ok(match target {
            Target::Link(key) => {
                let key = self
                    .successor_of(key)?
                    .map_or_else(|| key.clone(), |successor| EntityKey { key: successor.key, ..*key });
                match self.set.link(&key)? {
                    Some(link) => Some((link.record, link.live)),
                    None => self.former_record(&key)?.map(|record| (record.id, record.is_live())),
                }
            }
            Target::Record(id) => self.set.survivor(*id)?.map(|record| (record.id, record.is_live())),
            Target::Nothing => None,
        })
    }

    /// The record of an entity that was deleted with it, and that got a new ID when the record was restored.
    pub(crate) fn former_record(&mut self, key: &EntityKey) -> Result<Option<Arc<Record>>, EngineError> {
        let id = self.set.tombstone(key)?.and_then(|tombstone| tombstone.copy_of);
        id.map_or(Ok(None), |id| self.unpurged_survivor(id))
    }

    /// The entity that this one has been merged into by its source, after any further merges.
    pub(crate) fn successor_of(&mut self, key: &EntityKey) -> Result<Option<Identity>, EngineError> {
        let (mut key, mut successor) = (key.clone(), None);
        while self.set.link(&key)?.is_none()
            && let Some(next) = self.set.tombstone(&key)?.and_then(|tombstone| tombstone.merged_into)
        {
            key.key = successor.insert(next).key.clone();
        }
        Ok(successor)
    }

    /// A reference that waits for this ID, or for the entity that it has been merged into.
    fn pending_on(&mut self, target: &Target, source: SourceId, id: &Text) -> Result<Reference, EngineError> {
        let successor = if let Target::Link(key) = target { self.successor_of(key)? } else { None };
        Ok(Reference::Pending { source, id: successor.map_or_else(|| id.clone(), |successor| successor.id) })
    }

    pub(crate) fn prefetch_targets(&mut self, targets: Vec<Target>) -> Result<(), EngineError> {
        self.set.prefetch_records(targets.iter().filter_map(|target| match target {
            Target::Record(id) => Some(*id),
            _ => None,
        }))?;
        let mut keys: Vec<_> = targets.into_iter().filter_map(Target::into_link).collect();
        self.set.prefetch_links(keys.iter().cloned())?;
        keys.retain(|key| self.set.known_link(key).is_none());
        self.set.prefetch_tombstones(keys)
    }

    /// Turns a source's value into the record's terms. `found` is given each target, with the record that it names
    /// and whether that is live, and says which record to use. Where it gives none, the reference is pending.
    pub(crate) fn resolve(
        &mut self,
        field: &Field,
        speaker: SourceId,
        value: &Value,
        found: &impl Fn(&Target, Option<(RecordId, bool)>) -> Option<RecordId>,
    ) -> Result<Value, EngineError> {
        map_references(field, value, &mut |kind, reference| {
            let Reference::Foreign(id) = reference else { return Ok(Some(reference.clone())) };
            let id_scheme = IdScheme::of(self.model, kind, speaker);
            let target = id_scheme.target(id);
            let source = if let IdScheme::LinksOf(_, id_source) = id_scheme { id_source.id } else { speaker };
            Ok(Some(match found(&target, self.locate(&target)?) {
                Some(record) => Reference::Record(record),
                None => self.pending_on(&target, source, id)?,
            }))
        })
    }

    /// [`Self::resolve`] for all that an entity says of a field, laid over `base`.
    pub(crate) fn resolve_given(
        &mut self,
        field: &Field,
        speaker: SourceId,
        given: &FieldUpdate,
        base: &Value,
        found: &impl Fn(&Target, Option<(RecordId, bool)>) -> Option<RecordId>,
    ) -> Result<Value, EngineError> {
        match given {
            FieldUpdate::Whole(value) => self.resolve(field, speaker, value, found),
            FieldUpdate::Patch(patch) => {
                let changes = patch.changes.iter().map(|change| match change {
                    ItemChange::Upsert(item) => {
                        self.resolve(field, speaker, item, found).map(ItemChange::Upsert)
                    }
                    ItemChange::Delete(item) => {
                        self.resolve(field, speaker, item, found).map(ItemChange::Delete)
                    }
                });
                Ok(Patch { key: patch.key.clone(), changes: changes.collect::<Result<_, _>>()? }.apply(base))
            }
            FieldUpdate::Members(given) => {
                let known = given.iter().filter_map(|(name, one)| Some((field.member(name)?, one)));
                let members = known.map(|(member, one)| {
                    let value = self.resolve_given(member, speaker, one, base.member(&member.name), found)?;
                    Ok((member.name.clone(), value))
                });
                Ok(base.with_members(members.collect::<Result<_, EngineError>>()?))
            }
        }
    }

    /// A record's value with each pending reference resolved where it now can be, and each
    /// reference to a merged record pointed at the survivor.
    pub(crate) fn repoint(&mut self, field: &Field, value: &Value) -> Result<Value, EngineError> {
        map_references(field, value, &mut |kind, reference| {
            Ok(Some(match reference {
                Reference::Record(id) => {
                    Reference::Record(self.set.survivor(*id)?.map_or(*id, |record| record.id))
                }
                Reference::Pending { source, id } => {
                    let target = Target::of_pending(self.model, kind, reference);
                    match only_live(&target, self.locate(&target)?) {
                        Some(record) => Reference::Record(record),
                        None => self.pending_on(&target, *source, id)?,
                    }
                }
                Reference::Foreign(_) => reference.clone(),
            }))
        })
    }

    /// A record's value without its references to end-dated records.
    pub(crate) fn without_end_dated(&mut self, field: &Field, value: &Value) -> Result<Value, EngineError> {
        map_references(field, value, &mut |_, reference| {
            let ended = match reference {
                Reference::Record(id) => self.set.survivor(*id)?.is_some_and(|record| !record.is_live()),
                _ => false,
            };
            Ok((!ended).then(|| reference.clone()))
        })
    }
}

/// The usual `found` for [`Engine::resolve`]: a reference to an end-dated record stays pending.
pub(crate) fn only_live(_: &Target, located: Option<(RecordId, bool)>) -> Option<RecordId> {
    located.and_then(|(record, live)| live.then_some(record))
}

/// The `found` for working out what a source's value means, where an end-dated record counts too.
pub(crate) fn live_or_not(_: &Target, located: Option<(RecordId, bool)>) -> Option<RecordId> {
    located.map(|(record, _)| record)
}
