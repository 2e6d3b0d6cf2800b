//! The rules of a subscription. An event only names a record. What is done follows from that record's
//! present state at the publisher and from its footing here, which is why the order of events never matters.
//!
//! All that these rules decide is which entities to send, as the subscription's source. They are then
//! taken in as any others are.

mod course;
mod entities;
mod errand;
mod extract;
mod hooks;
mod position;
mod relationships;
mod terms;

use std::collections::BTreeMap;

use crosstie_model::{DomainId, RawEntity, RecordId};
pub use errand::Errand;
pub use extract::{Enquiry, Extract, Fate, Interest, Outline, Published, Refusal, Selection};
use foldhash::HashMap;
pub(crate) use hooks::Prompts;
pub use position::{Position, Trouble};
pub use terms::{Misfit, Terms};

use self::terms::Fit;
use crate::{Engine, Fault};

/// Why records are being considered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion<'o> {
    /// An event has named them, or catching up has come to them.
    Event,
    /// They are the relationships of these records, which have just become subscribed.
    FollowUp(&'o [RecordId]),
    /// Someone has asked for them, whatever the filter, the action or the strategy says.
    Request,
}

/// Each stage's entities are taken in before the next stage is decided.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// With a simulated creation for each end of a relationship.
    Entities,
    MissingEnds,
    Relationships,
}

/// The entities to send to each domain, in order.
pub type Orders = BTreeMap<DomainId, Vec<RawEntity>>;

/// What a publisher has answered, and the terms on which it is imported.
pub struct Consideration<'c> {
    terms: &'c Terms<'c>,
    occasion: Occasion<'c>,
    named: &'c [Published],
    by_id: HashMap<RecordId, &'c Published>,
}

/// A publisher's record, and the import that it falls under.
#[derive(Clone, Copy)]
struct Subject<'s> {
    record: &'s Published,
    fit: &'s Fit<'s>,
}

impl<'c> Consideration<'c> {
    pub fn new(terms: &'c Terms<'c>, extract: &'c Extract, occasion: Occasion<'c>) -> Self {
        let by_id =
            extract.related.iter().chain(&extract.records).map(|record| (record.id, record)).collect();
        Self { terms, occasion, named: &extract.records, by_id }
    }

    /// Those that can have anything to do.
    pub fn stages(&self) -> &'static [Stage] {
        match self.named().any(|subject| subject.fit.import.is_of_relationships()) {
            true => &[Stage::Entities, Stage::MissingEnds, Stage::Relationships],
            false if self.named.is_empty() => &[],
            false => &[Stage::Entities],
        }
    }

    fn subject(&self, id: RecordId) -> Option<Subject<'c>> {
        Some(Subject { record: self.by_id.get(&id)?, fit: self.terms.fit(id.domain())? })
    }

    fn named(&self) -> impl Iterator<Item = Subject<'c>> {
        self.named
            .iter()
            .filter_map(|record| Some(Subject { record, fit: self.terms.fit(record.id.domain())? }))
    }
}

impl Engine<'_> {
    /// Decides one stage, for the domains of this engine's group.
    pub fn import(&mut self, of: &Consideration, stage: Stage) -> Result<Orders, Fault> {
        let mut orders = Orders::new();
        self.fetch_footings(of)?;
        match stage {
            Stage::Entities => self.import_entities(of, &mut orders)?,
            Stage::MissingEnds => self.import_missing_ends(of, &mut orders)?,
            Stage::Relationships => self.import_relationships(of, &mut orders)?,
        }
        Ok(orders)
    }

    /// Why a publisher's record is here or is not, in words.
    pub fn explain_import(&mut self, of: &Consideration, id: RecordId) -> Result<Option<String>, Fault> {
        let Some(subject) = of.subject(id).filter(|subject| self.set.covers(subject.fit.domain.id)) else {
            return Ok(None);
        };
        let footing = self.footing(subject.fit.key(id))?;
        let course = match subject.fit.import.is_of_relationships() {
            true => self.relationship_course(of, subject, &footing)?,
            false => of.course(subject, &footing),
        };
        Ok(Some(course.describe(subject, &footing)))
    }

    /// This group's records, each with whether it was named itself. A merged one stands for its survivor.
    fn named_here(&self, of: &Consideration, relationships: bool) -> BTreeMap<RecordId, bool> {
        let mut found = BTreeMap::new();
        let is_wanted =
            |fit: &Fit| self.set.covers(fit.domain.id) && fit.import.is_of_relationships() == relationships;
        for Subject { record, .. } in of.named().filter(|subject| is_wanted(subject.fit)) {
            match record.fate {
                Fate::Merged(survivor) => drop(found.entry(survivor).or_insert(false)),
                _ => drop(found.insert(record.id, true)),
            }
        }
        found
    }
}
