//! What undoing has shown about the hunks of a change.
//!
//! These are rules, and no model weighs them. A hunk whose undoing cures a failure goes first. One
//! whose undoing makes no difference is ranked as if it had not been changed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use crate::features::{OwnEffects, result_in_words};
use crate::git::{History, Hunk};
use crate::learn::Judgement;
use crate::spectrum::{BlockId, ChangeKind, Edit, Effect, Experiment, Program, Run, Spectrum};

/// Of the suspicion. The rest is for a sound change that has only uncovered an older fault.
const GUILTY_SHARE: f64 = 0.95;

pub(super) struct Verdicts<'a> {
    guilty: Vec<Undone<'a>>,
    cleared: Vec<Undone<'a>>,
}

/// One hunk that an experiment undid.
struct Undone<'a> {
    path: &'a str,
    lines: Range<u32>,
    /// The candidates that stand for it.
    blocks: BTreeSet<BlockId>,
    /// The experiment and its result, in words.
    reason: String,
}

impl<'a> Verdicts<'a> {
    pub fn new(run: &'a Run, spectrum: &Spectrum<'_>, candidates: &[BlockId]) -> Self {
        let own_effects = OwnEffects::new(run, &spectrum.failing);
        let experiments = run.probe.iter().flat_map(|probe| &probe.experiments);
        let undoings = experiments.filter(|experiment| experiment.kind == ChangeKind::Undo);
        // One that breaks passing tests may only take away the feature that they check.
        let merit = |undoing: &Experiment| {
            let effects = own_effects.of(undoing).into_iter();
            let cured = effects.filter(|&effect| effect == Effect::Passed).count();
            let is_harmless = undoing.passing_broken == 0;
            (cured > 0).then_some((cured, Reverse(undoing.edits.len()), is_harmless))
        };
        let best = undoings.clone().filter_map(merit).max();
        let convicts = |undoing: &&Experiment| best.is_some() && merit(undoing) == best;
        let clears = |undoing: &&Experiment| {
            let effects = own_effects.of(undoing);
            effects.contains(&Effect::Unchanged) && effects.iter().all(|effect| effect.is_none())
        };
        let hunks_of = |undoing: &'a Experiment| {
            let result = result_in_words(undoing, &own_effects, spectrum.failing.len());
            let elsewhere = match undoing.edits.len() {
                1 => "",
                _ => " and elsewhere",
            };
            let reason = format!("undoing your change here{elsewhere} {result}");
            let edits = undoing.edits.iter();
            edits.map(move |edit| Undone::new(&run.program, edit, candidates, reason.clone()))
        };
        let mut clearing = Vec::from_iter(undoings.clone().filter(clears));
        clearing.sort_by_key(|undoing| undoing.edits.len());
        Self {
            guilty: undoings.filter(convicts).flat_map(hunks_of).collect(),
            cleared: clearing.into_iter().flat_map(hunks_of).collect(),
        }
    }

    /// The part of `history` that is still under suspicion.
    pub fn narrowed<'h>(&self, history: &'h History) -> Cow<'h, History> {
        if self.guilty.is_empty() && self.cleared.is_empty() {
            return Cow::Borrowed(history);
        }
        let mut narrowed = history.clone();
        for (path, hunks) in &mut narrowed.hunks {
            hunks.retain(|hunk| match self.guilty.is_empty() {
                true => !self.cleared.iter().any(|own| own.holds(path, hunk)),
                false => self.guilty.iter().any(|own| own.meets(path, hunk)),
            });
        }
        Cow::Owned(narrowed)
    }

    /// Puts the blocks of the guilty hunks before all others, and keeps the order within both.
    pub fn lift(&self, Judgement { scores, shares }: &mut Judgement, candidates: &[BlockId]) {
        let are_guilty = Vec::from_iter(candidates.iter().map(|&block| self.is_guilty(block)));
        let guilty_shares = shares.iter().zip(&are_guilty).filter(|pair| *pair.1);
        let held: f64 = guilty_shares.map(|pair| pair.0).sum();
        let factors = match held > 0.0 && held < GUILTY_SHARE {
            true => [(1.0 - GUILTY_SHARE) / (1.0 - held), GUILTY_SHARE / held],
            false => [1.0; 2],
        };
        let highest = scores.iter().copied().fold(0.0, f64::max);
        let lowest = scores.iter().copied().fold(0.0, f64::min);
        let head_start = 1.0 + highest - lowest;
        for ((score, share), is_guilty) in scores.iter_mut().zip(shares).zip(are_guilty) {
            *score += if is_guilty { head_start } else { 0.0 };
            *share *= factors[usize::from(is_guilty)];
        }
    }

    /// Whether other evidence may still move the block up. Nothing may pass a guilty one.
    pub fn leaves_open(&self, block: BlockId) -> bool {
        self.is_guilty(block) || self.guilty.iter().all(|hunk| hunk.blocks.is_empty())
    }

    fn is_guilty(&self, block: BlockId) -> bool {
        self.guilty.iter().any(|hunk| hunk.blocks.contains(&block))
    }

    pub fn reason(&self, block: BlockId) -> Option<String> {
        let is_here = |hunk: &&Undone<'_>| hunk.blocks.contains(&block);
        let changed_here = self.cleared.iter().filter(|hunk| !hunk.lines.is_empty());
        let hunk = self.guilty.iter().chain(changed_here).find(is_here)?;
        Some(hunk.reason.clone())
    }
}

