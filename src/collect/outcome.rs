//! Derives each test's outcome, coverage and failure from its executions. No I/O.

use std::time::Duration;

use super::log::{
    Execution, ExecutionLog, ExecutionStatus, Phase, SuiteId, TestLog, UnreportedTests,
};
use crate::failure::{FailureSignature, Similarity, refusals_in};
use crate::spectrum::{
    Cause, CoverageSource, Failure, Hits, Outcome, Past, Suite, SuiteKind, Test,
};
use crate::text::{counted, listed};

/// The facts about a run, beyond one test's executions, that its outcome depends on.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OutcomeContext {
    /// Whether the authoritative run changed the user's tree, which can make a failure disappear.
    pub was_tree_modified: bool,
    /// Whether no other test ran in the test's process.
    pub is_only_test: bool,
    pub user_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Classification {
    pub outcome: Outcome,
    /// The index of the coverage run whose coverage stands for the test.
    pub coverage_index: Option<usize>,
}

/// The only function that decides an outcome. A coverage run can refine an authoritative failure,
/// and can identify the test that crashed a binary. It never turns a pass into a failure, or the reverse.
pub(super) fn classify_outcome(test: &TestLog, context: OutcomeContext) -> Classification {
    let first_pass = test
        .coverage_runs
        .iter()
        .position(|run| is_covered_pass(run) && !run.was_build_denied);
    let is_ignored = test
        .coverage_runs
        .iter()
        .any(|run| run.status == ExecutionStatus::Ignored);
    let (outcome, coverage_index) = match test.authoritative.status {
        ExecutionStatus::Passed => (Outcome::Passed, first_pass),
        ExecutionStatus::Ignored => (Outcome::Ignored, None),
        ExecutionStatus::PassedOnRetry => (Outcome::FlakyButPassed, None),
        ExecutionStatus::FailedAsFlaky => (Outcome::Flaky, None),
        ExecutionStatus::Failed => classify_failure(test, context),
        ExecutionStatus::Interrupted { .. }
            if let Some(index) = find_interruption_cause(test, context.user_timeout) =>
        {
            (Outcome::Failed, Some(index))
        }
        ExecutionStatus::NotRun | ExecutionStatus::Interrupted { .. } if is_ignored => {
            (Outcome::Ignored, None)
        }
        ExecutionStatus::NotRun | ExecutionStatus::Interrupted { .. } => {
            (Outcome::NotRun, first_pass)
        }
    };
    Classification {
        outcome,
        coverage_index,
    }
}

fn is_covered_pass(run: &Execution) -> bool {
    run.status == ExecutionStatus::Passed && run.coverage.is_some()
}

fn classify_failure(test: &TestLog, context: OutcomeContext) -> (Outcome, Option<usize>) {
    let runs = &test.coverage_runs;
    let has_failed_alone =
        |run: &Execution| run.phase != Phase::WholeBinary && run.status == ExecutionStatus::Failed;
    let last_failure = runs.iter().rposition(has_failed_alone);
    let Some(last_pass) = runs.iter().rposition(is_covered_pass) else {
        // The first execution that reproduces the failure is the traced one.
        let best_match = runs
            .iter()
            .enumerate()
            .filter(|(_, run)| has_failed_alone(run))
            .min_by_key(|(_, run)| (!run.is_unsandboxed(), run.lacks_backtrace));
        return (Outcome::Failed, best_match.map(|(index, _)| index));
    };
    if let Some(index) = last_failure {
        let run = &runs[index];
        return match (run.is_unsandboxed(), runs[last_pass].is_unsandboxed()) {
            // Only the sandbox made it pass.
            (true, _) => (Outcome::Failed, Some(index)),
            // It uses state outside the sandbox, which its authoritative run may have changed.
            (_, true) => (Outcome::Failed, Some(last_pass)),
            _ => (Outcome::Flaky, Some(index)),
        };
    }
    let whole_binary = runs.iter().find(|run| run.phase == Phase::WholeBinary);
    let is_stack_overflow =
        test.authoritative.failure.as_ref().is_some_and(|failure| {
            failure.cause == Cause::Crashed(Cause::STACK_OVERFLOW.to_owned())
        });
    let outcome = match whole_binary.map(|run| run.status) {
        Some(ExecutionStatus::Failed) => Outcome::FailsOnlyTogether,
        // The instrumented build has other stack frames, and the tree may now hold what the test
        // expects. The passing execution still ran the faulty code.
        _ if is_stack_overflow || context.was_tree_modified => Outcome::Failed,
        None if !context.is_only_test && !runs[last_pass].is_unsandboxed() => {
            Outcome::FailsOnlyTogether
        }
        _ => Outcome::Flaky,
    };
    (outcome, Some(last_pass))
}

