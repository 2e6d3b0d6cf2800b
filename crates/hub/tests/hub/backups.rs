use std::fs;

use crosstie_hub::{Caller, Hub, Options, Paging, RecordQuery, Repo, SourceState};
use serde_json::{Value as Json, json};

use crate::support::*;

fn contents(repo: &Repo) -> Json {
    let records = repo.records("contacts").list(&RecordQuery::default(), &Paging::all()).unwrap();
    json!([repo.monitor().status().unwrap(), records, repo.channel("accounts", "erp").fetch(1).unwrap()])
}

#[test]
fn a_backup_of_either_kind_restores_into_either_kind_with_its_work_in_hand() {
    on_each_database(|from| {
        let (hub, repo) = open(from, small_chunks());
        load(&repo, "contacts", "crm", numbered(40, json!({"account": "N1"})));
        load(&repo, "accounts", "crm", numbered(1, json!({})));
        repo.channel("accounts", "erp").fetch(1).unwrap();
        repo.intake("accounts", "crm").set_state(SourceState::Paused).unwrap();
        let queued = enqueue(&repo, "accounts", "crm", numbered(12, json!({})));
        let (token, folder) = (
            hub.tokens(&Caller::operator("test")).create_first().unwrap().unwrap(),
            tempfile::tempdir().unwrap(),
        );
        let file = folder.path().join("backup.db");
        hub.back_up(&file).unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert!(hub.back_up(&file).unwrap_err().to_string().contains("already exists"));

        on_each_database(|to| {
            let hub = Hub::open(to, small_chunks()).unwrap();
            hub.restore(&file).unwrap();
            let restored = hub.repo("main", Caller::system());
            assert_eq!(contents(&restored), contents(&repo));
            assert!(hub.authenticate(&token).is_ok());
            let next = enqueue(&restored, "notes", "crm", numbered(1, json!({})));
            assert!(next.parse::<u64>().unwrap() > queued.parse().unwrap());
            restored.intake("accounts", "crm").set_state(SourceState::Active).unwrap();
            restored.work().settle().unwrap();
            assert_eq!(counts(&restored, "contacts").pending_references, 0);
            assert_sound(&restored);
            assert!(hub.restore(&file).unwrap_err().to_string().contains("already holds data"));
        });
    });
}

#[test]
fn a_backup_taken_during_a_load_is_whole() {
    on_each_database(|location| {
        let (hub, repo) = open(location, small_chunks());
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| load(&repo, "contacts", "crm", numbered(1000, json!({"account": "A1"}))));
            for number in 0..4 {
                let file = folder.path().join(format!("{number}.db"));
                hub.back_up(&file).unwrap();
                assert_sound(
                    &Hub::open(file.to_str().unwrap(), Options::default())
                        .unwrap()
                        .repo("main", Caller::system()),
                );
            }
        });
    });
}

#[test]
fn a_backup_that_was_cut_short_restores_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("backup.db");
    open(folder.path().join("hub.db").to_str().unwrap(), Options::default()).0.back_up(&file).unwrap();
    let whole = fs::read(&file).unwrap();
    for length in [0, 10, whole.len() / 2] {
        fs::write(&file, &whole[..length]).unwrap();
        let hub = Hub::in_memory(Options::default()).unwrap();
        assert!(hub.restore(&file).is_err(), "{length} bytes");
        assert_eq!(hub.repositories().unwrap(), [""; 0]);
    }
}
