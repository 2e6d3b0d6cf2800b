//! Reads the definitions of fields.

use super::{
    alias, named,
    reader::{Entry, Options, Reader, YamlValue, is_empty_or_false},
    vocabulary::{self, TypeName},
};
use crate::{
    Domain, DomainId, Field, FieldId, FieldType, Pattern, ReferenceType, Text, is_valid_field_name,
    is_valid_name,
    names::{nearest, quoted, shortened},
    numbering::Renumbering,
};

/// The fields of a domain or a group, for looking up the names that the rest of the file uses.
#[derive(Clone, Default)]
pub(super) struct DeclaredFields {
    pub fields: Vec<Field>,
    /// The names of fields that could not be read. Each has had its error already, so a rule that names one
    /// causes no second error.
    broken: Vec<String>,
}

impl DeclaredFields {
    pub fn of(domain: &Domain) -> Self {
        Self { fields: domain.fields.clone(), broken: Vec::new() }
    }

    pub fn add(&mut self, name: &str, field: Option<Field>) {
        match field {
            Some(field) => self.fields.push(field),
            None => self.broken.push(name.into()),
        }
    }

    pub fn named(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name.as_str() == name)
    }

    pub fn is_broken(&self, name: &str) -> bool {
        self.broken.iter().any(|broken| broken == name)
    }

    pub fn find(&self, reader: &mut Reader, name: &str, yaml: &YamlValue) -> Option<&Field> {
        let found = self.named(name);
        if found.is_some() || self.is_broken(name) {
            return found;
        }
        match name.split_once('.').filter(|(group, _)| self.named(group).is_some()) {
            Some((group, _)) => {
                reader.error(yaml, "only a whole field can be named here", format!("Use {}.", quoted(group)));
            }
            None => reader.unknown(yaml, "field", name, self.fields.iter().map(|field| field.name.as_str())),
        }
        None
    }
}

pub(super) fn check_name(reader: &mut Reader, entry: &Entry) {
    let name = quoted(entry.name);
    if entry.name == "id" {
        let remedy = "Every entity has its id already: remove this field, or rename it.";
        reader.error(&entry.key, format!("the name {name} is reserved"), remedy);
    } else if entry.name.starts_with('_') {
        reader.error(
            &entry.key,
            format!("the name {name} is reserved"),
            "Start it with a letter or a digit.",
        );
    } else if !is_valid_field_name(entry.name) {
        let remedy = "Use up to 128 letters, digits and _.";
        reader.error(&entry.key, format!("{name} is not a valid name for a field"), remedy);
    }
}

pub(super) fn read(reader: &mut Reader, numbers: &Renumbering, id: FieldId, entry: &Entry) -> Option<Field> {
    let yaml = &entry.value;
    let (type_yaml, options) = if yaml.node.scalar().is_some() && !yaml.node.is_null() {
        (yaml.clone(), Options::default())
    } else {
        let options = reader.options(yaml, &vocabulary::FIELD)?;
        (reader.need(&entry.key, &options, "type", "text")?.clone(), options)
    };
    let list = reader.flag(&options, "list").unwrap_or(false);
    let required = reader.flag(&options, "required").unwrap_or(false);
    let type_name = type_name(reader, &type_yaml)?;
    for (option, owner) in vocabulary::FIELD.keys.iter().filter_map(|key| Some((key.name, key.scope?.name))) {
        if let Some(misplaced) = options.entry(option).filter(|_| type_yaml.node.scalar() != Some(owner)) {
            let message = format!("\"{option}\" only applies to the type {owner}");
            reader.error(&misplaced.key, message, "Remove it, or change the type.");
        }
    }
    let kind = match type_name {
        TypeName::Text => FieldType::Text {
            max_length: options.get("max_length").and_then(|yaml| reader.count(yaml)),
            pattern: options.get("pattern").and_then(|yaml| pattern(reader, yaml)),
        },
        TypeName::Integer => FieldType::Integer,
        TypeName::Decimal => FieldType::Decimal,
        TypeName::Boolean => FieldType::Boolean,
        TypeName::Date => FieldType::Date,
        TypeName::DateTime => FieldType::DateTime,
        TypeName::Time => FieldType::Time,
        TypeName::Enum => {
            let values = reader.need(&entry.key, &options, "values", "[gold, silver]")?;
            FieldType::Enum { values: enum_values(reader, values) }
        }
        TypeName::Reference => {
            let enforce_incoming = reader.flag(&options, "enforce_incoming").unwrap_or(false);
            let enforce_outgoing = reader.flag(&options, "enforce_outgoing").unwrap_or(false) || required;
            let to = reader.need(&entry.key, &options, "to", "accounts")?;
            let (to, target) = target(reader, numbers, to, required || enforce_incoming)?;
            FieldType::Reference(ReferenceType { to, target, required, enforce_incoming, enforce_outgoing })
        }
        TypeName::Group => {
            let members = reader.need(&entry.key, &options, "fields", "{street: text}")?;
            let members = group_members(reader, numbers, id, members);
            let key =
                options.get("key").map(|yaml| item_key(reader, yaml, &members, list)).unwrap_or_default();
            if !members.broken.is_empty() {
                return None;
            }
            FieldType::Group { members: members.fields, key }
        }
    };
    let masked = reader.flag(&options, "masked").unwrap_or(false);
    let alias = alias::of_field(reader, &options).into();
    Some(Field { list, required, masked, alias, ..Field::plain(id, entry.name, kind) })
}

