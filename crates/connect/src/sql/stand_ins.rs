//! Values that a column holds for a moment within a transaction, where its real value cannot be written yet: while two
//! rows swap a unique value, or before the row that a reference names has been made.
//!
//! No catalog shows all that a column's checks and triggers allow, so stand-ins are tried until one is taken.

use std::collections::HashMap;

use crosstie_model::flow::id_in;
use serde_json::{Value as Json, json};

use super::{
    SqlConnector,
    database::{ColumnKind, Database, SqlError},
    statement::Statement,
};

/// A longer text is not drawn by chance.
const LONGEST_CHANCE_TEXT: usize = 4;

/// The stand-ins of one transaction. It gives no number twice.
#[derive(Default)]
pub(super) struct StandIns {
    /// For each table's column, the highest and the lowest number that is in use.
    ranges: HashMap<(String, String), (i64, i64)>,
}

impl StandIns {
    /// Values that no row is likely to hold, the most promising first. Text has the shape of `like`, and numbers lie
    /// outside those that the column holds or that `wanted` gives it.
    pub fn for_column<'j>(
        &mut self,
        (connector, database): (&SqlConnector, &mut dyn Database),
        column: &str,
        like: &Json,
        wanted: impl Iterator<Item = &'j Json>,
    ) -> Result<Vec<Json>, SqlError> {
        let kind = connector.table.kind_of(column);
        let holds_numbers = matches!(kind, ColumnKind::Numeric | ColumnKind::Untyped) && !like.is_string();
        if kind.is_number() || holds_numbers {
            let key = (connector.table.sql.clone(), column.to_owned());
            let (high, low) = match self.ranges.get(&key) {
                Some(&range) => range,
                None => range_in_use(connector, database, column, wanted)?,
            };
            let (high, low) = (high.saturating_add(1), low.saturating_sub(1));
            self.ranges.insert(key, (high, low));
            return Ok(vec![high.into(), low.into(), 0.into()]);
        }
        Ok(match (kind, like) {
            (ColumnKind::Date | ColumnKind::LocalTime | ColumnKind::Instant, _) => {
                // MySQL's TIMESTAMP ends in 2038.
                let day = |year| {
                    format!("{year}-{:02}-{:02}", rand::random_range(1..13), rand::random_range(1..29))
                };
                vec![day(2037).into(), day(1971).into(), day(2036).into()]
            }
            (_, Json::Bool(_)) => vec![json!(false), json!(true)],
            (_, Json::String(text)) if !text.trim().is_empty() => {
                let rivals = (text.len() <= LONGEST_CHANCE_TEXT).then_some(wanted).into_iter().flatten();
                unlike(text, &Vec::from_iter(rivals.filter_map(Json::as_str)))
            }
            _ => ["00000000-0000-0000-0000-000000000000", "0000", "0"]
                .map(|shape| scrambled(shape).into())
                .into(),
        })
    }
}

fn range_in_use<'j>(
    connector: &SqlConnector,
    database: &mut dyn Database,
    column: &str,
    wanted: impl Iterator<Item = &'j Json>,
) -> Result<(i64, i64), SqlError> {
    let (name, table) = (connector.dialect.quoted(column), &connector.table.sql);
    let select = format!("SELECT MAX({name}) AS high, MIN({name}) AS low FROM {table}");
    let row = database.rows(&Statement::new(connector.dialect, select))?.pop().unwrap_or_default();
    let number = |value: &Json| id_in(value)?.parse::<f64>().ok();
    let numbers = wanted.map(number).chain([number(&row["high"]), number(&row["low"])]).flatten();
    Ok(numbers.fold((0, 1), |(high, low), one| (high.max(one.ceil() as i64), low.min(one.floor() as i64))))
}

/// Texts of this one's shape. None is the text itself or one that another row is to get, which would stay in its way.
fn unlike(text: &str, wanted: &[&str]) -> Vec<Json> {
    let is_free =
        |drawn: &String| wanted.iter().chain([&text]).all(|taken| !taken.eq_ignore_ascii_case(drawn));
    (0..40).map(|_| scrambled(text)).filter(is_free).take(8).map(Json::from).collect()
}

/// Replaces each letter and digit with another of its kind. The result has the same length and punctuation, so it
/// passes most checks that the text itself does, and a UUID stays one.
fn scrambled(text: &str) -> String {
    let is_hex = text.len() > 8 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let (last, last_capital) = if is_hex { ('f', 'F') } else { ('z', 'Z') };
    let replace = |c: char| match c {
        _ if c.is_ascii_digit() => rand::random_range('0'..='9'),
        _ if c.is_uppercase() => rand::random_range('A'..=last_capital),
        _ if c.is_alphabetic() => rand::random_range('a'..=last),
        _ => c,
    };
    text.chars().map(replace).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stand_in_for_one_letter_is_neither_that_nor_a_letter_that_is_wanted() {
        let drawn = Vec::from_iter((0..100).flat_map(|_| super::unlike("x", &["Y"])));
        assert!(!drawn.is_empty() && drawn.iter().all(|text| text != "x" && text != "y"));
    }
}
