//! Gives a link the new ID of its entity.

use crosstie_engine::Need;
use crosstie_store::{Deed, Patience};

use crate::{Error, Repo, Result, identity_of, repo::lock_group};

impl Repo {
    /// Returns the ID of the entity's record.
    pub fn swap_entity_id(&self, domain: &str, source: &str, old: &str, new: &str) -> Result<String> {
        self.check_may_send(source)?;
        // A queued entity under the old ID would come too late, and make a duplicate.
        if !self.finish_queue(domain, source)? {
            return Err(Error::WrongState(format!(
                "`{source}` is paused with batches queued, which may use the old ID. Resume it, or cancel them"
            )));
        }
        let (mut tx, deployed) = self.writing(Need::Send { source })?;
        let (domain, source) = deployed.sender(domain, source)?;
        let old = identity_of(source, old);
        let new =
            self.identity(source, new.into()).map_err(|cause| Error::Invalid(format!("the new {cause}")))?;
        lock_group(&mut tx, domain, Patience::Wait)?;
        let record = self.decide(&mut tx, &deployed.model, domain, |engine| {
            Ok(engine.swap_id(domain, source, &old, &new)?)
        })?;
        let change = format!("{}/{} is now {}", source.name, old.id, new.id);
        self.commit_deed(tx, Deed::new("swap_id").within(domain).to([record]).with(change))?;
        Ok(record.to_string())
    }
}
