//! The options that select records.

use clap::Args;
use crosstie_hub::{Criterion, Join, RecordQuery, TimeRange};
use crosstie_model::Moment;
use serde_json::{Value as Json, json};

#[derive(Args)]
pub struct Selection {
    /// Words to search for. Each must be the start of a word in the record. The whole ID of a record or of an
    /// entity finds that record
    words: Vec<String>,
    /// Only the records for which this CEL expression is true, such as 'city == "Lima" && age > 30'
    #[arg(long)]
    filter: Option<String>,
    /// Only the records that have this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only the record with this ID. Repeat it for several
    #[arg(long = "id", value_name = "RECORD")]
    ids: Vec<String>,
    /// Select among the end-dated records instead of the live ones
    #[arg(long)]
    end_dated: bool,
    #[command(flatten)]
    criteria: Criteria,
}

#[derive(Args)]
#[command(next_help_heading = "Criteria")]
struct Criteria {
    /// A condition on a field, such as 'city equals Lima', 'email is_empty' or 'age between [18, 30]'. The
    /// operators are equals, not_equals, is_empty, is_not_empty, contains, starts_with, ends_with,
    /// greater_than, at_least, less_than, at_most, between and is_invalid
    #[arg(long = "where", value_name = "FIELD OPERATOR VALUE", value_parser = parse_value_criterion)]
    values: Vec<Criterion>,
    /// Created at or after this time, such as 2024-05-01T10:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    created_from: Option<Moment>,
    /// Created at or before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    created_to: Option<Moment>,
    /// Last changed at or after this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    changed_from: Option<Moment>,
    /// Last changed at or before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    changed_to: Option<Moment>,
    /// Created by an entity of this source
    #[arg(long, value_name = "SOURCE")]
    created_by: Vec<String>,
    /// Linked to an entity of this source
    #[arg(long, value_name = "SOURCE")]
    linked: Vec<String>,
    /// Linked to no entity of this source
    #[arg(long, value_name = "SOURCE")]
    not_linked: Vec<String>,
    /// This reference field is pending, because its target has not arrived. With /SOURCE, only where it holds
    /// an ID of that source
    #[arg(long, value_name = "FIELD[/SOURCE]")]
    pending: Vec<String>,
    /// Select a record if it meets any one of these criteria [default: it must meet all]
    #[arg(long)]
    any: bool,
}

impl From<Selection> for RecordQuery {
    fn from(Selection { words, filter, tag, ids, end_dated, criteria }: Selection) -> Self {
        let (ids, join) =
            (Some(ids).filter(|ids| !ids.is_empty()), if criteria.any { Join::Any } else { Join::All });
        Self {
            end_dated,
            q: Some(words.join(" ")),
            filter,
            tag,
            ids,
            criteria: criteria.into_list(),
            join,
            sort: Vec::new(),
        }
    }
}

impl Criteria {
    fn into_list(self) -> Vec<Criterion> {
        let range = |from, to| Some(TimeRange { from, to }).filter(|range| *range != TimeRange::default());
        let pending = |text: String| match text.split_once('/') {
            Some((field, source)) => Criterion::Pending { field: field.into(), source: Some(source.into()) },
            None => Criterion::Pending { field: text, source: None },
        };
        let mut criteria = self.values;
        criteria.extend(range(self.created_from, self.created_to).map(Criterion::Created));
        criteria.extend(range(self.changed_from, self.changed_to).map(Criterion::Changed));
        criteria.extend(self.created_by.into_iter().map(Criterion::CreatedBy));
        criteria.extend(self.linked.into_iter().map(Criterion::Linked));
        criteria.extend(self.not_linked.into_iter().map(Criterion::NotLinked));
        criteria.extend(self.pending.into_iter().map(pending));
        criteria
    }
}

fn parse_time(text: &str) -> Result<Moment, &'static str> {
    text.parse().map_err(|_| "give an RFC 3339 time, such as 2024-05-01T10:00:00Z")
}

/// Everything after the operator and its one space is one value, unless it is a JSON list. Further spaces are kept,
/// since `ends_with " co"` must not find "Tesco".
fn parse_value_criterion(text: &str) -> Result<Criterion, String> {
    let (field, rest) = first_word(text);
    let (operator, value) = first_word(rest);
    if operator.is_empty() {
        return Err("write it as FIELD OPERATOR VALUE, such as 'city equals Lima'".into());
    }
    let values: Vec<Json> = match serde_json::from_str(value) {
        _ if value.trim().is_empty() => Vec::new(),
        Ok(values) => values,
        // `"Lima"` and `[Lima, Quito]` are meant as JSON. Taken as text they would match nothing, and `not_equals` everything.
        Err(_) if value.trim_start().starts_with(['[', '"', '\'']) => {
            return Err(
                r#"write one value without quotes, or any number as a JSON list, such as ["Lima", "Quito"]"#
                    .into(),
            );
        }
        Err(_) => vec![value.into()],
    };
    serde_json::from_value(json!({"value": {"field": field, "operator": operator, "values": values}}))
        .map_err(|error| error.to_string())
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}
