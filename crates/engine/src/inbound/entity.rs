//! Parses and validates an entity against the model. This needs no facts, so it can run ahead of the engine, on
//! other threads.

use crosstie_model::{
    Domain, EntityOp, Field, FieldId, FieldUpdate, Fields, Invalid, Moment, Raw, RawEntity, RecordId, Source,
    Text, Value, nearest,
};

use super::identity::LoadStart;
use crate::{
    Cause, Clock, Digest, Identity, Nuance, Problem, Via,
    lists::sort_for,
    quality::{Cleaning, Scope, clean},
};

#[derive(Clone, Debug)]
pub struct Entity {
    pub(crate) raw: RawEntity,
    pub(crate) identity: Option<Identity>,
    pub(crate) intent: Intent,
    pub(crate) admission: Admission,
    /// The record that the source says this is.
    pub(crate) record: Option<Text>,
    /// The source's own time of change.
    pub(crate) at: Option<Moment>,
    /// For a delete, the entity that its source merged it into.
    pub(crate) merged_into: Option<Identity>,
    /// Set where a hub flow sent it.
    pub(crate) via: Option<Via>,
    /// The records whose row this may be, if its key has been edited.
    pub(crate) may_be: Vec<RecordId>,
    /// Set if it was held back until the end of its load.
    pub(crate) held_since: Option<LoadStart>,
    /// The fields that are valid, as the quality rules leave them.
    pub(crate) fields: Fields<FieldUpdate>,
    /// In `fields`, the lists whose order the source does not keep are sorted. These are they as they were sent.
    pub(crate) unsorted: Fields,
    /// The fields in which a flow has found a code that it does not know, each with that code.
    pub(crate) unknown_codes: Fields<Text>,
    pub(crate) cleanings: Vec<Cleaning>,
    /// Any problem with the ID comes first. The others are in the order in which they were found.
    pub(crate) problems: Vec<Problem>,
    pub(crate) digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    Upsert,
    /// An upsert that skips the match rules.
    Create,
    Delete,
    /// Its record was purged, and it is there only to keep the batch's positions as they were.
    Purged,
}

/// Whether an upsert that has no link may make a record. Only a subscription can ask for anything but `Always`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Admission {
    Always,
    IfMatched,
    IfMatchApproved,
}

impl Entity {
    pub fn read(domain: &Domain, source: &Source, raw: RawEntity) -> Self {
        let mut entity = Self {
            digest: Digest::of(&raw),
            raw: RawEntity::default(),
            identity: None,
            intent: Intent::Upsert,
            admission: Admission::Always,
            record: None,
            at: None,
            merged_into: None,
            via: None,
            may_be: Vec::new(),
            held_since: None,
            fields: Fields::default(),
            unsorted: Fields::default(),
            unknown_codes: Fields::default(),
            cleanings: Vec::new(),
            problems: Vec::new(),
        };
        match identify(source, &raw) {
            Ok(identity) => entity.identity = Some(identity),
            Err(problem) => entity.problems.push(problem),
        }
        let (directives, fields): (Vec<_>, Vec<_>) =
            raw.0.iter().filter(|(name, _)| name.as_str() != "id").partition(|(name, _)| is_directive(name));
        for (name, value) in directives.into_iter().filter(|(_, value)| !value.is_blank()) {
            if let Err(remedy) = entity.read_directive(source, name, value) {
                let message = format!("`{name}` is {}. {remedy}", shown(value));
                entity.problems.push(Problem::in_field(Cause::InvalidValue, name, message));
            }
        }
        if let Some(successor) = &entity.merged_into
            && (entity.intent != Intent::Delete
                || entity.identity.as_ref().is_some_and(|own| own.key == successor.key))
        {
            let message = "`_merged_into` goes with `_op: delete`, and names the other entity. Correct it.";
            entity.problems.push(Problem::in_field(Cause::InvalidValue, "_merged_into", message.into()));
        }
        if entity.intent != Intent::Delete {
            entity.read_fields(domain, source, &fields);
            let (cleanings, problem) = clean(domain, &mut entity.fields, Scope::All);
            entity.cleanings = cleanings;
            entity.problems.extend(problem);
        }
        Self { raw, ..entity }
    }

    /// Reads the entity again, under a model that has changed since.
    pub fn reread(self, domain: &Domain, source: &Source) -> Self {
        Self { held_since: self.held_since, ..Self::read(domain, source, self.raw) }
    }

