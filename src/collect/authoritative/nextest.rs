//! The authoritative run under nextest, with all of the project's settings. Doctests follow.

use std::ffi::OsString;
use std::fmt::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::cargo_reader::MIN_HANG_DURATION;
use super::nextest_environment::SetupRecorder;
use super::nextest_events::{Listing, NextestEvent, NextestStatus, TestName};
use super::output_stream::{self, LineReader};
use super::{AuthoritativeRun, RunContext, batches};
use crate::cargo::{NameFilter, RecordedTests, Recorder};
use crate::collect::log::{
    Execution, ExecutionLog, ExecutionStatus, Phase, UnreportedTests, create_failure,
};
use crate::collect::schedule::{self, Batch};
use crate::collect::{CoverageMode, FailureMode};
use crate::failure::{parse_panics, without_harness_lines};
use crate::process::{Ending, OutputBuffer};
use crate::runner::{OutputStream, PANIC_EXIT_CODE, Scratch};
use crate::spectrum::{Partition, Suite};

const TESTS_FAILED_EXIT_CODE: i32 = 100;
/// Keeps the filters in the generated configuration short.
const MAX_PRIORITISED_COUNT: usize = 2047;
/// The capacity for nextest's own messages, which are shown if it fails.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub(super) fn run_tests(context: &RunContext<'_, '_, '_>) -> Result<AuthoritativeRun> {
    let RunContext {
        workspace, options, ..
    } = context;
    let version = Command::new(crate::cargo::cargo_program())
        .args(["nextest", "--version"])
        .output();
    ensure!(
        version.is_ok_and(|output| output.status.success()),
        "this project's tests are to be run by nextest, which is not installed\n\
         Install it with `cargo install --locked cargo-nextest`, or pass `--runner cargo`."
    );
    let (recorder, command) =
        Recorder::for_user_build(workspace, &options.selection, options.style)?;
    let tests = context.record_tests(&recorder, command)?;
    let directory = Scratch::at(workspace.our_directory().join("nextest"))?;
    let setup_recorder = SetupRecorder::new(workspace)?;

    let mut run = AuthoritativeRun::default();
    if !tests.binaries.is_empty() {
        let config_path = directory.path().join("nextest.toml");
        fs_err::write(&config_path, generate_config(context, &tests)?)?;
        let mut reader = NextestReader::new(context);
        for filter in list_filters(context) {
            let mut nextest = create_run_command(context, &filter, config_path.as_os_str().into());
            if let Some(setup_recorder) = &setup_recorder {
                setup_recorder.apply(&mut nextest, workspace, &options.selection)?;
            }
            if !reader.read_process(nextest)? {
                break;
            }
        }
        reader.add_results(&tests, &mut run.log)?;
    }
    if let Some(setup_recorder) = setup_recorder {
        run.setup_variables = setup_recorder.finish();
    }
    let doctest_batches: Vec<_> = (0..tests.doctests.len())
        .map(|index| Batch {
            suite_index: tests.binaries.len() + index,
            filter: NameFilter::default(),
            is_skipped_after_failure: options.failure_mode != FailureMode::NoFailFast,
        })
        .collect();
    batches::run_batches(context, &tests, &doctest_batches, &mut run.log)?;
    Ok(run)
}

/// Returns one filter for each call of nextest. With `--failing`, those tests get the first call.
fn list_filters(context: &RunContext<'_, '_, '_>) -> Vec<NameFilter> {
    let options = context.options;
    let harness = options.selection.parse_harness_arguments();
    let names = &options.failing;
    if names.is_empty()
        || options.failure_mode == FailureMode::NoFailFast
        || !names.iter().all(|name| harness.admits_filter(name))
    {
        return vec![NameFilter::default()];
    }
    vec![
        NameFilter {
            included: names.clone(),
            skipped: Vec::new(),
        },
        NameFilter {
            included: Vec::new(),
            skipped: names.clone(),
        },
    ]
}

