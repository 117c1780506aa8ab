//! The time that the coverage runs after a failure may take.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub(super) struct TimeBudget {
    duration: Duration,
    initial_deadline: Instant,
    extended_deadline: OnceLock<Instant>,
}

impl TimeBudget {
    pub fn start(duration: Duration) -> Self {
        Self {
            duration,
            initial_deadline: Instant::now() + duration,
            extended_deadline: OnceLock::new(),
        }
    }

    /// Leaves at least half of the budget to the other tests, since a ranking needs passing tests
    /// however slow the failures are. Does nothing after the first call.
    pub fn finish_required_runs(&self) {
        self.extended_deadline.get_or_init(|| {
            self.initial_deadline
                .max(Instant::now() + self.duration / 2)
        });
    }

    /// Returns the time that a test may take while `waiting_count` others have yet to start. One
    /// slow test must not displace many.
    pub fn get_time_limit(&self, waiting_count: usize) -> Duration {
        const MANY_TESTS: usize = 8;
        let divisor = if waiting_count < MANY_TESTS { 1 } else { 4 };
        self.get_remaining_time().min(self.duration / divisor)
    }

    pub fn get_remaining_time(&self) -> Duration {
        let deadline = self
            .extended_deadline
            .get()
            .unwrap_or(&self.initial_deadline);
        deadline.saturating_duration_since(Instant::now())
    }
}
