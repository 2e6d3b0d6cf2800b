//! The HTTP connector.
//!
//! `template` fills in a call, `client` sends and retries it, and `transport` is the wire. `read`, `paging`,
//! `bookmark`, `look_up`, `write` and `batch` decide which calls are made. `ending`, `truncation`, `presence`
//! and `answer` decide what the answers prove. `children` adds child rows to all of this.

mod answer;
mod auth;
mod batch;
mod bookmark;
mod children;
mod circuit_breaker;
mod client;
mod ending;
pub(crate) mod hub_client;
mod link;
mod look_up;
mod paging;
mod presence;
mod reactivation;
mod read;
mod template;
mod transport;
mod truncation;
pub(crate) mod webhook;
mod write;

use std::{
    ops::ControlFlow,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

pub(crate) use client::Client;
use crosstie_model::{
    Locale, Text,
    flow::{Endpoint, HttpEndpoint, Path},
};
use serde_json::Value as Json;
pub(crate) use template::percent_encoded;

use self::{
    children::ChildSet, circuit_breaker::CircuitBreaker, look_up::KeyList, presence::KnownRecords,
    template::Values,
};
use crate::{Change, Connector, Fault, Needs, ReadSummary, Row, Write, Written, locked};

pub(crate) struct HttpConnector {
    client: Arc<Client>,
    endpoint: Endpoint,
    calls: HttpEndpoint,
    locale: Locale,
    /// Its webhook, if it has one, is sent rather than taken in.
    only_writes: bool,
    listed: Mutex<Option<KeyList>>,
    known_records: Mutex<KnownRecords>,
    circuit_breaker: Arc<Mutex<CircuitBreaker>>,
    children: Vec<ChildSet>,
}

impl HttpConnector {
    pub fn new(client: Arc<Client>, endpoint: &Endpoint, calls: &HttpEndpoint, needs: &Needs) -> Self {
        let (listed, known_records, circuit_breaker) = Default::default();
        Self {
            children: ChildSet::all_of(&client, endpoint, needs, &circuit_breaker),
            locale: needs.locale.clone(),
            client,
            endpoint: endpoint.clone(),
            calls: calls.clone(),
            only_writes: needs.read.is_none(),
            listed,
            known_records,
            circuit_breaker,
        }
    }

    /// Makes one call for each job, unless the system turns out to be down.
    fn each<T: Sync, U: Send + Sync>(
        &self,
        jobs: &[T],
        call: impl Fn(&T) -> Result<U, Fault> + Sync,
    ) -> Vec<Result<U, Fault>> {
        self.in_parallel(jobs, |job| self.unless_down(|| call(job)))
    }

    /// Runs the jobs, up to `concurrency` at once. After a fault that stops the flow, the remaining jobs fail
    /// with it.
    fn in_parallel<T: Sync, U: Send + Sync>(
        &self,
        jobs: &[T],
        call: impl Fn(&T) -> Result<U, Fault> + Sync,
    ) -> Vec<Result<U, Fault>> {
        let (next, stop) = (AtomicUsize::new(0), OnceLock::new());
        let results: Vec<_> = jobs.iter().map(|_| OnceLock::new()).collect();
        let work = || {
            while let index = next.fetch_add(1, Ordering::Relaxed)
                && index < jobs.len()
            {
                results[index].get_or_init(|| match stop.get() {
                    Some(fault) => Err(Fault::clone(fault)),
                    None => call(&jobs[index]).inspect_err(|fault| {
                        fault.stops_the_flow().then(|| stop.set(fault.clone()));
                    }),
                });
            }
        };
        thread::scope(|scope| {
            (1..self.client.settings.concurrency.min(jobs.len())).for_each(|_| drop(scope.spawn(work)));
            work();
        });
        results.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    fn unless_down<U>(&self, call: impl FnOnce() -> Result<U, Fault>) -> Result<U, Fault> {
        locked(&self.circuit_breaker).check()?;
        call().inspect_err(|fault| locked(&self.circuit_breaker).note_fault(fault))
    }

    fn unwrapped(&self, record: Json) -> Json {
        unwrapped(&self.endpoint, self.calls.envelope.as_deref(), record)
    }

    /// What the holes of a call about this write are filled with.
    fn values<'v>(
        &'v self,
        write: Option<&'v Write>,
        named: &'v [(&'v str, Option<&'v Json>)],
    ) -> Values<'v> {
        Values { write, named, id_parts: &self.endpoint.id_parts }
    }
}

