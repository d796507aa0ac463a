//! Suites that a `floodlit.toml` describes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use floodlit_config::{FILE_NAME, Shell};
use floodlit_proto::text;

use crate::discovery::has_lit_config;
use crate::host::locate::on_path;
use crate::options::Marker;
use crate::python_text::{follow_links, real_path};
use crate::scope::{Config, Scope, Settings, Traits};
use crate::script::substitute::Substitution;
use crate::{Discovery, LoadError, LoadOptions, Suite, Test};

/// The variables that lit lets through to tests.
const PASSED: &str = "ADB ADB_SERVER_SOCKET ANDROID_SERIAL ASAN_OPTIONS ASAN_SYMBOLIZER_PATH \
    AVRLIT_BOARD AVRLIT_PORT CLANG CLANG_TOOLCHAIN_PROGRAM_TIMEOUT DFLTCC FILECHECK_OPTS \
    GTEST_FILTER HOME HWASAN_OPTIONS HWASAN_SYMBOLIZER_PATH LD_LIBRARY_PATH LD_PRELOAD \
    LIBRARY_PATH LLDB LLVM_PROFILE_FILE LLVM_SYMBOLIZER_PATH LSAN_OPTIONS LSAN_SYMBOLIZER_PATH \
    MSAN_OPTIONS MSAN_SYMBOLIZER_PATH QEMU_CPU QEMU_LD_PREFIX RTSAN_OPTIONS \
    SANITIZER_IGNORE_CVE_2016_2143 SOURCE_DATE_EPOCH SSH_AUTH_SOCK SYSTEMROOT TEMP TEMPDIR TERM \
    TMP TMPDIR TSAN_OPTIONS TSAN_SYMBOLIZER_PATH UBSAN_OPTIONS UBSAN_SYMBOLIZER_PATH VCINSTALLDIR \
    VCToolsinstallDir VSINSTALLDIR WindowsSDKLibVersion WindowsSdkDir";
const PASSED_ON_WINDOWS: &str = "COMSPEC INCLUDE LIB PATHEXT USERPROFILE";
const VALGRIND: &str =
    "valgrind -q --run-libc-freeres=no --tool=memcheck --trace-children=yes --error-exitcode=123";

type Described = floodlit_config::Suite;

pub struct TomlSuites<'a> {
    options: &'a LoadOptions,
    marker: Arc<Marker>,
    /// By the folder that holds the file.
    described: HashMap<PathBuf, Option<Arc<Described>>>,
    /// Likewise, once the suite has a test.
    scopes: HashMap<PathBuf, Arc<Scope>>,
}

impl<'a> TomlSuites<'a> {
    pub fn new(options: &'a LoadOptions, marker: Arc<Marker>) -> Self {
        Self {
            options,
            marker,
            described: HashMap::new(),
            scopes: HashMap::new(),
        }
    }

    pub fn is_root(&mut self, folder: &Path) -> Result<bool, LoadError> {
        Ok(self.described(folder)?.is_some())
    }

    fn described(&mut self, folder: &Path) -> Result<Option<Arc<Described>>, LoadError> {
        let file = folder.join(FILE_NAME);
        if !self.described.contains_key(folder) && file.is_file() {
            let suite = floodlit_config::load(&file).map_err(LoadError::new)?.suite;
            self.described
                .insert(folder.to_owned(), suite.map(Arc::new));
        }
        Ok(self.described.get(folder).cloned().flatten())
    }

    /// Adds the tests at or under `start`. Folders in it that are lit's join `lit_inputs`.
    pub fn collect(
        &mut self,
        root: &Path,
        start: &Path,
        discovery: &mut Discovery,
        lit_inputs: &mut Vec<PathBuf>,
    ) -> Result<(), LoadError> {
        let mut pending = vec![(root.to_owned(), start.to_owned())];
        while let Some((mut root, path)) = pending.pop() {
            if path.is_dir() {
                if leads_in_a_circle(&path, start) {
                    continue;
                }
                if has_lit_config(&path, self.options) {
                    lit_inputs.push(path);
                    continue;
                }
                if self.is_root(&path)? {
                    root = path.clone();
                }
            }
            let Some(described) = self.described(&root)? else {
                continue;
            };
            if path.is_dir() {
                let inside = entries(&path, &described)?.into_iter().rev();
                pending.extend(inside.map(|entry| (root.clone(), entry)));
            } else if is_test(&path, &described) && path.symlink_metadata().is_ok() {
                let parts: Vec<String> = path
                    .iter()
                    .skip(root.iter().count())
                    .map(text::from_os)
                    .collect();
                let scope = self.scope(&root, &described, discovery)?;
                discovery.tests.push(Test {
                    scope,
                    path: parts.join("/").into(),
                    extra: None,
                });
            }
        }
        Ok(())
    }

