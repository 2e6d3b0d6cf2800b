//! Whether a row of a read is one that the hub knows under another key, because that was changed in the system itself.
//!
//! A user changes the SKU `MUG` to `CUP`. Taken for a delete and a create, that would cost the other systems' rows
//! their other columns and their children. But a real delete and a real new row may agree in a quantity or a status,
//! and taking those for one row would give the new thing what belonged to the old. So the evidence is mainly a row's
//! *description*: its names and other free text, where those tell the system's rows apart.
//!
//! | the rows | verdict |
//! | --- | --- |
//! | differ only in their keys, and have a name that no other row has | one row: the link follows it |
//! | differ only in one part of their keys, and many rows with that part have changed alike | one row |
//! | differ only in one part of their keys, and another system has more than the mapped fields to lose | in doubt |
//! | share such a name or much of it, but differ in more, or the old key is in use again | in doubt: a steward decides |
//! | share nothing that tells rows apart | two things |

mod census;
mod doubted_keys;
mod judge;
mod layout;
mod parents;
mod parts;

pub use census::{Census, LookalikeSearch};
use crosstie_model::{Domain, Fields, RawEntity, Reference, Source, Text, Value};
pub use doubted_keys::DoubtedKeys;
pub use judge::KeyEditJudge;
pub use layout::KeyLayout;
pub(super) use layout::is_called_a_name;
use layout::{ValuesDigest, digest};
use parents::UnknownParent;

use super::AbsentLink;
use crate::{
    Engine, EngineError, EntityKey, Record,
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

impl Engine<'_> {
    pub fn former_row(
        &mut self,
        (domain, source): (&Domain, &Source),
        record: &Record,
        link: AbsentLink,
    ) -> Result<Option<FormerRow>, EngineError> {
        let Some(index) = record.replica_index(source.id, &link.identity.key) else { return Ok(None) };
        let mut held = record.replicas[index].view().clone();
        for (field, value) in self.renamed_references(domain, record, &record.replicas[index])?.iter() {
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
                row.unknown_parents.push(UnknownParent { part, is_read_since: is_read_since(key) });
            }
        }
        Ok(read)
    }
}
