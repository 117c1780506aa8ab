//! Trains the rankers that some recipes call for, each of them once.

use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use globset::{Glob, GlobSet};
use rayon::prelude::*;

use super::{
    Bug, Recipe, SCORER_PREFIX, TrainingOptions, TrainingProgress,
    boosting::boosted_trees,
    gaussian_process::GaussianProcess,
    genetic_program::GeneticProgram,
    guided::Guided,
    inputs::{Inputs, View},
    linear::Linear,
    model::MOST_COLUMNS,
    pilot::{Surveyed, survey},
    random,
    ranker::{Opinion, Ranker},
    recipe::{Learner, Member},
    sample::{Example, Sample, every_row},
    table::{ColumnRole, FIRST_LINE, LAST_LINE},
    tree::Trees,
};

/// The order of the columns: first those to learn from, then those that only vote.
pub(super) struct ColumnOrder {
    pub columns: Vec<String>,
    pub features: usize,
}

impl ColumnOrder {
    pub fn new<'recipe>(
        bugs: &[Bug],
        recipes: impl Iterator<Item = &'recipe Recipe>,
        options: &TrainingOptions,
    ) -> Result<Self> {
        let mut known: Vec<&str> = bugs
            .iter()
            .flat_map(|bug| &bug.causes)
            .flat_map(|cause| cause.table.columns())
            .map(|column| column.0)
            .collect();
        known.sort_unstable();
        known.dedup();
        ensure!(
            known.len() <= MOST_COLUMNS,
            "a table can have at most {MOST_COLUMNS} columns"
        );
        let glob_set = |globs: &[Glob]| GlobSet::new(globs);
        let (only, skip) = (
            glob_set(&options.only_columns)?,
            glob_set(&options.skip_columns)?,
        );
        let is_feature = |name: &str| {
            !name.starts_with(SCORER_PREFIX)
                && ![FIRST_LINE, LAST_LINE].contains(&name)
                && (only.is_empty() || only.is_match(name))
                && !skip.is_match(name)
        };
        let mut columns: Vec<String> = known
            .iter()
            .filter(|name| is_feature(name))
            .map(|&name| name.into())
            .collect();
        let features = columns.len();
        for member in recipes.flat_map(|recipe| &recipe.pool) {
            if let Member::Learned(learner, _) = member {
                ensure!(
                    features > 0,
                    "no column is left to learn from; check --only-columns and --skip-columns"
                );
                let is_directed = |name: &String| ColumnRole::of(name).direction().is_some();
                ensure!(
                    !matches!(learner, Learner::Guided | Learner::Refined)
                        || columns.iter().any(is_directed),
                    "`guided` learns from columns whose names end in `:up` or `:down`, and there is none; try `linear+boosted`"
                );
            } else if let Some(name) =
                column_names(member).find(|name| known.contains(&name.as_str()))
            {
                if !columns.contains(&name) {
                    columns.push(name);
                }
            } else {
                bail!(
                    "the bugs have no column named {:?} to rank by",
                    member.to_string()
                );
            }
        }
        Ok(Self { columns, features })
    }

    pub fn examples<'bug>(&self, bugs: &'bug [Bug]) -> Vec<Example<'bug>> {
        let of_bug = |bug: &'bug Bug| {
            (bug.causes.iter().enumerate()).map(move |(cause, candidates)| Example {
                bug,
                cause,
                inputs: Inputs::new(&candidates.table, &self.columns),
            })
        };
        bugs.iter().flat_map(of_bug).collect()
    }

    fn column_ranker(&self, member: &Member) -> Ranker {
        let index = column_names(member)
            .find_map(|name| self.columns.iter().position(|column| *column == name));
        Ranker::Column(index.expect("the layout holds every member's column") as u16)
    }
}

/// The columns that a member may rank by, best first: a table from elsewhere may hold a formula as
/// an ordinary feature.
fn column_names(member: &Member) -> impl Iterator<Item = String> {
    let own = matches!(member, Member::Scorer(_)).then(|| format!("{SCORER_PREFIX}{member}"));
    own.into_iter().chain([member.to_string()])
}

