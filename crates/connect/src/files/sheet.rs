//! Rows of one sheet of an xlsx workbook, as text.

use std::{
    fmt::Display,
    fs::File,
    io::{BufReader, Read, Seek},
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use crosstie_model::Limits;

use super::{
    Input, Limit, ReadError, ReadOptions,
    names::{normalized_name, suggestion},
    row::TableRow,
};

const MAX_COLUMNS: usize = 16_384;
/// Ordinary workbooks unpack to between 5 and 20 times their size.
const MAX_COMPRESSION: u64 = 100;
/// From here on, a float no longer tells neighbouring integers apart.
const FIRST_INEXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// The serial number of the year 10000.
const END_OF_CALENDAR: f64 = 2_958_466.0;

/// What the reading thread sends: a row, or `None` after the last.
type Message = Result<Option<TableRow>, ReadError>;

pub(super) struct SheetRows {
    /// The cell reader borrows its workbook, so the two live on a thread of their own.
    rows: Option<Receiver<Message>>,
    last_line: u64,
    pub name: String,
    /// The other visible sheets, for a warning. It is empty if the user chose the sheet.
    pub others: Vec<String>,
}

impl SheetRows {
    pub fn open(input: Input, options: &ReadOptions) -> Result<Self, ReadError> {
        let (progress, limits) = (input.progress.clone(), options.limits);
        let mut file = input.into_file()?;
        check_unpacked_size(&file, &limits)?;
        file.rewind()?;
        let mut workbook = Xlsx::new(BufReader::new(progress.count(file))).map_err(damaged)?;
        let (name, others) = choose_sheet(workbook.sheets_metadata(), options.sheet.as_deref())?;
        let (sender, rows) = mpsc::sync_channel(64);
        let sheet = name.clone();
        thread::Builder::new().name("xlsx".into()).spawn(move || {
            let end = send_rows(&mut workbook, &sheet, &limits, &sender);
            // Sending fails if the reader has been dropped, which is harmless.
            let _ = sender.send(end.map(|()| None));
        })?;
        Ok(Self { rows: Some(rows), last_line: 0, name, others })
    }

    /// Fills `row`, or returns false at the end.
    pub fn read(&mut self, row: &mut TableRow) -> Result<bool, ReadError> {
        let Some(rows) = &self.rows else { return Ok(false) };
        match rows.recv().map_err(|_| damaged("the sheet breaks off"))?? {
            Some(next) => {
                // A sheet does not store its empty rows.
                *row = next;
                row.follows_gap = row.line > std::mem::replace(&mut self.last_line, row.line) + 1;
            }
            None => self.rows = None,
        }
        Ok(self.rows.is_some())
    }
}

fn damaged(error: impl Display) -> ReadError {
    let remedy = "Save it again as an xlsx workbook without a password, or as CSV";
    ReadError::unreadable(format!("the file is not a readable xlsx workbook ({error})"), remedy)
}

/// Guards against a zip bomb. The library holds the shared strings and each single text in memory, so their
/// unpacked sizes are measured first.
fn check_unpacked_size(file: &File, limits: &Limits) -> Result<(), ReadError> {
    let allowed = file.metadata()?.len().saturating_mul(MAX_COMPRESSION).max(limits.body_bytes as u64);
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let (mut unpacked, mut buffer) = (0, vec![0; 64 << 10]);
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(damaged)?;
        let mut since_tag = 0;
        while let count @ 1.. = part.read(&mut buffer).map_err(damaged)? {
            unpacked += count as u64;
            if unpacked > allowed {
                let remedy = "Save the sheet as CSV, which has no limit on its size";
                return Err(ReadError::over(Limit::UnpackedBytes, "the unpacked workbook", allowed, remedy));
            }
            since_tag = memchr::memrchr(b'<', &buffer[..count]).map_or(since_tag + count, |tag| count - tag);
            // An escape such as `_x000D_` takes seven bytes for one.
            if since_tag / 7 > limits.entity_bytes.max(buffer.len()) {
                return Err(ReadError::entity_too_large(limits));
            }
        }
    }
    Ok(())
}

