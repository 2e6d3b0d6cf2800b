//! A steward's own values: edits, and the losing value of a conflict put back.

use crosstie_model::{
    Domain, Field, FieldUpdate, Fields, Locale, Raw, RawEntity, RecordId, Reference, SourceId, Value, nearest,
};

use super::{ActionBlocked, ActionError, ActionResult, InvalidAction, QuotedText};
use crate::{
    Cause, Conflict, ConflictCause, Engine, Life, Problem, Record, Slot,
    inbound::{invalid_field, lacks_required},
    quality::{Scope, clean},
    references::{only_live, references_in, rewrite_references},
    survivorship,
};

impl From<Problem> for ActionError {
    fn from(problem: Problem) -> Self {
        let Problem { cause, field, message, .. } = problem;
        let message = message.to_string();
        Self::Invalid(match cause {
            Cause::RequiredField => InvalidAction::RequiredValue { field, message },
            _ => InvalidAction::InvalidValue { field, message },
        })
    }
}

impl Engine<'_> {
    /// Sets the fields that are named, and leaves the others alone. A reference is given as a record's ID, either
    /// bare or as `{"record": ID}`.
    pub fn edit(&mut self, id: RecordId, edits: &RawEntity) -> ActionResult {
        let (domain, mut record) = (self.domain(id.domain())?, Record::clone(&*self.live_record(id)?));
        let mut fields: Fields<FieldUpdate> =
            record.values().map(|(id, value)| (id, FieldUpdate::Whole(value.clone()))).collect();
        let mut edited = Vec::new();
        for (name, raw) in &edits.0 {
            let field = domain.field_named(name).ok_or_else(|| no_such_field(domain, name))?;
            let given = field.parse(&bare_references(field, raw), &Locale::default());
            let given = given.map_err(|invalid| invalid_field(field, invalid))?;
            let value =
                self.resolve_given(field, SourceId::STEWARD, &given, record.value(field.id), &only_live)?;
            fields.set(field.id, FieldUpdate::Whole(value));
            edited.push(field.id);
        }
        let (cleanings, problem) = clean(domain, &mut fields, Scope::Touching(edited.clone()));
        problem.map_or(Ok(()), |problem| Err(ActionError::BreaksRule(problem.into())))?;
        edited.extend(cleanings.iter().map(|cleaning| cleaning.field));
        for field in domain.fields.iter().filter(|field| edited.contains(&field.id)) {
            let value = fields.get(field.id).map(|given| given.over(&Value::Empty)).unwrap_or_default();
            let value = self.resolve(field, SourceId::STEWARD, &value, &only_live)?;
            let value = keeping_pending(field, &value, record.value(field.id));
            check_targets(field, &value)?;
            record.set_for_steward(field, value);
        }
        self.save_edited(domain, record)
    }

    /// Gives the record the value that lost a conflict, provided that it still has the one that won. If the value
    /// lost to a delete, the record is restored too.
    pub fn put_back(&mut self, conflict: &Conflict) -> ActionResult {
        let domain = self.domain(conflict.record.domain())?;
        let id = self.set.survivor(conflict.record)?.map_or(conflict.record, |record| record.id);
        let mut kept = conflict.kept.value.clone();
        if conflict.cause == Some(ConflictCause::Deleted) {
            let record = self.set.record(id)?;
            let versions = self.set.stored_versions(id)?.into_iter().chain([record.present_version()]);
            let ended = versions.rev().find(|version| version.life == Life::EndDated);
            kept = ended.map_or(kept, |version| version.fields.value(conflict.field).clone());
            if record.life == Life::EndDated {
                self.restore(id)?;
            }
        }
        let mut record = Record::clone(&*self.live_record(id)?);
        let field = domain.field(conflict.field).ok_or(ActionBlocked::FieldRemoved)?;
        if self.repoint(field, &kept)? != self.repoint(field, record.value(field.id))? {
            let by = record.slots.get(field.id).map_or("a split", |slot| self.model.source_name(slot.source));
            let (field, changed_by) = (field.name.clone(), by.into());
            return Err(ActionBlocked::FieldChanged { record: id, field, changed_by }.into());
        }
        // What lost may have been invalid all along, or the model may have changed.
        let (value, is_lossy) = field.convert(field, &self.repoint(field, &conflict.replaced.value)?);
        let mut is_gone = false;
        for (_, reference) in references_in(field, &value) {
            if let Reference::Record(target) = reference {
                is_gone |= self.unpurged_survivor(*target)?.is_none();
            }
        }
        if is_lossy || is_gone {
            return Err(ActionBlocked::ValueNoLongerFits { field: field.name.clone() }.into());
        }
        record.set_for_steward(field, value);
        self.save_edited(domain, record)?;
        self.dismiss(conflict)
    }

    /// Takes the conflict off the list, and leaves the record as it is.
    pub fn dismiss(&mut self, conflict: &Conflict) -> ActionResult {
        self.withdraw_conflict(conflict.id);
        let Some(record) = self.set.survivor(conflict.record)? else { return Ok(()) };
        self.set.update_unindexed(record.id, |record| record.forget_conflict(conflict.id));
        Ok(())
    }

    fn save_edited(&mut self, domain: &Domain, record: Record) -> ActionResult {
        let was_whole = lacks_required(domain, &*self.set.record(record.id)?).is_none();
        lacks_required(domain, &record).filter(|_| was_whole).map_or(Ok(()), Err)?;
        Ok(self.save_for_steward(record)?)
    }
}

