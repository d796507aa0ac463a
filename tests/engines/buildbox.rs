//! A BuildBox on loopback, whose actions a test can count and hold up.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::{Project, Ran, required_program, wait_until};

/// Stands before BuildBox's runner. It logs each action, and waits while `hold` has its number or
/// a lower one.
const RUNNER: &str = r#"
here=$(dirname "$0")
for word; do case $word in --action=*) action=${word#*=} ;; esac; done
if [ -n "$action" ]; then
  cksum <"$action" >>"$here/actions"
  number=$(wc -l <"$here/actions")
  while first=$(cat "$here/hold" 2>/dev/null) && [ "$number" -ge "$first" ]; do
    kill -0 $PPID || exit 1
    sleep 0.05
  done
fi
exec buildbox-run "$@""#;

pub struct BuildBox {
    folder: Project,
    address: SocketAddr,
    flags: Vec<String>,
    process: Option<Child>,
}

impl BuildBox {
    /// It runs one action at a time, in a sandbox that has nothing of this machine.
    pub fn engine() -> BuildBox {
        BuildBox::engine_with(&[])
    }

    pub fn engine_with(more: &[&str]) -> BuildBox {
        let folder = Project::new();
        let runner = folder.script("runner", RUNNER);
        let runner = format!("--buildbox-run={}", runner.display());
        // FUSE would leave mounts behind when the engine is killed.
        let staging = "--runner-arg=--staging-mode=copy-or-link";
        BuildBox::in_folder(folder, &[&[&runner, staging, "--jobs=1"], more].concat())
    }

    pub fn cache() -> BuildBox {
        BuildBox::in_folder(Project::new(), &[])
    }

    fn in_folder(folder: Project, flags: &[&str]) -> BuildBox {
        let mut service = BuildBox {
            folder,
            address: unused_address(),
            flags: flags.iter().map(|it| it.to_string()).collect(),
            process: None,
        };
        service.start();
        service
    }

    pub fn start(&mut self) {
        let programs = required_program("FLOODLIT_TEST_BUILDBOX");
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(programs.join("buildbox-casd"));
        command.env("PATH", path).env("TMPDIR", self.folder.root());
        command.arg(format!("--bind={}", self.address));
        command.args(&self.flags).arg(self.folder.path("store"));
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let process = self.process.insert(command.spawn().unwrap());
        wait_until("BuildBox listens", || {
            assert_eq!(process.try_wait().unwrap(), None);
            TcpStream::connect(self.address).is_ok()
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn url(&self) -> String {
        url_of(self.address)
    }

    /// A checksum of each action that it has started.
    pub fn actions(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.path("actions")).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }

    /// Counts from 1.
    pub fn hold_from(&self, action: usize) {
        self.folder.write("hold", action.to_string());
    }

    pub fn release(&self) {
        fs::remove_file(self.folder.path("hold")).unwrap();
    }

    pub fn empty_store(&self) {
        let blobs = files_in(&self.folder.path("store/cas/objects"));
        assert!(!blobs.is_empty());
        blobs.iter().for_each(|it| fs::remove_file(it).unwrap());
    }
}

impl Drop for BuildBox {
    fn drop(&mut self) {
        self.kill();
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let below = |path: PathBuf| match path.is_dir() {
        true => files_in(&path),
        false => vec![path],
    };
    paths.flat_map(below).collect()
}

pub fn unused_address() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

pub fn url_of(address: SocketAddr) -> String {
    format!("grpc://{address}")
}

/// Tests that each compare two files of their own.
pub fn suite_of(count: usize) -> Project {
    let project = Project::new();
    for number in 0..count {
        for copy in ["a", "b"] {
            project.write(&format!("suite/Inputs/{number}{copy}"), number.to_string());
        }
        let command = format!("cmp %S/Inputs/{number}a %S/Inputs/{number}b");
        project.test(&number.to_string(), &[&command]);
    }
    project
}

/// The tests whose deciding attempt ran on the engine, sorted.
pub fn ran_there(ran: &Ran) -> Vec<&str> {
    let tests = ran.tests.iter();
    let there = tests.filter(|(_, test)| test.used("remote"));
    there.map(|(name, _)| &**name).collect()
}
