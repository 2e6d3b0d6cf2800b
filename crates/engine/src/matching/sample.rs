//! Turns what a domain holds into rows to learn from, and what its stewards have done into decisions.

use std::collections::{BTreeMap, BTreeSet};

use crosstie_match::{Decision, Row, Sample};
use crosstie_model::{Domain, Fields, MatcherInput, RecordId, SourceId, Text, Value};

use super::{Purpose, learned::texts};
use crate::{Entity, Entry, Life, LinkOrigin, Record};

/// The entity that a row is.
#[derive(Clone, Debug)]
pub struct RowOrigin {
    pub source: SourceId,
    pub id: Text,
    /// None while it is in quarantine.
    pub record: Option<RecordId>,
}

pub struct Sampler<'d> {
    domain: &'d Domain,
    inputs: &'d [MatcherInput],
    sample: Sample,
    origins: Vec<RowOrigin>,
    rows_by_key: BTreeMap<(SourceId, Text), u32>,
    /// A record's first row, and the key of an entity that a steward separated from it.
    parted: Vec<(u32, (SourceId, Text))>,
    /// Two rows, and the record whose merge brought them together.
    merged_rows: Vec<((u32, u32), RecordId)>,
    merged_by_stewards: BTreeSet<RecordId>,
}

impl<'d> Sampler<'d> {
    pub fn new(domain: &'d Domain, inputs: &'d [MatcherInput]) -> Self {
        let (sample, origins, rows_by_key, parted, merged_rows, merged_by_stewards) = Default::default();
        Self { domain, inputs, sample, origins, rows_by_key, parted, merged_rows, merged_by_stewards }
    }

    fn add(&mut self, group: u8, values: &Fields, origin: RowOrigin) -> u32 {
        self.sample.rows.push(Row { source: group, texts: texts(self.inputs, values, Purpose::Matching) });
        self.origins.push(origin);
        self.origins.len() as u32 - 1
    }

    fn group_of(&self, source: SourceId) -> u8 {
        self.domain.sources.iter().position(|known| known.id == source).unwrap_or(0).min(255) as u8
    }

    /// Adds a row for each of the record's entities. Copies that the hub made are left out, since they would teach
    /// the matcher that duplicates are exact.
    pub fn add_record(&mut self, record: &Record) {
        if matches!(record.life, Life::Merged(_)) && record.stamp.source == Some(SourceId::STEWARD) {
            self.merged_by_stewards.insert(record.id);
        }
        let mut first = None;
        for (source, link) in record.links().filter(|(_, link)| {
            record.is_live() && link.origin != LinkOrigin::Acknowledged && !link.given.is_empty()
        }) {
            let row = self.add(
                self.group_of(source),
                &link.given,
                RowOrigin { source, id: link.identity.id.clone(), record: Some(record.id) },
            );
            self.rows_by_key.insert((source, link.identity.key.clone()), row);
            let rows = (*first.get_or_insert(row), row);
            if rows.0 != rows.1 {
                self.sample
                    .decisions
                    .extend((link.origin == LinkOrigin::Chosen).then_some(Decision { rows, is_same: true }));
                self.merged_rows.extend(link.last_move.map(|last_move| (rows, last_move.from)));
            }
        }
        self.parted.extend(
            first.into_iter().flat_map(|row| record.separated.iter().map(move |key| (row, key.clone()))),
        );
    }

    pub fn add_entry(&mut self, entry: &Entry) {
        if let (Some(source), None) = (self.domain.source(entry.source), entry.linked) {
            self.add_entity(
                self.group_of(source.id),
                source.id,
                &Entity::read(self.domain, source, entry.entity.clone()),
            );
        }
    }

    /// Rows of one `group` are of one source, or one file. Invalid values are left out.
    pub fn add_entity(&mut self, group: u8, source: SourceId, entity: &Entity) {
        let values: Fields =
            entity.fields.iter().map(|(field, given)| (field, given.over(&Value::Empty))).collect();
        if let Some(identity) = entity.identity.as_ref().filter(|_| !values.is_empty()) {
            self.add(group, &values, RowOrigin { source, id: identity.id.clone(), record: None });
        }
    }

    pub fn finish(mut self) -> (Sample, Vec<RowOrigin>) {
        let merged = self.merged_rows.iter().filter(|(_, from)| self.merged_by_stewards.contains(from));
        self.sample.decisions.extend(merged.map(|&(rows, _)| Decision { rows, is_same: true }));
        let parted = self.parted.iter().filter_map(|(row, key)| {
            self.rows_by_key.get(key).map(|other| (*row.min(other), *row.max(other)))
        });
        self.sample.decisions.extend(
            parted.collect::<BTreeSet<_>>().into_iter().map(|rows| Decision { rows, is_same: false }),
        );
        (self.sample, self.origins)
    }
}
