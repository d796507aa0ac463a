//! Builds suites, scopes and tests from the Python process's messages.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use floodlit_proto::text;

use super::identity::Identity;
use super::messages::{Batch, Message, Runner, ScopeMessage, SuiteMessage};
use crate::construct::Construct;
use crate::findings::Findings;
use crate::options::Marker;
use crate::pyregex::{self, Regex};
use crate::python_text::repr;
use crate::scope::{Config, Format, Scope, Settings, Traits};
use crate::script::builtins::Builtin;
use crate::script::substitution::Substitution;
use crate::test::{Extra, Kept};
use crate::{Discovery, Suite, Test};

pub struct Catalog<'a> {
    discovery: &'a mut Discovery,
    marker: Arc<Marker>,
    /// The Python process numbers its suites from 0, but others may come before them.
    first_suite: usize,
    traits: Option<Arc<Traits>>,
    /// `None` for a known release.
    findings: Option<Findings>,
    doubted: Arc<[Construct]>,
    named_values: Vec<Arc<BTreeMap<String, String>>>,
    regexes: HashMap<String, Regex>,
    substitutions: Vec<Result<Arc<[Substitution]>, String>>,
    environments: Vec<Arc<BTreeMap<String, String>>>,
    features: Vec<Arc<BTreeSet<String>>>,
    scopes: Vec<Arc<Scope>>,
    /// Tests wait here until their scopes have come.
    batches: Vec<Batch>,
}

impl<'a> Catalog<'a> {
    pub fn new(marker: Arc<Marker>, discovery: &'a mut Discovery) -> Self {
        Self {
            first_suite: discovery.suites.len(),
            discovery,
            marker,
            traits: None,
            findings: None,
            doubted: Arc::default(),
            named_values: Vec::new(),
            regexes: HashMap::new(),
            substitutions: Vec::new(),
            environments: Vec::new(),
            features: Vec::new(),
            scopes: Vec::new(),
            batches: Vec::new(),
        }
    }

    pub fn set_lit(&mut self, identity: &Identity, mut findings: Option<Findings>) {
        self.discovery.lit_version = identity.version;
        let inverted = findings.as_ref().map(|it| it.inverted_traits.clone());
        self.traits = identity.traits(&inverted.unwrap_or_default()).map(Arc::new);
        if let Some(findings) = &mut findings {
            let builtins = self.traits.iter().flat_map(|it| &it.default_substitutions);
            for Builtin { pattern, .. } in builtins.filter(|it| it.meaning.is_none()) {
                let is_plain = |c: char| c.is_alphanumeric() || "%{}:/_-".contains(c);
                let construct = match pattern.chars().all(is_plain) {
                    true => Construct::Text(pattern.clone()),
                    false => Construct::Core,
                };
                let reason =
                    format!("this lit has a substitution that floodlit does not know ({pattern})");
                findings.doubt(construct, reason);
            }
            self.doubted = findings.constructs().cloned().collect();
            self.discovery.notices.extend(findings.notices());
        }
        self.findings = findings;
    }

    /// Why the probes' findings do not cover a config.
    fn objection(&self, settings: &Settings, values: &BTreeMap<String, String>) -> Option<String> {
        let untried = [
            (settings.no_execute, "--no-execute"),
            (settings.per_test_coverage, "--per-test-coverage"),
            (!settings.valgrind.is_empty(), "--vg"),
            (settings.normalize_slashes, "use_normalized_slashes"),
            (self.marker.exclude_xfail, "--exclude-xfail"),
        ];
        self.findings.as_ref()?.objection(values).or_else(|| {
            let (_, option) = untried.iter().find(|it| it.0)?;
            Some(format!(
                "this lit is no release that floodlit knows, and no probe tries {option}"
            ))
        })
    }

    /// `None` when the message names something that has not been sent.
    pub fn add(&mut self, message: Message) -> Option<()> {
        match message {
            Message::Substitutions(rows) => {
                let literal = self.traits.as_ref()?.literal_replacements;
                let table = rows.iter().map(|(pattern, value, captures, fault)| {
                    self.substitution(pattern, value, literal && !captures)
                        .map(|it| it.raising(fault.clone()))
                        .map_err(|error| {
                            format!("the substitution {} needs Python: {error}", repr(pattern))
                        })
                });
                let table = table.collect();
                self.substitutions.push(table);
            }
            Message::Environment(rows) => {
                self.environments.push(Arc::new(rows.into_iter().collect()));
            }
            Message::NamedValues(rows) => {
                self.named_values.push(Arc::new(rows.into_iter().collect()));
            }
            Message::Features(names) => self.features.push(Arc::new(names)),
            Message::Suite(suite) => self.add_suite(suite),
            Message::Scope(scope) => self.add_scope(scope)?,
            Message::Tests(batch) => self.batches.push(batch),
            Message::Lit(_) | Message::Done(_) | Message::Failed(_) | Message::Reply(_) => {
                return None;
            }
        }
        Some(())
    }

