//! Counts, in Prometheus's text format.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use floodlit_proto::grpc::fleet::Standing;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::hub::Hub;
use super::storage::Storage;

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Counters {
    pub results: Counter,
    pub given_up: Counter,
    pub workers_lost: Counter,
    pub bytes_received: Counter,
    pub bytes_sent: Counter,
    pub action_hits: Counter,
    pub action_misses: Counter,
}

pub(super) async fn serve(
    incoming: TcpIncoming,
    hub: Arc<Hub>,
    storage: Storage,
) -> Result<(), tonic::transport::Error> {
    let page = move || {
        let content_type = [("content-type", "text/plain; version=0.0.4")];
        std::future::ready((content_type, render(&hub, &storage)))
    };
    let router = axum::Router::new().route("/metrics", axum::routing::get(page));
    let mut server = Server::builder().accept_http1(true);
    server
        .add_routes(Routes::from(router))
        .serve_with_incoming(incoming)
        .await
}

fn render(hub: &Hub, storage: &Storage) -> String {
    let status = hub.update(|state| state.status());
    let (workers, runs, counters) = (&status.workers, &status.runs, &storage.counters);
    let set_aside = workers
        .iter()
        .filter(|it| it.standing() == Standing::SetAside);
    let mut page = String::new();
    let mut add = |kind: &str, name: &str, help: &str, value: u64| {
        let name = format!("floodlit_{name}");
        page += &format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n{name} {value}\n");
    };

    let mut gauge = |name, help, value| add("gauge", name, help, value);
    gauge("workers", "Connected workers", workers.len() as u64);
    gauge(
        "workers_set_aside",
        "Workers that get no tasks",
        set_aside.count() as u64,
    );
    gauge(
        "slots",
        "Slots of all workers",
        workers.iter().map(|it| u64::from(it.slots)).sum(),
    );
    gauge("runs", "Open runs", runs.len() as u64);
    gauge(
        "tasks_queued",
        "Tasks that wait",
        runs.iter().map(|it| it.queued).sum(),
    );
    gauge(
        "tasks_leased",
        "Tasks on workers",
        runs.iter().map(|it| it.leased).sum(),
    );
    gauge(
        "stored_bytes",
        "Size of the stored blobs",
        storage.blobs.bytes(),
    );

    let mut count =
        |name, help, it: &Counter| add("counter", name, help, it.0.load(Ordering::Relaxed));
    count("results_total", "Results from workers", &counters.results);
    count(
        "tasks_given_up_total",
        "Poison or unplaceable tasks",
        &counters.given_up,
    );
    count(
        "workers_lost_total",
        "Workers that left undrained",
        &counters.workers_lost,
    );
    count(
        "blob_received_bytes_total",
        "Uploads, as sent",
        &counters.bytes_received,
    );
    count(
        "blob_sent_bytes_total",
        "Downloads, as sent",
        &counters.bytes_sent,
    );
    count(
        "action_hits_total",
        "Action cache hits",
        &counters.action_hits,
    );
    count(
        "action_misses_total",
        "Action cache misses",
        &counters.action_misses,
    );
    page
}
