//! The console while tests run.

use std::io::{self, Write};

use super::forecast::Forecast;
use super::progress::{DottedLine, TerminalBar};
use super::result::write_result;
use super::{Level, Options, RunningTest};
use crate::TestRecord;

/// Prints results as they arrive. Write errors are dropped: a closed pipe must not stop a run.
pub struct Display {
    options: Options,
    out: Box<dyn Write + Send>,
    /// One result's text, so that it takes one write.
    pending: Vec<u8>,
    forecast: Forecast,
    progress: Progress,
}

enum Progress {
    Hidden,
    Dotted(DottedLine),
    Terminal(TerminalBar),
}

impl Display {
    /// Prints the header on stdout. `expected_seconds` is the sum of the tests' expected times.
    pub fn start(
        options: &Options,
        selected: usize,
        discovered: usize,
        workers: usize,
        expected_seconds: f64,
    ) -> Display {
        let stdout = Box::new(io::stdout());
        let mut display = Display::new(stdout, options, selected, expected_seconds);
        display.write_header(discovered, workers);
        let wants_bar = !options.no_progress_bar && !options.terse_summary;
        let bar = wants_bar.then(|| TerminalBar::on_stdout(options.min_output_interval));
        match bar.flatten() {
            Some(mut bar) => {
                bar.tick(&display.forecast, &[]);
                display.progress = Progress::Terminal(bar);
            }
            None => display.start_dotted_line(),
        }
        display
    }

    /// As [`Display::start`], for an output that is not a terminal.
    pub fn start_on(
        out: Box<dyn Write + Send>,
        options: &Options,
        selected: usize,
        discovered: usize,
        workers: usize,
        expected_seconds: f64,
    ) -> Display {
        let mut display = Display::new(out, options, selected, expected_seconds);
        display.write_header(discovered, workers);
        display.start_dotted_line();
        display
    }

    /// Takes one finished test, and the time that it was expected to take.
    pub fn update(&mut self, test: &TestRecord, expected_seconds: f64) {
        self.forecast.complete(expected_seconds);
        if self.options.print_result_after.covers(test) {
            if let Progress::Dotted(line) = &mut self.progress {
                line.end(&mut self.pending);
            }
            let position = (self.forecast.completed, self.forecast.total);
            let _ = write_result(&mut self.pending, test, position, &self.options);
        }
        match &mut self.progress {
            Progress::Hidden => {}
            Progress::Dotted(line) => line.advance(&mut self.pending, self.forecast.fraction()),
            Progress::Terminal(bar) => bar.advance(&self.forecast, test),
        }
        self.flush();
    }

    /// Keeps a terminal's bar moving between results, and names the slow tests under it. `running`
    /// starts with the test that has run the longest.
    pub fn tick(&mut self, running: &[RunningTest]) {
        if let Progress::Terminal(bar) = &mut self.progress {
            bar.tick(&self.forecast, running);
        }
    }

    /// Prints a line on stderr, without tearing the bar.
    pub fn note(&mut self, line: &str) {
        if let Progress::Dotted(dotted) = &mut self.progress {
            dotted.end(&mut self.pending);
            self.flush();
        }
        self.progress.while_hidden(|| {
            let _ = writeln!(io::stderr(), "{line}");
        });
    }

    pub fn finish(mut self, interrupted: bool) {
        match &mut self.progress {
            Progress::Dotted(line) if !interrupted => line.end(&mut self.pending),
            Progress::Terminal(bar) => bar.finish(),
            _ => {}
        }
        self.flush();
    }

    fn new(
        out: Box<dyn Write + Send>,
        options: &Options,
        selected: usize,
        expected_seconds: f64,
    ) -> Display {
        let mut options = options.clone();
        if options.lit_major < 22 {
            options.test_output = options.test_output.max(options.most_output_asked);
            options.print_result_after = options.print_result_after.max(options.test_output);
        }
        // Before lit 22, `-q` overrode every other flag.
        if options.lit_major < 22 && options.terse_summary {
            options.print_result_after = Level::Off;
            options.progress_bar = false;
        }
        options.progress_bar &= !options.no_progress_bar;
        Display {
            options,
            out,
            pending: Vec::new(),
            forecast: Forecast::new(selected, expected_seconds),
            progress: Progress::Hidden,
        }
    }

    fn write_header(&mut self, discovered: usize, workers: usize) {
        if self.options.print_result_after == Level::Off && !self.options.progress_bar {
            return;
        }
        let count = match self.forecast.total {
            selected if selected == discovered => selected.to_string(),
            selected => format!("{selected} of {discovered}"),
        };
        let header = format!("-- Testing: {count} tests, {workers} workers --\n");
        self.pending.extend(header.as_bytes());
        self.flush();
    }

    fn start_dotted_line(&mut self) {
        if self.options.progress_bar {
            let mut line = DottedLine::default();
            line.advance(&mut self.pending, 0.0);
            self.progress = Progress::Dotted(line);
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        self.progress.while_hidden(|| {
            let _ = self.out.write_all(&self.pending);
            let _ = self.out.flush();
        });
        self.pending.clear();
    }
}

impl Progress {
    fn while_hidden(&self, print: impl FnOnce()) {
        match self {
            Progress::Terminal(bar) => bar.while_hidden(print),
            _ => print(),
        }
    }
}
