//! The coverage phase: runs instrumented tests, as `plan` requests them, until none is left or the
//! time budget is spent.

mod doctests;
mod executor;
mod listing;
mod nested_builds;
mod orphan_profiles;
mod target_dir_executables;
mod time_budget;
mod traces;
mod unwind_stacks;

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::authoritative::SetupVariables;
use super::log::{
    Execution, ExecutionLog, ExecutionStatus, Isolation, Phase, SuiteId, TestId, TestLog,
};
use super::plan::{self, ExecutionRequest, Policy, ScheduledTest};
use super::schedule::{self, CoverageSchedule, ScheduleInput, TestSources};
use super::{FailureMode, Options};
use crate::cargo::{Build, TestBinary, Workspace};
use crate::confine;
use crate::coverage::{Decoded, Decoder};
use crate::memory::Memory;
use crate::process::{Orphans, Stop};
use crate::runner::{Case, Observer, Runner, Sandbox, Scratch, in_parallel};
use crate::spectrum::TestRunner;
use executor::Executor;
use orphan_profiles::OrphanProfiles;
use target_dir_executables::TargetDirExecutables;
use time_budget::TimeBudget;
pub(super) use traces::redact_unknown_words;

pub(super) struct CoverageInput<'a> {
    pub workspace: &'a Workspace,
    pub options: &'a Options,
    pub observer: &'a dyn Observer,
    pub cache: &'a Memory,
    pub sandbox: Option<&'a Sandbox>,
    pub setup_variables: &'a SetupVariables,
    pub was_tree_modified: bool,
    /// When the command started.
    pub start_time: Instant,
}

pub(super) struct CollectedCoverage {
    pub decoded: Decoded,
    pub warnings: Vec<String>,
}

/// Appends the coverage runs of `build` to `log`.
pub(super) fn collect_coverage(
    input: &CoverageInput<'_>,
    mut build: Build,
    log: &mut ExecutionLog,
) -> Result<CollectedCoverage> {
    let CoverageInput {
        workspace,
        options,
        observer,
        ..
    } = *input;
    let start_time = Instant::now();
    let _orphans = Orphans::adopt();
    let executables = TargetDirExecutables::prepare(workspace, &mut build)?;
    let orphan_profiles = OrphanProfiles::watch(workspace, &build)?;
    let toolchain = &build.toolchain;
    let decoder = Decoder::new(
        &workspace.metadata,
        toolchain.remaps.clone(),
        toolchain.rustc.clone(),
        options.backend,
    );
    let objects = list_objects(&build);
    let runner = Runner {
        build: &build,
        stop: observer.stop(),
    };
    let executor = Executor::new(input, runner, &decoder, &executables)?;
    let (added, listed) = rayon::join(
        || decoder.add_objects(&objects),
        || listing::add_unreported_tests(&executor, input.cache, log),
    );
    added.and(listed)?;
    resolve_panic_paths(&decoder, &build, log);

    let schedule = create_schedule(input, &executor, log);
    let mut session = Session {
        input,
        executor: &executor,
        budget: schedule.budget.map(TimeBudget::start),
        schedule: schedule.tests,
        binaries: log
            .suites
            .iter()
            .map(|entry| {
                build
                    .binaries
                    .iter()
                    .find(|binary| binary.suite == entry.suite)
            })
            .collect(),
        doctest_cases: FxHashMap::default(),
        doctest_directories: Vec::new(),
    };
    let result = doctests::run_doctests(&mut session, log).and_then(|()| session.run_planned(log));
    observer.end_stage();
    drop(session);
    observer.status(
        "Covered",
        &format!("in {:.2}s", start_time.elapsed().as_secs_f64()),
    );
    let mut warnings: Vec<_> = orphan_profiles.remove_all()?.into_iter().collect();
    result?;
    // The sandbox can end a process before it writes a profile, which is reported as a denial.
    let is_explained = |test: &&TestLog| {
        test.coverage_runs.last().is_some_and(|run| {
            run.coverage.is_some()
                || run.status == ExecutionStatus::Failed && !test.authoritative.status.is_failure()
        })
    };
    let explained_names = log
        .tests
        .iter()
        .filter(is_explained)
        .map(|test| test.name.as_str())
        .collect();
    if let Some(problem) = executor.describe_unreadable_profiles(&explained_names) {
        let mut runs = log.tests.iter().flat_map(|test| &test.coverage_runs);
        ensure!(runs.any(|run| run.coverage.is_some()), "{problem}");
        warnings.push(problem);
    }
    warnings.extend(describe_missing_coverage(input, &build, &executables, log));
    drop(executor);
    Ok(CollectedCoverage {
        decoded: decoder.finish(&objects),
        warnings,
    })
}

fn list_objects(build: &Build) -> Vec<PathBuf> {
    let binaries = build.binaries.iter().map(|binary| &binary.executable);
    binaries.chain(&build.programs).cloned().collect()
}

