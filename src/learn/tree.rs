//! Regression trees grown on histograms, and the random forest made of them.

use rand::{RngExt, seq::index};
use serde::{Deserialize, Serialize};

use super::{Random, inputs::Column, sample::Sample};

/// Trees whose values add up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Trees(pub Vec<DecisionTree>);

impl Trees {
    /// The share of faulty rows in a candidate's leaf, averaged over trees that each see a
    /// bootstrap sample. On 0 and 1, least squares chooses the same splits as Gini impurity.
    pub fn random_forest(sample: &Sample, random: &mut Random) -> Self {
        const TREES: usize = 16;
        let bins = Bins::new(sample);
        let growth = Growth {
            depth: 10,
            features_a_split: sample.columns.len().isqrt() * 2,
            least_weight: 4.0,
            penalty: 0.0,
            shrinkage: 1.0 / TREES as f32,
        };
        let tree = |_| {
            let mut draws = vec![0.0; sample.rows()];
            for _ in 0..sample.rows() {
                draws[random.random_range(0..sample.rows())] += 1.0;
            }
            let mut rows: Vec<_> = (draws.into_iter().enumerate())
                .filter(|&(_, weight)| weight > 0.0)
                .map(|(row, weight)| {
                    (
                        row as u32,
                        Sums {
                            target: weight * f32::from(sample.is_faulty(row)),
                            weight,
                        },
                    )
                })
                .collect();
            DecisionTree::grow(&bins, &mut rows, &growth, random)
        };
        Self((0..TREES).map(tree).collect())
    }

    pub fn scores(&self, columns: &[Column<'_>], rows: usize) -> Vec<f32> {
        let mut scores = vec![0.0; rows];
        for tree in &self.0 {
            tree.add_to(&mut scores, columns);
        }
        scores
    }

    pub fn is_sound(&self, features: usize) -> bool {
        self.0.iter().all(|tree| tree.is_sound(features))
    }
}

/// Nodes with the root first, and children after their parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DecisionTree(Vec<TreeNode>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum TreeNode {
    Leaf(f32),
    /// A value up to `threshold` leads to node `low`, and a greater one to the node after that.
    Split {
        feature: u16,
        threshold: f32,
        low: u16,
    },
}

/// Keeps every node's index within 16 bits.
pub const GREATEST_DEPTH: u8 = 12;

pub(super) struct Growth {
    pub depth: u8,
    pub features_a_split: usize,
    /// Of a leaf.
    pub least_weight: f32,
    /// Added to a leaf's weight, which draws the values of light leaves towards zero.
    pub penalty: f32,
    /// Multiplies every leaf's value.
    pub shrinkage: f32,
}

/// A leaf's value is the sum of its rows' targets over the sum of their weights.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub target: f32,
    pub weight: f32,
}

impl Sums {
    fn plus(self, other: Self) -> Self {
        Self {
            target: self.target + other.target,
            weight: self.weight + other.weight,
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            target: self.target - other.target,
            weight: self.weight - other.weight,
        }
    }

    fn value(self, growth: &Growth) -> f32 {
        self.target / (self.weight + growth.penalty).max(f32::MIN_POSITIVE)
    }

    /// How far giving these rows their value lowers the loss.
    fn gain(self, growth: &Growth) -> f32 {
        self.target * self.value(growth)
    }
}

impl DecisionTree {
    /// Reorders `rows`, which pair a row of the binned sample with its target and weight.
    pub fn grow(
        bins: &Bins,
        rows: &mut [(u32, Sums)],
        growth: &Growth,
        random: &mut Random,
    ) -> Self {
        let mut nodes = vec![TreeNode::Leaf(0.0)];
        let mut pending = vec![(0, 0, rows)];
        while let Some((node, depth, rows)) = pending.pop() {
            let total = rows
                .iter()
                .fold(Sums::default(), |sums, row| sums.plus(row.1));
            let may_split = depth < growth.depth
                && total.weight >= 2.0 * growth.least_weight
                && rows.iter().any(|row| row.1.target != 0.0);
            let split = may_split.then(|| bins.best_split(rows, total, growth, random));
            let Some((feature, bin)) = split.flatten() else {
                nodes[node] = TreeNode::Leaf(growth.shrinkage * total.value(growth));
                continue;
            };
            let low = nodes.len();
            nodes[node] = TreeNode::Split {
                feature: feature as u16,
                threshold: bins.thresholds[feature][bin],
                low: low as u16,
            };
            nodes.extend([TreeNode::Leaf(0.0); 2]);
            let codes = &bins.codes[feature];
            let (low_rows, high_rows) =
                partition(rows, |row| usize::from(codes[row.0 as usize]) <= bin);
            pending.extend([(low, depth + 1, low_rows), (low + 1, depth + 1, high_rows)]);
        }
        Self(nodes)
    }

