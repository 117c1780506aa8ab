//! The first coverage run of each doctest, which rustdoc has to compile again with instrumentation.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::Session;
use crate::cargo::{Doctests, NameFilter};
use crate::collect::log::{
    Execution, ExecutionLog, ExecutionStatus, Isolation, Phase, SuiteId, TestId, UnreportedTests,
};
use crate::collect::plan::{self, ExecutionRequest};
use crate::runner::{Case, Doctest, Fate, Scratch, Spool};
use crate::spectrum::DoctestName;
use crate::trace::Cores;

/// How much longer a doctest takes to compile and run with instrumentation.
const INSTRUMENTATION_SLOWDOWN: f64 = 1.3;
/// The timeout of each doctest of a library whose doctests were interrupted.
const INTERRUPTED_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn run_doctests(session: &mut Session<'_>, log: &mut ExecutionLog) -> Result<()> {
    for doctests in &session.executor.runner.build.doctests {
        let Some(suite) = log.find_suite(&doctests.suite) else {
            continue;
        };
        let is_interrupted = matches!(
            log.suites[suite.0].unreported,
            UnreportedTests::Interrupted { .. }
        );
        let groups = select_doctests(session, log, suite);
        let requests = || groups.iter().flatten().map(|(_, request)| request);
        let request = ExecutionRequest {
            phase: Phase::Coverage(match session.input.sandbox {
                Some(_) => Isolation::Sandboxed,
                None => Isolation::Unsandboxed,
            }),
            timeout: requests()
                .map(|request| request.timeout)
                .max()
                .unwrap_or(INTERRUPTED_TIMEOUT),
            is_traced: false,
            is_failure_expected: false,
            omits_mounts: false,
            needs_backtrace: false,
        };
        if is_interrupted && session.input.sandbox.is_some() {
            // The names of the unreported doctests are unknown, so all run.
            let timeout = session.input.options.timeout.unwrap_or(INTERRUPTED_TIMEOUT);
            run_group(
                session,
                log,
                suite,
                doctests,
                None,
                ExecutionRequest { timeout, ..request },
            )?;
            continue;
        }
        for group in groups.iter().filter(|group| !group.is_empty()) {
            let ids = group.iter().map(|(id, _)| *id).collect();
            run_group(session, log, suite, doctests, Some(&ids), request)?;
        }
    }
    Ok(())
}

/// Returns the doctests of `suite` that are to run, as two groups that rustdoc compiles separately.
///
/// The first has the `should_panic` doctests that failed. The executable of such a doctest cannot
/// always be matched to its name, so it could be mistaken for one that passes.
fn select_doctests(
    session: &Session<'_>,
    log: &ExecutionLog,
    suite: SuiteId,
) -> [Vec<(TestId, ExecutionRequest)>; 2] {
    let policy = session.get_policy(log);
    let test_count = log
        .tests
        .iter()
        .filter(|test| test.suite == suite)
        .count()
        .max(1);
    let cost = log.suites[suite.0]
        .duration
        .mul_f64(INSTRUMENTATION_SLOWDOWN)
        / test_count as u32;
    // The tests of the binaries get the other half.
    let mut remaining_time = session.get_remaining_time() / 2;
    let mut groups = [Vec::new(), Vec::new()];
    for scheduled in &session.schedule {
        let test = &log.tests[scheduled.id.0];
        if test.suite == suite
            && (scheduled.is_required || cost <= remaining_time)
            && let Some(request) = plan::plan_next_execution(test, scheduled, policy)
        {
            remaining_time = remaining_time.saturating_sub(cost);
            let failure = test.authoritative.failure.as_ref();
            let should_panic =
                failure.is_some_and(|failure| failure.output.contains("`should_panic`"));
            groups[usize::from(!should_panic)].push((scheduled.id, request));
        }
    }
    groups
}