fn create_command(context: &RunContext<'_, '_, '_>, subcommand: &str) -> Command {
    let mut nextest = context
        .workspace
        .create_cargo_command(&["nextest", subcommand]);
    context.workspace.add_target_directory(&mut nextest);
    // The tests are built already, and cargo's messages have been shown.
    nextest.args(["--cargo-quiet", "--cargo-quiet", "--color=never"]);
    if let Some(Partition { index, count }) = context.options.partition {
        nextest.arg(format!("--partition=hash:{index}/{count}"));
    }
    nextest
}

fn create_run_command(
    context: &RunContext<'_, '_, '_>,
    filter: &NameFilter,
    config_path: OsString,
) -> Command {
    let options = context.options;
    let harness = options.selection.parse_harness_arguments();
    let mut nextest = create_command(context, "run");
    nextest
        .env("NEXTEST_EXPERIMENTAL_LIBTEST_JSON", "1")
        .args([
            "--message-format=libtest-json-plus",
            "--message-format-version=0.1",
        ])
        .args([
            "--no-tests=pass",
            "--status-level=none",
            "--final-status-level=none",
        ])
        .arg(OsString::from_iter([
            "--tool-config-file=faultloc:".into(),
            config_path,
        ]));
    if harness.is_capture_disabled {
        nextest.arg("--no-capture");
    } else {
        let when = if harness.shows_output {
            "immediate"
        } else {
            "never"
        };
        nextest.args([
            format!("--success-output={when}"),
            format!("--failure-output={when}"),
        ]);
        nextest.args(
            harness
                .threads
                .map(|count| format!("--test-threads={count}")),
        );
    }
    nextest.args(match options.failure_mode {
        FailureMode::FailFast => Some("--fail-fast"),
        FailureMode::StopAfterBinary if options.failing.is_empty() => None,
        _ => Some("--no-fail-fast"),
    });
    nextest.args(options.selection.list_nextest_arguments(filter));
    nextest
}

/// Returns the overrides for the user's timeout and for `--fail-fast`. A setting in the profile
/// itself would be merged key by key with the project's.
fn generate_config(context: &RunContext<'_, '_, '_>, tests: &RecordedTests) -> Result<String> {
    let mut config = String::new();
    if let Some(timeout) = context.options.timeout {
        writeln!(
            config,
            "[[profile.default.overrides]]\nfilter = 'all()'\nslow-timeout = {{ period = '{}ms', terminate-after = 1 }}",
            timeout.as_millis().max(1)
        )?;
    }
    if context.options.failure_mode != FailureMode::FailFast {
        return Ok(config);
    }
    let suites = batches::list_suites(tests)?;
    let candidates = context
        .tasks
        .with_cache(|cache| schedule::rank_likely_failures(context.workspace, cache, &suites));
    // Any other name would need escaping, both for the filter and for TOML.
    let is_plain = |name: &&str| {
        name.chars()
            .all(|character| character.is_alphanumeric() || "_:".contains(character))
    };
    let names: Vec<_> = candidates
        .iter()
        .filter_map(|candidate| candidate.pattern.as_deref())
        .filter(is_plain)
        .take(MAX_PRIORITISED_COUNT)
        .collect();
    // There are few priorities, so each one goes to twice as many tests as the one before.
    let (mut remaining, mut priority) = (&names[..], 20);
    while !remaining.is_empty() {
        let (tier, rest) = remaining.split_at(remaining.len().min(1 << (20 - priority)));
        writeln!(
            config,
            "[[profile.default.overrides]]\nfilter = 'test(/(^|::)({})$/)'\npriority = {priority}",
            tier.join("|")
        )?;
        (remaining, priority) = (rest, priority - 1);
    }
    Ok(config)
}

struct NextestReader<'a, 'scope, 'env> {
    context: &'a RunContext<'a, 'scope, 'env>,
    shows_output: bool,
    messages: OutputBuffer,
    start_times: FxHashMap<TestName, Instant>,
    /// The tests that had been running for a while when the user stopped the run.
    hung_tests: Vec<TestName>,
    results: Vec<(TestName, Execution)>,
    /// Whether every call of nextest has run all its tests.
    is_complete: bool,
    duration: Duration,
}

