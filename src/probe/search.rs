//! The steps of one probe: a build with switches, the experiments, and builds for single mutants.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::builder::MutantBuilder;
use super::experiments::Experimenter;
use super::leads::{Cure, LeadFinder};
use super::mutant::{Mutant, Splice};
use super::order::{Job, most_telling_first};
use super::reach::Reach;
use super::runner::MutantRunner;
use super::{Budget, Exhausted, Suspicions, mutate, undo};
use crate::runner::Observer;
use crate::spectrum::{ChangeKind, Effect, Experiment, Probe, Run, Suite, Visits};
use crate::text::counted;

/// Adds to `probe` as it goes, so that an error loses nothing.
pub(super) fn run_experiments(
    run: &Run,
    suspicions: &Suspicions,
    builder: &mut MutantBuilder<'_>,
    budget: &Budget<'_>,
    observer: &dyn Observer,
    probe: &mut Probe,
) -> Result<()> {
    let program = &run.program;
    let (ranking, shares): (Vec<_>, Vec<_>) = (suspicions.blocks.iter().copied())
        .filter(|&(block, _)| builder.can_mutate(program.function_of(block).file))
        .unzip();
    let hunks = undo::Hunks::new(program, &suspicions.history, &ranking, |file| {
        builder.can_mutate(file)
    });
    let mutants = [
        undo::mutants(program, &hunks.suspects),
        mutate::mutants(program, &ranking),
    ]
    .concat();
    ensure!(
        !mutants.is_empty() || !hunks.suspects.is_empty(),
        "the suspects hold nothing that can be changed at run time"
    );
    let reach = Reach::new(
        run,
        &ranking
            .iter()
            .map(|&block| program.block(block).function)
            .collect(),
    );
    let suites = reach.suites(&suspicions.failing, &ranking);

    observer.status(
        "Probing",
        &format!(
            "building {} to the suspects",
            counted(mutants.len(), "change")
        ),
    );
    let (switched_code, runner) = builder.build_switches(mutants, &suites)?;
    observer.status("Probing", "trying them on the failing tests");
    let experimenter = Experimenter::new(run, &reach, &runner, &suspicions.failing)?;
    ensure!(
        !(experimenter.failing_tests.is_empty() && experimenter.has_refused),
        "the failing tests use the network or write outside the workspace, which altered code may not"
    );
    ensure!(
        !experimenter.failing_tests.is_empty(),
        "the failing tests pass in a copy of the workspace, so they depend on where they run"
    );
    probe.failing = experimenter
        .failing_tests
        .iter()
        .map(|failing_test| failing_test.index)
        .collect();
    let mut search = Search {
        run,
        builder,
        suites,
        experimenter: &experimenter,
        observer,
        switches: Some((runner, &switched_code.mutants)),
        cures: Vec::new(),
        probe,
    };
    search.try_switches(&switched_code.mutants, &shares, budget)?;
    search.undo(&hunks)?;
    let Search {
        builder,
        cures,
        probe,
        ..
    } = search;
    let mut finder = LeadFinder {
        run,
        builder,
        reach: &reach,
        workers: experimenter.workers,
        observer,
    };
    finder.find(cures, &suspicions.causes, probe)
}

pub(super) struct Search<'a, 'run> {
    pub run: &'a Run,
    pub builder: &'a mut MutantBuilder<'run>,
    pub suites: BTreeSet<&'a Suite>,
    pub experimenter: &'a Experimenter<'a>,
    pub observer: &'a dyn Observer,
    /// Until another build replaces it.
    pub switches: Option<(MutantRunner<'run>, &'a [Mutant])>,
    cures: Vec<Cure>,
    pub probe: &'a mut Probe,
}

impl<'a> Search<'a, '_> {
    /// `shares` has the suspicion at each place of the ranking.
    fn try_switches(
        &mut self,
        mutants: &'a [Mutant],
        shares: &[f64],
        budget: &Budget<'_>,
    ) -> Result<()> {
        let reached =
            (mutants.iter().enumerate()).filter(|job| self.experimenter.is_reached(job.0));
        let (mut undoings, mut others): (Vec<_>, Vec<_>) =
            reached.partition(|(_, mutant)| mutant.kind == ChangeKind::Undo);
        undoings.sort_by_key(|(_, mutant)| mutant.priority);
        let third = budget.time / 3;
        self.try_each(&undoings, budget, third)?;
        // Such hunks go first whatever else is found, so only the order within them is still open.
        let is_green = |cure: &&Cure| cure.cured.len() == self.probe.failing.len();
        let guilty = Vec::from_iter(
            self.cures
                .iter()
                .filter(is_green)
                .flat_map(|cure| &cure.splices),
        );
        if !guilty.is_empty() {
            others.retain(|(_, mutant)| guilty.iter().any(|hunk| hunk.holds(&mutant.splices[0])));
        }
        // The rest is for the builds that other sets of hunks and the leads need.
        let reserve = budget.left()?.saturating_sub(third).max(third / 2);
        self.try_each(&most_telling_first(others, shares), budget, reserve)
    }

    /// Stops once no more than `reserve` is left.
    fn try_each(&mut self, jobs: &[Job<'_>], budget: &Budget<'_>, reserve: Duration) -> Result<()> {
        let Some((runner, _)) = self.switches.as_ref().filter(|_| !jobs.is_empty()) else {
            return Ok(());
        };
        let (experimenter, observer) = (self.experimenter, self.observer);
        observer.found(jobs.len());
        let (done, ending) = experimenter.each(jobs, |&(id, mutant)| {
            ensure!(budget.left()? > reserve, Exhausted);
            let experiments = experimenter.switch(runner, id, mutant)?;
            observer.advanced();
            Ok((mutant, experiments))
        });
        if done.len() < jobs.len() {
            let all = counted(jobs.len(), "change");
            let warning = format!("the probe had time for {} of {all}", done.len());
            self.probe.warnings.push(warning);
        }
        for (mutant, experiments) in done {
            for experiment in experiments {
                self.record(experiment, &mutant.splices, mutant.priority);
            }
        }
        ending.or_else(|error| error.downcast::<Exhausted>().map(drop))
    }

    pub fn record(&mut self, experiment: Experiment, splices: &[Splice], priority: usize) {
        let can_be_written = experiment.visits == Visits::All;
        if can_be_written && experiment.cures_any() && experiment.passing_broken == 0 {
            let tried = self.probe.failing.iter().zip(&experiment.effects);
            let cured = tried.filter(|(_, effect)| **effect == Effect::Passed);
            self.cures.push(Cure {
                kind: experiment.kind,
                splices: splices.to_vec(),
                priority,
                cured: cured.map(|(&test, _)| test).collect(),
                passing_ran: experiment.passing_ran,
            });
        }
        self.probe.experiments.push(experiment);
    }
}
