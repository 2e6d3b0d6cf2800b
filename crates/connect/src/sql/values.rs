//! Converts a JSON value to the parameter for its column. A value that the column would change is refused.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_model::{Locale, Moment, shortened};
use jiff::fmt::temporal::Pieces;
use serde_json::Value as Json;

use super::{
    SqlConnector,
    database::{Column, ColumnKind, Database, Dialect, SqlError, as_text},
    number::{Number, is_code},
    statement::{Param, Statement},
    time_style::TimeStyle,
};

pub(super) const WITHOUT_ZONE: &str = "%Y-%m-%d %H:%M:%S%.f";
const SAMPLE_SIZE: usize = 50;

/// The words for false and for true.
type FlagWords = [&'static str; 2];

const FLAG_WORDS: [FlagWords; 16] = [
    ["0", "1"],
    ["N", "Y"],
    ["N", "J"],
    ["N", "O"],
    ["N", "S"],
    ["off", "on"],
    ["inactive", "active"],
    ["n", "y"],
    ["F", "T"],
    ["f", "t"],
    ["no", "yes"],
    ["No", "Yes"],
    ["NO", "YES"],
    ["false", "true"],
    ["False", "True"],
    ["FALSE", "TRUE"],
];

/// What a sample of a column's values shows about how to write to it, where its type says little.
#[derive(Clone, Default)]
pub(super) struct Convention {
    times: Option<TimeStyle>,
    holds_bytes: bool,
    flags: Option<FlagWords>,
}

pub(super) type Conventions = HashMap<String, Convention>;

/// The point in time that ISO 8601 text stands for. Without an offset it is in the source's zone.
pub(super) fn moment_in(text: &str, locale: &Locale) -> Option<Moment> {
    let starts_with_date = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..]);
    (starts_with_date && Pieces::parse(text).is_ok()).then(|| locale.moment(text))?
}

impl SqlConnector {
    /// The error names the column, the value and what would become of it.
    pub(super) fn param(
        &self,
        database: &mut dyn Database,
        column: &Column,
        value: &Json,
    ) -> Result<Param, SqlError> {
        let param = match value {
            Json::Null if self.catalog.empty_as_text.contains(&column.name) => Ok(Param::Text(String::new())),
            Json::Null => Ok(Param::Null),
            Json::String(text) if text.is_empty() && column.kind.has_no_empty_text() => Ok(Param::Null),
            Json::String(text) if let Some(param) = self.by_convention(database, column, text)? => Ok(param),
            Json::Bool(flag) if let Some(words) = self.flag_words(database, column)? => {
                Ok(Param::Text(words[usize::from(*flag)].into()))
            }
            _ => self.fit(&column.kind, value),
        };
        param.map_err(|cause| {
            let value = shortened(&value.to_string(), 100).to_string();
            SqlError::Refused(format!("`{}` cannot hold {value}: {cause}", column.name))
        })
    }

    pub(super) fn fit(&self, kind: &ColumnKind, value: &Json) -> Result<Param, String> {
        let (text, locale) = (as_text(value), &self.needs.locale);
        Ok(match (kind, value) {
            (ColumnKind::JsonText, _) => Param::Text(text.into()),
            (ColumnKind::Json, _) => Param::Text(json_text(value)),
            (ColumnKind::Array, Json::Array(items)) => Param::Text(array_text(items)),
            (ColumnKind::Choices(_), Json::Array(items)) => {
                if items.iter().any(|item| as_text(item).contains(',')) {
                    return Err("a choice of a SET has no comma".into());
                }
                self.fit(kind, &items.iter().map(as_text).collect::<Vec<_>>().join(",").into())?
            }
            (_, Json::Bool(flag)) if kind.is_number() || *kind == ColumnKind::Bits => {
                Param::Integer((*flag).into())
            }
            // PostgreSQL answers an insert in hex, and a new row is then read by that ID.
            (ColumnKind::Base64, _) if text.starts_with("\\x") => self.bytes(&text, None)?,
            (ColumnKind::Base64, _) => Param::Bytes(
                BASE64_STANDARD.decode(&*text).map_err(|_| "it holds bytes. Send them in base64")?,
            ),
            (ColumnKind::Bytes(length), _) => self.bytes(&text, *length)?,
            (_, Json::Bool(flag)) if !matches!(kind, ColumnKind::Choice(_) | ColumnKind::Choices(_)) => {
                Param::Boolean(*flag)
            }
            (ColumnKind::Bits, _) => self.bits(value)?,
            (
                ColumnKind::Integer
                | ColumnKind::Decimal(_)
                | ColumnKind::Money(_)
                | ColumnKind::Float
                | ColumnKind::Double
                | ColumnKind::Numeric,
                _,
            )
            | (ColumnKind::Untyped, Json::Number(_))
                if let Some(number) = Number::read(&text) =>
            {
                if value.is_string() && is_code(&text) {
                    return Err(format!("it would become {}. Use a text column", number.plain()));
                }
                numeric(kind, number, &text)?
            }
            // MySQL would take 2 for the second choice.
            (ColumnKind::Choice(declared) | ColumnKind::Choices(declared), _)
                if Number::read(&text).is_some() && !declared.contains(&format!("'{text}'")) =>
            {
                return Err(format!("it is not a choice of {declared}"));
            }
            (ColumnKind::Date, _) if let Some(at) = moment_in(&text, locale) => {
                Param::Text(self.day(&text, at)?)
            }
            (ColumnKind::LocalTime, _)
                if let Some(local) = text.parse().ok().and_then(|at| locale.formatted(at, WITHOUT_ZONE)) =>
            {
                Param::Text(local)
            }
            (ColumnKind::Instant, _) if let Some(at) = moment_in(&text, locale) => Param::Instant(at),
            _ => Param::Text(text.into()),
        })
    }

