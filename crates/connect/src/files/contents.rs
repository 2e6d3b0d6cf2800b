//! Opening input as whichever format it is in.

use super::{
    Delimiter, Format, Input, ReadError, ReadOptions,
    decode::TextStream,
    delimited::DelimitedRows,
    header::Recogniser,
    json::Objects,
    sheet::SheetRows,
    table::{HeaderPosition, Rows, Table},
};

const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The signature of xls files, and of xlsx files that have a password.
const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0";

pub(super) enum Contents {
    Table(Table<'static>),
    Objects(Objects<'static>),
}

impl Contents {
    pub fn open(mut input: Input, options: &ReadOptions, recogniser: Recogniser) -> Result<Self, ReadError> {
        let table = |rows| Table::open(rows, HeaderPosition::BelowAnyTitles(recogniser)).map(Self::Table);
        let format = options.format.or(input.format);
        let signature = input.peek(4)?;
        if format == Some(Format::Xlsx) || [ZIP_SIGNATURE, COMPOUND_FILE_SIGNATURE].contains(&&signature[..])
        {
            return table(Rows::Sheet(SheetRows::open(input, options)?));
        }
        let mut text = TextStream::new(input.into_stream(), options.encoding);
        text.extend()?;
        let is_json = match format {
            Some(format) => matches!(format, Format::Json | Format::JsonLines),
            None => text.window().trim_start().starts_with(['[', '{']),
        };
        if is_json {
            // JSON and JSON Lines are often saved under each other's extension, so the content decides.
            return Ok(Self::Objects(match text.skip_space()? {
                Some('[') => Objects::array(text, options.limits)?,
                None if format == Some(Format::Json) => {
                    return Err(ReadError::unreadable(
                        "the file is empty",
                        "Export it again, or write [] for no entities",
                    ));
                }
                _ if format == Some(Format::JsonLines) => Objects::lines(text, options.limits),
                _ => Objects::lines_or_wrapped(text, options.limits)?,
            }));
        }
        let is_tabbed = format == Some(Format::Tsv) && text.window().contains('\t');
        let delimiter = options.delimiter.or(is_tabbed.then_some(Delimiter(b'\t')));
        table(Rows::Delimited(Box::new(DelimitedRows::open(text, delimiter, options.limits, recogniser)?)))
    }
}
