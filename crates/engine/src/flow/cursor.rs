//! Where the next incremental read starts. Times are by the source's own clock, and are sent back in its own
//! spelling.

use std::time::Duration;

use crosstie_model::{
    Locale, Moment,
    flow::{Since, TimeFormat, id_in},
};
use jiff::{SignedDuration, civil::DateTime};
use minicbor::{Decode, Encode};
use serde_json::Value as Json;

use super::state::json;

/// How far a flow has read.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Cursor {
    /// The latest time of change, as the source wrote it.
    #[n(0)]
    #[cbor(with = "json")]
    value: Json,
    /// The same time, parsed.
    #[n(1)]
    at: Moment,
    /// How long that read took. A row on its first page may have changed while the last page was being read, so the
    /// next read goes back by this much.
    #[n(2)]
    seconds_taken: u64,
    /// When the oldest transaction began that was open during that read. It may still commit rows with times as old
    /// as this.
    #[n(3)]
    open_since: Option<Moment>,
    /// By the hub's clock, the time after which no more rows can appear with this time of change.
    #[n(4)]
    final_at: Option<Moment>,
    /// A read that began after `final_at` has ended, so the next read can leave out the rows with this very time.
    #[n(5)]
    #[cbor(default)]
    is_passed: bool,
}

/// The smallest step that every spelling of a time can take.
const TICK: Duration = Duration::from_secs(1);

impl Cursor {
    /// A cursor at a row's time of change. `horizon` is the present time plus the flow's overlap.
    ///
    /// None if the value is not a time, or is beyond the horizon. One row dated 2099 would otherwise hide every
    /// change until then.
    pub fn at(value: &Json, locale: &Locale, horizon: Moment) -> Option<Self> {
        let at = locale.moment(id_in(value)?).filter(|&at| at <= horizon)?;
        let final_at = Some(horizon.max(at.after(longest_rounding(at))).after(TICK));
        Some(Self {
            value: value.clone(),
            at,
            seconds_taken: 0,
            open_since: None,
            final_at,
            is_passed: false,
        })
    }

    pub fn time(&self) -> Moment {
        self.at
    }

    pub fn later(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        first.into_iter().chain(second).max_by_key(|cursor| (cursor.at, cursor.seconds_taken))
    }

    pub fn after_reading_for(self, taken: Duration) -> Self {
        Self { seconds_taken: taken.as_secs(), ..self }
    }

    /// For a read that a quota has spread over several runs.
    ///
    /// Say a bulk import gave a million rows the same time of change. Each read starts a little before the cursor,
    /// so it would bring them all again and never fit into the quota. Once no more rows can get that time, the next
    /// read therefore starts after it.
    pub fn after_slow_read(self, previous: Option<&Self>, started_at: Moment) -> Self {
        let earlier =
            previous.filter(|previous| previous.at == self.at).and_then(|previous| previous.final_at);
        let final_at = earlier.or(self.final_at);
        Self { final_at, is_passed: final_at.is_some_and(|final_at| final_at < started_at), ..self }
    }

    /// Keeps the next read from starting after an open transaction, whose rows are yet to appear. The `previous`
    /// cursor was held back in the same way, so there is no need to go back further than that one did, even for a
    /// transaction of unknown age.
    pub fn before_open_transaction(self, open_since: Option<Moment>, previous: Option<&Self>) -> Self {
        let floor = previous.map_or(Moment(0), |previous| previous.reached().before(previous.time_taken()));
        Self { open_since: open_since.map(|began| began.max(floor)), ..self }
    }

    /// Every change before this has been read.
    fn reached(&self) -> Moment {
        self.open_since.map_or(self.at, |began| began.min(self.at))
    }

    fn time_taken(&self) -> Duration {
        Duration::from_secs(self.seconds_taken)
    }

