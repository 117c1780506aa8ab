//! Which tests can notice a mutant, and which are worth building. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::spectrum::{BlockId, Edit, FunctionId, Outcome, Run, Span, Suite, SuiteKind};

pub(super) struct Reach<'run> {
    run: &'run Run,
    /// For each block of a function that a failing test ran, the passing tests that ran it. They
    /// are shuffled, since neighbouring tests are alike.
    passing: FxHashMap<BlockId, Vec<usize>>,
    blocks: BTreeMap<FunctionId, Vec<BlockId>>,
}

impl<'run> Reach<'run> {
    pub fn new(run: &'run Run, functions: &BTreeSet<FunctionId>) -> Self {
        let mut blocks = BTreeMap::<_, Vec<_>>::new();
        for (id, block) in (0..)
            .zip(&run.program.blocks)
            .filter(|(_, block)| functions.contains(&block.function))
        {
            blocks.entry(block.function).or_default().push(id);
        }
        let mut passing: FxHashMap<_, _> = blocks
            .values()
            .flatten()
            .map(|&block| (block, Vec::new()))
            .collect();
        let mut tests = Vec::from_iter(passing_tests(run));
        tests.sort_by_cached_key(|&index| xxh3_64(run.tests[index].name.as_bytes()));
        for index in tests {
            for block in run.tests[index].hits.blocks() {
                passing.entry(block).and_modify(|tests| tests.push(index));
            }
        }
        Self {
            run,
            passing,
            blocks,
        }
    }

    /// The passing tests that ran the edited lines, or else their functions. Doctests are left out,
    /// since each would have to be compiled.
    pub fn sample(&self, edits: &[Edit]) -> Vec<usize> {
        let program = &self.run.program;
        let mut blocks = Vec::new();
        for edit in edits {
            let around = self.around(edit).unwrap_or_default();
            let touches = |span: &Span| span.start <= edit.span.end && edit.span.start < span.end;
            // The first block on those lines tells whether a test entered the edited code.
            let first = around
                .iter()
                .find(|&&block| program.block(block).spans.iter().any(touches));
            blocks.extend(first.map_or(around, std::slice::from_ref));
        }
        let mut seen = BTreeSet::new();
        let tests = blocks
            .iter()
            .flat_map(|block| &self.passing[block])
            .copied();
        tests
            .filter(|&index| {
                self.run.tests[index].suite.kind != SuiteKind::Doc && seen.insert(index)
            })
            .collect()
    }

    /// Every passing test that entered an edited function; all of them, if an edit lies elsewhere.
    pub fn all(&self, edits: &[Edit]) -> BTreeSet<usize> {
        match edits
            .iter()
            .map(|edit| self.around(edit))
            .collect::<Option<Vec<_>>>()
        {
            Some(blocks) => blocks
                .concat()
                .iter()
                .flat_map(|block| &self.passing[block])
                .copied()
                .collect(),
            None => passing_tests(self.run).collect(),
        }
    }

    /// The blocks of the function around an edit.
    fn around(&self, edit: &Edit) -> Option<&[BlockId]> {
        let holds = |(id, _): &(&FunctionId, _)| {
            let function = &self.run.program.functions[**id as usize];
            function.file == edit.file && function.span.encloses(edit.span)
        };
        self.blocks
            .iter()
            .rfind(holds)
            .map(|(_, blocks)| &blocks[..])
    }

    /// The suites of `failing`, and up to two more if the suspects would lack passing tests otherwise.
    pub fn suites(&self, failing: &[u32], suspects: &[BlockId]) -> BTreeSet<&'run Suite> {
        const SUSPECTS: usize = 15;
        const ENOUGH_TESTS: usize = 6;
        let tests = &self.run.tests;
        let witnesses = |suites: &BTreeSet<&Suite>| -> usize {
            let reaching = suspects
                .iter()
                .take(SUSPECTS)
                .filter_map(|block| self.passing.get(block));
            reaching
                .map(|all| {
                    all.iter()
                        .filter(|&&index| suites.contains(&tests[index].suite))
                        .take(ENOUGH_TESTS)
                        .count()
                })
                .sum()
        };
        let binaries: BTreeSet<_> = tests
            .iter()
            .map(|test| &test.suite)
            .filter(|suite| suite.kind != SuiteKind::Doc)
            .collect();
        let possible = witnesses(&binaries);
        let mut chosen: BTreeSet<_> = failing
            .iter()
            .map(|&index| &tests[index as usize].suite)
            .collect();
        for _ in 0..2 {
            if 3 * witnesses(&chosen) < 2 * possible {
                let with =
                    |suite: &&&Suite| witnesses(&chosen.iter().copied().chain([**suite]).collect());
                let best = binaries.iter().max_by_key(with).copied();
                chosen.extend(best);
            }
        }
        chosen
    }
}

fn passing_tests(run: &Run) -> impl Iterator<Item = usize> {
    (0..run.tests.len()).filter(|&index| {
        let test = &run.tests[index];
        test.outcome == Outcome::Passed || test.has_passing_coverage()
    })
}
