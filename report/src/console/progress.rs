//! How far the run has come, and the two ways to show it.

use std::time::{Duration, Instant};

use console::{Term, truncate_str};
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::running::{RunningTest, whole_seconds};
use crate::TestRecord;

pub(super) struct Estimate {
    pub completed: usize,
    pub total: usize,
    completed_seconds: f64,
    total_seconds: f64,
}

impl Estimate {
    pub fn new(total: usize, total_seconds: f64) -> Estimate {
        Estimate {
            completed: 0,
            total,
            completed_seconds: 0.0,
            total_seconds,
        }
    }

    pub fn complete(&mut self, expected_seconds: f64) {
        self.completed += 1;
        self.completed_seconds += expected_seconds.max(0.0);
    }

    /// By expected time where there is any, as slow tests run first. 1 only at the end.
    pub fn fraction(&self) -> f64 {
        if self.completed >= self.total {
            1.0
        } else if self.total_seconds > 0.0 {
            (self.completed_seconds / self.total_seconds).min(0.999)
        } else {
            self.completed as f64 / self.total as f64
        }
    }
}

/// lit's `Testing:  0.. 10.. 20..`, for output that cannot be redrawn.
#[derive(Default)]
pub(super) struct DottedLine {
    /// `None` until the line is begun.
    drawn: Option<usize>,
}

impl DottedLine {
    const TRACK: &[u8; 50] = b" 0.. 10.. 20.. 30.. 40.. 50.. 60.. 70.. 80.. 90.. ";

    pub fn advance(&mut self, out: &mut Vec<u8>, fraction: f64) {
        let drawn = self.drawn.unwrap_or_else(|| {
            out.extend(b"Testing: ");
            0
        });
        let reached = (fraction * Self::TRACK.len() as f64) as usize;
        // A number is never left half written.
        let reached = reached + usize::from(reached % 5 == 1);
        let reached = reached.clamp(drawn, Self::TRACK.len());
        out.extend(&Self::TRACK[drawn..reached]);
        self.drawn = Some(reached);
    }

    pub fn end(&mut self, out: &mut Vec<u8>) {
        if self.drawn.take().is_some() {
            out.push(b'\n');
        }
    }
}

pub(super) struct TerminalBar {
    bar: ProgressBar,
    started: Instant,
    drawn: Option<Instant>,
    interval: Duration,
    failures: usize,
    /// The time that the whole run seemed to need, when the last test ended.
    expected: Duration,
    slow: Vec<RunningTest>,
}

impl TerminalBar {
    const STEPS: u64 = 1000;
    const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
    /// A test is named once it has run for this long.
    const SLOW: Duration = Duration::from_secs(2);
    const SLOW_NAMED: usize = 4;
    /// The columns before the message.
    const BAR_WIDTH: usize = 38;

    /// `None` where stdout is not a terminal that can redraw a line.
    pub fn on_stdout(min_interval: f64) -> Option<TerminalBar> {
        let target = ProgressDrawTarget::stdout();
        if target.is_hidden() {
            return None;
        }
        let bar = ProgressBar::with_draw_target(Some(Self::STEPS), target);
        bar.set_style(style("green"));
        let interval = Duration::try_from_secs_f64(min_interval).unwrap_or_default();
        Some(TerminalBar {
            bar,
            started: Instant::now(),
            drawn: None,
            interval: interval.max(Self::SHORTEST_INTERVAL),
            failures: 0,
            expected: Duration::ZERO,
            slow: Vec::new(),
        })
    }

    pub fn advance(&mut self, estimate: &Estimate, ended: &TestRecord) {
        self.slow.retain(|test| !test.is(ended));
        let failed = ended.code.is_failure;
        self.failures += usize::from(failed);
        if failed && self.failures == 1 {
            self.bar.set_style(style("red"));
        }
        let expected = self.started.elapsed().as_secs_f64() / estimate.fraction();
        self.expected = Duration::try_from_secs_f64(expected).unwrap_or_default();
        if failed || self.is_due() {
            self.draw(estimate);
        }
    }

    pub fn tick(&mut self, estimate: &Estimate, running: &[RunningTest]) {
        let slow = running.iter().filter(|test| test.elapsed() >= Self::SLOW);
        self.slow = slow.cloned().collect();
        if self.is_due() {
            self.draw(estimate);
        }
    }

    fn is_due(&self) -> bool {
        self.drawn.is_none_or(|at| at.elapsed() >= self.interval)
    }

    fn draw(&mut self, estimate: &Estimate) {
        self.drawn = Some(Instant::now());
        let elapsed = self.started.elapsed();
        let mut status = format!("{} of {}", estimate.completed, estimate.total);
        if self.failures > 0 {
            status += &format!(", {} failed", self.failures);
        }
        status += &format!(", {}", whole_seconds(elapsed));
        // Once the expected end has passed, nothing is known about the time that is left.
        if let Some(left) = self.expected.checked_sub(elapsed) {
            status += &format!(", {:#} left", HumanDuration(left));
        }

        let width = usize::from(Term::stdout().size().1);
        let room = width.saturating_sub(Self::BAR_WIDTH);
        let mut lines = vec![truncate_str(&status, room, "").into_owned()];
        let named = self.slow.iter().take(Self::SLOW_NAMED);
        lines.extend(named.map(|test| test.line(width)));
        if let more @ 1.. = self.slow.len().saturating_sub(Self::SLOW_NAMED) {
            lines.push(format!("{:9}and {more} more", ""));
        }
        let position = (estimate.fraction() * Self::STEPS as f64) as u64;
        self.bar.set_position(position);
        self.bar.set_message(lines.join("\n"));
    }

    pub fn while_hidden(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

fn style(colour: &str) -> ProgressStyle {
    let template = format!("{{percent:>3}}% [{{bar:30.{colour}}}] {{msg}}");
    ProgressStyle::with_template(&template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ")
}
