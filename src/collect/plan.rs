//! Decides which coverage runs to make, and how each is isolated. No I/O.

use std::time::Duration;

use super::log::{Execution, ExecutionLog, ExecutionStatus, Isolation, Phase, TestId, TestLog};
use super::outcome::{compare_failures, find_interruption_cause};
use crate::failure::Similarity;
use crate::spectrum::Cause;

/// Namespaces take a few milliseconds to set up, so a test that is shorter than this starts without.
const MAX_RESTRICTED_DURATION: Duration = Duration::from_millis(30);
/// A failure that takes no longer than this runs a second time, to see whether it is flaky.
const MAX_FLAKINESS_CHECK_DURATION: Duration = Duration::from_millis(100);
/// A failure that does not reproduce is retried until either of these limits is reached.
const MAX_RETRY_COUNT: usize = 8;
const MAX_RETRY_DURATION: Duration = Duration::from_millis(300);
/// A test that is known to hang has run all the code that it will within this time.
const MIN_HANG_TIMEOUT: Duration = Duration::from_secs(2);
/// The timeout of a sandboxed test whose duration is unknown.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(60);

/// What the system and the user allow.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Policy {
    pub has_sandbox: bool,
    /// Whether [`Isolation::Restricted`] is available, and differs from [`Isolation::Sandboxed`].
    pub has_restricted_sandbox: bool,
    /// The user's `--unsandboxed-coverage`.
    pub allows_unsandboxed_passes: bool,
    pub was_tree_modified: bool,
    /// Whether the user has pressed Ctrl-C.
    pub is_interrupted: bool,
    /// Whether any test has run outside the sandbox, and so may have built a program for others.
    pub has_unsandboxed_run: bool,
    pub user_timeout: Option<Duration>,
}

