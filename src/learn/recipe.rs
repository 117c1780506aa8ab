//! What to train, written as `POOL[/FUSION[/CONSTRUCTION]]`.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::{DeserializeOwned, value::StrDeserializer};
use serde::{Deserialize, Serialize};

use super::{Voting, model::MOST_RANKERS, ranker::Fusion};
use crate::score::{Scorer, unknown_formula};

/// One or more recipes. Among several, cross-validation within the training bugs picks one.
///
/// Each of a recipe's three parts can list alternatives: `paper/tie-1,tie-5/all,genetic` is four.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    text: String,
    pub(super) recipes: Vec<Recipe>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pool_text: String,
    pub(super) pool: Vec<Member>,
    pub(super) fusion: Fusion,
    pub(super) construction: Construction,
}

/// A ranker yet to be made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Member {
    Scorer(Scorer),
    Column(String),
    /// Rankers of one learner differ by their number, which seeds them.
    Learned(Learner, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Learner {
    Gp,
    Gpm,
    Forest,
    Svm,
    Linear,
    Boosted,
    Guided,
    Sum,
    Refined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Construction {
    All,
    Random,
    Greedy,
    Genetic,
    /// Train-and-select: the one ranker with the least wasted effort.
    Best,
}

/// What training can be tuned by. `train --help` explains each.
#[derive(Clone, Debug, PartialEq)]
pub struct TrainingOptions {
    pub seed: u64,
    pub only_columns: Vec<globset::Glob>,
    pub skip_columns: Vec<globset::Glob>,
    pub skip_scenarios: Vec<globset::Glob>,
    pub ridge: f32,
    pub bags: u16,
    pub rounds: u16,
    pub depth: u8,
    pub learning_rate: f32,
    pub feature_share: f32,
    pub leaf_weight: f32,
    pub leaf_penalty: f32,
}

impl Choice {
    /// Every technique of the CFS and EMF papers.
    pub fn of_the_papers() -> Result<Vec<Self>> {
        let mut texts: Vec<String> = Scorer::all().map(|scorer| scorer.to_string()).collect();
        texts.extend(
            ["scorers", "gp", "gpm", "forest", "svm", "paper/tie-5/best"].map(String::from),
        );
        for construction in ["all", "random", "greedy", "genetic"] {
            // The paper constructs no ensembles for basic voting.
            let schemes = ["basic", "tie", "rank"]
                .into_iter()
                .skip(usize::from(construction != "all"));
            for scheme in schemes {
                texts.extend([1, 3, 5].map(|k| format!("paper/{scheme}-{k}/{construction}")));
            }
        }
        texts.iter().map(|text| text.parse()).collect()
    }

    /// Whether any of its rankers sees more than the spectrum.
    pub fn reads_features(&self) -> bool {
        let mut members = self.recipes.iter().flat_map(|recipe| &recipe.pool);
        members.any(|member| !matches!(member, Member::Scorer(_)))
    }

    /// The scorers that vote in any of its recipes.
    pub fn scorers(&self) -> impl Iterator<Item = Scorer> {
        let members = self.recipes.iter().flat_map(|recipe| &recipe.pool);
        members.filter_map(|member| match member {
            Member::Scorer(scorer) => Some(*scorer),
            _ => None,
        })
    }
}

impl FromStr for Choice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.splitn(3, '/').map(|part| part.split(','));
        let pools = parts.next().into_iter().flatten();
        let fusions: Vec<_> = parts
            .next()
            .into_iter()
            .flatten()
            .map(parse_fusion)
            .collect::<Result<_>>()?;
        let constructions = parts.next().unwrap_or("all".split(','));
        let constructions: Vec<_> = constructions
            .map(parse_construction)
            .collect::<Result<_>>()?;
        let mut recipes = Vec::new();
        for pool_text in pools {
            let pool = parse_pool(pool_text)?;
            let usual = [usual_fusion(&pool)];
            for &fusion in if fusions.is_empty() {
                &usual[..]
            } else {
                &fusions
            } {
                for &construction in &constructions {
                    let counts_votes =
                        matches!(construction, Construction::Greedy | Construction::Genetic);
                    ensure!(
                        !counts_votes || fusion != Fusion::Average,
                        "greedy and genetic construction count votes; name a voting, as in `{pool_text}/tie-5/{}`",
                        name_of(construction)
                    );
                    recipes.push(Recipe {
                        pool_text: pool_text.to_owned(),
                        pool: pool.clone(),
                        fusion,
                        construction,
                    });
                }
            }
        }
        Ok(Self {
            text: text.to_owned(),
            recipes,
        })
    }
}

