//! The hub's type for a point in time.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, datetime},
    tz::Offset,
};
use minicbor::{Decode, Encode};

/// A point in time, in microseconds since 1970 UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Moment(pub i64);

/// Moments are counted from here in civil time, because jiff's timestamps stop short of 9999-12-31,
/// which many systems use for "never".
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

impl Moment {
    /// Converts a local time with its offset. Returns `None` outside the years 0 to 9999, in UTC.
    pub(crate) fn at(local: DateTime, offset: Offset) -> Option<Self> {
        let utc = local.checked_sub(SignedDuration::from_secs(offset.seconds().into())).ok()?;
        let microseconds = utc.duration_since(EPOCH).as_nanos().div_euclid(1000);
        i64::try_from(microseconds).ok().filter(|_| utc.year() >= 0).map(Self)
    }

    /// The local time at this offset. Returns `None` outside the years 0 to 9999.
    pub(crate) fn at_offset(self, offset: Offset) -> Option<DateTime> {
        let since = SignedDuration::from_micros(self.0) + SignedDuration::from_secs(offset.seconds().into());
        EPOCH.checked_add(since).ok().filter(|local| local.year() >= 0)
    }

    /// Guesses the unit of a count since 1970, and returns it in microseconds. It is the largest of seconds,
    /// milliseconds, microseconds and nanoseconds that keeps the time before about the year 5000.
    pub fn microseconds_in_unit_of(count: f64) -> f64 {
        [1e6, 1e3, 1.0].into_iter().find(|unit| count.abs() * unit < 1e17).unwrap_or(1e-3)
    }

    /// Drops the microseconds, which are clutter in a message.
    pub fn to_the_second(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1_000_000))
    }

    /// This is never negative, even if the two times come from clocks that disagree.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.saturating_sub(earlier.0).max(0) as f64 / 1e6
    }

    pub fn before(self, period: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(period.as_micros()).unwrap_or(i64::MAX)))
    }

    pub fn after(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(delay.as_micros()).unwrap_or(i64::MAX)))
    }
}

impl From<Timestamp> for Moment {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

/// Reads RFC 3339.
impl FromStr for Moment {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse::<Timestamp>().map(Self::from)
    }
}

impl serde::Serialize for Moment {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Moment {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let refusal = |_| serde::de::Error::custom("give an RFC 3339 time, such as 2024-05-01T10:00:00Z");
        String::deserialize(deserializer)?.parse().map_err(refusal)
    }
}

/// Writes RFC 3339, in UTC.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", EPOCH.saturating_add(SignedDuration::from_micros(self.0)))
    }
}