/// A test, with the decisions about it that depend on the other tests.
#[derive(Clone, Copy, Debug)]
pub(super) struct ScheduledTest {
    pub id: TestId,
    /// Whether it runs even when the time budget is spent.
    pub is_required: bool,
    pub is_traced: bool,
    /// Whether its binary can run whole, to check whether a failure depends on the other tests.
    pub can_run_whole_binary: bool,
    /// Whether it shared its process with other tests.
    pub has_siblings: bool,
    /// How long it takes without coverage, if that is known.
    pub expected_duration: Option<Duration>,
    /// The longest duration in its binary. That test may have initialised state for all the others.
    pub max_sibling_duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ExecutionRequest {
    pub phase: Phase,
    pub timeout: Duration,
    pub is_traced: bool,
    pub is_failure_expected: bool,
    /// Whether an earlier execution panicked, and left no stack.
    pub needs_backtrace: bool,
    /// Whether an earlier execution could not link or rename a file from one mount to another.
    pub omits_mounts: bool,
}

/// Returns the next execution of each test of `schedule` that needs one, in the order of `schedule`.
pub(super) fn plan_coverage_runs(
    log: &ExecutionLog,
    schedule: &[ScheduledTest],
    policy: Policy,
) -> Vec<(ScheduledTest, ExecutionRequest)> {
    let mut is_explained = vec![false; log.suites.len()];
    for test in &log.tests {
        is_explained[test.suite.0] |= find_interruption_cause(test, policy.user_timeout).is_some();
    }
    let plan_test = |scheduled: &ScheduledTest| {
        let test = &log.tests[scheduled.id.0];
        let is_interrupted = matches!(
            test.authoritative.status,
            ExecutionStatus::Interrupted { .. }
        );
        let request = plan_next_execution(test, scheduled, policy)?;
        // Once one test has reproduced the crash of a binary, no other leaves the sandbox for that.
        let is_unneeded = is_interrupted
            && is_explained[test.suite.0]
            && request.phase == Phase::Coverage(Isolation::Unsandboxed);
        (!is_unneeded).then_some((*scheduled, request))
    };
    schedule.iter().filter_map(plan_test).collect()
}

/// Returns the next execution of `test`, or `None` if it needs no more.
pub(super) fn plan_next_execution(
    test: &TestLog,
    scheduled: &ScheduledTest,
    policy: Policy,
) -> Option<ExecutionRequest> {
    let runs = &test.coverage_runs;
    let is_final = |run: &Execution| {
        run.is_unsandboxed()
            || matches!(
                run.status,
                ExecutionStatus::NotRun | ExecutionStatus::Ignored
            )
    };
    if runs.iter().any(is_final) {
        return None;
    }
    let status = test.authoritative.status;
    let phase = match status {
        _ if !policy.has_sandbox => plan_without_sandbox(status, policy),
        ExecutionStatus::Failed => plan_failed_test(test, scheduled),
        ExecutionStatus::Passed | ExecutionStatus::NotRun => {
            plan_passing_test(test, scheduled, policy)
        }
        ExecutionStatus::Interrupted { was_running } => match &runs[..] {
            [] => Some(SANDBOXED),
            [run] if was_running && run.status == ExecutionStatus::Failed => {
                let is_reproduced = find_interruption_cause(test, policy.user_timeout).is_some();
                (!is_reproduced).then_some(UNSANDBOXED)
            }
            _ => None,
        },
        ExecutionStatus::Ignored
        | ExecutionStatus::PassedOnRetry
        | ExecutionStatus::FailedAsFlaky => None,
    }?;
    if phase == UNSANDBOXED && policy.is_interrupted {
        return None;
    }
    let is_first_or_last = runs.is_empty() || phase == UNSANDBOXED;
    Some(ExecutionRequest {
        phase,
        timeout: compute_timeout(test, scheduled, phase, policy),
        is_traced: scheduled.is_traced && is_first_or_last,
        is_failure_expected: status == ExecutionStatus::Failed,
        needs_backtrace: status == ExecutionStatus::Failed
            && runs.iter().any(|run| run.lacks_backtrace),
        omits_mounts: phase == UNSANDBOXED && runs.iter().any(has_cross_device_error),
    })
}

fn has_cross_device_error(run: &Execution) -> bool {
    let failure = run.failure.as_ref();
    failure.is_some_and(|failure| failure.output.contains("cross-device link"))
}

const SANDBOXED: Phase = Phase::Coverage(Isolation::Sandboxed);
const UNSANDBOXED: Phase = Phase::Coverage(Isolation::Unsandboxed);

/// Only a test that has just run may run again. If the tests changed the tree, running a passing
/// one again could destroy what its first run saved.
fn plan_without_sandbox(status: ExecutionStatus, policy: Policy) -> Option<Phase> {
    let may_run = match status {
        ExecutionStatus::Failed | ExecutionStatus::Interrupted { was_running: true } => true,
        ExecutionStatus::Passed => !policy.was_tree_modified || policy.allows_unsandboxed_passes,
        _ => false,
    };
    may_run.then_some(UNSANDBOXED)
}

fn plan_passing_test(test: &TestLog, scheduled: &ScheduledTest, policy: Policy) -> Option<Phase> {
    let Some(last) = test.coverage_runs.last() else {
        // A test that writes in the tree may ignore the error, and then cover less code.
        let can_be_restricted = policy.has_restricted_sandbox
            && !policy.was_tree_modified
            && scheduled.expected_duration.unwrap_or_default() <= MAX_RESTRICTED_DURATION;
        return Some(if can_be_restricted {
            Phase::Coverage(Isolation::Restricted)
        } else {
            SANDBOXED
        });
    };
    if last.status == ExecutionStatus::Passed && !last.was_build_denied {
        return None;
    }
    let sandboxed_count = test
        .coverage_runs
        .iter()
        .filter(|run| run.phase == SANDBOXED)
        .count();
    let may_be_built_now = last.was_build_denied && policy.has_unsandboxed_run;
    if sandboxed_count == 0 || sandboxed_count == 1 && may_be_built_now {
        return Some(SANDBOXED);
    }
    let has_run = test.authoritative.status == ExecutionStatus::Passed;
    (has_run && policy.allows_unsandboxed_passes).then_some(UNSANDBOXED)
}

fn plan_failed_test(test: &TestLog, scheduled: &ScheduledTest) -> Option<Phase> {
    let runs = &test.coverage_runs;
    let Some(first) = runs.first() else {
        return Some(SANDBOXED);
    };
    if first.status == ExecutionStatus::Passed {
        return plan_unreproduced_failure(test, scheduled);
    }
    match (
        compare_failures(test, &test.authoritative, first),
        &runs[1..],
    ) {
        (Similarity::Different, _) => Some(UNSANDBOXED),
        (Similarity::DifferentText, []) => Some(SANDBOXED),
        // If the text is stable in the sandbox, the sandbox caused the difference. Otherwise it is random.
        (Similarity::DifferentText, [second]) => {
            (compare_failures(test, first, second) == Similarity::Identical).then_some(UNSANDBOXED)
        }
        (Similarity::Identical, []) => {
            let is_short = first.duration <= MAX_FLAKINESS_CHECK_DURATION;
            (scheduled.is_required && (is_short || first.lacks_backtrace)).then_some(SANDBOXED)
        }
        _ => None,
    }
}

/// For a test that failed, and then passed by itself in the sandbox.
fn plan_unreproduced_failure(test: &TestLog, scheduled: &ScheduledTest) -> Option<Phase> {
    let runs = &test.coverage_runs;
    if runs.iter().any(|run| run.status == ExecutionStatus::Failed) {
        return None;
    }
    let has_run_whole_binary = runs.iter().any(|run| run.phase == Phase::WholeBinary);
    let total_duration: Duration = runs.iter().map(|run| run.duration).sum();
    if has_run_whole_binary {
        // It may skip its checks when the sandbox denies it something.
        Some(UNSANDBOXED)
    } else if scheduled.is_required
        && runs.len() < MAX_RETRY_COUNT
        && total_duration < MAX_RETRY_DURATION
    {
        Some(SANDBOXED)
    } else if scheduled.has_siblings {
        scheduled.can_run_whole_binary.then_some(Phase::WholeBinary)
    } else {
        Some(UNSANDBOXED)
    }
}

/// Returns the timeout of a coverage run. In the sandbox, it ends a test that waits for something
/// that it was denied. Outside, only the user's timeout applies, since a test may be halfway
/// through changing a file or a database.
fn compute_timeout(
    test: &TestLog,
    scheduled: &ScheduledTest,
    phase: Phase,
    policy: Policy,
) -> Duration {
    /// Counters can slow a tight loop by about this factor.
    const MAX_SLOWDOWN: u32 = 20;
    const START_UP_TIME: Duration = Duration::from_secs(5);
    if phase == UNSANDBOXED {
        return policy.user_timeout.unwrap_or(Duration::MAX);
    }
    let authoritative = &test.authoritative;
    let has_hung = authoritative.status != ExecutionStatus::Interrupted { was_running: false }
        && authoritative
            .failure
            .as_ref()
            .is_some_and(|failure| failure.cause.is_hang());
    let is_unfinished = matches!(authoritative.status, ExecutionStatus::Interrupted { .. });
    match (
        authoritative.failure.as_ref().map(|failure| &failure.cause),
        scheduled.expected_duration,
    ) {
        (Some(&Cause::TimedOut { limit_milliseconds }), _) if has_hung => {
            let timeout = Duration::from_millis(limit_milliseconds);
            // Its process was idle for the whole timeout, so a test that was running has hung.
            timeout.min(MIN_HANG_TIMEOUT.max(timeout / 10))
        }
        _ if has_hung => MIN_HANG_TIMEOUT,
        (_, Some(duration)) if !is_unfinished => {
            START_UP_TIME + MAX_SLOWDOWN * duration + 3 * scheduled.max_sibling_duration
        }
        _ => policy.user_timeout.unwrap_or(FALLBACK_TIMEOUT),
    }
}

#[cfg(test)]
mod tests {
    use super::super::log::fixtures::*;
    use super::*;
    use super::{SANDBOXED, UNSANDBOXED};
    use Phase::{Authoritative, WholeBinary};