/// Gives the panics of the authoritative run the paths that the program has for the workspace's files.
fn resolve_panic_paths(decoder: &Decoder, build: &Build, log: &mut ExecutionLog) {
    for test in &mut log.tests {
        if let Some(failure) = &mut test.authoritative.failure {
            let suite = &log.suites[test.suite.0].suite;
            let binary = build.binaries.iter().find(|binary| binary.suite == *suite);
            let directory =
                binary.map_or(".".as_ref(), |binary| binary.invocation.directory.as_path());
            unwind_stacks::resolve_paths(decoder, directory, &mut failure.panics);
        }
    }
}

fn create_schedule(
    input: &CoverageInput<'_>,
    executor: &Executor<'_>,
    log: &ExecutionLog,
) -> CoverageSchedule {
    let has_budget = log.has_failure() && input.options.failure_mode != FailureMode::NoFailFast;
    let program = has_budget.then(|| executor.decoder.program());
    let context = program.as_ref().map(|program| {
        rayon::join(
            || input.cache.recall(program),
            || TestSources::new(&program.files),
        )
    });
    schedule::schedule_coverage_runs(&ScheduleInput {
        log,
        options: input.options,
        cache: input.cache,
        context: context
            .as_ref()
            .map(|(recollection, sources)| (recollection, sources)),
        worker_count: executor.runner.workers(),
    })
}

/// Returns warnings about code or tests that have no coverage because of the system.
fn describe_missing_coverage(
    input: &CoverageInput<'_>,
    build: &Build,
    executables: &TargetDirExecutables,
    log: &ExecutionLog,
) -> Vec<String> {
    let nested_cargo = build.instrumentation.nested_cargo.as_ref();
    let conditions = [
        (
            log.has_failure()
                && (executables.lacks_coverage
                    || nested_cargo.is_some_and(|cargo| cargo.has_built_without_coverage())),
            "A program that a test starts by its path in the target directory has no coverage here. \
             Start it by `env!(\"CARGO_BIN_EXE_name\")` or `cargo run` instead.",
        ),
        (
            input.sandbox.is_none()
                && input.was_tree_modified
                && !input.options.allows_unsandboxed_passes,
            "The passing tests gave no coverage: the tests changed files in the tree, and this system has no \
             sandbox to run them again in. `--unsandboxed-coverage` runs them all the same.",
        ),
        (
            build.toolchain.target == "aarch64-pc-windows-msvc",
            "Rust's coverage is known to be broken on ARM64 Windows; try `--target x86_64-pc-windows-msvc`.",
        ),
    ];
    let applicable = conditions.into_iter().filter(|(applies, _)| *applies);
    applicable.map(|(_, warning)| warning.to_owned()).collect()
}

struct Session<'a> {
    input: &'a CoverageInput<'a>,
    executor: &'a Executor<'a>,
    schedule: Vec<ScheduledTest>,
    budget: Option<TimeBudget>,
    /// By [`SuiteId`]. `None` for doctests.
    binaries: Vec<Option<&'a TestBinary>>,
    /// The doctests whose executables were kept, because they may run again.
    doctest_cases: FxHashMap<TestId, Case>,
    doctest_directories: Vec<Scratch>,
}

