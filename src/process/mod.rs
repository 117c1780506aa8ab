//! Starting, timing out and ending process trees.

mod capture;
mod foreground;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod stop;

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::confine::Confinement;
use capture::Capture;
pub use capture::{Output, OutputBuffer};
pub use foreground::{ForegroundEvent, ForegroundProcess, run_in_foreground};
pub use platform::{Orphans, end_as, lower_priority, roomy_memory_directory};
pub use stop::Stop;

/// How soon a time limit, a stop, or an exit that leaves the output open is noticed.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// A command, which gets no input, and what it is held to.
pub struct Job<'a> {
    /// Made by [`Confinement::command`].
    pub command: Command,
    pub confinement: &'a Confinement,
    pub limits: Limits,
    /// Ends it as the user's stop does.
    pub cutoff: Option<&'a Stop>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    /// Beyond this, the middle of the output is dropped.
    pub output_bytes: usize,
    /// For each process of code that may allocate without end. The system itself then holds the
    /// tree to this and to the time, even if this program is killed.
    pub memory_bytes: Option<u64>,
}

/// Which processes [`ForegroundProcess::kill`] kills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillScope {
    /// The process and its descendants.
    Tree,
    /// Only its descendants, so that cargo can report the test binary and continue.
    Descendants,
    /// Only the running doctests among its descendants, so that rustdoc can report them by name.
    Doctests,
}

/// Runs `job` in its own process group until it ends, and then kills what remains of the group.
pub fn run(job: Job<'_>, stop: &Stop) -> io::Result<Finished> {
    let Job {
        mut command,
        confinement,
        limits,
        cutoff,
    } = job;
    let start_time = Instant::now();
    let (reader, writer) = io::pipe()?;
    command
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    let (mut child, tree) = platform::spawn(command, confinement, limits)?;
    let mut capture = Capture::start(reader, limits.output_bytes);
    let mut poll_interval = Duration::from_micros(10);
    let ending = loop {
        let is_output_closed = capture.wait(CHECK_INTERVAL);
        tree.police();
        if let Some(status) = child.try_wait()? {
            break Ending::from(status);
        } else if stop.is_due() || cutoff.is_some_and(Stop::is_due) {
            break Ending::Stopped;
        } else if start_time.elapsed() >= limits.time {
            break Ending::TimedOut(limits.time);
        } else if is_output_closed {
            // An exiting process closes its output just before its status can be read.
            std::thread::sleep(poll_interval);
            poll_interval = CHECK_INTERVAL.min(poll_interval * 2);
        }
    };
    let elapsed = start_time.elapsed();
    drop(tree);
    child.wait()?;
    Ok(Finished {
        ending,
        output: capture.finish(),
        elapsed,
    })
}

#[derive(Debug)]
pub struct Finished {
    pub ending: Ending,
    /// Standard output and error, interleaved as they were written.
    pub output: Output,
    pub elapsed: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    /// By the signal or exception that this names.
    Crashed(String),
    TimedOut(Duration),
    Stopped,
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        match platform::crash_name(status) {
            Some(name) => Self::Crashed(name),
            None => Self::Exited(status.code().unwrap_or(-1)),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_memory_bound_reaches_a_process_s_children() {
        let limits = Limits {
            time: Duration::from_secs(60),
            output_bytes: 1000,
            memory_bytes: Some(32 << 20),
        };
        let fits = |megabytes: u32| {
            let mut command = Command::new("sh");
            command.args([
                "-c",
                &format!("dd if=/dev/zero of=/dev/null count=1 bs={megabytes}M && true"),
            ]);
            let job = Job {
                command,
                confinement: &Confinement::default(),
                limits,
                cutoff: None,
            };
            run(job, &Stop::new()).unwrap().ending == Ending::Exited(0)
        };
        assert_eq!([fits(8), fits(64)], [true, false]);
    }
}
