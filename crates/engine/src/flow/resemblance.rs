//! Finds the creates that look like a row which their destination has already, for a dry run to point out.
//!
//! This only informs a person, who may then add a match rule. It holds nothing back.

use crosstie_model::{DecimalSeparator, flow::loose_form, plain_number};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A value that more rows or more creates than this have, such as a city, identifies none of them.
const MAX_SHARERS: usize = 3;

/// The values of a row or a create that are not blank, as hashes, sorted by field.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature(Vec<Cell>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Cell(FieldHash, ValueHash, Evidence);

type FieldHash = u64;
/// It covers the field's name too.
type ValueHash = u64;

/// What it says of two rows that they share a value, if few others do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Evidence {
    /// Amounts, dates and flags are often equal by chance.
    Weak,
    /// A name or a code counts if the rows also agree in half of their fields.
    Name,
    /// An email address is enough by itself.
    Address,
}

impl Signature {
    pub fn of<'v>(values: impl Iterator<Item = (String, &'v Json)>) -> Self {
        let cells = values.filter_map(|(name, value)| {
            let text = loose_form(value);
            let number = plain_number(&text, DecimalSeparator::Point);
            let form = number.clone().unwrap_or_else(|| {
                let mut words = String::new();
                crosstie_match::each_word(&text, &mut |word| words.push_str(word));
                words
            });
            let is_date =
                text.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok());
            let evidence = match form.chars().count() {
                0 => return None,
                _ if !value.is_string() || is_date => Evidence::Weak,
                _ if text.contains('@') && !text.contains(' ') => Evidence::Address,
                // Long digits in a text are a phone or an account number.
                7.. if !text.contains('.') => Evidence::Name,
                2.. if form.contains(char::is_alphabetic) => Evidence::Name,
                _ => Evidence::Weak,
            };
            let field = xxh3_64(name.as_bytes());
            Some(Cell(field, xxh3_64_with_seed(form.as_bytes(), field), evidence))
        });
        Self(crate::index::sorted_set(cells.collect()))
    }

    /// In how many fields the two have the same value, and in how many both have one.
    fn agreement(&self, other: &Self) -> (usize, usize) {
        let theirs = |field| other.0.binary_search_by_key(&field, |cell| cell.0).ok().map(|at| other.0[at].1);
        let both = self.0.iter().filter_map(|&Cell(field, value, _)| Some(theirs(field)? == value));
        both.fold((0, 0), |(same, all), is_same| (same + usize::from(is_same), all + 1))
    }

    fn digest(&self) -> u64 {
        self.0.iter().fold(0, |digest, cell| xxh3_64_with_seed(&cell.1.to_le_bytes(), digest))
    }

    /// The hashes by which a create and a row can find each other: each telling value, and all the values together.
    fn clues(&self) -> impl Iterator<Item = (u64, Evidence)> {
        let telling = self.0.iter().filter(|cell| cell.2 != Evidence::Weak).map(|cell| (cell.1, cell.2));
        telling.chain((!self.0.is_empty()).then(|| (self.digest(), Evidence::Name)))
    }
}

/// The creates that share one clue, and what has been found by it.
struct Clue<R> {
    creates: Vec<usize>,
    rows_seen: usize,
    /// Each has a create, in how many fields a row agrees with it, and that row.
    found: Vec<(usize, usize, R)>,
}

/// Holds some creates, and is shown each of the destination's rows once. `R` is how the caller knows a row.
pub struct ResemblanceSearch<'c, R> {
    creates: Vec<&'c Signature>,
    clues: HashMap<u64, Clue<R>>,
}

impl<'c, R: Clone + Ord> ResemblanceSearch<'c, R> {
    pub fn new(creates: Vec<&'c Signature>) -> Self {
        let mut clues = HashMap::<u64, Clue<R>>::default();
        for (index, create) in creates.iter().enumerate() {
            for (hash, _) in create.clues() {
                let blank = || Clue { creates: Vec::new(), rows_seen: 0, found: Vec::new() };
                clues.entry(hash).or_insert_with(blank).creates.push(index);
            }
        }
        clues.retain(|_, clue| clue.creates.len() <= MAX_SHARERS);
        Self { creates, clues }
    }

    pub fn offer(&mut self, row: &R, signature: &Signature) {
        for (hash, evidence) in signature.clues() {
            let Some(clue) = self.clues.get_mut(&hash) else { continue };
            clue.rows_seen += 1;
            if clue.rows_seen > MAX_SHARERS {
                clue.found = Vec::new();
                continue;
            }
            for &create in &clue.creates {
                let (same, all) = self.creates[create].agreement(signature);
                if evidence == Evidence::Address || same * 2 >= all {
                    clue.found.push((create, same, row.clone()));
                }
            }
        }
    }

    /// For each create, the row that is most like it, if any is.
    pub fn finish(self) -> Vec<Option<R>> {
        let mut best = vec![None; self.creates.len()];
        for (create, same, row) in self.clues.into_values().flat_map(|clue| clue.found) {
            best[create] = best[create].take().max(Some((same, std::cmp::Reverse(row))));
        }
        best.into_iter().map(|best| Some(best?.1.0)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn most_alike(create: Json, rows: Json) -> Option<usize> {
        let signature = |row: &Json| {
            Signature::of(row.as_object().unwrap().iter().map(|(name, value)| (name.clone(), value)))
        };
        let create = signature(&create);
        let mut search = ResemblanceSearch::new(vec![&create]);
        rows.as_array()
            .unwrap()
            .iter()
            .enumerate()
            .for_each(|(index, row)| search.offer(&index, &signature(row)));
        search.finish()[0]
    }

    #[test]
    fn a_rare_name_an_address_or_all_values_together_make_a_likeness() {
        let ada = json!({"name": "Ada King", "email": "ada@x", "age": 36, "city": "Oslo"});
        let others = json!([{"name": "Bo", "email": "bo@x", "age": 36}, {"name": "ADA  KING", "email": "king@x", "age": "36.0"}]);
        assert_eq!(most_alike(ada.clone(), others), Some(1));
        assert_eq!(
            most_alike(ada, json!([{"name": "A. K.", "email": "Ada@x", "age": 1, "city": "Rome"}])),
            Some(0)
        );
        let lines = json!([{"sale": 1, "item": 3}, {"sale": 1, "item": 2}]);
        assert_eq!(most_alike(json!({"sale": 1, "item": 2}), lines), Some(1));
    }

    #[test]
    fn common_values_amounts_and_dates_make_none() {
        let in_oslo = ["Bo", "Cy", "Di", "Ed"].map(|name| json!({"name": name, "city": "Oslo"}));
        assert_eq!(most_alike(json!({"name": "Ada", "city": "Oslo"}), json!(in_oslo)), None);
        let sale = |number| json!({"number": number, "total": "1234567.50", "at": "2030-01-01T10:00:00Z"});
        assert_eq!(most_alike(sale("S-1"), json!([sale("S-2")])), None);
    }
}