    const SCHEDULED: ScheduledTest = ScheduledTest {
        id: TestId(0),
        is_required: true,
        is_traced: false,
        can_run_whole_binary: true,
        has_siblings: true,
        expected_duration: Some(Duration::ZERO),
        max_sibling_duration: Duration::ZERO,
    };

    fn create_policy() -> Policy {
        Policy {
            has_sandbox: true,
            has_restricted_sandbox: true,
            ..Policy::default()
        }
    }

    fn plan_phase(executions: Vec<Execution>, policy: Policy) -> Option<Phase> {
        plan_next_execution(&create_test(executions), &SCHEDULED, policy)
            .map(|request| request.phase)
    }

    fn create_denial(phase: Phase) -> Execution {
        create_panic(phase, 1, "Permission denied")
    }

    #[test]
    fn passing_test_leaves_the_sandbox_only_if_the_user_allows_it() {
        let table = [
            (vec![], Some(RESTRICTED), Some(RESTRICTED)),
            (vec![create_pass(RESTRICTED)], None, None),
            (
                vec![create_denial(RESTRICTED)],
                Some(SANDBOXED),
                Some(SANDBOXED),
            ),
            (vec![create_denial(SANDBOXED)], None, Some(UNSANDBOXED)),
            (
                vec![create_denial(SANDBOXED), create_denial(UNSANDBOXED)],
                None,
                None,
            ),
        ];
        for (runs, by_default, if_allowed) in table {
            let executions = [vec![create_pass(Authoritative)], runs].concat();
            let permissive = Policy {
                allows_unsandboxed_passes: true,
                ..create_policy()
            };
            assert_eq!(plan_phase(executions.clone(), create_policy()), by_default);
            assert_eq!(plan_phase(executions, permissive), if_allowed);
        }
    }

