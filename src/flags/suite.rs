//! The flags that bear on reading a suite, and so on its jobs.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use floodlit_lit_compat::{DiagnosticLevel, LoadOptions};
use floodlit_proto::text;

use super::output::Diagnostics;
use super::{Flags, values};

#[derive(clap::Args)]
pub struct ConfigFlags {
    /// The lit that reads the configs [default: the build tree's, the source tree's, or PATH's]
    #[arg(long, value_name = "PATH", env = "FLOODLIT_LIT")]
    lit: Option<OsString>,
    /// Set a parameter that configs can read
    #[arg(short = 'D', long, value_name = "NAME=VAL")]
    param: Vec<OsString>,
}

impl ConfigFlags {
    pub fn load_options(&self) -> LoadOptions {
        LoadOptions {
            command_line: env::args_os().skip(1).map(text::from_os).collect(),
            lit: values::named(self.lit.clone()),
            python: values::named(env::var_os("FLOODLIT_PYTHON")),
            params: self.param.iter().map(text::from_os).collect(),
            ..LoadOptions::default()
        }
    }
}

#[derive(clap::Args)]
pub struct SuiteFlags {
    #[command(flatten)]
    configs: ConfigFlags,
    /// Look for NAME.cfg.py in place of lit.cfg.py
    #[arg(long, value_name = "NAME")]
    config_prefix: Option<String>,
    /// Put a folder on the tests' PATH
    #[arg(long, value_name = "DIR")]
    path: Vec<PathBuf>,
    /// The most seconds that one test may take, or 0 for no limit
    #[arg(long, value_name = "N", value_parser = values::non_negative)]
    timeout: Option<usize>,
    /// Retries for a test whose config and file set none
    #[arg(long, value_name = "N", value_parser = values::positive)]
    max_retries_per_test: Option<usize>,
    /// Run nothing, and count each test as passed
    #[arg(long)]
    no_execute: bool,
    /// Hand each failure to the config's updaters
    #[arg(long)]
    pub update_tests: bool,
    /// Give each RUN line its own LLVM_PROFILE_FILE
    #[arg(long)]
    per_test_coverage: bool,
    /// Run each GoogleTest program in shards, as by default
    #[arg(long, overrides_with = "no_gtest_sharding")]
    gtest_sharding: bool,
    /// Run each GoogleTest program once
    #[arg(long)]
    no_gtest_sharding: bool,
    /// Run tests under valgrind
    #[arg(long)]
    vg: bool,
    /// Have valgrind check for leaks
    #[arg(long)]
    vg_leak: bool,
    /// Pass an argument to valgrind
    #[arg(long, value_name = "ARG")]
    vg_arg: Vec<String>,
    /// Expect these tests to fail. A LIST has paths or full names, separated by `;`
    #[arg(long, value_name = "LIST", env = "LIT_XFAIL")]
    xfail: Option<OsString>,
    /// Do not expect these tests to fail
    #[arg(long, value_name = "LIST", env = "LIT_XFAIL_NOT")]
    xfail_not: Option<OsString>,
    /// Leave out the tests that are expected to fail
    #[arg(long)]
    exclude_xfail: bool,
    /// Count these tests as unsupported
    #[arg(long, value_name = "LIST", env = "LIT_UNSUPPORTED")]
    unsupported: Option<OsString>,
    /// Ignore the UNSUPPORTED lines of these tests
    #[arg(long, value_name = "LIST", env = "LIT_UNSUPPORTED_NOT")]
    unsupported_not: Option<OsString>,
    /// Have lit say which configs it loads
    #[arg(long)]
    debug: bool,
}

impl Flags {
    pub fn load_options(&self) -> LoadOptions {
        let suite = &self.suite;
        let limited = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let given = suite.configs.load_options();
        LoadOptions {
            lit: given.lit.or_else(|| self.found.configured_lit.clone()),
            inputs: self.paths.iter().map(PathBuf::from).collect(),
            path: suite.path.iter().map(absolute).collect(),
            config_prefix: suite.config_prefix.clone(),
            diagnostic_level: match self.output.diagnostics {
                Diagnostics::Error => DiagnosticLevel::Error,
                Diagnostics::Warning => DiagnosticLevel::Warning,
                Diagnostics::Note => DiagnosticLevel::Note,
            },
            debug: suite.debug,
            valgrind: suite.vg,
            valgrind_leak_check: suite.vg_leak,
            valgrind_args: suite.vg_arg.clone(),
            no_execute: suite.no_execute,
            order: self.selection.order(),
            per_test_coverage: suite.per_test_coverage,
            no_gtest_sharding: suite.no_gtest_sharding,
            max_retries: suite.max_retries_per_test.map(limited),
            timeout: suite.timeout.map(limited),
            update_tests: suite.update_tests,
            workers: self.execution.workers(),
            xfail: list(&suite.xfail),
            xfail_not: list(&suite.xfail_not),
            exclude_xfail: suite.exclude_xfail,
            unsupported: list(&suite.unsupported),
            unsupported_not: list(&suite.unsupported_not),
            ..given
        }
    }
}

fn list(value: &Option<OsString>) -> Vec<String> {
    let text = value.as_ref().map(text::from_os).unwrap_or_default();
    let names = text.split(';').filter(|name| !name.is_empty());
    names.map(String::from).collect()
}