/// Makes the field `start` or `end` of a relationship.
pub(super) fn end(
    reader: &mut Reader,
    numbers: &Renumbering,
    id: FieldId,
    name: &str,
    to: &YamlValue,
) -> Option<Field> {
    let (to, target) = target(reader, numbers, to, true)?;
    let reference =
        ReferenceType { to, target, required: true, enforce_incoming: false, enforce_outgoing: true };
    Some(Field { required: true, ..Field::plain(id, name, FieldType::Reference(reference)) })
}

fn type_name(reader: &mut Reader, yaml: &YamlValue) -> Option<TypeName> {
    match vocabulary::TYPE_SYNONYMS.iter().find(|(theirs, _)| yaml.node.scalar() == Some(theirs)) {
        Some((theirs, ours)) => {
            reader.fail(yaml, format!("unknown type \"{theirs}\""), format!("Did you mean \"{ours}\"?"))
        }
        None => reader.word(yaml, "type", vocabulary::TYPES),
    }
}

fn pattern(reader: &mut Reader, yaml: &YamlValue) -> Option<Pattern> {
    match Pattern::new(reader.text(yaml)?) {
        Ok(pattern) => Some(pattern),
        Err(error) => {
            // The library's message shows the pattern over several lines, and ends with the reason.
            let report = error.to_string();
            let reason =
                report.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
            let message = format!("not a valid regular expression: {}", shortened(reason, 200));
            reader.fail(yaml, message, "Correct it. Look-around and backreferences are not available.")
        }
    }
}

fn enum_values(reader: &mut Reader, yaml: &YamlValue) -> Vec<Text> {
    if is_empty_or_false(yaml.node) {
        reader.error(yaml, "an enum needs a value", "List at least one.");
        return Vec::new();
    }
    let values = reader.texts(yaml).into_iter().filter_map(|(value, yaml)| match value {
        "" => reader.fail(
            &yaml,
            "a value cannot be blank",
            "Remove it: a field may be empty unless it is required.",
        ),
        value => Some(value.into()),
    });
    values.collect()
}

fn target(
    reader: &mut Reader,
    numbers: &Renumbering,
    yaml: &YamlValue,
    must_exist: bool,
) -> Option<(Text, Option<DomainId>)> {
    let name = reader.text(yaml)?;
    let target = numbers.domain(name);
    if target.is_none() {
        let unknown = format!("unknown domain {}", quoted(name));
        let near =
            nearest(name, numbers.domain_names()).map(|near| format!("Did you mean {}?", quoted(near)));
        let remedy = near.unwrap_or_else(|| "Add that domain.".into());
        if must_exist {
            reader.error(
                yaml,
                format!("{unknown}, which a required or enforce_incoming reference needs"),
                remedy,
            );
        } else if !is_valid_name(name) {
            reader.error(
                yaml,
                format!("{} is not a valid name for a domain", quoted(name)),
                "Name the domain that it refers to.",
            );
        } else {
            reader.warn(yaml, format!("{unknown}, so references to it stay pending"), remedy);
        }
    }
    Some((name.into(), target))
}

fn group_members(
    reader: &mut Reader,
    numbers: &Renumbering,
    id: FieldId,
    yaml: &YamlValue,
) -> DeclaredFields {
    let mut members = DeclaredFields::default();
    if is_empty_or_false(yaml.node) {
        reader.error(yaml, "a group needs a member", "Add one, like {street: text}.");
        return members;
    }
    for entry in named(reader, Some(yaml)) {
        // `id` is reserved at the top of an entity, but not within a group, where list items often use it as
        // their key.
        if entry.name != "id" {
            check_name(reader, &entry);
        }
        let member = read(reader, numbers, id, &entry);
        if member.as_ref().is_some_and(|member| member.masked) {
            reader.error(&entry.key, "a group is masked whole", "Put masked: true on the group instead.");
        }
        let keys = Reader::default().entries(&entry.value).unwrap_or_default();
        if let Some(prefer) = keys.iter().find(|key| key.name == "prefer") {
            reader.error(&prefer.key, "prefer is for a whole field", "Put it on the group instead.");
        }
        alias::check_element(reader, &members, member.as_ref(), &entry);
        members.add(entry.name, member);
    }
    members
}

fn item_key(reader: &mut Reader, yaml: &YamlValue, members: &DeclaredFields, list: bool) -> Vec<Text> {
    if !list {
        reader.error(yaml, "only a list has a key", "Add list: true, or remove the key.");
    }
    let names = reader.texts(yaml).into_iter().filter_map(|(name, yaml)| {
        let member = members.find(reader, name, &yaml)?;
        if member.list || matches!(member.kind, FieldType::Group { .. }) {
            return reader.fail(
                &yaml,
                "a list or a group cannot be part of a key",
                "Name a member that holds one value.",
            );
        }
        Some(member.name.clone())
    });
    names.collect()
}
