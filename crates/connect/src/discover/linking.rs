//! Tries match rules on the rows of a group's tables, as the first `sync` would apply them.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::sample::Digest;

/// A field with this many different values tells rows apart, however many rows there are.
const TELLING_VALUES: usize = 20;
/// Two rows that differ in one field are one thing if chance would make the rest agree only once in this many.
const TWIN_ODDS: usize = 10_000;
/// Each row is compared with no more than this many others that share one of its values.
const MAX_COMPARED: usize = 20;

/// A field's values in the rows of all the tables, one table after another.
pub(super) enum Cells {
    Values(Vec<Digest>),
    /// A reference to another of these rows, by its position.
    Rows(Vec<Option<usize>>),
}

pub(super) struct Attribute {
    pub cells: Cells,
    /// A difference in it suggests that two rows are different things. A time of creation does not.
    pub is_evidence: bool,
}

/// One condition of a rule.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Term {
    pub field: usize,
    pub or_empty: bool,
    pub is_case_sensitive: bool,
}

impl Term {
    pub fn on(field: usize) -> Self {
        Self { field, or_empty: false, is_case_sensitive: false }
    }
}

/// Two rows of different tables.
pub(super) type Pair = (usize, usize);

/// How the fields of two rows compare, where both rows have a value.
#[derive(Default)]
pub(super) struct Comparison {
    pub agreeing: Vec<usize>,
    pub differing: Vec<usize>,
}

/// Which rows have been found to be one thing.
#[derive(Clone)]
pub(super) struct Links {
    /// For each row, another row of its thing, or itself if it stands for the thing.
    leaders: Vec<usize>,
    /// For a row that stands for a thing, a bit for each table that has the thing.
    tables: Vec<u64>,
    pub pairs: Vec<Pair>,
}

impl Links {
    pub fn thing(&self, mut row: usize) -> usize {
        while self.leaders[row] != row {
            row = self.leaders[row];
        }
        row
    }

    pub fn are_linked(&self, (a, b): Pair) -> bool {
        self.thing(a) == self.thing(b)
    }

    /// Whether a link would leave the thing with at most one row in each table.
    pub fn can_link(&self, (a, b): Pair) -> bool {
        self.tables[self.thing(a)] & self.tables[self.thing(b)] == 0
    }

    pub fn link(&mut self, pair: Pair) {
        let (a, b) = (self.thing(pair.0), self.thing(pair.1));
        self.leaders[b] = a;
        self.tables[a] |= self.tables[b];
        self.pairs.push(pair);
    }
}

pub(super) struct Rows<'r> {
    attributes: &'r [Attribute],
    /// The table of each row.
    tables: Vec<u8>,
    /// A bit for each table that has rows.
    filled_tables: u64,
    /// The number of rows in the largest table.
    most_rows: usize,
    /// For each field, the number of different values in the table that has most.
    distinct: Vec<usize>,
    keeps_placeholders: bool,
    pub links: Links,
}

impl<'r> Rows<'r> {
    /// `sizes` has the number of rows in each table.
    pub fn new(attributes: &'r [Attribute], sizes: &[usize], keeps_placeholders: bool) -> Self {
        let tables: Vec<u8> =
            (0..).zip(sizes).flat_map(|(table, &size)| std::iter::repeat_n(table, size)).collect();
        let bits: Vec<u64> = tables.iter().map(|table| 1 << table).collect();
        let mut rows = Self {
            attributes,
            filled_tables: bits.iter().fold(0, |all, bit| all | bit),
            links: Links { leaders: (0..tables.len()).collect(), tables: bits, pairs: Vec::new() },
            tables,
            most_rows: sizes.iter().copied().max().unwrap_or(0),
            distinct: Vec::new(),
            keeps_placeholders,
        };
        let distinct = |field| {
            let (mut start, mut most) = (0, 0);
            for size in sizes {
                let values =
                    (start..start + size).map(|row| rows.cell(field, row)).filter(|cell| !cell.is_empty());
                (most, start) = (most.max(values.collect::<HashSet<_>>().len()), start + size);
            }
            most
        };
        rows.distinct = (0..attributes.len()).map(distinct).collect();
        rows
    }

    pub fn distinct(&self, field: usize) -> usize {
        self.distinct[field]
    }

    /// Whether two rows would seldom agree in this field by chance, as they would in a status.
    pub fn is_telling(&self, field: usize) -> bool {
        let is_plain =
            matches!(self.attributes[field], Attribute { cells: Cells::Values(_), is_evidence: true });
        is_plain && (self.distinct[field] >= TELLING_VALUES || self.is_nearly_unique(field))
    }

    fn is_nearly_unique(&self, field: usize) -> bool {
        self.distinct[field] * 2 > self.most_rows
    }

    fn exact_cell(&self, field: usize, row: usize) -> Digest {
        match &self.attributes[field].cells {
            Cells::Values(values) if values[row].is_placeholder() && !self.keeps_placeholders => {
                Digest::EMPTY
            }
            Cells::Values(values) => values[row],
            Cells::Rows(rows) => {
                rows[row].map_or(Digest::EMPTY, |other| Digest::of_thing(self.links.thing(other)))
            }
        }
    }

    fn cell(&self, field: usize, row: usize) -> Digest {
        self.exact_cell(field, row).without_case()
    }

    /// `None` if either row has no value.
    pub fn agree(&self, field: usize, (a, b): Pair) -> Option<bool> {
        let (a, b) = (self.cell(field, a), self.cell(field, b));
        (!a.is_empty() && !b.is_empty()).then_some(a == b)
    }

