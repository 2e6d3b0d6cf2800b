//! Ends a run as a killed process would: between a write and the commit that acknowledges it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::SystemTime,
};

use crosstie_flow::Options;
use crosstie_hub::{Caller, Hub, Runtime};
use crosstie_model::Moment;

use crate::support::{Scene, rows_in_file};

/// A run asks for the time after each set of writes, before it stores anything of them.
struct FatalClock<F>(F);

impl<F: Fn() -> bool + Send + Sync> Runtime for FatalClock<F> {
    fn now(&self) -> Moment {
        if self.0() {
            resume_unwind(Box::new("killed"));
        }
        Moment(0).after(SystemTime::UNIX_EPOCH.elapsed().unwrap())
    }
}

impl Scene {
    /// Runs every flow, and is killed as soon as this query finds a row in the ledger.
    #[track_caller]
    pub fn sync_killed_by(&self, query: &'static str) {
        let ledger = self.path("ledger.db");
        let runtime = Arc::new(FatalClock(move || !rows_in_file(&ledger, query).is_empty()));
        let hub = Hub::over(self.store.clone(), crosstie_hub::Options { runtime, ..Default::default() });
        let repo = hub.repo("main", Caller::system());
        let run =
            catch_unwind(AssertUnwindSafe(|| self.runner().sync(&repo, &[], Options::default(), &|_| ())));
        assert!(run.is_err(), "the run was not killed");
    }
}
