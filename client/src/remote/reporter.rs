//! Telling a coordinator how a run goes, for its dashboard and its memory of runs.
//!
//! It has a thread of its own, and no fault here touches a verdict.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, io, thread};

use floodlit_proto::grpc::fleet::RunUpdate;
use floodlit_proto::grpc::fleet::runs_client::RunsClient;
use floodlit_proto::grpc::{Status, Target, describe, is_transient};
use floodlit_proto::{RunState, RunSummary, TestVerdict};
use floodlit_report::console::Forecast;
use floodlit_report::{Code, Diagnosis, TestRecord, Verdict, counted};
use futures_util::stream;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::baseline::{BaselineSource, kind_of_run};
use super::{Options, Service};
use crate::triage::signature;
use crate::{Baseline, Ending, Event, Finished, Selection, git};

const UPDATE_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// The longest that the end of a run waits for its results to be stored.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_WHEN_STOPPED: Duration = Duration::from_secs(2);
const LIVE_FAILURES: usize = 200;
const VERDICTS_PER_MESSAGE: usize = 1000;
const REPORT_PIECE_BYTES: usize = 1 << 20;

pub struct RunReporter {
    progress: Arc<Mutex<Progress>>,
    baselines: BaselineSource,
    /// A folder in the tests' repository.
    folder: PathBuf,
    forecast: Forecast,
    /// The time that each cached test once took, by its full name.
    cached_seconds: HashMap<String, f64>,
    /// Only what this run saw, or an excuse for a flaky test would renew itself for ever.
    flaky: HashSet<String>,
    ending: watch::Sender<Option<End>>,
    thread: thread::JoinHandle<Result<(), Status>>,
}

/// What is sent once the run has ended.
struct End {
    updates: Vec<RunUpdate>,
    patience: Duration,
}

struct Progress {
    began: Instant,
    summary: RunSummary,
    failures: Vec<TestVerdict>,
    /// The run's page, once the coordinator has answered. It is empty if there is no dashboard.
    url: Option<String>,
    /// The first call has been answered, or has failed.
    has_called: bool,
}

impl RunReporter {
    /// `None` if the run has no coordinator. Only runs with one `title` are compared with each other.
    pub fn start(
        options: &Options,
        title: &str,
        selection: &Selection,
    ) -> io::Result<Option<RunReporter>> {
        let Some(Service::Coordinator(coordinator)) = &options.service else {
            return Ok(None);
        };
        let baselines = BaselineSource::new(coordinator, kind_of_run(options, title), selection);
        let summary = RunSummary {
            kind: baselines.kind.clone(),
            label: label(selection),
            selected: selection.len() as u64,
            start_seconds: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            ..RunSummary::default()
        };
        let progress = Arc::new(Mutex::new(Progress {
            began: Instant::now(),
            summary,
            failures: Vec::new(),
            url: None,
            has_called: false,
        }));
        let folder = (selection.tests().next()).map(|test| test.suite().source_root.clone());
        let folder = folder.unwrap_or_default();
        let (coordinator, origin) = (coordinator.clone(), folder.clone());
        let (shared, (ending, end)) = (progress.clone(), watch::channel(None));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = thread::Builder::new().spawn(move || {
            add_origin(&shared, &origin);
            runtime.block_on(report(&coordinator, &shared, end))
        })?;
        Ok(Some(RunReporter {
            baselines,
            folder,
            progress,
            forecast: Forecast::new(0, 0.0),
            cached_seconds: HashMap::new(),
            flaky: HashSet::new(),
            ending,
            thread,
        }))
    }

    /// What the coordinator has of the failed tests. The error says why there is none.
    pub fn baseline(&self, tests: &[&TestRecord]) -> Result<Baseline, String> {
        match self.receipt() {
            Some(_) => self.baselines.fetch(&self.folder, tests),
            None => Err("the coordinator did not answer, or remembers no runs".to_owned()),
        }
    }

    /// The run's address on the dashboard.
    pub fn url(&self) -> Option<String> {
        self.receipt().filter(|it| !it.is_empty())
    }

