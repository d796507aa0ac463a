//! The Python process in which the suite's own lit reads configs and runs the pool.

mod catalog;
mod identity;
pub mod locate;
mod messages;
pub mod pool;
mod process;
pub mod result;

use std::path::PathBuf;
use std::sync::Arc;

use floodlit_proto::text;
use serde_json::json;

use crate::findings::Findings;
use crate::options::Marker;
use crate::{Discovery, LoadError, LoadOptions, Loader, Pool, Provenance};
use catalog::Catalog;
use identity::KNOWN_PACKAGES;
pub use identity::{Changes, Identity, KNOWN_STATEMENTS, Site};
use locate::Lit;
use messages::Message;

pub struct Request<'a> {
    pub lit: &'a Lit,
    pub loader: &'a Loader,
    pub options: &'a LoadOptions,
    pub inputs: &'a [PathBuf],
    pub marker: Arc<Marker>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Tests,
    /// The lit's changes are traced, and each test has this many seconds.
    Probes(u32),
}

/// Adds the tests under the inputs to the discovery, and leaves Python running as its pool.
/// `judge` is asked about a lit that is not a known release.
pub fn add_tests(
    request: Request,
    discovery: &mut Discovery,
    mut judge: impl FnMut(&Identity) -> Findings,
) -> Result<(Provenance, Option<Changes>), LoadError> {
    let Request {
        lit,
        loader,
        options,
        inputs,
        marker,
        purpose,
    } = request;
    let (known_statements, default_limit) = match purpose {
        Purpose::Tests => (None, 0),
        Purpose::Probes(seconds) => (Some(KNOWN_STATEMENTS), seconds),
    };
    let texts = |paths: &[PathBuf]| paths.iter().map(text::from_os).collect::<Vec<_>>();
    let site_configs = loader.site_configs.iter();
    let site_configs = site_configs.map(|(own, site)| [own, site].map(text::from_os));
    let settings = json!({
        "releases": serde_json::from_str::<serde_json::Value>(KNOWN_PACKAGES).ok(),
        "known_statements": known_statements,
        "default_limit": default_limit,
        "site_configs": Vec::from_iter(site_configs),
        "traces_configs": loader.traces_configs,
        "inputs": texts(inputs),
        "command_line": options.command_line,
        "sole_input": options.inputs.len() == 1,
        "launcher": lit.launcher.as_ref().map(text::from_os),
        "package_folder": lit.package_folder.as_ref().map(text::from_os),
        "params": options.params,
        "path": texts(&options.path),
        "config_prefix": options.config_prefix,
        "diagnostic_level": options.diagnostic_level,
        "debug": options.debug,
        "valgrind": options.valgrind,
        "valgrind_leak_check": options.valgrind_leak_check,
        "valgrind_args": options.valgrind_args,
        "no_execute": options.no_execute,
        "order": options.order,
        "per_test_coverage": options.per_test_coverage,
        "no_gtest_sharding": options.no_gtest_sharding,
        "max_retries": options.max_retries,
        "timeout": options.timeout,
        "update_tests": options.update_tests,
        "workers": options.workers,
    });
    let python = lit.python.display();
    let (mut process, mut messages) = process::start(&lit.python, &settings).map_err(|error| {
        LoadError::new(format!(
            "cannot start Python ({python}), which reads the suite's configs: {error}"
        ))
    })?;
    let mut catalog = Catalog::new(marker, discovery);
    let out_of_order = || LoadError::new(format!("{python} sent a message out of order"));
    let summary = loop {
        match messages.next() {
            Ok(Some(Message::Done(summary))) => break summary,
            Ok(Some(Message::Failed(fault))) => {
                return Err(LoadError {
                    message: fault.message,
                    reported: fault.reported,
                    lacks_lit: fault.lacks_lit,
                    failed_suite: fault.suite.as_deref().map(text::to_path),
                    held_back: fault.held_back,
                });
            }
            Ok(Some(Message::Lit(identity))) => {
                let findings = identity.needs_probes.then(|| judge(&identity));
                catalog.set_lit(&identity, findings);
            }
            Ok(Some(message)) => catalog.add(message).ok_or_else(out_of_order)?,
            Ok(None) => {
                let status = process
                    .end()
                    .map(|status| format!(" ({status})"))
                    .unwrap_or_default();
                return Err(LoadError::new(format!(
                    "{python} ended while reading the suite's configs{status}; floodlit needs a \
                     working Python 3.8 or newer"
                )));
            }
            Err(error) => {
                return Err(LoadError::new(format!(
                    "cannot understand {python}: {error}"
                )));
            }
        }
    };
    catalog.finish().ok_or_else(out_of_order)?;
    discovery.parallelism_groups = summary.parallelism_groups;
    discovery.warnings += summary.warnings;
    discovery.errors += summary.errors;
    discovery.modules = summary.modules.iter().map(|it| text::to_path(it)).collect();
    discovery.result_codes = summary.result_codes;
    discovery.xpass_is_failure = summary.xpass_is_failure;
    discovery.pool = Pool::serve(process, messages, summary.has_updaters)
        .map_err(|error| LoadError::new(format!("cannot start a thread: {error}")))?;
    discovery.pool.temporary_folder = summary.temporary_folder.as_deref().map(text::to_path);
    let provenance = Provenance {
        lit: lit
            .launcher
            .clone()
            .or(Some(text::to_path(&summary.package))),
        python: Some(lit.python.clone()),
        files_read: (summary.files_read.iter().map(|it| text::to_path(it))).collect(),
        started_programs: summary.started_programs,
    };
    Ok((provenance, summary.changes))
}
