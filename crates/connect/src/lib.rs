//! How data gets into and out of Crosstie. This crate knows the model, and nothing of storage.

pub mod files;
