//! Lists whose items are told apart: those with a key, and those whose order some source does not keep.
//!
//! `order` compares such lists, and `merge` combines two sources' edits to one.

mod merge;
mod order;

pub(crate) use merge::{Merged, as_tidied, changed_as_in, in_order_of, merge, outcome_of_write};
pub(crate) use order::{same_in, same_items, sort_for, sort_lists};
