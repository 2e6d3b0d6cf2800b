//! What the rest of the engine tells subscriptions, whoever caused it.

use crosstie_model::{Domain, RecordId};

use super::Errand;
use crate::{Engine, EntityKey, Fault, Mark, Membership, Record, Resolution, matching::entry_probes};

/// What one chunk has left for one subscription to look at in one domain. The IDs are the publisher's.
#[derive(Default)]
pub(crate) struct Prompts {
    subscribed: Vec<RecordId>,
    /// Records whose relationships may now fare otherwise, for another reason than a new link.
    pub(super) reconsidered: Vec<RecordId>,
    match_keys: Vec<i64>,
}

impl Engine<'_> {
    pub(super) fn prompts(&mut self, key: &EntityKey) -> &mut Prompts {
        self.prompts.entry((key.domain, key.source)).or_default()
    }

    /// The link is new, or its record has been restored.
    pub(crate) fn note_link(&mut self, domain: &Domain, key: &EntityKey) {
        if !domain.is_relationship() && domain.is_fed_by_subscription(key.source) {
            self.prompts(key).subscribed.extend(key.key.parse::<RecordId>());
        }
    }

    /// The record is new or has changed, and may be the match that a publisher's record awaits.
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
                self.prompts.entry((domain.id, subscription.source)).or_default().match_keys.extend(keys);
            }
        }
    }

    pub(crate) fn report_prompts(&mut self) {
        for ((domain, source), prompts) in std::mem::take(&mut self.prompts) {
            let mut errands = Errand::rematches(domain, prompts.match_keys);
            if self.model.subscriptions.iter().any(|one| one.source == source && one.has_relationships()) {
                errands.extend(Errand::relationships(prompts.subscribed, Errand::FollowUp));
                errands.extend(Errand::relationships(prompts.reconsidered, Errand::Consider));
            }
            self.changes.errands.extend(errands.into_iter().map(|errand| (domain, source, errand)));
        }
    }

    /// The link goes and the values stay. Returns the record that it was linked to.
    pub fn unsubscribe(&mut self, key: &EntityKey) -> Result<Option<RecordId>, Fault> {
        if let Some(entry) = self.open_entry(key)? {
            self.close_entry(&entry, Resolution::Deleted)?;
        }
        let linked = self.linked(key)?;
        let former = linked.as_ref().map(|(record, _)| record.id);
        if let Some((record, place)) = linked {
            let mut record = Record::clone(&record);
            record.drop_link(place);
            self.save_quietly(self.domain(key.domain)?, record)?;
        }
        self.keep_out(key, former).map(|()| former)
    }

    /// If this is a subscription's entity, only a request brings it in again.
    pub(crate) fn keep_out(&mut self, key: &EntityKey, former: Option<RecordId>) -> Result<(), Fault> {
        if !self.domain(key.domain)?.is_fed_by_subscription(key.source) {
            return Ok(());
        }
        let former = former.or(self.set.mark(key)?.former);
        self.set.put_mark(key, Mark { membership: Membership::Unsubscribed, former, ..Mark::default() })
    }
}
