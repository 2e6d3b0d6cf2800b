use std::{thread, time::Duration};

use crosstie_store::{Lock, LockWait, Store};

#[test]
fn a_writer_can_tell_that_another_waits_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hub.db").display().to_string();
    for location in
        [file].into_iter().chain(crosstie_testkit::postgres().map(|server| server.create_database()))
    {
        let [ours, theirs] = [(); 2].map(|()| Store::open(&location).unwrap());
        thread::scope(|scope| {
            let mut tx = ours.write().unwrap();
            tx.lock(Lock::Name("one"), LockWait::Forever).unwrap();
            assert!(!tx.is_blocking_others().unwrap());
            scope.spawn(|| theirs.write().unwrap().lock(Lock::Name("one"), LockWait::Forever).unwrap());
            let mut tries = (0..6000).inspect(|_| thread::sleep(Duration::from_millis(10)));
            assert!(tries.any(|_| tx.is_blocking_others().unwrap()));
        });
    }
}
