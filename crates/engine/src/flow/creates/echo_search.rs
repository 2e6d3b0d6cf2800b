//! Finds the rows of a hub flow's creates in doubt among the rows that it reads. Such a row is the create's echo.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use crosstie_model::{Moment, Raw, RawEntity, RecordId, Text, flow::Endpoint};
use serde_json::Value as Json;

use super::{IdOwner, SearchResult};
use crate::{
    Via,
    flow::{CreateInDoubt, Mapper, Message, ReadGap, holds_payload},
};

/// Whether an incremental flow should read everything now, in order to settle these doubts. An incremental read
/// passes over a row that was stamped by a clock that is behind, so only a complete read can show that a create made
/// no row. `last` is when the last complete read began.
pub fn needs_complete_read(doubts: &[Message], lag: Duration, last: Option<Moment>, now: Moment) -> bool {
    let open = doubts.iter().filter_map(|message| message.doubt.as_ref()).filter(|doubt| !doubt.was_accepted);
    open.map(|doubt| doubt.since.after(lag)).any(|visible| visible <= now && last < Some(visible))
}

/// How the rows of a list are marked for the hub. After a restore, the list may have rows that the hub created after
/// its backup. With no key field and no match rule, nothing tells those from a user's new rows.
pub fn via_of_list(mapper: Mapper, is_recovering: bool) -> Via {
    let creates = mapper.source.channel.as_ref().is_some_and(|channel| channel.creates);
    let is_unmarked = mapper.flow.with.key_field.is_none() && !mapper.domain.has_match_rules();
    if is_recovering && creates && is_unmarked { Via::ListAfterRestore } else { Via::List }
}

/// One read's search. Creates are known by the IDs of their records.
pub struct EchoSearch {
    /// The creates whose rows have not been found yet, each with the payload that it sent.
    unfound: VecDeque<(Text, Json)>,
    /// The creates that the destination said it took.
    accepted: HashSet<Text>,
    /// The creates whose rows have been found, each with that row's ID.
    found: HashMap<Text, Text>,
    /// For each ID that a create was answered with although another record has it, that create.
    contested: HashMap<Text, Text>,
    /// New rows that equal no create's payload. One may still be an echo that a user has edited since. With no match
    /// rule it would get a second record, so these rows are held back.
    unmatched_rows: Vec<RawEntity>,
    has_match_rules: bool,
}

/// What else is known once a read is over.
pub struct ReadEvidence {
    /// When the read began, if it showed every row, every row could be mapped, and the list is not known to leave out
    /// rows that the flow creates.
    pub whole_since: Option<Moment>,
    /// Some row of this source waits in quarantine without a link, and may be an echo.
    pub has_unlinked_entries: bool,
    /// The newest record that was created from one of this source's rows.
    pub newest_record: Option<RecordId>,
    /// The owners of [`EchoSearch::found_ids`], for those that have one.
    pub owners: HashMap<Text, IdOwner>,
}

impl EchoSearch {
    pub fn new(endpoint: &Endpoint, has_match_rules: bool, doubts: Vec<Message>) -> Self {
        let (mut unfound, mut accepted, mut contested) = (VecDeque::new(), HashSet::new(), HashMap::new());
        for (record, doubt) in doubts.into_iter().filter_map(|message| Some((message.key, message.doubt?))) {
            let CreateInDoubt { mut payload, contested_id, was_accepted, .. } = *doubt;
            accepted.extend(was_accepted.then(|| record.clone()));
            endpoint.key_field.iter().for_each(|key_field| key_field.remove(&mut payload));
            contested.extend(contested_id.map(|id| (id, record.clone())));
            unfound.push_back((record, payload));
        }
        Self {
            unfound,
            accepted,
            found: HashMap::new(),
            contested,
            unmatched_rows: Vec::new(),
            // A rule may need the children, which a new parent does not have yet.
            has_match_rules: has_match_rules && !endpoint.writes_children_apart(),
        }
    }

    /// Whether there is no create left to look for.
    pub fn is_over(&self) -> bool {
        self.unfound.is_empty()
    }

