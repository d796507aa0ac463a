//! A client of REAPI's Execution service.

use std::time::Duration;

use prost::Message as _;
use tonic::metadata::BinaryMetadataValue;
use tonic::{Code, Request, Response, Status, Streaming};

use super::google::longrunning::{Operation, operation};
use super::reapi::execution_client::ExecutionClient;
use super::reapi::{
    ExecuteRequest, ExecuteResponse, RequestMetadata, ToolDetails, WaitExecutionRequest,
};
use super::{Backoff, Connection, MAX_MESSAGE_BYTES, is_transient, retry_delay, status_from};
use crate::Digest;

const METADATA_HEADER: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";

/// Executes actions for one run.
pub struct Execution {
    client: ExecutionClient<Connection>,
    instance: String,
    /// Engines share their machines fairly among these.
    invocation: String,
    patience: Duration,
}

/// Why an action has no response.
#[derive(Debug)]
pub enum Unanswered {
    /// The call failed, or the engine forgot the action. It may be executed again.
    Failed(Status),
    /// The engine took it, and then stayed away for longer than patience lasts.
    Gone(Status),
}

/// How far a stream of operations got.
#[derive(Default)]
struct Progress {
    name: String,
    was_updated: bool,
}

impl Execution {
    /// Clients of one run have the same `invocation`.
    pub fn new(
        connection: Connection,
        instance: &str,
        invocation: u128,
        patience: Duration,
    ) -> Execution {
        let invocation = uuid::Builder::from_random_bytes(invocation.to_le_bytes());
        Execution {
            client: ExecutionClient::new(connection).max_decoding_message_size(MAX_MESSAGE_BYTES),
            instance: instance.to_owned(),
            invocation: invocation.into_uuid().to_string(),
            patience,
        }
    }

    /// Never takes a cached result. A stream that breaks is taken up again with `WaitExecution`.
    pub async fn execute(&self, action: &Digest) -> Result<ExecuteResponse, Unanswered> {
        let request = ExecuteRequest {
            instance_name: self.instance.clone(),
            skip_cache_lookup: true,
            digest_function: super::SHA256,
            action_digest: Some(action.clone().into()),
            ..ExecuteRequest::default()
        };
        let (mut client, mut progress) = (self.client.clone(), Progress::default());
        let mut stream = client.execute(self.request(request, action)).await;
        let mut backoff = Backoff::new(self.patience);
        loop {
            let status = match follow(stream, &mut progress).await {
                Ok(last) => return response_in(last).map_err(Unanswered::Failed),
                Err(status) => status,
            };
            if progress.name.is_empty() || !is_transient(&status) {
                return Err(Unanswered::Failed(match status.code() {
                    Code::NotFound if !progress.name.is_empty() => {
                        Status::aborted("the engine forgot an action")
                    }
                    _ => status,
                }));
            }
            if std::mem::take(&mut progress.was_updated) {
                backoff = Backoff::new(self.patience);
            }
            if !backoff.wait_at_least(retry_delay(&status)).await {
                return Err(Unanswered::Gone(status));
            }
            let name = progress.name.clone();
            let request = self.request(WaitExecutionRequest { name }, action);
            stream = client.wait_execution(request).await;
        }
    }

    fn request<T>(&self, message: T, action: &Digest) -> Request<T> {
        let metadata = RequestMetadata {
            tool_details: Some(ToolDetails {
                tool_name: "floodlit".to_owned(),
                tool_version: env!("CARGO_PKG_VERSION").to_owned(),
            }),
            action_id: action.hash.clone(),
            tool_invocation_id: self.invocation.clone(),
            action_mnemonic: "LitTests".to_owned(),
            ..RequestMetadata::default()
        };
        let metadata = BinaryMetadataValue::from_bytes(&metadata.encode_to_vec());
        let mut request = Request::new(message);
        request.metadata_mut().insert_bin(METADATA_HEADER, metadata);
        request
    }
}

/// Returns the operation once it is done.
async fn follow(
    stream: Result<Response<Streaming<Operation>>, Status>,
    progress: &mut Progress,
) -> Result<Operation, Status> {
    let mut stream = stream?.into_inner();
    while let Some(operation) = stream.message().await? {
        if operation.done {
            return Ok(operation);
        }
        (progress.name, progress.was_updated) = (operation.name, true);
    }
    Err(Status::unavailable("the engine hung up on an action"))
}

fn response_in(operation: Operation) -> Result<ExecuteResponse, Status> {
    match operation.result {
        Some(operation::Result::Response(any)) => ExecuteResponse::decode(&any.value[..])
            .map_err(|error| Status::data_loss(format!("a response is malformed: {error}"))),
        Some(operation::Result::Error(error)) => Err(status_from(error)),
        None => Err(Status::data_loss("an action ended with no response")),
    }
}
