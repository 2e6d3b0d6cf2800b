//! Reads a hub flow's `fields`.

use serde_json::Value as Json;

use super::{
    children::{self, DeclaredRows},
    endpoint::{their_field, their_fields},
    values::json,
    vocabulary,
};
use crate::{
    Field, FieldType, Formula, Locale, Raw, Value,
    file::reader::{Entry, Options, Reader, YamlValue},
    flow::{Codes, Endpoint, FieldMapping, Path, ReferencePart, RowsMapping},
    names::quoted,
};

/// The key that stands for every field which is not listed.
const OTHERS: &str = "*";

/// Reads the mappings of a domain's fields, and the child rows that they name.
pub(super) fn read_all<'t>(
    reader: &mut Reader,
    yaml: Option<&YamlValue<'t>>,
    fields: &[Field],
    (with, is_read): (&Endpoint, bool),
) -> Option<(Vec<FieldMapping>, Vec<DeclaredRows<'t>>)> {
    let (is_nested, mut declared) = (with.connection.kind.has_nested_fields(), Vec::new());
    let mut mappings = each_field(
        reader,
        yaml,
        fields,
        &mut |reader, yaml, options, field| {
            let Some(rows) = options.get("rows") else {
                reader.forbid(options, &["fields"], "without rows");
                return column(reader, options, field, is_nested);
            };
            let columns = match field.members() {
                [] => {
                    reader.forbid(options, &["fields"], "for a field that is no group");
                    vec![column(reader, options, &Field { list: false, ..field.clone() }, is_nested)?]
                }
                members => {
                    reader.forbid(
                        options,
                        &["field", "in", "out", "values", "default"],
                        "for a group in rows",
                    );
                    each_field(
                        reader,
                        options.get("fields"),
                        members,
                        &mut |reader, _, options, member| {
                            reader.forbid(options, &["rows", "fields"], "within a child row");
                            column(reader, options, member, is_nested)
                        },
                        is_nested,
                    )?
                }
            };
            let is_written = |name| columns.iter().any(|one| one.field == name && !one.outbound.is_empty());
            if let Some(part) = field.key().iter().find(|&part| !is_written(part.clone())) {
                let message =
                    format!("{} is a part of the list's key, and no column is given for it", quoted(part));
                return reader.fail(yaml, message, format!("Add it under fields, like {part}: {part}."));
            }
            let is_partial = columns.len() < field.members().len()
                || !field.members().is_empty()
                    && columns.iter().flat_map(|one| &one.codes).any(Codes::is_shared);
            if field.list && field.key().is_empty() && is_partial && is_read {
                let message = "these rows cannot show all of an item, and without a key an edit to one would erase the rest";
                return reader.fail(
                    yaml,
                    message,
                    "Give the list a key, or map every member, each value with a code of its own.",
                );
            }
            let children = children::declare(reader, &mut declared, rows, field, with)?;
            let whole = same_value(&field.name, Path::name(&children));
            Some(FieldMapping { rows: Some(RowsMapping { children, columns }), ..whole })
        },
        is_nested,
    )?;
    note_shared_parts(&mut mappings, with.id_fields());
    Some((mappings, declared))
}

/// Marks the parts of references that serve something else too. Those references are put last, so that in a payload
/// they meet whatever else has been written there.
fn note_shared_parts(mappings: &mut [FieldMapping], key: &[Path]) {
    let uses = |mapping: &FieldMapping, field: &Path| {
        mapping.outbound.iter().any(|(theirs, _)| theirs == field)
            || mapping.inbound.as_ref().and_then(Formula::as_field) == Some(field)
    };
    for index in 0..mappings.len() {
        let mut parts = std::mem::take(&mut mappings[index].reference_parts);
        for part in &mut parts {
            let users = mappings.iter().filter(|mapping| uses(mapping, &part.field));
            part.is_shared = key.contains(&part.field) || users.count() > 1;
        }
        mappings[index].reference_parts = parts;
    }
    mappings.sort_by_key(|mapping| !mapping.reference_parts.is_empty());
}

