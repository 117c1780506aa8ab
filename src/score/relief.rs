//! ReliefF as Weka computes it: a block gains weight where a test differs in it from its nearest
//! tests of the other verdict, and loses weight where it differs from those of its own.

use fixedbitset::FixedBitSet;
use rand::{SeedableRng, seq::index};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::spectrum::{BlockId, Spectrum, Test};

const NEIGHBOURS: usize = 10;
/// Every possible number of neighbours divides this, so sums stay whole and ties exact.
const WHOLE: i32 = 2520;
/// The work is quadratic in tests, so a larger class is sampled.
const MOST_TESTS_A_CLASS: usize = 300;

/// The weight of each of `blocks`, from -1 to 1.
pub(super) fn weights(spectrum: &Spectrum<'_>, blocks: &[BlockId]) -> Vec<f64> {
    let mut tests = sample(&spectrum.failing);
    let failing = tests.len();
    tests.extend(sample(&spectrum.passing));
    let rows: Vec<FixedBitSet> = tests
        .par_iter()
        .map(|test| {
            let mut row = FixedBitSet::with_capacity(spectrum.block_count());
            row.extend(test.hits.blocks().map(|block| block as usize));
            row
        })
        .collect();
    let distances: Vec<Vec<usize>> = (0..rows.len())
        .into_par_iter()
        .map(|test| {
            let earlier = rows[..test].iter();
            earlier
                .map(|row| row.symmetric_difference_count(&rows[test]))
                .collect()
        })
        .collect();

    let mut wanted = FixedBitSet::with_capacity(spectrum.block_count());
    wanted.extend(blocks.iter().map(|&block| block as usize));
    let mut sums = vec![0; spectrum.block_count()];
    let mut differing = wanted.clone();
    for test in 0..rows.len() {
        for class in [0..failing, failing..rows.len()] {
            let sign = if class.contains(&test) { -1 } else { 1 };
            let others = class.filter(|&other| other != test);
            let neighbours =
                nearest(others.map(|other| (other, distances[test.max(other)][test.min(other)])));
            for &(neighbour, _) in &neighbours {
                let share = sign * WHOLE / neighbours.len() as i32;
                differing.clone_from(&rows[test]);
                differing.symmetric_difference_with(&rows[neighbour]);
                differing.intersect_with(&wanted);
                differing.ones().for_each(|block| sums[block] += share);
            }
        }
    }
    let divisor = f64::from(WHOLE) * rows.len().max(1) as f64;
    blocks
        .iter()
        .map(|&block| f64::from(sums[block as usize]) / divisor)
        .collect()
}

fn sample<'run>(tests: &[&'run Test]) -> Vec<&'run Test> {
    let amount = tests.len().min(MOST_TESTS_A_CLASS);
    let mut chosen = index::sample(&mut Pcg64Mcg::seed_from_u64(0), tests.len(), amount).into_vec();
    chosen.sort_unstable();
    chosen.into_iter().map(|index| tests[index]).collect()
}

/// The nearest of some (test, distance) pairs. Among equally distant tests this keeps those that
/// Weka keeps: a strictly nearer test replaces the first of the farthest.
fn nearest(mut tests: impl Iterator<Item = (usize, usize)>) -> Vec<(usize, usize)> {
    let mut kept: Vec<_> = tests.by_ref().take(NEIGHBOURS).collect();
    for test in tests {
        if let Some(farthest) = kept.iter_mut().rev().max_by_key(|kept| kept.1)
            && test.1 < farthest.1
        {
            *farthest = test;
        }
    }
    kept
}
