//! What a source holds of records that came here by another way, as when a hub takes over from another.

use crosstie_engine::Need;
use crosstie_model::{Raw, RawEntity, Text};

use crate::{Repo, Result, records::linked_records, view::plain_fields};

impl Repo {
    pub fn are_linked(&self, (domain, source): (&str, &str), ids: &[Text]) -> Result<Vec<bool>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let (domain, source) = deployed.source(domain, source)?;
        Ok(linked_records(&mut tx, domain, source, ids)?.iter().map(Option::is_some).collect())
    }

    /// For each live record that `other` has under these IDs, an entity without an ID that `source` could send for it
    /// and change nothing; and whether that has all the record's references.
    pub fn in_terms_of(
        &self,
        (domain, source): (&str, &str),
        (other, ids): (&str, &[Text]),
    ) -> Result<Vec<Option<(RawEntity, bool)>>> {
        let (mut tx, deployed) = self.reading(Need::Admin)?;
        let ((_, other), (domain, source)) =
            (deployed.source(domain, other)?, deployed.source(domain, source)?);
        let records = linked_records(&mut tx, domain, other, ids)?;
        let mut engine = self.engine(&mut tx, &deployed.model, domain)?;
        let entities = records.into_iter().map(|record| {
            let Some(record) = record.filter(|record| record.is_live()) else { return Ok(None) };
            let (fields, is_whole) = engine.in_terms_of(source.id, &record)?;
            let mut entity = RawEntity::from(plain_fields(domain, &fields));
            entity.set("_record", Raw::Text(record.id.to_string().into()));
            Ok(Some((entity, is_whole)))
        });
        entities.collect()
    }
}
