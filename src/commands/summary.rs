//! `floodlit summary`: a change, summed up for its reviewers.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use floodlit_client::changed::{Base, Repository, Since, describe_change};
use floodlit_client::{Selection, Store, StoreOptions};
use floodlit_lit_compat::{LoadOptions, Loader};
use floodlit_proto::text;
use floodlit_report::write_change_summary;

use crate::failure::{print, say};
use crate::finding::Finder;
use crate::flags::{CacheFolderFlag, ConfigFlags, named};
use crate::{Failure, reports};

#[derive(clap::Args)]
pub struct Args {
    /// Where the tests are that the change may select [default: `summary.tests` in
    /// floodlit.toml]
    #[arg(value_name = "TEST_PATH")]
    paths: Vec<PathBuf>,
    /// The branch that the change is for [default: the default branch]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Write to this file, and not to standard output
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Where the whole diff is [default: in GitHub Actions, the pull request's]
    #[arg(long, value_name = "URL")]
    diff_url: Option<String>,
    #[command(flatten)]
    configs: ConfigFlags,
    #[command(flatten)]
    cache_folder: CacheFolderFlag,
}

pub fn run(mut args: Args) -> Result<ExitCode, Failure> {
    let here = Path::new(".");
    let config = floodlit_config::find(here).map_err(Failure::usage)?;
    let config = config.unwrap_or_default();
    let repository = Repository::around(here).map_err(Failure::usage)?;
    let revision = args.base.as_deref().or(config.changed.base.as_deref());
    let base = repository.base(revision).map_err(Failure::usage)?;
    let event = named(env::var_os("GITHUB_EVENT_PATH"));
    let change = describe_change(&repository, &base, &config, event.as_deref());
    let mut change = change.map_err(Failure::usage)?;
    change.diff_url = args.diff_url.take().or(change.diff_url);

    if args.paths.is_empty() {
        let configured = config.summary.tests.iter();
        args.paths = configured.map(|it| config.root.join(it)).collect();
    }
    if args.paths.is_empty() {
        say(
            "note",
            "give a TEST_PATH to add the tests that the change selects",
        );
    } else {
        change.selected_tests = Some(selected_tests(&args, &base)?);
    }

    let mut markdown = Vec::new();
    write_change_summary(&mut markdown, &change).map_err(Failure::unfinished)?;
    match args.markdown.as_ref().filter(|it| !reports::is_stdout(it)) {
        Some(file) => fs::write(file, markdown)
            .map_err(|error| Failure::usage(reports::cannot_write(file, &error)))?,
        None => print(&String::from_utf8_lossy(&markdown))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn selected_tests(args: &Args, base: &Base) -> Result<Vec<String>, Failure> {
    let store = Store::open(&StoreOptions {
        folder: args.cache_folder.path().ok(),
        results: false,
    });
    let options = LoadOptions {
        inputs: args.paths.clone(),
        ..args.configs.load_options()
    };
    let cache_folder = args.cache_folder.path().ok();
    let discovery = Finder::new(options, Loader::default(), cache_folder)?.find()?;
    let mut selection = Selection::of_all(discovery).map_err(Failure::usage)?;
    let since = Since {
        revision: Some(&base.commit),
        with_untracked: false,
        outputs: &[],
        test_paths: &[],
    };
    (selection.retain_changed(since, &store)).map_err(Failure::usage)?;
    let names = selection.tests().map(|test| test.full_name());
    Ok(names.map(|it| text::display(&it).into_owned()).collect())
}
