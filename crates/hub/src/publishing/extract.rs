//! A publisher's side of a subscription: the present state of many records, from one snapshot.

use std::collections::{BTreeMap, HashSet};

use crosstie_engine::{
    Facts, Need, Probe, Record, Space,
    subscription::{Enquiry, Extract, Fate, Interest, Outline, Published, Refusal, Selection},
};
use crosstie_model::{Domain, DomainId, Expression, Field, RecordId, SearchBudget};
use serde_json::Value as Json;

use super::Publishing;
use crate::{
    Deployed, Error, Invalid, NameKind, Result,
    storage::{RepoTransaction, survivors},
};

const MAX_RECORDS: usize = 10_000;
/// About how much text an answer holds before it takes no further record.
const MAX_BYTES: usize = 8 << 20;
/// How many records are read at once, and how many records' relationships.
const RECORDS_AT_ONCE: usize = 500;
const ENDS_AT_ONCE: usize = 100;

/// A domain, as it is shown to this caller for this enquiry.
struct Offer<'m> {
    domain: &'m Domain,
    fields: Vec<&'m Field>,
    filter: Option<Expression>,
}

type Offers<'m> = BTreeMap<DomainId, Offer<'m>>;

/// A selected record, with the index in the selection of what led to it: its own ID, or for a relationship one of its
/// ends.
type Selected = (usize, RecordId);

impl Publishing<'_> {
    pub fn extract(&self, enquiry: &Enquiry) -> Result<Extract> {
        let (mut tx, deployed) = self.repo.read(Need::Overview)?;
        if !(1..=MAX_RECORDS).contains(&enquiry.limit) {
            return Err(Invalid::BadLimit { limit: enquiry.limit, most: MAX_RECORDS }.into());
        }
        let (mut extract, mut offers) = (Extract::default(), Offers::new());
        for (name, interest) in &enquiry.domains {
            match self.offer(&deployed, name, interest) {
                Ok((outline, offer)) => {
                    offers.insert(outline.tag, offer);
                    extract.domains.insert(name.clone(), outline);
                }
                Err(refusal) => drop(extract.refusals.insert(name.clone(), refusal)),
            }
        }
        let selected = select(&mut tx, &offers, &enquiry.selection, enquiry.limit + 1)?;
        let (named, related, bytes) = Default::default();
        let mut builder = ExtractBuilder { offers: &offers, extract: &mut extract, named, related, bytes };
        let taken = builder.fill(&mut tx, &selected[..selected.len().min(enquiry.limit)])?;
        extract.rest = selected[..taken]
            .last()
            .filter(|_| taken < selected.len())
            .map(|&last| rest(&enquiry.selection, last));
        Ok(extract)
    }

    fn offer<'m>(
        &self,
        deployed: &'m Deployed,
        name: &str,
        interest: &Interest,
    ) -> Result<(Outline, Offer<'m>), Refusal> {
        self.repo.check(Need::Read { domain: name }).map_err(|error| Refusal::Access(error.to_string()))?;
        let domain = deployed.model.domain_named(name).ok_or_else(|| {
            let readable = deployed.model.domains.iter().filter(|domain| self.repo.may_read(domain));
            Refusal::Domain(
                Error::unknown_name(
                    NameKind::PublishedDomain,
                    name,
                    readable.map(|domain| domain.name.as_str()),
                )
                .to_string(),
            )
        })?;
        let masker = self.repo.masker(&deployed.model, domain);
        let filter = interest.filter.as_deref().map(|text| Expression::over(domain, text));
        let filter = filter.transpose().map_err(|error| Refusal::Filter(error.0))?;
        if let Some(hidden) = filter.iter().flat_map(Expression::fields).find(|field| masker.hides(field)) {
            return Err(Refusal::Access(self.repo.masked(&hidden.name).to_string()));
        }
        let outline = Outline {
            tag: domain.id,
            fields: masker.visible_fields().map(|field| (field.name.to_string(), field.masked)).collect(),
            ends: domain.ends().map(|ends| ends.map(|(_, end)| end.to.to_string())),
        };
        let wanted: HashSet<_> = interest.fields.iter().map(String::as_str).collect();
        let fields = masker.visible_fields().filter(|field| wanted.contains(field.name.as_str())).collect();
        Ok((outline, Offer { domain, fields, filter }))
    }
}

/// The first `limit` of a selection, in its order.
fn select(
    tx: &mut RepoTransaction<'_>,
    offers: &Offers,
    selection: &Selection,
    limit: usize,
) -> Result<Vec<Selected>> {
    match selection {
        Selection::Records(ids) => Ok(ids.iter().copied().enumerate().take(limit).collect()),
        Selection::All { domain, after } => {
            let Some(tag) = offers
                .values()
                .map(|offer| offer.domain)
                .find(|one| one.name.as_str() == domain)
                .map(|one| one.id)
            else {
                return Ok(Vec::new());
            };
            let (ledger, first) = (tx.ledger(tag)?, after.map_or(0, RecordId::serial) + 1);
            let serials = ledger.record_serials().flat_map(|run| first.max(*run.start())..=*run.end());
            Ok(serials.map(|serial| (0, RecordId::new(tag, serial))).take(limit).collect())
        }
        Selection::Relationships { of, after } => {
            let mut probes = Vec::new();
            for (index, end) in of.iter().enumerate() {
                let after = after.filter(|_| index == 0).map_or(0, |id| id.0);
                let touches = |domain: &&Domain| {
                    domain.ends().iter().flatten().any(|(_, kind)| kind.target == Some(end.domain()))
                };
                let domains = offers.values().map(|offer| offer.domain).filter(touches);
                probes.extend(
                    domains
                        .map(|domain| (index, Probe { key: Space::Referrers.key(domain.id, end.0), after })),
                );
            }
            let mut selected = Vec::new();
            for probes in probes.chunks(ENDS_AT_ONCE) {
                let room = limit.saturating_sub(selected.len());
                if room == 0 {
                    break;
                }
                let found = tx.index(&probes.iter().map(|&(_, probe)| probe).collect::<Vec<_>>(), room)?;
                let found = probes
                    .iter()
                    .zip(found)
                    .flat_map(|(&(index, _), ids)| ids.into_iter().map(move |id| (index, RecordId(id))));
                selected.extend(found.take(room));
            }
            Ok(selected)
        }
    }
}

