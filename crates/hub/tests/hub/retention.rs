//! What the passing of time does to logs and to tokens.

use std::{sync::Arc, time::Duration};

use crosstie_hub::{view::Pruned, *};
use serde_json::json;

use crate::support::*;

const DAY: Duration = Duration::from_hours(24);

#[test]
fn pruning_takes_what_is_finished_and_old_and_nothing_else() {
    on_each_database(|location| {
        let clock = Arc::new(Clock::default());
        let (hub, repo) = open(location, Options { runtime: clock.clone(), ..Options::default() });
        repo.deployer()
            .deploy(
                &format!("{MODEL}retention: {{batches: 10d, deliveries: 1d, quarantine: 20d, audit: 30d}}"),
                Deploy::default(),
            )
            .unwrap();
        let keyed = || Submission {
            entities: numbered(2, json!({})),
            idempotency_key: Some("k".into()),
            is_awaited: true,
        };
        let old = repo.intake("accounts", "crm").submit(keyed()).unwrap().summary.id;
        let waiting =
            send(&repo, "contacts", "crm", json!([{"id": "C1", "age": "old"}, {"id": "C2", "age": "old"}]));
        let [resolved, open] = [0, 1].map(|at| waiting[at].entry.clone().unwrap());
        repo.quarantine().act(&resolved, &EntryAction::Delete).unwrap();
        deliver(&repo, "accounts", "erp");
        send(&repo, "accounts", "crm", json!([{"id": "A3"}]));
        let in_flight = repo.channel("accounts", "erp").fetch(10).unwrap().delivery;
        let staged = repo.staging("accounts", "crm").area("trial").add(keyed()).unwrap().summary.id;
        repo.intake("notes", "crm").set_state(SourceState::Paused).unwrap();
        let queued = enqueue(&repo, "notes", "crm", numbered(1, json!({})));
        assert_eq!(repo.maintenance().prune().unwrap(), Pruned::default());

        clock.wait(DAY * 11);
        assert_eq!(
            repo.maintenance().prune().unwrap(),
            Pruned { batches: 3, deliveries: 1, ..Pruned::default() }
        );
        assert!(repo.journal().batch(&old).unwrap_err().to_string().contains("retention"));
        assert!(repo.journal().batch(&staged).is_ok() && repo.journal().batch(&queued).is_ok());
        assert_eq!(repo.channel("accounts", "erp").fetch(10).unwrap().delivery, in_flight);
        let again = repo.intake("accounts", "crm").submit(keyed()).unwrap().summary.id;
        assert!(again.parse::<u32>().unwrap() > queued.parse().unwrap());

        clock.wait(DAY * 20);
        repo.quarantine().act(&open, &EntryAction::Resubmit(entity(json!({"age": 80})))).unwrap();
        assert_eq!(
            repo.maintenance().prune().unwrap(),
            Pruned { quarantine: 1, audit: 4, ..Pruned::default() }
        );
        let audited = hub
            .audit(&Caller::operator("test"), Some("main"), &AuditQuery::default(), &Paging::all())
            .unwrap();
        assert_eq!(Vec::from_iter(audited.items.iter().map(|entry| &entry.action)), ["resubmit_entry"]);
        assert_eq!(repo.records("accounts").explain("crm", "N0").unwrap().fields.len(), 1);
        assert_sound(&repo);
    });
}

#[test]
fn a_token_ends_when_it_expires_or_is_revoked_and_its_name_is_never_anothers() {
    on_each_database(|location| {
        let (clock, admin) = (Arc::new(Clock::default()), Caller::operator("test"));
        let hub = open(location, Options { runtime: clock.clone(), ..Options::default() }).0;
        let create = |name: &str| {
            let new = json!({"name": name, "role": "reader", "repo": "main", "expires": "2d"});
            hub.tokens(&admin).create(&serde_json::from_value(new).unwrap()).map(|made| made.token.unwrap())
        };
        let (first, second) = (create("first").unwrap(), create("second").unwrap());
        let refusal = |secret| hub.authenticate(secret).unwrap_err().to_string();
        clock.wait(DAY);
        assert_eq!(hub.authenticate(&first).unwrap().name(), "first");
        hub.tokens(&admin).revoke("first").unwrap();
        assert!(refusal(&first).contains("revoked") && hub.authenticate(&second).is_ok());
        clock.wait(DAY);
        assert!(refusal(&second).contains("expired"));
        assert_eq!(create("first").unwrap_err().code(), "wrong_state");
    });
}
