//! Where the rest of the engine tells subscriptions of changes that give them work, such as a new link or a record
//! that might match. The tasks are stored in the same commit as the change.

use crosstie_model::{Domain, RecordId};

use super::SubscriptionTask;
use crate::{
    Engine, EngineError, EntityKey, Membership, Record, Resolution, SubscriptionMark, matching::entry_probes,
};

/// The work that one chunk has found for one subscription in one domain. The IDs are the publisher's.
#[derive(Default)]
pub(crate) struct PendingTasks {
    subscribed: Vec<RecordId>,
    /// Records whose relationships may now be decided differently, for a reason other than a new link.
    pub(super) reconsidered: Vec<RecordId>,
    match_keys: Vec<i64>,
}

impl Engine<'_> {
    pub(super) fn pending_tasks(&mut self, key: &EntityKey) -> &mut PendingTasks {
        self.pending_tasks.entry((key.domain, key.source)).or_default()
    }

    /// Call it when a link is new, or its record has been restored.
    pub(crate) fn note_link(&mut self, domain: &Domain, key: &EntityKey) {
        if !domain.is_relationship() && domain.is_fed_by_subscription(key.source) {
            self.pending_tasks(key).subscribed.extend(key.key.parse::<RecordId>());
        }
    }

    /// Call it when a record is new or has changed, since one of the publisher's records may be waiting for a
    /// match.
    pub(crate) fn note_matchable(&mut self, domain: &Domain, record: &Record) {
        for subscription in &self.model.subscriptions {
            if record.is_live()
                && subscription
                    .imports
                    .iter()
                    .any(|import| import.into == domain.id && import.awaits_matches())
                && domain.source(subscription.source).is_some_and(|source| record.is_open_to(source))
            {
                let keys = entry_probes(self.model, domain, subscription.source, record);
                self.pending_tasks
                    .entry((domain.id, subscription.source))
                    .or_default()
                    .match_keys
                    .extend(keys);
            }
        }
    }

    pub(crate) fn flush_pending_tasks(&mut self) {
        for ((domain, source), pending_tasks) in std::mem::take(&mut self.pending_tasks) {
            let mut tasks = SubscriptionTask::rematches(domain, pending_tasks.match_keys);
            if self.model.subscriptions.iter().any(|one| one.source == source && one.has_relationships()) {
                tasks.extend(SubscriptionTask::relationships(
                    pending_tasks.subscribed,
                    SubscriptionTask::FollowUp,
                ));
                tasks.extend(SubscriptionTask::relationships(
                    pending_tasks.reconsidered,
                    SubscriptionTask::Consider,
                ));
            }
            self.changes.subscription_tasks.extend(tasks.into_iter().map(|task| (domain, source, task)));
        }
    }

    /// Removes the link and keeps the record's values. Returns the record that it was linked to.
    pub fn unsubscribe(&mut self, key: &EntityKey) -> Result<Option<RecordId>, EngineError> {
        if let Some(entry) = self.open_entry(key)? {
            self.close_entry(&entry, Resolution::Deleted)?;
        }
        let linked = self.linked(key)?;
        let former = linked.as_ref().map(|(record, _)| record.id);
        if let Some((record, index)) = linked {
            let mut record = Record::clone(&record);
            record.drop_link(index);
            self.save_bookkeeping(self.domain(key.domain)?, record)?;
        }
        self.mark_unsubscribed(key, former).map(|()| former)
    }

    /// If this is a subscription's entity, keeps it from being imported again until someone asks for it.
    pub(crate) fn mark_unsubscribed(
        &mut self,
        key: &EntityKey,
        former: Option<RecordId>,
    ) -> Result<(), EngineError> {
        if !self.domain(key.domain)?.is_fed_by_subscription(key.source) {
            return Ok(());
        }
        let former = former.or(self.set.mark(key)?.former);
        self.set.put_mark(
            key,
            SubscriptionMark { membership: Membership::Unsubscribed, former, ..SubscriptionMark::default() },
        )
    }
}