    /// Returns the date of a time that is midnight, either as it is written or in the source's zone.
    fn day(&self, text: &str, at: Moment) -> Result<String, String> {
        let local = self.needs.locale.formatted(at, WITHOUT_ZONE).unwrap_or_default();
        let is_midnight = |text: &&str| {
            Pieces::parse(text)
                .is_ok_and(|pieces| pieces.time().unwrap_or_default() == jiff::civil::Time::midnight())
        };
        // The hub writes every time in UTC, so midnight with a Z does not show that a date was meant.
        let own = Some(text).filter(|text| !text.ends_with('Z'));
        own.into_iter().chain([local.as_str()]).find(is_midnight).map(|day| day[..10].into()).ok_or_else(
            || {
                format!(
                    "that is {local} in the source's timezone, and a date has no time of day. \
                 Check the timezone, or send the date alone"
                )
            },
        )
    }

    /// Bytes are taken in the form in which they are read: hex for PostgreSQL, and base64 elsewhere.
    fn bytes(&self, text: &str, length: Option<usize>) -> Result<Param, String> {
        if self.dialect == Dialect::Postgres {
            let hex = text.starts_with("\\x").then(|| Param::Text(text.into()));
            return hex.ok_or_else(|| "it holds bytes. Send them in hex, like \\x00ff".into());
        }
        match BASE64_STANDARD.decode(text) {
            Ok(bytes) if let Some(length) = length.filter(|&length| length != bytes.len()) => {
                Err(format!("it holds exactly {length} bytes"))
            }
            Ok(bytes) => Ok(Param::Bytes(bytes)),
            Err(_) => Err("it holds bytes. Send them in base64".into()),
        }
    }

    /// MySQL would store the character codes of text, and PostgreSQL would take the number 10 for two.
    fn bits(&self, value: &Json) -> Result<Param, String> {
        let text = as_text(value);
        match (self.dialect, text.parse::<u64>()) {
            (Dialect::Postgres, _) if value.is_string() => Ok(Param::Text(text.into())),
            (Dialect::Postgres, Ok(bit @ (0 | 1))) => Ok(Param::Integer(bit.into())),
            (Dialect::Postgres, _) => Err("it holds bits. Send them as text, like 0101".into()),
            (_, Ok(number)) if !is_code(&text) => Ok(Param::Integer(number.into())),
            _ => Err("it holds bits. Send a boolean, or a whole number that is not negative".into()),
        }
    }

    /// How a column of text spells false and true, by its choices or its other values.
    fn flag_words(
        &self,
        database: &mut dyn Database,
        column: &Column,
    ) -> Result<Option<FlagWords>, SqlError> {
        Ok(match &column.kind {
            ColumnKind::Choice(declared) => FLAG_WORDS
                .into_iter()
                .find(|words| words.iter().all(|word| declared.contains(&format!("'{word}'")))),
            ColumnKind::Text | ColumnKind::Other if self.catalog.is_readable(&column.name) => {
                self.convention(database, column)?.flags
            }
            _ => None,
        })
    }