impl Session<'_> {
    fn get_policy(&self, log: &ExecutionLog) -> Policy {
        let CoverageInput {
            sandbox, options, ..
        } = *self.input;
        Policy {
            has_sandbox: sandbox.is_some(),
            has_restricted_sandbox: sandbox.is_some_and(Sandbox::has_namespaces)
                && confine::can_restrict_writes(),
            allows_unsandboxed_passes: options.allows_unsandboxed_passes,
            was_tree_modified: self.input.was_tree_modified,
            is_interrupted: self.executor.runner.stop.is_requested(),
            has_unsandboxed_run: log
                .tests
                .iter()
                .flat_map(|test| &test.coverage_runs)
                .any(Execution::is_unsandboxed),
            user_timeout: options.timeout,
        }
    }

    fn get_remaining_time(&self) -> Duration {
        self.budget
            .as_ref()
            .map_or(Duration::MAX, TimeBudget::get_remaining_time)
    }

    /// Executes requests until there are none. Sandboxed ones come first, since their results can
    /// make the others unnecessary.
    fn run_planned(&self, log: &mut ExecutionLog) -> Result<()> {
        while !self.executor.runner.stop.is_due() {
            let policy = self.get_policy(log);
            let mut requests = plan::plan_coverage_runs(log, &self.schedule, policy);
            requests.retain(|(scheduled, _)| {
                self.binaries[log.tests[scheduled.id.0].suite.0].is_some()
                    || self.doctest_cases.contains_key(&scheduled.id)
            });
            let get_stage = |request: &ExecutionRequest| match request.phase {
                Phase::Coverage(Isolation::Unsandboxed) => 2,
                Phase::WholeBinary => 1,
                _ => 0,
            };
            let Some(stage) = requests.iter().map(|(_, request)| get_stage(request)).min() else {
                break;
            };
            requests.retain(|(_, request)| get_stage(request) == stage);
            match requests[0].1.phase {
                Phase::WholeBinary => self.run_whole_binaries(log, &requests)?,
                _ => self.run_tests(log, &requests, policy)?,
            }
        }
        Ok(())
    }

    /// Executes `requests`, which are either all sandboxed or all unsandboxed. A worker also makes
    /// the further sandboxed executions of its test, so that those come before the budget is spent.
    fn run_tests(
        &self,
        log: &mut ExecutionLog,
        requests: &[(ScheduledTest, ExecutionRequest)],
        policy: Policy,
    ) -> Result<()> {
        let (executor, observer) = (self.executor, self.input.observer);
        let is_sandboxed = |request: &ExecutionRequest| {
            matches!(
                request.phase,
                Phase::Coverage(Isolation::Restricted | Isolation::Sandboxed)
            )
        };
        let worker_count = if is_sandboxed(&requests[0].1) {
            executor.runner.workers()
        } else {
            1
        };
        observer.stage("Covering", requests.len());

        // While a required test is still running, the other workers' time is free.
        let required_count =
            AtomicUsize::new(requests.iter().filter(|(test, _)| test.is_required).count());
        let cutoff = Arc::new(Stop::new());
        let start_cutoff = || {
            if let Some(budget) = &self.budget {
                budget.finish_required_runs();
                cutoff.request_after(budget.get_remaining_time());
            }
        };
        if required_count.load(Ordering::Relaxed) == 0 {
            start_cutoff();
        }

        let mut tests: Vec<_> = log.tests.iter_mut().map(Some).collect();
        let jobs = requests.iter().filter_map(|(scheduled, request)| {
            Some((tests[scheduled.id.0].take()?, scheduled, *request))
        });
        let waiting_count = AtomicUsize::new(requests.len());
        // For a test that is not required, returns the time that it may take and what then ends it.
        let select_time_limit = || match &self.budget {
            Some(budget) if cutoff.is_requested() => {
                let time_limit = budget.get_time_limit(waiting_count.load(Ordering::Relaxed));
                let own_cutoff = Stop::new();
                own_cutoff.request_after(time_limit);
                (time_limit, Arc::new(own_cutoff))
            }
            _ => (Duration::MAX, cutoff.clone()),
        };
        in_parallel(
            worker_count,
            jobs,
            |worker, (test, scheduled, first_request)| {
                waiting_count.fetch_sub(1, Ordering::Relaxed);
                let mut next_request = Some(first_request);
                while let Some(request) = next_request {
                    let (time_limit, cutoff) = select_time_limit();
                    let fits = scheduled.expected_duration.unwrap_or_default() < time_limit;
                    let execution = if scheduled.is_required || fits {
                        let case = self.create_case(scheduled.id, test);
                        let cutoff = (!scheduled.is_required).then_some(cutoff);
                        executor.execute(worker, &case, scheduled, request, cutoff)?
                    } else {
                        Some(Execution::new(request.phase, ExecutionStatus::NotRun))
                    };
                    let Some(execution) = execution else { break };
                    test.coverage_runs.push(execution);
                    next_request =
                        plan::plan_next_execution(test, scheduled, policy).filter(is_sandboxed);
                }
                if scheduled.is_required && required_count.fetch_sub(1, Ordering::Relaxed) == 1 {
                    start_cutoff();
                }
                observer.advanced();
                Ok(())
            },
        )?;
        Ok(())
    }

    fn run_whole_binaries(
        &self,
        log: &mut ExecutionLog,
        requests: &[(ScheduledTest, ExecutionRequest)],
    ) -> Result<()> {
        let mut results = FxHashMap::default();
        for (scheduled, _) in requests {
            let test = &mut log.tests[scheduled.id.0];
            let SuiteId(suite_index) = test.suite;
            if let Entry::Vacant(entry) = results.entry(suite_index) {
                let binary = self.binaries[suite_index].expect("only a binary is run whole");
                let duration = log.suites[suite_index].duration;
                entry.insert(self.executor.run_whole_binary(binary, duration)?);
            }
            let status = results[&suite_index]
                .get(&test.name)
                .copied()
                .unwrap_or(ExecutionStatus::NotRun);
            test.coverage_runs
                .push(Execution::new(Phase::WholeBinary, status));
        }
        Ok(())
    }

    fn create_case(&self, id: TestId, test: &TestLog) -> Case {
        let Some(binary) = self.binaries[test.suite.0] else {
            return self.doctest_cases[&id].clone();
        };
        let mut case = Case::single(binary, &test.name);
        if self.input.options.runner == TestRunner::Nextest {
            let invocation = Arc::make_mut(&mut case.invocation);
            self.input
                .setup_variables
                .apply(&binary.suite.package, &test.name, invocation);
        }
        case
    }
}
