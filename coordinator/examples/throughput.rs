//! Measures how many results a second a real coordinator passes on, and its peak memory on Linux.
//!
//!     cargo run --release -p floodlit-coordinator --features server --example throughput [TASKS [watched]]
//!
//! The coordinator is a process of its own. One client queues every task, and then 50 stand-in
//! workers of 20 slots answer each at once, with an outcome of a usual size. With `watched`, the client
//! also reports its progress, and ten readers ask for the dashboard's data as often as its page does.

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use floodlit_coordinator::server::{Options, Server};
use floodlit_proto::grpc::fleet::fleet_client::FleetClient;
use floodlit_proto::grpc::fleet::runs_client::RunsClient;
use floodlit_proto::grpc::fleet::{
    FromWorker, Join, OpenRun, RunUpdate, StatusRequest, Task, TaskResult, ToWorker, Version,
    from_worker, to_worker,
};
use floodlit_proto::grpc::{
    Credentials, SharedSet, SharedSets, Status, Target, Unpacked, open_run, pack,
};
use floodlit_proto::{
    Digest, Input, InputSet, Job, Observation, Outcome, RunSummary, ScriptLine, TestVerdict,
    Verdict, sha256,
};
use futures_util::stream;

static SLOWEST_MICROSECONDS: AtomicU64 = AtomicU64::new(0);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let tasks = match &arguments[..] {
        [serve, state] if serve == "--serve" => return coordinate(state).await,
        [tasks, ..] => tasks.parse()?,
        _ => 300_000,
    };
    let state = tempfile::tempdir()?;
    let mut coordinator = Command::new(env::current_exe()?)
        .arg("--serve")
        .arg(state.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut url = String::new();
    BufReader::new(coordinator.stdout.take().ok_or("no output")?).read_line(&mut url)?;
    let (url, dashboard) = url.trim().split_once(' ').ok_or("no addresses")?;
    let target = Target::new(url, &Credentials::default())?;

    let started = Instant::now();
    let (sender, mut results) = open_run(target.connect().await?, OpenRun::default()).await?;
    let mut observer = FleetClient::new(target.connect().await?);
    let request = StatusRequest {
        version: Some(Version::current()),
    };
    for id in 0..tasks {
        sender.submit(task(id))?;
        let is_checkpoint = (id + 1) % 10_000 == 0 || id + 1 == tasks;
        while is_checkpoint
            && observer.get_status(request.clone()).await?.get_ref().runs[0].queued <= id
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
    println!("queued {tasks} tasks in {:.1?}", started.elapsed());

    let started = Instant::now();
    for number in 0..50 {
        tokio::spawn(work(target.clone(), number));
    }
    if arguments.get(1).is_some_and(|it| it == "watched") {
        tokio::spawn(report_progress(target.clone(), tasks));
        for _ in 0..10 {
            let address = dashboard.to_owned();
            thread::spawn(move || watch(&address));
        }
    }
    let mut received = 0;
    while received < tasks {
        received += results.next().await?.len() as u64;
    }
    println!(
        "{:.0} results a second",
        tasks as f64 / started.elapsed().as_secs_f64()
    );
    if let slowest @ 1.. = SLOWEST_MICROSECONDS.load(Relaxed) {
        println!("the dashboard's slowest answer: {} ms", slowest / 1000);
    }
    if let Ok(status) = fs::read_to_string(format!("/proc/{}/status", coordinator.id())) {
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        println!(
            "coordinator's peak memory: {}",
            peak.unwrap_or_default().trim()
        );
        // Fields 14 and 15, in hundredths of a second.
        let stat = fs::read_to_string(format!("/proc/{}/stat", coordinator.id()))?;
        let ticks: f64 = stat
            .split(' ')
            .skip(13)
            .take(2)
            .flat_map(str::parse::<f64>)
            .sum();
        println!(
            "coordinator's CPU: {:.0} us a task",
            ticks * 1e4 / tasks as f64
        );
    }
    coordinator.wait()?;
    Ok(())
}

/// Until standard input closes.
async fn coordinate(state: &str) -> Result<(), Box<dyn Error>> {
    let mut server = Server::bind(&Options {
        listen: ([127, 0, 0, 1], 0).into(),
        metrics_listen: None,
        state: state.into(),
        state_limit_bytes: 1 << 20,
        tls: None,
        tokens_file: None,
        insecure: false,
        worker_timeout: Duration::from_secs(600),
    })?;
    let dashboard = server.bind_dashboard(([127, 0, 0, 1], 0).into(), |it| it.to_string())?;
    println!("grpc://{} {dashboard}", server.address());
    thread::spawn(|| {
        io::stdin().lines().count();
        std::process::exit(0)
    });
    Ok(server.serve().await?)
}

fn watch(address: &str) -> io::Result<()> {
    loop {
        let (began, mut answer) = (Instant::now(), String::new());
        let mut socket = TcpStream::connect(address)?;
        write!(socket, "GET /api/fleet HTTP/1.0\r\nHost: {address}\r\n\r\n")?;
        socket.read_to_string(&mut answer)?;
        assert!(answer.contains("\"busy_slots\""), "{answer}");
        SLOWEST_MICROSECONDS.fetch_max(began.elapsed().as_micros() as u64, Relaxed);
        thread::sleep(Duration::from_millis(1500));
    }
}

async fn report_progress(target: Target, selected: u64) -> Result<(), Status> {
    let updates = stream::unfold(0, move |decided| async move {
        tokio::time::sleep(Duration::from_secs(decided.min(1))).await;
        let update = RunUpdate {
            key: vec![1; 16],
            summary: Some(RunSummary {
                selected,
                decided,
                ..RunSummary::default()
            }),
            failures: vec![TestVerdict::default(); 20],
            ..RunUpdate::default()
        };
        Some((update, decided + 1))
    });
    let mut client = RunsClient::new(target.connect().await?);
    let mut receipts = client.report(updates).await?.into_inner();
    while receipts.message().await?.is_some() {}
    Ok(())
}

fn task(id: u64) -> Task {
    let file = format!("/home/ci/llvm-project/llvm/test/CodeGen/X86/case-{id}.ll");
    let line = ScriptLine {
        label: "RUN: at line 2".to_owned(),
        command: format!(
            "/home/ci/build/bin/llc -O2 < {file} | /home/ci/build/bin/FileCheck {file}"
        ),
    };
    let variable = |number| {
        (
            format!("VARIABLE_{number}"),
            "/home/ci/build/bin:".repeat(3),
        )
    };
    let job = Job {
        name: format!("LLVM :: CodeGen/X86/case-{id}.ll"),
        lines: vec![line; 2],
        env: (0..20).map(variable).collect(),
        directory: "/home/ci/build/test/CodeGen/X86".to_owned(),
        scratch_base: format!("/home/ci/build/test/CodeGen/X86/Output/case-{id}.ll"),
        test_file: file,
        ..Job::default()
    };
    Task {
        id,
        job: Some(job),
        expected_milliseconds: (id % 1000) as u32,
        input_sets: vec![Digest::of(b"tools"), Digest::of(&id.to_le_bytes())],
        ..Task::default()
    }
}

fn input(path: String) -> Input {
    Input {
        sha256: sha256(path.as_bytes()).to_vec(),
        path,
        ..Input::default()
    }
}

async fn work(target: Target, number: u32) -> Result<(), Status> {
    let (sender, mut queued) = tokio::sync::mpsc::unbounded_channel();
    let send = |kind| sender.send(FromWorker { kind: Some(kind) }).ok();
    send(from_worker::Kind::Join(Join {
        version: Some(Version::current()),
        name: format!("worker-{number}"),
        slots: 20,
        ahead: 320,
        ..Join::default()
    }));
    let packets = pack(stream::poll_fn(move |context| queued.poll_recv(context)));
    let response = FleetClient::new(target.connect().await?)
        .work(packets)
        .await?;
    let mut incoming = Unpacked::<ToWorker>::new(response.into_inner())?;

    let outcome = |observation| Outcome {
        verdict: Verdict::Pass.into(),
        observation: Some(observation),
        ..Outcome::default()
    };
    let inputs = (0..100)
        .map(|it| input(format!("/usr/lib/library-{it}.so")))
        .collect();
    let shared = SharedSet::take_from(&mut outcome(Observation {
        shared: Some(InputSet { inputs }),
        ..Observation::default()
    }));
    let mut sets = SharedSets::default();
    while let Some(messages) = incoming.next().await? {
        for message in messages {
            let Some(to_worker::Kind::Assignment(assignment)) = message.kind else {
                continue;
            };
            let job = assignment
                .task
                .and_then(|task| task.job)
                .unwrap_or_default();
            let own = Some(InputSet {
                inputs: vec![input(job.test_file)],
            });
            let log = job
                .lines
                .into_iter()
                .map(|line| line.command.repeat(3))
                .collect();
            let mut result = TaskResult {
                id: assignment.lease,
                outcome: Some(Outcome {
                    output: log,
                    ..outcome(Observation {
                        own,
                        ..Observation::default()
                    })
                }),
                ..TaskResult::default()
            };
            shared.iter().for_each(|set| sets.attach(&mut result, set));
            send(from_worker::Kind::Result(result));
        }
    }
    Ok(())
}
