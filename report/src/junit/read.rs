//! Reading one JUnit file.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::{
    BY_FUNCTION_STATUS, EXCLUDED_REASON, FLAKY_TYPE, INTERRUPTED_REASON, MISSING_FEATURES,
    NOTE_PROPERTY, PASSED_ONLY_PLAINLY_TYPE,
};
use crate::{Code, Note, Standing, Suite, TestRecord};

#[derive(Debug, thiserror::Error)]
#[error("cannot read the JUnit file {}: {problem}\nhint: {}", file.display(), problem.hint())]
pub struct JunitError {
    pub file: PathBuf,
    pub problem: JunitProblem,
}

#[derive(Debug, thiserror::Error)]
pub enum JunitProblem {
    #[error("{0}")]
    Unreadable(io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is cut off after {}", crate::text::counted(*tests, "test"))]
    CutOff { tests: usize },
    #[error("suite {suite:?} declares {declared} tests but holds {found}")]
    MissingTests {
        suite: String,
        declared: usize,
        found: usize,
    },
    #[error("it is not well-formed XML at line {line}: {cause}")]
    Malformed { line: usize, cause: String },
    #[error("it does not start with <testsuites> or <testsuite>")]
    NotJunit,
    #[error("it is neither UTF-8, nor UTF-16 with a byte order mark")]
    Encoding,
}

impl JunitProblem {
    fn hint(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "check the path, and that the run which writes it finished",
            Self::Empty | Self::CutOff { .. } | Self::MissingTests { .. } => {
                "the run or the copy was interrupted; copy the file again, or rerun its shard"
            }
            Self::Malformed { .. } | Self::NotJunit => {
                "give the file that --xunit-xml-output wrote, unchanged"
            }
            Self::Encoding => "save it as UTF-8",
        }
    }
}

#[derive(Default)]
pub(super) struct Document {
    pub tests: Vec<TestRecord>,
    pub elapsed: f64,
    pub notes: Vec<Note>,
    pub standings: Vec<(String, Standing)>,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Document, JunitProblem> {
    // A byte order mark selects UTF-16, which Windows PowerShell writes. Bad UTF-8 is let through:
    // before version 22, lit wrote in the locale's encoding.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.chars().take(2).any(|it| it == '\0') {
        return Err(JunitProblem::Encoding);
    }
    // As XML defines line ends.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.trim_start().chars().next() {
        None => return Err(JunitProblem::Empty),
        Some('<') => {}
        Some(_) => return Err(JunitProblem::NotJunit),
    }

    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    let mut parser = Parser::default();
    loop {
        let outcome = match reader.read_event() {
            Ok(Event::Eof) if parser.has_root && parser.open.is_empty() => {
                return Ok(parser.document);
            }
            Ok(Event::Eof) => return Err(parser.cut_off()),
            Ok(event) => parser.take(event),
            Err(error) => Err(Stop::Xml(error)),
        };
        let position = reader.buffer_position() as usize;
        match outcome {
            Ok(()) => {}
            Err(Stop::Problem(problem)) => return Err(problem),
            Err(Stop::Xml(_))
                if !text.trim_end().ends_with("</testsuites>")
                    && !text.as_bytes().iter().skip(position).any(|&b| b == b'>') =>
            {
                return Err(parser.cut_off());
            }
            Err(Stop::Xml(error)) => {
                let read = text.bytes().take(position);
                return Err(JunitProblem::Malformed {
                    line: 1 + read.filter(|&b| b == b'\n').count(),
                    cause: error.to_string(),
                });
            }
        }
    }
}

enum Stop {
    Xml(quick_xml::Error),
    Problem(JunitProblem),
}

impl<E: Into<quick_xml::Error>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Xml(error.into())
    }
}

enum Element {
    Suite { declared: usize, first_test: usize },
    Case,
    Failure { message: String },
    FlakyFailure,
    StackTrace,
    Other,
}

#[derive(Default)]
struct Parser {
    document: Document,
    has_root: bool,
    open: Vec<Element>,
    suites: Vec<Arc<Suite>>,
    /// Of the test case that is open.
    output: String,
    /// The heading and the log of each `<flakyFailure>` in the test case that is open.
    other_attempts: Vec<(String, String)>,
}

impl Parser {
    fn cut_off(&self) -> JunitProblem {
        let tests = self.document.tests.len();
        JunitProblem::CutOff { tests }
    }

    /// The log that text at this point of the file belongs to.
    fn open_log(&mut self) -> Option<&mut String> {
        match self.open.last()? {
            Element::Failure { .. } => Some(&mut self.output),
            Element::StackTrace => self.other_attempts.last_mut().map(|(_, log)| log),
            _ => None,
        }
    }

