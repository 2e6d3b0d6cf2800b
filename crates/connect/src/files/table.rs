//! A header and the rows that fit it, from delimited text or a sheet.

use std::collections::{BTreeSet, VecDeque};

use crosstie_model::{Raw, Text};

use super::{
    ReadError,
    delimited::DelimitedRows,
    header::{self, Recogniser, SAMPLE_ROWS},
    names::{counted, quoted},
    options::is_null,
    row::Row,
    sheet::{SheetRows, column_letters},
};

pub(super) enum Rows<'a> {
    Delimited(Box<DelimitedRows<'a>>),
    Sheet(SheetRows),
}

impl Rows<'_> {
    /// The table may well be on a sheet behind a cover page.
    fn with_other_sheets(&self, mut error: ReadError) -> ReadError {
        if let Self::Sheet(sheet) = self
            && !sheet.others.is_empty()
        {
            let others = quoted(&sheet.others);
            error.cause += &format!(" (in the sheet `{}`; --sheet reads another: {others})", sheet.name);
        }
        error
    }

    fn read_filled(&mut self, row: &mut Row) -> Result<bool, ReadError> {
        loop {
            let found = match self {
                Self::Delimited(rows) => rows.read(row)?,
                Self::Sheet(rows) => rows.read(row)?,
            };
            if !found || !row.is_blank() || !row.faults.is_empty() {
                return Ok(found);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum HeaderPlace<'a> {
    FirstRow,
    BelowAnyTitles(Recogniser<'a>),
}

/// What becomes of a last row that only sums up the others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Footer {
    IsData,
    Awaited,
    Skipped { line: u64 },
}

pub(super) struct Table<'a> {
    rows: Rows<'a>,
    /// Rows that were read in search of the header, and the fault that ended the search, if one did.
    ahead: VecDeque<Result<Row, ReadError>>,
    row: Row,
    /// Up to the last column that has a name. Those without one are empty.
    names: Vec<Text>,
    header_line: u64,
    header_width: usize,
    /// The width of rows that end in more empty cells than the header does, if all the first ones do.
    padded_width: Option<usize>,
    title_rows: usize,
    footer: Footer,
    unnamed: Vec<usize>,
    unnamed_with_values: BTreeSet<usize>,
}

impl<'a> Table<'a> {
    pub fn open(mut rows: Rows<'a>, place: HeaderPlace) -> Result<Self, ReadError> {
        let (mut sample, mut fault, mut row) = (Vec::new(), None, Row::default());
        while sample.len() < SAMPLE_ROWS && fault.is_none() {
            match rows.read_filled(&mut row) {
                Ok(true) => sample.push(row.clone()),
                Ok(false) => break,
                Err(error) => fault = Some(error),
            }
        }
        let (title_rows, footer) = match place {
            HeaderPlace::FirstRow => (0, Footer::IsData),
            HeaderPlace::BelowAnyTitles(recogniser) => (header::find(&sample, recogniser), Footer::Awaited),
        };
        let Some((header, below)) = sample[title_rows..].split_first() else {
            let empty =
                || ReadError::unreadable("there are no rows", "Start with a row that names the columns");
            return Err(fault.unwrap_or_else(|| rows.with_other_sheets(empty())));
        };
        let names: Vec<Text> = header.names().take(header.extent()).map(Text::from).collect();
        // In a single row, a cell too many is as likely to come from an unquoted delimiter.
        let padded_width = below.get(1).map(Row::width).filter(|&width| {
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
            footer,
            unnamed: (0..names.len()).filter(|&column| names[column].is_empty()).collect(),
            unnamed_with_values: BTreeSet::new(),
            names,
        })
    }

    pub fn names(&self) -> &[Text] {
        &self.names
    }

    /// Places an error that is about the header.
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
            if !self.repeats_header() {
                break;
            }
        }
        if self.footer == Footer::Awaited && self.sums_up() && self.is_at_last_row() {
            self.footer = Footer::Skipped { line: self.row.line };
            return Ok(false);
        }
        self.check_width()?;
        let unnamed = self.unnamed.iter().copied().chain(self.names.len()..self.row.width());
        self.unnamed_with_values.extend(unnamed.filter(|&column| !self.row.cell(column).trim().is_empty()));
        Ok(true)
    }

    /// A label such as `Total`, then nothing but numbers, with gaps where the other rows have text.
    fn sums_up(&self) -> bool {
        let mut filled = self.row.names().filter(|cell| !cell.is_empty());
        let label = filled.next().unwrap_or_default().trim_end_matches(':');
        ["total", "totals", "grand total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word))
            && filled.all(|cell| !cell.contains(char::is_alphabetic))
            && self.row.filled() < self.names.len()
    }

    fn is_at_last_row(&mut self) -> bool {
        if self.ahead.is_empty() {
            let mut next = Row::default();
            let found = self.rows.read_filled(&mut next);
            self.ahead.extend(found.map(|found| found.then_some(next)).transpose());
        }
        self.ahead.is_empty()
    }

    fn repeats_header(&self) -> bool {
        self.names.iter().enumerate().all(|(column, name)| self.row.cell(column).trim() == name.as_str())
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
        if let Footer::Skipped { line } = self.footer {
            warnings.push(format!("Skipped the row of totals on line {line}."));
        }
        if self.title_rows > 0 {
            let titles = counted(self.title_rows, "row");
            warnings.push(format!("Skipped {titles} above the header on line {}.", self.header_line));
        }
        warnings
    }
}
