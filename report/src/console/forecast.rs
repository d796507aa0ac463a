//! How far a run has come, and how long the rest may take.

use std::time::{Duration, Instant};

/// Before this share of the work is done, its pace says little.
const LEAST_FRACTION: f64 = 0.05;
const MARK_EVERY: f64 = 0.005;

pub struct Forecast {
    pub(super) completed: usize,
    pub(super) total: usize,
    completed_seconds: f64,
    total_seconds: f64,
    /// Fractions that were reached, and when.
    marks: Vec<(f64, Instant)>,
    end: Option<Instant>,
}

impl Forecast {
    /// `total_seconds` is the sum of the tests' expected times.
    pub fn new(total: usize, total_seconds: f64) -> Forecast {
        Forecast {
            completed: 0,
            total,
            completed_seconds: 0.0,
            total_seconds,
            marks: Vec::new(),
            end: None,
        }
    }

    pub fn complete(&mut self, expected_seconds: f64) {
        self.complete_at(expected_seconds, Instant::now());
    }

    /// `None` while too little is done to tell, and once the expected end has passed.
    pub fn time_left(&self) -> Option<Duration> {
        self.end?.checked_duration_since(Instant::now())
    }

    /// The pace is that of the later half of the work so far. That leaves out a slow start, as when
    /// files are first sent to a fleet.
    fn complete_at(&mut self, expected_seconds: f64, now: Instant) {
        self.completed += 1;
        self.completed_seconds += expected_seconds.max(0.0);
        let done = self.fraction();
        if (self.marks.last()).is_none_or(|(last, _)| done >= last + MARK_EVERY) {
            self.marks.push((done, now));
        }
        let halfway = self.marks.partition_point(|(it, _)| *it <= done / 2.0);
        let earlier = self.marks.get(halfway).filter(|_| done >= LEAST_FRACTION);
        self.end = earlier.and_then(|(then_done, then)| {
            let pace = (now - *then).as_secs_f64() / (done - then_done);
            now.checked_add(Duration::try_from_secs_f64(pace * (1.0 - done)).ok()?)
        });
    }

    /// By expected time where there is any, as slow tests run first. 1 only at the end.
    pub(super) fn fraction(&self) -> f64 {
        if self.completed >= self.total {
            1.0
        } else if self.total_seconds > 0.0 {
            (self.completed_seconds / self.total_seconds).min(0.999)
        } else {
            self.completed as f64 / self.total as f64
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_start_does_not_count_towards_the_time_left() {
        let (mut forecast, start) = (Forecast::new(1000, 1000.0), Instant::now());
        forecast.complete_at(1.0, start);
        for number in 1..1000 {
            let now = start + Duration::from_millis(5000 + 10 * number);
            forecast.complete_at(1.0, now);
            let end = forecast.end.map(|end| (end - start).as_secs_f64().round());
            assert_eq!(end, (number >= 49).then_some(15.0), "{number}");
        }
    }
}
