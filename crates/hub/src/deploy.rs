//! Plans and deploys a model. A deployment is one transaction, with every writer of the repository kept out.

use std::collections::{BTreeMap, HashMap};

use crosstie_engine::{Facts, Loss, Record, Tally, convert_record, is_kept};
use crosstie_model::{Domain, DomainId, Model, SourceId, Text, is_valid_name};
use crosstie_store::{Deployment, Lock, Patience, RepoId, Repository, Transaction};

use crate::{
    Error, Repo, Result,
    error::quoted,
    view::Plan,
    walk::{ids_of, walk},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deploy {
    pub dry_run: bool,
    pub allow_data_loss: bool,
}

impl Repo {
    /// Makes the repository if it is new. A dry run lists what would be lost, and does not refuse it.
    pub fn deploy(&self, text: &str, how: Deploy) -> Result<Plan> {
        if !is_valid_name(&self.name) {
            let name = quoted(&self.name);
            return Err(Error::Invalid(format!(
                "`{name}` cannot name a repository. Use up to 64 letters, digits, _ and -"
            )));
        }
        let mut tx = if how.dry_run { self.hub.0.store.read()? } else { self.hub.0.store.write()? };
        if !how.dry_run {
            tx.lock(Lock::Deploy(&self.name), Patience::Wait)?;
        }
        let deployed = tx.deployment(&self.name)?.map(|_| self.deployed(&mut tx)).transpose()?;
        let empty = Model::empty();
        let earlier = deployed.as_ref().map_or(&empty, |deployed| &deployed.model);
        let later = self.parse(&mut tx, text, earlier)?;
        let losses = losses(&mut tx, earlier, &later)?;
        let is_new = deployed.as_ref().is_none_or(|deployed| deployed.text != text);
        let deployment = match &deployed {
            Some(deployed) => {
                Deployment { version: deployed.version() + u32::from(is_new), ..deployed.deployment }
            }
            None => Deployment { repo: RepoId(self.hub.0.options.surroundings.random() as i64), version: 1 },
        };
        if is_new && !how.dry_run {
            if !losses.is_empty() && !how.allow_data_loss {
                return Err(Error::DataLoss(losses));
            }
            self.migrate(&mut tx, earlier, &later)?;
            let numbering = serde_json::json!(later.numbering()).to_string();
            tx.put_repository(&self.name, &Repository { deployment, model: text.into(), numbering })?;
            self.hub.commit(tx)?;
        }
        Ok(Plan {
            version: deployment.version,
            changes: later.changes(earlier),
            warnings: later.warnings,
            losses,
        })
    }

    fn parse(&self, tx: &mut Transaction<'_>, text: &str, earlier: &Model) -> Result<Model> {
        let mut taken = tx.domain_tags()?;
        let mut fresh = || loop {
            let tag =
                DomainId((self.hub.0.options.surroundings.random() % u64::from(DomainId::COUNT)) as u32);
            if !taken.contains(&tag) {
                taken.push(tag);
                return tag;
            }
        };
        Model::parse(text, earlier.numbering(), &mut fresh).map_err(Error::InvalidModel)
    }

    fn migrate(&self, tx: &mut Transaction<'_>, earlier: &Model, later: &Model) -> Result<()> {
        for removed in earlier.domains.iter().filter(|domain| later.domain(domain.id).is_none()) {
            tx.clear_domain(removed.id)?;
        }
        for added in later.domains.iter().filter(|domain| earlier.domain(domain.id).is_none()) {
            tx.add_domain(added.id, &self.name)?;
        }
        let affected = affected(earlier, later);
        for &(old, new) in &affected {
            reset(tx, old, new)?;
            walk(tx, new.id, |tx, records, entries| {
                let changes = self.engine(tx, later, new)?.carry_over(old, new, records, entries);
                Ok(tx.apply(&changes)?)
            })?;
        }
        // Only now is every link in place for references to be looked up in.
        for &(_, new) in &affected {
            walk(tx, new.id, |tx, records, entries| {
                let (records, entries) = ids_of(records, entries);
                self.decide(tx, later, new, |engine| Ok(engine.revisit(&records, &entries)?))
            })?;
        }
        Ok(())
    }
}

/// The domains that have changed, and those whose references lead into one. Each as it was and as it will be.
fn affected<'m>(earlier: &'m Model, later: &'m Model) -> Vec<(&'m Domain, &'m Domain)> {
    let changed =
        later.domains.iter().filter(|new| earlier.domain(new.id).is_none_or(|old| !old.same_as(new)));
    let touched: Vec<_> = changed.flat_map(|domain| domain.referrers.iter().chain([&domain.id])).collect();
    let pairs = later.domains.iter().filter_map(|new| Some((earlier.domain(new.id)?, new)));
    pairs.filter(|(_, new)| touched.contains(&&new.id)).collect()
}

