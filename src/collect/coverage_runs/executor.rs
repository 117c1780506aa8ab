//! Runs one instrumented test, and decodes its profiles as soon as it ends.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::CoverageInput;
use super::nested_builds::NestedBuilds;
use super::target_dir_executables::TargetDirExecutables;
use super::traces::{self, TracePlans};
use super::unwind_stacks::{self, ProcessOutput};
use crate::cargo::{BUILD_DENIAL_VARIABLE, NO_PROFILE, NameFilter, TestBinary};
use crate::collect::authoritative::HarnessReader;
use crate::collect::log::{Execution, ExecutionStatus, Isolation, Phase, create_failure};
use crate::collect::plan::{ExecutionRequest, ScheduledTest};
use crate::confine::Confinement;
use crate::coverage::{Coverage, Decoder, PROFILE_EXTENSION};
use crate::failure::{Summary, without_harness_lines};
use crate::process::{self, Ending, Finished, Limits, Stop};
use crate::runner::{
    Case, Conditions, HARNESS_OUTPUT_BYTES, Judge, Observer, ProcessDirectories, Runner, Sandbox,
    Scratch,
};
use crate::spectrum::{Outcome, Panic, Trace};
use crate::text::listed;
use crate::trace::{Cores, TraceFiles};

/// Enough for about a thousand backtraces.
const MAX_OUTPUT_BYTES: usize = 8 << 20;

pub(super) struct Executor<'a> {
    pub runner: Runner<'a>,
    pub decoder: &'a Decoder,
    pub observer: &'a dyn Observer,
    pub sandbox: Option<&'a Sandbox>,
    executables: &'a TargetDirExecutables,
    /// Contains a directory for each running test.
    profile_root: Scratch,
    /// The directories that instrumentation writes to.
    writable_directories: Vec<PathBuf>,
    trace_plans: TracePlans,
    nested_builds: NestedBuilds<'a>,
    /// The name of each test whose profiles could not be read, with the error.
    unreadable_profiles: Mutex<Vec<(String, anyhow::Error)>>,
}

/// A finished process, before it is known what counts as a pass. That is not known while a doctest runs.
pub(super) struct ProcessResult {
    exit: Ending,
    summary: Option<Summary>,
    duration: Duration,
    coverage: Option<Coverage>,
    /// Empty, like `panics`, after a plain pass.
    output: String,
    panics: Vec<Panic>,
    lacks_backtrace: bool,
    was_build_denied: bool,
    trace: Option<Trace>,
}

impl<'a> Executor<'a> {
    pub fn new(
        input: &CoverageInput<'a>,
        runner: Runner<'a>,
        decoder: &'a Decoder,
        executables: &'a TargetDirExecutables,
    ) -> Result<Self> {
        let parent = process::roomy_memory_directory().unwrap_or_else(std::env::temp_dir);
        ensure!(
            !parent.to_string_lossy().contains('%'),
            "LLVM cannot write profiles under {}, because of the `%`; set TMPDIR to another directory",
            parent.display()
        );
        let profile_root = Scratch::within(&parent)?;
        let mut writable_directories = vec![profile_root.path().to_owned()];
        writable_directories.extend(runner.build.instrumentation.stray_profiles.clone());
        Ok(Self {
            runner,
            decoder,
            observer: input.observer,
            sandbox: input.sandbox,
            executables,
            trace_plans: TracePlans::new(profile_root.path(), input.start_time.elapsed()),
            profile_root,
            writable_directories,
            nested_builds: NestedBuilds::watch(input.workspace, runner.build),
            unreadable_profiles: Mutex::default(),
        })
    }

