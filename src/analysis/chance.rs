//! From a ranking to each block's chance of being where a reader finds the fault.
//!
//! A model's own shares take for granted that one of its blocks is faulty, and only one. They are too
//! timid where it is unsure, and too bold where it is sure. So the ranking is read from the top, and a
//! logistic curve gives the chance of each block if those above it were innocent. The chances
//! therefore add up to less than one.

use super::Entry;
use crate::learn::Place;

/// As many suspects as a reader will look at before giving up on a ranking.
pub const FIRST_FEW: usize = 10;

/// Where the [`FIRST_FEW`] have less together, a report calls its first suspect only a guess.
pub const EVEN_ODDS: f64 = 0.5;

/// The terms of the log odds. `bench/bugs/chances.py` fits them.
struct Curve {
    constant: f64,
    /// Times the log odds of the block's share, among the blocks that are left.
    share: f64,
    /// Times the logarithm of its position.
    position: f64,
}

const FOR_MODELS: Curve = Curve {
    constant: 0.36,
    share: 0.75,
    position: -0.43,
};
const FOR_FORMULAS: Curve = Curve {
    constant: -0.27,
    share: 0.59,
    position: -0.33,
};

/// That the fault is in one of the [`FIRST_FEW`].
pub fn chance_of_first_few(entries: &[Entry]) -> f64 {
    let first_few = entries.iter().take(FIRST_FEW);
    first_few.fold(0.0, |sum, entry| sum + entry.chance)
}

/// The share and the chance at each of `places`, which are in order. A model's `shares` may be in any order.
pub(super) fn shares_and_chances(places: &[Place], shares: Option<Vec<f64>>) -> Vec<(f64, f64)> {
    let curve = if shares.is_some() {
        FOR_MODELS
    } else {
        FOR_FORMULAS
    };
    // A formula's scores have no scale, so only its order counts.
    let mut shares = shares.unwrap_or_else(|| {
        let total: f64 = places.iter().map(|place| place.middle().recip()).sum();
        Vec::from_iter(places.iter().map(|place| place.middle().recip() / total))
    });
    // Votes and shares can order two blocks differently, and a reader goes by the order.
    shares.sort_unstable_by(|a, b| b.total_cmp(a));
    share_among_ties(&mut shares, places);

    let (mut shares_left, mut chance_left, mut ceiling) = (1.0, 1.0, 1.0);
    let chance = |(index, &share): (usize, &f64)| {
        let own = share / f64::max(shares_left, LEAST_SHARE);
        let odds = own.max(LEAST_SHARE) / (1.0 - own).max(LEAST_DOUBT);
        let log_odds = curve.constant
            + curve.share * libm::log(odds)
            + curve.position * libm::log1p(index as f64);
        let chance = f64::min(chance_left / (1.0 + libm::exp(-log_odds)), ceiling);
        (shares_left, chance_left, ceiling) = (shares_left - share, chance_left - chance, chance);
        chance
    };
    let mut chances = Vec::from_iter(shares.iter().enumerate().map(chance));
    share_among_ties(&mut chances, places);
    shares.into_iter().zip(chances).collect()
}

const LEAST_SHARE: f64 = 1e-6;
/// Even a lone suspect may be innocent.
const LEAST_DOUBT: f64 = 0.01;

fn share_among_ties(values: &mut [f64], places: &[Place]) {
    for tie in places.chunk_by(|a, b| a == b) {
        let tied = &mut values[tie[0].first as usize - 1..][..tie.len()];
        tied.fill(tied.iter().sum::<f64>() / tie.len() as f64);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::learn::places;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn chances_fall_with_the_ranking_and_add_up_to_at_most_one(
            rows in prop::collection::vec((0..6u8, 0.0..1.0f64), 1..60),
            is_model: bool,
        ) {
            let mut places = places(&Vec::from_iter(rows.iter().map(|row| f64::from(row.0))));
            places.sort();
            let total: f64 = rows.iter().map(|row| row.1.powi(9)).sum();
            let shares = is_model.then(|| rows.iter().map(|row| row.1.powi(9) / total).collect());
            let chances = Vec::from_iter(shares_and_chances(&places, shares).into_iter().map(|own| own.1));
            prop_assert!(chances[0] > 0.0 && chances.iter().sum::<f64>() <= 1.0 + 1e-9);
            for (pair, places) in chances.windows(2).zip(places.windows(2)) {
                prop_assert!(pair[1] <= pair[0] + 1e-12 && pair[1] >= 0.0);
                prop_assert!(places[0] != places[1] || pair[0] == pair[1]);
            }
        }
    }
}
