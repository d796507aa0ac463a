//! `floodlit status`: a coordinator's workers and runs.

use std::process::ExitCode;
use std::time::Duration;

use floodlit_proto::grpc::fleet::fleet_client::FleetClient;
use floodlit_proto::grpc::fleet::{FleetStatus, Standing, StatusRequest, Version};
use floodlit_proto::grpc::{Status, Target, describe, is_transient};

use super::service::{self, CoordinatorArgs};
use crate::failure::{Failure, print};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    coordinator: CoordinatorArgs,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let target = args.coordinator.target()?;
    let status = service::block_on(async {
        ask(&target).await.map_err(|status| {
            let text = format!("cannot get the status of {target}: {}", describe(&status));
            match is_transient(&status) {
                true => Failure::unfinished(text),
                false => Failure::usage(text),
            }
        })
    })?;
    print(&render(&status))?;
    Ok(ExitCode::SUCCESS)
}

async fn ask(target: &Target) -> Result<FleetStatus, Status> {
    let mut client = FleetClient::new(target.connect().await?);
    let call = client.get_status(StatusRequest {
        version: Some(Version::current()),
    });
    let answer = tokio::time::timeout(Duration::from_secs(15), call).await;
    Ok(answer
        .map_err(|_| Status::deadline_exceeded("no answer in 15 s"))??
        .into_inner())
}

fn render(status: &FleetStatus) -> String {
    let workers = status.workers.iter().map(|worker| {
        let standing = match worker.standing() {
            Standing::Active => "active",
            Standing::Draining => "draining",
            Standing::SetAside => "set aside",
        };
        let platform = worker
            .platform
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        [
            worker.name.clone(),
            standing.to_owned(),
            worker.slots.to_string(),
            worker.leases.to_string(),
            worker.finished.to_string(),
            platform.collect::<Vec<_>>().join(" "),
        ]
    });
    let runs = status.runs.iter().map(|run| {
        let [id, queued, leased, finished] =
            [run.run, run.queued, run.leased, run.finished].map(|it| it.to_string());
        [id, queued, leased, finished, run.label.clone()]
    });
    format!(
        "floodlit {}, with {} of {} MiB of blobs\n\n{}\n{}",
        status.version.clone().unwrap_or_default().release,
        status.stored_bytes >> 20,
        status.stored_bytes_limit >> 20,
        table(
            ["WORKER", "STATE", "SLOTS", "LEASED", "FINISHED", "PLATFORM"],
            workers,
            "No workers."
        ),
        table(
            ["RUN", "QUEUED", "LEASED", "FINISHED", "LABEL"],
            runs,
            "No runs."
        ),
    )
}

fn table<const N: usize>(
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return format!("{if_empty}\n");
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
