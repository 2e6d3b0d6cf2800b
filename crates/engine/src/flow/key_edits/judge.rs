//! Compares one read's former rows with its new ones.

use foldhash::{HashMap, HashSet};

use super::{
    Census, Doubt, FormerRow, KeyEdits, ReadRow,
    layout::{Clue, ClueKind, KeyLayout, ValuesDigest, digest},
};
use crate::{Seen, index::sorted_set};

/// Of very many equal rows, each new one is said to be possibly this many of the gone ones.
const MOST_CANDIDATES: usize = 5;

/// Holds one read's former rows, and is offered its new ones.
pub struct KeyEditJudge<'l> {
    layout: &'l KeyLayout<'l>,
    gone: Vec<FormerRow>,
    /// Each linked row with a new description, as it was and as it is.
    overwritten: Vec<(FormerRow, ReadRow)>,
    new: Vec<ReadRow>,
    offered: usize,
    /// The keys, the descriptions and the values of the former rows.
    digests: HashSet<ValuesDigest>,
    /// The gone rows' keys, each without one of its parts.
    gone_keys: HashSet<ValuesDigest>,
    clues: HashSet<Clue>,
    edits: KeyEdits,
}

impl<'l> KeyEditJudge<'l> {
    pub fn new(
        layout: &'l KeyLayout,
        mut gone: Vec<FormerRow>,
        overwritten: Vec<(FormerRow, ReadRow)>,
    ) -> Self {
        gone.retain(|row| row.link.row.seen != Seen::Never);
        let (mut digests, mut clues) = (HashSet::default(), HashSet::default());
        for FormerRow { held, .. } in gone.iter().chain(overwritten.iter().map(|(former, _)| former)) {
            digests.extend(layout.digests(held).chain([digest(&layout.key, held)]));
            clues.extend(layout.clues(held));
        }
        let gone_keys = gone.iter().flat_map(|row| layout.partial_keys(&row.held)).collect();
        Self {
            layout,
            gone,
            overwritten,
            new: Vec::new(),
            offered: 0,
            gone_keys,
            digests,
            clues,
            edits: KeyEdits::default(),
        }
    }

    /// Keeps the row only if it has something in common with a former row, since a read may bring a million.
    pub fn offer(&mut self, row: ReadRow) {
        self.offered += 1;
        let digests = || self.layout.digests(&row.held).chain(row.keys.iter().copied());
        if !row.unknown_parents.is_empty()
            || self.layout.compares_values
                && self.layout.partial_keys(&row.held).any(|rest| self.gone_keys.contains(&rest))
            || digests().any(|digest| self.digests.contains(&digest))
            || self.layout.clues(&row.held).iter().any(|clue| self.clues.contains(clue))
        {
            self.new.push(row);
        }
    }

    /// `count_all` has the census count every linked row of the source. It is called only if some pair depends on that.
    pub fn finish<E>(mut self, count_all: impl FnOnce(&mut Census) -> Result<(), E>) -> Result<KeyEdits, E> {
        self.layout.follow_parents(&mut self.gone, &mut self.new, &mut self.edits);
        self.layout.await_parents(&mut self.gone, &mut self.new, &mut self.edits);
        // A row that an earlier read lacked too was gone before the new one came. It counts only while its delete waits.
        self.gone.retain(|row| !row.link.row.is_missing || self.layout.deletes_missing);
        if !self.new.is_empty() || self.has_passed_clue() {
            let mut census =
                Census::new(self.layout, self.clues.drain(), self.gone.iter().map(|row| &row.held));
            count_all(&mut census)?;
            self.layout.follow_renamed_parts(&census, &mut self.gone, &mut self.new, &mut self.edits);
            self.pair_equal_rows(&census);
            self.doubt_similar_rows(&census);
        }
        self.layout.doubt_by_values(&self.gone, &self.new, self.offered, &mut self.edits);
        Ok(self.edits)
    }

    /// Whether a linked row has gained a clue that a former row had.
    fn has_passed_clue(&self) -> bool {
        self.overwritten.iter().any(|(former, now)| {
            let before = self.layout.clues(&former.held);
            self.layout
                .clues(&now.held)
                .iter()
                .any(|clue| !before.contains(clue) && self.clues.contains(clue))
        })
    }

