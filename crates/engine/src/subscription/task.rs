//! Stored work for a subscription, other than following its publisher's feed.

use crosstie_model::{DomainId, RecordId};
use minicbor::{Decode, Encode};

use super::Selection;
use crate::index::sorted_set;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum SubscriptionTask {
    /// Decide about these records, as if an event had named them.
    #[n(0)]
    Consider(#[n(0)] Selection),
    /// Decide about the relationships of records that have just become subscribed.
    #[n(1)]
    FollowUp(#[n(0)] Selection),
    /// The domain has gained records with these match keys. Try again the publisher's records that are waiting for
    /// such a match.
    #[n(2)]
    Rematch(#[n(0)] DomainId, #[n(1)] Vec<i64>),
}

impl SubscriptionTask {
    /// The most records or keys that one task names.
    pub const SIZE: usize = 2000;

    pub fn records(ids: Vec<RecordId>) -> Vec<Self> {
        in_parts(ids, |part| Self::Consider(Selection::Records(part)))
    }

    pub(super) fn relationships(ids: Vec<RecordId>, task: fn(Selection) -> Self) -> Vec<Self> {
        in_parts(ids, |of| task(Selection::Relationships { of, after: None }))
    }

    pub(super) fn rematches(domain: DomainId, keys: Vec<i64>) -> Vec<Self> {
        in_parts(keys, |keys| Self::Rematch(domain, keys))
    }

    /// Takes over the other's work if the two can be done as one, and says whether it did.
    pub fn absorb(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Consider(own), Self::Consider(other)) | (Self::FollowUp(own), Self::FollowUp(other)) => {
                match (own, other) {
                    (Selection::Records(own), Selection::Records(other))
                    | (
                        Selection::Relationships { of: own, after: None },
                        Selection::Relationships { of: other, after: None },
                    ) => join(own, other),
                    _ => false,
                }
            }
            (Self::Rematch(domain, own), Self::Rematch(same, other)) => domain == same && join(own, other),
            _ => false,
        }
    }
}

fn in_parts<T: Ord + Clone>(
    items: Vec<T>,
    task: impl Fn(Vec<T>) -> SubscriptionTask,
) -> Vec<SubscriptionTask> {
    sorted_set(items).chunks(SubscriptionTask::SIZE).map(|part| task(part.to_vec())).collect()
}

fn join<T: Ord + Clone>(own: &mut Vec<T>, other: &[T]) -> bool {
    let has_room = own.len() + other.len() <= SubscriptionTask::SIZE;
    if has_room {
        *own = sorted_set([own, other].concat());
    }
    has_room
}
