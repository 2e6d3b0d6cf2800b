//! What became of batches, and of each entity in them.

use std::{collections::BTreeSet, ops::Range};

use crosstie_engine::{Need, Outcome, Verdict};
use crosstie_model::{BatchId, Domain, Model, TransactionId};
use crosstie_store::{Batch, BatchKind, Part};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    Deployed, Error, Missing, NameKind, Page, Paging, Repo, Result,
    access::Masker,
    paging::Period,
    storage::RepoTransaction,
    view::{BatchSummary, BatchView, ResultView, TransactionView},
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
struct BatchFilter<'j> {
    repo: &'j Repo,
    model: &'j Model,
    query: &'j JournalQuery,
    period: Period,
}

impl<'j> BatchFilter<'j> {
    fn open(repo: &'j Repo, deployed: &'j Deployed, query: &'j JournalQuery) -> Result<Self> {
        query.domain.iter().try_for_each(|domain| deployed.domain(domain).map(drop))?;
        let sources = deployed.model.domains.iter().flat_map(|domain| &domain.sources);
        if let Some(source) = &query.source
            && deployed.model.numbering().source_named(source).is_none()
        {
            return Err(Error::unknown_name(
                NameKind::Source { domain: None },
                source,
                sources.map(|one| one.name.as_str()).collect::<BTreeSet<_>>().iter().copied(),
            ));
        }
        let period = Period::of(query.since.as_deref(), query.until.as_deref())?;
        Ok(Self { repo, model: &deployed.model, query, period })
    }

    /// The batches before this one, newest first. There are none once the query's period has been passed.
    fn before(&self, tx: &mut RepoTransaction<'_>, id: BatchId, limit: usize) -> Result<Vec<Batch>> {
        let batches = tx.batches_before(id, limit)?;
        let is_past = batches.first().is_some_and(|newest| self.period.starts_after(newest.received_at));
        Ok(if is_past { Vec::new() } else { batches })
    }

    fn masker_for(&self, batch: &Batch) -> Option<Masker<'j>> {
        let (domain, source) = (self.model.domain(batch.domain)?, self.model.source_name(batch.source));
        let is_wanted = matches!(batch.kind, BatchKind::Sent | BatchKind::Cancelled)
            && self.query.domain.as_deref().is_none_or(|wanted| wanted == domain.name.as_str())
            && self.query.source.as_deref().is_none_or(|wanted| wanted == source)
            && self.period.contains(batch.received_at)
            && self.repo.caller.grant.allows(Need::Follow { domain: &domain.name, source });
        is_wanted.then(|| self.repo.masker(self.model, domain))
    }
}

/// The log of a repository's batches and transactions.
#[derive(Clone, Copy)]
pub struct Journal<'r> {
    pub(crate) repo: &'r Repo,
}