/// For a test whose binary ended before reporting it, returns the index of the coverage run which
/// shows that this test fails.
pub(super) fn find_interruption_cause(
    test: &TestLog,
    user_timeout: Option<Duration>,
) -> Option<usize> {
    let ExecutionStatus::Interrupted { was_running } = test.authoritative.status else {
        return None;
    };
    let binary_failure = test.authoritative.failure.as_ref()?;
    let is_evidence = |failure: &Failure| match failure.cause {
        _ if refusals_in(&failure.output).any(|denial| !binary_failure.output.contains(denial)) => {
            false
        }
        // The sandbox can cause an ordinary failure, so one counts only if the binary had one too.
        Cause::Reported => binary_failure.cause == Cause::Reported,
        Cause::Exited(code) => code != 0,
        Cause::Crashed(_) => true,
        Cause::TimedOut { limit_milliseconds } => {
            was_running && binary_failure.cause.is_hang()
                || user_timeout
                    .is_some_and(|timeout| timeout.as_millis() <= limit_milliseconds.into())
        }
        Cause::Stopped => false,
    };
    test.coverage_runs
        .iter()
        .position(|run| run.failure.as_ref().is_some_and(is_evidence))
}

/// Compares the failure of a later execution of `test` with an `earlier` one.
pub(super) fn compare_failures(
    test: &TestLog,
    earlier: &Execution,
    later: &Execution,
) -> Similarity {
    match (&earlier.failure, &later.failure) {
        (Some(earlier), Some(later_failure)) if !later.was_build_denied => {
            FailureSignature::new(earlier, &test.name)
                .compare(FailureSignature::new(later_failure, &test.name))
        }
        _ => Similarity::Different,
    }
}

/// Converts `log` to the tests of a run, and adds to `warnings` what qualifies them.
pub(super) fn convert_log(
    log: ExecutionLog,
    context: OutcomeContext,
    warnings: &mut Vec<String>,
) -> Vec<Test> {
    let mut test_counts = vec![0; log.suites.len()];
    for test in &log.tests {
        test_counts[test.suite.0] +=
            usize::from(test.authoritative.status != ExecutionStatus::Ignored);
    }
    let mut is_explained = vec![false; log.suites.len()];
    let (mut tests, mut gaps) = (Vec::new(), CoverageGaps::default());
    for test in log.tests {
        let SuiteId(suite_index) = test.suite;
        let suite = &log.suites[suite_index].suite;
        let context = OutcomeContext {
            is_only_test: context.is_only_test
                || test_counts[suite_index] == 1
                || suite.kind == SuiteKind::Doc,
            ..context
        };
        let classification = classify_outcome(&test, context);
        gaps.add(&test, classification);
        is_explained[suite_index] |= classification.outcome.is_red();
        tests.push(convert_test(test, suite, classification));
    }
    for (suite, is_explained) in log.suites.into_iter().zip(is_explained) {
        let whole_name = format!("{}{}", suite.suite.target, Test::WHOLE_SUITE);
        let create = |name, outcome| create_uncovered_test(&suite.suite, name, outcome);
        match suite.unreported {
            UnreportedTests::Passed(count) if !suite.is_listed => {
                let names = (1..=count).map(|number| format!("(unnamed test {number})"));
                tests.extend(names.map(|name| create(name, Outcome::Passed)));
            }
            UnreportedTests::NotStarted if !suite.is_listed => {
                let name = match suite.suite.kind {
                    SuiteKind::Doc => format!("the doctests of {}", suite.suite.target),
                    _ => whole_name,
                };
                tests.push(create(name, Outcome::NotRun));
            }
            UnreportedTests::ExitedEarly => {
                warnings.push(format!(
                    "A test of `{}` ended its process with exit code 0. Cargo counts that as a pass, but other tests there may not have run.",
                    suite.suite.target
                ));
                tests.push(create(whole_name, Outcome::Passed));
            }
            UnreportedTests::Interrupted { failure, .. } if !is_explained => {
                tests.push(Test {
                    failure: Some(failure),
                    past: Past::default(),
                    ..create(whole_name, Outcome::Failed)
                });
            }
            _ => {}
        }
    }
    warnings.extend(gaps.describe());
    tests
}

