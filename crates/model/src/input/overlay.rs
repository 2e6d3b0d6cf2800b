//! Combines a partial change to a list or a group with an earlier version of it that still waits in
//! quarantine.

use foldhash::HashMap;

use super::{OPERATION, Operation, ValuePath, embedded_json, operation, operation_of};
use crate::{Field, FieldUpdate, Locale, Raw, RawEntity, Text};

impl Field {
    /// What to keep when a source sends `newer` for this field while `older` waits in quarantine.
    /// It is `newer`, unless that changes single items or members. An `older` that would leave
    /// the result invalid is dropped.
    pub fn overlay(&self, older: &Raw, newer: &Raw, locale: &Locale) -> Raw {
        let merged = match self.parse(newer, locale) {
            Ok(FieldUpdate::Patch(_)) => self.merge_items(older, newer, locale),
            Ok(FieldUpdate::Members(_)) => {
                self.members_to_merge(newer).and_then(|newer| self.merge_members(older, newer, locale))
            }
            _ => None,
        };
        merged.filter(|merged| self.parse(merged, locale).is_ok()).unwrap_or_else(|| newer.clone())
    }

    /// The result replaces the whole group if `older` did, and otherwise changes only the members that either
    /// names.
    fn merge_members(&self, older: &Raw, newer: &[(Text, Raw)], locale: &Locale) -> Option<Raw> {
        let mut members = RawEntity(match older {
            Raw::Object(members) => members.clone(),
            cleared if cleared.is_blank() => Vec::new(),
            Raw::Text(json) => {
                return self.merge_members(
                    &embedded_json(older, json, &ValuePath::Field(&self.name)).ok()?,
                    newer,
                    locale,
                );
            }
            _ => return None,
        });
        let unsaid = operation_of(older).is_none().then_some(&Raw::Null);
        for (name, new) in newer.iter().filter(|(name, _)| name.as_str() != OPERATION) {
            let member = self.member(name)?;
            let old = members.get(name).or(unsaid);
            members.set(name, old.map_or_else(|| new.clone(), |old| member.overlay(old, new, locale)));
        }
        Some(Raw::Object(members.0))
    }

    /// Items are kept in the form in which they were sent, because the result is parsed again in the source's
    /// locale.
    fn merge_items(&self, older: &Raw, newer: &Raw, locale: &Locale) -> Option<Raw> {
        let path = ValuePath::Field(&self.name);
        let key_of = |item: &Raw| self.key_of_item(&self.key_members(item, locale, &path).ok()?);
        let mut items = self.raw_items(older, &path).ok()?.into_owned();
        let stays_patch = items.iter().any(|item| operation_of(item).is_some());
        let positions: HashMap<_, _> =
            items.iter().enumerate().filter_map(|(at, item)| Some((key_of(item)?, at))).collect();
        for change in self.raw_items(newer, &path).ok()?.iter().filter(|item| !item.is_blank()) {
            let item = match operation(change, &path).ok()? {
                _ if stays_patch => change.clone(),
                Operation::Upsert => self.without_operation(change),
                Operation::Delete => Raw::Null,
            };
            match positions.get(&key_of(change)?) {
                Some(&at) => items[at] = item,
                None => items.push(item),
            }
        }
        items.retain(|item| !item.is_blank());
        Some(Raw::List(items))
    }
}