    /// Returns the conditions of one process. In the sandbox, it may also write `extra_directory`.
    pub fn prepare_process(
        &self,
        isolation: Isolation,
        timeout: Duration,
        extra_directory: Option<&Path>,
    ) -> Result<(Conditions, Option<ProcessDirectories>)> {
        let limits = Limits {
            time: timeout,
            output_bytes: MAX_OUTPUT_BYTES,
            memory_bytes: None,
        };
        let mut writable = self.writable_directories.clone();
        writable.extend(extra_directory.map(Path::to_owned));
        let sandbox = self.sandbox.filter(|_| isolation != Isolation::Unsandboxed);
        let (mut conditions, directories) = match sandbox {
            Some(sandbox) if isolation == Isolation::Restricted => {
                let (mut conditions, directories) =
                    sandbox.prepare_restricted_process(limits, &writable)?;
                // A test that starts one of the user's programs then fails, and is repeated with the mounts.
                conditions.confinement.non_executable_directory =
                    self.executables.substituted_directory.clone();
                return Ok((conditions, Some(directories)));
            }
            Some(sandbox) => {
                let (conditions, directories) = sandbox.prepare_process(limits, &writable)?;
                (conditions, Some(directories))
            }
            None => (Conditions::new(limits, Confinement::default()), None),
        };
        conditions.confinement.mounts = self.executables.mounts.clone();
        Ok((conditions, directories))
    }

    /// Makes the requested execution of `case`. `cutoff` can cancel a sandboxed one. Returns `None`
    /// if the user has cancelled it.
    pub fn execute(
        &self,
        worker: usize,
        case: &Case,
        scheduled: &ScheduledTest,
        request: ExecutionRequest,
        cutoff: Option<Arc<Stop>>,
    ) -> Result<Option<Execution>> {
        // A binary's only test is often a harness of its own, whose cases must run in turn to be told apart.
        let cores = if scheduled.has_siblings {
            Cores::All
        } else {
            Cores::One
        };
        let result = self.run_process(worker, case, request, cores, cutoff)?;
        let is_cancelled = result.exit == Ending::Stopped && self.runner.stop.is_due();
        Ok((!is_cancelled).then(|| result.into_execution(request.phase, case.judge)))
    }

    pub fn run_process(
        &self,
        worker: usize,
        case: &Case,
        request: ExecutionRequest,
        cores: Cores,
        cutoff: Option<Arc<Stop>>,
    ) -> Result<ProcessResult> {
        let Phase::Coverage(isolation) = request.phase else {
            bail!(
                "`{}` was requested in {:?}, which collects no coverage",
                case.name,
                request.phase
            );
        };
        let (mut conditions, _directories) =
            self.prepare_process(isolation, request.timeout, None)?;
        conditions.cutoff = cutoff;
        if request.omits_mounts {
            conditions.confinement.mounts.clear();
        }
        let profile_directory = Scratch::within(self.profile_root.path())?;
        let profiles = profile_directory.path();
        let denial_path = profiles.with_extension("denied");
        if isolation != Isolation::Unsandboxed
            && self.runner.build.instrumentation.nested_cargo.is_some()
        {
            conditions
                .variables
                .push((BUILD_DENIAL_VARIABLE, denial_path.clone().into()));
        }
        // Without the recorder, only a backtrace shows which frames a panic interrupted.
        let lacks_recorder = !self.runner.build.instrumentation.has_recorder();
        if request.needs_backtrace
            || isolation == Isolation::Unsandboxed && request.is_failure_expected && lacks_recorder
        {
            request_backtrace(&mut conditions, case);
        }
        let trace_plan = if request.is_traced {
            self.trace_plans.get_path(self, cores)?
        } else {
            None
        };
        let trace_files = trace_plan.as_deref().map(|plan| TraceFiles {
            plan,
            profiles,
            recording: profiles.with_extension("recording"),
        });
        let profile_pattern = match &trace_files {
            Some(files) => {
                conditions.launcher = files.launcher()?;
                files.profile_pattern()
            }
            // %c maps the counters into the file. %m gives each program one file, however often it runs.
            None => profiles.join(format!("%c%m.{PROFILE_EXTENSION}")),
        };
        conditions
            .variables
            .push(("LLVM_PROFILE_FILE", profile_pattern.into()));

        self.observer.started(worker, &case.name);
        let finished = self.start_process(case, &conditions, isolation);
        self.observer.ended(worker);
        let mut result = self.decode(case, finished?, profiles)?;
        result.was_build_denied = denial_path.exists();
        if let Some(recording) = trace_files.and_then(|files| files.read_recording())
            && let Some(coverage) = &result.coverage
        {
            result.duration = result.duration.saturating_sub(recording.delay);
            result.trace = Some(traces::decode_trace(
                self.decoder,
                recording,
                &coverage.hits,
            ));
        }
        Ok(result)
    }

