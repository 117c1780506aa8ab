//! The latest run of a workspace, which `report` and `explain` start from.
//!
//! Only a whole run replaces the saved one. A note beside it says when a later run has come to less.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::cargo::Workspace;
use crate::spectrum::Run;
use crate::store;

const UNFINISHED: &str = "unfinished";
const STOPPED: &str = "stopped";
const PART: &str = "part";

pub(super) struct LastRun {
    pub whole: PathBuf,
}

impl LastRun {
    pub fn of(workspace: &Workspace) -> Self {
        Self {
            whole: workspace.last_run_path(),
        }
    }

    /// Where a run that the user stopped is saved.
    pub fn stopped(&self) -> PathBuf {
        self.whole.with_extension("stopped.run")
    }

    /// Where what is remembered of all the runs so far is saved.
    pub fn memory(&self) -> PathBuf {
        self.whole.with_extension("memory")
    }

    fn note(&self) -> PathBuf {
        self.whole.with_extension("state")
    }

    /// Comes first, so that it holds however the run ends.
    pub fn note_start(&self) -> Result<()> {
        let result = fs_err::write(self.note(), UNFINISHED);
        // On a full disk the note is now empty, which would make the earlier run seem the latest.
        if result.is_err() {
            let _ = fs_err::rename(&self.whole, self.whole.with_extension("earlier.run"));
        }
        Ok(result?)
    }

    /// Follows saving the run.
    pub fn note_end(&self, run: &Run, was_stopped: bool) -> Result<()> {
        let state = match (was_stopped, run.partition) {
            (true, _) => STOPPED,
            (false, Some(_)) => PART,
            (false, None) => "",
        };
        Ok(fs_err::write(self.note(), state)?)
    }

    /// The run, and whether it is the latest and whole.
    pub fn load(&self) -> Result<(Run, bool)> {
        let earlier = match self.whole.exists() {
            true => format!(
                " To see the run before it, name `{}`.",
                self.whole.display()
            ),
            false => String::new(),
        };
        match &*fs_err::read_to_string(self.note()).unwrap_or_default() {
            UNFINISHED => bail!(
                "the last run did not finish, so it has no results\nFix what stopped it, and run `cargo faultloc` again.{earlier}"
            ),
            PART => bail!(
                "the last run was one part of a partitioned suite\nName the files of all its parts.{earlier}"
            ),
            STOPPED if self.whole.exists() => {
                let mut run = store::load(&self.whole)?;
                run.warnings.push(format!(
                    "The last run did not finish, and this is the one before it. What the last one saw is in `{}`.",
                    self.stopped().display()
                ));
                Ok((run, false))
            }
            STOPPED => Ok((store::load(&self.stopped())?, false)),
            _ => {
                ensure!(
                    self.whole.exists(),
                    "this workspace has no saved run; run `cargo faultloc` first, or name a file"
                );
                Ok((store::load(&self.whole)?, true))
            }
        }
    }
}