    /// Whether to read the list a second time, given what the first pass showed.
    ///
    /// If a row is deleted between two pages, the later rows move up and the read passes over one. A total shows that.
    /// Without a total nothing does, and the row that was passed over may be the echo of a create which would
    /// otherwise be sent again.
    pub fn needs_second_pass(&self, gap: Option<&ReadGap>, is_complete: bool, is_one_snapshot: bool) -> bool {
        let rests_on_absence = || self.unfound.iter().any(|(record, _)| !self.accepted.contains(record));
        match gap {
            Some(gap) => matches!(gap, ReadGap::ShortOfTotal { .. }),
            None => is_complete && !is_one_snapshot && rests_on_absence(),
        }
    }

    /// Looks at one row of the read. Returns its entity, which names a create's record if the row is that create's
    /// echo. None if the row is held back.
    pub fn screen(&mut self, row: &Json, mut entity: RawEntity, is_linked: bool) -> Option<RawEntity> {
        if is_linked {
            // A create was answered with this row's ID, so the destination may have overwritten this row in place
            // of making a new one. If the entity names the create's record, the hub treats a change in it as a
            // reused ID, and not as an edit to the linked record.
            if let Some(record) = entity.id().and_then(|id| self.contested.get(id)).cloned() {
                entity.set("_record", Raw::Text(record));
            }
            return Some(entity);
        }
        let named = entity.get("_record").and_then(Raw::as_id);
        let is_its = |(record, payload): &(Text, Json)| {
            named.map_or_else(|| holds_payload(row, payload), |named| named == record.as_str())
        };
        match self.unfound.iter().position(is_its).and_then(|index| self.unfound.remove(index)) {
            Some((record, _)) => {
                // Only a steward can say which record a contested ID belongs to.
                let id = entity.id().filter(|&id| !self.contested.contains_key(id));
                self.found.extend(id.map(|id| (record.clone(), id.into())));
                let is_reported = Via::of(&entity).is_some_and(|via| !via.is_present());
                if entity.get("_record").is_none() && !is_reported {
                    Via::Echo.mark(&mut entity);
                }
                entity.set("_record", Raw::Text(record));
            }
            None if named.is_none() && !self.has_match_rules => {
                self.unmatched_rows.push(entity);
                return None;
            }
            None => {}
        }
        Some(entity)
    }

    pub fn found_ids(&self) -> Vec<Text> {
        self.found.values().cloned().collect()
    }

    /// Returns the held rows with these IDs, which have turned out not to be echoes.
    pub fn release(&mut self, ids: &HashSet<Text>) -> Vec<RawEntity> {
        self.unmatched_rows.extract_if(.., |row| row.id().is_some_and(|id| ids.contains(id))).collect()
    }

    pub fn unmatched_rows(&self) -> usize {
        self.unmatched_rows.len()
    }

    /// Once every create's row has been found, the held rows are known to be ordinary new rows, and this returns
    /// them.
    pub fn take_cleared_rows(&mut self) -> Vec<RawEntity> {
        if self.is_over() { std::mem::take(&mut self.unmatched_rows) } else { Vec::new() }
    }

    pub fn forget_unmatched_rows(&mut self) {
        self.unmatched_rows.clear();
    }

    /// What the read says of this create's row, if it says anything.
    ///
    /// A whole read without the row shows that the create made none, unless one of the source's rows has been given a
    /// new record since the call. That row may be the echo, edited by a user.
    pub fn result_for(&self, message: &Message, read: &ReadEvidence, lag: Duration) -> Option<SearchResult> {
        let doubt = message.doubt.as_ref()?;
        if let Some(id) = self.found.get(&message.key) {
            return Some(match read.owners.get(id) {
                // The ID was another record's. To link the row would close its entry, and nobody would learn that the
                // other record has lost its row.
                Some(IdOwner::Entry(_)) => {
                    SearchResult::Inconclusive("its row waits in quarantine. Resolve that first".into())
                }
                _ => SearchResult::Found(id.clone()),
            });
        }
        let is_absent = self.unmatched_rows.is_empty()
            && !read.has_unlinked_entries
            && read.whole_since >= Some(doubt.since.after(lag))
            && read.newest_record <= doubt.last_record;
        is_absent.then_some(SearchResult::NotFound)
    }
}
