//! Finds things that wait only for each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::Fault;

pub(crate) trait WaitGraph<Node> {
    /// What the node waits for, or None if it is not waiting or waits for something outside the graph.
    fn awaited_by(&mut self, node: Node) -> Result<Option<Vec<Node>>, Fault>;
    /// At least every node that waits for this one.
    fn waiting_for(&mut self, node: Node) -> Result<Vec<Node>, Fault>;
}

/// The groups, among those that the suspects are in, in which every member waits for every other,
/// directly or not, and for nothing else.
pub(crate) fn deadlocks<Node: Copy + Ord>(
    graph: &mut impl WaitGraph<Node>,
    suspects: impl IntoIterator<Item = Node>,
) -> Result<Vec<Vec<Node>>, Fault> {
    let mut cleared = BTreeSet::new();
    let mut found = Vec::new();
    for suspect in suspects {
        if cleared.contains(&suspect) {
            continue;
        }
        if let Some(members) = deadlock_of(graph, suspect, &cleared)? {
            cleared.extend(members.iter().copied());
            found.push(members);
        }
        cleared.insert(suspect);
    }
    Ok(found)
}

/// Walks forwards and backwards in step and stops when either way rules a deadlock out. A long chain
/// that grows at one end thus costs little at each link, whichever end that is.
fn deadlock_of<Node: Copy + Ord>(
    graph: &mut impl WaitGraph<Node>,
    start: Node,
    cleared: &BTreeSet<Node>,
) -> Result<Option<Vec<Node>>, Fault> {
    let mut waiters: BTreeMap<Node, Vec<Node>> = BTreeMap::from([(start, Vec::new())]);
    let mut ahead = vec![start];
    let (mut behind, mut seen_behind) = (vec![start], BTreeSet::new());
    while let Some(node) = ahead.pop() {
        let Some(awaited) = graph.awaited_by(node)? else { return Ok(None) };
        for next in awaited {
            if cleared.contains(&next) {
                return Ok(None);
            }
            if !waiters.contains_key(&next) {
                ahead.push(next);
            }
            waiters.entry(next).or_default().push(node);
        }
        if !seen_behind.contains(&start) {
            let Some(node) = behind.pop() else { return Ok(None) };
            let waiting = graph.waiting_for(node)?.into_iter();
            behind.extend(waiting.filter(|&waiter| !cleared.contains(&waiter) && seen_behind.insert(waiter)));
        }
    }
    let (mut members, mut to_visit) = (BTreeSet::new(), vec![start]);
    while let Some(node) = to_visit.pop() {
        to_visit.extend(waiters[&node].iter().filter(|&&waiter| members.insert(waiter)));
    }
    Ok((members.len() == waiters.len()).then(|| members.into_iter().collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Node `n` waits for the nodes at index `n`; one that waits for none is not waiting.
    struct Listed(Vec<Vec<usize>>, usize);

    impl WaitGraph<usize> for Listed {
        fn awaited_by(&mut self, node: usize) -> Result<Option<Vec<usize>>, Fault> {
            self.1 += 1;
            Ok(Some(self.0[node].clone()).filter(|awaited| !awaited.is_empty()))
        }

        fn waiting_for(&mut self, node: usize) -> Result<Vec<usize>, Fault> {
            Ok((0..self.0.len()).filter(|&other| self.0[other].contains(&node)).collect())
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
    fn a_chain_takes_linear_work_from_either_end() {
        let chain: Vec<Vec<usize>> = (0..500usize).map(|n| n.checked_sub(1).into_iter().collect()).collect();
        for suspects in [(0..500).collect::<Vec<_>>(), (0..500).rev().collect()] {
            let mut graph = Listed(chain.clone(), 0);
            assert!(deadlocks(&mut graph, suspects).unwrap().is_empty());
            assert!(graph.1 <= 1000, "{} steps", graph.1);
        }
    }
}
