//! Makes the plan for one test from its directives and its config.

use std::collections::BTreeSet;
use std::path::Path;

use floodlit_proto::{Job, ScriptLine, Shell, text};

use crate::construct::{Construct, Usage};
use crate::options::Marks;
use crate::plan::{Decided, Plan, base_job, decided, expected};
use crate::python_text::shlex_quote;
use crate::scope::Config;
use crate::script::builtins::Paths;
use crate::script::directives::{self, Directives, RUN};
use crate::script::expander::Expander;
use crate::script::{Stop, features};
use crate::{Test, gtest};

impl Test {
    /// Reads the test's file, and expands its commands.
    pub fn plan(&self) -> Plan {
        let plan = self.plan_without_doubts();
        if let Ok(config) = &self.scope.config
            && !config.doubted.is_empty()
            && let usage = self.usage(config, &plan)
            && config.doubted.iter().any(|it| usage.has(it))
        {
            return Plan::Python;
        }
        plan
    }

    pub(crate) fn usage(&self, config: &Config, plan: &Plan) -> Usage {
        let settings = &config.settings;
        let configured = [
            (settings.gtest, Construct::GoogleTest),
            // lit starts a GoogleTest program with the code that starts bash.
            (
                settings.gtest || settings.bash.is_some(),
                Construct::ExternalShell,
            ),
            (
                !settings.limit_to_features.is_empty(),
                Construct::FeatureLimits,
            ),
            (!settings.preamble.is_empty(), Construct::Preamble),
            (settings.recursion_limit.is_some(), Construct::Recursion),
            (settings.retries > 0, Construct::Retries),
            (settings.timeout > 0, Construct::TimeLimit),
        ];
        let configured = configured.into_iter().filter(|it| it.0).map(|it| it.1);
        let mut text = match settings.gtest {
            true => Vec::new(),
            false => std::fs::read(self.file()).unwrap_or_default(),
        };
        for part in self.configured_text().into_iter().flatten() {
            text.push(b'\n');
            text.extend(part.as_bytes());
        }
        let mut usage = Usage::new(text, configured.collect(), self.marks());
        match plan {
            Plan::Run { job, .. } => usage.add_commands(job),
            Plan::Decided(decided) => usage.is_malformed = decided.code == "UNRESOLVED",
            Plan::Python => {}
        }
        usage
    }

    fn plan_without_doubts(&self) -> Plan {
        let planned = match &self.scope.config {
            Err(reason) => Err(Stop::Unsure(reason.clone())),
            Ok(config) if config.settings.gtest => Ok(gtest::plan(self, config)),
            Ok(_) if self.kept().is_some() => Ok(Plan::Python),
            Ok(config) => plan_script(self, config),
        };
        let exception = |line| {
            decided(
                "UNRESOLVED",
                format!("Exception during script execution:\n{line}\n\n"),
            )
        };
        planned.unwrap_or_else(|stop| match stop {
            Stop::Invalid(message) => exception(format!("ValueError: {message}")),
            Stop::Exception(line) => exception(line),
            Stop::Unsure(_) if self.scope.python_id.is_some() => Plan::Python,
            Stop::Unsure(reason) => decided("UNRESOLVED", reason),
        })
    }
}

fn plan_script(test: &Test, config: &Config) -> Result<Plan, Stop> {
    let settings = &config.settings;
    if settings.unsupported {
        return Ok(decided("UNSUPPORTED", "Test is unsupported"));
    }
    let source = test.under(&test.suite().source_root);
    let found = match directives::read(&source, settings.preamble.is_empty()) {
        Err(Stop::Invalid(message)) => return Ok(decided("UNRESOLVED", message)),
        other => other?,
    };
    let marks = test.marks();
    let expect_failure = match expects_failure(&found.xfails, marks, &config.features) {
        Err(Stop::Invalid(cause)) => {
            return Ok(decided(
                "UNRESOLVED",
                format!("Error in XFAIL list:\n{cause}"),
            ));
        }
        other => other?,
    };
    if marks.exclude_xfail && expect_failure {
        return Ok(decided("EXCLUDED", "excluding XFAIL tests"));
    }
    if let Some(unsupported) = check_features(&found, marks, config)? {
        return Ok(unsupported);
    }
    if settings.no_execute {
        return Ok(decided(expected("PASS", expect_failure), ""));
    }
    let job = script_job(test, config, &source, &found)?;
    Ok(Plan::Run {
        job,
        expect_failure,
    })
}

