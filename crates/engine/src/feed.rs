//! Which changes to a record become events in the feed. Changes to a record that is not live do not.

use crosstie_model::{ChangeKind, Domain, EventType};

use crate::{Record, RecordEvent};

impl RecordEvent {
    pub fn of(domain: &Domain, record: &Record, change: ChangeKind) -> Self {
        Self {
            kind: EventType::of(domain.is_relationship(), change),
            record: record.id,
            version: record.version,
        }
    }

    pub(crate) fn between(domain: &Domain, before: Option<&Record>, after: &Record) -> Option<Self> {
        let change = match (before.filter(|before| before.is_live()), after.is_live()) {
            (None, true) => ChangeKind::Created,
            (Some(before), true) if before.version != after.version => ChangeKind::Modified,
            (Some(_), false) => ChangeKind::Deleted,
            _ => return None,
        };
        Some(Self::of(domain, after, change))
    }
}
