//! Tests the suspects by experiment: makes small changes to them, called mutants, and runs the
//! tests again.
//!
//! Hundreds of mutants go into one build, each behind a switch that an environment variable sets,
//! so an experiment costs one process. All of it happens in a copy of the workspace.
//! `docs/probe.md` has the design.

mod builder;
mod experiments;
mod gap;
mod inputs;
mod leads;
mod mirror;
mod mutant;
mod mutate;
mod order;
mod reach;
mod runner;
#[allow(dead_code, reason = "its functions are called by the code under test")]
mod runtime;
mod sandbox;
mod search;
mod switches;
mod symptom;
#[cfg(test)]
mod tests;
mod undo;
mod values;
mod visits;

pub use sandbox::SandboxRequirement;
pub use values::{Place, values};

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::analysis::{Analysis, RankingInput, Technique};
use crate::cargo::{Selection, Workspace};
use crate::git::{History, InputChange, Version};
use crate::memory::Memory;
use crate::process::{Orphans, Stop};
use crate::runner::{Observer, lock};
use crate::spectrum::{BlockId, ChangeKind, Probe, Program, Run, SuiteKind, Test};
use builder::MutantBuilder;

/// How many failing tests meet each mutant, unless there are more likely causes than that.
const FAILING_TESTS: usize = 3;
const LONGEST_FIRST_BUILD: Duration = Duration::from_hours(1);
/// The parser and the walk over its tree recurse once for each term of a long chain.
const STACK_BYTES: usize = 256 << 20;

/// What a probe builds.
#[derive(Clone, Copy)]
pub struct ProbeTarget<'a> {
    pub workspace: &'a Workspace,
    pub selection: &'a Selection,
    pub sandbox_requirement: SandboxRequirement,
}

/// Whatever goes wrong ends the probe with a warning, and with what it had found until then.
pub fn probe(
    target: ProbeTarget<'_>,
    suspicions: &Suspicions<'_>,
    time: Duration,
    observer: &dyn Observer,
) -> Probe {
    let run = suspicions.run;
    let mut probe = Probe::default();
    let attempt = with_builder(target, &run.program, time, observer, |builder, budget| {
        let failing = Vec::from_iter(
            suspicions
                .failing
                .iter()
                .map(|&test| &run.tests[test as usize]),
        );
        let undo_inputs = |builder: &mut _, probe: &mut _| {
            inputs::undo(&suspicions.inputs, &failing, builder, observer, probe)
        };
        if !suspicions.is_explained_by_code && undo_inputs(builder, &mut probe)? {
            return Ok(());
        }
        search::run_experiments(run, suspicions, builder, budget, observer, &mut probe)?;
        let is_undone = (probe.lead.as_ref()).is_some_and(|lead| lead.kind == ChangeKind::Undo);
        if suspicions.is_explained_by_code && !is_undone {
            undo_inputs(builder, &mut probe)?;
        }
        Ok(())
    });
    let warning = match attempt {
        Ok(()) if probe.warnings.is_empty() => return probe,
        Err(error) if !error.is::<Exhausted>() => format!("could not probe: {error:#}"),
        _ if observer.stop().is_requested() => {
            "the probe was stopped before it had finished".to_owned()
        }
        Ok(()) => {
            "to try the rest, raise `--probe-budget`, of which mutants get a third".to_owned()
        }
        Err(_) => format!(
            "the probe needs more than its {} seconds; raise `--probe-budget`",
            time.as_secs_f64()
        ),
    };
    probe.warnings.push(warning);
    probe
}

/// Calls `work` with a copy of the workspace to build, while no other run uses the target directory.
fn with_builder<T: Send>(
    target: ProbeTarget<'_>,
    program: &Program,
    time: Duration,
    observer: &dyn Observer,
    work: impl FnOnce(&mut MutantBuilder<'_>, &Budget<'_>) -> Result<T> + Send,
) -> Result<T> {
    let _lock = lock(target.workspace, observer)?;
    let _orphans = Orphans::adopt();
    observer.catch_interrupts();
    observer.stage("Probing", 0);
    let budget = Budget {
        started: OnceLock::new(),
        time,
        stop: observer.stop(),
    };
    let threads = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES);
    threads.build()?.install(|| {
        let mut builder = MutantBuilder::open(target, program, &budget)?;
        work(&mut builder, &budget)
    })
}

