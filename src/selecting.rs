//! From the flags to what is selected, for every command that takes tests.

use floodlit_client::changed::Since;
use floodlit_client::{Selection, Store};
use floodlit_lit_compat::{Discovery, Loader};

use crate::failure::say;
use crate::finding::{Finder, NotFound, Origin};
use crate::flags::{Diagnostics, Flags, Shard};
use crate::{Failure, reports};

/// Finds the tests that the flags name, and says in `flags.found` with what. Fails unless there is
/// a test.
pub fn discover(flags: &mut Flags) -> Result<Discovery, Failure> {
    let finder = finder(flags, Loader::default())?;
    // `--changed` knows the changed sources from git.
    if flags.selection.changed.is_none() && flags.output.diagnostics >= Diagnostics::Warning {
        flags.stale_tools.start(finder.checkout());
    }
    Ok(find(flags, finder)?)
}

/// As [`discover`], for a command that builds, and needs to know what the configs read.
/// `flags.found` has what is known even if it fails.
pub fn discover_tracing(flags: &mut Flags) -> Result<Discovery, NotFound> {
    let mut loader = Loader::default();
    loader.traces_configs = true;
    let finder = finder(flags, loader)?;
    find(flags, finder)
}

fn finder(flags: &mut Flags, loader: Loader) -> Result<Finder, Failure> {
    let earlier = std::mem::take(&mut flags.found);
    let cache_folder = flags.shortcuts.cache_folder.path().ok();
    let mut finder = Finder::new(flags.load_options(), loader, cache_folder)?;
    // A command that discovers again keeps its build, whatever other commands have used meanwhile.
    let chosen = earlier.build.filter(|it| {
        matches!(
            it.origin,
            Origin::LastUsed | Origin::OnlyOne | Origin::Chosen
        )
    });
    finder.found.build = finder.found.build.or(chosen);
    flags.paths = finder.paths().iter().map(Into::into).collect();
    Ok(finder)
}

fn find(flags: &mut Flags, mut finder: Finder) -> Result<Discovery, NotFound> {
    let discovery = finder.find();
    flags.found = finder.found;
    discovery
}

/// In the order in which they start. `None` if nothing is selected, and that is no error.
/// A change that affects no test gives an empty selection, so that the reports are still written.
pub fn select(
    flags: &Flags,
    discovery: Discovery,
    store: &Store,
) -> Result<Option<Selection>, Failure> {
    arrange(flags, filter(flags, all_of(discovery)?), store)
}

pub fn all_of(discovery: Discovery) -> Result<Selection, Failure> {
    Selection::of_all(discovery).map_err(Failure::usage)
}

/// The first half of [`select`]: by name, by last verdict and by content.
pub fn filter(flags: &Flags, mut selection: Selection) -> Selection {
    let wanted = &flags.selection;
    selection.retain(|test| wanted.accepts_name(test));
    if wanted.filter_failed {
        selection.retain_failed();
    }
    if let Some(grep) = &wanted.grep {
        selection.retain_matching(grep);
    }
    selection
}

/// The second half of [`select`]: the shard, the change and the order.
pub fn arrange(
    flags: &Flags,
    mut selection: Selection,
    store: &Store,
) -> Result<Option<Selection>, Failure> {
    let wanted = &flags.selection;
    if selection.is_empty() {
        let discovered = selection.discovery().tests.len();
        let problem = format!("filter did not match any tests (of {discovered} discovered).");
        if !wanted.allow_empty_runs {
            let hint = "Use '--allow-empty-runs' to suppress this error.";
            return Err(Failure::usage(format!("{problem}  {hint}")));
        }
        let excuse = "Suppressing error because '--allow-empty-runs' was specified.";
        say("error", format!("{problem}  {excuse}"));
        return Ok(None);
    }

    if let Some(shard) = wanted.shard()? {
        let total = selection.len();
        selection.retain_shard(shard.number, shard.count);
        flags.note(describe_shard(shard, selection.len(), total));
        if selection.is_empty() && wanted.changed.is_none() {
            let hint = "Consider decreasing the number of shards.";
            say(
                "warning",
                format!("shard does not contain any tests.  {hint}"),
            );
            return Ok(None);
        }
    }
    selection.note_paths(&flags.paths);
    if flags.shortcuts.affected {
        selection.spare_unaffected();
    }
    if flags.shortcuts.no_recording {
        selection.record_no_functions();
    }
    // After the shard is cut: machines differ in their history, and so in what this keeps.
    if let Some(revision) = &wanted.changed {
        retain_changed(&mut selection, revision.as_deref(), flags, store)?;
    }
    selection.sort(wanted.order(), flags.execution.workers(), store);
    selection.truncate(wanted.max_tests.unwrap_or(usize::MAX));
    (flags.stale_tools).compare_with(&selection, flags.found.build.as_ref());
    flags.stale_tools.warn();
    Ok(Some(selection))
}

fn retain_changed(
    selection: &mut Selection,
    revision: Option<&str>,
    flags: &Flags,
    store: &Store,
) -> Result<(), Failure> {
    let mut outputs: Vec<_> = reports::files(&flags.reports).map(|it| it.1).collect();
    outputs.extend(flags.reports.pages.baseline.iter().cloned());
    outputs.extend(flags.shortcuts.cache_folder.path());
    let since = Since {
        revision,
        with_untracked: true,
        outputs: &outputs,
        test_paths: &flags.paths,
    };
    let summary = (selection.retain_changed(since, store)).map_err(Failure::usage)?;
    flags.note(summary);
    summary.left_out().into_iter().for_each(|it| flags.note(it));
    if let Some(warning) = &summary.warning
        && flags.output.diagnostics >= Diagnostics::Warning
    {
        say("warning", warning);
    }
    Ok(())
}

fn describe_shard(Shard { number, count }: Shard, size: usize, total: usize) -> String {
    const SHOWN: usize = 3;
    let numbers = (number..=total).step_by(count).take(SHOWN);
    let mut shown: Vec<String> = numbers.map(|number| number.to_string()).collect();
    shown.extend((size > SHOWN).then(|| "...".to_owned()));
    format!(
        "Selecting shard {number}/{count} = size {size}/{total} = tests #({count}*k)+{number} = [{}]",
        shown.join(", ")
    )
}
