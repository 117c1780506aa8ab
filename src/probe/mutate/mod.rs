//! Makes mutants of the suspects. No I/O.
//!
//! They are made from syntax alone. Most suit any type that the original could have; the guesses
//! at another function often don't, and the compiler sorts those out.

mod alternatives;
mod lookalikes;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::mutant::{Mutant, encloses};
use super::switches::can_switch;
use crate::source::Lines;
use crate::source::syntax::{Item, Outline, without_macro_syntax};
use crate::spectrum::{BlockId, ChangeKind, FunctionId, Program};
use lookalikes::Lookalikes;

/// How many of the best suspects are changed.
const SUSPECTS: usize = 40;
/// How many of those also get calls of similar functions, which often fail to compile and so cost a
/// build.
const SUSPECTS_WITH_GUESSES: usize = 12;
/// A condition counts as this many places behind the best suspect in its branches.
const GUARD_HANDICAP: usize = 20;
const MOST_MUTANTS: usize = 1200;
/// A function longer than this is generated code, and may be too deep for the parser.
const MOST_FUNCTION_BYTES: usize = 200_000;

/// The mutants of the first of `suspects`, best suspects first.
pub(super) fn mutants(program: &Program, suspects: &[BlockId]) -> Vec<Mutant> {
    let suspects = &suspects[..suspects.len().min(SUSPECTS)];
    let lookalikes = Lookalikes::new(program);
    let functions: BTreeSet<_> = suspects
        .iter()
        .map(|&block| program.block(block).function)
        .collect();
    let mut outlines = FxHashMap::default();
    let mut mutants = Vec::new();
    for id in functions {
        let function = &program.functions[id as usize];
        let text = &program.files[function.file as usize].text;
        let (outline, lines) = (outlines.entry(function.file))
            .or_insert_with(|| (Outline::new(text), Lines::new(text)));
        let blocks = Blocks::of(program, id, lines, suspects);
        let Some(item) = outline.item_at(lines.range(function.span).end.saturating_sub(1)) else {
            continue;
        };
        let Some(syntax) = parse_function(text, item) else {
            continue;
        };
        let found = walk::mutants(
            function.file,
            text,
            item.keyword_start,
            &syntax,
            &lookalikes,
        );
        let placed = found.into_iter().filter_map(|mutant| blocks.place(mutant));
        mutants.extend(placed.filter(|mutant| can_switch(mutant, text)));
    }
    thin_out(program, mutants)
}

/// Whether a function's body can call the runtime, which a `const fn` cannot.
pub(super) fn can_hold_switches(item: &Item) -> bool {
    item.body_start.is_some() && item.range.len() <= MOST_FUNCTION_BYTES && !item.is_const
}

/// The function from its `fn` on.
pub(super) fn parse_function(text: &str, item: &Item) -> Option<syn::ItemFn> {
    let code = can_hold_switches(item).then(|| &text[item.keyword_start..item.range.end])?;
    syn::parse_str(&without_macro_syntax(code)?).ok()
}

/// Keeps a table or a long formula from taking all the time.
fn thin_out(program: &Program, mut mutants: Vec<Mutant>) -> Vec<Mutant> {
    mutants.sort_by_key(|mutant| mutant.priority);
    let mut counts = BTreeMap::new();
    mutants.retain(|mutant| {
        let text = &program.files[mutant.host.file as usize].text;
        let line = text[..mutant.splices[0].range.start]
            .rfind('\n')
            .unwrap_or(0);
        let [a_line, a_block] = match mutant.kind {
            ChangeKind::Call if mutant.priority >= SUSPECTS_WITH_GUESSES => [0, 0],
            ChangeKind::Call => [4, 12],
            ChangeKind::Leave => [4, 4],
            // These come in threes, which must stay whole.
            ChangeKind::Value => [3 * 4, 3 * 20],
            _ => [6, 20],
        };
        [(Some(line), a_line), (None, a_block)]
            .into_iter()
            .all(|(line, most)| {
                let count = counts.entry((mutant.block, mutant.kind, line)).or_insert(0);
                *count += 1;
                *count <= most
            })
    });
    if let Some(first_left_out) = mutants.get(MOST_MUTANTS).map(|mutant| mutant.priority) {
        mutants.retain(|mutant| mutant.priority < first_left_out);
    }
    mutants
}

/// The spans of one function's blocks, in order.
struct Blocks(Vec<Piece>);

struct Piece {
    range: Range<usize>,
    block: BlockId,
    /// Its place among the suspects.
    place: Option<usize>,
}

impl Blocks {
    fn of(
        program: &Program,
        function: FunctionId,
        lines: &Lines<'_>,
        suspects: &[BlockId],
    ) -> Self {
        let blocks = (0..)
            .zip(&program.blocks)
            .filter(|(_, block)| block.function == function);
        let pieces = blocks.flat_map(|(id, block)| {
            block.spans.iter().map(move |&span| Piece {
                range: lines.range(span),
                block: id,
                place: suspects.iter().position(|&suspect| suspect == id),
            })
        });
        let mut pieces: Vec<_> = pieces.collect();
        pieces.sort_by_key(|piece| piece.range.start);
        Self(pieces)
    }

    /// Gives `mutant` the block in which it starts, unless it tests no suspect.
    fn place(&self, mut mutant: Mutant) -> Option<Mutant> {
        let anchor = mutant.splices[0].range.start;
        // Coverage leaves out keywords, brackets and most of a macro call.
        let mut later = self.0.iter().filter(|piece| piece.range.end > anchor);
        let own = (self.0.iter().rfind(|piece| piece.range.contains(&anchor)))
            .or_else(|| {
                later
                    .next()
                    .filter(|piece| piece.range.start < mutant.host.range.end)
            })
            .or_else(|| self.0.iter().rfind(|piece| piece.range.start <= anchor))?;
        let is_guarded = |piece: &&Piece| {
            (mutant.branches.as_ref()).is_some_and(|branches| encloses(branches, &piece.range))
        };
        let guarded = self
            .0
            .iter()
            .filter(is_guarded)
            .filter_map(|piece| Some(piece.place? + GUARD_HANDICAP));
        mutant.priority = guarded
            .chain(own.place)
            .min()
            .filter(|&place| place < SUSPECTS)?;
        mutant.block = Some(own.block);
        Some(mutant)
    }
}
