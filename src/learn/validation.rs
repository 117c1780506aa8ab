//! Training and cross-validation. Whatever is chosen is chosen from the training bugs alone.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::{Result, ensure};
use globset::GlobSet;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{
    Bug, Choice, Label, Measures, Model, Recipe, TrainingOptions,
    construction::{Ballots, ensembles},
    measure::RankedBug,
    place::{interleave, places},
    pool::{ColumnOrder, Pool, distinct_members},
    random,
    ranker::{Fusion, Opinion, Ranker},
    recipe::Construction,
    sample::Example,
};

/// Of the cross-validation that picks among a choice's recipes.
const INNER_FOLDS: usize = 3;

/// Hears of work as it is planned and done, from any thread.
pub trait TrainingProgress: Sync {
    fn plan(&self, steps: usize);
    fn advance(&self, steps: usize);
}

/// Trains on all of `bugs`.
pub fn train(
    bugs: &[Bug],
    choice: &Choice,
    options: &TrainingOptions,
    progress: &dyn TrainingProgress,
) -> Result<Model> {
    let order = ColumnOrder::new(bugs, choice.recipes.iter(), options)?;
    let examples = order.examples(bugs);
    let examples: Vec<_> = examples.iter().collect();
    let study = Study {
        order: &order,
        options,
        progress,
    };
    progress.plan(steps(&[&choice.recipes]));
    let recipe = study.choose(&choice.recipes, &examples)?;
    let (pool, mut ensembles) = study.fit(&[recipe], &examples)?;
    let mut rankers: Vec<_> = (ensembles.swap_remove(0).swap_remove(0).into_iter())
        .map(|index| (pool.name(index), pool.rankers[index].clone()))
        .collect();
    // A model names only the columns that it uses, so that no others need be computed.
    let learns = (rankers.iter()).any(|(_, ranker)| !matches!(ranker, Ranker::Column(_)));
    let mut columns = order.columns[..if learns { order.features } else { 0 }].to_vec();
    for (_, ranker) in &mut rankers {
        if let Ranker::Column(index) = ranker {
            let name = &order.columns[usize::from(*index)];
            if !columns.contains(name) {
                columns.push(name.clone());
            }
            *index = columns.iter().take_while(|other| *other != name).count() as u16;
        }
    }
    Ok(Model {
        recipe: recipe.to_string(),
        columns,
        fusion: recipe.fusion,
        rankers,
    })
}

/// The measures of each choice, by scenario, with every bug ranked by models that saw none of its
/// group. Choices share each fold's rankers.
pub fn cross_validate(
    bugs: &[Bug],
    choices: &[Choice],
    folds: usize,
    options: &TrainingOptions,
    progress: &dyn TrainingProgress,
) -> Result<Vec<BTreeMap<String, Measures>>> {
    let order = ColumnOrder::new(
        bugs,
        choices.iter().flat_map(|choice| &choice.recipes),
        options,
    )?;
    let examples = order.examples(bugs);
    let choices: Vec<_> = choices
        .iter()
        .map(|choice| choice.recipes.as_slice())
        .collect();
    let study = Study {
        order: &order,
        options,
        progress,
    };
    study.cross_validate(&choices, &examples.iter().collect::<Vec<_>>(), folds)
}

/// The measures of a model as it is, by scenario. It must not have been trained on these bugs.
pub fn measure_model(bugs: &[Bug], model: &Model, seed: u64) -> BTreeMap<String, Measures> {
    let rank = |bug: &Bug| {
        let causes = bug.causes.iter();
        join_causes(causes.map(|cause| (&cause.labels[..], model.scores(&cause.table))))
    };
    let mut results = ByScenario::new();
    for (bug, ranking) in bugs
        .iter()
        .zip(Vec::from_par_iter(bugs.par_iter().map(rank)))
    {
        add_bug(&mut results, bug, &[ranking], seed);
    }
    results
}

fn add_bug(results: &mut ByScenario, bug: &Bug, rankings: &[RankedBug], seed: u64) {
    let random = &mut random(seed, format_args!("ties of {}", bug.name));
    let measures = results.entry(bug.scenario.clone()).or_default();
    measures.add_bug(&bug.name, rankings, random);
}

/// The rankers and ensembles to be made in one fold.
fn steps(choices: &[&[Recipe]]) -> usize {
    let first_recipes: Vec<_> = choices.iter().map(|recipes| &recipes[0]).collect();
    distinct_members(&first_recipes).len() + choices.len()
}