/// Listwise rankers are averaged, a lone ranker has no one to vote with, and the rest vote.
fn usual_fusion(pool: &[Member]) -> Fusion {
    let is_listwise = |member: &Member| {
        matches!(
            member,
            Member::Learned(
                Learner::Linear
                    | Learner::Boosted
                    | Learner::Guided
                    | Learner::Sum
                    | Learner::Refined,
                _
            )
        )
    };
    if pool.len() == 1 || pool.iter().any(is_listwise) {
        Fusion::Average
    } else {
        Fusion::Vote(Voting::DEFAULT)
    }
}

fn parse_pool(text: &str) -> Result<Vec<Member>> {
    let mut pool = Vec::new();
    for term in text.split('+') {
        let (name, count) = term
            .split_once('*')
            .map_or((term, None), |(name, count)| (name, Some(count)));
        if let Some(learner) = named(name) {
            let usual = match learner {
                Learner::Gp | Learner::Gpm | Learner::Forest => 30,
                Learner::Guided => 8,
                Learner::Svm
                | Learner::Linear
                | Learner::Boosted
                | Learner::Sum
                | Learner::Refined => 1,
            };
            let count = count
                .map_or(Ok(usual), str::parse)
                .ok()
                .filter(|count| (1..=200).contains(count));
            let count =
                count.with_context(|| format!("in {term:?}, the count must be from 1 to 200"))?;
            pool.extend((1..=count).map(|number| Member::Learned(learner, number)));
        } else if let Some(column) = term.strip_prefix("column:") {
            pool.push(Member::Column(column.to_owned()));
        } else if term == "paper" {
            pool.extend(parse_pool("gp+gpm+forest+svm")?);
        } else if term == "scorers" {
            pool.extend(Scorer::voters().map(Member::Scorer));
        } else {
            let others = [
                "paper", "scorers", "gp", "gpm", "forest", "svm", "linear", "boosted", "guided",
                "sum", "refined",
            ];
            let scorer = term.parse().map_err(|_| {
                anyhow!(
                    "{}; a pool can also hold {} and column:NAME",
                    unknown_formula(term, others),
                    others.join(", ")
                )
            })?;
            pool.push(Member::Scorer(scorer));
        }
    }
    ensure!(
        pool.len() <= MOST_RANKERS,
        "a pool can hold at most {MOST_RANKERS} rankers"
    );
    Ok(pool)
}

fn parse_fusion(text: &str) -> Result<Fusion> {
    if text == "average" {
        return Ok(Fusion::Average);
    }
    if let Some((scheme, k)) = text.split_once('-')
        && let (Some(scheme), Ok(k)) = (named(scheme), k.parse())
    {
        return Ok(Fusion::Vote(Voting { scheme, k }));
    }
    bail!(
        "{text:?} is no way to fuse rankers; use average, or basic-K, tie-K, rank-K or middle-K with K at least 1"
    )
}

fn parse_construction(text: &str) -> Result<Construction> {
    named(text).with_context(|| {
        format!("{text:?} is no ensemble construction; use all, random, greedy, genetic or best")
    })
}

/// A ranker's name in a model, such as `boosted-2` or `cfs-ig`, in words.
pub fn describe_ranker(name: &str) -> String {
    if let Ok(scorer) = name.parse::<Scorer>() {
        return scorer.in_words();
    }
    let learned = name.rsplit_once('-');
    let Some((learner, number)) = learned.and_then(|(kind, number)| Some((named(kind)?, number)))
    else {
        return format!("the column {name}");
    };
    let kind = match learner {
        Learner::Guided | Learner::Linear | Learner::Sum => "weighted evidence",
        Learner::Boosted => "boosted decision trees",
        Learner::Refined => "weighted evidence corrected by decision trees",
        Learner::Forest => "random forest",
        Learner::Gp => "evolved formula",
        Learner::Gpm => "likeness to known bugs",
        Learner::Svm => "support vector machine",
    };
    format!("{kind} {number}")
}

/// The variant of an enum that has this name, in any case.
fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<serde::de::value::Error>::new(
        &name.to_lowercase(),
    ))
    .ok()
}

fn name_of(variant: impl Serialize) -> String {
    let name = serde_json::to_value(variant).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}

impl fmt::Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}/{}/{}",
            self.pool_text,
            self.fusion,
            name_of(self.construction)
        )
    }
}

impl fmt::Display for Member {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scorer(scorer) => scorer.fmt(formatter),
            Self::Column(name) => name.fmt(formatter),
            Self::Learned(learner, number) => write!(formatter, "{}-{number}", name_of(*learner)),
        }
    }
}
