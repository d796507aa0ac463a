//! The report files of a run: checked before it starts, and written after it.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use floodlit_client::{Memory, Selection};
use floodlit_report::{
    COMMENT_SIZE_LIMIT, Checkout, PageOptions, Run, TestRecord, write_html, write_json,
    write_junit, write_markdown, write_resultdb, write_time_trace,
};

use crate::Failure;
use crate::flags::ReportFlags;

#[derive(Clone, Copy, PartialEq)]
enum Format {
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
    checkout: Option<PathBuf>,
}

impl Reports {
    /// Fails if a file cannot be written. Changes none.
    pub fn check(flags: &ReportFlags) -> Result<Reports, Failure> {
        let asked = [
            (Format::Json, &flags.json),
            (Format::Junit, &flags.xunit_xml_output),
            (Format::ResultDb, &flags.resultdb_output),
            (Format::TimeTrace, &flags.time_trace_output),
            (Format::Markdown, &flags.markdown),
            (Format::Html, &flags.html),
        ];
        let asked = asked.into_iter();
        let reports = Reports {
            files: asked
                .filter_map(|(format, path)| Some((format, path.clone()?)))
                .collect(),
            failures_only: flags.report_failures_only,
            unique_names: flags.use_unique_output_file_name,
            checkout: None,
        };
        for (_, path) in &reports.files {
            let checked = reports.try_writing(path);
            checked.map_err(|error| Failure::usage(cannot_write(path, &error)))?;
        }
        Ok(reports)
    }

    pub fn need_output_of_passes(&self) -> bool {
        let mut formats = self.files.iter().map(|(format, _)| format);
        !self.failures_only && formats.any(|it| matches!(it, Format::Json | Format::ResultDb))
    }

    /// Notes what the pages need to know from before the run.
    pub fn prepare(&mut self, selection: &Selection, _memory: &Memory) {
        self.checkout = checkout_root(selection).filter(|_| self.has_pages());
    }

    fn has_pages(&self) -> bool {
        let mut formats = self.files.iter().map(|(format, _)| format);
        formats.any(|it| matches!(it, Format::Markdown | Format::Html))
    }

    /// Writes every file that it can.
    pub fn write(&self, run: Run) -> Result<(), Failure> {
        let checkout = self.checkout.as_ref().map(|root| Checkout::scan(root, run));
        let page = PageOptions {
            size_limit: Some(COMMENT_SIZE_LIMIT),
            checkout: checkout.unwrap_or_default(),
            ..PageOptions::default()
        };
        let tests = run.tests.iter().copied();
        let failures: Vec<&TestRecord> = tests.filter(|test| test.code.is_failure).collect();
        let for_lit = Run {
            tests: if self.failures_only {
                &failures
            } else {
                run.tests
            },
            ..run
        };
        let mut outcome = Ok(());
        for (format, path) in &self.files {
            let written = self.create(path).and_then(|file| {
                let out = &mut BufWriter::new(file);
                match format {
                    Format::Json => write_json(out, for_lit),
                    Format::Junit => write_junit(out, for_lit),
                    Format::ResultDb => write_resultdb(out, for_lit),
                    Format::TimeTrace => write_time_trace(out, for_lit),
                    Format::Markdown => write_markdown(out, run, &page),
                    Format::Html => write_html(out, run, &page),
                }?;
                out.flush()
            });
            let fail = |error| Failure::unfinished(cannot_write(path, &error));
            outcome = outcome.and(written.map_err(fail));
        }
        outcome
    }

    fn try_writing(&self, path: &Path) -> io::Result<()> {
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

    fn create(&self, path: &Path) -> io::Result<File> {
        if self.unique_names {
            Ok(unique_file(path)?.keep()?.0)
        } else {
            File::create(path)
        }
    }
}

/// What paths in the pages for reviewers are relative to: the repository, or else this folder.
fn checkout_root(selection: &Selection) -> Option<PathBuf> {
    let mut folders = selection.tests().next()?.suite().source_root.ancestors();
    let repository = folders.find(|folder| folder.join(".git").exists());
    (repository.map(Into::into)).or_else(|| std::env::current_dir().ok())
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

fn cannot_write(path: &Path, error: &io::Error) -> String {
    let path = path.display();
    format!(
        "cannot write the report '{path}': {error}. Name a file in a folder that can be written"
    )
}
