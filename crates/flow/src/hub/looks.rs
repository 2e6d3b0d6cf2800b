//! Looks at the rows of a system that is not read, by whatever means its flow has.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Fault, Write};
use serde_json::Value as Json;

use super::Mastered;

impl Mastered<'_> {
    pub(super) fn can_look(&self) -> bool {
        let endpoint = self.courier.endpoint;
        endpoint.can_reread() || endpoint.finds_by_key() || endpoint.is_readable()
    }

    /// Whether a look shows a write that has just been made, at the cost of one call.
    pub(super) fn can_look_at_once(&self) -> bool {
        let endpoint = self.courier.endpoint;
        endpoint.lag.is_zero() && (endpoint.can_reread() || endpoint.has_call_for_key())
    }

    /// The rows that these updates and deletes were for.
    pub(super) fn look_at(&self, writes: &[&Write]) -> Vec<Result<Option<Json>, Fault>> {
        let (endpoint, connector) = (self.courier.endpoint, &self.courier.connector);
        let is_for = |row: &Json, write: &Write| endpoint.id.id(row) == Some(id_of(write));
        if endpoint.can_reread() {
            let rows = connector.get(writes).into_iter().zip(writes);
            // Some systems answer for a deleted row with the one that it was merged into.
            let is_others = |row: &Json, write: &Write| endpoint.id.id(row).is_some() && !is_for(row, write);
            return rows
                .map(|(row, write)| Ok(row?.map(|row| row.fields).filter(|row| !is_others(row, write))))
                .collect();
        }
        if endpoint.finds_by_key() {
            let by_key: Vec<_> = writes.iter().map(|write| write.by_key()).collect();
            let found = connector.find(&by_key.iter().collect::<Vec<_>>()).into_iter().zip(writes);
            return found
                .map(|(rows, write)| Ok(rows?.into_iter().flatten().find(|row| is_for(row, write))))
                .collect();
        }
        self.look_in_list(writes)
    }

    fn look_in_list(&self, writes: &[&Write]) -> Vec<Result<Option<Json>, Fault>> {
        let mut rows: HashMap<_, Option<Json>> = writes.iter().map(|write| (id_of(write), None)).collect();
        let mut count = 0;
        let read = self.courier.connector.read(None, &mut |row| {
            count += 1;
            if let Some(place) = self.courier.endpoint.id.id(&row).and_then(|id| rows.get_mut(id)) {
                *place = Some(row);
            }
            ControlFlow::Continue(())
        });
        let is_whole = read.and_then(|read| match (read.cut_short, read.total) {
            (Some(cause), _) => Err(Fault::Refused(cause.to_string())),
            (_, Some(total)) if count < total => {
                Err(Fault::Refused(format!("the list gave {count} of {total} rows")))
            }
            _ => Ok(()),
        });
        let row_of = |write: &&Write| match &rows[id_of(write)] {
            None => is_whole.clone().map(|()| None),
            row => Ok(row.clone()),
        };
        writes.iter().map(row_of).collect()
    }
}

fn id_of(write: &Write) -> &str {
    write.id().map_or("", |id| id.trim())
}
