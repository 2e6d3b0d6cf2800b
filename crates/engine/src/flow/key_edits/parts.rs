//! Rows that differ in one part of their keys and in nothing else. They need no names to be recognised.

use std::collections::BTreeMap;

use crosstie_model::Field;
use foldhash::HashMap;

use super::{
    Census, Doubt, FormerRow, KeyEdits, ReadRow,
    census::ROWS_BEYOND_CHANCE,
    judge::MOST_CANDIDATES,
    layout::{KeyLayout, digest},
};

impl KeyLayout<'_> {
    /// If the price list `retail` is renamed, nearly all its rows are gone, and each is there under the new name. A
    /// few such rows are in doubt, and many are no accident.
    pub(super) fn follow_renamed_parts(
        &self,
        census: &Census,
        gone: &mut Vec<FormerRow>,
        new: &mut Vec<ReadRow>,
        edits: &mut KeyEdits,
    ) {
        for part in self.plain_parts() {
            let mut renames = BTreeMap::<_, Vec<_>>::new();
            for (old, row) in self.equal_but_for(part, gone, new) {
                renames
                    .entry([&old.held, &row.held].map(|held| digest([&part], held)))
                    .or_default()
                    .push((old, row));
            }
            let is_whole = |pairs: &Vec<(&FormerRow, _)>| {
                pairs.len() > 1 && pairs.len() * 10 >= census.rows_with_part(part, &pairs[0].0.held) * 9
            };
            let renames = Vec::from_iter(renames.into_values().filter(is_whole));
            // Two lists with equal prices may be gone, or new, and a row is then in several pairs.
            let mut paired = HashMap::<_, u32>::default();
            for (old, row) in renames.iter().flatten() {
                [&old.link.identity.id, &row.id]
                    .into_iter()
                    .for_each(|id| *paired.entry(id.clone()).or_default() += 1);
            }
            for pairs in &renames {
                for (link, id) in pairs.iter().map(|(old, row)| (old.link.clone(), row.id.clone())) {
                    let is_only_pair = paired[&link.identity.id] + paired[&id] == 2;
                    if pairs.len() >= ROWS_BEYOND_CHANCE && is_only_pair && !link.row.is_missing {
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
        let mut by_rest = HashMap::<_, Vec<_>>::default();
        for (rest, old) in gone.iter().filter_map(|old| Some((self.all_but_part(part, &old.held)?, old))) {
            by_rest.entry(rest).or_default().push(old);
        }
        let equals = |row: &'r ReadRow| {
            let former = self.all_but_part(part, &row.held).and_then(|rest| by_rest.get(&rest));
            former.into_iter().flatten().take(MOST_CANDIDATES).map(move |&old| (old, row))
        };
        new.iter().flat_map(equals).collect()
    }
}
