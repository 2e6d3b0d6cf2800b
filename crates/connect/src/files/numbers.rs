//! Numbers that a file holds as text. `1.200` is twelve hundred in Germany and a little over one in Britain.

use crosstie_model::{DecimalSeparator, Field, FieldType, Raw, RawEntity, WrittenNumber, plain_number};
use foldhash::HashMap;

/// What is known of how one file marks decimals.
#[derive(Default)]
pub(crate) struct DecimalMarks {
    declared: Option<DecimalSeparator>,
    /// Spreadsheets put semicolons between cells in the locales where a comma marks decimals.
    has_semicolons: bool,
    /// For each column that has a decimal comma, the first line with one.
    comma_lines: HashMap<String, u64>,
    /// The name of the option by which this reader's user declares the separator, for messages.
    option: &'static str,
}

impl DecimalMarks {
    pub fn new(declared: Option<DecimalSeparator>, has_semicolons: bool, option: &'static str) -> Self {
        Self { declared, has_semicolons, comma_lines: HashMap::default(), option }
    }

    /// Learns from a cell, and says whether a later row could change how it is read.
    pub fn note(&mut self, column: &str, cell: &Raw, line: u64) -> bool {
        let (Raw::Text(text), None, false) = (cell, self.declared, self.has_semicolons) else { return false };
        match WrittenNumber::of(text) {
            WrittenNumber::Other => false,
            _ if self.comma_lines.contains_key(column) => false,
            WrittenNumber::AmbiguousPoint => true,
            WrittenNumber::DecimalComma => {
                self.comma_lines.insert(column.into(), line);
                false
            }
        }
    }

    /// Returns the cell's number in plain digits, or the reason why it cannot be read, or `None` if the cell
    /// should stay as it is. A reason completes a sentence that starts with the cell.
    pub fn read(&self, column: &str, text: &str) -> Option<Result<String, String>> {
        let option = self.option;
        let Some(declared) = self.declared else {
            let sign = match self.comma_lines.get(column) {
                _ if !self.has_semicolons && self.comma_lines.is_empty() => return None,
                _ if WrittenNumber::of(text) != WrittenNumber::AmbiguousPoint => return None,
                _ if self.has_semicolons => "the file has semicolons".into(),
                line => format!("line {} has a decimal comma", line?),
            };
            return Some(Err(format!(
                "has a point that could mark decimals or thousands, since {sign}. \
                 Set {option} to \",\" or \".\", and read the file again."
            )));
        };
        if !text.contains(['.', ',']) {
            return None;
        }
        let is_number = |separator| plain_number(text, separator).is_some();
        plain_number(text, declared).map(Ok).or_else(|| {
            [DecimalSeparator::Point, DecimalSeparator::Comma].into_iter().any(is_number).then(|| {
                Err(format!("does not follow the decimal separator. Correct the number, or {option}."))
            })
        })
    }

    /// Replaces a cell by its number, or else by a value that sends its entity to quarantine.
    pub fn settle(&self, column: &str, cell: &mut Raw) {
        let Raw::Text(text) = &*cell else { return };
        match self.read(column, text) {
            Some(Ok(digits)) => *cell = Raw::Number(digits.into()),
            Some(Err(reason)) => *cell = Raw::unreadable(text, &reason),
            None => {}
        }
    }
}

/// A domain's integer and decimal fields and members, by their dotted names.
#[derive(Default)]
pub(super) struct NumberFields(Vec<String>);

impl NumberFields {
    pub fn of(fields: &[Field]) -> Self {
        let within = |field: &Field| match field.kind {
            FieldType::Integer | FieldType::Decimal => vec![field.name.to_string()],
            _ => {
                Self::of(field.members()).0.iter().map(|member| format!("{}.{member}", field.name)).collect()
            }
        };
        Self(fields.iter().flat_map(within).collect())
    }

    pub fn each_cell(&self, entity: &mut RawEntity, visit: &mut impl FnMut(&str, &mut Raw)) {
        for name in &self.0 {
            in_members(&mut entity.0, name, &mut |cell| visit(name, cell));
        }
    }
}

fn in_members(members: &mut [(crosstie_model::Text, Raw)], path: &str, visit: &mut dyn FnMut(&mut Raw)) {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    if let Some((_, value)) = members.iter_mut().find(|(name, _)| name.as_str() == first) {
        in_value(value, rest, visit);
    }
}

fn in_value(value: &mut Raw, path: &str, visit: &mut dyn FnMut(&mut Raw)) {
    match value {
        Raw::List(items) => items.iter_mut().for_each(|item| in_value(item, path, visit)),
        Raw::Object(members) => in_members(members, path, visit),
        cell if path.is_empty() => visit(cell),
        _ => {}
    }
}
