//! What flows keep: their state, the items that wait, what was last written, their runs and their webhooks.

use crosstie_engine::flow::{FlowState, Memo, Message, MessageState, Run};
use crosstie_model::{Moment, Raw, Text};
use minicbor::{Decode, Encode};

use super::{RepoId, keys};
use crate::{
    Result, Transaction,
    cell::{Cells, Row, row},
    codec::pack,
    schema::{FLOW, INBOX, MEMO, MESSAGE, NOTE, RUN, Table},
    transaction::body,
};

const RUNS_KEPT: i64 = 1000;
/// The first byte of a [`memo_key_of_id`].
const ID_MEMO_PREFIX: u8 = 0;
const FLOW_TABLES: [&Table; 5] = [FLOW, MESSAGE, MEMO, RUN, INBOX];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowId(i64);

impl FlowId {
    pub fn of(repo: RepoId, name: &str) -> Self {
        let hash = blake3::Hasher::new().update(&repo.0.to_le_bytes()).update(name.as_bytes()).finalize();
        Self(i64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at])))
    }

    fn item(self, key: &str) -> Row {
        row![self.0, keys::name(key)]
    }
}

/// The key of the memo that leads from a destination's ID back to a record. Such keys sort before all others.
pub fn memo_key_of_id(id: &str) -> Text {
    format!("{}{id}", char::from(ID_MEMO_PREFIX)).into()
}

/// The items of one webhook.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub received_at: Moment,
    /// A random number, which tells apart two webhooks that came at the same time.
    pub nonce: i64,
    pub items: Vec<Raw>,
}

