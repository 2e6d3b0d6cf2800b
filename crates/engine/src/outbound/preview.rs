//! Shows what would be sent, without sending or storing anything.

use std::sync::Arc;

use crosstie_model::{Fields, RecordId, Reference, SourceId};

use super::content::{ChannelReplica, DestinationId};
use crate::{Engine, EngineError, Record, Replica, references::map_references};

/// The records that a chunk would change.
pub struct ChangePreview {
    /// In the order of their IDs.
    pub records: Vec<Arc<Record>>,
    /// Whether the cascade's budget was enough to find them all.
    pub is_whole: bool,
}

impl Engine<'_> {
    /// Follows the chunk's consequences as [`Self::finish`] would, for an engine that is then thrown away.
    pub fn preview_changes(&mut self) -> Result<ChangePreview, EngineError> {
        self.cascade()?;
        self.refresh_statuses()?;
        Ok(ChangePreview {
            records: self.set.changed_records(),
            is_whole: self.wakeups.remaining().next().is_none(),
        })
    }

    /// The record as this chunk has it.
    pub fn record(&mut self, id: RecordId) -> Result<Arc<Record>, EngineError> {
        self.set.record(id)
    }

    /// A record's values as a source would hold them, and whether that is all of them: a field is left out if the
    /// source has no ID for something that it refers to.
    pub fn in_terms_of(&mut self, source: SourceId, record: &Record) -> Result<(Fields, bool), EngineError> {
        let (mut fields, mut is_whole) = (Fields::default(), true);
        for field in &self.domain(record.id.domain())?.fields {
            let mut is_named = true;
            let value = map_references(field, record.value(field.id), &mut |kind, reference| {
                let name = self.destination_id(source, kind, reference, &[])?;
                is_named &= matches!(name, DestinationId::Known(_));
                Ok::<_, EngineError>(if let DestinationId::Known(id) = name {
                    Some(Reference::Foreign(id))
                } else {
                    None
                })
            })?;
            if is_named && !value.is_empty() {
                fields.set(field.id, value);
            }
            is_whole &= is_named;
        }
        Ok((fields, is_whole))
    }

    /// The fields that the replica's request would carry if it were fetched now. None if it is due nothing.
    pub fn fields_due(&mut self, record: &Record, replica: &Replica) -> Result<Option<Fields>, EngineError> {
        let domain = self.domain(record.id.domain())?;
        let channel = domain.source(replica.source).and_then(|source| source.channel.as_ref());
        let Some((status, channel)) = replica.outbox.status.as_ref().zip(channel) else {
            return Ok(None);
        };
        let values = self.compose(ChannelReplica { domain, channel, record, replica }, status.op)?;
        Ok(Some(super::fetch::as_sent(values, status.op, channel)))
    }
}
