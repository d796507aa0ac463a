//! Processes of a fleet, and a bare client for it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use floodlit_proto::grpc::fleet::{Disposition, OpenRun, Task, TaskResult};
use floodlit_proto::grpc::{
    Cache, Connection, Credentials, RunResults, RunSender, SharedSet, Source, Target, Token,
    open_run,
};
use floodlit_proto::{
    Attempt, Digest, Input, InputSet, Job, Kind, Message, Shell, Verdict, sha256,
};
use floodlit_store::{Depth, Files};

use crate::support::{FLOODLIT, Project, Ran, TestResult, wait_until};

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Fleet {
    coordinator: Option<Process>,
    flags: Vec<String>,
    pub url: String,
    pub metrics_url: String,
    pub web_url: String,
    pub project: Project,
}

impl Fleet {
    pub fn start(flags: &[&str]) -> Fleet {
        Fleet::start_in(Project::new(), flags)
    }

    pub fn start_in(project: Project, flags: &[&str]) -> Fleet {
        let (url, metrics_url, web_url) = Default::default();
        let mut fleet = Fleet {
            coordinator: None,
            flags: flags.iter().map(|it| it.to_string()).collect(),
            url,
            metrics_url,
            web_url,
            project,
        };
        fleet.listen("127.0.0.1:0");
        fleet
    }

    pub fn signal(&self, name: &str) {
        self.coordinator.as_ref().unwrap().signal(name);
    }

    pub fn kill(&mut self) {
        self.coordinator = None;
    }

    /// Kills the coordinator, and starts another at its address.
    pub fn restart(&mut self) {
        self.kill();
        self.listen(&self.url.replace("grpc://", ""));
    }

    fn listen(&mut self, address: &str) {
        let mut command = self.project.command(FLOODLIT);
        command.args(["coordinator", "--listen", address, "--state", "state"]);
        command
            .args(["--metrics-listen", "127.0.0.1:0", "--log", "debug"])
            .args(["--web-listen", "127.0.0.1:0"])
            .args(&self.flags);
        command.stderr(File::create(self.project.path("coordinator.log")).unwrap());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        self.coordinator = Some(Process(child));
        let mut urls = lines.map(|line| line.unwrap().rsplit(' ').next().unwrap().to_owned());
        let mut next = || {
            urls.next()
                .unwrap_or_else(|| panic!("{}", self.project.read("coordinator.log")))
        };
        (self.url, self.metrics_url, self.web_url) = (next(), next(), next());
    }

    pub fn worker_command(&self, name: &str) -> Command {
        let mut command = self.project.command(FLOODLIT);
        command.args(worker_words(&self.url, name));
        command
    }

    pub fn worker(&self, name: &str) -> Process {
        self.join(name, &mut self.worker_command(name))
    }

    /// Starts a worker, and waits until it has joined.
    pub fn join(&self, name: &str, command: &mut Command) -> Process {
        let log = format!("{name}.log");
        command.stderr(File::create(self.project.path(&log)).unwrap());
        let mut worker = Process(command.spawn().unwrap());
        wait_until("the worker joins", || {
            assert_eq!(
                worker.0.try_wait().unwrap(),
                None,
                "{}",
                self.project.read(&log)
            );
            self.project.read(&log).contains("joined")
        });
        worker
    }

    /// Waits until a test on this worker has made `/tmp/started`, and returns its root.
    pub fn wait_for_start(&self, worker: &str) -> PathBuf {
        self.wait_for_file(worker, Path::new("/tmp/started"))
    }

    pub fn wait_for_file(&self, worker: &str, path: &Path) -> PathBuf {
        let find = || {
            let runs = fs::read_dir(self.project.path(worker).join("floodlit-runs")).unwrap();
            let mut roots = runs.map(|run| run.unwrap().path().join("root"));
            roots.find(|root| root.join(path.strip_prefix("/").unwrap()).exists())
        };
        wait_until("a test starts", || find().is_some());
        find().unwrap()
    }

    /// Runs the project's suite on the fleet.
    pub fn run(&self, flags: &[&str]) -> Ran {
        let ours = ["--coordinator", &self.url, "--remote-log=debug", "-j1"];
        self.project.run(&[&ours, flags].concat())
    }

    pub fn has_blob(&self, content: &[u8]) -> bool {
        blob_file(&self.project.path("state"), content).exists()
    }

    pub fn status(&self, flags: &[&str]) -> Ran {
        Ran::of(
            self.project
                .command(FLOODLIT)
                .args(["status", "--coordinator", &self.url])
                .args(flags),
        )
    }

    /// An empty token is none.
    pub async fn connect(&self, token: &str) -> Connection {
        let credentials = Credentials {
            token: Token::new(token),
            ..Credentials::default()
        };
        Target::new(&self.url, &credentials)
            .unwrap()
            .connect()
            .await
            .unwrap()
    }

    pub async fn cache(&self, token: &str) -> Cache {
        Cache::new(self.connect(token).await, "", Duration::ZERO)
            .await
            .unwrap()
    }

    pub async fn client(&self) -> Client {
        self.client_with("", OpenRun::default()).await
    }

