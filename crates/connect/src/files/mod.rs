//! File formats: reading entities, writing CSV, and inferring a model from samples.
//!
//! Bytes (`input`) become text (`decode`), and then either rows (`delimited`, `sheet`) under a header
//! (`table`), or objects (`json`). `columns` decides which column feeds which field, and `layout` builds the
//! entities. `footer` skips notes and totals, `ids` catches repeated and rounded IDs, and `numbers` catches
//! ambiguous numbers.

mod body;
mod columns;
mod composed_id;
mod contents;
mod decode;
mod delimited;
mod error;
mod export;
mod footer;
mod header;
mod ids;
mod infer;
mod input;
mod items;
mod json;
mod layout;
mod names;
mod numbers;
mod options;
mod preview;
mod reader;
mod row;
mod sheet;
mod spool;
mod table;
mod texts;

pub use body::{BodyFormat, read_body};
pub use composed_id::ComposedId;
pub use error::{Limit, ReadError, ReadErrorKind};
pub(crate) use export::cell;
pub use export::unescape_formula;
pub use export::{CsvColumn, CsvWriter, Formulas, RecordWriter};
pub use ids::Repeats;
pub(crate) use ids::{SeenIds, marks_a_log, repeat_reason};
pub(crate) use infer::naming;
pub use infer::{Inferred, Load, SampleError, infer_model};
pub use input::{Input, Progress};
pub use items::ItemReader;
pub(crate) use items::rename_to_wanted;
pub(crate) use names::suggestion;
pub(crate) use numbers::DecimalMarks;
pub use options::{ColumnMapping, Delimiter, Encoding, Format, InvalidOption, OptionNames, ReadOptions};
pub use preview::{FilePreview, MappingTarget, PreviewColumn};
pub use reader::EntityReader;
pub use texts::TextTable;
