//! How a flow checks single rows in a system whose list would not show what became of a write, and which of the rows
//! that it gets is the one it asked for.

use crosstie_model::flow::Endpoint;
use serde_json::Value as Json;

use super::ReadGap;

/// The ways to check a row, the best first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    ById,
    ByKey,
    InList,
    /// By a look-up such as one by email, which needs the row's values.
    ByValues,
}

pub enum ProbeResult {
    Row(Json),
    NotFound,
    /// The row could not be looked for, because each look-up needs a value that the record lacks.
    NotSearched,
}

impl From<Option<Json>> for ProbeResult {
    fn from(row: Option<Json>) -> Self {
        row.map_or(Self::NotFound, Self::Row)
    }
}

impl Probe {
    /// The best probe that this endpoint allows. `has_keys` says whether rows can be expected to have their
    /// records' IDs in the key field.
    pub fn of(endpoint: &Endpoint, has_keys: bool) -> Option<Self> {
        let ways = [
            (Self::ById, endpoint.capabilities().can_reread),
            (Self::ByKey, has_keys && endpoint.capabilities().finds_by_key),
            (Self::InList, endpoint.capabilities().is_readable),
            (Self::ByValues, endpoint.capabilities().has_call_for_values),
        ];
        ways.into_iter().find_map(|(probe, is_possible)| is_possible.then_some(probe))
    }

    /// Whether it shows a write that has just been made, at the cost of one call.
    pub fn is_immediate(self, endpoint: &Endpoint) -> bool {
        endpoint.lag.is_zero()
            && (self == Self::ById || self == Self::ByKey && endpoint.capabilities().has_call_for_key)
    }

    /// Whether a row that this probe brought is the one with this ID, to which the flow wrote this key.
    pub fn is_wanted_row(self, endpoint: &Endpoint, row: &Json, id: &str, key: &str) -> bool {
        let (own_id, has_key) = (endpoint.id.id(row), has_key(endpoint, row, key));
        match self {
            // Some systems answer for a deleted row with the row that it was merged into.
            Self::ById => own_id.is_none_or(|own| own.eq_ignore_ascii_case(id)) || has_key,
            // A system may give a GUID in capitals in one answer only. But elsewhere `aB` and `Ab` are two rows, so the
            // case is ignored only if the key agrees.
            Self::ByKey | Self::ByValues => {
                own_id.is_some_and(|own| own == id || own.eq_ignore_ascii_case(id) && has_key)
            }
            Self::InList => own_id == Some(id),
        }
    }
}

impl ReadGap {
    /// Whether a probe that does not find its row in this list may have missed it. Pages may overlap, but if the
    /// system's total was reached, a repeated row has pushed no other off them.
    pub fn may_hide_row(&self, has_total: bool) -> bool {
        !(has_total && matches!(self, Self::Repeated(_)))
    }
}

pub fn has_key(endpoint: &Endpoint, row: &Json, key: &str) -> bool {
    endpoint.key_field.as_ref().and_then(|key_field| key_field.id(row)) == Some(key)
}
