//! Keeps a test whole while a script rewrites it.
//!
//! The script works on the test itself, because a tool's output may hold the file's path. A copy is
//! kept beside it, under a name that lit does not take for a test.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use floodlit_proto::text;
use tempfile::NamedTempFile;

const BOM: &[u8] = "\u{FEFF}".as_bytes();

/// End it with [`Backup::accept`] or [`Backup::restore`]. Each error is a sentence for the user.
pub struct Backup {
    file: PathBuf,
    copy: PathBuf,
    content: Vec<u8>,
    metadata: Metadata,
}

impl Backup {
    pub fn make(test: &Path) -> Result<Backup, String> {
        let backup = Backup::read(test).map_err(|error| format!("cannot read it: {error}"))?;
        let copy = backup.copy.display();
        let kept = backup.staged(&backup.content).and_then(|staged| {
            staged.as_file().set_modified(backup.metadata.modified()?)?;
            Ok(staged.persist_noclobber(&backup.copy)?)
        });
        kept.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => format!(
                "another update is running, or was killed. The test as it was is in {copy}: \
                 move that back, or remove it"
            ),
            _ => format!("cannot keep a copy in {copy}: {error}"),
        })?;
        // The scripts do not know their own first line after a byte order mark.
        if let Some(rest) = backup.content.strip_prefix(BOM)
            && let Err(error) = backup.replace(rest)
        {
            backup.restore()?;
            return Err(format!("cannot write it: {error}"));
        }
        Ok(backup)
    }

    fn read(test: &Path) -> io::Result<Backup> {
        let file = fs::canonicalize(test)?;
        let mut name = OsString::from(".");
        name.extend([file.file_name().unwrap_or_default(), ".before".as_ref()]);
        Ok(Backup {
            copy: file.with_file_name(name),
            content: fs::read(&file)?,
            metadata: fs::metadata(&file)?,
            file,
        })
    }

    /// Keeps what the script wrote, in the file's old form. Says whether that is a change.
    pub fn accept(self) -> Result<bool, String> {
        let written = fs::read(&self.file).unwrap_or_default();
        if written.is_empty() {
            self.restore()?;
            return Err("its script left no text in it".into());
        }
        let content = self.in_old_form(&written);
        if content == self.content {
            return self.restore().map(|()| false);
        }
        match self
            .replace(&content)
            .and_then(|()| fs::remove_file(&self.copy))
        {
            Ok(()) => Ok(true),
            Err(error) => (self.restore()).and(Err(format!("cannot write it: {error}"))),
        }
    }

    pub fn restore(self) -> Result<(), String> {
        fs::rename(&self.copy, &self.file).map_err(|error| {
            let copy = self.copy.display();
            format!("it may be half written, and cannot be put back from {copy}: {error}")
        })
    }

    /// The scripts end lines with LF, whatever the file had.
    fn in_old_form(&self, written: &[u8]) -> Vec<u8> {
        let old = text::from_bytes(&self.content);
        let mut new = text::from_bytes(written.strip_prefix(BOM).unwrap_or(written));
        if old.matches("\r\n").count() * 2 > old.matches('\n').count() {
            new = new.replace("\r\n", "\n").replace('\n', "\r\n").into();
        }
        let mark = if self.content.starts_with(BOM) {
            BOM
        } else {
            &[]
        };
        [mark, &text::to_bytes(&new)].concat()
    }

    fn replace(&self, content: &[u8]) -> io::Result<()> {
        self.staged(content)?.persist(&self.file)?;
        Ok(())
    }

    /// A whole file with the test's mode, ready to be renamed.
    fn staged(&self, content: &[u8]) -> io::Result<NamedTempFile> {
        let mut staged = NamedTempFile::new_in(self.file.parent().unwrap_or(&self.file))?;
        staged.write_all(content)?;
        (staged.as_file()).set_permissions(self.metadata.permissions())?;
        Ok(staged)
    }
}
