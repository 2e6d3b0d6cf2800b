//! What a source holds of records that came here by another way, as when a hub takes over from another.

use crosstie_engine::Need;
use crosstie_model::{Raw, RawEntity, Text};

use super::Records;
use crate::{Result, identity_of, storage::linked_records, view::plain_fields};

/// How one of a source's entities stands to the record that it is said to be.
pub enum Holding {
    /// There is no such record.
    NoRecord,
    /// Since then its record has ended, or its link has been taken away or is to another record.
    Parted,
    /// An entity that the source could send to claim the record, and that would change none of its values.
    Entity {
        entity: RawEntity,
        is_linked: bool,
        /// False if a field is left out, because the source has no ID yet for what it refers to.
        is_whole: bool,
    },
}

impl Records<'_> {
    /// Each pair is the ID that `other` has for a record, and the one that `source` has.
    pub fn holdings(&self, source: &str, other: &str, pairs: &[(Text, Text)]) -> Result<Vec<Holding>> {
        let (mut tx, deployed) = self.repo.read(Need::Admin)?;
        let ((_, other), (domain, source)) =
            (deployed.source(self.domain, other)?, deployed.source(self.domain, source)?);
        let (others, ids): (Vec<_>, Vec<_>) = pairs.iter().cloned().unzip();
        let (records, linked) = (
            linked_records(&mut tx, domain, other, &others)?,
            linked_records(&mut tx, domain, source, &ids)?,
        );
        let mut engine = tx.engine(domain)?;
        let holdings = records.into_iter().zip(linked).zip(ids).map(|((record, linked), id)| {
            let Some(record) = record else { return Ok(Holding::NoRecord) };
            let has_left = record.had_link_to(source.id, &identity_of(source, &id).key);
            if has_left || !record.is_live() || linked.as_ref().is_some_and(|own| own.id != record.id) {
                return Ok(Holding::Parted);
            }
            let (fields, is_whole) = engine.in_terms_of(source.id, &record)?;
            let mut entity = RawEntity::from(plain_fields(domain, &fields));
            entity.set("id", Raw::Text(id));
            entity.set("_record", Raw::Text(record.id.to_string().into()));
            Ok(Holding::Entity { entity, is_linked: linked.is_some(), is_whole })
        });
        holdings.collect()
    }
}
