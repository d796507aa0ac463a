//! What an engine's response says of a batch.

use std::collections::BTreeMap;

use floodlit_proto::grpc::batch::RESULTS_FILE;
use floodlit_proto::grpc::fleet::TaskResult;
use floodlit_proto::grpc::reapi::{self, ActionResult, ExecuteResponse};
use floodlit_proto::grpc::{Cache, Code, SharedSets, Status, describe, status_from};
use floodlit_proto::{Digest, Message as _};

use crate::remote::attempt::RemoteOutcome;

const MAX_RESULTS_BYTES: i64 = 1 << 30;
const MAX_STDERR_BYTES: i64 = 1 << 20;
const SHOWN_CHARACTERS: usize = 600;

pub(super) struct Response {
    /// By the task's id. `None` if no test was started, or the results are lost.
    pub results: Option<BTreeMap<u64, RemoteOutcome>>,
    pub exit_code: i32,
    /// The engine's own, or else `UNKNOWN` for the command's.
    pub failure: Option<Status>,
}

impl Response {
    pub async fn read(response: ExecuteResponse, cache: &Cache) -> Result<Response, Status> {
        let result = response.result.unwrap_or_default();
        let status = response.status.filter(|status| status.code != 0);
        let failure = match (status, result.exit_code) {
            (Some(status), _) => Some(status_from(status)),
            (None, 0) => None,
            (None, code) => {
                let stderr = stderr(&result, cache).await?;
                let text = format!("an action exited with {code}: {}", one_line(&stderr));
                Some(Status::unknown(text))
            }
        };
        let worker = result.execution_metadata.as_ref().map(|it| &it.worker);
        let worker = worker.filter(|name| !name.is_empty());
        let worker = worker.map_or("engine".to_owned(), |name| one_line(name.as_bytes()));
        let file = (result.output_files.iter()).find(|file| file.path == RESULTS_FILE);
        let digest = file.and_then(|file| file.digest.clone());
        let results = download(digest, MAX_RESULTS_BYTES, cache).await?;
        Ok(Response {
            results: results.map(|encoded| decode(&encoded, &worker)),
            exit_code: result.exit_code,
            failure,
        })
    }

    pub fn cause(&self) -> String {
        match &self.failure {
            Some(status) => one_line(describe(status).as_bytes()),
            None => "an action's results were lost".to_owned(),
        }
    }

    /// The engine had no machine or quota for it, or lost the machine.
    pub fn was_turned_away(&self) -> bool {
        matches!(
            self.failure.as_ref().map(Status::code),
            Some(Code::Unavailable | Code::ResourceExhausted | Code::Aborted)
        )
    }
}

async fn stderr(result: &ActionResult, cache: &Cache) -> Result<Vec<u8>, Status> {
    let stored = download(result.stderr_digest.clone(), MAX_STDERR_BYTES, cache).await?;
    Ok(stored.unwrap_or_else(|| result.stderr_raw.clone()))
}

async fn download(
    digest: Option<reapi::Digest>,
    most_bytes: i64,
    cache: &Cache,
) -> Result<Option<Vec<u8>>, Status> {
    let digest = digest.map(Digest::from);
    let Some(digest) = digest.filter(|it| it.is_well_formed() && it.size_bytes <= most_bytes)
    else {
        return Ok(None);
    };
    let mut found = cache.read(std::slice::from_ref(&digest)).await?;
    Ok(found.remove(&digest))
}

/// As far as they are whole: the action may have been killed in the middle of one.
fn decode(mut encoded: &[u8], worker: &str) -> BTreeMap<u64, RemoteOutcome> {
    let mut sets = SharedSets::default();
    let next = || {
        let mut result = TaskResult::decode_length_delimited(&mut encoded).ok()?;
        let ran = RemoteOutcome {
            shared: sets.detach(&mut result).ok()?,
            outcome: result.outcome?,
            worker: worker.to_owned(),
        };
        Some((result.id, ran))
    };
    std::iter::from_fn(next).collect()
}

fn one_line(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let lines: Vec<&str> = text.trim().lines().collect();
    let line = lines.join("; ");
    let shown = line.chars().filter(|it| !it.is_control());
    shown.take(SHOWN_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use floodlit_proto::Outcome;

    use super::*;

    #[test]
    fn results_that_are_cut_short_give_only_the_whole_ones() {
        let result = |id| TaskResult {
            id,
            outcome: Some(Outcome {
                output: "log".to_owned(),
                ..Outcome::default()
            }),
            ..TaskResult::default()
        };
        let each = [3, 1, 2].map(|id| result(id).encode_length_delimited_to_vec());
        let encoded = each.concat();
        for length in 0..=encoded.len() {
            let ids = Vec::from_iter(decode(&encoded[..length], "").into_keys());
            let whole: [&[u64]; 4] = [&[], &[3], &[1, 3], &[1, 2, 3]];
            assert_eq!(ids, whole[length / each[0].len()]);
        }
    }
}
