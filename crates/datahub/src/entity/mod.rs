//! An entity as XML, in both directions.

mod read;
mod write;

pub(crate) use read::read_entity;
pub(crate) use write::{Empties, Writer};

const OPERATION: &str = "_op";
/// Where an item that is no group stands, when it comes with an operation.
const ITEM: &str = "value";
/// Parts an element's name from what is wrong with it. No element's name has a space.
const FLAW: &str = " (";
