//! Suspiciousness from the spectrum alone: formulas, and feature selection with and without the
//! constraint of Le, Lo and Li.
//!
//! Every score is finite, a higher one is more suspicious, and scores that are mathematically equal
//! are equal as numbers.

mod formula;
mod relief;
mod selector;
#[cfg(test)]
mod tests;

use std::{fmt, str::FromStr};

use anyhow::anyhow;
use rustc_hash::FxHashMap;

use crate::spectrum::{BlockId, Spectrum, Tally};
use formula::FORMULAS;
use selector::SELECTORS;

/// A formula or a feature selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scorer(Kind);

/// Each variant holds an index into its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Formula(usize),
    Constrained(usize),
    Unconstrained(usize),
}

impl Scorer {
    pub const OCHIAI: Self = Self(Kind::Formula(0));

    /// The formulas, then the constrained selectors, then the unconstrained ones.
    pub fn all() -> impl Iterator<Item = Self> {
        let unconstrained = (0..SELECTORS.len()).map(|index| Self(Kind::Unconstrained(index)));
        Self::voters().chain(unconstrained)
    }

    /// The scorers that take part in a vote. An unconstrained selector would vote for blocks that
    /// mark the passing tests.
    pub fn voters() -> impl Iterator<Item = Self> {
        let formulas = (0..FORMULAS.len()).map(Kind::Formula);
        formulas
            .chain((0..SELECTORS.len()).map(Kind::Constrained))
            .map(Self)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Formula(index) => FORMULAS[index].name,
            Kind::Constrained(index) => SELECTORS[index].constrained_name,
            Kind::Unconstrained(index) => SELECTORS[index].name,
        }
    }

    /// One line, in terms of `ef`, `ep`, `nf`, `np` and `n`.
    /// Its name, for a reader who has not met it.
    pub fn in_words(self) -> String {
        match self.0 {
            Kind::Formula(index) => format!("coverage formula {}", FORMULAS[index].name),
            Kind::Constrained(index) | Kind::Unconstrained(index) => {
                format!("coverage by {} ({self})", SELECTORS[index].definition)
            }
        }
    }

    pub fn definition(self) -> String {
        match self.0 {
            Kind::Formula(index) => FORMULAS[index].definition.to_owned(),
            Kind::Constrained(index) => format!(
                "{}, negated unless failing tests run the block more readily",
                SELECTORS[index].definition
            ),
            Kind::Unconstrained(index) => SELECTORS[index].definition.to_owned(),
        }
    }

    /// The score of each of `blocks`.
    pub fn scores(self, spectrum: &Spectrum<'_>, blocks: &[BlockId]) -> Vec<f64> {
        // Blocks are many and their distinct tallies few.
        let mut by_tally = FxHashMap::default();
        for &block in blocks {
            let tally = spectrum.tally(block);
            let Some(score) = by_tally
                .get(&tally)
                .copied()
                .or_else(|| self.of_tally(tally))
            else {
                return self.relief_scores(spectrum, blocks);
            };
            by_tally.insert(tally, score);
        }
        undo_rounding(by_tally.values_mut().collect());
        blocks
            .iter()
            .map(|&block| by_tally[&spectrum.tally(block)])
            .collect()
    }

    /// `None` for Relief, which needs the whole matrix. Unlike [`Scorer::scores`], this can give
    /// two equal scores different last digits.
    pub fn of_tally(self, tally: Tally) -> Option<f64> {
        let counts = Contingency::from(tally);
        Some(match self.0 {
            Kind::Formula(index) => (FORMULAS[index].score)(counts),
            Kind::Constrained(index) => constrain(SELECTORS[index].score?(counts), counts),
            Kind::Unconstrained(index) => SELECTORS[index].score?(counts),
        })
    }

    fn relief_scores(self, spectrum: &Spectrum<'_>, blocks: &[BlockId]) -> Vec<f64> {
        let mut weights = relief::weights(spectrum, blocks);
        if let Kind::Constrained(_) = self.0 {
            for (weight, &block) in weights.iter_mut().zip(blocks) {
                *weight = constrain(*weight, spectrum.tally(block).into());
            }
        }
        weights
    }
}

impl fmt::Display for Scorer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Scorer {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        Self::all()
            .find(|scorer| scorer.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| unknown_formula(name, []))
    }
}

/// The error for a mistyped name, which suggests the nearest scorer or the nearest of `others`.
pub fn unknown_formula(
    name: &str,
    others: impl IntoIterator<Item = &'static str>,
) -> anyhow::Error {
    let typed = name.to_lowercase();
    let suggestion = Scorer::all()
        .map(Scorer::name)
        .chain(others)
        .map(|known| (strsim::jaro(&typed, known), known))
        .filter(|&(likeness, _)| likeness > 0.7)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, known)| format!("did you mean `{known}`? "))
        .unwrap_or_default();
    anyhow!("no formula is named {name:?}: {suggestion}`cargo faultloc formulas` lists them all")
}

/// A tally in the literature's notation: failing (`f`) and passing (`p`) tests that executed (`e`)
/// the block or did not (`n`).
#[derive(Clone, Copy)]
struct Contingency {
    ef: f64,
    ep: f64,
    nf: f64,
    np: f64,
}

impl Contingency {
    fn failing(self) -> f64 {
        self.ef + self.nf
    }

    fn passing(self) -> f64 {
        self.ep + self.np
    }

    fn all(self) -> f64 {
        self.failing() + self.passing()
    }

    /// The share of failing tests that ran the block less that of passing tests, over a common
    /// denominator so that equal shares give exactly zero.
    fn lean_to_failing(self) -> f64 {
        let (failing, passing) = (self.failing().max(1.0), self.passing().max(1.0));
        (self.ef * passing - self.ep * failing) / (failing * passing)
    }
}

impl From<Tally> for Contingency {
    fn from(tally: Tally) -> Self {
        Self {
            ef: tally.failing_ran.into(),
            ep: tally.passing_ran.into(),
            nf: (tally.failing - tally.failing_ran).into(),
            np: (tally.passing - tally.passing_ran).into(),
        }
    }
}

/// Division that stays finite. Wherever a positive number can be divided by zero, every other
/// denominator is at least a half, so a quarter puts a perfect suspect first. 0 / 0 is zero.
fn ratio(numerator: f64, denominator: f64) -> f64 {
    numerator
        / if denominator == 0.0 {
            0.25
        } else {
            denominator
        }
}

/// Signs a selector's score by the class that the block is closer to. Relief's weights can be
/// negative, and negating one of those would lift the least likely blocks.
fn constrain(score: f64, counts: Contingency) -> f64 {
    if score <= 0.0 {
        0.0
    } else if counts.lean_to_failing() > 0.0 {
        score
    } else {
        -score
    }
}

/// Gives one value to scores that differ only by rounding, such as 1 / sqrt(3) and 3 / sqrt(27).
fn undo_rounding(mut scores: Vec<&mut f64>) {
    const TOLERANCE: f64 = 1e-13;
    scores.sort_unstable_by(|a, b| a.total_cmp(b));
    for index in 1..scores.len() {
        let lower = *scores[index - 1];
        if *scores[index] - lower <= TOLERANCE * lower.abs() {
            *scores[index] = lower;
        }
    }
}
