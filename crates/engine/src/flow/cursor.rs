//! How far an incremental read has come, by the source's own clock and in its own spelling.

use std::time::Duration;

use crosstie_model::{
    Locale, Moment,
    flow::{Since, TimeFormat, id_in},
};
use jiff::{SignedDuration, civil::DateTime};
use minicbor::{Decode, Encode};
use serde_json::Value as Json;

use super::state::json;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Cursor {
    /// The latest time of change, as the source wrote it.
    #[n(0)]
    #[cbor(with = "json")]
    value: Json,
    #[n(1)]
    at: Moment,
    /// How long that read took. A row on its first page may have changed while it was reading the last.
    #[n(2)]
    seconds_taken: u64,
    /// When a transaction began that was open during that read. It may yet commit rows as old as this.
    #[n(3)]
    open_since: Option<Moment>,
    /// By the hub's clock, when the last row with this time will have been committed.
    #[n(4)]
    final_at: Option<Moment>,
    /// A read that began after that has ended, so the next leaves this time out.
    #[n(5)]
    #[cbor(default)]
    is_passed: bool,
}

/// The smallest step that every spelling of a time can take.
const TICK: Duration = Duration::from_secs(1);

impl Cursor {
    /// `horizon` is now, with the flow's overlap. None for what is no time, and for one in the future: a single wrong
    /// date would hide every later change.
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

    /// For a read that a quota has spread over several runs. If it found nothing newer than the `previous` one, the
    /// next would bring the same rows again, as after a bulk import, and would never fit the quota either.
    pub fn after_slow_read(self, previous: Option<&Self>, started_at: Moment) -> Self {
        let earlier =
            previous.filter(|previous| previous.at == self.at).and_then(|previous| previous.final_at);
        let final_at = earlier.or(self.final_at);
        Self { final_at, is_passed: final_at.is_some_and(|final_at| final_at < started_at), ..self }
    }

    /// Keeps the next read from passing an open transaction. The `previous` cursor was kept from passing it
    /// too, so there is no need to go back further than that, even for one whose age is unknown.
    pub fn held_back(self, open_since: Option<Moment>, previous: Option<&Self>) -> Self {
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

    /// Where the next read starts. A source mostly understands its own spelling, so that is kept by default.
    pub fn rewound(&self, since: &Since, locale: &Locale) -> Json {
        // After 02:50 in summer time, a column of local times may go on with 02:10 in winter time.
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

/// How much later a row may change and still get this time. A source may keep only the minute, the hour or the day.
/// Any quarter of an hour is midnight in some zone, and a day that is written as UTC's ends half a day later in the west.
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
            field: Path::name("at"),
            param: None,
            overlap,
            start: None,
            format: None,
            is_oldest_first: false,
        };
        let time = |clock: &str| format!("2025-01-01T{clock}:00Z");
        let at = |clock: &str| Cursor::at(&time(clock).into(), &locale, Moment(i64::MAX)).unwrap();
        let held = at("12:00").held_back(time("10:00").parse().ok(), Some(&at("09:00")));
        assert_eq!(held.rewound(&since, &locale), time("09:59"));
        let of_unknown_age = at("13:00").held_back(Some(Moment(0)), Some(&held));
        assert_eq!(of_unknown_age.rewound(&since, &locale), time("09:59"));
        assert_eq!(at("13:00").held_back(None, Some(&held)).rewound(&since, &locale), time("12:59"));
    }
}
