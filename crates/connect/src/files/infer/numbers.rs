//! Finds the amounts in a file that are not written plainly, such as `1.234,50-` and `(4.00)`.

use crosstie_model::{DecimalSeparator, Raw, plain_number};

/// The decimal separators that have fitted every value of a column so far.
pub(super) struct NumberReadings {
    /// Each comes with whether some value has a sign or decimals under it. Without either, `612 345 678` is
    /// more likely a code than an amount.
    separators: Vec<(DecimalSeparator, bool)>,
    /// Some value has a point or a comma.
    pub has_marks: bool,
    /// Some value has more than digits and commas. If none has, `3,10` may be a list rather than a number.
    has_more_than_pairs: bool,
    /// Some value is not in brackets. If all are, `(212)` is more likely an area code than a negative number.
    has_unbracketed: bool,
}

pub(super) enum Numbers {
    No,
    Whole,
    With(DecimalSeparator),
    /// Its point or comma may mark something other than decimals.
    InDoubt,
}

impl Default for NumberReadings {
    fn default() -> Self {
        let separators = vec![(DecimalSeparator::Point, false), (DecimalSeparator::Comma, false)];
        Self { separators, has_marks: false, has_more_than_pairs: false, has_unbracketed: false }
    }
}

impl NumberReadings {
    pub fn observe(&mut self, raw: &Raw, text: &str) {
        // A number in JSON or in a workbook needs no separator.
        if matches!(raw, Raw::Number(_)) {
            return;
        }
        self.has_marks |= text.contains(['.', ',']);
        let digits = text.trim_start_matches(['\'', '(', '-', '−']);
        let has_leading_zero =
            digits.strip_prefix('0').is_some_and(|rest| rest.starts_with(char::is_numeric));
        let is_code = has_leading_zero || !digits.starts_with(char::is_numeric) || text.contains(['e', 'E']);
        self.has_more_than_pairs |= text.contains(|letter: char| !letter.is_ascii_digit() && letter != ',');
        self.has_unbracketed |= !text.starts_with('(');
        self.separators.retain_mut(|(separator, has_amounts)| {
            let number = plain_number(text, *separator).filter(|_| !is_code);
            let mark = if *separator == DecimalSeparator::Point { '.' } else { ',' };
            *has_amounts |=
                number.as_ref().is_some_and(|number| number.starts_with('-') || text.contains(mark));
            number.is_some()
        });
    }

    /// A file with semicolons between its cells probably comes from a locale in which the comma marks
    /// decimals.
    pub fn verdict(&self, has_semicolons: bool) -> Numbers {
        match self.separators[..] {
            [(DecimalSeparator::Comma, true)] if !self.has_more_than_pairs && !has_semicolons => {
                Numbers::InDoubt
            }
            [(separator, true)] => Numbers::With(separator),
            [_, _] if self.has_marks => Numbers::InDoubt,
            [(_, true), _] if self.has_unbracketed => Numbers::Whole,
            _ => Numbers::No,
        }
    }
}
