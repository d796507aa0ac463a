//! Which tests are kept from shortcuts or from the cache, and why.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use floodlit_config::{Config, Marks};
use floodlit_lit_compat::{Suite, Test};
use floodlit_proto::{Job, text};
use floodlit_store::{Past, Roots};

use crate::paths::path_from;

/// A test's name in history. Each build tree has its own.
pub fn history_id(test: &Test) -> String {
    let suite = test.suite();
    let exec_root = text::from_os(&suite.exec_root);
    [&*exec_root, "/", test.path(), " in ", &suite.name].concat()
}

/// What `floodlit.toml` says of one suite.
#[derive(Clone, Debug)]
pub struct SuiteRules {
    /// The default, if the suite has no such file.
    pub config: Config,
    pub(crate) roots: Roots,
    /// The way down from the file's folder to the suite's sources, if there is one.
    way_down: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restriction {
    ExpectedToFail,
    NeededRetry,
    Shuffled,
    FormatKeepsState,
    MarkedPlain,
    ShortcutsFailed,
    TimedOut,
    MarkedUncached,
    /// Only runs can show that it has become steady.
    Quarantined,
    Flaky,
}

impl SuiteRules {
    /// From the nearest file above the suite's sources, or else above its output.
    pub fn of(suite: &Suite) -> Result<SuiteRules, floodlit_config::Error> {
        let config = match floodlit_config::find(&suite.source_root)? {
            Some(config) => config,
            None => floodlit_config::find(&suite.exec_root)?.unwrap_or_default(),
        };
        let mut roots = Vec::new();
        if config.cache.share_across_paths {
            roots.push(config.root.clone());
            roots.extend(build_tree(&suite.exec_root).map(Path::to_owned));
        }
        let roots = Roots::new(&roots);
        let way_down = path_from(&config.root, &suite.source_root).filter(|it| !it.is_empty());
        Ok(SuiteRules {
            config,
            roots,
            way_down,
        })
    }

    /// The job as its key sees it.
    pub(crate) fn keyed<'a>(&self, job: &'a Job) -> Cow<'a, Job> {
        let mut job = Cow::Borrowed(job);
        for name in &self.config.cache.ignore_environment {
            if job.env.contains_key(name) {
                job.to_mut().env.remove(name);
            }
        }
        job
    }

    pub(crate) fn is_local(&self, test: &Test) -> bool {
        self.marks(test.path(), Marks::is_local)
    }

    /// `path` is from the suite.
    pub(crate) fn is_quarantined(&self, path: &str) -> bool {
        self.marks(path, Marks::is_quarantined)
    }

    fn marks(&self, path: &str, has_mark: fn(&Marks, &str) -> bool) -> bool {
        let marks = &self.config.tests;
        let from_the_file = |way: &String| has_mark(marks, &format!("{way}/{path}"));
        has_mark(marks, path) || self.way_down.as_ref().is_some_and(from_the_file)
    }

    /// The strongest that applies.
    pub(crate) fn restriction(
        &self,
        test: &Test,
        job: &Job,
        expect_failure: bool,
        past: Past,
    ) -> Option<Restriction> {
        let limit = job.timeout_seconds as f32;
        let timed_out = past.failed && limit > 0.0 && past.seconds >= limit;
        let (has_retries, is_shard) = (job.retries > 0, test.is_gtest_shard());
        let is_shuffled = is_shard && job.env.get("GTEST_SHUFFLE").is_some_and(|it| it != "0");
        [
            (
                expect_failure && (has_retries || is_shard),
                Restriction::ExpectedToFail,
            ),
            (has_retries && past.plain, Restriction::NeededRetry),
            (is_shuffled, Restriction::Shuffled),
            (
                self.marks(test.path(), Marks::is_plain),
                Restriction::MarkedPlain,
            ),
            (past.plain, Restriction::ShortcutsFailed),
            (timed_out, Restriction::TimedOut),
            (
                self.marks(test.path(), Marks::is_uncached),
                Restriction::MarkedUncached,
            ),
            (self.is_quarantined(test.path()), Restriction::Quarantined),
            (past.flaky, Restriction::Flaky),
        ]
        .into_iter()
        .find_map(|(applies, restriction)| applies.then_some(restriction))
    }
}

fn build_tree(exec_root: &Path) -> Option<&Path> {
    let mut folders = exec_root.ancestors();
    folders.find(|folder| folder.join("CMakeCache.txt").is_file())
}

impl Restriction {
    /// Every restriction keeps a test out of the cache.
    pub fn allows_shortcuts(self) -> bool {
        matches!(
            self,
            Restriction::MarkedUncached | Restriction::Quarantined | Restriction::Flaky
        )
    }

    pub fn fix(self) -> &'static str {
        match self {
            Restriction::ExpectedToFail => {
                "None is needed. To leave such tests out, pass --exclude-xfail"
            }
            Restriction::FormatKeepsState => {
                "Have the format change none of its modules' variables"
            }
            Restriction::Shuffled => "Leave out --order=random",
            Restriction::MarkedPlain | Restriction::MarkedUncached | Restriction::Quarantined => {
                "Remove the mark under [tests] if it is not needed"
            }
            Restriction::ShortcutsFailed => {
                "`floodlit history` has the run. If the test is not flaky, report it as a fault in floodlit"
            }
            Restriction::TimedOut => "Mend the test, or raise --timeout",
            Restriction::Flaky | Restriction::NeededRetry => {
                "Find the cause with --until-failure. The mark lasts 30 days"
            }
        }
    }
}

impl fmt::Display for Restriction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Restriction::ExpectedToFail => {
                "it is expected to fail, and has retries or is a GoogleTest shard"
            }
            Restriction::NeededRetry => "it has lately needed a retry",
            Restriction::FormatKeepsState => "its format keeps state between tests",
            Restriction::Shuffled => "its GoogleTest cases run in a random order",
            Restriction::MarkedPlain => "floodlit.toml marks it plain",
            Restriction::ShortcutsFailed => "it has lately failed only with shortcuts",
            Restriction::TimedOut => "it timed out last time, so it runs plainly",
            Restriction::MarkedUncached => "floodlit.toml marks it uncached",
            Restriction::Quarantined => "floodlit.toml has it in quarantine",
            Restriction::Flaky => "it has lately been flaky",
        })
    }
}
