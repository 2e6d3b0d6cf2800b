//! Turns a read's rows into entities, and sets aside those that must not reach the hub yet.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crosstie_engine::{
    RequestKey,
    flow::{Mapper, digest_of, holds_payload},
};
use crosstie_hub::FlowBook;
use crosstie_model::{Limits, Raw, RawEntity, Text};
use serde_json::Value as Json;

use crate::job::{Halt, Halting, check_size};

/// With more unreadable rows than this, it is the mapping that is wrong.
const MOST_UNREADABLE: usize = 1000;

pub(super) struct Sieve<'s> {
    pub mapper: Mapper<'s>,
    pub book: &'s FlowBook,
    pub limits: Limits,
    /// The creates in doubt that no row has been taken for: each one's record, and what it sent.
    pub doubts: VecDeque<(Text, Json)>,
    /// The others, with that row's ID.
    pub sighted: HashMap<Text, String>,
    /// New rows that may be a doubted create's echo, edited since. With no match rule, each would become a twin.
    pub strangers: Vec<RawEntity>,
    /// By message key: the row and why it cannot be read, or None for one that was unreadable and no longer is.
    pub unreadable: BTreeMap<Text, Option<(Json, String)>>,
}

impl Sieve<'_> {
    pub fn entities(&mut self, rows: Vec<Json>) -> Halting<Vec<RawEntity>> {
        let mut readable = Vec::with_capacity(rows.len());
        for row in rows {
            match self.entity(&row) {
                Ok(entity) => {
                    if !self.unreadable.is_empty() {
                        self.unreadable.entry(self.key_of(&row)).and_modify(|earlier| *earlier = None);
                    }
                    readable.push((row, entity));
                }
                Err(reason) if self.unreadable.values().flatten().count() >= MOST_UNREADABLE => {
                    return Err(Halt::Own(format!(
                        "over {MOST_UNREADABLE} rows cannot be read, the last because {reason}. Check the flow's fields"
                    )));
                }
                Err(reason) => {
                    let key = self.key_of(&row);
                    self.unreadable.insert(
                        key,
                        Some((Some(row).filter(|row| check_size(row, &self.limits).is_ok()).into(), reason)),
                    );
                }
            }
        }
        if self.doubts.is_empty() {
            return Ok(readable.into_iter().map(|(_, entity)| entity).collect());
        }
        let linked =
            self.book.are_linked(readable.iter().map(|(_, entity)| entity.id().unwrap_or_default()))?;
        let pass = |((row, entity), is_linked): ((Json, RawEntity), bool)| {
            if is_linked || entity.get("_op").is_some() {
                Some(entity)
            } else {
                self.unless_stranger(&row, entity)
            }
        };
        Ok(readable.into_iter().zip(linked).filter_map(pass).collect())
    }

    fn entity(&self, row: &Json) -> Result<RawEntity, String> {
        check_size(row, &self.limits)?;
        let entity = self.mapper.entity(row)?;
        match entity.id().is_some_and(|id| id.len() > self.limits.id_bytes) {
            true => Err(format!("its ID is over the limit id_bytes ({})", self.limits.id_bytes)),
            false => Ok(entity),
        }
    }

    fn key_of(&self, row: &Json) -> Text {
        let id = self.mapper.flow.with.id.id(row).filter(|id| id.len() <= self.limits.id_bytes);
        format!("row:{}", id.map_or_else(|| RequestKey(digest_of(row.clone())).to_string(), String::from))
            .into()
    }

    fn unless_stranger(&mut self, row: &Json, mut entity: RawEntity) -> Option<RawEntity> {
        let named = entity.get("_record").and_then(Raw::as_id);
        let is_its = |(record, payload): &(Text, Json)| {
            named.map_or_else(|| holds_payload(row, payload), |named| named == record.as_str())
        };
        match self.doubts.iter().position(is_its).and_then(|place| self.doubts.remove(place)) {
            Some((record, _)) => {
                self.sighted.insert(record.clone(), entity.id()?.into());
                entity.set("_record", Raw::Text(record));
            }
            None if named.is_none() && !self.mapper.domain.has_match_rules() => {
                self.strangers.push(entity);
                return None;
            }
            None => {}
        }
        Some(entity)
    }

    /// Once every doubted create has been found, the strangers are what they seem.
    pub fn cleared_strangers(&mut self) -> Vec<RawEntity> {
        if self.doubts.is_empty() { std::mem::take(&mut self.strangers) } else { Vec::new() }
    }
}
