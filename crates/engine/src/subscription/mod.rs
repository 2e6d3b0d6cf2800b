//! The rules of a subscription, by which a repository imports the records of another, its publisher.
//!
//! An event only names a record. What is done follows from that record's present state at the publisher and its
//! local state here, which is why the order of events never matters. These rules only decide which entities to
//! send, as the subscription's source. The hub then takes those in like any others.
//!
//! `extract` is what the publisher is asked and answers, and `plan` checks the subscription against the publisher's
//! model. `decision` and `relationships` decide about each record, and `entities` turns a decision into entities.
//! `position` is the stored progress. `hooks` notices further work, which is stored as a `task`.

mod decision;
mod entities;
mod extract;
mod hooks;
mod plan;
mod position;
mod relationships;
mod task;

use std::collections::BTreeMap;

use crosstie_model::{DomainId, RawEntity, RecordId};
pub use extract::{Enquiry, Extract, Fate, Interest, Outline, Published, Refusal, Selection};
use foldhash::HashMap;
pub(crate) use hooks::PendingTasks;
pub use plan::{ImportPlan, ImportProblem};
pub use position::{Position, SubscriptionFailure};
pub use task::SubscriptionTask;

use self::plan::ActiveImport;
use crate::{Engine, EngineError};

/// Why records are being considered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImportTrigger<'o> {
    /// An event has named them, or a catch-up has reached them.
    Event,
    /// They are the relationships of these records, which have just become subscribed.
    FollowUp(&'o [RecordId]),
    /// Someone has asked for them, whatever the filter, the action or the strategy says.
    Request,
}

/// The steps of an import. Each stage's entities are taken in before the next stage is decided, so that a
/// relationship finds its ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImportStage {
    /// The named records. Each absent end of a named relationship is also considered, as if it had just been
    /// created.
    Entities,
    /// The ends that are still absent, and that a relationship's strategy brings in regardless of their own filter.
    MissingEnds,
    Relationships,
}

/// The entities to send to each domain, in order.
pub type EntitiesByDomain = BTreeMap<DomainId, Vec<RawEntity>>;

/// The records that a publisher has sent, why they were asked for, and the plan by which they are imported.
pub struct ImportContext<'c> {
    plan: &'c ImportPlan<'c>,
    trigger: ImportTrigger<'c>,
    named: &'c [Published],
    by_id: HashMap<RecordId, &'c Published>,
}

/// A publisher's record, and the import that it falls under.
#[derive(Clone, Copy)]
struct ImportCandidate<'s> {
    record: &'s Published,
    active: &'s ActiveImport<'s>,
}

impl<'c> ImportContext<'c> {
    pub fn new(plan: &'c ImportPlan<'c>, extract: &'c Extract, trigger: ImportTrigger<'c>) -> Self {
        let by_id =
            extract.related.iter().chain(&extract.records).map(|record| (record.id, record)).collect();
        Self { plan, trigger, named: &extract.records, by_id }
    }

    /// The stages that can have anything to do.
    pub fn stages(&self) -> &'static [ImportStage] {
        match self.named().any(|candidate| candidate.active.import.is_of_relationships()) {
            true => &[ImportStage::Entities, ImportStage::MissingEnds, ImportStage::Relationships],
            false if self.named.is_empty() => &[],
            false => &[ImportStage::Entities],
        }
    }

    fn candidate(&self, id: RecordId) -> Option<ImportCandidate<'c>> {
        Some(ImportCandidate { record: self.by_id.get(&id)?, active: self.plan.active_import(id.domain())? })
    }

    fn named(&self) -> impl Iterator<Item = ImportCandidate<'c>> {
        self.named.iter().filter_map(|record| {
            Some(ImportCandidate { record, active: self.plan.active_import(record.id.domain())? })
        })
    }
}

impl Engine<'_> {
    /// Decides one stage, for the domains of this engine's group.
    pub fn import(
        &mut self,
        context: &ImportContext,
        stage: ImportStage,
    ) -> Result<EntitiesByDomain, EngineError> {
        let mut to_send = EntitiesByDomain::new();
        self.prefetch_local_states(context)?;
        match stage {
            ImportStage::Entities => self.import_entities(context, &mut to_send)?,
            ImportStage::MissingEnds => self.import_missing_ends(context, &mut to_send)?,
            ImportStage::Relationships => self.import_relationships(context, &mut to_send)?,
        }
        Ok(to_send)
    }

    /// Why a publisher's record is here or is not, in words.
    pub fn explain_import(
        &mut self,
        context: &ImportContext,
        id: RecordId,
    ) -> Result<Option<String>, EngineError> {
        let Some(candidate) =
            context.candidate(id).filter(|candidate| self.set.covers(candidate.active.domain.id))
        else {
            return Ok(None);
        };
        let local = self.local_state(candidate.active.key(id))?;
        let decision = match candidate.active.import.is_of_relationships() {
            true => self.decide_relationship(context, candidate, &local)?,
            false => context.decide(candidate, &local),
        };
        Ok(Some(decision.describe(candidate, &local)))
    }

    /// The named records of this engine's group of domains. A merged record is replaced by its survivor, and the
    /// flag says whether the record was named itself.
    fn named_in_group(&self, context: &ImportContext, relationships: bool) -> BTreeMap<RecordId, bool> {
        let mut found = BTreeMap::new();
        let is_wanted = |active: &ActiveImport| {
            self.set.covers(active.domain.id) && active.import.is_of_relationships() == relationships
        };
        for ImportCandidate { record, .. } in context.named().filter(|candidate| is_wanted(candidate.active))
        {
            match record.fate {
                Fate::Merged(survivor) => drop(found.entry(survivor).or_insert(false)),
                _ => drop(found.insert(record.id, true)),
            }
        }
        found
    }
}
