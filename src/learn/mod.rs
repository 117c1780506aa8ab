//! Rankers, voting, ensemble construction and measures. Numbers only: nothing here knows what a
//! block or a feature means.
//!
//! A [`Recipe`] names a pool of learners, a way to choose an ensemble from it, and a way to fuse
//! the ensemble's scores. [`train`] turns recipes and labelled [`Bug`]s into a [`Model`], and
//! [`cross_validate`] measures them. The result depends on the seed and never on the threads.

mod boosting;
mod construction;
mod gaussian_process;
mod genetic_program;
mod guided;
mod inputs;
mod linear;
mod measure;
mod minimise;
mod model;
mod pilot;
mod place;
mod pool;
mod ranker;
mod recipe;
mod sample;
mod statistics;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod validation;
mod voting;

pub use measure::{BLOCK_CUTOFFS, FUNCTION_CUTOFFS, Measures, PAPER_CUTOFFS};
pub use model::{Judgement, MAGIC as MODEL_MAGIC, Model};
pub use place::{Place, interleave, places};
pub use recipe::{Choice, Recipe, TrainingOptions, describe_ranker};
pub use statistics::Comparison;
pub use table::{
    Bug, Candidates, FIRST_LINE, LAST_LINE, Label, SCORER_PREFIX, Table, is_meaningful_name,
};
pub use tree::GREATEST_DEPTH;
pub use validation::{TrainingProgress, cross_validate, measure_model, train};
pub use voting::{Scheme, Voting};

use std::fmt::Display;

use rand::SeedableRng;

type Random = rand_pcg::Pcg64Mcg;

/// A generator for one purpose, so that no task's numbers depend on which others run.
fn random(seed: u64, purpose: impl Display) -> Random {
    let purpose = purpose.to_string();
    Random::seed_from_u64(xxhash_rust::xxh3::xxh3_64_with_seed(
        purpose.as_bytes(),
        seed,
    ))
}
