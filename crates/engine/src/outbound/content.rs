//! What a request says: the record's values in the destination's terms, compared with its view.

use std::borrow::Cow;

use crosstie_model::{
    Channel, ChannelFormat, Domain, Field, FieldId, FieldType, Fields, Reference, ReferenceType, SourceId,
    Text, Value,
};

use crate::{
    Engine, EngineError, Instruction, Op, Record, Replica, ReplicaState,
    lists::same_in,
    references::{
        IdScheme, Target, forgotten_reference, map_references, references_in, rewrite_references, same_value,
    },
};

/// One replica of one record, on its channel.
#[derive(Clone, Copy)]
pub(super) struct ChannelReplica<'d> {
    pub domain: &'d Domain,
    pub channel: &'d Channel,
    pub record: &'d Record,
    pub replica: &'d Replica,
}

/// An enforced reference that the destination has no ID for.
pub(super) struct Blocker {
    pub field: FieldId,
    pub required: bool,
    /// Its target has been deleted, so no ID is on its way.
    pub is_deleted: bool,
    pub reference: Reference,
}

#[derive(Default)]
pub(super) struct ViewDifference {
    /// Whether the destination lacks something that it could be sent.
    pub differs: bool,
    pub blockers: Vec<Blocker>,
}

/// One field's value as a destination would hold it.
struct Translation {
    /// None where the field is left out.
    value: Option<Value>,
    differs: bool,
    blockers: Vec<Blocker>,
}

impl<'d> ChannelReplica<'d> {
    /// The fields that the channel carries. Those with a quarantined edit or an unknown code are left out, since a
    /// write would overwrite that, and so are disputed ones, since a write would not hold.
    fn fields(self) -> impl Iterator<Item = &'d Field> {
        let waiting = self.replica.quarantined_edits();
        let is_left_alone = move |field| {
            waiting.is_some_and(|waiting| waiting.news.contains(field))
                || self.replica.dispute(field).is_some()
                || self.replica.link().is_some_and(|link| link.has_unknown_code.contains(&field))
        };
        // A deleted entity has no values to protect, so its restore carries those fields too.
        self.domain.fields.iter().filter(move |field| {
            !self.channel.exclude.contains(&field.id)
                && (self.replica.is_deleted() || !is_left_alone(field.id))
        })
    }

    /// The record's value, as far as the destination can store it.
    fn golden(self, field: &Field) -> Cow<'d, Value> {
        field.shown_in(self.replica.source, self.record.value(field.id))
    }

    pub fn is_resent(self) -> bool {
        match self.replica.outbox.instruction {
            Some(Instruction::ResendIfChanged(version)) => version != self.record.version,
            other => matches!(other, Some(Instruction::Resend | Instruction::ResendNext)),
        }
    }

    fn is_waived(self, field: FieldId) -> bool {
        self.replica
            .outbox
            .waivers
            .iter()
            .any(|waiver| waiver.field == field && waiver.value == *self.record.value(field))
    }
}

pub(super) fn is_enforced(field: &Field) -> bool {
    match &field.kind {
        FieldType::Reference(kind) => kind.enforce_outgoing,
        FieldType::Group { members, .. } => members.iter().any(is_enforced),
        _ => false,
    }
}

