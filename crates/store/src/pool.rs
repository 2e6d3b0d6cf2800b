//! Sessions that are kept for reuse. Unlike a general pool it reports at once that the database is down,
//! rather than at the end of a timeout, and it keeps no thread of its own.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::{
    Result, StoreError,
    backend::{Access, Backend, Session},
};

const PATIENCE: Duration = Duration::from_secs(600);
/// Writers that wait for one repository's locks must leave room for those of the others.
const SEATS_PER_LANE: usize = 4;

pub(crate) struct Pool {
    pub backend: Box<dyn Backend>,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    /// Writers take and return theirs at the back, and readers at the front. A SQLite session loses its cache
    /// whenever another commits, so the one that wrote last should write next.
    idle: VecDeque<Box<dyn Session>>,
    lent: usize,
    writing: usize,
    /// The lane of each seat that has one.
    lanes: Vec<String>,
}

/// A place in the pool, which is given up when this is dropped.
pub(crate) struct Seat<'p> {
    pool: &'p Pool,
    access: Access,
    lane: Option<String>,
}

impl Pool {
    pub fn new(backend: Box<dyn Backend>, first: Box<dyn Session>) -> Self {
        Self {
            backend,
            state: Mutex::new(State { idle: [first].into(), ..State::default() }),
            returned: Condvar::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A session on which a transaction has begun.
    pub fn begin(&self, access: Access, lane: Option<&str>) -> Result<(Box<dyn Session>, Seat<'_>)> {
        let (idle, seat) = self.take_seat(access, lane)?;
        if let Some(mut session) = idle {
            match session.begin(access) {
                // The server may have restarted since this one was last used.
                Err(StoreError::Unavailable(_)) => {}
                begun => return begun.map(|()| (session, seat)),
            }
        }
        let mut session = self.backend.connect()?;
        session.begin(access)?;
        Ok((session, seat))
    }

    fn take_seat(&self, access: Access, lane: Option<&str>) -> Result<(Option<Box<dyn Session>>, Seat<'_>)> {
        let seats = self.backend.sessions();
        // Writers that wait for a lock must leave room for readers.
        let is_full = |state: &mut State| {
            state.lent >= seats
                || state.lanes.iter().filter(|taken| Some(taken.as_str()) == lane).count() >= SEATS_PER_LANE
                || access == Access::Write && state.writing >= (seats * 3).div_ceil(4)
        };
        let (mut state, waited) = self
            .returned
            .wait_timeout_while(self.state(), PATIENCE, is_full)
            .unwrap_or_else(PoisonError::into_inner);
        if waited.timed_out() {
            return Err(StoreError::Unavailable("every connection to it is busy".into()));
        }
        state.lent += 1;
        state.writing += usize::from(access == Access::Write);
        state.lanes.extend(lane.map(String::from));
        let idle = if access == Access::Write { state.idle.pop_back() } else { state.idle.pop_front() };
        Ok((idle, Seat { pool: self, access, lane: lane.map(String::from) }))
    }
}

impl Seat<'_> {
    pub fn keep(&self, session: Box<dyn Session>) {
        let idle = &mut self.pool.state().idle;
        if self.access == Access::Write { idle.push_back(session) } else { idle.push_front(session) }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state();
        state.lent -= 1;
        if let Some(place) = state.lanes.iter().position(|taken| Some(taken) == self.lane.as_ref()) {
            state.lanes.swap_remove(place);
        }
        state.writing -= usize::from(self.access == Access::Write);
        self.pool.returned.notify_all();
    }
}
