//! Cuts a trace into steps: at the checks that held, or else where a loop starts its next case.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::checks::Site;
use crate::spectrum::{Event, Moment, Trace};

/// Fewer repeats than this are no sign of a list of cases.
pub(super) const LEAST_CASES: usize = 3;

pub(super) struct Steps {
    /// Each holds indices of moments, in order. There is at least one.
    pub steps: Vec<Step>,
    /// Whether each step but the last ended with a check that let the test go on.
    pub are_checked: bool,
    /// Whether code has run since the last such check. If so, that is what failed.
    pub is_last_unchecked: bool,
}

#[derive(Default)]
pub(super) struct Step {
    /// The moments whose hits it ran.
    pub stretches: Vec<usize>,
    /// Those whose events belong to it. A moment's hits come before its event, so these differ at its edges.
    pub events: Vec<usize>,
}

/// `moments` end where the test failed.
pub(super) fn cut(moments: &[Moment], sites: &[Site]) -> Steps {
    let mut starts = after_checks(moments, sites);
    add_unseen_checks(&mut starts, moments);
    let mut steps = Steps {
        steps: divide(moments, &starts),
        are_checked: true,
        is_last_unchecked: starts
            .last()
            .is_some_and(|&last| has_run_code(&moments[last + 1..])),
    };
    if steps.steps.len() < LEAST_CASES
        && let Some(cases) = by_program(moments).or_else(|| by_iteration(moments))
    {
        steps = Steps {
            steps: cases,
            are_checked: false,
            is_last_unchecked: false,
        };
    }
    steps
}

/// Each index of a moment at which the test's own process reached a site, with that site.
fn visits(moments: &[Moment]) -> impl Iterator<Item = (usize, u32)> {
    (moments.iter().enumerate()).filter_map(|(index, moment)| match moment.event {
        Event::Reached(site) if moment.process == Trace::TEST_PROCESS => Some((index, site)),
        _ => None,
    })
}

/// The visits after which other code than the test's ran, before the next one.
fn calls(moments: &[Moment]) -> impl Iterator<Item = (usize, u32)> {
    let ends = visits(moments).skip(1).map(|(index, _)| index + 1);
    (visits(moments).zip(ends.chain([moments.len()])))
        .filter(|&((index, _), end)| has_run_code(&moments[index + 1..end]))
        .map(|(visit, _)| visit)
}

fn has_run_code(moments: &[Moment]) -> bool {
    moments.iter().any(|moment| !moment.hits.is_empty())
}

/// A function of test code that is under way.
struct Call {
    function: usize,
    /// The check that it is in, and the site at which it came to that.
    check: Option<(u32, u32)>,
}

/// The moments at which the test had just got past a check.
fn after_checks(moments: &[Moment], sites: &[Site]) -> Vec<usize> {
    let (mut starts, mut stack) = (Vec::new(), Vec::<Call>::new());
    for (index, number) in visits(moments) {
        let Site {
            function, check, ..
        } = sites[number as usize];
        let depth = stack.iter().position(|call| call.function == function);
        let depth = depth.unwrap_or_else(|| {
            stack.push(Call {
                function,
                check: None,
            });
            stack.len() - 1
        });
        let mut has_passed = stack.drain(depth + 1..).any(|call| call.check.is_some());
        let current = &mut stack[depth].check;
        if !current.is_some_and(|(line, entry)| Some(line) == check && entry != number) {
            has_passed |= current.is_some();
            *current = check.map(|line| (line, number));
        }
        starts.extend(has_passed.then_some(index));
    }
    starts
}

/// The tracer soon stops watching the lines of a loop that call nothing, and a check is often such
/// a line. So a call that has been the first of several steps, and never anything else, starts a
/// step whenever it comes again.
fn add_unseen_checks(starts: &mut Vec<usize>, moments: &[Moment]) {
    let (mut openings, mut others) = (FxHashMap::<u32, usize>::default(), FxHashSet::default());
    let mut previous = None;
    let mut more = Vec::new();
    for (index, site) in calls(moments) {
        let step = starts.partition_point(|&start| start <= index);
        if previous.replace(step) != Some(step) {
            *openings.entry(site).or_default() += 1;
        } else if openings
            .get(&site)
            .is_some_and(|&count| count >= LEAST_CASES)
            && !others.contains(&site)
        {
            more.push(index);
        } else if step > 0 {
            others.insert(site);
        }
    }
    starts.extend(more);
    starts.sort_unstable();
}

/// A step starts at each of `starts`, unless it would run nothing: then the one before goes on.
fn divide(moments: &[Moment], starts: &[usize]) -> Vec<Step> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let ends = starts.iter().copied().chain([moments.len()]);
    for (start, end) in [0].into_iter().chain(starts.iter().copied()).zip(ends) {
        let has_run = |events: &Range<usize>| has_run_code(&moments[stretches(events, moments)]);
        match ranges.last_mut() {
            Some(last) if !has_run(&(start..end)) || !has_run(last) => last.end = end,
            _ => ranges.push(start..end),
        }
    }
    let step = |events: Range<usize>| Step {
        stretches: stretches(&events, moments).collect(),
        events: events.collect(),
    };
    ranges.into_iter().map(step).collect()
}

fn stretches(events: &Range<usize>, moments: &[Moment]) -> Range<usize> {
    moments.len().min(events.start + 1)..moments.len().min(events.end + 1)
}

/// A step for each program that was started. They may have run side by side.
fn by_program(moments: &[Moment]) -> Option<Vec<Step>> {
    let mut steps = std::collections::BTreeMap::<u32, Step>::new();
    for (index, moment) in moments.iter().enumerate() {
        if moment.process != Trace::TEST_PROCESS {
            let step = steps.entry(moment.process).or_default();
            step.stretches.push(index);
            step.events.push(index);
        }
    }
    (steps.len() >= LEAST_CASES).then(|| steps.into_values().collect())
}

/// A step for each round of the outermost loop that does most of the test's work. Where a harness
/// keeps that loop in its own code, the files that it opens mark the rounds.
fn by_iteration(moments: &[Moment]) -> Option<Vec<Step>> {
    let mut work_before = vec![0];
    for moment in moments {
        work_before.push(work_before[work_before.len() - 1] + moment.hits.as_bytes().len());
    }
    let does_most_work = |rounds: &Vec<usize>| {
        // Where the last round ends is not known, so it is taken to be like the others.
        let count = rounds.len();
        count >= LEAST_CASES
            && 2 * count * (work_before[rounds[count - 1]] - work_before[rounds[0]])
                >= (count - 1) * work_before[moments.len()]
    };
    let mut rounds_by_site = FxHashMap::<u32, Vec<usize>>::default();
    for (index, site) in calls(moments) {
        rounds_by_site.entry(site).or_default().push(index);
    }
    let outermost = rounds_by_site.into_values().filter(does_most_work).min();
    let files = || {
        let opens = |&index: &usize| matches!(moments[index].event, Event::Opened(_));
        Some(Vec::from_iter((0..moments.len()).filter(opens))).filter(does_most_work)
    };
    let steps = divide(moments, &outermost.or_else(files)?);
    (steps.len() >= LEAST_CASES).then_some(steps)
}
