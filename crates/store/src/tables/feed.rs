//! A repository's events. They are numbered under a lock that is held until the commit, so the order of
//! their numbers is the order of their commits, and a reader never passes over one that is yet to appear.

use crosstie_engine::RecordEvent;
use crosstie_model::Moment;

use crate::{Lock, LockWait, Result, Transaction, cell::row, codec::pack, schema::FEED, transaction::body};

const BLOCK: usize = 1000;

/// An event's number, and the time of its commit. The time tells this feed from one that was made anew or
/// restored from a backup, and has since come as far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FeedPosition {
    pub number: u64,
    pub at: Moment,
}

/// The events of a transaction that has yet to commit.
#[derive(Default)]
pub(crate) struct PendingEvents {
    pub events: Vec<RecordEvent>,
    at: Moment,
}

impl Transaction<'_> {
    /// Adds events to the feed. They are written at the commit, and all those of one transaction must be of one
    /// repository.
    pub fn add_record_events(&mut self, at: Moment, events: &[RecordEvent]) {
        self.pending_events.events.extend(events);
        self.pending_events.at = self.pending_events.at.max(at);
    }

    pub(crate) fn publish(&mut self) -> Result<()> {
        let PendingEvents { events, at } = std::mem::take(&mut self.pending_events);
        let Some(first) = events.first() else { return Ok(()) };
        let repo = self.owner_of(first.record.domain())?.unwrap_or_default();
        let blocks: Vec<_> = events.chunks(BLOCK).map(|block| (block.len() as i64, pack(&block))).collect();
        self.lock(Lock::Feed(&repo), LockWait::Forever)?;
        let mut last = self.feed_head(&repo)?.number as i64;
        let rows = blocks.into_iter().map(|(length, block)| {
            last += length;
            row![&*repo, last, at.0, block]
        });
        self.add(FEED, rows)
    }

    /// The place of the last event, or zero.
    pub fn feed_head(&mut self, repo: &str) -> Result<FeedPosition> {
        let sql = "SELECT last, at FROM feed WHERE repo = ?1 ORDER BY last DESC LIMIT 1";
        let found = self.select(sql, &row![repo], |cells| {
            Ok(FeedPosition { number: cells.int()?, at: Moment(cells.int()?) })
        });
        Ok(found?.pop().unwrap_or_default())
    }

    /// Up to `limit` events from this number on, or from the oldest that is kept if that is later.
    pub fn feed_from(
        &mut self,
        repo: &str,
        first: u64,
        limit: usize,
    ) -> Result<Vec<(FeedPosition, RecordEvent)>> {
        let first = i64::try_from(first).unwrap_or(i64::MAX);
        let sql = "SELECT last, at, body FROM feed WHERE repo = ?1 AND last >= ?2
                   AND last < ?3 + (SELECT min(last) FROM feed WHERE repo = ?1 AND last >= ?2) ORDER BY last LIMIT ?4";
        let blocks = self.select(sql, &row![repo, first, limit + BLOCK, limit], |cells| {
            let (last, at, events): (u64, _, Vec<RecordEvent>) =
                (cells.int()?, Moment(cells.int()?), body(cells)?);
            let positions = (last + 1 - events.len() as u64..).map(move |number| FeedPosition { number, at });
            Ok(positions.zip(events))
        })?;
        Ok(blocks
            .into_iter()
            .flatten()
            .filter(|(position, _)| position.number >= first as u64)
            .take(limit)
            .collect())
    }

    /// The newest of the old blocks stays, so that the cursor of a reader who has read them all is still valid. Returns
    /// how many events were removed, and whether there may be more.
    pub fn prune_feed(&mut self, repo: &str, before: Moment, limit: usize) -> Result<(usize, bool)> {
        let sql = "SELECT last, at FROM feed WHERE repo = ?1 ORDER BY last LIMIT ?2";
        let blocks =
            self.select(sql, &row![repo, limit], |cells| Ok((cells.int::<i64>()?, Moment(cells.int()?))))?;
        let old: Vec<_> = blocks.iter().take_while(|(_, at)| *at < before).map(|&(last, _)| last).collect();
        let [.., last, _] = old[..] else { return Ok((0, false)) };
        let first = self.feed_from(repo, 0, 1)?.pop().map_or(1, |(position, _)| position.number);
        self.execute("DELETE FROM feed WHERE repo = ?1 AND last <= ?2", &row![repo, last])?;
        Ok(((last as u64 + 1 - first) as usize, old.len() == limit))
    }
}
