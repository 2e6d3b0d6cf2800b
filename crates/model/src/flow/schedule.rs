//! When `serve` runs a flow.

use std::time::Duration;

use croner::Cron;
use jiff::{Timestamp, tz::TimeZone};

use crate::Moment;

#[derive(Clone, Debug)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>, TimeZone),
}

impl Schedule {
    /// When the run after one that started at `last` is due. None if it never is.
    pub fn next_after(&self, last: Moment) -> Option<Moment> {
        match self {
            Self::Every(interval) => Some(last.after(*interval)),
            Self::Cron(cron, zone) => {
                let last = Timestamp::from_second(last.0.div_euclid(1_000_000))
                    .ok()?
                    .to_zoned_datetime(zone.clone());
                Some(cron.find_next_occurrence(&last, false).ok()?.timestamp().into())
            }
        }
    }
}
