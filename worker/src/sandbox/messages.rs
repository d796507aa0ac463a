//! What a sandbox's process and its parent say to each other. The parent starts with an `Identity`.

use std::io::{self, Read};

use floodlit_proto::{Attempt, Job, Outcome};
use floodlit_store::{KnownHash, Stamp};
use prost::Message;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Without a job, it cancels the one with this id.
#[derive(Clone, Message)]
pub struct JobRequest {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, tag = "2")]
    pub job: Option<Job>,
    #[prost(message, tag = "3")]
    pub attempt: Option<Attempt>,
    /// The large files that were laid out since the last request, which need no second hashing.
    #[prost(message, repeated, tag = "4")]
    pub hashed: Vec<HashedFile>,
}

#[derive(Clone, Message)]
pub struct HashedFile {
    #[prost(string, tag = "1")]
    path: String,
    #[prost(uint64, repeated, tag = "2")]
    stamp: Vec<u64>,
    #[prost(bytes, tag = "3")]
    sha256: Vec<u8>,
}

impl HashedFile {
    pub fn new(path: String, stamp: Stamp, sha256: &[u8]) -> HashedFile {
        let (modified, changed) = (stamp.modified_ns as u64, stamp.changed_ns as u64);
        HashedFile {
            path,
            stamp: vec![stamp.device, stamp.inode, stamp.size, modified, changed],
            sha256: sha256.to_vec(),
        }
    }

    pub fn into_known(self) -> Option<KnownHash> {
        let [device, inode, size, modified, changed] = self.stamp.try_into().ok()?;
        let stamp = Stamp {
            device,
            inode,
            size,
            modified_ns: modified as i64,
            changed_ns: changed as i64,
        };
        let (path, sha256) = (self.path, self.sha256.try_into().ok()?);
        Some(KnownHash {
            path,
            stamp,
            sha256,
        })
    }
}

/// The first is empty, and says that the process is ready.
#[derive(Clone, Message)]
pub struct JobResponse {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, tag = "2")]
    pub outcome: Option<Outcome>,
}

pub fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder()
        .max_frame_length(MAX_MESSAGE_BYTES)
        .new_codec()
}

pub fn frame(message: &impl Message) -> io::Result<BytesMut> {
    let mut framed = BytesMut::new();
    codec().encode(Bytes::from(message.encode_to_vec()), &mut framed)?;
    Ok(framed)
}

/// Blocks, for a process that may not start threads yet. `unread` keeps what was read too far.
pub fn read_from_stdin<M: Message + Default>(unread: &mut BytesMut) -> io::Result<M> {
    let (mut codec, mut piece) = (codec(), [0; 16 << 10]);
    loop {
        if let Some(encoded) = codec.decode(unread)? {
            return Ok(M::decode(encoded)?);
        }
        match io::stdin().read(&mut piece)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => unread.extend_from_slice(&piece[..length]),
        }
    }
}
