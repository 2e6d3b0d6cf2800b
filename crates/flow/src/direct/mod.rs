//! A direct flow: `produce` fills its durable queue from the source, and `consume` empties it into the destination.

mod consume;
mod look_first;
mod opposite;
mod produce;
mod set_aside;

use std::collections::HashMap;

use crosstie_connect::{Connector, Needs};
use crosstie_engine::flow::{Action, Judgement, Memo, MessageState, Parcel, is_set_aside, judge};
use crosstie_hub::{Entries, FlowBook, SourceState};
use crosstie_model::{
    Formula, Locale, Text,
    flow::{DirectFlow, Endpoint},
};
use opposite::Opposite;

use crate::{
    courier::{Courier, keep_in_doubt},
    job::{Halting, Job, Purpose, STRIDE},
    runner::Open,
};

/// How often one run looks into the creates that it has itself left in doubt.
const ROUNDS: usize = 3;

pub(crate) struct Direct<'f> {
    flow: &'f DirectFlow,
    origin: Option<Box<dyn Connector>>,
    courier: Courier<'f>,
    opposites: Vec<Opposite>,
    /// The source's.
    locale: Locale,
    /// Messages up to this place are from earlier runs.
    last_inherited: i64,
    /// How often each item's record changed between its read and its write.
    clashes: HashMap<Text, usize>,
}

impl<'f> Direct<'f> {
    pub fn open(job: &Job, flow: &'f DirectFlow, open: &mut Open) -> Halting<Self> {
        let mut origin = None;
        if job.round.purpose != Purpose::CatchingUp && flow.from.capabilities().is_readable {
            origin = Some(open_origin(&job.book, flow, open)?);
        }
        let mapped = flow.map.iter().flatten().map(|(field, _)| field.root());
        let added = flow.added_fields().filter(|name| {
            flow.cross_references
                .iter()
                .any(|one| one.destination_id_field.as_ref() == Some(name) && !one.source_field.is_many())
        });
        let written = flow.to.fields_written(mapped.chain(added.map(String::as_str)));
        let locale = locale_of(&job.book, flow, &flow.to);
        let connector =
            open(&job.book, &flow.to, Needs { written: Some(written), locale, ..Needs::default() })?;
        origin.iter().chain([&connector]).try_for_each(|connector| connector.check())?;
        let courier = Courier { endpoint: &flow.to, connector, defaults: Vec::new() };
        Ok(Self {
            flow,
            origin,
            courier,
            opposites: Opposite::open_all(job, flow, open)?,
            locale: locale_of(&job.book, flow, &flow.from),
            last_inherited: job.state.places,
            clashes: HashMap::new(),
        })
    }

    /// Reads the source. What has been queued goes out even if that fails.
    pub fn start(&mut self, job: &mut Job) -> Halting {
        job.walk(MessageState::Sending, STRIDE, |job, messages| {
            let mut entries = Entries::default();
            for mut message in messages {
                message.doubt.iter_mut().for_each(|doubt| doubt.since = job.now());
                keep_in_doubt(&mut message, "has not been looked into");
                entries.keep(message);
            }
            job.commit(entries)
        })?;
        // Any that are in flight still are those of a run that was killed.
        job.state.late_writes.end(true, job.now());
        self.take_webhooks(job)?;
        self.poll(job)?;
        job.state.late_writes.take_due(job.now());
        if job.round.purpose != Purpose::CatchingUp || !self.flow.from.capabilities().is_readable {
            self.judge_again(job, MessageState::Failed)?;
        }
        Ok(())
    }

    /// Sends all that can go now, and says whether that may have released anything.
    pub fn advance(&mut self, job: &mut Job) -> Halting<bool> {
        let before = job.run.counts;
        if self.waits_for_destination(job)? {
            return Ok(false);
        }
        self.judge_again(job, MessageState::Deferred)?;
        for _ in 0..ROUNDS {
            if job.has_new_doubts {
                self.courier.settle_doubts(job, &|_| None, &mut |job, entries, create, answer| {
                    self.pair_others(job, entries, &create.item, answer)
                })?;
            }
            self.consume(job)?;
        }
        // A later pass must not start the rounds over.
        job.has_new_doubts = false;
        Ok(job.run.counts != before)
    }

    /// Defers the queue while the destination is paused or loading, as a source of any domain.
    fn waits_for_destination(&self, job: &mut Job) -> Halting<bool> {
        let (book, to) = (job.book.clone(), &self.flow.to.connection.name);
        for domain in book.model().domains.iter().filter(|domain| domain.source_named(to).is_some()) {
            if book.repo().source_state(&domain.name, to)? == SourceState::Active {
                continue;
            }
            let reason = format!("it waits for {to} to be active as a source of {}", domain.name);
            job.walk(MessageState::Queued, STRIDE, |job, messages| {
                let mut entries = Entries::default();
                let keys: Vec<_> = messages.iter().map(|message| message.key.clone()).collect();
                for (mut message, memo) in messages.into_iter().zip(job.book.memos(&keys)?) {
                    // An earlier run may have written it, and not lived to say so.
                    let doubted = memo.filter(|_| message.place <= self.last_inherited);
                    entries
                        .memos
                        .extend(doubted.map(|memo| (message.key.clone(), Memo { digest: None, ..memo })));
                    message.enter(MessageState::Deferred, Some(&reason));
                    entries.keep(message);
                }
                job.commit(entries)
            })?;
            return Ok(true);
        }
        Ok(false)
    }

