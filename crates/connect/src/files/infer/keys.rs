//! Finding the columns that identify entities, and those that refer to them.

use std::{cmp::Reverse, ptr};

use super::{
    distinct::Overlap,
    naming::{self, IdLikeness},
    profile::Profile,
    sample::Sample,
};
use crate::files::names::normalized_name;

/// Real files have a few references to entities that are gone.
const PERCENT_FOUND: usize = 90;
/// With fewer distinct values, short codes and numbers are found in another file by chance.
const VALUES_BEYOND_CHANCE: usize = 20;
/// Numeric IDs are sparse if they use less than one in this many of the numbers in their range. Other numbers
/// then seldom hit them by chance.
const SPARSE: u128 = 10;

/// A column, and the file that it is in.
#[derive(Clone, Copy)]
pub(super) struct SampleColumn<'a> {
    pub sample: &'a Sample,
    pub profile: &'a Profile,
}

impl SampleColumn<'_> {
    fn likeness(self) -> IdLikeness {
        naming::id_likeness(&self.profile.name, &self.sample.domain)
    }

    fn can_identify(self) -> bool {
        let Self { sample, profile } = self;
        let is_right_kind = sample.rows == 0 || profile.looks_like_ids();
        is_right_kind
            && !profile.is_list
            && profile.filled == sample.rows
            && profile.longest <= sample.id_bytes
    }
}

fn columns(sample: &Sample) -> impl Iterator<Item = SampleColumn<'_>> {
    sample.columns().iter().map(move |profile| SampleColumn { sample, profile })
}

/// Chooses a file's ID column. It prefers a name that sounds like an ID, then unique values, then being
/// referred to by other columns.
pub(super) fn choose_id<'a>(sample: &'a Sample, all: &[Sample]) -> Option<SampleColumn<'a>> {
    if let Some(chosen) = sample.chosen_id {
        return columns(sample).nth(chosen);
    }
    let candidates = columns(sample).filter(|column| column.can_identify());
    // A column named like the file's own ID may have repeats, as in a log of changes. It is still a better
    // choice than one that merely happens to be unique.
    let candidates =
        candidates.filter(|key| !key.profile.values.has_repeats || key.likeness() >= IdLikeness::OwnId);
    candidates.min_by_key(|&key| {
        let referrers = all.iter().flat_map(columns).filter(|&column| refers(column, key)).count();
        let likeness = key.likeness();
        let is_unique = !key.profile.values.has_repeats;
        Reverse((likeness > IdLikeness::None, is_unique, referrers, likeness))
    })
}

/// The domain that a column refers to, given each file's ID column.
pub(super) fn target<'a>(column: SampleColumn, ids: &[Option<SampleColumn<'a>>]) -> Option<&'a str> {
    let targets: Vec<_> = ids.iter().flatten().filter(|&&key| refers(column, key)).collect();
    let named: Vec<_> = targets.iter().filter(|&&&key| names_target(column, key)).collect();
    match (&named[..], &targets[..]) {
        (&[key], _) | ([], [key]) => Some(&key.sample.domain),
        _ => None,
    }
}

fn names_target(column: SampleColumn, key: SampleColumn) -> bool {
    let name = &column.profile.name;
    if ptr::eq(column.sample, key.sample) {
        // Within one file, the name must suggest a hierarchy, as `parent_id` does. Among orders,
        // `order_total` mentions the domain but refers to no other order.
        return naming::suggests_hierarchy(name);
    }
    let shares_specific_name =
        normalized_name(name) == normalized_name(&key.profile.name) && key.likeness() == IdLikeness::SomeId;
    naming::mentions(name, &key.sample.domain) || shares_specific_name
}

fn refers(column: SampleColumn, key: SampleColumn) -> bool {
    let (values, ids) = (column.profile, key.profile);
    let is_own_id = column.likeness() >= IdLikeness::OwnId && !values.values.has_repeats;
    // A column that repeats each row's own ID would be found among the IDs too, but is no reference.
    let is_alias = ptr::eq(column.sample, key.sample) && values.also_in_other_column * 2 > values.filled;
    if ptr::eq(values, ids) || !values.looks_like_ids() || is_alias {
        return false;
    }
    let is_named = names_target(column, key);
    if !is_named && (is_own_id || key.likeness() == IdLikeness::None) {
        return false;
    }
    let Overlap { tried, found } = values.values.overlap(&ids.values);
    if found == 0 || found * 100 < tried * PERCENT_FOUND {
        return false;
    }
    match ids.range {
        // The name must sound like an ID too. `store_count` mentions the stores, and its small numbers are
        // all found among their IDs.
        Some(_) if is_named && naming::may_hold_ids(&values.name, &key.sample.domain) => true,
        Some((least, greatest)) => {
            found >= VALUES_BEYOND_CHANCE
                && u128::from(greatest.abs_diff(least)) > u128::from(ids.filled) * SPARSE
        }
        None if values.range.is_some() => is_named,
        // Short codes overlap by chance: `NA` and `SA` are continents as well as countries.
        None if values.is_short_letters => is_named || found >= VALUES_BEYOND_CHANCE,
        None => true,
    }
}

/// Whether a rule on this column would match across sources and never within the file.
pub(super) fn is_match_key(profile: &Profile) -> bool {
    let is_unique =
        profile.folded_values.as_ref().is_some_and(|values| values.is_exact() && !values.has_repeats);
    is_unique && profile.looks_like_ids()
}
