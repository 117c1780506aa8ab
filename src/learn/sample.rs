//! The rows that a learner trains on.
//!
//! A bug has a few faulty candidates and up to thousands of innocent ones, most of them plainly so.
//! Sampling the innocent ones costs little accuracy and saves most of the time.

use std::ops::Range;

use nalgebra::DVector;
use rand::seq::IndexedRandom;

use super::{
    Bug, Label, Random,
    inputs::{Column, Inputs, View},
};

/// One cause of a bug, with its columns in the pool's order.
pub(super) struct Example<'bug> {
    pub bug: &'bug Bug,
    pub cause: usize,
    pub inputs: Inputs<'bug>,
}

impl<'bug> Example<'bug> {
    pub fn labels(&self) -> &'bug [Label] {
        &self.bug.causes[self.cause].labels
    }

    /// Whether it has both a faulty and an innocent candidate.
    pub fn teaches(&self) -> bool {
        let has = |is_faulty| {
            self.labels()
                .iter()
                .any(|label| label.is_faulty() == is_faulty)
        };
        has(true) && has(false)
    }
}

/// Indices of one example's rows, each with the number of candidates that it stands for.
pub(super) type Rows = Vec<(usize, f32)>;

/// Rows of many bugs, one after another.
pub(super) struct Sample {
    pub columns: Vec<Column<'static>>,
    pub bugs: Vec<BugRows>,
    /// For a faulty row, the worth of ranking it first, up to 1. Zero for an innocent one.
    pub worth: Vec<f32>,
    /// How many of its bug's candidates each row stands for.
    pub multiplicity: Vec<f32>,
}

/// The faulty rows come just before the innocent ones, and neither range is empty.
pub(super) struct BugRows {
    pub faulty: Range<usize>,
    pub innocent: Range<usize>,
}

impl BugRows {
    pub fn all(&self) -> Range<usize> {
        self.faulty.start..self.innocent.end
    }
}

impl Sample {
    /// Keeps a few faulty rows of each bug, so that a sprawling fix doesn't outweigh the others,
    /// and at most `innocent` others. Multiplicities are all 1.
    pub fn uniform(
        examples: &[&Example<'_>],
        features: usize,
        innocent: usize,
        random: &mut Random,
    ) -> Self {
        const MOST_FAULTY: usize = 4;
        Self::new(examples, features, View::Scaled, |example| {
            let labels = example.labels();
            let (faulty, others): (Vec<_>, Vec<_>) =
                (0..labels.len()).partition(|&row| labels[row].is_faulty());
            let faulty = faulty.sample(random, MOST_FAULTY);
            faulty
                .chain(others.sample(random, innocent))
                .map(|&row| (row, 1.0))
                .collect()
        })
    }

    /// Takes the first `features` columns of the rows that `choose` gives.
    /// A bug that is left with only one kind of row has nothing to teach, and is dropped.
    pub fn new(
        examples: &[&Example<'_>],
        features: usize,
        view: View,
        mut choose: impl FnMut(&Example<'_>) -> Rows,
    ) -> Self {
        let drawn = examples.iter().map(|&example| (example, choose(example)));
        Self::of_drawn(drawn, &Vec::from_iter(0..features), view)
    }

    /// As [`Sample::new`], with the columns that have these indices.
    pub fn of_drawn<'a, 'bug: 'a>(
        drawn: impl Iterator<Item = (&'a Example<'bug>, Rows)>,
        indices: &[usize],
        view: View,
    ) -> Self {
        let mut columns = vec![Vec::new(); indices.len()];
        let (mut bugs, mut worth, mut multiplicity) = (Vec::new(), Vec::new(), Vec::new());
        for (example, mut rows) in drawn {
            let labels = example.labels();
            rows.sort_by_key(|&(row, _)| !labels[row].is_faulty());
            let faulty = rows.partition_point(|&(row, _)| labels[row].is_faulty());
            if faulty == 0 || faulty == rows.len() {
                continue;
            }
            let start = worth.len();
            bugs.push(BugRows {
                faulty: start..start + faulty,
                innocent: start + faulty..start + rows.len(),
            });
            worth.extend(rows.iter().map(|&(row, _)| match labels[row].fault {
                0 => 0.0,
                place => 1.0 / place as f32,
            }));
            multiplicity.extend(rows.iter().map(|row| row.1));
            for (column, &index) in columns.iter_mut().zip(indices) {
                let source = &example.inputs.columns(view)[index];
                column.extend(rows.iter().map(|&(row, _)| source[row]));
            }
        }
        let columns = columns.into_iter().map(Column::from).collect();
        Self {
            columns,
            bugs,
            worth,
            multiplicity,
        }
    }

    pub fn rows(&self) -> usize {
        self.worth.len()
    }

    pub fn is_faulty(&self, row: usize) -> bool {
        self.worth[row] > 0.0
    }

    /// The listwise loss of all bugs, and its derivative by each row's score.
    pub fn loss(&self, scores: &[f32]) -> (f64, DVector<f32>) {
        let mut slopes = DVector::zeros(self.rows());
        let losses = (self.bugs.iter())
            .map(|bug| self.listwise_loss(bug, scores, |row, _, slope| slopes[row] = slope));
        (losses.sum(), slopes)
    }

    /// The listwise loss of one bug. A softmax turns its scores into chances of being read first,
    /// and the loss is minus the logarithm of the expected worth of that first candidate. Any one
    /// faulty candidate will do, so a fix's incidental lines don't mislead.
    ///
    /// Calls `each` with every row, its chance, and the loss's derivative by its score.
    pub fn listwise_loss(
        &self,
        bug: &BugRows,
        scores: &[f32],
        mut each: impl FnMut(usize, f32, f32),
    ) -> f64 {
        let (all, chances) = softmax(&scores[bug.all()], &self.multiplicity[bug.all()]);
        let (faulty, targets) =
            softmax(&scores[bug.faulty.clone()], &self.worth[bug.faulty.clone()]);
        let targets = targets.into_iter().chain(std::iter::repeat(0.0));
        for ((row, chance), target) in bug.all().zip(chances).zip(targets) {
            each(row, chance, chance - target);
        }
        all - faulty
    }
}

pub(super) fn every_row(example: &Example<'_>) -> Rows {
    (0..example.inputs.rows).map(|row| (row, 1.0)).collect()
}

/// The logarithm of the sum of `weight * exp(score)`, and each term's share of that sum.
pub(super) fn softmax(scores: &[f32], weights: &[f32]) -> (f64, Vec<f32>) {
    let greatest = scores.iter().copied().fold(f32::MIN, f32::max);
    let mut terms: Vec<f32> = (scores.iter().zip(weights))
        .map(|(score, weight)| weight * libm::expf(score - greatest))
        .collect();
    let sum: f64 = terms.iter().copied().map(f64::from).sum();
    terms.iter_mut().for_each(|term| *term /= sum as f32);
    (f64::from(greatest) + libm::log(sum), terms)
}
