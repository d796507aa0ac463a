//! The command that builds the tools.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{env, fmt, fs, thread};

use floodlit_client::Selection;
use floodlit_lit_compat::python_text::real_path;
use floodlit_proto::text;

use super::process;
use crate::Failure;
use crate::finding::{BuildTree, shown};
use crate::flags::Flags;

const LOOK_EVERY: Duration = Duration::from_millis(5);

/// LLVM's projects each have a target that builds what their tests need, and runs none.
const TOOLS_TARGET_ENDING: &str = "-test-depends";

#[derive(PartialEq)]
pub enum BuildCommand {
    Shell {
        line: String,
        folder: PathBuf,
    },
    Cmake {
        program: PathBuf,
        words: Vec<String>,
    },
}

#[derive(PartialEq)]
pub enum Built {
    Fully,
    Cancelled,
}

impl BuildCommand {
    /// It reads `floodlit.toml` again, since the save may have been of that.
    pub fn of(flags: &Flags, loaded: Option<&Selection>) -> Result<Option<BuildCommand>, Failure> {
        let of_config = flags.found.config.as_ref().map(|it| &it.root);
        let of_suite = loaded.and_then(|it| Some(&it.discovery().suites.first()?.source_root));
        let start = of_config.or(of_suite).map_or(Path::new("."), |it| it);
        let config = floodlit_config::find(start).map_err(Failure::usage)?;
        if let Some((line, folder)) = config.and_then(|it| Some((it.run.build?, it.root))) {
            return Ok((!line.trim().is_empty()).then_some(BuildCommand::Shell { line, folder }));
        }
        let tree = flags.found.build.as_ref().map(|it| &it.tree);
        let tree = tree.filter(|it| BuildTree::is_cmake(&it.folder));
        Ok(tree.map(|it| BuildCommand::cmake(it, loaded, flags.execution.workers())))
    }

    fn cmake(tree: &BuildTree, loaded: Option<&Selection>, workers: usize) -> BuildCommand {
        let mut words = vec!["--build".to_owned(), text::from_os(&tree.folder)];
        for target in loaded.map(|it| tools_targets(tree, it)).unwrap_or_default() {
            words.extend(["--target".to_owned(), target]);
        }
        // Unlike Ninja, make runs one job unless it is told otherwise.
        let uses_make =
            (tree.cmake_value("CMAKE_GENERATOR")).is_some_and(|it| it.contains("Makefiles"));
        if uses_make && env::var_os("CMAKE_BUILD_PARALLEL_LEVEL").is_none() {
            words.extend(["--parallel".to_owned(), workers.to_string()]);
        }
        let program = tree
            .cmake_value("CMAKE_COMMAND")
            .map(|it| text::to_path(&it));
        let program = program.filter(|it| it.is_file()).unwrap_or("cmake".into());
        BuildCommand::Cmake { program, words }
    }

    /// Its output is ours. It is ended soon after `stop` is set.
    pub fn run(&self, stop: &AtomicBool) -> Result<Built, Failure> {
        let mut command = match self {
            BuildCommand::Shell { line, folder } => process::shell(line, folder),
            BuildCommand::Cmake { program, words } => {
                let mut command = Command::new(program);
                command.args(words.iter().map(|it| text::to_os(it)));
                command
            }
        };
        let cannot_run = |error| {
            Failure::usage(format!(
                "cannot run `{self}`: {error}\nhint: set `build` under [run] in floodlit.toml"
            ))
        };
        let mut child = process::start(command.stdin(Stdio::null())).map_err(cannot_run)?;
        loop {
            if stop.load(SeqCst) {
                process::end(&mut child);
                return Ok(Built::Cancelled);
            }
            match child.try_wait().map_err(cannot_run)? {
                Some(status) if status.success() => return Ok(Built::Fully),
                Some(status) => {
                    let problem = format!("the build failed ({status}), so no test ran");
                    return Err(Failure::unfinished(problem));
                }
                None => thread::sleep(LOOK_EVERY),
            }
        }
    }
}

/// For each suite, the nearest such target in or above its site config's folder. If a suite has
/// none, this is empty, which means the default target.
fn tools_targets(tree: &BuildTree, loaded: &Selection) -> BTreeSet<String> {
    let listing = fs::read(tree.folder.join("CMakeFiles/TargetDirectories.txt"));
    let listing = listing.unwrap_or_default();
    // Each line is FOLDER/CMakeFiles/TARGET.dir.
    let target = |line: &str| {
        let (folder, name) = line.strip_suffix(".dir")?.rsplit_once("/CMakeFiles/")?;
        let is_wanted = name.ends_with(TOOLS_TARGET_ENDING);
        is_wanted.then(|| (real_path(&text::to_path(folder)), name.to_owned()))
    };
    let targets: Vec<_> = text::from_bytes(&listing)
        .lines()
        .filter_map(target)
        .collect();
    let tests = loaded.discovery().tests.iter();
    let sites: BTreeSet<&PathBuf> = tests.filter_map(|it| it.config_files().first()).collect();
    let nearest = |site: &PathBuf| {
        let above = targets
            .iter()
            .filter(|(folder, _)| site.starts_with(folder));
        above.max().map(|(_, name)| name.clone())
    };
    let nearest: Option<_> = sites.into_iter().map(nearest).collect();
    nearest.unwrap_or_default()
}

impl fmt::Display for BuildCommand {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            BuildCommand::Shell { line, .. } => out.write_str(line.trim()),
            BuildCommand::Cmake { words, .. } => {
                let words: Vec<String> = words.iter().map(|it| shown(it.as_ref())).collect();
                let line = shlex::try_join(words.iter().map(String::as_str));
                write!(out, "cmake {}", line.unwrap_or_default())
            }
        }
    }
}
