//! The main command: run the tests, save the run, and show its ranking.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use clap::Args;

use super::last_run::LastRun;
use super::outputs::OutputKind;
use super::present::{PresentArgs, Presenter};
use super::probe::ProbeArgs;
use super::shell::Shell;
use super::values::{parse_partition, parse_seconds};
use super::{Context, Exit, UsageError, progress};
use crate::cargo::{self, Selection, Style, Workspace};
use crate::collect::{self, CoverageMode, FailureMode, Options};
use crate::coverage::Backend;
use crate::spectrum::{Partition, TestRunner};
use crate::store;

#[derive(Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    selection: Selection,
    /// Run every binary whatever fails, and rank with the coverage of every test [default with CI
    /// set, --save, --partition, --html, and formats other than terminal, brief and short]
    #[arg(long, overrides_with = "fail_fast", help_heading = RUNNING)]
    no_fail_fast: bool,
    /// Run the likeliest failures first, and stop soon after one
    #[arg(long, overrides_with = "no_fail_fast", help_heading = RUNNING)]
    fail_fast: bool,
    /// Collect coverage even if all tests pass [default with --save, --partition, --html and CSV]
    #[arg(long, help_heading = RUNNING)]
    collect_coverage: bool,
    /// Run a passing test again outside the sandbox if its coverage needs that. What it does to a
    /// database or a file then happens twice
    #[arg(long, help_heading = RUNNING)]
    unsandboxed_coverage: bool,
    /// Kill a test binary in which no test has finished for this long [default: never]
    #[arg(long, value_name = "SECS", value_parser = parse_seconds, help_heading = RUNNING)]
    timeout: Option<Duration>,
    /// Which test runner decides the outcomes [default: nextest if the project has .config/nextest.toml]
    #[arg(long, value_name = "NAME", help_heading = RUNNING)]
    runner: Option<TestRunner>,
    /// How to read coverage
    #[arg(long, value_name = "READER", default_value = "native", help_heading = RUNNING)]
    coverage: Backend,
    /// Collect coverage only for part K of N of the tests; `report` merges the saved parts
    #[arg(long, value_name = "hash:K/N", value_parser = parse_partition, help_heading = RUNNING)]
    partition: Option<Partition>,
    /// Save the run in this file too
    #[arg(long, value_name = "FILE", help_heading = RUNNING)]
    save: Option<PathBuf>,
    #[command(flatten)]
    probe: ProbeArgs,
}

const RUNNING: &str = "Running";

