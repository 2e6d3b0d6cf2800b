//! The real hub, with a clock, random numbers and crashes that the simulation controls.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicU64, Ordering},
};

use crosstie_hub::{Caller, Chunking, CommitPoint, Deploy, Hub, Options, Repo, Runtime};
use crosstie_model::Moment;
use fastrand::Rng;

use crate::CheckResult;

pub struct Node {
    pub hub: Hub,
    pub repo: Repo,
    env: Arc<SharedEnvironment>,
}

/// What the hub is given in place of the real world.
pub struct Environment {
    pub seconds: i64,
    /// The chance of a crash at each point around a commit, in percent.
    pub crash_chance: u8,
    pub rng: Rng,
    pub crashes: u64,
    /// The process has died, and nothing that its code goes on to do has any effect.
    pub is_down: bool,
    /// Whether a crash lasts until the end of the present call. Otherwise it only fails one commit.
    stays_down: bool,
}

impl Environment {
    pub fn kill(&mut self) {
        self.crashes += 1;
        self.is_down = self.stays_down;
    }
}

pub struct SharedEnvironment(Mutex<Environment>);

impl SharedEnvironment {
    pub fn get(&self) -> MutexGuard<'_, Environment> {
        self.0.lock().expect("nothing panics while it holds the fate")
    }
}

impl Runtime for SharedEnvironment {
    fn now(&self) -> Moment {
        Moment(self.get().seconds * 1_000_000)
    }

    fn random(&self) -> u64 {
        self.get().rng.u64(..)
    }

    fn crashes_at(&self, _: CommitPoint) -> bool {
        let mut env = self.get();
        let crashes = !env.is_down && env.rng.u8(..100) < env.crash_chance;
        crashes.then(|| env.kill());
        crashes || env.is_down
    }
}

impl Node {
    pub fn start(
        seed: u64,
        model: &serde_json::Value,
        chunking: Chunking,
        database: Option<&str>,
    ) -> CheckResult<Self> {
        static REPOSITORIES: AtomicU64 = AtomicU64::new(0);
        let env = Environment {
            seconds: 0,
            crash_chance: 0,
            rng: Rng::with_seed(seed),
            crashes: 0,
            is_down: false,
            stays_down: false,
        };
        let env = Arc::new(SharedEnvironment(Mutex::new(env)));
        let options = Options { chunking, runtime: env.clone(), ..Options::default() };
        let hub = database
            .map_or_else(|| Hub::in_memory(options.clone()), |database| Hub::open(database, options.clone()));
        let hub = hub.map_err(|error| error.to_string())?;
        let repo = hub.repo(
            &format!("history-{}-{}", std::process::id(), REPOSITORIES.fetch_add(1, Ordering::Relaxed)),
            Caller::system(),
        );
        repo.deployer().deploy(&model.to_string(), Deploy::default()).map_err(|error| error.to_string())?;
        Ok(Self { hub, repo, env })
    }

    pub fn env(&self) -> MutexGuard<'_, Environment> {
        self.env.get()
    }

    /// None if the hub crashed during the call, which may or may not have taken effect. Any other error is a failure.
    pub fn call<T>(&self, call: impl FnOnce(&Repo) -> crosstie_hub::Result<T>) -> CheckResult<Option<T>> {
        let before = self.env().crashes;
        match call(&self.repo) {
            Err(_) if self.env().crashes > before => Ok(None),
            answer => answer.map(Some).map_err(|error| format!("the hub answered: {error}")),
        }
    }

    /// Like `call`, for a whole run of flows. A run carries on after a failed commit, which a killed process could
    /// not do, so after a crash every later commit of the run fails too.
    pub fn in_one_process<T>(
        &self,
        run: impl FnOnce(&Repo) -> crosstie_hub::Result<T>,
    ) -> CheckResult<Option<T>> {
        self.env().stays_down = true;
        let answer = self.call(run);
        let mut env = self.env();
        (env.stays_down, env.is_down) = (false, false);
        answer
    }

    pub fn verify(&self) -> CheckResult {
        let fault = self.call_until_done(|repo| repo.maintenance().verify())?.faults.pop();
        fault.map_or(Ok(()), |fault| Err(format!("verify says: {fault}")))
    }

    pub fn shared_env(&self) -> Arc<SharedEnvironment> {
        self.env.clone()
    }

    /// Repeats the call until the hub gets through it without a crash.
    pub fn call_until_done<T>(&self, call: impl Fn(&Repo) -> crosstie_hub::Result<T>) -> CheckResult<T> {
        loop {
            if let Some(answer) = self.call(&call)? {
                return Ok(answer);
            }
        }
    }
}
