//! The flags that tune training.

use anyhow::{Result, ensure};
use globset::Glob;

use crate::learn::{GREATEST_DEPTH, TrainingOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Learning")]
pub(super) struct TrainingArgs {
    /// Seeds every random choice
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Learn only from columns whose names match one of these globs
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    only_columns: Vec<Glob>,
    /// Don't learn from columns whose names match one of these globs
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    skip_columns: Vec<Glob>,
    /// Don't learn from bugs whose scenarios match one of these globs; `eval` still measures them
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    skip_scenarios: Vec<Glob>,
    /// Ridge penalty of `linear`
    #[arg(long, default_value_t = 30.0, value_parser = positive)]
    ridge: f32,
    /// Models that `boosted` averages
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=100))]
    bags: u16,
    /// Trees in each of those models
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u16).range(1..=5_000))]
    rounds: u16,
    /// Depth of those trees
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=i64::from(GREATEST_DEPTH)))]
    depth: u8,
    /// Share of a full step that each tree takes
    #[arg(long, default_value_t = 0.05, value_parser = positive)]
    learning_rate: f32,
    /// Share of the columns that each split considers
    #[arg(long, default_value_t = 0.15, value_parser = positive)]
    feature_share: f32,
    /// Least weight of a leaf, where a whole bug weighs about 1
    #[arg(long, default_value_t = 2.0, value_parser = positive)]
    leaf_weight: f32,
    /// Ridge penalty on a leaf's value
    #[arg(long, default_value_t = 5.0, value_parser = positive)]
    leaf_penalty: f32,
}

impl TrainingArgs {
    pub fn resolve(self) -> TrainingOptions {
        TrainingOptions {
            seed: self.seed,
            only_columns: self.only_columns,
            skip_columns: self.skip_columns,
            skip_scenarios: self.skip_scenarios,
            ridge: self.ridge,
            bags: self.bags,
            rounds: self.rounds,
            depth: self.depth,
            learning_rate: self.learning_rate,
            feature_share: self.feature_share,
            leaf_weight: self.leaf_weight,
            leaf_penalty: self.leaf_penalty,
        }
    }
}

fn positive(text: &str) -> Result<f32> {
    let number: f32 = text.parse()?;
    ensure!(
        number > 0.0 && number <= 1e6,
        "expected a number above zero and at most a million"
    );
    Ok(number)
}
