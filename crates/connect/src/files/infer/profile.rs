//! What is known of a column once all its values have been seen.

use crosstie_model::{DecimalSeparator, Raw, Text};
use foldhash::HashMap;

use super::{
    dates::DateReadings,
    distinct::{DistinctValues, fingerprint},
    naming,
    numbers::{NumberReadings, Numbers},
    scalar::{Scalar, shows_decimal_point},
};
use crate::files::names::{DIRECTIVES, normalized_name};

/// With more keys than this, an object's keys are taken for data rather than for the names of fields.
pub(super) const MAX_COLUMNS: usize = 1000;

const DIFFERENT_SHAPES: &str = "its values have different shapes";

pub(super) fn is_directive(name: &str) -> bool {
    DIRECTIVES.iter().any(|directive| directive.eq_ignore_ascii_case(name.trim()))
}

/// A file's columns, or a group's members, in order of appearance.
#[derive(Default)]
pub(super) struct Profiles {
    pub columns: Vec<Profile>,
    by_key: HashMap<String, usize>,
    pub has_overflowed: bool,
}

impl Profiles {
    /// The column with this key. It is added if it is new and there is room.
    pub fn index_of(&mut self, key: String, name: &Text, room: &mut usize) -> Option<usize> {
        if let Some(&index) = self.by_key.get(&key) {
            return Some(index);
        }
        self.has_overflowed |= *room == 0;
        *room = room.checked_sub(1)?;
        self.by_key.insert(key, self.columns.len());
        self.columns.push(Profile::new(name.clone()));
        Some(self.columns.len() - 1)
    }

    /// Assigns each of an object's values to its column. As in a load, `Name` in one object and `name` in the
    /// next are one column, and an object that has both makes the column unusable.
    pub fn assign<'a>(&mut self, members: &'a [(Text, Raw)], room: &mut usize) -> Vec<(usize, &'a Raw)> {
        let mut assigned = Vec::with_capacity(members.len());
        for (name, value) in members.iter().filter(|(name, _)| !is_directive(name)) {
            let key =
                Some(normalized_name(name)).filter(|key| !key.is_empty()).unwrap_or_else(|| name.to_string());
            let Some(index) = self.index_of(key, name, room) else { continue };
            if name.trim().is_empty() {
                self.columns[index].item = Item::Unfit("it has no name");
            } else if assigned.iter().any(|&(taken, _)| taken == index) {
                self.columns[index].item = Item::Unfit("an object has it in two spellings");
            } else {
                assigned.push((index, value));
            }
        }
        assigned
    }

    /// Whether some column's amounts can be read only with this separator.
    pub fn need(&self, separator: DecimalSeparator, has_semicolons: bool) -> bool {
        self.columns.iter().any(|column| {
            matches!(column.numbers.verdict(has_semicolons), Numbers::With(own) if own == separator)
                || separator == DecimalSeparator::Point
                    && matches!(column.shape(), Shape::Scalar(Scalar::Decimal))
                    && column.numbers.has_marks
                || column.members.need(separator, has_semicolons)
        })
    }

    pub fn value_sets<'a>(&'a mut self, found: &mut Vec<&'a mut DistinctValues>) {
        for column in &mut self.columns {
            found.push(&mut column.values);
            found.extend(&mut column.folded_values);
            column.members.value_sets(found);
        }
    }
}

pub(super) struct Profile {
    pub name: Text,
    /// How many values were not empty.
    pub filled: u64,
    /// How many of them also stood in another column of their row.
    pub also_in_other_column: u64,
    pub longest: usize,
    /// Whether every value is three letters or fewer.
    pub is_short_letters: bool,
    /// The least and the greatest, while all values are integers.
    pub range: Option<(i64, i64)>,
    pub values: DistinctValues,
    /// The values as a match rule might compare them, if the name suggests a rule.
    pub folded_values: Option<DistinctValues>,
    pub members: Profiles,
    pub dates: DateReadings,
    pub numbers: NumberReadings,
    /// Whether any value was a list. If so, the others count as lists of one item.
    pub is_list: bool,
    /// Whether any value was text that a list field would read as JSON.
    has_bracketed_text: bool,
    /// Whether any value shows that its point marks decimals. `1.200` may be twelve hundred.
    has_decimal_point: bool,
    item: Item,
}