/// Clears what is about to be worked out again, and what belonged to the sources that go.
fn reset(tx: &mut Transaction<'_>, old: &Domain, new: &Domain) -> Result<()> {
    let mut ledger = tx.ledger(new.id)?;
    for source in old.sources.iter().filter(|source| !is_kept(old, new, source.id)) {
        tx.clear_source(new.id, source.id)?;
        ledger.sources.remove(&source.id);
    }
    tx.clear_derived(new.id)?;
    ledger.counts.retain(|&tally, _| !tally.is_derived() && tally != Tally::Tombstones);
    ledger.add(Tally::Tombstones, tx.row_counts(new.id)?.tombstones as i64);
    Ok(tx.put_ledger(new.id, &ledger)?)
}

/// What the later model would cost, in plain words.
fn losses(tx: &mut Transaction<'_>, earlier: &Model, later: &Model) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    for old in &earlier.domains {
        let (ledger, new) = (tx.ledger(old.id)?, later.domain(old.id));
        let mut lose = |count: u64, what: String| {
            losses.extend((count > 0).then(|| format!("{}: {what} ({count})", old.name)))
        };
        for source in old.sources.iter().filter(|source| new.is_none_or(|new| !is_kept(old, new, source.id)))
        {
            let is_its_entry = |tally: &Tally| matches!(*tally, Tally::Quarantined(of, _) if of == source.id);
            let entries =
                ledger.counts.iter().filter(|(tally, _)| is_its_entry(tally)).map(|(_, count)| count).sum();
            lose(entries, format!("the quarantined entities of `{}` would be deleted", source.name));
            lose(
                tx.queue_length(old.id, source.id)?,
                format!("the queued batches of `{}` would be dropped", source.name),
            );
        }
        let Some(new) = new else {
            lose(
                ledger.count(Tally::Live) + ledger.count(Tally::EndDated),
                "its records would be deleted".into(),
            );
            continue;
        };
        if !old.same_as(new) {
            for (loss, count) in record_losses(tx, old, new)? {
                lose(count, describe(&loss));
            }
        }
    }
    Ok(losses)
}

fn record_losses(tx: &mut Transaction<'_>, old: &Domain, new: &Domain) -> Result<BTreeMap<Loss, u64>> {
    let (mut counts, mut ids) = (BTreeMap::new(), HashMap::new());
    walk(tx, old.id, |_, records, _| {
        for record in records {
            let (converted, losses) = convert_record(old, new, record);
            losses.into_iter().for_each(|loss| *counts.entry(loss).or_default() += 1);
            check_ids_stay_apart(new, &converted, &mut ids)?;
        }
        Ok(())
    })?;
    Ok(counts)
}

/// A new `id_key` must not make one entity of two that have a link each.
fn check_ids_stay_apart(
    domain: &Domain,
    record: &Record,
    seen: &mut HashMap<(SourceId, Text), Text>,
) -> Result<()> {
    for source in domain.sources.iter().filter(|source| source.id_key.is_some()) {
        for identity in record.links_of(source.id).map(|link| &link.identity) {
            if let Some(other) = seen.insert((source.id, identity.key.clone()), identity.id.clone()) {
                return Err(Error::Invalid(format!(
                    "the `id_key` of `{}` in `{}` gives the entities `{}` and `{}` the same key. Change it to keep them apart",
                    source.name,
                    domain.name,
                    quoted(&other),
                    quoted(&identity.id),
                )));
            }
        }
    }
    Ok(())
}

fn describe(loss: &Loss) -> String {
    match loss {
        Loss::FieldRemoved(field) => format!("records would lose their value of `{field}`, which is removed"),
        Loss::ValueInvalid(field) => {
            format!("records would lose their value of `{field}`, which no longer fits")
        }
        Loss::RequiredEmpty(field) => {
            format!("records would be left without `{field}`, which becomes required")
        }
        Loss::LinkDropped(source) => format!("records would lose their link to `{source}`"),
    }
}