impl<'a, 'scope, 'env> NextestReader<'a, 'scope, 'env> {
    fn new(context: &'a RunContext<'a, 'scope, 'env>) -> Self {
        Self {
            context,
            shows_output: context.shows_harness_output(),
            messages: OutputBuffer::new(MAX_MESSAGE_BYTES),
            start_times: FxHashMap::default(),
            hung_tests: Vec::new(),
            results: Vec::new(),
            is_complete: true,
            duration: Duration::ZERO,
        }
    }

    /// Runs `nextest`, and returns whether it succeeded.
    fn read_process(&mut self, nextest: Command) -> Result<bool> {
        let observer = self.context.observer;
        if !self.shows_output {
            observer.stage("Testing", 0);
        }
        let start_time = Instant::now();
        let exit = output_stream::read_process(nextest, false, self, observer)
            .context("could not run nextest")?;
        self.duration += start_time.elapsed();
        observer.end_stage();
        match exit {
            Ending::Exited(0) => return Ok(true),
            Ending::Exited(TESTS_FAILED_EXIT_CODE) if self.has_failure() => {
                self.is_complete = self.context.options.failure_mode == FailureMode::NoFailFast;
            }
            Ending::Stopped => self.is_complete = false,
            _ => bail!(
                "nextest could not run the tests; fix the error, or pass `--runner cargo`:\n{}",
                self.messages.to_output().text.trim()
            ),
        }
        Ok(false)
    }

    fn has_failure(&self) -> bool {
        self.results
            .iter()
            .any(|(_, execution)| execution.status.is_failure())
    }

    fn add_results(self, tests: &RecordedTests, log: &mut ExecutionLog) -> Result<()> {
        let options = self.context.options;
        let suites: Vec<_> = tests.binaries.iter().map(|binary| &binary.suite).collect();
        let find_suites = |test: &TestName| -> Vec<&Suite> {
            let is_named =
                |suite: &&Suite| suite.package == test.package && suite.target == test.target;
            suites.iter().copied().filter(is_named).collect()
        };
        // A library and a program can share their name, and the events don't distinguish them.
        let is_ambiguous = self
            .results
            .iter()
            .any(|(test, _)| find_suites(test).len() > 1);
        let needs_coverage = self.has_failure() || options.coverage_mode == CoverageMode::Always;
        let is_stopped = self.context.observer.stop().is_requested();
        let listing = (!is_stopped && (!self.is_complete || is_ambiguous && needs_coverage))
            .then(|| list_tests(self.context))
            .transpose()?;

        for suite in &suites {
            let id = log.add_suite(suite);
            let entry = &mut log.suites[id.0];
            entry.duration = self.duration / suites.len() as u32;
            // Only nextest knows which tests its filters select.
            entry.is_listed = !is_stopped;
            if self.is_complete {
                entry.unreported = UnreportedTests::None;
            }
        }
        for (test, execution) in self.results {
            // After a failure, nextest can call a test ignored that it has only not reached.
            if execution.status == ExecutionStatus::Ignored && !self.is_complete {
                continue;
            }
            let is_listed_in = |suite: &Suite| {
                listing
                    .as_ref()
                    .is_none_or(|listing| listing.contains(suite, &test.name))
            };
            let suite = find_suites(&test).into_iter().min_by_key(|suite| {
                let id = log.add_suite(suite);
                (
                    !is_listed_in(suite),
                    log.find_test(id, &test.name).is_some(),
                )
            });
            let suite = suite.with_context(|| {
                format!("nextest ran `{}`, which cargo did not build", test.target)
            })?;
            let id = log.add_suite(suite);
            log.add_test(id, &test.name, execution);
        }
        for suite in suites {
            let id = log.add_suite(suite);
            for (name, is_ignored) in listing.iter().flat_map(|listing| listing.list_tests(suite)) {
                let status = if is_ignored {
                    ExecutionStatus::Ignored
                } else {
                    ExecutionStatus::NotRun
                };
                log.add_test(id, name, Execution::new(Phase::Authoritative, status));
            }
        }
        Ok(())
    }
}

