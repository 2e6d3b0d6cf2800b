//! Reads child rows. A list that may lack some is never given, since the missing ones would count as deleted.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
    sync::OnceLock,
};

use crosstie_model::{
    Text,
    flow::{Paging, Query, join_key},
};
use serde_json::Value as Json;

use super::ChildSet;
use crate::{
    Fault, Write,
    http::{HttpConnector, read::ListPurpose},
    locked,
};

type ByParent = HashMap<String, Vec<Json>>;

/// For each set whose call lists the children of all parents, what it gave. One read, or one set of writes, asks once.
pub(in crate::http) struct ChildLists(Vec<OnceLock<Result<ByParent, Fault>>>);

impl HttpConnector {
    pub(in crate::http) fn child_lists(&self) -> ChildLists {
        ChildLists(self.children.iter().map(|_| OnceLock::new()).collect())
    }

    /// Adds their children to the items of a page.
    pub(in crate::http) fn add_children_to_page(
        &self,
        items: &mut [Json],
        lists: &ChildLists,
    ) -> Result<(), Fault> {
        if self.children.iter().all(|set| set.list.is_none()) {
            return items.iter_mut().try_for_each(|item| self.add_children(item, lists));
        }
        let found = self.each(items, |item| self.children_of(item, lists));
        items.iter_mut().zip(found).try_for_each(|(item, sets)| sets.map(|sets| add(item, sets)))
    }

    pub(in crate::http) fn add_children(&self, item: &mut Json, lists: &ChildLists) -> Result<(), Fault> {
        self.children_of(item, lists).map(|sets| add(item, sets))
    }

    /// Each set by its name. Where the trouble is with this parent alone, the set is a text that says what it is.
    fn children_of(&self, item: &Json, lists: &ChildLists) -> Result<Vec<(String, Json)>, Fault> {
        if self.children.is_empty() {
            return Ok(Vec::new());
        }
        let Some(parent) = self.endpoint.id.exact_id(item).map(Text::from) else { return Ok(Vec::new()) };
        let set_of = |(index, set): (usize, &ChildSet)| {
            let rows = match self.read_set(index, &parent, Some(item), lists) {
                Ok(rows) => rows.into(),
                Err(Fault::Refused(cause)) => self.client.secrets.redact(&cause).into(),
                Err(ref fault @ Fault::Unanswered(_, ref cause)) => {
                    locked(&self.circuit_breaker).note_fault(fault);
                    self.client.secrets.redact(cause).into()
                }
                Err(fault) => return Err(fault),
            };
            Ok((set.rows.name.clone(), rows))
        };
        self.children.iter().enumerate().map(set_of).collect()
    }

    /// One set of a parent's children. `item` is the parent as it was just read, if it was.
    pub(super) fn read_set(
        &self,
        index: usize,
        parent: &Text,
        item: Option<&Json>,
        lists: &ChildLists,
    ) -> Result<Vec<Json>, Fault> {
        let set = &self.children[index];
        let Some(list) = &set.list else { return self.embedded(set, item.unwrap_or(&Json::Null)) };
        let rows = if list.call.holes().iter().all(|hole| hole.as_str() == "page") {
            let all = lists.0[index].get_or_init(|| set.by_parent(list)).as_ref().map_err(Fault::clone)?;
            all.get(parent.trim()).cloned().unwrap_or_default()
        } else {
            let like = item.and_then(|item| self.own_id(item));
            let asked = Write { item: set.holes_for(parent, like), ..Write::for_reading(parent) };
            let mut rows = set.listed(list, Some(&asked))?;
            // A server may ignore a parameter that it does not know, and list the children of every parent.
            rows.retain(|row| set.parent_of(row).is_none_or(|named| named == parent.trim()));
            rows
        };
        Ok(set.rows.selected(rows))
    }

    /// An item's ID as the system wrote it.
    pub(super) fn own_id<'j>(&self, item: &'j Json) -> Option<&'j Json> {
        self.endpoint.id.get(item)
    }

    fn embedded(&self, set: &ChildSet, item: &Json) -> Result<Vec<Json>, Fault> {
        let at = set.rows.http().and_then(|http| http.at.as_ref());
        let is_left_out = self.endpoint.omits_empty && at.is_some_and(|at| item.get(at.root()).is_none());
        set.rows.embedded_in(item).or(is_left_out.then(Vec::new)).ok_or_else(|| {
            Fault::Refused(format!(
                "it has no list of objects at {}. Check at, and that both the read and reread give the children",
                at.map_or("", |at| at.as_str())
            ))
        })
    }
}

impl ChildSet {
    fn listed(&self, list: &Query, asked: Option<&Write>) -> Result<Vec<Json>, Fault> {
        let mut rows = Vec::new();
        let gap = self.connector.each_once(list, asked, ListPurpose::Listing, &mut |row| {
            rows.push(row);
            ControlFlow::Continue(())
        })?;
        gap.map_or(Ok(rows), |gap| Err(Fault::Refused(gap)))
    }

    /// Without this list no parent can be read or written, so any fault stops the flow.
    fn by_parent(&self, list: &Query) -> Result<ByParent, Fault> {
        let read = || {
            self.listed(list, None).map_err(|fault| match fault {
                Fault::Refused(cause) | Fault::Unanswered(_, cause) => Fault::Stopped(cause),
                other => other,
            })
        };
        let mut rows = read()?;
        // If a child is deleted between two pages, the later ones move up and the read passes over one.
        if list.page.as_ref().is_some_and(Paging::can_shift) {
            let (earlier, id) = (std::mem::replace(&mut rows, read()?), self.rows.id_field());
            let seen: HashSet<_> = rows.iter().filter_map(|row| id.id(row).map(Text::from)).collect();
            rows.extend(earlier.into_iter().filter(|row| id.id(row).is_some_and(|id| !seen.contains(id))));
        }
        let mut by_parent = ByParent::new();
        for row in rows {
            if let Some(field) = self.rows.parent.iter().find(|field| field.value(&row).is_none()) {
                let label = self.label();
                return Err(Fault::Misconfigured(format!(
                    "a row of `{label}` has no `{field}`. Check its parent"
                )));
            }
            self.parent_of(&row)
                .into_iter()
                .for_each(|parent| by_parent.entry(parent).or_default().push(row.clone()));
        }
        Ok(by_parent)
    }

    fn parent_of(&self, row: &Json) -> Option<String> {
        let parts: Vec<_> = self.rows.parent.iter().map(|field| field.id(row)).collect::<Option<_>>()?;
        (!parts.is_empty()).then(|| join_key(&parts))
    }
}

fn add(item: &mut Json, sets: Vec<(String, Json)>) {
    item.as_object_mut().into_iter().zip([sets]).for_each(|(members, sets)| members.extend(sets));
}