    /// The number of pairs that agree in the field, and the number in which both rows have a value.
    pub fn agreement(&self, field: usize, pairs: &[Pair]) -> (usize, usize) {
        let verdicts = pairs.iter().filter_map(|&pair| self.agree(field, pair));
        verdicts.fold((0, 0), |(agreeing, all), agree| (agreeing + usize::from(agree), all + 1))
    }

    /// Whether the rows have the same value, or both have none.
    pub fn are_equal(&self, field: usize, (a, b): Pair) -> bool {
        self.cell(field, a) == self.cell(field, b)
    }

    pub fn differ_in_case(&self, field: usize, (a, b): Pair) -> bool {
        self.are_equal(field, (a, b)) && self.exact_cell(field, a) != self.exact_cell(field, b)
    }

    pub fn has_empty(&self, field: usize) -> bool {
        (0..self.tables.len()).any(|row| self.cell(field, row).is_empty())
    }

    /// Whether any value is in more than one table.
    pub fn overlaps(&self, field: usize) -> bool {
        let mut first = HashMap::default();
        let cells = self.tables.iter().enumerate().map(|(row, table)| (self.cell(field, row), table));
        cells
            .filter(|(cell, _)| !cell.is_empty())
            .any(|(cell, table)| *first.entry(cell).or_insert(table) != table)
    }

    /// `None` if the rule cannot match this row.
    fn key(&self, rule: &[Term], row: usize) -> Option<Digest> {
        rule.iter().try_fold(Digest::EMPTY, |key, term| {
            let cell = self.exact_cell(term.field, row);
            let cell = if term.is_case_sensitive { cell } else { cell.without_case() };
            (term.or_empty || !cell.is_empty()).then(|| key.followed_by(cell))
        })
    }

    /// The number of rows that the rule would take for an earlier row of their own table.
    pub fn repeats(&self, rule: &[Term]) -> usize {
        let mut seen = HashSet::default();
        let keys =
            self.tables.iter().enumerate().filter_map(|(row, table)| Some((self.key(rule, row)?, table)));
        keys.filter(|key| !seen.insert(*key)).count()
    }

    /// The pairs that the rule matches, or `None` if it matches two rows of one table.
    pub fn pairs(&self, rule: &[Term]) -> Option<Vec<Pair>> {
        let (mut latest, mut pairs) = (HashMap::<Digest, usize>::default(), Vec::new());
        for row in 0..self.tables.len() {
            match self.key(rule, row).map(|key| latest.entry(key)) {
                Some(Entry::Occupied(other)) if self.tables[*other.get()] == self.tables[row] => return None,
                Some(Entry::Occupied(mut other)) => pairs.push((other.insert(row), row)),
                Some(Entry::Vacant(free)) => _ = free.insert(row),
                None => {}
            }
        }
        Some(pairs)
    }

    fn evidence(&self) -> impl Iterator<Item = usize> {
        (0..self.attributes.len()).filter(|&field| self.attributes[field].is_evidence)
    }

    pub fn compare(&self, pair: Pair) -> Comparison {
        let mut comparison = Comparison::default();
        for field in self.evidence() {
            match self.agree(field, pair) {
                Some(true) => comparison.agreeing.push(field),
                Some(false) => comparison.differing.push(field),
                None => {}
            }
        }
        comparison
    }

    /// Whether two rows are so alike that anyone would take them for one thing, perhaps with one edit.
    pub fn are_twins(&self, pair: Pair) -> bool {
        let Comparison { agreeing, differing } = self.compare(pair);
        let telling = agreeing.iter().filter(|&&field| self.is_telling(field)).count();
        // One field counts for only so much, since it may repeat what another says.
        let values = agreeing.iter().map(|&field| self.distinct[field].min(TELLING_VALUES * 2));
        let odds = values.fold(1, usize::saturating_mul);
        let is_distinctive = agreeing.iter().any(|&field| self.is_nearly_unique(field));
        self.evidence().all(|field| self.are_equal(field, pair))
            || is_distinctive
                && (differing.is_empty() || differing.len() == 1 && (telling >= 3 || odds >= TWIN_ODDS))
    }

    /// The rows of things that some table with rows lacks.
    fn leftovers(&self) -> impl Iterator<Item = usize> {
        (0..self.tables.len()).filter(|&row| self.links.tables[self.links.thing(row)] != self.filled_tables)
    }

    /// Whether the rows without a link are so few that a coincidence among them is unlikely, if none has happened
    /// among all the rows of one table.
    pub fn has_few_leftovers(&self) -> bool {
        self.leftovers().count() * 2 <= self.most_rows
    }

    /// Whether two rows are left that a further rule could link.
    pub fn may_link_more(&self) -> bool {
        let kinds: HashSet<_> =
            self.leftovers().map(|row| self.links.tables[self.links.thing(row)]).collect();
        kinds.iter().any(|one| kinds.iter().any(|other| one & other == 0))
    }

    /// Whether a `sync` with the links so far would give a table a row that it plainly has already.
    pub fn would_double(&self) -> bool {
        let whole_row: Vec<_> =
            self.evidence().map(|field| Term { or_empty: true, ..Term::on(field) }).collect();
        let singles =
            self.evidence().filter(|&field| self.is_nearly_unique(field)).map(|field| vec![Term::on(field)]);
        let has_twins = |rule: Vec<Term>| {
            let mut sharing = HashMap::<Digest, Vec<usize>>::default();
            self.leftovers().any(|row| {
                let Some(others) = self.key(&rule, row).map(|key| sharing.entry(key).or_default()) else {
                    return false;
                };
                let found = others
                    .iter()
                    .any(|&other| self.links.can_link((other, row)) && self.are_twins((other, row)));
                others.extend((others.len() < MAX_COMPARED).then_some(row));
                found
            })
        };
        self.may_link_more() && [whole_row].into_iter().chain(singles).any(has_twins)
    }
}
