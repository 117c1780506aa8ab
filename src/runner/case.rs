//! How to start a test, and what makes it a pass. No I/O.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::cargo::{Invocation, NameFilter, TestBinary};
use crate::failure::Summary;
use crate::process::Ending;
use crate::spectrum::{Outcome, Suite};

/// The exit code of a Rust program that panicked, and of a harness with a failure.
pub const PANIC_EXIT_CODE: i32 = 101;

/// One test, or all those of one binary.
#[derive(Clone, Debug)]
pub struct Case {
    pub suite: Suite,
    pub name: String,
    /// Supplies the environment.
    pub invocation: Arc<Invocation>,
    pub directory: PathBuf,
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub variable: Option<(&'static str, String)>,
    pub judge: Judge,
}

impl Case {
    /// All the selected tests of a binary, in one process.
    pub fn whole(binary: &TestBinary) -> Self {
        let TestBinary {
            suite, invocation, ..
        } = binary;
        let (arguments, judge) = if suite.has_harness {
            (
                binary.harness().selecting(&NameFilter::default()),
                Judge::Harness,
            )
        } else {
            (invocation.arguments.clone(), Judge::Success)
        };
        Self {
            suite: suite.clone(),
            name: suite.target.clone(),
            invocation: invocation.clone(),
            directory: invocation.directory.clone(),
            program: PathBuf::from(&invocation.program),
            arguments,
            variable: None,
            judge,
        }
    }

    /// The test `name` by itself. A binary without a harness is its own only test.
    pub fn single(binary: &TestBinary, name: &str) -> Self {
        let mut case = Self::whole(binary);
        case.name = name.to_owned();
        if binary.suite.has_harness {
            case.arguments = binary.harness().for_one(name);
        }
        case
    }
}

/// What makes a test a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judge {
    /// The harness says so. Its exit code is not enough, since a test may call `exit(0)`.
    Harness,
    Success,
    /// For a `should_panic` doctest.
    AnyFailure,
}

impl Judge {
    /// `Passed`, `Failed` or `Ignored`.
    pub fn outcome(self, ending: &Ending, summary: Option<Summary>) -> Outcome {
        match (self, ending, summary) {
            (
                Self::Harness,
                Ending::Exited(0),
                Some(Summary {
                    passed: 0,
                    failed: 0,
                    ..
                }),
            ) => Outcome::Ignored,
            (Self::Harness, Ending::Exited(0), Some(Summary { failed: 0, .. }))
            | (Self::Success, Ending::Exited(0), _) => Outcome::Passed,
            (Self::AnyFailure, Ending::Exited(code), _) if *code != 0 => Outcome::Passed,
            (Self::AnyFailure, Ending::Crashed(_), _) => Outcome::Passed,
            _ => Outcome::Failed,
        }
    }

    /// Whether the process ended in the middle of the test, with frames that no backtrace lists.
    pub fn was_cut_off(self, ending: &Ending, summary: Option<Summary>) -> bool {
        match (self, ending) {
            (Self::Harness, Ending::Exited(_)) => summary.is_none(),
            (_, Ending::Exited(code)) => ![0, PANIC_EXIT_CODE].contains(code),
            _ => true,
        }
    }
}
