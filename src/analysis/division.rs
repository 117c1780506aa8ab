//! Divides a long block where an experiment has singled out one of its lines.
//!
//! Coverage cannot tell the lines of a block apart, and an experiment can. Each part becomes a
//! block of its own, so nothing drops out of the ranking.

use std::borrow::Cow;
use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::source::Lines;
use crate::source::syntax::tokens;
use crate::spectrum::{Block, BlockId, Edit, Experiment, Position, Program, Run, Span};

/// The lines of code that stay with the line in question, on either side.
const CONTEXT_LINES: usize = 2;

pub(super) fn divide_blocks(run: &mut Cow<'_, Run>) {
    let Some(probe) = run.probe.as_ref().filter(|probe| !probe.blocks_are_divided) else {
        return;
    };
    let program = &run.program;
    let singled_out = singled_out(program, &probe.experiments);
    let parts_of = |(id, block): (BlockId, &Block)| {
        let parts = match singled_out.get(&id) {
            Some(&line) => parts(program, id, line),
            None => vec![block.clone()],
        };
        parts.into_iter().map(move |part| (id, part))
    };
    let mut blocks: Vec<_> = (0..).zip(&program.blocks).flat_map(parts_of).collect();
    if blocks.len() == program.blocks.len() {
        return;
    }
    blocks.sort_by_key(|(id, part)| (program.function_of(*id).file, part.extent().start));
    let mut new_ids = vec![Vec::new(); program.blocks.len()];
    for (new, (old, _)) in (0..).zip(&blocks) {
        new_ids[*old as usize].push(new);
    }
    let run = run.to_mut();
    run.program.blocks = blocks.into_iter().map(|(_, part)| part).collect();

    (run.tests.par_iter_mut())
        .for_each(|test| test.map_blocks(|old| new_ids[old as usize].iter().copied()));
    for experiment in run
        .probe
        .iter_mut()
        .flat_map(|probe| &mut probe.experiments)
    {
        if let Some(block) = &mut experiment.block {
            let parts = &new_ids[*block as usize];
            let line = experiment.edits[0].span.start.line;
            let has_started =
                |&&part: &&BlockId| run.program.block(part).extent().start.line <= line;
            *block = *parts.iter().rfind(has_started).unwrap_or(&parts[0]);
        }
    }
}

/// For each block in which a change cured a failure, the line of the best such change.
fn singled_out(program: &Program, experiments: &[Experiment]) -> FxHashMap<BlockId, u32> {
    let mut cures = Vec::from_iter(
        experiments
            .iter()
            .filter(|own| own.cures_any() && own.locates_fault()),
    );
    // Sorted so that the best comes last, and is the one that stays in the map.
    cures.reverse();
    cures.sort_by_key(|cure| {
        let harmlessness = cure.harmlessness().to_bits();
        (cure.turns_green(), Reverse(cure.edits.len()), harmlessness)
    });
    let mut lines = FxHashMap::default();
    for cure in cures {
        for edit in cure.edits.iter().rev() {
            let blocks = cure
                .block
                .map_or_else(|| entered_by(program, edit), |own| vec![own]);
            lines.extend(
                blocks
                    .into_iter()
                    .map(|block| (block, edit.span.start.line)),
            );
        }
    }
    lines
}

/// The blocks within which `hunk` starts. One that covers a block from its start singles out no line of it.
fn entered_by(program: &Program, hunk: &Edit) -> Vec<BlockId> {
    let file_of = |block: &Block| program.functions[block.function as usize].file;
    let [start, end] = [hunk.file, hunk.file + 1].map(|file| {
        program
            .blocks
            .partition_point(|block| file_of(block) < file) as BlockId
    });
    let is_entered = |&id: &BlockId| {
        let Span { start, end } = program.block(id).extent();
        (start.line + 1..=end.line).contains(&hunk.span.start.line)
    };
    (start..end).filter(is_entered).collect()
}

