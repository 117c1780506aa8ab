//! The matrix of tests against blocks, and its sums.

use rayon::prelude::*;

use super::{BlockId, Outcome, Test};

/// The failing and passing tests that a ranking is based on.
#[derive(Clone, Debug)]
pub struct Spectrum<'run> {
    pub failing: Vec<&'run Test>,
    pub passing: Vec<&'run Test>,
    failing_by_block: Vec<u32>,
    passing_by_block: Vec<u32>,
}

impl<'run> Spectrum<'run> {
    /// Leaves out tests that neither plainly failed nor have the coverage of a plain pass.
    pub fn new(block_count: usize, tests: impl IntoIterator<Item = &'run Test>) -> Self {
        let (failing, passing): (Vec<_>, Vec<_>) = tests
            .into_iter()
            .filter(|test| test.is_ranked_failure() || test.has_passing_coverage())
            .partition(|test| test.outcome == Outcome::Failed);
        Self {
            failing_by_block: tests_by_block(block_count, &failing),
            passing_by_block: tests_by_block(block_count, &passing),
            failing,
            passing,
        }
    }

    /// The same passing tests against only some of the failures.
    pub fn with_failing(&self, failing: Vec<&'run Test>) -> Self {
        Self {
            failing_by_block: tests_by_block(self.block_count(), &failing),
            passing_by_block: self.passing_by_block.clone(),
            failing,
            passing: self.passing.clone(),
        }
    }

    /// The same passing tests against only some of the failures, and with `more` tests of either kind.
    pub fn with_more<'a>(
        &self,
        failing: impl Iterator<Item = &'a Test>,
        more: &'a [Test],
    ) -> Spectrum<'a>
    where
        'run: 'a,
    {
        let mut joined = Spectrum::new(self.block_count(), failing.chain(more));
        joined.passing.extend(&self.passing);
        let sums = joined
            .passing_by_block
            .iter_mut()
            .zip(&self.passing_by_block);
        sums.for_each(|(sum, own)| *sum += own);
        joined
    }

    pub fn block_count(&self) -> usize {
        self.failing_by_block.len()
    }

    pub fn tally(&self, block: BlockId) -> Tally {
        Tally {
            failing_ran: self.failing_by_block[block as usize],
            passing_ran: self.passing_by_block[block as usize],
            failing: self.failing.len() as u32,
            passing: self.passing.len() as u32,
        }
    }

    /// The blocks that some failing test ran, in ascending order.
    pub fn suspects(&self) -> impl Iterator<Item = BlockId> + '_ {
        (0..)
            .zip(&self.failing_by_block)
            .filter(|&(_, &ran)| ran > 0)
            .map(|(block, _)| block)
    }
}

fn tests_by_block(block_count: usize, tests: &[&Test]) -> Vec<u32> {
    let share = tests.len().div_ceil(rayon::current_num_threads()).max(64);
    tests
        .par_chunks(share)
        .map(|tests| {
            let mut sums = vec![0; block_count];
            for block in tests.iter().flat_map(|test| test.hits.blocks()) {
                sums[block as usize] += 1;
            }
            sums
        })
        .reduce_with(|left, right| left.iter().zip(right).map(|(a, b)| a + b).collect())
        .unwrap_or_else(|| vec![0; block_count])
}

/// How many tests ran one block, out of how many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tally {
    pub failing_ran: u32,
    pub passing_ran: u32,
    pub failing: u32,
    pub passing: u32,
}
