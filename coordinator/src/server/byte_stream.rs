//! ByteStream, for blobs too large for a batch. An upload cannot be resumed.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use floodlit_proto::Digest;
use floodlit_proto::grpc::google::bytestream::byte_stream_server::ByteStream;
use floodlit_proto::grpc::google::bytestream::{
    QueryWriteStatusRequest, QueryWriteStatusResponse, ReadRequest, ReadResponse, WriteRequest,
    WriteResponse,
};
use floodlit_proto::grpc::reapi;
use floodlit_proto::grpc::{CHUNK_BYTES, ZSTD_LEVEL};
use futures_util::StreamExt as _;
use futures_util::stream::{self, BoxStream};
use tokio::task::block_in_place;
use tonic::{Request, Response, Status, Streaming};

use super::access::require;
use super::storage::{MAY_DOWNLOAD, MAY_UPLOAD, Storage, checked, missing, refusal};

const SILENCE: Duration = Duration::from_secs(120);

struct Resource {
    digest: Digest,
    zstd: bool,
}

impl Resource {
    /// `[INSTANCE/][uploads/UUID/](blobs|compressed-blobs/zstd)/HASH/SIZE[/METADATA]`
    fn parse(name: &str) -> Result<Resource, Status> {
        let parts = name
            .split('/')
            .skip_while(|part| !matches!(*part, "blobs" | "compressed-blobs"));
        let (zstd, hash, size) = match parts.take(4).collect::<Vec<_>>()[..] {
            ["blobs", hash, size, ..] => (false, hash, size),
            ["compressed-blobs", "zstd", hash, size] => (true, hash, size),
            _ => return Err(Status::invalid_argument("the resource's name is malformed")),
        };
        let digest = size.parse().ok().map(|size_bytes| reapi::Digest {
            hash: hash.to_owned(),
            size_bytes,
        });
        Ok(Resource {
            digest: checked(digest)?,
            zstd,
        })
    }

    /// What REAPI has a server answer when it has the blob already.
    fn size_when_present(&self) -> i64 {
        if self.zstd {
            -1
        } else {
            self.digest.size_bytes
        }
    }
}

#[tonic::async_trait]
impl ByteStream for Storage {
    type ReadStream = BoxStream<'static, Result<ReadResponse, Status>>;

    async fn read(
        &self,
        request: Request<ReadRequest>,
    ) -> Result<Response<Self::ReadStream>, Status> {
        require(&request, MAY_DOWNLOAD)?;
        let request = request.into_inner();
        let Resource { digest, zstd } = Resource::parse(&request.resource_name)?;
        if !(0..=digest.size_bytes).contains(&request.read_offset) {
            return Err(Status::out_of_range("the offset is outside the blob"));
        }
        if request.read_limit < 0 || zstd && request.read_limit != 0 {
            return Err(Status::invalid_argument(
                "the limit is negative, or on a compressed blob",
            ));
        }
        let mut reader =
            (self.blobs.reader(&digest).map_err(refusal)?).ok_or_else(|| missing(&digest))?;
        let failed = move |error: io::Error| match error.kind() {
            ErrorKind::InvalidData => missing(&digest),
            _ => refusal(error),
        };
        let mut skipped = (&mut reader).take(request.read_offset as u64);
        block_in_place(|| io::copy(&mut skipped, &mut io::sink())).map_err(&failed)?;
        if request.read_limit > 0 {
            reader = Box::new(reader.take(request.read_limit as u64));
        }
        if zstd {
            reader = Box::new(zstd::stream::read::Encoder::new(reader, ZSTD_LEVEL)?);
        }
        let counters = self.counters.clone();
        let chunks = std::iter::from_fn(move || {
            let mut data = Vec::new();
            match block_in_place(|| (&mut reader).take(CHUNK_BYTES).read_to_end(&mut data)) {
                Ok(0) => None,
                Ok(count) => {
                    counters.bytes_sent.inc_by(count as u64);
                    Some(Ok(ReadResponse { data }))
                }
                Err(error) => Some(Err(failed(error))),
            }
        });
        Ok(Response::new(stream::iter(chunks).boxed()))
    }

    async fn write(
        &self,
        request: Request<Streaming<WriteRequest>>,
    ) -> Result<Response<WriteResponse>, Status> {
        require(&request, MAY_UPLOAD)?;
        let mut requests = request.into_inner();
        let answer = |committed_size| Ok(Response::new(WriteResponse { committed_size }));
        let mut request = next(&mut requests).await?;
        let resource = Resource::parse(&request.resource_name)?;
        if self.blobs.contains(&resource.digest) {
            return answer(resource.size_when_present());
        }
        let mut writer = self.blobs.writer(&resource.digest).map_err(refusal)?;
        let mut sink: Box<dyn Write + Send> = match resource.zstd {
            true => Box::new(zstd::stream::write::Decoder::new(&mut writer)?),
            false => Box::new(&mut writer),
        };
        let mut received = 0;
        loop {
            if request.write_offset != received {
                return Err(Status::invalid_argument(format!(
                    "the offset should be {received}"
                )));
            }
            received += request.data.len() as i64;
            self.counters
                .bytes_received
                .inc_by(request.data.len() as u64);
            block_in_place(|| sink.write_all(&request.data)).map_err(refusal)?;
            if request.finish_write {
                break;
            }
            request = next(&mut requests).await?;
        }
        sink.flush().map_err(refusal)?;
        drop(sink);
        block_in_place(|| writer.commit()).map_err(refusal)?;
        answer(received)
    }

    async fn query_write_status(
        &self,
        request: Request<QueryWriteStatusRequest>,
    ) -> Result<Response<QueryWriteStatusResponse>, Status> {
        require(&request, MAY_UPLOAD)?;
        let resource = Resource::parse(&request.get_ref().resource_name)?;
        let complete = self.blobs.contains(&resource.digest);
        Ok(Response::new(QueryWriteStatusResponse {
            committed_size: if complete {
                resource.size_when_present()
            } else {
                0
            },
            complete,
        }))
    }
}

async fn next(requests: &mut Streaming<WriteRequest>) -> Result<WriteRequest, Status> {
    (tokio::time::timeout(SILENCE, requests.message()).await)
        .map_err(|_| Status::deadline_exceeded("the upload stalled"))??
        .ok_or_else(|| Status::invalid_argument("the upload ended before finish_write"))
}