impl Record {
    fn set_for_steward(&mut self, field: &Field, value: Value) {
        let source = SourceId::STEWARD;
        if value != *self.value(field.id) {
            let agreement = Vec::from_iter(survivorship::keeps_agreement(field, &value).then_some(source));
            self.slots.set(field.id, Slot { value, source, transaction: None, agreement });
        }
    }
}

pub(crate) fn no_such_field(domain: &Domain, name: &str) -> ActionError {
    let suggestion = nearest(name, domain.fields.iter().map(|field| field.name.as_str())).map(Into::into);
    InvalidAction::NoSuchField { domain: domain.name.clone(), field: QuotedText::new(name), suggestion }
        .into()
}

/// Keeps each reference that was already pending as it was. A steward may not add a pending one, so without this a
/// list that has one could not be edited at all.
fn keeping_pending(field: &Field, edited: &Value, before: &Value) -> Value {
    let held = references_in(field, before);
    let id_of = |reference: &Reference| match reference {
        Reference::Pending { id, .. } => Some(id.clone()),
        _ => None,
    };
    rewrite_references(field, edited, |kind, typed| {
        let same =
            held.iter().find(|(of, old)| *of == kind && id_of(old).is_some() && id_of(old) == id_of(typed));
        Some(same.map_or(typed, |(_, old)| old).clone())
    })
}

/// Refuses an ID that names no live record. A source's reference may wait for its target to arrive, but a steward's
/// may not.
fn check_targets(field: &Field, value: &Value) -> ActionResult {
    let unknown = references_in(field, value).into_iter().find_map(|(kind, reference)| match reference {
        Reference::Pending { source: SourceId::STEWARD, id } => Some((kind.to.clone(), QuotedText::new(id))),
        _ => None,
    });
    unknown.map_or(Ok(()), |(target_domain, id)| {
        Err(InvalidAction::UnknownTarget { field: field.name.clone(), id, target_domain }.into())
    })
}

/// `{"record": ID}` becomes the ID, wherever the field has a reference.
fn bare_references(field: &Field, raw: &Raw) -> Raw {
    match raw {
        _ if !field.has_references() => raw.clone(),
        Raw::List(items) => Raw::List(items.iter().map(|item| bare_references(field, item)).collect()),
        Raw::Object(members) => match &members[..] {
            [(name, id)] if field.members().is_empty() && name.as_str() == "record" => id.clone(),
            _ => Raw::Object(
                (members.iter())
                    .map(|(name, value)| {
                        (
                            name.clone(),
                            field.member(name).map_or(value.clone(), |member| bare_references(member, value)),
                        )
                    })
                    .collect(),
            ),
        },
        _ => raw.clone(),
    }
}
