//! Parses dates and times as people write them. It never guesses whether the day or the month comes first.

use std::sync::LazyLock;

use jiff::{
    civil::{Date, Time},
    fmt::{strtime::BrokenDownTime, temporal::Pieces},
    tz::{AmbiguousOffset, Offset},
};
use regex::Regex;

use crate::{Locale, Moment};

/// The formats that mean the same everywhere, because the year comes first or the month is named.
const UNAMBIGUOUS: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
];
const DAY_IN_MILLISECONDS: u64 = 86_400_000;
/// A `date_format` may name one of these units. Each has the power of ten that converts it to microseconds.
pub(crate) const UNITS: [(&str, i8); 2] = [("seconds", 6), ("milliseconds", 3)];

/// A date, with as much of a time as was written beside it.
pub(super) struct WrittenDate {
    date: Date,
    time: Time,
    offset: Option<Offset>,
}

impl WrittenDate {
    pub fn read(text: &str, locale: &Locale) -> Option<Self> {
        let declared = locale.date_format.as_deref().and_then(|format| {
            match UNITS.iter().find(|(unit, _)| *unit == format) {
                Some(&(_, places)) => Self::count(text, places),
                None => Self::by_format(text, format),
            }
        });
        declared
            .or_else(|| Self::iso(text))
            .or_else(|| Self::microsoft(text))
            .or_else(|| UNAMBIGUOUS.iter().find_map(|format| Self::by_format(text, format)))
            .filter(|written| written.date.year() >= 0)
    }

    fn iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let offset = pieces.to_numeric_offset();
        // Refuse `2024-02-03T10:00[Europe/Paris]`, which names a zone without an offset. It would otherwise
        // be read in the source's zone.
        (offset.is_some() || pieces.time_zone_annotation().is_none()).then(|| Self {
            date: pieces.date(),
            time: pieces.time().unwrap_or(Time::midnight()),
            offset,
        })
    }

    /// Reads .NET's `/Date(1576107758447+0100)/`. The milliseconds are in UTC, and the offset only says where
    /// the time was written.
    fn microsoft(text: &str) -> Option<Self> {
        let inner = text.strip_prefix("/Date(")?.strip_suffix(")/")?;
        let sign = inner.rfind(['+', '-']).filter(|&at| at > 0);
        let (count, zone) = inner.split_at(sign.unwrap_or(inner.len()));
        let offset = clock(&format!("00:00{zone}"))?.1.unwrap_or(Offset::UTC);
        Self::at(Moment(count.parse::<i64>().ok()?.checked_mul(1000)?), offset)
    }

    /// Reads a count since 1970, whose length tells whether it is of seconds, milliseconds, microseconds or
    /// nanoseconds.
    ///
    /// Returns `None` where that is ambiguous: 202402031015 could also be a date and time, and 432000000 is a
    /// midnight both as seconds and as milliseconds.
    pub fn epoch(text: &str) -> Option<Self> {
        let whole = text.split_once('.').map_or(text, |(whole, _)| whole).trim_start_matches('-');
        let is_compact_date = ["%Y%m%d%H", "%Y%m%d%H%M"].iter().any(|format| {
            BrokenDownTime::parse(format, whole)
                .is_ok_and(|parts| parts.to_date().is_ok() && matches!(parts.year(), Some(1900..2100)))
        });
        let places = match whole.len() {
            _ if whole.starts_with('0') || whole.len().is_multiple_of(2) && is_compact_date => return None,
            9 | 10 if whole.parse::<u64>().ok()? % DAY_IN_MILLISECONDS != 0 => 6,
            12 | 13 => 3,
            15 | 16 => 0,
            18 | 19 => -3,
            _ => return None,
        };
        Self::count(text, places)
    }

    fn count(text: &str, places: i8) -> Option<Self> {
        let microseconds = super::number::canonical(&format!("{text}e{places}"), None).ok()?.into_owned();
        Self::at(Moment(microseconds.split('.').next()?.parse().ok()?), Offset::UTC)
    }

    fn at(moment: Moment, offset: Offset) -> Option<Self> {
        let local = moment.at_offset(offset)?;
        Some(Self { date: local.date(), time: local.time(), offset: Some(offset) })
    }

    /// The date, if the time is midnight either as it is written or in the source's zone.
    pub fn day(&self, locale: &Locale) -> Option<Date> {
        if self.time == Time::midnight() {
            return Some(self.date);
        }
        let at = jiff::Timestamp::from_microsecond(self.moment(locale)?.0).ok()?;
        let local = at.to_zoned_datetime(locale.timezone.clone());
        // Where clocks go forward at midnight, the day starts at 01:00.
        (local.start_of_day().ok()? == local).then(|| local.date())
    }

    fn by_format(text: &str, format: &str) -> Option<Self> {
        let (parts, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let (head, rest) = text.split_at_checked(length)?;
        let date = parts.to_date().ok()?;
        // `%Y` would read the 24 of 01/02/24 as the year 24.
        if date.year() < 1000 && !head.contains(&format!("{:04}", date.year())) {
            return None;
        }
        let (time, offset) = match (parts.hour(), rest) {
            (Some(_), "") => (parts.to_time().ok()?, parts.offset()),
            (None, "") => (Time::midnight(), parts.offset()),
            (Some(_), _) => return None,
            (None, _) => clock(rest.strip_prefix(['T', 't', ' ', ','])?.trim_start())?,
        };
        Some(Self { date, time, offset })
    }

    /// Returns `None` outside the years 0 to 9999.
    pub fn moment(&self, locale: &Locale) -> Option<Moment> {
        let local = self.date.to_datetime(self.time);
        let offset =
            self.offset.unwrap_or_else(|| match locale.timezone.to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
            });
        Moment::at(local, offset)
    }
}

