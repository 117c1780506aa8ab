// The fixed part of each generated program. Its probes record that they ran, and now and then give
// a value that makes the operation around them panic.
#![allow(warnings)]

use std::future::Future;
use std::panic::{self, AssertUnwindSafe};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake};

static RANDOM: AtomicU64 = AtomicU64::new(0);
/// How many more risky operations succeed.
static FUSE: AtomicU64 = AtomicU64::new(0);
static IS_CALM: AtomicBool = AtomicBool::new(false);
static PATH: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn below(limit: u64) -> u64 {
    let state = RANDOM.load(Relaxed).wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    RANDOM.store(state, Relaxed);
    (state >> 33) % limit
}

fn at<T>(probe: usize, value: T) -> T {
    PATH.lock().unwrap().push(probe);
    value
}

fn number(probe: usize) -> u64 {
    at(probe, below(4))
}

/// Also records the next probe when it gives false.
fn coin(probe: usize) -> bool {
    at(probe, below(2) == 0) || at(probe + 1, false)
}

/// Also records the next probe when it gives `None`.
fn maybe(probe: usize) -> Option<u64> {
    if at(probe, below(5) > 0) { Some(below(4)) } else { at(probe + 1, None) }
}

fn risky<T>(probe: usize, good: T, bad: T) -> T {
    if at(probe, FUSE.fetch_sub(1, Relaxed)) > 0 || IS_CALM.load(Relaxed) {
        return good;
    }
    FUSE.store(below(12), Relaxed);
    bad
}

fn die() -> ! {
    panic!("died")
}

fn caught(action: impl FnOnce() -> Option<u64>) -> u64 {
    panic::catch_unwind(AssertUnwindSafe(action)).ok().flatten().unwrap_or(0)
}

/// Records its probe when the function that holds it returns.
struct Exit(usize);

impl Drop for Exit {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            at(self.0, ());
        }
    }
}

struct Pause;

impl Future for Pause {
    type Output = u64;
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<u64> {
        if below(2) == 0 { Poll::Pending } else { Poll::Ready(0) }
    }
}

impl Wake for Pause {
    fn wake(self: Arc<Self>) {}
}

/// Cancels the future now and then.
fn drive(future: impl Future<Output = Option<u64>>) -> Option<u64> {
    let (mut future, waker) = (pin!(future), Arc::new(Pause).into());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending if below(4) == 0 && !IS_CALM.load(Relaxed) => return None,
            Poll::Pending => {}
        }
    }
}

macro_rules! attempt {
    ($value:expr) => {
        match $value {
            Some(value) => value,
            None => return None,
        }
    };
}

macro_rules! bail {
    () => {
        return None
    };
}

macro_rules! log {
    ($value:expr) => {
        if below(2) == 0 {
            drop($value)
        }
    };
}

include!("generated.rs");

fn main() {
    let mut arguments = std::env::args().skip(1);
    RANDOM.store(arguments.next().unwrap().parse().unwrap(), Relaxed);
    let mode = arguments.next().unwrap();
    IS_CALM.store(mode == "Calm", Relaxed);
    if mode == "Silent" {
        panic::set_hook(Box::new(|_| {}));
    }
    for &entry in ENTRIES.repeat(if mode == "Calm" { 100 } else { 1 }).iter() {
        FUSE.store(below(12), Relaxed);
        let run = move || (0..=below(3)).map(|_| entry(2)).last().flatten();
        match below(2) {
            0 => drop(caught(run)),
            _ => drop(std::thread::spawn(run).join()),
        }
    }
    for probe in PATH.lock().unwrap().iter() {
        print!("{probe} ");
    }
}