enum Item {
    Unknown,
    /// The types that have held every value so far.
    Scalar(Vec<Scalar>),
    Group,
    Unfit(&'static str),
}

pub(super) enum Shape {
    Scalar(Scalar),
    Group,
    /// No one field could hold all the values, for this reason.
    Unfit(&'static str),
}

impl Profile {
    fn new(name: Text) -> Self {
        Self {
            folded_values: naming::identifies_across_systems(&name).then(DistinctValues::default),
            name,
            filled: 0,
            also_in_other_column: 0,
            longest: 0,
            is_short_letters: true,
            range: None,
            values: DistinctValues::default(),
            members: Profiles::default(),
            dates: DateReadings::default(),
            numbers: NumberReadings::default(),
            is_list: false,
            has_bracketed_text: false,
            has_decimal_point: false,
            item: Item::Unknown,
        }
    }

    pub fn shape(&self) -> Shape {
        match &self.item {
            _ if self.is_list && self.has_bracketed_text => Shape::Unfit(DIFFERENT_SHAPES),
            Item::Unknown => Shape::Scalar(Scalar::Text),
            Item::Scalar(types) => match types.first() {
                Some(Scalar::Decimal) if !self.has_decimal_point => Shape::Scalar(Scalar::Text),
                Some(&narrowest) => Shape::Scalar(narrowest),
                None => Shape::Unfit(DIFFERENT_SHAPES),
            },
            Item::Group => Shape::Group,
            Item::Unfit(reason) => Shape::Unfit(reason),
        }
    }

    fn can_be(&self, scalar: Scalar) -> bool {
        matches!(&self.item, Item::Scalar(types) if types.contains(&scalar))
    }

    /// Whether the values are of a kind that IDs are.
    pub fn looks_like_ids(&self) -> bool {
        self.filled > 0 && matches!(self.shape(), Shape::Scalar(Scalar::Integer | Scalar::Text))
    }

    pub fn observe(&mut self, raw: &Raw, room: &mut usize) {
        if raw.is_blank() {
            return;
        }
        self.filled += 1;
        self.is_list |= matches!(raw, Raw::List(_));
        self.has_bracketed_text |= raw.as_id().is_some_and(|text| text.starts_with('['));
        let items = if let Raw::List(items) = raw { items } else { std::slice::from_ref(raw) };
        for item in items.iter().filter(|item| !item.is_blank()) {
            self.observe_item(item, room);
        }
    }

    fn observe_item(&mut self, raw: &Raw, room: &mut usize) {
        match (raw, &self.item) {
            (Raw::Object(members), Item::Unknown | Item::Group) => {
                self.item = Item::Group;
                for (index, value) in self.members.assign(members, room) {
                    self.members.columns[index].observe(value, room);
                }
            }
            (Raw::Text(text) | Raw::Number(text), Item::Unknown | Item::Scalar(_)) => {
                self.observe_scalar(raw, text.trim());
            }
            (Raw::Bool(value), Item::Unknown | Item::Scalar(_)) => {
                self.observe_scalar(raw, &value.to_string())
            }
            (_, Item::Unfit(_)) => {}
            _ => self.item = Item::Unfit(DIFFERENT_SHAPES),
        }
    }

    fn observe_scalar(&mut self, raw: &Raw, text: &str) {
        if let Item::Unknown = self.item {
            self.item = Item::Scalar(Scalar::NARROWEST_FIRST.into());
        }
        if let Item::Scalar(types) = &mut self.item {
            types.retain(|scalar| scalar.holds(raw, text));
        }
        self.range = text.parse().ok().filter(|_| self.can_be(Scalar::Integer)).map(|number: i64| {
            self.range.map_or((number, number), |(least, greatest)| (least.min(number), greatest.max(number)))
        });
        self.has_decimal_point = self.has_decimal_point || shows_decimal_point(raw, text);
        self.dates.observe(raw, text);
        self.numbers.observe(raw, text);
        self.longest = self.longest.max(text.len());
        self.is_short_letters &= text.len() <= 3 && text.chars().all(char::is_alphabetic);
        self.values.add(fingerprint(text));
        if let Some(folded) = &mut self.folded_values {
            folded.add(fingerprint(&normalized_name(text)));
        }
    }
}
