//! A file that appears whole or not at all.
//!
//! A temporary file with a name stays behind when Ctrl-C or a kill ends its process, with whatever data it
//! held. A draft has no name while it is written. Where the file system can, it is then given one; elsewhere
//! it is copied to a named file at the very end.

use std::{
    fs::File,
    io::{self, Seek},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

const PREFIX: &str = ".crosstie";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    OwnerOnly,
    /// Whoever the process's umask lets read a new file.
    AsUsual,
}

pub struct Draft {
    file: File,
    path: PathBuf,
    readers: Readers,
}

impl Draft {
    /// Starts a draft of the file that is to be at `path`.
    pub fn new(path: &Path, readers: Readers) -> io::Result<Self> {
        let folder = folder_of(path);
        let file = nameless::create(folder, readers).or_else(|_| tempfile::tempfile_in(folder))?;
        Ok(Self { file, path: path.into(), readers })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts the draft at its path. It replaces any file that is there, and keeps that file's permissions.
    pub fn replace(self) -> io::Result<()> {
        let named = self.named()?;
        if let Ok(old) = self.path.metadata() {
            std::fs::set_permissions(named.path(), old.permissions())?;
        }
        Ok(named.persist(&self.path)?)
    }

    /// Puts the draft at its path, and fails if there is a file already.
    pub fn create(self) -> io::Result<()> {
        Ok(self.named()?.persist_noclobber(&self.path)?)
    }

    /// Syncs the draft to disk, and gives it a temporary name beside its path.
    fn named(&self) -> io::Result<NamedTempFile<()>> {
        self.file.sync_all()?;
        tempfile::Builder::new().prefix(PREFIX).make_in(folder_of(&self.path), |path| {
            nameless::link(&self.file, path).or_else(|_| self.copy_to(path))
        })
    }

    fn copy_to(&self, path: &Path) -> io::Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, self.readers.mode());
        let (mut source, mut copy) = (&self.file, options.write(true).create_new(true).open(path)?);
        let copied =
            source.rewind().and_then(|()| io::copy(&mut source, &mut copy)).and_then(|_| copy.sync_all());
        copied.inspect_err(|_| drop(std::fs::remove_file(path)))
    }
}

impl Readers {
    #[cfg(unix)]
    fn mode(self) -> u32 {
        if self == Self::OwnerOnly { 0o600 } else { 0o666 }
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::{fs::File, io, os::fd::AsRawFd, path::Path};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    pub fn create(folder: &Path, readers: super::Readers) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(rustix::fs::open(folder, flags, Mode::from_raw_mode(readers.mode()))?.into())
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let open_file = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, open_file, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use std::{fs::File, io, path::Path};

    pub fn create(_: &Path, _: super::Readers) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    #[test]
    fn a_draft_has_no_name_until_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (path, count) = (folder.path().join("a"), || fs::read_dir(folder.path()).unwrap().count());
        let written = |text: &str| {
            let draft = Draft::new(&path, Readers::OwnerOnly).unwrap();
            draft.file().write_all(text.as_bytes()).unwrap();
            draft
        };
        let first = written("first");
        assert_eq!(count(), 0);
        first.create().unwrap();
        assert!(written("second").create().is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "first");
        // A draft that the file system cannot give a name is copied.
        let third = Draft { file: tempfile::tempfile().unwrap(), ..written("") };
        third.file().write_all(b"third").unwrap();
        third.replace().unwrap();
        assert_eq!((fs::read_to_string(&path).unwrap(), count()), ("third".into(), 1));
    }
}