    #[test]
    fn failing_test_leaves_the_sandbox_once_if_it_fails_differently_there() {
        let fail = |message| create_panic(SANDBOXED, 3, message);
        let passes = vec![create_pass(SANDBOXED); MAX_RETRY_COUNT];
        let table = [
            (vec![], Some(SANDBOXED)),
            (vec![fail("id 1")], Some(SANDBOXED)),
            (vec![fail("id 1"), fail("id 1")], None),
            (vec![fail("id 2"), fail("id 3")], None),
            (vec![fail("id 0"), fail("id 0")], Some(UNSANDBOXED)),
            (vec![create_denial(SANDBOXED)], Some(UNSANDBOXED)),
            (
                vec![create_denial(SANDBOXED), create_pass(UNSANDBOXED)],
                None,
            ),
            (vec![create_pass(SANDBOXED)], Some(SANDBOXED)),
            (passes.clone(), Some(WholeBinary)),
            (
                [passes, vec![create_panic(WholeBinary, 3, "id 1")]].concat(),
                None,
            ),
        ];
        for (runs, expected) in table {
            let executions = [vec![create_panic(Authoritative, 3, "id 1")], runs].concat();
            assert_eq!(
                plan_phase(executions.clone(), create_policy()),
                expected,
                "{executions:?}"
            );
        }
    }

    #[test]
    fn nothing_leaves_the_sandbox_after_an_interrupt() {
        let failure = || create_panic(Authoritative, 3, "wrong");
        for has_sandbox in [true, false] {
            let policy = Policy {
                has_sandbox,
                is_interrupted: true,
                ..create_policy()
            };
            assert_eq!(
                plan_phase(vec![failure(), create_denial(SANDBOXED)], policy),
                None
            );
            assert_eq!(
                plan_phase(vec![failure()], policy),
                has_sandbox.then_some(SANDBOXED)
            );
        }
    }

    #[test]
    fn without_a_sandbox_only_tests_that_have_just_run_are_repeated() {
        let table = [
            (create_panic(Authoritative, 3, "wrong"), true, true),
            (create_interruption(true), true, true),
            (create_pass(Authoritative), true, false),
            (create_interruption(false), false, false),
            (
                Execution::new(Authoritative, ExecutionStatus::NotRun),
                false,
                false,
            ),
        ];
        for (authoritative, on_clean_tree, on_modified_tree) in table {
            for (was_tree_modified, expected) in [(false, on_clean_tree), (true, on_modified_tree)]
            {
                let policy = Policy {
                    was_tree_modified,
                    ..Policy::default()
                };
                let phase = plan_phase(vec![authoritative.clone()], policy);
                assert_eq!(phase, expected.then_some(UNSANDBOXED), "{authoritative:?}");
            }
        }
    }

    #[test]
    fn unsandboxed_run_has_only_the_user_timeout() {
        let test = create_test(vec![create_panic(Authoritative, 3, "wrong")]);
        for user_timeout in [None, Some(Duration::from_secs(7))] {
            let policy = Policy {
                user_timeout,
                ..Policy::default()
            };
            let request = plan_next_execution(&test, &SCHEDULED, policy).unwrap();
            assert_eq!(request.timeout, user_timeout.unwrap_or(Duration::MAX));
        }
    }
}
