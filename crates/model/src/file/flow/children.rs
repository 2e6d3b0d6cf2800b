//! Reads `rows`, which says where an item's child rows are.

use super::{
    endpoint::{constants, sql, their_field},
    http, values, vocabulary,
};
use crate::{
    Domain, Field, Formula,
    file::reader::{Options, Reader, YamlValue},
    flow::{
        ChildExtent, ChildKind, ChildRows, Endpoint, EndpointKind, FieldMapping, HubFlow, Path, loose_form,
    },
};

/// A set of child rows, before it is known which of their fields the flow reads and writes.
pub(super) struct DeclaredRows<'t> {
    yaml: YamlValue<'t>,
    pub rows: ChildRows,
}

/// Reads a field's `rows`, and returns the name of that set of children. Fields that are no lists share a set if they
/// say the same, as a street and a city do that are both in the first address.
pub(super) fn declare<'t>(
    reader: &mut Reader,
    declared: &mut Vec<DeclaredRows<'t>>,
    yaml: &YamlValue<'t>,
    field: &Field,
    with: &Endpoint,
) -> Option<String> {
    let extent = if field.list { ChildExtent::All { key: Vec::new() } } else { ChildExtent::First };
    let options = reader.options(yaml, &vocabulary::ROWS)?;
    reader.forbid(&options, &["key"], "in a hub flow, where the list's own key is used");
    add(reader, declared, (yaml, &options), (&field.name, extent), with)
}

pub(super) fn add<'t>(
    reader: &mut Reader,
    declared: &mut Vec<DeclaredRows<'t>>,
    (yaml, options): (&YamlValue<'t>, &Options),
    (name, extent): (&str, ChildExtent),
    parent: &Endpoint,
) -> Option<String> {
    let rows = read(reader, (yaml, options), (name, extent), parent)?;
    let is_first = |rows: &ChildRows| matches!(rows.extent, ChildExtent::First);
    for other in declared.iter().filter(|other| may_share_rows(other, yaml, &rows)) {
        if is_first(&rows)
            && is_first(&other.rows)
            && values::definition(&other.yaml) == values::definition(yaml)
        {
            return Some(other.rows.name.clone());
        }
        let owner = ChildRows::field_of(&other.rows.name);
        let remedy = "Tell them apart with where. For two columns of one row, give both the very same rows.";
        reader.error(
            yaml,
            format!("a row could belong both to this and to {owner}, and each would undo the other"),
            remedy,
        );
    }
    let name = rows.name.clone();
    declared.push(DeclaredRows { yaml: yaml.clone(), rows });
    Some(name)
}

fn may_share_rows(other: &DeclaredRows, yaml: &YamlValue, rows: &ChildRows) -> bool {
    let place = |yaml: &YamlValue| {
        let given = values::json(yaml.node);
        ["table", "at", "get", "post", "body", "create"].map(|key| given[key].clone())
    };
    let excludes = |(field, value): &(Path, serde_json::Value)| {
        other.rows.filter.iter().any(|(same, other)| same == field && loose_form(other) != loose_form(value))
    };
    place(&other.yaml) == place(yaml) && other.rows.parent == rows.parent && !rows.filter.iter().any(excludes)
}

