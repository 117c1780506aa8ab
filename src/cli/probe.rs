//! `--probe`: testing the suspects of a run by experiment.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;

use super::Context;
use super::present::{Presenter, usage_error};
use super::progress;
use super::shell::Shell;
use super::values::parse_seconds;
use crate::analysis::Analysis;
use crate::cargo::{Selection, Workspace};
use crate::memory::Memory;
use crate::probe::{self, Place, ProbeTarget, SandboxRequirement, Suspicions};
use crate::spectrum::{FileId, Outcome, PlaceValues, Run};

const SUSPECTS_WITH_VALUES: usize = 3;

#[derive(Args)]
#[command(next_help_heading = "Probing")]
pub(super) struct ProbeArgs {
    /// Test the suspects by making small changes to a copy of them. This runs altered code
    #[arg(long, conflicts_with = "partition")]
    pub probe: bool,
    /// Spend at most this long on that, after the first build
    #[arg(long, value_name = "SECS", default_value = "30", value_parser = parse_seconds, requires = "probe")]
    probe_budget: Duration,
    /// Probe this saved run of the same sources, without running all the tests again
    #[arg(long, value_name = "FILE", requires = "probe")]
    pub probe_run: Option<PathBuf>,
    /// Show the values at the first suspects. They may be secrets [default: only on a terminal]
    #[arg(long, requires = "probe")]
    values: bool,
    /// Allow altered code to run on a system that has no sandbox. It can then change any of your files
    #[arg(long, requires = "probe")]
    allow_unsandboxed: bool,
    /// Show the values, save them with the run, and put them on the page
    #[arg(long, requires = "probe")]
    keep_values: bool,
}

impl ProbeArgs {
    /// Adds the results to `run`, if they are wanted and a test has failed. Returns the
    /// values at the first suspects, which only go into the run if they are to be kept.
    pub fn apply(
        &self,
        run: &mut Run,
        workspace: &Workspace,
        selection: &Selection,
        memory: &Memory,
        presenter: &Presenter,
        shell: &Shell,
    ) -> Result<Vec<PlaceValues>> {
        if !self.probe
            || run.program.files.is_empty()
            || !run.tests.iter().any(|test| test.outcome == Outcome::Failed)
        {
            return Ok(Vec::new());
        }
        (run.probe, run.values) = (None, Vec::new());
        let target = ProbeTarget {
            workspace,
            selection,
            sandbox_requirement: SandboxRequirement::new(self.allow_unsandboxed),
        };
        let probe = presenter.with_input(run, |input| {
            let suspicions =
                Suspicions::new(input.analysis, input.technique, memory).map_err(usage_error)?;
            Ok(progress::watch(shell, |observer| {
                probe::probe(target, &suspicions, self.probe_budget, observer)
            }))
        })?;
        let can_run = !probe.failing.is_empty() && !progress::catch_interrupts().is_requested();
        run.probe = Some(probe);
        // A CI job can have a terminal, whose output is published.
        let is_interactive = std::io::stdout().is_terminal() && std::env::var_os("CI").is_none();
        let shows_values = (self.values || is_interactive) && presenter.has_room_for_values();
        if !can_run || !(self.keep_values || shows_values) {
            return Ok(Vec::new());
        }
        let values = presenter.with_input(run, |input| {
            let places = Place::of_suspects(input.analysis, input.technique, SUSPECTS_WITH_VALUES)?;
            watch(target, input.analysis, &places, shell)
        });
        let values = values.unwrap_or_else(|error| {
            shell.warn(&format!("{error:#}"));
            Vec::new()
        });
        if self.keep_values {
            run.values.clone_from(&values);
        }
        Ok(values)
    }
}

/// For `explain`, which has no flags that select tests, so they come from the run.
pub(super) fn values_on_line(
    analysis: &Analysis<'_>,
    file: FileId,
    line: u32,
    sandbox_requirement: SandboxRequirement,
    context: &Context,
) -> Result<Vec<PlaceValues>> {
    let place = Place::of_line(analysis, file, line).map_err(usage_error)?;
    let selection = Selection::of_run(analysis.run());
    let target = ProbeTarget {
        workspace: &context.workspace()?,
        selection: &selection,
        sandbox_requirement,
    };
    watch(target, analysis, &[place], &context.shell)
}

fn watch(
    target: ProbeTarget<'_>,
    analysis: &Analysis<'_>,
    places: &[Place],
    shell: &Shell,
) -> Result<Vec<PlaceValues>> {
    let values = progress::watch(shell, |observer| {
        probe::values(target, analysis.run(), places, observer)
    });
    values.context("could not show the values")
}
