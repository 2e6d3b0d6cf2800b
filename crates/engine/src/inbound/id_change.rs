//! A source has given one of its entities another ID.

use crosstie_model::{Domain, RecordId, Source};

use super::shown_text;
use crate::{ActionError, Engine, EntityKey, Identity, Record, Tombstone, steward::ActionResult};

impl Engine<'_> {
    /// Moves a link to the entity's new ID. References that use the old ID still resolve.
    pub fn swap_id(
        &mut self,
        domain: &Domain,
        source: &Source,
        old: &Identity,
        new: &Identity,
    ) -> ActionResult<RecordId> {
        let [from, to] =
            [old, new].map(|one| EntityKey { domain: domain.id, source: source.id, key: one.key.clone() });
        let refuse = |entity: &Identity, cause: String| {
            Err(ActionError::Changed(format!("{} of {} {cause}", shown_text(&entity.id), source.name)))
        };
        let Some((record, index)) = self.linked(&from)? else {
            return refuse(old, "has no link. Check the ID, or send the entity first".into());
        };
        if let Some(taken) = self.set.link(&to)?.filter(|_| to != from || new.id == old.id) {
            return refuse(
                new,
                format!("is already linked to record {}. Merge the two, if they are one", taken.record),
            );
        }
        for (entity, key) in [(old, &from), (new, &to)] {
            if let Some(entry) = self.open_entry(key)? {
                return refuse(entity, format!("waits in quarantine entry {}. Resolve that first", entry.id));
            }
        }
        let mut record = Record::clone(&record);
        record.abandon_update(index);
        if let Some(link) = record.replicas[index].link_mut() {
            link.change_identity(new.clone());
            self.take_tombstone(&to, link)?;
        }
        let id = record.id;
        self.save_bookkeeping(domain, record)?;
        if to != from {
            self.set.put_tombstone(
                &from,
                Some(Tombstone { merged_into: Some(new.clone()), ..Tombstone::default() }),
            )?;
            self.wake_awaiting(domain, from.hashed());
        }
        Ok(id)
    }
}
