//! Where bytes come from, and how many have been read.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{Format, ReadError};

pub struct Input {
    bytes: Bytes,
    pub(super) format: Option<Format>,
    pub(super) progress: Progress,
}

enum Bytes {
    File(File),
    Stream(Box<dyn Read + Send>),
}

impl Input {
    /// Opens a file. The path `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        if path == Path::new("-") {
            return Ok(Self::stream(io::stdin()));
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let format = Format::of_path(path);
        if !metadata.is_file() {
            return Ok(Self { format, ..Self::stream(file) });
        }
        let progress = Progress { total: Some(metadata.len()), ..Progress::default() };
        Ok(Self { bytes: Bytes::File(file), format, progress })
    }

    pub fn stream(bytes: impl Read + Send + 'static) -> Self {
        Self { bytes: Bytes::Stream(Box::new(bytes)), format: None, progress: Progress::default() }
    }

    /// A stream whose format is given by the extension of `name`.
    pub fn named(name: &str, bytes: impl Read + Send + 'static) -> Self {
        Self { format: Format::of_path(Path::new(name)), ..Self::stream(bytes) }
    }

    /// Returns the first bytes without consuming them.
    pub(super) fn peek(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        match &mut self.bytes {
            Bytes::File(file) => {
                file.take(count).read_to_end(&mut head)?;
                file.rewind()?;
            }
            Bytes::Stream(stream) => {
                stream.take(count).read_to_end(&mut head)?;
                let rest = std::mem::replace(stream, Box::new(io::empty()));
                *stream = Box::new(Cursor::new(head.clone()).chain(rest));
            }
        }
        Ok(head)
    }

    pub(super) fn into_stream(self) -> Box<dyn Read + Send> {
        match self.bytes {
            Bytes::File(file) => Box::new(self.progress.count(file)),
            Bytes::Stream(stream) => Box::new(self.progress.count(stream)),
        }
    }

    /// A workbook's index is at its end, so a stream is first copied to a temporary file.
    pub(super) fn into_file(self) -> io::Result<File> {
        match self.bytes {
            Bytes::File(file) => Ok(file),
            Bytes::Stream(mut stream) => {
                let mut file = tempfile::tempfile()?;
                io::copy(&mut stream, &mut file)?;
                file.rewind()?;
                Ok(file)
            }
        }
    }
}

/// How far reading has come. Clones share one counter, so another thread can watch it.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    read: Arc<AtomicU64>,
    total: Option<u64>,
}

impl Progress {
    pub fn bytes_read(&self) -> u64 {
        // Parts of a workbook are read more than once, so the count may pass the total.
        self.read.load(Ordering::Relaxed).min(self.total.unwrap_or(u64::MAX))
    }

    /// The size of the input, which is unknown for a stream.
    pub fn total_bytes(&self) -> Option<u64> {
        self.total
    }

    pub(super) fn count<R>(&self, inner: R) -> Counted<R> {
        Counted { inner, read: Arc::clone(&self.read) }
    }
}

pub(super) struct Counted<R> {
    inner: R,
    read: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

impl<R: Seek> Seek for Counted<R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}
