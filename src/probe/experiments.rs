//! Runs experiments: the failing tests against a mutant, and then some passing ones.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;

use super::mutant::{self, Mutant};
use super::reach::Reach;
use super::runner::{MutantRunner, SwitchSetting, time_limit};
use super::symptom::{Control, MutantOutcome};
use super::visits::StepVisits;
use crate::runner::in_parallel;
use crate::spectrum::{
    BlockId, ChangeKind, Effect, Experiment, FailureSite, GapChange, Run, Test, Visits,
};

/// A failing test that hung gets this long to show that a mutant has cured it.
const LONGEST_CONTROL: Duration = Duration::from_secs(5);
/// Counting a visit takes two system calls, so a change is not held back for more than this many.
const MOST_COUNTED_VISITS: u64 = 50_000;

/// How many passing tests to run against a mutant. That stops once it has broken `broken` of them.
struct PassingSample {
    tests: usize,
    broken: u32,
    milliseconds: u32,
}

const AFTER_A_CURE: PassingSample = PassingSample {
    tests: 40,
    broken: 4,
    milliseconds: 400,
};
const AFTER_A_DIFFERENCE: PassingSample = PassingSample {
    tests: 5,
    broken: 2,
    milliseconds: 60,
};
/// Most mutants only wreck the code, which the first passing test confirms.
const AFTER_A_NEW_PANIC: PassingSample = PassingSample {
    tests: 1,
    broken: 1,
    milliseconds: 60,
};

pub(super) struct Experimenter<'a> {
    run: &'a Run,
    reach: &'a Reach<'a>,
    pub failing_tests: Vec<FailingTest<'a>>,
    /// How many experiments run at once. One where a test's copies disturb each other, as they do
    /// when they share a file or a port.
    pub workers: usize,
    /// Whether a failing test was left out because it needs more than its confinement allows.
    pub has_refused: bool,
    /// For each of the run's tests, whether it passes in the copy with no mutant in force.
    is_sound: Vec<OnceLock<bool>>,
}

/// A failing test that fails in the copy too.
pub(super) struct FailingTest<'a> {
    pub index: u32,
    test: &'a Test,
    control: Control,
    limit: Duration,
    /// The mutants that it reaches.
    reached: BTreeSet<usize>,
    visits: StepVisits<'a>,
}

impl FailingTest<'_> {
    /// The start and the end of those visits to `block`. None if they are all, or can't be told.
    fn window(&self, block: Option<BlockId>, visits: Visits) -> Option<(u64, u64)> {
        let block = block.filter(|_| !self.test.has_hung())?;
        let step = self.visits.in_failing_step(block);
        let window = match visits {
            Visits::All => return None,
            Visits::InFailingStep => step,
            Visits::Last => step.end.saturating_sub(1).max(step.start)..step.end,
        };
        let is_usable = (1..=MOST_COUNTED_VISITS).contains(&window.end);
        (is_usable && window != self.visits.all(block)).then_some((window.start, window.end))
    }
}