    fn start_process(
        &self,
        case: &Case,
        conditions: &Conditions,
        isolation: Isolation,
    ) -> Result<Finished> {
        let stop = self.runner.stop;
        if stop.is_due() || isolation == Isolation::Unsandboxed && stop.is_requested() {
            return Ok(Finished {
                ending: Ending::Stopped,
                output: process::Output::shortened("", 0),
                elapsed: Duration::ZERO,
            });
        }
        if isolation != Isolation::Unsandboxed {
            return self.runner.run(case, conditions);
        }
        let job = self.runner.job(case, conditions)?;
        process::run_in_foreground(job.command, job.limits, stop)
            .with_context(|| format!("could not run {}", case.program.display()))
    }

    /// Reads the output of `finished`, and the profiles that it left in `profile_directory`.
    fn decode(
        &self,
        case: &Case,
        finished: Finished,
        profile_directory: &Path,
    ) -> Result<ProcessResult> {
        let Finished {
            ending,
            output,
            elapsed,
        } = finished;
        let is_disk_full =
            |line: &&str| line.starts_with("LLVM Profile Error") && line.contains("No space left");
        if let Some(line) = output.text.lines().find(is_disk_full) {
            bail!(
                "{line}\nFree some space in {}.",
                self.profile_root.path().display()
            );
        }
        let summary = Summary::find(&output.text).filter(|_| case.judge == Judge::Harness);
        let has_failed = case.judge.outcome(&ending, summary) == Outcome::Failed;
        let mut result = ProcessResult {
            summary,
            duration: elapsed,
            coverage: None,
            output: String::new(),
            panics: Vec::new(),
            lacks_backtrace: false,
            was_build_denied: false,
            trace: None,
            exit: ending,
        };
        if result.exit == Ending::Stopped {
            return Ok(result);
        }
        let test_output = without_harness_lines(&output.text, &case.name);
        let process_output = ProcessOutput {
            case,
            output: &test_output,
            has_failed,
            was_terminated_early: case.judge.was_cut_off(&result.exit, summary),
            is_output_truncated: output.is_cut,
            profile_directory,
        };
        let stacks = unwind_stacks::find_stacks(self.decoder, &process_output)?;
        if stacks
            .executions
            .iter()
            .flat_map(|execution| &execution.profiles)
            .count()
            > 1
        {
            self.nested_builds.add_new_programs(self.decoder);
        }
        let objects = [
            std::slice::from_ref(&case.program),
            &self.runner.build.programs,
        ]
        .concat();
        let coverage = match &stacks.executions[..] {
            [] => Err(anyhow!(
                "it wrote no profile; a runner must pass on LLVM_PROFILE_FILE and share that directory"
            )),
            executions => self.decoder.decode(&objects, executions),
        };
        match coverage {
            Ok(coverage) => result.coverage = Some(coverage),
            Err(error) => self.record_unreadable_profile(case.name.clone(), error),
        }
        result.lacks_backtrace = stacks.lacks_backtrace;
        if has_failed {
            (result.output, result.panics) = (test_output, stacks.panics);
        }
        Ok(result)
    }

