//! A client of REAPI's storage: the CAS and the action cache.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use tonic::{Code, Response, Status};

use super::reapi::action_cache_client::ActionCacheClient;
use super::reapi::capabilities_client::CapabilitiesClient;
use super::reapi::content_addressable_storage_client::ContentAddressableStorageClient;
use super::reapi::{self, ActionResult, ServerCapabilities, digest_function};
use super::transfer::{self, ByteStreams, Source, ZSTD, in_time, pack_blob};
use super::{Backoff, Connection, MAX_MESSAGE_BYTES, google};
use crate::Digest;

/// Well under the 4 MiB that gRPC servers accept unless told otherwise.
const BATCH_BYTES: u64 = 2 << 20;
/// A blob's digest and framing, in a batch.
const ENTRY_BYTES: u64 = 128;
const DIGESTS_PER_QUERY: usize = 10_000;
const CALLS_AT_ONCE: usize = 8;
/// Calls are split to fit the service's limits, compressed if it allows, and retried while they
/// fail transiently. All that is read is checked against its digest. Cheap to clone.
#[derive(Clone)]
pub struct Cache {
    pub(super) connection: Connection,
    pub(super) instance: Arc<str>,
    capabilities: Arc<ServerCapabilities>,
    patience: Duration,
    batch_bytes: u64,
    /// Unlimited when 0.
    max_blob_bytes: i64,
    zstd_streams: bool,
    zstd_batches: bool,
}

impl Cache {
    /// Asks, once, what the service can do. Each later call is retried for up to `patience`.
    pub async fn new(
        connection: Connection,
        instance: &str,
        patience: Duration,
    ) -> Result<Cache, Status> {
        let request = reapi::GetCapabilitiesRequest {
            instance_name: instance.to_owned(),
        };
        let mut client = CapabilitiesClient::new(connection.clone());
        let capabilities = in_time(client.get_capabilities(request))
            .await?
            .into_inner();
        let cache = capabilities.cache_capabilities.clone().unwrap_or_default();
        let functions = &cache.digest_functions;
        if !functions.is_empty() && !functions.contains(&(digest_function::Value::Sha256 as i32)) {
            return Err(Status::failed_precondition(
                "the service does not take SHA-256",
            ));
        }
        Ok(Cache {
            connection,
            instance: instance.into(),
            capabilities: Arc::new(capabilities),
            patience,
            batch_bytes: match cache.max_batch_total_size_bytes {
                ..=0 => BATCH_BYTES,
                limit => BATCH_BYTES.min(limit as u64),
            },
            max_blob_bytes: cache.max_cas_blob_size_bytes,
            zstd_streams: cache.supported_compressors.contains(&ZSTD),
            zstd_batches: cache.supported_batch_update_compressors.contains(&ZSTD),
        })
    }

    pub fn capabilities(&self) -> &ServerCapabilities {
        &self.capabilities
    }

    /// Those that the service lacks, each once.
    pub async fn find_missing(&self, digests: &[Digest]) -> Result<HashSet<Digest>, Status> {
        let wanted: HashSet<_> = digests.iter().filter(|it| it.size_bytes > 0).collect();
        let wanted: Vec<reapi::Digest> = wanted.into_iter().map(|it| it.clone().into()).collect();
        let mut missing = HashSet::new();
        for chunk in wanted.chunks(DIGESTS_PER_QUERY) {
            let request = reapi::FindMissingBlobsRequest {
                digest_function: super::SHA256,
                instance_name: self.instance.to_string(),
                blob_digests: chunk.to_vec(),
            };
            let call = || async { self.cas().find_missing_blobs(request.clone()).await };
            let response = self.call(call).await?;
            missing.extend(response.missing_blob_digests.into_iter().map(Digest::from));
        }
        Ok(missing)
    }