fn rest(selection: &Selection, (index, last): Selected) -> Selection {
    match selection {
        Selection::Records(ids) => Selection::Records(ids[index + 1..].into()),
        Selection::Relationships { of, .. } => {
            Selection::Relationships { of: of[index..].into(), after: Some(last) }
        }
        Selection::All { domain, .. } => Selection::All { domain: domain.clone(), after: Some(last) },
    }
}

/// An answer as it grows.
struct ExtractBuilder<'f> {
    offers: &'f Offers<'f>,
    extract: &'f mut Extract,
    named: HashSet<RecordId>,
    related: HashSet<RecordId>,
    bytes: usize,
}

impl ExtractBuilder<'_> {
    /// Adds the selected records until the answer is large or its filters have cost enough, and says how many it took.
    fn fill(&mut self, tx: &mut RepoTransaction<'_>, selected: &[Selected]) -> Result<usize> {
        let (mut taken, budget) = (0, SearchBudget::start());
        for some in selected.chunks(RECORDS_AT_ONCE) {
            let (ids, mut records): (Vec<_>, _) = (some.iter().map(|&(_, id)| id).collect(), Vec::new());
            for (&id, record) in ids.iter().zip(tx.records(&ids)?) {
                if budget.is_spent() {
                    break;
                }
                records.push(publish(tx, self.offers, id, record.as_ref())?);
            }
            let mut targets = targets_of(tx, records.iter_mut().flatten())?;
            for record in records {
                if self.bytes > MAX_BYTES {
                    return Ok(taken);
                }
                if let Some(mut record) = record {
                    self.relate(tx, &mut record, &mut targets)?;
                    self.extract.records.extend(self.named.insert(record.id).then_some(record));
                }
                taken += 1;
            }
            if budget.is_spent() {
                break;
            }
        }
        Ok(taken)
    }

    /// Replaces the IDs that the record points to by their survivors, which are the next items of `targets`, and adds
    /// those records to the extract.
    fn relate(
        &mut self,
        tx: &mut RepoTransaction<'_>,
        record: &mut Published,
        targets: &mut Targets,
    ) -> Result<()> {
        self.bytes += weight_of(record);
        for (pointer, target) in pointers_in(record).zip(targets) {
            *pointer = target.as_ref().map_or(*pointer, |target| target.id);
            if self.related.insert(*pointer)
                && let Some(mut related) = publish(tx, self.offers, *pointer, target.as_ref())?
            {
                // The survivor of a merged relationship has ends of its own.
                let mut further = targets_of(tx, [&mut related])?;
                self.relate(tx, &mut related, &mut further)?;
                self.extract.related.push(related);
            }
        }
        Ok(())
    }
}

type Targets = std::vec::IntoIter<Option<Record>>;

fn targets_of<'p>(
    tx: &mut RepoTransaction<'_>,
    records: impl IntoIterator<Item = &'p mut Published>,
) -> Result<Targets> {
    let pointers = records.into_iter().flat_map(pointers_in).map(|id| Some(*id)).collect();
    Ok(survivors(tx, pointers)?.into_iter())
}

/// The other records without which this one cannot be considered.
fn pointers_in(record: &mut Published) -> impl Iterator<Item = &mut RecordId> {
    let survivor = if let Fate::Merged(survivor) = &mut record.fate { Some(survivor) } else { None };
    survivor.into_iter().chain(record.ends.iter_mut().flatten())
}

/// None if its domain is not on offer.
fn publish(
    tx: &mut RepoTransaction<'_>,
    offers: &Offers,
    id: RecordId,
    record: Option<&Record>,
) -> Result<Option<Published>> {
    let Some(Offer { domain, fields, filter }) = offers.get(&id.domain()) else { return Ok(None) };
    let Some(record) = record else { return Ok(Some(Published::gone(id))) };
    let related = record.related_records();
    let standing_for = survivors(tx, related.iter().copied().map(Some).collect())?;
    let absorbed = related
        .into_iter()
        .zip(standing_for)
        .filter(|(_, survivor)| survivor.as_ref().is_some_and(|one| one.id == id));
    let absorbed = absorbed.map(|(related, _)| related).collect();
    Ok(Some(Published { absorbed, ..Published::of(domain, record, fields, filter.as_ref()) }))
}

fn weight_of(record: &Published) -> usize {
    fn of(value: &Json) -> usize {
        match value {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(|item| 4 + of(item)).sum(),
            Json::Object(members) => members.iter().map(|(name, member)| name.len() + of(member)).sum(),
            _ => 8,
        }
    }
    record.fields.iter().map(|(name, value)| name.len() + of(value)).sum()
}
