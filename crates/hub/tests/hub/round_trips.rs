//! The engine reads by sets. A read that it makes for each row costs little on SQLite and a round trip on PostgreSQL,
//! and changes no result, so only counting shows it.

use std::{sync::Arc, time::Duration};

use crosstie_hub::{Caller, EntryAction, EntryQuery, Hub, Options, Queue, RecordAction, RecordQuery, Repo};
use crosstie_store::{FactReads, Store};
use serde_json::{Value as Json, json};

use crate::{publishing, support::*};

/// Where the size of rows is not known, a few are read before the rest, so a large set takes a few more calls.
const SPARE_CALLS: u64 = 5;

/// Things that have parents of their own kind, with this option on the reference.
fn things(option: &str) -> String {
    format!(
        "domains:
          things:
            fields: {{name: text, parent: {{type: reference, to: things, {option}: true}}}}
            sources: {{crm: {{channel: changed}}, erp: {{channel: changed}}}}"
    )
}

fn with_repo<T>(model: &str, cascade: usize, test: impl FnOnce(&Hub, &Store, &Repo) -> T) -> T {
    let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::default());
    // A busy machine must not cut the work into more chunks.
    let hour = Duration::from_secs(3600);
    (options.chunking.chunk_time, options.chunking.shared_chunk_time) = (hour, hour);
    (options.chunking.part_entities, options.chunking.cascade) = (10_000, cascade);
    let store = Arc::new(Store::open(folder.path().join("hub.db").to_str().unwrap()).unwrap());
    let hub = Hub::over(store.clone(), options);
    let repo = hub.repo("main", Caller::system());
    repo.deployer().deploy(model, Default::default()).unwrap();
    let result = test(&hub, &store, &repo);
    assert_sound(&repo);
    result
}

fn reads_of<T>(store: &Store, work: impl FnOnce() -> T) -> FactReads {
    let before = store.fact_reads();
    work();
    let after = store.fact_reads();
    FactReads { calls: after.calls - before.calls, rows: after.rows - before.rows }
}

/// One story, played with some number of rows.
struct Run<'r> {
    hub: &'r Hub,
    store: &'r Store,
    repo: &'r Repo,
    rows: usize,
    calls: Vec<(&'static str, u64)>,
}

impl Run<'_> {
    fn step<T>(&mut self, name: &'static str, work: impl FnOnce(&Repo) -> T) {
        let calls = reads_of(self.store, || (work(self.repo), self.repo.work().settle().unwrap())).calls;
        assert!(calls > 0, "no read of `{name}` was counted");
        self.calls.push((name, calls));
    }

    /// Sends one entity for each number from 1 up.
    fn send(&mut self, name: &'static str, (domain, source): (&str, &str), row: impl Fn(usize) -> Json) {
        let entities = (1..=self.rows).map(row).map(entity).collect();
        self.step(name, |repo| enqueue(repo, domain, source, entities));
    }

    fn send_one(&mut self, name: &'static str, (domain, source): (&str, &str), row: Json) {
        self.step(name, |repo| enqueue(repo, domain, source, vec![entity(row)]));
    }

    fn deliver(&mut self, name: &'static str, (domain, source): (&str, &str)) {
        self.step(name, |repo| deliver(repo, domain, source));
    }

    fn act_on_entries(&mut self, name: &'static str, domain: &str, action: EntryAction) {
        let (all, rows) = (EntryQuery::default(), self.rows as u64);
        self.step(name, |repo| {
            assert_eq!(
                repo.quarantine().act_on_all(domain, &all, &action, None, Duration::MAX).unwrap().done,
                rows
            )
        });
    }

    fn requests(&self, (domain, source): (&str, &str), queue: Queue) -> usize {
        counts(self.repo, domain).sources[source].requests.get(&queue).map_or(0, |&count| count as usize)
    }
}

#[track_caller]
fn assert_calls_do_not_grow(model: &str, story: impl Fn(&mut Run)) {
    assert_calls_grow_by_at_most(SPARE_CALLS, model, story);
}

#[track_caller]
fn assert_calls_grow_by_at_most(spare: u64, model: &str, story: impl Fn(&mut Run)) {
    let [few, many] = [50, 500].map(|rows| {
        with_repo(model, 10_000, |hub, store, repo| {
            let mut run = Run { hub, store, repo, rows, calls: Vec::new() };
            story(&mut run);
            run.calls
        })
    });
    let steps = few.iter().zip(&many).filter(|((_, few), (_, many))| *many > few + spare);
    let grown: Vec<_> =
        steps.map(|((name, few), (_, many))| format!("{name}: {few} calls, then {many}")).collect();
    assert!(grown.is_empty(), "{grown:#?}");
}

const CRM_ACCOUNTS: (&str, &str) = ("accounts", "crm");
const ERP_ACCOUNTS: (&str, &str) = ("accounts", "erp");
const CRM_CONTACTS: (&str, &str) = ("contacts", "crm");
const ERP_CONTACTS: (&str, &str) = ("contacts", "erp");
const CRM_THINGS: (&str, &str) = ("things", "crm");
const ERP_THINGS: (&str, &str) = ("things", "erp");