fn create_uncovered_test(suite: &Suite, name: String, outcome: Outcome) -> Test {
    Test {
        suite: suite.clone(),
        name,
        outcome,
        milliseconds: 0,
        hits: Hits::default(),
        assumed: Hits::default(),
        failure: None,
        trace: None,
        past: Past {
            coverage: CoverageSource::Missing,
            ..Past::default()
        },
    }
}

fn convert_test(mut test: TestLog, suite: &Suite, classification: Classification) -> Test {
    let Classification {
        outcome,
        coverage_index,
    } = classification;
    let was_skipped = is_skipped(&test);
    let run = coverage_index.map(|index| test.coverage_runs.swap_remove(index));
    let failure = select_failure(&test, run.as_ref()).filter(|_| {
        !matches!(
            outcome,
            Outcome::Passed | Outcome::Ignored | Outcome::NotRun
        )
    });
    let duration = run.as_ref().unwrap_or(&test.authoritative).duration;
    let mut converted = Test {
        milliseconds: duration.as_millis().try_into().unwrap_or(u32::MAX),
        failure,
        ..create_uncovered_test(suite, test.name, outcome)
    };
    // A failure with no coverage is still shown, unless only the time budget left it out.
    if outcome != Outcome::Passed && !was_skipped {
        converted.past.coverage = CoverageSource::Measured;
    }
    if let Some(run) = run
        && let Some(coverage) = run.coverage
    {
        converted.past.coverage = CoverageSource::Measured;
        (converted.hits, converted.assumed) = (coverage.hits, coverage.assumed);
        converted.trace = run
            .trace
            .filter(|_| run.status == ExecutionStatus::Failed && outcome == Outcome::Failed);
    }
    converted
}

/// Returns whether the time budget cancelled the coverage run of a failed test.
fn is_skipped(test: &TestLog) -> bool {
    test.authoritative.status == ExecutionStatus::Failed
        && !test.coverage_runs.is_empty()
        && test
            .coverage_runs
            .iter()
            .all(|run| run.status == ExecutionStatus::NotRun)
}

/// Prefers the failure of the coverage `run` if it matches the authoritative one, because it has
/// stack frames and the output of child processes. Otherwise returns the authoritative failure,
/// with the frames of any panic that `run` shares.
fn select_failure(test: &TestLog, run: Option<&Execution>) -> Option<Failure> {
    let mut failure = test.authoritative.failure.clone()?;
    let Some((run, run_failure)) = run.and_then(|run| Some((run, run.failure.as_ref()?))) else {
        return Some(failure);
    };
    let is_interrupted = test.authoritative.status != ExecutionStatus::Failed;
    if is_interrupted || compare_failures(test, &test.authoritative, run) != Similarity::Different {
        // A coverage run ends a known hang sooner than the authoritative run did.
        let is_same_hang = failure.cause.is_hang() && run_failure.cause.is_hang();
        return Some(Failure {
            cause: if is_same_hang {
                failure.cause
            } else {
                run_failure.cause.clone()
            },
            ..run_failure.clone()
        });
    }
    for panic in failure
        .panics
        .iter_mut()
        .filter(|panic| panic.frames.is_empty())
    {
        if let Some(same) = run_failure
            .panics
            .iter()
            .rfind(|other| other.site == panic.site)
        {
            panic.frames.clone_from(&same.frames);
        }
    }
    Some(failure)
}

/// The names of the tests whose coverage is missing or inexact, by cause.
#[derive(Default)]
struct CoverageGaps {
    denied_passes: Vec<String>,
    unreproduced_failures: Vec<String>,
    skipped_failure_count: usize,
}

impl CoverageGaps {
    fn add(&mut self, test: &TestLog, classification: Classification) {
        let is_denied =
            |run: &Execution| run.status == ExecutionStatus::Failed || run.was_build_denied;
        match (classification.outcome, classification.coverage_index) {
            (Outcome::Passed, None) if test.coverage_runs.last().is_some_and(is_denied) => {
                self.denied_passes.push(format!("`{}`", test.name));
            }
            (Outcome::Failed, Some(index)) if is_covered_pass(&test.coverage_runs[index]) => {
                self.unreproduced_failures.push(format!("`{}`", test.name));
            }
            _ => self.skipped_failure_count += usize::from(is_skipped(test)),
        }
    }

