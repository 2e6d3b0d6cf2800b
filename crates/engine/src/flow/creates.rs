//! The rules against duplicates. A create is the one write that is not safe to repeat, so it goes through these states:
//!
//! | state | event | next |
//! | --- | --- | --- |
//! | due | a look-up finds one row that nobody has | adopted |
//! | due | it finds none, or there is no look-up | called, with the intent on disk |
//! | called | the answer has an ID that nobody has | linked |
//! | called | a refusal | due |
//! | called | anything else, or a crash | in doubt |
//! | in doubt | a look-up or a read shows its row | adopted |
//! | in doubt | the destination is idempotent | called again, with the same body and key |
//! | in doubt | a look-up or a read proves that there is no row | due |
//!
//! Whatever is unclear leaves it where it is. The runner makes the calls, and asks here what each one proves.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use crosstie_model::{Moment, Raw, RawEntity, RecordId, Text, flow::Endpoint, shortened};
use serde_json::Value as Json;

use super::{Doubt, KeyTrust, Message, holds_payload};
use crate::Via;

/// What a look-up showed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// There is no look-up, or the item has no value for it.
    Unsought,
    Nothing,
    One(String),
    /// It failed, or found several, or found one that is another's. That never means that there is none.
    Unclear(String),
}

impl Sighting {
    /// `found` is None where there was nothing to look by.
    pub fn of(endpoint: &Endpoint, found: Option<&[Json]>) -> Self {
        let Some(found) = found else { return Self::Unsought };
        match found.iter().map(|record| endpoint.id.exact_id(record)).collect::<Option<Vec<_>>>().as_deref() {
            None => Self::Unclear(format!(
                "the look-up found a record with no ID in `{}`. Check its items",
                endpoint.id
            )),
            Some([]) => Self::Nothing,
            Some([id]) => Self::One((*id).into()),
            Some(ids) => Self::Unclear(format!(
                "the look-up found several records ({}). Remove all but one",
                shortened(&ids.join(", "), 200)
            )),
        }
    }
}

/// Who has one of the destination's IDs already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A source's ID, or in a hub flow a record's.
    Key(Text),
    /// The same, where a whole read has lacked the row.
    Missing(Text),
    /// A record that is deleted while its row is not, or one in a system that is never read. Nobody has seen that
    /// the ID is still this record's, so a create may be given it again. A look-up takes no such row over.
    Unchecked(Text),
    /// The row waits in this quarantine entry, because nobody knows whose it is.
    Entry(Text),
}

/// The IDs that the creates of one set have taken. Two creates with one row would overwrite each other for good.
#[derive(Default)]
pub struct Claims(HashSet<Text>);

impl Claims {
    /// What a look-up's finding of this row comes to.
    pub fn found(&mut self, id: &str, key: &Text, owner: Option<&Owner>) -> Sighting {
        match self.rival(id, key, owner) {
            Some(rival) => {
                Sighting::Unclear(format!("the look-up found `{}`, which {rival}", shortened(id, 100)))
            }
            None => Sighting::One(id.into()),
        }
    }

    /// Whether a create may keep the ID that it was answered with. Some destinations answer with an
    /// existing row that they have updated instead. An insert into a table never does, so there
    /// an ID whose row was missing has only been given out again.
    pub fn made(&mut self, endpoint: &Endpoint, id: &str, key: &Text, owner: Option<&Owner>) -> bool {
        let owner = owner.filter(|owner| match owner {
            Owner::Missing(_) => endpoint.capabilities().create_may_return_existing,
            Owner::Unchecked(_) => false,
            Owner::Key(_) | Owner::Entry(_) => true,
        });
        self.rival(id, key, owner).is_none()
    }

