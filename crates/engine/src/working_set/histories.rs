//! Reads records' earlier versions.
//!
//! Few rules need them, but those that do may meet a whole chunk at once, as when a source sends an old export again.
//! So from the second record on, the histories of the chunk's other records are read along with it.

use crosstie_model::RecordId;
use foldhash::HashMap;

use super::{WorkingSet, misses::Miss};
use crate::{EngineError, Record, Version};

/// A history can be far larger than its record. Once a chunk has read this much, it reads only those that it needs.
const MOST_BYTES_AHEAD: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Histories {
    read_ahead: HashMap<RecordId, Vec<Version>>,
    /// An estimate, which takes each version to be as large as its record.
    bytes_ahead: usize,
    /// The first record is read alone, since it may be the only one whose history the chunk needs.
    first_asked: Option<RecordId>,
}

impl WorkingSet<'_> {
    /// The versions that later ones had replaced when the chunk began, oldest first.
    pub fn stored_versions(&mut self, id: RecordId) -> Result<Vec<Version>, EngineError> {
        self.find_record(id)?;
        let Some(record) = self.stored_record(id).filter(|record| record.version > 1) else {
            return Ok(Vec::new());
        };
        if let Some(history) = self.histories.read_ahead.get(&id) {
            return Ok(history.clone());
        }
        let mut wanted = Vec::from_iter(replaced_versions(record));
        match self.histories.first_asked {
            None => self.histories.first_asked = Some(id),
            Some(first) if first != id => wanted.extend(self.versions_to_read_ahead(id)),
            Some(_) => {}
        }
        let mut history = Vec::new();
        for version in self.facts.versions(&wanted)?.into_iter().flatten() {
            match version.record == id {
                true => history.push(version),
                false => self.histories.read_ahead.entry(version.record).or_default().push(version),
            }
        }
        Ok(history)
    }

    fn versions_to_read_ahead(&mut self, except: RecordId) -> Vec<(RecordId, u32)> {
        let (mut wanted, mut bytes) = (Vec::new(), self.histories.bytes_ahead);
        for peer in self.peers_for(Miss::History).filter(|peer| peer.id != except) {
            let size = (size_of::<Version>() + peer.weight()) * replaced_versions(peer).count();
            if bytes + size <= MOST_BYTES_AHEAD {
                bytes += size;
                wanted.extend(replaced_versions(peer));
            }
        }
        self.histories.bytes_ahead = bytes;
        self.mark_served(Miss::History);
        wanted
    }
}

fn replaced_versions(record: &Record) -> impl Iterator<Item = (RecordId, u32)> + use<> {
    let id = record.id;
    (1..record.version).map(move |number| (id, number))
}
