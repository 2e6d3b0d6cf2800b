//! Crosstie's model file, values, IDs and expressions. This crate knows no storage and does no I/O.

mod alias;
mod columns;
mod convert;
mod entity;
mod expression;
mod file;
pub mod flow;
mod given;
mod governance;
mod graph;
mod id;
mod input;
mod learned;
mod limits;
mod model;
mod names;
mod numbering;
mod passwords;
mod pattern;
mod placeholders;
mod plan;
mod problem;
mod spelling;
mod subscription;
mod text;
mod time;
mod value;

pub use alias::{DomainAlias, FieldAlias, TitlePart};
pub use columns::{ColumnUse, NumberColumns};
pub use entity::{EntityOp, Raw, RawEntity};
pub use expression::{Demand, Effort, Expression, ExpressionError, Formula};
pub use file::{json_schema, key_reference};
pub use given::{Given, ItemChange, Patch};
pub use governance::{Approval, BEFORE, Gate, QualityRule, Retention, Tag};
pub use id::{
    BatchId, ConflictId, DeliveryId, DomainId, EntryId, FieldId, InvalidId, RecordId, SourceId, TransactionId,
};
pub use input::number::{WrittenNumber, plain_number};
pub use learned::{Bridges, Certainty, Input, LearnedRule};
pub use limits::Limits;
pub use model::{
    Channel, ChannelFormat, Condition, Domain, DomainKind, Field, FieldPath, FieldType, MatchRule, Model,
    OnDelete, Ranking, ReferenceType, Similarity, Source,
};
pub use names::{is_valid_field_name, is_valid_name, nearest, shortened};
pub use numbering::Numbering;
pub use passwords::without_passwords;
pub use pattern::Pattern;
pub use placeholders::Placeholders;
pub use problem::{ModelErrors, ModelProblem, Place};
pub use spelling::{DecimalSeparator, Spelling};
pub use subscription::{
    Action, Change, EventType, Import, ImportKind, Mapping, Remote, Strategy, Subscription,
};
pub use text::Text;
pub use time::Moment;
pub use value::{Fields, Invalid, Reference, Value};
