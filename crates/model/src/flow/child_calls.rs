//! Child rows that have calls of their own, as they do over HTTP. They cannot be written in one step with their
//! parent, so a flow first creates the parent alone, and then gives it its children by an update.

use std::time::Duration;

use serde_json::Value as Json;

use super::{ChildKind, ChildRows, DirectFlow, Endpoint, Flow, FlowKind, HttpChildren, HubFlow, Path, id_in};
use crate::Formula;

impl HttpChildren {
    /// The hole in a child's calls that stands for its parent's ID.
    pub const PARENT: &str = "parent";
}

impl ChildRows {
    pub fn http(&self) -> Option<&HttpChildren> {
        match &self.kind {
            ChildKind::Http(http) => Some(http),
            ChildKind::Sql(_) => None,
        }
    }

    pub fn id_field(&self) -> Path {
        self.id.clone().unwrap_or_else(|| Path::name("id"))
    }

    /// Those of a parent's children that `where` selects, in the order of their IDs. Whole numbers are compared as
    /// numbers, even if they are spelt as text.
    pub fn selected(&self, mut rows: Vec<Json>) -> Vec<Json> {
        let id_field = self.id_field();
        rows.retain(|row| self.selects(row));
        rows.sort_by_cached_key(|row| {
            let id = id_field.get(row).and_then(id_in).unwrap_or_default();
            (id.parse::<i128>().ok(), id.to_owned())
        });
        rows
    }

    /// The children at `at` in their parent's item. None if the item does not show them.
    pub fn embedded_in(&self, item: &Json) -> Option<Vec<Json>> {
        let at = self.http()?.at.as_ref()?;
        let rows: Vec<_> = match at.value(item) {
            Some(Json::Null) => Vec::new(),
            Some(Json::Array(rows)) => rows.clone(),
            _ => at.all(item)?.into_iter().cloned().collect(),
        };
        // A list of bare IDs says nothing of what the children hold.
        rows.iter().all(Json::is_object).then(|| self.selected(rows))
    }
}

impl Endpoint {
    /// Whether its child rows are written by other calls than their parent is.
    pub fn writes_children_apart(&self) -> bool {
        self.children.iter().any(|children| children.http().is_some() && !children.written.is_empty())
    }

    /// How long a write to a child may take to show.
    pub fn child_lag(&self) -> Duration {
        self.children.iter().filter_map(ChildRows::http).map(|http| http.lag).max().unwrap_or_default()
    }

    pub fn has_children_in(&self, payload: &Json) -> bool {
        self.children.iter().any(|children| payload.get(&children.name).is_some())
    }

    /// Whether the item has the reason why some of its children could not be read, in their place.
    pub fn has_unread_children(&self, item: &Json) -> bool {
        self.children.iter().any(|children| item[&children.name].is_string())
    }

    /// Takes the sets of children out of an item or a payload, and returns them as a payload of their own.
    pub fn take_children(&self, item: &mut Json) -> Json {
        let take = |children: &ChildRows| item.as_object_mut()?.shift_remove_entry(&children.name);
        Json::Object(self.children.iter().filter_map(take).collect())
    }

    /// For an item that no connector has given, such as a webhook's: adds the children that it has at `at`.
    pub fn add_embedded_children(&self, item: &mut Json) {
        for children in &self.children {
            if let (Some(rows), Some(members)) = (children.embedded_in(item), item.as_object_mut()) {
                members.insert(children.name.clone(), rows.into());
            }
        }
    }
}

impl HubFlow {
    /// The hub's fields that live in child rows which are written apart from their parent.
    pub fn fields_written_apart(&self) -> impl Iterator<Item = &str> {
        let is_apart = self.with.writes_children_apart();
        let in_rows = self.fields.iter().filter(move |mapping| is_apart && mapping.rows.is_some());
        in_rows.map(|mapping| mapping.field.as_str())
    }
}

impl DirectFlow {
    /// The item's fields that go into such child rows, and not into their parent.
    fn fields_written_apart(&self) -> impl Iterator<Item = &str> {
        let maps = self.child_maps.iter().filter(|_| self.to.writes_children_apart());
        let formulas = maps.flat_map(|rows| match &rows.each {
            Some(each) => vec![each],
            None => rows.map.iter().map(|(_, formula)| formula).collect(),
        });
        let of_parent = || self.map.iter().flatten().flat_map(|(_, formula)| formula.variables());
        formulas.flat_map(Formula::variables).filter(move |name| of_parent().all(|own| own != *name))
    }
}

impl Flow {
    pub fn destination(&self) -> &Endpoint {
        match &self.kind {
            FlowKind::Hub(flow) => &flow.with,
            FlowKind::Direct(flow) => &flow.to,
        }
    }

    /// Takes out of a create's item the fields that the new row does not have until its children are written.
    pub fn remove_fields_written_apart(&self, item: &mut Json) {
        let Some(fields) = item.as_object_mut() else { return };
        let remove = |name| _ = fields.shift_remove(name);
        match &self.kind {
            FlowKind::Hub(flow) => flow.fields_written_apart().for_each(remove),
            FlowKind::Direct(flow) => flow.fields_written_apart().for_each(remove),
        }
    }
}