    pub async fn client_with(&self, token: &str, open: OpenRun) -> Client {
        let (sender, results) = open_run(self.connect(token).await, open).await.unwrap();
        let cache = self.cache(token).await;
        let tools = upload_tools(&cache).await;
        Client {
            sender,
            results,
            cache,
            tools,
        }
    }
}

pub fn worker_words<'a>(url: &'a str, name: &'a str) -> [&'a str; 8] {
    [
        "worker",
        "--coordinator",
        url,
        "--work-dir",
        name,
        "--name",
        name,
        "-j1",
    ]
}

pub fn was_remote(test: &TestResult) -> bool {
    test.used("remote")
}

pub struct Client {
    pub sender: RunSender,
    pub results: RunResults,
    pub cache: Cache,
    tools: Digest,
}

impl Client {
    /// A script for sh, which has cat, ls and sleep.
    pub fn task(&self, id: u64, script: &str) -> Task {
        let job = Job {
            name: format!("demo :: {id}"),
            shell: Shell::None.into(),
            argv: ["/bin/sh", "-c", script].map(str::to_owned).into(),
            env: [("PATH".to_owned(), "/bin".to_owned())].into(),
            directory: "/suite".to_owned(),
            ..Job::default()
        };
        Task {
            id,
            job: Some(job),
            attempt: Some(Attempt::default()),
            input_sets: vec![self.tools.clone()],
            ..Task::default()
        }
    }

    pub async fn task_with(&self, script: &str, inputs: Vec<Input>) -> Task {
        let mut task = self.task(0, script);
        task.input_sets
            .push(upload(&self.cache, &InputSet { inputs }.encode_to_vec()).await);
        task
    }

    pub fn submit(&self, id: u64, script: &str) {
        self.sender.submit(self.task(id, script)).unwrap();
    }

    /// Each id must come once.
    pub async fn collect(
        &mut self,
        count: usize,
    ) -> BTreeMap<u64, (TaskResult, Option<SharedSet>)> {
        let mut all = BTreeMap::new();
        while all.len() < count {
            let next = tokio::time::timeout(Duration::from_secs(120), self.results.next());
            for result in next.await.unwrap().unwrap() {
                assert!(all.insert(result.0.id, result).is_none());
            }
        }
        all
    }

    pub async fn result(&mut self) -> TaskResult {
        self.collect(1).await.pop_first().unwrap().1.0
    }

    pub async fn run(&mut self, task: Task) -> TaskResult {
        self.sender.submit(task).unwrap();
        self.result().await
    }

    pub async fn sh(&mut self, script: &str) -> TaskResult {
        self.run(self.task(0, script)).await
    }
}

#[track_caller]
pub fn output(result: &TaskResult, verdict: Verdict) -> &str {
    assert_eq!(result.disposition(), Disposition::Ran, "{result:?}");
    let outcome = result.outcome.as_ref().unwrap();
    assert_eq!(outcome.verdict(), verdict, "{result:?}");
    &outcome.output
}

pub fn file(path: &str, content: &[u8]) -> Input {
    Input {
        path: path.to_owned(),
        kind: Kind::File.into(),
        mode: 0o644,
        size: content.len() as u64,
        sha256: sha256(content).to_vec(),
        ..Input::default()
    }
}

pub async fn upload(cache: &Cache, content: &[u8]) -> Digest {
    let blob = (Digest::of(content), Source::Bytes(content.into()));
    cache.upload_missing(vec![blob]).await.unwrap();
    Digest::of(content)
}

/// Flips a bit of a blob in a coordinator's or a worker's folder.
pub fn damage(folder: &Path, content: &[u8]) {
    let mut damaged = content.to_vec();
    damaged[0] ^= 1;
    fs::write(blob_file(folder, content), damaged).unwrap();
}

fn blob_file(folder: &Path, content: &[u8]) -> PathBuf {
    let hash = Digest::of(content).hash;
    folder.join("blobs/v1").join(&hash[..2]).join(&hash)
}

async fn upload_tools(cache: &Cache) -> Digest {
    let tools = ["/bin/sh", "/bin/cat", "/bin/ls", "/bin/sleep"];
    let libraries = Ran::of(Command::new("ldd").args(tools)).stdout;
    let libraries = libraries
        .split_whitespace()
        .filter(|it| it.starts_with('/') && !it.ends_with(':'));
    let (files, mut inputs) = (Files::default(), BTreeMap::new());
    for path in tools.into_iter().chain(libraries) {
        files
            .collect_facts(Path::new(path), Depth::Read, &mut inputs)
            .unwrap();
    }
    let inputs: Vec<_> = inputs.into_values().map(Input::from).collect();
    let blobs = inputs.iter().filter(|it| it.kind() == Kind::File);
    let blobs = blobs.map(|it| {
        (
            Digest::from_hash(&it.sha256, it.size),
            Source::File(it.path.clone().into()),
        )
    });
    cache.upload_missing(blobs.collect()).await.unwrap();
    upload(cache, &InputSet { inputs }.encode_to_vec()).await
}
