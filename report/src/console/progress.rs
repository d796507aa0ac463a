//! The two ways to show how far the run has come.

use std::time::{Duration, Instant};

use console::{Term, truncate_str};
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::forecast::Forecast;
use super::running::{RunningTest, whole_seconds};
use crate::TestRecord;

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
            slow: Vec::new(),
        })
    }

    pub fn advance(&mut self, forecast: &Forecast, ended: &TestRecord) {
        self.slow.retain(|test| !test.is(ended));
        let failed = ended.code.is_failure;
        self.failures += usize::from(failed);
        if failed && self.failures == 1 {
            self.bar.set_style(style("red"));
        }
        if failed || self.is_due() {
            self.draw(forecast);
        }
    }

    pub fn tick(&mut self, forecast: &Forecast, running: &[RunningTest]) {
        let slow = running.iter().filter(|test| test.elapsed() >= Self::SLOW);
        self.slow = slow.cloned().collect();
        if self.is_due() {
            self.draw(forecast);
        }
    }

    fn is_due(&self) -> bool {
        self.drawn.is_none_or(|at| at.elapsed() >= self.interval)
    }

    fn draw(&mut self, forecast: &Forecast) {
        self.drawn = Some(Instant::now());
        let elapsed = self.started.elapsed();
        let mut status = format!("{} of {}", forecast.completed, forecast.total);
        if self.failures > 0 {
            status += &format!(", {} failed", self.failures);
        }
        status += &format!(", {}", whole_seconds(elapsed));
        if let Some(left) = forecast.time_left() {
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
        let position = (forecast.fraction() * Self::STEPS as f64) as u64;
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
