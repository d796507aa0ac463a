//! Bounded folders of content: [`Blobs`] by their SHA-256, and [`Records`] by a key.
//!
//! Content is checked on the way in and on the way out. What proves damaged is dropped, and is
//! from then on merely missing. One process at a time may have a folder open.

mod folder;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use floodlit_proto::Hasher;
use floodlit_proto::{Digest, sha256, sha256_of_reader};
use folder::BoundedFolder;
use tempfile::{NamedTempFile, TempPath};

/// Cheap to clone. Content that does not match its digest is `InvalidData`, a malformed digest
/// `InvalidInput`, and a blob larger than the store `FileTooLarge`.
#[derive(Clone)]
pub struct Blobs(Arc<BoundedFolder>);

impl Blobs {
    pub fn open(folder: &Path, limit_bytes: u64) -> io::Result<Blobs> {
        Ok(Blobs(Arc::new(BoundedFolder::open(folder, limit_bytes)?)))
    }

    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    pub fn limit_bytes(&self) -> u64 {
        self.0.limit
    }

    /// The empty blob is always there.
    pub fn contains(&self, digest: &Digest) -> bool {
        is_empty(digest) || self.0.find(&digest.hash) == Some(digest.size_bytes as u64)
    }

    pub fn insert(&self, digest: &Digest, content: &[u8]) -> io::Result<()> {
        let mut writer = self.writer(digest)?;
        writer.write_all(content)?;
        writer.commit()
    }

    pub fn writer(&self, digest: &Digest) -> io::Result<BlobWriter> {
        self.admits(digest)?;
        Ok(BlobWriter {
            blobs: self.clone(),
            file: self.0.stage()?,
            check: Check::new(digest),
        })
    }

    /// A file for another writer to fill with this blob, and then to [`adopt`](Blobs::adopt).
    pub fn stage(&self, digest: &Digest) -> io::Result<TempPath> {
        self.admits(digest)?;
        Ok(self.0.stage()?.into_temp_path())
    }

    /// The caller has checked the file against the digest.
    pub fn adopt(&self, digest: &Digest, staged: TempPath) -> io::Result<()> {
        self.admits(digest)?;
        self.0.put(&digest.hash, staged, digest.size_bytes as u64)
    }

    /// The reader fails before giving the last bytes of a damaged blob.
    pub fn reader(&self, digest: &Digest) -> io::Result<Option<Box<dyn Read + Send>>> {
        if is_empty(digest) {
            return Ok(Some(Box::new(io::empty())));
        }
        Ok(self.file(digest)?.map(|file| {
            let (blobs, check) = (self.clone(), Check::new(digest));
            Box::new(BlobReader { blobs, file, check }) as Box<dyn Read + Send>
        }))
    }

    pub fn read(&self, digest: &Digest) -> io::Result<Option<Vec<u8>>> {
        let Some(mut reader) = self.reader(digest)? else {
            return Ok(None);
        };
        let mut content = Vec::new();
        match reader.read_to_end(&mut content) {
            Err(error) if error.kind() == ErrorKind::InvalidData => Ok(None),
            read => read.map(|_| Some(content)),
        }
    }

    /// Fills a new file that is open for reading too, by reflink where the file system can.
    /// Returns false when the blob is missing.
    pub fn copy_to(&self, digest: &Digest, copy: &mut File) -> io::Result<bool> {
        let Some(mut file) = self.file(digest)? else {
            return Ok(is_empty(digest));
        };
        io::copy(&mut file, copy)?;
        copy.rewind()?;
        let (hash, size) = sha256_of_reader(copy)?;
        let is_sound = Digest::from_hash(&hash, size) == *digest;
        if !is_sound {
            self.0.remove(&digest.hash);
        }
        Ok(is_sound)
    }

    fn file(&self, digest: &Digest) -> io::Result<Option<File>> {
        match self.contains(digest) {
            true => self.0.read(&digest.hash),
            false => Ok(None),
        }
    }

    fn admits(&self, digest: &Digest) -> io::Result<()> {
        if !digest.is_well_formed() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "malformed digest"));
        }
        self.0.fits(digest.size_bytes as u64)
    }
}

fn is_empty(digest: &Digest) -> bool {
    digest.size_bytes == 0 && *digest == Digest::of(b"")
}

struct Check {
    digest: Digest,
    hasher: Hasher,
    left: u64,
}

impl Check {
    fn new(digest: &Digest) -> Check {
        Check {
            digest: digest.clone(),
            hasher: Hasher::default(),
            left: digest.size_bytes as u64,
        }
    }

    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.left = (self.left.checked_sub(bytes.len() as u64)).ok_or_else(|| self.mismatch())?;
        self.hasher.update(bytes);
        Ok(())
    }

    fn finish(&self) -> io::Result<()> {
        let seen = Digest::from_hash(&self.hasher.clone().finish(), 0);
        match self.left == 0 && seen.hash == self.digest.hash {
            true => Ok(()),
            false => Err(self.mismatch()),
        }
    }

    fn mismatch(&self) -> io::Error {
        let Digest { hash, size_bytes } = &self.digest;
        let text = format!("the content does not match the digest {hash}/{size_bytes}");
        io::Error::new(ErrorKind::InvalidData, text)
    }
}

