//! The Python process in which the suite's own lit reads configs and runs the pool.

mod catalog;
pub mod locate;
mod messages;
pub mod pool;
mod process;
pub mod result;

use std::path::PathBuf;
use std::sync::Arc;

use floodlit_proto::text;
use serde_json::json;

use crate::options::Marker;
use crate::{Discovery, LoadError, LoadOptions, Loader, Pool, Provenance};
use catalog::Catalog;
use messages::Message;

/// Adds the tests under `inputs` to the discovery, and leaves Python running as its pool.
pub fn add_tests(
    loader: &Loader,
    options: &LoadOptions,
    inputs: &[PathBuf],
    marker: Arc<Marker>,
    discovery: &mut Discovery,
) -> Result<Provenance, LoadError> {
    let lit = locate::locate(options, &loader.preferred_lits, inputs)?;
    let texts = |paths: &[PathBuf]| paths.iter().map(text::from_os).collect::<Vec<_>>();
    let site_configs = loader.site_configs.iter();
    let site_configs = site_configs.map(|(own, site)| [own, site].map(text::from_os));
    let settings = json!({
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
    Ok(Provenance {
        lit: lit.launcher.or(Some(text::to_path(&summary.package))),
        python: Some(lit.python),
        files_read: (summary.files_read.iter().map(|it| text::to_path(it))).collect(),
        started_programs: summary.started_programs,
    })
}
