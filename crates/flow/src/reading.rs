//! One read of an endpoint's list, for both kinds of flow: whether it is complete or incremental, how it is paused
//! when a quota is spent and resumed by a later run, and where the next read starts.

use std::{ops::ControlFlow, time::Duration};

use crosstie_connect::{Connector, Fault, ReadSummary};
use crosstie_engine::flow::{Cursor, ListOrder, PausedRead, Shortfall};
use crosstie_model::{
    Locale, Moment, RawEntity,
    flow::{Endpoint, Path},
};
use serde_json::Value as Json;

use crate::job::Job;

/// How often a hub flow reads everything, unless it has `reconcile_every`. An incremental read never finds a row
/// whose time of change was not set, or was set to the past.
const RECONCILE_EVERY: Duration = Duration::from_secs(86_400);
/// After a complete read that a quota has spread over days, the flow waits this many times as long before the next.
/// Such reads then take at most a tenth of its time.
const REST_AFTER_SLOW_READ: u32 = 9;

/// One read of an endpoint, and how far it has come.
pub(crate) struct EndpointRead<'r> {
    endpoint: &'r Endpoint,
    locale: &'r Locale,
    /// Where the last read ended.
    previous: Option<Cursor>,
    is_complete: bool,
    latest: Option<Cursor>,
    order: ListOrder,
    /// The time of the last item in this run. It is not carried over a pause, since a resumed read begins by
    /// repeating some items.
    last_time: Option<Moment>,
    /// Its page had expired, so it went on from the latest time that it had seen. The list looked sorted by time,
    /// but the flow does not say that it is, so rows may have been passed over.
    may_have_skipped: bool,
    /// What it must still bring to make up for the read before it.
    shortfall: Option<Shortfall>,
    /// Where it resumes, if an earlier run began it.
    paused: Option<Box<PausedRead>>,
    /// The fields that the flow reads and that no item has had so far.
    unseen: Vec<Path>,
    pub started_at: Moment,
    pub count: u64,
}

impl<'r> EndpointRead<'r> {
    pub fn start(job: &Job, endpoint: &'r Endpoint, cursor: Option<Cursor>, locale: &'r Locale) -> Self {
        let started_at = job.now();
        let is_time = |every| job.state.reconciled_at.is_none_or(|last| last.after(every) <= started_at);
        // A hub flow's `deletions` is another endpoint, which gets no daily complete read.
        let is_hub_flows_own =
            job.store.flow().as_hub().is_some_and(|flow| std::ptr::eq(&flow.with, endpoint));
        let usual = RECONCILE_EVERY.max(job.state.slow_read.unwrap_or_default() * REST_AFTER_SLOW_READ);
        let every = endpoint.reconcile_every.or(is_hub_flows_own.then_some(usual));
        let is_complete = cursor.is_none()
            || job.sync.options.force
            || every.is_some_and(is_time)
            || endpoint.has_unstamped_children();
        Self {
            endpoint,
            locale,
            previous: cursor,
            is_complete,
            latest: None,
            order: ListOrder::Unknown,
            last_time: None,
            may_have_skipped: false,
            shortfall: None,
            paused: None,
            unseen: Vec::new(),
            started_at,
            count: 0,
        }
    }

    /// The rest of the flow's paused read, if it has one. Rows have changed between its parts, so it cannot show
    /// that a row is missing, and an ordinary read must follow it.
    pub fn resumed(job: &mut Job, endpoint: &'r Endpoint, locale: &'r Locale) -> Option<Self> {
        let paused = job.state.paused_read.clone()?;
        // If this read ends or is paused again, the stored one is replaced. So the flag stays only if it fails.
        job.state.paused_read.as_mut()?.has_failed = true;
        Some(Self {
            started_at: paused.started_at,
            is_complete: paused.is_complete,
            latest: paused.latest.clone(),
            order: paused.order,
            may_have_skipped: paused.may_have_skipped,
            shortfall: paused.shortfall,
            paused: Some(paused),
            ..Self::start(job, endpoint, job.state.cursor.clone(), locale)
        })
    }