/// Rustdoc splits a filter at spaces, so doctests are selected by the "N)" that ends their names.
fn create_filter(log: &ExecutionLog, suite: SuiteId, selected: &FxHashSet<TestId>) -> NameFilter {
    let (mut included, mut others) = (FxHashSet::default(), FxHashSet::default());
    for (index, test) in log
        .tests
        .iter()
        .enumerate()
        .filter(|(_, test)| test.suite == suite)
    {
        if let Some(name) = DoctestName::parse(&test.name) {
            let pattern = format!("{})", name.line);
            if selected.contains(&TestId(index)) {
                included.insert(pattern);
            } else if test.authoritative.status != ExecutionStatus::Ignored {
                others.insert(pattern);
            }
        }
    }
    if others.is_empty() && log.suites[suite.0].unreported == UnreportedTests::None {
        return NameFilter::default();
    }
    // "9)" also selects line 19. That is skipped, unless "19)" would skip a selected line such as 119.
    others.retain(|other| !included.iter().any(|pattern| pattern.ends_with(other)));
    others.retain(|other| included.iter().any(|pattern| other.ends_with(pattern)));
    NameFilter {
        included: included.into_iter().collect(),
        skipped: others.into_iter().collect(),
    }
}

/// Compiles and runs the `selected` doctests, or all of them, and logs their executions.
fn run_group(
    session: &mut Session<'_>,
    log: &mut ExecutionLog,
    suite: SuiteId,
    doctests: &Doctests,
    selected: Option<&FxHashSet<TestId>>,
    request: ExecutionRequest,
) -> Result<()> {
    let executor = session.executor;
    let harness = doctests.harness();
    // Our filters replace the user's. Outside the sandbox, that must not select a doctest which has not run.
    let may_filter = executor.sandbox.is_some() || harness.admits_filter("");
    let filter = match selected.filter(|_| may_filter) {
        Some(selected) => create_filter(log, suite, selected),
        None => NameFilter::default(),
    };
    let name = format!("doctests/{}", session.doctest_directories.len());
    let directory = Scratch::at(session.input.workspace.our_directory().join(name))?;
    let Phase::Coverage(isolation) = request.phase else {
        unreachable!("doctests run only for coverage")
    };
    // Rustdoc runs the harness of merged doctests, which links the library and its constructors.
    let (conditions, _directories) =
        executor.prepare_process(isolation, Duration::MAX, Some(directory.path()))?;
    executor.observer.stage("Covering", 0);
    let (mapped_programs, serial_lock) = (Mutex::new(FxHashSet::default()), Mutex::new(()));
    let run_doctest = |worker, case: &Case| {
        // Merged doctests share one program, and none may run before that has been read.
        let mut mapped_programs = mapped_programs.lock().unwrap();
        if mapped_programs.insert(case.program.clone()) {
            executor
                .decoder
                .add_objects(std::slice::from_ref(&case.program))?;
        }
        drop(mapped_programs);
        let _serial = (isolation == Isolation::Unsandboxed).then(|| serial_lock.lock().unwrap());
        executor.observer.found(1);
        let result = executor.run_process(worker, case, request, Cores::All, None)?;
        executor.observer.advanced();
        let may_run_again = !result.is_plain_pass();
        Ok((result, may_run_again))
    };
    let spool = Spool::new(executor.runner, doctests, directory.path())?;
    // The authoritative results stand if rustdoc rejects the instrumented library.
    let results = spool
        .run(&harness.selecting(&filter), conditions, run_doctest)
        .unwrap_or_else(|error| {
            executor.record_unreadable_profile(
                format!("the doctests of {}", doctests.suite.target),
                error,
            );
            None
        });
    for Doctest { case, fate } in results.unwrap_or_default() {
        let Fate::Ran(result) = fate else { continue };
        let id = match (
            log.find_test(suite, &case.name),
            &log.suites[suite.0].unreported,
        ) {
            (Some(id), _) if selected.is_none_or(|selected| selected.contains(&id)) => id,
            (None, UnreportedTests::Interrupted { failure, .. }) => {
                let execution = Execution {
                    failure: Some(failure.clone()),
                    ..Execution::new(
                        Phase::Authoritative,
                        ExecutionStatus::Interrupted { was_running: true },
                    )
                };
                log.add_test(suite, &case.name, execution)
            }
            _ => continue,
        };
        log.tests[id.0]
            .coverage_runs
            .push(result.into_execution(request.phase, case.judge));
        if case.program.exists() {
            session.doctest_cases.insert(id, case);
        }
    }
    session.doctest_directories.push(directory);
    Ok(())
}
