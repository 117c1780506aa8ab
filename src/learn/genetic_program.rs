//! Formulas over the features, evolved to give faults a low mean rank, as in FLUCCS.

use std::ops::Range;

use rand::{RngExt, seq::IndexedRandom};
use serde::{Deserialize, Serialize};

use super::{Random, inputs::Column, sample::Sample};

const POPULATION: usize = 40;
const ELITES: usize = 8;
const GENERATIONS: usize = 100;
const GREATEST_DEPTH: usize = 8;
const MUTATION_RATE: f64 = 0.1;
const TOURNAMENT: usize = 3;

/// A formula in postfix order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct GeneticProgram(Vec<Operation>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Operation {
    Feature(u16),
    Negate,
    /// Of the magnitude.
    SquareRoot,
    Add,
    Subtract,
    Multiply,
    /// Gives 1 where the divisor is zero.
    Divide,
}

impl Operation {
    const OPERATORS: [Self; 6] = [
        Self::Negate,
        Self::SquareRoot,
        Self::Add,
        Self::Subtract,
        Self::Multiply,
        Self::Divide,
    ];

    fn operands(self) -> usize {
        match self {
            Self::Feature(_) => 0,
            Self::Negate | Self::SquareRoot => 1,
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide => 2,
        }
    }
}

impl GeneticProgram {
    pub fn evolve(sample: &Sample, random: &mut Random) -> Self {
        let features = sample.columns.len() as u16;
        let mut known = rustc_hash::FxHashMap::default();
        let mut judge = |program: Self| {
            let loss = *known
                .entry(program.clone())
                .or_insert_with(|| program.rank_sum(sample));
            (loss, program)
        };
        let mut population: Vec<_> = (0..POPULATION)
            .map(|index| judge(Self::random(1 + index % 4, features, random)))
            .collect();
        // The shorter of two equally fit programs wins, which holds bloat back.
        let fitness = |(loss, program): &(usize, Self)| (*loss, program.0.len());
        for _ in 0..GENERATIONS {
            population.sort_by_key(fitness);
            let children: Vec<_> = (ELITES..POPULATION)
                .map(|_| {
                    let [mother, father] = [(); 2].map(|()| {
                        let entrants = (0..TOURNAMENT).map(|_| random.random_range(0..POPULATION));
                        &population[entrants.fold(POPULATION, usize::min)].1
                    });
                    let mut child =
                        mother.grafted(&father.0[father.random_subtree(random)], random);
                    if random.random_bool(MUTATION_RATE) {
                        child = child.grafted(&Self::random(2, features, random).0, random);
                    }
                    judge(child)
                })
                .collect();
            population.truncate(ELITES);
            population.extend(children);
        }
        population.sort_by_key(fitness);
        population.swap_remove(0).1
    }

    pub fn scores(&self, columns: &[Column<'_>]) -> Vec<f32> {
        let mut stack: Vec<Column<'_>> = Vec::new();
        for &operation in &self.0 {
            let operands = stack.len() - operation.operands();
            let result = match (operation, &stack[operands..]) {
                (Operation::Feature(index), _) => Column::from(&*columns[usize::from(index)]),
                (Operation::Negate, [values]) => values.iter().map(|value| -value).collect(),
                (Operation::SquareRoot, [values]) => {
                    values.iter().map(|value| value.abs().sqrt()).collect()
                }
                (Operation::Add, [left, right]) => pairwise(left, right, |a, b| a + b),
                (Operation::Subtract, [left, right]) => pairwise(left, right, |a, b| a - b),
                (Operation::Multiply, [left, right]) => pairwise(left, right, |a, b| a * b),
                (Operation::Divide, [left, right]) => {
                    pairwise(left, right, |a, b| if b == 0.0 { 1.0 } else { a / b })
                }
                _ => unreachable!("each operation takes its own number of operands"),
            };
            stack.truncate(operands);
            stack.push(result);
        }
        stack.swap_remove(0).into_owned()
    }

    pub fn is_sound(&self, features: usize) -> bool {
        let is_known = |operation: &Operation| !matches!(*operation, Operation::Feature(index) if usize::from(index) >= features);
        self.0.iter().all(is_known) && self.depth().is_some_and(|depth| depth <= GREATEST_DEPTH)
    }

    /// The innocent rows that are not below their bug's best faulty row.
    fn rank_sum(&self, sample: &Sample) -> usize {
        let scores = self.scores(&sample.columns);
        if !scores
            .iter()
            .fold(true, |all, score| all & score.is_finite())
        {
            return usize::MAX;
        }
        let ranks = sample.bugs.iter().map(|bug| {
            let best = scores[bug.faulty.clone()]
                .iter()
                .copied()
                .fold(f32::MIN, f32::max);
            scores[bug.innocent.clone()]
                .iter()
                .map(|&score| u32::from(score >= best))
                .sum::<u32>() as usize
        });
        ranks.sum()
    }

    fn random(depth: usize, features: u16, random: &mut Random) -> Self {
        let operator = Operation::OPERATORS
            .choose(random)
            .filter(|_| depth > 0 && random.random_bool(0.8));
        let operation = operator
            .copied()
            .unwrap_or_else(|| Operation::Feature(random.random_range(0..features)));
        let operands =
            (0..operation.operands()).flat_map(|_| Self::random(depth - 1, features, random).0);
        Self(operands.chain([operation]).collect())
    }

    /// This program with a random subtree replaced, or unchanged if that would be too deep.
    fn grafted(&self, subtree: &[Operation], random: &mut Random) -> Self {
        let cut = self.random_subtree(random);
        let child = Self([&self.0[..cut.start], subtree, &self.0[cut.end..]].concat());
        if child.depth() <= Some(GREATEST_DEPTH) {
            child
        } else {
            self.clone()
        }
    }

    fn random_subtree(&self, random: &mut Random) -> Range<usize> {
        let end = random.random_range(1..=self.0.len());
        let (mut start, mut missing) = (end, 1);
        while missing > 0 {
            start -= 1;
            missing = missing - 1 + self.0[start].operands();
        }
        start..end
    }

    /// `None` unless the operations make exactly one tree.
    fn depth(&self) -> Option<usize> {
        let mut depths: Vec<usize> = Vec::new();
        for operation in &self.0 {
            let operands = depths.len().checked_sub(operation.operands())?;
            let depth = depths
                .drain(operands..)
                .max()
                .map_or(0, |deepest| deepest + 1);
            depths.push(depth);
        }
        (depths.len() == 1).then(|| depths[0])
    }
}

fn pairwise(left: &[f32], right: &[f32], combine: impl Fn(f32, f32) -> f32) -> Column<'static> {
    left.iter()
        .zip(right)
        .map(|(&a, &b)| combine(a, b))
        .collect()
}
