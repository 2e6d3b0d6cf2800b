//! PostgreSQL ends a write transaction that stays silent, which frees the locks of a node that has frozen.
//! A node that is only busy deciding must therefore keep speaking.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use crosstie_pgurl::Client;

const INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub client: Client,
    pub is_writing: bool,
}

/// A connection with a thread that sends a statement every few seconds during a write transaction, until this is
/// dropped.
pub(super) struct KeptAlive(Arc<Mutex<Connection>>);

impl KeptAlive {
    pub fn new(client: Client) -> Self {
        let shared = Arc::new(Mutex::new(Connection { client, is_writing: false }));
        let watched = Arc::downgrade(&shared);
        thread::spawn(move || {
            while let Some(shared) = watched.upgrade() {
                // A connection that is in use is not silent, and a failure shows in its next statement.
                if let Ok(connection) = shared.try_lock()
                    && connection.is_writing
                {
                    connection.client.batch_execute("SELECT").ok();
                }
                drop(shared);
                thread::sleep(INTERVAL);
            }
        });
        Self(shared)
    }

    pub fn get(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
