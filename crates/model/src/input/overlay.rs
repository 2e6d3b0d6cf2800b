//! Lays changes to a keyed list over a version of it that is still waiting.

use foldhash::HashMap;

use super::{Operation, Place, operation, operation_of, without_operation};
use crate::{Field, Given, Raw, Spelling};

impl Field {
    /// What to keep when a source sends `newer` for this field while `older` waits in quarantine.
    /// It is `newer`, unless that changes single items of a keyed list. An `older` that would leave
    /// the result invalid is dropped.
    pub fn overlay(&self, older: &Raw, newer: &Raw, spelling: &Spelling) -> Raw {
        let is_patch = !self.key().is_empty() && matches!(self.parse(newer, spelling), Ok(Given::Patch(_)));
        let merged = is_patch.then(|| self.merge_items(older, newer, spelling)).flatten();
        merged.filter(|merged| self.parse(merged, spelling).is_ok()).unwrap_or_else(|| newer.clone())
    }

    /// Items stay as they were sent, because the result is read again by the source's spelling.
    fn merge_items(&self, older: &Raw, newer: &Raw, spelling: &Spelling) -> Option<Raw> {
        let place = Place::Field(&self.name);
        let key_of = |item: &Raw| self.key_of_item(&self.key_members(item, spelling, &place).ok()?);
        let mut items = self.raw_items(older, &place).ok()?.into_owned();
        let stays_patch = items.iter().any(|item| operation_of(item).is_some());
        let places: HashMap<_, _> =
            items.iter().enumerate().filter_map(|(at, item)| Some((key_of(item)?, at))).collect();
        for change in self.raw_items(newer, &place).ok()?.iter().filter(|item| !item.is_blank()) {
            let item = match operation(change, &place).ok()? {
                _ if stays_patch => change.clone(),
                Operation::Upsert => without_operation(change),
                Operation::Delete => Raw::Null,
            };
            match places.get(&key_of(change)?) {
                Some(&at) => items[at] = item,
                None => items.push(item),
            }
        }
        items.retain(|item| !item.is_blank());
        Some(Raw::List(items))
    }
}