    /// Names the fields that the flow reads. If no item of a complete read has one of them, the run warns that it
    /// may be misspelt.
    pub fn expecting(self, fields: impl Iterator<Item = Path>) -> Self {
        Self { unseen: fields.filter(|_| self.is_complete()).collect(), ..self }
    }

    pub fn is_resumed(&self) -> bool {
        self.paused.is_some()
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Reads the list, and gives each item to `take`, which must pass it to [`Self::note`].
    pub fn run(
        &mut self,
        connector: &dyn Connector,
        take: &mut dyn FnMut(&mut Self, Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        let next_since =
            |cursor: Option<&Cursor>| Some(cursor?.next_since(self.endpoint.since.as_ref()?, self.locale));
        let since = next_since(self.previous.as_ref().filter(|_| !self.is_complete));
        let resumed = self.paused.clone().map(|paused| {
            let read = connector.resume(&paused.next_page, &mut |item| take(self, item));
            (read, paused.has_failed)
        });
        let has_expired = |fault: &Fault, has_failed: bool| match fault {
            Fault::Refused(_) => true,
            // Some servers answer an expired paging key with a 500. The second time, that is taken for expiry.
            other => has_failed && matches!(other, Fault::Unanswered(..)),
        };
        let mut summary = match resumed {
            None => connector.read(since.as_ref(), &mut |item| take(self, item))?,
            Some((Err(fault), has_failed)) if self.count == 0 && has_expired(&fault, has_failed) => {
                // The page has expired. A list that comes oldest first can go on from the time it had reached. Any
                // other must start again.
                let reached =
                    next_since(self.latest.take().as_ref().filter(|_| self.order == ListOrder::OldestFirst));
                let is_sorted = self.endpoint.since.as_ref().is_some_and(|since| since.is_oldest_first);
                self.may_have_skipped = reached.is_some() && !is_sorted;
                self.order = if reached.is_some() { self.order } else { ListOrder::Unknown };
                connector.read(reached.or(since).as_ref(), &mut |item| take(self, item))?
            }
            Some((read, _)) => read?,
        };
        if let Some(Shortfall { items: missed @ 1.., .. }) = self.shortfall {
            let cause = format!(
                "a read in several parts has missed {missed} of the items that the system counts. Check page"
            );
            summary.cut_short.get_or_insert(cause);
        }
        Ok(summary)
    }

    /// If a quota has ended this read, stores where it can resume. Returns the fault to report.
    ///
    /// The caller must have stored all that the read has brought, except for the `deletes` that wait for its end.
    pub fn pause(self, job: &mut Job, fault: Fault, deletes: Vec<RawEntity>) -> Fault {
        let Fault::Throttled { cause, next_page: Some(next_page) } = fault else { return fault };
        let first_latest =
            self.paused.map_or(self.latest.as_ref().map(Cursor::time), |paused| paused.first_latest);
        let Self { started_at, is_complete, latest, order, may_have_skipped, shortfall, .. } = self;
        job.state.paused_read = Some(Box::new(PausedRead {
            next_page,
            started_at,
            is_complete,
            latest,
            order,
            may_have_skipped,
            deletes,
            first_latest,
            shortfall,
            has_failed: false,
        }));
        let advice = if self.endpoint.since.is_none() {
            ". If no run can read it all, give the flow since"
        } else {
            ""
        };
        Fault::Stopped(format!("{cause}. The next run goes on from where this read stopped{advice}"))
    }

    /// Has this read make up for the items that the last one missed. A complete read need not, since it is checked
    /// against the system's total anyway.
    pub fn with_shortfall(self, shortfall: Option<Shortfall>) -> Self {
        let items = |shortfall: Shortfall| if self.is_complete { 0 } else { shortfall.items };
        Self {
            shortfall: shortfall.map(|shortfall| Shortfall { items: items(shortfall), ..shortfall }),
            ..self
        }
    }

    /// Ends a read that was cut short. If it has not made up for the read before it, the cursor is dropped, so that
    /// the next read is complete.
    pub fn abandon(&self, job: &mut Job) {
        if self.shortfall.is_some_and(|shortfall| shortfall.items > 0) {
            (job.state.cursor, job.state.shortfall) = (None, None);
        }
    }

    /// Ends a read that was [`Self::resumed`].
    pub fn end_resumed(self, job: &mut Job, summary: &ReadSummary) {
        if let Some(cause) = &summary.cut_short {
            job.note_error(cause);
            return self.abandon(job);
        }
        if self.may_have_skipped || summary.may_have_skipped {
            return job.warn(
                "the page where the read had stopped was not given again, so it may have passed over rows, and now starts again. \
                 Sort the list by the field of since and give since oldest_first: true, or let one run have enough calls"
                    .into(),
            );
        }
        if self.is_complete && self.endpoint.since.is_some() {
            job.state.reconciled_at = Some(job.now());
            job.state.slow_read = Some(Duration::from_secs_f64(job.now().seconds_since(self.started_at)));
            if self.endpoint.deletes_missing {
                job.warn("a complete read took several runs, so it cannot show what is missing. Give the flow deletions".into());
            }
        }
        // A list that comes oldest first brings what changes meanwhile at its end.
        let changed_after = match self.order {
            ListOrder::OldestFirst => self.latest.as_ref().map(Cursor::time),
            _ => self.paused.as_ref().and_then(|paused| paused.first_latest),
        };
        let (previous, started_at) = (self.previous.clone(), self.started_at);
        let cursor = self.end(job, summary);
        if !summary.is_unsure {
            job.state.cursor = cursor.map(|cursor| cursor.after_slow_read(previous.as_ref(), started_at));
            job.state.shortfall =
                (summary.unread > 0).then_some(Shortfall { items: summary.unread, changed_after });
        }
    }

    /// Takes account of one item: its time of change, and which fields it has.
    pub fn note(&mut self, item: &Json, now: Moment) {
        self.count += 1;
        let has = |field: &Path| match field.is_many() {
            true => field.all(item).is_some_and(|values| values.iter().any(|value| !value.is_null())),
            false => field.value(item).is_some(),
        };
        self.unseen.retain(|field| !has(field));
        if let Some(since) = &self.endpoint.since {
            let cursor = since
                .field
                .value(item)
                .and_then(|value| Cursor::at(&value, self.locale, now.after(since.overlap)));
            let time = cursor.as_ref().map(Cursor::time);
            (self.order, self.last_time) = (self.order.with(self.last_time, time), time);
            if let Some(shortfall) = &mut self.shortfall
                && time > shortfall.changed_after
            {
                shortfall.items = shortfall.items.saturating_sub(1);
            }
            // Of two with one time, the first is kept.
            self.latest = Cursor::later(cursor, self.latest.take());
        }
    }

    /// Ends the read, and returns where the next one starts. Call it once all that this one brought is stored.
    pub fn end(self, job: &mut Job, summary: &ReadSummary) -> Option<Cursor> {
        if let Some(since) = self.endpoint.since.as_ref().filter(|_| self.count > 0 && self.latest.is_none())
        {
            job.warn(format!(
                "no item had a time in `{}` that has passed, so the next read starts where this one did",
                since.field
            ));
        }
        for field in self.unseen.iter().filter(|_| self.count > 0) {
            job.warn(format!("no item that was read had the field `{field}`. Check its spelling"));
        }
        if summary.is_unsure {
            job.warn("nothing shows that the read's last page was the last, so the next starts where this one did. Give the flow total".into());
            return self.previous;
        }
        job.state.shortfall.take_if(|_| self.shortfall.is_some());
        // The cursor stores the read's duration in whole seconds. For a paused read it is rounded up, since rows
        // may well have changed in that last part of a second.
        let rounding = Duration::from_secs(self.paused.is_some().into());
        let taken = Duration::from_secs_f64(job.now().seconds_since(self.started_at)) + rounding;
        let from = self.previous.clone().filter(|_| !self.is_complete);
        let cursor = Cursor::later(from, self.latest.map(|latest| latest.after_reading_for(taken)))?;
        Some(cursor.before_open_transaction(summary.open_since, self.previous.as_ref()))
    }
}
