//! A header and the rows that fit it, from delimited text or a sheet.

use std::collections::{BTreeSet, VecDeque};

use crosstie_model::{Raw, Text};

use super::{
    ReadError,
    delimited::DelimitedRows,
    footer::RowShapes,
    header::{self, Recogniser, SAMPLE_ROWS},
    ids::{cut_id_reason, rounded_id_reason},
    names::{counted, quoted},
    options::is_null,
    row::TableRow,
    sheet::{SheetRows, column_letters},
};

/// A longer run of unusual rows than this is not taken for a footer.
const MAX_FOOTER_ROWS: usize = 200;

pub(super) enum Rows<'a> {
    Delimited(Box<DelimitedRows<'a>>),
    Sheet(SheetRows),
}

impl Rows<'_> {
    /// Adds the names of the other sheets to an error, since the table may be behind a cover page.
    fn with_other_sheets(&self, mut error: ReadError) -> ReadError {
        if let Self::Sheet(sheet) = self
            && !sheet.others.is_empty()
        {
            let others = quoted(&sheet.others);
            error.cause += &format!(" (in the sheet `{}`; --sheet reads another: {others})", sheet.name);
        }
        error
    }

    fn read_filled(&mut self, row: &mut TableRow) -> Result<bool, ReadError> {
        let mut has_skipped = false;
        loop {
            let found = match self {
                Self::Delimited(rows) => rows.read(row)?,
                Self::Sheet(rows) => rows.read(row)?,
            };
            if !found || !row.is_blank() || !row.faults.is_empty() {
                row.follows_gap |= has_skipped;
                return Ok(found);
            }
            has_skipped = true;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum HeaderPosition<'a> {
    FirstRow,
    BelowAnyTitles(Recogniser<'a>),
}

pub(super) struct Table<'a> {
    rows: Rows<'a>,
    /// Rows that were read in search of the header, and the fault that ended the search, if one did.
    ahead: VecDeque<Result<TableRow, ReadError>>,
    row: TableRow,
    /// The column names, up to the last column that has one. A column without a name has an empty one.
    names: Vec<Text>,
    header_line: u64,
    header_width: usize,
    /// The width of rows that end in more empty cells than the header does, if all the first ones do.
    padded_width: Option<usize>,
    title_rows: usize,
    /// This is `None` where footers are not looked for, as in a request's body.
    shapes: Option<RowShapes>,
    /// How many of the rows ahead are known to be data, however they look.
    known_data_rows: usize,
    /// The first line of the notes and totals that have been skipped, and the number of their rows.
    footer: Option<(u64, usize)>,
    /// What those rows have in the ID column.
    footer_ids: Vec<Text>,
    unnamed: Vec<usize>,
    unnamed_with_values: BTreeSet<usize>,
}

impl<'a> Table<'a> {
    pub fn open(mut rows: Rows<'a>, position: HeaderPosition) -> Result<Self, ReadError> {
        let (mut sample, mut fault, mut row) = (Vec::new(), None, TableRow::default());
        while sample.len() < SAMPLE_ROWS && fault.is_none() {
            match rows.read_filled(&mut row) {
                Ok(true) => sample.push(row.clone()),
                Ok(false) => break,
                Err(error) => fault = Some(error),
            }
        }
        let (title_rows, shapes) = match position {
            HeaderPosition::FirstRow => (0, None),
            HeaderPosition::BelowAnyTitles(recogniser) => {
                (header::find(&sample, recogniser), Some(RowShapes::default()))
            }
        };
        let Some((header, below)) = sample[title_rows..].split_first() else {
            let empty =
                || ReadError::unreadable("there are no rows", "Start with a row that names the columns");
            return Err(fault.unwrap_or_else(|| rows.with_other_sheets(empty())));
        };
        let names: Vec<Text> = header.names().take(header.extent()).map(Text::from).collect();
        // Two rows or more must agree. In a single row, an extra cell is as likely to come from an unquoted
        // delimiter.
        let padded_width = below.get(1).map(TableRow::width).filter(|&width| {
            width > header.width()
                && below.iter().all(|row| row.width() == width && row.extent() <= names.len())
        });
        Ok(Self {
            rows,
            ahead: below.iter().cloned().map(Ok).chain(fault.map(Err)).collect(),
            row,
            header_line: header.line,
            header_width: header.width(),
            padded_width,
            title_rows,
            shapes,
            known_data_rows: 0,
            footer: None,
            footer_ids: Vec::new(),
            unnamed: (0..names.len()).filter(|&column| names[column].is_empty()).collect(),
            unnamed_with_values: BTreeSet::new(),
            names,
        })
    }

    pub fn names(&self) -> &[Text] {
        &self.names
    }

    /// Names the column of IDs, if there is one, which helps to tell notes from rows of data.
    pub fn set_id_column(&mut self, column: Option<usize>) {
        if let Some(shapes) = &mut self.shapes {
            (shapes.id_column, shapes.has_no_ids) = (column.unwrap_or(0), column.is_none());
        }
    }

    pub fn has_semicolons(&self) -> bool {
        matches!(&self.rows, Rows::Delimited(rows) if rows.has_semicolons())
    }

    pub fn footer_line(&self) -> Option<u64> {
        self.footer.map(|(line, _)| line)
    }

    pub fn footer_ids(&self) -> &[Text] {
        &self.footer_ids
    }

    /// Gives an error about the header its line.
    pub fn at_header(&self, error: ReadError) -> ReadError {
        self.rows.with_other_sheets(error).at(self.header_line)
    }

    pub fn line(&self) -> u64 {
        self.row.line
    }

    /// Moves to the next row of data, or returns false at the end.
    pub fn advance(&mut self) -> Result<bool, ReadError> {
        loop {
            match self.ahead.pop_front() {
                Some(row) => self.row = row?,
                None if self.rows.read_filled(&mut self.row)? => {}
                None => return Ok(false),
            }
            if !self.repeats_header(&self.row) && !self.skip_footer() {
                break;
            }
        }
        self.shapes.iter_mut().for_each(|shapes| shapes.note(&self.row));
        self.check_width()?;
        let unnamed = self.unnamed.iter().copied().chain(self.names.len()..self.row.width());
        self.unnamed_with_values.extend(unnamed.filter(|&column| !self.row.cell(column).trim().is_empty()));
        Ok(true)
    }

    /// Skips from this row to the end of the table, if nothing but notes and totals is left. Where reports
    /// have been joined into one file, each ends at the next one's header.
    fn skip_footer(&mut self) -> bool {
        if self.known_data_rows > 0 {
            self.known_data_rows -= 1;
            return false;
        }
        let is_footer = |table: &Self, row: &TableRow, is_below: bool| {
            table.shapes.as_ref().is_some_and(|shapes| shapes.is_footer(row, table.names.len(), is_below))
        };
        if !is_footer(self, &self.row, false) {
            return false;
        }
        for below in 0..MAX_FOOTER_ROWS {
            if below == self.ahead.len() {
                let mut next = TableRow::default();
                let found = self.rows.read_filled(&mut next);
                self.ahead.extend(found.map(|found| found.then_some(next)).transpose());
            }
            self.known_data_rows = below;
            match self.ahead.get(below) {
                Some(Ok(row)) if self.repeats_header(row) => {}
                Some(Ok(row)) if is_footer(self, row, true) => continue,
                Some(_) => return false,
                None => {}
            }
            let id_column = self.shapes.as_ref().map_or(0, |shapes| shapes.id_column);
            let skipped = self.ahead.drain(..below).flatten().chain([self.row.clone()]);
            self.footer_ids.extend(skipped.map(|row| row.cell(id_column).trim().into()));
            self.footer.get_or_insert((self.row.line, 0)).1 += below + 1;
            self.known_data_rows = 0;
            return true;
        }
        false
    }

    fn repeats_header(&self, row: &TableRow) -> bool {
        self.names.iter().enumerate().all(|(column, name)| row.cell(column).trim() == name.as_str())
    }

    fn check_width(&self) -> Result<(), ReadError> {
        let width = self.row.width();
        let fits = match self.rows {
            // A sheet's cells have addresses, so none can slip into another column.
            Rows::Sheet(_) => true,
            Rows::Delimited(_) if Some(width) == self.padded_width => self.row.extent() <= self.names.len(),
            Rows::Delimited(_) => (self.names.len()..=self.header_width).contains(&width),
        };
        if fits {
            return Ok(());
        }
        let cause = format!(
            "the row has {}, but the header on line {} has {}",
            counted(width, "cell"),
            self.header_line,
            self.header_width
        );
        let remedy = if width > self.header_width {
            "Put quotes around any cell that contains the delimiter"
        } else {
            "Add the missing cells, put quotes around any cell with a line break, or remove the row"
        };
        Err(ReadError::unreadable(cause, remedy).at(self.row.line))
    }

    /// A cell of the current row.
    pub fn value(&self, column: usize, nulls: &[String]) -> Result<Raw, ReadError> {
        let text = self.row.cell(column);
        if is_null(text, nulls) {
            return Ok(Raw::Null);
        }
        if let Some((_, fault)) = self.row.faults.iter().find(|(faulty, _)| *faulty == column) {
            let cause = format!("cell {}{} {fault}", column_letters(column), self.row.line);
            let remedy = match text {
                "" => "Open the workbook in a spreadsheet program and save it again".into(),
                _ if text.starts_with('#') => format!("Correct it, or read it as empty with --null '{text}'"),
                _ => "Format the column as text and enter the value again".into(),
            };
            return Err(ReadError::unreadable(cause, remedy).at(self.row.line));
        }
        Ok(if text.is_empty() { Raw::Null } else { Raw::Text(text.into()) })
    }

    /// Whether the current row has a workbook's number in this column. No separator applies to one.
    pub fn holds_number(&self, column: usize) -> bool {
        self.row.numbers.contains(&column)
    }

    /// The reason to refuse the ID in this column of the current row, if a spreadsheet has rounded it.
    pub fn rounded_id(&self, column: usize) -> Option<String> {
        let id = self.row.cell(column).trim();
        if self.holds_number(column) {
            cut_id_reason(id, self.line())
        } else {
            rounded_id_reason(id, self.line())
        }
    }

    /// The columns without a name that have held a value so far, counted from 1.
    pub fn unnamed_columns(&self) -> impl Iterator<Item = usize> {
        self.unnamed_with_values.iter().map(|column| column + 1)
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        match &self.rows {
            Rows::Sheet(sheet) if !sheet.others.is_empty() => warnings.push(format!(
                "Only the sheet `{}` is read. Choose another with --sheet: {}.",
                sheet.name,
                quoted(&sheet.others)
            )),
            Rows::Delimited(_) if self.padded_width.is_some() => {
                warnings.push("The rows have more cells than the header. The extra ones are empty.".into());
            }
            _ => {}
        }
        if let Some((line, rows)) = self.footer {
            warnings.push(format!("Skipped {} of notes or totals, from line {line}.", counted(rows, "row")));
        }
        if self.title_rows > 0 {
            let titles = counted(self.title_rows, "row");
            warnings.push(format!("Skipped {titles} above the header on line {}.", self.header_line));
        }
        warnings
    }
}
