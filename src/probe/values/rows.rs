//! Sums up what a failing test and some passing ones saw at a place. No I/O.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Place;
use super::choice::Plan;
use super::log::{Sighting, ValueLog};
use crate::probe::runtime::values::VISITS_IN_A_ROW;
use crate::source::Lines;
use crate::spectrum::{Program, ValueRole, ValueRow};
use crate::text::{on_one_line, shortened};

const MOST_PASSING_VALUES: usize = 8;
const MOST_CODE_CHARACTERS: usize = 80;

/// `own` are the place's watches, in the order in which they are evaluated.
pub(super) fn rows(
    program: &Program,
    plan: &Plan,
    place: &Place,
    own: &[usize],
    (failing, has_hung): (&ValueLog, bool),
    passing: &[ValueLog],
) -> Vec<ValueRow> {
    let text = &program.file_of(place.block).text;
    let source = Lines::new(text);
    let line_of = |watch: usize| source.position(plan.watches[watch].1.subject.start).line;
    let is_on_the_lines = |&&watch: &&usize| place.lines.contains(&line_of(watch));
    // A loop may go on without coming to the place again. What led there is from before that.
    let last_seen = own
        .iter()
        .filter(is_on_the_lines)
        .filter_map(|&watch| failing.at(watch).last());
    let last_there = last_seen.map(|last| last.time).max().unwrap_or(usize::MAX);

    let (mut rows, mut shown, mut latest_time) = (Vec::new(), FxHashMap::default(), 0);
    for &index in own {
        let watch = &plan.watches[index].1;
        let sightings = last_in_a_row(failing.at(index), last_there);
        let Some(last) = sightings.last().filter(|last| last.value != "()") else {
            continue;
        };
        // A sample from long before would pass for what led to the place.
        if !last.is_followed && !has_hung && !is_on_the_lines(&&index) {
            continue;
        }
        let code = &text[watch.subject.clone()];
        let is_earlier = last.time < latest_time;
        latest_time = latest_time.max(last.time);
        // A variable is shown again only where its value has changed.
        let is_repeat = !is_earlier && shown.insert(code, &last.value) == Some(&last.value);
        if is_repeat && watch.role != ValueRole::Assigned {
            continue;
        }
        let usual = commonest_first(passing.iter().flat_map(|log| log.at(index)));
        rows.push(ValueRow {
            role: watch.role,
            line: line_of(index),
            code: shortened(&on_one_line(code.lines()), MOST_CODE_CHARACTERS),
            visits: last.visit,
            is_last_known: last.is_followed,
            is_earlier,
            last: Vec::from_iter(sightings.iter().map(|one| one.value.clone())),
            passing: Vec::from_iter(
                usual
                    .iter()
                    .take(MOST_PASSING_VALUES)
                    .map(|&value| value.to_owned()),
            ),
            passing_kinds: usual.len() as u32,
            passing_range: range(&usual),
            is_unusual: !usual.is_empty() && !usual.contains(&&*last.value),
        });
    }
    rows
}

/// The last few visits that follow each other, up to `time`.
fn last_in_a_row(sightings: &[Sighting], time: usize) -> &[Sighting] {
    let end = sightings
        .iter()
        .rposition(|one| one.time <= time)
        .map_or(0, |last| last + 1);
    let mut rows = sightings[..end].chunk_by(|a, b| a.visit + 1 == b.visit);
    let row = rows.next_back().unwrap_or_default();
    &row[row.len().saturating_sub(VISITS_IN_A_ROW as usize)..]
}

/// Each different value once.
fn commonest_first<'a>(sightings: impl Iterator<Item = &'a Sighting>) -> Vec<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    sightings.for_each(|one| *counts.entry(&one.value).or_default() += 1);
    let mut values = Vec::from_iter(counts.keys().copied());
    values.sort_by_key(|value| Reverse(counts[value]));
    values
}

/// The least and the greatest, or nothing unless all are numbers.
fn range(values: &[&str]) -> Vec<String> {
    let numbers = values
        .iter()
        .map(|&value| Some((value.parse::<f64>().ok()?, value)));
    let mut numbers = numbers.collect::<Option<Vec<_>>>().unwrap_or_default();
    numbers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ends = numbers.first().into_iter().chain(numbers.last());
    Vec::from_iter(ends.map(|&(_, value)| value.to_owned()))
}
