//! Lets a system keep the texts `a` and `b` in child rows, each with its `kind` and its `text`.
//!
//! The simulated tables and the checker know only flat rows. The connector shows a flow the children, and turns the
//! changes that it makes to them back into a flat write.

use crosstie_connect::Write;
use crosstie_model::flow::{ChildChange, ChildRows, loose_form};
use serde_json::{Value as Json, json};

use super::{
    Misbehaviour,
    model::extend,
    plan::{Plan, Table},
};

const KINDS: [&str; 2] = ["a", "b"];

/// Where the systems keep `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Columns,
    /// They are two fields of the hub. Two of the systems keep each in the first child of its kind.
    FirstRows,
    /// They are the items of one keyed list, `notes`, which every system keeps in child rows.
    List,
}

impl Plan {
    pub fn layout(&self) -> Layout {
        // There `a` is a part of the row's own key.
        if self.has(Misbehaviour::EditKeys) {
            return Layout::Columns;
        }
        [Layout::Columns, Layout::FirstRows, Layout::Columns, Layout::List][(self.seed % 4) as usize]
    }

    /// Puts the list in place of a domain's `a` and `b`, if the layout has one.
    pub fn lay_out(&self, fields: &mut Json) {
        if let (Layout::List, Some(fields)) = (self.layout(), fields.as_object_mut()) {
            fields.retain(|name, _| !KINDS.contains(&name.as_str()));
            let members = json!({"kind": "text", "text": "text"});
            fields.insert(
                "notes".into(),
                json!({"type": "group", "list": true, "key": ["kind"], "fields": members}),
            );
        }
    }

    /// The `fields` of a table's hub flow.
    pub fn mapping(&self, table: Table) -> Json {
        let rows = |filter: Json| {
            let mut rows = json!({"get": "/notes?owner={parent}", "parent": "owner", "where": filter, "touches_parent": true});
            extend(
                &mut rows,
                json!({"create": "POST /notes", "update": "PATCH /notes/{id}", "delete": "DELETE /notes/{id}"}),
            );
            rows
        };
        let first = |kind| json!({"rows": rows(json!({"kind": kind})), "field": "text"});
        match self.layout() {
            Layout::List => json!({"*": "same", "notes": {"rows": rows(json!({}))}}),
            Layout::FirstRows if table.system > 0 => json!({"*": "same", "a": first("a"), "b": first("b")}),
            Layout::Columns | Layout::FirstRows => Json::Null,
        }
    }
}

/// Every text in a value of the hub's, which may be the list `notes`.
pub fn texts_in(value: &Json) -> Vec<&Json> {
    value.as_array().map_or_else(|| vec![value], |notes| notes.iter().map(|note| &note["text"]).collect())
}

fn children_of(set: &ChildRows, row: &Json) -> Vec<Json> {
    let notes = KINDS.into_iter().filter(|&kind| !row[kind].is_null());
    notes
        .map(|kind| json!({"id": kind, "kind": kind, "text": row[kind]}))
        .filter(|note| set.selects(note))
        .collect()
}

/// A row as a connector gives it. An answer that shows only an ID stays as it is.
pub fn with_children(sets: &[ChildRows], mut row: Json) -> Json {
    if row.get(KINDS[0]).is_some() {
        sets.iter().for_each(|set| row[&set.name] = children_of(set, &row).into());
    }
    row
}

/// The write that has the same effect on this flat row.
pub fn flattened(sets: &[ChildRows], write: &Write, row: &Json) -> Write {
    let mut flat = write.clone();
    for set in sets {
        let remove = |holder: &mut Json| holder.as_object_mut()?.shift_remove(&set.name);
        flat.as_read.iter_mut().for_each(|read| drop(remove(&mut read.fields)));
        let Some(Json::Array(wanted)) = remove(&mut flat.payload) else { continue };
        let existing = children_of(set, row);
        for change in set.changes(&existing, &wanted, &|_, value| loose_form(value)) {
            let (note, text) = match &change {
                ChildChange::Delete { row } => (&existing[*row], &Json::Null),
                ChildChange::Update { row, fields } => (&existing[*row], &fields["text"]),
                ChildChange::Create { fields } => (fields, &fields["text"]),
            };
            flat.payload[note["kind"].as_str().unwrap_or_default()] = text.clone();
        }
    }
    flat
}
