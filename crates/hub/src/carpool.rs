//! Lets calls that arrive together share one trip. The first drives: it waits for the road, then takes along all
//! who have come meanwhile. Nobody waits for a timer, and a call that comes alone goes alone.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{
        Mutex,
        mpsc::{Sender, channel},
    },
};

use crate::hub::locked;

enum Word<A> {
    Drive,
    Answer(A),
}

type Riders<T, A> = Vec<(T, Sender<Word<A>>)>;

/// A route is here for as long as it has a driver, with those who wait for its next trip.
pub(crate) struct Carpool<K, T, A>(Mutex<HashMap<K, Riders<T, A>>>);

impl<K, T, A> Default for Carpool<K, T, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// Hands the wheel on when it is dropped, even by a panic.
pub(crate) struct Trip<'c, K: Eq + Hash, T, A> {
    pool: &'c Carpool<K, T, A>,
    route: &'c K,
    aboard: Vec<Sender<Word<A>>>,
}

impl<K: Clone + Eq + Hash, T, A> Carpool<K, T, A> {
    /// `drive` boards the trip once, and answers those aboard in order. None if a driver failed to.
    pub fn ride(&self, route: &K, task: T, drive: impl FnOnce(&mut Trip<K, T, A>) -> Vec<A>) -> Option<A> {
        let (sender, words) = channel();
        let is_first = {
            let mut routes = locked(&self.0);
            let is_first = !routes.contains_key(route);
            routes.entry(route.clone()).or_default().push((task, sender));
            is_first
        };
        if !is_first && let Word::Answer(answer) = words.recv().ok()? {
            return Some(answer);
        }
        let mut trip = Trip { pool: self, route, aboard: Vec::new() };
        let answers = drive(&mut trip);
        trip.aboard.iter().zip(answers).for_each(|(rider, answer)| drop(rider.send(Word::Answer(answer))));
        drop(trip);
        words.try_iter().find_map(|word| if let Word::Answer(answer) = word { Some(answer) } else { None })
    }
}

impl<K: Eq + Hash, T, A> Trip<'_, K, T, A> {
    /// The driver's own task is the first.
    pub fn board(&mut self) -> Vec<T> {
        let riders = locked(&self.pool.0).get_mut(self.route).map(std::mem::take).unwrap_or_default();
        let (tasks, aboard) = riders.into_iter().unzip();
        self.aboard = aboard;
        tasks
    }
}

impl<K: Eq + Hash, T, A> Drop for Trip<'_, K, T, A> {
    fn drop(&mut self) {
        let mut routes = locked(&self.pool.0);
        let Some(waiting) = routes.get_mut(self.route) else { return };
        // A driver that never boarded is still at the head of the line.
        waiting.drain(..usize::from(self.aboard.is_empty()));
        match waiting.first() {
            Some((_, next)) => drop(next.send(Word::Drive)),
            None => drop(routes.remove(self.route)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn until_waiting(pool: &Carpool<(), u8, String>, count: usize) {
        while locked(&pool.0).get(&()).is_none_or(|waiting| waiting.len() < count) {
            thread::yield_now();
        }
    }

    #[test]
    fn those_who_come_while_the_driver_waits_go_on_its_trip() {
        let pool = Carpool::default();
        let drive = |trip: &mut Trip<_, _, _>| {
            until_waiting(&pool, 4);
            let tasks = trip.board();
            tasks.iter().map(|task| format!("{task} of {}", tasks.len())).collect()
        };
        let answers = thread::scope(|scope| {
            let pool = &pool;
            [0, 1, 2, 3]
                .map(|task| scope.spawn(move || pool.ride(&(), task, drive)))
                .map(|rider| rider.join().unwrap().unwrap())
        });
        assert_eq!(answers, ["0 of 4", "1 of 4", "2 of 4", "3 of 4"]);
        assert!(locked(&pool.0).is_empty());
    }

    #[test]
    fn a_driver_that_panics_hands_the_wheel_on() {
        let pool = Carpool::default();
        thread::scope(|scope| {
            let first = scope.spawn(|| {
                pool.ride(&(), 0, |_| {
                    until_waiting(&pool, 2);
                    panic!("on purpose")
                })
            });
            until_waiting(&pool, 1);
            assert_eq!(
                pool.ride(&(), 1, |trip| trip.board().iter().map(u8::to_string).collect()).unwrap(),
                "1"
            );
            assert!(first.join().is_err());
        });
    }
}