/// Moves the fields within an envelope up to the top of the record, and adds the ID of a key of several parts.
fn unwrapped(endpoint: &Endpoint, envelope: Option<&str>, mut record: Json) -> Json {
    if let (Some(envelope), Json::Object(members)) = (envelope, &mut record)
        && members.get(envelope).is_some_and(Json::is_object)
        && let Some(Json::Object(inner)) = members.shift_remove(envelope)
    {
        members.extend(inner);
    }
    endpoint.add_id(&mut record);
    record
}

impl Connector for HttpConnector {
    fn check(&self) -> Result<(), Fault> {
        let sent = self.calls.webhook.iter().filter(|_| self.only_writes);
        sent.into_iter().try_for_each(|webhook| webhook::key(webhook, &self.client.secrets).map(drop))?;
        let of_children =
            self.endpoint.children.iter().filter_map(|rows| rows.http()).flat_map(|http| http.calls.calls());
        let mut variables = self.calls.calls().chain(of_children).flat_map(|call| call.url.variables());
        variables.try_for_each(|name| self.client.secrets.variable(name).map(drop))
    }

    fn max_writes_at_once(&self) -> usize {
        let batches = [&self.calls.create, &self.calls.update]
            .into_iter()
            .filter_map(|call| call.as_ref()?.batch.as_ref());
        self.client.settings.concurrency * batches.map(|batch| batch.size).max().unwrap_or(1)
    }

    fn proves_deletes(&self) -> bool {
        false
    }

    fn reads_one_snapshot(&self) -> bool {
        self.calls.read.as_ref().is_none_or(|read| read.page.is_none())
    }

    fn id_parts(&self) -> &[Path] {
        &self.endpoint.id_parts
    }

    fn id_after(&self, update: &Write) -> Option<Text> {
        let Change::Update(id) = &update.change else { return None };
        // A flow that only writes may send an `id` of its own in every payload, which the server ignores.
        let may_be_ignored = self.only_writes && self.endpoint.id_parts.is_empty();
        self.endpoint.id_after(id, &update.payload).filter(|_| !may_be_ignored)
    }

    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.read_all(since, take)
    }

    fn resume(
        &self,
        next_page: &Json,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.read_rest(next_page, take)
    }

    fn abandoned_calls(&self) -> u64 {
        self.client.abandoned_calls.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn expect_refusals(&self, count: usize) {
        locked(&self.circuit_breaker).expected += count;
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        self.each(creates, |create| self.look_up(create))
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        let lists = self.child_lists();
        self.each(writes, |write| {
            let mut row = self.reread(write)?;
            row.iter_mut().try_for_each(|row| self.add_children(&mut row.fields, &lists))?;
            Ok(row)
        })
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        let results = if self.children.is_empty() {
            self.write_or_reactivate_first(writes)
        } else {
            self.write_with_children(writes)
        };
        if writes.iter().any(|write| write.id().is_none()) {
            locked(&self.known_records).forget_live_ids();
        }
        let has_deletes = writes.iter().any(|write| matches!(write.change, Change::Delete(_)));
        if has_deletes
            || results.iter().any(|result| {
                result.as_ref().map_or_else(
                    |fault| matches!(fault, Fault::Unanswered(..)),
                    |written| written.id.is_none(),
                )
            })
        {
            // Forget the cached list of keys. It is from before these writes, so it cannot show whether they
            // were made.
            *locked(&self.listed) = None;
        }
        results
    }
}
