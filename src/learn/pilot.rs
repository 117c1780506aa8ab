//! Draws the rows that a listwise learner trains on.
//!
//! An application's failure has thousands of candidates, and the few plausible ones decide the loss.
//! A quick first ranker says which those are. They are drawn most often, and each other row that is
//! drawn stands in for the ones left out.

use rand::{RngExt, seq::index};

use super::{
    Random,
    inputs::View,
    linear::Linear,
    sample::{Example, Rows, Sample, softmax},
};

/// Of one bug: about how many rows are drawn by their plausibility, and how many without regard to it.
const BY_PILOT: f32 = 80.0;
const AT_RANDOM: f32 = 20.0;
/// The innocent rows of each bug that the pilot itself learns from.
const PILOT_ROWS: usize = 48;

/// An example, with each row's chance of being drawn.
pub(super) struct Surveyed<'a, 'bug> {
    pub example: &'a Example<'bug>,
    chances: Vec<f32>,
}

pub(super) fn survey<'a, 'bug>(
    examples: &[&'a Example<'bug>],
    features: usize,
    ridge: f64,
    random: &mut Random,
) -> Vec<Surveyed<'a, 'bug>> {
    let sample = Sample::new(examples, features, View::Raw, |example| {
        let labels = example.labels();
        let drawn = index::sample(random, labels.len(), PILOT_ROWS.min(labels.len()));
        let multiplicity = labels.len() as f32 / drawn.len() as f32;
        let innocent = drawn.into_iter().filter(|&row| !labels[row].is_faulty());
        let faulty = (0..labels.len()).filter(|&row| labels[row].is_faulty());
        (faulty
            .map(|row| (row, 1.0))
            .chain(innocent.map(|row| (row, multiplicity))))
        .collect()
    });
    let pilot = Linear::listwise(&sample, ridge);
    let survey = |&example: &&'a Example<'bug>| {
        let rows = example.inputs.rows;
        // Halving the scores spreads the draw to the runners-up.
        let scores = pilot.scores(example.inputs.columns(View::Raw), rows);
        let scores: Vec<_> = scores.iter().map(|score| score / 2.0).collect();
        let (_, plausibility) = softmax(&scores, &vec![1.0; rows]);
        let chances = (example.labels().iter().zip(plausibility)).map(|(label, plausibility)| {
            let chance = BY_PILOT * plausibility + AT_RANDOM / rows as f32;
            (f32::from(label.is_faulty()) + chance).min(1.0)
        });
        Surveyed {
            example,
            chances: chances.collect(),
        }
    };
    examples.iter().map(survey).collect()
}

impl<'a, 'bug> Surveyed<'a, 'bug> {
    pub fn draw(&self, random: &mut Random) -> (&'a Example<'bug>, Rows) {
        let drawn = (self.chances.iter().enumerate())
            .filter(|(_, chance)| random.random::<f32>() < **chance);
        (
            self.example,
            drawn.map(|(row, chance)| (row, 1.0 / chance)).collect(),
        )
    }
}
