//! What a direct flow asks of its cross-references.

use std::collections::{BTreeSet, HashMap};

use crosstie_engine::{
    Facts, Tally,
    flow::{Counterpart, CreatingFlow, IdOwner, source_ids},
};
use crosstie_model::{Domain, Source, Text, flow::DirectFlow};
use crosstie_store::FlowId;
use serde_json::Value as Json;

use super::store::FlowStore;
use crate::{
    Deployed, Result,
    storage::{RepoTransaction, linked_records},
};

/// The domain of a cross-reference, and the two sources whose IDs it pairs.
#[derive(Clone, Copy)]
pub(super) struct Sides<'d> {
    pub domain: &'d Domain,
    pub from: &'d Source,
    pub to: &'d Source,
}

impl<'d> Sides<'d> {
    pub fn of(deployed: &'d Deployed, domain: &str, from: &str, to: &str) -> Result<Self> {
        let (domain, from) = deployed.source(domain, from)?;
        Ok(Self { domain, from, to: deployed.source(&domain.name, to)?.1 })
    }
}

/// For each of a flow's cross-references, what the destination has for some of the source's IDs.
pub struct Counterparts(Vec<HashMap<Text, Counterpart>>);

impl Counterparts {
    pub fn get(&self, index: usize, id: &str) -> Counterpart {
        self.0[index].get(id).cloned().unwrap_or(Counterpart::Absent)
    }

    /// An item that is about to be queued will create this.
    pub fn expect(&mut self, index: usize, id: &str) {
        if let Some(counterpart @ Counterpart::Absent) = self.0[index].get_mut(id) {
            *counterpart = Counterpart::Expected;
        }
    }
}

impl FlowStore {
    pub(super) fn sides<'d>(&self, deployed: &'d Deployed) -> Result<Vec<Sides<'d>>> {
        let Some(flow) = self.flow().as_direct() else { return Ok(Vec::new()) };
        let (from, to) = (&flow.from.connection.name, &flow.to.connection.name);
        flow.cross_references
            .iter()
            .map(|reference| Sides::of(deployed, &reference.domain, from, to))
            .collect()
    }

    /// Looks up the counterpart of every ID that these items name.
    pub fn counterparts<'j>(
        &self,
        flow: &DirectFlow,
        items: impl Iterator<Item = &'j Json> + Clone,
    ) -> Result<Counterparts> {
        let (mut tx, mut all) = (self.read()?, Vec::new());
        for (reference, sides) in flow.cross_references.iter().zip(self.sides(&self.deployed)?) {
            let ids: BTreeSet<_> =
                items.clone().flat_map(|item| source_ids(reference, item)).flatten().collect();
            let ids: Vec<Text> = ids.into_iter().map(Text::from).collect();
            let records = linked_records(&mut tx, sides.domain, sides.from, &ids)?;
            let known = records.iter().map(|record| {
                record
                    .as_ref()
                    .map_or(Counterpart::Absent, |record| record.counterpart(sides.domain, sides.to))
            });
            let mut counterparts = ids.into_iter().zip(known).collect();
            self.note_creates_on_the_way(&mut tx, sides, all.is_empty(), &mut counterparts)?;
            all.push(counterparts);
        }
        Ok(Counterparts(all))
    }

    /// Reads what flows have queued or in doubt for the IDs that have no counterpart yet.
    fn note_creates_on_the_way(
        &self,
        tx: &mut RepoTransaction<'_>,
        sides: Sides,
        is_subject: bool,
        counterparts: &mut HashMap<Text, Counterpart>,
    ) -> Result<()> {
        let absent: Vec<_> = counterparts
            .iter()
            .filter(|(_, one)| **one == Counterpart::Absent)
            .map(|(id, _)| id.clone())
            .collect();
        for other in self.model().flows.iter().filter(|_| !absent.is_empty()) {
            let id = FlowId::of(self.deployed.deployment.repo, &other.name);
            let ends = (&sides.from.name, &sides.to.name);
            match other.as_direct().and_then(|flow| CreatingFlow::of(flow, &sides.domain.name, ends)) {
                None => {}
                // A flow's own message for its subject is the very item that is being decided.
                Some(_) if is_subject && id == self.id => {}
                Some(CreatingFlow::IntoSource) => {
                    let counts = CreatingFlow::UNANSWERED.iter().map(|&state| tx.message_count(id, state, 1));
                    if counts.sum::<Result<u64, _>>()? > 0 {
                        counterparts.extend(absent.iter().map(|id| (id.clone(), Counterpart::InDoubt)));
                        break;
                    }
                }
                Some(CreatingFlow::SameDirection) => {
                    for message in tx.messages(id, &absent)?.into_iter().flatten() {
                        let counterpart =
                            counterparts.entry(message.key.clone()).or_insert(Counterpart::Absent);
                        counterpart.note_waiting_create(&message, is_subject);
                    }
                }
            }
        }
        Ok(())
    }

    /// Who has each of the destination's IDs already.
    pub fn owners(&self, ids: &[Text]) -> Result<Vec<Option<IdOwner>>> {
        if let Some(flow) = self.flow().as_hub() {
            return if flow.reads { self.owners_of_rows(ids) } else { self.owners_in_mirror(ids) };
        }
        let Some(&Sides { domain, from, to }) = self.sides(&self.deployed)?.first() else {
            return Ok(vec![None; ids.len()]);
        };
        let records = linked_records(&mut self.read()?, domain, to, ids)?;
        Ok(records.into_iter().map(|record| IdOwner::of_cross_reference(&record?, from.id)).collect())
    }

    /// A number that changes whenever a cross-reference appears that the flow's deferred items may be waiting for.
    pub fn links_awaited(&self) -> Result<u64> {
        let mut tx = self.read()?;
        let count = |sides: &Sides| {
            let ledger = tx.ledger(sides.domain.id)?;
            let links = [sides.from, sides.to].map(|source| ledger.count(Tally::Links(source.id)));
            Ok(links[0] + links[1] + ledger.serials.deliveries)
        };
        self.sides(&self.deployed)?.iter().map(count).sum()
    }
}