    fn describe(self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.denied_passes.is_empty() {
            warnings.push(format!(
                "{} gave no coverage: {}. Such a test passes only once or among other tests, or needs what the sandbox denies: the network, outside files, standard input or privileges. `--unsandboxed-coverage` runs it outside the sandbox.",
                counted(self.denied_passes.len(), "passing test"),
                listed(self.denied_passes, 2)
            ));
        }
        if !self.unreproduced_failures.is_empty() {
            warnings.push(format!(
                "{} failed, and then passed when run again for coverage. The ranking uses the coverage of that passing run.",
                listed(self.unreproduced_failures, 1)
            ));
        }
        if self.skipped_failure_count > 0 {
            warnings.push(format!(
                "The ranking leaves out {} for lack of time; `--no-fail-fast` includes all.",
                counted(self.skipped_failure_count, "failing test")
            ));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::super::log::fixtures::*;
    use super::*;
    use crate::process::Ending;
    use Outcome::*;
    use Phase::{Authoritative, WholeBinary};

    #[track_caller]
    fn check(
        executions: Vec<Execution>,
        context: OutcomeContext,
        expected: (Outcome, Option<usize>),
    ) {
        let classification = classify_outcome(&create_test(executions), context);
        assert_eq!(
            (classification.outcome, classification.coverage_index),
            expected
        );
    }

    #[test]
    fn coverage_run_never_turns_a_pass_into_a_failure() {
        let pass = || create_pass(Authoritative);
        let denial = |phase| create_panic(phase, 1, "Permission denied");
        let context = OutcomeContext::default();
        check(vec![pass()], context, (Passed, None));
        check(
            vec![pass(), denial(RESTRICTED), denial(SANDBOXED)],
            context,
            (Passed, None),
        );
        check(
            vec![pass(), denial(RESTRICTED), create_pass(SANDBOXED)],
            context,
            (Passed, Some(1)),
        );
    }

    #[test]
    fn failure_is_refined_by_its_coverage_runs() {
        let failure = |phase| create_panic(phase, 3, "wrong");
        let denial = create_panic(SANDBOXED, 1, "Permission denied");
        let pass = create_pass;
        let table = [
            (vec![], Failed, None),
            (
                vec![failure(SANDBOXED), failure(SANDBOXED)],
                Failed,
                Some(0),
            ),
            (vec![denial.clone(), failure(UNSANDBOXED)], Failed, Some(1)),
            (
                vec![pass(SANDBOXED), pass(WholeBinary), failure(UNSANDBOXED)],
                Failed,
                Some(2),
            ),
            (vec![failure(SANDBOXED), pass(SANDBOXED)], Flaky, Some(0)),
            (vec![denial, pass(UNSANDBOXED)], Failed, Some(1)),
            (vec![pass(SANDBOXED), pass(WholeBinary)], Flaky, Some(0)),
            (
                vec![pass(SANDBOXED), failure(WholeBinary)],
                FailsOnlyTogether,
                Some(0),
            ),
            (vec![pass(SANDBOXED)], FailsOnlyTogether, Some(0)),
        ];
        for (runs, outcome, index) in table {
            let executions = [vec![failure(Authoritative)], runs].concat();
            check(executions, OutcomeContext::default(), (outcome, index));
        }
    }

    #[test]
    fn failure_that_its_own_writes_removed_is_still_ranked() {
        let context = OutcomeContext {
            was_tree_modified: true,
            ..OutcomeContext::default()
        };
        let executions = vec![
            create_panic(Authoritative, 3, "stale"),
            create_pass(SANDBOXED),
        ];
        check(executions, context, (Failed, Some(0)));
    }

    #[test]
    fn interrupted_test_fails_only_if_it_ends_abnormally() {
        let timeout = Ending::TimedOut(Duration::from_secs(2));
        let table = [
            (create_abort(SANDBOXED), Failed, Some(0)),
            (create_pass(SANDBOXED), NotRun, Some(0)),
            (create_panic(SANDBOXED, 3, "no database"), NotRun, None),
            (create_exit(SANDBOXED, Ending::Exited(0), ""), NotRun, None),
            (create_exit(SANDBOXED, timeout, ""), NotRun, None),
        ];
        for (run, outcome, index) in table {
            check(
                vec![create_interruption(true), run],
                OutcomeContext::default(),
                (outcome, index),
            );
        }
    }
}
