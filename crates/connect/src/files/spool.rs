//! Holds the rest of a file's entities on disk, so that all can be inspected before any is passed on.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use crosstie_model::RawEntity;

use super::ReadError;

/// An entity, and the line on which it starts.
pub(super) type EntityAtLine = (u64, RawEntity);

pub(super) struct Spool {
    /// It has no name, so nothing is left of it however the process ends.
    file: BufReader<File>,
    /// The error that ended the input. It is returned after the entities that came before it.
    fault: Option<ReadError>,
}

impl Spool {
    pub fn fill(entities: impl Iterator<Item = Result<EntityAtLine, ReadError>>) -> Result<Self, ReadError> {
        let mut fault = None;
        let readable = entities.map_while(|entity| entity.map_err(|error| fault = Some(error)).ok());
        Ok(Self { file: write_all(readable).map_err(unusable)?, fault })
    }

    pub fn read(&mut self) -> Result<Option<EntityAtLine>, ReadError> {
        if self.file.fill_buf().map_err(unusable)?.is_empty() {
            return self.fault.take().map_or(Ok(None), Err);
        }
        read_one(&mut self.file).map(Some).map_err(unusable)
    }
}

fn write_all(entities: impl Iterator<Item = EntityAtLine>) -> io::Result<BufReader<File>> {
    let (mut output, mut bytes) = (BufWriter::new(tempfile::tempfile()?), Vec::new());
    for entity in entities {
        bytes.clear();
        minicbor::encode(&entity, &mut bytes).map_err(io::Error::other)?;
        output.write_all(&bytes.len().to_le_bytes())?;
        output.write_all(&bytes)?;
    }
    let mut file = output.into_inner()?;
    file.rewind()?;
    Ok(BufReader::new(file))
}

fn read_one(file: &mut impl Read) -> io::Result<EntityAtLine> {
    let mut length = [0; size_of::<usize>()];
    file.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_le_bytes(length)];
    file.read_exact(&mut bytes)?;
    minicbor::decode(&bytes).map_err(io::Error::other)
}

fn unusable(error: io::Error) -> ReadError {
    let cause = format!("a temporary file is needed to see how the file marks decimals, and failed: {error}");
    ReadError::unreadable(cause, "Pass --decimal-separator, or set TMPDIR to a folder with room")
}
