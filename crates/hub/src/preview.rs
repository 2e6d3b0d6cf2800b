//! What an action would come to. The real rules run on one snapshot, and what they decide is thrown away.

use crosstie_engine::{self as engine, Engine, Need, Record};
use crosstie_model::{Model, RawEntity};

use crate::{
    EntryAction, RecordAction, Repo, Result,
    quarantine::{entry_named, stored_entry},
    records::survivors,
    repo::record_named,
    view::{Candidate, Case, DueRequest, EntryView, Preview, RecordView},
};

/// How many of the records that refer to the one in hand are looked at.
const MOST_FOLLOWED: usize = 200;
const MOST_CANDIDATES: usize = 10;

impl Repo {
    /// It is refused just as the action would be.
    pub fn preview(&self, domain: &str, id: &str, action: &RecordAction) -> Result<Preview> {
        let (mut tx, deployed) = self.reading(Need::Steward)?;
        let lens = self.lens(&deployed.model, deployed.domain(domain)?);
        let id = self.ready_for(&mut tx, lens, id, action, None)?;
        let mut engine = self.engine(&mut tx, lens.model, lens.domain)?.with_cascade_budget(MOST_FOLLOWED);
        let shown = action.run(&mut engine, &deployed, lens, id)?;
        let mut outlook = engine.preview_changes()?;
        outlook.records.sort_by_key(|record| record.id.domain() != id.domain());
        let is_whole = outlook.is_whole && outlook.records.len() <= MOST_FOLLOWED;
        let mut requests = Vec::new();
        for record in outlook.records.iter().take(MOST_FOLLOWED) {
            requests.extend(self.requests_of(&mut engine, lens.model, record)?);
        }
        let mut view = |id| engine.record(id).map(|record| RecordView::of(lens, &record));
        let (record, split_off) = (view(id)?, (shown != id).then(|| view(shown)).transpose()?);
        Ok(Preview { record, split_off, requests, is_whole })
    }

    /// What each destination has yet to be sent of this record.
    pub fn due_requests(&self, domain: &str, id: &str) -> Result<Vec<DueRequest>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let domain = deployed.domain(domain)?;
        let record = record_named(&mut tx, domain, id)?;
        self.requests_of(&mut self.engine(&mut tx, &deployed.model, domain)?, &deployed.model, &record)
    }

    fn requests_of(&self, engine: &mut Engine, model: &Model, record: &Record) -> Result<Vec<DueRequest>> {
        let mut requests = Vec::new();
        let Some(lens) = model.domain(record.id.domain()).map(|domain| self.lens(model, domain)) else {
            return Ok(requests);
        };
        for replica in &record.replicas {
            let fields = engine.fields_due(record, replica)?;
            requests.extend(fields.and_then(|fields| DueRequest::of(lens, record, replica, &fields)));
        }
        Ok(requests)
    }

    /// An entry beside the records that it may be, with the actions that the rules would now take.
    pub fn case(&self, name: &str) -> Result<Case> {
        let (mut tx, deployed) = self.reading(Need::Overview)?;
        let (domain, id) = entry_named(&deployed, name)?;
        self.check(Need::Read { domain: &domain.name })?;
        let (lens, entry) = (self.lens(&deployed.model, domain), stored_entry(&mut tx, id)?);
        let ids = entry.linked.iter().chain(&entry.problem.candidates).take(MOST_CANDIDATES);
        let mut records: Vec<_> =
            survivors(&mut tx, ids.copied().map(Some).collect())?.into_iter().flatten().collect();
        let mut seen = std::collections::HashSet::new();
        records.retain(|record| record.life != engine::Life::Purged && seen.insert(record.id));
        // The source of a resolved entry may have left the model.
        let values = match domain.source(entry.source) {
            Some(_) => self.engine(&mut tx, lens.model, domain)?.values_of_entry(&entry)?,
            None => Default::default(),
        };
        let may_act = entry.is_open() && self.caller.allows(Need::Steward);
        let mut fits = |action: engine::EntryAction| -> Result<bool> {
            let mut engine = self.engine(&mut tx, lens.model, domain)?.with_cascade_budget(1);
            Ok(may_act && engine.act_on_entry(id, &action).is_ok())
        };
        let mut candidates = Vec::new();
        for record in &records {
            let is_own = entry.linked == Some(record.id);
            let differs = lens.visible_fields().filter(|field| match values.get(field.id) {
                Some(value) => value != record.value(field.id),
                None => entry.entity.get(&field.name).is_some(),
            });
            candidates.push(Candidate {
                record: RecordView::of(lens, record),
                is_own,
                scoring: crosstie_engine::score_against(domain, &values, record).filter(|_| !is_own),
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
        Ok(Case { domain: domain.name.to_string(), entry: EntryView::of(lens, &entry), candidates, actions })
    }
}
