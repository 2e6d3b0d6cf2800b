//! Splits CSV, TSV and similar text into rows.
//!
//! The `csv` crate accepts any input and buffers a row of any size, so with it one stray quote silently
//! swallows all the rows after it. This splitter reports an error instead.

use crosstie_model::Limits;

use super::{
    Delimiter, Limit, ReadError, ReadErrorKind,
    decode::TextStream,
    header::{self, Recogniser, SAMPLE_ROWS},
    row::TableRow,
};

pub(super) struct DelimitedRows<'a> {
    text: TextStream<'a>,
    delimiter: u8,
    limits: Limits,
}

impl<'a> DelimitedRows<'a> {
    pub fn open(
        mut text: TextStream<'a>,
        delimiter: Option<Delimiter>,
        limits: Limits,
        recogniser: Recogniser,
    ) -> Result<Self, ReadError> {
        if text.window().is_empty() {
            text.extend()?;
        }
        let first_line = text.window().split(['\r', '\n']).next().unwrap_or_default();
        if first_line.contains('\0') {
            let remedy = "If it is UTF-16 without a byte-order mark, pass --encoding utf-16le";
            return Err(ReadError::new(ReadErrorKind::Undecodable, "the text has NUL bytes", remedy).at(1));
        }
        let declared = declared_delimiter(first_line);
        if declared.is_some() {
            text.advance(first_line.len());
        }
        let delimiter =
            delimiter.or(declared).map_or_else(|| sniff(text.window(), recogniser), |given| given.0);
        Ok(Self { text, delimiter, limits })
    }

    pub fn has_semicolons(&self) -> bool {
        self.delimiter == b';'
    }

    /// Fills `row`, or returns false at the end.
    pub fn read(&mut self, row: &mut TableRow) -> Result<bool, ReadError> {
        loop {
            let window = self.text.window();
            if window.is_empty() && self.text.is_complete() {
                return Ok(false);
            }
            (row.line, row.follows_gap) = (self.text.line(), false);
            let stop = match split(window, self.delimiter, self.text.is_complete(), row) {
                Ok(length) if length > self.limits.entity_bytes => {
                    return Err(ReadError::entity_too_large(&self.limits).at(row.line));
                }
                Ok(length) => {
                    self.text.advance(length + line_break(&window[length..]));
                    return Ok(true);
                }
                Err(stop) => stop,
            };
            match stop {
                Stop::Incomplete if window.len() <= self.limits.entity_bytes => self.text.extend()?,
                Stop::Incomplete => {
                    let remedy = "Look for a quote that is never closed, shorten the row, or raise the limit";
                    let allowed = self.limits.entity_bytes;
                    return Err(ReadError::over(Limit::EntityBytes, "the row", allowed, remedy).at(row.line));
                }
                Stop::BadQuote { opened } => {
                    let cause =
                        format!("the quote that opens cell {} is not closed at its end", row.width() + 1);
                    let remedy = "Close it, and write each quote inside the cell twice";
                    return Err(ReadError::unreadable(cause, remedy).at(self.text.line_at(opened)));
                }
            };
        }
    }
}

/// Reads Excel's first line `sep=;`, which may have gained quotes or empty cells when the file was saved
/// again.
fn declared_delimiter(line: &str) -> Option<Delimiter> {
    let (key, rest) = line.trim_start_matches('"').split_at_checked(4)?;
    let (delimiter, padding) = rest.split_at_checked(1)?;
    let is_declaration = key.eq_ignore_ascii_case("sep=") && !padding.contains(char::is_alphanumeric);
    delimiter.parse().ok().filter(|_| is_declaration)
}