    fn rival(&mut self, id: &str, key: &Text, owner: Option<&Owner>) -> Option<String> {
        match owner {
            Some(Owner::Key(other) | Owner::Missing(other)) if other != key => {
                Some(format!("is already cross-referenced to `{}`", shortened(other, 100)))
            }
            Some(Owner::Unchecked(other)) if other != key => Some(format!(
                "is the row of record {other}. If the two are one thing, merge them, after restoring that one if \
                 need be"
            )),
            Some(Owner::Entry(entry)) => {
                Some(format!("waits in quarantine entry {entry}. Resolve that first"))
            }
            _ => (!self.0.insert(id.into())).then(|| "is already cross-referenced to another item".into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The destination does not have it.
    Create,
    /// It has it, under this ID.
    Adopt(String),
    /// The first call again, with its body and its idempotency key.
    Repeat,
    /// Nothing is called, for this reason.
    Wait(String),
}

/// What can settle a doubt.
#[derive(Clone, Copy, Debug)]
pub struct Means {
    pub idempotent: bool,
    pub key_is_lost: bool,
    pub lag: Duration,
}

impl Means {
    pub fn of(endpoint: &Endpoint, trust: Option<KeyTrust>) -> Self {
        Self {
            idempotent: endpoint.idempotent,
            key_is_lost: trust == Some(KeyTrust::Lost),
            lag: endpoint.lag,
        }
    }

    /// The step for a create in doubt, from what a look-up has shown of it and what a read has.
    /// A read that finds nothing counts only where the look-up has nothing to say.
    pub fn settle(
        mut self,
        doubt: Option<&Doubt>,
        looked_up: Sighting,
        read: Option<Sighting>,
        now: Moment,
    ) -> Step {
        let is_silent = looked_up == Sighting::Unsought || looked_up == Sighting::Nothing && self.key_is_lost;
        let read = read.filter(|read| is_silent || *read != Sighting::Nothing);
        self.key_is_lost &= read.is_none();
        self.step(doubt, read.unwrap_or(looked_up), now)
    }

    pub fn step(self, doubt: Option<&Doubt>, sighting: Sighting, now: Moment) -> Step {
        let wait = |reason: &str| Step::Wait(reason.into());
        match (sighting, doubt) {
            (Sighting::One(id), _) => Step::Adopt(id),
            (Sighting::Unclear(reason), _) => Step::Wait(reason),
            (_, None) => Step::Create,
            (_, Some(doubt)) if doubt.was_taken => {
                wait("the destination took it, and its ID has not been found")
            }
            _ if self.idempotent => Step::Repeat,
            (Sighting::Unsought, _) => wait("nothing can show whether it was created"),
            _ if self.key_is_lost => {
                wait("the destination does not keep the key, so not finding it shows nothing")
            }
            (_, Some(doubt)) if now < doubt.since.after(self.lag) => {
                Step::Wait(format!("it may stay unseen until {}", doubt.since.after(self.lag)))
            }
            _ => Step::Create,
        }
    }
}

/// Whether an incremental flow should read everything now. Its usual read passes over a row that
/// was stamped by a clock that is behind, so only a complete one can show that a create made none.
pub fn needs_whole_read(doubts: &[Message], lag: Duration, last: Option<Moment>, now: Moment) -> bool {
    let open = doubts.iter().filter_map(|message| message.doubt.as_ref()).filter(|doubt| !doubt.was_taken);
    open.map(|doubt| doubt.since.after(lag)).any(|visible| visible <= now && last < Some(visible))
}

/// Looks through a hub flow's read for the rows that its creates in doubt have made.
pub struct EchoSearch {
    /// The creates that no row has been taken for: each one's record, and what it sent.
    unfound: VecDeque<(Text, Json)>,
    /// Those of the creates that the destination is known to have taken.
    taken: HashSet<Text>,
    /// The creates that a row has been taken for, with that row's ID.
    found: HashMap<Text, String>,
    /// By the ID that a create was answered with although another record has it: that create's record.
    contested: HashMap<Text, Text>,
    /// New rows that may be such a create's, edited since. With no match rule, each would become a duplicate.
    strangers: Vec<RawEntity>,
    has_match_rules: bool,
}

/// What else is known once a read is over.
#[derive(Clone, Copy)]
pub struct ReadEvidence {
    /// When the read began, if it was whole, every row was understood, and nothing shows that reads hide new rows.
    pub whole_since: Option<Moment>,
    /// The newest record that the source has brought.
    pub newest_record: Option<RecordId>,
}

impl EchoSearch {
    pub fn new(endpoint: &Endpoint, has_match_rules: bool, doubts: Vec<Message>) -> Self {
        let (mut unfound, mut taken, mut contested) = (VecDeque::new(), HashSet::new(), HashMap::new());
        for (record, doubt) in doubts.into_iter().filter_map(|message| Some((message.key, message.doubt?))) {
            let Doubt { mut payload, contested_id, was_taken, .. } = *doubt;
            taken.extend(was_taken.then(|| record.clone()));
            endpoint.key_field.iter().for_each(|key_field| key_field.remove(&mut payload));
            contested.extend(contested_id.map(|id| (id, record.clone())));
            unfound.push_back((record, payload));
        }
        Self { unfound, taken, found: HashMap::new(), contested, strangers: Vec::new(), has_match_rules }
    }

    pub fn is_over(&self) -> bool {
        self.unfound.is_empty()
    }

    /// Whether a create would be sent again if no row were found for it.
    pub fn rests_on_absence(&self) -> bool {
        self.unfound.iter().any(|(record, _)| !self.taken.contains(record))
    }

    /// The entity as the hub should have it, or None if it must wait.
    pub fn screen(&mut self, row: &Json, mut entity: RawEntity, is_linked: bool) -> Option<RawEntity> {
        if is_linked {
            // The destination may have turned that create into an update of this row. With the create's
            // record for a key, any change in the row is seen as a reused ID and not as an edit.
            if let Some(record) = entity.id().and_then(|id| self.contested.get(id)).cloned() {
                entity.set("_record", Raw::Text(record));
            }
            return Some(entity);
        }
        let named = entity.get("_record").and_then(Raw::as_id);
        let is_its = |(record, payload): &(Text, Json)| {
            named.map_or_else(|| holds_payload(row, payload), |named| named == record.as_str())
        };
        match self.unfound.iter().position(is_its).and_then(|place| self.unfound.remove(place)) {
            Some((record, _)) => {
                // Whose row a contested ID is, only a steward can say.
                let id = entity.id().filter(|&id| !self.contested.contains_key(id));
                self.found.extend(id.map(|id| (record.clone(), id.into())));
                let is_reported = Via::of(&entity).is_some_and(|via| !via.is_present());
                if entity.get("_record").is_none() && !is_reported {
                    Via::Echo.mark(&mut entity);
                }
                entity.set("_record", Raw::Text(record));
            }
            None if named.is_none() && !self.has_match_rules => {
                self.strangers.push(entity);
                return None;
            }
            None => {}
        }
        Some(entity)
    }

    pub fn found_ids(&self) -> Vec<Text> {
        self.found.values().map(|id| id.as_str().into()).collect()
    }

    /// Lets go of the rows with these IDs, which have turned out to be something else than a create's.
    pub fn release(&mut self, ids: &HashSet<Text>) -> Vec<RawEntity> {
        self.strangers.extract_if(.., |row| row.id().is_some_and(|id| ids.contains(id))).collect()
    }

    pub fn strangers(&self) -> usize {
        self.strangers.len()
    }

    /// Once every create has been found, the strangers are what they seem.
    pub fn cleared_strangers(&mut self) -> Vec<RawEntity> {
        if self.is_over() { std::mem::take(&mut self.strangers) } else { Vec::new() }
    }

    pub fn forget_strangers(&mut self) {
        self.strangers.clear();
    }

    /// A whole read shows that a create which it did not bring was not made, unless the source has
    /// brought a new record since: that may be its row, edited.
    pub fn sighting(&self, message: &Message, read: ReadEvidence, lag: Duration) -> Option<Sighting> {
        let doubt = message.doubt.as_ref()?;
        let is_absent = self.strangers.is_empty()
            && read.whole_since >= Some(doubt.since.after(lag))
            && read.newest_record <= doubt.last_record;
        self.found.get(&message.key).cloned().map(Sighting::One).or(is_absent.then_some(Sighting::Nothing))
    }
}
