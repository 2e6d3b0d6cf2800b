//! Which rows are which things, and what users did to them. The hub sees none of this, and the checker judges by
//! it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::{Index, IndexMut},
};

use serde_json::Value as Json;

use super::plan::TableKind;

/// A real account, contact or order. Its rows show it in their `tag`, which nobody edits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaggedThing(usize);

/// One text that a user typed. No two are alike, and each keeps its number however a system tidies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TextEdit(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThingState {
    Live,
    Deleted,
    /// A user deactivated it, and then took that back. Until the hub has read as much, it may delete its rows.
    Reactivated,
    /// A restore has left the hub no way to tell. It may end in every system, or in none.
    Unknowable,
}

pub struct ThingFacts {
    pub kind: TableKind,
    pub state: ThingState,
    /// The last edit of each field, which must not be lost. For a deleted thing, only the edits that its deleter
    /// never saw.
    pub last_edits: BTreeMap<&'static str, TextEdit>,
    /// The parent that a user gave it last, which must not be lost either.
    pub last_parent: Option<TaggedThing>,
    pub all_parents: BTreeSet<TaggedThing>,
    /// Since then a system has emptied its reference, because a user deleted that parent.
    pub is_orphaned: bool,
}

#[derive(Default)]
pub struct FlowTruth {
    things: Vec<ThingFacts>,
    edits: Vec<(TaggedThing, String)>,
}

impl FlowTruth {
    pub fn add(&mut self, kind: TableKind) -> TaggedThing {
        let (last_edits, last_parent, all_parents) = Default::default();
        self.things.push(ThingFacts {
            kind,
            state: ThingState::Live,
            last_edits,
            last_parent,
            all_parents,
            is_orphaned: false,
        });
        TaggedThing(self.things.len() - 1)
    }

    pub fn things(&self) -> impl ExactSizeIterator<Item = TaggedThing> + use<> {
        (0..self.things.len()).map(TaggedThing)
    }

    pub fn thing_tagged(&self, tag: &Json) -> Option<TaggedThing> {
        number_in(tag).filter(|&number| number < self.things.len()).map(TaggedThing)
    }

    /// Notes an edit, and returns its text, such as `b17-note`, as the user's own system stores it.
    pub fn edit(
        &mut self,
        thing: TaggedThing,
        field: &'static str,
        stored: impl Fn(&str) -> String,
    ) -> String {
        let edit = TextEdit(self.edits.len());
        let text = stored(&format!("{field}{}-note", edit.0));
        self.edits.push((thing, text.clone()));
        self[thing].last_edits.insert(field, edit);
        text
    }

    pub fn set_parent(&mut self, thing: TaggedThing, parent: TaggedThing) {
        (self[thing].last_parent, self[thing].is_orphaned) = (Some(parent), false);
        self[thing].all_parents.insert(parent);
    }

    /// Stops demanding the edits to this field in deleted things. The hub could not save them while its model
    /// lacked the field.
    pub fn forget_edits_of_deleted(&mut self, field: &str) {
        for facts in self.things.iter_mut().filter(|facts| facts.state != ThingState::Live) {
            facts.last_edits.remove(field);
        }
    }

    pub fn edit_in(&self, value: &Json) -> Option<TextEdit> {
        number_in(value).filter(|&number| number < self.edits.len()).map(TextEdit)
    }

    pub fn text_of(&self, edit: TextEdit) -> &str {
        &self.edits[edit.0].1
    }

    pub fn owner_of(&self, edit: TextEdit) -> TaggedThing {
        self.edits[edit.0].0
    }
}

fn number_in(value: &Json) -> Option<usize> {
    value.as_str()?.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok()
}

impl Index<TaggedThing> for FlowTruth {
    type Output = ThingFacts;

    fn index(&self, thing: TaggedThing) -> &ThingFacts {
        &self.things[thing.0]
    }
}

impl IndexMut<TaggedThing> for FlowTruth {
    fn index_mut(&mut self, thing: TaggedThing) -> &mut ThingFacts {
        &mut self.things[thing.0]
    }
}

impl fmt::Display for TaggedThing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thing{}", self.0)
    }
}