    /// Uploads those that the service lacks.
    pub async fn upload_missing(&self, mut blobs: Vec<(Digest, Source)>) -> Result<(), Status> {
        let digests: Vec<_> = blobs.iter().map(|(digest, _)| digest.clone()).collect();
        let mut missing = self.find_missing(&digests).await?;
        blobs.retain(|(digest, _)| missing.remove(digest));
        self.upload(blobs).await
    }

    /// A source that cannot be read or does not match its digest is `INVALID_ARGUMENT`.
    pub async fn upload(&self, blobs: Vec<(Digest, Source)>) -> Result<(), Status> {
        let limit = self.max_blob_bytes;
        if let Some((digest, _)) = blobs.iter().find(|it| limit > 0 && it.0.size_bytes > limit) {
            return Err(Status::invalid_argument(format!(
                "a file of {} bytes is over the service's limit of {limit}",
                digest.size_bytes
            )));
        }
        let send = |batch: Vec<(Digest, Source)>| async move {
            let attempt = || async {
                match &batch[..] {
                    [(digest, source)] if !self.fits_batch(digest) => {
                        transfer::write(self.streams(), digest, source).await
                    }
                    _ => self.write_batch(batch.clone()).await,
                }
            };
            self.backoff().retry(attempt).await
        };
        let batches = stream::iter(self.batches(blobs)).map(send);
        batches.buffer_unordered(CALLS_AT_ONCE).try_collect().await
    }

    /// Into memory. A blob that the service lacks, or has damaged, is left out.
    pub async fn read(&self, digests: &[Digest]) -> Result<HashMap<Digest, Vec<u8>>, Status> {
        let wanted: HashMap<_, _> = digests.iter().map(|it| (it.clone(), ())).collect();
        let fetch = |batch: Vec<(Digest, ())>| async move {
            let attempt = || async {
                match &batch[..] {
                    [(digest, ())] if !self.fits_batch(digest) => {
                        let blob = transfer::read(self.streams(), digest, Vec::new()).await?;
                        Ok(Vec::from_iter(blob.map(|blob| (digest.clone(), blob))))
                    }
                    _ => self.read_batch(&batch).await,
                }
            };
            self.backoff().retry(attempt).await
        };
        let batches = stream::iter(self.batches(wanted)).map(fetch);
        let found = batches.buffer_unordered(CALLS_AT_ONCE).try_concat().await?;
        let mut found: HashMap<_, _> = found.into_iter().collect();
        let empty = Digest::of(b"");
        if digests.contains(&empty) {
            found.insert(empty, Vec::new());
        }
        Ok(found)
    }

    /// Returns false when the service lacks the blob or has damaged it. Unless it returns true,
    /// the file holds anything. A fault of the local disk is `FAILED_PRECONDITION`.
    pub async fn read_to_file(&self, digest: &Digest, path: &Path) -> Result<bool, Status> {
        let attempt = || async {
            let file = std::fs::File::create(path).map_err(transfer::local_fault)?;
            Ok(transfer::read(self.streams(), digest, file)
                .await?
                .is_some())
        };
        self.backoff().retry(attempt).await
    }

