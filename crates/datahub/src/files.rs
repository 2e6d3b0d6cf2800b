//! Reads an XML file that was exported from DataHub.

use std::{fmt::Display, fs::File, io::Read, path::Path};

use crosstie_model::Limits;

use crate::xml::{Document, Element};

/// A file is held in memory whole. A real model or page of records is far smaller than this.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct FileError {
    file: String,
    cause: String,
}

impl FileError {
    pub(crate) fn new(file: &Path, cause: impl Display) -> Self {
        Self { file: file.display().to_string(), cause: cause.to_string() }
    }
}

/// The root element must be one of `roots`. An error ends with `remedy`, which says what file to give.
pub(crate) fn read(file: &Path, roots: &[&str], remedy: &str) -> Result<Element, FileError> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| FileError::new(file, format!("it cannot be read: {error}. {remedy}")))? as u64
        > MAX_FILE_BYTES
    {
        return Err(FileError::new(
            file,
            format!("it is over the limit of {} MiB. {remedy}", MAX_FILE_BYTES >> 20),
        ));
    }
    let limits = Limits { entity_bytes: usize::MAX, ..Limits::default() };
    let root = Document::decode(&bytes)
        .and_then(|document| document.whole(limits))
        .map_err(|error| FileError::new(file, error))?;
    match roots.contains(&root.name.as_str()) {
        true => Ok(root),
        false => Err(FileError::new(
            file,
            format!("its root is <{:.64}>, not <{}>. {remedy}", root.name.as_str(), roots[0]),
        )),
    }
}
