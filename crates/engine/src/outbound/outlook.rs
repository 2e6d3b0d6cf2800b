//! What would be sent, for someone who only looks.

use std::sync::Arc;

use crosstie_model::{Fields, RecordId};

use super::content::Destination;
use crate::{Engine, Fault, Record, Replica};

/// The records that a chunk would change.
pub struct Outlook {
    /// By ID.
    pub records: Vec<Arc<Record>>,
    /// Whether the cascade's budget was enough to find them all.
    pub is_whole: bool,
}

impl Engine<'_> {
    /// Follows the chunk's consequences as [`Self::finish`] would, for an engine that is then thrown away.
    pub fn outlook(&mut self) -> Result<Outlook, Fault> {
        self.cascade()?;
        self.restand_touched()?;
        Ok(Outlook { records: self.set.changed_records(), is_whole: self.wakes.is_empty() })
    }

    /// The record as this chunk has it.
    pub fn record(&mut self, id: RecordId) -> Result<Arc<Record>, Fault> {
        self.set.record(id)
    }

    /// The fields that the replica's request would carry if it were fetched now. None if it is due nothing.
    pub fn fields_due(&mut self, record: &Record, replica: &Replica) -> Result<Option<Fields>, Fault> {
        let domain = self.domain(record.id.domain())?;
        let channel = domain.source(replica.source).and_then(|source| source.channel.as_ref());
        let Some((standing, channel)) = replica.outbox.standing.as_ref().zip(channel) else {
            return Ok(None);
        };
        let values = self.compose(Destination { domain, channel, record, replica }, standing.op)?;
        Ok(Some(super::fetch::as_sent(values, standing.op, channel)))
    }
}
