//! The errors of reading a file or a request's body.

use std::{fmt, io};

use crosstie_model::Limits;

/// Why input cannot be read, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadError {
    pub kind: ReadErrorKind,
    /// Counted from 1. In a workbook it is the row.
    pub line: Option<u64>,
    pub cause: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadErrorKind {
    /// The input breaks the rules of its format, or cannot be read at all.
    Unreadable,
    /// The bytes are not text in the encoding that applies.
    Undecodable,
    /// The input is sound, but its columns do not fit the domain or the options.
    Columns,
    OverLimit(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    BodyBytes,
    BodyEntities,
    BodyValues,
    EntityBytes,
    Depth,
    IdBytes,
    /// What a workbook may unpack to, which follows from its size.
    UnpackedBytes,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::BodyBytes => "body_bytes",
            Self::BodyEntities => "body_entities",
            Self::BodyValues => "body_values",
            Self::EntityBytes => "entity_bytes",
            Self::Depth => "depth",
            Self::IdBytes => "id_bytes",
            Self::UnpackedBytes => "unpacked_bytes",
        }
    }
}

impl ReadError {
    pub(super) fn new(kind: ReadErrorKind, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, line: None, cause: cause.into(), remedy: remedy.into() }
    }

    pub(super) fn unreadable(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ReadErrorKind::Unreadable, cause, remedy)
    }

    pub(super) fn columns(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(ReadErrorKind::Columns, cause, remedy)
    }

    pub(super) fn over(limit: Limit, what: &str, allowed: impl fmt::Display, remedy: &str) -> Self {
        let cause = format!("{what} is over the limit {} ({allowed})", limit.name());
        Self::new(ReadErrorKind::OverLimit(limit), cause, remedy)
    }

    pub(super) fn entity_too_large(limits: &Limits) -> Self {
        Self::over(Limit::EntityBytes, "the entity", limits.entity_bytes, "Shorten it, or raise the limit")
    }

    /// Gives the error a line, unless it has one already.
    pub(super) fn at(mut self, line: u64) -> Self {
        self.line.get_or_insert(line);
        self
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::unreadable(format!("the file cannot be read: {error}"), "Check its path and its permissions")
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        let stop = if self.remedy.ends_with('?') { "" } else { "." };
        write!(f, "{}. {}{stop}", self.cause, self.remedy)
    }
}

impl std::error::Error for ReadError {}
