//! Asks for a row just after its write, where the answer did not show how it was stored.

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::flow::AcceptedWrite;

use super::HubFlowRun;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ReadBack {
    /// The row was not asked for, or the answer proved nothing. The write counts as made, and its echo or a later
    /// probe shows how it was stored.
    #[default]
    Nothing,
    Found,
    Missing,
}

impl HubFlowRun<'_> {
    /// Puts each row that it finds in place of its write's answer.
    pub(super) fn read_back(
        &self,
        writes: &[&Write],
        results: &mut [Result<Written, Fault>],
    ) -> Vec<ReadBack> {
        let endpoint = self.destination.endpoint;
        let asking = |(at, (write, result)): (usize, (&&Write, &Result<Written, Fault>))| {
            let written = result.as_ref().ok().filter(|_| !matches!(write.change, Change::Delete(_)))?;
            let accepted = AcceptedWrite {
                endpoint,
                is_create: write.id().is_none(),
                payload: &write.payload,
                answer: &written.answer,
            };
            let id = self.destination.new_id(write, written).or(write.id()).or(written.id.as_ref());
            let change = Change::Update(id.filter(|_| accepted.needs_reading_back())?.clone());
            Some((at, Write { change, as_read: None, ..Write::clone(write) }))
        };
        let asked: Vec<_> = writes.iter().zip(&*results).enumerate().filter_map(asking).collect();
        let mut read_back = vec![ReadBack::Nothing; writes.len()];
        if asked.is_empty() {
            return read_back;
        }
        let rows = self.destination.connector.get(&asked.iter().map(|(_, write)| write).collect::<Vec<_>>());
        for ((at, write), row) in asked.iter().zip(rows) {
            match (row, &mut results[*at]) {
                (Ok(Some(row)), Ok(written))
                    if endpoint.id.id(&row.fields) == write.id().map(|id| id.trim()) =>
                {
                    (written.answer, read_back[*at]) = (row.fields, ReadBack::Found);
                }
                (Ok(None), _) if endpoint.lag.is_zero() => read_back[*at] = ReadBack::Missing,
                _ => {}
            }
        }
        read_back
    }
}