    /// What replaces an entity in a stored batch when its record is purged. It keeps only the ID, and a delete
    /// stays a delete.
    pub fn purged(domain: &Domain, source: &Source, raw: &RawEntity) -> RawEntity {
        let is_delete = Self::read(domain, source, raw.clone()).intent == Intent::Delete;
        let mut left = RawEntity(Vec::from_iter(raw.get("id").map(|id| ("id".into(), id.clone()))));
        left.set_op(if is_delete { EntityOp::Delete } else { EntityOp::Purged });
        left
    }

    pub(crate) fn cleaning(&self, field: FieldId) -> Option<&Cleaning> {
        self.cleanings.iter().find(|cleaning| cleaning.field == field)
    }

    pub fn raw(&self) -> &RawEntity {
        &self.raw
    }

    pub fn into_raw(self) -> RawEntity {
        self.raw
    }

    fn read_directive(&mut self, source: &Source, name: &str, value: &Raw) -> Result<(), &'static str> {
        let text = value.as_id().unwrap_or_default();
        match name {
            "_op" => match EntityOp::parse(text) {
                Some(EntityOp::Upsert) => self.intent = Intent::Upsert,
                Some(EntityOp::Create) => self.intent = Intent::Create,
                Some(EntityOp::Delete) => self.intent = Intent::Delete,
                Some(EntityOp::Purged) => self.intent = Intent::Purged,
                Some(EntityOp::Match) if source.is_subscription => self.admission = Admission::IfMatched,
                Some(EntityOp::Review) if source.is_subscription => {
                    self.admission = Admission::IfMatchApproved
                }
                Some(EntityOp::Match | EntityOp::Review) | None => {
                    return Err("Send upsert, create or delete.");
                }
            },
            "_at" => {
                let remedy = "Send an RFC 3339 time with its zone, such as 2024-05-01T10:00:00Z.";
                self.at = Some(text.parse().map_err(|_| remedy)?);
            }
            Via::DIRECTIVE => {
                self.via = Some(Via::named(text).ok_or("Leave it out: it is for the hub's own flows.")?)
            }
            RawEntity::SET_ASIDE => {}
            RawEntity::MAY_BE => {
                let records = if let Raw::List(ids) = value { &ids[..] } else { std::slice::from_ref(value) };
                let records: Option<_> = records.iter().map(|id| id.as_id()?.parse().ok()).collect();
                self.may_be = records.ok_or("Leave it out: it is for the hub's own flows.")?;
            }
            "_record" => {
                self.record = Some(value.as_id().ok_or("Send a record ID that the hub gave out.")?.into())
            }
            _ => {
                let key = value.as_id().and_then(|id| source.key_of(id).ok());
                let key = key.ok_or("Send the source's ID of the entity that it was merged into.")?;
                self.merged_into = Some(Identity { id: text.into(), key });
            }
        }
        Ok(())
    }

    fn read_fields(&mut self, domain: &Domain, source: &Source, raw: &[&(Text, Raw)]) {
        let mut fields = Vec::with_capacity(raw.len());
        // Fields usually come in the model's order, so each search starts where the last one ended.
        let mut from = 0;
        for (name, value) in raw {
            let mut indexes = (from..domain.fields.len()).chain(0..from);
            let Some(index) = indexes.find(|&index| domain.fields[index].name == *name) else {
                if !source.ignore_unknown.contains(name) {
                    self.problems.push(unknown_field(domain, name, value));
                }
                continue;
            };
            from = index + 1;
            let field = &domain.fields[index];
            if source.ignore.contains(&field.id) {
                continue;
            }
            if let Some(code) = value.as_unknown_code().filter(|_| self.via.is_some()) {
                self.unknown_codes.set(field.id, code.clone());
                continue;
            }
            match field.parse(value, &source.locale) {
                Ok(FieldUpdate::Whole(mut list)) if field.is_unordered_in(source.id) => {
                    self.unsorted.set(field.id, list.clone());
                    sort_for(field, source.id, &mut list);
                    fields.push((field.id, FieldUpdate::Whole(list)));
                }
                Ok(given) => fields.push((field.id, given)),
                Err(invalid) => self.problems.push(invalid_field(field, invalid)),
            }
        }
        self.fields = fields.into_iter().collect();
    }

    /// The domain's fields that the entity carries, valid or not.
    pub(crate) fn carried<'m>(&self, domain: &'m Domain) -> impl Iterator<Item = &'m Field> {
        domain
            .fields
            .iter()
            .filter(|field| self.fields.contains(field.id) || self.has_problem_in(&field.name))
    }

    /// Whether it carries the field, and leaves this value as it is.
    pub(crate) fn keeps(&self, field: FieldId, held: &Value) -> bool {
        self.fields.get(field).is_some_and(|given| given.over(held) == *held)
    }

    pub(crate) fn has_problem_in(&self, name: &str) -> bool {
        // A value that fails a quality rule is still one that its field can hold.
        self.problems
            .iter()
            .any(|problem| problem.field.as_deref() == Some(name) && problem.cause != Cause::QualityRule)
    }

    /// What the entity tells of its source's clock.
    pub(crate) fn clock(&self, domain: &Domain) -> Clock {
        match (self.at, self.intent) {
            (None, _) => Clock::default(),
            (deleted, Intent::Delete) => Clock { deleted, ..Clock::default() },
            (Some(at), _) => Clock {
                fields: self.carried(domain).map(|field| (field.id, at)).collect(),
                upserted: Some(at),
                deleted: None,
            },
        }
    }
}

