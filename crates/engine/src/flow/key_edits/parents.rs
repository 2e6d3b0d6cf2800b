//! Rows whose keys have a parent's key as a part, and so change along with it.

use foldhash::{HashMap, HashSet};

use crosstie_model::Fields;

use super::{
    FormerRow, KeyEdits, ReadRow,
    layout::{KeyLayout, ValuesDigest, digest},
};

/// A parent that a row's key names, and that the hub does not know.
pub(super) struct UnknownParent {
    /// The index of the reference among the key's fields.
    pub part: usize,
    /// The parent's flow has been read since the row's own flow last was.
    pub is_read_since: bool,
}

impl KeyLayout<'_> {
    /// Pairs the rows whose keys have only changed along with a parent's, which the hub has followed already.
    pub(super) fn follow_parents(
        &self,
        gone: &mut Vec<FormerRow>,
        new: &mut Vec<ReadRow>,
        edits: &mut KeyEdits,
    ) {
        if !self.has_parent_in_key() {
            return;
        }
        let mut by_key: HashMap<_, _> =
            gone.iter().enumerate().map(|(at, row)| (digest(&self.key, &row.held), at)).collect();
        let mut moved = HashSet::default();
        new.retain(|row| {
            let at = row.keys.iter().find_map(|key| by_key.remove(key));
            edits.moved.extend(at.map(|at| (gone[at].link.clone(), row.id.clone())));
            moved.extend(at.map(|at| gone[at].link.identity.key.clone()));
            at.is_none()
        });
        gone.retain(|row| !moved.contains(&row.link.identity.key));
    }

    /// Sets aside the rows whose keys differ only in parents that the hub has not read yet.
    pub(super) fn await_parents(
        &self,
        gone: &mut Vec<FormerRow>,
        new: &mut Vec<ReadRow>,
        edits: &mut KeyEdits,
    ) {
        let parts_of = |row: &ReadRow| Vec::from_iter(row.unknown_parents.iter().map(|parent| parent.part));
        let key_without = |parts: &[usize], row: &Fields| {
            let kept = self.key.iter().enumerate().filter(|(at, _)| !parts.contains(at));
            digest(kept.map(|(_, field)| field), row)
        };
        // For each set of unknown parts and each rest of a key: whether all those parents' flows have been read since.
        let mut groups = HashMap::<Vec<usize>, HashMap<ValuesDigest, bool>>::default();
        for row in new.iter().filter(|row| !row.unknown_parents.is_empty()) {
            let rest = key_without(&parts_of(row), &row.held);
            *groups.entry(parts_of(row)).or_default().entry(rest).or_insert(true) &=
                row.unknown_parents.iter().all(|parent| parent.is_read_since);
        }
        let mut awaited = HashSet::default();
        let waits = |row: &mut FormerRow| {
            let mut waits = false;
            for (parts, rests) in &groups {
                let rest = key_without(parts, &row.held);
                // If the last read lacked the row too, and the parent's flow has since found no such parent, the
                // reference is simply dangling.
                if rests.get(&rest).is_some_and(|&is_read_since| !(is_read_since && row.link.row.is_missing))
                {
                    awaited.insert((parts.clone(), rest));
                    waits = true;
                }
            }
            waits
        };
        edits.waiting_links.extend(gone.extract_if(.., waits).map(|row| row.link));
        let is_awaited =
            |row: &mut ReadRow| awaited.contains(&(parts_of(row), key_without(&parts_of(row), &row.held)));
        edits.waiting_rows.extend(new.extract_if(.., is_awaited).map(|row| row.id));
    }
}
