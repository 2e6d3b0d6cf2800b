//! What a look-up proves, and whether a create may have the row that it found or was answered with.

use std::collections::HashSet;

use crosstie_model::{Text, flow::Endpoint, shortened};
use serde_json::Value as Json;

use super::CreateRules;
use crate::flow::{FlowState, KeyRetention};

/// What a search for a create's row found, whether by a look-up or in a read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SearchResult {
    /// The flow has no look-up, or the item lacks a value that the look-up needs.
    NotSearched,
    NotFound,
    /// Exactly one row, which has this ID.
    Found(Text),
    /// The search failed, or found several rows, or found one that belongs to something else. None of these shows
    /// that there is no row. The text is for a steward.
    Inconclusive(String),
}

impl SearchResult {
    /// `found` is None where there was nothing to look by.
    pub fn of(endpoint: &Endpoint, found: Option<&[Json]>) -> Self {
        let Some(found) = found else { return Self::NotSearched };
        match found.iter().map(|record| endpoint.id.exact_id(record)).collect::<Option<Vec<_>>>().as_deref() {
            None => Self::Inconclusive(format!(
                "the look-up found a record with no ID in `{}`. Check its items",
                endpoint.id
            )),
            Some([]) => Self::NotFound,
            Some([id]) => Self::Found((*id).into()),
            Some(ids) => Self::Inconclusive(format!(
                "the look-up found several records ({}). Remove all but one",
                shortened(&ids.join(", "), 200)
            )),
        }
    }
}

/// What one of the destination's IDs is linked to already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IdOwner {
    /// The item with this source ID, or in a hub flow the record with this ID.
    Key(Text),
    /// The same, but a complete read has lacked the row, so the ID may be free again.
    Missing(Text),
    /// A record whose row the hub does not keep track of: the record is deleted and its row is not, or the system is
    /// never read. The row may have gone unnoticed, so a create may be answered with this ID. A look-up must not
    /// adopt the row, though.
    Unchecked(Text),
    /// The row waits in the quarantine entry with this ID, because nobody knows which record it belongs to.
    Entry(Text),
}

/// The IDs that the creates of one set have taken. The hub has not stored these yet, so they have no [`IdOwner`].
/// Two items that shared one row would go on overwriting each other.
#[derive(Default)]
pub struct ClaimedIds(HashSet<Text>);

impl ClaimedIds {
    /// Takes the ID for the create with this key. The error completes a sentence that begins "the ID, which".
    fn claim(&mut self, id: &Text, key: &Text, owner: Option<&IdOwner>) -> Result<(), String> {
        match owner {
            Some(IdOwner::Key(other) | IdOwner::Missing(other)) if other != key => {
                Err(format!("is already cross-referenced to `{}`", shortened(other, 100)))
            }
            Some(IdOwner::Unchecked(other)) if other != key => Err(format!(
                "is the row of record {other}. If the two are one thing, merge them, after restoring that one if \
                 need be"
            )),
            Some(IdOwner::Entry(entry)) => {
                Err(format!("waits in quarantine entry {entry}. Resolve that first"))
            }
            _ if self.0.insert(id.clone()) => Ok(()),
            _ => Err("is already cross-referenced to another item".into()),
        }
    }
}

/// What the answer to a create says about whether the destination keeps the key in `key_field`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyCheck {
    /// There is nothing to learn, or no way to learn it.
    Skip,
    /// The answer has another value in the key field.
    Lost,
    /// Look the new row up by its key. The key is kept if that finds a row.
    LookUp,
}

impl CreateRules<'_> {
    /// What a row has in the flow's `key_field`.
    pub fn key_in<'r>(&self, row: &'r Json) -> Option<&'r str> {
        self.endpoint.key_field.as_ref()?.id(row)
    }

    /// Decides whether the create with this key may adopt the one row that its look-up found.
    pub fn claim_found_row(
        &self,
        claimed: &mut ClaimedIds,
        key: &Text,
        (id, row): (&Text, &Json),
        owner: Option<IdOwner>,
    ) -> SearchResult {
        let key_in_row = self.key_in(row);
        let looks_up_only_by_key = self.endpoint.capabilities().finds_only_by_key_column;
        let owner = match owner {
            // The row has this create's own key, so the hub's note of an earlier owner is out of date.
            Some(IdOwner::Unchecked(_)) if key_in_row == Some(key.as_str()) => None,
            // A key column that ignores case finds the row of item `A1` for item `a1`, which has no row yet.
            Some(IdOwner::Key(other))
                if looks_up_only_by_key && other != *key && key_in_row == Some(other.as_str()) =>
            {
                return SearchResult::NotFound;
            }
            owner => owner,
        };
        match claimed.claim(id, key, owner.as_ref()) {
            Ok(()) => SearchResult::Found(id.clone()),
            Err(why) => {
                SearchResult::Inconclusive(format!("the look-up found `{}`, which {why}", shortened(id, 100)))
            }
        }
    }

    /// Whether the create with this key may keep the ID that it was answered with.
    ///
    /// Some HTTP systems update a row that has the same email, say, and answer with that row's ID. An insert into a
    /// table never does. So if a table answers with the ID of a row that was missing, it has only reused a free ID.
    pub fn may_keep_id(
        &self,
        claimed: &mut ClaimedIds,
        key: &Text,
        id: &Text,
        owner: Option<IdOwner>,
    ) -> bool {
        let owner = owner.filter(|owner| match owner {
            IdOwner::Missing(_) => self.endpoint.capabilities().create_may_return_existing,
            IdOwner::Unchecked(_) => false,
            IdOwner::Key(_) | IdOwner::Entry(_) => true,
        });
        claimed.claim(id, key, owner.as_ref()).is_ok()
    }

    /// A look-up that finds nothing proves something only if the destination keeps the key and the look-up works. A
    /// look-up with a wrong path finds nothing too, so it is tested once, on a row that has just been made.
    pub fn check_key(&self, key: &Text, answer: &Json) -> KeyCheck {
        let Some(key_field) = &self.endpoint.key_field else { return KeyCheck::Skip };
        if key_field.get(answer).is_some() && key_field.id(answer) != Some(key.as_str()) {
            KeyCheck::Lost
        } else if self.key_retention.is_none()
            && self.endpoint.capabilities().has_call_for_key
            && self.endpoint.lag.is_zero()
        {
            KeyCheck::LookUp
        } else {
            KeyCheck::Skip
        }
    }
}

impl FlowState {
    /// One lost key outweighs any number of kept ones.
    pub fn note_key_retention(&mut self, seen: KeyRetention) {
        if seen == KeyRetention::Lost || self.key_retention.is_none() {
            self.key_retention = Some(seen);
        }
    }
}
