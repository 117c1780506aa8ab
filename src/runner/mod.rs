//! Starts tests, for collecting and for probing alike.
//!
//! A [`Case`] says how to start one, and [`Conditions`] what it is held to. A [`Runner`] joins the
//! two for one build. Nothing here knows of coverage or of experiments.

mod case;
mod doctest;
mod observer;
mod pool;
mod sandbox;
mod scratch;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::cargo::{Build, Doctests, Invocation, TestBinary};
use crate::confine::Confinement;
use crate::process::{self, Finished, Job, Limits, Stop};
pub use case::{Case, Judge, PANIC_EXIT_CODE};
pub use doctest::{Doctest, Fate, Spool, hand_over_doctest};
pub use observer::{Observer, OutputStream, lock};
pub use pool::in_parallel;
pub use sandbox::{ProcessDirectories, Sandbox};
pub use scratch::Scratch;

/// Room for the names of a million tests.
pub const HARNESS_OUTPUT_BYTES: usize = 128 << 20;

/// These variables make snapshot libraries rewrite files or pass regardless. They are removed from
/// every run but the authoritative one.
const SNAPSHOT_UPDATE_VARIABLES: [&str; 6] = [
    "INSTA_FORCE_PASS",
    "INSTA_FORCE_UPDATE",
    "INSTA_FORCE_UPDATE_SNAPSHOTS",
    "REGENERATE_GOLDENFILES",
    "UPDATE_EXPECT",
    "UPDATE_GOLDENFILES",
];
/// These do so only with one of [`SNAPSHOT_UPDATE_MODES`]. A project may use the names for its own ends.
const SNAPSHOT_MODE_VARIABLES: [&str; 4] = ["MACROTEST", "SNAPSHOTS", "TRYBUILD", "TRYCMD"];
const SNAPSHOT_UPDATE_MODES: [&str; 2] = ["overwrite", "dump"];

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub build: &'a Build,
    pub stop: &'a Stop,
}

/// What one process tree is held to.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub limits: Limits,
    pub confinement: Confinement,
    /// On top of the environment that cargo gives.
    pub variables: Vec<(&'static str, OsString)>,
    /// The start of a command line, which goes on with that of the test.
    pub launcher: Vec<OsString>,
    /// Ends the process as the user's stop does.
    pub cutoff: Option<Arc<Stop>>,
}

impl Runner<'_> {
    /// As many as libtest would use threads.
    pub fn workers(&self) -> usize {
        let harnesses = (self.build.binaries.iter().map(TestBinary::harness))
            .chain(self.build.doctests.iter().map(Doctests::harness));
        harnesses
            .map(|harness| harness.get_thread_count())
            .min()
            .unwrap_or(1)
    }

    pub fn run(&self, case: &Case, conditions: &Conditions) -> Result<Finished> {
        process::run(self.job(case, conditions)?, self.stop)
            .with_context(|| format!("could not run {}", case.program.display()))
    }

    pub fn job<'c>(&self, case: &Case, conditions: &'c Conditions) -> Result<Job<'c>> {
        let runner = &case.invocation.runner;
        let mut job = conditions.job(&case.invocation, runner, &case.program)?;
        (job.command
            .args(&case.arguments)
            .current_dir(&case.directory))
        .envs(case.variable.clone());
        Ok(job)
    }
}

impl Conditions {
    pub fn new(limits: Limits, confinement: Confinement) -> Self {
        Self {
            limits,
            confinement,
            variables: Vec::new(),
            launcher: Vec::new(),
            cutoff: None,
        }
    }

    pub fn use_for_temporary_files(&mut self, folder: &Path) {
        let usual: &[_] = if cfg!(windows) {
            &["TMP", "TEMP"]
        } else {
            &["TMPDIR"]
        };
        // Code can behave otherwise for knowing of such a folder, so one is never added.
        let runtime = Some("XDG_RUNTIME_DIR").filter(|name| std::env::var_os(name).is_some());
        let names = usual.iter().copied().chain(runtime);
        self.variables
            .extend(names.map(|name| (name, folder.into())));
    }

    /// A job for `program` in the surroundings of `invocation`, started through `runner` if that
    /// is not empty.
    pub fn job(
        &self,
        invocation: &Invocation,
        runner: &[OsString],
        program: &Path,
    ) -> Result<Job<'_>> {
        let loader_words = self.list_loader_words(invocation);
        let mut words = (loader_words.iter().chain(&self.launcher).chain(runner))
            .map(OsString::as_os_str)
            .chain([program.as_os_str()]);
        let mut command = self.confinement.command(words.next().unwrap_or_default())?;
        invocation.surround(command.args(words));
        command.env("INSTA_UPDATE", "no");
        let is_update_mode = |name: &&str| {
            let mode = invocation.variable(name).unwrap_or_default();
            SNAPSHOT_UPDATE_MODES
                .iter()
                .any(|update_mode| mode == *update_mode)
        };
        let mode_variables = SNAPSHOT_MODE_VARIABLES.into_iter().filter(is_update_mode);
        for name in mode_variables.chain(SNAPSHOT_UPDATE_VARIABLES) {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        Ok(Job {
            command,
            confinement: &self.confinement,
            limits: self.limits,
            cutoff: self.cutoff.as_deref(),
        })
    }

    /// macOS removes `DYLD_*` from the environment of `sandbox-exec`, which is a protected program.
    /// Returns an `env` command that restores those variables, or no words where none is needed.
    fn list_loader_words(&self, invocation: &Invocation) -> Vec<OsString> {
        if !cfg!(target_os = "macos") || self.confinement.writable.is_none() {
            return Vec::new();
        }
        let assignments = invocation
            .environment
            .iter()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"DYLD_"))
            .map(|(name, value)| [name.clone(), value.clone()].join("=".as_ref()));
        ["/usr/bin/env".into()]
            .into_iter()
            .chain(assignments)
            .collect()
    }
}
