//! Reads an entity from XML.
//!
//! An element that does not fit the model is kept under a name that no field can have, such as `phone
//! (repeated)`. The hub then quarantines the entity for an unknown field, and the name tells the steward what
//! is wrong.

use std::collections::BTreeMap;

use crosstie_model::{Raw, RawEntity, Text};

use super::{FLAW, ITEM, OPERATION};
use crate::{
    layout::{FieldLayout, Layout},
    xml::Element,
};

type Members = Vec<(Text, Raw)>;
type Flaw = &'static str;

/// What it means when a group's element leaves a member out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Absent {
    Unchanged,
    /// For an item of a list, which is replaced whole.
    Empty,
}

pub(crate) fn read_entity(layout: &Layout, entity: &Element) -> RawEntity {
    let (ids, fields): (Vec<_>, Vec<_>) = entity.children.iter().partition(|child| child.is("id"));
    let mut read = match ids[..] {
        [] => Vec::new(),
        [id] if id.children.is_empty() => vec![("id".into(), untyped(id))],
        [id] => vec![(flawed(id, "holds elements"), untyped(id))],
        _ => gathered(ids.into_iter().map(|id| (flawed(id, "repeated"), id))),
    };
    // A client may send back what a channel gave it, with `op="UPDATE"` or `op="RESTORE"`. Those are plain
    // upserts.
    let is_upsert =
        |op: &&str| ["UPSERT", "UPDATE", "RESTORE"].iter().any(|known| known.eq_ignore_ascii_case(op));
    read.extend(entity.attribute("op").filter(|op| !is_upsert(op)).map(operation));
    read.extend(entity.attribute("grid").map(|grid| ("_record".into(), Raw::Text(grid.into()))));
    read.extend(members(&layout.nodes, fields, Absent::Unchanged));
    read.extend(entity.text().map(|text| (flawed(entity, "holds text"), Raw::Text(text.into()))));
    RawEntity(read)
}

fn members<'e>(
    nodes: &[FieldLayout],
    elements: impl IntoIterator<Item = &'e Element>,
    absent: Absent,
) -> Members {
    let (mut read, mut unknown_fields, mut is_seen) = (Vec::new(), Vec::new(), vec![false; nodes.len()]);
    for element in elements {
        let Some(index) = nodes.iter().position(|node| node.element == element.name) else {
            let is_taken =
                element.name.starts_with('_') || nodes.iter().any(|node| node.field.name == element.name);
            unknown_fields
                .push((if is_taken { flawed(element, "misplaced") } else { element.name.clone() }, element));
            continue;
        };
        let (node, is_repeat) = (&nodes[index], std::mem::replace(&mut is_seen[index], true));
        let value = match node.field.list {
            _ if is_repeat => Err("repeated"),
            true => list(node, element),
            false => single(node, element, absent).map(Some),
        };
        match value {
            Ok(value) => read.extend(value.map(|value| (node.field.name.clone(), value))),
            Err(flaw) => unknown_fields.push((flawed(element, flaw), element)),
        }
    }
    read.extend(gathered(unknown_fields));
    read
}

fn single(node: &FieldLayout, element: &Element, absent: Absent) -> Result<Raw, Flaw> {
    match (node.is_group(), element.text(), &element.children[..]) {
        (_, None, []) => Ok(Raw::Null),
        (false, Some(text), []) => Ok(Raw::Text(text.into())),
        (false, ..) => Err("holds elements"),
        (true, Some(_), _) => Err("holds text"),
        (true, None, children) => {
            let merge = (absent == Absent::Unchanged).then(|| operation("merge"));
            Ok(Raw::Object(merge.into_iter().chain(members(&node.members, children, absent)).collect()))
        }
    }
}

/// None if the list has only empty items, which means that it is unchanged.
fn list(node: &FieldLayout, wrapper: &Element) -> Result<Option<Raw>, Flaw> {
    let items = &wrapper.children;
    let operations: Vec<_> = items.iter().filter_map(|item| item.attribute("op")).collect();
    let is_known = |op: &&str| op.eq_ignore_ascii_case("UPSERT") || op.eq_ignore_ascii_case("DELETE");
    match operations.len() {
        _ if wrapper.text().is_some() => return Err("holds text"),
        _ if items.iter().any(|item| item.name != node.item) => return Err("holds other items"),
        _ if items.is_empty() => return Ok(Some(Raw::Null)),
        0 if items.iter().all(is_blank) => return Ok(None),
        0 => {}
        _ if node.is_group() && node.field.key().is_empty() => return Err("op needs a key"),
        count if count < items.len() => return Err("op on only some items"),
        _ if !operations.iter().all(is_known) => return Err("unknown op"),
        _ => {}
    }
    let read = |item: &Element| {
        Ok(match (item.attribute("op").map(operation), single(node, item, Absent::Empty)?) {
            (None, value) => value,
            (Some(op), Raw::Object(members)) => Raw::Object([op].into_iter().chain(members).collect()),
            (Some(op), _) if node.is_group() => Raw::Object(vec![op]),
            (Some(op), value) => Raw::Object(vec![op, (ITEM.into(), value)]),
        })
    };
    items.iter().map(read).collect::<Result<_, _>>().map(|items| Some(Raw::List(items)))
}

fn is_blank(element: &Element) -> bool {
    element.text().is_none() && element.children.iter().all(is_blank)
}

fn operation(op: &str) -> (Text, Raw) {
    (OPERATION.into(), Raw::Text(op.to_lowercase().into()))
}

fn flawed(element: &Element, flaw: Flaw) -> Text {
    format!("{}{FLAW}{flaw})", element.name).into()
}

/// What an element holds, read without the model.
fn untyped(element: &Element) -> Raw {
    match &element.children[..] {
        [] => Raw::Text(element.text().unwrap_or_default().into()),
        children => Raw::Object(gathered(children.iter().map(|child| (child.name.clone(), child)))),
    }
}

/// Reads elements without the model. Those that share a name become a list.
fn gathered<'e>(named: impl IntoIterator<Item = (Text, &'e Element)>) -> Members {
    let mut by_name: BTreeMap<Text, Vec<Raw>> = BTreeMap::new();
    named.into_iter().for_each(|(name, element)| by_name.entry(name).or_default().push(untyped(element)));
    let one_or_list = |values: Vec<Raw>| <[Raw; 1]>::try_from(values).map_or_else(Raw::List, |[only]| only);
    by_name.into_iter().map(|(name, values)| (name, one_or_list(values))).collect()
}
