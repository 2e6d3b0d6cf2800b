//! The conflicts that have been listed since some moment, such as the start of a sync.

use crosstie_engine::{Facts, Need};
use crosstie_model::ConflictId;

use crate::{Repo, Result, storage::ROWS_AT_ONCE, view::ConflictView};

/// The last conflict that each domain had listed at one moment.
pub struct ConflictMark(Vec<ConflictId>);

impl Repo {
    pub fn conflict_mark(&self) -> Result<ConflictMark> {
        let (mut tx, deployed) = self.read(Need::Overview)?;
        let domains = deployed.model.domains.iter().filter(|domain| self.may_read(domain));
        let last =
            domains.map(|domain| Ok(ConflictId::new(domain.id, tx.ledger(domain.id)?.serials.conflicts)));
        last.collect::<Result<_>>().map(ConflictMark)
    }

    /// Visits each conflict that is newer than the mark and still open, with the name of its domain.
    pub fn for_each_conflict_since(
        &self,
        mark: &ConflictMark,
        mut visit: impl FnMut(&str, ConflictView),
    ) -> Result<()> {
        let (mut tx, deployed) = self.read(Need::Overview)?;
        for &(mut after) in &mark.0 {
            let Some(domain) = deployed.model.domain(after.domain()) else { continue };
            let (masker, last) =
                (self.masker(&deployed.model, domain), tx.ledger(domain.id)?.serials.conflicts);
            while after < ConflictId::new(domain.id, last) {
                let conflicts = tx.conflicts_after(after, ROWS_AT_ONCE)?;
                conflicts.iter().for_each(|conflict| visit(&domain.name, ConflictView::of(masker, conflict)));
                let Some(newest) = conflicts.last() else { break };
                after = newest.id;
            }
        }
        Ok(())
    }
}
