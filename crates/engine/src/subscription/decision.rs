//! Decides what to do with one of the publisher's records, given its local state, and explains that decision in
//! words.

use std::sync::Arc;

use crosstie_model::{ChangeKind, EventType, ImportAction, ImportKind, RecordId};

use super::{Fate, ImportCandidate, ImportContext, ImportTrigger};
use crate::{
    Engine, EngineError, EntityKey, Entry, Life, LinkRow, Membership, Record, Space, SubscriptionMark,
};

/// All that the subscriber has of one of the publisher's records.
pub(super) struct LocalState {
    pub key: EntityKey,
    pub link: Option<LinkRow>,
    /// The linked record was end-dated because the publisher deleted it, and not by anyone here.
    pub is_withdrawn: bool,
    pub entry: Option<Arc<Entry>>,
    /// The record that it was once linked to, or the one which that has since been merged into.
    pub former: Option<Arc<Record>>,
    pub mark: SubscriptionMark,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ImportDecision {
    Import(ImportAction),
    /// It was subscribed until the publisher deleted it, and the publisher has now restored it.
    Restore,
    Refresh,
    Remove,
    Skip(SkipReason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SkipReason {
    NotLive,
    Ignored(EventType),
    Unsubscribed,
    Filtered,
    Manual,
    /// This reason and those below are for relationships, and are about one of the ends.
    EndPending,
    EndNotLive(RecordId),
    EndNotSubscribed(RecordId),
    MissingEnd(RecordId),
}

impl LocalState {
    pub fn has_live_link(&self) -> bool {
        self.link.is_some_and(|link| link.live)
    }

    /// Whether it has a link or waits in quarantine. Either way it is kept up to date.
    pub fn is_imported(&self) -> bool {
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
    pub(super) fn prefetch_local_states(&mut self, context: &ImportContext) -> Result<(), EngineError> {
        let mut keys = Vec::new();
        for candidate in context
            .by_id
            .keys()
            .filter_map(|&id| context.candidate(id))
            .filter(|one| self.set.covers(one.active.domain.id))
        {
            keys.extend(
                candidate
                    .record
                    .absorbed
                    .iter()
                    .chain([&candidate.record.id])
                    .map(|&id| candidate.active.key(id)),
            );
        }
        self.set.prefetch_lookups(keys.iter().map(|key| Space::EntryOf.key(key.domain, key.hashed())))?;
        self.set.prefetch_marks(keys.iter().cloned())?;
        self.set.prefetch_links(keys.iter().cloned())?;
        let ended = keys.iter().filter_map(|key| self.set.known_link(key)).filter(|link| !link.live);
        let mut records: Vec<_> = ended.map(|link| link.record).collect();
        for key in &keys {
            records.extend(self.set.mark(key)?.former);
        }
        self.set.prefetch_records(records)
    }

    pub(super) fn local_state(&mut self, key: EntityKey) -> Result<LocalState, EngineError> {
        let link = self.set.link(&key)?;
        let ended = if link.is_some_and(|link| !link.live) { self.linked(&key)? } else { None };
        let ended = ended.filter(|(record, index)| record.replicas[*index].is_deleted());
        let is_withdrawn = ended.map_or(Ok(false), |(record, _)| self.is_withdrawn(&record))?;
        let mark = self.set.mark(&key)?;
        let former = mark.former.map(|id| self.set.survivor(id)).transpose()?.flatten();
        Ok(LocalState { link, is_withdrawn, entry: self.open_entry(&key)?, former, mark, key })
    }
}

impl ImportContext<'_> {
    /// For a relationship this is only half of the decision. `decide_relationship` also looks at its ends.
    pub(super) fn decide(
        &self,
        ImportCandidate { record, active }: ImportCandidate,
        local: &LocalState,
    ) -> ImportDecision {
        let unless_ignored = |change, decision| {
            if active.ignores(change) {
                ImportDecision::Skip(SkipReason::Ignored(active.event(change)))
            } else {
                decision
            }
        };
        if !record.is_live() {
            return match local.has_live_link() || local.entry.is_some() {
                true => unless_ignored(ChangeKind::Deleted, ImportDecision::Remove),
                false => ImportDecision::Skip(SkipReason::NotLive),
            };
        }
        if self.is_requested(record.id) {
            return ImportDecision::Import(ImportAction::Copy);
        }
        if local.is_imported() {
            return unless_ignored(ChangeKind::Modified, ImportDecision::Refresh);
        }
        let created = match active.import.kind {
            _ if local.is_unsubscribed() => return ImportDecision::Skip(SkipReason::Unsubscribed),
            _ if local.is_withdrawn || local.former.is_some() => ImportDecision::Restore,
            _ if record.passes != Some(true) => ImportDecision::Skip(SkipReason::Filtered),
            ImportKind::Entities(ImportAction::Manual) => ImportDecision::Skip(SkipReason::Manual),
            ImportKind::Entities(action) => ImportDecision::Import(action),
            ImportKind::Relationships(_) => ImportDecision::Import(ImportAction::Copy),
        };
        unless_ignored(ChangeKind::Created, created)
    }

    pub(super) fn is_requested(&self, id: RecordId) -> bool {
        self.trigger == ImportTrigger::Request && self.named.iter().any(|record| record.id == id)
    }
}

impl ImportDecision {
    pub fn sends_values(self) -> bool {
        matches!(self, Self::Import(_) | Self::Restore | Self::Refresh)
    }

    pub fn describe(self, ImportCandidate { record, active }: ImportCandidate, local: &LocalState) -> String {
        let fate = match record.fate {
            Fate::Live => "It has an end that cannot be here".into(),
            Fate::EndDated => "The publisher has end-dated it".into(),
            Fate::Merged(survivor) => format!("The publisher has merged it into {survivor}"),
            Fate::Gone => "The publisher has no such record".into(),
        };
        let when = if active.subscription.follows {
            "the subscription comes to it"
        } else {
            "an event for it is posted"
        };
        let filter = active.import.filter.as_ref().map_or("", |(text, _)| text);
        let reason = match self {
            Self::Refresh if local.link.is_none() => return "It was imported, and waits in quarantine.".into(),
            Self::Refresh if !local.has_live_link() => return "It is subscribed, but its record was end-dated here. Restore that to have it kept fresh.".into(),
            Self::Refresh if local.is_missing_end() => return "It was imported as the missing end of a relationship, and pulls in nothing further.".into(),
            Self::Refresh => return "It is subscribed, and kept fresh.".into(),
            Self::Remove => return format!("{fate}. That is carried over when {when}."),
            Self::Import(ImportAction::Match | ImportAction::Review) => return "It is imported only if a record here matches it. It is tried again whenever one might.".into(),
            Self::Import(_) | Self::Restore => return format!("It is due to be imported, when {when}."),
            Self::Skip(SkipReason::NotLive) => return format!("{fate}."),
            Self::Skip(SkipReason::Ignored(kind)) if local.is_imported() => return format!("It is subscribed, but left as it is: the subscription ignores {kind}."),
            Self::Skip(SkipReason::Ignored(kind)) => format!("the subscription ignores {kind}"),
            Self::Skip(SkipReason::Unsubscribed) => "it was unsubscribed, rejected or purged here. Only `subscribe` brings it in again".into(),
            Self::Skip(SkipReason::Filtered) if record.passes.is_none() => format!("the filter `{filter}` cannot be evaluated on it"),
            Self::Skip(SkipReason::Filtered) => format!("it does not pass the filter `{filter}`"),
            Self::Skip(SkipReason::Manual) => "the action is manual. `subscribe` brings it in".into(),
            Self::Skip(SkipReason::EndPending) => "one of its ends is pending at the publisher".into(),
            Self::Skip(SkipReason::EndNotLive(end)) => format!("its end {end} is not live at the publisher"),
            Self::Skip(SkipReason::EndNotSubscribed(end)) => format!("its end {end} is not subscribed, or has no live record here"),
            Self::Skip(SkipReason::MissingEnd(end)) => format!("its end {end} is here only as a missing end, and pulls in nothing further"),
        };
        let outcome = if local.is_imported() { "It is left as it is" } else { "It is not imported" };
        format!("{outcome}: {reason}.")
    }
}