fn named(number: usize) -> Json {
    json!({"id": number, "name": format!("name {number}")})
}

fn contact(number: usize, account: usize) -> Json {
    json!({"id": number, "name": format!("name {number}"), "account": account})
}

fn delete(number: usize) -> Json {
    json!({"id": number, "_op": "delete"})
}

/// Each contact has an account of its own, so that no read of one serves another.
fn create_contacts(run: &mut Run) {
    run.send("new accounts", CRM_ACCOUNTS, named);
    run.send("new contacts", CRM_CONTACTS, |n| contact(n, n));
}

#[test]
fn creates_updates_and_deletes_are_read_by_sets() {
    assert_calls_do_not_grow(MODEL, |run| {
        create_contacts(run);
        run.deliver("creates that free held ones", ERP_ACCOUNTS);
        run.deliver("creates with references", ERP_CONTACTS);
        run.send("repeats", CRM_CONTACTS, |n| contact(n, n));
        run.send("updates", CRM_CONTACTS, |n| json!({"id": n, "age": 30}));
        run.send("new match keys", CRM_CONTACTS, |n| json!({"id": n, "name": format!("other {n}")}));
        let rows = run.rows;
        run.send("more accounts", CRM_ACCOUNTS, |n| named(rows + n));
        run.send("moves", CRM_CONTACTS, |n| json!({"id": n, "account": rows + n}));
        run.deliver("more creates", ERP_ACCOUNTS);
        run.deliver("delivered updates", ERP_CONTACTS);
        run.send("deletes of parents", CRM_ACCOUNTS, |n| delete(rows + n));
        run.deliver("delivered deletes of parents", ERP_ACCOUNTS);
        run.send("deletes", CRM_CONTACTS, delete);
        run.deliver("delivered deletes", ERP_CONTACTS);
    });
}

#[test]
fn matches_are_read_by_sets() {
    assert_calls_do_not_grow(MODEL, |run| {
        create_contacts(run);
        run.send("matches with pending references", ERP_CONTACTS, |n| contact(n, n));
        run.send("matches that resolve them", ERP_ACCOUNTS, named);
        run.send("deletes by the second source", ERP_CONTACTS, delete);
    });
}

#[test]
fn merges_are_read_by_sets() {
    assert_calls_do_not_grow(MODEL, |run| {
        create_contacts(run);
        let rows = run.rows;
        let merged = |n| json!({"id": n, "_op": "delete", "_merged_into": rows + n});
        run.send("other accounts", CRM_ACCOUNTS, |n| named(rows + n));
        run.send("other contacts", CRM_CONTACTS, |n| contact(rows + n, rows + n));
        run.send("merges of children", CRM_CONTACTS, merged);
        run.send(
            "merges of parents",
            CRM_ACCOUNTS,
            |n| json!({"id": rows + n, "_op": "delete", "_merged_into": n}),
        );
        run.send(
            "merges into unknown entities",
            CRM_ACCOUNTS,
            |n| json!({"id": n, "_op": "delete", "_merged_into": 2 * rows + n}),
        );
    });
}

#[test]
fn bulk_actions_are_read_by_sets() {
    assert_calls_do_not_grow(MODEL, |run| {
        create_contacts(run);
        let rows = run.rows;
        let duplicate = |n| json!({"id": rows + n, "name": format!("name {n}")});
        run.send("duplicates", CRM_ACCOUNTS, duplicate);
        run.send("duplicates that are sent again", CRM_ACCOUNTS, duplicate);
        run.act_on_entries("resubmit all", "accounts", EntryAction::Resubmit(Default::default()));
        run.act_on_entries("create all", "accounts", EntryAction::Create);
        run.send(
            "invalid rows",
            ERP_CONTACTS,
            |n| json!({"id": n, "name": format!("name {n}"), "age": "old"}),
        );
        run.act_on_entries("reject all", "contacts", EntryAction::Reject);
        run.deliver("creates", ERP_ACCOUNTS);
        run.step("resend all", |repo| {
            repo.channel("contacts", "crm").resend_all(&RecordQuery::default()).unwrap()
        });
        run.step("end-date all", |repo| {
            repo.stewardship("accounts")
                .end_date_all(&RecordQuery { filter: Some("true".into()), ..RecordQuery::default() })
                .unwrap()
        });
        run.send("edits of ended records", CRM_ACCOUNTS, |n| json!({"id": n, "name": format!("new {n}")}));
        run.act_on_entries("restore all", "accounts", EntryAction::Restore);
    });
}