    pub fn scale(&mut self, factor: f32) {
        for node in &mut self.0 {
            if let TreeNode::Leaf(value) = node {
                *value *= factor;
            }
        }
    }

    pub fn add_to(&self, scores: &mut [f32], columns: &[Column<'_>]) {
        let mut rows: Vec<u32> = (0..scores.len() as u32).collect();
        // Sending all rows down together reads one column at a time and has no branch to mispredict.
        let mut pending = vec![(0, rows.as_mut_slice())];
        while let Some((node, rows)) = pending.pop() {
            match self.0[node] {
                TreeNode::Leaf(value) => rows.iter().for_each(|&row| scores[row as usize] += value),
                TreeNode::Split { .. } if rows.is_empty() => {}
                TreeNode::Split {
                    feature,
                    threshold,
                    low,
                } => {
                    let column: &[f32] = &columns[usize::from(feature)];
                    let (low_rows, high_rows) =
                        partition(rows, |row| column[row as usize] <= threshold);
                    let low = usize::from(low);
                    pending.extend([(low, low_rows), (low + 1, high_rows)]);
                }
            }
        }
    }

    /// Whether a tree from a file can be walked without leaving it or looping.
    fn is_sound(&self, features: usize) -> bool {
        let is_sound = |(index, node): (usize, &TreeNode)| match *node {
            TreeNode::Leaf(_) => true,
            TreeNode::Split { feature, low, .. } => {
                usize::from(feature) < features
                    && (index + 1..self.0.len() - 1).contains(&usize::from(low))
            }
        };
        !self.0.is_empty() && self.0.iter().enumerate().all(is_sound)
    }
}

fn partition<T: Copy>(items: &mut [T], is_low: impl Fn(T) -> bool) -> (&mut [T], &mut [T]) {
    let mut low = 0;
    for index in 0..items.len() {
        let item = items[index];
        items.swap(index, low);
        low += usize::from(is_low(item));
    }
    items.split_at_mut(low)
}

const BINS: usize = 32;

/// A sample with each value replaced by the number of thresholds below it.
pub(super) struct Bins {
    thresholds: Vec<Vec<f32>>,
    codes: Vec<Vec<u8>>,
}

impl Bins {
    pub fn new(sample: &Sample) -> Self {
        let thresholds: Vec<_> = sample
            .columns
            .iter()
            .map(|column| thresholds(column))
            .collect();
        let codes = (sample.columns.iter().zip(&thresholds))
            .map(|(column, thresholds)| {
                let code =
                    |value: &f32| thresholds.partition_point(|threshold| threshold < value) as u8;
                column.iter().map(code).collect()
            })
            .collect();
        Self { thresholds, codes }
    }

    /// The feature, and the last bin of the low side, that gain most among some random features.
    fn best_split(
        &self,
        rows: &[(u32, Sums)],
        total: Sums,
        growth: &Growth,
        random: &mut Random,
    ) -> Option<(usize, usize)> {
        let features = self.codes.len();
        let mut best = None;
        let mut best_gain = total.gain(growth) * 1.0001;
        for feature in index::sample(random, features, growth.features_a_split.min(features)) {
            let mut histogram = [Sums::default(); BINS];
            let codes = &self.codes[feature];
            for &(row, sums) in rows {
                let bin = &mut histogram[usize::from(codes[row as usize]) % BINS];
                *bin = bin.plus(sums);
            }
            let mut low = Sums::default();
            for (bin, &sums) in histogram[..self.thresholds[feature].len()]
                .iter()
                .enumerate()
            {
                low = low.plus(sums);
                let high = total.minus(low);
                let gain = low.gain(growth) + high.gain(growth);
                if gain > best_gain && low.weight.min(high.weight) >= growth.least_weight {
                    (best, best_gain) = (Some((feature, bin)), gain);
                }
            }
        }
        best
    }
}

/// Midpoints that cut the values into bins of about equal size. A very common value, as zero often
/// is, uses up no more than its own bin.
fn thresholds(column: &[f32]) -> Vec<f32> {
    let mut sorted = column.to_vec();
    sorted.sort_unstable_by(f32::total_cmp);
    let runs: Vec<_> = sorted.chunk_by(|a, b| a == b).collect();
    let weight = |run: &[f32]| run.len().min(column.len().div_ceil(BINS));
    let bin_size = runs
        .iter()
        .map(|run| weight(run))
        .sum::<usize>()
        .div_ceil(BINS);
    let mut thresholds = Vec::new();
    let mut filled = 0;
    for pair in runs.windows(2) {
        filled += weight(pair[0]);
        if filled.max(weight(pair[1])) >= bin_size && thresholds.len() < BINS - 1 {
            thresholds.push(pair[0][0].midpoint(pair[1][0]));
            filled = 0;
        }
    }
    thresholds
}
