//! The report files of a run: checked before it starts, and written after it.

mod actions;
mod flags;
pub mod reproduce;
mod stdout;

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use floodlit_client::{Baseline, Selection, head_commit};
use floodlit_lit_compat::LoadOptions;
use floodlit_report::{
    COMMENT_SIZE_LIMIT, Checkout, JunitResults, Note, NotedRun, PageOptions, Review, Run,
    TestRecord, write_time_trace,
};

use crate::Failure;
use crate::finding::repository_around;
use crate::flags::ReportFlags;
use actions::{Actions, CommandsStopped};
pub use flags::PageFlags;
pub use stdout::is_stdout;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Junit,
    ResultDb,
    TimeTrace,
    Markdown,
    Html,
}

pub struct Reports {
    files: Vec<(Format, PathBuf)>,
    failures_only: bool,
    unique_names: bool,
    page: PageOptions,
    actions: Option<Actions>,
    commands_stopped: Option<CommandsStopped>,
    /// What paths in the pages for reviewers are relative to.
    pub checkout: Option<PathBuf>,
    pub notes: Vec<Note>,
    pub review: Review,
    /// What `--baseline` names.
    baseline: Option<JunitResults>,
    /// A coordinator may want the HTML, whatever the flags say.
    pub is_sent: bool,
}

/// Those that the flags ask for.
pub fn files(flags: &ReportFlags) -> impl Iterator<Item = (Format, PathBuf)> {
    let asked = [
        (Format::Json, &flags.json),
        (Format::Junit, &flags.xunit_xml_output),
        (Format::ResultDb, &flags.resultdb_output),
        (Format::TimeTrace, &flags.time_trace_output),
        (Format::Markdown, &flags.pages.markdown),
        (Format::Html, &flags.pages.html),
    ];
    (asked.into_iter()).filter_map(|(format, path)| Some((format, path.clone()?)))
}

impl Reports {
    /// Fails if a file cannot be written, or a baseline read. Changes none. If a report goes to
    /// standard output, all else that is printed goes to standard error from now on.
    pub fn check(flags: &ReportFlags) -> Result<Reports, Failure> {
        let pages = &flags.pages;
        let baseline = JunitResults::read_files(&pages.baseline).map_err(Failure::usage)?;
        let limit = (pages.markdown_limit).map(|it| usize::try_from(it).unwrap_or(usize::MAX));
        let mut actions = Actions::of_this_step().filter(|_| !pages.no_actions_output);
        if let Some(Actions { step_summary }) = &mut actions {
            step_summary.take_if(|file| pages.markdown.as_ref() == Some(file));
        }
        let reports = Reports {
            files: files(flags).collect(),
            failures_only: flags.report_failures_only,
            unique_names: flags.use_unique_output_file_name,
            page: PageOptions {
                title: pages.title.clone(),
                size_limit: Some(limit.unwrap_or(COMMENT_SIZE_LIMIT)),
                run_command: pages.reproduce_with.clone(),
                ..PageOptions::default()
            },
            actions,
            commands_stopped: None,
            checkout: None,
            notes: Vec::new(),
            review: Review {
                commit: pages.commit.clone(),
                files_url: actions::files_url(),
                report_url: pages.report_url.clone(),
                ..Review::default()
            },
            baseline: (!pages.baseline.is_empty()).then_some(baseline),
            is_sent: false,
        };
        let for_stdout = reports.files.iter().filter(|(_, path)| is_stdout(path));
        if for_stdout.count() > 1 {
            return Err(Failure::usage(
                "only one report can go to standard output. Name a file for the others",
            ));
        }
        for (_, path) in &reports.files {
            let checked = reports.try_writing(path);
            checked.map_err(|error| Failure::usage(cannot_write(path, &error)))?;
        }
        Ok(reports)
    }

    /// `None` without `--baseline`. The error says why its files cannot serve.
    pub fn baseline(&self, run: Run) -> Option<Result<Baseline, String>> {
        let baseline = Baseline::from_junit(self.baseline.as_ref()?, run.tests);
        Some(
            baseline
                .ok_or_else(|| "the file that --baseline names ran none of these tests".to_owned()),
        )
    }

    pub fn noted<'a>(&'a self, run: Run<'a>) -> NotedRun<'a> {
        let (notes, review) = (&self.notes, &self.review);
        NotedRun { run, notes, review }
    }

