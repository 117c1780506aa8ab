//! The crate that changed code calls to ask which mutant is in force.
//!
//! The user's compiler builds this folder alone, so it must suit old releases too.

pub mod values;

use std::any::type_name;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Seek, Write};
use std::ops::{Add, Sub};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Names the file that this process appends to.
pub const LOG_VARIABLE: &str = "FAULTLOC_PROBE_LOG";
/// Holds numbers: how often a mutant may apply, the start and the end of the visits on which it does
/// (two zeros for all), and then the mutants in force. Without it, the log is a census: the number
/// of each mutant that could have applied, as two bytes. For [`values`], it holds the visit of each
/// watch that is expected to be the last.
pub const CHOICE_VARIABLE: &str = "FAULTLOC_PROBE_CHOICE";
pub const RUNAWAY_EXIT_CODE: i32 = 113;
pub const MOST_MUTANTS: usize = 4096;

/// Which of the `count` changes that start at `first` is in force, from 1. Zero for none.
pub fn pick(first: u16, count: u16) -> u16 {
    static SETTING: OnceLock<Option<ActiveMutants>> = OnceLock::new();
    let setting = SETTING.get_or_init(ActiveMutants::read).as_ref();
    setting.map_or(0, |setting| setting.pick(first, count))
}

/// The mutant `first` adds one, the next subtracts one, and the third negates.
///
/// Any type may pass through here, so that the call compiles without our knowing the type.
pub fn alter<T>(first: u16, mut value: T) -> T {
    // SAFETY: the pointer is to a value of the named type.
    unsafe { alter_named(first, type_name::<T>(), &mut value as *mut T as *mut u8) };
    value
}

/// Every type that is not built in has its crate in its name, so none can pass for one of these.
unsafe fn alter_named(first: u16, name: &str, value: *mut u8) {
    macro_rules! shift {
        ($add:ident, $subtract:ident: $($number:ident)*) => {$(
            if name == stringify!($number) {
                // SAFETY: the caller vouches for the name.
                let value = unsafe { &mut *value.cast::<$number>() };
                match pick(first, 2) {
                    0 => {}
                    1 => *value = value.$add(1 as $number),
                    _ => *value = value.$subtract(1 as $number),
                }
            }
        )*};
    }
    shift!(wrapping_add, wrapping_sub: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
    shift!(add, sub: f32 f64);
    if name == "bool" && pick(first + 2, 1) == 1 {
        // SAFETY: as above.
        unsafe { *value.cast::<bool>() ^= true };
    }
}

/// One of our environment variables. A test may start a program with none, and Linux then still
/// shows those of the test.
fn variable(name: &str) -> Option<OsString> {
    if std::env::var_os(LOG_VARIABLE).is_some() {
        return std::env::var_os(name);
    }
    let mut process = "self".to_owned();
    loop {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        process = status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .to_owned();
        let environment = std::fs::read(format!("/proc/{process}/environ")).ok()?;
        let environment = String::from_utf8_lossy(&environment);
        let value = |name: &str| {
            let mut pairs = environment.split('\0');
            pairs.find_map(|pair| {
                pair.strip_prefix(name)?
                    .strip_prefix('=')
                    .map(OsString::from)
            })
        };
        if value(LOG_VARIABLE).is_some() {
            return value(name);
        }
    }
}

struct ActiveMutants {
    log: File,
    /// Has a byte for each visit to the mutant in force, by whichever of the test's processes.
    tally: File,
    choice: Option<Vec<u32>>,
    /// How often each place, known by its first mutant, has been reached.
    visits: Vec<AtomicU32>,
    all_visits: AtomicU32,
    next_mark: AtomicU32,
}

impl ActiveMutants {
    fn read() -> Option<Self> {
        let path = variable(LOG_VARIABLE)?;
        let numbers = |text: OsString| {
            text.to_string_lossy()
                .split(' ')
                .flat_map(str::parse)
                .collect()
        };
        let log = File::options().append(true).open(&path).ok()?;
        let tally = std::path::Path::new(&path).with_extension("visits");
        Some(Self {
            log,
            tally: File::options().append(true).create(true).open(tally).ok()?,
            choice: variable(CHOICE_VARIABLE).map(numbers),
            visits: (0..MOST_MUTANTS).map(|_| AtomicU32::new(0)).collect(),
            all_visits: AtomicU32::new(0),
            next_mark: AtomicU32::new(0),
        })
    }

    fn pick(&self, first: u16, count: u16) -> u16 {
        let visit = || {
            self.visits[usize::from(first)]
                .fetch_add(1, Relaxed)
                .saturating_add(1)
        };
        let Some([most, start, end, chosen @ ..]) = self.choice.as_deref() else {
            if visit() == 1 {
                let numbers = (first..first + count).flat_map(u16::to_le_bytes);
                let _ = (&self.log).write_all(&numbers.collect::<Vec<_>>());
            }
            return 0;
        };
        self.mark_progress();
        let mut offsets = chosen.iter().map(|id| id.wrapping_sub(first.into()));
        let Some(offset) = offsets.find(|&offset| offset < count.into()) else {
            return 0;
        };
        let visits = visit();
        // Far sooner than the time limit would end the loop.
        if visits > *most {
            std::process::exit(RUNAWAY_EXIT_CODE);
        }
        let is_due = || {
            let earlier = self.tally_visit().unwrap_or(u64::MAX);
            (u64::from(*start)..u64::from(*end)).contains(&earlier)
        };
        match *end == 0 || visits <= *end && is_due() {
            true => offset as u16 + 1,
            false => 0,
        }
    }

    /// How many visits came before this one.
    fn tally_visit(&self) -> Option<u64> {
        (&self.tally).write_all(&[0]).ok()?;
        (&self.tally).stream_position().ok()?.checked_sub(1)
    }

    /// The log's length measures how far the test got, on a logarithmic scale. Unlike a counter in
    /// memory, it survives a crash.
    fn mark_progress(&self) {
        let visits = self.all_visits.fetch_add(1, Relaxed);
        if visits == self.next_mark.load(Relaxed) {
            self.next_mark
                .store(visits.saturating_add(visits / 32 + 1), Relaxed);
            let _ = (&self.log).write_all(&[0]);
        }
    }
}