    fn scope(
        &mut self,
        folder: &Path,
        described: &Described,
        discovery: &mut Discovery,
    ) -> Result<Arc<Scope>, LoadError> {
        if let Some(scope) = self.scopes.get(folder) {
            return Ok(scope.clone());
        }
        let root = real_path(folder);
        let file = root.join(FILE_NAME);
        let config = config(described, self.options)
            .map_err(|cause| LoadError::new(format!("{}: {cause}", file.display())))?;
        let folder_name = || text::from_os(root.file_name().unwrap_or_default());
        let suite = Arc::new(Suite {
            id: discovery.suites.len(),
            name: described.name.clone().unwrap_or_else(folder_name),
            exec_root: real_path(&root.join(described.exec_root.clone().unwrap_or_default())),
            source_root: root,
            features: config.features.iter().cloned().collect(),
            substitutions: described.substitutions.clone(),
        });
        discovery.suites.push(suite.clone());
        let scope = Arc::new(Scope {
            host_id: None,
            suite_name: suite.name.clone(),
            suite,
            files: vec![file],
            group: None,
            marker: self.marker.clone(),
            config: Ok(config),
        });
        self.scopes.insert(folder.to_owned(), scope.clone());
        Ok(scope)
    }
}

/// Whether `folder` is a link that leads back to one which the walk from `start` is still in.
fn leads_in_a_circle(folder: &Path, start: &Path) -> bool {
    let above = folder.ancestors().skip(1);
    let mut entered = above.take_while(|it| it.starts_with(start));
    folder.is_symlink() && entered.any(|it| follow_links(it).starts_with(follow_links(folder)))
}

/// What may be, or hold, tests. Sorted.
fn entries(folder: &Path, described: &Described) -> Result<Vec<PathBuf>, LoadError> {
    let unreadable = |error| LoadError::new(format!("cannot list {}: {error}", folder.display()));
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = text::from_os(entry.file_name());
        if !matches!(&*name, "Output" | ".svn" | ".git") && !described.excludes.contains(&name) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_test(file: &Path, described: &Described) -> bool {
    let name = text::from_os(file.file_name().unwrap_or_default());
    !name.starts_with('.')
        && name != FILE_NAME
        && !described.excludes.contains(&name)
        && described
            .suffixes
            .iter()
            .any(|suffix| name.ends_with(suffix))
}

fn config(described: &Described, options: &LoadOptions) -> Result<Config, String> {
    let substitutions = described.substitutions.iter().map(|(name, value)| {
        Substitution::literal(name, value).map_err(|error| format!("substitution {name}: {error}"))
    });
    let mut features: BTreeSet<String> = described.features.iter().cloned().collect();
    let mut valgrind = Vec::new();
    if options.valgrind {
        features.insert("valgrind".into());
        features.extend(options.valgrind_leak_check.then(|| "vg_leak".into()));
        let leaks = if options.valgrind_leak_check {
            "--leak-check=full"
        } else {
            "--leak-check=no"
        };
        valgrind.extend(VALGRIND.split(' ').chain([leaks]).map(str::to_owned));
        valgrind.extend(options.valgrind_args.iter().cloned());
    }
    let bash = match described.shell {
        Shell::Internal => None,
        Shell::Bash => Some(text::from_os(
            on_path("bash", &options.path)
                .next()
                .ok_or("the suite needs bash, which is not on PATH")?,
        )),
    };
    let param = |name: &str| {
        options
            .params
            .iter()
            .rev()
            .find_map(|param| param.strip_prefix(name)?.strip_prefix('='))
    };
    let output_limit = param("output_limit").unwrap_or("10240");
    let output_limit = output_limit
        .parse()
        .map_err(|_| format!("output_limit={output_limit} is not a count"))?;
    Ok(Config {
        traits: Arc::new(Traits::newest()),
        substitutions: substitutions.collect::<Result<_, _>>()?,
        environment: Arc::new(environment(described, options)?),
        features: Arc::new(features),
        settings: Settings {
            bash,
            pipefail: true,
            retries: options.max_retries.unwrap_or(0),
            timeout: options.timeout.or(described.timeout).unwrap_or(0),
            valgrind,
            no_execute: options.no_execute,
            per_test_coverage: options.per_test_coverage,
            windows: cfg!(windows),
            normalize_slashes: param("use_normalized_slashes").is_some_and(|on| !on.is_empty()),
            output_limit: Some(output_limit),
            preserve_tmp: env::var_os("LIT_PRESERVES_TMP").is_some(),
            ..Settings::default()
        },
    })
}

fn environment(
    described: &Described,
    options: &LoadOptions,
) -> Result<BTreeMap<String, String>, String> {
    let mut variables = BTreeMap::from([("LLVM_DISABLE_CRASH_REPORT".to_owned(), "1".to_owned())]);
    let mut passed: Vec<&str> = PASSED.split(' ').collect();
    if cfg!(windows) {
        passed.extend(PASSED_ON_WINDOWS.split(' '));
        variables.insert("PYTHONBUFFERED".into(), "1".into());
        variables.insert("__COMPAT_LAYER".into(), "RunAsInvoker".into());
    }
    passed.push("PATH");
    passed.extend(described.pass_environment.iter().map(String::as_str));
    for name in passed {
        if let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) {
            variables.insert(name.to_owned(), text::from_os(value));
        }
    }
    for (name, value) in &described.environment {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(format!("{name:?} is not a valid environment variable"));
        }
        variables.insert(name.clone(), value.clone());
    }
    // So that RUN lines can say `floodlit filecheck`. Last, where it hides no tool under test.
    let own = env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.to_owned()));
    let mut search: Vec<String> = options.path.iter().map(text::from_os).collect();
    search.extend(variables.remove("PATH"));
    search.extend(own.map(text::from_os));
    variables.insert(
        "PATH".into(),
        search.join(if cfg!(windows) { ";" } else { ":" }),
    );
    Ok(variables)
}
