//! Runs a probe through a lit's own code and through ours, and compares what they did.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use floodlit_proto::{Job, Verdict};

use super::list::Probe;
use super::scratch::{Scratch, TEST_NAME, Traces, write};
use crate::construct::{Construct, Usage};
use crate::findings::Findings;
use crate::options::Marker;
use crate::plan::expected;
use crate::python::locate::Lit;
use crate::python::{self, Changes, Identity, Purpose, Site};
use crate::scope::{Config, Scope, Traits};
use crate::{Discovery, JobRunner, LoadOptions, Loader, Plan, Prober, Test};

/// A probe takes milliseconds, unless the lit hangs in it.
const LIMIT_SECONDS: u32 = 10;

pub enum Fault {
    Hang(Construct),
    Other(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

pub struct Trial {
    pub construct: Construct,
    pub usage: Usage,
    pub agrees: bool,
    /// The numbers of the lit's sites.
    pub reached: BTreeSet<usize>,
}

#[derive(Debug, PartialEq)]
struct Behaviour {
    code: String,
    is_failure: bool,
    traces: Traces,
}

pub struct Bench<'a> {
    identity: &'a Identity,
    /// Its pool ends before the folder goes.
    discovery: Discovery,
    scratch: Scratch,
    changes: Changes,
    traits: Arc<Traits>,
    run_job: JobRunner,
}

impl<'a> Bench<'a> {
    pub fn set_up(prober: &Prober, lit: &Lit, identity: &'a Identity) -> Result<Self, Fault> {
        let scratch = Scratch::new()?;
        let marked = |mark: &str| vec![format!("marked-{mark}/{TEST_NAME}")];
        let options = LoadOptions {
            inputs: vec![scratch.suite()],
            xfail: marked("xfail"),
            xfail_not: marked("xfail-not"),
            unsupported: marked("unsupported"),
            ..LoadOptions::default()
        };
        let request = python::Request {
            lit,
            loader: &Loader::default(),
            options: &options,
            inputs: &options.inputs,
            marker: Arc::new(Marker::new(&options)),
            purpose: Purpose::Probes(LIMIT_SECONDS),
        };
        let (mut discovery, mut is_same) = (Discovery::empty(), false);
        let loaded = python::add_tests(request, &mut discovery, |found| {
            is_same = found.digest == identity.digest;
            Findings::default()
        });
        let (_, changes) = loaded.map_err(|error| Fault::Other(error.gist().into()))?;
        let changed = || Fault::Other("its files changed meanwhile".into());
        let bench = Self {
            identity,
            discovery,
            scratch,
            changes: changes.filter(|_| is_same).ok_or_else(changed)?,
            traits: traits_of(identity, &BTreeSet::new())?,
            run_job: (prober.start_runner)()?,
        };
        bench.check_tools()?;
        Ok(bench)
    }

    /// If the tools could not run, as on a `noexec` mount, both sides would fail alike.
    fn check_tools(&self) -> Result<(), Fault> {
        let test = self.test_in("plain")?;
        write(&test.file(), b"RUN: keep < %in/a\n")?;
        match self.ours(test.plan(), "plain", false)? {
            Some(ours) if ours.code == "PASS" => Ok(()),
            _ => Err(Fault::Other(
                "a script in the temporary folder does not run".into(),
            )),
        }
    }

    pub fn sites(&self) -> &[Site] {
        &self.changes.sites
    }

    pub fn settings(&self) -> BTreeMap<String, Option<String>> {
        let test = self.test_in("plain").ok();
        let config = test.as_ref().and_then(|it| it.scope.config.as_ref().ok());
        let value = |name: &String| config.and_then(|it| it.named_values.get(name).cloned());
        let names = self.changes.settings.iter();
        names.map(|name| (name.clone(), value(name))).collect()
    }

    /// As [`Bench::try_probe`]. The probe's trait is inverted from now on if that is needed to agree.
    pub fn try_with_either_trait(
        &mut self,
        probe: Probe,
        inverted: &mut BTreeSet<String>,
    ) -> Result<Option<Trial>, Fault> {
        let trial = self.try_probe(probe.clone())?;
        if trial.as_ref().is_none_or(|it| it.agrees) {
            return Ok(trial);
        }
        let other = inverted.iter().chain(&probe.decides).cloned().collect();
        let before = std::mem::replace(&mut self.traits, traits_of(self.identity, &other)?);
        let second = self.try_probe(probe)?;
        if second.as_ref().is_some_and(|it| it.agrees) {
            *inverted = other;
            return Ok(second);
        }
        self.traits = before;
        Ok(trial)
    }

