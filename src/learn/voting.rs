//! Sohn and Yoo's plural voting: each ranker votes for the candidates in its first `k` places.

use std::{fmt, num::NonZeroU32};

use serde::{Deserialize, Serialize};

use super::place::Place;

/// A way of counting votes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Voting {
    pub scheme: Scheme,
    pub k: NonZeroU32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    /// One vote for each block in a ranker's first k places
    Basic,
    /// One vote shared among tied blocks
    Tie,
    /// 1/j of a vote for the block in place j
    Rank,
    /// As rank, with tied blocks all in the middle place of their tie
    Middle,
}

/// One vote. Every number up to 16 divides it, so sums of the usual fractions are exact.
const WHOLE_VOTE: u32 = 720_720;

impl Voting {
    /// The paper's best is tie voting, but formulas tie so often that it lets one dissenter outvote
    /// all the others. Among learned rankers the two do about equally well.
    pub const DEFAULT: Self = Self {
        scheme: Scheme::Rank,
        k: NonZeroU32::new(5).unwrap(),
    };

    /// Each candidate's score, given each voter's places: its votes per voter, plus less than the
    /// smallest vote for its mean place, which orders equal votes and the candidates with none.
    pub fn scores(self, voters: &[impl AsRef<[Place]>]) -> Vec<f64> {
        let candidates = voters.first().map_or(0, |places| places.as_ref().len());
        let mut sums = vec![(0u64, 0.0); candidates];
        for places in voters {
            for ((votes, place_sum), &place) in sums.iter_mut().zip(places.as_ref()) {
                *votes += u64::from(self.vote(place));
                *place_sum += self.lateness(place);
            }
        }
        let voters = voters.len() as f64;
        sums.into_iter()
            .map(|(votes, place_sum)| {
                let tie_break = 1.0 - place_sum / voters / (candidates + 1) as f64;
                (votes as f64 + tie_break) / f64::from(WHOLE_VOTE) / voters
            })
            .collect()
    }

    /// Between zero and the place itself. In a mixed ensemble one voter often puts a good candidate
    /// hundreds of places down, which would decide a plain mean.
    fn lateness(self, place: Place) -> f64 {
        match self.scheme {
            Scheme::Middle => libm::log1p(place.middle()),
            Scheme::Basic | Scheme::Tie | Scheme::Rank => place.middle(),
        }
    }

    /// What one voter gives a candidate. A tie that begins within `k` counts in full.
    pub(super) fn vote(self, place: Place) -> u32 {
        if place.first > self.k.get() {
            return 0;
        }
        WHOLE_VOTE.div_ceil(match self.scheme {
            Scheme::Basic => 1,
            Scheme::Tie => place.tied,
            Scheme::Rank => place.first,
            Scheme::Middle => place.first + place.tied / 2,
        })
    }
}

impl fmt::Display for Voting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.scheme {
            Scheme::Basic => "basic",
            Scheme::Tie => "tie",
            Scheme::Rank => "rank",
            Scheme::Middle => "middle",
        };
        write!(formatter, "{scheme}-{}", self.k)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::places;

    /// Three voters on five candidates. The first has a tie that straddles place 2.
    fn scores(scheme: Scheme) -> Vec<f64> {
        let voters = [
            [9.0, 5.0, 5.0, 0.0, 1.0],
            [1.0, 9.0, 5.0, -0.5, 0.0],
            [9.0, 9.0, 1.0, 2.0, 3.0],
        ];
        let k = NonZeroU32::new(2).unwrap();
        Voting { scheme, k }.scores(&voters.map(|scores| places(&scores)))
    }

    #[test]
    fn each_scheme_counts_as_the_paper_defines_it() {
        for (scheme, expected) in [
            (Scheme::Basic, [2.0, 3.0, 2.0, 0.0, 0.0]),
            (Scheme::Tie, [1.5, 2.0, 1.5, 0.0, 0.0]),
            (Scheme::Rank, [2.0, 2.5, 1.0, 0.0, 0.0]),
            (Scheme::Middle, [1.5, 11.0 / 6.0, 5.0 / 6.0, 0.0, 0.0]),
        ] {
            for (score, votes) in scores(scheme).into_iter().zip(expected) {
                assert!((3.0 * score - votes).abs() < 1e-5, "{scheme:?}");
            }
        }
    }

    #[test]
    fn mean_place_orders_equal_votes_and_the_unvoted() {
        let order: Vec<_> = places(&scores(Scheme::Tie))
            .iter()
            .map(|place| place.first)
            .collect();
        assert_eq!(order, [2, 1, 3, 5, 4]);
    }

    #[test]
    fn ties_share_a_place_and_zero_has_no_sign() {
        let found = places(&[0.0, 2.0, -0.0, -1.0]);
        let found: Vec<_> = found
            .iter()
            .map(|place| (place.first, place.tied))
            .collect();
        assert_eq!(found, [(2, 2), (1, 1), (2, 2), (4, 1)]);
    }
}
