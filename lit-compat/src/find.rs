//! Sends each input to the kind of suite that it is in, and gathers the tests.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use crate::options::Marker;
use crate::python_text::absolute_path;
use crate::toml_suite::TomlSuites;
use crate::{
    Discovery, LoadError, LoadOptions, Loader, Provenance, probes, python, temporary_folder,
};

/// Finds the tests under the inputs. There may be none.
pub fn find_tests(options: &LoadOptions) -> Result<Discovery, LoadError> {
    let found = Loader::default().find_tests(options);
    Ok(found.map_err(LoadError::print_held_back)?.0)
}

impl Loader {
    /// As [`find_tests`]. What lit says of a config that fails is
    /// [held back](LoadError::print_held_back), so that the caller can try again with a site config.
    pub fn find_tests(&self, options: &LoadOptions) -> Result<(Discovery, Provenance), LoadError> {
        gather(self, options)
    }
}

fn gather(loader: &Loader, options: &LoadOptions) -> Result<(Discovery, Provenance), LoadError> {
    let mut discovery = Discovery::empty();
    let marker = Arc::new(Marker::new(options));
    let mut toml = TomlSuites::new(options, marker.clone());
    let mut lit_inputs = Vec::new();
    let mut strays = Vec::new();
    'inputs: for input in &options.inputs {
        let path = absolute_path(input);
        for folder in path.ancestors() {
            if options.has_lit_config(folder) {
                lit_inputs.push(input.clone());
                continue 'inputs;
            }
            if toml.is_root(folder)? {
                let before = (discovery.tests.len(), lit_inputs.len());
                toml.collect(folder, &path, &mut discovery, &mut lit_inputs)?;
                if before == (discovery.tests.len(), lit_inputs.len()) {
                    if options.inputs.len() == 1 && !path.exists() {
                        return Err(outside_any_suite(input));
                    }
                    discovery.warn(options, "input {} contained no tests", input);
                }
                continue 'inputs;
            }
        }
        strays.push(input);
    }
    if let Some(first) = strays
        .first()
        .filter(|_| strays.len() == options.inputs.len())
    {
        return Err(outside_any_suite(first));
    }
    for input in strays {
        discovery.warn(options, "unable to find test suite for {}", input);
        discovery.warn(options, "input {} contained no tests", input);
    }
    if lit_inputs.is_empty() {
        discovery.pool.temporary_folder = temporary_folder::choose();
        return Ok((discovery, Provenance::default()));
    }
    let lit = python::locate::locate(options, &loader.preferred_lits, &lit_inputs)?;
    let request = python::Request {
        lit: &lit,
        loader,
        options,
        inputs: &lit_inputs,
        marker,
        purpose: python::Purpose::Tests,
    };
    let judge = |identity: &_| probes::judge(loader, &lit, identity);
    let (provenance, _) = python::add_tests(request, &mut discovery, judge)?;
    Ok((discovery, provenance))
}

impl Discovery {
    fn warn(&mut self, options: &LoadOptions, wording: &str, input: &Path) {
        self.warnings += 1;
        if options.diagnostic_level >= crate::DiagnosticLevel::Warning {
            let quoted = crate::python_text::repr(&floodlit_proto::text::from_os(input));
            let warning = wording.replace("{}", &quoted);
            let _closed = writeln!(io::stderr(), "floodlit: warning: {warning}");
        }
    }
}

fn outside_any_suite(input: &Path) -> LoadError {
    let name = input.display();
    let cause = if input.exists() {
        format!(
            "{name} is in no test suite: no folder at or above it has a lit.cfg.py, a \
             lit.site.cfg.py, or a floodlit.toml with a [suite]"
        )
    } else {
        format!("{name} does not exist")
    };
    LoadError::new(format!(
        "did not discover any tests for provided path(s): {cause}"
    ))
}
