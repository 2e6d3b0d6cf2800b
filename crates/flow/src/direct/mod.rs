//! A direct flow, which copies items from one system to another without making records of them. `produce` fills its
//! durable queue from the source, and `consume` empties the queue into the destination.

mod consume;
mod preflight;
mod produce;
mod reverse;
mod set_aside;

use std::collections::HashMap;

use crosstie_connect::{Connector, Needs};
use crosstie_engine::flow::{ItemDecision, Memo, MessageState, PreparedWrite, WriteAction, is_set_aside};
use crosstie_hub::{FlowChanges, FlowStore, SourceState};
use crosstie_model::{
    Formula, Locale, Text,
    flow::{DirectFlow, Endpoint},
};
use reverse::ReverseFlow;

use crate::{
    destination::Destination,
    job::{Job, MESSAGES_PER_PAGE, RunKind, RunResult},
    runner::OpenConnector,
};

/// How often one run tries to settle the creates that it has itself left in doubt.
const SETTLE_ROUNDS: usize = 3;

pub(crate) struct DirectFlowRun<'f> {
    flow: &'f DirectFlow,
    /// The connector of the source. None if this run does not poll it.
    origin: Option<Box<dyn Connector>>,
    destination: Destination<'f>,
    reverse_flows: Vec<ReverseFlow>,
    /// How the source writes its times.
    locale: Locale,
    /// Messages with a sequence up to this one were queued by earlier runs.
    last_earlier_sequence: i64,
    /// How often each item's row has changed in the destination between being read and being written.
    row_changes: HashMap<Text, usize>,
}

impl<'f> DirectFlowRun<'f> {
    pub fn open(job: &Job, flow: &'f DirectFlow, open: &mut OpenConnector) -> RunResult<Self> {
        let mut origin = None;
        if job.sync.kind != RunKind::Backlog && flow.from.capabilities().is_readable {
            origin = Some(open_origin(&job.store, flow, open)?);
        }
        let mapped = flow.map.iter().flatten().map(|(field, _)| field.root());
        let added = flow.added_fields().filter(|name| {
            flow.cross_references
                .iter()
                .any(|one| one.destination_id_field.as_ref() == Some(name) && !one.source_field.is_many())
        });
        let written = flow.to.fields_written(mapped.chain(added.map(String::as_str)));
        let locale = locale_of(&job.store, flow, &flow.to);
        let connector =
            open(&job.store, &flow.to, Needs { written: Some(written), locale, ..Needs::default() })?;
        origin.iter().chain([&connector]).try_for_each(|connector| connector.check())?;
        let destination = Destination {
            endpoint: &flow.to,
            connector,
            is_mirror: false,
            defaults: flow.to.on_create.clone(),
        };
        Ok(Self {
            flow,
            origin,
            destination,
            reverse_flows: ReverseFlow::open_all(job, flow, open)?,
            locale: locale_of(&job.store, flow, &flow.from),
            last_earlier_sequence: job.state.last_sequence,
            row_changes: HashMap::new(),
        })
    }

    /// Recovers from an earlier run that died, and reads the source. If the read fails, what is already queued is
    /// still sent.
    pub fn start(&mut self, job: &mut Job) -> RunResult {
        job.for_each_page(MessageState::Sending, MESSAGES_PER_PAGE, |job, messages| {
            let mut changes = FlowChanges::default();
            for mut message in messages {
                message.doubt_interrupted_create(job.now());
                changes.keep(message);
            }
            job.commit(changes)
        })?;
        // Updates that are still noted as in flight were sent by a run that was killed, and may yet land.
        job.state.late_writes.end(true, job.now());
        self.take_webhooks(job)?;
        self.poll(job)?;
        job.state.late_writes.take_due(job.now());
        if job.sync.kind != RunKind::Backlog || !self.flow.from.capabilities().is_readable {
            self.decide_again(job, MessageState::Failed)?;
        }
        Ok(())
    }

    /// Sends all that can go now, and returns whether that may have released other items.
    pub fn advance(&mut self, job: &mut Job) -> RunResult<bool> {
        let before = job.run.counts;
        if self.waits_for_destination(job)? {
            return Ok(false);
        }
        self.decide_again(job, MessageState::Deferred)?;
        for _ in 0..SETTLE_ROUNDS {
            if job.has_new_doubts {
                self.destination.settle_doubts(job, &|_| None, &mut |job, changes, create, answer| {
                    self.record_other_ids(job, changes, &create.item, answer)
                })?;
            }
            self.consume(job)?;
        }
        // Otherwise each later call would try the same doubts again, and the run might never end.
        job.has_new_doubts = false;
        Ok(job.run.counts != before)
    }

