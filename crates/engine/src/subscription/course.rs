//! What a publisher's record calls for, given its footing here.

use std::sync::Arc;

use crosstie_model::{ChangeKind, EventType, ImportAction, ImportKind, RecordId};

use super::{Consideration, Fate, Occasion, Subject};
use crate::{Engine, EntityKey, Entry, Fault, Life, LinkRow, Mark, Membership, Record, Space};

/// All that the subscriber has of one of the publisher's records.
pub(super) struct Footing {
    pub key: EntityKey,
    pub link: Option<LinkRow>,
    /// The subscription itself has end-dated the linked record.
    pub is_withdrawn: bool,
    pub entry: Option<Arc<Entry>>,
    /// What the mark's former record now stands for.
    pub former: Option<Arc<Record>>,
    pub mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Course {
    Import(ImportAction),
    /// It was subscribed until the publisher deleted it.
    Restore,
    Refresh,
    Remove,
    Leave(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    NotLive,
    Ignored(EventType),
    Unsubscribed,
    Filtered,
    Manual,
    /// The rest are for relationships, and name an end.
    EndPending,
    EndNotLive(RecordId),
    EndNotSubscribed(RecordId),
    MissingEnd(RecordId),
}

impl Footing {
    pub fn has_live_link(&self) -> bool {
        self.link.is_some_and(|link| link.live)
    }

    /// What waits in quarantine is kept as fresh as what has a link.
    pub fn is_here(&self) -> bool {
        self.link.is_some() && !self.is_withdrawn || self.entry.is_some()
    }

    pub fn is_unsubscribed(&self) -> bool {
        let is_purged = self.former.as_ref().is_some_and(|former| former.life == Life::Purged);
        self.link.is_none() && (self.mark.membership == Membership::Unsubscribed || is_purged)
    }

    pub fn is_missing_end(&self) -> bool {
        self.mark.membership == Membership::MissingEnd
    }
}

impl Engine<'_> {
    pub(super) fn fetch_footings(&mut self, of: &Consideration) -> Result<(), Fault> {
        let mut keys = Vec::new();
        for subject in
            of.by_id.keys().filter_map(|&id| of.subject(id)).filter(|one| self.set.covers(one.fit.domain.id))
        {
            keys.extend(
                subject.record.absorbed.iter().chain([&subject.record.id]).map(|&id| subject.fit.key(id)),
            );
        }
        self.set.fetch_filed(keys.iter().map(|key| Space::EntryOf.key(key.domain, key.hashed())))?;
        self.set.fetch_marks(keys.iter().cloned())?;
        self.set.fetch_links(keys.iter().cloned())?;
        let ended = keys.iter().filter_map(|key| self.set.known_link(key)).filter(|link| !link.live);
        let mut records: Vec<_> = ended.map(|link| link.record).collect();
        for key in &keys {
            records.extend(self.set.mark(key)?.former);
        }
        self.set.fetch_records(records)
    }

    pub(super) fn footing(&mut self, key: EntityKey) -> Result<Footing, Fault> {
        let link = self.set.link(&key)?;
        let ended = if link.is_some_and(|link| !link.live) { self.linked(&key)? } else { None };
        let ended = ended.filter(|(record, place)| record.replicas[*place].took_delete);
        let is_withdrawn = ended.map_or(Ok(false), |(record, _)| self.is_withdrawn(&record))?;
        let mark = self.set.mark(&key)?;
        let former = mark.former.map(|id| self.set.survivor(id)).transpose()?.flatten();
        Ok(Footing { link, is_withdrawn, entry: self.open_entry(&key)?, former, mark, key })
    }
}

impl Consideration<'_> {
    /// For a relationship this is only the first half: its ends have their say too.
    pub(super) fn course(&self, Subject { record, fit }: Subject, footing: &Footing) -> Course {
        let unless_ignored = |change, course| {
            if fit.ignores(change) { Course::Leave(Reason::Ignored(fit.event(change))) } else { course }
        };
        if !record.is_live() {
            return match footing.has_live_link() || footing.entry.is_some() {
                true => unless_ignored(ChangeKind::Deleted, Course::Remove),
                false => Course::Leave(Reason::NotLive),
            };
        }
        if self.is_requested(record.id) {
            return Course::Import(ImportAction::Copy);
        }
        if footing.is_here() {
            return unless_ignored(ChangeKind::Modified, Course::Refresh);
        }
        let created = match fit.import.kind {
            _ if footing.is_unsubscribed() => return Course::Leave(Reason::Unsubscribed),
            _ if footing.is_withdrawn || footing.former.is_some() => Course::Restore,
            _ if record.passes != Some(true) => Course::Leave(Reason::Filtered),
            ImportKind::Entities(ImportAction::Manual) => Course::Leave(Reason::Manual),
            ImportKind::Entities(action) => Course::Import(action),
            ImportKind::Relationships(_) => Course::Import(ImportAction::Copy),
        };
        unless_ignored(ChangeKind::Created, created)
    }

