//! Cancelling running processes.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A request, from any thread, that running processes end and no more start.
#[derive(Debug, Default)]
pub struct Stop(Mutex<Option<Instant>>);

impl Stop {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn request(&self) {
        self.request_after(Duration::ZERO);
    }

    /// Replaces any earlier request.
    pub fn request_after(&self, delay: Duration) {
        *self.0.lock().unwrap() = Some(Instant::now() + delay);
    }

    /// Lets work go on for `delay` after a request, unless there is another.
    pub fn postpone(&self, delay: Duration) {
        if let Some(due) = &mut *self.0.lock().unwrap() {
            *due = Instant::now() + delay;
        }
    }

    /// Whether processes must end now.
    pub fn is_due(&self) -> bool {
        (self.0.lock().unwrap()).is_some_and(|due| due <= Instant::now())
    }

    /// Whether there has been a request, even one that is postponed.
    pub fn is_requested(&self) -> bool {
        self.0.lock().unwrap().is_some()
    }
}
