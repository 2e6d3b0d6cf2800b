//! Cross-references, as a steward looks them up and edits them.

use std::collections::HashMap;

use crosstie_engine::{Need, Record, SourceEntity, flow::Counterpart};
use crosstie_model::RecordId;
use crosstie_store::AuditEntry;
use serde::Deserialize;
use utoipa::IntoParams;

use super::direct::Sides;
use crate::{
    Invalid, Missing, Page, Paging, Repo, Result, WrongState, identity_of,
    storage::{ROWS_AT_ONCE, linked},
    view::CrossReferenceView,
};

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Between {
    /// The source whose IDs are known.
    pub from: String,
    /// The source whose IDs are wanted.
    pub to: String,
}

fn pairs_in(record: &Record, Sides { domain, from, to }: Sides) -> Vec<CrossReferenceView> {
    let theirs = match record.counterpart(domain, to) {
        Counterpart::Known(id) => Some(id.to_string()),
        _ => record.links_of(to.id).next().map(|link| link.identity.id.to_string()),
    };
    let own = (!from.contributes).then(|| record.id.to_string());
    let ours = record.links_of(from.id).map(|link| link.identity.id.to_string()).chain(own);
    ours.filter_map(|from_id| {
        Some(CrossReferenceView { from_id, id: theirs.clone()?, end_dated: !record.is_live() })
    })
    .collect()
}

/// The IDs that two sources have for the things of one domain.
#[derive(Clone, Copy)]
pub struct CrossReferences<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) domain: &'r str,
    pub(crate) between: &'r Between,
}

impl CrossReferences<'_> {
    pub fn get(&self, id: &str) -> Result<CrossReferenceView> {
        let Between { from, to } = self.between;
        let (mut tx, deployed) = self.repo.read(Need::Read { domain: self.domain })?;
        let sides = Sides::of(&deployed, self.domain, from, to)?;
        let found =
            linked(&mut tx, sides.domain, sides.from, id)?.and_then(|record| pairs_in(&record, sides).pop());
        let absent = || Missing::NoCrossReference {
            domain: sides.domain.name.clone(),
            from: sides.from.name.clone(),
            to: sides.to.name.clone(),
            id: id.into(),
        };
        Ok(CrossReferenceView { from_id: id.trim().into(), ..found.ok_or_else(absent)? })
    }

    /// A page holds all the cross-references of up to `limit` records. It may be short, or empty, and still have a
    /// `next`.
    pub fn list(&self, paging: &Paging) -> Result<Page<CrossReferenceView>> {
        let (mut tx, deployed) = self.repo.read(Need::Read { domain: self.domain })?;
        let sides = Sides::of(&deployed, self.domain, &self.between.from, &self.between.to)?;
        let floor = RecordId::floor(sides.domain.id);
        let after = paging.after(|id: &RecordId| id.domain() == sides.domain.id)?.unwrap_or(floor);
        let mut found = self.repo.page_builder(paging)?;
        found.fill(
            after,
            |after, limit| Ok(tx.records_after(after, limit)?),
            |record| Some(pairs_in(&record, sides)).filter(|pairs| !pairs.is_empty()),
        )?;
        let Page { items, next } = found.into_page();
        Ok(Page { items: items.concat(), next })
    }

    /// Adds all the pairs or none. If an ID already has a counterpart, the new pair replaces it.
    pub fn add(&self, pairs: &[CrossReferenceView]) -> Result<()> {
        let (mut tx, deployed) = self.repo.write(Need::Steward, self.domain)?;
        let (domain, from) = deployed.contributor(self.domain, &self.between.from)?;
        let (_, to) = deployed.contributor(&domain.name, &self.between.to)?;
        self.check_pairs(pairs)?;
        for some in pairs.chunks(ROWS_AT_ONCE) {
            let identities: Vec<_> = some
                .iter()
                .map(|pair| [identity_of(from, pair.from_id.trim()), identity_of(to, pair.id.trim())])
                .collect();
            let entities = || {
                identities.iter().map(|[ours, theirs]| {
                    [
                        SourceEntity { source: from, identity: ours },
                        SourceEntity { source: to, identity: theirs },
                    ]
                })
            };
            tx.decide(domain, |engine| {
                engine.prefetch_for_pairing(domain, entities().flatten())?;
                for ([ours, theirs], pair) in entities().zip(some) {
                    engine.pair(domain, ours, theirs)?.map_err(|refused| WrongState::CannotPair {
                        from_id: (&pair.from_id).into(),
                        id: (&pair.id).into(),
                        cause: refused.0,
                    })?;
                    if pair.end_dated && domain.is_cross_reference() {
                        engine.end_pair(domain, ours, to)?;
                    }
                }
                Ok(())
            })?;
        }
        let entry = AuditEntry::new("add_cross_references").within(domain).to([&from.name, &to.name]);
        tx.commit_audited(entry.with(format!("{} pairs", pairs.len())))
    }

    fn check_pairs(&self, pairs: &[CrossReferenceView]) -> Result<()> {
        if self.between.from == self.between.to {
            return Err(Invalid::SameSource.into());
        }
        let (limit, mut seen) = (self.repo.hub.limits().id_bytes, HashMap::new());
        for (CrossReferenceView { from_id, id, .. }, number) in pairs.iter().zip(1..) {
            if [from_id, id].iter().any(|id| id.trim().is_empty() || id.len() > limit) {
                return Err(Invalid::BadCrossReference { number, limit }.into());
            }
            if let Some(other) = seen.insert(from_id.trim(), id.trim()).filter(|other| *other != id.trim()) {
                return Err(Invalid::SecondCounterpart {
                    number,
                    from_id: from_id.into(),
                    other: other.into(),
                }
                .into());
            }
        }
        Ok(())
    }

    /// The next time that a flow reads the item, it is new to the destination.
    pub fn remove(&self, id: &str) -> Result<()> {
        self.repo.check(Need::Steward)?;
        self.get(id)?;
        let (mut tx, deployed) = self.repo.write(Need::Steward, self.domain)?;
        let Sides { domain, from, to } =
            Sides::of(&deployed, self.domain, &self.between.from, &self.between.to)?;
        tx.decide(domain, |engine| {
            let removed =
                engine.unpair(domain, SourceEntity { source: from, identity: &identity_of(from, id) }, to)?;
            removed.map_err(|refused| WrongState::CannotUnpair { cause: refused.0 }.into())
        })?;
        tx.commit_audited(
            AuditEntry::new("remove_cross_reference").within(domain).to([&from.name, &to.name]).to([id]),
        )
    }
}
