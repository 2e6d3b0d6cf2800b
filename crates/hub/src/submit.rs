//! Accepts a sender's batch. Small ones that arrive together for one domain share a commit.

use std::collections::BTreeMap;

use crosstie_engine::Entity;
use crosstie_model::RawEntity;
use crosstie_store::{Lock, Patience, Transaction};

use crate::{
    Error, Repo, Result,
    carpool::Carpool,
    intake::{Keyed, SMALL_BATCH, digest_of, in_parts, is_clear},
    repo::lock_group,
    view::BatchView,
};

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub entities: Vec<RawEntity>,
    pub idempotency_key: Option<String>,
    /// The sender will wait for the results, so a short batch may as well be processed in the commit that accepts it.
    pub is_awaited: bool,
}

/// By repository and domain.
pub(crate) type Senders = Carpool<(String, String), Sent, Shared>;

#[derive(Clone)]
pub(crate) struct Sent {
    /// As its caller.
    repo: Repo,
    source: String,
    parts: Vec<Vec<RawEntity>>,
    keyed: Option<Keyed>,
    is_awaited: bool,
}

pub(crate) enum Shared {
    Answered(Box<Result<BatchView>>),
    /// Nothing of it was stored, perhaps by another's fault.
    SendAlone,
}

impl Repo {
    /// The batch is on disk when this returns.
    pub fn submit(&self, domain: &str, source: &str, submission: Submission) -> Result<BatchView> {
        self.check_may_send(source)?;
        let Submission { entities, idempotency_key, is_awaited } = submission;
        let (keyed, is_small) =
            (idempotency_key.map(|key| (key, digest_of(&entities))), entities.len() <= SMALL_BATCH as usize);
        let parts = in_parts(self.hub.0.options.chunking, entities).collect();
        let sent = Sent { repo: self.clone(), source: source.into(), parts, keyed, is_awaited };
        if is_small && let Shared::Answered(answer) = self.share_a_commit(domain, sent.clone())? {
            return *answer;
        }
        let mut tx = self.hub.0.store.write()?;
        let batch = self.accept(&mut tx, domain, vec![sent])?.pop().ok_or_else(Error::bug)?;
        self.hub.commit(tx).map(|()| batch)
    }

    fn share_a_commit(&self, domain: &str, sent: Sent) -> Result<Shared> {
        let shared = self.hub.0.senders.ride(&(self.name.to_string(), domain.into()), sent, |trip| {
            let (tx, all) = (self.hub.0.store.write(), trip.board());
            let (count, answered) = (all.len(), |answer| Shared::Answered(Box::new(answer)));
            let accepted =
                tx.map_err(Error::from).and_then(|mut tx| Ok((self.accept(&mut tx, domain, all)?, tx)));
            match accepted.map(|(batches, tx)| self.hub.commit(tx).map(|()| batches)) {
                Ok(Ok(batches)) => batches.into_iter().map(Ok).map(answered).collect(),
                // The commit may have happened, so none is sent again unasked.
                Ok(Err(Error::Store(error))) => {
                    (0..count).map(|_| answered(Err(error.clone().into()))).collect()
                }
                Ok(Err(error)) => vec![answered(Err(error))],
                Err(error) if count == 1 => vec![answered(Err(error))],
                Err(_) => (0..count).map(|_| Shared::SendAlone).collect(),
            }
        });
        shared.ok_or_else(Error::bug)
    }

    /// Gives each one's batch, in order. A refusal of any fails them all, and so does one key on two of them.
    fn accept(&self, tx: &mut Transaction<'_>, domain: &str, all: Vec<Sent>) -> Result<Vec<BatchView>> {
        // A batch that finds its group busy, or a model being deployed, joins the queue and waits there.
        let is_worth_it = all.iter().any(|sent| sent.is_awaited && sent.parts.len() == 1);
        let at_once = is_worth_it && tx.lock(Lock::Model(&self.name), Patience::GiveUp)?;
        tx.lock(Lock::Intake(&self.name), Patience::Wait)?;
        let deployed = self.deployed(tx)?;
        let domain = deployed.domain(domain)?;
        let at_once = at_once && lock_group(tx, domain, Patience::GiveUp)?;
        let (mut answers, mut due, mut awaiting, mut are_clear) =
            (BTreeMap::new(), Vec::new(), Vec::new(), BTreeMap::new());
        for (place, Sent { repo, source, parts, keyed, .. }) in all.into_iter().enumerate() {
            let (source, lens) =
                (deployed.sender(&domain.name, &source)?.1, repo.lens(&deployed.model, domain));
            parts.iter().try_for_each(|part| repo.check_may_write(domain, part))?;
            if let Some(first) =
                keyed.as_ref().map(|keyed| repo.sent_before(tx, lens, source, keyed)).transpose()?.flatten()
            {
                answers.insert(place, first);
                continue;
            }
            if at_once && !are_clear.contains_key(&source.id) {
                are_clear.insert(source.id, is_clear(tx, domain, source)?);
            }
            if are_clear.get(&source.id) == Some(&true) && !parts.is_empty() {
                let read = move |part: Vec<_>| {
                    part.into_iter().map(|raw| Entity::read(domain, source, raw)).collect()
                };
                due.push((repo, source, parts.into_iter().map(read)));
                awaiting.push((place, lens, keyed));
            } else {
                let batch = repo.enqueue(tx, domain, source, parts)?;
                keyed.iter().try_for_each(|(key, digest)| tx.file_batch_under(&batch, key, digest))?;
                answers.insert(place, BatchView::of(lens, &batch, []));
            }
        }
        let processed = if due.is_empty() {
            Vec::new()
        } else {
            self.process_together(tx, &deployed.model, domain, due, None)?
        };
        for ((place, lens, keyed), (batch, verdicts)) in awaiting.into_iter().zip(processed) {
            keyed.iter().try_for_each(|(key, digest)| tx.file_batch_under(&batch, key, digest))?;
            answers
                .insert(place, BatchView::of(lens, &batch, verdicts.into_iter().flat_map(|part| part.items)));
        }
        Ok(answers.into_values().collect())
    }
}
