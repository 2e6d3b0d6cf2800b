//! Looks for the record that a create would duplicate. A look-up that may have been cut short never reports
//! that there is none.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

use crosstie_model::{Text, flow::Query};
use serde_json::Value as Json;

use super::{
    HttpConnector, locked,
    read::{ListPurpose, ListRequest},
};
use crate::{Change, Fault, Write};

/// A look-up only has to tell none, one and several apart.
const MAX_FOUND: usize = 10;

/// The records that the endpoint's `list` gave, by their keys.
pub(super) struct KeyList {
    by_key: HashMap<String, Vec<Json>>,
    gap: Option<String>,
    is_read_twice: bool,
}

impl HttpConnector {
    /// Returns `None` if the create has no value to search by.
    pub(super) fn look_up(&self, create: &Write) -> Result<Option<Vec<Json>>, Fault> {
        if let Some(list) = &self.calls.list {
            return self.find_in_list(list, create).map(Some);
        }
        let mut found = None;
        for find in self.finds_for(create) {
            let found = found.insert(Vec::new());
            let gap = self.each_once(find, Some(create), ListPurpose::Finding, &mut |item| {
                // A search may also give records whose keys only resemble this one.
                let key = self.endpoint.key_field.as_ref().and_then(|key_field| key_field.id(&item));
                if !find.call.asks_for("key")
                    || key.is_none_or(|key| key.trim().eq_ignore_ascii_case(create.key.trim()))
                {
                    found.push(item);
                }
                if found.len() < MAX_FOUND { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            if !found.is_empty() {
                break;
            }
            gap.map(Fault::Refused).map_or(Ok(()), Err)?;
        }
        Ok(found)
    }

    /// Whether a look-up would show at once that this create has been made.
    pub(super) fn can_find_at_once(&self, create: &Write) -> bool {
        // A look-up may search by a child's values, and a new parent has no children yet.
        !self.endpoint.writes_children_apart()
            && self.endpoint.lag.is_zero()
            && (self.calls.list.is_some() || self.finds_for(create).next().is_some())
    }

    /// The look-ups for which the create has every value. With a value missing, many servers would list
    /// everything.
    fn finds_for<'f>(&'f self, create: &'f Write) -> impl Iterator<Item = &'f Query> {
        let values = self.values(Some(create), &[]);
        self.calls.find.iter().filter(move |find| {
            find.call.holes().iter().all(|hole| hole.as_str() == "page" || values.text(hole).is_some())
        })
    }

    fn find_in_list(&self, list: &Query, create: &Write) -> Result<Vec<Json>, Fault> {
        let mut listed = locked(&self.listed);
        let read = || self.read_list(list).map_err(|fault| Fault::Stopped(fault.to_string()));
        let listed = match &mut *listed {
            Some(listed) => listed,
            unread => unread.insert(read()?),
        };
        let key = create.key.trim();
        // A paged list can skip a row when another is deleted between two pages. So before a create in doubt
        // counts as not made, the list is read a second time.
        let is_in_doubt = matches!(create.change, Change::Repeat) && !listed.by_key.contains_key(key);
        if is_in_doubt && list.page.is_some() && !listed.is_read_twice {
            listed.by_key.extend(read()?.by_key);
            listed.is_read_twice = true;
        }
        match (listed.by_key.get(key), &listed.gap) {
            (Some(found), _) => Ok(found.clone()),
            (None, Some(gap)) => Err(Fault::Refused(gap.clone())),
            (None, None) => Ok(Vec::new()),
        }
    }

    fn read_list(&self, list: &Query) -> Result<KeyList, Fault> {
        let mut by_key: HashMap<String, Vec<Json>> = HashMap::new();
        let gap = self.each_once(list, None, ListPurpose::Listing, &mut |item| {
            if let Some(key) = self.endpoint.key_field.as_ref().and_then(|key_field| key_field.id(&item)) {
                by_key.entry(key.trim().into()).or_default().push(item);
            }
            ControlFlow::Continue(())
        })?;
        Ok(KeyList { by_key, gap, is_read_twice: false })
    }

    /// Gives each record once, and returns the reason why some may be missing, if there is one.
    pub(super) fn each_once(
        &self,
        query: &Query,
        write: Option<&Write>,
        purpose: ListPurpose,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<Option<String>, Fault> {
        let since = self.endpoint.since.as_ref().and_then(|since| since.start.as_ref());
        let since = since.filter(|_| query.call.asks_for("since"));
        let (mut ids, mut count, mut has_repeats) = (HashSet::new(), 0, false);
        let summary =
            self.walk(query, ListRequest { write, since, ..ListRequest::default() }, purpose, &mut |item| {
                if self.endpoint.id.id(&item).is_some_and(|id| !ids.insert(Text::from(id))) {
                    has_repeats = true;
                    return ControlFlow::Continue(());
                }
                count += 1;
                take(item)
            })?;
        let label = format!("{} {}", query.call.method.as_str(), query.call.url);
        Ok(summary.cut_short.or_else(|| match summary.total {
            Some(total) => {
                (count < total).then(|| format!("{label}: it gave {count} of its {total} items. Check page"))
            }
            None => (has_repeats && query.page.is_some()).then(|| {
                format!("{label}: its pages repeat an item, so they may skip another. Sort them by ID")
            }),
        }))
    }
}
