//! The authoritative run of `--fail-fast` and `--failing`, which starts the likeliest failures first.
//!
//! It replays the invocations that cargo recorded for the user's build, each several times with a
//! different filter. Every batch skips the filters of the earlier ones, so each test runs once,
//! and no listing is needed.

use anyhow::{Context, Result};

use super::cargo_reader::{CargoReader, CargoRole};
use super::{RunContext, check_harness_errors};
use crate::cargo::{self, HarnessArguments, NameFilter, RecordedTests, command_through};
use crate::collect::FailureMode;
use crate::collect::log::ExecutionLog;
use crate::collect::schedule::{self, Batch, SuiteOptions};
use crate::spectrum::Suite;

pub(super) fn run_tests(
    context: &RunContext<'_, '_, '_>,
    tests: &RecordedTests,
) -> Result<ExecutionLog> {
    let suites = list_suites(tests)?;
    let options = context.options;
    let candidates = if options.failure_mode == FailureMode::FailFast {
        context
            .tasks
            .with_cache(|cache| schedule::rank_likely_failures(context.workspace, cache, &suites))
    } else {
        Vec::new()
    };
    let batches =
        schedule::plan_batches(&suites, &options.failing, &candidates, options.failure_mode);
    let mut log = ExecutionLog::default();
    run_batches(context, tests, &batches, &mut log)?;
    Ok(log)
}

/// Returns the binaries of `tests` and then its doctests. A [`Batch`] has an index into this list.
pub(super) fn list_suites(tests: &RecordedTests) -> Result<Vec<SuiteOptions<'_>>> {
    let mut suites = Vec::new();
    for binary in &tests.binaries {
        suites.push(SuiteOptions {
            suite: &binary.suite,
            harness: binary.harness(),
            accepts_several_filters: binary.suite.has_harness
                && cargo::uses_libtest(&binary.executable)?,
        });
    }
    suites.extend(tests.doctests.iter().map(|doctests| SuiteOptions {
        suite: &doctests.suite,
        harness: doctests.harness(),
        accepts_several_filters: true,
    }));
    Ok(suites)
}

pub(super) fn run_batches(
    context: &RunContext<'_, '_, '_>,
    tests: &RecordedTests,
    batches: &[Batch],
    log: &mut ExecutionLog,
) -> Result<()> {
    let mut started_suite = None;
    for batch in batches {
        let (suite, harness, command) = create_command(tests, batch);
        log.add_suite(suite);
        if context.observer.stop().is_requested()
            || batch.is_skipped_after_failure && log.has_failure()
        {
            continue;
        }
        if started_suite.replace(batch.suite_index) != Some(batch.suite_index) {
            context.observer.status("Running", &suite.flags().join(" "));
        }
        let mut reader = CargoReader::new(context, CargoRole::Absent);
        reader.start_binary(
            suite.clone(),
            batch.filter.clone(),
            harness.get_thread_count(),
        );
        reader
            .read_process(command)
            .with_context(|| format!("could not run the tests of `{}`", suite.target))?;
        let results = reader.take_results();
        if !log.has_failure() {
            check_harness_errors(&results)?;
        }
        for result in results {
            result.add_to(log, batch.filter.included.is_empty());
        }
    }
    Ok(())
}

fn create_command<'a>(
    tests: &'a RecordedTests,
    batch: &Batch,
) -> (&'a Suite, HarnessArguments, std::process::Command) {
    let Some(binary) = tests.binaries.get(batch.suite_index) else {
        let doctests = &tests.doctests[batch.suite_index - tests.binaries.len()];
        return (
            &doctests.suite,
            doctests.harness(),
            doctests.create_command(&batch.filter),
        );
    };
    let invocation = &binary.invocation;
    let mut command = command_through(&invocation.runner, &invocation.program);
    invocation.surround(&mut command);
    if batch.filter == NameFilter::default() {
        command.args(&invocation.arguments);
    } else {
        command.args(binary.harness().for_batch(&batch.filter));
    }
    (&binary.suite, binary.harness(), command)
}
