use std::sync::{
    Arc,
    atomic::{AtomicI32, Ordering},
};

use crosstie_hub::{CommitPoint, Hub, Options, Outcome, Submission, Surroundings};
use serde_json::json;

use crate::support::*;

/// Crashes at one of the points before and after a commit, counted from the start.
struct Fuse(AtomicI32);

impl Surroundings for Fuse {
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
            steady.repo(&name).deploy(MODEL, Default::default()).unwrap();
            let fragile =
                Hub::open(location, Options { surroundings: fuse.clone(), ..small_chunks() }).unwrap();
            let send_all = |hub: &Hub| -> crosstie_hub::Result<String> {
                let (repo, idempotency_key) = (hub.repo(&name), Some("once".to_string()));
                let keyed = |entities| Submission {
                    entities,
                    idempotency_key: idempotency_key.clone(),
                    is_awaited: false,
                };
                let contacts =
                    repo.submit("contacts", "crm", keyed(numbered(25, json!({"account": "N0"}))))?;
                repo.settle()?;
                repo.submit("accounts", "crm", keyed(numbered(1, json!({}))))?;
                repo.settle().map(|()| contacts.summary.id)
            };
            let crashed = send_all(&fragile).is_err();
            let (batch, repo) = (send_all(&steady).unwrap(), steady.repo(&name));
            assert_eq!(
                repo.batch(&batch).unwrap().summary.outcomes,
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
