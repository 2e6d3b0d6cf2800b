//! DataHub's three ways of writing a time.

use crosstie_model::Moment;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// Formats a time that the hub gives either as a `Moment` or as RFC 3339 text.
pub(crate) trait HubTime {
    fn moment(&self) -> Moment;

    /// `2031-05-09T14:03:22Z`
    fn iso(&self) -> String {
        self.moment().to_the_second().to_string()
    }

    /// `2031-05-09T14:03:22.417Z`
    fn iso_with_milliseconds(&self) -> String {
        formatted(self.moment(), "%Y-%m-%dT%H:%M:%S%.3fZ")
    }

    /// `05-09-2031T14:03:22.417+0000`
    fn month_first(&self) -> String {
        formatted(self.moment(), "%m-%d-%YT%H:%M:%S%.3f+0000")
    }
}

impl HubTime for Moment {
    fn moment(&self) -> Moment {
        *self
    }
}

impl HubTime for String {
    fn moment(&self) -> Moment {
        self.parse().unwrap_or_default()
    }
}

fn formatted(moment: Moment, format: &str) -> String {
    Timestamp::from_microsecond(moment.0).unwrap_or_default().strftime(format).to_string()
}

/// Parses a time. Some clients leave the `Z` out, and such a time is read as UTC.
pub(crate) fn read(text: &str) -> Option<Moment> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok().map(Moment::from);
    text.parse().ok().or_else(in_utc).filter(|_| text.contains('T'))
}
