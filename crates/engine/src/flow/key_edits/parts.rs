//! Rows that differ in one part of their keys and in nothing else. They need no names to be recognised.

use std::collections::BTreeMap;

use crosstie_model::{Field, FieldType};
use foldhash::HashMap;

use super::{
    Census, Doubt, FormerRow, KeyEdits, ReadRow,
    census::ROWS_BEYOND_CHANCE,
    judge::some_pairs,
    layout::{KeyLayout, digest},
};

/// So many lists may have the same price for a product, and still be told apart by their other prices.
const MOST_EQUAL_ROWS: usize = 20;

impl KeyLayout<'_> {
    /// If the price list `retail` is renamed, its rows are gone, and each is there under the new name. That is certain
    /// if they are many, have values, and have nearly all changed alike. If more than half have, they are in doubt.
    pub(super) fn follow_renamed_parts(
        &self,
        census: &Census,
        gone: &mut Vec<FormerRow>,
        new: &mut Vec<ReadRow>,
        edits: &mut KeyEdits,
    ) {
        // Stock that is counted daily drops its oldest day and gains a new one, often with the same numbers.
        let is_time = |part: &Field| matches!(part.kind, FieldType::Date | FieldType::DateTime);
        for part in self.plain_parts().filter(|part| !is_time(part)) {
            let mut renames = BTreeMap::<_, Vec<_>>::new();
            for (old, row) in self.equal_but_for(part, gone, new) {
                renames
                    .entry([&old.held, &row.held].map(|held| digest([&part], held)))
                    .or_default()
                    .push((old, row));
            }
            let rows_before = |pairs: &[(&FormerRow, _)]| census.rows_with_part(part, &pairs[0].0.held);
            renames.retain(|_, pairs| pairs.len() > 1 && pairs.len() * 2 > rows_before(pairs));
            // Two lists with equal prices may be gone, or new, and a row is then in several pairs.
            let mut paired = HashMap::<_, u32>::default();
            for (old, row) in renames.values().flatten() {
                [&old.link.identity.id, &row.id]
                    .into_iter()
                    .for_each(|id| *paired.entry(id.clone()).or_default() += 1);
            }
            for pairs in renames.values() {
                let is_certain = pairs.len() >= ROWS_BEYOND_CHANCE
                    && pairs.len() * 10 >= rows_before(pairs) * 9
                    && pairs.iter().any(|(old, _)| self.values(&old.held).is_some());
                for (link, id) in pairs.iter().map(|(old, row)| (old.link.clone(), row.id.clone())) {
                    let is_only_pair = paired[&link.identity.id] + paired[&id] == 2;
                    if is_certain && is_only_pair && !link.row.is_missing {
                        edits.moved.push((link, id));
                    } else {
                        edits.doubts.push(Doubt { id, link, is_key_in_use: false });
                    }
                }
            }
            gone.retain(|row| !paired.contains_key(&row.link.identity.id));
            new.retain(|row| !paired.contains_key(&row.id));
        }
    }

    /// A single such row is in doubt if no other row had its values.
    pub(super) fn doubt_by_values(
        &self,
        census: &Census,
        gone: &[FormerRow],
        new: &[ReadRow],
        edits: &mut KeyEdits,
    ) {
        let pairs = self.plain_parts().flat_map(|part| self.equal_but_for(part, gone, new));
        for (old, row) in pairs.filter(|(old, _)| census.has_own_values(&old.held)) {
            edits.doubts.push(Doubt { id: row.id.clone(), link: old.link.clone(), is_key_in_use: false });
        }
    }

    fn equal_but_for<'r>(
        &self,
        part: &Field,
        gone: &'r [FormerRow],
        new: &'r [ReadRow],
    ) -> Vec<(&'r FormerRow, &'r ReadRow)> {
        let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (rest, old) in gone.iter().filter_map(|old| Some((self.all_but_part(part, &old.held)?, old))) {
            groups.entry(rest).or_default().0.push(old);
        }
        for (rest, row) in new.iter().filter_map(|row| Some((self.all_but_part(part, &row.held)?, row))) {
            groups.entry(rest).and_modify(|(_, new)| new.push(row));
        }
        groups.values().flat_map(|(former, new)| some_pairs(former, new, MOST_EQUAL_ROWS)).collect()
    }
}
