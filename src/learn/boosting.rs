//! Gradient-boosted trees on the listwise loss.

use rand::RngExt;
use rayon::prelude::*;

use super::{
    Random, TrainingOptions,
    guided::Guided,
    inputs::View,
    pilot::Surveyed,
    sample::Sample,
    tree::{Bins, DecisionTree, Growth, Sums, Trees},
};

/// The mean of several boosted models, each from its own sample of the candidates. With a `base`,
/// they learn what to add to its scores.
pub(super) fn boosted_trees(
    examples: &[Surveyed<'_, '_>],
    features: usize,
    base: Option<&Guided>,
    options: &TrainingOptions,
    random: &mut Random,
) -> Trees {
    let seed = random.random();
    let bags = (0..options.bags).into_par_iter().flat_map_iter(|bag| {
        let random = &mut super::random(seed, bag);
        let drawn = examples.iter().map(|example| example.draw(random));
        let sample = Sample::of_drawn(drawn, &Vec::from_iter(0..features), View::Raw);
        let mut trees = boost(&sample, base, options, random);
        trees
            .iter_mut()
            .for_each(|tree| tree.scale(1.0 / f32::from(options.bags)));
        trees
    });
    Trees(bags.collect())
}

/// Each tree takes a Newton step on a random half of the bugs.
fn boost(
    sample: &Sample,
    base: Option<&Guided>,
    options: &TrainingOptions,
    random: &mut Random,
) -> Vec<DecisionTree> {
    let bins = Bins::new(sample);
    let growth = Growth {
        depth: options.depth,
        features_a_split: (sample.columns.len() as f32 * options.feature_share).ceil() as usize,
        least_weight: options.leaf_weight,
        penalty: options.leaf_penalty,
        shrinkage: options.learning_rate,
    };
    let mut scores = match base {
        Some(base) => base.scores(&sample.columns, sample.rows()),
        None => vec![0.0; sample.rows()],
    };
    let mut rows = Vec::new();
    let round = |_| {
        rows.clear();
        for bug in sample.bugs.iter().filter(|_| random.random()) {
            sample.listwise_loss(bug, &scores, |row, chance, slope| {
                let weight = chance * (1.0 - chance / sample.multiplicity[row]);
                rows.push((
                    row as u32,
                    Sums {
                        target: -slope,
                        weight,
                    },
                ));
            });
        }
        let tree = DecisionTree::grow(&bins, &mut rows, &growth, random);
        tree.add_to(&mut scores, &sample.columns);
        tree
    };
    (0..options.rounds).map(round).collect()
}
