//! The types that a saved run is made of, apart from those that the program works with.
//!
//! postcard writes no names: a field is known by its place, and a variant by its number. So nothing
//! here may be reordered, removed or given another type, and a variant may only be added at the end.
//! The types in `spectrum` are matched to these by name, and are free to change.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::spectrum::*;

/// The saved form of a `T`.
pub(super) trait Wire<T> {
    fn of(value: &T) -> Self;
    fn open(self) -> T;
}

/// Declares structs and their conversions. The fields after `without` are not saved here, and open
/// with their default values.
macro_rules! records {
    ($($saved:ident for $domain:ident { $($field:ident: $type:ty),* } $(without $($other:ident),*)?;)*) => {$(
        #[derive(Serialize, Deserialize)]
        pub(super) struct $saved { $($field: $type),* }

        impl Wire<$domain> for $saved {
            fn of(value: &$domain) -> Self {
                Self { $($field: Wire::of(&value.$field)),* }
            }

            fn open(self) -> $domain {
                $domain { $($field: self.$field.open(),)* $($($other: Default::default()),*)? }
            }
        }
    )*};
}

/// Declares enums and their conversions.
macro_rules! choices {
    ($($saved:ident for $domain:ident {
        $($variant:ident $(($only:ident: $only_type:ty))? $({ $($field:ident: $type:ty),* })?),*
    };)*) => {$(
        #[derive(Serialize, Deserialize)]
        pub(super) enum $saved { $($variant $(($only_type))? $({ $($field: $type),* })?),* }

        impl Wire<$domain> for $saved {
            fn of(value: &$domain) -> Self {
                match value {$(
                    $domain::$variant $(($only))? $({ $($field),* })? =>
                        Self::$variant $((Wire::of($only)))? $({ $($field: Wire::of($field)),* })?
                ),*}
            }

            fn open(self) -> $domain {
                match self {$(
                    Self::$variant $(($only))? $({ $($field),* })? =>
                        $domain::$variant $(($only.open()))? $({ $($field: $field.open()),* })?
                ),*}
            }
        }
    )*};
}

records! {
    SavedRun for Run {
        program: SavedProgram, tests: Vec<SavedTest>, cargo_flags: Vec<String>,
        warnings: Vec<String>, partition: Option<SavedPartition>
    } without runner, selection, harness_options, probe, has_failed_fast, changes, values;
    SavedPartition for Partition { index: u32, count: u32 };

    SavedProgram for Program {
        files: Vec<SavedFile>, functions: Vec<SavedFunction>, blocks: Vec<SavedBlock>
    } without declarations;
    SavedFile for SourceFile { path: String, text: String, hash: u64 };
    SavedFunction for Function { file: u32, name: String, span: SavedSpan, is_test_code: bool };
    SavedBlock for Block { function: u32, spans: Vec<SavedSpan> };
    SavedSpan for Span { start: SavedPosition, end: SavedPosition };
    SavedPosition for Position { line: u32, column: u32 };

    SavedTest for Test {
        suite: SavedSuite, name: String, outcome: SavedOutcome, milliseconds: u32, hits: ByteBuf,
        failure: Option<SavedFailure>
    } without assumed, trace, past;
    SavedSuite for Suite { package: String, kind: SavedSuiteKind, target: String, has_harness: bool };
    SavedFailure for Failure { cause: SavedCause, output: String, panics: Vec<SavedPanic> };
    SavedPanic for Panic {
        thread: String, message: String, site: SavedLocation, frames: Vec<SavedFrame>
    };
    SavedFrame for Frame { function: String, location: Option<SavedLocation> };
    SavedLocation for Location { file: String, line: u32, column: u32 };

    SavedTrace for Trace { sites: Vec<SavedLocation>, moments: Vec<SavedMoment> };
    SavedMoment for Moment { process: u32, hits: ByteBuf, event: SavedEvent };

    SavedPast for Past {
        coverage: SavedCoverageSource, standing: SavedStanding, last_pass: Option<SavedLastPass>
    };
    SavedLastPass for LastPass { change: u32, hits: ByteBuf };
    SavedChange for Change {
        since_run: u32, lines: Vec<SavedChangedLines>, inputs: Vec<SavedChangedInput>
    };
    SavedChangedLines for ChangedLines { file: u32, lines: Range<u32>, replaces: bool };
    SavedChangedInput for ChangedInput { kind: SavedInputKind, path: String, line: u32, detail: String };

    SavedProbe for Probe {
        failing: Vec<u32>, experiments: Vec<SavedExperiment>, lead: Option<SavedLead>,
        warnings: Vec<String>
    } without blocks_are_divided, undone_inputs, partial_leads;
    SavedInputUndoing for InputUndoing { paths: Vec<String>, tried: u32, cured: u32 };
    SavedExperiment for Experiment {
        kind: SavedChangeKind, edits: Vec<SavedEdit>, block: Option<u32>,
        branches: Option<SavedSpan>, effects: Vec<SavedEffect>, passing_ran: u32, passing_broken: u32
    } without visits, gaps;
    SavedGapChange for GapChange { closed: u32, opened: u32 };
    SavedEdit for Edit { file: u32, span: SavedSpan, text: String };
    SavedLead for Lead { kind: SavedChangeKind, edits: Vec<SavedEdit>, passing_ran: u32 };
    SavedPartialLead for PartialLead { lead: SavedLead, cured: Vec<u32> };

    SavedPlaceValues for PlaceValues {
        file: u32, lines: Vec<u32>, test: u32, passing_tests: u32, rows: Vec<SavedValueRow>
    };
    SavedValueRow for ValueRow {
        role: SavedValueRole, line: u32, code: String, visits: u64, is_last_known: bool,
        is_earlier: bool, last: Vec<String>, passing: Vec<String>, passing_kinds: u32,
        passing_range: Vec<String>, is_unusual: bool
    };
}

