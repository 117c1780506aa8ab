//! Which of the known changes bear on some failures.
//!
//! The narrowest change that they reach is the strongest clue: what has changed since they last
//! passed, and then uncommitted work and the branch's commits.

use std::collections::BTreeSet;

use crate::features::edit::is_in_changed_code;
use crate::git::History;
use crate::spectrum::{BlockId, ChangedInput, Event, InputKind, Program, Span, Spectrum, Test};

/// Files that cargo reads, though nothing names them.
const READ_BY_CARGO: [&str; 4] = [
    "build.rs",
    "config.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
];
const MOST_INPUTS: usize = 5;

pub struct Clues<'a> {
    /// What the first model takes for the change under test.
    pub history: &'a History,
    /// A wider change that the failures reach too, and which counts as much.
    pub(super) wider: Option<&'a History>,
    /// Whether `history` is what has changed since the last pass.
    pub(super) is_since_pass: bool,
    /// The narrowest change that is known at all.
    pub narrowest: &'a History,
    /// Whether the failing tests ran any code of the narrowest change, or any uncommitted code if
    /// only the cargo flags differ from their last pass.
    pub is_explained_by_code: bool,
    /// The suspects among the inputs of the narrowest change, likeliest first.
    pub inputs: Vec<&'a ChangedInput>,
}

impl<'a> Clues<'a> {
    /// The change that most likely holds the fault.
    pub fn widest(&self) -> &'a History {
        self.wider.unwrap_or(self.history)
    }

    /// `edits` are the run's changes.
    pub(super) fn find(
        program: &Program,
        spectrum: &Spectrum<'_>,
        candidates: &[BlockId],
        git: &'a History,
        edits: &'a [History],
    ) -> Self {
        let passes = spectrum
            .failing
            .iter()
            .flat_map(|test| &test.past.last_pass);
        let passes = BTreeSet::from_iter(passes.map(|pass| pass.change as usize));
        let is_reached = |history: &&History| {
            (candidates.iter()).any(|&block| is_in_changed_code(program, history, block))
        };
        let edit = passes
            .iter()
            .rev()
            .map(|&index| &edits[index])
            .find(is_reached);
        let mut reached = git.with_branch().filter(is_reached);
        let history = edit.or_else(|| reached.next()).unwrap_or(git);

        let has_changes =
            |history: &&History| !history.hunks.is_empty() || !history.inputs.is_empty();
        let narrowest = match passes.last() {
            Some(&index) => &edits[index],
            None => git.with_branch().find(has_changes).unwrap_or(git),
        };
        let is_executed = |change: &History| {
            spectrum
                .suspects()
                .any(|block| is_in_changed_code(program, change, block))
        };
        let is_narrowest_executed = is_executed(narrowest);
        let mut inputs = Vec::from_iter(narrowest.inputs.iter().map(|change| &change.input));
        // Beside changed code, only what has changed since the last pass is worth a mention.
        if is_narrowest_executed && passes.is_empty() {
            inputs.clear();
        }
        let inputs = likeliest(inputs, program, &spectrum.failing, is_narrowest_executed);
        // A pass under other flags does not validate uncommitted code: `--release` or a disabled
        // feature may have compiled the fault out.
        let has_only_flag_changes =
            !inputs.is_empty() && inputs.iter().all(|input| input.kind == InputKind::Flags);
        let is_explained_by_code =
            is_narrowest_executed || has_only_flag_changes && is_executed(git);
        Self {
            history,
            wider: reached
                .next()
                .filter(|wider| edit.is_none() && wider.hunks != history.hunks),
            is_since_pass: edit.is_some(),
            narrowest,
            is_explained_by_code,
            inputs,
        }
    }
}

/// Those of `suspects` that were edited since the failures last passed, if each failure ran one.
/// Other code that only some of them ran is then a symptom, and no cause of its own.
pub(super) fn edited_causes(
    program: &Program,
    failing: &[&Test],
    suspects: &[BlockId],
    edits: &[History],
) -> Option<Vec<BlockId>> {
    let changes = failing
        .iter()
        .map(|test| Some(test.past.last_pass.as_ref()?.change));
    let edit = &edits[changes.min()?? as usize];
    let edited = Vec::from_iter(suspects.iter().copied().filter(|&block| {
        let Span { start, end } = program.block(block).extent();
        edit.touches(&program.file_of(block).path, start.line, end.line)
    }));
    let ran_one = |test: &&Test| {
        test.hits
            .blocks()
            .any(|block| edited.binary_search(&block).is_ok())
    };
    failing.iter().all(ran_one).then_some(edited)
}

/// In order of how plainly an input is tied to the failures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    /// A failing test opened the file, or printed its name.
    Used,
    ShapesTheBuild,
    NamedInSources,
    None,
}

fn likeliest<'a>(
    inputs: Vec<&'a ChangedInput>,
    program: &Program,
    failing: &[&Test],
    is_explained_by_code: bool,
) -> Vec<&'a ChangedInput> {
    // Keeps the search for names short after a change to thousands of files.
    const MOST_COMPARED: usize = 200;
    let traces = failing.iter().flat_map(|test| &test.trace);
    let opened = traces
        .flat_map(|trace| &trace.moments)
        .filter_map(|moment| match &moment.event {
            Event::Opened(path) => Some(path),
            _ => None,
        });
    let outputs = failing
        .iter()
        .flat_map(|test| &test.failure)
        .map(|failure| &failure.output);
    let seen = Vec::from_iter(opened.chain(outputs));
    let tie = |(place, input): (usize, &'a ChangedInput)| {
        let name = input.path.rsplit('/').next().unwrap_or_default();
        let tie = if input.kind != InputKind::Data || READ_BY_CARGO.contains(&name) {
            Tie::ShapesTheBuild
        } else if place >= MOST_COMPARED {
            Tie::None
        } else if seen.iter().any(|text| text.contains(name)) {
            Tie::Used
        } else if program.files.iter().any(|file| file.text.contains(name)) {
            Tie::NamedInSources
        } else {
            Tie::None
        };
        (tie, input)
    };
    let mut tied = Vec::from_iter(inputs.into_iter().enumerate().map(tie));
    tied.sort_by_key(|(tie, input)| (*tie, input.kind));
    let loosest = match tied.first() {
        _ if is_explained_by_code => Tie::ShapesTheBuild,
        Some((Tie::None, _)) => Tie::None,
        _ => Tie::NamedInSources,
    };
    let kept = tied.into_iter().take_while(|(tie, _)| *tie <= loosest);
    kept.map(|(_, input)| input).take(MOST_INPUTS).collect()
}
