//! The part of the runtime that writes values down.
//!
//! The user's compiler builds it with `mod.rs`, so it must suit old releases too.

use std::cell::Cell;
use std::fmt::{self, Debug, Write as _};
use std::fs::File;
use std::io::Write as _;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{CHOICE_VARIABLE, LOG_VARIABLE, variable};

/// Every one of a watch's first visits is written down. After those, only a few in a row now and
/// then, and those around the visit that is expected to be the last.
pub const FIRST_VISITS: u64 = 200;
pub const VISITS_IN_A_ROW: u64 = 3;
pub const VISITS_AROUND_THE_LAST: u64 = 8;
const MOST_BYTES: usize = 200;

/// `Seen(&value).faultloc_note(watch)` compiles for any type. Where it has no `Debug`, the method
/// below does not apply, so the compiler goes on to that of [`Unseen`].
pub struct Seen<'a, T: ?Sized>(pub &'a T);

impl<T: Debug + ?Sized> Seen<'_, T> {
    pub fn faultloc_note(&self, watch: usize) {
        note(watch, &self.0);
    }
}

pub struct Unseen;

impl Unseen {
    pub fn faultloc_note(&self, _: usize) {}
}

impl<T: ?Sized> Deref for Seen<'_, T> {
    type Target = Unseen;

    fn deref(&self) -> &Unseen {
        &Unseen
    }
}

fn note(watch: usize, value: &dyn Debug) {
    static RECORDER: OnceLock<Option<Recorder>> = OnceLock::new();
    thread_local!(static IS_NOTING: Cell<bool> = const { Cell::new(false) });
    // A `Debug` may call the very code that is watched, and so may an allocator.
    if IS_NOTING.with(|is_noting| is_noting.replace(true)) {
        return;
    }
    if let Some(recorder) = RECORDER.get_or_init(Recorder::open) {
        recorder.note(watch, value);
    }
    IS_NOTING.with(|is_noting| is_noting.set(false));
}

struct Recorder {
    log: File,
    /// For each watch: the visit that is expected to be the last, and the visits so far.
    watches: Vec<(u64, AtomicU64)>,
}

impl Recorder {
    fn open() -> Option<Self> {
        let watch = |last: &str| (last.parse().unwrap_or(0), AtomicU64::new(0));
        Some(Self {
            log: File::options()
                .append(true)
                .open(variable(LOG_VARIABLE)?)
                .ok()?,
            watches: variable(CHOICE_VARIABLE)?
                .to_str()?
                .split(' ')
                .map(watch)
                .collect(),
        })
    }

    /// Writes a line at once, since the test may never end, or end in a crash.
    fn note(&self, watch: usize, value: &dyn Debug) {
        let Some((last, visits)) = self.watches.get(watch) else {
            return;
        };
        let visit = visits.fetch_add(1, Relaxed) + 1;
        // The gaps grow with the count, so that a billion visits take a thousand lines.
        let gap = (visit / 16).next_power_of_two();
        if visit <= FIRST_VISITS
            || visit % gap < VISITS_IN_A_ROW
            || visit.abs_diff(*last) <= VISITS_AROUND_THE_LAST
        {
            let mut text = BoundedText(String::new());
            let write = AssertUnwindSafe(|| write!(text, "{value:?}"));
            match catch_unwind(write) {
                Ok(Ok(())) => {}
                Ok(Err(_)) => text.0.push('…'),
                Err(_) => text.0 = "(its `Debug` panicked)".to_owned(),
            }
            let line = format!(
                "{} {watch} {visit} {}\n",
                std::process::id(),
                text.0.replace('\n', " ")
            );
            let _ = (&self.log).write_all(line.as_bytes());
        }
    }
}

/// Fails once it is full, which ends the printing of a huge or circular value.
struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if self.0.len() >= MOST_BYTES {
                return Err(fmt::Error);
            }
            self.0.push(character);
        }
        Ok(())
    }
}
