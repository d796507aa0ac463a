//! What is to be done with a test, and the parts of that which every format shares.

use floodlit_proto::{Job, TEMPORARY_FOLDER_VARIABLES, text};

use crate::Test;
use crate::scope::Config;

#[derive(Debug)]
// Few exist at once, and released programs match on the job as it is.
#[allow(clippy::large_enum_variant)]
pub enum Plan {
    /// The test has a result without running.
    Decided(Decided),
    Run {
        job: Job,
        expect_failure: bool,
    },
    /// Give it to [`Pool::run`](crate::Pool::run).
    Python,
}

#[derive(Clone, Debug)]
pub struct Decided {
    /// The name of one of lit's result codes, with expected failures taken into account.
    pub code: &'static str,
    pub output: String,
    /// The `REQUIRES` expressions that do not hold.
    pub missing_features: Vec<String>,
}

pub(crate) fn decided(code: &'static str, output: impl Into<String>) -> Plan {
    Plan::Decided(Decided {
        code,
        output: output.into(),
        missing_features: Vec::new(),
    })
}

/// The code of a test that may be expected to fail.
pub(crate) fn expected(code: &'static str, expect_failure: bool) -> &'static str {
    match code {
        "PASS" if expect_failure => "XPASS",
        "FAIL" if expect_failure => "XFAIL",
        other => other,
    }
}

/// What the jobs of every format have.
pub(crate) fn base_job(test: &Test, config: &Config) -> Job {
    let preserve_tmp = config.settings.preserve_tmp;
    let is_temp = |name: &str| TEMPORARY_FOLDER_VARIABLES.contains(&name);
    let variables = config
        .environment
        .iter()
        .filter(|(name, _)| preserve_tmp || !is_temp(name));
    Job {
        name: test.full_name(),
        env: variables
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        test_file: text::from_os(test.file()),
        timeout_seconds: config.settings.timeout,
        dialect: Some(config.dialect()),
        preserve_tmp,
        ..Job::default()
    }
}
