//! The real hub, with a clock, dice and crashes that the simulation controls.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicU64, Ordering},
};

use crosstie_hub::{Caller, Chunking, CommitPoint, Deploy, Hub, Options, Repo, Runtime};
use crosstie_model::Moment;
use fastrand::Rng;

use crate::Checked;

pub struct Node {
    pub hub: Hub,
    pub repo: Repo,
    fate: Arc<SharedFate>,
}

pub struct Fate {
    pub seconds: i64,
    pub crash_chance: u8,
    pub dice: Rng,
    pub crashes: u64,
    /// The process has died, and nothing that its code goes on to do has any effect.
    pub is_down: bool,
    stays_down: bool,
}

impl Fate {
    pub fn kill(&mut self) {
        self.crashes += 1;
        self.is_down = self.stays_down;
    }
}

pub struct SharedFate(Mutex<Fate>);

impl SharedFate {
    pub fn get(&self) -> MutexGuard<'_, Fate> {
        self.0.lock().expect("nothing panics while it holds the fate")
    }
}

impl Runtime for SharedFate {
    fn now(&self) -> Moment {
        Moment(self.get().seconds * 1_000_000)
    }

    fn random(&self) -> u64 {
        self.get().dice.u64(..)
    }

    fn crashes_at(&self, _: CommitPoint) -> bool {
        let mut fate = self.get();
        let crashes = !fate.is_down && fate.dice.u8(..100) < fate.crash_chance;
        crashes.then(|| fate.kill());
        crashes || fate.is_down
    }
}

impl Node {
    pub fn start(
        seed: u64,
        model: &serde_json::Value,
        chunking: Chunking,
        database: Option<&str>,
    ) -> Checked<Self> {
        static REPOSITORIES: AtomicU64 = AtomicU64::new(0);
        let fate = Fate {
            seconds: 0,
            crash_chance: 0,
            dice: Rng::with_seed(seed),
            crashes: 0,
            is_down: false,
            stays_down: false,
        };
        let fate = Arc::new(SharedFate(Mutex::new(fate)));
        let options = Options { chunking, runtime: fate.clone(), ..Options::default() };
        let hub = database
            .map_or_else(|| Hub::in_memory(options.clone()), |database| Hub::open(database, options.clone()));
        let hub = hub.map_err(|error| error.to_string())?;
        let repo = hub.repo(
            &format!("history-{}-{}", std::process::id(), REPOSITORIES.fetch_add(1, Ordering::Relaxed)),
            Caller::system(),
        );
        repo.deployer().deploy(&model.to_string(), Deploy::default()).map_err(|error| error.to_string())?;
        Ok(Self { hub, repo, fate })
    }

    pub fn fate(&self) -> MutexGuard<'_, Fate> {
        self.fate.get()
    }

    /// None if the hub crashed during the call, which may or may not have taken effect. Any other error is a failure.
    pub fn call<T>(&self, call: impl FnOnce(&Repo) -> crosstie_hub::Result<T>) -> Checked<Option<T>> {
        let before = self.fate().crashes;
        match call(&self.repo) {
            Err(_) if self.fate().crashes > before => Ok(None),
            answer => answer.map(Some).map_err(|error| format!("the hub answered: {error}")),
        }
    }

    /// Like `call`, for a whole run that would carry on past a failed commit, as a killed process cannot.
    pub fn in_one_process<T>(
        &self,
        run: impl FnOnce(&Repo) -> crosstie_hub::Result<T>,
    ) -> Checked<Option<T>> {
        self.fate().stays_down = true;
        let answer = self.call(run);
        let mut fate = self.fate();
        (fate.stays_down, fate.is_down) = (false, false);
        answer
    }

    pub fn verify(&self) -> Checked {
        let fault = self.insist(|repo| repo.maintenance().verify())?.faults.pop();
        fault.map_or(Ok(()), |fault| Err(format!("verify says: {fault}")))
    }

    pub fn shared_fate(&self) -> Arc<SharedFate> {
        self.fate.clone()
    }

    /// Tries again until the hub lives through the call.
    pub fn insist<T>(&self, call: impl Fn(&Repo) -> crosstie_hub::Result<T>) -> Checked<T> {
        loop {
            if let Some(answer) = self.call(&call)? {
                return Ok(answer);
            }
        }
    }
}
