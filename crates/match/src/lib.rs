//! How Crosstie compares things. This crate knows nothing of records, links or storage.
//!
//! `text` serves written match rules. A [`Matcher`] scores rows, and [`learn`] fits one to rows that have no labels.

mod cell;
mod frequencies;
mod keys;
mod learning;
mod matcher;
mod passage;
mod sketch;
mod text;
mod weights;

pub use cell::Level;
pub use keys::{MAX_BLOCK_SIZE, shortlist};
pub use learning::*;
pub use matcher::{MAX_MEMBERS, Matcher, Method, Profile, Score, ScorePart};
pub use sketch::{FineSketch, Measure, Sketch, SketchFilter};
pub use text::*;