impl<'a> Experimenter<'a> {
    /// Observes each of `failing` with no mutant in force, and leaves out those that then pass.
    pub fn new(
        run: &'a Run,
        reach: &'a Reach<'a>,
        runner: &MutantRunner<'_>,
        failing: &[u32],
    ) -> Result<Self> {
        let mut experimenter = Self {
            run,
            reach,
            failing_tests: Vec::new(),
            workers: runner.starter().workers(),
            has_refused: false,
            is_sound: vec![OnceLock::new(); run.tests.len()],
        };
        for &index in failing {
            let test = &run.tests[index as usize];
            let has_hung = test.has_hung();
            let limit = if has_hung {
                LONGEST_CONTROL
            } else {
                time_limit(test)
            };
            let census = runner.observe(test, SwitchSetting::Census, limit)?;
            let alone = runner.observe(test, SwitchSetting::UNCHANGED, limit)?;
            if census.verdict == MutantOutcome::Passed || alone.verdict == MutantOutcome::Passed {
                continue;
            }
            if alone.verdict.is_refusal_unlike(test) {
                experimenter.has_refused = true;
                continue;
            }
            let ids = census.log.as_chunks().0.iter();
            let is_message_steady = census.verdict.ends_like(&alone.verdict);
            let is_gap_steady = census.verdict == alone.verdict;
            if is_message_steady && !has_hung && experimenter.workers > 1 {
                let observe = |_, _| runner.observe(test, SwitchSetting::UNCHANGED, limit);
                let beside = in_parallel(experimenter.workers, 0..experimenter.workers, observe)?;
                if beside
                    .iter()
                    .any(|beside| !beside.verdict.ends_like(&alone.verdict))
                {
                    experimenter.workers = 1;
                }
            }
            experimenter.failing_tests.push(FailingTest {
                index,
                test,
                limit: if has_hung {
                    LONGEST_CONTROL / 5
                } else {
                    limit.min(Duration::from_millis(500) + 5 * alone.elapsed)
                },
                control: Control {
                    verdict: alone.verdict,
                    progress: alone.log.len() as u64,
                    is_message_steady,
                    is_gap_steady,
                },
                visits: StepVisits::new(run, test),
                reached: ids.map(|id| u16::from_le_bytes(*id).into()).collect(),
            });
        }
        Ok(experimenter)
    }

    pub fn is_reached(&self, id: usize) -> bool {
        self.failing_tests
            .iter()
            .any(|failing_test| failing_test.reached.contains(&id))
    }

    /// Tries one mutant of a build with switches: on every visit, and then on ever fewer for as long
    /// as it makes a difference and cures nothing.
    pub fn switch(
        &self,
        runner: &MutantRunner<'_>,
        id: usize,
        mutant: &Mutant,
    ) -> Result<Vec<Experiment>> {
        let program = &self.run.program;
        let mut experiments = Vec::new();
        for visits in self.visits_to_try(mutant) {
            let experiment = Experiment {
                block: mutant.block,
                branches: (mutant.branches.as_ref())
                    .map(|range| mutant::span(program, mutant.host.file, range)),
                visits,
                ..Experiment::untried(mutant.kind, mutant::edits(program, &mutant.splices))
            };
            let experiment = self.carry_out(runner, &[id], experiment)?;
            let is_settled =
                experiment.cures_any() || experiment.effects.iter().all(|effect| effect.is_none());
            experiments.push(experiment);
            if is_settled {
                break;
            }
        }
        Ok(experiments)
    }

    fn visits_to_try(&self, mutant: &Mutant) -> Vec<Visits> {
        let windows = |visits: &mut Visits| {
            let tests = self.failing_tests.iter();
            Vec::from_iter(tests.map(|test| test.window(mutant.block, *visits)))
        };
        let mut choices = vec![Visits::All, Visits::InFailingStep];
        // These are what a missing check would do, for the one input that it is meant to catch.
        if let ChangeKind::Negate | ChangeKind::Skip | ChangeKind::Leave = mutant.kind {
            choices.push(Visits::Last);
        }
        choices.dedup_by_key(windows);
        // To leave on every visit only wrecks the code.
        if mutant.kind == ChangeKind::Leave && choices.len() > 1 {
            choices.remove(0);
        }
        choices
    }

    /// Fills in the results of a change that is in force through the switches `ids`, or else compiled in.
    pub fn carry_out(
        &self,
        runner: &MutantRunner<'_>,
        ids: &[usize],
        mut experiment: Experiment,
    ) -> Result<Experiment> {
        for failing_test in &self.failing_tests {
            let only = failing_test.window(experiment.block, experiment.visits);
            let (effect, gap) = self.effect(runner, failing_test, ids, only)?;
            experiment.effects.push(effect);
            experiment.gaps.push(gap);
        }
        if let Some(sample_size) = sample_size(&experiment) {
            self.try_passing_tests(runner, ids, sample_size, &mut experiment)?;
        }
        Ok(experiment)
    }

