//! Adds to the log the tests that the authoritative run did not report by name.

use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::executor::Executor;
use crate::cargo::TestBinary;
use crate::collect::log::{
    Execution, ExecutionLog, ExecutionStatus, Isolation, Phase, SuiteId, UnreportedTests,
};
use crate::failure::{listed_tests, reported_name};
use crate::memory::Memory;
use crate::process::Ending;
use crate::runner::{Case, in_parallel};

const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

/// Lists each binary that has such tests. A listing runs the binary's constructors, or its `main`.
/// So without a sandbox, only a binary that has just run is listed.
pub(super) fn add_unreported_tests(
    executor: &Executor<'_>,
    cache: &Memory,
    log: &mut ExecutionLog,
) -> Result<()> {
    let build = executor.runner.build;
    let mut binaries = Vec::new();
    for binary in &build.binaries {
        let id = log.add_suite(&binary.suite);
        let entry = &log.suites[id.0];
        let needs_listing = match entry.unreported {
            UnreportedTests::None | UnreportedTests::ExitedEarly => false,
            UnreportedTests::NotStarted => executor.sandbox.is_some(),
            UnreportedTests::Passed(_) | UnreportedTests::Interrupted { .. } => true,
        };
        if needs_listing && !entry.is_listed {
            binaries.push((id, binary));
        }
    }
    let listings = in_parallel(
        executor.runner.workers(),
        binaries.iter(),
        |_, (_, binary)| list_tests(executor, binary),
    )?;
    for ((id, binary), names) in binaries.into_iter().zip(listings) {
        if let Some(names) = names {
            add_listed_tests(log, id, &names, binary.harness().get_thread_count());
        }
    }
    // Only compiling doctests would count them. They count as not run if the sources seem to have any.
    let has_unstarted_doctests = build
        .doctests
        .iter()
        .any(|doctests| log.find_suite(&doctests.suite).is_none());
    if has_unstarted_doctests && may_have_doctests(cache) {
        for doctests in &build.doctests {
            log.add_suite(&doctests.suite);
        }
    }
    Ok(())
}

fn may_have_doctests(cache: &Memory) -> bool {
    let files = cache.to_source_program().files;
    files
        .iter()
        .any(|file| file.text.contains("```") || file.text.contains("doc = include_str!"))
}

/// Returns the tests in the order in which the harness starts them, or `None` if the listing fails.
fn list_tests(executor: &Executor<'_>, binary: &TestBinary) -> Result<Option<Vec<String>>> {
    let mut case = Case::whole(binary);
    if !binary.suite.has_harness {
        return Ok(Some(vec![case.name]));
    }
    case.arguments = binary.harness().for_listing();
    let isolation = if executor.sandbox.is_some() {
        Isolation::Sandboxed
    } else {
        Isolation::Unsandboxed
    };
    let timeout = if executor.sandbox.is_some() {
        LISTING_TIMEOUT
    } else {
        Duration::MAX
    };
    let finished = executor.run_without_coverage(&case, isolation, timeout)?;
    let names = listed_tests(&finished.output.text).map(str::to_owned);
    Ok((finished.ending == Ending::Exited(0)).then(|| names.collect()))
}

/// Adds those of `names` that `suite` lacks. The harness was running `thread_count` tests at once.
fn add_listed_tests(log: &mut ExecutionLog, suite: SuiteId, names: &[String], thread_count: usize) {
    let reported_tests = log.tests.iter().filter(|test| test.suite == suite);
    let reported: FxHashSet<_> = reported_tests
        .map(|test| reported_name(&test.name).to_owned())
        .collect();
    log.suites[suite.0].is_listed = true;
    let unreported = log.suites[suite.0].unreported.clone();
    let mut interrupted_count = 0;
    for name in names
        .iter()
        .filter(|name| !reported.contains(reported_name(name)))
    {
        let execution = match &unreported {
            UnreportedTests::Passed(_) => {
                Execution::new(Phase::Authoritative, ExecutionStatus::Passed)
            }
            UnreportedTests::Interrupted { failure, filter } if filter.matches(name) => {
                interrupted_count += 1;
                let has_overflowed = failure.output.lines().any(|line| {
                    line.contains(&format!("thread '{name}'"))
                        && line.ends_with("has overflowed its stack")
                });
                // A harness that prints in an unknown format reports no test, though all have run.
                let was_running = interrupted_count <= thread_count
                    || failure.cause == crate::spectrum::Cause::Reported;
                let status = if has_overflowed {
                    ExecutionStatus::Failed
                } else {
                    ExecutionStatus::Interrupted { was_running }
                };
                // Only the cause is needed of a test that had not started, and there may be thousands.
                let mut failure = failure.clone();
                if interrupted_count > thread_count && !has_overflowed {
                    (failure.output, failure.panics) = Default::default();
                }
                Execution {
                    failure: Some(failure),
                    ..Execution::new(Phase::Authoritative, status)
                }
            }
            _ => Execution::new(Phase::Authoritative, ExecutionStatus::NotRun),
        };
        log.add_test(suite, name, execution);
    }
}