type ByScenario = BTreeMap<String, Measures>;
/// The indices of the rankers in each repetition of one recipe.
type Repetitions = Vec<Vec<usize>>;

struct Study<'a> {
    order: &'a ColumnOrder,
    options: &'a TrainingOptions,
    progress: &'a dyn TrainingProgress,
}

impl Study<'_> {
    fn cross_validate(
        &self,
        choices: &[&[Recipe]],
        examples: &[&Example<'_>],
        folds: usize,
    ) -> Result<Vec<ByScenario>> {
        let folds = split(examples, folds, self.options.seed);
        self.progress.plan(folds.len() * steps(choices));
        let results: Vec<_> = (folds.par_iter())
            .map(|(training, held_out)| self.run_fold(choices, training, held_out))
            .collect::<Result<_>>()?;
        let mut totals = vec![ByScenario::new(); choices.len()];
        for fold in results {
            for (total, result) in totals.iter_mut().zip(fold) {
                for (scenario, measures) in result {
                    total.entry(scenario).or_default().add(&measures);
                }
            }
        }
        Ok(totals)
    }

    fn run_fold(
        &self,
        choices: &[&[Recipe]],
        training: &[&Example<'_>],
        held_out: &[&Example<'_>],
    ) -> Result<Vec<ByScenario>> {
        let recipes: Vec<_> = choices
            .iter()
            .map(|recipes| self.choose(recipes, training))
            .collect::<Result<_>>()?;
        let (pool, ensembles) = self.fit(&recipes, training)?;
        let mut results = vec![ByScenario::new(); choices.len()];
        for causes in held_out.chunk_by(|a, b| std::ptr::eq(a.bug, b.bug)) {
            let bug = causes[0].bug;
            let opinions: Vec<_> = causes.iter().map(|cause| pool.opinions(cause)).collect();
            (&mut results, &recipes, &ensembles)
                .into_par_iter()
                .for_each(|(result, recipe, repetitions)| {
                    let rankings: Vec<_> = repetitions
                        .iter()
                        .map(|ensemble| rank_bug(causes, &opinions, ensemble, recipe))
                        .collect();
                    add_bug(result, bug, &rankings, self.options.seed);
                });
        }
        Ok(results)
    }

    /// The recipe with the greatest sum of block@1, block@5 and block@10, or the first of those.
    fn choose<'recipe>(
        &self,
        recipes: &'recipe [Recipe],
        examples: &[&Example<'_>],
    ) -> Result<&'recipe Recipe> {
        if let [only] = recipes {
            return Ok(only);
        }
        ensure!(
            !examples.is_empty(),
            "choosing among recipes takes bugs in at least three groups"
        );
        let choices: Vec<_> = recipes.chunks(1).collect();
        let results = self.cross_validate(&choices, examples, INNER_FOLDS)?;
        let hits = |index: usize| {
            results[index]
                .values()
                .flat_map(|measures| measures.block)
                .sum::<f64>()
        };
        let best = (0..recipes.len()).fold(0, |best, index| {
            if hits(index) > hits(best) {
                index
            } else {
                best
            }
        });
        Ok(&recipes[best])
    }

    fn fit(
        &self,
        recipes: &[&Recipe],
        examples: &[&Example<'_>],
    ) -> Result<(Pool, Vec<Repetitions>)> {
        let skipped = GlobSet::new(&self.options.skip_scenarios)?;
        let mut examples = examples.to_vec();
        examples.retain(|example| !skipped.is_match(&example.bug.scenario));
        let examples = &examples[..];
        let pool = Pool::train(recipes, examples, self.order, self.options, self.progress)?;
        let greatest_k = (recipes.iter())
            .filter(|recipe| {
                !matches!(
                    recipe.construction,
                    Construction::All | Construction::Random
                )
            })
            .map(|recipe| match recipe.fusion {
                Fusion::Vote(voting) => voting.k.get(),
                Fusion::Average => 0,
            })
            .max();
        let ballots = match greatest_k {
            Some(k) => self.ballots(recipes, &pool, examples, k)?,
            None => Vec::new(),
        };
        let construct = |recipe: &&Recipe| {
            let ensembles = ensembles(recipe, &pool.indices(recipe), &ballots, self.options.seed);
            self.progress.advance(1);
            ensembles
        };
        let ensembles = recipes.par_iter().map(construct).collect();
        Ok((pool, ensembles))
    }

    /// A ranker that has learnt its bugs by heart would win on those. So each half of the bugs is
    /// ranked by a pool that was trained on the other, where there are bugs enough for that.
    fn ballots<'bug>(
        &self,
        recipes: &[&Recipe],
        whole: &Pool,
        examples: &[&Example<'bug>],
        k: u32,
    ) -> Result<Vec<Ballots<'bug>>> {
        let cast = |pool: &Pool, examples: &[&Example<'bug>]| {
            let ballots = (examples.par_iter())
                .map(|example| Ballots::new(example.labels(), &pool.opinions(example), k));
            Vec::from_par_iter(ballots)
        };
        let halves = split(examples, 2, self.options.seed);
        if !(halves.iter()).all(|(training, _)| training.iter().any(|example| example.teaches())) {
            return Ok(cast(whole, examples));
        }
        self.progress.plan(2 * whole.rankers.len());
        let mut ballots = Vec::new();
        for (training, held_out) in halves {
            let pool = Pool::train(recipes, &training, self.order, self.options, self.progress)?;
            ballots.extend(cast(&pool, &held_out));
        }
        Ok(ballots)
    }
}

/// Ranks each cause, given the pool's `opinions` on it, and joins the rankings as a report does.
fn rank_bug(
    causes: &[&Example<'_>],
    opinions: &[Vec<Opinion>],
    ensemble: &[usize],
    recipe: &Recipe,
) -> RankedBug {
    let mut fault_has_vote = false;
    let scores = causes.iter().zip(opinions).map(|(cause, opinions)| {
        let opinions: Vec<_> = ensemble.iter().map(|&index| &opinions[index]).collect();
        let has_vote = |row: usize| match recipe.fusion {
            Fusion::Vote(voting) if recipe.construction != Construction::Best => {
                (opinions.iter()).any(|opinion| voting.vote(opinion.places[row]) > 0)
            }
            _ => true,
        };
        let mut rows = cause.labels().iter().enumerate();
        fault_has_vote |= rows.any(|(row, label)| label.is_faulty() && has_vote(row));
        (
            cause.labels(),
            recipe.fusion.scores(&opinions, &cause.inputs),
        )
    });
    let joined = join_causes(scores);
    RankedBug {
        fault_has_vote,
        ..joined
    }
}

/// Takes each cause's labels and scores. Every fault that is ranked counts as having a vote.
fn join_causes<'a>(causes: impl Iterator<Item = (&'a [Label], Vec<f64>)>) -> RankedBug {
    let mut ranked = Vec::new();
    for (number, (labels, scores)) in causes.enumerate() {
        let rows = places(&scores).into_iter().zip(labels);
        ranked.extend(rows.map(|(place, &label)| (number, place, label)));
    }
    let joined = interleave(ranked, |label| label.id).into_iter();
    let (scores, labels) = joined
        .map(|(_, place, label)| (-f64::from(place.first), label))
        .unzip();
    RankedBug {
        labels,
        scores,
        fault_has_vote: true,
    }
}

/// The training and held-out bugs of each fold. Each group goes whole to the fold that has the
/// fewest bugs so far. The largest go first, and equal ones in random order.
fn split<'a, 'bug>(
    examples: &[&'a Example<'bug>],
    folds: usize,
    seed: u64,
) -> Vec<(Vec<&'a Example<'bug>>, Vec<&'a Example<'bug>>)> {
    let mut sizes = BTreeMap::<&str, usize>::new();
    for example in examples {
        *sizes.entry(&example.bug.group).or_default() += usize::from(example.cause == 0);
    }
    let mut groups: Vec<_> = sizes.into_iter().collect();
    groups.shuffle(&mut random(seed, "folds"));
    groups.sort_by_key(|&(_, size)| Reverse(size));
    let mut dealt = vec![(0, Vec::new()); folds.min(groups.len())];
    for (group, size) in groups {
        if let Some(smallest) = dealt.iter_mut().min_by_key(|fold| fold.0) {
            smallest.0 += size;
            smallest.1.push(group);
        }
    }
    (dealt.iter())
        .map(|(_, groups)| {
            examples
                .iter()
                .partition(|example| !groups.contains(&example.bug.group.as_str()))
        })
        .collect()
}
