//! `init --connect`, on real databases of all three kinds.

mod caution;
mod matching;
mod refusals;
mod schemas;
mod system;