    /// Runs all the selected tests of `binary` in one sandboxed process, and returns their statuses.
    pub fn run_whole_binary(
        &self,
        binary: &TestBinary,
        expected_duration: Duration,
    ) -> Result<FxHashMap<String, ExecutionStatus>> {
        let mut case = Case::whole(binary);
        let thread_count = binary.harness().get_thread_count();
        case.arguments
            .insert(0, format!("--test-threads={thread_count}").into());
        let timeout = Duration::from_secs(5) + 5 * expected_duration;
        let finished = self.run_without_coverage(&case, Isolation::Sandboxed, timeout)?;
        let mut reader = HarnessReader::new(case.suite, NameFilter::default(), thread_count);
        for line in finished.output.text.lines() {
            reader.read_line(line, Duration::ZERO);
        }
        let tests = reader
            .finish(&finished.ending, false, finished.elapsed)
            .tests;
        Ok(tests
            .into_iter()
            .map(|(name, execution)| (name, execution.status))
            .collect())
    }

    pub fn run_without_coverage(
        &self,
        case: &Case,
        isolation: Isolation,
        timeout: Duration,
    ) -> Result<Finished> {
        let (mut conditions, _directories) = self.prepare_process(isolation, timeout, None)?;
        conditions.limits.output_bytes = HARNESS_OUTPUT_BYTES;
        conditions
            .variables
            .push(("LLVM_PROFILE_FILE", NO_PROFILE.into()));
        self.start_process(case, &conditions, isolation)
    }

    pub fn record_unreadable_profile(&self, test_name: String, error: anyhow::Error) {
        self.unreadable_profiles
            .lock()
            .unwrap()
            .push((test_name, error));
    }

    /// Returns a sentence on the tests whose profiles could not be read, if there are any. It omits
    /// those of `explained_names`.
    pub fn describe_unreadable_profiles(
        &self,
        explained_names: &FxHashSet<&str>,
    ) -> Option<String> {
        let mut unreadable = self.unreadable_profiles.lock().unwrap();
        unreadable.retain(|(name, _)| !explained_names.contains(name.as_str()));
        unreadable.sort_by(|a, b| a.0.cmp(&b.0));
        unreadable.dedup_by(|a, b| a.0 == b.0);
        let (_, error) = unreadable.first()?;
        let names = listed(unreadable.iter().map(|(name, _)| format!("`{name}`")), 1);
        Some(format!("could not read the coverage of {names}: {error:#}"))
    }
}

fn request_backtrace(conditions: &mut Conditions, case: &Case) {
    // Errors that capture a backtrace of their own must behave as the user has configured them.
    let library_setting = ["RUST_LIB_BACKTRACE", "RUST_BACKTRACE"]
        .iter()
        .find_map(|name| case.invocation.variable(name));
    conditions.variables.extend([
        ("RUST_BACKTRACE", "full".into()),
        (
            "RUST_LIB_BACKTRACE",
            library_setting.unwrap_or("0".as_ref()).into(),
        ),
    ]);
}

impl ProcessResult {
    pub fn is_plain_pass(&self) -> bool {
        self.exit == Ending::Exited(0)
    }

    pub fn into_execution(mut self, phase: Phase, judge: Judge) -> Execution {
        let status = match judge.outcome(&self.exit, self.summary) {
            _ if self.exit == Ending::Stopped => ExecutionStatus::NotRun,
            Outcome::Passed => ExecutionStatus::Passed,
            Outcome::Ignored => ExecutionStatus::Ignored,
            _ => ExecutionStatus::Failed,
        };
        let is_missing_panic = judge == Judge::AnyFailure && self.is_plain_pass();
        if is_missing_panic {
            self.output
                .push_str("\nnote: test did not panic as expected");
        }
        let was_reported =
            is_missing_panic || self.summary.is_some_and(|summary| summary.failed > 0);
        Execution {
            phase,
            status,
            duration: self.duration,
            failure: (status == ExecutionStatus::Failed)
                .then(|| create_failure(&self.exit, was_reported, &self.output, self.panics)),
            coverage: self.coverage,
            trace: self.trace,
            lacks_backtrace: self.lacks_backtrace,
            was_build_denied: self.was_build_denied,
        }
    }
}
