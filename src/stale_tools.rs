//! The warning that the tools are older than their sources.
//!
//! A thread lists the checkout's code while Python reads the configs. Nothing waits for it: the
//! warning goes by the files that it has seen so far.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::SystemTime;

use floodlit_client::Selection;
use floodlit_client::changed::stale_tools_warning;
use floodlit_config::Config;
use floodlit_lit_compat::python_text::real_path;
use floodlit_proto::text;

use crate::failure::say;
use crate::finding::{Build, shown};
use crate::{sources, tools};

/// No tool is built from what these hold, and they are most of llvm-project's files.
const WITHOUT_CODE: [&str; 5] = ["test", "tests", "unittests", "docs", "Inputs"];
const MOST_PATHS: usize = 200_000;

#[derive(Default)]
pub struct StaleTools {
    checkout: Option<PathBuf>,
    scan: Arc<Scan>,
    baseline: OnceLock<Baseline>,
}

#[derive(Default)]
struct Scan {
    code: Mutex<Vec<(SystemTime, PathBuf)>>,
    is_over: AtomicBool,
}

/// What the code is compared with.
struct Baseline {
    newest_tool: PathBuf,
    built: SystemTime,
    suite_roots: Vec<PathBuf>,
    configs: Vec<Config>,
}

impl StaleTools {
    /// Only the first call with a checkout counts.
    pub fn start(&mut self, checkout: Option<PathBuf>) {
        let Some(checkout) = checkout.filter(|_| self.checkout.is_none()) else {
            return;
        };
        self.checkout = Some(checkout.clone());
        let scan = Arc::clone(&self.scan);
        // Without the thread, there is no warning.
        let _ = thread::Builder::new().spawn(move || scan.list_code(&checkout));
    }

    pub fn compare_with(&self, selection: &Selection, build: Option<&Build>) {
        let Some(checkout) = &self.checkout else {
            return;
        };
        match Baseline::of(selection, checkout, build) {
            Some(baseline) => _ = self.baseline.set(baseline),
            None => self.scan.is_over.store(true, Relaxed),
        }
    }

    /// Says it once at most. A later call knows more of a large checkout.
    pub fn warn(&self) {
        let (Some(baseline), Ok(mut code)) = (self.baseline.get(), self.scan.code.lock()) else {
            return;
        };
        let newer = code.drain(..).filter(|(time, _)| *time > baseline.built);
        let newer = newer.filter(|(_, file)| baseline.may_be_built_in(file));
        let newer = newer.map(|(_, file)| shown(&file)).collect();
        let tool = shown(&baseline.newest_tool);
        if let Some(warning) = stale_tools_warning(tool.as_ref(), &newer)
            && !self.scan.is_over.swap(true, Relaxed)
        {
            say("warning", warning);
        }
    }
}

impl Scan {
    fn list_code(&self, checkout: &Path) {
        let is_wanted = |it: &ignore::DirEntry| match sources::is_folder(it) {
            true => {
                !WITHOUT_CODE.iter().any(|name| it.file_name() == *name)
                    && !it.path().join("lit.cfg.py").exists()
            }
            false => sources::is_code(it.path()),
        };
        let entries = sources::walk(checkout, is_wanted).take(MOST_PATHS);
        let entries = entries.take_while(|_| !self.is_over.load(Relaxed));
        for entry in entries.filter(|it| !sources::is_folder(it)) {
            if let (Some(time), Ok(mut code)) = (modified(entry.path()), self.code.lock()) {
                code.push((time, entry.into_path()));
            }
        }
    }
}

impl Baseline {
    /// `None` if no tool seems to be built from the checkout.
    fn of(selection: &Selection, checkout: &Path, build: Option<&Build>) -> Option<Baseline> {
        let configs: Vec<Config> = selection
            .rules()
            .iter()
            .map(|it| it.config.clone())
            .collect();
        let is_listed = |tool: &Path| {
            let lists = |config: &Config| {
                (config.changed.tools.iter()).any(|it| tool.starts_with(config.root.join(it)))
            };
            configs.iter().any(lists)
        };
        let is_built = |tool: &Path| {
            let real = real_path(tool);
            is_listed(tool)
                || build.is_some_and(|it| real.starts_with(&it.tree.folder) && real.is_file())
                || real.starts_with(checkout) && sources::is_binary(tool) && !is_installed(&real)
        };
        let tools = tools::files(selection, build).into_iter();
        let mut tools: Vec<_> = tools.filter_map(|it| Some((modified(&it)?, it))).collect();
        tools.sort();
        let (built, newest_tool) = tools.into_iter().rfind(|(_, it)| is_built(it))?;
        let suites = selection.discovery().suites.iter();
        Some(Baseline {
            newest_tool,
            built,
            suite_roots: suites.map(|it| it.source_root.clone()).collect(),
            configs,
        })
    }

    fn may_be_built_in(&self, file: &Path) -> bool {
        let ignores = |config: &Config| {
            let path = file
                .strip_prefix(real_path(&config.root))
                .map(text::from_os);
            path.is_ok_and(|it| (config.changed.ignore).matches(&it.replace('\\', "/")))
        };
        !self.suite_roots.iter().any(|it| file.starts_with(it)) && !self.configs.iter().any(ignores)
    }
}

/// As the programs of a Python environment in the checkout are.
fn is_installed(tool: &Path) -> bool {
    tool.ancestors().any(|it| it.join("pyvenv.cfg").exists())
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|it| it.modified()).ok()
}
