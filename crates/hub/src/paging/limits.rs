//! How much one search may cost, and whether anyone still waits for it.

use std::sync::{Arc, Weak};

use super::{Paging, builder::PageBuilder};
use crate::{Repo, Result, WrongState};

/// How many rows one page looks at before it answers with what it has.
const MAX_EXAMINED: usize = 50_000;

/// The same, while a person waits.
const MAX_EXAMINED_IN_SHORT_SEARCHES: usize = 6000;

#[derive(Clone, Default)]
pub(crate) struct SearchLimits {
    is_short: bool,
    client: Option<Weak<()>>,
}

/// Held by whoever waits for an answer.
#[derive(Default)]
pub struct Waiter(Arc<()>);

impl SearchLimits {
    pub fn rows_per_page(&self) -> usize {
        if self.is_short { MAX_EXAMINED_IN_SHORT_SEARCHES } else { MAX_EXAMINED }
    }

    /// A sort cannot answer with a short page, so it reads all that it must or gives up.
    pub fn rows_per_sort(&self) -> Option<usize> {
        self.is_short.then_some(MAX_EXAMINED_IN_SHORT_SEARCHES)
    }

    pub fn has_client_left(&self) -> bool {
        self.client.as_ref().is_some_and(|client| client.strong_count() == 0)
    }

    pub fn check_is_awaited(&self) -> Result<()> {
        if self.has_client_left() { Err(WrongState::ClientLeft.into()) } else { Ok(()) }
    }
}

impl Repo {
    /// Once the waiter is dropped, as when a client has left, its searches end where they are and no other begins.
    pub fn awaited_by(mut self, waiter: &Waiter) -> Self {
        self.search_limits.client = Some(Arc::downgrade(&waiter.0));
        self
    }

    /// For a person who waits for a page. Searches answer sooner, and so more often with a short page, and a sort of
    /// many records is refused.
    pub fn with_short_searches(mut self) -> Self {
        self.search_limits.is_short = true;
        self
    }

    pub(crate) fn page_builder<C: ToString, T>(&self, paging: &Paging) -> Result<PageBuilder<C, T>> {
        self.search_limits.check_is_awaited()?;
        PageBuilder::new(paging, self.search_limits.clone())
    }
}
