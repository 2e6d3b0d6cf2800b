//! What a steward needs to decide a quarantine entry.

use std::collections::HashSet;

use crosstie_engine::{self as engine, Need};
use crosstie_model::RawEntity;

use super::{Quarantine, actions::EntryAction, entry_named, stored_entry};
use crate::{
    Result,
    storage::survivors,
    view::{Candidate, EntryReview, EntryView, RecordView},
};

const MAX_CANDIDATES: usize = 10;

impl Quarantine<'_> {
    /// An entry beside the records that it may be, with the actions that the rules would now take.
    pub fn review(&self, name: &str) -> Result<EntryReview> {
        let (mut tx, deployed) = self.repo.read(Need::Overview)?;
        let (domain, id) = entry_named(&deployed, name)?;
        self.repo.check(Need::Read { domain: &domain.name })?;
        let (masker, entry) = (self.repo.masker(&deployed.model, domain), stored_entry(&mut tx, id)?);
        let ids = entry.linked.iter().chain(&entry.problem.candidates).take(MAX_CANDIDATES);
        let mut records: Vec<_> =
            survivors(&mut tx, ids.copied().map(Some).collect())?.into_iter().flatten().collect();
        let mut seen = HashSet::new();
        records.retain(|record| record.life != engine::Life::Purged && seen.insert(record.id));
        // The source of a resolved entry may have left the model.
        let values = match domain.source(entry.source) {
            Some(_) => tx.engine(domain)?.values_of_entry(&entry)?,
            None => Default::default(),
        };
        let may_act = entry.is_open() && self.repo.caller.allows(Need::Steward);
        let mut fits = |action: engine::EntryAction| -> Result<bool> {
            let mut engine = tx.engine(domain)?.with_cascade_budget(1);
            Ok(may_act && engine.act_on_entry(id, &action).is_ok())
        };
        let mut candidates = Vec::new();
        for record in &records {
            let is_own = entry.linked == Some(record.id);
            let differs = masker.visible_fields().filter(|field| match values.get(field.id) {
                Some(value) => value != record.value(field.id),
                None => entry.entity.get(&field.name).is_some(),
            });
            candidates.push(Candidate {
                record: RecordView::of(masker, record),
                is_own,
                scoring: engine::score_against(domain, &values, record).filter(|_| !is_own),
                differs: differs.map(|field| field.name.to_string()).collect(),
                can_link: !is_own && fits(engine::EntryAction::Link(record.id))?,
            });
        }
        let mut actions = Vec::new();
        for (ours, theirs) in [
            (
                EntryAction::Resubmit(RawEntity::default()),
                engine::EntryAction::Resubmit(RawEntity::default()),
            ),
            (EntryAction::Create, engine::EntryAction::Create),
            (EntryAction::Restore, engine::EntryAction::Restore),
            (EntryAction::Approve, engine::EntryAction::Approve),
            (EntryAction::Reject, engine::EntryAction::Reject),
            (EntryAction::Delete, engine::EntryAction::Delete),
        ] {
            actions.extend(fits(theirs)?.then_some(ours));
        }
        Ok(EntryReview {
            domain: domain.name.to_string(),
            entry: EntryView::of(masker, &entry),
            candidates,
            actions,
        })
    }
}
