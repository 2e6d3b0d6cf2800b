//! Looks for histories that break the promise: that every system ends up with the same things, with no edit lost
//! and no duplicate made.
//!
//! One seed drives several simulated systems against the real hub. The network delays, repeats, reorders and loses
//! messages, and the hub crashes around its commits. Then the faults stop, and a checker that knows nothing of the
//! engine looks at what is left.
//!
//! There are three simulations, which `history` runs and shrinks:
//! - `things`, where systems send entities and fetch deliveries themselves. `check` and `edits` judge it.
//! - `stewards`, which adds a steward. It shares `world`, `system`, `users` and `writes` with the first.
//! - `flows`, where the real flow runner keeps systems in step that misbehave.

mod check;
mod deploys;
mod edits;
mod flows;
mod history;
mod mirror;
mod node;
mod setup;
mod stewards;
mod system;
mod things;
mod truth;
mod users;
mod world;
mod writes;

pub use flows::Misbehaviour;
pub use history::{Failure, Simulation, TraceLength};
pub use truth::Tally;

/// The error says in words how the promise was broken.
type CheckResult<T = ()> = Result<T, String>;
