//! The table that a mirror with `create_table` should have.

use crosstie_model::{
    Domain, FieldType,
    flow::{EndpointKind, FieldMapping, HubFlow, Path},
};
use serde_json::Value as Json;

#[derive(Clone, Debug)]
pub struct TablePlan {
    pub columns: Vec<(String, ColumnType)>,
    pub allowed: AllowedChanges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllowedChanges {
    /// As in a dry run.
    None,
    AddColumns,
    CreateTable,
}

#[derive(Clone, Copy, Debug)]
pub enum ColumnType {
    /// A primary key that the database fills in.
    Serial,
    /// A primary key that holds the record's ID.
    PrimaryKey,
    /// The record's ID, beside a `Serial`.
    Key,
    Text,
    Integer,
    Decimal,
    Boolean,
    Date,
    DateTime,
    Time,
    Json,
}

impl TablePlan {
    /// `None` unless the flow has `create_table`.
    pub fn of(flow: &HubFlow, domain: &Domain) -> Option<Self> {
        let with = &flow.with;
        if !matches!(&with.kind, EndpointKind::Sql(sql) if sql.creates_table) {
            return None;
        }
        let mut columns = match with.key_field.as_ref().filter(|key| **key != with.id) {
            Some(key) => vec![(with.id.to_string(), ColumnType::Serial), (key.to_string(), ColumnType::Key)],
            None => vec![(with.id.to_string(), ColumnType::PrimaryKey)],
        };
        let mapped = flow.fields.iter().filter(|mapping| mapping.rows.is_none()).flat_map(|mapping| {
            let outbound = mapping.outbound.iter();
            outbound.map(move |(column, out)| match out.as_field() {
                Some(path) if !path.is_nested() => {
                    (column.to_string(), ColumnType::of_field(mapping, domain))
                }
                _ => (column.to_string(), ColumnType::Text),
            })
        });
        let marks = with.deactivate.iter().chain(&with.reactivate).filter_map(Json::as_object).flatten();
        let constants = with.on_create.iter().map(|(column, value)| (Path::to_string(column), value));
        let constants = constants.chain(marks.map(|(column, value)| (column.clone(), value)));
        for column in mapped.chain(constants.map(|(column, value)| (column, ColumnType::of_constant(value))))
        {
            if columns.iter().all(|(name, _)| *name != column.0) {
                columns.push(column);
            }
        }
        Some(Self { columns, allowed: AllowedChanges::AddColumns })
    }
}

impl ColumnType {
    fn of_field(mapping: &FieldMapping, domain: &Domain) -> Self {
        let Some(field) = domain.field_named(&mapping.field) else { return Self::Text };
        match field.kind {
            _ if field.list => Self::Json,
            _ if mapping.codes.is_some() => Self::Text,
            FieldType::Text { .. } | FieldType::Enum { .. } | FieldType::Reference(_) => Self::Text,
            FieldType::Integer => Self::Integer,
            FieldType::Decimal => Self::Decimal,
            FieldType::Boolean => Self::Boolean,
            FieldType::Date => Self::Date,
            FieldType::DateTime => Self::DateTime,
            FieldType::Time => Self::Time,
            FieldType::Group { .. } => Self::Json,
        }
    }

    fn of_constant(value: &Json) -> Self {
        match value {
            Json::Bool(_) => Self::Boolean,
            Json::Number(number) if number.is_i64() => Self::Integer,
            Json::Number(_) => Self::Decimal,
            Json::Array(_) | Json::Object(_) => Self::Json,
            Json::Null | Json::String(_) => Self::Text,
        }
    }
}