    /// Defers the whole queue while the destination is paused or loading as a source of any domain. Returns whether
    /// it is.
    fn waits_for_destination(&self, job: &mut Job) -> RunResult<bool> {
        let (store, to) = (job.store.clone(), &self.flow.to.connection.name);
        for domain in store.model().domains.iter().filter(|domain| domain.source_named(to).is_some()) {
            if store.repo().intake(&domain.name, to).state()? == SourceState::Active {
                continue;
            }
            let reason = format!("it waits for {to} to be active as a source of {}", domain.name);
            job.for_each_page(MessageState::Queued, MESSAGES_PER_PAGE, |job, messages| {
                let mut changes = FlowChanges::default();
                let keys: Vec<_> = messages.iter().map(|message| message.key.clone()).collect();
                for (mut message, memo) in messages.into_iter().zip(job.store.memos(&keys)?) {
                    // An earlier run may have written this item and died before storing that, so its memo may no
                    // longer say what the destination holds.
                    let doubted = memo.filter(|_| message.sequence <= self.last_earlier_sequence);
                    changes
                        .memos
                        .extend(doubted.map(|memo| (message.key.clone(), Memo { digest: None, ..memo })));
                    message.enter(MessageState::Deferred, Some(&reason));
                    changes.keep(message);
                }
                job.commit(changes)
            })?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Decides again about the messages in this state, since their cross-references may have changed.
    fn decide_again(&self, job: &mut Job, state: MessageState) -> RunResult {
        job.for_each_page(state, MESSAGES_PER_PAGE, |job, messages| {
            let counterparts =
                job.store.counterparts(self.flow, messages.iter().map(|message| &message.item))?;
            let mut changes = FlowChanges::default();
            for mut message in messages.into_iter().filter(|message| !is_set_aside(message)) {
                if state == MessageState::Deferred && job.state.late_writes.is_overtaken(&message.key) {
                    continue;
                }
                let before = (message.state, message.reason.clone());
                let counterpart = |index, id: &str| counterparts.get(index, id);
                match job.state.child_writes.decide_item(
                    self.flow,
                    (&message.key, &message.item),
                    &counterpart,
                ) {
                    ItemDecision::Discard => {
                        job.run.counts.discarded += 1;
                        changes.remove(&message.key);
                        continue;
                    }
                    ItemDecision::Defer(reason) => message.enter(MessageState::Deferred, Some(&reason)),
                    // The item was too large to store, so the reason that it has is the true one.
                    ItemDecision::Fail(_) if message.item.is_null() => {}
                    ItemDecision::Fail(reason) => message.enter(MessageState::Failed, Some(&reason)),
                    ItemDecision::Send(_) => message.enter(MessageState::Queued, None),
                }
                if (state, message.state) == (MessageState::Failed, MessageState::Queued) {
                    // It goes behind the new items, so that items which always fail hold nothing up.
                    message.sequence = job.state.next_sequence();
                    self.destination.connector.expect_refusals(1);
                }
                if (message.state, &message.reason) != (before.0, &before.1) {
                    changes.keep(message);
                }
            }
            job.commit(changes)
        })
    }

    /// Whether this very payload was the last one written to this very row.
    fn is_unchanged(&self, job: &Job, prepared: &PreparedWrite, memo: Option<&Memo>) -> bool {
        // A restored hub does not know what it sent after its backup, and an update is safe to send again.
        let is_outdated =
            job.sync.options.force || job.is_recovering && matches!(prepared.action, WriteAction::Update(_));
        let Some(memo) = memo.filter(|memo| memo.digest == Some(prepared.digest) && !is_outdated) else {
            return false;
        };
        match &prepared.action {
            _ if self.flow.subject().is_none() => true,
            WriteAction::Update(id) => memo.id == *id,
            WriteAction::Create | WriteAction::Delete(_) => false,
        }
    }
}

fn open_origin(
    store: &FlowStore,
    flow: &DirectFlow,
    open: &mut OpenConnector,
) -> RunResult<Box<dyn Connector>> {
    let (mut from, locale) = (flow.from.clone(), locale_of(store, flow, &flow.from));
    // Where the flow names no `id`, the subject's ID tells a table's rows apart. Rows may share that ID only if the
    // flow also stores another cross-reference, as two shipments of one order do.
    let subject =
        flow.subject().filter(|_| !from.has_explicit_id && from.capabilities().refuses_repeated_ids);
    let has_more_ids = flow.creates().is_none()
        && flow.cross_references.iter().skip(1).any(|other| other.created_by_this_flow);
    let one_row_per_id = from.capabilities().refuses_repeated_ids && (from.has_explicit_id || !has_more_ids);
    if let Some(subject) = subject {
        from.id = subject.source_field.clone();
    }
    // A table is asked only for the columns that the flow names, where that is safe. It is not without a subject,
    // since an item's key may then be a digest of all its fields, nor if a call's URL or body names another field.
    let read = fields_read(flow);
    let mut holes = flow.to.holes().into_iter();
    let names_every_field = flow.map.is_some()
        && flow.subject().is_some()
        && !from.reads_any_field(flow.formulas())
        && !flow.names_parent()
        && holes.all(|hole| {
            ["id", "key", "payload"].contains(&hole.root()) || read.iter().any(|name| name == hole.root())
        });
    Ok(open(
        store,
        &from,
        Needs { read: Some(read), names_every_field, one_row_per_id, locale, ..Needs::default() },
    )?)
}

/// How the endpoint's connection spells its values, as a source of the subject's domain.
fn locale_of(store: &FlowStore, flow: &DirectFlow, endpoint: &Endpoint) -> Locale {
    let domain = flow.subject().and_then(|subject| store.model().domain_named(&subject.domain));
    let source = domain.and_then(|domain| domain.source_named(&endpoint.connection.name));
    source.map(|source| source.locale.clone()).unwrap_or_default()
}

/// The fields that the flow takes from the source's items, as opposed to those that it adds to them.
fn fields_read(flow: &DirectFlow) -> Vec<String> {
    let is_added = |name: &&str| {
        flow.cross_references.iter().any(|one| one.destination_id_field.as_deref() == Some(name))
    };
    let ids = flow.cross_references.iter().map(|reference| reference.source_field.root());
    let own = flow.from.has_explicit_id.then(|| flow.from.id.root());
    flow.from.fields_read(
        ids.chain(own).chain(flow.formulas().flat_map(Formula::variables).filter(|name| !is_added(name))),
    )
}
