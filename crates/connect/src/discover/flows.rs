//! Proposes the flow for one table: what it maps, and what a new row gets in the columns that no field fills.

use crosstie_model::flow::NewId;
use serde_json::Value as Json;

use super::{
    fields::{FieldDraft, Side},
    groups::Group,
    names::is_secret,
    proposal::{Field, FieldKind, Flow, Mapping, Scalar, Writes},
    references::{Layout, Target},
    schema::{Access, Kind, Origin, Schema, Table, Triggered},
    types::{counterpart, holds_bytes},
};

/// A column must hold this many characters to take a record's ID.
const RECORD_ID_LENGTH: u64 = 16;

/// `at` is the table's position in its group, and each of `fields` was made of the draft in its position.
pub(super) fn flow(
    layout: &Layout,
    (group, at): (&Group, usize),
    (drafts, fields): (&[FieldDraft], &[Field]),
    warnings: &mut Vec<String>,
) -> Flow {
    let member = group.members[at];
    let (table, id, title) = (member.table(layout.schemas), layout.id(member), member.title(layout.schemas));
    let is_default_id = match table.column_named("id") {
        Some(column) => id == [column] && table.columns[column].name == "id",
        None => id == table.primary_key,
    };
    let mut flow = Flow {
        connection: layout.schemas[member.database].connection.clone(),
        table: table.name.clone(),
        id: (!is_default_id).then(|| table.names_of(id)),
        new_id: None,
        key_field: None,
        base64: Vec::new(),
        on_create: Vec::new(),
        writes: Writes::All,
        mappings: Vec::new(),
    };
    let mut written = Vec::<usize>::new();
    // A reference must be spelt as its target's ID is.
    let mut binary = Vec::from_iter(id.iter().copied().filter(|&column| holds_bytes(table, column)));
    for (draft, field) in drafts.iter().zip(fields) {
        let sides = Vec::from_iter(draft.pairing.sides(layout, group));
        let Some(&side) = sides.iter().find(|side| side.at == at) else { continue };
        let mapping = mapping(layout, side, &sides, (draft, field));
        if let Some(target) = layout.target_of(side) {
            let parts = side.slot.columns.iter().zip(layout.id(target));
            binary.extend(
                parts.filter(|(_, id)| holds_bytes(target.table(layout.schemas), **id)).map(|(own, _)| *own),
            );
        } else if field.kind == FieldKind::Bytes {
            binary.extend(&side.slot.columns);
        }
        warnings.extend(set_by_database(layout, side));
        let has_gaps = |other: &&Side| other.sampled().1.filled < other.table.sample.rows;
        let is_strict = side.column().not_null && mapping.default.is_none() && !mapping.is_read_only;
        if let Some(other) = sides.iter().filter(|other| is_strict && other.at != at).find(has_gaps) {
            let fate =
                if side.column().is_required() { "be refused" } else { "get its default on both sides" };
            let (own, other) = (side.title(layout), other.title(layout));
            warnings.push(format!(
                "{own} takes no null, and {other} is empty in some rows. Those rows will {fate}."
            ));
        }
        // An insert leaves out an empty field. The column's default would take its place, and would then be
        // carried back as an edit.
        let defaulted = side.columns().filter(|column| !column.not_null && column.origin != Origin::Given);
        flow.on_create.extend(
            defaulted
                .filter(|_| !mapping.is_read_only && mapping.default.is_none())
                .map(|column| (column.name.clone(), Json::Null)),
        );
        written.extend(side.slot.columns.iter().filter(|_| !mapping.is_read_only));
        flow.mappings.push(mapping);
    }
    binary.sort_unstable();
    binary.dedup();
    flow.base64 = table.names_of(&binary);
    if let Access::ReadOnly(reason) = &table.access {
        warnings.push(format!("{title} is only read, because {reason}."));
        return Flow { writes: Writes::Nothing, on_create: Vec::new(), ..flow };
    }
    let unfilled = (0..table.columns.len())
        .filter(|column| table.columns[*column].is_required() && !written.contains(column));
    let (mut choices, slots) = (Vec::new(), layout.slots(group).swap_remove(at));
    for column in unfilled {
        let name = format!("{title}.{}", table.columns[column].name);
        let is_reference = table.foreign_keys.iter().any(|key| key.columns.contains(&column))
            || slots.iter().any(|slot| slot.columns.contains(&column) && slot.target != Target::None);
        let choice = match is_reference {
            true => fill_reference(&mut flow, &layout.schemas[member.database], table, column),
            false => fill(&mut flow, table, column, id == [column]),
        };
        match choice {
            Some(choice) => choices
                .push(format!("{name} takes no null and no field fills it, so a new row gets {choice}.")),
            None => {
                warnings.push(format!(
                    "No rows are created in {title}, because {name} takes no null and no field can fill it."
                ));
                return Flow {
                    writes: Writes::NoCreates,
                    new_id: None,
                    key_field: None,
                    on_create: Vec::new(),
                    ..flow
                };
            }
        }
    }
    warnings.extend(choices);
    flow
}