    /// Takes out the new rows that differ from a former one only in their keys, and those former rows that are gone.
    fn pair_equal_rows(&mut self, census: &Census) {
        let mut groups = HashMap::<_, (Vec<_>, Vec<_>)>::default();
        let gone = self.gone.iter().map(|row| (row, false));
        for (row, is_key_in_use) in gone.chain(self.overwritten.iter().map(|(former, _)| (former, true))) {
            if census.may_name(&row.held) {
                groups.entry(self.layout.all_but_key(&row.held)).or_default().0.push((row, is_key_in_use));
            }
        }
        for row in &self.new {
            groups.entry(self.layout.all_but_key(&row.held)).and_modify(|(_, new)| new.push(row));
        }
        let mut groups = Vec::from_iter(groups.into_values().filter(|(_, new)| !new.is_empty()));
        groups.sort_unstable_by(|one, other| one.1[0].id.cmp(&other.1[0].id));
        let mut paired = HashSet::default();
        for (former, new) in &groups {
            paired.extend(
                former
                    .iter()
                    .map(|(row, _)| &row.link.identity.id)
                    .chain(new.iter().map(|row| &row.id))
                    .cloned(),
            );
            if let (&[(old, false)], [new]) = (&former[..], &new[..])
                && !old.link.row.is_missing
                && census.names_only_this(&old.held)
            {
                self.edits.moved.push((old.link.clone(), new.id.clone()));
                continue;
            }
            for ((old, is_key_in_use), row) in some_pairs(former, new, MOST_CANDIDATES) {
                self.edits.doubts.push(Doubt { id: row.id.clone(), link: old.link.clone(), is_key_in_use });
            }
        }
        self.gone.retain(|row| !paired.contains(&row.link.identity.id));
        self.new.retain(|row| !paired.contains(&row.id));
    }

    /// Finds the rows that have much of what told a former row from all others.
    fn doubt_similar_rows(&mut self, census: &Census) {
        let layout = self.layout;
        // `Mug` that has become `Small mug` is still itself, whatever a new `Large mug` has of its name.
        let is_replaced = |(former, now): &&(FormerRow, ReadRow)| {
            !resembles(census, &layout.clues(&former.held), &layout.clues(&now.held))
        };
        let replaced = Vec::from_iter(self.overwritten.iter().filter(is_replaced));
        let gone = self.gone.iter().map(|row| (row, false));
        let former = Vec::from_iter(gone.chain(replaced.iter().map(|(former, _)| (former, true))));
        let mut owners = HashMap::default();
        for (at, (row, _)) in former.iter().enumerate() {
            owners.extend(
                layout
                    .clues(&row.held)
                    .into_iter()
                    .filter(|clue| census.is_telling(clue))
                    .map(|clue| (clue, at)),
            );
        }
        let new = self.new.iter().map(|row| (row, None));
        for (row, own) in new.chain(replaced.iter().map(|(own, now)| (now, Some(own)))) {
            let clues = layout.clues(&row.held);
            for at in sorted_set(clues.iter().filter_map(|clue| owners.get(clue).copied()).collect()) {
                let (old, is_key_in_use) = former[at];
                // Two rows may trade their names. If another value goes with each name, they have traded their keys.
                let is_only_renamed =
                    |own: &FormerRow| layout.values_passed(&old.held, (&own.held, &row.held)) < 2;
                if resembles(census, &layout.clues(&old.held), &clues)
                    && layout.has_same_parents(&old.held, &row.held)
                    && !(is_key_in_use && own.is_some_and(is_only_renamed))
                {
                    self.edits.doubts.push(Doubt {
                        id: row.id.clone(),
                        link: old.link.clone(),
                        is_key_in_use,
                    });
                }
            }
        }
    }
}

/// All the pairs, or if there are more than `most` former rows, only so many for each turn. Every row is in a pair.
pub(super) fn some_pairs<F: Copy, N: Copy>(
    former: &[F],
    new: &[N],
    most: usize,
) -> impl Iterator<Item = (F, N)> {
    let turns = if new.is_empty() || former.len() <= most { new.len() } else { former.len().max(new.len()) };
    let pair = |turn, next| (former[(turn + next) % former.len()], new[turn % new.len()]);
    (0..turns).flat_map(move |turn| (0..former.len().min(most)).map(move |next| pair(turn, next)))
}

/// Whether the new clues have a code that only the old row had. Or else whether they have most of the words of its
/// names, and half of the clues that only it had. So John Baker is not like John Smith, even if nobody else is a John.
fn resembles(census: &Census, old: &[Clue], new: &[Clue]) -> bool {
    let kept_of = |is_counted: &dyn Fn(&Clue) -> bool| {
        let counted = old.iter().filter(|clue| is_counted(clue));
        counted
            .fold((0, 0), |(kept, all), clue| (kept + usize::from(new.binary_search(clue).is_ok()), all + 1))
    };
    let (codes, _) = kept_of(&|clue| clue.kind == ClueKind::Code && census.is_telling(clue));
    let (words, all_words) = kept_of(&|clue| clue.kind == ClueKind::Word && census.holds_names(clue.field));
    let (telling, all_telling) = kept_of(&|clue| census.is_telling(clue));
    codes > 0 || words * 2 > all_words && telling > 0 && telling * 2 >= all_telling
}