/// Nothing is stored until [`commit`](BlobWriter::commit).
pub struct BlobWriter {
    blobs: Blobs,
    file: NamedTempFile,
    check: Check,
}

impl BlobWriter {
    pub fn commit(self) -> io::Result<()> {
        self.check.finish()?;
        (self.blobs).adopt(&self.check.digest, self.file.into_temp_path())
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check.add(bytes)?;
        self.file.as_file().write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct BlobReader {
    blobs: Blobs,
    file: File,
    check: Check,
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let mut checked = self.check.add(&buffer[..count]);
        if self.check.left == 0 || count == 0 && !buffer.is_empty() {
            checked = checked.and_then(|()| self.check.finish());
        }
        if checked.is_err() {
            self.blobs.0.remove(&self.check.digest.hash);
        }
        checked.map(|()| count)
    }
}

/// Small values under keys of any form. Each file starts with the SHA-256 of its key and value.
pub struct Records(BoundedFolder);

impl Records {
    pub fn open(folder: &Path, limit_bytes: u64) -> io::Result<Records> {
        BoundedFolder::open(folder, limit_bytes).map(Records)
    }

    pub fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let name = Digest::of(key).hash;
        let Some(mut file) = self.0.read(&name)? else {
            return Ok(None);
        };
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let value = content.split_off(content.len().min(32));
        if content != seal(&name, &value) {
            self.0.remove(&name);
            return Ok(None);
        }
        Ok(Some(value))
    }

    pub fn put(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let name = Digest::of(key).hash;
        let content = [&seal(&name, value)[..], value].concat();
        let file = self.0.stage()?;
        file.as_file().write_all(&content)?;
        (self.0).put(&name, file.into_temp_path(), content.len() as u64)
    }
}

fn seal(name: &str, value: &[u8]) -> [u8; 32] {
    sha256(&[name.as_bytes(), value].concat())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn insert(blobs: &Blobs, content: &[u8]) -> Digest {
        let digest = Digest::of(content);
        blobs.insert(&digest, content).unwrap();
        digest
    }

    fn damage(folder: &Path, name: &str) {
        let path = folder.join("v1").join(&name[..2]).join(name);
        let mut content = fs::read(&path).unwrap();
        *content.last_mut().unwrap() ^= 1;
        fs::write(path, content).unwrap();
    }

    #[test]
    fn the_least_recently_used_goes_and_the_rest_outlast_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::open(folder.path(), 8192).unwrap();
        let (old, idle) = (insert(&blobs, b"old"), insert(&blobs, b"idle"));
        assert!(blobs.contains(&old));
        let new = insert(&blobs, b"new");
        assert!(Blobs::open(folder.path(), 8192).is_err());
        drop(blobs);
        let blobs = Blobs::open(folder.path(), 8192).unwrap();
        assert_eq!(
            [old, idle, new].map(|it| blobs.contains(&it)),
            [true, false, true]
        );
    }

    #[test]
    fn wrong_content_is_not_stored() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::open(folder.path(), 8192).unwrap();
        let refusal =
            |digest: &Digest, content: &[u8]| blobs.insert(digest, content).unwrap_err().kind();
        for content in [&b"abd"[..], b"ab", b"abcd"] {
            assert_eq!(
                refusal(&Digest::of(b"abc"), content),
                ErrorKind::InvalidData
            );
        }
        let path = Digest {
            hash: "../x".into(),
            size_bytes: 0,
        };
        assert_eq!(refusal(&path, b""), ErrorKind::InvalidInput);
        assert_eq!(
            refusal(&Digest::of(&[0; 9000]), &[0; 9000]),
            ErrorKind::FileTooLarge
        );
        assert_eq!(blobs.bytes(), 0);
    }

    #[test]
    fn a_damaged_blob_becomes_a_missing_one() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::open(folder.path(), 8192).unwrap();
        let (read, copied) = (insert(&blobs, b"read"), insert(&blobs, b"copied"));
        damage(folder.path(), &read.hash);
        damage(folder.path(), &copied.hash);
        assert_eq!(blobs.read(&read).unwrap(), None);
        assert!(
            !blobs
                .copy_to(&copied, &mut tempfile::tempfile().unwrap())
                .unwrap()
        );
        assert_eq!(blobs.bytes(), 0);
    }

    #[test]
    fn a_record_is_replaced_and_checked() {
        let folder = tempfile::tempdir().unwrap();
        let records = Records::open(folder.path(), 1 << 20).unwrap();
        records.put(b"key", b"first").unwrap();
        records.put(b"key", b"second").unwrap();
        assert_eq!(records.get(b"key").unwrap().unwrap(), b"second");
        damage(folder.path(), &Digest::of(b"key").hash);
        assert_eq!(records.get(b"key").unwrap(), None);
    }
}