fn read(
    reader: &mut Reader,
    given @ (yaml, options): (&YamlValue, &Options),
    (name, extent): (&str, ChildExtent),
    parent: &Endpoint,
) -> Option<ChildRows> {
    let is_nested = parent.connection.kind.has_nested_fields();
    let kind = match &parent.kind {
        EndpointKind::Sql(_) => {
            reader.forbid(
                options,
                &vocabulary::ROWS.names_outside(vocabulary::SQL_ENDPOINT),
                "for a sql connection",
            );
            reader.need(yaml, options, "parent", "order_id");
            reader.need(yaml, options, "table", "order_line")?;
            ChildKind::Sql(sql(reader, options))
        }
        EndpointKind::Http(calls) => {
            let foreign = vocabulary::ROWS.names_outside(vocabulary::HTTP_ENDPOINT);
            reader.forbid(options, &foreign, "for an http connection");
            ChildKind::Http(Box::new(http::children(reader, given, (parent, calls))?))
        }
        EndpointKind::Files(_) => {
            let remedy = "Keep the field in one column, or give the other file a domain of its own.";
            return reader.fail(yaml, "a file has no child rows", remedy);
        }
    };
    Some(ChildRows {
        name: ChildRows::name_for(name),
        parent: their_fields(reader, options, "parent", is_nested),
        id: reader.optional(options, "id", |reader, yaml| their_field(reader, yaml, is_nested)),
        filter: constants(reader, options, "where", is_nested),
        on_create: constants(reader, options, "on_create", is_nested),
        defaults: Vec::new(),
        extent,
        read: Vec::new(),
        written: Vec::new(),
        touches_parent: reader.flag(options, "touches_parent").unwrap_or(false),
        kind,
    })
}

/// Reads one of the system's fields, or a list of them.
pub(super) fn their_fields(reader: &mut Reader, options: &Options, name: &str, is_nested: bool) -> Vec<Path> {
    let listed = match options.get(name) {
        Some(yaml) if yaml.node.scalar().is_none() => reader.list(yaml).unwrap_or_default(),
        one => Vec::from_iter(one.cloned()),
    };
    listed.iter().filter_map(|yaml| their_field(reader, yaml, is_nested)).collect()
}

/// Fills in what the flow's mappings read and write in each set of children. A set that it neither reads nor
/// writes is left out.
pub(super) fn of_hub_flow(
    reader: &mut Reader,
    mut declared: Vec<DeclaredRows>,
    flow: &HubFlow,
    domain: &Domain,
) -> Vec<ChildRows> {
    for mapping in &flow.fields {
        let Some((own, field)) = mapping.rows.as_ref().zip(domain.field_named(&mapping.field)) else {
            continue;
        };
        let Some(DeclaredRows { rows, .. }) = declared.iter_mut().find(|one| one.rows.name == own.children)
        else {
            continue;
        };
        if mapping.inbound.is_some() {
            let formulas = own.columns.iter().filter_map(|column| column.inbound.as_ref());
            rows.read.extend(formulas.flat_map(Formula::variables).map(String::from));
        }
        for column in own.columns.iter().filter(|_| !mapping.outbound.is_empty()) {
            rows.written.extend(written_by(column));
            rows.defaults.extend(written_by(column).zip(column.default.clone()));
            if let ChildExtent::All { key } = &mut rows.extent
                && field.key().contains(&column.field)
            {
                key.extend(written_by(column));
            }
        }
    }
    declared.retain(|one| !one.rows.read.is_empty() || !one.rows.written.is_empty());
    declared.into_iter().map(|one| one.checked(reader)).collect()
}

fn written_by(column: &FieldMapping) -> impl Iterator<Item = Path> {
    column.outbound.iter().map(|(theirs, _)| theirs.clone())
}

impl DeclaredRows<'_> {
    /// Refuses what cannot be written, now that the written fields are known.
    pub fn checked(self, reader: &mut Reader) -> ChildRows {
        let Self { yaml, rows } = self;
        let is_fixed =
            |field: &Path| rows.parent.contains(field) || rows.filter.iter().any(|(fixed, _)| fixed == field);
        for (index, field) in rows.written.iter().enumerate() {
            if is_fixed(field) {
                let message = format!("`{field}` is written, and it also decides which rows these are");
                reader.error(&yaml, message, "Take it out of the mapped fields, or out of parent and where.");
            } else if rows.written[..index].contains(field) {
                reader.error(
                    &yaml,
                    format!("two fields write `{field}` of these rows"),
                    "Give each its own.",
                );
            }
        }
        if let ChildKind::Http(http) = &rows.kind
            && !rows.written.is_empty()
            && http.calls.create.is_none()
        {
            reader.error(&yaml, "\"create\" is missing", "Add it, like create: POST /lines.");
        }
        rows
    }
}