fn list_tests(context: &RunContext<'_, '_, '_>) -> Result<Listing> {
    let mut nextest = create_command(context, "list");
    nextest.arg("--message-format=json");
    nextest.args(
        context
            .options
            .selection
            .list_nextest_arguments(&NameFilter::default()),
    );
    let output = nextest
        .output()
        .context("could not run `cargo nextest list`")?;
    // The failures stand without it. The tests that were not run are then not counted.
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_default())
}

impl LineReader for NextestReader<'_, '_, '_> {
    fn read_line(&mut self, line: &str) -> Result<Option<OutputStream>> {
        let observer = self.context.observer;
        let Some(json_start) = line.find("{\"type\":") else {
            self.messages.push(format!("{line}\n").as_bytes());
            // With `--no-capture`, nextest breaks the line of a failure before its last two characters.
            return Ok((self.shows_output && line != "\"}").then_some(OutputStream::Requested));
        };
        match NextestEvent::parse(&line[json_start..]) {
            Some(NextestEvent::TestStarted(test)) => {
                observer.found(1);
                self.start_times.insert(test, Instant::now());
            }
            Some(NextestEvent::TestEnded(ended)) => {
                observer.advanced();
                self.start_times.remove(&ended.test);
                let is_stopped = observer.stop().is_requested();
                let (status, exit) = match ended.status {
                    NextestStatus::Passed if ended.was_retried => {
                        (ExecutionStatus::PassedOnRetry, None)
                    }
                    NextestStatus::Passed => (ExecutionStatus::Passed, None),
                    NextestStatus::Ignored => (ExecutionStatus::Ignored, None),
                    NextestStatus::FailedAsFlaky => (ExecutionStatus::FailedAsFlaky, None),
                    _ if self.hung_tests.contains(&ended.test) => {
                        (ExecutionStatus::Failed, Some(Ending::Stopped))
                    }
                    _ if is_stopped => (ExecutionStatus::NotRun, None),
                    NextestStatus::TimedOut => {
                        let duration = Duration::from_millis(ended.duration.as_millis() as u64);
                        let timeout = self
                            .context
                            .options
                            .timeout
                            .unwrap_or(duration)
                            .min(duration);
                        (ExecutionStatus::Failed, Some(Ending::TimedOut(timeout)))
                    }
                    NextestStatus::Failed => (
                        ExecutionStatus::Failed,
                        Some(Ending::Exited(PANIC_EXIT_CODE)),
                    ),
                };
                let output = match status {
                    ExecutionStatus::PassedOnRetry | ExecutionStatus::FailedAsFlaky => {
                        "it passed when nextest tried it again".to_owned()
                    }
                    _ => without_harness_lines(&ended.output, &ended.test.name),
                };
                if status.is_failure() {
                    self.context.announce_failure(&ended.test.name);
                    self.context.show_failure_output(&ended.test.name, &output);
                }
                let has_failed = status.is_failure() || status == ExecutionStatus::PassedOnRetry;
                let exit = exit.unwrap_or(Ending::Exited(PANIC_EXIT_CODE));
                let execution = Execution {
                    duration: ended.duration,
                    failure: has_failed
                        .then(|| create_failure(&exit, true, &output, parse_panics(&output))),
                    ..Execution::new(Phase::Authoritative, status)
                };
                self.results.push((ended.test, execution));
            }
            None => {}
        }
        match self.start_times.iter().min_by_key(|(_, time)| **time) {
            Some((test, _)) => observer.started(0, &test.name),
            None => observer.ended(0),
        }
        Ok(None)
    }

    fn classify_partial_line(&self, line: &str) -> Option<OutputStream> {
        (self.shows_output && !line.starts_with('{')).then_some(OutputStream::Requested)
    }

    fn record_interrupt(&mut self) {
        let running = self.start_times.iter();
        let hung = running.filter(|(_, time)| time.elapsed() >= MIN_HANG_DURATION);
        self.hung_tests = hung.map(|(test, _)| test.clone()).collect();
    }
}
