//! The flags that choose how to rank.

use std::fmt::Write;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::Deserialize;

use crate::analysis::{Technique, built_in_model};
use crate::cli::UsageError;
use crate::features;
use crate::learn::{Model, SCORER_PREFIX, Scheme, Voting};
use crate::score::{Scorer, unknown_formula};

/// A hundred times the limit for the built-in model.
const MOST_MODEL_BYTES: u64 = 200 << 20;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Ranking")]
pub(in crate::cli) struct TechniqueArgs {
    /// How to rank: emf, the learned ensemble, or any name that `cargo faultloc formulas` lists
    /// [default: emf]
    #[arg(long, value_name = "NAME", conflicts_with = "model")]
    pub formula: Option<FormulaName>,
    /// Rank with a model that `cargo faultloc train` made
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// Let the ensemble's rankers vote by this scheme
    #[arg(long, value_name = "SCHEME")]
    pub voting: Option<Scheme>,
    /// Let each ranker vote for its first K places
    #[arg(short = 'k', long, value_name = "K")]
    pub top_k: Option<NonZeroU32>,
}

impl TechniqueArgs {
    /// A flag that names a technique replaces the configured one together with its voting.
    pub fn or(self, configured: Self) -> Self {
        if self.formula.is_some() || self.model.is_some() {
            return self;
        }
        Self {
            voting: self.voting.or(configured.voting),
            top_k: self.top_k.or(configured.top_k),
            ..configured
        }
    }

    pub fn resolve(&self) -> Result<Technique> {
        let mut technique = match (self.formula, &self.model) {
            (Some(_), Some(_)) => bail!(UsageError(
                "give either a formula or a model, not both".into()
            )),
            (None, Some(path)) => Technique::Model(load_model(path, false)?),
            (None | Some(FormulaName::Emf), None) => Technique::BuiltIn(built_in_model()),
            (Some(FormulaName::Vote), None) => Technique::Vote(Voting::DEFAULT),
            (Some(FormulaName::Scorer(scorer)), None) => Technique::Scorer(scorer),
        };
        if self.voting.is_some() || self.top_k.is_some() {
            let adjusted = |usual: Voting| Voting {
                scheme: self.voting.unwrap_or(usual.scheme),
                k: self.top_k.unwrap_or(usual.k),
            };
            match &mut technique {
                Technique::Scorer(scorer) => bail!(UsageError(format!(
                    "`{scorer}` ranks alone; --voting and -k go with emf, vote or a model"
                ))),
                Technique::Vote(voting) => *voting = adjusted(*voting),
                Technique::BuiltIn(model) | Technique::Model(model) => {
                    model.set_voting(adjusted(model.voting().unwrap_or(Voting::DEFAULT)));
                }
            }
        }
        Ok(technique)
    }
}

/// A model that `amends` a first ranking reads none of a run's own features.
pub(super) fn load_model(path: &Path, amends: bool) -> Result<Model> {
    read_model(path, amends)
        .with_context(|| format!("could not load the model `{}`", path.display()))
}

fn read_model(path: &Path, amends: bool) -> Result<Model> {
    let mut bytes = Vec::new();
    fs_err::File::open(path)?
        .take(MOST_MODEL_BYTES)
        .read_to_end(&mut bytes)?;
    let model = Model::from_bytes(&bytes)?;
    let features = features::names();
    let is_known = |name: &String| name.starts_with(SCORER_PREFIX) || features.contains(name);
    match (model.columns().iter().any(is_known), amends) {
        (false, false) => {
            bail!("it was trained on none of the features that a run gives; train it on labels")
        }
        (true, true) => {
            bail!("it was trained without `--edited` or `--probed`; leave those out here too")
        }
        _ => Ok(model),
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(in crate::cli) enum FormulaName {
    Emf,
    Vote,
    Scorer(Scorer),
}

impl FromStr for FormulaName {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase() {
            "emf" => Ok(Self::Emf),
            "vote" => Ok(Self::Vote),
            _ => name
                .parse()
                .map(Self::Scorer)
                .map_err(|_| unknown_formula(name, ["emf", "vote"])),
        }
    }
}

impl TryFrom<String> for FormulaName {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

/// Every name that `--formula` takes, with its definition.
pub(super) fn listing() -> String {
    let ensembles = [
        (
            "emf",
            "the learned ensemble, which also sees the failure, the code and the change (default)",
        ),
        ("vote", "a vote among the formulas and the cfs- selectors"),
    ];
    let ensembles = ensembles.map(|(name, definition)| (name, definition.to_owned()));
    let scorers = Scorer::all().map(|scorer| (scorer.name(), scorer.definition()));
    let mut text = String::new();
    for (name, definition) in ensembles.into_iter().chain(scorers) {
        _ = writeln!(text, "{name:16} {definition}");
    }
    text + "\nOf n tests, ef failing and ep passing ones ran the block; nf and np did not.\n"
}
