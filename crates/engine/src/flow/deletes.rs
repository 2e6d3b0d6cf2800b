//! An HTTP system may answer a delete as a success and keep the row. A read of changes never shows that row, so an
//! incremental flow remembers its deletes until its next complete read.
//!
//! Say the CRM deletes Bo, the shop keeps him in silence, and Bo is entered again. To create him in the shop would
//! make a second row. So the flow reads everything first, and the old row, which then waits, holds the create.

use crosstie_model::{Domain, Fields, RecordId, Source};
use foldhash::HashMap;
use minicbor::{Decode, Encode};

use crate::{
    Engine, Fault,
    matching::{entry_keys, entry_probes},
};

/// They are stored with every commit of the flow, and compared with every set of its creates.
const MOST_REMEMBERED: usize = 5000;

/// The records whose rows a flow has deleted since its last complete read.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum UnconfirmedDeletes {
    #[n(0)]
    Of(#[n(0)] Vec<RecordId>),
    #[n(1)]
    TooMany,
}

impl Default for UnconfirmedDeletes {
    fn default() -> Self {
        Self::Of(Vec::new())
    }
}

impl UnconfirmedDeletes {
    pub fn add(&mut self, record: RecordId) {
        match self {
            Self::Of(records) if records.len() < MOST_REMEMBERED => records.push(record),
            _ => *self = Self::TooMany,
        }
    }
}

impl Engine<'_> {
    /// Whether one of these creates would make a second row, if the source had kept a row that it said it deleted.
    pub fn may_double_kept_row(
        &mut self,
        domain: &Domain,
        source: &Source,
        creates: &[RecordId],
        deletes: &UnconfirmedDeletes,
    ) -> Result<bool, Fault> {
        let UnconfirmedDeletes::Of(deleted) = deletes else { return Ok(true) };
        self.set.fetch_records(creates.iter().chain(deleted).copied())?;
        let mut rows = Vec::<Fields>::new();
        let mut rows_by_key = HashMap::<_, Vec<_>>::default();
        for &id in deleted {
            // A record that has been cleared away since has nothing left to compare.
            let Some(record) = self.set.survivor(id)? else { continue };
            let values: Fields = record.values().map(|(field, value)| (field, value.clone())).collect();
            for key in entry_keys(self.model, domain, source.id, &values) {
                rows_by_key.entry(key).or_default().push(rows.len());
            }
            rows.push(values);
        }
        for &id in creates {
            let Some(record) = self.set.survivor(id)? else { continue };
            let keys = entry_probes(self.model, domain, source.id, &record);
            let mut alike = keys.iter().filter_map(|key| rows_by_key.get(key)).flatten();
            if record.has_lost_link_in(source.id)
                || alike.any(|&at| self.could_match(domain, &rows[at], &record))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