pub(super) struct Pool {
    members: Vec<Member>,
    pub rankers: Vec<Ranker>,
}

impl Pool {
    pub fn train(
        recipes: &[&Recipe],
        examples: &[&Example<'_>],
        order: &ColumnOrder,
        options: &TrainingOptions,
        progress: &dyn TrainingProgress,
    ) -> Result<Self> {
        let members = distinct_members(recipes);
        ensure!(
            examples.iter().any(|example| example.teaches())
                || !members
                    .iter()
                    .any(|member| matches!(member, Member::Learned(..))),
            "no training bug has both a faulty and an innocent candidate; label more bugs, in more groups"
        );
        let trainer = Trainer {
            examples,
            names: &order.columns[..order.features],
            options,
            surveyed: OnceLock::new(),
        };
        let ranker = |member: &Member| {
            let ranker = match *member {
                Member::Learned(learner, _) => trainer.train(learner, member),
                _ => order.column_ranker(member),
            };
            progress.advance(1);
            ranker
        };
        let rankers = members.par_iter().with_max_len(1).map(ranker).collect();
        Ok(Self { members, rankers })
    }

    /// The indices of a recipe's rankers.
    pub fn indices(&self, recipe: &Recipe) -> Vec<usize> {
        let index = |member| self.members.iter().position(|known| known == member);
        recipe.pool.iter().filter_map(index).collect()
    }

    pub fn name(&self, index: usize) -> String {
        self.members[index].to_string()
    }

    pub fn opinions(&self, example: &Example<'_>) -> Vec<Opinion> {
        self.rankers
            .iter()
            .map(|ranker| ranker.opinion(&example.inputs))
            .collect()
    }
}

pub(super) fn distinct_members(recipes: &[&Recipe]) -> Vec<Member> {
    let mut seen = rustc_hash::FxHashSet::default();
    let members = recipes.iter().flat_map(|recipe| &recipe.pool);
    members
        .filter(|&member| seen.insert(member))
        .cloned()
        .collect()
}

struct Trainer<'a, 'bug> {
    examples: &'a [&'a Example<'bug>],
    /// Of the columns to learn from.
    names: &'a [String],
    options: &'a TrainingOptions,
    surveyed: OnceLock<Vec<Surveyed<'a, 'bug>>>,
}

impl<'a, 'bug> Trainer<'a, 'bug> {
    fn train(&self, learner: Learner, member: &Member) -> Ranker {
        let random = &mut random(self.options.seed, member);
        // Each of the paper's rankers sees its own sample, which adds to their diversity.
        let mut sample =
            |innocent| Sample::uniform(self.examples, self.names.len(), innocent, random);
        let whole = || Sample::new(self.examples, self.names.len(), View::Raw, every_row);
        match learner {
            Learner::Gp => Ranker::Program(GeneticProgram::evolve(&sample(24), random)),
            Learner::Gpm => Ranker::GaussianProcess(GaussianProcess::fit(&sample(12), random)),
            Learner::Forest => Ranker::Forest(Trees::random_forest(&sample(32), random)),
            Learner::Svm => Ranker::Svm(Linear::ranking_svm(&sample(128))),
            Learner::Guided => Ranker::Guided(Guided::fit(self.surveyed(), self.names, random)),
            Learner::Sum => Ranker::Linear(Linear::sum(&whole())),
            Learner::Linear => {
                Ranker::Linear(Linear::listwise(&whole(), self.options.ridge.into()))
            }
            Learner::Boosted => Ranker::Boosted(boosted_trees(
                self.surveyed(),
                self.names.len(),
                None,
                self.options,
                random,
            )),
            Learner::Refined => {
                let base = Guided::fit(self.surveyed(), self.names, random);
                let features = self.names.len();
                let trees =
                    boosted_trees(self.surveyed(), features, Some(&base), self.options, random);
                Ranker::Refined(base, trees)
            }
        }
    }

    fn surveyed(&self) -> &[Surveyed<'a, 'bug>] {
        self.surveyed.get_or_init(|| {
            let random = &mut random(self.options.seed, "pilot");
            survey(
                self.examples,
                self.names.len(),
                self.options.ridge.into(),
                random,
            )
        })
    }
}
