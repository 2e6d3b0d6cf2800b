//! What the unfinished creates of direct flows mean for an item that has no cross-reference yet.

use crosstie_model::{Text, flow::DirectFlow};

use crate::flow::{Counterpart, Message, MessageState};

/// How a flow that creates a domain's things stands to the flow that is looking up their cross-references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreatingFlow {
    /// It writes to the system that the other flow reads. Say that its create of Bo in the shop was never answered.
    /// Any shop customer without a cross-reference may be Bo, and sending that one to the ERP would make a second Bo
    /// there. So while it has a message in one of [`Self::UNANSWERED`], all of those are [`Counterpart::InDoubt`].
    IntoSource,
    /// It goes from the same source to the same destination, so its messages have the source's IDs as their keys.
    /// See [`Counterpart::note_waiting_create`].
    SameDirection,
}

impl CreatingFlow {
    /// The states of a create that may have made a row whose ID is unknown.
    pub const UNANSWERED: [MessageState; 2] = [MessageState::InDoubt, MessageState::Sending];

    /// `from` and `to` are the connections of the flow that asks. None if the creates of `flow` do not concern it.
    pub fn of(flow: &DirectFlow, domain: &Text, (from, to): (&Text, &Text)) -> Option<Self> {
        if flow.creates() != Some(domain) {
            None
        } else if flow.to.connection.name == *from {
            Some(Self::IntoSource)
        } else {
            (flow.from.connection.name == *from && flow.to.connection.name == *to)
                .then_some(Self::SameDirection)
        }
    }
}

impl Counterpart {
    /// Takes account of the message that a [`CreatingFlow::SameDirection`] has for the same ID. `is_subject` says
    /// whether the asking flow would itself create the thing.
    ///
    /// A create that a steward has dropped is no longer expected. If it was in doubt, though, it may still have made
    /// a row, so no other flow may create the same thing.
    pub fn note_waiting_create(&mut self, message: &Message, is_subject: bool) {
        let is_dropped = message.state == MessageState::Dropped;
        if message.doubt.is_some() && (is_subject || !is_dropped) {
            *self = Self::InDoubt;
        } else if !is_dropped && *self == Self::Absent {
            *self = Self::Expected;
        }
    }
}
