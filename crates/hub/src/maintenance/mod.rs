//! Housekeeping that an operator asks for, or that the workers do on a schedule.

mod retention;
mod verify;

use crate::Repo;

/// A repository's stored rows.
#[derive(Clone, Copy)]
pub struct Maintenance<'r> {
    pub(crate) repo: &'r Repo,
}
