//! Rows that differ in one part of their keys and in nothing else. They need no names to be recognised.

use std::collections::BTreeMap;

use crosstie_model::{Field, FieldType, Fields};
use foldhash::HashMap;

use super::{
    Census, Doubt, FormerRow, KeyEdits, ReadRow,
    census::ROWS_BEYOND_CHANCE,
    judge::some_pairs,
    layout::{KeyLayout, digest},
};

/// So many lists may have the same price for a product, and still be told apart by their other prices.
const MOST_EQUAL_ROWS: usize = 20;

/// Among many deletes and many inserts, a few rows are equal by chance.
const MOST_ROWS_FOR_EACH_PAIR: usize = 4;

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
        for part in self.plain_parts().filter(|part| !is_time(part)) {
            let mut renames = BTreeMap::<_, Vec<_>>::new();
            let groups = self.equal_but_for(part, gone, new);
            for (old, row) in groups.iter().flat_map(|(former, new)| some_pairs(former, new, MOST_EQUAL_ROWS))
            {
                renames
                    .entry([&old.held, &row.held].map(|held| digest([&part], held)))
                    .or_default()
                    .push((old, row));
            }
            let rows_before = |pairs: &[(&FormerRow, _)]| census.rows_with_part(part, &pairs[0].0.held);
            let is_certain = |pairs: &[(&FormerRow, _)]| {
                pairs.len() >= ROWS_BEYOND_CHANCE
                    && pairs.len() * 10 >= rows_before(pairs) * 9
                    && pairs.iter().any(|(old, _)| self.has_values_beside_key(&old.held))
            };
            let is_likely = |pairs: &[_]| pairs.len() > 1 && pairs.len() * 2 > rows_before(pairs);
            renames.retain(|_, pairs| is_certain(pairs) || self.compares_values && is_likely(pairs));
            // Two lists with equal prices may be gone, or new, and a row is then in several pairs.
            let mut paired = HashMap::<_, u32>::default();
            for (old, row) in renames.values().flatten() {
                [&old.link.identity.id, &row.id]
                    .into_iter()
                    .for_each(|id| *paired.entry(id.clone()).or_default() += 1);
            }
            for pairs in renames.values() {
                let is_certain = is_certain(pairs);
                for (link, id) in pairs.iter().map(|(old, row)| (old.link.clone(), row.id.clone())) {
                    let is_only_pair = paired[&link.identity.id] + paired[&id] == 2;
                    if is_certain && is_only_pair && !link.row.is_missing {
                        edits.moved.push((link, id));
                    } else {
                        edits.doubts.push(Doubt { id, link, is_key_in_use: false });
                    }
                }
            }
            let new_names = HashMap::from_iter(renames.into_keys().map(|[old, new]| (old, new)));
            gone.retain(|row| !paired.contains_key(&row.link.identity.id));
            new.retain(|row| !paired.contains_key(&row.id));
            // The list's other rows may have been given new prices too.
            let key = |row: &Fields, name| (name, self.key_but_part(part, row));
            let by_key = HashMap::from_iter(
                new.iter().map(|row| (key(&row.held, digest([&part], &row.held)), &row.id)),
            );
            for old in gone.iter().filter(|_| self.compares_values) {
                let id = new_names
                    .get(&digest([&part], &old.held))
                    .and_then(|&name| by_key.get(&key(&old.held, name)));
                edits.doubts.extend(id.map(|&id| Doubt {
                    id: id.clone(),
                    link: old.link.clone(),
                    is_key_in_use: false,
                }));
            }
        }
    }

    /// Doubts the new rows that have the values of a gone one. `offered` counts the read's new rows, of which `new`
    /// has only some.
    pub(super) fn doubt_by_values(
        &self,
        gone: &[FormerRow],
        new: &[ReadRow],
        offered: usize,
        edits: &mut KeyEdits,
    ) {
        for part in self.plain_parts().filter(|_| self.compares_values) {
            let mut groups = self.equal_but_for(part, gone, new);
            // An edit of keys leaves as many rows as there were.
            groups.retain(|(old, new)| old.len() == new.len() && self.has_values_beside_key(&old[0].held));
            let paired: usize = groups.iter().map(|(old, _)| old.len()).sum();
            if paired * MOST_ROWS_FOR_EACH_PAIR < gone.len().min(offered)
                || is_time(part) && paired >= ROWS_BEYOND_CHANCE
            {
                continue;
            }
            for (old, row) in groups.iter().flat_map(|(old, new)| some_pairs(old, new, MOST_EQUAL_ROWS)) {
                edits.doubts.push(Doubt { id: row.id.clone(), link: old.link.clone(), is_key_in_use: false });
            }
        }
    }

    /// The gone rows and the new ones, in groups that differ only in this part. Each group has a gone row.
    fn equal_but_for<'r>(
        &self,
        part: &Field,
        gone: &'r [FormerRow],
        new: &'r [ReadRow],
    ) -> Vec<(Vec<&'r FormerRow>, Vec<&'r ReadRow>)> {
        let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (rest, old) in gone.iter().filter_map(|old| Some((self.all_but_part(part, &old.held)?, old))) {
            groups.entry(rest).or_default().0.push(old);
        }
        for (rest, row) in new.iter().filter_map(|row| Some((self.all_but_part(part, &row.held)?, row))) {
            groups.entry(rest).and_modify(|(_, new)| new.push(row));
        }
        groups.into_values().collect()
    }
}

/// Stock that is counted daily drops its oldest day and gains a new one, often with the same numbers.
fn is_time(part: &Field) -> bool {
    matches!(part.kind, FieldType::Date | FieldType::DateTime)
}