/// Reads a time of day on the 12-hour or the 24-hour clock, with its offset from UTC if it has one.
pub(super) fn clock(text: &str) -> Option<(Time, Option<Offset>)> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?xi) ^ (?<hour>[0-9]{1,2}) : (?<minute>[0-9]{2})
            (?: : (?<second>[0-9]{2}) (?: [.,] (?<fraction>[0-9]{1,9}) )? )?
            \s* (?: (?<half>[ap]) \.?m\.? )?
            \s* (?: (?<utc>Z|UTC|GMT) | (?<sign>[+-]) (?<hours>[01][0-9]) (?: :? (?<minutes>[0-5][0-9]) )? )? $";
        Regex::new(pattern).expect("a valid pattern")
    });
    let found = CLOCK.captures(text)?;
    let part = |name| found.name(name).map(|part| part.as_str());
    let number = |name| part(name).and_then(|digits| digits.parse::<i8>().ok()).unwrap_or(0);
    let hour = match (part("half"), number("hour")) {
        (None, hour) => hour,
        (Some("a" | "A"), hour @ 1..=12) => hour % 12,
        (Some(_), hour @ 1..=12) => hour % 12 + 12,
        (Some(_), _) => return None,
    };
    let nanoseconds = part("fraction").map_or(Some(0), |digits| format!("{digits:0<9}").parse().ok())?;
    let time = Time::new(hour, number("minute"), number("second"), nanoseconds).ok()?;
    let seconds = i32::from(number("hours")) * 3600 + i32::from(number("minutes")) * 60;
    let offset = match part("sign") {
        Some(sign) => Some(Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()?),
        None => part("utc").map(|_| Offset::UTC),
    };
    Some((time, offset))
}

/// Whether the text starts like 01/02/2024.
pub(super) fn needs_date_format(text: &str) -> bool {
    let is_day_or_month =
        |part: &str| matches!(part.len(), 1 | 2) && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<&str> = text.splitn(3, ['/', '.', '-']).collect();
    matches!(parts[..], [first, second, _] if is_day_or_month(first) && is_day_or_month(second))
}

impl Locale {
    /// Formats a time in this locale's zone, by a pattern for `strftime`.
    pub fn formatted(&self, at: Moment, pattern: &str) -> Option<String> {
        let zoned = jiff::Timestamp::from_microsecond(at.0).ok()?.to_zoned_datetime(self.timezone.clone());
        jiff::fmt::strtime::format(pattern, &zoned).ok()
    }

    /// Reads a time of change: a date and time, or a count of seconds, or of parts of one, since 1970.
    pub fn moment(&self, text: &str) -> Option<Moment> {
        match text.parse::<f64>() {
            Ok(count) => {
                count.is_finite().then(|| Moment((count * Moment::microseconds_in_unit_of(count)) as i64))
            }
            Err(_) => WrittenDate::read(text, self)?.moment(self),
        }
    }
}
