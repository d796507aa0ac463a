//! What a `[suite]` gives its tests, as a lit config would.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::Path;
use std::sync::Arc;

use floodlit_config::{Shell, Suite as Described};
use floodlit_proto::text;

use crate::LoadOptions;
use crate::python::locate::on_path;
use crate::python_text::real_path;
use crate::scope::{Config, Settings, Traits};
use crate::script::substitution::Substitution;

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
/// In the values of substitutions and variables, and in RUN lines.
const ROOT: &str = "%{suite-root}";
const VALGRIND: &str =
    "valgrind -q --run-libc-freeres=no --tool=memcheck --trace-children=yes --error-exitcode=123";

fn with_root(value: &str, root: &Path) -> String {
    value.replace(ROOT, &text::from_os(root))
}

pub fn substitutions(described: &Described, root: &Path) -> Vec<(String, String)> {
    let given = (described.substitutions.iter()).map(|(name, value)| (&**name, &**value));
    let all = given.chain([(ROOT, ROOT)]);
    all.map(|(name, value)| (name.to_owned(), with_root(value, root)))
        .collect()
}

pub fn config(described: &Described, root: &Path, options: &LoadOptions) -> Result<Config, String> {
    let substitutions = substitutions(described, root)
        .into_iter()
        .map(|(name, value)| {
            Substitution::literal(&name, &value)
                .map_err(|error| format!("substitution {name}: {error}"))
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
        environment: Arc::new(environment(described, root, options)?),
        features: Arc::new(features),
        doubted: Arc::default(),
        named_values: Arc::default(),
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
    root: &Path,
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
        variables.insert(name.clone(), with_root(value, root));
    }
    // So that RUN lines can say `floodlit filecheck`. Last, where it hides no tool under test.
    let own = env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.to_owned()));
    let mut search: Vec<String> = options.path.iter().map(text::from_os).collect();
    let tools = described.path.iter().map(|it| real_path(&root.join(it)));
    search.extend(tools.map(text::from_os));
    search.extend(variables.remove("PATH"));
    search.extend(own.map(text::from_os));
    variables.insert(
        "PATH".into(),
        search.join(if cfg!(windows) { ";" } else { ":" }),
    );
    Ok(variables)
}
