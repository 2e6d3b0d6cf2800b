//! Proposes the flow for one table: what it maps, and what a new row gets in the columns that no field fills.

use crosstie_model::flow::NewId;
use serde_json::Value as Json;

use super::{
    fields::{FieldDraft, Side},
    groups::Group,
    names::is_secret,
    proposal::{Field, FieldKind, Flow, Mapping, Scalar, Writes},
    references::Layout,
    schema::{Access, Kind, Origin, Table},
    types::counterpart,
};

/// A column must hold this many characters to take a record's ID.
const RECORD_ID_LENGTH: u64 = 16;
/// A longer text is not copied from the rows into the model.
const LONGEST_CONSTANT: usize = 16;
/// In fewer rows than this, a value may be the same by chance.
const ROWS_FOR_A_CONSTANT: usize = 3;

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
        on_create: Vec::new(),
        writes: Writes::All,
        mappings: Vec::new(),
    };
    let mut written = Vec::<usize>::new();
    for (draft, field) in drafts.iter().zip(fields) {
        let sides = Vec::from_iter(draft.pairing.sides(layout, group));
        let Some(&side) = sides.iter().find(|side| side.at == at) else { continue };
        let mapping = mapping(layout, side, &sides, (draft, field));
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
            defaulted.filter(|_| !mapping.is_read_only).map(|column| (column.name.clone(), Json::Null)),
        );
        written.extend(side.slot.columns.iter().filter(|_| !mapping.is_read_only));
        flow.mappings.push(mapping);
    }
    if let Access::ReadOnly(reason) = &table.access {
        warnings.push(format!("{title} is only read, because {reason}."));
        return Flow { writes: Writes::Nothing, on_create: Vec::new(), ..flow };
    }
    let unfilled = (0..table.columns.len())
        .filter(|column| table.columns[*column].is_required() && !written.contains(column));
    let mut choices = Vec::new();
    for column in unfilled {
        let name = format!("{title}.{}", table.columns[column].name);
        match fill(&mut flow, table, column, id == [column]) {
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
        default: blank.filter(|_| column.not_null && !is_read_only && !side.is_in_id(layout)),
        is_json_text: is_text && column.kind == Kind::Json,
        labels,
    }
}

/// Has the flow give new rows a value in this column, and says which. Returns `None` if no value would do.
fn fill(flow: &mut Flow, table: &Table, at: usize, is_id: bool) -> Option<String> {
    let (column, values) = (&table.columns[at], &table.sample.columns[at]);
    let is_reference = table.foreign_keys.iter().any(|key| key.columns.contains(&at));
    if is_id || table.keys().any(|key| *key == [at]) {
        let holds_uuids = column.kind == Kind::Uuid || values.filled > 0 && values.all(|values| values.uuids);
        let has_room = column.length.is_none_or(|length| length >= RECORD_ID_LENGTH);
        return Some(match column.kind {
            _ if is_reference => return None,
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
    let is_harmless = |value: &&Json| {
        let is_text_to_keep = |text: &str| text.len() <= LONGEST_CONSTANT && values.bytes == 0;
        !is_secret(&column.name)
            && value.as_str().is_none_or(is_text_to_keep)
            && !matches!(column.kind, Kind::Array(_))
    };
    let usual = values.constant().filter(|_| table.sample.rows >= ROWS_FOR_A_CONSTANT).filter(is_harmless);
    let value = match (usual, &column.kind) {
        (Some(usual), _) => usual.clone(),
        _ if is_reference => return None,
        (_, Kind::Text | Kind::Set | Kind::Untyped | Kind::Binary) => "".into(),
        (_, Kind::Integer | Kind::Decimal) => 0.into(),
        (_, Kind::Boolean) => false.into(),
        (_, Kind::Date) => "2000-01-01".into(),
        (_, Kind::DateTime | Kind::Instant) => "2000-01-01 00:00:00".into(),
        (_, Kind::Time) => "00:00:00".into(),
        (_, Kind::Json | Kind::Array(_)) => "{}".into(),
        (_, Kind::Enum(labels)) => labels.first()?.as_str().into(),
        (_, Kind::Uuid | Kind::Unsupported(_)) => return None,
    };
    flow.on_create.push((column.name.clone(), value.clone()));
    Some(if usual.is_some() { format!("{value}, as the other rows have") } else { value.to_string() })
}