    /// The value to send as `since` in the next read. Unless the flow names a format, it is spelt as the source
    /// spelt the cursor, which the source is most likely to understand.
    pub fn next_since(&self, since: &Since, locale: &Locale) -> Json {
        // When summer time ends, a column of local times may go from 02:50 to 02:10. The read must go back by the
        // hour that is repeated.
        let repeated = repeated_after(self.reached(), locale);
        let earlier = match self.is_passed && repeated.is_zero() {
            true => self.at.after(TICK),
            false => self.reached().before(since.overlap + self.time_taken() + repeated),
        };
        let back = SignedDuration::from_micros(self.at.0.saturating_sub(earlier.0));
        match &since.format {
            Some(TimeFormat::Count(unit)) => return earlier.0.div_euclid(*unit).max(0).into(),
            Some(TimeFormat::Pattern(pattern)) => return locale.formatted(earlier, pattern).into(),
            Some(TimeFormat::Rfc3339) => {
                return Moment(earlier.0 - earlier.0.rem_euclid(1_000_000)).to_string().into();
            }
            None => {}
        }
        let text = id_in(&self.value).unwrap_or_default();
        if let Ok(count) = text.parse::<f64>() {
            let units = (back.as_micros() as f64 / Moment::microseconds_in_unit_of(count)).ceil() as i64;
            return text.parse().unwrap_or(count as i64).saturating_sub(units).max(0).into();
        }
        // When clocks go forward, the minute before 03:00 is 01:59, and not 02:59.
        let skipped = Some(text).filter(|text| text.parse::<Moment>().is_err()).and_then(|_| {
            let shown = |at| locale.formatted(at, "%FT%T%.f")?.parse::<DateTime>().ok();
            Some(shown(self.at)?.duration_since(shown(earlier)?))
        });
        rewound_iso(text, back.max(skipped.unwrap_or(back))).unwrap_or_else(|| earlier.to_string()).into()
    }
}

/// How much later a row may change and still be given this time, if the source rounds its times down.
///
/// A time on a whole minute may have been rounded. One on a quarter of an hour may be a plain date, since that is
/// midnight in some zone. A day lasts 24 hours, and in the far west it ends 12 hours later than it does in UTC.
fn longest_rounding(at: Moment) -> Duration {
    let is_whole = |minutes: i64| at.0 % (minutes * 60_000_000) == 0;
    match (is_whole(15), is_whole(1)) {
        (true, _) => Duration::from_hours(36),
        (_, true) => Duration::from_mins(15),
        _ => Duration::ZERO,
    }
}

/// How long after this moment the source's clocks show the same time again. Zero unless they are about to go back.
pub(super) fn repeated_after(at: Moment, locale: &Locale) -> Duration {
    let shown = |at| locale.formatted(at, "%F %T");
    let shifts = [30, 60, 120].map(|minutes| Duration::from_secs(minutes * 60));
    shifts
        .into_iter()
        .find(|&shift| shown(at).is_some_and(|first| shown(at.after(shift)) == Some(first)))
        .unwrap_or_default()
}

/// Moves an ISO 8601 date or time back, and keeps its separator, its number of decimals and its zone.
fn rewound_iso(text: &str, back: SignedDuration) -> Option<String> {
    let (local, rest) = text.split_at_checked(19).unwrap_or((text, ""));
    let back = SignedDuration::from_secs(back.as_secs_f64().ceil() as i64);
    let earlier = local.parse::<DateTime>().ok()?.checked_sub(back).ok()?;
    if local.len() == 10 {
        return Some(earlier.date().to_string());
    }
    let separator = local.get(10..11).filter(|_| local.get(16..17) == Some(":"))?;
    let zone = rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
    let fraction = rest[..rest.len() - zone.len()].replace(|c: char| c.is_ascii_digit(), "0");
    Some(format!("{}{separator}{}{fraction}{zone}", earlier.date(), earlier.strftime("%H:%M:%S")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crosstie_model::flow::Path;

    #[test]
    fn a_cursor_waits_for_an_open_transaction_but_never_falls_behind_the_last() {
        let locale = Locale::default();
        let overlap = Duration::from_secs(60);
        let since = Since {
            field: Path::name("at").into(),
            send: None,
            param: None,
            overlap,
            start: None,
            format: None,
            is_oldest_first: false,
        };
        let time = |clock: &str| format!("2025-01-01T{clock}:00Z");
        let at = |clock: &str| Cursor::at(&time(clock).into(), &locale, Moment(i64::MAX)).unwrap();
        let held = at("12:00").before_open_transaction(time("10:00").parse().ok(), Some(&at("09:00")));
        assert_eq!(held.next_since(&since, &locale), time("09:59"));
        let of_unknown_age = at("13:00").before_open_transaction(Some(Moment(0)), Some(&held));
        assert_eq!(of_unknown_age.next_since(&since, &locale), time("09:59"));
        assert_eq!(
            at("13:00").before_open_transaction(None, Some(&held)).next_since(&since, &locale),
            time("12:59")
        );
    }
}