/// What is known before any experiment.
pub struct Suspicions<'a> {
    run: &'a Run,
    /// Best first, each with its share of the suspicion.
    blocks: Vec<(BlockId, f64)>,
    /// The failing tests to try, as indices into the run's tests.
    failing: Vec<u32>,
    /// All the failing tests of each likely cause, likewise.
    causes: Vec<Vec<u32>>,
    /// The change whose hunks are undone.
    history: History,
    inputs: Vec<InputChange>,
    /// If not, the inputs are undone first.
    is_explained_by_code: bool,
}

impl<'a> Suspicions<'a> {
    /// The likely causes take turns, both with their failing tests and with their suspects.
    pub fn new(analysis: &'a Analysis<'_>, technique: &Technique, memory: &Memory) -> Result<Self> {
        let run = analysis.run();
        let causes = analysis.causes()?;
        let clues = &causes.first().context("no test failed")?.clues;
        // A run holds no earlier text. The memory does, unless the run is from elsewhere.
        let whole = |history| match analysis.change_behind(history) {
            Some(change) => Some(memory.change_since(change.since_run, &run.program))
                .filter(|whole| whole.outline(change.since_run, &run.program) == *change)
                .unwrap_or_else(|| analysis.history.clone()),
            None => History::clone(history),
        };
        let history = whole(clues.widest());
        let mut inputs = whole(clues.narrowest).inputs;
        inputs.retain(|own| own.former != Version::Unknown && clues.inputs.contains(&&own.input));
        let is_explained_by_code = clues.is_explained_by_code;
        let indices = |cause: &RankingInput<'_>| {
            let tests = cause.spectrum.failing.iter();
            Vec::from_iter(tests.filter_map(|test| run.index_of(test)))
        };
        let tests_by_cause = causes.iter().map(indices).collect();
        let cause = |cause: RankingInput<'a>| {
            let entries = cause.rank(technique);
            let blocks = Vec::from_iter(entries.iter().map(|entry| (entry.block, entry.share)));
            (quickest_of_one_suite(cause.spectrum.failing), blocks)
        };
        let (tests, rankings): (Vec<_>, Vec<_>) = causes.into_iter().map(cause).unzip();
        let chosen = in_turns(&tests).take(FAILING_TESTS.max(tests.len()));
        let mut seen = rustc_hash::FxHashSet::default();
        Ok(Self {
            run: analysis.measured,
            blocks: in_turns(&rankings)
                .filter(|&(block, _)| {
                    run.program.declaration(block).is_none() && seen.insert(block)
                })
                .collect(),
            failing: chosen.filter_map(|test| run.index_of(test)).collect(),
            causes: tests_by_cause,
            history,
            inputs,
            is_explained_by_code,
        })
    }
}

/// A doctest has to be compiled by itself, and each suite is one more to build.
fn quickest_of_one_suite(mut tests: Vec<&Test>) -> Vec<&Test> {
    tests.sort_by_key(|test| (test.suite.kind == SuiteKind::Doc, test.milliseconds / 100));
    if let Some(&first) = tests.first() {
        tests.retain(|test| test.suite == first.suite);
    }
    tests
}

fn in_turns<T: Copy>(lists: &[Vec<T>]) -> impl Iterator<Item = T> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    (0..longest).flat_map(move |turn| lists.iter().filter_map(move |list| list.get(turn).copied()))
}

struct Budget<'a> {
    /// When the first build was done. On a large project that alone would take the whole time.
    started: OnceLock<Instant>,
    time: Duration,
    stop: &'a Stop,
}

impl Budget<'_> {
    fn start(&self) {
        self.started.get_or_init(Instant::now);
    }

    /// Fails with [`Exhausted`] once there is none.
    fn left(&self) -> Result<Duration> {
        let left = match self.started.get() {
            Some(started) => self.time.saturating_sub(started.elapsed()),
            None => LONGEST_FIRST_BUILD,
        };
        ensure!(!left.is_zero() && !self.stop.is_requested(), Exhausted);
        Ok(left)
    }
}

/// The budget is spent, or the user has stopped us.
#[derive(Debug)]
struct Exhausted;

impl fmt::Display for Exhausted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("no time is left")
    }
}

impl std::error::Error for Exhausted {}
