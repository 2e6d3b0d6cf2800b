//! Accepts a sender's batch. Small ones that arrive together for one domain share a commit.

use std::collections::BTreeMap;

use crosstie_engine::Entity;
use crosstie_model::RawEntity;
use crosstie_store::{LockWait, Transaction};

use super::{
    Intake,
    batch::{IdempotencyKey, SMALL_BATCH, digest_of, enqueue, in_parts, is_next_in_line, sent_before},
    group_commit::GroupCommit,
    process::{Incoming, process_together},
};
use crate::{Error, Repo, Result, storage::RepoTransaction, view::BatchView};

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub entities: Vec<RawEntity>,
    pub idempotency_key: Option<String>,
    /// The sender will wait for the results, so a short batch may as well be processed in the commit that accepts it.
    pub is_awaited: bool,
}

/// The small batches that wait for a commit, by repository and domain.
pub(crate) type SmallBatches = GroupCommit<(String, String), Sent, SharedOutcome>;

#[derive(Clone)]
pub(crate) struct Sent {
    /// The repository with its sender's rights. The leader of the group commit may have other rights, so its own are
    /// not used.
    repo: Repo,
    source: String,
    parts: Vec<Vec<RawEntity>>,
    key: Option<IdempotencyKey>,
    is_awaited: bool,
}

pub(crate) enum SharedOutcome {
    Answered(Box<Result<BatchView>>),
    /// The group was refused, perhaps for another batch's fault, and nothing of it was stored.
    SendAlone,
}

impl Intake<'_> {
    /// The batch is on disk when this returns.
    pub fn submit(&self, submission: Submission) -> Result<BatchView> {
        self.repo.check_may_send(self.source)?;
        let Submission { entities, idempotency_key, is_awaited } = submission;
        let (key, is_small) =
            (idempotency_key.map(|key| (key, digest_of(&entities))), entities.len() <= SMALL_BATCH as usize);
        let parts = in_parts(self.repo.hub.chunking(), entities).collect();
        let sent = Sent { repo: self.repo.clone(), source: self.source.into(), parts, key, is_awaited };
        if is_small && let SharedOutcome::Answered(answer) = self.share_a_commit(sent.clone())? {
            return *answer;
        }
        let (tx, mut batches) = self.accept(self.repo.hub.store().write()?, vec![sent])?;
        tx.commit()?;
        batches.pop().ok_or_else(Error::bug)
    }

    fn share_a_commit(&self, sent: Sent) -> Result<SharedOutcome> {
        let hub = &self.repo.hub;
        let shared =
            hub.small_batches().join(&(self.repo.name.to_string(), self.domain.into()), sent, |group| {
                let (tx, all) = (hub.store().write(), group.close());
                let (count, answered) = (all.len(), |answer| SharedOutcome::Answered(Box::new(answer)));
                let accepted = tx.map_err(Error::from).and_then(|tx| self.accept(tx, all));
                match accepted.map(|(tx, batches)| tx.commit().map(|()| batches)) {
                    Ok(Ok(batches)) => batches.into_iter().map(Ok).map(answered).collect(),
                    // The commit may have happened, so sending each batch again alone could process it twice. Every
                    // sender gets the error.
                    Ok(Err(Error::Store(error))) => {
                        (0..count).map(|_| answered(Err(error.clone().into()))).collect()
                    }
                    Ok(Err(error)) => vec![answered(Err(error))],
                    Err(error) if count == 1 => vec![answered(Err(error))],
                    Err(_) => (0..count).map(|_| SharedOutcome::SendAlone).collect(),
                }
            });
        shared.ok_or_else(Error::bug)
    }

    /// Returns a batch for each sender, in order. If any is refused they all fail, and so they do if two have the same
    /// idempotency key.
    fn accept<'t>(
        &'t self,
        tx: Transaction<'t>,
        all: Vec<Sent>,
    ) -> Result<(RepoTransaction<'t>, Vec<BatchView>)> {
        // A batch that finds its group busy, or a model being deployed, joins the queue and waits there.
        let may_process = all.iter().any(|sent| sent.is_awaited && sent.parts.len() == 1);
        let (mut tx, deployed) = RepoTransaction::for_intake(self.repo, tx, may_process)?;
        let domain = deployed.domain(self.domain)?;
        let at_once = tx.try_lock_group(domain, LockWait::Never)?;
        let (mut answers, mut incoming, mut awaiting, mut are_next) =
            (BTreeMap::new(), Vec::new(), Vec::new(), BTreeMap::new());
        for (index, Sent { repo, source, parts, key, .. }) in all.into_iter().enumerate() {
            let (source, masker) =
                (deployed.sender(&domain.name, &source)?.1, repo.masker(&deployed.model, domain));
            parts.iter().try_for_each(|part| repo.check_may_write(domain, part))?;
            if let Some(key) = &key
                && let Some(first) = sent_before(&mut tx, masker, source, key)?
            {
                answers.insert(index, first);
                continue;
            }
            if at_once && !are_next.contains_key(&source.id) {
                are_next.insert(source.id, is_next_in_line(&mut tx, domain, source)?);
            }
            if are_next.get(&source.id) == Some(&true) && !parts.is_empty() {
                let read = move |part: Vec<_>| {
                    part.into_iter().map(|raw| Entity::read(domain, source, raw)).collect()
                };
                incoming.push(Incoming { sent_by: repo.caller, source, parts: parts.into_iter().map(read) });
                awaiting.push((index, masker, key));
            } else {
                let batch = enqueue(&mut tx, &repo.caller, (domain, source), parts)?;
                key.iter().try_for_each(|(key, digest)| tx.put_idempotency_key(&batch, key, digest))?;
                answers.insert(index, BatchView::of(masker, &batch, []));
            }
        }
        let processed =
            if incoming.is_empty() { Vec::new() } else { process_together(&mut tx, domain, incoming, None)? };
        for ((index, masker, key), (batch, verdicts)) in awaiting.into_iter().zip(processed) {
            key.iter().try_for_each(|(key, digest)| tx.put_idempotency_key(&batch, key, digest))?;
            answers.insert(
                index,
                BatchView::of(masker, &batch, verdicts.into_iter().flat_map(|part| part.items)),
            );
        }
        Ok((tx, answers.into_values().collect()))
    }
}