choices! {
    SavedRunner for TestRunner { Cargo, Nextest };
    SavedSuiteKind for SuiteKind { Lib, Bin, Test, Example, Bench, Doc };
    SavedOutcome for Outcome {
        Passed, Failed, Ignored, Flaky, FailsOnlyTogether, FailsOnlyAlone, NotRun, FlakyButPassed
    };
    SavedCause for Cause {
        Reported, Exited(code: i32), Crashed(cause: String), TimedOut { limit_milliseconds: u64 },
        Stopped
    };
    SavedEvent for Event {
        Reached(site: u32), Entered, Panicked, Started { arguments: Vec<String> }, Ended(code: i32),
        Opened(path: String), Read(text: String), Printed(text: String), Complained(text: String)
    };
    SavedCoverageSource for CoverageSource { Measured, Remembered, Missing };
    SavedStanding for Standing { New, Unmended, Older };
    SavedInputKind for InputKind { Flags, Manifest, LockFile, Data };
    SavedChangeKind for ChangeKind {
        Undo, Boundary, Operator, Call, Constant, Negate, Value, Skip, Force, Leave
    };
    SavedVisits for Visits { All, InFailingStep, Last };
    SavedEffect for Effect {
        NotReached, Unchanged, Passed, Runaway, Changed { site: SavedFailureSite, progress: i16 }
    };
    SavedFailureSite for FailureSite { Same, LaterInTest, ElsewhereInTest, ElsewhereInCode };
    SavedValueRole for ValueRole { Argument, Variable, Assigned, Condition, Result };
}

/// A value that is saved as it is.
trait Plain: Clone {}
impl Plain for bool {}
impl Plain for i16 {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for Range<u32> {}
impl Plain for String {}

impl<T: Plain> Wire<T> for T {
    fn of(value: &T) -> Self {
        value.clone()
    }

    fn open(self) -> T {
        self
    }
}

impl<T, W: Wire<T>> Wire<Vec<T>> for Vec<W> {
    fn of(values: &Vec<T>) -> Self {
        values.iter().map(W::of).collect()
    }

    fn open(self) -> Vec<T> {
        self.into_iter().map(W::open).collect()
    }
}

impl<T, W: Wire<T>> Wire<Option<T>> for Option<W> {
    fn of(value: &Option<T>) -> Self {
        value.as_ref().map(W::of)
    }

    fn open(self) -> Option<T> {
        self.map(W::open)
    }
}

impl Wire<Hits> for ByteBuf {
    fn of(hits: &Hits) -> Self {
        Self::from(hits.as_bytes())
    }

    fn open(self) -> Hits {
        Hits::from_bytes(self.into_vec())
    }
}
