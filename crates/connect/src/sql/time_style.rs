//! Writes a time in the style of its column's other values. SQLite has no type for times, so they sort and
//! compare correctly only if all are written alike.

use crosstie_model::{Locale, Moment};
use jiff::{Timestamp, fmt::temporal::Pieces, tz::Offset};
use serde_json::Value as Json;

use super::statement::Param;

const DATES: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const JULIAN_DAY_OF_1970: f64 = 2_440_587.5;
const MICROSECONDS_A_DAY: f64 = 86_400e6;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum TimeStyle {
    Text(TextStyle),
    /// A count since 1970, in units of this many microseconds.
    Count(i64),
    JulianDay,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TextStyle {
    date: &'static str,
    separator: char,
    /// How many characters of `12:30:45.000000` are written even if they are zeros.
    clock_length: usize,
    zone: Zone,
}

#[derive(Clone, Debug, PartialEq)]
enum Zone {
    /// The time is in the source's zone. It is followed by this pattern for `strftime`, which may be empty.
    Local(&'static str),
    /// The time is always at this offset, and is followed by this text.
    Fixed(Offset, String),
}

impl TimeStyle {
    /// The style of SQLite's own `CURRENT_TIMESTAMP`.
    pub fn of_sqlite() -> Self {
        Self::Text(TextStyle { date: DATES[0], separator: ' ', clock_length: 8, zone: Zone::Local("") })
    }

    /// The commonest style among a column's values, if most of them are times.
    pub fn of_column(values: &[Json], locale: &Locale) -> Option<Self> {
        let styles: Vec<_> = values.iter().filter_map(|value| Self::of(value, locale)).collect();
        let count = |style: &&Self| styles.iter().filter(|other| other == style).count();
        styles.iter().rev().max_by_key(count).filter(|_| styles.len() * 2 > values.len()).cloned()
    }

    fn of(value: &Json, locale: &Locale) -> Option<Self> {
        match value.as_f64() {
            Some(day) if (2.3e6..2.6e6).contains(&day) => Some(Self::JulianDay),
            Some(count) if (1e8..1e17).contains(&count) => {
                Some(Self::Count(Moment::microseconds_in_unit_of(count) as i64))
            }
            _ => TextStyle::of(value.as_str()?, locale).map(Self::Text),
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Text(TextStyle { zone: Zone::Local(_), .. }))
    }

    pub fn spell(&self, at: Moment, locale: &Locale) -> Option<Param> {
        Some(match self {
            Self::Text(style) => Param::Text(style.spell(at, locale)?),
            Self::Count(unit) if at.0 % unit == 0 => Param::Integer((at.0 / unit).into()),
            Self::Count(unit) => Param::Real(at.0 as f64 / *unit as f64),
            Self::JulianDay => Param::Real(JULIAN_DAY_OF_1970 + at.0 as f64 / MICROSECONDS_A_DAY),
        })
    }
}

impl TextStyle {
    fn of(text: &str, locale: &Locale) -> Option<Self> {
        let (at, (day, rest)) = (locale.moment(text)?, text.split_at_checked(10)?);
        // Only the source's date_format says whether 03/03/2025 has its day or its month first.
        let is_read_back = |pattern: &&str| {
            let other = Moment::from(Timestamp::constant(1_732_363_200, 0));
            let written = locale.formatted(other, pattern).and_then(|text| locale.moment(&text));
            written.is_some_and(|written| locale.formatted(written, "%F") == locale.formatted(other, "%F"))
        };
        let date = DATES
            .into_iter()
            .filter(|pattern| jiff::civil::Date::strptime(pattern, day).is_ok())
            .find(is_read_back)?;
        let mut characters = rest.chars();
        let (separator, clock) = (characters.next().unwrap_or(' '), characters.as_str());
        let suffix = clock.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':' || c == '.');
        let is_local = |pattern: &&str| locale.formatted(at, pattern).as_deref() == Some(suffix);
        let zone = match ["", "%:z", "%z"].into_iter().find(is_local) {
            Some(pattern) => Zone::Local(pattern),
            None if ["UTC", "GMT"].contains(&suffix.trim()) => Zone::Fixed(Offset::UTC, suffix.into()),
            None => {
                let offset =
                    Pieces::parse(&format!("2000-01-01T00:00{}", suffix.trim())).ok()?.to_numeric_offset()?;
                Zone::Fixed(offset, suffix.into())
            }
        };
        Some(Self { date, separator, clock_length: clock.len() - suffix.len(), zone })
    }

    /// A time that is finer than the column's other values keeps the digits that it needs.
    fn spell(&self, at: Moment, locale: &Locale) -> Option<String> {
        let formatted = |pattern: &str| match &self.zone {
            Zone::Local(_) => locale.formatted(at, pattern),
            Zone::Fixed(offset, _) => {
                Locale::default().formatted(Moment(at.0 + i64::from(offset.seconds()) * 1_000_000), pattern)
            }
        };
        let (day, clock) = (formatted(self.date)?, formatted("%H:%M:%S.%9f")?);
        let needed = match clock.trim_end_matches(['0', ':', '.']).len() {
            0 => 0,
            1..=8 if self.clock_length == 0 => 8,
            1..=5 => 5,
            6..=8 => 8,
            finer => finer,
        };
        let suffix = match &self.zone {
            Zone::Local(pattern) => formatted(pattern)?,
            Zone::Fixed(_, suffix) => suffix.clone(),
        };
        Some(match needed.max(self.clock_length) {
            0 => day,
            length => format!("{day}{}{}{suffix}", self.separator, clock.get(..length)?),
        })
    }
}
