//! The programs that a failing test started: their start-up, and what they ran before wrong output.

use super::context::{BlockFacts, FeatureContext};
use super::failure_facts::FailureFacts;
use super::steps::Course;
use super::{ColumnSet, share};
use crate::failure::Comparison;
use crate::spectrum::{Moment, Trace};

pub(super) fn add(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    failures: &[FailureFacts<'_>],
    courses: &[Course<'_>],
) {
    let start_up = start_up_shares(context);
    columns.add("programs.start-up:down", |block| start_up[block.index]);

    let mut is_before_wrong = vec![false; context.blocks.len()];
    let stretches = (courses.iter()).flat_map(|course| before_wrong_output(course, failures));
    for id in stretches.flat_map(|moment| moment.hits.blocks()) {
        if let Some(block) = context.facts_of(id) {
            is_before_wrong[block.index] = true;
        }
    }
    columns.flag("programs.before-wrong-output:up", |block| {
        is_before_wrong[block.index]
    });
}

/// What the programs ran between the last text that they wrote rightly, and the first wrong one.
fn before_wrong_output<'run>(
    course: &Course<'run>,
    failures: &[FailureFacts<'_>],
) -> Vec<&'run Moment> {
    const SHORTEST_TELLING_LINE: usize = 4;
    let is_wrong = |text: &str| {
        let mut lines = text
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= SHORTEST_TELLING_LINE);
        lines.any(|line| failures.iter().any(|failure| objects_to(failure, line)))
    };
    let mut since_written = Vec::new();
    for &moment in (course.failing.iter()).filter(|moment| moment.process != Trace::TEST_PROCESS) {
        since_written.push(moment);
        match moment.event.written().map(is_wrong) {
            Some(true) => return since_written,
            Some(false) => since_written.clear(),
            None => {}
        }
    }
    Vec::new()
}

/// Whether the line is on just one side of the failed comparison. Without one, whether the test quotes it.
fn objects_to(failure: &FailureFacts<'_>, line: &str) -> bool {
    match &failure.compared {
        Some(Comparison {
            sides: [left, right],
        }) => left.contains(line) != right.contains(line),
        None => (failure.test.failure.iter()).any(|failure| failure.output.contains(line)),
    }
}

/// Of the passing tests that started a program which the failing ones did too, the share that ran each block.
fn start_up_shares(context: &FeatureContext<'_>) -> Vec<f32> {
    let is_entry = |block: &&BlockFacts| {
        let body = &context.bodies[block.body];
        body.blocks.start == block.index && body.name_and_holder().0 == "main"
    };
    let entries = Vec::from_iter(context.suspects().filter(is_entry).map(|block| block.id));
    let mut shares = vec![0.0; context.blocks.len()];
    let passing = context.spectrum.passing.iter();
    let starters =
        Vec::from_iter(passing.filter(|test| entries.iter().any(|&id| test.hits.count(id) > 0)));
    for id in starters.iter().flat_map(|test| test.hits.blocks()) {
        if let Some(block) = context.facts_of(id) {
            shares[block.index] += share(1.0, starters.len() as f32);
        }
    }
    shares
}
