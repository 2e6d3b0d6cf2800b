//! Sessions that are kept for reuse. Unlike a general pool it reports at once that the database is down,
//! rather than at the end of a timeout, and it keeps no thread of its own.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::{
    FactReads, Result, StoreError,
    backend::{Access, Backend, Session},
};

const PERMIT_TIMEOUT: Duration = Duration::from_secs(600);
/// Writers that wait for one repository's locks must leave connections for the writers of the others.
const MAX_WRITERS_PER_REPO: usize = 4;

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
    /// The repository of each permit that was taken for one.
    repos: Vec<String>,
    /// What the engine has read in all the transactions that have ended.
    fact_reads: FactReads,
}

/// The right to use one session, which is given back when this is dropped.
pub(crate) struct Permit<'p> {
    pool: &'p Pool,
    access: Access,
    repo: Option<String>,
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

    pub fn fact_reads(&self) -> FactReads {
        self.state().fact_reads
    }

    /// A session on which a transaction has begun.
    pub fn begin(&self, access: Access, repo: Option<&str>) -> Result<(Box<dyn Session>, Permit<'_>)> {
        let (idle, permit) = self.take_permit(access, repo)?;
        if let Some(mut session) = idle {
            match session.begin(access) {
                // The server may have restarted since this one was last used.
                Err(StoreError::Unavailable(_)) => {}
                begun => return begun.map(|()| (session, permit)),
            }
        }
        let mut session = self.backend.connect()?;
        session.begin(access)?;
        Ok((session, permit))
    }

    fn take_permit(
        &self,
        access: Access,
        repo: Option<&str>,
    ) -> Result<(Option<Box<dyn Session>>, Permit<'_>)> {
        let permits = self.backend.sessions();
        // Writers that wait for a lock must leave room for readers.
        let is_full = |state: &mut State| {
            state.lent >= permits
                || state.repos.iter().filter(|taken| Some(taken.as_str()) == repo).count()
                    >= MAX_WRITERS_PER_REPO
                || access == Access::Write && state.writing >= (permits * 3).div_ceil(4)
        };
        let (mut state, waited) = self
            .returned
            .wait_timeout_while(self.state(), PERMIT_TIMEOUT, is_full)
            .unwrap_or_else(PoisonError::into_inner);
        if waited.timed_out() {
            return Err(StoreError::Unavailable("every connection to it is busy".into()));
        }
        state.lent += 1;
        state.writing += usize::from(access == Access::Write);
        state.repos.extend(repo.map(String::from));
        let idle = if access == Access::Write { state.idle.pop_back() } else { state.idle.pop_front() };
        Ok((idle, Permit { pool: self, access, repo: repo.map(String::from) }))
    }
}

impl Permit<'_> {
    pub fn add_to_totals(&self, reads: FactReads) {
        self.pool.state().fact_reads += reads;
    }

    pub fn keep(&self, session: Box<dyn Session>) {
        let idle = &mut self.pool.state().idle;
        if self.access == Access::Write { idle.push_back(session) } else { idle.push_front(session) }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state();
        state.lent -= 1;
        if let Some(index) = state.repos.iter().position(|taken| Some(taken) == self.repo.as_ref()) {
            state.repos.swap_remove(index);
        }
        state.writing -= usize::from(self.access == Access::Write);
        self.pool.returned.notify_all();
    }
}
