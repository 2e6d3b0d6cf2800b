//! Finds the rows at the end of a table that may have been given the IDs of deleted ones. `engine::flow::last_ids` has
//! the rule.

use std::collections::HashSet;

use crosstie_connect::Write;
use crosstie_engine::{Via, flow::LastSeen};
use crosstie_model::Text;

use super::HubFlowRun;
use crate::job::{Job, RunResult};

/// The search nearly always ends at the first row, so only a few are read at a time.
const ASKED_AT_ONCE: usize = 8;
/// So many other rows show which words and values are common.
const NEIGHBOURS: usize = 30;

impl HubFlowRun<'_> {
    /// Goes down from the highest ID until it meets a row that is still itself. No ID below that one can have been
    /// given out again.
    pub(super) fn doubtful_last_ids(&self, job: &Job) -> RunResult<HashSet<Text>> {
        let (connector, mut doubtful, mut below) = (&self.destination.connector, HashSet::new(), None);
        if !job.store.has_links()? {
            return Ok(doubtful);
        }
        loop {
            let numbers = connector.reusable_ids(below)?;
            let Some(&lowest) = numbers.last() else { return Ok(doubtful) };
            below = Some(lowest);
            let ids = Vec::from_iter(numbers.iter().map(|number| Text::from(number.to_string())));
            let are_linked = job.store.are_linked(ids.iter().map(Text::as_str))?;
            let linked = ids.iter().zip(are_linked).filter(|(_, is_linked)| *is_linked);
            let (linked, mut views) = (Vec::from_iter(linked.map(|(id, _)| id.clone())), None);
            for asked in Vec::from_iter(linked.iter().map(Write::for_reading)).chunks(ASKED_AT_ONCE) {
                let rows = connector.get(&Vec::from_iter(asked)).into_iter().collect::<Result<Vec<_>, _>>();
                // The read that follows reports what is wrong with a row, or with the table.
                let Ok(rows) = rows else { return Ok(doubtful) };
                let rows =
                    rows.iter().flatten().filter_map(|row| self.mapper.entity(&row.fields, Via::List).ok());
                let rows = Vec::from_iter(rows);
                for (seen, row) in job.store.last_seen(&rows)?.into_iter().zip(&rows) {
                    let LastSeen::Other(view) = seen else { return Ok(doubtful) };
                    let views = match &mut views {
                        Some(views) => views,
                        unread => unread.insert(job.store.held_values(&linked)?),
                    };
                    let others =
                        linked.iter().zip(views.iter()).filter(|(id, _)| Some(id.as_str()) != row.id());
                    let neighbours =
                        Vec::from_iter(others.filter_map(|(_, view)| view.as_ref()).take(NEIGHBOURS));
                    let fewest_replaced =
                        if view.iter().count() == 1 && job.store.has_unmapped_data_elsewhere()? {
                            1
                        } else {
                            2
                        };
                    if !self.mapper.is_unrelated(row, &view, &neighbours, fewest_replaced) {
                        return Ok(doubtful);
                    }
                    doubtful.extend(row.id().map(Text::from));
                }
            }
        }
    }
}
