//! The authoritative run, which alone decides whether the tests pass.
//!
//! It uses the user's own uninstrumented build, environment, standard input and terminal. No test
//! code runs before it. By default it is one `cargo test` process, whose output is read as it comes.

mod batches;
mod cargo_reader;
mod harness_reader;
mod nextest;
mod nextest_environment;
mod nextest_events;
mod output_stream;

use std::cell::Cell;

use anyhow::{Context, Result, bail, ensure};

use super::background::BackgroundTasks;
use super::log::{Execution, ExecutionLog, ExecutionStatus, Phase, UnreportedTests};
use super::{FailureMode, Options};
use crate::cargo::{self, RecordedTests, Recorder, Workspace};
use crate::process::Ending;
use crate::runner::{Observer, OutputStream};
use crate::spectrum::TestRunner;
use crate::text::{escape_lines, shortened};
use cargo_reader::{CargoReader, CargoRole};
pub(super) use harness_reader::{BinaryResult, HarnessReader};
pub(super) use nextest_environment::SetupVariables;
pub use nextest_environment::record_setup_variables;

/// Failures beyond this many are shown only by the report.
const MAX_ANNOUNCED_FAILURE_COUNT: usize = 10;
/// The number of lines of the first failure that are shown before the report.
const EXCERPT_LINE_COUNT: usize = 6;
const MAX_EXCERPT_LINE_LENGTH: usize = 200;

/// The result of the authoritative run.
#[derive(Default)]
pub(super) struct AuthoritativeRun {
    pub log: ExecutionLog,
    pub setup_variables: SetupVariables,
}

/// What every kind of authoritative run works with.
struct RunContext<'a, 'scope, 'env> {
    workspace: &'a Workspace,
    options: &'a Options,
    observer: &'a dyn Observer,
    tasks: &'a BackgroundTasks<'scope, 'env>,
    announced_failure_count: Cell<usize>,
    shown_output_count: Cell<usize>,
}

pub(super) fn run_tests(
    workspace: &Workspace,
    options: &Options,
    observer: &dyn Observer,
    tasks: &BackgroundTasks<'_, '_>,
) -> Result<AuthoritativeRun> {
    let context = RunContext {
        workspace,
        options,
        observer,
        tasks,
        announced_failure_count: Cell::new(0),
        shown_output_count: Cell::new(0),
    };
    if options.runner == TestRunner::Nextest && !options.selection.is_only_doctests() {
        return nextest::run_tests(&context);
    }
    let is_reordered = match options.failure_mode {
        FailureMode::FailFast => true,
        FailureMode::StopAfterBinary => !options.failing.is_empty(),
        FailureMode::NoFailFast => false,
    };
    // If the invocations cannot be recorded, as with several targets, cargo's order still works.
    let recorder = is_reordered
        .then(|| Recorder::for_user_build(workspace, &options.selection, options.style).ok())
        .flatten();
    let log = match recorder {
        Some((recorder, command)) => {
            let tests = context.record_tests(&recorder, command)?;
            batches::run_tests(&context, &tests)?
        }
        None => run_cargo_test(&context)?,
    };
    Ok(AuthoritativeRun {
        log,
        ..AuthoritativeRun::default()
    })
}

fn run_cargo_test(context: &RunContext<'_, '_, '_>) -> Result<ExecutionLog> {
    let RunContext {
        workspace, options, ..
    } = context;
    let is_no_fail_fast =
        options.failure_mode == FailureMode::NoFailFast || !options.failing.is_empty();
    let command = cargo::create_test_command(
        workspace,
        &options.selection,
        options.style,
        is_no_fail_fast,
    );
    let mut reader = CargoReader::new(context, CargoRole::RunsTests);
    let exit = reader
        .read_process(command)
        .context("could not run cargo; is it on PATH?")?;
    check_build(&reader, &exit)?;

    let mut log = ExecutionLog::default();
    let mut results = reader.take_results();
    if exit == Ending::Exited(0) {
        // Only the output of a harness that a test started can have looked like a failure.
        results.iter_mut().for_each(BinaryResult::discard_failures);
    }
    check_harness_errors(&results)?;
    for result in results {
        result.add_to(&mut log, true);
    }
    ensure!(
        matches!(exit, Ending::Exited(0) | Ending::Stopped) || log.has_failure(),
        "`cargo test` failed without reporting a failed test; see its error above"
    );
    if exit != Ending::Exited(0) {
        for (executable, artifact) in reader.messages.list_test_executables() {
            log.add_suite(&cargo::identify_suite(
                executable,
                artifact,
                &workspace.metadata,
            )?);
        }
    }
    Ok(log)
}