    pub async fn get_action_result(&self, action: &Digest) -> Result<Option<ActionResult>, Status> {
        let request = reapi::GetActionResultRequest {
            digest_function: super::SHA256,
            instance_name: self.instance.to_string(),
            action_digest: Some(action.clone().into()),
            inline_stdout: true,
            ..Default::default()
        };
        let call = || async { self.actions().get_action_result(request.clone()).await };
        match self.call(call).await {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn update_action_result(
        &self,
        action: &Digest,
        result: ActionResult,
    ) -> Result<(), Status> {
        let request = reapi::UpdateActionResultRequest {
            digest_function: super::SHA256,
            instance_name: self.instance.to_string(),
            action_digest: Some(action.clone().into()),
            action_result: Some(result),
            ..Default::default()
        };
        let call = || async { self.actions().update_action_result(request.clone()).await };
        self.call(call).await.map(drop)
    }

    fn cas(&self) -> ContentAddressableStorageClient<Connection> {
        ContentAddressableStorageClient::new(self.connection.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn actions(&self) -> ActionCacheClient<Connection> {
        ActionCacheClient::new(self.connection.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(self.patience)
    }

    async fn call<T, F>(&self, call: impl Fn() -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let response = self.backoff().retry(|| in_time(call())).await;
        response.map(Response::into_inner)
    }

    fn fits_batch(&self, digest: &Digest) -> bool {
        digest.size_bytes as u64 + ENTRY_BYTES <= self.batch_bytes
    }

    /// A blob too large for a batch is alone in one. The empty blob is never sent.
    fn batches<T>(&self, blobs: impl IntoIterator<Item = (Digest, T)>) -> Vec<Vec<(Digest, T)>> {
        let mut batches = Vec::new();
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for blob in blobs.into_iter().filter(|blob| blob.0.size_bytes > 0) {
            if !self.fits_batch(&blob.0) {
                batches.push(vec![blob]);
                continue;
            }
            let cost = blob.0.size_bytes as u64 + ENTRY_BYTES;
            if bytes + cost > self.batch_bytes {
                batches.push(std::mem::take(&mut batch));
                bytes = 0;
            }
            bytes += cost;
            batch.push(blob);
        }
        batches.extend((!batch.is_empty()).then_some(batch));
        batches
    }

    async fn write_batch(&self, batch: Vec<(Digest, Source)>) -> Result<(), Status> {
        let zstd = self.zstd_batches;
        let entry = move |(digest, source): (Digest, Source)| {
            let mut data = Vec::new();
            (source
                .open(&digest)
                .and_then(|mut it| it.read_to_end(&mut data)))
            .map_err(|error| source.unreadable(&error))?;
            if data.len() as i64 != digest.size_bytes {
                return Err(source.unreadable(&io::Error::other("it changed during the run")));
            }
            let (data, compressor) = pack_blob(data, zstd);
            Ok(reapi::batch_update_blobs_request::Request {
                digest: Some(digest.into()),
                compressor,
                data,
            })
        };
        let request = reapi::BatchUpdateBlobsRequest {
            digest_function: super::SHA256,
            instance_name: self.instance.to_string(),
            requests: transfer::blocking(move || batch.into_iter().map(entry).collect()).await?,
        };
        let response = in_time(self.cas().batch_update_blobs(request)).await?;
        let mut entries = response.into_inner().responses.into_iter();
        entries.try_for_each(|entry| as_result(entry.status))
    }

    async fn read_batch(&self, batch: &[(Digest, ())]) -> Result<Vec<(Digest, Vec<u8>)>, Status> {
        let request = reapi::BatchReadBlobsRequest {
            digest_function: super::SHA256,
            instance_name: self.instance.to_string(),
            digests: batch.iter().map(|it| it.0.clone().into()).collect(),
            acceptable_compressors: Vec::from_iter(self.zstd_streams.then_some(ZSTD)),
        };
        let response = in_time(self.cas().batch_read_blobs(request)).await?;
        let mut found = Vec::new();
        for entry in response.into_inner().responses {
            match as_result(entry.status) {
                Err(status) if transfer::is_lost(&status) => continue,
                result => result?,
            }
            let digest = Digest::from(entry.digest.unwrap_or_default());
            let size = (digest.size_bytes as u64).min(self.batch_bytes) as usize;
            let data = match entry.compressor {
                ZSTD => zstd::bulk::decompress(&entry.data, size).unwrap_or_default(),
                _ => entry.data,
            };
            if Digest::of(&data) == digest {
                found.push((digest, data));
            }
        }
        Ok(found)
    }

    fn streams(&self) -> ByteStreams<'_> {
        ByteStreams {
            connection: &self.connection,
            instance: &self.instance,
            zstd: self.zstd_streams,
        }
    }
}

fn as_result(status: Option<google::rpc::Status>) -> Result<(), Status> {
    match status {
        Some(status) if status.code != 0 => Err(super::status_from(status)),
        _ => Ok(()),
    }
}
