//! Shows a collection as it goes, and lets Ctrl-C stop it.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::shell::Shell;
use crate::process::Stop;
use crate::runner::{Observer, OutputStream};
use crate::text::escape_lines;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// A test is named on a line of its own after this long, and again each time that doubles.
const SLOW: Duration = Duration::from_secs(10);

/// A signal handler is process-wide, so what it sets must be too.
static INTERRUPT: Stop = Stop::new();

/// From now on, Ctrl-C and SIGTERM ask for a stop instead of ending this process.
pub(super) fn catch_interrupts() -> &'static Stop {
    // This fails only if it has been done before.
    let _ = ctrlc::set_handler(|| INTERRUPT.request());
    &INTERRUPT
}

/// Calls `work` with an observer that draws on the terminal.
pub(super) fn watch<T>(shell: &Shell, work: impl FnOnce(&dyn Observer) -> T) -> T {
    watch_tests(shell, false, work)
}

/// Like [`watch`]. Output that the user asked for goes to standard output if `shares_stdout` is
/// set, and otherwise to standard error, so that it cannot corrupt a machine-readable report.
pub(super) fn watch_tests<T>(
    shell: &Shell,
    shares_stdout: bool,
    work: impl FnOnce(&dyn Observer) -> T,
) -> T {
    let progress = ProgressDisplay {
        shell,
        shares_stdout,
        bar: Mutex::default(),
        running: Mutex::default(),
    };
    let (working, done) = mpsc::channel::<()>();
    let result = std::thread::scope(|scope| {
        let progress = &progress;
        scope.spawn(move || {
            while done.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                progress.redraw();
            }
        });
        let _working = working;
        work(progress)
    });
    progress.end_stage();
    result
}

struct ProgressDisplay<'a> {
    shell: &'a Shell,
    shares_stdout: bool,
    /// Absent during a build, which has cargo's own progress bar.
    bar: Mutex<Option<ProgressBar>>,
    running: Mutex<BTreeMap<usize, RunningTest>>,
}

struct RunningTest {
    name: String,
    since: Instant,
    next_notice: Duration,
}

impl ProgressDisplay<'_> {
    fn bar(&self) -> Option<ProgressBar> {
        self.bar.lock().unwrap().clone()
    }

    /// Hides the bar while `write` runs.
    fn suspend(&self, write: impl FnOnce()) {
        match self.bar() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn redraw(&self) {
        let mut running = self.running.lock().unwrap();
        for test in running
            .values_mut()
            .filter(|test| test.since.elapsed() >= test.next_notice)
        {
            let seconds = test.next_notice.as_secs();
            self.status(
                "Slow",
                &format!(
                    "{} has run for {seconds}s; press Ctrl-C to rank without waiting",
                    test.name
                ),
            );
            test.next_notice *= 2;
        }
        let Some(bar) = self.bar() else { return };
        let oldest = running.values().min_by_key(|test| test.since);
        bar.set_message(oldest.map_or_else(
            String::new,
            |test| match test.since.elapsed().as_secs() {
                0 => escape_lines(&test.name),
                seconds => format!("{} ({seconds}s)", escape_lines(&test.name)),
            },
        ));
    }
}

impl Observer for ProgressDisplay<'_> {
    fn catch_interrupts(&self) {
        catch_interrupts();
    }

    fn forward_output(&self, stream: OutputStream, bytes: &[u8]) {
        // The tests continue if the reader of our output has gone.
        self.suspend(|| {
            if stream == OutputStream::Requested && self.shares_stdout {
                let mut stdout = std::io::stdout().lock();
                let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
            } else {
                let _ = std::io::stderr().write_all(bytes);
            }
        });
    }

    fn report_failure(&self, name: &str) {
        self.suspend(|| self.shell.report_failure(name));
    }

    fn status(&self, verb: &str, message: &str) {
        self.suspend(|| self.shell.status(verb, message));
    }

    fn stage(&self, verb: &'static str, tests: usize) {
        self.end_stage();
        *self.bar.lock().unwrap() = Some(self.shell.progress(verb, tests as u64));
    }

    fn end_stage(&self) {
        if let Some(bar) = self.bar.lock().unwrap().take() {
            bar.finish_and_clear();
        }
    }

    fn found(&self, tests: usize) {
        self.bar().inspect(|bar| bar.inc_length(tests as u64));
    }

    fn started(&self, worker: usize, name: &str) {
        let test = RunningTest {
            name: name.to_owned(),
            since: Instant::now(),
            next_notice: SLOW,
        };
        self.running.lock().unwrap().insert(worker, test);
    }

    fn ended(&self, worker: usize) {
        self.running.lock().unwrap().remove(&worker);
    }

    fn advanced(&self) {
        self.bar().inspect(|bar| bar.inc(1));
    }

    fn stop(&self) -> &Stop {
        &INTERRUPT
    }
}
