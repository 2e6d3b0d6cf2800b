//! Brings stored records and entries into line with a new model, and does no more than its changes call for.

use crosstie_engine::{Changes, Derived, Facts, Tally, is_kept};
use crosstie_model::{Domain, Impact, Model, ModelDiff};
use crosstie_store::Batch;

use super::rekeying::Rekeying;
use crate::{
    Result,
    storage::{RepoTransaction, revisit_domain, walk},
    subscription::retire_imports,
};

/// What a deployment has to do to a domain that it keeps. That may be more than the domain's own changes ask, since its
/// references and requests depend on the domains that it refers to.
pub(super) fn impact_with_inherited(diff: &ModelDiff, domain: &Domain) -> Impact {
    let targets = diff.later.domains.iter().filter(|target| target.referrers.contains(&domain.id));
    let inherited = targets.map(|target| match diff.impact_on(target.id) {
        // Rebuilding a target's indexes does not touch its referrers' indexes. Only their requests may change.
        Impact::Indexes => Impact::Requests,
        impact => impact,
    });
    inherited.fold(diff.impact_on(domain.id), Impact::max)
}

/// The transaction has switched to the later model.
pub(super) fn migrate(tx: &mut RepoTransaction<'_>, diff: &ModelDiff) -> Result<()> {
    add_and_remove(tx, diff)?;
    for (old, new) in diff.kept_domains() {
        match impact_with_inherited(diff, new) {
            Impact::Records => rewrite_records(tx, old, new)?,
            Impact::Indexes => rebuild_indexes(tx, diff.later, new)?,
            Impact::Requests | Impact::None => {}
        }
    }
    // Only now is every link in place for references to be looked up in.
    let (changed, others): (Vec<_>, Vec<_>) = diff
        .kept_domains()
        .map(|(_, new)| new)
        .partition(|new| impact_with_inherited(diff, new) >= Impact::Requests);
    let mut revisited = changed;
    for other in others {
        revisited.extend(may_be_unblocked(tx, diff, other)?.then_some(other));
    }
    revisited.into_iter().try_for_each(|domain| revisit_domain(tx, domain))
}

/// Makes room for the domains that come, and clears what belonged to the domains, sources and imports that go.
fn add_and_remove(tx: &mut RepoTransaction<'_>, &ModelDiff { earlier, later, .. }: &ModelDiff) -> Result<()> {
    let repo = tx.repo().name();
    for old in &earlier.domains {
        let is_orphaned =
            |batch: &&Batch| later.domain(old.id).is_none_or(|new| !is_kept(old, new, batch.source));
        tx.staged(old.id)?.iter().filter(is_orphaned).try_for_each(|batch| tx.withdraw(batch))?;
    }
    for removed in earlier.domains.iter().filter(|domain| later.domain(domain.id).is_none()) {
        tx.clear_domain(removed.id)?;
    }
    for added in later.domains.iter().filter(|domain| earlier.domain(domain.id).is_none()) {
        tx.add_domain(added.id, repo)?;
    }
    for old in &earlier.subscriptions {
        match later.subscription_named(&old.name) {
            Some(new) => retire_imports(tx, old, |import| {
                new.import_from(&import.from).is_some_and(|now| now.into == import.into)
            })?,
            None => tx.remove_subscription(repo, old.source)?,
        }
    }
    Ok(())
}

/// An account's delete waits while contacts require it. If their reference becomes optional, or their domain goes, the
/// delete must be let go, though nothing about accounts has changed.
fn may_be_unblocked(tx: &mut RepoTransaction<'_>, diff: &ModelDiff, domain: &Domain) -> Result<bool> {
    let mut changed = diff.earlier.domains.iter().filter(|old| diff.impact_on(old.id) >= Impact::Requests);
    let is_blocked = |(tally, &count): (&Tally, &u64)| matches!(tally, Tally::Blocked(_)) && count > 0;
    Ok(changed.any(|old| old.group.contains(&domain.id))
        && tx.ledger(domain.id)?.counts.iter().any(is_blocked))
}

fn rewrite_records(tx: &mut RepoTransaction<'_>, old: &Domain, new: &Domain) -> Result<()> {
    reset(tx, old, new)?;
    walk(tx, new.id, |tx, records, entries| {
        let changes = tx.engine(new)?.carry_over(old, new, records, entries);
        tx.apply(new, &changes)
    })
}

/// Clears what is about to be worked out again, and what belonged to the sources that go.
fn reset(tx: &mut RepoTransaction<'_>, old: &Domain, new: &Domain) -> Result<()> {
    let mut ledger = tx.ledger(new.id)?;
    for source in old.sources.iter().filter(|source| !is_kept(old, new, source.id)) {
        tx.clear_source(new.id, source.id)?;
        ledger.sources.remove(&source.id);
    }
    for source in old.sources.iter().filter(|source| is_kept(old, new, source.id)) {
        if let Some(later) = new.source(source.id).filter(|later| later.id_key != source.id_key) {
            Rekeying::plan(tx, old, source, later)?.apply(tx, new)?;
        }
    }
    tx.clear_derived(new.id)?;
    ledger.counts.retain(|&tally, _| !tally.is_derived() && tally != Tally::Tombstones);
    ledger.add(Tally::Tombstones, tx.row_counts(new.id)?.tombstones as i64);
    Ok(tx.put_ledger(new.id, &ledger)?)
}

/// Files the domain's records and open entries anew, in its lookups and its search index. No record is written.
pub(crate) fn rebuild_indexes(tx: &mut RepoTransaction<'_>, model: &Model, domain: &Domain) -> Result<()> {
    let mut ledger = tx.ledger(domain.id)?;
    ledger.counts.retain(|tally, _| !matches!(tally, Tally::Indexed(_)));
    tx.clear_indexes(domain.id)?;
    walk(tx, domain.id, |tx, records, entries| {
        let Derived { index: mut index_added, mut words, .. } = Derived::of(model, records, entries);
        index_added.sort_unstable();
        index_added.iter().for_each(|(key, _)| ledger.add(Tally::Indexed(key.space), 1));
        words.sort_unstable();
        tx.update_word_index(&[], &words)?;
        tx.apply(domain, &Changes { index_added, ..Changes::default() })
    })?;
    Ok(tx.put_ledger(domain.id, &ledger)?)
}
