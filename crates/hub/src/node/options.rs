//! What a node can be told when it is opened.

use std::{sync::Arc, time::Duration};

use crosstie_model::{Limits, Moment};

use crate::{Remotes, subscription::NoRemotes};

#[derive(Clone)]
pub struct Options {
    pub limits: Limits,
    pub chunking: Chunking,
    pub runtime: Arc<dyn Runtime>,
    /// By default no other hub can be reached.
    pub remotes: Arc<dyn Remotes>,
}

/// How work is cut up. None of this changes what is decided, only when it is committed.
#[derive(Clone, Copy, Debug)]
pub struct Chunking {
    /// A part is the unit in which a batch is stored and processed.
    pub part_entities: usize,
    pub part_bytes: usize,
    /// A chunk is the parts of one run of the engine. It takes no further part once it is past any of these.
    pub chunk_parts: usize,
    pub chunk_time: Duration,
    /// Replaces `chunk_time` while other writers have lately had to wait. Writing a chunk takes about twice as long
    /// again.
    pub shared_chunk_time: Duration,
    /// How long a load into SQLite may put several chunks in one commit, while no other writer waits.
    pub longest_commit: Duration,
    /// How many records and entries one chunk's cascade looks at.
    pub cascade: usize,
}

/// The hub's clock and randomness, behind a trait so that a simulation can replace them and plant crashes.
pub trait Runtime: Send + Sync {
    fn now(&self) -> Moment {
        jiff::Timestamp::now().into()
    }

    /// For IDs, never for secrets.
    fn random(&self) -> u64 {
        rand::random()
    }

    /// Whether to fail the commit at this point, as if the process had been killed there.
    fn crashes_at(&self, _point: CommitPoint) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitPoint {
    Before,
    After,
}

struct SystemRuntime;

impl Runtime for SystemRuntime {}

impl Default for Options {
    fn default() -> Self {
        let chunking = Chunking {
            part_entities: 500,
            part_bytes: 1 << 20,
            chunk_parts: 20,
            chunk_time: Duration::from_millis(150),
            shared_chunk_time: Duration::from_millis(25),
            longest_commit: Duration::from_secs(4),
            cascade: 10_000,
        };
        Self {
            limits: Limits::default(),
            chunking,
            runtime: Arc::new(SystemRuntime),
            remotes: Arc::new(NoRemotes),
        }
    }
}
