//! Chooses the rankers of a pool that make the best ensemble, by Sohn and Yoo's methods.

use std::{cmp::Reverse, ops::Range};

use rand::{RngExt, seq::SliceRandom};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{
    BLOCK_CUTOFFS, Label, Place, Random, Recipe, Scheme, Voting, random,
    ranker::{Fusion, Opinion},
    recipe::Construction,
};

/// Of random and genetic construction.
const REPETITIONS: usize = 20;

/// What construction needs to know of the pool's opinions on one training bug.
pub(super) struct Ballots<'bug> {
    labels: &'bug [Label],
    /// For each ranker, the candidates in its leading places.
    leaders: Vec<Vec<(usize, Place)>>,
    /// For each ranker, the innocent candidates that it puts no lower than the fault.
    wasted_effort: Vec<usize>,
}

impl<'bug> Ballots<'bug> {
    pub fn new(labels: &'bug [Label], opinions: &[Opinion], greatest_k: u32) -> Self {
        let leaders = |opinion: &Opinion| {
            let places = opinion.places.iter().copied().enumerate();
            places
                .filter(|(_, place)| place.first <= greatest_k)
                .collect()
        };
        let wasted_effort =
            |opinion: &Opinion| super::measure::wasted_effort(labels, &opinion.scores).unwrap_or(0);
        Self {
            labels,
            leaders: opinions.iter().map(leaders).collect(),
            wasted_effort: opinions.iter().map(wasted_effort).collect(),
        }
    }
}

