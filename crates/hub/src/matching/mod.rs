//! Questions about matching that change nothing: what an entity would match, and what a matcher would learn.

mod learning;
mod preview;

use crate::Repo;
pub use learning::{LearningOptions, LearningResult};

/// One domain's match rules.
#[derive(Clone, Copy)]
pub struct Matching<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) domain: &'r str,
}
