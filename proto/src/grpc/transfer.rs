//! Large blobs, through ByteStream.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::Hasher;
use futures_util::stream;
use tokio::sync::mpsc;
use tonic::{Code, Status};

use super::google::bytestream::byte_stream_client::ByteStreamClient;
use super::google::bytestream::{ReadRequest, WriteRequest};
use super::{Connection, MAX_MESSAGE_BYTES};
use crate::Digest;

pub const ZSTD: i32 = super::reapi::compressor::Value::Zstd as i32;
pub const ZSTD_LEVEL: i32 = 3;
/// Of a ByteStream's messages.
pub const CHUNK_BYTES: u64 = 512 << 10;
/// For one call, or one piece of a stream.
const SILENCE: Duration = Duration::from_secs(60);

/// Where a blob's content is.
#[derive(Clone, Debug)]
pub enum Source {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

/// A service's ByteStream, and whether it takes compressed blobs.
#[derive(Clone, Copy)]
pub(super) struct ByteStreams<'a> {
    pub connection: &'a Connection,
    pub instance: &'a str,
    pub zstd: bool,
}

/// A blob for a batch, and its compressor: zstd if the peer takes that, and it is smaller so.
pub fn pack_blob(content: Vec<u8>, zstd: bool) -> (Vec<u8>, i32) {
    let packed = zstd.then(|| zstd::bulk::compress(&content, ZSTD_LEVEL).ok());
    let packed = packed.flatten().filter(|it| it.len() < content.len());
    packed.map_or((content, 0), |packed| (packed, ZSTD))
}

impl Source {
    /// Reads one byte past the digest's size, so that a file that grew is noticed.
    pub(super) fn open(&self, digest: &Digest) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Source::Bytes(bytes) => Box::new(Cursor::new(bytes.clone())),
            Source::File(path) => Box::new(File::open(path)?.take(digest.size_bytes as u64 + 1)),
        })
    }

    pub(super) fn unreadable(&self, error: &io::Error) -> Status {
        Status::invalid_argument(match self {
            Source::Bytes(_) => format!("cannot read a blob: {error}"),
            Source::File(path) => format!("cannot read {}: {error}", path.display()),
        })
    }
}

pub(super) async fn in_time<T>(call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let late = |_| Status::deadline_exceeded("the service did not answer in 60 s");
    tokio::time::timeout(SILENCE, call).await.map_err(late)?
}

pub(super) fn is_lost(status: &Status) -> bool {
    matches!(status.code(), Code::NotFound | Code::DataLoss)
}

pub(super) fn local_fault(error: io::Error) -> Status {
    Status::failed_precondition(format!("cannot store a blob: {error}"))
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|error| Status::cancelled(error.to_string()))?
}

fn resource_name(service: ByteStreams<'_>, upload: bool, digest: &Digest) -> String {
    let mut name = service.instance.to_string();
    if !name.is_empty() {
        name.push('/');
    }
    if upload {
        let uuid = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        name += &format!("uploads/{uuid}/");
    }
    let kind = if service.zstd {
        "compressed-blobs/zstd"
    } else {
        "blobs"
    };
    format!("{name}{kind}/{}/{}", digest.hash, digest.size_bytes)
}

pub(super) async fn write(
    service: ByteStreams<'_>,
    digest: &Digest,
    source: &Source,
) -> Result<(), Status> {
    let unreadable = |error| source.unreadable(&error);
    let mut reader = source.open(digest).map_err(unreadable)?;
    if service.zstd {
        reader =
            Box::new(zstd::stream::read::Encoder::new(reader, ZSTD_LEVEL).map_err(unreadable)?);
    }
    let (sender, mut requests) = mpsc::channel(2);
    let mut client = ByteStreamClient::new(service.connection.clone());
    let call = client.write(stream::poll_fn(move |context| requests.poll_recv(context)));
    // Ends only in failure: success is for the service to say, and it may say so early.
    let feed = async move {
        let mut resource_name = resource_name(service, true, digest);
        let mut write_offset = 0;
        loop {
            let data;
            let source = source.clone();
            (reader, data) = blocking(move || {
                let mut data = Vec::new();
                let read = (&mut reader).take(CHUNK_BYTES).read_to_end(&mut data);
                read.map_err(|error| source.unreadable(&error))?;
                Ok((reader, data))
            })
            .await?;
            let length = data.len() as i64;
            let finish_write = length < CHUNK_BYTES as i64;
            let request = WriteRequest {
                resource_name: std::mem::take(&mut resource_name),
                write_offset,
                finish_write,
                data,
            };
            write_offset += length;
            if !in_time(async { Ok(sender.send(request).await.is_ok()) }).await? || finish_write {
                drop(sender);
                tokio::time::sleep(SILENCE).await;
                return Err(Status::deadline_exceeded("an upload was not confirmed"));
            }
        }
    };
    let committed = tokio::select! {
        response = call => response?.into_inner().committed_size,
        failure = feed => return failure,
    };
    if !service.zstd && committed != digest.size_bytes {
        return Err(Status::aborted("the service kept only part of an upload"));
    }
    Ok(())
}

/// `None` when the blob is missing or damaged.
pub(super) async fn read<W: Write + Send + 'static>(
    service: ByteStreams<'_>,
    digest: &Digest,
    sink: W,
) -> Result<Option<W>, Status> {
    let request = ReadRequest {
        resource_name: resource_name(service, false, digest),
        ..ReadRequest::default()
    };
    let (sender, chunks) = mpsc::channel(2);
    let receive = async move {
        let mut client = ByteStreamClient::new(service.connection.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut responses = in_time(client.read(request)).await?.into_inner();
        while let Some(response) = in_time(responses.message()).await? {
            if sender.send(response.data).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    let (digest, zstd) = (digest.clone(), service.zstd);
    let store = blocking(move || store(chunks, zstd, &digest, sink));
    match tokio::join!(receive, store) {
        (Err(status), _) if is_lost(&status) => Ok(None),
        (received, stored) => received.and(stored),
    }
}

fn store<W: Write>(
    mut chunks: mpsc::Receiver<Vec<u8>>,
    zstd: bool,
    digest: &Digest,
    sink: W,
) -> Result<Option<W>, Status> {
    let mut checked = Checked {
        sink,
        hasher: Hasher::default(),
        room: digest.size_bytes as u64,
        sink_fault: None,
    };
    let mut copy = |writer: &mut dyn Write| {
        while let Some(chunk) = chunks.blocking_recv() {
            writer.write_all(&chunk)?;
        }
        writer.flush()
    };
    let copied = match zstd {
        true => zstd::stream::write::Decoder::new(&mut checked).and_then(|mut it| copy(&mut it)),
        false => copy(&mut checked),
    };
    if let Some(error) = checked.sink_fault {
        return Err(local_fault(error));
    }
    let seen = Digest::from_hash(&checked.hasher.finish(), digest.size_bytes as u64);
    Ok((copied.is_ok() && checked.room == 0 && seen == *digest).then_some(checked.sink))
}

struct Checked<W> {
    sink: W,
    hasher: Hasher,
    room: u64,
    sink_fault: Option<io::Error>,
}

impl<W: Write> Write for Checked<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room =
            (self.room.checked_sub(bytes.len() as u64)).ok_or(io::ErrorKind::InvalidData)?;
        self.hasher.update(bytes);
        if let Err(error) = self.sink.write_all(bytes) {
            return Err(self.sink_fault.insert(error).kind().into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
