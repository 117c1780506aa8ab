//! A sparse Gaussian process that predicts whether a candidate is faulty.
//!
//! It is least-squares classification with a radial basis kernel. A few random rows stand in for
//! all (the subset-of-regressors approximation), which makes training linear in the rows.

use nalgebra::{DMatrix, DVector};
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::{Random, inputs::Column, sample::Sample};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct GaussianProcess {
    /// The kernel is `exp(-sharpness * squared distance)`.
    sharpness: f32,
    /// Each inducing point's weight and coordinates.
    centres: Vec<(f32, Vec<f32>)>,
}

const CENTRES_A_CLASS: usize = 20;

impl GaussianProcess {
    /// Chooses the kernel's width and the noise by marginal likelihood.
    pub fn fit(sample: &Sample, random: &mut Random) -> Self {
        let rows = sample.rows();
        let (faulty, innocent): (Vec<_>, Vec<_>) =
            (0..rows).partition(|&row| sample.is_faulty(row));
        let mut inducing: Vec<usize> = faulty.sample(random, CENTRES_A_CLASS).copied().collect();
        inducing.extend(innocent.sample(random, CENTRES_A_CLASS));
        let point = |&row: &usize| sample.columns.iter().map(|column| column[row]).collect();
        let points: Vec<Vec<f32>> = inducing.iter().map(point).collect();
        let distances = points
            .iter()
            .flat_map(|point| squared_distances(point, &sample.columns, rows));
        let distances = DMatrix::from_iterator(rows, points.len(), distances.map(f64::from));
        let share_faulty = faulty.len() as f64 / rows as f64;
        let targets = DVector::from_fn(rows, |row, _| {
            f64::from(sample.is_faulty(row)) - share_faulty
        });

        let mut best = (f64::NEG_INFINITY, Self::default());
        for relative_sharpness in [0.1, 0.3, 1.0, 3.0] {
            let sharpness = relative_sharpness / distances.mean().max(1e-6);
            let kernel = distances.map(|distance| libm::exp(-sharpness * distance));
            let projection = Projection::new(&kernel, &inducing, &targets);
            for noise in [0.01, 0.1, 1.0, 10.0] {
                if let Some((evidence, weights)) = projection.posterior(noise)
                    && evidence > best.0
                {
                    let weights = weights.iter().map(|&weight| weight as f32);
                    let centres = weights.zip(points.clone()).collect();
                    best = (
                        evidence,
                        Self {
                            sharpness: sharpness as f32,
                            centres,
                        },
                    );
                }
            }
        }
        best.1
    }

    pub fn scores(&self, columns: &[Column<'_>], rows: usize) -> Vec<f32> {
        let mut scores = vec![0.0; rows];
        for (weight, point) in &self.centres {
            for (score, distance) in scores
                .iter_mut()
                .zip(squared_distances(point, columns, rows))
            {
                *score += weight * libm::expf(-self.sharpness * distance);
            }
        }
        scores
    }
}

/// The training rows as the inducing points see them.
struct Projection<'targets> {
    targets: &'targets DVector<f64>,
    /// The kernel between inducing points, with jitter because two of them may coincide.
    prior: DMatrix<f64>,
    gram: DMatrix<f64>,
    correlation: DVector<f64>,
}

impl<'targets> Projection<'targets> {
    fn new(kernel: &DMatrix<f64>, inducing: &[usize], targets: &'targets DVector<f64>) -> Self {
        let jitter = DMatrix::identity(inducing.len(), inducing.len()) * 1e-4;
        Self {
            targets,
            prior: kernel.select_rows(inducing) + jitter,
            gram: kernel.tr_mul(kernel),
            correlation: kernel.tr_mul(targets),
        }
    }

    /// Twice the log marginal likelihood, less a constant, and the weights of the posterior mean.
    /// `noise` is relative to the signal's variance, whose best value has a closed form.
    fn posterior(&self, noise: f64) -> Option<(f64, DVector<f64>)> {
        let system = (&self.gram / noise + &self.prior).cholesky()?;
        let weights = system.solve(&self.correlation) / noise;
        let residual = self.targets.norm_squared() - self.correlation.dot(&weights);
        let complexity = system.ln_determinant() - self.prior.clone().cholesky()?.ln_determinant();
        let evidence = -(self.targets.len() as f64) * libm::log(residual.max(1e-12)) - complexity;
        Some((evidence, weights))
    }
}

fn squared_distances(point: &[f32], columns: &[Column<'_>], rows: usize) -> Vec<f32> {
    let mut distances = vec![0.0; rows];
    for (coordinate, column) in point.iter().zip(columns) {
        for (distance, value) in distances.iter_mut().zip(column.iter()) {
            *distance += (value - coordinate) * (value - coordinate);
        }
    }
    distances
}
