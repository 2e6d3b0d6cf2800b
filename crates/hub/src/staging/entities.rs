//! The single entities of a staging area.

use std::{collections::BTreeSet, fmt, num::ParseIntError, str::FromStr};

use crosstie_model::TransactionId;
use crosstie_store::{Batch, Part};

use super::StagingArea;
use crate::{
    PAGE_BYTES, Page, Paging, Result,
    intake::{append, each_part, new_batch},
    storage::RepoTransaction,
    view::{ResultView, StagedView},
};

/// A staged entity's ID: its batch in the high 32 bits, and its original position there in the low ones. It stays the
/// same when other entities are taken out of the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StagedId(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StagedAction {
    Commit,
    Delete,
}

impl fmt::Display for StagedId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for StagedId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

/// The IDs of the entities that are still in the batch, in order, each with its original position.
fn ids_in(batch: &Batch) -> impl Iterator<Item = (StagedId, u32)> {
    let places =
        (0..u32::MAX).filter(|place| batch.gaps.binary_search(place).is_err()).take(batch.size as usize);
    places.map(|place| (StagedId(batch.id.0 << 32 | i64::from(place)), place))
}

impl StagingArea<'_> {
    /// Oldest first.
    pub fn entities(&self, paging: &Paging) -> Result<Page<StagedView>> {
        self.read(|tx, area| {
            let masker = area.masker;
            let (after, wanted, mut found) = (paging.after(|_| true)?, paging.wanted()?, Vec::new());
            let mut bytes = 0;
            for batch in area.batches(tx)? {
                let mut ids =
                    ids_in(&batch).zip(0..).skip_while(|&((id, _), _)| Some(id) <= after).peekable();
                while let Some(&(_, position)) = ids.peek().filter(|_| found.len() < wanted) {
                    let Some(verdicts) = tx.verdicts_around(TransactionId { batch: batch.id, position })?
                    else {
                        break;
                    };
                    let entities = tx.input_from(verdicts.first, 1)?.into_iter().flat_map(|part| part.items);
                    let rest =
                        entities.zip(verdicts.items).skip((position - verdicts.first.position) as usize);
                    let before = found.len();
                    for ((entity, verdict), ((id, _), position)) in rest.zip(&mut ids) {
                        if bytes >= PAGE_BYTES && found.len() < wanted {
                            return Ok(Page::of(found, true, |staged: &StagedView| staged.id));
                        }
                        bytes += entity.weight();
                        found.push(StagedView {
                            id,
                            staged_at: batch.received_at.to_string(),
                            entity: masker.entity(&entity),
                            result: ResultView::in_batch(masker, &batch, position, verdict),
                        });
                    }
                    if found.len() == before {
                        break;
                    }
                }
            }
            Ok(paging.page(found, |staged| staged.id))
        })
    }

    /// Takes these out of the area, and for a commit queues them as one batch. Returns how many there were.
    pub fn act_on_entities(&self, chosen: &BTreeSet<StagedId>, action: StagedAction) -> Result<usize> {
        self.write(|mut tx, area| {
            let (mut sent, mut count) =
                (new_batch(&mut tx, &self.staging.repo.caller, area.masker.domain, area.source)?, 0);
            for batch in area.batches(&mut tx)? {
                if ids_in(&batch).any(|(id, _)| chosen.contains(&id)) {
                    count += take_out(
                        &mut tx,
                        &batch,
                        chosen,
                        (action == StagedAction::Commit).then_some(&mut sent),
                    )?;
                }
            }
            if sent.size > 0 {
                tx.put_batches(&[], &[sent])?;
            }
            let verb = if action == StagedAction::Commit { "commit_staging" } else { "delete_staging" };
            tx.commit_audited(area.audit_entry(verb).with(format!("{count} entities"))).map(|()| count)
        })
    }
}

/// Removes the chosen entities from a staged batch, and moves the others up to close the gaps. With `into`, the removed
/// ones are appended to that batch. Returns how many there were.
fn take_out(
    tx: &mut RepoTransaction<'_>,
    batch: &Batch,
    chosen: &BTreeSet<StagedId>,
    mut into: Option<&mut Batch>,
) -> Result<usize> {
    let mut rest = Batch { size: 0, done: 0, bytes: 0, outcomes: Default::default(), ..batch.clone() };
    let mut ids = ids_in(batch);
    each_part(tx, batch, |tx, Part { first, items }| {
        let verdicts = tx.verdicts_around(first)?.map(|part| part.items).unwrap_or_default();
        let (taken, kept): (Vec<_>, Vec<_>) =
            items.into_iter().zip(verdicts).zip(&mut ids).partition(|(_, (id, _))| chosen.contains(id));
        tx.remove_part(first)?;
        rest.gaps.extend(taken.iter().map(|(_, (_, place))| place));
        if let Some(sent) = into.as_mut().filter(|_| !taken.is_empty()) {
            append(tx, sent, taken.into_iter().map(|((entity, _), _)| entity).collect())?;
        }
        if !kept.is_empty() {
            let (entities, verdicts): (Vec<_>, Vec<_>) = kept.into_iter().map(|(both, _)| both).unzip();
            verdicts.iter().for_each(|verdict| *rest.outcomes.entry(verdict.outcome).or_default() += 1);
            tx.put_verdicts(&[Part { first: rest.next(), items: verdicts }])?;
            append(tx, &mut rest, entities)?;
            rest.done = rest.size;
        }
        Ok(())
    })?;
    rest.gaps.sort_unstable();
    let count = (batch.size - rest.size) as usize;
    if rest.size == 0 {
        tx.withdraw(batch)?
    } else {
        tx.put_batches(&[], &[rest])?
    }
    Ok(count)
}