    /// `None` if floodlit leaves such a test to lit anyway.
    pub fn try_probe(&self, probe: Probe) -> Result<Option<Trial>, Fault> {
        let test = self.test_in(&probe.folder)?;
        let Ok(config) = &test.scope.config else {
            return Ok(None);
        };
        write(&test.file(), &probe.content())?;
        let has_own_files = probe.has_own_files();
        let plan = test.plan();
        let usage = test.usage(config, &plan);
        let Some(ours) = self.ours(plan, &probe.folder, has_own_files)? else {
            return Ok(None);
        };
        let run = || self.discovery.pool.run(&test);
        let (result, traces) = self.scratch.observe(&probe.folder, has_own_files, run)?;
        let mut trial = Trial {
            usage,
            construct: probe.construct,
            agrees: false,
            reached: BTreeSet::new(),
        };
        // A lit that dies in a probe disagrees.
        let Ok(result) = result else {
            return Ok(Some(trial));
        };
        if result.code.name == "TIMEOUT" && result.elapsed >= f64::from(LIMIT_SECONDS - 1) {
            return Err(Fault::Hang(trial.construct));
        }
        let sites = result.metrics.into_iter().next().map(|it| it.value);
        trial.reached = serde_json::from_value(sites.unwrap_or_default()).unwrap_or_default();
        let theirs = Behaviour {
            code: result.code.name,
            is_failure: result.code.is_failure,
            traces,
        };
        let has_skipped = theirs.code == "PASS" && theirs.traces.values().all(|it| it.1.is_empty());
        trial.agrees = theirs == ours || probe.may_skip && has_skipped;
        Ok(Some(trial))
    }

    fn ours(&self, plan: Plan, folder: &str, own: bool) -> Result<Option<Behaviour>, Fault> {
        let run = || match plan {
            Plan::Decided(decided) => Ok(Some(decided.code)),
            Plan::Python => Ok(None),
            Plan::Run {
                job,
                expect_failure,
            } => (self.code_of(job)).map(|code| Some(expected(code, expect_failure))),
        };
        let (code, traces) = self.scratch.observe(folder, own, run)?;
        Ok(code?.map(|code| Behaviour {
            code: code.into(),
            is_failure: matches!(code, "FAIL" | "UNRESOLVED")
                || code == "XPASS" && self.discovery.xpass_is_failure,
            traces,
        }))
    }

    fn code_of(&self, mut job: Job) -> Result<&'static str, Fault> {
        job.timeout_seconds = LIMIT_SECONDS;
        let outcome = (self.run_job)(&job);
        match outcome.verdict() {
            Verdict::Pass if outcome.attempts > 1 => Ok("FLAKYPASS"),
            Verdict::Pass => Ok("PASS"),
            Verdict::Fail => Ok("FAIL"),
            Verdict::Unresolved => Ok("UNRESOLVED"),
            Verdict::Timeout => Err(Fault::Other("a probe ran out of time".into())),
            Verdict::Aborted => Err(Fault::Other(outcome.output)),
        }
    }

    /// The folder's test, with the traits as they are now known.
    fn test_in(&self, folder: &str) -> Result<Test, Fault> {
        let path = format!("{folder}/{TEST_NAME}");
        let found = self.discovery.tests.iter().find(|it| it.path() == path);
        let found = found.ok_or_else(|| Fault::Other(format!("it does not find {path}")))?;
        let config = found.scope.config.clone().map(|config| Config {
            traits: self.traits.clone(),
            ..config
        });
        let scope = Arc::new(Scope {
            config,
            ..Scope::clone(&found.scope)
        });
        Ok(Test {
            scope,
            ..found.clone()
        })
    }
}

fn traits_of(identity: &Identity, inverted: &BTreeSet<String>) -> Result<Arc<Traits>, Fault> {
    let traits = identity.traits(inverted).map(Arc::new);
    traits.ok_or_else(|| Fault::Other("its traits are not known".into()))
}
