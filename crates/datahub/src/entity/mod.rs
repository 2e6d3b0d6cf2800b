//! An entity as XML, in both directions.

mod read;
mod write;

pub(crate) use read::read_entity;
pub(crate) use write::{Empties, Writer};

const OPERATION: &str = "_op";
/// The key for a simple value in a list when it comes with an operation, as in `{"_op": "delete", "value":
/// "red"}`.
const ITEM: &str = "value";
/// Separates an element's name from what is wrong with it, as in `phone (repeated)`. No element's name has a
/// space.
const FLAW: &str = " (";
