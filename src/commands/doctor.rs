//! `floodlit doctor`: what is fast here, what is not, and the fix.

use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use floodlit_client::{Diagnosis, Selection, Session, Settings, Store};
use floodlit_report::counted;

use crate::failure::print;
use crate::finding::shown;
use crate::flags::Flags;
use crate::{Failure, running, selecting};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { mut flags }: Args) -> Result<ExitCode, Failure> {
    let store = Store::open(&flags.shortcuts.store_options());
    let config = floodlit_config::find(Path::new(".")).map_err(Failure::usage)?;
    let has_tests = !flags.paths.is_empty() || config.is_some_and(|it| !it.run.paths.is_empty());
    let mut selection = None;
    if has_tests {
        let discovery = selecting::discover(&mut flags)?;
        selection = selecting::select(&flags, discovery, &store)?;
    }
    print(&describe_found(&flags, selection.as_ref()))?;

    let folder = (selection.as_ref()).and_then(|it| it.discovery().temporary_folder());
    let session = Session::new(store, 1, folder).map_err(Failure::unfinished)?;
    let settings = Settings {
        workers: 1,
        ..Settings::default()
    };
    let plan = selection.map(|it| session.plan(it, settings, None));
    let mut text = String::from("\n");
    for Diagnosis {
        subject,
        finding,
        fix,
    } in session.diagnose(plan.as_ref())
    {
        let mark = if fix.is_some() { "slow" } else { "ok" };
        let _ = writeln!(text, "{mark:4}  {subject:10}  {finding}");
        text.extend(fix.map(|fix| format!("{:18}Fix: {fix}.\n", "")));
    }
    drop(plan);
    running::close(session, &flags);
    print(&text).map(|()| ExitCode::SUCCESS)
}

fn describe_found(flags: &Flags, selection: Option<&Selection>) -> String {
    let mut rows = Vec::new();
    match selection {
        None => rows.push((
            "Tests",
            "none. Name a suite to have it examined too".to_owned(),
        )),
        Some(selection) => {
            let (found, discovery) = (&flags.found, selection.discovery());
            let suites = counted(discovery.suites.len(), "suite");
            rows.push(("Tests", format!("{} in {suites}", selection.len())));
            let [major, minor, patch] = discovery.lit_version;
            let lit = found.provenance.lit.as_deref().map(shown);
            let lit = lit.map(|path| format!("{path} ({major}.{minor}.{patch})"));
            rows.push(("lit", lit.unwrap_or_else(|| "none is needed".into())));
            rows.extend((found.provenance.python.as_deref()).map(|it| ("Python", shown(it))));
            let build = found.build.as_ref();
            let build = build.map(|it| format!("{} ({})", shown(&it.tree.folder), it.origin));
            rows.push(("Build", build.unwrap_or_else(|| "none is needed".into())));
            let roots = selection.rules().iter().map(|it| &it.config.root);
            let mut configs: Vec<_> = roots.filter(|it| !it.as_os_str().is_empty()).collect();
            configs.dedup();
            let file = |root: &std::path::PathBuf| shown(&root.join(floodlit_config::FILE_NAME));
            rows.extend(configs.into_iter().map(|it| ("Settings", file(it))));
        }
    }
    let cache = flags.shortcuts.cache_folder.path();
    rows.extend(cache.map(|it| ("Cache", shown(&it))));
    let line = |(name, value)| format!("{name:9} {value}\n");
    rows.into_iter().map(line).collect()
}