impl Journal<'_> {
    pub fn batch(&self, id: &str) -> Result<BatchView> {
        let (mut tx, deployed) = self.repo.read(Need::Nothing)?;
        let found = self.own_batch(&mut tx, &deployed.model, id.parse().ok())?;
        let (batch, domain) = found.ok_or_else(|| missing("batch", id))?;
        Ok(BatchView::of(self.repo.masker(&deployed.model, domain), &batch, tx.verdicts(batch.id)?))
    }

    /// The first outcomes of a batch of any size, each with its entity's number in the batch, counted from one.
    pub fn batch_results(
        &self,
        id: &str,
        outcome: Option<Outcome>,
        paging: &Paging,
    ) -> Result<(BatchSummary, Page<(u32, ResultView)>)> {
        let (mut tx, deployed) = self.repo.read(Need::Nothing)?;
        let (batch, domain) =
            self.own_batch(&mut tx, &deployed.model, id.parse().ok())?.ok_or_else(|| missing("batch", id))?;
        let (masker, mut found) =
            (self.repo.masker(&deployed.model, domain), self.repo.page_builder(paging)?);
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
                    is_wanted.then(|| (seen, ResultView::in_batch(masker, &batch, position, verdict))),
                );
            }
            if seen == start {
                break;
            }
        }
        Ok((BatchSummary::of(masker, &batch), found.into_page()))
    }

    /// A cheap check for callers that poll. If the domain's work is stuck it fails, so that they do not wait for ever.
    pub fn is_batch_done(&self, id: &str) -> Result<bool> {
        let (mut tx, deployed) = self.repo.read(Need::Nothing)?;
        let (batch, _) =
            self.own_batch(&mut tx, &deployed.model, id.parse().ok())?.ok_or_else(|| missing("batch", id))?;
        if !batch.is_done() {
            self.repo.hub.check_not_stuck(batch.domain)?;
        }
        Ok(batch.is_done())
    }

    pub fn transaction(&self, name: &str) -> Result<TransactionView> {
        let (mut tx, deployed) = self.repo.read(Need::Nothing)?;
        let id: TransactionId = name.parse().map_err(|_| missing("transaction", name))?;
        let found = self.own_batch(&mut tx, &deployed.model, Some(id.batch))?;
        let view =
            found.map(|(_, domain)| transaction_view(&mut tx, self.repo.masker(&deployed.model, domain), id));
        view.transpose()?.flatten().ok_or_else(|| missing("transaction", name))
    }

    /// Newest first, without their results.
    pub fn batches(&self, query: &JournalQuery, paging: &Paging) -> Result<Page<BatchSummary>> {
        let (mut tx, deployed) = self.repo.read(Need::Nothing)?;
        let (filter, mut found) =
            (BatchFilter::open(self.repo, &deployed, query)?, self.repo.page_builder(paging)?);
        let mut before = paging.after(|_| true)?.unwrap_or(BatchId(i64::MAX));
        while found.has_room() {
            let batches = filter.before(&mut tx, before, found.next_count())?;
            let Some(last) = batches.last() else { break };
            before = last.id;
            for batch in &batches {
                let has_outcome = query.outcome.is_none_or(|outcome| batch.outcomes.contains_key(&outcome));
                let masker = filter.masker_for(batch).filter(|_| has_outcome);
                found.offer(batch.id, masker.map(|masker| BatchSummary::of(masker, batch)));
            }
        }
        Ok(found.into_page())
    }

    /// Newest first.
    pub fn transactions(&self, query: &JournalQuery, paging: &Paging) -> Result<Page<TransactionView>> {
        let (mut tx, deployed) = self.repo.read(Need::Nothing)?;
        let (filter, mut found) =
            (BatchFilter::open(self.repo, &deployed, query)?, self.repo.page_builder(paging)?);
        let cursor: Option<TransactionId> = paging.after(|_| true)?;
        let mut before = BatchId(cursor.map_or(i64::MAX, |cursor| cursor.batch.0.saturating_add(1)));
        while found.has_room() {
            let batches = filter.before(&mut tx, before, found.next_count())?;
            let Some(last) = batches.last() else { break };
            before = last.id;
            for batch in &batches {
                let mut end =
                    cursor.filter(|cursor| cursor.batch == batch.id).map_or(batch.done, |at| at.position);
                // A batch counts first outcomes, and the query asks for the latest. Only an entity that was
                // quarantined, ignored or rejected can come to another one later, so a batch with none of those can be
                // skipped.
                let may_have = |outcome| {
                    [outcome, Outcome::Quarantined, Outcome::Ignored, Outcome::Rejected]
                        .iter()
                        .any(|one| batch.outcomes.contains_key(one))
                };
                let masker = filter.masker_for(batch).filter(|_| query.outcome.is_none_or(may_have));
                while let Some(masker) = masker.filter(|_| end > 0 && found.has_room()) {
                    let Some(part) =
                        tx.verdicts_around(TransactionId { batch: batch.id, position: end - 1 })?
                    else {
                        break;
                    };
                    let positions = part.first.position..end;
                    end = positions.start;
                    for (id, view) in views(&mut tx, masker, batch, part, positions)?.into_iter().rev() {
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
        let (mut tx, deployed) = self.repo.read(Need::Nothing)?;
        let (filter, mut found) =
            (BatchFilter::open(self.repo, &deployed, query)?, self.repo.page_builder(paging)?);
        let cursor: Option<TransactionId> = paging.after(|_| true)?;
        let mut from = cursor.map_or(BatchId(0), |cursor| cursor.batch);
        while found.has_room() {
            let batches = tx.batches_from(from, found.next_count())?;
            let Some(last) = batches.last() else { break };
            from = BatchId(last.id.0 + 1);
            for batch in &batches {
                let resumed = cursor.filter(|cursor| cursor.batch == batch.id);
                let mut next = TransactionId {
                    batch: batch.id,
                    position: resumed.map_or(0, |at| at.position.saturating_add(1)),
                };
                while let Some(masker) =
                    filter.masker_for(batch).filter(|_| next.position < batch.done && found.has_room())
                {
                    let Some(part) = tx.verdicts_around(next)? else { break };
                    let positions = next.position..part.first.position + part.items.len() as u32;
                    if positions.is_empty() {
                        break;
                    }
                    next.position = positions.end;
                    for (id, view) in views(&mut tx, masker, batch, part, positions)? {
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
        tx: &mut RepoTransaction<'_>,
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
        self.repo.check(Need::Follow { domain: &domain.name, source: model.source_name(batch.source) })?;
        Ok(Some((batch, domain)))
    }
}

fn missing(kind: &'static str, id: &str) -> Error {
    Missing::NotInJournal { kind, id: id.into() }.into()
}

pub(crate) fn transaction_view(
    tx: &mut RepoTransaction<'_>,
    masker: Masker,
    id: TransactionId,
) -> Result<Option<TransactionView>> {
    let batch = tx.batch(id.batch)?.filter(|batch| batch.kind == BatchKind::Sent);
    let (Some(batch), Some(part)) = (batch, tx.verdicts_around(id)?) else { return Ok(None) };
    Ok(views(tx, masker, &batch, part, id.position..id.position.saturating_add(1))?
        .pop()
        .map(|(_, view)| view))
}

/// The transactions of a part that are at these positions, in order.
fn views(
    tx: &mut RepoTransaction<'_>,
    masker: Masker,
    batch: &Batch,
    part: Part<Verdict>,
    positions: Range<u32>,
) -> Result<Vec<(TransactionId, TransactionView)>> {
    let mut events = tx.events(batch.id, positions.clone())?.into_iter().peekable();
    let numbered = part.items.into_iter().zip(part.first.position..).filter(|(_, at)| positions.contains(at));
    let show = |(first, position)| {
        let id = TransactionId { batch: batch.id, position };
        let later = std::iter::from_fn(|| events.next_if(|event| event.transaction == id)).collect();
        (id, TransactionView::of(masker, batch, id, first, later))
    };
    Ok(numbered.map(show).collect())
}
