//! Undoing parts of the change under test, in search of the fewest that turn the tests green.
//!
//! Hunks within a function are tried through switches, at no cost in building. Any other set of
//! hunks takes a build of its own.

mod companions;
mod search;

pub(super) use companions::Complaint;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::mutant::{Form, Host, Mutant, Splice, encloses};
use super::mutate::can_hold_switches;
use super::switches::can_switch;
use crate::git::History;
use crate::source::Lines;
use crate::source::syntax::Outline;
use crate::spectrum::{BlockId, ChangeKind, FileId, Position, Program};

const MOST_FUNCTIONS: usize = 16;
/// Of one function, and of all functions together.
const MOST_VARIANTS: usize = 12;
const MOST_VARIANT_BYTES: usize = 200_000;

/// A hunk that may be to blame.
pub(super) struct SuspectHunk {
    undoing: Splice,
    /// The place in the ranking of the best block in the functions that it touches. None for a
    /// constant, a type or the like.
    priority: Option<usize>,
    /// The body of the function around it, if that can hold a switch.
    body: Option<Range<usize>>,
}

/// The hunks outside test code, in order.
#[derive(Default)]
pub(super) struct Hunks {
    all: Vec<Splice>,
    /// All but those in functions that no failing test ran.
    pub suspects: Vec<SuspectHunk>,
}

impl Hunks {
    pub fn new(
        program: &Program,
        history: &History,
        ranking: &[BlockId],
        can_mutate: impl Fn(FileId) -> bool,
    ) -> Self {
        let mut places = BTreeMap::new();
        for (place, &block) in ranking.iter().enumerate() {
            places.entry(program.block(block).function).or_insert(place);
        }
        let mut hunks = Self::default();
        for (id, file) in (0 as FileId..)
            .zip(&program.files)
            .filter(|(id, file)| !history.hunks(&file.path).is_empty() && can_mutate(*id))
        {
            let (lines, outline) = (Lines::new(&file.text), Outline::new(&file.text));
            let functions: Vec<_> = (0..)
                .zip(&program.functions)
                .filter(|(_, function)| function.file == id)
                .collect();
            for hunk in history.hunks(&file.path) {
                let [start, end] = [hunk.lines.start, hunk.lines.end]
                    .map(|line| lines.offset(Position { line, column: 1 }));
                let touched = functions.iter().filter(|(_, function)| {
                    function.span.start.line < hunk.lines.end
                        && hunk.lines.start <= function.span.end.line
                });
                let priority = touched
                    .clone()
                    .filter_map(|(id, _)| places.get(id).copied())
                    .min();
                let is_test_code = || {
                    outline.is_test_code(start) || touched.clone().any(|(_, own)| own.is_test_code)
                };
                if priority.is_none() && is_test_code() {
                    continue;
                }
                let undoing = Splice {
                    file: id,
                    range: start..end,
                    text: hunk.removed.iter().flat_map(|line| [line, "\n"]).collect(),
                };
                hunks.all.push(undoing.clone());
                if priority.is_some() || touched.count() == 0 {
                    let function = outline
                        .item_at(start)
                        .filter(|item| can_hold_switches(item));
                    let body = function.and_then(|item| Some(item.body_start?..item.range.end));
                    hunks.suspects.push(SuspectHunk {
                        undoing,
                        priority,
                        body: body
                            .filter(|body| priority.is_some() && encloses(body, &(start..end))),
                    });
                }
            }
        }
        hunks
    }

    /// The suspects of each function, likeliest first, and then each of the others by itself.
    fn by_function(&self) -> Vec<Vec<Splice>> {
        let mut suspects = Vec::from_iter(&self.suspects);
        suspects.sort_by_key(|hunk| hunk.priority.unwrap_or(usize::MAX));
        let functions = suspects.chunk_by(|a, b| a.priority.is_some() && a.priority == b.priority);
        let undoings =
            |hunks: &[&SuspectHunk]| hunks.iter().map(|hunk| hunk.undoing.clone()).collect();
        functions.map(undoings).collect()
    }
}

/// For each of the likeliest functions: all its hunks undone, each one alone, and each two in a row.
pub(super) fn mutants(program: &Program, suspects: &[SuspectHunk]) -> Vec<Mutant> {
    let together =
        |a: &SuspectHunk, b: &SuspectHunk| (a.undoing.file, &a.body) == (b.undoing.file, &b.body);
    let mut functions: Vec<_> = suspects
        .chunk_by(together)
        .filter_map(|hunks| Some((hunks[0].priority?, hunks[0].body.clone()?, hunks)))
        .collect();
    functions.sort_by_key(|function| function.0);
    let mut mutants = Vec::new();
    let mut room = MOST_VARIANT_BYTES;
    for (priority, body, hunks) in functions.into_iter().take(MOST_FUNCTIONS) {
        let file = hunks[0].undoing.file;
        let parts = [1, 2]
            .into_iter()
            .filter(|&size| size < hunks.len())
            .flat_map(|size| hunks.windows(size));
        let variants = [hunks].into_iter().chain(parts).map(|hunks| Mutant {
            kind: ChangeKind::Undo,
            splices: hunks.iter().map(|hunk| hunk.undoing.clone()).collect(),
            host: Host {
                file,
                range: body.clone(),
                form: Form::Block,
            },
            block: None,
            branches: None,
            priority,
        });
        let sound =
            variants.filter(|mutant| can_switch(mutant, &program.files[file as usize].text));
        for mutant in sound.take(MOST_VARIANTS.min(room / body.len())) {
            room -= body.len();
            mutants.push(mutant);
        }
    }
    mutants
}

/// A part of `set` that is still green, and from which no one member can go. `set` must be green.
///
/// This is delta debugging by complements: leave out halves, then quarters, and so on.
pub(super) fn smallest<T: Clone>(
    mut set: Vec<T>,
    mut is_green: impl FnMut(&[T]) -> Result<bool>,
) -> Result<Vec<T>> {
    let mut size = set.len();
    while size > 1 {
        size = size.div_ceil(2);
        // From the end, where the least suspect are.
        let mut end = set.len();
        while end > 0 {
            let start = end.saturating_sub(size);
            let rest = [&set[..start], &set[end..]].concat();
            if !rest.is_empty() && is_green(&rest)? {
                set = rest;
            }
            end = start;
        }
    }
    Ok(set)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_exactly_the_members_that_are_needed() {
        let all = Vec::from_iter(0..7);
        for mask in 1..1 << all.len() {
            let needed: Vec<_> = all
                .iter()
                .copied()
                .filter(|bit| mask >> bit & 1 == 1)
                .collect();
            let is_green = |set: &[i32]| Ok(needed.iter().all(|member| set.contains(member)));
            assert_eq!(smallest(all.clone(), is_green).unwrap(), needed);
        }
    }
}