    fn effect(
        &self,
        runner: &MutantRunner<'_>,
        failing_test: &FailingTest<'_>,
        ids: &[usize],
        only: Option<(u64, u64)>,
    ) -> Result<(Effect, GapChange)> {
        if !ids.is_empty() && !ids.iter().any(|id| failing_test.reached.contains(id)) {
            return Ok((Effect::NotReached, GapChange::default()));
        }
        let FailingTest {
            test,
            control,
            limit,
            ..
        } = failing_test;
        let most = most_visits(test);
        let seen = runner.observe(test, SwitchSetting::Mutants { ids, most, only }, *limit)?;
        let progress = seen.log.len() as u64;
        Ok((
            control.effect(&seen.verdict, progress, &self.run.program),
            control.gap_change(&seen.verdict),
        ))
    }

    fn try_passing_tests(
        &self,
        runner: &MutantRunner<'_>,
        ids: &[usize],
        sample_size: PassingSample,
        experiment: &mut Experiment,
    ) -> Result<()> {
        let mut milliseconds = 0;
        let reaching = self.reach.sample(&experiment.edits);
        for index in reaching
            .into_iter()
            .filter(|&index| runner.has(&self.run.tests[index].suite))
        {
            if experiment.passing_ran as usize == sample_size.tests
                || experiment.passing_broken == sample_size.broken
            {
                break;
            }
            let test = &self.run.tests[index];
            // Every process takes a moment, so only slower tests count towards the allowance.
            let cost = if test.milliseconds < 50 {
                0
            } else {
                test.milliseconds
            };
            if cost.saturating_add(milliseconds) > sample_size.milliseconds {
                continue;
            }
            milliseconds += cost;
            let passes = |setting| {
                anyhow::Ok(
                    runner.observe(test, setting, time_limit(test))?.verdict
                        == MutantOutcome::Passed,
                )
            };
            let most = most_visits(test);
            if passes(SwitchSetting::Mutants {
                ids,
                most,
                only: None,
            })? {
                experiment.passing_ran += 1;
                continue;
            }
            // With the mutant compiled in there is nothing to compare with.
            if !ids.is_empty() && self.is_sound[index].get().is_none() {
                _ = self.is_sound[index].set(passes(SwitchSetting::UNCHANGED)?);
            }
            if self.is_sound[index].get() != Some(&false) {
                experiment.passing_ran += 1;
                experiment.passing_broken += 1;
            }
        }
        Ok(())
    }

    /// Does `work` on each job, in order as far as threads allow. An error loses no other result.
    pub fn each<Job: Sync, Done: Send>(
        &self,
        jobs: &[Job],
        work: impl Fn(&Job) -> Result<Done> + Sync,
    ) -> (Vec<Done>, Result<()>) {
        let results = in_parallel(self.workers, jobs.iter(), |_, job| Ok(work(job)));
        let mut ending = Ok(());
        let done = (results.into_iter().flatten())
            .filter_map(|result| result.map_err(|error| ending = Err(error)).ok());
        (done.collect(), ending)
    }
}

fn sample_size(experiment: &Experiment) -> Option<PassingSample> {
    let sites = || {
        experiment.effects.iter().filter_map(|effect| match effect {
            Effect::Changed { site, .. } => Some(*site),
            _ => None,
        })
    };
    if experiment.visits != Visits::All {
        // A passing test has no failing step.
        None
    } else if experiment.cures_any() {
        Some(AFTER_A_CURE)
    } else if sites().any(|site| site != FailureSite::ElsewhereInCode) {
        Some(AFTER_A_DIFFERENCE)
    } else {
        sites().next().map(|_| AFTER_A_NEW_PANIC)
    }
}

/// Far more than the test ran any block.
fn most_visits(test: &Test) -> u32 {
    let busiest = test.hits.iter().map(|(_, count)| count).max().unwrap_or(0);
    (busiest.saturating_mul(20).saturating_add(20_000))
        .try_into()
        .unwrap_or(u32::MAX)
}
