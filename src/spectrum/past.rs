//! What earlier runs add to this one.

use std::ops::Range;

use super::{FileId, Hits};

/// The default is that of a test which no earlier run has seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Past {
    pub coverage: CoverageSource,
    pub standing: Standing,
    /// Present for a failed test that is known to have passed.
    pub last_pass: Option<LastPass>,
}

/// Where a test's hits come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CoverageSource {
    #[default]
    Measured,
    /// From a run in which the test passed.
    Remembered,
    /// None was collected, because of the time budget, the sandbox, or a run that passed.
    Missing,
}

/// How a failure relates to the latest edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// Or no failure at all.
    #[default]
    New,
    /// It was red before the edit, and no other failure is known to be newer.
    Unmended,
    /// It was red already while another of the run's failures was not. It steers no ranking.
    Older,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LastPass {
    /// An index into [`super::Run::changes`].
    pub change: u32,
    /// The blocks that it ran then, as far as they are still there. Empty if that is unknown.
    pub hits: Hits,
}

/// How the workspace differs from what it was at an earlier run.
///
/// It holds none of the earlier text. A run gets shared, and that text may be a secret which the
/// user has since removed.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The earlier run's number, which grows with each run in a workspace.
    pub since_run: u32,
    /// In order of file and line.
    pub lines: Vec<ChangedLines>,
    pub inputs: Vec<ChangedInput>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChangedLines {
    pub file: FileId,
    /// When empty, code was only deleted, just before the start.
    pub lines: Range<u32>,
    /// Whether any code stood there before.
    pub replaces: bool,
}

/// A change to something that tests depend on, and that coverage can't see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedInput {
    pub kind: InputKind,
    /// From the workspace root. Empty for flags.
    pub path: String,
    /// The first line that differs, or 1.
    pub line: u32,
    /// What changed, in a few words. Often empty.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum InputKind {
    /// The features, profile and platform on the command line.
    Flags,
    Manifest,
    LockFile,
    /// Any other file, a build script too.
    Data,
}

impl InputKind {
    pub fn of(path: &str) -> Self {
        match path.rsplit('/').next() {
            Some("Cargo.toml") => Self::Manifest,
            Some("Cargo.lock") => Self::LockFile,
            _ => Self::Data,
        }
    }
}
