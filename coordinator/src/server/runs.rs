//! The Runs service: clients say how their runs go, and the finished ones are remembered.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use floodlit_proto::grpc::fleet::runs_server;
use floodlit_proto::grpc::fleet::{Baseline, BaselineRequest, RunReceipt, RunUpdate};
use floodlit_proto::{Digest, Message as _, RunState, RunSummary, TestVerdict, TestVerdicts};
use floodlit_store::{Runs, StoreError};
use futures_util::StreamExt as _;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use tokio::task::block_in_place;
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};
use tracing::warn;

use super::access::{Right, require, revocation};
use super::fleet::check_names;
use super::tasks::{Budget, Charge};

const MAX_LIVE_RUNS: usize = 256;
const MAX_LIVE_FAILURES: usize = 200;
const MAX_FAILURE_BYTES: usize = 4096;
/// Of one run's verdicts and packed report.
const MAX_RUN_BYTES: usize = 128 << 20;
const MAX_ARRIVING_BYTES: usize = 1 << 30;
const MAX_COMMITS: usize = 1000;
const MAX_TESTS: usize = 20_000;
const SHORTEST_KEY: usize = 16;
/// A client sends an update every second.
const SILENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub(super) struct LiveRun {
    pub summary: RunSummary,
    pub failures: Vec<TestVerdict>,
}

/// It has a lock of its own, so that neither clients' updates nor the dashboard wait for the scheduler.
pub(super) struct RunBook {
    pub live: Mutex<HashMap<String, LiveRun>>,
    pub finished: Runs,
    pub limit_bytes: u64,
    /// Without a final `/`.
    pub dashboard_url: Option<String>,
    pub arriving: Budget,
}

pub(super) struct Service(pub Arc<RunBook>);

#[tonic::async_trait]
impl runs_server::Runs for Service {
    type ReportStream = BoxStream<'static, Result<RunReceipt, Status>>;

    async fn get_baseline(
        &self,
        request: Request<BaselineRequest>,
    ) -> Result<Response<Baseline>, Status> {
        require(&request, &[Right::Submit, Right::Read])?;
        let request = request.into_inner();
        if request.commits.len() > MAX_COMMITS || request.tests.len() > MAX_TESTS {
            return Err(Status::invalid_argument(
                "it names over 1,000 commits or 20,000 tests",
            ));
        }
        let found = block_in_place(|| super::baseline::find(&self.0.finished, request));
        let found = found.inspect_err(|error| warn!(%error, "cannot read the remembered runs"));
        found
            .map(Response::new)
            .map_err(|_| Status::internal("its runs cannot be read"))
    }

    async fn report(
        &self,
        request: Request<Streaming<RunUpdate>>,
    ) -> Result<Response<Self::ReportStream>, Status> {
        require(&request, &[Right::Submit])?;
        let is_trusted = require(&request, &[Right::Write]).is_ok();
        let revoked = revocation(&request);
        let mut updates = request.into_inner();
        let first = next(&mut updates).await?.unwrap_or_default();
        let mut run = Reporting::begin(self.0.clone(), &first.key, is_trusted)?;
        run.take(first)?;
        let dashboard = self.0.dashboard_url.as_ref();
        let receipt = RunReceipt {
            url: dashboard.map_or(String::new(), |url| format!("{url}/runs/{}", run.id)),
            id: run.id.clone(),
        };
        // A task of its own remembers the run even if the client has gone.
        let rest = tokio::spawn(async move {
            let follow = async {
                while let Some(update) = next(&mut updates).await? {
                    run.take(update)?;
                }
                Ok(())
            };
            let ended = tokio::select! {
                ended = follow => ended,
                status = revoked => Err(status),
            };
            let stored = block_in_place(|| run.remember(ended.is_ok()));
            let stored = stored.inspect_err(|error| warn!(%error, "a run is not remembered"));
            ended.and(stored.map_err(|_| Status::internal("the coordinator cannot store it")))
        });
        let end = stream::once(rest).filter_map(|ended| async { ended.ok()?.err().map(Err) });
        Ok(Response::new(
            stream::iter([Ok(receipt)]).chain(end).boxed(),
        ))
    }
}

