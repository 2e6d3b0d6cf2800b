//! Follows what a request or a reference waits for, down to the root cause.

use std::collections::HashSet;

use crosstie_engine::{
    AwaitedTarget, EntityKey, Facts, Hold, Life, Need, Probe, Queue, Record, SourceState, Space,
};
use crosstie_model::{DomainId, EntryId, Model, RecordId, Reference, Source, SourceId};

use crate::{
    Channel, Page, Paging, Records, Result,
    access::{MASK, Masker},
    error::quoted,
    paging::page_of_records,
    query::destination_statuses,
    storage::{RepoTransaction, exact_record, survivors},
    view::{PendingReference, WaitChain, WaitReason, WaitingRequest},
};

/// How far a chain is followed for each item of a list, and for one alone.
const DEPTH_IN_A_LIST: usize = 5;
const DEPTH_ALONE: usize = 100;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Blocker {
    /// This record's replica in this destination.
    Replica(RecordId, SourceId),
    /// An entity that has no live record, and its ID as it was spelt.
    Entity(EntityKey, String),
    Entry(EntryId),
}

type Step = (WaitReason, Option<Blocker>);

struct ChainTracer<'t, 's> {
    tx: &'t mut RepoTransaction<'s>,
    model: &'t Model,
}

impl Channel<'_> {
    /// As [`Self::requests`] lists them, each with what it waits for.
    pub fn requests_with_chains(
        &self,
        state: Option<Queue>,
        paging: &Paging,
    ) -> Result<Page<(WaitingRequest, WaitChain)>> {
        self.repo.check(Need::Read { domain: self.domain })?;
        let Page { items, next } = self.requests(state, paging)?;
        let (mut tx, deployed) = self.repo.read(Need::Read { domain: self.domain })?;
        let to = deployed.source(self.domain, self.source)?.1.id;
        let mut tracer = ChainTracer { tx: &mut tx, model: &deployed.model };
        let trace = |request: WaitingRequest| {
            let held = request.record.parse().ok().filter(|_| request.state == Queue::Held);
            let mut chain = tracer.follow(held.map(|id| Blocker::Replica(id, to)), DEPTH_IN_A_LIST + 1)?;
            chain.obstacles.drain(..chain.obstacles.len().min(1));
            Ok((request, chain))
        };
        Ok(Page { items: items.into_iter().map(trace).collect::<Result<_>>()?, next })
    }

    /// How the record stands with one destination, and then what that waits for.
    pub fn chain(&self, record: &str) -> Result<WaitChain> {
        let (mut tx, deployed) = self.repo.read(Need::Read { domain: self.domain })?;
        let (domain, source) = deployed.source(self.domain, self.source)?;
        let start = Blocker::Replica(exact_record(&mut tx, domain, record)?.id, source.id);
        ChainTracer { tx: &mut tx, model: &deployed.model }.follow(Some(start), DEPTH_ALONE)
    }
}

impl Records<'_> {
    /// Those that wait for the same entity stand together.
    pub fn pending_references(&self, paging: &Paging) -> Result<Page<PendingReference>> {
        let (mut tx, deployed) = self.repo.read(Need::Read { domain: self.domain })?;
        let masker @ Masker { model, domain, .. } =
            self.repo.masker(&deployed.model, deployed.domain(self.domain)?);
        let (term, after) = self.pending_cursor(&mut tx, masker, paging)?;
        let rows =
            tx.lookups_after(Probe { key: Space::Pending.key(domain.id, term), after }, paging.wanted()?)?;
        let ids = Vec::from_iter(rows.iter().take(paging.wanted()? - 1).map(|&(_, item)| RecordId(item)));
        let records = page_of_records(&mut tx, &ids)?;
        let has_more = records.len() < rows.len();
        let found = rows.iter().zip(records).filter_map(|(&(term, _), record)| Some((term, record?)));
        let Page { items: found, next } = Page::of(found.collect(), has_more, |(term, record)| {
            format!(
                "{}.{}",
                record.id,
                record.awaited(model, domain).iter().position(|one| one.term == *term).unwrap_or(0)
            )
        });
        let (mut tracer, mut items) = (ChainTracer { tx: &mut tx, model }, Vec::new());
        for (term, record) in &found {
            let Some(awaited) = record.awaited(model, domain).into_iter().find(|one| one.term == *term)
            else {
                continue;
            };
            let (id, chain) = match masker.hides(awaited.field) {
                true => (MASK.into(), WaitChain::of("What it refers to is masked.".into())),
                false => (awaited.id.to_string(), tracer.follow_reference(&awaited)?),
            };
            items.push(PendingReference {
                record: record.id.to_string(),
                field: awaited.field.name.to_string(),
                id,
                chain,
            });
        }
        Ok(Page { items, next })
    }

    /// The place in the index of pending references that a cursor stands for. The cursor names a record and one of its
    /// references, and not the index's own key, which is a hash of an ID that may be masked. If that reference has
    /// resolved since, the list starts again.
    fn pending_cursor(
        &self,
        tx: &mut RepoTransaction<'_>,
        masker: Masker,
        paging: &Paging,
    ) -> Result<(i64, i64)> {
        let parts = |cursor: &str| {
            let (record, number) = cursor.split_once('.')?;
            record
                .parse::<RecordId>()
                .ok()
                .filter(|id| id.domain() == masker.domain.id)
                .zip(number.parse::<usize>().ok())
        };
        let cursor = paging.after(|cursor: &String| parts(cursor).is_some())?;
        let Some((id, number)) = cursor.as_deref().and_then(parts) else { return Ok((i64::MIN, 0)) };
        let record = tx.records(&[id])?.pop().flatten();
        let term =
            record.and_then(|record| Some(record.awaited(masker.model, masker.domain).get(number)?.term));
        Ok(term.map_or((i64::MIN, 0), |term| (term, id.0)))
    }
}

