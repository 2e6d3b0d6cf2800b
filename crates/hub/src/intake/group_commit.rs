//! Group commit: calls that arrive together share one transaction.
//!
//! The first call is the leader. It waits for the database's writer, and then also does the work of the followers that
//! have come meanwhile. Nobody waits for a timer, so a call that comes alone is not delayed.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{
        Mutex,
        mpsc::{Sender, channel},
    },
};

use crate::node::locked;

enum Signal<A> {
    Lead,
    Answer(A),
}

type Members<T, A> = Vec<(T, Sender<Signal<A>>)>;

/// A key is in the map for as long as it has a leader, with the calls that wait for its next group.
pub(crate) struct GroupCommit<K, T, A>(Mutex<HashMap<K, Members<T, A>>>);

impl<K, T, A> Default for GroupCommit<K, T, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// The calls that one leader answers. When it is dropped, even by a panic, the next call in line becomes the leader.
pub(crate) struct Group<'c, K: Eq + Hash, T, A> {
    commits: &'c GroupCommit<K, T, A>,
    key: &'c K,
    members: Vec<Sender<Signal<A>>>,
}

impl<K: Clone + Eq + Hash, T, A> GroupCommit<K, T, A> {
    /// If this call becomes the leader, `lead` must close the group once, and answer its members in order.
    /// None if the leader failed to, as by a panic.
    pub fn join(&self, key: &K, task: T, lead: impl FnOnce(&mut Group<K, T, A>) -> Vec<A>) -> Option<A> {
        let (sender, signals) = channel();
        let is_first = {
            let mut queues = locked(&self.0);
            let is_first = !queues.contains_key(key);
            queues.entry(key.clone()).or_default().push((task, sender));
            is_first
        };
        if !is_first && let Signal::Answer(answer) = signals.recv().ok()? {
            return Some(answer);
        }
        let mut group = Group { commits: self, key, members: Vec::new() };
        let answers = lead(&mut group);
        group
            .members
            .iter()
            .zip(answers)
            .for_each(|(member, answer)| drop(member.send(Signal::Answer(answer))));
        drop(group);
        signals
            .try_iter()
            .find_map(|signal| if let Signal::Answer(answer) = signal { Some(answer) } else { None })
    }
}

impl<K: Eq + Hash, T, A> Group<'_, K, T, A> {
    /// Takes the tasks of all who wait now. The leader's own is the first.
    pub fn close(&mut self) -> Vec<T> {
        let waiting = locked(&self.commits.0).get_mut(self.key).map(std::mem::take).unwrap_or_default();
        let (tasks, members) = waiting.into_iter().unzip();
        self.members = members;
        tasks
    }
}

impl<K: Eq + Hash, T, A> Drop for Group<'_, K, T, A> {
    fn drop(&mut self) {
        let mut queues = locked(&self.commits.0);
        let Some(waiting) = queues.get_mut(self.key) else { return };
        // A leader that never closed its group is still first in line.
        waiting.drain(..usize::from(self.members.is_empty()));
        match waiting.first() {
            Some((_, next)) => drop(next.send(Signal::Lead)),
            None => drop(queues.remove(self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn until_waiting(commits: &GroupCommit<(), u8, String>, count: usize) {
        while locked(&commits.0).get(&()).is_none_or(|waiting| waiting.len() < count) {
            thread::yield_now();
        }
    }

    #[test]
    fn calls_that_come_while_the_leader_waits_join_its_group() {
        let commits = GroupCommit::default();
        let lead = |group: &mut Group<_, _, _>| {
            until_waiting(&commits, 4);
            let tasks = group.close();
            tasks.iter().map(|task| format!("{task} of {}", tasks.len())).collect()
        };
        let answers = thread::scope(|scope| {
            let commits = &commits;
            [0, 1, 2, 3]
                .map(|task| scope.spawn(move || commits.join(&(), task, lead)))
                .map(|member| member.join().unwrap().unwrap())
        });
        assert_eq!(answers, ["0 of 4", "1 of 4", "2 of 4", "3 of 4"]);
        assert!(locked(&commits.0).is_empty());
    }

    #[test]
    fn when_a_leader_panics_the_next_call_leads() {
        let commits = GroupCommit::default();
        thread::scope(|scope| {
            let first = scope.spawn(|| {
                commits.join(&(), 0, |_| {
                    until_waiting(&commits, 2);
                    panic!("on purpose")
                })
            });
            until_waiting(&commits, 1);
            assert_eq!(
                commits.join(&(), 1, |group| group.close().iter().map(u8::to_string).collect()).unwrap(),
                "1"
            );
            assert!(first.join().is_err());
        });
    }
}
