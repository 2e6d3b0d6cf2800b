//! The two things that a subscriber asks of a publisher, wherever that is.

use std::{sync::Arc, time::Duration};

use crosstie_engine::subscription::{Enquiry, Extract};
use crosstie_model::{RemoteHub, Subscription};

use crate::{Caller, Error, Hub, Paging, Repo, Result, view::EventPage};

pub trait Publisher: Send + Sync {
    /// If there are none, it may wait up to `timeout` for one.
    fn events(&self, paging: &Paging, timeout: Duration) -> Result<EventPage>;
    fn extract(&self, enquiry: &Enquiry) -> Result<Extract>;
}

/// Reaches the repositories of other hubs.
pub trait Remotes: Send + Sync {
    fn open(&self, remote: &RemoteHub, repo: &str) -> Result<Arc<dyn Publisher>>;
}

pub(crate) struct NoRemotes;

impl Remotes for NoRemotes {
    fn open(&self, _: &RemoteHub, _: &str) -> Result<Arc<dyn Publisher>> {
        Err(Error::Publisher(
            "this program cannot reach other hubs. Use `crosstie serve` or `crosstie sync`".into(),
        ))
    }
}

impl Publisher for Repo {
    fn events(&self, paging: &Paging, _: Duration) -> Result<EventPage> {
        self.publishing().events(paging).map_err(as_publisher_error)
    }

    fn extract(&self, enquiry: &Enquiry) -> Result<Extract> {
        self.publishing().extract(enquiry).map_err(as_publisher_error)
    }
}

/// Rewords a missing publisher. The subscriber's callers would take "no repository" to be about their own.
fn as_publisher_error(error: Error) -> Error {
    if let Error::NoRepository(_) = error { Error::Publisher(error.to_string()) } else { error }
}

impl Hub {
    /// One in this hub is read with the authority of the admin who declared the subscription.
    pub(super) fn publisher_of(&self, subscription: &Subscription) -> Result<Arc<dyn Publisher>> {
        match &subscription.remote {
            Some(remote) => self.options().remotes.open(remote, &subscription.publisher),
            None => Ok(Arc::new(self.repo(&subscription.publisher, Caller::system()))),
        }
    }
}
