//! The append-only record of every test execution in one run. No I/O.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::cargo::NameFilter;
use crate::coverage::Coverage;
use crate::failure::without_backtraces;
use crate::process::{Ending, Output};
use crate::runner::PANIC_EXIT_CODE;
use crate::spectrum::{Cause, Failure, Panic, Suite, Trace};

/// The length to which a failure's output, and each panic's message, is shortened.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// The first panics may have started the failure, and the last ones ended the test.
const KEPT_FIRST_PANIC_COUNT: usize = 4;
const KEPT_LAST_PANIC_COUNT: usize = 12;

/// An index into [`ExecutionLog::tests`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct TestId(pub usize);

/// An index into [`ExecutionLog::suites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct SuiteId(pub usize);

#[derive(Debug, Default)]
pub(super) struct ExecutionLog {
    pub suites: Vec<SuiteLog>,
    pub tests: Vec<TestLog>,
    test_ids: FxHashMap<(SuiteId, String), TestId>,
}

#[derive(Debug)]
pub(super) struct SuiteLog {
    pub suite: Suite,
    /// How long its authoritative run took.
    pub duration: Duration,
    pub unreported: UnreportedTests,
    /// Whether a listing has added the unreported tests to the log.
    pub is_listed: bool,
}

/// What the authoritative run shows about the tests of a suite that it did not report by name.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum UnreportedTests {
    /// There are none.
    None,
    /// This many passed, in an output format that does not name them.
    Passed(usize),
    NotStarted,
    /// A test ended the process with exit code 0, which cargo counts as a pass.
    ExitedEarly,
    /// The process failed without naming a failed test: it crashed, exited or was killed. It was
    /// running the tests that match `filter`.
    Interrupted {
        failure: Failure,
        filter: NameFilter,
    },
}

#[derive(Debug)]
pub(super) struct TestLog {
    pub suite: SuiteId,
    pub name: String,
    pub authoritative: Execution,
    /// In the order in which they ran.
    pub coverage_runs: Vec<Execution>,
}

/// One run of one test.
#[derive(Clone, Debug)]
pub(super) struct Execution {
    pub phase: Phase,
    pub status: ExecutionStatus,
    pub duration: Duration,
    /// Present if the test failed. For an interrupted test, it is the failure of its process.
    pub failure: Option<Failure>,
    pub coverage: Option<Coverage>,
    pub trace: Option<Trace>,
    /// Whether something panicked, and its stack was neither recorded nor printed.
    pub lacks_backtrace: bool,
    /// Whether the sandbox kept it from building the workspace.
    pub was_build_denied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// `cargo test` or nextest, on the user's build. Only this decides whether the run fails.
    Authoritative,
    /// The instrumented test, in a process of its own.
    Coverage(Isolation),
    /// The instrumented test among the other tests of its binary, in the sandbox. It has no coverage.
    WholeBinary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Isolation {
    /// The sandbox without namespaces, which starts faster and allows less.
    Restricted,
    Sandboxed,
    /// Such executions run one at a time, and no time budget ends them.
    Unsandboxed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ExecutionStatus {
    Passed,
    Failed,
    Ignored,
    /// nextest retried it, it passed, and the project accepts that.
    PassedOnRetry,
    /// nextest retried it, it passed, and the project counts that as a failure.
    FailedAsFlaky,
    /// It was not started, or the time budget or the user cancelled it.
    NotRun,
    /// Its process failed before reporting it. `was_running` is false if it had not started yet.
    Interrupted {
        was_running: bool,
    },
}

impl ExecutionStatus {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::FailedAsFlaky)
    }
}

impl Execution {
    pub fn new(phase: Phase, status: ExecutionStatus) -> Self {
        Self {
            phase,
            status,
            duration: Duration::ZERO,
            failure: None,
            coverage: None,
            trace: None,
            lacks_backtrace: false,
            was_build_denied: false,
        }
    }

    pub fn is_unsandboxed(&self) -> bool {
        self.phase == Phase::Coverage(Isolation::Unsandboxed)
    }
}

impl ExecutionLog {
    /// Returns the id of `suite`. A new suite starts with no test run.
    pub fn add_suite(&mut self, suite: &Suite) -> SuiteId {
        self.find_suite(suite).unwrap_or_else(|| {
            self.suites.push(SuiteLog {
                suite: suite.clone(),
                duration: Duration::ZERO,
                unreported: UnreportedTests::NotStarted,
                is_listed: false,
            });
            SuiteId(self.suites.len() - 1)
        })
    }

    pub fn find_suite(&self, suite: &Suite) -> Option<SuiteId> {
        self.suites
            .iter()
            .position(|entry| entry.suite == *suite)
            .map(SuiteId)
    }