fn expects_failure(xfails: &[String], marks: Marks, have: &BTreeSet<String>) -> Result<bool, Stop> {
    if marks.xfail || marks.xfail_not {
        return Ok(!marks.xfail_not);
    }
    for expression in xfails {
        if expression == "*" || features::evaluate(expression, have)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The expressions of one directive that have this value.
fn having_value(
    value: bool,
    directive: &str,
    expressions: &[String],
    have: &BTreeSet<String>,
) -> Result<Vec<String>, Stop> {
    let mut selected = Vec::new();
    for expression in expressions {
        let found = features::evaluate(expression, have)
            .map_err(|stop| stop.reword(|cause| format!("Error in {directive} list:\n{cause}")))?;
        if found == value {
            selected.push(expression.clone());
        }
    }
    Ok(selected)
}

fn check_features(found: &Directives, marks: Marks, config: &Config) -> Result<Option<Plan>, Stop> {
    let unsupported = |wording: &str, list: &[String], missing_features| {
        let output = format!("Test {wording}: {}", list.join(", "));
        Ok(Some(Plan::Decided(Decided {
            code: "UNSUPPORTED",
            output,
            missing_features,
        })))
    };
    let missing = having_value(false, "REQUIRES", &found.requires, &config.features)?;
    if !missing.is_empty() {
        return unsupported(
            "requires the following unavailable features",
            &missing,
            missing.clone(),
        );
    }
    if !marks.unsupported_not {
        let mut present = having_value(true, "UNSUPPORTED", &found.unsupported, &config.features)?;
        if marks.unsupported {
            present.insert(0, "lit-unsupported-marker".into());
        }
        if !present.is_empty() {
            let wording = "does not support the following features and/or targets";
            return unsupported(wording, &present, missing);
        }
    }
    let limits = &config.settings.limit_to_features;
    if !limits.is_empty() {
        let others = config.features.iter().filter(|name| !limits.contains(name));
        if having_value(
            false,
            "REQUIRES",
            &found.requires,
            &others.cloned().collect(),
        )?
        .is_empty()
        {
            let wording = "does not require any of the features specified in limit_to_features";
            return unsupported(wording, limits, missing);
        }
    }
    Ok(None)
}

fn script_job(
    test: &Test,
    config: &Config,
    source: &Path,
    found: &Directives,
) -> Result<Job, Stop> {
    let settings = &config.settings;
    let (directory, scratch_base) = test.places();
    let paths = Paths {
        source: source.to_owned(),
        scratch_base,
        forward_slashes: settings.bash.is_some() || settings.normalize_slashes,
    };
    let mut job = base_job(test, config);
    job.directory = text::from_os(directory);
    job.scratch_base = text::from_os(&paths.scratch_base);
    let has_backslash = job.test_file.contains('\\') || job.scratch_base.contains('\\');
    if has_backslash && !config.traits.literal_replacements {
        return Err(Stop::Unsure(
            "this lit reads a backslash in a path as an escape".into(),
        ));
    }
    job.lines = script_lines(test, config, &paths, found)?;
    job.pipefail = settings.pipefail;
    job.retries = match found.retries.first() {
        Some(&count) if count < 0 => {
            return Err(Stop::Invalid(format!(
                "ALLOW_RETRIES is negative ({count})"
            )));
        }
        Some(&count) => u32::try_from(count).unwrap_or(u32::MAX).min(u32::MAX - 1),
        None => settings.retries,
    };
    finish_script_job(&mut job, config, settings.bash.as_deref());
    Ok(job)
}

/// Adds what lit does when it starts a script. Without `bash`, the internal shell runs it.
pub(crate) fn finish_script_job(job: &mut Job, config: &Config, bash: Option<&str>) {
    let settings = &config.settings;
    if config.traits.names_current_test {
        job.env
            .insert("LIT_CURRENT_TESTCASE".into(), job.name.clone());
    }
    match bash {
        None => job.set_shell(Shell::Internal),
        Some("") if settings.windows => job.set_shell(Shell::Cmd),
        Some(bash) => {
            job.set_shell(Shell::External);
            job.interpreter = settings.valgrind.clone();
            job.interpreter
                .push(if bash.is_empty() { "/bin/sh" } else { bash }.into());
        }
    }
}

/// The label in a line's `%dbg(...)`, and the command after it.
pub(crate) fn split_label(line: &str) -> Option<(&str, &str)> {
    let parts = line.strip_prefix("%dbg(")?.split_once(')');
    parts.filter(|(label, _)| !label.contains(['\'', '"']))
}

fn script_lines(
    test: &Test,
    config: &Config,
    paths: &Paths,
    found: &Directives,
) -> Result<Vec<ScriptLine>, Stop> {
    let settings = &config.settings;
    let mut expander = Expander::new(config, paths);
    let mut commands = Vec::new();
    for command in &settings.preamble {
        commands.push(expander.expand(&format!("%dbg(preamble command line) {command}"))?);
    }
    for step in &found.steps {
        if step.keyword == RUN {
            commands.push(expander.expand(&step.text)?);
        } else {
            expander.define(step)?;
        }
    }
    let mut lines = Vec::with_capacity(commands.len());
    for (index, mut command) in commands.into_iter().enumerate() {
        if settings.bash.is_some() && config.traits.external_readfile {
            command = readfile_for_bash(command);
        }
        let (label, command) = split_label(&command).ok_or_else(|| {
            Stop::Unsure(format!(
                "a substitution changed a line's %dbg(...) label: {command}"
            ))
        })?;
        let command = if settings.per_test_coverage {
            format!(
                " export LLVM_PROFILE_FILE={}; {command}",
                profile_name(test, config, index)
            )
        } else {
            command.to_owned()
        };
        lines.push(ScriptLine {
            label: label.to_owned(),
            command,
        });
    }
    Ok(lines)
}

fn profile_name(test: &Test, config: &Config, index: usize) -> String {
    let name = if config.traits.coverage_has_folders {
        test.path().replace('/', "_")
    } else {
        let file = test.path().rsplit('/').next().unwrap_or_default();
        file.rsplit_once('.')
            .map_or(file, |(stem, _)| stem)
            .to_owned()
    };
    let process = if config.traits.coverage_has_process {
        "-%p-%m"
    } else {
        ""
    };
    format!("{name}{process}{index}.profraw")
}

fn readfile_for_bash(command: String) -> String {
    let (mut out, mut checks) = (String::new(), String::new());
    let mut rest = command.as_str();
    while let Some((before, after)) = rest.split_once("%{readfile:")
        && let Some((path, after)) = after.split_once('}')
    {
        out.extend([before, "$(cat ", &shlex_quote(path), ")"]);
        checks.extend([" && test -e ", path]);
        rest = after;
    }
    if checks.is_empty() {
        command
    } else {
        out + rest + &checks
    }
}