/// Guesses the delimiter, as the one with which the sample looks most like a table.
fn sniff(sample: &str, recogniser: Recogniser) -> u8 {
    let merit = |&delimiter: &u8| {
        let (mut rest, mut rows, mut row) = (sample, Vec::new(), TableRow::default());
        while !rest.is_empty()
            && rows.len() < SAMPLE_ROWS
            && let Ok(length) = split(rest, delimiter, true, &mut row)
        {
            rest = &rest[length + line_break(&rest[length..])..];
            if !row.is_blank() {
                rows.push(row.clone());
            }
        }
        // Leave out trailing notes, since below a short report they may outnumber its rows.
        if let Some(last) =
            rows.windows(2).rposition(|pair| pair[0].width() > 1 && pair[0].width() == pair[1].width())
            && rows[last + 2..].iter().all(|row| row.width() == 1 && row.cell(0).contains(' '))
        {
            rows.truncate(last + 2);
        }
        let header = rows.get(header::find(&rows, recogniser))?;
        let agreeing = rows.iter().filter(|row| row.width() == header.width()).count();
        let is_table = header.width() > 1 && agreeing * 2 >= rows.len();
        // Rows that lack their last cells should be reported as an error, and not make the file look like one
        // column.
        let is_ragged = header.width() > 1 && rows.iter().all(|row| row.width() > 1);
        Some((header::recognised(header, recogniser), is_table, is_ragged, agreeing, header.width()))
    };
    // On a tie the last of these wins, so the comma is preferred.
    [b'|', b'\t', b';', b','].into_iter().max_by_key(merit).unwrap_or(b',')
}

enum Stop {
    Incomplete,
    BadQuote { opened: usize },
}

fn line_break(text: &str) -> usize {
    if text.starts_with("\r\n") { 2 } else { text.len().min(1) }
}

/// Splits the first row of `text` into `row`, and returns its length without the line break.
fn split(text: &str, delimiter: u8, is_complete: bool, row: &mut TableRow) -> Result<usize, Stop> {
    let bytes = text.as_bytes();
    let ends_cell = |byte: u8| byte == delimiter || byte == b'\n' || byte == b'\r';
    let after_spaces = |from: usize| {
        from + bytes[from..].iter().take_while(|&&byte| byte == b' ' && byte != delimiter).count()
    };
    row.clear();
    // Files that were joined end to end have a byte-order mark at each seam.
    let mut start = text.len() - text.trim_start_matches('\u{feff}').len();
    loop {
        let opened = after_spaces(start);
        let mut quoted = None;
        if bytes.get(opened) == Some(&b'"') {
            let closed = closing_quote(bytes, opened);
            let end = closed.map_or(bytes.len(), |closed| after_spaces(closed + 1));
            match closed {
                _ if end == bytes.len() && !is_complete => return Err(Stop::Incomplete),
                Some(closed) if end == bytes.len() || ends_cell(bytes[end]) => quoted = Some((closed, end)),
                // Most programs write tab-separated text with no quoting, so `"Big" Al` means just that.
                Some(closed)
                    if delimiter == b'\t' && !bytes[opened..closed].iter().any(|&b| ends_cell(b)) => {}
                _ => return Err(Stop::BadQuote { opened }),
            }
        }
        let end = if let Some((closed, end)) = quoted {
            push_unquoted(&text[opened + 1..closed], row);
            end
        } else {
            let end =
                bytes[start..].iter().position(|&byte| ends_cell(byte)).map_or(bytes.len(), |at| start + at);
            row.push(&text[start..end]);
            end
        };
        match bytes.get(end) {
            Some(&byte) if byte == delimiter => start = end + 1,
            None if !is_complete => return Err(Stop::Incomplete),
            _ => return Ok(end),
        }
    }
}

fn closing_quote(bytes: &[u8], opened: usize) -> Option<usize> {
    let mut from = opened + 1;
    loop {
        let quote = from + memchr::memchr(b'"', &bytes[from..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// Adds a cell with each `""` made into `"`. The caller has checked that every quote in `inner` is doubled.
fn push_unquoted(mut inner: &str, row: &mut TableRow) {
    while let Some(quote) = memchr::memchr(b'"', inner.as_bytes()) {
        row.append(&inner[..=quote]);
        inner = &inner[quote + 2..];
    }
    row.push(inner);
}