type ReadLongForm<'r, 't> =
    &'r mut dyn FnMut(&mut Reader, &YamlValue<'t>, &Options<'t>, &Field) -> Option<FieldMapping>;

/// Reads a map from some of these fields to their mappings. Without one, every field has its own name.
fn each_field<'t>(
    reader: &mut Reader,
    yaml: Option<&YamlValue<'t>>,
    fields: &[Field],
    long_form: ReadLongForm<'_, 't>,
    is_nested: bool,
) -> Option<Vec<FieldMapping>> {
    let by_own_name = |field: &Field| same_value(&field.name, Path::name(&field.name));
    let Some(yaml) = yaml else { return Some(fields.iter().map(by_own_name).collect()) };
    let (entries, mut mappings) = (reader.entries(yaml)?, Vec::new());
    for Entry { name, key, value } in &entries {
        match fields.iter().find(|field| field.name.as_str() == *name) {
            None if *name == OTHERS => {
                reader.word(value, "mapping for the other fields", &[("same", ())]);
                let is_unlisted =
                    |field: &&Field| entries.iter().all(|entry| entry.name != field.name.as_str());
                mappings.extend(fields.iter().filter(is_unlisted).map(by_own_name));
            }
            None => reader.unknown(key, "field", name, fields.iter().map(|field| field.name.as_str())),
            Some(field) if value.node.is_null() => mappings.push(by_own_name(field)),
            Some(_) if value.node.scalar().is_some() => {
                mappings.extend(their_field(reader, value, is_nested).map(|theirs| same_value(name, theirs)));
            }
            Some(field) => {
                let options = reader.options(value, &vocabulary::MAPPING);
                mappings.extend(options.and_then(|options| long_form(reader, value, &options, field)));
            }
        }
    }
    Some(mappings)
}

fn same_value(field: &str, theirs: Path) -> FieldMapping {
    FieldMapping {
        field: field.into(),
        outbound: vec![(theirs.clone(), Formula::field(Path::name(field)))],
        inbound: Some(Formula::field(theirs)),
        codes: None,
        default: None,
        rows: None,
        reference_parts: Vec::new(),
    }
}

/// Reads how one value is kept in a row, which may be a child row.
fn column(reader: &mut Reader, options: &Options, field: &Field, is_nested: bool) -> Option<FieldMapping> {
    let name = field.name.as_str();
    let mut named = reader.optional(options, "field", |reader, yaml| their_fields(reader, yaml, is_nested));
    if let Some(parts) = named.take_if(|fields| fields.len() > 1) {
        return reference_in_parts(reader, options, field, parts);
    }
    let named = named.and_then(|mut fields| fields.pop());
    let inbound = reader.optional(options, "in", Reader::formula);
    let mut mapping = same_value(name, named.clone().unwrap_or_else(|| Path::name(name)));
    match options.get("out") {
        Some(yaml) if yaml.node.scalar().is_some() => {
            // Without `field`, `out` writes to the one field that `in` reads.
            let read: Vec<_> = inbound.iter().flat_map(Formula::variables).collect();
            if let (None, [only]) = (&named, &read[..]) {
                mapping.outbound[0].0 = Path::name(only);
            }
            mapping.outbound[0].1 = outbound(reader, yaml, name)?;
        }
        Some(yaml) => {
            reader.forbid(options, &["default"], "where out writes several fields");
            let entries = reader.entries(yaml)?;
            let read = |out: &Entry| {
                Some((their_field(reader, &out.key, is_nested)?, outbound(reader, &out.value, name)?))
            };
            mapping.outbound = entries.iter().filter_map(read).collect();
            mapping.inbound.take_if(|_| named.is_none());
        }
        None if named.is_none() && inbound.is_some() => mapping.outbound.clear(),
        None => {}
    }
    // A column of lists that takes no null needs an empty one.
    let empty_list = options
        .get("default")
        .map(|yaml| json(yaml.node))
        .filter(|default| field.list && *default == serde_json::json!([]));
    if empty_list.is_none() && (field.list || !field.members().is_empty()) {
        reader.forbid(options, &["default"], "for a list or a group");
    }
    if options.get("out").is_some() {
        reader.forbid(options, &["values"], "beside out");
    }
    Some(FieldMapping {
        inbound: inbound.or(mapping.inbound),
        codes: reader.optional(options, "values", |reader, yaml| codes(reader, yaml, field)),
        default: empty_list
            .or_else(|| reader.optional(options, "default", |reader, yaml| scalar(reader, yaml))),
        ..mapping
    })
}