/// Subsets of `pool`, which lists indices of rankers. The stochastic methods give one for each
/// repetition, fittest first for the genetic one. `ballots` is unused for "all" and "random".
pub(super) fn ensembles(
    recipe: &Recipe,
    pool: &[usize],
    ballots: &[Ballots<'_>],
    seed: u64,
) -> Vec<Vec<usize>> {
    let repetition = |number| random(seed, format_args!("ensemble {number}"));
    let genomes = match (recipe.construction, recipe.fusion) {
        (Construction::All, _) => vec![vec![true; pool.len()]],
        (Construction::Best, _) => {
            let effort = |&ranker: &usize| {
                ballots
                    .iter()
                    .map(|bug| bug.wasted_effort[ranker])
                    .sum::<usize>()
            };
            return vec![
                pool.iter()
                    .copied()
                    .min_by_key(effort)
                    .into_iter()
                    .collect(),
            ];
        }
        (Construction::Random, _) => (0..REPETITIONS)
            .map(|number| random_genome(pool.len(), &mut repetition(number)))
            .collect(),
        (Construction::Greedy, Fusion::Vote(voting)) => {
            vec![greedy(&Election::new(ballots, pool, voting))]
        }
        (Construction::Genetic, Fusion::Vote(voting)) => {
            let election = Election::new(ballots, pool, voting);
            let mut winners: Vec<_> = (0..REPETITIONS)
                .into_par_iter()
                .map(|number| genetic(&election, &mut repetition(number)))
                .collect();
            winners.sort_by_key(|winner| Reverse(winner.0));
            winners.into_iter().map(|winner| winner.1).collect()
        }
        (Construction::Greedy | Construction::Genetic, Fusion::Average) => {
            unreachable!("refused when parsed")
        }
    };
    let members = |genome: Genome| {
        pool.iter()
            .zip(genome)
            .filter(|gene| gene.1)
            .map(|gene| *gene.0)
            .collect()
    };
    genomes.into_iter().map(members).collect()
}

/// Whether each ranker of the pool is in the ensemble.
type Genome = Vec<bool>;

/// Never empty.
fn random_genome(rankers: usize, random: &mut Random) -> Genome {
    let mut genome: Genome = (0..rankers).map(|_| random.random()).collect();
    if !genome.contains(&true) {
        genome[random.random_range(0..rankers)] = true;
    }
    genome
}

/// Tries the rankers from the best down, and keeps each one that puts more faults first.
fn greedy(election: &Election) -> Genome {
    let rankers = election.votes.len();
    let mut count = Count::new(election);
    let alone = |ranker| {
        (0..rankers)
            .map(|other| other == ranker)
            .collect::<Genome>()
    };
    let mut order: Vec<_> = (0..rankers).collect();
    order.sort_by_cached_key(|&ranker| Reverse(count.fitness(&alone(ranker))));
    let mut genome = alone(order[0]);
    for &ranker in &order[1..] {
        let before = count.fitness(&genome);
        genome[ranker] = true;
        genome[ranker] = count.fitness(&genome) > before;
    }
    genome
}

/// The paper's settings: consecutive mating, one-point crossover, single bit flips, and the best of
/// parents and offspring surviving.
fn genetic(election: &Election, random: &mut Random) -> (Option<usize>, Genome) {
    const POPULATION: usize = 64;
    const GENERATIONS: usize = 50;
    const CROSSOVER_RATE: f64 = 0.8;
    const MUTATION_RATE: f64 = 0.2;
    let rankers = election.votes.len();
    let mut count = Count::new(election);
    let mut judge = |genome: Genome| (count.fitness(&genome), genome);
    let mut population: Vec<_> = (0..POPULATION)
        .map(|_| judge(random_genome(rankers, random)))
        .collect();
    for _ in 0..GENERATIONS {
        let mut offspring: Vec<Genome> = population.iter().map(|parent| parent.1.clone()).collect();
        offspring.shuffle(random);
        for [first, second] in offspring.as_chunks_mut().0 {
            if random.random_bool(CROSSOVER_RATE) {
                let point = random.random_range(1..rankers.max(2));
                first[point..].swap_with_slice(&mut second[point..]);
            }
        }
        for child in &mut offspring {
            if random.random_bool(MUTATION_RATE) {
                child[random.random_range(0..rankers)] ^= true;
            }
        }
        // Like genomes side by side leave little to recount.
        offspring.sort_unstable();
        population.extend(offspring.into_iter().map(&mut judge));
        population.sort_by_key(|individual| Reverse(individual.0));
        population.truncate(POPULATION);
    }
    population.swap_remove(0)
}

/// The votes on all training bugs, with each candidate that gets one numbered as a contender.
struct Election {
    /// For each ranker, its (contender, vote) pairs.
    votes: Vec<Vec<(u32, u32)>>,
    /// For each bug that can be won, its faulty and its innocent contenders.
    races: Vec<(Range<usize>, Range<usize>)>,
    /// An ensemble gains a point for each of these places that a fault reaches.
    cutoffs: &'static [usize],
}

impl Election {
    fn new(ballots: &[Ballots<'_>], pool: &[usize], voting: Voting) -> Self {
        let mut votes = vec![Vec::new(); pool.len()];
        let mut races = Vec::new();
        let mut start = 0;
        for bug in ballots {
            let votes_of = |ranker: usize| {
                let leaders = bug.leaders[ranker].iter();
                let votes = leaders
                    .map(|&(row, place)| ((!bug.labels[row].is_faulty(), row), voting.vote(place)));
                votes.filter(|vote| vote.1 > 0)
            };
            let mut contenders: Vec<_> = pool
                .iter()
                .flat_map(|&ranker| votes_of(ranker))
                .map(|vote| vote.0)
                .collect();
            contenders.sort_unstable();
            contenders.dedup();
            let faulty = contenders.partition_point(|&(is_innocent, _)| !is_innocent);
            if faulty == 0 {
                continue;
            }
            for (votes, &ranker) in votes.iter_mut().zip(pool) {
                let number = |contender| {
                    (start + contenders.partition_point(|other| *other < contender)) as u32
                };
                votes.extend(votes_of(ranker).map(|(contender, vote)| (number(contender), vote)));
            }
            races.push((
                start..start + faulty,
                start + faulty..start + contenders.len(),
            ));
            start += contenders.len();
        }
        // With the paper's measure alone, a search keeps voters that spoil every place but the first.
        let cutoffs = match voting.scheme {
            Scheme::Middle => &BLOCK_CUTOFFS[..],
            Scheme::Basic | Scheme::Tie | Scheme::Rank => &[1],
        };
        Self {
            votes,
            races,
            cutoffs,
        }
    }
}

/// The running totals of one ensemble. Moving to another recounts only the rankers that differ.
struct Count<'election> {
    election: &'election Election,
    genome: Genome,
    totals: Vec<i32>,
    known: FxHashMap<Genome, usize>,
}

impl<'election> Count<'election> {
    fn new(election: &'election Election) -> Self {
        Self {
            election,
            genome: vec![false; election.votes.len()],
            totals: vec![0; election.races.last().map_or(0, |race| race.1.end)],
            known: FxHashMap::default(),
        }
    }

    /// The points of all bugs. With one cut-off that is the paper's acc@1. `None`, the least fit, if empty.
    fn fitness(&mut self, genome: &Genome) -> Option<usize> {
        if let Some(&wins) = self.known.get(genome) {
            return Some(wins);
        }
        if !genome.contains(&true) {
            return None;
        }
        for ((&was_in, &is_in), votes) in self.genome.iter().zip(genome).zip(&self.election.votes) {
            let sign = i32::from(is_in) - i32::from(was_in);
            if sign != 0 {
                for &(contender, vote) in votes {
                    self.totals[contender as usize] += sign * vote as i32;
                }
            }
        }
        self.genome.clone_from(genome);
        let most = |contenders: &Range<usize>| {
            self.totals[contenders.clone()]
                .iter()
                .copied()
                .fold(0, i32::max)
        };
        let points = |(faulty, innocent): &(Range<usize>, Range<usize>)| {
            let best = most(faulty);
            let innocent = self.totals[innocent.clone()].iter();
            let ahead = innocent.filter(|&&total| total >= best).count();
            let cutoffs = self.election.cutoffs.iter();
            cutoffs
                .filter(|&&cutoff| best > 0 && ahead < cutoff)
                .count()
        };
        let wins = self.election.races.iter().map(points).sum();
        self.known.insert(genome.clone(), wins);
        Some(wins)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Five rankers each put one candidate first in each of four bugs, and candidate 0 is faulty.
    /// None beats ranker 0 alone, but it takes three together to find every fault.
    const FIRSTS: [[usize; 5]; 4] = [
        [0, 0, 0, 1, 1],
        [0, 0, 1, 0, 1],
        [0, 1, 0, 0, 1],
        [1, 0, 0, 1, 1],
    ];

    fn construct(recipe: &str) -> Vec<Vec<usize>> {
        let labels = [1, 0].map(|fault| Label {
            id: fault,
            places: 1,
            fault,
            function: 0,
            in_faulty_function: false,
        });
        let ballots = FIRSTS.map(|firsts| Ballots {
            labels: &labels,
            leaders: firsts
                .map(|row| vec![(row, Place { first: 1, tied: 1 })])
                .into(),
            wasted_effort: firsts.into(),
        });
        let choice: crate::learn::Choice = recipe.parse().unwrap();
        ensembles(&choice.recipes[0], &[0, 1, 2, 3, 4], &ballots, 0)
    }

    fn wins(ensemble: &[usize]) -> usize {
        let is_won = |firsts: &&[usize; 5]| {
            2 * ensemble
                .iter()
                .filter(|&&ranker| firsts[ranker] == 0)
                .count()
                > ensemble.len()
        };
        FIRSTS.iter().filter(is_won).count()
    }

    #[test]
    fn the_genetic_algorithm_finds_the_ensemble_that_greed_misses() {
        assert_eq!(construct("gp/basic-1/best"), [[0]]);
        assert_eq!(construct("gp/basic-1/greedy"), [[0]]);
        let evolved = construct("gp/basic-1/genetic");
        assert_eq!(evolved.len(), REPETITIONS);
        assert!(
            evolved.iter().all(|ensemble| wins(ensemble) == 4),
            "{evolved:?}"
        );
    }

    #[test]
    fn random_ensembles_vary_and_are_never_empty() {
        let ensembles = construct("gp/basic-1/random");
        assert!(ensembles.iter().all(|ensemble| !ensemble.is_empty()));
        assert!(ensembles.iter().any(|ensemble| *ensemble != ensembles[0]));
    }
}
