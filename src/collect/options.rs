//! What the user has chosen about a run.

use std::time::Duration;

use crate::cargo::{Selection, Style};
use crate::coverage::Backend;
use crate::spectrum::{Partition, Suite, SuiteKind, TestRunner};

#[derive(Debug)]
pub struct Options {
    pub selection: Selection,
    /// The timeout for one test, if the user has set one.
    pub timeout: Option<Duration>,
    pub runner: TestRunner,
    pub backend: Backend,
    pub partition: Option<Partition>,
    pub style: Style,
    pub failure_mode: FailureMode,
    pub coverage_mode: CoverageMode,
    /// The values of `--failing`, which are substrings of test names.
    pub failing: Vec<String>,
    /// Whether a passing test that fails in the sandbox may run again outside it.
    pub allows_unsandboxed_passes: bool,
}

/// What happens once a test has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureMode {
    /// As under `cargo test`, later binaries don't run. Coverage runs have a time budget.
    StopAfterBinary,
    /// Every binary runs, and every test is covered.
    NoFailFast,
    /// The likeliest failures run first, and later batches don't run. Coverage runs have a time budget.
    FailFast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoverageMode {
    AfterFailure,
    /// If all tests pass, every one is covered.
    Always,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            selection: Selection::default(),
            timeout: None,
            runner: TestRunner::Cargo,
            backend: Backend::Native,
            partition: None,
            style: Style {
                quiet: true,
                ..Style::default()
            },
            failure_mode: FailureMode::NoFailFast,
            coverage_mode: CoverageMode::AfterFailure,
            failing: Vec::new(),
            allows_unsandboxed_passes: false,
        }
    }
}

impl Options {
    /// Returns whether the test `name` belongs in this run. Every part of a partitioned run runs
    /// the whole of `cargo test`, and covers and reports its own tests and every failure that it sees.
    /// nextest partitions its tests itself.
    pub(super) fn reports_on(&self, suite: &Suite, name: &str, has_failed: bool) -> bool {
        let Some(Partition { index, count }) = self.partition else {
            return true;
        };
        let is_in_part = |name| suite.key_of(name) % u64::from(count) == u64::from(index - 1);
        has_failed
            || match suite.kind {
                SuiteKind::Doc => is_in_part(""),
                _ => self.runner == TestRunner::Nextest || is_in_part(name),
            }
    }
}
