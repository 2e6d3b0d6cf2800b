//! `dedupe` and `learn`, and the report that both give.

mod alignment;
mod dedupe;
mod html;
mod learn;
mod progress;
mod report;
mod results;

pub use dedupe::Dedupe;
pub use learn::Learn;
