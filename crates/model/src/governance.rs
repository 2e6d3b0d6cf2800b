//! Quality rules, tags, approvals, and how long the logs are kept.

use std::time::Duration;

use crate::{Expression, FieldId, Text};

/// The variable in an update's approval that holds the record as it is before the change.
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
    /// This also covers the batches' transactions and idempotency keys.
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