pub(crate) fn is_directive(name: &str) -> bool {
    matches!(
        name,
        "_op"
            | "_at"
            | "_record"
            | "_merged_into"
            | Via::DIRECTIVE
            | RawEntity::SET_ASIDE
            | RawEntity::MAY_BE
    )
}

fn identify(source: &Source, raw: &RawEntity) -> Result<Identity, Problem> {
    let Some(id) = raw.id() else {
        let message = match raw.get("id").filter(|id| !id.is_blank()) {
            Some(other) => {
                format!("`id` is {}. Send the source's own ID, as text or a number.", shown(other))
            }
            None => "The entity has no `id`. Send the source's own ID for it.".into(),
        };
        return Err(Problem::in_field(Cause::MissingId, "id", message));
    };
    let key = source.key_of(id).map_err(|error| {
        let message = format!("The `id_key` of {} fails on the ID {id:?}: {error}", source.name);
        Problem::in_field(Cause::InvalidValue, "id", message)
    })?;
    // A flow writes the ID back, and its system may need the padding.
    let id = match raw.get("id") {
        Some(Raw::Text(padded)) if raw.get(Via::DIRECTIVE).is_some() => padded.clone(),
        _ => id.into(),
    };
    Ok(Identity { id, key })
}

fn unknown_field(domain: &Domain, name: &str, value: &Raw) -> Problem {
    let remedy = match nearest(name, domain.fields.iter().map(|field| field.name.as_str())) {
        Some(known) => format!("Did you mean `{known}`?"),
        None => "Add it to the model, or list it under the source's `ignore`.".into(),
    };
    let message = format!(
        "{} has no field {}, which was sent as {}. {remedy}",
        domain.name,
        shown_text(name),
        shown(value)
    );
    Problem::in_field(Cause::UnknownField, name, message)
}

pub(crate) fn invalid_field(field: &Field, invalid: Invalid) -> Problem {
    let (cause, nuance) = match invalid {
        Invalid::UnknownMember(_) => (Cause::UnknownField, None),
        Invalid::Value(_) => (Cause::InvalidValue, None),
        Invalid::RequiredMember(_) => (Cause::RequiredField, None),
        Invalid::MissingKey(_) => (Cause::InvalidValue, Some(Nuance::MissingKey)),
        Invalid::RepeatedKey(_) => (Cause::InvalidValue, Some(Nuance::RepeatedKey)),
    };
    Problem { nuance, ..Problem::in_field(cause, &field.name, invalid.into_message()) }
}

/// What a source holds in a field, for its view. An invalid value is kept as text. All that matters is that it
/// differs from every value that the record can have.
pub(crate) fn as_held(field: &Field, source: &Source, raw: &Raw) -> Value {
    match field.parse(raw, &source.locale) {
        Ok(given) => {
            let mut held = given.over(&Value::Empty);
            sort_for(field, source.id, &mut held);
            held
        }
        Err(_) => Value::Text(raw.as_id().map_or_else(|| raw.to_json().to_string().into(), Text::from)),
    }
}

pub(crate) const MAX_SHOWN_CHARACTERS: usize = 80;

/// A value for a message: as JSON, and no longer than a line.
fn shown(value: &Raw) -> String {
    let json = value.to_json().to_string();
    json.char_indices()
        .nth(MAX_SHOWN_CHARACTERS)
        .map_or_else(|| json.clone(), |(end, _)| format!("{}…", &json[..end]))
}

pub(crate) fn shown_text(text: &str) -> String {
    shown(&Raw::Text(text.into()))
}
