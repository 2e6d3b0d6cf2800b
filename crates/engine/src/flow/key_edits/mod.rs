//! Whether a row of a read is one that the hub knows under another key, because that was changed in the system itself.
//!
//! A user changes the SKU `MUG` to `CUP`. Taken for a delete and a create, that would cost the other systems' rows
//! their other columns and their children. But a real delete and a real new row may agree in a quantity or a status,
//! and taking those for one row would give the new thing what belonged to the old. So only a row's *description* counts
//! as evidence: its names and other free text, where those tell the system's rows apart.
//!
//! | the rows | verdict |
//! | --- | --- |
//! | differ only in their keys, and have a name that no other row has | one row: the link follows it |
//! | share such a name or much of it, but differ in more, or the old key is in use again | in doubt: a steward decides |
//! | share nothing that tells rows apart | two things |

mod census;
mod layout;
mod parents;

pub use census::{Census, LookalikeSearch};
use crosstie_model::{Domain, Fields, RawEntity, Reference, Source, Text, Value};
use foldhash::{HashMap, HashSet};
pub use layout::KeyLayout;
use layout::{Clue, ValuesDigest, digest};
use parents::UnknownParent;

use super::AbsentLink;
use crate::{
    Engine, EngineError, EntityKey, Record, Seen,
    references::{Target, targets_in},
};

/// What a linked row held, if the read lacks the row or shows another description under its key.
pub struct FormerRow {
    link: AbsentLink,
    /// Each reference is in the ID that its target has now.
    held: Fields,
}

/// A row of the read that is new, or that has a new description.
pub struct ReadRow {
    id: Text,
    held: Fields,
    /// Its key, and what that was under each earlier ID of a parent. Such an ID may belong to another parent by now.
    keys: Vec<ValuesDigest>,
    unknown_parents: Vec<UnknownParent>,
}

/// A row of the read that may be this linked row under another key.
pub struct Doubt {
    pub id: Text,
    pub link: AbsentLink,
    /// The read shows another description under the link's key. Otherwise it lacks that key.
    pub is_key_in_use: bool,
}

/// What the former rows and the rows of one read are to each other.
#[derive(Default)]
pub struct KeyEdits {
    /// The links that follow their rows, each with the row's new ID.
    pub moved: Vec<(AbsentLink, Text)>,
    pub doubts: Vec<Doubt>,
    /// These links, and the rows with these IDs, may be the same rows under a parent's new key. Only a read of the
    /// parent's flow can tell, so neither a delete nor a create follows from them yet.
    pub waiting_links: Vec<AbsentLink>,
    pub waiting_rows: Vec<Text>,
}

impl ReadRow {
    /// The row's ID, if its key names a parent that the parent's next read may show to be an old one under a new key.
    pub fn awaiting_parent(&self) -> Option<&Text> {
        self.unknown_parents.iter().any(|parent| !parent.is_read_since).then_some(&self.id)
    }
}

