//! What became of batches, and of each entity in them.

use std::ops::Range;

use std::collections::BTreeSet;

use crosstie_engine::{Need, Outcome, Verdict};
use crosstie_model::{BatchId, Domain, Model, TransactionId};
use crosstie_store::{Batch, BatchKind, Part, Transaction};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    Deployed, Error, Page, Paging, Repo, Result,
    paging::Period,
    view::{BatchSummary, BatchView, Lens, ResultView, TransactionView},
};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JournalQuery {
    pub domain: Option<String>,
    pub source: Option<String>,
    /// A transaction's latest outcome; for a batch, the first outcome of any of its entities.
    #[param(inline)]
    pub outcome: Option<Outcome>,
    /// Received at or after this RFC 3339 time.
    pub since: Option<String>,
    /// Received before this one.
    pub until: Option<String>,
}

/// The batches that a query asks for, and that its caller may see.
struct Journal<'j> {
    repo: &'j Repo,
    model: &'j Model,
    query: &'j JournalQuery,
    period: Period,
}

impl<'j> Journal<'j> {
    fn open(repo: &'j Repo, deployed: &'j Deployed, query: &'j JournalQuery) -> Result<Self> {
        query.domain.iter().try_for_each(|domain| deployed.domain(domain).map(drop))?;
        let sources = deployed.model.domains.iter().flat_map(|domain| &domain.sources);
        if let Some(source) = &query.source
            && deployed.model.numbering().source_named(source).is_none()
        {
            return Err(Error::unknown(
                "the model has no source",
                source,
                sources.map(|one| one.name.as_str()).collect::<BTreeSet<_>>().iter().copied(),
            ));
        }
        let period = Period::of(query.since.as_deref(), query.until.as_deref())?;
        Ok(Self { repo, model: &deployed.model, query, period })
    }

    /// Newest first. It is empty once the period is past.
    fn before(&self, tx: &mut Transaction<'_>, id: BatchId, limit: usize) -> Result<Vec<Batch>> {
        let batches = tx.batches_before(id, limit)?;
        let is_past = batches.first().is_some_and(|newest| self.period.starts_after(newest.received_at));
        Ok(if is_past { Vec::new() } else { batches })
    }

    fn lens_on(&self, batch: &Batch) -> Option<Lens<'j>> {
        let (domain, source) = (self.model.domain(batch.domain)?, self.model.source_name(batch.source));
        let is_wanted = matches!(batch.kind, BatchKind::Sent | BatchKind::Cancelled)
            && self.query.domain.as_deref().is_none_or(|wanted| wanted == domain.name.as_str())
            && self.query.source.as_deref().is_none_or(|wanted| wanted == source)
            && self.period.contains(batch.received_at)
            && self.repo.caller.grant.allows(Need::Follow { domain: &domain.name, source });
        is_wanted.then(|| self.repo.lens(self.model, domain))
    }
}

impl Repo {
    pub fn batch(&self, id: &str) -> Result<BatchView> {
        let (mut tx, deployed) = self.reading(Need::Nothing)?;
        let found = self.own_batch(&mut tx, &deployed.model, id.parse().ok())?;
        let (batch, domain) = found.ok_or_else(|| missing("batch", id))?;
        Ok(BatchView::of(self.lens(&deployed.model, domain), &batch, tx.verdicts(batch.id)?))
    }

    /// The first outcomes of a batch of any size, each with its entity's number in the batch, counted from one.
    pub fn batch_results(
        &self,
        id: &str,
        outcome: Option<Outcome>,
        paging: &Paging,
    ) -> Result<(BatchSummary, Page<(u32, ResultView)>)> {
        let (mut tx, deployed) = self.reading(Need::Nothing)?;
        let (batch, domain) =
            self.own_batch(&mut tx, &deployed.model, id.parse().ok())?.ok_or_else(|| missing("batch", id))?;
        let (lens, mut found) = (self.lens(&deployed.model, domain), self.gathering(paging)?);
        let mut seen = paging.after(|_| true)?.unwrap_or(0_u32);
        while found.has_room() && seen < batch.done {
            let part = tx.verdicts_around(TransactionId { batch: batch.id, position: seen })?;
            let rest = part.into_iter().flat_map(|part| part.items.into_iter().zip(part.first.position..));
            let start = seen;
            for (verdict, position) in rest.filter(|&(_, position)| position >= start) {
                seen = position + 1;
                let is_wanted = found.has_room() && outcome.is_none_or(|wanted| wanted == verdict.outcome);
                found.offer(
                    seen,
                    is_wanted.then(|| (seen, ResultView::in_batch(lens, &batch, position, verdict))),
                );
            }
            if seen == start {
                break;
            }
        }
        Ok((BatchSummary::of(lens, &batch), found.into_page()))
    }

