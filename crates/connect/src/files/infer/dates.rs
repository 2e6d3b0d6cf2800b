//! Finds the `date_format` of a file, where its values leave no doubt. `13/02/2024` does, and `01/02/2024` does not.

use std::sync::LazyLock;

use crosstie_model::{Field, FieldId, FieldType, Locale, Raw};

use super::scalar::{Scalar, has_micros_at_most};

/// Only formats with four-digit years are tried, since the century would otherwise be a guess.
static FORMATS: LazyLock<Vec<(&str, Locale)>> = LazyLock::new(|| {
    ["DD/MM/YYYY", "MM/DD/YYYY", "DD.MM.YYYY", "MM.DD.YYYY", "DD-MM-YYYY", "MM-DD-YYYY"]
        .into_iter()
        .filter_map(|format| Some((format, Locale::with_date_format(format)?)))
        .collect()
});

/// The date formats that have fitted every value of a column so far.
pub(super) struct DateReadings {
    formats: Vec<&'static (&'static str, Locale)>,
    has_times: bool,
}

pub(super) enum Dates {
    No,
    /// They mean the same under any format, as `3 Feb 2024` does.
    Plain(Scalar),
    InFormat(Scalar, &'static str),
    /// The day may come first, or the month.
    InDoubt,
}

impl Default for DateReadings {
    fn default() -> Self {
        Self { formats: FORMATS.iter().collect(), has_times: false }
    }
}

impl DateReadings {
    pub fn observe(&mut self, raw: &Raw, text: &str) {
        // The hub takes a bare number for a date too, but in a sample it is more likely a number.
        if text.parse::<f64>().is_ok()
            || text.rsplit_once(':').is_some_and(|(_, seconds)| !has_micros_at_most(seconds))
        {
            self.formats.clear();
        }
        let field = Field::plain(FieldId(0), "", FieldType::DateTime);
        self.formats.retain(|(_, locale)| field.parse(raw, locale).is_ok());
        self.has_times |= text.contains(':') || text.starts_with("/Date(");
    }

    pub fn verdict(&self) -> Dates {
        let scalar = if self.has_times { Scalar::DateTime } else { Scalar::Date };
        match self.formats[..] {
            [] => Dates::No,
            [(format, _)] => Dates::InFormat(scalar, format),
            _ if self.formats.len() == FORMATS.len() => Dates::Plain(scalar),
            _ => Dates::InDoubt,
        }
    }
}