fn choose_sheet(
    sheets: &[calamine::Sheet],
    wanted: Option<&str>,
) -> Result<(String, Vec<String>), ReadError> {
    let sheets = sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let Some(wanted) = wanted else {
        let visible = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible);
        let mut names = visible.map(|sheet| sheet.name.clone());
        return Ok((names.next().ok_or_else(|| damaged("it has no visible sheet"))?, names.collect()));
    };
    let names: Vec<_> = sheets.map(|sheet| sheet.name.as_str()).collect();
    let exact = names.iter().find(|&&name| name == wanted);
    match exact.or_else(|| names.iter().find(|name| normalized_name(name) == normalized_name(wanted))) {
        Some(&name) => Ok((name.into(), Vec::new())),
        None => Err(ReadError::columns(format!("there is no sheet `{wanted}`"), suggestion(wanted, &names))),
    }
}

fn send_rows(
    workbook: &mut Xlsx<impl Read + Seek>,
    sheet: &str,
    limits: &Limits,
    sender: &SyncSender<Message>,
) -> Result<(), ReadError> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut row = TableRow::default();
    while let Some(cell) =
        cells.next_cell_with_formula_metadata().map_err(|error| damaged(error).at(row.line))?
    {
        let (line, column) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
        if line != row.line {
            if row.width() > 0 && sender.send(Ok(Some(std::mem::take(&mut row)))).is_err() {
                return Ok(());
            }
            row.line = line;
        }
        if cell.value == DataRef::Empty && cell.formula.is_none() {
            continue;
        }
        if !(row.width()..MAX_COLUMNS).contains(&column) {
            return Err(damaged("a cell is out of place").at(line));
        }
        while row.width() < column {
            row.push("");
        }
        row.numbers.extend(matches!(cell.value, DataRef::Int(_) | DataRef::Float(_)).then_some(column));
        let (text, fault) = cell_text(cell.value);
        row.push(&text);
        row.faults.extend(fault.map(|fault| (column, fault)));
        if row.bytes() > limits.entity_bytes {
            return Err(ReadError::entity_too_large(limits).at(line));
        }
    }
    let _ = sender.send(Ok(Some(row)));
    Ok(())
}

/// A cell's text, and why it cannot be trusted, if it cannot.
fn cell_text(value: DataRef) -> (String, Option<String>) {
    match value {
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => (text, None),
        DataRef::SharedString(text) => (text.into(), None),
        DataRef::Bool(value) => (value.to_string(), None),
        DataRef::Int(number) => (number.to_string(), None),
        DataRef::Float(number) if number.abs() < FIRST_INEXACT_INTEGER => (number.to_string(), None),
        DataRef::Float(number) => (
            number.to_string(),
            Some(format!("holds {number}, which has more digits than a spreadsheet keeps")),
        ),
        DataRef::DateTime(moment) if (0.0..END_OF_CALENDAR).contains(&moment.as_f64()) => {
            (iso_text(moment), None)
        }
        DataRef::DateTime(moment) => (moment.as_f64().to_string(), Some("holds a date out of range".into())),
        DataRef::Error(error) => (error.to_string(), Some(format!("holds the error {error}"))),
        DataRef::Empty => (String::new(), Some("holds a formula that was never calculated".into())),
    }
}

fn iso_text(moment: ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let fraction = if milli == 0 { String::new() } else { format!(".{milli:03}") };
    let time = |hours: u64| format!("{hours:02}:{minute:02}:{second:02}{fraction}");
    let date = format!("{year:04}-{month:02}-{day:02}");
    if moment.is_duration() || moment.as_f64() < 1.0 {
        time((moment.as_f64() * 86_400_000.0).round() as u64 / 3_600_000)
    } else if (hour, minute, second, milli) == (0, 0, 0, 0) {
        date
    } else {
        format!("{date}T{}", time(hour.into()))
    }
}

/// `A` for column 0, and `AA` for column 26.
pub(super) fn column_letters(column: usize) -> String {
    let mut letters = (column / 26).checked_sub(1).map(column_letters).unwrap_or_default();
    letters.push(char::from(b'A' + (column % 26) as u8));
    letters
}
