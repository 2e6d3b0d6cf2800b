//! Gives a link the new ID of its entity.

use crosstie_engine::Need;
use crosstie_model::Raw;
use crosstie_store::AuditEntry;

use super::Intake;
use crate::{Result, WrongState, identity_of, storage::new_identity};

impl Intake<'_> {
    /// Returns the ID of the entity's record.
    pub fn swap_entity_id(&self, old: &str, new: &str) -> Result<String> {
        self.repo.check_may_send(self.source)?;
        // An entity that is still queued under the old ID would find no link after the swap, and would make a
        // duplicate.
        if !self.finish_queue()? {
            return Err(WrongState::PausedWithQueue { name: self.source.into() }.into());
        }
        let (mut tx, deployed) = self.repo.write(Need::Send { source: self.source }, self.domain)?;
        let (domain, source) = deployed.sender(self.domain, self.source)?;
        let old = identity_of(source, old);
        let new = new_identity(source, "new", &Raw::Text(new.into()), self.repo.hub.limits())?;
        let record = tx.decide(domain, |engine| Ok(engine.swap_id(domain, source, &old, &new)?))?;
        let change = format!("{}/{} is now {}", source.name, old.id, new.id);
        tx.commit_audited(AuditEntry::new("swap_id").within(domain).to([record]).with(change))?;
        Ok(record.to_string())
    }
}