/// The block's code before the lines around `line`, on them, and after them.
fn parts(program: &Program, id: BlockId, line: u32) -> Vec<Block> {
    let block = program.block(id);
    let text = Lines::new(&program.file_of(id).text);
    let lines = text.code_lines(&block.spans);
    if lines.len() <= 2 * CONTEXT_LINES + 1 {
        return vec![block.clone()];
    }
    let middle = lines
        .partition_point(|&other| other < line)
        .min(lines.len() - 1);
    let (start, end) = (
        middle.saturating_sub(CONTEXT_LINES),
        lines.len().min(middle + CONTEXT_LINES + 1),
    );
    let part = |lines: &[u32]| {
        let (&first, &last) = lines.first().zip(lines.last())?;
        let start = Position {
            line: first,
            column: 1,
        };
        let end = Position {
            line: last,
            column: text.line(last).len() as u32 + 1,
        };
        let clipped = block.spans.iter().map(|span| Span {
            start: span.start.max(start),
            end: span.end.min(end),
        });
        let spans: Vec<_> = clipped.filter(|span| span.start < span.end).collect();
        (!spans.is_empty()).then_some(Block {
            function: block.function,
            spans,
        })
    };
    let parts: Vec<_> = [&lines[..start], &lines[start..end], &lines[end..]]
        .into_iter()
        .filter_map(part)
        .collect();
    // A cut inside a string or a comment would make text read as code.
    let kept = parts.iter().flat_map(|part| tokens_in(&text, part));
    if kept.eq(tokens_in(&text, block)) {
        parts
    } else {
        vec![block.clone()]
    }
}

fn tokens_in<'text>(text: &Lines<'text>, block: &Block) -> Vec<&'text str> {
    let all = block.spans.iter().flat_map(|&span| tokens(text.text(span)));
    all.map(|token| token.text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::sample::{span, test};
    use crate::spectrum::{ChangeKind, Effect, Function, Outcome, Probe, SourceFile};

    /// Each block's lines after a cure on `line`, with the changed block's and the test's hits.
    fn divided(text: &str, line: u32) -> (Vec<Vec<u32>>, Option<BlockId>, Vec<BlockId>) {
        let block = |span| Block {
            function: 0,
            spans: vec![span],
        };
        let edit = Edit {
            file: 0,
            span: span(line, 1, line, 2),
            text: String::new(),
        };
        let cure = Experiment {
            block: Some(0),
            effects: vec![Effect::Passed],
            ..Experiment::untried(ChangeKind::Skip, vec![edit])
        };
        let run = Run {
            program: Program {
                declarations: Vec::new(),
                files: vec![SourceFile::new("a.rs".into(), text)],
                functions: vec![Function {
                    file: 0,
                    name: "f".into(),
                    span: span(1, 1, 10, 2),
                    is_test_code: false,
                }],
                blocks: vec![block(span(1, 1, 9, 2)), block(span(10, 1, 10, 2))],
            },
            tests: vec![test("t", Outcome::Failed, &[0])],
            probe: Some(Probe {
                failing: vec![0],
                experiments: vec![cure],
                ..Probe::default()
            }),
            ..Run::default()
        };
        let mut run = Cow::Borrowed(&run);
        divide_blocks(&mut run);
        let lines = Lines::new(text);
        (
            run.program
                .blocks
                .iter()
                .map(|block| lines.code_lines(&block.spans))
                .collect(),
            run.probe.as_ref().unwrap().experiments[0].block,
            run.tests[0].hits.blocks().collect(),
        )
    }

    #[test]
    fn a_long_block_is_divided_around_its_cure_and_never_within_a_string() {
        let parts = vec![vec![1], vec![2, 4, 5, 6, 7], vec![8, 9], vec![10]];
        assert_eq!(
            divided("a\nb\n\nc\nd\ne\nf\ng\nh\ni", 5),
            (parts, Some(1), vec![0, 1, 2])
        );
        assert_eq!(divided("\"a\nb\"\n\nc\nd\ne\nf\ng\nh\ni", 5).0.len(), 2);
    }
}