async fn next(updates: &mut Streaming<RunUpdate>) -> Result<Option<RunUpdate>, Status> {
    let update = timeout(SILENCE, updates.message()).await;
    update.map_err(|_| Status::deadline_exceeded("the client fell silent"))?
}

/// One call. Dropping it takes the run off the list of live ones.
struct Reporting {
    book: Arc<RunBook>,
    id: String,
    is_trusted: bool,
    /// An encoded `TestVerdicts`, which grows by appending.
    verdicts: Vec<u8>,
    report: Vec<u8>,
    charges: Vec<Charge>,
}

impl Reporting {
    fn begin(book: Arc<RunBook>, key: &[u8], is_trusted: bool) -> Result<Reporting, Status> {
        if key.len() < SHORTEST_KEY {
            return Err(Status::invalid_argument(
                "a run needs a key of 16 bytes or more",
            ));
        }
        // Whoever sees the id cannot tell the key, and so cannot replace the run.
        let id = Digest::of(key).hash[..16].to_owned();
        let mut live = book.live.lock();
        if live.contains_key(&id) {
            return Err(Status::aborted("the run's last call is still open"));
        } else if live.len() >= MAX_LIVE_RUNS {
            return Err(Status::resource_exhausted(
                "the coordinator has 256 runs already",
            ));
        }
        live.insert(id.clone(), LiveRun::default());
        drop(live);
        Ok(Reporting {
            book,
            id,
            is_trusted,
            verdicts: Vec::new(),
            report: Vec::new(),
            charges: Vec::new(),
        })
    }

    fn take(&mut self, update: RunUpdate) -> Result<(), Status> {
        let tests = update.verdicts;
        let verdicts = TestVerdicts { tests }.encode_to_vec();
        if let bytes @ 1.. = verdicts.len() + update.report.len() {
            let fits = self.verdicts.len() + self.report.len() + bytes <= MAX_RUN_BYTES;
            let charge = self
                .book
                .arriving
                .charge(bytes.max(4096), MAX_ARRIVING_BYTES);
            self.charges.push(charge.filter(|_| fits).ok_or_else(|| {
                Status::out_of_range("a run's results are over 128 MiB, or all runs' over 1 GiB")
            })?);
            self.verdicts.extend(verdicts);
            self.report.extend(update.report);
        }
        let mut live = self.book.live.lock();
        let run = live.entry(self.id.clone()).or_default();
        if let Some(summary) = update.summary {
            check_names([
                &summary.label,
                &summary.user,
                &summary.commit,
                &summary.branch,
                &summary.kind,
            ])?;
            run.summary = summary;
        }
        (run.summary.id, run.summary.is_trusted) = (self.id.clone(), self.is_trusted);
        run.summary.has_report = false;
        let failures =
            (update.failures.into_iter()).filter(|it| it.encoded_len() <= MAX_FAILURE_BYTES);
        let room = MAX_LIVE_FAILURES - run.failures.len();
        run.failures.extend(failures.take(room));
        Ok(())
    }

    /// Of a run whose call broke, only the failures so far are kept.
    fn remember(mut self, is_whole: bool) -> Result<(), StoreError> {
        let live = self.book.live.lock().get(&self.id).cloned();
        let LiveRun {
            mut summary,
            failures,
        } = live.unwrap_or_default();
        if !is_whole || summary.state() == RunState::Live {
            summary.set_state(RunState::Stopped);
            self.verdicts = TestVerdicts { tests: failures }.encode_to_vec();
            self.report.clear();
        }
        (summary.has_report, summary.seconds_left) = (!self.report.is_empty(), None);
        let RunBook {
            finished,
            limit_bytes,
            ..
        } = &*self.book;
        finished.add(&summary, &self.verdicts, &self.report, *limit_bytes)
    }
}

impl Drop for Reporting {
    fn drop(&mut self) {
        self.book.live.lock().remove(&self.id);
    }
}
