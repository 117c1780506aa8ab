//! One trained member of a pool, and the fusion of several members' scores.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Voting,
    gaussian_process::GaussianProcess,
    genetic_program::GeneticProgram,
    guided::Guided,
    inputs::{Inputs, View},
    linear::Linear,
    place::{Place, places},
    tree::Trees,
};

/// Model files number these variants: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Ranker {
    /// Ranks by the input with this index.
    Column(u16),
    Program(GeneticProgram),
    GaussianProcess(GaussianProcess),
    Forest(Trees),
    Svm(Linear),
    Linear(Linear),
    Boosted(Trees),
    Guided(Guided),
    /// The sum of the two.
    Refined(Guided, Trees),
}

impl Ranker {
    pub fn opinion(&self, inputs: &Inputs<'_>) -> Opinion {
        let (raw, scaled) = (
            || inputs.columns(View::Raw),
            || inputs.columns(View::Scaled),
        );
        let scores = match self {
            Self::Column(index) => raw()[usize::from(*index)].to_vec(),
            Self::Program(program) => program.scores(scaled()),
            Self::GaussianProcess(process) => process.scores(scaled(), inputs.rows),
            Self::Forest(trees) => trees.scores(scaled(), inputs.rows),
            Self::Svm(linear) => linear.scores(scaled(), inputs.rows),
            Self::Linear(linear) => linear.scores(raw(), inputs.rows),
            Self::Boosted(trees) => trees.scores(raw(), inputs.rows),
            Self::Guided(guided) => guided.scores(raw(), inputs.rows),
            Self::Refined(guided, trees) => {
                let corrections = trees.scores(raw(), inputs.rows);
                let scores = guided
                    .scores(raw(), inputs.rows)
                    .into_iter()
                    .zip(corrections);
                scores
                    .map(|(score, correction)| score + correction)
                    .collect()
            }
        };
        // An evolved formula can overflow on values that it never met in training.
        let finite = |score: f32| {
            if score.is_nan() {
                f32::MIN
            } else {
                score.clamp(f32::MIN, f32::MAX)
            }
        };
        let scores: Vec<f64> = scores.into_iter().map(finite).map(f64::from).collect();
        let is_log_odds = matches!(
            self,
            Self::Linear(_) | Self::Boosted(_) | Self::Guided(_) | Self::Refined(..)
        );
        let mut voted = scores.clone();
        if is_log_odds {
            discount_repeats(&mut voted, inputs);
        }
        Opinion {
            kind: std::mem::discriminant(self),
            is_log_odds,
            places: places(&voted),
            scores,
        }
    }

    /// Whether a ranker from a file can score a table of this many columns.
    pub fn is_sound(&self, columns: usize) -> bool {
        match self {
            Self::Column(index) => usize::from(*index) < columns,
            Self::Program(program) => program.is_sound(columns),
            Self::Guided(guided) => guided.is_sound(columns),
            Self::Refined(guided, trees) => guided.is_sound(columns) && trees.is_sound(columns),
            Self::Forest(trees) | Self::Boosted(trees) => trees.is_sound(columns),
            Self::GaussianProcess(_) | Self::Svm(_) | Self::Linear(_) => true,
        }
    }
}

/// What one ranker makes of one bug's candidates.
pub(super) struct Opinion {
    kind: std::mem::Discriminant<Ranker>,
    pub is_log_odds: bool,
    pub scores: Vec<f64>,
    /// What it votes by.
    pub places: Vec<Place>,
}

impl Opinion {
    /// Scores on a scale that other kinds share. Only listwise rankers have one of their own: for
    /// the others, the chance of holding the fault is taken to fall as 1 / place.
    fn log_odds(&self, candidate: usize) -> f64 {
        if self.is_log_odds {
            self.scores[candidate]
        } else {
            -libm::log(self.places[candidate].middle())
        }
    }
}

/// How an ensemble's opinions become one score for each candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Fusion {
    Vote(Voting),
    /// The softmax of the mean log odds, in which each kind of ranker has an equal say.
    Average,
}

impl Fusion {
    pub fn scores(self, opinions: &[&Opinion], inputs: &Inputs<'_>) -> Vec<f64> {
        match self {
            Self::Vote(voting) => {
                let voters: Vec<_> = opinions.iter().map(|opinion| &opinion.places).collect();
                voting.scores(&voters)
            }
            Self::Average => {
                let mut means = average(opinions);
                let greatest = means.iter().copied().fold(f64::MIN, f64::max);
                let total: f64 = means.iter().map(|mean| libm::exp(mean - greatest)).sum();
                if opinions.iter().any(|opinion| opinion.is_log_odds) {
                    discount_repeats(&mut means, inputs);
                }
                Vec::from_iter(means.iter().map(|mean| libm::exp(mean - greatest) / total))
            }
        }
    }
}

impl fmt::Display for Fusion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vote(voting) => voting.fmt(formatter),
            Self::Average => formatter.write_str("average"),
        }
    }
}

/// The mean log odds of each candidate.
fn average(opinions: &[&Opinion]) -> Vec<f64> {
    let peers = |of: &Opinion| {
        opinions
            .iter()
            .filter(|other| other.kind == of.kind)
            .count()
    };
    let shares: Vec<_> = opinions
        .iter()
        .map(|opinion| 1.0 / peers(opinion) as f64)
        .collect();
    let kinds: f64 = shares.iter().sum();
    let mut means = vec![0.0; opinions.first().map_or(0, |opinion| opinion.scores.len())];
    for (opinion, share) in opinions.iter().zip(shares) {
        for (candidate, mean) in means.iter_mut().enumerate() {
            *mean += share / kinds * opinion.log_odds(candidate);
        }
    }
    means
}

/// Two candidates can share a line, but only their first or last. A reader who has reached the less
/// likely one has already seen that line and found no fault there. So its chance is lowered by the
/// share of its lines that the reader has seen.
fn discount_repeats(log_odds: &mut [f64], inputs: &Inputs<'_>) {
    const KEPT_OF_A_SHOWN_LINE: f64 = 0.05;
    let Some((first, last)) = inputs.lines else {
        return;
    };
    let mut likeliest = rustc_hash::FxHashMap::<u32, f64>::default();
    for (row, &own) in log_odds.iter().enumerate() {
        for line in [first[row], last[row]] {
            let best = likeliest.entry(line as u32).or_insert(own);
            *best = best.max(own);
        }
    }
    for (row, own) in log_odds.iter_mut().enumerate() {
        let ends = [first[row], last[row]];
        let lines = f64::from(ends[1] - ends[0]).max(0.0) + 1.0;
        let ends = ends.iter().take(lines as usize);
        let shown = ends
            .filter(|&&line| likeliest[&(line as u32)] > *own)
            .count();
        if shown > 0 {
            *own += libm::log(1.0 - (1.0 - KEPT_OF_A_SHOWN_LINE) * shown as f64 / lines);
        }
    }
}
