//! The functions whose names start with `time.`.

use cel::Value as Cel;
use jiff::{civil::DateTime, tz::Offset};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

use super::{formula, number};
use crate::{Locale, Moment, flow::id_in};

/// Each unit, in nanoseconds.
const UNITS: [(&str, i64); 4] =
    [("seconds", 1_000_000_000), ("milliseconds", 1_000_000), ("microseconds", 1000), ("nanoseconds", 1)];
const OUT_OF_RANGE: &str = "the time is not within the years 0 to 9999";

pub(super) fn from_epoch(count: &Cel, unit: &str) -> Result<Cel, String> {
    let count = if let Cel::String(text) = count { number::parse_plain(text) } else { number::exact(count) };
    let nanoseconds = count.ok_or("the count is not a number")? * BigInt::from(nanoseconds_in(unit)?);
    timestamp(Moment((nanoseconds / BigInt::from(1000)).floor().to_integer().to_i64().ok_or(OUT_OF_RANGE)?))
}

/// Rounds down, so that a read from this count on cannot miss a row.
pub(super) fn to_epoch(time: &Cel, unit: &str) -> Result<Cel, String> {
    let count = (i128::from(moment(time)?.0) * 1000).div_euclid(nanoseconds_in(unit)?.into());
    i64::try_from(count)
        .map(Cel::Int)
        .map_err(|_| format!("the time is too far from 1970 to count in {unit}"))
}

/// The parts are in UTC. Any other members, such as one that names the type, are ignored.
pub(super) fn from_parts(parts: &Cel) -> Result<Cel, String> {
    let parts = formula::to_json(parts).filter(|parts| parts.is_object());
    let parts = parts.ok_or("it needs a map with year, month and day")?;
    let part = |name: &str, default: Option<i32>| match id_in(&parts[name]) {
        Some(digits) => digits.parse().map_err(|_| format!("its {name} is not a whole number")),
        None => default.ok_or_else(|| format!("it has no {name}")),
    };
    let [year, month, day] = ["year", "month", "day"].map(|name| part(name, None));
    let [hour, minute, second, microsecond] =
        ["hour", "minute", "second", "microsecond"].map(|name| part(name, Some(0)));
    let (year, small, microsecond) = (year?, [month?, day?, hour?, minute?, second?], microsecond?);
    let local = || {
        let [month, day, hour, minute, second] = small.map(|part| i8::try_from(part).ok());
        let nanosecond = microsecond.checked_mul(1000)?;
        DateTime::new(year.try_into().ok()?, month?, day?, hour?, minute?, second?, nanosecond).ok()
    };
    timestamp(local().and_then(|local| Moment::at(local, Offset::UTC)).ok_or("there is no such time")?)
}

/// Nulls are passed over, and a list without any time gives null.
pub(super) fn latest(times: &Cel) -> Result<Cel, String> {
    let Cel::List(times) = times else { return Err("it needs a list of times".into()) };
    let times = times.iter().filter(|time| **time != Cel::Null).map(moment).collect::<Result<Vec<_>, _>>()?;
    times.into_iter().max().map_or(Ok(Cel::Null), timestamp)
}

fn nanoseconds_in(unit: &str) -> Result<i64, String> {
    let known = UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, nanoseconds)| nanoseconds);
    known.ok_or_else(|| format!("the unit must be one of {}", UNITS.map(|(name, _)| name).join(", ")))
}

/// A flow's item has its times as text.
fn moment(time: &Cel) -> Result<Moment, String> {
    match time {
        Cel::Timestamp(at) => Some(Moment(at.timestamp_micros())),
        Cel::String(text) => Locale::default().moment(text),
        _ => None,
    }
    .ok_or_else(|| "this is neither a timestamp nor a time in ISO 8601".into())
}

fn timestamp(at: Moment) -> Result<Cel, String> {
    let at = at.at_offset(Offset::UTC).and_then(|_| chrono::DateTime::from_timestamp_micros(at.0));
    Ok(Cel::Timestamp(at.ok_or(OUT_OF_RANGE)?.fixed_offset()))
}
