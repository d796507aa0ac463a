//! The page of metrics that Prometheus scrapes.

use std::sync::Arc;

use axum::http::StatusCode;
use floodlit_proto::grpc::fleet::Standing;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::hub::Hub;
use super::storage::Storage;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn router(hub: Arc<Hub>, storage: Storage) -> axum::Router {
    let page = move || {
        let mut text = String::new();
        std::future::ready(match encode(&mut text, &current_metrics(&hub, &storage)) {
            Ok(()) => Ok(([("content-type", CONTENT_TYPE)], text)),
            Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        })
    };
    axum::Router::new().route("/metrics", axum::routing::get(page))
}

fn current_metrics(hub: &Hub, storage: &Storage) -> Registry {
    let status = hub.update(|state| state.status());
    let (workers, runs, counters) = (&status.workers, &status.runs, &storage.counters);
    let set_aside = workers
        .iter()
        .filter(|it| it.standing() == Standing::SetAside);
    let set_aside = set_aside.count() as u64;
    let slots = workers.iter().map(|it| u64::from(it.slots)).sum();
    let queued = runs.iter().map(|it| it.queued).sum();
    let leased = runs.iter().map(|it| it.leased).sum();

    let mut registry = Registry::with_prefix("floodlit");
    for (name, help, value) in [
        ("workers", "Connected workers", workers.len() as u64),
        ("workers_set_aside", "Workers that get no tasks", set_aside),
        ("slots", "Slots of all workers", slots),
        ("runs", "Open runs", runs.len() as u64),
        ("tasks_queued", "Tasks that wait", queued),
        ("tasks_leased", "Tasks on workers", leased),
        (
            "stored_bytes",
            "Size of the stored blobs",
            storage.blobs.bytes(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    // The encoder adds `_total` to the name of each counter.
    for (name, help, counter) in [
        ("results", "Results from workers", &counters.results),
        (
            "tasks_given_up",
            "Poison or unplaceable tasks",
            &counters.given_up,
        ),
        (
            "workers_lost",
            "Workers that left undrained",
            &counters.workers_lost,
        ),
        (
            "blob_received_bytes",
            "Uploads, as sent",
            &counters.bytes_received,
        ),
        (
            "blob_sent_bytes",
            "Downloads, as sent",
            &counters.bytes_sent,
        ),
        ("action_hits", "Action cache hits", &counters.action_hits),
        (
            "action_misses",
            "Action cache misses",
            &counters.action_misses,
        ),
    ] {
        registry.register(name, help, counter.clone());
    }
    registry
}
