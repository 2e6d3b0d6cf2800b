//! The span of time that a list of a log is asked for.

use std::time::Duration;

use crosstie_model::Moment;

use crate::{Invalid, Result};

/// From `since`, and up to but not including `until`.
pub(crate) struct Period {
    since: Moment,
    until: Moment,
}

impl Period {
    pub fn of(since: Option<&str>, until: Option<&str>) -> Result<Self> {
        let read =
            |name, text: Option<&str>, open| text.map_or(Ok(Moment(open)), |text| parse_time(name, text));
        Ok(Self { since: read("since", since, i64::MIN)?, until: read("until", until, i64::MAX)? })
    }

    pub fn contains(&self, at: Moment) -> bool {
        (self.since..self.until).contains(&at)
    }

    /// Whether a log that is read backwards has nothing more for it. Nodes' clocks differ, so it allows an hour.
    pub fn starts_after(&self, at: Moment) -> bool {
        at.after(Duration::from_hours(1)) < self.since
    }
}

pub(crate) fn parse_time(parameter: &'static str, text: &str) -> Result<Moment> {
    text.parse().map_err(|_| Invalid::BadTime { parameter, text: text.into() }.into())
}
