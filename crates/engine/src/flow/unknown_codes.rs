//! Counts the codes that a system's rows have and that their field's `values` do not list.
//!
//! Each such field is one finding. It remembers which rows have which code, so that an incremental read, which sees
//! only some rows, can keep the counts right.

use std::collections::BTreeMap;

use crosstie_model::{RawEntity, Text};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{FindingKind, Message};

/// Beyond this many rows of one field, only counts are kept. A complete read sets those right.
const MAX_ROWS_REMEMBERED: usize = 1000;
const MAX_CODES_COUNTED: usize = 1000;
const MAX_CODES_SHOWN: usize = 20;

/// By the name of the field.
#[derive(Clone, Default)]
pub struct UnknownCodes(BTreeMap<String, Tally>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    /// The code of each row, by the row's ID.
    rows: BTreeMap<String, String>,
    /// How many further rows have each code.
    more: BTreeMap<String, u64>,
}

impl UnknownCodes {
    pub fn of(findings: Vec<Message>) -> Self {
        let tally = |Message { key, item, .. }| {
            (
                FindingKind::UnknownCodes.id_in(&key).to_owned(),
                serde_json::from_value(item).unwrap_or_default(),
            )
        };
        Self(findings.into_iter().map(tally).collect())
    }

    /// Sets every count to zero, before a read that will show every row.
    pub fn reset(&mut self) {
        self.0.values_mut().for_each(|tally| *tally = Tally::default());
    }

    pub fn note(&mut self, entity: &RawEntity) {
        let (id, is_delete) = (entity.id().unwrap_or_default(), entity.get("_op").is_some());
        for (field, tally) in &mut self.0 {
            if is_delete || entity.get(field).is_some() {
                tally.rows.remove(id);
            }
        }
        for (field, code) in entity.0.iter().filter_map(|(field, raw)| Some((field, raw.as_unknown_code()?)))
        {
            let tally = self.0.entry(field.to_string()).or_default();
            if tally.rows.len() < MAX_ROWS_REMEMBERED {
                tally.rows.insert(id.into(), code.to_string());
            } else if tally.more.len() < MAX_CODES_COUNTED || tally.more.contains_key(code.as_str()) {
                *tally.more.entry(code.to_string()).or_default() += 1;
            }
        }
    }

    /// For each field, its message's key, with the item and the reason unless all its codes are known now.
    pub fn findings(&self) -> impl Iterator<Item = (Text, Option<(Json, String)>)> {
        self.0.iter().map(|(field, tally)| {
            let finding = tally.listed().map(|codes| {
                let reason = format!(
                    "`{field}` has codes that its values do not list: {codes}. In those rows the field is neither \
                     read nor written. Add the codes to the flow, or correct the rows"
                );
                (serde_json::json!(tally), reason)
            });
            (FindingKind::UnknownCodes.key(field), finding)
        })
    }
}

impl Tally {
    /// Such as "`Q7` (3 rows), `Z` (1 row)", with the most frequent first.
    fn listed(&self) -> Option<String> {
        let mut counts = self.more.clone();
        self.rows.values().for_each(|code| *counts.entry(code.clone()).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let shown = counts.iter().take(MAX_CODES_SHOWN).map(|(code, count)| match count {
            1 => format!("`{code}` (1 row)"),
            _ => format!("`{code}` ({count} rows)"),
        });
        let rest = (counts.len() > MAX_CODES_SHOWN).then(|| "and others".into());
        (!counts.is_empty()).then(|| shown.chain(rest).collect::<Vec<_>>().join(", "))
    }
}
