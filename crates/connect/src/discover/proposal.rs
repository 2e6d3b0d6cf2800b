//! The model that is proposed, before it is written as YAML.

use crosstie_model::flow::NewId;
use serde_json::Value as Json;

use super::DomainSummary;

pub(super) struct Proposal {
    /// Parents come before their children.
    pub domains: Vec<Domain>,
    pub left_out: Vec<LeftOut>,
}

/// Tables or columns that the model does not keep in step.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct LeftOut {
    /// Each as `connection.table` or `connection.table.column`.
    pub names: Vec<String>,
    pub reason: String,
}

pub(super) struct Domain {
    pub name: String,
    /// What was guessed about its tables.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub fields: Vec<Field>,
    pub rules: Vec<Rule>,
    /// Its rules take a text such as `unknown` for a value like any other.
    pub has_no_placeholders: bool,
    pub flows: Vec<Flow>,
}

pub(super) struct Field {
    pub name: String,
    pub kind: FieldKind,
    pub is_masked: bool,
    /// What was guessed about it.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum FieldKind {
    Plain(Scalar),
    List(Scalar),
    Enum(Vec<String>),
    /// Text that holds bytes in base64.
    Bytes,
    Reference {
        to: String,
        need: Need,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scalar {
    Text,
    Integer,
    Decimal,
    Boolean,
    Date,
    DateTime,
    Time,
}

/// Which of a domain's tables refuse a row without the reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    None,
    Some,
    All,
}

pub(super) struct Rule {
    pub conditions: Vec<Condition>,
    /// If there are any, at least one of these fields must agree as well.
    pub any_of: Vec<String>,
    /// A later match needs a steward if its rows differ in one of these fields.
    pub confirm: Vec<String>,
    /// Why it was chosen.
    pub reason: String,
}

pub(super) struct Condition {
    pub field: String,
    pub is_case_sensitive: bool,
    pub or_empty: bool,
}

pub(super) struct Flow {
    pub connection: String,
    pub table: String,
    /// The columns of the ID, unless a flow would choose them by itself.
    pub id: Option<Vec<String>>,
    pub new_id: Option<NewId>,
    pub key_field: Option<String>,
    /// The columns whose bytes are read and written in base64.
    pub base64: Vec<String>,
    pub on_create: Vec<(String, Json)>,
    pub writes: Writes,
    pub mappings: Vec<Mapping>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Writes {
    All,
    NoCreates,
    Nothing,
}

pub(super) struct Mapping {
    pub field: String,
    pub columns: Vec<String>,
    pub is_read_only: bool,
    /// What an empty value is written as, in a column that takes no null.
    pub default: Option<Json>,
    /// The column holds JSON, and the field holds that as text.
    pub is_json_text: bool,
    /// The hub's values with this table's labels for them, if any differ.
    pub labels: Vec<(String, String)>,
}

impl Domain {
    pub fn summary(&self) -> DomainSummary {
        let fields = |rule: &Rule| rule.conditions.iter().map(|condition| condition.field.clone()).collect();
        DomainSummary {
            name: self.name.clone(),
            tables: self.flows.iter().map(|flow| format!("{}.{}", flow.connection, flow.table)).collect(),
            rules: self.rules.iter().map(fields).collect(),
        }
    }
}