    pub fn need_output_of_passes(&self) -> bool {
        let mut formats = self.files.iter().map(|(format, _)| format);
        !self.failures_only && formats.any(|it| matches!(it, Format::Json | Format::ResultDb))
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Call it before the first test's output is shown.
    pub fn before_tests(&mut self, selection: &Selection, options: &LoadOptions) {
        if !self.has_pages() {
            return;
        }
        self.commands_stopped = self.actions.as_ref().map(|_| CommandsStopped::new());
        let first = selection.tests().next();
        self.checkout = first.and_then(|test| checkout_around(&test.suite().source_root));
        if self.review.commit.is_none() {
            self.review.commit = self.checkout.as_deref().and_then(head_commit);
        }
        if let Some(root) = &self.checkout
            && self.page.run_command.is_none()
        {
            self.page.run_command = reproduce::command(options, root);
            self.page.suite_folders = reproduce::suite_folders(selection, root);
        }
    }

    fn has_pages(&self) -> bool {
        let mut formats = self.files.iter().map(|(format, _)| format);
        self.is_sent
            || self.actions.is_some()
            || formats.any(|it| matches!(it, Format::Markdown | Format::Html))
    }

    fn scan_checkout(&mut self, run: Run) {
        if let Some(root) = self.checkout.take() {
            self.page.checkout = Checkout::scan(&root, run);
        }
    }

    pub fn markdown(mut self, run: Run) -> String {
        self.scan_checkout(run);
        let mut text = Vec::new();
        self.noted(run)
            .write_markdown(&mut text, &self.page)
            .expect("memory can be written");
        String::from_utf8_lossy(&text).into_owned()
    }

    pub fn html(&mut self, run: Run) -> Vec<u8> {
        self.scan_checkout(run);
        let mut page = Vec::new();
        (self.noted(run).write_html(&mut page, &self.page)).expect("memory can be written");
        page
    }

    /// Writes every file that it can.
    pub fn write(mut self, run: Run) -> Result<(), Failure> {
        self.scan_checkout(run);
        let tests = run.tests.iter().copied();
        // A failed attempt is never left out, whatever the verdict.
        let failures = tests.filter(|test| test.code.is_failure || test.passed_only_plainly());
        let failures: Vec<&TestRecord> = failures.collect();
        let for_lit = Run {
            tests: if self.failures_only {
                &failures
            } else {
                run.tests
            },
            ..run
        };
        let noted = |run| self.noted(run);
        let mut outcome = Ok(());
        for (format, path) in &self.files {
            let written = self.create(path).and_then(|file| {
                let out = &mut BufWriter::new(file);
                match format {
                    Format::Json => noted(for_lit).write_json(out),
                    Format::Junit => noted(for_lit).write_junit(out),
                    Format::ResultDb => noted(for_lit).write_resultdb(out),
                    Format::TimeTrace => write_time_trace(out, for_lit),
                    Format::Markdown => noted(run).write_markdown(out, &self.page),
                    Format::Html => noted(run).write_html(out, &self.page),
                }?;
                out.flush()
            });
            // A reader that has gone, as `head` does, is no error.
            let has_gone = |it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe;
            if is_stdout(path) && written.as_ref().is_err_and(has_gone) {
                continue;
            }
            let fail = |error| Failure::unfinished(cannot_write(path, &error));
            outcome = outcome.and(written.map_err(fail));
        }
        self.commands_stopped = None;
        if let Some(actions) = &self.actions {
            actions.write(self.noted(run), &self.page);
        }
        outcome
    }

    fn try_writing(&self, path: &Path) -> io::Result<()> {
        if is_stdout(path) {
            return stdout::reserve().map(drop);
        }
        if self.unique_names {
            return unique_file(path).map(drop);
        }
        match fs::metadata(path) {
            // Opening a pipe would wait for its reader, and closing it would end the reader.
            Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
            Ok(_) => OpenOptions::new().write(true).open(path).map(drop),
            Err(_) => File::create(path)
                .and_then(|_| fs::canonicalize(path))
                .and_then(fs::remove_file),
        }
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Write>> {
        if is_stdout(path) {
            stdout::reserve()
        } else if self.unique_names {
            Ok(Box::new(unique_file(path)?.keep()?.0))
        } else {
            Ok(Box::new(File::create(path)?))
        }
    }
}

/// The repository that holds `folder`, or else the current folder.
pub fn checkout_around(folder: &Path) -> Option<PathBuf> {
    (repository_around(folder).map(Into::into)).or_else(|| std::env::current_dir().ok())
}

/// `out/results.xml` gives `out/results.RANDOM.xml`.
fn unique_file(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let mut prefix = path.file_stem().unwrap_or_default().to_owned();
    prefix.push(".");
    let mut suffix = OsString::new();
    suffix.extend(
        path.extension()
            .into_iter()
            .flat_map(|it| [".".as_ref(), it]),
    );
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).suffix(&suffix).tempfile_in(folder)
}

pub fn cannot_write(path: &Path, error: &io::Error) -> String {
    let path = path.display();
    format!(
        "cannot write the report '{path}': {error}. Name a file in a folder that can be written"
    )
}
