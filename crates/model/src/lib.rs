//! Crosstie's model file, values, IDs and expressions. This crate knows no storage and does no I/O.

mod entity;
mod expression;
mod id;
mod limits;
mod model;
mod text;
mod time;
mod value;

pub use entity::{Raw, RawEntity};
pub use expression::{Expression, ExpressionError};
pub use id::{
    BatchId, ConflictId, DeliveryId, DomainId, EntryId, FieldId, InvalidId, RecordId, SourceId, TransactionId,
};
pub use limits::Limits;
pub use model::{
    Channel, ChannelFormat, Condition, Domain, Field, FieldPath, FieldType, MatchRule, Model, OnDelete, Ranking,
    ReferenceType, Similarity, Source, Spelling,
};
pub use text::Text;
pub use time::Moment;
pub use value::{Fields, Given, Invalid, ItemChange, Patch, Reference, Value};
