//! Follows one test from outside, as a debugger would, and notes what its code ran when.
//!
//! The test's binary is the one that coverage needs, and nothing more is compiled into it. A tracer
//! process starts it, and stops it at each line of test code, at the first call of each other
//! function, at panics, and when it opens, reads or prints. At every stop the tracer reads how far
//! the coverage counters have moved. It does the same for the workspace's programs that the test starts.
//!
//! A stop costs some microseconds, so a [`TracePlan`] allows only so many. After those the test runs on
//! freely, and the rest of it is one stretch.

#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
mod linux;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::coverage::{CounterChanges, FunctionSymbol, PROFILE_EXTENSION};

/// The first argument with which this program becomes a tracer.
pub const TRACER_ARGUMENT: &str = "--run-traced";

/// Whether programs that are built for `target` can be traced here.
pub fn is_supported(target: &str) -> bool {
    cfg!(all(
        target_os = "linux",
        target_arch = "x86_64",
        target_env = "gnu"
    )) && target == "x86_64-unknown-linux-gnu"
}

/// What a tracer is told.
#[derive(Debug, Serialize, Deserialize)]
pub struct TracePlan {
    pub functions: Vec<FunctionSymbol>,
    /// How often it may stop the test and its programs.
    pub stops: u32,
    pub cores: Cores,
}

/// What the test may run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cores {
    All,
    /// Threads share their counters, so cases that run side by side can't be told apart. A harness
    /// that sees one core runs them in turn.
    One,
}

/// What a tracer leaves.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    /// Each has its file as the debug information names it, and its line.
    pub sites: Vec<(String, u32)>,
    pub stops: Vec<RecordedStop>,
    /// By about this much the test took longer for being traced.
    pub delay: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordedStop {
    pub process: u32,
    /// Since the previous stop of that process.
    pub changes: CounterChanges,
    pub event: RecordedEvent,
}

/// See [`crate::spectrum::Event`]. These texts are as the process had them.
#[derive(Debug, Serialize, Deserialize)]
pub enum RecordedEvent {
    Reached(u32),
    Entered,
    Panicked,
    Started(Vec<String>),
    Ended(i32),
    Opened(String),
    Read(String),
    Printed(String),
    Complained(String),
}

/// The files through which a tracer is told what to do, and answers.
pub struct TraceFiles<'a> {
    pub plan: &'a Path,
    /// Where the test's profiles go.
    pub profiles: &'a Path,
    pub recording: PathBuf,
}

impl TraceFiles<'_> {
    /// The words to put before a test's command line.
    pub fn launcher(&self) -> Result<Vec<OsString>> {
        Ok(vec![
            std::env::current_exe()?.into(),
            TRACER_ARGUMENT.into(),
            self.plan.into(),
            self.profiles.into(),
            self.recording.clone().into(),
        ])
    }

    /// The value of `LLVM_PROFILE_FILE`. Programs that run side by side need counters of their own.
    pub fn profile_pattern(&self) -> PathBuf {
        self.profiles.join(format!("%c%p-%m.{PROFILE_EXTENSION}"))
    }

    /// None if the system refused to trace, or the tracer was killed.
    pub fn read_recording(&self) -> Option<Recording> {
        postcard::from_bytes(&std::fs::read(&self.recording).ok()?).ok()
    }
}

impl TracePlan {
    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(fs_err::write(path, postcard::to_vec(self)?)?)
    }
}

/// The tracer's `main`. It ends as the test does. Where nothing can be traced, it returns the
/// test's command instead, to be run as it is.
pub fn run_traced(arguments: &[OsString]) -> Result<Command> {
    let ([plan, profiles, recording, program], arguments) =
        (arguments.split_first_chunk()).context("the tracer needs a plan and a command")?;
    let command = || {
        let mut command = Command::new(program);
        command.args(arguments);
        command
    };
    let plan: TracePlan = postcard::from_bytes(&fs_err::read(plan)?)?;
    #[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
    if let Some((status, recorded)) = linux::follow(command(), &plan, Path::new(profiles)) {
        // The test's verdict matters more than its trace, so a full disk must not change it.
        _ = std::fs::write(recording, postcard::to_vec(&recorded)?);
        crate::process::end_as(status);
    }
    _ = (plan, profiles, recording);
    Ok(command())
}
