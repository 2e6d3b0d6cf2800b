//! Crosstie's model file, values, IDs and expressions. This crate knows no storage and does no I/O.

mod alias;
mod columns;
mod convert;
mod entity;
mod expression;
mod field_update;
mod file;
pub mod flow;
mod governance;
mod graph;
mod id;
mod input;
mod learned;
mod limits;
mod locale;
mod model;
mod names;
mod numbering;
mod passwords;
mod pattern;
mod placeholders;
mod plan;
mod problem;
mod projection;
mod subscription;
mod text;
mod time;
mod value;

pub use alias::{DomainAlias, FieldAlias, TitlePart};
pub use columns::{ColumnUse, NumberColumns};
pub use entity::{EntityOp, Raw, RawEntity};
pub use expression::{Expression, ExpressionError, Formula, IndexHint, SearchBudget};
pub use field_update::{FieldUpdate, ItemChange, Patch};
pub use file::{json_schema, key_reference};
pub use governance::{Approval, ApprovalRule, BEFORE, QualityRule, Retention, Tag};
pub use id::{
    BatchId, ConflictId, DeliveryId, DomainId, EntryId, FieldId, InvalidId, RecordId, SourceId, TransactionId,
};
pub use input::number::{WrittenNumber, plain_number};
pub use learned::{Bridges, LearnedRule, MatcherInput, ScoreThresholds};
pub use limits::Limits;
pub use locale::{DecimalSeparator, Locale};
pub use model::{
    Channel, ChannelFormat, Condition, Domain, DomainKind, Field, FieldPath, FieldType, MatchRule, Model,
    OnDelete, Ranking, ReferenceType, Similarity, Source,
};
pub use names::{is_valid_field_name, is_valid_name, nearest, shortened};
pub use numbering::Numbering;
pub use passwords::without_passwords;
pub use pattern::Pattern;
pub use placeholders::Placeholders;
pub use plan::{ChangedKey, DomainChange, Edit, FieldChange, Impact, ModelChange, ModelDiff};
pub use problem::{FileLocation, ModelErrors, ModelProblem};
pub use projection::Projection;
pub use subscription::{
    ChangeKind, EventType, Import, ImportAction, ImportKind, ImportedField, RemoteHub, Strategy, Subscription,
};
pub use text::Text;
pub use time::Moment;
pub use value::{Fields, Invalid, Reference, Value};
