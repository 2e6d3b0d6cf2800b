//! Previews an action. The real rules run on one snapshot, and what they decide is thrown away.

use crosstie_engine::Need;

use super::{Stewardship, actions::RecordAction};
use crate::{
    Result,
    query::due_requests_of,
    view::{Preview, RecordView},
};

/// How many of the records that refer to the one in hand are looked at.
const MAX_PREVIEWED_RECORDS: usize = 200;

impl Stewardship<'_> {
    /// It is refused just as the action would be.
    pub fn preview(&self, id: &str, action: &RecordAction) -> Result<Preview> {
        let (mut tx, deployed) = self.repo.read(Need::Steward)?;
        let masker = self.repo.masker(&deployed.model, deployed.domain(self.domain)?);
        let id = self.check_action(&mut tx, masker, id, action, None)?;
        let mut engine = tx.engine(masker.domain)?.with_cascade_budget(MAX_PREVIEWED_RECORDS);
        let shown = action.run(&mut engine, &deployed, masker, id)?;
        let mut changes = engine.preview_changes()?;
        changes.records.sort_by_key(|record| record.id.domain() != id.domain());
        let is_whole = changes.is_whole && changes.records.len() <= MAX_PREVIEWED_RECORDS;
        let mut requests = Vec::new();
        for record in changes.records.iter().take(MAX_PREVIEWED_RECORDS) {
            requests.extend(due_requests_of(self.repo, &mut engine, masker.model, record)?);
        }
        let mut view = |id| engine.record(id).map(|record| RecordView::of(masker, &record));
        let (record, split_off) = (view(id)?, (shown != id).then(|| view(shown)).transpose()?);
        Ok(Preview { record, split_off, requests, is_whole })
    }
}
