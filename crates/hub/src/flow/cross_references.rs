//! Cross-references, as a steward looks them up and edits them.

use crosstie_engine::{Need, Party, Record, flow::Counterpart};
use crosstie_model::RecordId;
use crosstie_store::{Deed, Patience};
use serde::Deserialize;
use utoipa::IntoParams;

use super::direct::Sides;
use crate::{
    Error, Page, Paging, Repo, Result,
    error::quoted,
    paging::STRIDE,
    records::{identity_of, linked},
    repo::lock_group,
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

impl Repo {
    pub fn cross_reference(
        &self,
        domain: &str,
        Between { from, to }: &Between,
        id: &str,
    ) -> Result<CrossReferenceView> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let sides = Sides::of(&deployed, domain, from, to)?;
        let found =
            linked(&mut tx, sides.domain, sides.from, id)?.and_then(|record| pairs_in(&record, sides).pop());
        let absent =
            || Error::NotFound(format!("`{to}` has no ID for {domain} `{}` of `{from}`", quoted(id)));
        Ok(CrossReferenceView { from_id: id.trim().into(), ..found.ok_or_else(absent)? })
    }

    /// A page holds all those of up to `limit` records. It may be short, or empty, and still have a `next`.
    pub fn cross_references(
        &self,
        domain: &str,
        between: &Between,
        paging: &Paging,
    ) -> Result<Page<CrossReferenceView>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let sides = Sides::of(&deployed, domain, &between.from, &between.to)?;
        let floor = RecordId::floor(sides.domain.id);
        let after = paging.after(|id: &RecordId| id.domain() == sides.domain.id)?.unwrap_or(floor);
        let mut found = self.gathering(paging)?;
        found.fill(
            after,
            |after, stride| Ok(tx.records_after(after, stride)?),
            |record| Some(pairs_in(&record, sides)).filter(|pairs| !pairs.is_empty()),
        )?;
        let Page { items, next } = found.into_page();
        Ok(Page { items: items.concat(), next })
    }

    /// Adds all of them or none. One for an ID that has a counterpart replaces it.
    pub fn add_cross_references(
        &self,
        domain: &str,
        between: &Between,
        pairs: &[CrossReferenceView],
    ) -> Result<()> {
        let (mut tx, deployed) = self.writing(Need::Steward)?;
        let (domain, from) = deployed.contributor(domain, &between.from)?;
        let (_, to) = deployed.contributor(&domain.name, &between.to)?;
        self.check_pairs(between, pairs)?;
        lock_group(&mut tx, domain, Patience::Wait)?;
        for stride in pairs.chunks(STRIDE) {
            let identities: Vec<_> = stride
                .iter()
                .map(|pair| [identity_of(from, pair.from_id.trim()), identity_of(to, pair.id.trim())])
                .collect();
            let parties = || {
                identities.iter().map(|[ours, theirs]| {
                    [Party { source: from, identity: ours }, Party { source: to, identity: theirs }]
                })
            };
            self.decide(&mut tx, &deployed.model, domain, |engine| {
                engine.fetch_parties(domain, parties().flatten())?;
                for ([ours, theirs], pair) in parties().zip(stride) {
                    engine.pair(domain, ours, theirs)?.map_err(|refused| {
                        let (ours, theirs) = (quoted(&pair.from_id), quoted(&pair.id));
                        Error::WrongState(format!(
                            "`{ours}` and `{theirs}` cannot be paired: {}. Nothing was added",
                            refused.0
                        ))
                    })?;
                    if pair.end_dated && domain.is_cross_reference() {
                        engine.end_pair(domain, ours, to)?;
                    }
                }
                Ok(())
            })?;
        }
        let deed = Deed::new("add_cross_references").within(domain).to([&from.name, &to.name]);
        self.commit_deed(tx, deed.with(format!("{} pairs", pairs.len())))
    }

    fn check_pairs(&self, between: &Between, pairs: &[CrossReferenceView]) -> Result<()> {
        if between.from == between.to {
            return Err(Error::Invalid("`from` and `to` are the same source. Name two".into()));
        }
        let (limit, mut seen) = (self.hub.limits().id_bytes, std::collections::HashMap::new());
        for (CrossReferenceView { from_id, id, .. }, number) in pairs.iter().zip(1..) {
            let invalid = |cause: String| {
                Err(Error::Invalid(format!("cross-reference {number} {cause}. Nothing was added")))
            };
            if [from_id, id].iter().any(|id| id.trim().is_empty() || id.len() > limit) {
                return invalid(format!("has an ID that is blank, or past the limit of {limit} bytes"));
            }
            if let Some(other) = seen.insert(from_id.trim(), id.trim()).filter(|other| *other != id.trim()) {
                return invalid(format!(
                    "gives `{}` a second counterpart, beside `{}`",
                    quoted(from_id),
                    quoted(other)
                ));
            }
        }
        Ok(())
    }

    /// The next time that a flow reads the item, it is new to the destination.
    pub fn remove_cross_reference(&self, domain: &str, between: &Between, id: &str) -> Result<()> {
        self.check(Need::Steward)?;
        self.cross_reference(domain, between, id)?;
        let (mut tx, deployed) = self.writing(Need::Steward)?;
        let Sides { domain, from, to } = Sides::of(&deployed, domain, &between.from, &between.to)?;
        lock_group(&mut tx, domain, Patience::Wait)?;
        self.decide(&mut tx, &deployed.model, domain, |engine| {
            let removed =
                engine.unpair(domain, Party { source: from, identity: &identity_of(from, id) }, to)?;
            removed.map_err(|refused| Error::WrongState(format!("it cannot be removed: {}", refused.0)))
        })?;
        self.commit_deed(
            tx,
            Deed::new("remove_cross_reference").within(domain).to([&from.name, &to.name]).to([id]),
        )
    }
}
