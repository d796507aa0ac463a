//! REAPI's Capabilities, ContentAddressableStorage and ActionCache.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use floodlit_proto::grpc::reapi::action_cache_server::ActionCache;
use floodlit_proto::grpc::reapi::capabilities_server::Capabilities;
use floodlit_proto::grpc::reapi::content_addressable_storage_server::ContentAddressableStorage;
use floodlit_proto::grpc::reapi::{self, ActionResult, digest_function};
use floodlit_proto::grpc::semver::SemVer;
use floodlit_proto::grpc::{MAX_MESSAGE_BYTES, ZSTD, google, pack_blob};
use floodlit_proto::{Digest, Message as _};
use floodlit_store::{Blobs, Records};
use futures_util::stream::Empty;
use tokio::task::block_in_place;
use tonic::{Request, Response, Status, Streaming};

use super::access::{Right, require};
use super::counters::Counters;

/// An upload is checked against its digest, so it can plant nothing.
pub(super) const MAY_UPLOAD: &[Right] = &[Right::Submit, Right::Write];
pub(super) const MAY_DOWNLOAD: &[Right] = &[Right::Read, Right::Work];
/// Leaves room for framing in the 4 MiB that gRPC clients accept by default.
const BATCH_BYTES: i64 = 3 << 20;
const MAX_BLOB_BYTES: i64 = 8 << 30;

type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(super) struct Storage {
    pub blobs: Blobs,
    pub actions: Arc<Records>,
    pub counters: Arc<Counters>,
}

pub(super) fn checked(digest: Option<reapi::Digest>) -> Result<Digest, Status> {
    let digest = (digest.map(Digest::from).filter(Digest::is_well_formed))
        .ok_or_else(|| Status::invalid_argument("a digest is not SHA-256 in lower-case hex"))?;
    if digest.size_bytes > MAX_BLOB_BYTES {
        return Err(Status::invalid_argument("a blob is larger than 8 GiB"));
    }
    Ok(digest)
}

pub(super) fn refusal(error: io::Error) -> Status {
    match error.kind() {
        // `Other` is zstd's, for data that does not unpack.
        ErrorKind::InvalidData
        | ErrorKind::InvalidInput
        | ErrorKind::FileTooLarge
        | ErrorKind::Other => Status::invalid_argument(error.to_string()),
        kind => {
            tracing::error!(%error, "the state folder failed");
            match kind {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    Status::resource_exhausted("the coordinator's disk is full")
                }
                _ => Status::internal(format!("the coordinator's disk failed: {kind}")),
            }
        }
    }
}

pub(super) fn missing(digest: &Digest) -> Status {
    Status::not_found(format!("no blob {}/{}", digest.hash, digest.size_bytes))
}

fn check_function(function: i32) -> Result<(), Status> {
    match function == 0 || function == digest_function::Value::Sha256 as i32 {
        true => Ok(()),
        false => Err(Status::invalid_argument("only SHA-256 is supported")),
    }
}

fn check_batch(sizes: impl Iterator<Item = i64>) -> Result<(), Status> {
    match sizes.fold(0_i64, |sum, size| sum.saturating_add(size.max(0))) {
        ..=BATCH_BYTES => Ok(()),
        _ => Err(Status::invalid_argument(
            "a batch is larger than 3 MiB; use ByteStream",
        )),
    }
}

fn entry_status<T>(result: &Result<T, Status>) -> Option<google::rpc::Status> {
    let failure = result.as_ref().err().map(|status| google::rpc::Status {
        code: status.code().into(),
        message: status.message().to_owned(),
        details: Vec::new(),
    });
    Some(failure.unwrap_or_default())
}

fn unsupported<T>() -> Answer<T> {
    Err(Status::unimplemented(
        "the coordinator does not offer this call",
    ))
}

impl Storage {
    fn store(&self, entry: reapi::batch_update_blobs_request::Request) -> Result<(), Status> {
        let digest = checked(entry.digest)?;
        self.counters.bytes_received.inc_by(entry.data.len() as u64);
        let content = match entry.compressor {
            0 => entry.data,
            ZSTD if digest.size_bytes <= MAX_MESSAGE_BYTES as i64 => {
                zstd::bulk::decompress(&entry.data, digest.size_bytes as usize).map_err(refusal)?
            }
            ZSTD => {
                return Err(Status::invalid_argument(
                    "a blob over 16 MiB needs ByteStream",
                ));
            }
            _ => return Err(Status::invalid_argument("only zstd is supported")),
        };
        self.blobs.insert(&digest, &content).map_err(refusal)
    }

