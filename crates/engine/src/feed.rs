//! Which changes are events. What happens to a record while it is not live is none.

use crosstie_model::{ChangeKind, Domain, EventType};

use crate::{Notice, Record};

impl Notice {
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