fn reference_in_parts(
    reader: &mut Reader,
    options: &Options,
    field: &Field,
    parts: Vec<Path>,
) -> Option<FieldMapping> {
    if field.list || !matches!(field.kind, FieldType::Reference(_)) {
        let remedy = "Name one field, or combine several with in and out.";
        return reader.fail(
            options.get("field")?,
            "only a single reference can be kept in several fields",
            remedy,
        );
    }
    reader.forbid(options, &["in", "out", "values", "default"], "for a reference in several fields");
    let own = Formula::field(Path::name(&field.name));
    Some(FieldMapping {
        inbound: Some(Formula::key(parts.clone())),
        outbound: parts.iter().map(|part| (part.clone(), own.clone())).collect(),
        reference_parts: parts.into_iter().map(|field| ReferencePart { field, is_shared: false }).collect(),
        ..same_value(&field.name, Path::name(&field.name))
    })
}

fn outbound(reader: &mut Reader, yaml: &YamlValue, field: &str) -> Option<Formula> {
    let formula = reader.formula(yaml)?;
    if let Some(other) = formula.variables().find(|name| *name != field) {
        let remedy = format!("Use {field} alone: an update carries only the fields that changed.");
        reader.error(yaml, format!("out cannot use {}", quoted(other)), remedy);
    }
    Some(formula)
}

fn scalar(reader: &mut Reader, yaml: &YamlValue) -> Option<Json> {
    reader.text(yaml).map(|_| json(yaml.node))
}

fn codes(reader: &mut Reader, yaml: &YamlValue, field: &Field) -> Option<Codes> {
    if matches!(field.kind, FieldType::Reference(_) | FieldType::Group { .. }) {
        return reader.fail(yaml, format!("a {} has no codes", field.kind.name()), "Remove values.");
    }
    let (item, mut codes) = (Field { list: false, ..field.clone() }, Codes::default());
    for entry in reader.entries(yaml)? {
        let value = match item.parse(&Raw::Text(entry.name.into()), &Locale::default()) {
            Ok(given) => given.over(&Value::Empty),
            Err(invalid) => {
                reader.error(
                    &entry.key,
                    invalid.into_message(),
                    "Write the hub's value first, and then its code.",
                );
                continue;
            }
        };
        let listed = match entry.value.node.scalar() {
            Some(_) => vec![entry.value.clone()],
            None => reader.list(&entry.value).unwrap_or_default(),
        };
        if listed.is_empty() {
            reader.error(
                &entry.key,
                format!("{} has no code", quoted(entry.name)),
                "Give it one, or remove it.",
            );
        }
        for code in listed.iter().filter_map(|yaml| scalar(reader, yaml)) {
            codes.add(&value, &code);
        }
    }
    if let FieldType::Enum { values } = &field.kind
        && let Some(value) = values.iter().find(|value| codes.code_of(&value.as_str().into()).is_none())
    {
        let message = format!("{} has no code, so it cannot be sent to this system", quoted(value));
        reader.warn(yaml, message, "Give it one. Several values may share a code.");
    }
    Some(codes)
}
