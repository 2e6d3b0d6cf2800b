//! Tries to break the promise. One seed drives several pretend systems, over a network that delays, repeats,
//! reorders and loses, against the real hub, which crashes around its commits. Then the faults stop, and a
//! checker that knows nothing of the engine looks at what is left.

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

/// A broken promise, in words.
type CheckResult<T = ()> = Result<T, String>;
