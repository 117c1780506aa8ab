//! Showing a run's progress, and taking turns with other runs.

use std::fs::{File, TryLockError};

use anyhow::{Context, Result, bail};

use crate::cargo::Workspace;
use crate::process::Stop;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputStream {
    /// Output that the user asked for, as with `--nocapture`.
    Requested,
    /// Cargo's status lines, and whatever tests print past the harness's capture.
    Diagnostic,
}

/// Follows a run, from any thread, and may stop it.
pub trait Observer: Sync {
    /// From now on, Ctrl-C and SIGTERM request [`Observer::stop`], and do not end this process.
    fn catch_interrupts(&self);
    /// Shows a child's output unchanged.
    fn forward_output(&self, stream: OutputStream, bytes: &[u8]);
    /// Says that the test `name` has failed.
    fn report_failure(&self, name: &str);
    fn status(&self, verb: &str, message: &str);
    /// Shows a new progress bar, for this many tests.
    fn stage(&self, verb: &'static str, tests: usize);
    /// Removes the progress bar.
    fn end_stage(&self);
    /// This many more tests are going to run.
    fn found(&self, tests: usize);
    /// A process for the test or suite `name` has started on `worker`.
    fn started(&self, worker: usize, name: &str);
    fn ended(&self, worker: usize);
    /// One of the tests that were counted has finished.
    fn advanced(&self);
    fn stop(&self) -> &Stop;
}

/// Two runs in one target directory would rebuild each other's binaries, so they take turns.
pub fn lock(workspace: &Workspace, observer: &dyn Observer) -> Result<File> {
    let directory = workspace.create_our_directory()?;
    let file = fs_err::File::create(directory.join("lock"))?.into_file();
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            observer.status(
                "Blocking",
                "waiting for another `cargo faultloc` in this target directory",
            );
            file.lock().context("could not lock the target directory")?;
        }
        // As cargo does, carry on where the file system has no locks.
        Err(TryLockError::Error(error)) if error.kind() == std::io::ErrorKind::Unsupported => {}
        Err(TryLockError::Error(error)) => bail!("could not lock {}: {error}", directory.display()),
    }
    Ok(file)
}
