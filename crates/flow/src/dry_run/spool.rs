//! A list that is kept in a temporary file, so that a plan of any size takes little memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write},
    marker::PhantomData,
    sync::{Mutex, PoisonError},
};

use serde::{
    Serialize, Serializer,
    de::DeserializeOwned,
    ser::{Error, SerializeSeq},
};

/// Its file has no name, so nothing is left behind if the process is killed. It is made for the first item.
pub struct Spool<T> {
    file: Mutex<Option<BufWriter<File>>>,
    len: u64,
    item: PhantomData<fn() -> T>,
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self { file: Mutex::default(), len: 0, item: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn push(&mut self, item: &T) -> io::Result<()> {
        let file = match self.file.get_mut().unwrap_or_else(PoisonError::into_inner) {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        serde_json::to_writer(&mut *file, item)?;
        self.len += 1;
        file.write_all(b"\n")
    }

    /// Visits the items in the order in which they were added. `visit` must not go through this same spool.
    pub fn for_each(&self, mut visit: impl FnMut(T) -> io::Result<()>) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(file) = file.as_mut() else { return Ok(()) };
        file.rewind()?;
        let visited =
            BufReader::new(file.get_ref()).lines().try_for_each(|line| visit(serde_json::from_str(&line?)?));
        file.seek(SeekFrom::End(0)).and(visited)
    }

    /// [`Self::for_each`], with up to `size` items at a time.
    pub(super) fn for_each_set(
        &self,
        size: usize,
        mut visit: impl FnMut(Vec<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut set = Vec::new();
        self.for_each(|item| {
            set.push(item);
            if set.len() == size { visit(std::mem::take(&mut set)) } else { Ok(()) }
        })?;
        if set.is_empty() { Ok(()) } else { visit(set) }
    }
}

impl<T: Serialize + DeserializeOwned> Serialize for Spool<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut list, mut failure) = (serializer.serialize_seq(None)?, None);
        let written = self.for_each(|item| {
            list.serialize_element(&item).map_err(|error| {
                failure = Some(error);
                io::ErrorKind::Other.into()
            })
        });
        written.map_err(|error| failure.unwrap_or_else(|| S::Error::custom(error)))?;
        list.end()
    }
}