    /// Adds the tests, and says which need the pool. `None` when a test's scope has not been sent.
    pub fn finish(mut self) -> Option<()> {
        for batch in std::mem::take(&mut self.batches) {
            self.add_tests(batch)?;
        }
        let mut reasons: BTreeMap<(usize, &str), usize> = BTreeMap::new();
        for test in &self.discovery.tests {
            let scope = &test.scope;
            let reason = match &scope.config {
                Err(_) if test.has_observable_format() => continue,
                Err(reason) => reason,
                Ok(config) if !config.settings.gtest && test.kept().is_some() => {
                    "a test format made or changed them"
                }
                Ok(_) => continue,
            };
            *reasons.entry((scope.suite.id, reason)).or_default() += 1;
        }
        for ((suite, reason), count) in reasons {
            let name = &self.discovery.suites[suite].name;
            let tests = if count == 1 { "test runs" } else { "tests run" };
            let notice = format!("{name}: {count} {tests} in Python, uncached: {reason}");
            self.discovery.notices.push(notice);
        }
        Some(())
    }

    fn substitution(
        &mut self,
        pattern: &str,
        value: &str,
        literal: bool,
    ) -> Result<Substitution, pyregex::Error> {
        if !self.regexes.contains_key(pattern) {
            self.regexes
                .insert(pattern.to_owned(), Regex::lazy(pattern, false)?);
        }
        Substitution::new(pattern, self.regexes[pattern].clone(), value, literal)
    }

    fn add_suite(&mut self, message: SuiteMessage) {
        let suite = Suite {
            id: self.discovery.suites.len(),
            name: message.name,
            source_root: text::to_path(&message.source_root),
            exec_root: text::to_path(&message.exec_root),
            features: message.features,
            substitutions: message.substitutions,
        };
        self.discovery.suites.push(Arc::new(suite));
    }

    fn add_scope(&mut self, message: ScopeMessage) -> Option<()> {
        let config = match message.runner {
            Runner::Python(reason) => Err(reason),
            Runner::Native {
                substitutions,
                environment,
                features,
                named_values,
                settings,
            } => {
                let named_values = self.named_values.get(named_values)?.clone();
                let objection = self.objection(&settings, &named_values);
                match (objection, self.substitutions.get(substitutions)?) {
                    (Some(reason), _) => Err(reason),
                    (None, Err(reason)) => Err(reason.clone()),
                    (None, Ok(substitutions)) => Ok(Config {
                        substitutions: substitutions.clone(),
                        environment: self.environments.get(environment)?.clone(),
                        features: self.features.get(features)?.clone(),
                        settings,
                        traits: self.traits.clone()?,
                        doubted: self.doubted.clone(),
                        named_values,
                    }),
                }
            }
        };
        let (config, format) = match (message.format, config) {
            (Some(format), Ok(config)) => {
                let fingerprint = format.fingerprint;
                (
                    Err(format.reason),
                    Some(Format {
                        fingerprint,
                        config,
                    }),
                )
            }
            (_, config) => (config, None),
        };
        let scope = Scope {
            python_id: Some(self.scopes.len()),
            suite: self
                .discovery
                .suites
                .get(self.first_suite + message.suite)?
                .clone(),
            suite_name: message.suite_name,
            files: message
                .files
                .iter()
                .map(|file| text::to_path(file))
                .collect(),
            group: message.group,
            marker: self.marker.clone(),
            config,
            format,
        };
        self.scopes.push(Arc::new(scope));
        Some(())
    }

    fn add_tests(&mut self, batch: Batch) -> Option<()> {
        let Batch {
            scope,
            folder,
            names,
            group,
            mut kept,
        } = batch;
        let scope = self.scopes.get(scope)?;
        if let Some(Kept {
            file,
            shard: Some(shard),
            ..
        }) = &mut kept
            && let Some(previous) = self.discovery.tests.last()
            && previous.kept().is_some_and(|it| it.file == *file)
            && let Some(sibling) = previous.shard()
        {
            shard.selected = sibling.selected.clone();
        }
        let extra = (group.is_some() || kept.is_some()).then(|| Arc::new(Extra { group, kept }));
        self.discovery.tests.extend(names.iter().map(|name| Test {
            scope: scope.clone(),
            path: [folder.as_str(), name].concat().into(),
            extra: extra.clone(),
        }));
        Some(())
    }
}
