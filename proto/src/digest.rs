//! Naming content by its SHA-256.

use std::io::{self, BufReader, Read, Write};

use ring::digest::{Context, SHA256};

use crate::Digest;

pub type Sha256 = [u8; 32];

/// It uses the processor's instructions for SHA-256, or else its vector instructions.
#[derive(Clone)]
pub struct Hasher(Context);

impl Default for Hasher {
    fn default() -> Hasher {
        Hasher(Context::new(&SHA256))
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Sha256 {
        (self.0.finish().as_ref().try_into()).expect("SHA-256 has 32 bytes")
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn sha256(bytes: &[u8]) -> Sha256 {
    let mut hasher = Hasher::default();
    hasher.update(bytes);
    hasher.finish()
}

/// The hash and the length of all that `reader` gives.
pub fn sha256_of_reader(reader: impl Read) -> io::Result<(Sha256, u64)> {
    let mut hasher = Hasher::default();
    let length = io::copy(&mut BufReader::with_capacity(1 << 16, reader), &mut hasher)?;
    Ok((hasher.finish(), length))
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest::from_hash(&sha256(bytes), bytes.len() as u64)
    }

    pub fn from_hash(hash: &[u8], size: u64) -> Digest {
        Digest {
            hash: hash.iter().map(|byte| format!("{byte:02x}")).collect(),
            size_bytes: size as i64,
        }
    }

    /// Whether this can name a blob. One that came from outside must be checked before its hash
    /// is used in a path.
    pub fn is_well_formed(&self) -> bool {
        let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        self.size_bytes >= 0 && self.hash.len() == 64 && self.hash.bytes().all(is_hex)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_vector() {
        let digest = Digest::of(b"abc");
        assert_eq!(
            digest.hash,
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
        assert_eq!(digest.size_bytes, 3);
        assert_eq!(sha256_of_reader(&b"abc"[..]).unwrap(), (sha256(b"abc"), 3));
    }

    #[test]
    fn a_path_is_not_a_hash() {
        let mut digest = Digest::of(b"");
        assert!(digest.is_well_formed());
        digest.hash.replace_range(..3, "../");
        assert!(!digest.is_well_formed());
    }
}
