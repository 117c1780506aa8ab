//! Runs the tests, and yields a [`Run`].
//!
//! A run has two phases, and both append to one [`log::ExecutionLog`].
//!
//! 1. The `authoritative` run is `cargo test` or nextest, on the user's own build. It decides
//!    whether the tests pass.
//! 2. After a failure, or on request, `coverage_runs` executes instrumented tests in a sandbox.
//!    `schedule` orders them, and `plan` decides what each test needs next.
//!
//! `outcome` then derives each test's outcome from the log.

mod authoritative;
mod background;
mod coverage_runs;
mod log;
mod options;
mod outcome;
mod plan;
mod schedule;
mod tree_changes;

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use rayon::prelude::*;

use crate::cargo::{HarnessArguments, NameFilter, Workspace};
use crate::coverage::{credit_uncounted, remove_unexecuted_ignored_files};
use crate::git;
use crate::memory::Memory;
use crate::runner::{self, Observer, Sandbox};
use crate::spectrum::{Outcome, Program, Run, Suite, Test, TestRunner};
use authoritative::AuthoritativeRun;
pub use authoritative::record_setup_variables;
use background::{BackgroundTasks, SharedState};
use coverage_runs::{CollectedCoverage, CoverageInput};
use log::ExecutionLog;
pub use options::{CoverageMode, FailureMode, Options};
use outcome::OutcomeContext;

/// After Ctrl-C, the failures so far are still ranked. These limit the instrumented build and the
/// coverage runs then, and a second Ctrl-C ends both.
const BUILD_TIME_AFTER_INTERRUPT: Duration = Duration::from_hours(1);
const COVERAGE_TIME_AFTER_INTERRUPT: Duration = Duration::from_secs(4);

/// Runs the selected tests, collects their coverage if that is needed, and adds the run to `cache`.
pub fn collect(
    workspace: &Workspace,
    options: &Options,
    cache: &mut Memory,
    observer: &dyn Observer,
) -> Result<Run> {
    let _lock = runner::lock(workspace, observer)?;
    observer.catch_interrupts();
    let state = SharedState::new(workspace, options, cache, observer.stop());
    let mut collector = Collector {
        workspace,
        options,
        observer,
        start_time: (Instant::now(), SystemTime::now()),
        was_tree_modified: false,
        warnings: Vec::new(),
    };
    let (log, coverage) = std::thread::scope(|scope| {
        let tasks = BackgroundTasks::new(scope, &state);
        let mut authoritative = authoritative::run_tests(workspace, options, observer, &tasks)?;
        let is_requested =
            options.coverage_mode == CoverageMode::Always && !observer.stop().is_requested();
        let coverage = (authoritative.log.has_failure() || is_requested)
            .then(|| collector.collect_coverage(&mut authoritative, &state, &tasks));
        anyhow::Ok((authoritative.log, coverage))
    })?;
    let coverage = match coverage.transpose() {
        Ok(coverage) => coverage,
        // The results stand without it.
        Err(error) => {
            collector.warnings.push(format!(
                "There is no coverage, and so no ranking: {error:#}"
            ));
            None
        }
    };
    let mut run = collector.create_run(log, coverage);
    // Parts come from several machines, whose histories could not be joined.
    if options.partition.is_none() {
        state.with_cache(|cache| {
            if run.tests.iter().any(|test| test.outcome == Outcome::Failed) {
                load_changed_files(workspace, cache);
            }
            cache.conclude(&mut run);
        });
    }
    Ok(run)
}

/// Gives `cache` the text of the changed files that it knows only by their hashes: the current
/// text from the tree, and earlier text from git.
pub fn load_changed_files(workspace: &Workspace, cache: &mut Memory) {
    /// After a larger change, no single file is a likely cause.
    const MAX_FILE_COUNT: usize = 200;
    let paths: Vec<_> = cache
        .list_hashed_changes()
        .into_iter()
        .take(MAX_FILE_COUNT)
        .collect();
    let mut contents = git::read_recent_versions(workspace.root(), &paths);
    contents.extend(
        paths
            .iter()
            .flat_map(|path| std::fs::read(workspace.root().join(path))),
    );
    cache.add_contents(contents);
}

struct Collector<'a> {
    workspace: &'a Workspace,
    options: &'a Options,
    observer: &'a dyn Observer,
    start_time: (Instant, SystemTime),
    was_tree_modified: bool,
    warnings: Vec<String>,
}