    pub(super) fn is_requested(&self, id: RecordId) -> bool {
        self.occasion == Occasion::Request && self.named.iter().any(|record| record.id == id)
    }
}

impl Course {
    pub fn sends_values(self) -> bool {
        matches!(self, Self::Import(_) | Self::Restore | Self::Refresh)
    }

    pub fn describe(self, Subject { record, fit }: Subject, footing: &Footing) -> String {
        let fate = match record.fate {
            Fate::Live => "It has an end that cannot be here".into(),
            Fate::EndDated => "The publisher has end-dated it".into(),
            Fate::Merged(survivor) => format!("The publisher has merged it into {survivor}"),
            Fate::Gone => "The publisher has no such record".into(),
        };
        let when = if fit.subscription.follows {
            "the subscription comes to it"
        } else {
            "an event for it is posted"
        };
        let filter = fit.import.filter.as_ref().map_or("", |(text, _)| text);
        let reason = match self {
            Self::Refresh if footing.link.is_none() => return "It was imported, and waits in quarantine.".into(),
            Self::Refresh if !footing.has_live_link() => return "It is subscribed, but its record was end-dated here. Restore that to have it kept fresh.".into(),
            Self::Refresh if footing.is_missing_end() => return "It was imported as the missing end of a relationship, and pulls in nothing further.".into(),
            Self::Refresh => return "It is subscribed, and kept fresh.".into(),
            Self::Remove => return format!("{fate}. That is carried over when {when}."),
            Self::Import(ImportAction::Match | ImportAction::Review) => return "It is imported only if a record here matches it. It is tried again whenever one might.".into(),
            Self::Import(_) | Self::Restore => return format!("It is due to be imported, when {when}."),
            Self::Leave(Reason::NotLive) => return format!("{fate}."),
            Self::Leave(Reason::Ignored(kind)) if footing.is_here() => return format!("It is subscribed, but left as it is: the subscription ignores {kind}."),
            Self::Leave(Reason::Ignored(kind)) => format!("the subscription ignores {kind}"),
            Self::Leave(Reason::Unsubscribed) => "it was unsubscribed, rejected or purged here. Only `subscribe` brings it in again".into(),
            Self::Leave(Reason::Filtered) if record.passes.is_none() => format!("the filter `{filter}` cannot be evaluated on it"),
            Self::Leave(Reason::Filtered) => format!("it does not pass the filter `{filter}`"),
            Self::Leave(Reason::Manual) => "the action is manual. `subscribe` brings it in".into(),
            Self::Leave(Reason::EndPending) => "one of its ends is pending at the publisher".into(),
            Self::Leave(Reason::EndNotLive(end)) => format!("its end {end} is not live at the publisher"),
            Self::Leave(Reason::EndNotSubscribed(end)) => format!("its end {end} is not subscribed, or has no live record here"),
            Self::Leave(Reason::MissingEnd(end)) => format!("its end {end} is here only as a missing end, and pulls in nothing further"),
        };
        let outcome = if footing.is_here() { "It is left as it is" } else { "It is not imported" };
        format!("{outcome}: {reason}.")
    }
}
