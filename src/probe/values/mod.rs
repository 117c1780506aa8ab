//! Shows the values at a place, as a reader would by adding `dbg!` there and running again.
//!
//! The notes go into the confined copy. A test that then ends in another way is left out, since
//! what it saw may not be what it sees without them. `docs/values.md` has the design.

mod choice;
mod expected;
mod log;
mod noted_code;
mod places;
mod rows;
mod watches;

pub use places::Place;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::builder::MutantBuilder;
use super::reach::Reach;
use super::runner::{MutantRunner, SwitchSetting, time_limit};
use super::symptom::MutantOutcome;
use super::{Budget, ProbeTarget, with_builder};
use crate::runner::{Observer, in_parallel};
use crate::spectrum::{Edit, PlaceValues, Run, Suite, SuiteKind, Test};
use crate::text::counted;
use choice::Plan;
use log::ValueLog;
use noted_code::NotedCode;

/// For each place.
const PASSING_TESTS: usize = 12;
const LONGEST_PASSING_MILLISECONDS: u32 = 2000;
/// Enough for a loop to show what it is stuck on.
const TIME_FOR_A_HANG: Duration = Duration::from_secs(2);
/// Writing values down takes time of its own.
const EXTRA_TIME: Duration = Duration::from_secs(2);
/// After the build. Each test has a limit of its own, so this is seldom reached.
const MOST_TIME: Duration = Duration::from_mins(10);

/// Leaves out a place where nothing can be watched, or no failing test behaves as it did.
/// `run` is that of the analysis which the places come from.
pub fn values(
    target: ProbeTarget<'_>,
    run: &Run,
    places: &[Place],
    observer: &dyn Observer,
) -> Result<Vec<PlaceValues>> {
    let work =
        |builder: &mut MutantBuilder<'_>, _: &Budget<'_>| watch(builder, run, places, observer);
    with_builder(target, &run.program, MOST_TIME, observer, work)
}

fn watch(
    builder: &mut MutantBuilder<'_>,
    run: &Run,
    places: &[Place],
    observer: &dyn Observer,
) -> Result<Vec<PlaceValues>> {
    let program = &run.program;
    let plan = Plan::new(program, places, |file| builder.can_mutate(file));
    ensure!(
        !plan.watches.is_empty(),
        "there is no variable or call to watch there, or it is in a constant or a `const fn`"
    );
    let blocks = Vec::from_iter(places.iter().map(|place| place.block));
    let functions = blocks.iter().map(|&block| program.block(block).function);
    let reach = Reach::new(run, &functions.collect());
    let failing = Vec::from_iter(places.iter().flat_map(|place| &place.failing).copied());
    observer.status("Watching", &counted(plan.watches.len(), "value"));
    let runner = build(builder, run, &plan, &reach.suites(&failing, &blocks))?;

    let passing = places
        .iter()
        .flat_map(|place| passing_tests(run, &runner, &reach, place));
    let passing = BTreeSet::from_iter(passing);
    let log_of = |test: usize| log_of(run, &run.tests[test], &runner, &plan);
    let passing = in_parallel(
        runner.starter().workers(),
        passing.into_iter(),
        |_, test| log_of(test),
    )?;
    let passing = Vec::from_iter(passing.into_iter().flatten());

    let (mut seen, mut failing_logs) = (Vec::new(), BTreeMap::new());
    for (place, own) in places.iter().zip(&plan.by_place) {
        for &test in place.failing.iter().filter(|_| !own.is_empty()) {
            if let Entry::Vacant(untried) = failing_logs.entry(test) {
                untried.insert(log_of(test as usize)?);
            }
            let (log, has_hung) = (
                failing_logs[&test].as_ref(),
                run.tests[test as usize].has_hung(),
            );
            let rows =
                log.map(|log| rows::rows(program, &plan, place, own, (log, has_hung), &passing));
            if let Some(rows) = rows.filter(|rows| !rows.is_empty()) {
                let has_come = |log: &&ValueLog| own.iter().any(|&watch| !log.at(watch).is_empty());
                seen.push(PlaceValues {
                    file: program.function_of(place.block).file,
                    lines: place.lines.clone(),
                    test,
                    passing_tests: passing.iter().filter(has_come).count() as u32,
                    rows,
                });
                break;
            }
        }
    }
    ensure!(
        failing_logs.values().any(Option::is_some),
        "the failing tests end in another way in the confined copy, or when they are watched"
    );
    ensure!(
        !seen.is_empty(),
        "nothing that the failing tests saw there has a `Debug` that can be called"
    );
    Ok(seen)
}

/// Builds as many of the notes as compile.
fn build<'a>(
    builder: &mut MutantBuilder<'a>,
    run: &Run,
    plan: &Plan,
    suites: &BTreeSet<&Suite>,
) -> Result<MutantRunner<'a>> {
    let mut chosen = BTreeSet::from_iter(0..plan.watches.len());
    loop {
        let code = NotedCode::new(&run.program, &plan.watches, &chosen);
        let rejected = match builder.build(&code.overlay, suites)? {
            Ok(runner) => return Ok(runner),
            Err(rejected) => rejected,
        };
        let blamed = code.blame(&plan.watches, &builder.error_spans(&rejected));
        if blamed.is_empty() {
            bail!("the copy of the workspace does not compile: {rejected}");
        }
        chosen = &chosen - &blamed;
    }
}

/// Those that ran the place come first, and then those that only entered its function.
fn passing_tests(
    run: &Run,
    runner: &MutantRunner<'_>,
    reach: &Reach<'_>,
    place: &Place,
) -> Vec<usize> {
    let edit = [Edit {
        file: run.program.function_of(place.block).file,
        span: run.program.block(place.block).spans[0],
        text: String::new(),
    }];
    let mut seen = BTreeSet::new();
    let is_usable = |&index: &usize| {
        let test = &run.tests[index];
        test.suite.kind != SuiteKind::Doc
            && runner.has(&test.suite)
            && test.milliseconds <= LONGEST_PASSING_MILLISECONDS
            && seen.insert(index)
    };
    let tests = reach.sample(&edit).into_iter().chain(reach.all(&edit));
    tests.filter(is_usable).take(PASSING_TESTS).collect()
}

/// Up to the end of its failing step. None if the test does not end as it did in the run.
fn log_of(
    run: &Run,
    test: &Test,
    runner: &MutantRunner<'_>,
    plan: &Plan,
) -> Result<Option<ValueLog>> {
    let limit = if test.has_hung() {
        TIME_FOR_A_HANG
    } else {
        time_limit(test) + EXTRA_TIME
    };
    let expected = expected::last_visits(run, test, plan);
    let visits = Vec::from_iter(expected.iter().map(|last| last.visit));
    let seen = runner.observe(test, SwitchSetting::Values(&visits), limit)?;
    let is_alike = match &seen.verdict {
        MutantOutcome::Passed => test.failure.is_none(),
        MutantOutcome::Runaway => test.has_hung(),
        MutantOutcome::Failed(symptom) => !test.has_hung() && symptom.is_that_of(test),
    };
    Ok(is_alike.then(|| ValueLog::read(&seen.log, &expected)))
}