impl Transaction<'_> {
    pub fn flow_state(&mut self, flow: FlowId) -> Result<FlowState> {
        Ok(self.get_one(FLOW, row![flow.0], body)?.unwrap_or_default())
    }

    pub fn put_flow_state(&mut self, flow: FlowId, state: &FlowState) -> Result<()> {
        self.put(FLOW, [row![flow.0, pack(state)]])
    }

    pub fn messages(&mut self, flow: FlowId, keys: &[Text]) -> Result<Vec<Option<Message>>> {
        self.get(MESSAGE, keys.iter().map(|key| flow.item(key)), |cells: &mut Cells| {
            let _order: [i64; 2] = [cells.int()?, cells.int()?];
            body(cells)
        })
    }

    /// The messages in this state whose `sequence` is above `after`, in that order.
    pub fn messages_in(
        &mut self,
        flow: FlowId,
        state: MessageState,
        after: i64,
        limit: usize,
    ) -> Result<Vec<Message>> {
        let sql =
            "SELECT body FROM message WHERE flow = ?1 AND state = ?2 AND place > ?3 ORDER BY place LIMIT ?4";
        self.select_bodies(sql, &row![flow.0, state as i64, after, limit])
    }

    /// Counts no further than `limit`.
    pub fn message_count(&mut self, flow: FlowId, state: MessageState, limit: usize) -> Result<u64> {
        let rows = "(SELECT 1 FROM message WHERE flow = ?1 AND state = ?2 LIMIT ?3) counted";
        self.count(rows, &row![flow.0, state as i64, limit])
    }

    /// None removes a message.
    pub fn put_messages<'m>(
        &mut self,
        flow: FlowId,
        messages: impl Iterator<Item = (&'m Text, &'m Option<Message>)> + Clone,
    ) -> Result<()> {
        self.remove(
            MESSAGE,
            messages.clone().filter(|(_, now)| now.is_none()).map(|(key, _)| flow.item(key)),
        )?;
        let kept = messages.filter_map(|(_, message)| message.as_ref());
        self.put(
            MESSAGE,
            kept.map(|one| row![flow.0, keys::name(&one.key), one.state as i64, one.sequence, pack(one)]),
        )
    }

    pub fn memos(&mut self, flow: FlowId, keys: &[Text]) -> Result<Vec<Option<Memo>>> {
        self.get(MEMO, keys.iter().map(|key| flow.item(key)), body)
    }

    /// With their stored keys, in that order.
    pub fn memos_after(&mut self, flow: FlowId, after: &[u8], limit: usize) -> Result<Vec<(Vec<u8>, Memo)>> {
        let sql = "SELECT item, body FROM memo WHERE flow = ?1 AND item > ?2 ORDER BY item LIMIT ?3";
        self.select(sql, &row![flow.0, after.to_vec(), limit], |cells| Ok((cells.blob()?, body(cells)?)))
    }

    pub fn put_memos<'m>(
        &mut self,
        flow: FlowId,
        memos: impl Iterator<Item = (&'m Text, &'m Memo)>,
    ) -> Result<()> {
        self.put(MEMO, memos.map(|(key, memo)| row![flow.0, keys::name(key), pack(memo)]))
    }

    /// Newest first.
    pub fn runs_before(&mut self, flow: FlowId, number: i64, limit: usize) -> Result<Vec<Run>> {
        let sql = "SELECT body FROM run WHERE flow = ?1 AND number < ?2 ORDER BY number DESC LIMIT ?3";
        self.select_bodies(sql, &row![flow.0, number, limit])
    }

    pub fn put_run(&mut self, flow: FlowId, run: &Run) -> Result<()> {
        self.remove(RUN, [row![flow.0, run.number - RUNS_KEPT]])?;
        self.put(RUN, [row![flow.0, run.number, pack(run)]])
    }

    pub fn put_webhook(&mut self, flow: FlowId, webhook: &Webhook) -> Result<()> {
        self.put(INBOX, [row![flow.0, webhook.received_at.0, webhook.nonce, pack(&webhook.items)]])
    }

    /// Oldest first.
    pub fn inbox(&mut self, flow: FlowId, limit: usize) -> Result<Vec<Webhook>> {
        let sql = "SELECT received, draw, body FROM inbox WHERE flow = ?1 ORDER BY received, draw LIMIT ?2";
        self.select(sql, &row![flow.0, limit], |cells| {
            Ok(Webhook { received_at: Moment(cells.int()?), nonce: cells.int()?, items: body(cells)? })
        })
    }

    pub fn inbox_length(&mut self, flow: FlowId) -> Result<u64> {
        self.count("inbox WHERE flow = ?1", &row![flow.0])
    }

    pub fn remove_webhooks(&mut self, flow: FlowId, taken: &[Webhook]) -> Result<()> {
        self.remove(INBOX, taken.iter().map(|webhook| row![flow.0, webhook.received_at.0, webhook.nonce]))
    }

    pub fn clear_flow(&mut self, flow: FlowId) -> Result<()> {
        FLOW_TABLES.iter().try_for_each(|table| {
            self.execute(&format!("DELETE FROM {} WHERE {} = ?1", table.name, table.key[0].0), &row![flow.0])
        })
    }

    /// Gives one flow all that another has kept, in place of anything of its own.
    pub fn move_flow(&mut self, from: FlowId, to: FlowId) -> Result<()> {
        self.clear_flow(to)?;
        FLOW_TABLES.iter().try_for_each(|table| {
            let sql =
                format!("UPDATE {} SET {flow} = ?2 WHERE {flow} = ?1", table.name, flow = table.key[0].0);
            self.execute(&sql, &row![from.0, to.0])
        })
    }

    pub fn memo_count(&mut self, flow: FlowId) -> Result<u64> {
        // Without those under `memo_key_of_id`, which would count a row twice.
        self.count("memo WHERE flow = ?1 AND item >= ?2", &row![flow.0, vec![ID_MEMO_PREFIX + 1]])
    }

    /// A note is a small named value of a repository that needs no table of its own, such as a connection's calls
    /// today.
    pub fn note<T: for<'b> Decode<'b, ()>>(&mut self, repo: RepoId, name: &str) -> Result<Option<T>> {
        self.get_one(NOTE, row![repo.0, keys::name(name)], body)
    }

    pub fn put_note(&mut self, repo: RepoId, name: &str, note: &impl Encode<()>) -> Result<()> {
        self.put(NOTE, [row![repo.0, keys::name(name), pack(note)]])
    }
}
