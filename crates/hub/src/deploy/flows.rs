//! What a new model does to the things that flows keep: their items, the IDs that they have learned, and their runs.

use crosstie_engine::flow::MessageState;
use crosstie_model::{
    Model, Text,
    flow::{Flow, FlowKind},
};
use crosstie_store::{FlowId, RepoId};

use crate::{Result, storage::RepoTransaction};

/// Whether two flows are between the same sources, about the same things.
fn has_same_ends(one: &Flow, other: &Flow) -> bool {
    fn ends(flow: &Flow) -> ([Option<&Text>; 3], bool) {
        match &flow.kind {
            FlowKind::Hub(flow) => ([Some(&flow.domain), Some(&flow.with.connection.name), None], flow.reads),
            FlowKind::Direct(flow) => {
                let subject = flow.subject().map(|subject| &subject.domain);
                ([subject, Some(&flow.from.connection.name), Some(&flow.to.connection.name)], true)
            }
        }
    }
    ends(one) == ends(other)
}

fn is_in(model: &Model, flow: &Flow) -> bool {
    model.flow_named(&flow.name).is_some_and(|namesake| has_same_ends(flow, namesake))
}

/// Each flow that does not go on under its name, with the flow that it has been renamed to, if any.
///
/// A source has one hub flow for a domain, so that one is known whatever else changes. Several direct flows
/// may join two systems, so a renamed one is known only if it is otherwise as it was.
fn departures<'m>(earlier: &'m Model, later: &'m Model) -> Vec<(&'m Flow, Option<&'m Flow>)> {
    let mut arrivals: Vec<_> = later.flows.iter().filter(|new| !is_in(earlier, new)).collect();
    let mut successor = |old: &Flow| {
        let is_it = |new: &&Flow| {
            has_same_ends(old, new) && (old.as_hub().is_some() || old.definition == new.definition)
        };
        arrivals.iter().position(is_it).map(|index| arrivals.remove(index))
    };
    earlier.flows.iter().filter(|old| !is_in(later, old)).map(|old| (old, successor(old))).collect()
}

pub(super) fn flow_losses(
    tx: &mut RepoTransaction<'_>,
    repo: RepoId,
    earlier: &Model,
    later: &Model,
) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    for (old, _) in departures(earlier, later).into_iter().filter(|(_, successor)| successor.is_none()) {
        let id = FlowId::of(repo, &old.name);
        let mut waiting = tx.inbox_length(id)?;
        for &state in MessageState::ALL.iter().filter(|&&state| state != MessageState::Dropped) {
            waiting += tx.message_count(id, state, usize::MAX)?;
        }
        let mut counted = vec![(waiting, "the items that wait in it would be dropped")];
        let is_replaced = later.flows.iter().any(|new| has_same_ends(old, new) && !is_in(earlier, new));
        if is_replaced {
            let dropped = tx.message_count(id, MessageState::Dropped, usize::MAX)?;
            counted
                .push((dropped, "the flow that replaces it would send the items that stewards have dropped"));
        }
        match &old.kind {
            FlowKind::Hub(flow) if !flow.reads => counted.push((
                tx.memo_count(id)?,
                "the IDs that its system gave to rows would be forgotten, so updates and deletes would \
                 miss them",
            )),
            // With a subject, the cross-references say what has been sent.
            FlowKind::Direct(flow) if is_replaced && flow.subject().is_none() => {
                counted.push((tx.memo_count(id)?, "the flow that replaces it would send its items again"));
            }
            _ => {}
        }
        let lost = counted.into_iter().filter(|(count, _)| *count > 0);
        losses.extend(lost.map(|(count, what)| format!("flow {}: {what} ({count})", old.name)));
    }
    Ok(losses)
}

/// Clears what removed flows have kept, and gives a renamed flow what it kept under its old name.
pub(super) fn carry_flows_over(
    tx: &mut RepoTransaction<'_>,
    repo: RepoId,
    earlier: &Model,
    later: &Model,
) -> Result<()> {
    let departures = departures(earlier, later);
    // Two flows may swap names, so each first moves to a name that no flow can have.
    let interim = |new: &Flow| FlowId::of(repo, &format!("_{}", new.name));
    for (old, successor) in &departures {
        match successor {
            Some(new) => tx.move_flow(FlowId::of(repo, &old.name), interim(new))?,
            None => tx.clear_flow(FlowId::of(repo, &old.name))?,
        }
    }
    for new in departures.iter().filter_map(|(_, successor)| *successor) {
        tx.move_flow(interim(new), FlowId::of(repo, &new.name))?;
    }
    Ok(())
}
