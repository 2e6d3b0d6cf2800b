//! The IDs of the rows that a dry run only pretends to create.

use crosstie_model::flow::id_in;
use serde_json::Value as Json;

/// The first new row gets the ID -1900000001. It is a number so that expressions can calculate with it, and one that
/// no real row is likely to have.
const BASE: i64 = -1_900_000_000;

#[derive(Clone, Copy, Default)]
pub(super) struct MadeUpIds {
    issued: i64,
}

impl MadeUpIds {
    pub fn next(&mut self) -> String {
        self.issued += 1;
        (BASE - self.issued).to_string()
    }

    /// The number of the new row that this ID was made up for, if it is made up.
    pub fn number_of(self, id: &str) -> Option<i64> {
        BASE.checked_sub(id.parse().ok()?).filter(|number| (1..=self.issued).contains(number))
    }

    /// An ID with each made-up part in words, such as `(new 1)|EUR`.
    pub fn id_in_words(self, id: &str) -> String {
        Vec::from_iter(id.split('|').map(|part| self.number_of(part).map_or_else(|| part.into(), words)))
            .join("|")
    }

    pub fn in_words(self, values: &Json) -> Json {
        self.replaced(values, |number| words(number).into())
    }

    pub fn left_out(self, values: &Json) -> Json {
        self.replaced(values, |_| Json::Null)
    }

    fn replaced(self, values: &Json, replace: fn(i64) -> Json) -> Json {
        match values {
            Json::Array(items) => items.iter().map(|item| self.replaced(item, replace)).collect(),
            Json::Object(members) => {
                members.iter().map(|(name, value)| (name, self.replaced(value, replace))).collect()
            }
            value => id_in(value).and_then(|id| self.number_of(id)).map_or_else(|| value.clone(), replace),
        }
    }
}

fn words(number: i64) -> String {
    format!("(new {number})")
}
