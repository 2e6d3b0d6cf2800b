//! Finds deadlocks: groups of entries, or of creates, that wait only for each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::EngineError;

pub(crate) trait WaitGraph<Node> {
    /// What the node waits for, or None if it is not waiting or waits for something outside the graph.
    fn awaited_by(&mut self, node: Node) -> Result<Option<Vec<Node>>, EngineError>;
    /// The nodes that wait for this one. It may include others too.
    fn waiting_for(&mut self, node: Node) -> Result<Vec<Node>, EngineError>;
    /// See [`crate::Facts::round_trips`].
    fn round_trips(&self) -> u64;
}

/// A step that goes to the database counts as this many that do not.
const COST_OF_A_READ: u64 = 10_000;

/// The deadlocks that any of the suspects is in. In a deadlock, every member waits for every other, directly or
/// not, and for nothing else.
pub(crate) fn deadlocks<Node: Copy + Ord>(
    graph: &mut impl WaitGraph<Node>,
    suspects: impl IntoIterator<Item = Node>,
) -> Result<Vec<Vec<Node>>, EngineError> {
    let mut cleared = BTreeSet::new();
    let mut found = Vec::new();
    for suspect in suspects {
        if cleared.contains(&suspect) {
            continue;
        }
        if let Some(members) = deadlock_of(graph, suspect, &mut cleared)? {
            cleared.extend(members.iter().copied());
            found.push(members);
        }
        cleared.insert(suspect);
    }
    Ok(found)
}

/// The deadlock that `start` is in, if any. `cleared` has the nodes that need no further look, and gains more.
///
/// A walk forwards, to what `start` waits for, can rule a deadlock out, and so can a walk backwards. Each step goes
/// the way that has cost less so far. When a chunk adds 500 links to either end of a stored chain of 100,000, the
/// walk thus runs along the 500, which are in memory.
fn deadlock_of<Node: Copy + Ord>(
    graph: &mut impl WaitGraph<Node>,
    start: Node,
    cleared: &mut BTreeSet<Node>,
) -> Result<Option<Vec<Node>>, EngineError> {
    let mut waiters: BTreeMap<Node, Vec<Node>> = BTreeMap::from([(start, Vec::new())]);
    let (mut ahead, mut cost_ahead) = (vec![start], 0);
    let (mut behind, mut seen_behind, mut cost_behind) = (vec![start], BTreeSet::new(), 0);
    while let Some(&node) = ahead.last() {
        let before = graph.round_trips();
        let cost_until = |after: u64| 1 + (after - before) * COST_OF_A_READ;
        if cost_behind < cost_ahead && !seen_behind.contains(&start) {
            let Some(node) = behind.pop() else { return Ok(None) };
            let waiting = graph.waiting_for(node)?.into_iter();
            behind.extend(waiting.filter(|&waiter| !cleared.contains(&waiter) && seen_behind.insert(waiter)));
            cost_behind += cost_until(graph.round_trips());
            continue;
        }
        ahead.pop();
        let awaited = graph.awaited_by(node)?;
        let Some(awaited) = awaited.filter(|awaited| !awaited.iter().any(|next| cleared.contains(next)))
        else {
            // This node is in no deadlock, and so neither is any that waits for it.
            cleared.extend(all_waiting_for(node, &waiters).into_iter().chain([node]));
            return Ok(None);
        };
        for next in awaited {
            if !waiters.contains_key(&next) {
                ahead.push(next);
            }
            waiters.entry(next).or_default().push(node);
        }
        cost_ahead += cost_until(graph.round_trips());
    }
    let members = all_waiting_for(start, &waiters);
    Ok((members.len() == waiters.len()).then(|| members.into_iter().collect()))
}

/// The nodes that wait for this one, directly or not. It is among them itself only if it is on a cycle.
fn all_waiting_for<Node: Copy + Ord>(node: Node, waiters: &BTreeMap<Node, Vec<Node>>) -> BTreeSet<Node> {
    let (mut found, mut to_visit) = (BTreeSet::new(), vec![node]);
    while let Some(node) = to_visit.pop() {
        to_visit.extend(waiters[&node].iter().filter(|&&waiter| found.insert(waiter)));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Node `n` waits for the nodes at index `n`; one that waits for none is not waiting.
    struct Listed(Vec<Vec<usize>>, usize);

    impl WaitGraph<usize> for Listed {
        fn awaited_by(&mut self, node: usize) -> Result<Option<Vec<usize>>, EngineError> {
            self.1 += 1;
            Ok(Some(self.0[node].clone()).filter(|awaited| !awaited.is_empty()))
        }

        fn waiting_for(&mut self, node: usize) -> Result<Vec<usize>, EngineError> {
            Ok((0..self.0.len()).filter(|&other| self.0[other].contains(&node)).collect())
        }

        fn round_trips(&self) -> u64 {
            0
        }
    }

    fn found(edges: &[&[usize]]) -> Vec<Vec<usize>> {
        deadlocks(&mut Listed(edges.iter().map(|awaited| awaited.to_vec()).collect(), 0), 0..edges.len())
            .unwrap()
    }

    #[test]
    fn only_the_members_of_a_closed_cycle_are_a_deadlock() {
        assert_eq!(found(&[&[1], &[2], &[3], &[1], &[4]]), [vec![1, 2, 3], vec![4]]);
        assert_eq!(found(&[&[1], &[0, 2], &[]]), Vec::<Vec<usize>>::new());
        assert_eq!(found(&[&[1], &[0, 2], &[3], &[2]]), [[2, 3]]);
    }

    #[test]
    fn every_graph_of_four_nodes_has_the_deadlocks_that_the_definition_gives() {
        for bits in 0..1_u32 << 16 {
            let edges_of = |node: usize| (0..4).filter(|next| bits >> (4 * node + next) & 1 == 1).collect();
            let edges: Vec<Vec<usize>> = (0..4).map(edges_of).collect();
            let reached = |start: usize| {
                let (mut seen, mut to_visit) = (BTreeSet::new(), vec![start]);
                while let Some(node) = to_visit.pop() {
                    to_visit.extend(edges[node].iter().filter(|&&next| seen.insert(next)));
                }
                Vec::from_iter(seen)
            };
            let is_stuck = |&node: &usize| {
                !edges[node].is_empty()
                    && reached(node).into_iter().all(|other| reached(other).contains(&node))
            };
            let expected: BTreeSet<_> = (0..4).filter(is_stuck).map(reached).collect();
            let found = deadlocks(&mut Listed(edges.clone(), 0), 0..4).unwrap();
            assert_eq!(found, Vec::from_iter(expected), "{edges:?}");
        }
    }

    #[test]
    fn a_chain_takes_linear_work_from_either_end() {
        let chain: Vec<Vec<usize>> = (0..500usize).map(|n| n.checked_sub(1).into_iter().collect()).collect();
        for suspects in [(0..500).collect::<Vec<_>>(), (0..500).rev().collect()] {
            let mut graph = Listed(chain.clone(), 0);
            assert!(deadlocks(&mut graph, suspects).unwrap().is_empty());
            assert!(graph.1 <= 1000, "{} steps", graph.1);
        }
    }
}
