//! SQL text with its bound values.

use crosstie_model::Moment;

use super::database::Dialect;

/// A value in the type that its column takes, so that the database has nothing to convert.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Param {
    Null,
    Boolean(bool),
    Integer(i128),
    Real(f64),
    /// Plain digits, perhaps with a point.
    Decimal(String),
    /// Plain digits, for PostgreSQL's `money`.
    Money(String),
    Text(String),
    Bytes(Vec<u8>),
    Instant(Moment),
}

pub(super) struct Statement {
    dialect: Dialect,
    pub sql: String,
    pub params: Vec<Param>,
}

impl Statement {
    pub fn new(dialect: Dialect, sql: impl Into<String>) -> Self {
        Self { dialect, sql: sql.into(), params: Vec::new() }
    }

    pub fn push(&mut self, sql: &str) -> &mut Self {
        self.sql += sql;
        self
    }

    pub fn bind(&mut self, param: Param) -> &mut Self {
        match (self.dialect, param) {
            // MySQL compares a decimal with text by converting both to floats, which makes long neighbouring
            // IDs equal.
            (Dialect::MySql, Param::Decimal(digits)) => {
                let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(30));
                self.push("CAST(").mark(Param::Text(digits)).push(&format!(" AS DECIMAL(65,{places}))"))
            }
            // MySQL takes a TIMESTAMP only as the session's local time. One that does not convert back, as in
            // the second pass of a repeated hour, becomes text that the server quotes in its refusal.
            (Dialect::MySql, Param::Instant(at)) => {
                self.push("IF(UNIX_TIMESTAMP(FROM_UNIXTIME(").seconds(at).push(")) = ").seconds(at);
                self.push(", FROM_UNIXTIME(").seconds(at);
                self.push("), 'a time that is out of range, or ambiguous in the zone of the server')")
            }
            // Text would be read by the server's `lc_monetary`, in which a point may mark thousands.
            (_, Param::Money(digits)) => self.mark(Param::Text(digits)).push("::numeric::money"),
            (_, param) => self.mark(param),
        }
    }

    pub fn bind_all(&mut self, params: impl IntoIterator<Item = Param>) -> &mut Self {
        for (index, param) in params.into_iter().enumerate() {
            self.push(if index == 0 { "" } else { "," }).bind(param);
        }
        self
    }

    /// Binds a time as seconds since 1970.
    pub fn seconds(&mut self, at: Moment) -> &mut Self {
        let (sign, micros) = (if at.0 < 0 { "-" } else { "" }, at.0.unsigned_abs());
        self.bind(Param::Decimal(format!("{sign}{}.{:06}", micros / 1_000_000, micros % 1_000_000)))
    }

    fn mark(&mut self, param: Param) -> &mut Self {
        self.params.push(param);
        match self.dialect {
            Dialect::Postgres => self.push(&format!("${}", self.params.len())),
            Dialect::Sqlite | Dialect::MySql => self.push("?"),
        }
    }
}
