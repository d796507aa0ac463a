//! What the dashboard shows, as JSON.

use std::cmp::Reverse;

use floodlit_proto::grpc::fleet::{Standing, WorkerStatus};
use floodlit_proto::{RunState, RunSummary, TestVerdict};
use floodlit_store::{Blobs, StoreError};
use serde_json::{Value, json};

use crate::server::hub::Hub;
use crate::server::runs::RunBook;

const FINISHED_SHOWN: u32 = 100;
const FLAKY_SHOWN: u32 = 20;
const WORKERS_SHOWN: usize = 1000;
/// Of each live run on the first page, and of one run on its own page.
const FAILURES_IN_BRIEF: usize = 5;
const FAILURES_IN_FULL: usize = 200;

pub fn fleet(hub: &Hub, book: &RunBook, blobs: &Blobs) -> Result<Value, StoreError> {
    let mut workers = hub.update(|state| state.status()).workers;
    workers.sort_by(|a, b| (Reverse(a.standing), &a.name).cmp(&(Reverse(b.standing), &b.name)));
    let sum = |field: fn(&WorkerStatus) -> u32| workers.iter().map(field).sum::<u32>();

    let live = book.live.lock();
    let mut runs = Vec::from_iter(live.values());
    runs.sort_by(|a, b| b.summary.start_seconds.total_cmp(&a.summary.start_seconds));
    let brief = runs
        .iter()
        .map(|it| live_view(&it.summary, it.failures.iter().take(FAILURES_IN_BRIEF)));
    let brief: Value = brief.collect();
    let live_ids = Vec::from_iter(live.keys().cloned());
    drop(live);

    let mut finished = book.finished.latest(FINISHED_SHOWN)?;
    finished.retain(|it| !live_ids.contains(&it.id));
    let total = |field: fn(&RunSummary) -> f64| finished.iter().map(field).sum::<f64>();
    let flaky = book.finished.flaky_tests(FLAKY_SHOWN)?.into_iter().map(
        |it| json!({"name": it.name, "flaky_runs": it.flaky_runs, "runs": it.runs, "log": it.log}),
    );
    Ok(json!({
        "flaky": flaky.collect::<Value>(),
        "live": brief,
        "finished": finished.iter().map(summary).collect::<Value>(),
        "workers": workers.iter().take(WORKERS_SHOWN).map(worker).collect::<Value>(),
        "worker_count": workers.len(),
        "slots": sum(|it| it.slots),
        "busy_slots": sum(|it| it.leases.min(it.slots)),
        "cache": {
            "passes": total(|it| it.passed as f64),
            "hits": total(|it| it.cached as f64),
            "saved_seconds": total(|it| it.saved_seconds),
            "stored_bytes": blobs.bytes(),
            "limit_bytes": blobs.limit_bytes(),
        },
    }))
}

pub fn run(book: &RunBook, id: &str) -> Result<Option<Value>, StoreError> {
    if let Some(run) = book.live.lock().get(id) {
        return Ok(Some(live_view(&run.summary, run.failures.iter())));
    }
    let Some(run) = book.finished.summary(id)? else {
        return Ok(None);
    };
    let tests = book.finished.verdicts(id)?.unwrap_or_default().tests;
    let failures = tests.iter().filter(|it| it.is_failure);
    let mut view = summary(&run);
    view["failures"] = failures.take(FAILURES_IN_FULL).map(test).collect();
    Ok(Some(view))
}

pub fn tests(book: &RunBook, id: &str) -> Result<Option<Value>, StoreError> {
    let verdicts = book.finished.verdicts(id)?;
    Ok(verdicts.map(|it| it.tests.iter().map(test).collect()))
}

/// A run is live until its report has arrived, whatever its client last said.
fn live_view<'a>(run: &RunSummary, failures: impl Iterator<Item = &'a TestVerdict>) -> Value {
    let mut view = summary(run);
    view["state"] = "live".into();
    view["failures"] = failures.map(test).collect();
    view
}

fn summary(run: &RunSummary) -> Value {
    json!({
        "id": run.id,
        "state": if run.state() == RunState::Complete { "complete" } else { "stopped" },
        "has_report": run.has_report,
        "label": run.label,
        "user": run.user,
        "commit": run.commit,
        "branch": run.branch,
        "pull_request": Some(run.pull_request).filter(|it| *it > 0),
        "start_seconds": run.start_seconds,
        "elapsed_seconds": run.elapsed_seconds,
        "seconds_left": run.seconds_left,
        "selected": run.selected,
        "decided": run.decided,
        "passed": run.passed,
        "failed": run.failed,
        "cached": run.cached,
    })
}

fn test(test: &TestVerdict) -> Value {
    json!({
        "name": test.name,
        "code": test.code,
        "seconds": f64::from(test.milliseconds) / 1000.0,
        "cached": test.is_cached,
        "cause": test.cause,
    })
}

fn worker(worker: &WorkerStatus) -> Value {
    json!({
        "name": worker.name,
        "state": worker.standing().word(),
        "reason": (worker.standing() == Standing::SetAside).then_some(&worker.reason),
        "slots": worker.slots,
        "busy_slots": worker.leases.min(worker.slots),
        "finished": worker.finished,
        "platform": worker.platform,
    })
}