    fn judge_again(&self, job: &mut Job, state: MessageState) -> Halting {
        job.walk(state, STRIDE, |job, messages| {
            let counterparts =
                job.book.counterparts(self.flow, messages.iter().map(|message| &message.item))?;
            let mut entries = Entries::default();
            for mut message in messages.into_iter().filter(|message| !is_set_aside(message)) {
                if state == MessageState::Deferred && job.state.late_writes.is_overtaken(&message.key) {
                    continue;
                }
                let before = (message.state, message.reason.clone());
                match judge(self.flow, &message.item, &|place, id| counterparts.get(place, id)) {
                    Judgement::Discard => {
                        job.run.counts.discarded += 1;
                        entries.remove(&message.key);
                        continue;
                    }
                    Judgement::Defer(reason) => message.enter(MessageState::Deferred, Some(&reason)),
                    // Only its reason was kept.
                    Judgement::Fail(_) if message.item.is_null() => {}
                    Judgement::Fail(reason) => message.enter(MessageState::Failed, Some(&reason)),
                    Judgement::Send(_) => message.enter(MessageState::Queued, None),
                }
                if (state, message.state) == (MessageState::Failed, MessageState::Queued) {
                    // Behind the new items, so that those which always fail hold nothing up.
                    message.place = job.state.next_place();
                    self.courier.connector.expect_refusals(1);
                }
                if (message.state, &message.reason) != (before.0, &before.1) {
                    entries.keep(message);
                }
            }
            job.commit(entries)
        })
    }

    /// Whether the destination already has this very payload, in this very record.
    fn is_unchanged(&self, job: &Job, parcel: &Parcel, memo: Option<&Memo>) -> bool {
        // A restored hub does not know what it sent after its backup, and an update is safe to send again.
        let is_outdated =
            job.round.options.force || job.is_recovering && matches!(parcel.action, Action::Update(_));
        let Some(memo) = memo.filter(|memo| memo.digest == Some(parcel.digest) && !is_outdated) else {
            return false;
        };
        match &parcel.action {
            _ if self.flow.subject().is_none() => true,
            Action::Update(id) => memo.id == *id,
            Action::Create | Action::Delete(_) => false,
        }
    }
}

fn open_origin(book: &FlowBook, flow: &DirectFlow, open: &mut Open) -> Halting<Box<dyn Connector>> {
    let (mut from, locale) = (flow.from.clone(), locale_of(book, flow, &flow.from));
    // Where the flow names no `id`, the subject's ID tells rows apart, unless another stored ID helps it to.
    let subject =
        flow.subject().filter(|_| !from.has_explicit_id && from.capabilities().refuses_repeated_ids);
    let has_more_ids = flow.creates().is_none()
        && flow.cross_references.iter().skip(1).any(|other| other.created_by_this_flow);
    let one_row_per_id = from.capabilities().refuses_repeated_ids && (from.has_explicit_id || !has_more_ids);
    if let Some(subject) = subject {
        from.id = subject.source_field.clone();
    }
    // Without a subject an item may be known by all that it holds, and a call may name any of its fields.
    let formulas = flow.map.iter().flatten().map(|(_, formula)| formula).chain(&flow.when);
    let read = fields_read(flow);
    let mut holes = flow.to.holes().into_iter();
    let names_every_field = flow.map.is_some()
        && flow.subject().is_some()
        && !from.reads_any_field(formulas)
        && holes.all(|hole| {
            ["id", "key", "payload"].contains(&hole.root()) || read.iter().any(|name| name == hole.root())
        });
    Ok(open(
        book,
        &from,
        Needs { read: Some(read), names_every_field, one_row_per_id, locale, ..Needs::default() },
    )?)
}

/// That of the endpoint's connection, as a source of the subject's domain.
fn locale_of(book: &FlowBook, flow: &DirectFlow, endpoint: &Endpoint) -> Locale {
    let domain = flow.subject().and_then(|subject| book.model().domain_named(&subject.domain));
    let source = domain.and_then(|domain| domain.source_named(&endpoint.connection.name));
    source.map(|source| source.locale.clone()).unwrap_or_default()
}

/// The fields that the flow takes from the source's items, as opposed to those that it adds to them.
fn fields_read(flow: &DirectFlow) -> Vec<String> {
    let formulas = flow.map.iter().flatten().map(|(_, formula)| formula).chain(&flow.when);
    let is_added = |name: &&str| {
        flow.cross_references.iter().any(|one| one.destination_id_field.as_deref() == Some(name))
    };
    let ids = flow.cross_references.iter().map(|reference| reference.source_field.root());
    let own = flow.from.has_explicit_id.then(|| flow.from.id.root());
    flow.from.fields_read(
        ids.chain(own).chain(formulas.flat_map(Formula::variables).filter(|name| !is_added(name))),
    )
}