    /// The data, and its compressor.
    fn load(&self, digest: reapi::Digest, zstd: bool) -> Result<(Vec<u8>, i32), Status> {
        let digest = checked(Some(digest))?;
        let content =
            (self.blobs.read(&digest).map_err(refusal)?).ok_or_else(|| missing(&digest))?;
        let loaded = pack_blob(content, zstd);
        self.counters.bytes_sent.inc_by(loaded.0.len() as u64);
        Ok(loaded)
    }

    /// REAPI asks that a result be served only while all that it names is there.
    fn is_whole(&self, result: &ActionResult) -> bool {
        let has = |digest: &reapi::Digest| self.blobs.contains(&digest.clone().into());
        let has_tree = |digest: &reapi::Digest| {
            let content = (digest.size_bytes <= 4 * MAX_MESSAGE_BYTES as i64)
                .then(|| self.blobs.read(&digest.clone().into()).ok()?);
            let tree = content
                .flatten()
                .and_then(|it| reapi::Tree::decode(&it[..]).ok());
            tree.is_some_and(|tree| {
                let files = tree
                    .root
                    .iter()
                    .chain(&tree.children)
                    .flat_map(|it| &it.files);
                files.flat_map(|file| &file.digest).all(has)
            })
        };
        let files = result.output_files.iter().flat_map(|file| &file.digest);
        let mut trees = result
            .output_directories
            .iter()
            .flat_map(|it| &it.tree_digest);
        files
            .chain(&result.stdout_digest)
            .chain(&result.stderr_digest)
            .all(has)
            && trees.all(has_tree)
    }
}

/// Instances share blobs, but not results.
fn action_key(instance: &str, action: Option<reapi::Digest>) -> Result<Vec<u8>, Status> {
    let Digest { hash, size_bytes } = checked(action)?;
    Ok(format!("{hash}/{size_bytes}/{instance}").into_bytes())
}

#[tonic::async_trait]
impl Capabilities for Storage {
    async fn get_capabilities(
        &self,
        request: Request<reapi::GetCapabilitiesRequest>,
    ) -> Answer<reapi::ServerCapabilities> {
        let version = |minor| {
            Some(SemVer {
                major: 2,
                minor,
                ..SemVer::default()
            })
        };
        let cache = reapi::CacheCapabilities {
            digest_functions: vec![digest_function::Value::Sha256.into()],
            action_cache_update_capabilities: Some(reapi::ActionCacheUpdateCapabilities {
                update_enabled: require(&request, &[Right::Write]).is_ok(),
            }),
            max_batch_total_size_bytes: BATCH_BYTES,
            symlink_absolute_path_strategy: reapi::symlink_absolute_path_strategy::Value::Allowed
                .into(),
            supported_compressors: vec![ZSTD],
            supported_batch_update_compressors: vec![ZSTD],
            max_cas_blob_size_bytes: self.blobs.limit_bytes().min(MAX_BLOB_BYTES as u64) as i64,
            ..Default::default()
        };
        Ok(Response::new(reapi::ServerCapabilities {
            cache_capabilities: Some(cache),
            low_api_version: version(0),
            high_api_version: version(3),
            ..Default::default()
        }))
    }
}

#[tonic::async_trait]
impl ActionCache for Storage {
    async fn get_action_result(
        &self,
        request: Request<reapi::GetActionResultRequest>,
    ) -> Answer<ActionResult> {
        require(&request, &[Right::Read])?;
        let request = request.into_inner();
        check_function(request.digest_function)?;
        let key = action_key(&request.instance_name, request.action_digest)?;
        let found = block_in_place(|| {
            let encoded = self.actions.get(&key).map_err(refusal)?;
            let result = encoded.and_then(|it| ActionResult::decode(&it[..]).ok());
            Ok::<_, Status>(result.filter(|result| self.is_whole(result)))
        })?;
        match found {
            Some(_) => self.counters.action_hits.inc(),
            None => self.counters.action_misses.inc(),
        };
        found
            .map(Response::new)
            .ok_or_else(|| Status::not_found("no such result"))
    }

