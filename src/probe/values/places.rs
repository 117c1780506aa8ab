//! Where to watch, and in which failing tests. No I/O.

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use crate::analysis::{Analysis, Technique};
use crate::probe::{in_turns, quickest_of_one_suite};
use crate::source::Lines;
use crate::spectrum::{BlockId, FileId, Program, Run, Test};

/// Some lines of one block of an analysis's run.
pub struct Place {
    pub(super) block: BlockId,
    /// In order, and never empty.
    pub(super) lines: Vec<u32>,
    /// The failing tests to try in turn, as indices into the run's tests.
    pub(super) failing: Vec<u32>,
}

impl Place {
    /// The first `count` suspects. The likely causes take turns.
    pub fn of_suspects(
        analysis: &Analysis<'_>,
        technique: &Technique,
        count: usize,
    ) -> Result<Vec<Self>> {
        let (run, causes) = (analysis.run(), analysis.causes()?);
        let rankings = causes.iter().map(|cause| {
            let entries = cause.rank(technique).into_iter().take(count);
            Vec::from_iter(entries.map(|entry| (entry.block, &cause.spectrum.failing)))
        });
        let rankings = Vec::from_iter(rankings);
        let mut seen = FxHashSet::default();
        let best = in_turns(&rankings)
            .filter(|(block, _)| seen.insert(*block))
            .take(count);
        let place = |(block, failing): (_, &Vec<_>)| {
            Self::new(run, block, code_lines(&run.program, block), failing)
        };
        Ok(best.filter_map(place).collect())
    }

    pub fn of_line(analysis: &Analysis<'_>, file: FileId, line: u32) -> Result<Self> {
        let (run, causes) = (analysis.run(), analysis.causes()?);
        let failing = Vec::from_iter(
            causes
                .iter()
                .flat_map(|cause| cause.spectrum.failing.clone()),
        );
        let program = &run.program;
        let is_on_line = |&block: &BlockId| {
            let extent = program.block(block).extent();
            program.function_of(block).file == file
                && (extent.start.line..=extent.end.line).contains(&line)
                && code_lines(program, block).contains(&line)
        };
        let mut blocks = (0..program.blocks.len() as BlockId).filter(is_on_line);
        let place = blocks.find_map(|block| Self::new(run, block, vec![line], &failing));
        place.context("no failing test ran that line")
    }

    /// None if none of `failing` ran the block.
    fn new(run: &Run, block: BlockId, lines: Vec<u32>, failing: &[&Test]) -> Option<Self> {
        const MOST_TESTS: usize = 3;
        let ran = failing
            .iter()
            .copied()
            .filter(|test| test.hits.count(block) > 0);
        let tests = quickest_of_one_suite(ran.collect())
            .into_iter()
            .take(MOST_TESTS);
        let failing = Vec::from_iter(tests.filter_map(|test| run.index_of(test)));
        (!lines.is_empty() && !failing.is_empty()).then_some(Self {
            block,
            lines,
            failing,
        })
    }
}

fn code_lines(program: &Program, block: BlockId) -> Vec<u32> {
    Lines::new(&program.file_of(block).text).code_lines(&program.block(block).spans)
}
