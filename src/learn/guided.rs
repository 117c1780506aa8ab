//! A listwise ranker for when bugs are few: it is told which way each column points.
//!
//! A hundred bugs can't settle a hundred free weights. So every column starts with the same weight
//! in its own direction, and training may turn a weight up, or down as far as zero.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{
    Random,
    inputs::{Column, View},
    linear::{self, Prior, Term},
    minimise::minimise,
    pilot::Surveyed,
    sample::{Sample, softmax},
    table::ColumnRole,
};

/// The weight that a column starts with, for one standard deviation.
const PRIOR: f64 = 0.04;
/// How firmly weights are held to the prior, and those of the lift to zero.
const PENALTY: f64 = 150.0;
const LIFT_PENALTY: f64 = 3.0;
/// Each ranker of a pool learns from its own share of the bugs.
const SHARE_OF_BUGS: f32 = 0.85;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Guided {
    /// Each with its column's index.
    terms: Vec<(u16, Term)>,
    /// A row in which any of these is not zero gains the softplus of their sum and `lift_bias`.
    /// That multiplies its odds by more than one, so such evidence can never count against a row.
    lift: Vec<(u16, Term)>,
    lift_bias: f32,
}

impl Guided {
    /// `names` are those of the columns to learn from.
    pub fn fit(examples: &[Surveyed<'_, '_>], names: &[String], random: &mut Random) -> Self {
        let mut is_drawn = FxHashMap::default();
        let mut examples = Vec::from_iter(examples);
        examples.retain(|Surveyed { example, .. }| {
            let draw = || random.random::<f32>() < SHARE_OF_BUGS;
            *is_drawn.entry(&example.bug.name).or_insert_with(draw)
        });
        let roles = || (0u16..).zip(names.iter().map(|name| ColumnRole::of(name)));
        let directed: Vec<_> = roles()
            .filter_map(|(column, role)| Some((column, role.direction()?)))
            .collect();
        let lifting: Vec<_> = roles()
            .filter_map(|(column, role)| (role == ColumnRole::Lift).then_some(column))
            .collect();

        // A bug's scenarios differ only in the lift, so here they would count it several times.
        let mut seen = FxHashSet::default();
        let distinct = (examples.iter())
            .filter(|Surveyed { example, .. }| seen.insert((&example.bug.name, example.cause)));
        let indices = Vec::from_iter(directed.iter().map(|column| usize::from(column.0)));
        let drawn = distinct.map(|example| example.draw(random));
        let mut guided = Self {
            terms: fit_directed(&Sample::of_drawn(drawn, &indices, View::Raw), &directed),
            lift: Vec::new(),
            lift_bias: 0.0,
        };
        let has_lift = |Surveyed { example, .. }: &&&Surveyed<'_, '_>| {
            let columns = example.inputs.columns(View::Raw);
            let mut values = lifting
                .iter()
                .flat_map(|&column| columns[usize::from(column)].iter());
            values.any(|&value| value != 0.0)
        };
        let drawn = examples
            .iter()
            .filter(has_lift)
            .map(|example| example.draw(random));
        let sample = Sample::of_drawn(drawn, &Vec::from_iter(0..names.len()), View::Raw);
        let base = guided.scores(&sample.columns, sample.rows());
        (guided.lift, guided.lift_bias) = fit_lift(&sample, &base, &lifting);
        guided
    }

