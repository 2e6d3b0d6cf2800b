//! Looks at some of a system's rows, by whatever means its flow has.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Connector, Fault, Write};
use crosstie_model::{Text, flow::Endpoint};
use serde_json::Value as Json;

/// The ways to see a row, the best first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    ById,
    ByKey,
    InList,
}

impl Look {
    /// `has_keys`: the rows can be expected to have their records' IDs as keys.
    pub fn of(endpoint: &Endpoint, has_keys: bool) -> Option<Self> {
        let ways = [
            (Self::ById, endpoint.can_reread()),
            (Self::ByKey, has_keys && endpoint.finds_by_key()),
            (Self::InList, endpoint.is_readable()),
        ];
        ways.into_iter().find_map(|(look, is_possible)| is_possible.then_some(look))
    }

    /// Whether it shows a write that has just been made, at the cost of one call.
    pub fn is_immediate(self, endpoint: &Endpoint) -> bool {
        endpoint.lag.is_zero() && (self == Self::ById || self == Self::ByKey && endpoint.has_call_for_key())
    }

    /// The rows that these updates and deletes were for.
    pub fn at(
        self,
        endpoint: &Endpoint,
        connector: &dyn Connector,
        writes: &[&Write],
    ) -> Vec<Result<Option<Json>, Fault>> {
        if writes.is_empty() {
            return Vec::new();
        }
        let is_for = |row: &Json, write: &Write| {
            endpoint.id.id(row).is_some_and(|id| id.eq_ignore_ascii_case(id_of(write)))
        };
        if self == Self::ById {
            let rows = connector.get(writes).into_iter().zip(writes);
            // Some systems answer for a deleted row with the one that it was merged into.
            let is_others = |row: &Json, write: &Write| {
                let has_key = endpoint.key_field.as_ref().and_then(|key| key.id(row)) == Some(&write.key);
                endpoint.id.id(row).is_some() && !is_for(row, write) && !has_key
            };
            return rows
                .map(|(row, write)| Ok(row?.map(|row| row.fields).filter(|row| !is_others(row, write))))
                .collect();
        }
        if self == Self::ByKey {
            let by_key: Vec<_> = writes.iter().map(|write| write.by_key()).collect();
            let found = connector.find(&by_key.iter().collect::<Vec<_>>()).into_iter().zip(writes);
            return found
                .map(|(rows, write)| Ok(rows?.into_iter().flatten().find(|row| is_for(row, write))))
                .collect();
        }
        Self::in_list(endpoint, connector, writes)
    }

    fn in_list(
        endpoint: &Endpoint,
        connector: &dyn Connector,
        writes: &[&Write],
    ) -> Vec<Result<Option<Json>, Fault>> {
        let mut rows: HashMap<_, Option<Json>> =
            writes.iter().map(|write| (id_of(write).into(), None)).collect();
        let mut is_whole = Self::fill(endpoint, connector, &mut rows);
        // Pages shift when a row is deleted between two.
        if is_whole.is_ok() && !connector.reads_one_snapshot() && rows.values().any(Option::is_none) {
            is_whole = Self::fill(endpoint, connector, &mut rows);
        }
        let row_of = |write: &&Write| match &rows[id_of(write)] {
            None => is_whole.clone().map(|()| None),
            row => Ok(row.clone()),
        };
        writes.iter().map(row_of).collect()
    }

    /// Gives these IDs their rows. It fails if the list may have left some out.
    fn fill(
        endpoint: &Endpoint,
        connector: &dyn Connector,
        rows: &mut HashMap<Text, Option<Json>>,
    ) -> Result<(), Fault> {
        let mut count = 0;
        let read = connector.read(None, &mut |row| {
            count += 1;
            if let Some(place) = endpoint.id.id(&row).and_then(|id| rows.get_mut(id)) {
                *place = Some(row);
            }
            ControlFlow::Continue(())
        })?;
        match (read.cut_short, read.total) {
            (Some(cause), _) => Err(Fault::Refused(cause.to_string())),
            (_, Some(total)) if count < total => {
                Err(Fault::Refused(format!("the list gave {count} of {total} rows")))
            }
            _ => Ok(()),
        }
    }
}

fn id_of(write: &Write) -> &str {
    write.id().map_or("", |id| id.trim())
}
