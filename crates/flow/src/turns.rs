//! The order in which one run's hub flows write: parents before children, and deletes last, children first.
//!
//! A system may delete a row's children with it. If a user has just moved a row to that parent, or made one there,
//! the hub must know first. So a parent is deleted only after a fresh read of its children, in a flow of this run or
//! in one that is read for this alone.

use std::{
    collections::HashMap,
    sync::Mutex,
    thread::sleep,
    time::{Duration, Instant},
};

use crosstie_engine::Op;
use crosstie_hub::{FlowBook, Lease};
use crosstie_model::{Moment, flow::HubFlow};

use crate::{
    Options,
    hub::Mastered,
    job::{Halt, Halting, Job, Purpose},
    runner::Open,
    sync::{Driven, Round, STAND_BY},
};

const WRITES: &[Op] = &[Op::Restore, Op::Create, Op::Update];
const DELETES: &[Op] = &[Op::Delete];

/// A read that ended longer ago than this is made again.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// How long to wait for a children's flow that is running elsewhere. That run may be waiting for this one.
const PATIENCE: Duration = Duration::from_secs(30);

/// When a flow's read ended, or why it may have left rows out.
type Read = Result<Moment, String>;

pub(crate) struct Turns<'t, 'r, 'f, 'o> {
    round: &'t Round<'t>,
    jobs: &'t mut [Job<'r>],
    flows: &'t mut Driven<Mastered<'f>>,
    open: &'t mut Open<'o>,
    /// By name, the flows that are no part of the run, and have been read for it.
    outsiders: HashMap<String, Read>,
    has_moved: bool,
}

impl<'t, 'r, 'f, 'o> Turns<'t, 'r, 'f, 'o> {
    /// `flows` has parents before children.
    pub fn new(
        round: &'t Round<'t>,
        jobs: &'t mut [Job<'r>],
        flows: &'t mut Driven<Mastered<'f>>,
        open: &'t mut Open<'o>,
    ) -> Self {
        Self { round, jobs, flows, open, outsiders: HashMap::new(), has_moved: false }
    }

    pub fn take_all(mut self) {
        let all = 0..self.flows.len();
        loop {
            while self.take_each(all.clone(), WRITES) {}
            if !self.take_each(all.clone().rev(), DELETES) {
                return;
            }
        }
    }

    /// Says whether anything may have released a request.
    fn take_each(&mut self, order: impl Iterator<Item = usize>, ops: &[Op]) -> bool {
        for at in order {
            let place = self.flows[at].0;
            if !self.jobs[place].is_halted
                && let Err(halt) = self.take(at, ops)
            {
                self.jobs[place].halt(halt);
                self.has_moved = true;
            }
        }
        std::mem::take(&mut self.has_moved)
    }

    fn take(&mut self, at: usize, ops: &[Op]) -> Halting {
        let (place, mut has_moved) = (self.flows[at].0, false);
        loop {
            self.round.repo.work().settle()?;
            let children = self.flows[at].1.flows_of_children(&self.jobs[place], ops)?;
            let has_children = !children.is_empty();
            if has_children && !self.read_children(at, children)? {
                break;
            }
            let (flow, job) = (&mut self.flows[at].1, &mut self.jobs[place]);
            has_moved |= flow.deliver(job, ops)?;
            if !(has_children && flow.are_children_stale(job)) {
                break;
            }
        }
        // Where rows refer to their own kind, a parent's delete may have been refused for a child that is gone now.
        let flow = &mut self.flows[at].1;
        (has_moved && ops == DELETES && flow.is_in_cycle()).then(|| flow.forgive());
        self.has_moved |= has_moved;
        Ok(())
    }

    /// Says whether the flow's deletes may go.
    fn read_children(&mut self, at: usize, children: Vec<FlowBook>) -> Halting<bool> {
        let (place, start) = (self.flows[at].0, self.round.repo.hub().now());
        for child in children.iter().filter(|book| book.flow().as_hub().is_some_and(|flow| flow.reads)) {
            if let Err(cause) = self.read(child, place) {
                self.jobs[place].note_error(format!(
                    "its deletes wait until `{}` has been read, since they may take its rows with them: {cause}",
                    child.name()
                ));
                return Ok(false);
            }
        }
        self.round.repo.work().settle()?;
        // Slow reads buy as long as they took, so that a long run of deletes is not mostly reading.
        let now = self.round.repo.hub().now();
        let until = now.after(FRESH_FOR).max(Moment(now.0.saturating_add(now.0 - start.0)));
        self.flows[at].1.meet_children(children, until, self.open).map(|()| true)
    }

    /// Has the flow read, unless it has just been, or has failed to be in this run.
    fn read(&mut self, book: &FlowBook, for_job: usize) -> Read {
        let now = self.round.repo.hub().now();
        let is_stale = |read: &Read| read.as_ref().is_ok_and(|ended| ended.after(FRESH_FOR) < now);
        let Some(place) = self.jobs.iter().position(|job| job.book.name() == book.name()) else {
            if self.outsiders.get(book.name()).is_none_or(is_stale) {
                let read = self.read_outsider(book, for_job).unwrap_or_else(|halt| Err(halt.to_string()));
                self.outsiders.insert(book.name().into(), read);
                self.has_moved = true;
            }
            return self.outsiders[book.name()].clone();
        };
        let job = &mut self.jobs[place];
        let Some((_, flow)) = self.flows.iter_mut().find(|(its, _)| *its == place) else {
            return Err(trouble(job));
        };
        if is_stale(&last_read(flow, job)) {
            if job.is_halted {
                return Err(trouble(job));
            }
            flow.read(job).unwrap_or_else(|halt| job.halt(halt));
            self.has_moved = true;
        }
        last_read(flow, job)
    }

    /// Options such as `--allow-mass-delete` were given for other flows, so it has none.
    fn read_outsider(&mut self, book: &FlowBook, for_job: usize) -> Halting<Read> {
        let round =
            Round { purpose: Purpose::Reading, options: Options::default(), listen: &|_| (), ..*self.round };
        let lease = Mutex::new(self.lease(book)?);
        let mut job = Job::begin(&round, &lease, book.clone())?;
        let mut read = |flow: &HubFlow| {
            job.state.suspension.clone().map(Halt::Own).map_or(Ok(()), Err)?;
            let mut flow = Mastered::open(book, flow, self.open)?;
            flow.read(&mut job)?;
            job.book.trace_origins()?;
            Ok::<_, Halt>(flow.read_at())
        };
        let ended = book.flow().as_hub().map_or(Ok(None), &mut read);
        let ended = ended.map_err(|halt| job.halt(halt)).unwrap_or_default().ok_or_else(|| trouble(&job));
        for warning in job.finish()?.warnings {
            self.jobs[for_job]
                .warn(format!("`{}` was read for these deletes, and says: {warning}", book.name()));
        }
        Ok(ended)
    }

    fn lease(&self, book: &FlowBook) -> Halting<Box<dyn Lease>> {
        let (mut lease, start) = (self.round.repo.flows().lease()?, Instant::now());
        while !lease.take(&book.lease_name()).map_err(crosstie_hub::Error::from)? {
            if start.elapsed() > PATIENCE {
                return Err(Halt::Own("another run has it. The next run tries again".into()));
            }
            sleep(STAND_BY);
        }
        Ok(lease)
    }
}

fn last_read(flow: &Mastered, job: &Job) -> Read {
    flow.read_at().ok_or_else(|| trouble(job))
}

fn trouble(job: &Job) -> String {
    job.run.error.as_ref().or(job.run.warnings.last()).cloned().unwrap_or_default()
}
