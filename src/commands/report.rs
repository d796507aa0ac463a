//! `floodlit report`: one report from the JUnit files of many shards.

use std::path::PathBuf;
use std::process::ExitCode;

use floodlit_client::Triage;
use floodlit_report::{JunitResults, Standing};

use crate::Failure;
use crate::failure::print;
use crate::failure::say;
use crate::flags::ReportFlags;
use crate::reports::{PageFlags, Reports, checkout_around};

#[derive(clap::Args)]
pub struct Args {
    /// A file from --xunit-xml-output, floodlit's or lit's
    #[arg(value_name = "JUNIT", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    pages: PageFlags,
    /// Write the merged results as JUnit XML
    #[arg(long, value_name = "PATH")]
    xunit_xml_output: Option<PathBuf>,
    /// Where the tests' sources are [default: the repository around this folder]
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,
}

/// Failed tests are what it reports, and no failure of its own.
pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let results = JunitResults::read_files(&args.files).map_err(Failure::usage)?;
    if results.repeated > 0 {
        let count = results.repeated;
        let message = format!("{count} of the results repeat a test; the worst of each is kept");
        say("note", message);
    }
    let mut reports = Reports::check(&ReportFlags {
        pages: args.pages,
        xunit_xml_output: args.xunit_xml_output,
        ..ReportFlags::default()
    })?;
    reports.checkout = match args.checkout {
        Some(folder) if !folder.is_dir() => {
            let folder = folder.display();
            return Err(Failure::usage(format!("--checkout {folder} is no folder")));
        }
        given => given.or_else(|| checkout_around(&std::env::current_dir().ok()?)),
    };
    reports.notes = results.notes().to_vec();
    reports.review.standings = results.standings().clone();
    results.with_run(|run| {
        match reports.baseline(run) {
            Some(Ok(baseline)) => {
                let flaky = Triage::flaky(run.tests, None, None);
                let mut standings = Triage::default().standings(run.tests, Some(&baseline), &flaky);
                // Only the run knew what is quarantined.
                let given = std::mem::take(&mut reports.review.standings).into_iter();
                standings.extend(given.filter(|(_, it)| *it == Standing::Quarantined));
                reports.review.standings = standings;
            }
            Some(Err(cause)) => say("warning", format!("there is no baseline: {cause}")),
            None => {}
        }
        match reports.has_files() {
            true => reports.write(run),
            false => print(&reports.markdown(run)),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
