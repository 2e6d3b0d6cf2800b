//! Tells the notes and totals below a report from its rows of data.
//!
//! Dropping a real row is as wrong as loading a note. So a row counts as a note only on a positive sign: its
//! wording, an empty line above it, or a sentence where every other row has an ID.

use super::row::TableRow;

const TOTALS: [&str; 15] = [
    "total",
    "totals",
    "grand total",
    "grand totals",
    "subtotal",
    "sum",
    "count",
    "average",
    "summe",
    "gesamt",
    "gesamtsumme",
    "totaal",
    "totale",
    "合計",
    "合计",
];
const OPENINGS: [&str; 17] = [
    "generated",
    "exported",
    "printed",
    "created by",
    "created on",
    "report",
    "source:",
    "note",
    "notes",
    "filter",
    "filters",
    "page",
    "end of",
    "copyright",
    "©",
    "confidential",
    "*",
];
/// The nouns of a closing count, as in `(42 rows)`.
const COUNTED: [&str; 6] = ["row", "rows", "record", "records", "results", "items"];

/// What the table's rows have looked like so far.
#[derive(Default)]
pub(super) struct RowShapes {
    /// The column of IDs. It is the first, unless the reader sets another.
    pub id_column: usize,
    /// No column is known to be filled in every row of data.
    pub has_no_ids: bool,
    rows: u64,
    ids_with_a_space: u64,
    ids_with_a_digit: u64,
    ids_with_a_letter: u64,
    /// There are empty lines between rows of data, so an empty line is no sign of a footer.
    has_gaps: bool,
}

impl RowShapes {
    pub fn note(&mut self, row: &TableRow) {
        let id = row.cell(self.id_column).trim();
        self.has_gaps |= row.follows_gap && self.rows > 0;
        if !id.is_empty() || self.has_no_ids {
            self.rows += 1;
            self.ids_with_a_space += u64::from(id.contains(char::is_whitespace));
            self.ids_with_a_digit += u64::from(has_digit(id));
            self.ids_with_a_letter += u64::from(has_letter(id));
        }
    }

    fn could_be_id(&self, text: &str) -> bool {
        (self.ids_with_a_space > 0 || !text.contains(char::is_whitespace))
            && (self.rows == 0
                || (self.ids_with_a_letter > 0 || !has_letter(text))
                    && (self.ids_with_a_digit < self.rows || has_digit(text)))
    }

    /// Whether the row would be a note or a total, if no row of data came after it.
    pub fn is_footer(&self, row: &TableRow, columns: usize, is_below_footer: bool) -> bool {
        let Some((column, label)) = row.names().enumerate().find(|(_, cell)| !cell.is_empty()) else {
            return false;
        };
        let is_apart = is_below_footer || row.follows_gap && !self.has_gaps && self.rows > 0;
        let id = row.cell(self.id_column).trim();
        let has_id = !id.is_empty() && (column != self.id_column || self.could_be_id(id));
        let filled = row.filled();
        if has_id && filled >= columns {
            return false;
        }
        let words = label.trim_start_matches(['(', '#', '-', ' ']).to_lowercase();
        let has_only_figures = row.names().skip(column + 1).all(is_figure);
        if self.has_no_ids {
            // `,,555-0101` and `Ada Lovelace,,` may well be data, so only the wording or a gap shows a footer.
            let is_total = has_only_figures && TOTALS.contains(&words.trim_end_matches(':'));
            return is_total && filled > 1
                || filled < columns && (is_apart && filled == 1 || is_worded_as_note(&words));
        }
        if has_id {
            // This row has something that could be an ID, so it takes a stronger sign. `Total,,7` may be a
            // company called Total with the ID 7, and `Acme Ltd,,` is a real row if other IDs have spaces
            // too.
            let is_total = has_only_figures && TOTALS.contains(&words.trim_end_matches(':'));
            let is_lone_sentence = filled == 1 && label.contains(char::is_whitespace);
            return is_total && (column == self.id_column || is_apart)
                || is_lone_sentence && (is_apart || is_worded_as_note(&words));
        }
        let is_total =
            has_only_figures && (starts_with_any(&words, &TOTALS) || id.is_empty() && !has_letter(label));
        let is_sparse = filled == 1 || filled == 2 && columns > 2 || row.extent() > columns;
        let is_sentence = label.split_whitespace().filter(|word| has_letter(word)).count() > 1;
        is_total
            || is_worded_as_note(&words) && (filled < columns || is_sentence || words.ends_with(':'))
            || is_sparse && is_apart && (id.is_empty() || filled == 1 || is_sentence)
            || filled == 1 && columns > 1 && is_sentence && !id.is_empty() && self.rows > 0
    }
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

fn has_letter(text: &str) -> bool {
    text.contains(char::is_alphabetic)
}

/// Whether a cell is empty, a number, or a number with its unit.
fn is_figure(cell: &str) -> bool {
    !has_letter(cell) || cell.split_whitespace().any(|word| has_digit(word) && !has_letter(word))
}

fn starts_with_any(text: &str, openings: &[&str]) -> bool {
    let ends_there = |rest: &str| !rest.starts_with(char::is_alphanumeric);
    openings.iter().any(|opening| text.strip_prefix(opening).is_some_and(ends_there))
}

fn is_worded_as_note(words: &str) -> bool {
    let is_count = words.split_once(' ').is_some_and(|(number, rest)| {
        has_digit(number) && !has_letter(number) && starts_with_any(rest, &COUNTED)
    });
    is_count || words.ends_with(':') || starts_with_any(words, &OPENINGS)
}