/// Holds one read's former rows, and is offered its new ones.
pub struct KeyEditJudge<'l> {
    layout: &'l KeyLayout<'l>,
    gone: Vec<FormerRow>,
    /// Each linked row with a new description, as it was and as it is.
    overwritten: Vec<(FormerRow, ReadRow)>,
    new: Vec<ReadRow>,
    /// The keys and the descriptions of the former rows.
    digests: HashSet<ValuesDigest>,
    clues: HashSet<Clue>,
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
            digests.extend(layout.description(held).into_iter().chain([digest(&layout.key, held)]));
            clues.extend(layout.clues(held));
        }
        Self { layout, gone, overwritten, new: Vec::new(), digests, clues }
    }

    /// Keeps the row only if it has something in common with a former row, since a read may bring a million.
    pub fn offer(&mut self, row: ReadRow) {
        let digests = self.layout.description(&row.held).into_iter().chain(row.keys.iter().copied());
        if !row.unknown_parents.is_empty()
            || digests.into_iter().any(|digest| self.digests.contains(&digest))
            || self.layout.clues(&row.held).iter().any(|clue| self.clues.contains(clue))
        {
            self.new.push(row);
        }
    }

    /// `count_all` has the census count every linked row of the source. It is called only if some pair depends on that.
    pub fn finish<E>(mut self, count_all: impl FnOnce(&mut Census) -> Result<(), E>) -> Result<KeyEdits, E> {
        let mut edits = KeyEdits::default();
        self.layout.follow_parents(&mut self.gone, &mut self.new, &mut edits);
        self.layout.await_parents(&mut self.gone, &mut self.new, &mut edits);
        // A row that an earlier read lacked too was gone before the new one came.
        self.gone.retain(|row| !row.link.row.is_missing);
        if !self.new.is_empty() || self.has_passed_clue() {
            let mut census = Census::new(self.layout, self.clues.drain());
            count_all(&mut census)?;
            self.pair_equal_rows(&census, &mut edits);
            self.doubt_similar_rows(&census, &mut edits);
        }
        Ok(edits)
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

    /// Takes out the gone and the new rows that differ only in their keys, and have a description of their own.
    fn pair_equal_rows(&mut self, census: &Census, edits: &mut KeyEdits) {
        let mut by_description = HashMap::<_, Vec<_>>::default();
        for row in &self.new {
            by_description.entry(self.layout.description(&row.held)).or_default().push(row);
        }
        let mut paired = HashSet::default();
        self.gone.retain(|old| {
            let description = self.layout.description(&old.held).filter(|own| census.is_unique(own));
            let alike =
                description.and_then(|own| by_description.get(&Some(own))).map_or(&[][..], Vec::as_slice);
            let is_sure = alike.len() == 1 && census.is_named(&old.held);
            let before = paired.len();
            for new in alike.iter().filter(|new| self.layout.differs_only_in_key(&old.held, &new.held)) {
                let (link, id) = (old.link.clone(), new.id.clone());
                paired.insert(id.clone());
                match is_sure {
                    true => edits.moved.push((link, id)),
                    false => edits.doubts.push(Doubt { id, link, is_key_in_use: false }),
                }
            }
            paired.len() == before
        });
        self.new.retain(|row| !paired.contains(&row.id));
    }

    /// Finds the rows that have at least half of the clues by which a former row could be told from all others.
    fn doubt_similar_rows(&self, census: &Census, edits: &mut KeyEdits) {
        let telling = |row: &FormerRow| {
            Vec::from_iter(self.layout.clues(&row.held).into_iter().filter(|clue| census.is_telling(clue)))
        };
        let is_enough = |shared: usize, all: usize| shared * 2 >= all;
        // `Mug` that has become `Small mug` is still itself, whatever a new `Large mug` has of its name.
        let is_replaced = |(former, now): &&(FormerRow, ReadRow)| {
            let (before, kept) = (telling(former), self.layout.clues(&now.held));
            let shared = before.iter().filter(|clue| kept.binary_search(clue).is_ok()).count();
            before.is_empty() || !is_enough(shared, before.len())
        };
        let replaced = Vec::from_iter(self.overwritten.iter().filter(is_replaced));
        let gone = self.gone.iter().map(|row| (row, false));
        let former = Vec::from_iter(gone.chain(replaced.iter().map(|(former, _)| (former, true))));
        let (mut owners, mut totals) = (HashMap::default(), Vec::new());
        for (at, (row, _)) in former.iter().enumerate() {
            let clues = telling(row);
            totals.push(clues.len());
            owners.extend(clues.into_iter().map(|clue| (clue, at)));
        }
        let new = self.new.iter().map(|row| (row, None));
        for (row, own) in new.chain(replaced.iter().map(|(own, now)| (now, Some(own)))) {
            let mut shared = Vec::from_iter(
                self.layout.clues(&row.held).iter().filter_map(|clue| owners.get(clue).copied()),
            );
            shared.sort_unstable();
            for run in shared.chunk_by(usize::eq).filter(|run| is_enough(run.len(), totals[run[0]])) {
                let (old, is_key_in_use) = former[run[0]];
                // Two rows may trade their names. If another value goes with each name, they have traded their keys.
                let is_only_renamed =
                    |own: &FormerRow| self.layout.values_passed(&old.held, (&own.held, &row.held)) < 2;
                if !(is_key_in_use && own.is_some_and(is_only_renamed))
                    && self.layout.has_same_parents(&old.held, &row.held)
                {
                    edits.doubts.push(Doubt { id: row.id.clone(), link: old.link.clone(), is_key_in_use });
                }
            }
        }
    }
}

impl Engine<'_> {
    pub fn former_row(
        &mut self,
        (domain, source): (&Domain, &Source),
        record: &Record,
        link: AbsentLink,
    ) -> Result<Option<FormerRow>, EngineError> {
        let Some(index) = record.replica_index(source.id, &link.identity.key) else { return Ok(None) };
        let mut held = record.replicas[index].view().clone();
        for (field, value) in self.renamed_references(domain, &record.replicas[index])?.iter() {
            held.set(field, value.clone());
        }
        Ok(Some(FormerRow { link, held }))
    }

    /// `is_read_since` says whether a parent's flow has been read since the rows' own flow last was.
    pub fn read_rows(
        &mut self,
        (domain, source): (&Domain, &Source),
        layout: &KeyLayout,
        rows: &[&RawEntity],
        is_read_since: impl Fn(&EntityKey) -> bool,
    ) -> Result<Vec<ReadRow>, EngineError> {
        let (mut read, mut parents) = (Vec::with_capacity(rows.len()), Vec::new());
        for (at, row) in rows.iter().enumerate() {
            let (id, held) = (row.id().unwrap_or_default().into(), layout.held(row));
            for (part, field) in layout.key.iter().enumerate() {
                let targets = targets_in(self.model, field, source.id, held.value(field.id));
                parents.extend(targets.into_iter().map(|target| (at, part, target)));
            }
            read.push(ReadRow {
                id,
                keys: vec![digest(&layout.key, &held)],
                held,
                unknown_parents: Vec::new(),
            });
        }
        self.prefetch_target_records(parents.iter().map(|(.., target)| target.clone()).collect())?;
        for (at, part, target) in parents {
            let (Target::Link(key), row) = (&target, &mut read[at]) else { continue };
            let parents = self.domain(key.domain)?;
            let is_listed = parents.source(key.source).is_some_and(|its| self.model.lists(parents, its));
            if let Some((parent, true)) = self.locate(&target)? {
                for (_, id) in
                    self.set.record(parent)?.former_links.iter().filter(|(of, _)| *of == key.source)
                {
                    let mut former = row.held.clone();
                    former.set(layout.key[part].id, Value::Reference(Reference::Foreign(id.clone())));
                    row.keys.push(digest(&layout.key, &former));
                }
            } else if is_listed && key.domain != domain.id {
                let is_read_since = is_read_since(key) && !self.is_in_doubt(key)?;
                row.unknown_parents.push(UnknownParent { part, is_read_since });
            }
        }
        Ok(read)
    }
}