    /// A cheap question for those who wait. It fails rather than let them wait for work that is stuck.
    pub fn is_batch_done(&self, id: &str) -> Result<bool> {
        let (mut tx, deployed) = self.reading(Need::Nothing)?;
        let (batch, _) =
            self.own_batch(&mut tx, &deployed.model, id.parse().ok())?.ok_or_else(|| missing("batch", id))?;
        if !batch.is_done() {
            self.hub.check_not_stuck(batch.domain)?;
        }
        Ok(batch.is_done())
    }

    pub fn transaction(&self, name: &str) -> Result<TransactionView> {
        let (mut tx, deployed) = self.reading(Need::Nothing)?;
        let id: TransactionId = name.parse().map_err(|_| missing("transaction", name))?;
        let found = self.own_batch(&mut tx, &deployed.model, Some(id.batch))?;
        let view = found.map(|(_, domain)| transaction_view(&mut tx, self.lens(&deployed.model, domain), id));
        view.transpose()?.flatten().ok_or_else(|| missing("transaction", name))
    }

    /// Newest first, without their results.
    pub fn batches(&self, query: &JournalQuery, paging: &Paging) -> Result<Page<BatchSummary>> {
        let (mut tx, deployed) = self.reading(Need::Nothing)?;
        let (journal, mut found) = (Journal::open(self, &deployed, query)?, self.gathering(paging)?);
        let mut before = paging.after(|_| true)?.unwrap_or(BatchId(i64::MAX));
        while found.has_room() {
            let batches = journal.before(&mut tx, before, found.stride())?;
            let Some(last) = batches.last() else { break };
            before = last.id;
            for batch in &batches {
                let has_outcome = query.outcome.is_none_or(|outcome| batch.outcomes.contains_key(&outcome));
                let lens = journal.lens_on(batch).filter(|_| has_outcome);
                found.offer(batch.id, lens.map(|lens| BatchSummary::of(lens, batch)));
            }
        }
        Ok(found.into_page())
    }

    /// Newest first.
    pub fn transactions(&self, query: &JournalQuery, paging: &Paging) -> Result<Page<TransactionView>> {
        let (mut tx, deployed) = self.reading(Need::Nothing)?;
        let (journal, mut found) = (Journal::open(self, &deployed, query)?, self.gathering(paging)?);
        let cursor: Option<TransactionId> = paging.after(|_| true)?;
        let mut before = BatchId(cursor.map_or(i64::MAX, |cursor| cursor.batch.0.saturating_add(1)));
        while found.has_room() {
            let batches = journal.before(&mut tx, before, found.stride())?;
            let Some(last) = batches.last() else { break };
            before = last.id;
            for batch in &batches {
                let mut end =
                    cursor.filter(|cursor| cursor.batch == batch.id).map_or(batch.done, |at| at.position);
                // Only an entity that waits, wholly or in part, can come to another outcome later.
                let may_have = |outcome| {
                    [outcome, Outcome::Quarantined, Outcome::Ignored, Outcome::Rejected]
                        .iter()
                        .any(|one| batch.outcomes.contains_key(one))
                };
                let lens = journal.lens_on(batch).filter(|_| query.outcome.is_none_or(may_have));
                while let Some(lens) = lens.filter(|_| end > 0 && found.has_room()) {
                    let Some(part) =
                        tx.verdicts_around(TransactionId { batch: batch.id, position: end - 1 })?
                    else {
                        break;
                    };
                    let positions = part.first.position..end;
                    end = positions.start;
                    for (id, view) in views(&mut tx, lens, batch, part, positions)?.into_iter().rev() {
                        found.offer(
                            id,
                            query.outcome.is_none_or(|one| one == view.result.outcome).then_some(view),
                        );
                    }
                }
                found.offer(TransactionId { batch: batch.id, position: 0 }, None);
            }
        }
        Ok(found.into_page())
    }