    /// A very short run may have to wait a moment for it.
    fn receipt(&self) -> Option<String> {
        let began = Instant::now();
        while !self.progress.lock().has_called && began.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(2));
        }
        self.progress.lock().url.clone()
    }

    pub fn hear(&mut self, event: &Event) {
        match *event {
            Event::Started {
                selected,
                expected_seconds,
                ..
            } => {
                self.forecast = Forecast::new(selected, expected_seconds);
            }
            Event::Decided {
                record,
                expected_seconds,
            } => {
                self.forecast.complete(expected_seconds);
                let mut progress = self.progress.lock();
                count(&mut progress.summary, record);
                if record.code.is_failure && progress.failures.len() < LIVE_FAILURES {
                    progress
                        .failures
                        .push(verdict(record, &self.cached_seconds));
                }
            }
            Event::Cached { record, seconds } => {
                self.cached_seconds.insert(record.full_name(), seconds);
                self.progress.lock().summary.saved_seconds += seconds;
            }
            Event::Flaky(record) => drop(self.flaky.insert(record.full_name())),
            Event::Running(_) => {
                let left = self.forecast.time_left().map(|it| it.as_secs_f64());
                self.progress.lock().summary.seconds_left = left;
            }
            _ => {}
        }
    }

    /// `html` is called only if the coordinator may have a dashboard.
    pub fn finish(self, finished: &Finished, html: impl FnOnce() -> Vec<u8>) -> PendingReport {
        let records = &finished.records[..finished.selected];
        let mut progress = self.progress.lock();
        let summary = &mut progress.summary;
        (summary.decided, summary.passed, summary.failed) = (0, 0, 0);
        summary.cached = 0;
        // A GoogleTest shard has given way to its cases by now.
        summary.selected = records.len() as u64;
        let was_reached = |it: &&TestRecord| it.code != Code::SKIPPED;
        (records.iter().filter(was_reached)).for_each(|it| count(summary, it));
        summary.set_state(match finished.ending {
            Ending::Complete => RunState::Complete,
            _ => RunState::Stopped,
        });
        let is_shown = progress.url.as_deref() != Some("") && !self.thread.is_finished();
        drop(progress);

        let page = is_shown
            .then(|| zstd::bulk::compress(&html(), 0).ok())
            .flatten();
        let page = page.unwrap_or_default();
        let verdicts = records.chunks(VERDICTS_PER_MESSAGE).map(|chunk| RunUpdate {
            verdicts: chunk
                .iter()
                .map(|it| final_verdict(it, &self.cached_seconds, &self.flaky))
                .collect(),
            ..RunUpdate::default()
        });
        let pieces = page.chunks(REPORT_PIECE_BYTES).map(|piece| RunUpdate {
            report: piece.to_vec(),
            ..RunUpdate::default()
        });
        self.ending.send_replace(Some(End {
            updates: verdicts.chain(pieces).collect(),
            patience: match finished.ending {
                Ending::Interrupted => PATIENCE_WHEN_STOPPED,
                _ => PATIENCE,
            },
        }));
        PendingReport(self)
    }
}

/// A run's results, on their way to the coordinator.
pub struct PendingReport(RunReporter);

impl PendingReport {
    /// Returns the run's address on the dashboard, or else a warning.
    pub fn wait(self) -> Result<Option<String>, String> {
        match self.0.thread.join() {
            Ok(Ok(())) => Ok(self
                .0
                .progress
                .lock()
                .url
                .take()
                .filter(|it| !it.is_empty())),
            // One that never answered remembers no runs, or the run has said what is wrong with it.
            Ok(Err(status)) if self.0.progress.lock().url.is_some() => Err(format!(
                "the coordinator has no record of this run: {}",
                describe(&status)
            )),
            _ => Ok(None),
        }
    }
}

/// Calls again until the run has ended, and then once more.
async fn report(
    coordinator: &Target,
    progress: &Mutex<Progress>,
    mut end: watch::Receiver<Option<End>>,
) -> Result<(), Status> {
    let key: [u8; 32] = (ring::rand::generate(&ring::rand::SystemRandom::new()))
        .map_err(|_| Status::internal("the system gave no random bytes"))?
        .expose();
    let mut watcher = end.clone();
    let too_late = async {
        // Without an ending, the reporter was dropped, and the run never began.
        let end = watcher.wait_for(Option::is_some).await.ok();
        let patience = end.and_then(|it| Some(it.as_ref()?.patience));
        sleep(patience.unwrap_or_default()).await;
    };
    let calls = async {
        loop {
            let is_last = end.borrow().is_some();
            let called = call(coordinator, &key, progress, &mut end).await;
            progress.lock().has_called = true;
            match called {
                Err(status) if is_transient(&status) && !is_last => {
                    timeout(RETRY_AFTER, end.changed()).await.ok();
                }
                ended => return ended,
            }
        }
    };
    tokio::select! {
        ended = calls => ended,
        () = too_late => Err(Status::deadline_exceeded("it did not answer in time")),
    }
}

