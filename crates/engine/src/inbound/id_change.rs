//! A source has given one of its entities another ID.

use crosstie_model::{Domain, RecordId, Source};

use crate::{
    ActionBlocked, Engine, EntityKey, Identity, QuotedText, Record, Tombstone, steward::ActionResult,
};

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
        let sender = source.name.clone();
        let Some((record, index)) = self.linked(&from)? else {
            return Err(ActionBlocked::IdNotLinked { sender, id: QuotedText::new(&old.id) }.into());
        };
        if let Some(taken) = self.set.link(&to)?.filter(|_| to != from || new.id == old.id) {
            let id = QuotedText::new(&new.id);
            return Err(ActionBlocked::IdAlreadyLinked { sender, id, record: taken.record }.into());
        }
        for (entity, key) in [(old, &from), (new, &to)] {
            if let Some(entry) = self.open_entry(key)? {
                let id = QuotedText::new(&entity.id);
                return Err(ActionBlocked::IdInQuarantine { sender, id, entry: entry.id }.into());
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