    fn take(&mut self, event: Event) -> Result<(), Stop> {
        match (event, self.open_log()) {
            (Event::Start(tag), _) => {
                let element = self.start(&tag)?;
                self.open.push(element);
            }
            (Event::End(_), _) => self.end().map_err(Stop::Problem)?,
            (Event::Text(text), Some(log)) => *log += &text.decode()?,
            (Event::CData(text), Some(log)) => *log += &text.decode()?,
            (Event::GeneralRef(entity), Some(log)) => *log += &resolve(&entity)?,
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart) -> Result<Element, Stop> {
        let name = tag.local_name();
        if self.open.is_empty() {
            if !matches!(name.as_ref(), b"testsuites" | b"testsuite") {
                return Err(Stop::Problem(JunitProblem::NotJunit));
            }
            self.has_root = true;
            self.document.elapsed = self.document.elapsed.max(seconds(tag)?.unwrap_or(0.0));
        }
        let in_case = matches!(self.open.last(), Some(Element::Case));
        let case = self.document.tests.last_mut().filter(|_| in_case);
        Ok(match (name.as_ref(), case) {
            (b"testsuite", _) => {
                self.suites.push(Arc::new(Suite {
                    name: attribute(tag, "name")?.into(),
                    ..Suite::default()
                }));
                Element::Suite {
                    declared: attribute(tag, "tests")?.parse().unwrap_or(0),
                    first_test: self.document.tests.len(),
                }
            }
            (b"testcase", _) => {
                let suite = self.suites.last().cloned().unwrap_or_default();
                let (class, name) = (attribute(tag, "classname")?, attribute(tag, "name")?);
                let path = path_in_suite(&suite.name, &class, &name);
                let mut test = TestRecord::new(suite, path, Code::PASS);
                test.elapsed = seconds(tag)?;
                if attribute(tag, "status")? == BY_FUNCTION_STATUS {
                    test.mark_by_function();
                }
                self.document.tests.push(test);
                Element::Case
            }
            (b"property", _) if attribute(tag, "name")? == NOTE_PROPERTY => {
                self.document
                    .notes
                    .push(Note::from_lines(&attribute(tag, "value")?));
                Element::Other
            }
            (kind @ (b"failure" | b"error"), Some(test)) => {
                let is_error = kind == b"error";
                test.code = if is_error {
                    Code::UNRESOLVED
                } else {
                    Code::FAIL
                };
                if attribute(tag, "type")? == FLAKY_TYPE {
                    test.details_mut().flaky = true;
                }
                let mut message: String = attribute(tag, "message")?.into();
                if let Some(standing) = Standing::parse(&message) {
                    self.document.standings.push((test.full_name(), standing));
                    message.clear();
                }
                Element::Failure { message }
            }
            (b"flakyFailure", Some(test))
                if attribute(tag, "type")? == PASSED_ONLY_PLAINLY_TYPE =>
            {
                test.details_mut().flaky = true;
                let heading = attribute(tag, "message")?.into();
                self.other_attempts.push((heading, String::new()));
                Element::FlakyFailure
            }
            (b"stackTrace", _) if matches!(self.open.last(), Some(Element::FlakyFailure)) => {
                Element::StackTrace
            }
            (b"skipped", Some(test)) if !test.code.is_failure => {
                test.elapsed = None;
                let reason = attribute(tag, "message")?;
                if let Some(features) = reason.strip_prefix(MISSING_FEATURES) {
                    test.details_mut().missing_features = vec![features.into()];
                }
                test.code = match &*reason {
                    EXCLUDED_REASON => Code::EXCLUDED,
                    INTERRUPTED_REASON => Code::SKIPPED,
                    _ => Code::UNSUPPORTED,
                };
                Element::Other
            }
            _ => Element::Other,
        })
    }

    fn end(&mut self) -> Result<(), JunitProblem> {
        match self.open.pop() {
            Some(Element::Suite {
                declared,
                first_test,
            }) => {
                let suite = self.suites.pop().unwrap_or_default();
                let found = self.document.tests.len() - first_test;
                if found < declared {
                    return Err(JunitProblem::MissingTests {
                        suite: suite.name.clone(),
                        declared,
                        found,
                    });
                }
            }
            Some(Element::Failure { message }) if self.output.is_empty() => self.output = message,
            Some(Element::Case) => {
                if let Some(test) = self.document.tests.last_mut() {
                    test.output = std::mem::take(&mut self.output).into();
                    for (heading, log) in self.other_attempts.drain(..) {
                        test.add_other_attempt(&heading, &log);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Undoes `JunitName::class`, as far as that can be done.
fn path_in_suite(suite: &str, class: &str, name: &str) -> String {
    let in_suite = class.strip_prefix(suite).and_then(|c| c.strip_prefix('.'));
    match in_suite.unwrap_or(class) {
        directory if directory.is_empty() || directory == suite => name.into(),
        directory => format!("{directory}/{name}"),
    }
}

/// Empty where the attribute is absent.
fn attribute<'a>(tag: &'a BytesStart, name: &str) -> Result<Cow<'a, str>, Stop> {
    Ok(match tag.try_get_attribute(name)? {
        Some(attribute) => attribute.unescape_value()?,
        None => Cow::default(),
    })
}

fn seconds(tag: &BytesStart) -> Result<Option<f64>, Stop> {
    let seconds = attribute(tag, "time")?.parse::<f64>().ok();
    Ok(seconds.filter(|seconds| seconds.is_finite() && *seconds >= 0.0))
}

fn resolve(entity: &BytesRef) -> Result<String, Stop> {
    if let Some(c) = entity.resolve_char_ref()? {
        return Ok(c.into());
    }
    let name = entity.decode()?;
    Ok(resolve_xml_entity(&name).map_or_else(|| format!("&{name};"), String::from))
}