impl Collector<'_> {
    fn collect_coverage(
        &mut self,
        authoritative: &mut AuthoritativeRun,
        state: &SharedState<'_>,
        tasks: &BackgroundTasks<'_, '_>,
    ) -> Result<CollectedCoverage> {
        let (workspace, observer) = (self.workspace, self.observer);
        let (test_end_time, stop) = (Instant::now(), observer.stop());
        let was_interrupted = stop.is_requested();
        let mut viewed_directories = workspace.output_directories();
        viewed_directories.push(workspace.tree().to_owned());
        let sandbox = Sandbox::detect(&viewed_directories)?;
        if was_interrupted {
            if sandbox.is_none() {
                bail!("this system has no sandbox, and no test runs without one after Ctrl-C");
            }
            stop.postpone(BUILD_TIME_AFTER_INTERRUPT);
            observer.status(
                "Interrupted",
                "ranking the failures so far; press Ctrl-C again to skip that",
            );
        }
        let test_start_time = state
            .user_build
            .get()
            .map(|build| tree_changes::compute_test_start_time(build, self.start_time.1));
        self.was_tree_modified =
            test_start_time.is_none_or(|time| tree_changes::is_tree_modified(workspace, time));

        observer.status("Building", "the tests with coverage");
        let build = tasks
            .join_instrumented_build()
            .filter(|build| build.result.is_ok() || !was_interrupted)
            .unwrap_or_else(|| state.build_instrumented(false));
        let wait_time = test_end_time.elapsed().min(build.duration);
        let build_summary = format!(
            "in {:.2}s, of which {:.2}s after the tests ended",
            build.duration.as_secs_f64(),
            wait_time.as_secs_f64()
        );
        let build = build.result?;
        observer.status("Instrumented", &build_summary);
        if was_interrupted && !stop.is_due() {
            stop.postpone(COVERAGE_TIME_AFTER_INTERRUPT);
        }

        let coverage = state.with_cache(|cache| {
            let input = CoverageInput {
                workspace,
                options: self.options,
                observer,
                cache,
                sandbox: sandbox.as_ref(),
                setup_variables: &authoritative.setup_variables,
                was_tree_modified: self.was_tree_modified,
                start_time: self.start_time.0,
            };
            coverage_runs::collect_coverage(&input, build, &mut authoritative.log)
        })?;
        if let Some(time) = test_start_time {
            self.warn_of_edited_sources(&coverage.decoded.program, time);
        }
        Ok(coverage)
    }

    /// The instrumented build starts later than the user's, so it can compile a newer version of a file.
    fn warn_of_edited_sources(&mut self, program: &Program, test_start_time: SystemTime) {
        let outputs = self.workspace.output_directories();
        let is_edited = |path: &&str| {
            let path = self.workspace.root().join(path);
            !outputs.iter().any(|output| path.starts_with(output))
                && tree_changes::is_modified_after(&path, test_start_time)
        };
        let paths = program.files.iter().map(|file| file.path.as_str());
        self.warnings.extend(paths.filter(is_edited).map(|path| {
            format!(
                "`{path}` changed while the tests ran, so the ranking may not match their results; run again"
            )
        }));
    }

    fn create_run(mut self, mut log: ExecutionLog, coverage: Option<CollectedCoverage>) -> Run {
        let options = self.options;
        let selection = describe_selection(log.suites.iter().map(|entry| &entry.suite), options);
        if coverage.is_none() {
            // Their block ids would refer to a program that the run does not have.
            log.tests
                .iter_mut()
                .for_each(|test| test.coverage_runs.clear());
        }
        let context = OutcomeContext {
            was_tree_modified: self.was_tree_modified,
            is_only_test: options.runner == TestRunner::Nextest,
            user_timeout: options.timeout,
        };
        let mut tests = outcome::convert_log(log, context, &mut self.warnings);
        tests.retain(|test| options.reports_on(&test.suite, &test.name, test.outcome.is_red()));
        tests.sort_by(|a, b| (&a.suite, &a.name).cmp(&(&b.suite, &b.name)));
        let program = match coverage {
            Some(coverage) => self.finish_program(coverage, &mut tests),
            None => Program::default(),
        };
        let has_skipped_tests = tests.iter().any(|test| test.outcome == Outcome::NotRun);
        Run {
            program,
            tests,
            cargo_flags: options.selection.code_flags.clone(),
            warnings: self.warnings,
            partition: options.partition,
            runner: options.runner,
            selection,
            harness_options: HarnessArguments::parse(&options.selection.harness_arguments)
                .restricting,
            has_failed_fast: has_skipped_tests && !self.observer.stop().is_requested(),
            ..Run::default()
        }
    }

    /// Returns the program of `coverage`, and makes the hits of `tests` refer to its blocks.
    fn finish_program(&mut self, coverage: CollectedCoverage, tests: &mut [Test]) -> Program {
        let CollectedCoverage { decoded, warnings } = coverage;
        if let Some(new_ids) = &decoded.new_ids {
            tests.par_iter_mut().for_each(|test| test.renumber(new_ids));
        }
        self.warnings.extend(warnings);
        self.warnings.extend(credit_uncounted(
            &decoded.program,
            &decoded.uncounted,
            tests,
        ));
        self.warnings.extend(decoded.warnings);
        let mut program = decoded.program;
        remove_unexecuted_ignored_files(self.workspace.root(), &mut program, tests);
        coverage_runs::redact_unknown_words(&program, tests);
        program
    }
}

/// Describes each suite with the arguments that select its tests. All the parts of a partitioned
/// run must agree on this.
fn describe_selection<'a>(
    suites: impl Iterator<Item = &'a Suite>,
    options: &Options,
) -> Vec<String> {
    let arguments = options
        .selection
        .parse_harness_arguments()
        .selecting(&NameFilter::default());
    let describe = |suite: &Suite| {
        let arguments = arguments.iter().map(|argument| argument.to_string_lossy());
        let words: Vec<_> = suite
            .flags()
            .into_iter()
            .map(Into::into)
            .chain(arguments)
            .collect();
        words.join(" ")
    };
    suites.map(describe).collect()
}
