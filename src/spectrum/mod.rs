//! Blocks, tests, outcomes and the matrix between them.
//!
//! A [`Run`] is self-contained: it carries the source text that its spans point into, so it can be
//! ranked, shown and trained on long after the tree has changed.

mod hits;
mod mapping;
mod past;
mod probe;
mod program;
#[cfg(test)]
pub mod sample;
mod tally;
mod test;
mod trace;
mod values;

pub use hits::Hits;
pub use mapping::{CounterSum, Region};
pub use past::{
    Change, ChangedInput, ChangedLines, CoverageSource, InputKind, LastPass, Past, Standing,
};
pub use probe::{
    ChangeKind, Edit, Effect, Experiment, FailureSite, GapChange, InputUndoing, Lead, PartialLead,
    Probe, Trial, Visits,
};
pub use program::{
    Block, BlockId, Declaration, DeclarationKind, FileId, Function, FunctionId, Position, Program,
    SourceFile, Span,
};
pub use tally::{Spectrum, Tally};
pub use test::{
    Cause, DoctestName, Failure, Frame, Location, Outcome, Panic, Suite, SuiteKind, Test,
};
pub use trace::{Event, Moment, Trace};
pub use values::{PlaceValues, ValueRole, ValueRow};

/// What was measured in one execution of a test suite.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub program: Program,
    /// Sorted by suite, then name.
    pub tests: Vec<Test>,
    /// The flags, other than those that select targets, with which `cargo test` builds the same
    /// code: features, profile and platform.
    pub cargo_flags: Vec<String>,
    /// Sentences that qualify the ranking, such as coverage that could not be collected.
    pub warnings: Vec<String>,
    /// Set when this run holds only a share of the suite.
    pub partition: Option<Partition>,
    pub runner: TestRunner,
    /// The suites and the harness's arguments that chose the tests, in words.
    pub selection: Vec<String>,
    /// Those that bear on which tests run, and that name none to run: `--ignored`, or `--skip=slow`.
    pub harness_options: Vec<String>,
    pub probe: Option<Probe>,
    /// Whether tests were left out because a failure had been found.
    pub has_failed_fast: bool,
    /// What has changed since the failed tests last passed, the longest ago first.
    pub changes: Vec<Change>,
    /// Only those that the user has asked to keep.
    pub values: Vec<PlaceValues>,
}

impl Run {
    /// The spectrum of all tests that steer a ranking.
    pub fn spectrum(&self) -> Spectrum<'_> {
        Spectrum::new(self.program.blocks.len(), &self.tests)
    }

    /// None for a test of another run.
    pub fn index_of(&self, test: &Test) -> Option<u32> {
        self.tests.element_offset(test).map(|index| index as u32)
    }

    /// The failed tests, but for those that are older than the others.
    pub fn current_failures(&self) -> impl Iterator<Item = &Test> {
        let failed = self
            .tests
            .iter()
            .filter(|test| test.outcome == Outcome::Failed);
        failed.filter(|test| test.past.standing != Standing::Older)
    }
}

/// Whose verdicts a run has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestRunner {
    #[default]
    Cargo,
    Nextest,
}

/// Share `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    pub index: u32,
    pub count: u32,
}
