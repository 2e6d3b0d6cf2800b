//! What a model says of the data's quality, of who must agree to a change, and of how long logs are kept.

use std::time::Duration;

use crate::{Expression, FieldId, Text};

/// In an approval's condition, the record before the change.
pub const BEFORE: &str = "_before";

#[derive(Clone, Debug, PartialEq)]
pub enum QualityRule {
    Set { field: FieldId, value: Expression },
    Require { condition: Expression, message: Option<Text> },
}

/// A label for the records of which the condition holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Tag {
    pub name: Text,
    pub condition: Expression,
}

/// Which of a source's changes wait for a steward.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approval {
    pub create: ApprovalRule,
    pub update: ApprovalRule,
    pub delete: ApprovalRule,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ApprovalRule {
    #[default]
    Never,
    Always,
    When(Expression),
}

/// How long each log keeps what is finished. None is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// With their transactions and idempotency keys.
    pub batches: Option<Duration>,
    pub deliveries: Option<Duration>,
    pub quarantine: Option<Duration>,
    pub events: Option<Duration>,
    pub audit: Option<Duration>,
}

impl Default for Retention {
    fn default() -> Self {
        let days = |count: u64| Some(Duration::from_hours(24 * count));
        Self { batches: days(90), deliveries: days(30), quarantine: days(90), events: days(90), audit: None }
    }
}
