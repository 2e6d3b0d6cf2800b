//! Looks at some of a system's rows, by whatever means its flow has.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Connector, Fault, Write};
use crosstie_engine::flow::{Gap, Listing};
use crosstie_model::{Text, flow::Endpoint};
use serde_json::Value as Json;

/// The ways to see a row, the best first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    ById,
    ByKey,
    InList,
    /// By a look-up such as one by email, which needs the row's values.
    ByValues,
}

pub(super) enum Found {
    Row(Json),
    Nothing,
    /// It lacks a value that each look-up needs.
    Unsought,
}

impl From<Option<Json>> for Found {
    fn from(row: Option<Json>) -> Self {
        row.map_or(Self::Nothing, Self::Row)
    }
}

impl Look {
    /// `has_keys`: the rows can be expected to have their records' IDs as keys.
    pub fn of(endpoint: &Endpoint, has_keys: bool) -> Option<Self> {
        let ways = [
            (Self::ById, endpoint.capabilities().can_reread),
            (Self::ByKey, has_keys && endpoint.capabilities().finds_by_key),
            (Self::InList, endpoint.capabilities().is_readable),
            (Self::ByValues, endpoint.capabilities().has_call_for_values),
        ];
        ways.into_iter().find_map(|(look, is_possible)| is_possible.then_some(look))
    }

    /// Whether it shows a write that has just been made, at the cost of one call.
    pub fn is_immediate(self, endpoint: &Endpoint) -> bool {
        endpoint.lag.is_zero()
            && (self == Self::ById || self == Self::ByKey && endpoint.capabilities().has_call_for_key)
    }

    /// The rows that these updates and deletes were for.
    pub fn at(
        self,
        endpoint: &Endpoint,
        connector: &dyn Connector,
        writes: &[&Write],
    ) -> Vec<Result<Found, Fault>> {
        match self {
            _ if writes.is_empty() => Vec::new(),
            Self::ById => Self::by_id(endpoint, connector, writes),
            Self::ByKey => {
                let by_key: Vec<_> = writes.iter().map(|write| write.by_key()).collect();
                Self::by_look_up(endpoint, connector, writes, &by_key.iter().collect::<Vec<_>>())
            }
            Self::InList => Self::in_list(endpoint, connector, writes),
            Self::ByValues => Self::by_look_up(endpoint, connector, writes, writes),
        }
    }

    fn by_id(endpoint: &Endpoint, connector: &dyn Connector, writes: &[&Write]) -> Vec<Result<Found, Fault>> {
        // Some systems answer for a deleted row with the one that it was merged into.
        let is_own = |row: &Json, write: &Write| {
            endpoint.id.id(row).is_none_or(|id| id.eq_ignore_ascii_case(id_of(write)))
                || has_key(endpoint, row, write)
        };
        let rows = connector.get(writes).into_iter().zip(writes);
        rows.map(|(row, write)| Ok(row?.map(|row| row.fields).filter(|row| is_own(row, write)).into()))
            .collect()
    }

    fn by_look_up(
        endpoint: &Endpoint,
        connector: &dyn Connector,
        writes: &[&Write],
        sought: &[&Write],
    ) -> Vec<Result<Found, Fault>> {
        let own = |rows: Vec<Json>, write| rows.into_iter().find(|row| has_id(endpoint, row, write)).into();
        let found = connector.find(sought).into_iter().zip(writes);
        found.map(|(rows, write)| Ok(rows?.map_or(Found::Unsought, |rows| own(rows, write)))).collect()
    }

    fn in_list(
        endpoint: &Endpoint,
        connector: &dyn Connector,
        writes: &[&Write],
    ) -> Vec<Result<Found, Fault>> {
        let mut rows: HashMap<_, Option<Json>> =
            writes.iter().map(|write| (id_of(write).into(), None)).collect();
        let mut is_whole = Self::fill(endpoint, connector, &mut rows);
        // Pages shift when a row is deleted between two.
        if is_whole.is_ok() && !connector.reads_one_snapshot() && rows.values().any(Option::is_none) {
            is_whole = Self::fill(endpoint, connector, &mut rows);
        }
        let row_of = |write: &&Write| match &rows[id_of(write)] {
            None => is_whole.clone().map(|()| Found::Nothing),
            Some(row) => Ok(Found::Row(row.clone())),
        };
        writes.iter().map(row_of).collect()
    }

    /// Gives these IDs their rows. It fails if the list may have left some out.
    fn fill(
        endpoint: &Endpoint,
        connector: &dyn Connector,
        rows: &mut HashMap<Text, Option<Json>>,
    ) -> Result<(), Fault> {
        let mut listing = Listing::default();
        let read = connector.read(None, &mut |row| {
            match endpoint.id.id(&row).map(Text::from) {
                Some(id) => {
                    listing.note(&id, None);
                    rows.entry(id).and_modify(|place| *place = Some(row));
                }
                None => listing.note_unidentified(),
            }
            ControlFlow::Continue(())
        })?;
        let gap = listing.gap(read.total, read.cut_short.as_deref(), read.is_unsure);
        // Pages may overlap, and a total that is reached shows that no row was pushed off.
        let gap = gap.filter(|gap| !matches!(gap, Gap::Repeated(_)) || read.total.is_none());
        gap.map_or(Ok(()), |gap| Err(Fault::Refused(format!("the list is not whole: {gap}"))))
    }
}

fn id_of(write: &Write) -> &str {
    write.id().map_or("", |id| id.trim())
}

/// A system may give a GUID in capitals in one answer only. But `aB` and `Ab` may be two rows, so that takes the key too.
fn has_id(endpoint: &Endpoint, row: &Json, write: &Write) -> bool {
    endpoint.id.id(row).is_some_and(|id| {
        id == id_of(write) || id.eq_ignore_ascii_case(id_of(write)) && has_key(endpoint, row, write)
    })
}

pub(super) fn has_key(endpoint: &Endpoint, row: &Json, write: &Write) -> bool {
    endpoint.key_field.as_ref().and_then(|key_field| key_field.id(row)) == Some(&write.key)
}
