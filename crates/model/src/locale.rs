//! A source's locale: its time zone, and how it writes dates and numbers.

use jiff::{
    civil::date,
    fmt::strtime,
    tz::{TimeZone, TimeZoneDatabase},
};

/// How a source writes dates, times and numbers. The default is UTC, with nothing declared.
#[derive(Clone, Debug)]
pub struct Locale {
    pub(crate) timezone: TimeZone,
    /// The format in strftime's notation, or the unit of a count since 1970.
    pub(crate) date_format: Option<String>,
    pub(crate) decimal_separator: Option<DecimalSeparator>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalSeparator {
    Point,
    Comma,
}

impl std::str::FromStr for DecimalSeparator {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "." => Ok(Self::Point),
            "," => Ok(Self::Comma),
            _ => Err("expected `.` or `,`"),
        }
    }
}

impl Locale {
    /// Returns `None` unless the format has a year, a month and a day.
    pub fn with_date_format(format: &str) -> Option<Self> {
        Some(Self { date_format: Some(date_format(format)?), ..Self::default() })
    }

    pub fn decimal_separator(&self) -> Option<DecimalSeparator> {
        self.decimal_separator
    }
}

impl Default for Locale {
    fn default() -> Self {
        Self { timezone: TimeZone::UTC, date_format: None, decimal_separator: None }
    }
}

/// The bundled zones are used rather than the system's, so that every node reads a time in the same way.
pub(crate) fn timezones() -> TimeZoneDatabase {
    TimeZoneDatabase::bundled()
}

/// Reads `%d/%m/%Y`, `DD/MM/YYYY` or the unit of a count since 1970. Returns `None` for a format that lacks
/// the year, the month or the day.
pub(crate) fn date_format(text: &str) -> Option<String> {
    if crate::input::calendar::UNITS.iter().any(|(unit, _)| *unit == text) {
        return Some(text.into());
    }
    let format = if text.contains('%') { text.to_owned() } else { from_placeholders(text)? };
    let sample = date(2024, 11, 23);
    let written = strtime::format(&format, &sample.at(13, 14, 15, 0).in_tz("UTC").ok()?).ok()?;
    (strtime::parse(&format, written).ok()?.to_date().ok()? == sample).then_some(format)
}

fn from_placeholders(text: &str) -> Option<String> {
    let mut format = String::new();
    let characters: Vec<char> = text.to_ascii_uppercase().chars().collect();
    for run in characters.chunk_by(|a, b| a == b) {
        match (run[0], run.len()) {
            ('Y', 4) => format.push_str("%Y"),
            ('Y', 2) => format.push_str("%y"),
            ('M', 4) => format.push_str("%B"),
            ('M', 3) => format.push_str("%b"),
            ('M', 1 | 2) => format.push_str("%m"),
            ('D', 1 | 2) => format.push_str("%d"),
            ('A'..='Z', _) => return None,
            _ => format.extend(run),
        }
    }
    Some(format)
}
