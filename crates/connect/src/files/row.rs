//! One row of a table, from delimited text or from a sheet.

/// A row's cells share one buffer, which is reused for the next row.
#[derive(Clone, Debug, Default)]
pub(super) struct TableRow {
    pub line: u64,
    /// An empty line stands between it and the row above.
    pub follows_gap: bool,
    text: String,
    ends: Vec<usize>,
    /// Cells that hold no usable value, by column, with the reason. They matter only if they are read.
    pub faults: Vec<(usize, String)>,
    /// The columns in which a workbook holds a number rather than text.
    pub numbers: Vec<usize>,
}

impl TableRow {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.faults.clear();
        self.numbers.clear();
    }

    /// Adds to the cell that the next `push` ends.
    pub fn append(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn push(&mut self, text: &str) {
        self.append(text);
        self.ends.push(self.text.len());
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Cells past the end are empty.
    pub fn cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        &self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    /// The cells, trimmed as column names would be.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.width()).map(|column| self.cell(column).trim())
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    pub fn filled(&self) -> usize {
        self.names().filter(|name| !name.is_empty()).count()
    }

    /// The width without the blank cells at the end.
    pub fn extent(&self) -> usize {
        self.names().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }
}
