//! `floodlit status`: a coordinator's workers and runs.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use floodlit_proto::grpc::fleet::fleet_client::FleetClient;
use floodlit_proto::grpc::fleet::{FleetStatus, StatusRequest, Version};
use floodlit_proto::grpc::{Status, Target, is_transient};
use serde_json::{Value, json};

use super::service;
use crate::failure::{Failure, print};
use crate::flags::{CredentialFlags, trust_configured_authority};

#[derive(clap::Args)]
pub struct Args {
    /// grpc://HOST:PORT, or grpcs://HOST:PORT for TLS [default: `fleet.coordinator` in floodlit.toml]
    #[arg(long, value_name = "URL")]
    coordinator: Option<String>,
    #[command(flatten)]
    credentials: CredentialFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    fn target(&self) -> Result<Target, Failure> {
        let mut credentials = self.credentials.load()?;
        if let Some(url) = &self.coordinator {
            return Target::new(url, &credentials).map_err(Failure::usage);
        }
        let config = floodlit_config::find(Path::new(".")).map_err(Failure::usage)?;
        let config = config.unwrap_or_default();
        let url = config.fleet.coordinator.as_ref().ok_or_else(|| {
            Failure::usage(
                "no coordinator is named; give --coordinator, or set `coordinator` under [fleet] \
                 in floodlit.toml",
            )
        })?;
        trust_configured_authority(&mut credentials, &config, url);
        Target::new(url, &credentials).map_err(Failure::usage)
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let target = args.target()?;
    let status = service::block_on(async {
        ask(&target).await.map_err(|status| {
            let text = format!(
                "cannot get the status of {target}: {}",
                target.describe_first_failure(&status)
            );
            match is_transient(&status) {
                true => Failure::unfinished(text),
                false => Failure::usage(text),
            }
        })
    })?;
    print(&match args.json {
        true => format!("{:#}\n", to_json(&status)),
        false => render(&status),
    })?;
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

fn to_json(status: &FleetStatus) -> Value {
    let workers = status.workers.iter().map(|worker| {
        json!({
            "name": worker.name,
            "state": worker.standing().word(),
            "reason": Some(&worker.reason).filter(|it| !it.is_empty()),
            "slots": worker.slots,
            "leased": worker.leases,
            "finished": worker.finished,
            "platform": worker.platform,
        })
    });
    let runs = status.runs.iter().map(|run| {
        json!({
            "run": run.run,
            "label": run.label,
            "queued": run.queued,
            "leased": run.leased,
            "finished": run.finished,
        })
    });
    json!({
        "release": status.version.as_ref().map(|it| &it.release),
        "stored_bytes": status.stored_bytes,
        "stored_bytes_limit": status.stored_bytes_limit,
        "workers": workers.collect::<Value>(),
        "runs": runs.collect::<Value>(),
    })
}

fn render(status: &FleetStatus) -> String {
    let workers = status.workers.iter().map(|worker| {
        let standing = [worker.standing().word(), &worker.reason].join(": ");
        let platform = worker
            .platform
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        [
            worker.name.clone(),
            standing.trim_end_matches([':', ' ']).to_owned(),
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
