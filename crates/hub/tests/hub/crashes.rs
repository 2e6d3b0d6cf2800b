use std::sync::{
    Arc,
    atomic::{AtomicI32, Ordering},
};

use crosstie_hub::{Caller, CommitPoint, Hub, Options, Outcome, Runtime, Submission};
use serde_json::json;

use crate::support::*;

/// Crashes at one of the points before and after a commit, counted from the start.
struct Fuse(AtomicI32);

impl Runtime for Fuse {
    fn crashes_at(&self, _: CommitPoint) -> bool {
        self.0.fetch_sub(1, Ordering::SeqCst) == 0
    }
}

#[test]
fn a_crash_on_either_side_of_any_commit_loses_nothing_and_repeats_nothing() {
    on_each_database(|location| {
        let steady = Hub::open(location, small_chunks()).unwrap();
        for point in 0.. {
            let (name, fuse) = (format!("crash-{point}"), Arc::new(Fuse(AtomicI32::new(point))));
            steady.repo(&name, Caller::system()).deployer().deploy(MODEL, Default::default()).unwrap();
            let fragile = Hub::open(location, Options { runtime: fuse.clone(), ..small_chunks() }).unwrap();
            let send_all = |hub: &Hub| -> crosstie_hub::Result<String> {
                let (repo, idempotency_key) = (hub.repo(&name, Caller::system()), Some("once".to_string()));
                let keyed = |entities| Submission {
                    entities,
                    idempotency_key: idempotency_key.clone(),
                    is_awaited: false,
                };
                let contacts =
                    repo.intake("contacts", "crm").submit(keyed(numbered(25, json!({"account": "N0"}))))?;
                repo.work().settle()?;
                repo.intake("accounts", "crm").submit(keyed(numbered(1, json!({}))))?;
                repo.work().settle().map(|()| contacts.summary.id)
            };
            let crashed = send_all(&fragile).is_err();
            let (batch, repo) = (send_all(&steady).unwrap(), steady.repo(&name, Caller::system()));
            assert_eq!(
                repo.journal().batch(&batch).unwrap().summary.outcomes,
                [(Outcome::Created, 25)].into(),
                "at {point}"
            );
            assert_eq!(
                (counts(&repo, "contacts").records, counts(&repo, "contacts").pending_references),
                (25, 0)
            );
            assert_sound(&repo);
            if !crashed {
                return assert!(point > 12, "the work should take many commits");
            }
        }
    });
}