impl WaitChain {
    fn of(root_cause: String) -> Self {
        Self { obstacles: vec![root(root_cause).0], is_whole: true }
    }
}

fn root(message: String) -> Step {
    (WaitReason { message, request: None }, None)
}

impl<'t> ChainTracer<'t, '_> {
    fn follow(&mut self, mut next: Option<Blocker>, depth: usize) -> Result<WaitChain> {
        let (mut obstacles, mut seen) = (Vec::new(), HashSet::new());
        while let Some(blocker) = next.take_if(|_| obstacles.len() < depth) {
            let domain = match &blocker {
                Blocker::Replica(record, _) => record.domain(),
                Blocker::Entity(key, _) => key.domain,
                Blocker::Entry(entry) => entry.domain(),
            };
            let (obstacle, beyond) = match (self.masker_for(domain), &blocker) {
                _ if !seen.insert(blocker.clone()) => root("These wait for each other, in a circle.".into()),
                (None, _) => root("That is in a domain that this token does not read.".into()),
                (Some(masker), Blocker::Replica(record, to)) => self.replica(masker, *record, *to)?,
                (Some(masker), Blocker::Entity(key, id)) => self.entity(masker, key, id)?,
                (Some(masker), Blocker::Entry(entry)) => self.entry(masker, *entry)?,
            };
            obstacles.push(obstacle);
            next = beyond;
        }
        Ok(WaitChain { obstacles, is_whole: next.is_none() })
    }

    fn follow_reference(&mut self, awaited: &AwaitedTarget) -> Result<WaitChain> {
        let (to, id) = (&awaited.kind.to, quoted(awaited.id));
        match (&awaited.entity, awaited.kind.target) {
            (Some(key), _) => self.follow(Some(Blocker::Entity(key.clone(), id)), DEPTH_IN_A_LIST),
            (None, Some(_)) => {
                Ok(WaitChain::of(format!("`{id}` names no live record of {to}. Correct it at its source.")))
            }
            (None, None) => Ok(WaitChain::of(format!("The model has no domain `{to}` yet."))),
        }
    }

    fn masker_for(&self, domain: DomainId) -> Option<Masker<'t>> {
        let domain = self.model.domain(domain).filter(|domain| self.tx.repo().may_read(domain))?;
        Some(self.tx.repo().masker(self.model, domain))
    }

    fn replica(&mut self, masker: Masker, id: RecordId, to: SourceId) -> Result<Step> {
        let (name, domain) = (self.model.source_name(to), &masker.domain.name);
        let Some(record) = self.tx.records(&[id])?.pop().flatten() else {
            return Ok(root(format!("Record {id} is gone.")));
        };
        let Some(source @ Source { channel: Some(_), .. }) = masker.domain.source(to) else {
            return Ok(root(format!(
                "{name} has no channel in {domain}, so it gets no ID for record {id} until it sends its own entity."
            )));
        };
        let replicas = || record.replicas.iter().filter(|replica| replica.source == to);
        let waiting =
            replicas().find(|replica| replica.outbox.hold().is_some()).into_iter().chain(replicas());
        let waiting = waiting
            .filter_map(|replica| Some((replica, WaitingRequest::of_replica(masker, &record, replica)?)))
            .next();
        let state = self.tx.ledger(masker.domain.id)?.source(to).state;
        let Some((replica, request)) = waiting else {
            let statuses =
                destination_statuses(masker, &record, source, state).into_iter().map(|status| status.waiting);
            return Ok(root(format!("Record {id} at {name}: {}", statuses.collect::<Vec<_>>().join(" "))));
        };
        let stopped = (request.state == Queue::Ready && state != SourceState::Active)
            .then(|| format!(" But {name} is {state}, and is handed nothing."));
        let message = format!("Record {id}: {}{}", request.message, stopped.unwrap_or_default());
        let beyond = replica.outbox.hold().and_then(|hold| self.behind(masker, &record, to, hold));
        Ok((WaitReason { message, request: Some(request) }, beyond))
    }

    fn behind(&self, masker: Masker, record: &Record, to: SourceId, hold: &Hold) -> Option<Blocker> {
        match hold {
            Hold::QuarantinedMatch(entry) | Hold::EntityInDoubt(entry) => Some(Blocker::Entry(*entry)),
            Hold::ReferenceUnlinked(field, _) | Hold::ReferenceDeleted(field, _)
                if masker.domain.field(*field).is_none_or(|field| masker.hides(field)) =>
            {
                None
            }
            Hold::ReferenceUnlinked(_, Reference::Record(target))
            | Hold::ReferenceDeleted(_, Reference::Record(target)) => Some(Blocker::Replica(*target, to)),
            Hold::ReferenceUnlinked(field, reference) | Hold::ReferenceDeleted(field, reference) => {
                let mut awaited = record.awaited(self.model, masker.domain).into_iter();
                let awaited = awaited.find(|one| one.field.id == *field && one.reference == reference)?;
                Some(Blocker::Entity(awaited.entity?, quoted(awaited.id)))
            }
            Hold::AwaitingLink | Hold::PossibleEcho(_) | Hold::ConditionFailed(_) | Hold::RequiredBy(_) => {
                None
            }
        }
    }

    fn entity(&mut self, masker: Masker, key: &EntityKey, id: &str) -> Result<Step> {
        if let Some(entry) = self.tx.engine(masker.domain)?.open_entry(key)? {
            return self.entry(masker, entry.id);
        }
        let (keys, source, domain) =
            (std::slice::from_ref(key), self.model.source_name(key.source), &masker.domain.name);
        let link = self.tx.links(keys)?.pop().flatten().map(|link| link.record);
        let is_deleted = self.tx.tombstones(keys)?.pop().flatten().is_some();
        Ok(root(match survivors(self.tx, vec![link])?.pop().flatten() {
            Some(Record { life: Life::Live, id: record, .. }) => {
                format!("`{id}` has just arrived, as record {record}. What waits for it follows shortly.")
            }
            Some(Record { life: Life::EndDated, id: record, .. }) => {
                format!(
                    "`{id}` is record {record}, which is end-dated. Restore that, or correct the reference."
                )
            }
            gone if gone.is_some() || is_deleted => {
                format!("{source}'s `{id}` in {domain} was deleted. Correct the reference.")
            }
            _ if !self.tx.queued(key.domain, key.source, 1)?.is_empty() => {
                let state = self.tx.ledger(key.domain)?.source(key.source).state;
                format!(
                    "`{id}` has not arrived in {domain}. It may be in a queued batch of {source}, which is {state}."
                )
            }
            _ => format!("{source} has not sent `{id}` to {domain}. Have it sent, or correct the reference."),
        }))
    }

    fn entry(&mut self, masker: Masker, id: EntryId) -> Result<Step> {
        let Some(entry) = self.tx.entries(&[id])?.pop().flatten() else {
            return Ok(root(format!("Entry {id} is gone.")));
        };
        let (source, why) = (self.model.source_name(entry.source), masker.message(&entry.problem));
        let entity = entry.identity.as_ref().map_or("entity".into(), |own| format!("`{}`", quoted(&own.id)));
        let message = format!("{source}'s {entity} is in quarantine, as entry {id}. {why}");
        let awaited = entry.problem.awaits.first().filter(|_| !masker.hides_any());
        Ok((
            WaitReason { message, request: None },
            awaited.map(|key| Blocker::Entity(key.clone(), quoted(&key.key))),
        ))
    }
}