async fn call(
    coordinator: &Target,
    key: &[u8],
    progress: &Mutex<Progress>,
    end: &mut watch::Receiver<Option<End>>,
) -> Result<(), Status> {
    let (sender, mut outgoing) = mpsc::channel(2);
    let send = async move {
        let mut failures_sent = 0;
        loop {
            let last = end
                .borrow_and_update()
                .as_ref()
                .map(|it| it.updates.clone());
            let update = progress.lock().update(key, &mut failures_sent);
            let is_last = last.is_some();
            for update in [update].into_iter().chain(last.into_iter().flatten()) {
                sender.send(update).await.ok();
            }
            if is_last {
                break;
            }
            timeout(UPDATE_EVERY, end.changed()).await.ok();
        }
        drop(sender);
        std::future::pending().await
    };
    let receive = async {
        let updates = stream::poll_fn(move |context| outgoing.poll_recv(context));
        let mut client = RunsClient::new(coordinator.connect().await?);
        let mut receipts = client.report(updates).await?.into_inner();
        while let Some(receipt) = receipts.message().await? {
            let mut progress = progress.lock();
            (progress.url, progress.has_called) = (Some(receipt.url), true);
        }
        Ok(())
    };
    tokio::select! {
        biased;
        ended = receive => ended,
        never = send => never,
    }
}

impl Progress {
    fn update(&mut self, key: &[u8], failures_sent: &mut usize) -> RunUpdate {
        self.summary.elapsed_seconds = self.began.elapsed().as_secs_f64();
        let first_new = std::mem::replace(failures_sent, self.failures.len());
        RunUpdate {
            key: key.to_vec(),
            summary: Some(self.summary.clone()),
            failures: self.failures[first_new..].to_vec(),
            ..RunUpdate::default()
        }
    }
}

/// GitHub's variables come first, since its checkout of a pull request is on no branch.
fn add_origin(progress: &Mutex<Progress>, folder: &Path) {
    let first = |names: &[&str]| {
        let mut values = names.iter().filter_map(|name| env::var(name).ok());
        values.find(|it| !it.is_empty())
    };
    let branch = first(&["GITHUB_HEAD_REF", "GITHUB_REF_NAME"]).or_else(|| git::branch(folder));
    let (user, commit) = (
        first(&["GITHUB_ACTOR", "USER", "USERNAME"]),
        git::head_commit(folder),
    );
    let pull_request = first(&["GITHUB_REF"]).and_then(|it| {
        it.strip_prefix("refs/pull/")?
            .split('/')
            .next()?
            .parse()
            .ok()
    });
    let has_edits = git::has_edits(folder);
    let summary = &mut progress.lock().summary;
    summary.has_edits = has_edits;
    [summary.user, summary.branch, summary.commit] =
        [user, branch, commit].map(|it| shortened(&it.unwrap_or_default(), 200));
    summary.pull_request = pull_request.unwrap_or(0);
}

fn count(summary: &mut RunSummary, record: &TestRecord) {
    summary.decided += 1;
    match record.code.verdict() {
        Verdict::Passed => summary.passed += 1,
        Verdict::Failed => summary.failed += 1,
        Verdict::Skipped => return,
    }
    summary.cached += u64::from(record.cached);
}

fn verdict(record: &TestRecord, cached_seconds: &HashMap<String, f64>) -> TestVerdict {
    let name = record.full_name();
    let seconds = cached_seconds.get(&name).copied().or(record.elapsed);
    let signature = (record.code.is_failure).then(|| signature(&record.output));
    let cause = || Diagnosis::of(&record.output).headline();
    TestVerdict {
        signature: signature.unwrap_or_default(),
        is_flaky: false,
        log: String::new(),
        name: shortened(&name, 2000),
        code: shortened(&record.code.name, 100),
        is_failure: record.code.is_failure,
        milliseconds: (seconds.unwrap_or(0.0) * 1000.0) as u32,
        is_cached: record.cached,
        cause: shortened(&record.code.is_failure.then(cause).unwrap_or_default(), 300),
    }
}

fn final_verdict(
    record: &TestRecord,
    cached_seconds: &HashMap<String, f64>,
    flaky: &HashSet<String>,
) -> TestVerdict {
    let mut verdict = verdict(record, cached_seconds);
    verdict.is_flaky = flaky.contains(&verdict.name);
    if verdict.is_flaky {
        verdict.log = record.short_log();
    }
    verdict
}

pub(super) fn label(selection: &Selection) -> String {
    let suite = selection.discovery().suites.first();
    let suite = shortened(suite.map_or("", |suite| &suite.name), 160);
    format!("{} of {suite}", counted(selection.len(), "test"))
}

/// Without control characters, which the coordinator refuses.
fn shortened(text: &str, most_bytes: usize) -> String {
    let mut bytes = 0;
    let fits = |it: &char| {
        bytes += it.len_utf8();
        bytes <= most_bytes
    };
    text.chars()
        .filter(|it| !it.is_control())
        .take_while(fits)
        .collect()
}