/// Says what becomes of a field whose column the database sets.
fn set_by_database(layout: &Layout, side: Side) -> Option<String> {
    let (title, connection) = (side.title(layout), &layout.schemas[side.member.database].connection);
    match side.column().origin {
        Origin::Computed(how) if !side.is_in_id(layout) => Some(format!(
            "{title} is only read, because {connection} {how}. An edit of it in another database does not \
             arrive, and is overwritten."
        )),
        _ => (side.trigger() == Some(Triggered::Sometimes)).then(|| {
            format!("A trigger sometimes sets {title}. It is kept in step both ways, and what the trigger sets counts as an edit.")
        }),
    }
}

fn mapping(layout: &Layout, side: Side, sides: &[Side], (draft, field): (&FieldDraft, &Field)) -> Mapping {
    let column = side.column();
    // Another table may keep this one's generated ID in a plain column, for reference.
    let is_quoted_id =
        side.is_id(layout) && column.is_generated() && !sides.iter().all(|side| side.is_id(layout));
    let is_read_only = draft.is_own_id || is_quoted_id || matches!(column.origin, Origin::Computed(_));
    let mut labels = match (&field.kind, &column.kind) {
        (FieldKind::Enum(all), Kind::Enum(own)) => all
            .iter()
            .map(|label| (label.clone(), counterpart(label, own).unwrap_or(label).clone()))
            .collect(),
        _ => Vec::new(),
    };
    if labels.iter().all(|(label, own)| label == own) {
        labels.clear();
    }
    let is_text = field.kind == FieldKind::Plain(Scalar::Text);
    let blank = match (&field.kind, &column.kind) {
        (FieldKind::List(_), _) => Some(Json::Array(Vec::new())),
        (FieldKind::Bytes, _) => Some("".into()),
        (_, Kind::Text | Kind::Set) if is_text => Some("".into()),
        _ => None,
    };
    Mapping {
        field: field.name.clone(),
        columns: side.table.names_of(&side.slot.columns),
        is_read_only,
        default: blank
            .filter(|_| column.not_null && !is_read_only && !side.is_in_id(layout))
            .or(layout.has_zero_for_none(side, sides).then(|| 0.into())),
        is_json_text: is_text && column.kind == Kind::Json,
        labels,
    }
}

/// A foreign key to a table of one row, such as the only tenant, can hold nothing but that row's number.
fn fill_reference(flow: &mut Flow, schema: &Schema, table: &Table, at: usize) -> Option<String> {
    let (target, columns) = schema.target_of(table.foreign_keys.iter().find(|key| key.columns == [at])?)?;
    let (target, is_unique) = (&schema.tables[target], table.keys().any(|key| *key == [at]));
    let is_forced = target.sample.rows == 1 && columns == target.primary_key && !is_unique;
    let id = target.sample.columns.get(columns[0])?.constant().filter(|id| is_forced && id.is_number())?;
    flow.on_create.push((table.columns[at].name.clone(), id.clone()));
    Some(format!("{id}, the ID of the only row of {}", target.name))
}

/// Has the flow give new rows a value in this column, and says which. Returns `None` if no value would do.
fn fill(flow: &mut Flow, table: &Table, at: usize, is_id: bool) -> Option<String> {
    let (column, values) = (&table.columns[at], &table.sample.columns[at]);
    if is_secret(&column.name) && !is_id {
        return None;
    }
    if is_id || table.keys().any(|key| *key == [at]) {
        let holds_uuids = column.kind == Kind::Uuid || values.filled > 0 && values.all(|values| values.uuids);
        let has_room = column.length.is_none_or(|length| length >= RECORD_ID_LENGTH);
        return Some(match column.kind {
            Kind::Integer if is_id => {
                flow.new_id = Some(NewId::Next);
                "the next number".into()
            }
            _ if is_id && holds_uuids => {
                flow.new_id = Some(NewId::Uuid);
                "a random UUID".into()
            }
            Kind::Text if has_room && flow.key_field.is_none() => {
                flow.key_field = Some(column.name.clone());
                "the ID of its record".into()
            }
            _ => return None,
        });
    }
    // What the other rows hold, or an enum's first label, may be a secret or may grant rights.
    let value: Json = match &column.kind {
        Kind::Text | Kind::Set | Kind::Untyped | Kind::Binary => "".into(),
        Kind::Integer | Kind::Decimal | Kind::Flag => 0.into(),
        Kind::Boolean => false.into(),
        Kind::Date => "2000-01-01".into(),
        Kind::DateTime | Kind::Instant => "2000-01-01 00:00:00".into(),
        Kind::Time => "00:00:00".into(),
        Kind::Json | Kind::Array(_) => "{}".into(),
        Kind::Enum(_) | Kind::Uuid | Kind::Unsupported(_) => return None,
    };
    flow.on_create.push((column.name.clone(), value.clone()));
    Some(value.to_string())
}
