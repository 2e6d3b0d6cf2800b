//! What a steward may do with a flow's message. A create in doubt can be settled or dropped, but never retried.

use crosstie_model::{RecordId, Text, flow::Flow};

use crate::flow::{Message, MessageState, UnconfirmedWrite};

/// Why a steward's action on a message is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ItemRefusal {
    /// Only a create in doubt can be settled.
    NotInDoubt,
    /// The first call may have made a row, so a retry could make a second.
    InDoubt,
    /// The row that the steward named belongs to another record.
    RowTaken { id: Text, owner: RecordId },
}

impl Message {
    /// Has the next run try the item again.
    pub fn retry(&mut self, flow: &Flow) -> Result<(), ItemRefusal> {
        if self.doubt.is_some() {
            return Err(ItemRefusal::InDoubt);
        }
        if flow.as_direct().is_some() {
            self.enter(MessageState::Queued, None);
            return Ok(());
        }
        // A hub flow has no queue of messages. Each of its runs tries the failed ones again.
        self.state = MessageState::Failed;
        if let Some(write) = UnconfirmedWrite::of(self) {
            self.item = UnconfirmedWrite { is_resent: false, ..write }.to_item();
        }
        Ok(())
    }

    /// Gives up this version of the item. Its doubt, if it has one, is kept, since the row may exist all the same.
    pub fn give_up(&mut self) {
        self.state = MessageState::Dropped;
    }

    pub fn check_may_settle(&self) -> Result<(), ItemRefusal> {
        if self.doubt.is_some() { Ok(()) } else { Err(ItemRefusal::NotInDoubt) }
    }

    /// Refuses to settle a create with a mirror's row that is another record's. The two records would overwrite each
    /// other there, and the delete of either would take the row from both.
    pub fn check_may_adopt(&self, id: &Text, owner: Option<RecordId>) -> Result<(), ItemRefusal> {
        match owner.filter(|owner| owner.to_string() != self.key.as_str()) {
            Some(owner) => Err(ItemRefusal::RowTaken { id: id.clone(), owner }),
            None => Ok(()),
        }
    }
}