    async fn update_action_result(
        &self,
        request: Request<reapi::UpdateActionResultRequest>,
    ) -> Answer<ActionResult> {
        require(&request, &[Right::Write])?;
        let request = request.into_inner();
        check_function(request.digest_function)?;
        let key = action_key(&request.instance_name, request.action_digest)?;
        let result = request
            .action_result
            .ok_or_else(|| Status::invalid_argument("no result"))?;
        block_in_place(|| self.actions.put(&key, &result.encode_to_vec())).map_err(refusal)?;
        Ok(Response::new(result))
    }
}

#[tonic::async_trait]
impl ContentAddressableStorage for Storage {
    type GetTreeStream = Empty<Result<reapi::GetTreeResponse, Status>>;
    type GetChunkMappingStream = Empty<Result<reapi::GetChunkMappingResponse, Status>>;

    async fn find_missing_blobs(
        &self,
        request: Request<reapi::FindMissingBlobsRequest>,
    ) -> Answer<reapi::FindMissingBlobsResponse> {
        let request = request.into_inner();
        check_function(request.digest_function)?;
        let digests = request.blob_digests.into_iter().map(Some).map(checked);
        let mut digests = digests.collect::<Result<Vec<_>, _>>()?;
        block_in_place(|| digests.retain(|digest| !self.blobs.contains(digest)));
        Ok(Response::new(reapi::FindMissingBlobsResponse {
            missing_blob_digests: digests.into_iter().map(Into::into).collect(),
        }))
    }

    async fn batch_update_blobs(
        &self,
        request: Request<reapi::BatchUpdateBlobsRequest>,
    ) -> Answer<reapi::BatchUpdateBlobsResponse> {
        require(&request, MAY_UPLOAD)?;
        let request = request.into_inner();
        check_function(request.digest_function)?;
        check_batch(request.requests.iter().map(|it| it.data.len() as i64))?;
        let store = |entry: reapi::batch_update_blobs_request::Request| {
            reapi::batch_update_blobs_response::Response {
                digest: entry.digest.clone(),
                status: entry_status(&self.store(entry)),
            }
        };
        let responses = block_in_place(|| request.requests.into_iter().map(store).collect());
        Ok(Response::new(reapi::BatchUpdateBlobsResponse { responses }))
    }

    async fn batch_read_blobs(
        &self,
        request: Request<reapi::BatchReadBlobsRequest>,
    ) -> Answer<reapi::BatchReadBlobsResponse> {
        require(&request, MAY_DOWNLOAD)?;
        let request = request.into_inner();
        check_function(request.digest_function)?;
        check_batch(request.digests.iter().map(|it| it.size_bytes))?;
        let zstd = request.acceptable_compressors.contains(&ZSTD);
        let load = |digest: reapi::Digest| {
            let loaded = self.load(digest.clone(), zstd);
            let status = entry_status(&loaded);
            let (data, compressor) = loaded.unwrap_or_default();
            reapi::batch_read_blobs_response::Response {
                digest: Some(digest),
                data,
                compressor,
                status,
            }
        };
        let responses = block_in_place(|| request.digests.into_iter().map(load).collect());
        Ok(Response::new(reapi::BatchReadBlobsResponse { responses }))
    }

    async fn get_tree(&self, _: Request<reapi::GetTreeRequest>) -> Answer<Self::GetTreeStream> {
        unsupported()
    }

    async fn split_blob(
        &self,
        _: Request<reapi::SplitBlobRequest>,
    ) -> Answer<reapi::SplitBlobResponse> {
        unsupported()
    }

    async fn splice_blob(
        &self,
        _: Request<reapi::SpliceBlobRequest>,
    ) -> Answer<reapi::SpliceBlobResponse> {
        unsupported()
    }

    async fn get_chunk_mapping(
        &self,
        _: Request<reapi::GetChunkMappingRequest>,
    ) -> Answer<Self::GetChunkMappingStream> {
        unsupported()
    }

    async fn register_chunk_mapping(
        &self,
        _: Request<Streaming<reapi::RegisterChunkMappingRequest>>,
    ) -> Answer<reapi::RegisterChunkMappingResponse> {
        unsupported()
    }
}