    /// In SQLite, this writes a time in the style of its column's other values, and decodes base64 for a
    /// column that mostly holds bytes.
    pub(super) fn by_convention(
        &self,
        database: &mut dyn Database,
        column: &Column,
        text: &str,
    ) -> Result<Option<Param>, SqlError> {
        if self.dialect != Dialect::Sqlite {
            return Ok(None);
        }
        let locale = &self.needs.locale;
        let is_key = self.key == [column.name.as_str()]
            || self.endpoint.key_field.as_ref().is_some_and(|path| path.as_str() == column.name);
        if let Some(at) = moment_in(text, locale).filter(|_| !is_key) {
            let style = self.convention(database, column)?.times;
            // A date alone would become another day's evening in a column of UTC times.
            let style = style.filter(|style| text.len() > 10 || style.is_local());
            return Ok(style.and_then(|style| style.spell(at, locale)));
        }
        if column.kind == ColumnKind::Untyped && self.convention(database, column)?.holds_bytes {
            return Ok(BASE64_STANDARD.decode(text).ok().map(Param::Bytes));
        }
        Ok(None)
    }

    fn convention(&self, database: &mut dyn Database, column: &Column) -> Result<Convention, SqlError> {
        let mut known = crate::locked(&self.conventions);
        if let Some(convention) = known.get(&column.name) {
            return Ok(convention.clone());
        }
        let name = self.dialect.quoted(&column.name);
        let is_sqlite = self.dialect == Dialect::Sqlite;
        let class = if is_sqlite { format!("typeof({name})") } else { "''".into() };
        let is_filled = match is_sqlite || column.kind == ColumnKind::Text {
            true => format!("TRIM({name}) <> ''"),
            false => format!("{name} IS NOT NULL"),
        };
        let sql = format!(
            "SELECT {name} AS value, {class} AS class FROM {} WHERE {is_filled} LIMIT {SAMPLE_SIZE}",
            self.table.sql
        );
        let rows = database.rows(&Statement::new(self.dialect, sql))?;
        let values: Vec<_> = rows.iter().map(|row| row["value"].clone()).collect();
        let times = match values.is_empty() {
            true => self.catalog.stamped.contains(&column.name).then(TimeStyle::of_sqlite),
            false => TimeStyle::of_column(&values, &self.needs.locale),
        };
        let holds_bytes = rows.iter().filter(|row| row["class"] == "blob").count() * 2 > rows.len();
        let words = || values.iter().filter_map(Json::as_str).map(str::trim).filter(|word| !word.is_empty());
        // The pairs are tried in reverse, so that the first in the list wins a tie.
        let flags = (FLAG_WORDS.into_iter().rev())
            .map(|pair| (words().filter(|word| pair.contains(word)).count(), pair))
            .filter(|&(uses, _)| uses * 2 > words().count())
            .max_by_key(|&(uses, _)| uses)
            .map(|(_, pair)| pair);
        Ok(known.entry(column.name.clone()).or_insert(Convention { times, holds_bytes, flags }).clone())
    }
}

fn numeric(kind: &ColumnKind, number: Number, text: &str) -> Result<Param, String> {
    let small = || number.whole().filter(|&whole| i64::try_from(whole).is_ok()).map(Param::Integer);
    let param = match kind {
        ColumnKind::Integer => number.within(0).and_then(|number| number.whole()).map(Param::Integer),
        ColumnKind::Decimal(Some(places)) => {
            number.within(*places).map(|number| Param::Decimal(number.plain()))
        }
        ColumnKind::Money(places) => number.within(*places).map(|number| Param::Money(number.plain())),
        ColumnKind::Decimal(None) => Some(Param::Text(text.trim().into())),
        ColumnKind::Float => number.is_single_float().then(|| Param::Text(number.plain())),
        ColumnKind::Double => number.as_double().map(Param::Real),
        ColumnKind::Untyped => {
            small().or_else(|| number.as_double().map(Param::Real)).or(Some(Param::Text(text.into())))
        }
        _ => small().or_else(|| number.as_double().map(Param::Real)),
    };
    param.ok_or_else(|| "it would be rounded. Widen the column, or round the value in the flow".into())
}

/// Text that holds an object or a list is that object or list, and any other text is a JSON string.
fn json_text(value: &Json) -> String {
    match value.as_str().map(|text| (text, text.parse())) {
        Some((text, Ok(Json::Object(_) | Json::Array(_)))) => text.into(),
        _ => value.to_string(),
    }
}

/// Writes an array in PostgreSQL's notation.
fn array_text(items: &[Json]) -> String {
    let element = |item: &Json| match item {
        Json::Null => "NULL".into(),
        item => format!("\"{}\"", as_text(item).replace('\\', "\\\\").replace('"', "\\\"")),
    };
    format!("{{{}}}", items.iter().map(element).collect::<Vec<_>>().join(","))
}
