//! Subscriptions' positions, and the work that waits for them. Each is known by its repository and its source.

use crosstie_engine::subscription::{Position, SubscriptionTask};
use crosstie_model::{DomainId, RecordId, SourceId};

use super::keys;
use crate::{
    Result, Transaction,
    cell::{Row, row},
    codec::pack,
    schema::{SUBSCRIPTION, SUBSCRIPTION_TASK, WANT},
    transaction::body,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubscriptionTaskId(i64);

fn key(repo: &str, source: SourceId) -> Row {
    row![repo, i64::from(source.0)]
}

impl Transaction<'_> {
    pub fn position(&mut self, repo: &str, source: SourceId) -> Result<Position> {
        Ok(self.get_one(SUBSCRIPTION, key(repo, source), body)?.unwrap_or_default())
    }

    pub fn put_position(&mut self, repo: &str, source: SourceId, position: &Position) -> Result<()> {
        self.put(SUBSCRIPTION, [[key(repo, source), row![pack(position)]].concat()])
    }

    pub fn remove_subscription(&mut self, repo: &str, source: SourceId) -> Result<()> {
        self.execute("DELETE FROM errand WHERE repo = ?1 AND source = ?2", &key(repo, source))?;
        self.remove(SUBSCRIPTION, [key(repo, source)])
    }

    pub fn add_subscription_tasks(
        &mut self,
        repo: &str,
        source: SourceId,
        tasks: &[SubscriptionTask],
    ) -> Result<()> {
        tasks.iter().try_for_each(|task| {
            let id = self.session()?.next_id(SUBSCRIPTION_TASK)?;
            self.add(SUBSCRIPTION_TASK, [[row![id], key(repo, source), row![pack(task)]].concat()])
        })
    }

    /// The oldest first.
    pub fn subscription_tasks(
        &mut self,
        repo: &str,
        source: SourceId,
        limit: usize,
    ) -> Result<Vec<(SubscriptionTaskId, SubscriptionTask)>> {
        let sql = "SELECT id, body FROM errand WHERE repo = ?1 AND source = ?2 ORDER BY id LIMIT ?3";
        let parameters = [key(repo, source), row![limit]].concat();
        self.select(sql, &parameters, |cells| Ok((SubscriptionTaskId(cells.int()?), body(cells)?)))
    }

    pub fn subscription_task_count(&mut self, repo: &str, source: SourceId) -> Result<u64> {
        self.count("errand WHERE repo = ?1 AND source = ?2", &key(repo, source))
    }

    pub fn remove_subscription_tasks(&mut self, ids: &[SubscriptionTaskId]) -> Result<()> {
        self.remove(SUBSCRIPTION_TASK, ids.iter().map(|id| row![id.0]))
    }

    /// The publisher's records that await a match under any of these keys.
    pub fn records_awaiting_match(
        &mut self,
        domain: DomainId,
        source: SourceId,
        keys: &[i64],
    ) -> Result<Vec<RecordId>> {
        let probes = keys.iter().map(|&key| row![keys::scope(domain, source), key, 0_i64]);
        let found = self.unless_empty(probes, |session, probes| session.probe(WANT, probes, usize::MAX))?;
        Ok(found.into_iter().flatten().map(RecordId).collect())
    }
}
