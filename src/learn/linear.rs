//! The one learner of weighted sums. `linear`, `sum`, `svm` and `guided` differ in the [`Prior`]
//! that they give each column, and `svm` also in its loss.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::{
    inputs::{Column, bounds},
    minimise::minimise,
    sample::Sample,
};

/// What is believed of a column before training. The learner sees `(value - centre) * scale`.
#[derive(Clone, Copy, Default)]
pub(super) struct Prior {
    pub centre: f64,
    pub scale: f64,
    /// The weight to start from, and how firmly training is held to it.
    pub weight: f64,
    pub penalty: f64,
    /// Whether training may not take the weight below zero.
    pub keeps_sign: bool,
}

/// Takes the rows' scores, and gives the loss and its derivative by each score.
type Loss = fn(&Sample, &[f32]) -> (f64, DVector<f32>);

/// The terms that minimise `loss` plus the priors' penalties, one for each column.
pub(super) fn fit(sample: &Sample, priors: &[Prior], loss: Loss) -> Vec<Term> {
    /// A steep penalty stands in for a wall at zero, which the minimiser could not follow.
    const WRONG_SIGN: f64 = 20.0;
    let matrix = DMatrix::from_fn(sample.rows(), priors.len(), |row, column| {
        let Prior { centre, scale, .. } = priors[column];
        ((f64::from(sample.columns[column][row]) - centre) * scale) as f32
    });
    let start = DVector::from_iterator(priors.len(), priors.iter().map(|prior| prior.weight));
    let steps = minimise(priors.len(), |steps| {
        let weights = &start + steps;
        let (mut value, slopes) =
            loss(sample, (&matrix * weights.clone().cast::<f32>()).as_slice());
        let mut gradient = matrix.tr_mul(&slopes).cast::<f64>();
        for (index, prior) in priors.iter().enumerate() {
            let below_zero = weights[index].min(0.0) * f64::from(prior.keeps_sign);
            value += prior.penalty * (steps[index].powi(2) + WRONG_SIGN * below_zero.powi(2)) / 2.0;
            gradient[index] += prior.penalty * (steps[index] + WRONG_SIGN * below_zero);
        }
        (value, gradient)
    });
    let term = |(index, prior): (usize, &Prior)| {
        let least = if prior.keeps_sign { 0.0 } else { f64::MIN };
        let weight = (prior.weight + steps[index]).max(least);
        Term::new(weight * prior.scale, &sample.columns[index])
    };
    priors.iter().enumerate().map(term).collect()
}

/// A value counts as no less than `least` and no more than `greatest`, the range seen in training,
/// so that one unheard-of value can't outweigh all other evidence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Term {
    weight: f32,
    least: f32,
    greatest: f32,
}

impl Term {
    pub fn new(weight: f64, values: &[f32]) -> Self {
        let (least, greatest) = match values {
            [] => (f32::MIN, f32::MAX),
            _ => bounds(values),
        };
        let weight = weight as f32;
        Self {
            weight,
            least,
            greatest,
        }
    }

    pub fn of(&self, value: f32) -> f32 {
        self.weight * self.limited(value)
    }

    fn limited(&self, value: f32) -> f32 {
        value.max(self.least).min(self.greatest)
    }
}

/// A term for every column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Linear(Vec<Term>);

impl Linear {
    pub fn ranking_svm(sample: &Sample) -> Self {
        const PENALTY: f64 = 10.0;
        Self(fit(sample, &standardised(sample, PENALTY), hinge_loss))
    }

    pub fn listwise(sample: &Sample, penalty: f64) -> Self {
        Self(fit(sample, &standardised(sample, penalty), Sample::loss))
    }

    /// For a few columns that are already on the scale of log odds: every weight is held near one.
    pub fn sum(sample: &Sample) -> Self {
        let prior = Prior {
            scale: 1.0,
            weight: 1.0,
            penalty: 2.0,
            ..Prior::default()
        };
        Self(fit(
            sample,
            &vec![prior; sample.columns.len()],
            Sample::loss,
        ))
    }

    pub fn scores(&self, columns: &[Column<'_>], rows: usize) -> Vec<f32> {
        let mut scores = vec![0.0; rows];
        for (term, column) in self.0.iter().zip(columns) {
            for (score, &value) in scores.iter_mut().zip(column.iter()) {
                *score += term.weight * (term.limited(value) - term.least);
            }
        }
        scores
    }
}

/// The squared hinge loss over pairs of a faulty and an innocent row of one bug.
fn hinge_loss(sample: &Sample, scores: &[f32]) -> (f64, DVector<f32>) {
    let (mut loss, mut slopes) = (0.0, DVector::zeros(sample.rows()));
    for bug in &sample.bugs {
        let share = 1.0 / (bug.faulty.len() * bug.innocent.len()) as f32;
        for faulty in bug.faulty.clone() {
            for innocent in bug.innocent.clone() {
                let shortfall = (1.0 - scores[faulty] + scores[innocent]).max(0.0);
                loss += f64::from(share * shortfall * shortfall);
                slopes[faulty] -= 2.0 * share * shortfall;
                slopes[innocent] += 2.0 * share * shortfall;
            }
        }
    }
    (loss, slopes)
}

/// Priors that know nothing: each column is measured in standard deviations, and held near zero.
fn standardised(sample: &Sample, penalty: f64) -> Vec<Prior> {
    let prior = |values: &Column<'_>| {
        let (centre, deviation) = spread(sample, values);
        let varies = deviation > 1e-6 * centre.abs();
        let scale = if varies { 1.0 / deviation } else { 0.0 };
        Prior {
            centre,
            scale,
            penalty,
            ..Prior::default()
        }
    };
    sample.columns.iter().map(prior).collect()
}

/// A column's mean and standard deviation, with every bug counting alike whatever its size.
fn spread(sample: &Sample, values: &[f32]) -> (f64, f64) {
    let mean_of = |term: &dyn Fn(f64) -> f64| {
        let bug_means = sample.bugs.iter().map(|bug| {
            let values = &values[bug.all()];
            values.iter().map(|&value| term(value.into())).sum::<f64>() / values.len() as f64
        });
        bug_means.sum::<f64>() / sample.bugs.len().max(1) as f64
    };
    let mean = mean_of(&|value| value);
    (mean, mean_of(&|value| (value - mean).powi(2)).sqrt())
}