/// Whether a stale value is listed depends on whether its record has ever held it.
#[test]
fn histories_are_read_by_sets() {
    assert_calls_do_not_grow(MODEL, |run| {
        let on = |day: u8, name: &'static str| move |n| json!({"id": n, "name": format!("{name} {n}"), "_at": format!("2020-01-0{day}T00:00:00Z")});
        run.send("first names", CRM_ACCOUNTS, on(2, "first"));
        run.send("second names", CRM_ACCOUNTS, on(3, "second"));
        for (day, name, listed) in [(2, "first", 0), (1, "other", run.rows)] {
            run.send("an old export", CRM_ACCOUNTS, on(day, name));
            run.send("the same export again", CRM_ACCOUNTS, on(day, name));
            assert_eq!(counts(run.repo, "accounts").conflicts as usize, listed);
        }
    });
}

#[test]
fn a_subscription_is_read_by_sets() {
    // To bound its memory, a publisher looks up the relationships of 100 records at a time. That is 4 calls more.
    assert_calls_grow_by_at_most(SPARE_CALLS + 4, publishing::PUBLISHER, |run| {
        let (companies, ownerships) = (("company", "feed"), ("owns", "feed"));
        let model = publishing::subscriber_model(run.repo, &json!({}));
        let subscriber = publishing::deployed(run.hub, "subscriber", &model);
        let import = |run: &mut Run, name| run.step(name, |_| publishing::run(&subscriber).unwrap());
        run.send("companies", companies, |n| json!({"id": n, "name": format!("name {n}"), "parent": 1}));
        run.send("ownerships", ownerships, |n| json!({"id": n, "start": 1, "end": n}));
        import(run, "catching up");
        assert_eq!(counts(&subscriber, "ownership").records as usize, run.rows);
        run.send("new names", companies, |n| json!({"id": n, "name": format!("other {n}")}));
        import(run, "imported updates");
        run.send("deletes of ownerships", ownerships, delete);
        import(run, "imported deletes of ownerships");
        run.send("deletes of companies", companies, delete);
        import(run, "imported deletes of companies");
        assert_eq!(counts(&subscriber, "accounts").records, 0);
    });
}

fn thing(number: usize, parent: usize) -> Json {
    json!({"id": number, "name": format!("name {number}"), "parent": parent})
}

#[test]
fn the_children_of_one_parent_are_read_by_sets() {
    for option in ["enforce_outgoing", "enforce_incoming", "required"] {
        assert_calls_do_not_grow(&things(option), |run| {
            let rows = run.rows;
            run.send("children that wait", CRM_THINGS, |n| thing(n, 0));
            run.send("more of them", CRM_THINGS, |n| thing(rows + n, 0));
            run.send_one("their parent", CRM_THINGS, thing(0, 0));
            assert_eq!(counts(run.repo, "things").records as usize, 2 * rows + 1);
            if option == "enforce_outgoing" {
                assert_eq!(run.requests(ERP_THINGS, Queue::Held), 2 * rows);
                run.send("children that are held at once", CRM_THINGS, |n| thing(2 * rows + n, 0));
                run.deliver("the create that they are held for", ERP_THINGS);
                run.deliver("their own creates", ERP_THINGS);
            }
            run.send_one("another parent", CRM_THINGS, thing(5000, 5000));
            let [old, new] = ["0", "5000"].map(|id| {
                let verdicts = send(run.repo, "things", "crm", json!([{"id": id}]));
                verdicts[0].record.clone().unwrap()
            });
            let merge = RecordAction::Merge { from: old, version: None };
            run.step("a merge of the two", |repo| {
                repo.stewardship("things").act(&new, &merge, None).unwrap()
            });
            run.send_one("an unlink", CRM_THINGS, delete(0));
            run.send_one("the parent's delete", CRM_THINGS, delete(5000));
            run.send("deletes of children", CRM_THINGS, delete);
        });
    }
}

#[test]
fn a_chain_is_read_by_sets_from_either_end() {
    for option in ["enforce_outgoing", "enforce_incoming"] {
        for is_root_last in [true, false] {
            assert_calls_do_not_grow(&things(option), |run| {
                let rows = run.rows;
                let link = |place: usize| {
                    let number = if is_root_last { 2 * rows + 1 - place } else { place };
                    thing(number, number - 1)
                };
                run.send("half of a chain", CRM_THINGS, link);
                run.send("its other half", CRM_THINGS, |n| link(rows + n));
                run.send_one("its root", CRM_THINGS, named(0));
                assert_eq!(counts(run.repo, "things").records as usize, 2 * rows + 1);
            });
        }
    }
}

/// If each chunk read all that still waits, four times the rows would take sixteen times the reading.
#[test]
fn a_cascade_of_many_chunks_reads_each_row_only_a_few_times() {
    for option in ["enforce_outgoing", "enforce_incoming"] {
        let [few, many] = [250, 1000].map(|rows| {
            with_repo(&things(option), 25, |_, store, repo| {
                load(repo, "things", "crm", (1..=rows).map(|n| entity(thing(n, 0))).collect());
                reads_of(store, || send(repo, "things", "crm", json!([named(0)]))).rows
            })
        });
        assert!(many <= few * 5, "with {option}, {few} rows were read, and then {many}");
    }
}