fn check_build(reader: &CargoReader<'_, '_, '_>, exit: &Ending) -> Result<()> {
    if reader.messages.is_success != Some(true) {
        ensure!(*exit != Ending::Stopped, "the build was interrupted");
        bail!("could not build the tests; fix the errors above and run this again");
    }
    Ok(())
}

/// Fails if no test failed, but a harness rejected its arguments or rustdoc rejected the crate.
fn check_harness_errors(results: &[BinaryResult]) -> Result<()> {
    let mut failed = results.iter().filter(|result| result.has_failure());
    if let Some(first) = failed.clone().next()
        && failed.all(|result| result.has_start_up_error)
    {
        bail!(
            "could not start the tests of `{}`; fix the error above, or check the arguments after `--`",
            first.suite.target
        );
    }
    Ok(())
}

impl RunContext<'_, '_, '_> {
    /// Builds the user's tests, and returns how cargo would start them.
    fn record_tests(
        &self,
        recorder: &Recorder,
        command: std::process::Command,
    ) -> Result<RecordedTests> {
        let mut reader = CargoReader::new(self, CargoRole::RecordsInvocations);
        let exit = reader
            .read_process(command)
            .context("could not run cargo; is it on PATH?")?;
        check_build(&reader, &exit)?;
        ensure!(
            exit == Ending::Exited(0),
            "cargo could not list the test binaries; see its error above"
        );
        recorder.finish(self.workspace, &mut reader.messages)
    }

    /// Returns whether the user asked to see the harness's own output.
    fn shows_harness_output(&self) -> bool {
        let harness = self.options.selection.parse_harness_arguments();
        let is_capture_disabled = harness.is_capture_disabled
            || std::env::var_os("RUST_TEST_NOCAPTURE").is_some_and(|value| value != "0");
        is_capture_disabled || harness.shows_output || harness.has_format
    }

    /// Starts the instrumented build, and names the failure as soon as it is known.
    fn announce_failure(&self, name: &str) {
        self.tasks.start_instrumented_build();
        let count = self
            .announced_failure_count
            .replace(self.announced_failure_count.get() + 1);
        if count < MAX_ANNOUNCED_FAILURE_COUNT && !self.shows_harness_output() {
            self.observer.report_failure(name);
        }
    }

    /// Shows the start of the first failure's `output`, which is useful while the ranking is
    /// prepared. The report omits backtraces, so output that has one is shown whole.
    fn show_failure_output(&self, name: &str, output: &str) {
        let count = self
            .shown_output_count
            .replace(self.shown_output_count.get() + 1);
        if self.shows_harness_output() {
            return;
        }
        if output.contains("tack backtrace:\n") && count < MAX_ANNOUNCED_FAILURE_COUNT {
            let text = escape_lines(&format!("---- {name} ----\n{}\n", output.trim()));
            self.observer
                .forward_output(OutputStream::Diagnostic, text.as_bytes());
        } else if count == 0 {
            let lines = output
                .trim()
                .lines()
                .filter(|line| !line.starts_with("note: "));
            for line in lines.take(EXCERPT_LINE_COUNT) {
                self.observer
                    .status("|", &shortened(line, MAX_EXCERPT_LINE_LENGTH));
            }
        }
    }
}

impl BinaryResult {
    fn has_failure(&self) -> bool {
        matches!(self.unreported, UnreportedTests::Interrupted { .. })
            || self
                .tests
                .iter()
                .any(|(_, execution)| execution.status.is_failure())
    }

    fn discard_failures(&mut self) {
        if self.has_failure() {
            self.unreported = UnreportedTests::None;
            for (_, execution) in &mut self.tests {
                if execution.status.is_failure() {
                    *execution = Execution::new(Phase::Authoritative, ExecutionStatus::Passed);
                }
            }
        }
    }

    /// `is_last_batch` says whether the suite has no tests left to start.
    fn add_to(self, log: &mut ExecutionLog, is_last_batch: bool) {
        let id = log.add_suite(&self.suite);
        for (name, execution) in self.tests {
            log.add_test(id, &name, execution);
        }
        let suite = &mut log.suites[id.0];
        suite.duration += self.duration;
        match (&suite.unreported, &self.unreported) {
            (UnreportedTests::Interrupted { .. }, _) => {}
            (_, UnreportedTests::Interrupted { .. }) => suite.unreported = self.unreported,
            (UnreportedTests::ExitedEarly, _) => {}
            (_, UnreportedTests::None | UnreportedTests::Passed(_)) if !is_last_batch => {}
            _ => suite.unreported = self.unreported,
        }
    }
}
