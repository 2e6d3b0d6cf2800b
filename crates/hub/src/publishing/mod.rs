//! A publisher's side of a subscription: the feed says what has changed, and an extract gives the records as they are.

mod extract;
mod feed;

use crate::Repo;
pub(crate) use feed::{LATEST, events_beyond};

/// A repository, as its subscribers read it.
#[derive(Clone, Copy)]
pub struct Publishing<'r> {
    pub(crate) repo: &'r Repo,
}
