//! The console: pages rendered on the server, as one more client of the service layer.
//!
//! `gate` turns a request into a [`visit::Visit`], and each of `pages` is a plain, blocking function of that.
//! A form posts to the page that shows it, so a refusal shows that page again with what was typed.

mod assets;
mod backlog;
mod controls;
mod drawing;
mod entrance;
mod frame;
mod gate;
mod input;
mod names;
mod pages;
mod reply;
mod routes;
mod session;
mod url;
mod values;
mod visit;
mod widgets;
mod wording;
mod words;

use std::sync::Arc;

use crosstie_flow::RunRequests;
use crosstie_hub::{FixedToken, Hub};
use tokio::sync::Semaphore;

pub use crate::routes::paths;

#[derive(Clone)]
pub struct Console {
    hub: Hub,
    runs: RunRequests,
    token: Option<FixedToken>,
    /// A file is held in memory, so few are taken at once.
    uploads: Arc<Semaphore>,
}

impl Console {
    pub fn new(hub: Hub, runs: RunRequests, token: Option<FixedToken>) -> Self {
        Self { hub, runs, token, uploads: Arc::new(Semaphore::new(2)) }
    }
}
