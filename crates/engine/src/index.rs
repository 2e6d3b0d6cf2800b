//! The derived rows by which records and entries are found.
//!
//! Each row follows from the model and from one record or entry. A commit therefore writes the difference between
//! the rows before and after, and `verify` can work them all out again.

use crosstie_model::{DomainId, Model, RecordId, Reference, SourceId, Text};
use minicbor::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Cause, Digest, Entry, Hold, Life, Progress, Record, ReplicaNumber, Tally,
    inbound::repeated_row_key,
    matching,
    references::{Target, references_in},
    state::coded,
};

/// An entity as its own system names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct EntityKey {
    #[n(0)]
    pub domain: DomainId,
    #[n(1)]
    pub source: SourceId,
    #[n(2)]
    pub key: Text,
}

impl EntityKey {
    /// The key under which the index files whatever concerns this entity. Hashes can collide, so callers check what
    /// they find there.
    pub(crate) fn hashed(&self) -> i64 {
        let scope = u64::from(self.domain.0) << 16 | u64::from(self.source.0);
        xxh3_64_with_seed(self.key.as_bytes(), scope) as i64
    }
}

/// Enough of a link to resolve a reference, or to see that an entity is unchanged, without the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkRow {
    pub record: RecordId,
    pub live: bool,
    pub digest: Option<Digest>,
}

/// One question that the index answers, of a domain's records or of its open entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Space {
    /// Which records might match this?
    #[n(0)]
    Match = 0,
    /// Which refer to this record?
    #[n(1)]
    Referrers = 1,
    /// Which have a reference that is pending on this entity?
    #[n(2)]
    Pending = 2,
    /// Which may be echoes of this delivery?
    #[n(3)]
    Echoes = 3,
    /// Which have a disputed field? The key is zero.
    #[n(4)]
    Disputed = 4,
    /// Which entry is this entity's?
    #[n(5)]
    EntryOf = 5,
    /// Which entries name this link, which does not exist yet?
    #[n(6)]
    EntryWatches = 6,
    /// Which entries name this record as a candidate?
    #[n(7)]
    EntryCandidates = 7,
    /// Which entries might match this record?
    #[n(8)]
    EntryMatch = 8,
    /// Which records no longer refer to this parent, though a copy of them in some system still does?
    #[n(9)]
    FormerChildren = 9,
    /// Which have a value that may be like this one? The key is a sketch, and all of a domain's are read at once.
    #[n(10)]
    Sketches = 10,
}

impl Space {
    pub const ALL: [Self; 11] = [
        Self::Match,
        Self::Referrers,
        Self::Pending,
        Self::Echoes,
        Self::Disputed,
        Self::EntryOf,
        Self::EntryWatches,
        Self::EntryCandidates,
        Self::EntryMatch,
        Self::FormerChildren,
        Self::Sketches,
    ];

    pub fn holds_entries(self) -> bool {
        matches!(self, Self::EntryOf | Self::EntryWatches | Self::EntryCandidates | Self::EntryMatch)
    }