    /// Records the authoritative execution of a test. If the test has one already, as with several
    /// `--target` flags, the first failure is kept.
    pub fn add_test(&mut self, suite: SuiteId, name: &str, authoritative: Execution) -> TestId {
        if let Some(id) = self.find_test(suite, name) {
            let earlier = &mut self.tests[id.0].authoritative;
            if authoritative.status.is_failure() && !earlier.status.is_failure() {
                *earlier = authoritative;
            }
            return id;
        }
        let id = TestId(self.tests.len());
        self.test_ids.insert((suite, name.to_owned()), id);
        self.tests.push(TestLog {
            suite,
            name: name.to_owned(),
            authoritative,
            coverage_runs: Vec::new(),
        });
        id
    }

    pub fn find_test(&self, suite: SuiteId, name: &str) -> Option<TestId> {
        self.test_ids.get(&(suite, name.to_owned())).copied()
    }

    pub fn get_suite(&self, test: &TestLog) -> &SuiteLog {
        &self.suites[test.suite.0]
    }

    /// Returns whether the authoritative run has failed.
    pub fn has_failure(&self) -> bool {
        let is_interrupted =
            |suite: &SuiteLog| matches!(suite.unreported, UnreportedTests::Interrupted { .. });
        self.suites.iter().any(is_interrupted)
            || self
                .tests
                .iter()
                .any(|test| test.authoritative.status.is_failure())
    }
}

/// Returns the failure of a process that ended with `exit`. `was_reported` says whether a harness
/// reported the test as failed. Long output and the middle of a long list of panics are dropped.
pub(super) fn create_failure(
    exit: &Ending,
    was_reported: bool,
    output: &str,
    mut panics: Vec<Panic>,
) -> Failure {
    let cause = match exit {
        Ending::Exited(code) if was_reported || *code == PANIC_EXIT_CODE => Cause::Reported,
        Ending::Exited(code) => Cause::Exited(*code),
        Ending::Crashed(_) if output.contains("has overflowed its stack") => {
            Cause::Crashed(Cause::STACK_OVERFLOW.to_owned())
        }
        Ending::Crashed(signal_name) => Cause::Crashed(signal_name.clone()),
        Ending::TimedOut(timeout) => Cause::TimedOut {
            limit_milliseconds: timeout.as_millis() as u64,
        },
        Ending::Stopped => Cause::Stopped,
    };
    if panics.len() > KEPT_FIRST_PANIC_COUNT + KEPT_LAST_PANIC_COUNT {
        panics.drain(KEPT_FIRST_PANIC_COUNT..panics.len() - KEPT_LAST_PANIC_COUNT);
    }
    for panic in &mut panics {
        panic.message = Output::shortened(&panic.message, MAX_TEXT_BYTES).text;
    }
    Failure {
        cause,
        output: Output::shortened(&without_backtraces(output), MAX_TEXT_BYTES).text,
        panics,
    }
}

#[cfg(test)]
pub(super) mod fixtures {
    use super::*;
    use crate::failure::parse_panics;

    pub const SANDBOXED: Phase = Phase::Coverage(Isolation::Sandboxed);
    pub const RESTRICTED: Phase = Phase::Coverage(Isolation::Restricted);
    pub const UNSANDBOXED: Phase = Phase::Coverage(Isolation::Unsandboxed);

    pub fn create_pass(phase: Phase) -> Execution {
        Execution {
            coverage: matches!(phase, Phase::Coverage(_)).then(Coverage::default),
            ..Execution::new(phase, ExecutionStatus::Passed)
        }
    }

    pub fn create_exit(phase: Phase, exit: Ending, output: &str) -> Execution {
        Execution {
            status: ExecutionStatus::Failed,
            failure: Some(create_failure(&exit, false, output, parse_panics(output))),
            ..create_pass(phase)
        }
    }

    pub fn create_panic(phase: Phase, line: u32, message: &str) -> Execution {
        let output = format!("thread 't' panicked at src/lib.rs:{line}:5:\n{message}");
        create_exit(phase, Ending::Exited(PANIC_EXIT_CODE), &output)
    }

    pub fn create_abort(phase: Phase) -> Execution {
        create_exit(phase, Ending::Crashed("SIGABRT".into()), "")
    }

    /// Returns the authoritative execution of a test whose binary aborted.
    pub fn create_interruption(was_running: bool) -> Execution {
        Execution {
            status: ExecutionStatus::Interrupted { was_running },
            ..create_abort(Phase::Authoritative)
        }
    }

    /// The first of `executions` is the authoritative one.
    pub fn create_test(mut executions: Vec<Execution>) -> TestLog {
        TestLog {
            suite: SuiteId(0),
            name: "t".to_owned(),
            authoritative: executions.remove(0),
            coverage_runs: executions,
        }
    }
}