    pub fn transactions_oldest_first(
        &self,
        query: &JournalQuery,
        paging: &Paging,
    ) -> Result<Page<TransactionView>> {
        let (mut tx, deployed) = self.reading(Need::Nothing)?;
        let (journal, mut found) = (Journal::open(self, &deployed, query)?, self.gathering(paging)?);
        let cursor: Option<TransactionId> = paging.after(|_| true)?;
        let mut from = cursor.map_or(BatchId(0), |cursor| cursor.batch);
        while found.has_room() {
            let batches = tx.batches_from(from, found.stride())?;
            let Some(last) = batches.last() else { break };
            from = BatchId(last.id.0 + 1);
            for batch in &batches {
                let resumed = cursor.filter(|cursor| cursor.batch == batch.id);
                let mut next = TransactionId {
                    batch: batch.id,
                    position: resumed.map_or(0, |at| at.position.saturating_add(1)),
                };
                while let Some(lens) =
                    journal.lens_on(batch).filter(|_| next.position < batch.done && found.has_room())
                {
                    let Some(part) = tx.verdicts_around(next)? else { break };
                    let positions = next.position..part.first.position + part.items.len() as u32;
                    if positions.is_empty() {
                        break;
                    }
                    next.position = positions.end;
                    for (id, view) in views(&mut tx, lens, batch, part, positions)? {
                        found.offer(
                            id,
                            query.outcome.is_none_or(|one| one == view.result.outcome).then_some(view),
                        );
                    }
                }
                found.offer(TransactionId { batch: batch.id, position: u32::MAX }, None);
            }
        }
        Ok(found.into_page())
    }

    fn own_batch<'m>(
        &self,
        tx: &mut Transaction<'_>,
        model: &'m Model,
        id: Option<BatchId>,
    ) -> Result<Option<(Batch, &'m Domain)>> {
        let batch = id
            .map(|id| tx.batch(id))
            .transpose()?
            .flatten()
            .filter(|batch| batch.kind != BatchKind::Withdrawn);
        let Some((domain, batch)) = batch.and_then(|batch| Some((model.domain(batch.domain)?, batch))) else {
            return Ok(None);
        };
        self.check(Need::Follow { domain: &domain.name, source: model.source_name(batch.source) })?;
        Ok(Some((batch, domain)))
    }
}

fn missing(what: &str, id: &str) -> Error {
    Error::NotFound(format!("{}. It may be past its retention", Error::missing(what, id)))
}

pub(crate) fn transaction_view(
    tx: &mut Transaction<'_>,
    lens: Lens,
    id: TransactionId,
) -> Result<Option<TransactionView>> {
    let batch = tx.batch(id.batch)?.filter(|batch| batch.kind == BatchKind::Sent);
    let (Some(batch), Some(part)) = (batch, tx.verdicts_around(id)?) else { return Ok(None) };
    Ok(views(tx, lens, &batch, part, id.position..id.position.saturating_add(1))?.pop().map(|(_, view)| view))
}

/// The transactions of a part that are at these positions, in order.
fn views(
    tx: &mut Transaction<'_>,
    lens: Lens,
    batch: &Batch,
    part: Part<Verdict>,
    positions: Range<u32>,
) -> Result<Vec<(TransactionId, TransactionView)>> {
    let mut events = tx.events(batch.id, positions.clone())?.into_iter().peekable();
    let numbered = part.items.into_iter().zip(part.first.position..).filter(|(_, at)| positions.contains(at));
    let show = |(first, position)| {
        let id = TransactionId { batch: batch.id, position };
        let later = std::iter::from_fn(|| events.next_if(|event| event.transaction == id)).collect();
        (id, TransactionView::of(lens, batch, id, first, later))
    };
    Ok(numbered.map(show).collect())
}