impl<'a> Undone<'a> {
    fn new(program: &'a Program, edit: &Edit, candidates: &[BlockId], reason: String) -> Self {
        let Edit { file, span, .. } = edit;
        // A file's last line may lack its line end.
        let lines = span.start.line..span.end.line + u32::from(span.end.column > 1);
        let in_file = |&&block: &&BlockId| program.function_of(block).file == *file;
        Self {
            path: &program.files[*file as usize].path,
            blocks: blocks_at(program, &lines, candidates.iter().filter(in_file)),
            lines,
            reason,
        }
    }

    fn holds(&self, path: &str, Hunk { lines, .. }: &Hunk) -> bool {
        self.path == path && self.lines.start <= lines.start && lines.end <= self.lines.end
    }

    fn meets(&self, path: &str, Hunk { lines, .. }: &Hunk) -> bool {
        self.path == path && self.lines.start <= lines.end && lines.start <= self.lines.end
    }
}

/// Those of `blocks` that have code on `lines`. If there are none, as where code was only deleted,
/// the nearest on either side within the function.
fn blocks_at<'a>(
    program: &Program,
    lines: &Range<u32>,
    blocks: impl Iterator<Item = &'a BlockId>,
) -> BTreeSet<BlockId> {
    let pieces = blocks.flat_map(|&id| program.block(id).spans.iter().map(move |&span| (id, span)));
    let mut pieces = Vec::from_iter(pieces);
    let on_lines = pieces
        .iter()
        .filter(|(_, span)| span.start.line < lines.end && lines.start <= span.end.line);
    let on_lines = BTreeSet::from_iter(on_lines.map(|piece| piece.0));
    if !on_lines.is_empty() {
        return on_lines;
    }
    pieces.retain(|&(id, _)| {
        let function = program.function_of(id).span;
        function.start.line < lines.start && lines.start <= function.end.line
    });
    let ends = pieces.iter().map(|(_, span)| span.end.line);
    let starts = pieces.iter().map(|(_, span)| span.start.line);
    let before = ends.filter(|&line| line < lines.start).max();
    let after = starts.filter(|&line| line >= lines.end).min();
    pieces.retain(|(_, span)| Some(span.end.line) == before || Some(span.start.line) == after);
    pieces.into_iter().map(|piece| piece.0).collect()
}
