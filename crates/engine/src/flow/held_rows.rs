//! Rows that a flow keeps back until its read has ended.

use crosstie_model::{Fields, RawEntity};

use crate::{Digest, LinkRow};

/// How a row of a read compares with what the hub last took under its ID.
pub enum LastSeen {
    /// The ID has no live link.
    Never,
    Same,
    /// It may differ. This is the link's view.
    Other(Fields),
}

/// They are kept encoded, since they may be a whole table.
#[derive(Default)]
pub struct HeldRows(Vec<Box<[u8]>>);

impl HeldRows {
    pub fn push(&mut self, row: &RawEntity) {
        self.0.push(minicbor::to_vec(row).expect("writing to memory cannot fail").into());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn chunks(&self, size: usize) -> impl Iterator<Item = Vec<RawEntity>> {
        let decode = |bytes: &[u8]| minicbor::decode(bytes).expect("`push` encoded it");
        self.0.chunks(size).map(move |chunk| chunk.iter().map(|bytes| decode(bytes)).collect())
    }
}

impl LinkRow {
    /// Whether this very entity is the last that the link took.
    pub fn has_taken(&self, row: &RawEntity) -> bool {
        self.digest == Some(Digest::of(row))
    }
}
