//! How far the run has come, and the two ways to show it.

use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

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
}

impl TerminalBar {
    const STEPS: u64 = 1000;
    const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

    /// `None` where stdout is not a terminal that can redraw a line.
    pub fn on_stdout(min_interval: f64) -> Option<TerminalBar> {
        let target = ProgressDrawTarget::stdout();
        if target.is_hidden() {
            return None;
        }
        let bar = ProgressBar::with_draw_target(Some(Self::STEPS), target);
        bar.set_style(style("green"));
        bar.tick();
        let interval = Duration::try_from_secs_f64(min_interval).unwrap_or_default();
        Some(TerminalBar {
            bar,
            started: Instant::now(),
            drawn: None,
            interval: interval.max(Self::SHORTEST_INTERVAL),
            failures: 0,
        })
    }

    pub fn advance(&mut self, estimate: &Estimate, failed: bool) {
        self.failures += usize::from(failed);
        if failed && self.failures == 1 {
            self.bar.set_style(style("red"));
        }
        if !failed && self.drawn.is_some_and(|at| at.elapsed() < self.interval) {
            return;
        }
        self.drawn = Some(Instant::now());

        let fraction = estimate.fraction();
        let mut message = format!("{} of {}", estimate.completed, estimate.total);
        if self.failures > 0 {
            message += &format!(", {} failed", self.failures);
        }
        let left = self.started.elapsed().as_secs_f64() * (1.0 - fraction) / fraction;
        if let Ok(left) = Duration::try_from_secs_f64(left) {
            message += &format!(", {:#} left", HumanDuration(left));
        }
        let position = (fraction * Self::STEPS as f64) as u64;
        self.bar.set_position(position);
        self.bar.set_message(message);
    }

    pub fn while_hidden(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    /// An interrupted run keeps its bar, to show how far it came.
    pub fn finish(&self, interrupted: bool) {
        if interrupted {
            self.bar.abandon();
        } else {
            self.bar.finish_and_clear();
        }
    }
}

fn style(colour: &str) -> ProgressStyle {
    let template = format!("{{percent:>3}}% [{{bar:30.{colour}}}] {{wide_msg}}");
    ProgressStyle::with_template(&template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ")
}