pub(super) fn execute(args: RunArgs, present: PresentArgs, context: &Context) -> Result<Exit> {
    let shell = &context.shell;
    let workspace = context.locate_workspace(&args.selection.list_config_values())?;
    let mut presenter = Presenter::new(present, &workspace, context)?;
    if let Some(path) = &args.save {
        OutputKind::Run.check_destination(path)?;
        if presenter.page() == Some(path) {
            bail!(UsageError(
                "`--save` and `--html` name the same file".to_owned()
            ));
        }
    }
    let options = args.resolve_options(&presenter, &workspace, shell);
    if options.selection.runs_no_tests() {
        let mut cargo =
            cargo::create_passthrough_command(&workspace, &options.selection, options.style);
        let status = cargo
            .status()
            .context("could not run cargo; is it on PATH?")?;
        return Ok(if status.success() {
            Exit::Success
        } else {
            Exit::Unfinished
        });
    }
    let last_run = LastRun::of(&workspace);
    let mut memory = store::load_memory(&last_run.memory());
    let (mut run, was_stopped) = match &args.probe.probe_run {
        Some(path) => {
            collect::load_changed_files(&workspace, &mut memory);
            (store::load(path)?, false)
        }
        None => progress::watch_tests(shell, presenter.can_share_stdout(), |observer| {
            workspace.create_our_directory()?;
            last_run.note_start()?;
            collect::collect(&workspace, &options, &mut memory, observer)
                .map(|run| (run, observer.stop().is_requested()))
        })?,
    };

    if args.probe.probe_run.is_none() {
        let passed_names = presenter.remove_passed_names(&run);
        run.warnings.extend(
            passed_names
                .iter()
                .map(|name| format!("`{name}`, which `--failing` names, did not fail.")),
        );
    }

    // What a stopped run saw is worth keeping, but not in place of a whole run.
    let paths = match (was_stopped, args.partition) {
        (true, _) => vec![last_run.stopped()],
        (false, Some(Partition { index, count })) if args.save.is_none() => vec![
            workspace
                .our_directory()
                .join(format!("part-{index}-of-{count}.run")),
        ],
        (false, Some(_)) => Vec::from_iter(args.save),
        (false, None) => [last_run.whole.clone()]
            .into_iter()
            .chain(args.save)
            .collect(),
    };
    // Neither a mistake in the flags for probing nor a full disk may cost the user the run.
    let probed = match was_stopped {
        true => Ok(Vec::new()),
        false => (args.probe).apply(
            &mut run,
            &workspace,
            &options.selection,
            &memory,
            &presenter,
            shell,
        ),
    };
    let save = || {
        paths.iter().try_for_each(|path| store::save(&run, path))?;
        last_run.note_end(&run, was_stopped)?;
        // The cache only saves time, so the results stand without it.
        if args.partition.is_none()
            && let Err(error) = store::save_memory(&memory, &last_run.memory())
        {
            shell.warn(&format!("{error:#}"));
        }
        anyhow::Ok(())
    };
    let (saved, shown) = std::thread::scope(|scope| {
        let saving = scope.spawn(save);
        let shown = probed.and_then(|values| presenter.show(&run, &values, context));
        (saving.join().expect("saving does not panic"), shown)
    });
    shown.and(saved)?;
    for path in paths.iter().filter(|path| **path != last_run.whole) {
        shell.status("Saved", &path.display().to_string());
    }
    if was_stopped {
        shell.warn("stopped early, so the ranking rests on the tests that ran");
        return Ok(Exit::Unfinished);
    }
    Ok(Exit::of(&run))
}

impl RunArgs {
    fn resolve_options(
        &self,
        presenter: &Presenter,
        workspace: &Workspace,
        shell: &Shell,
    ) -> Options {
        let settings = presenter.get_run_settings();
        let is_saved = self.save.is_some() || self.partition.is_some();
        let needs_every_test =
            is_saved || presenter.needs_every_test() || std::env::var_os("CI").is_some();
        let failure_mode = if self.fail_fast {
            FailureMode::FailFast
        } else if self.no_fail_fast || needs_every_test {
            FailureMode::NoFailFast
        } else if settings.fail_fast == Some(true) {
            FailureMode::FailFast
        } else {
            FailureMode::StopAfterBinary
        };
        let needs_coverage = self.collect_coverage || is_saved || presenter.needs_coverage();
        // A project that configures nextest depends on it.
        let default_runner = if workspace.root().join(".config/nextest.toml").exists() {
            TestRunner::Nextest
        } else {
            TestRunner::Cargo
        };
        Options {
            selection: self.selection.clone(),
            timeout: self.timeout.or(settings.timeout),
            runner: self.runner.or(settings.runner).unwrap_or(default_runner),
            backend: self.coverage,
            partition: self.partition,
            style: Style {
                quiet: shell.quiet,
                colour: shell.stderr_has_colour(),
                progress: shell.shows_progress(),
            },
            failure_mode,
            coverage_mode: if needs_coverage {
                CoverageMode::Always
            } else {
                CoverageMode::AfterFailure
            },
            failing: presenter.get_failing_names().to_vec(),
            allows_unsandboxed_passes: self.unsandboxed_coverage
                || settings.unsandboxed_coverage == Some(true),
        }
    }
}