impl Engine<'_> {
    pub(super) fn compare(&mut self, to: ChannelReplica, op: Op) -> Result<ViewDifference, EngineError> {
        let mut difference = ViewDifference::default();
        for field in to.fields() {
            if !field.has_references() {
                let (held, golden) = (to.replica.view().value(field.id), &*to.golden(field));
                difference.differs |= op == Op::Update && !same_in(field, to.replica.source, held, golden);
            } else if op == Op::Update || is_enforced(field) {
                let (held, golden) = (to.replica.view().value(field.id), &*to.golden(field));
                if op != Op::Restore && self.holds_by_known_links(field, to.replica.source, held, golden) {
                    continue;
                }
                let translation = self.translate(to, field, op)?;
                difference.differs |= translation.differs;
                difference.blockers.extend(translation.blockers);
            }
        }
        Ok(difference)
    }

    /// The fields that a request carries. A field that is to be cleared is there, with an empty value.
    pub(super) fn compose(&mut self, to: ChannelReplica, op: Op) -> Result<Fields, EngineError> {
        let resend = to.is_resent();
        let whole = op.makes_entity() || to.channel.format == ChannelFormat::Full;
        // A resend clears a mirror's fields too. It does not clear those of a contributing source, which may hold a
        // value that the hub has yet to read.
        let whole = whole || resend && to.replica.is_mirror();
        let (mut fields, mut without_codes, mut has_work) =
            (Vec::new(), Vec::new(), op != Op::Update || resend);
        for field in to.fields().filter(|_| op != Op::Delete) {
            let Translation { value, differs, .. } = self.translate(to, field, op)?;
            let fits = field.fits_in(to.replica.source, to.record.value(field.id));
            has_work |= fits && differs;
            if fits { &mut fields } else { &mut without_codes }.extend(
                value
                    .filter(|value| whole || differs || resend && !value.is_empty())
                    .map(|value| (field.id, value)),
            );
        }
        // A value that the destination has no code for makes its request fail. So it waits until the others have gone.
        fields.extend(without_codes.into_iter().filter(|_| !has_work));
        Ok(fields.into_iter().collect())
    }

    /// Whether the links that are already in memory show that the view names just what the record refers to. If so,
    /// the targets need not be read, which a bulk load would otherwise do for each row.
    pub(super) fn holds_by_known_links(
        &self,
        field: &Field,
        source: SourceId,
        held: &Value,
        golden: &Value,
    ) -> bool {
        let mut evident = true;
        let resolved = rewrite_references(field, held, |kind, reference| {
            let link = match reference {
                Reference::Foreign(id) => IdScheme::of(self.model, kind, source).target(id).into_link(),
                _ => None,
            };
            let link = link.and_then(|key| self.set.known_link(&key)).filter(|link| link.live);
            evident &= link.is_some();
            link.map(|link| Reference::Record(link.record))
        });
        evident && same_in(field, source, &resolved, golden)
    }

    fn translate(&mut self, to: ChannelReplica, field: &Field, op: Op) -> Result<Translation, EngineError> {
        let (source, golden, held) =
            (to.replica.source, &*to.golden(field), to.replica.view().value(field.id));
        if !field.has_references() {
            return Ok(Translation {
                value: Some(golden.clone()),
                differs: !same_in(field, source, golden, held),
                blockers: Vec::new(),
            });
        }
        let held_ids = held_ids(self, field, source, held);
        let (mut complete, mut blockers, mut ended) = (true, Vec::new(), None::<Vec<Target>>);
        let value = map_references(field, golden, &mut |kind, reference| {
            let name = self.destination_id(source, kind, reference, &held_ids)?;
            let is_deleted = matches!(name, DestinationId::EndDated(_));
            let blocks = match name {
                DestinationId::Known(id) => return Ok(Some(Reference::Foreign(id))),
                DestinationId::Unknown => {
                    complete = false;
                    kind.enforce_outgoing
                }
                // Leaving the reference out would delete or empty a child row, such as a line of an archived product.
                DestinationId::EndDated(names)
                    if op == Op::Update
                        && field.is_unordered_in(source)
                        && let Some((_, id)) = held_ids.iter().find(|(held, _)| names.contains(held)) =>
                {
                    let is_dropped = self.is_dropped_by_deleter(to, field, reference)?;
                    return Ok((!is_dropped).then(|| Reference::Foreign(id.clone())));
                }
                DestinationId::EndDated(names) => {
                    ended.get_or_insert_default().extend(names);
                    op.makes_entity()
                        && (kind.required
                            || kind.enforce_outgoing && !self.has_dropped_parent(to, field, reference)?)
                }
            };
            if blocks && !to.is_waived(field.id) {
                blockers.push(Blocker {
                    field: field.id,
                    required: kind.required,
                    is_deleted,
                    reference: reference.clone(),
                });
            }
            Ok::<_, EngineError>(None)
        })?;
        let Some(ended) = ended.filter(|_| complete) else {
            let differs = complete && !same_value(self.model, field, source, &value, held);
            return Ok(Translation { value: complete.then_some(value), differs, blockers });
        };
        // A reference to an end-dated record is not sent, and nor is its removal. So it is left out of both sides
        // of the comparison.
        let held = rewrite_references(field, held, |kind, reference| match reference {
            Reference::Foreign(id) if ended.contains(&IdScheme::of(self.model, kind, source).target(id)) => {
                None
            }
            other => Some(other.clone()),
        });
        let is_single = !field.list && matches!(field.kind, FieldType::Reference(_));
        // If the mirror never had the target, it gets no delete that would empty its reference, so the blank must
        // be sent.
        let is_dangling = !field.required && held == Value::Reference(forgotten_reference());
        let is_let_go = is_single && op == Op::Update && self.follows_dropped_parent(to, field)?;
        let differs =
            is_dangling || is_let_go || !is_single && !same_value(self.model, field, source, &value, &held);
        Ok(Translation { value: (differs || !value.is_empty()).then_some(value), differs, blockers })
    }

    /// The ID by which a destination knows what a reference points to.
    pub(super) fn destination_id(
        &mut self,
        destination: SourceId,
        kind: &ReferenceType,
        reference: &Reference,
        held: &[(Target, Text)],
    ) -> Result<DestinationId, EngineError> {
        let id_scheme = IdScheme::of(self.model, kind, destination);
        let held_as =
            |target: &Target| held.iter().find(|(known, _)| known == target).map(|(_, id)| id.clone());
        let id = match reference {
            Reference::Record(id) => *id,
            // A reference that arrived after its target was deleted stays pending. It is treated like any other
            // reference to an end-dated record.
            Reference::Pending { source, id } => {
                let target = Target::of_pending(self.model, kind, reference);
                match (self.locate(&target)?, &target) {
                    (Some((ended, false)), _) => ended,
                    (None, Target::Link(key)) if self.set.tombstone(key)?.is_some() => {
                        return Ok(DestinationId::EndDated(vec![target]));
                    }
                    (_, Target::Nothing) => {
                        let is_own = *source == destination && held.iter().any(|(_, held)| held == id);
                        return Ok(if is_own {
                            DestinationId::Known(id.clone())
                        } else {
                            DestinationId::Unknown
                        });
                    }
                    _ => return Ok(held_as(&target).map_or(DestinationId::Unknown, DestinationId::Known)),
                }
            }
            Reference::Foreign(_) => return Ok(DestinationId::Unknown),
        };
        let Some(target) = self.set.survivor(id)? else { return Ok(DestinationId::Unknown) };
        Ok(match id_scheme {
            IdScheme::LinksOf(_, id_source) => {
                // A restored record has no ID at a destination until that has taken the restore.
                let is_there = |replica: &&Replica| {
                    replica.source == id_source.id
                        && !(target.is_live() && id_source.id == destination && replica.may_lack_copy())
                };
                let links = || target.replicas.iter().filter(is_there).filter_map(Replica::link);
                let names = || links().map(|link| id_scheme.target(&link.identity.id));
                let oldest = || links().min_by_key(|link| link.since).map(|link| link.identity.id.clone());
                if target.is_live() {
                    names()
                        .find_map(|name| held_as(&name))
                        .or_else(oldest)
                        .map_or(DestinationId::Unknown, DestinationId::Known)
                } else {
                    DestinationId::EndDated(names().collect())
                }
            }
            _ if !target.is_live() => DestinationId::EndDated(vec![Target::Record(target.id)]),
            IdScheme::RecordIds(domain) => {
                let is_sent_creates =
                    domain.source(destination).and_then(|s| s.channel.as_ref()).is_some_and(|c| c.creates);
                let has_copy = target.replicas.iter().any(|r| {
                    r.source == destination && r.state() == ReplicaState::Mirrored && !r.may_lack_copy()
                });
                if has_copy || !is_sent_creates {
                    DestinationId::Known(target.id.to_string().into())
                } else {
                    DestinationId::Unknown
                }
            }
            IdScheme::Undefined => DestinationId::Unknown,
        })
    }
}

pub(super) enum DestinationId {
    Known(Text),
    Unknown,
    /// The target is end-dated. These are the IDs by which the destination may still refer to it.
    EndDated(Vec<Target>),
}

fn held_ids(engine: &Engine, field: &Field, source: SourceId, held: &Value) -> Vec<(Target, Text)> {
    let named = |(kind, reference): (&ReferenceType, &Reference)| match reference {
        Reference::Foreign(id) => Some((IdScheme::of(engine.model, kind, source).target(id), id.clone())),
        _ => None,
    };
    references_in(field, held).into_iter().filter_map(named).collect()
}
