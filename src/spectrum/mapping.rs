//! How a source region's count follows from its function's physical counters.

use super::Span;

/// One region of a function's coverage mapping.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub span: Span,
    pub count: CounterSum,
}

/// A counter expression, flattened to a weighted sum. Equal expressions compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CounterSum {
    /// Counter index and weight, sorted by counter, with no zero weight.
    terms: Vec<(u32, i32)>,
}

impl CounterSum {
    pub fn counter(index: u32) -> Self {
        Self {
            terms: vec![(index, 1)],
        }
    }

    pub fn terms(&self) -> &[(u32, i32)] {
        &self.terms
    }

    /// `self + weight * other`.
    pub fn plus(&self, weight: i32, other: &Self) -> Self {
        let scaled = other
            .terms
            .iter()
            .map(|&(counter, w)| (counter, w.wrapping_mul(weight)));
        Self::new(self.terms.iter().copied().chain(scaled).collect())
    }

    /// Takes pairs of counter and weight in any order. Weights of one counter add up.
    pub fn new(mut terms: Vec<(u32, i32)>) -> Self {
        terms.sort_by_key(|&(counter, _)| counter);
        terms.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            if same {
                earlier.1 = earlier.1.wrapping_add(later.1);
            }
            same
        });
        terms.retain(|&(_, weight)| weight != 0);
        Self { terms }
    }

    /// The stock count, which is negative for some regions of a function that was cut short.
    /// A counter that the profile lacks counts as zero.
    pub fn evaluate(&self, counters: &[u64]) -> i64 {
        self.terms.iter().fold(0i64, |sum, &(counter, weight)| {
            let value = counters.get(counter as usize).copied().unwrap_or(0) as i64;
            sum.wrapping_add(value.wrapping_mul(weight.into()))
        })
    }
}