    pub fn scores(&self, columns: &[Column<'_>], rows: usize) -> Vec<f32> {
        let mut scores = vec![0.0; rows];
        for &(column, term) in &self.terms {
            let values = columns[usize::from(column)].iter();
            (scores.iter_mut().zip(values)).for_each(|(score, &value)| *score += term.of(value));
        }
        for (row, score) in scores.iter_mut().enumerate() {
            let value = |term: &(u16, Term)| columns[usize::from(term.0)][row];
            if self.lift.iter().any(|term| value(term) != 0.0) {
                let sum: f32 = self.lift.iter().map(|term| term.1.of(value(term))).sum();
                *score += softplus(sum + self.lift_bias);
            }
        }
        scores
    }

    pub fn is_sound(&self, columns: usize) -> bool {
        let mut terms = self.terms.iter().chain(&self.lift);
        self.terms.len() + self.lift.len() <= columns
            && terms.all(|term| usize::from(term.0) < columns)
    }
}

/// `directed` has each column's index, and 1 or -1 for its direction.
fn fit_directed(sample: &Sample, directed: &[(u16, f64)]) -> Vec<(u16, Term)> {
    let priors = |scores: &[f32], least_spread: f64| -> Vec<Prior> {
        let prior = |(spread, &(_, direction)): (f64, &(u16, f64))| Prior {
            centre: 0.0,
            scale: direction / (spread + least_spread),
            weight: PRIOR,
            penalty: PENALTY,
            keeps_sign: true,
        };
        spreads(sample, scores)
            .into_iter()
            .zip(directed)
            .map(prior)
            .collect()
    };
    // A column's spread is measured among the rows that compete for first place, since its spread
    // among all rows would overrate rare kinds of evidence. The untrained weights find those rows.
    let mut rough = vec![0.0; sample.rows()];
    for (prior, column) in priors(&rough, 0.05).iter().zip(&sample.columns) {
        let weight = (prior.weight * prior.scale) as f32;
        (rough.iter_mut().zip(column.iter())).for_each(|(score, value)| *score += weight * value);
    }
    let terms = linear::fit(sample, &priors(&rough, 0.02), Sample::loss);
    directed.iter().map(|column| column.0).zip(terms).collect()
}

/// Each column's standard deviation within a bug, with rows weighted by the softmax of `scores`.
fn spreads(sample: &Sample, scores: &[f32]) -> Vec<f64> {
    let mut variances = vec![0.0; sample.columns.len()];
    for bug in &sample.bugs {
        let (_, chances) = softmax(&scores[bug.all()], &sample.multiplicity[bug.all()]);
        for (variance, column) in variances.iter_mut().zip(&sample.columns) {
            let rows = || column[bug.all()].iter().zip(&chances);
            let mean: f32 = rows().map(|(value, chance)| value * chance).sum();
            let own: f32 = rows()
                .map(|(value, chance)| (value - mean).powi(2) * chance)
                .sum();
            *variance += f64::from(own) / sample.bugs.len() as f64;
        }
    }
    variances.into_iter().map(f64::sqrt).collect()
}

/// `base` has the scores to lift, and `lifting` the indices of the columns that lift them.
fn fit_lift(sample: &Sample, base: &[f32], lifting: &[u16]) -> (Vec<(u16, Term)>, f32) {
    /// Large, so that the bias is hardly penalised.
    const BIAS_UNIT: f64 = 10.0;
    let columns = Vec::from_iter(
        lifting
            .iter()
            .map(|&column| &sample.columns[usize::from(column)]),
    );
    let rows: Vec<_> = (0..sample.rows())
        .filter(|&row| columns.iter().any(|column| column[row] != 0.0))
        .collect();
    if rows.is_empty() {
        return (Vec::new(), 0.0);
    }
    let values = DMatrix::from_fn(rows.len(), columns.len(), |row, column| {
        columns[column][rows[row]]
    });
    let means = values.clone().cast::<f64>().row_mean();
    let scales = (values.clone().cast::<f64>().row_variance())
        .map(|variance| 1.0 / (variance.sqrt() + 1e-3));
    let matrix = DMatrix::from_fn(rows.len(), columns.len() + 1, |row, column| {
        (values.get((row, column))).map_or(BIAS_UNIT, |&value| {
            (f64::from(value) - means[column]) * scales[column]
        })
    });
    let weights = minimise(matrix.ncols(), |weights| {
        let sums = &matrix * weights;
        let mut scores = base.to_vec();
        (rows.iter().zip(&sums)).for_each(|(&row, &sum)| scores[row] += softplus(sum as f32));
        let (loss, slopes) = sample.loss(&scores);
        let slopes = DVector::from_fn(rows.len(), |index, _| {
            f64::from(slopes[rows[index]]) / (1.0 + libm::exp(-sums[index]))
        });
        (
            loss + LIFT_PENALTY * weights.norm_squared() / 2.0,
            matrix.tr_mul(&slopes) + weights * LIFT_PENALTY,
        )
    });
    let weight = |index: usize| weights[index] * scales[index];
    let offset: f64 = (0..lifting.len())
        .map(|index| weight(index) * means[index])
        .sum();
    let terms = (lifting.iter().enumerate()).map(|(index, &column)| {
        (
            column,
            Term::new(weight(index), values.column(index).as_slice()),
        )
    });
    (
        terms.collect(),
        (weights[lifting.len()] * BIAS_UNIT - offset) as f32,
    )
}

fn softplus(value: f32) -> f32 {
    value.max(0.0) + libm::log1pf(libm::expf(-value.abs()))
}