    pub fn key(self, domain: DomainId, key: i64) -> IndexKey {
        IndexKey { domain, space: self, key }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexKey {
    /// The domain of the items that are filed here.
    pub domain: DomainId,
    pub space: Space,
    pub key: i64,
}

/// The items under a key whose IDs are above `after`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub key: IndexKey,
    pub after: i64,
}

impl From<IndexKey> for Probe {
    fn from(key: IndexKey) -> Self {
        Self { key, after: 0 }
    }
}

coded! {
    /// The queues that a channel's requests wait in. A fetch never looks at the held ones.
    Queue {
        Ready = 0 "ready",
        Held = 1 "held",
        InFlight = 2 "in_flight",
        /// Creates that were acknowledged without an ID.
        AwaitingLink = 3 "awaiting_link",
        Failed = 4 "failed",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestRow {
    pub source: SourceId,
    pub queue: Queue,
    /// The order within the queue: a ticket, or for a failed request the time at which it returns.
    pub rank: i64,
    pub record: RecordId,
    pub replica: ReplicaNumber,
}

impl Record {
    /// Sorted, each once.
    pub(crate) fn index_keys(&self, model: &Model) -> Vec<IndexKey> {
        let Some(domain) = model.domain(self.id.domain()) else { return Vec::new() };
        let mut keys = Vec::with_capacity(4);
        matching::record_keys(model, domain, self, &mut |key| keys.push(Space::Match.key(domain.id, key)));
        let sketches = matching::record_sketches(domain, self, crosstie_match::Sketch::of);
        keys.extend(sketches.into_iter().map(|sketch| Space::Sketches.key(domain.id, sketch.0 as i64)));
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            for (kind, reference) in references_in(field, self.value(field.id)) {
                keys.push(match reference {
                    Reference::Record(target) => Space::Referrers.key(domain.id, target.0),
                    other => Space::Pending.key(domain.id, Target::of_pending(model, kind, other).hashed()),
                });
            }
        }
        keys.extend(self.former_parents.iter().map(|parent| Space::FormerChildren.key(domain.id, parent.0)));
        keys.extend(self.possible_echo.map(|delivery| Space::Echoes.key(domain.id, delivery.0)));
        if self.replicas.iter().any(|replica| replica.disputes().next().is_some()) {
            keys.push(Space::Disputed.key(domain.id, 0));
        }
        sorted_set(keys)
    }

    pub(crate) fn link_rows(&self) -> impl Iterator<Item = (EntityKey, LinkRow)> {
        self.links().map(|(source, link)| {
            let key = EntityKey { domain: self.id.domain(), source, key: link.identity.key.clone() };
            (key, LinkRow { record: self.id, live: self.is_live(), digest: link.digest() })
        })
    }

    /// The links that this version of the record has and the other does not.
    pub(crate) fn links_missing_from(&self, other: Option<&Self>) -> Vec<EntityKey> {
        let mut theirs = other
            .into_iter()
            .flat_map(Self::links)
            .map(|(source, link)| (source, &link.identity.key))
            .peekable();
        // Most versions have the same links in the same order, and need no set.
        let rest = self
            .links()
            .skip_while(|&(source, link)| theirs.next_if_eq(&(source, &link.identity.key)).is_some());
        let rest: Vec<_> = rest.map(|(source, link)| (source, &link.identity.key)).collect();
        let theirs: foldhash::HashSet<_> = theirs.filter(|_| !rest.is_empty()).collect();
        let lacking = rest.into_iter().filter(|link| !theirs.contains(link));
        lacking
            .map(|(source, key)| EntityKey { domain: self.id.domain(), source, key: key.clone() })
            .collect()
    }

    pub fn request_rows(&self) -> impl Iterator<Item = RequestRow> {
        self.replicas.iter().flat_map(|replica| {
            let due = replica.outbox.status.as_ref().map(|status| match status.progress {
                Progress::Ready => (Queue::Ready, status.ticket as i64),
                Progress::Held(_) => (Queue::Held, status.ticket as i64),
                Progress::InFlight => (Queue::InFlight, status.ticket as i64),
                Progress::Failed(retry_at) => (Queue::Failed, retry_at.map_or(i64::MAX, |at| at.0)),
            });
            let awaiting = replica.is_awaiting_link().then_some((Queue::AwaitingLink, 0));
            due.into_iter().chain(awaiting).map(|(queue, rank)| RequestRow {
                source: replica.source,
                queue,
                rank,
                record: self.id,
                replica: replica.number,
            })
        })
    }

    /// What the record adds to its domain's counts, its index keys apart.
    pub(crate) fn tallies(&self) -> impl Iterator<Item = Tally> {
        let life = match self.life {
            Life::Live => Some(Tally::Live),
            Life::EndDated => Some(Tally::EndDated),
            Life::Merged(_) | Life::Purged => None,
        };
        let blocked = self.replicas.iter().filter(|one| one.outbox.hold().is_some_and(Hold::needs_a_person));
        life.into_iter()
            .chain(blocked.map(|replica| Tally::Blocked(replica.source)))
            .chain(self.links().map(|(source, _)| Tally::Links(source)))
            .chain(self.request_rows().map(|row| Tally::Requests(row.source, row.queue)))
    }
}

impl Entry {
    /// Sorted, each once.
    pub(crate) fn index_keys(&self) -> Vec<IndexKey> {
        if !self.is_open() {
            return Vec::new();
        }
        let domain = self.id.domain();
        let repeated =
            (self.problem.cause == Cause::RepeatedId).then(|| repeated_row_key(self.source, &self.entity));
        let own =
            self.entity_key().map(|key| key.hashed()).or(repeated).map(|key| Space::EntryOf.key(domain, key));
        let watches = self.watches.iter().map(|&key| Space::EntryWatches.key(domain, key));
        let candidates = self.problem.candidates.iter().map(|id| Space::EntryCandidates.key(domain, id.0));
        let matches = self.match_keys.iter().map(|&key| Space::EntryMatch.key(domain, key));
        sorted_set(own.into_iter().chain(watches).chain(candidates).chain(matches).collect())
    }

    pub(crate) fn tally(&self) -> Option<Tally> {
        self.is_open().then_some(Tally::Quarantined(self.source, self.problem.cause))
    }
}

pub(crate) fn sorted_set<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

/// What is in `these` and not in `those`, which is sorted.
pub(crate) fn missing_from<'a, T: Ord>(these: &'a [T], those: &'a [T]) -> impl Iterator<Item = &'a T> {
    these.iter().filter(|item| those.binary_search(item).is_err())
}
