//! From scores to places, and from several rankings to one.

use std::fmt;
use std::hash::Hash;

use rustc_hash::FxHashSet;

/// Where a ranker put a candidate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// One more than the number of candidates with a higher score.
    pub first: u32,
    /// The number of candidates with this score, itself included.
    pub tied: u32,
}

/// "#3", or "#3 (4 tied)".
impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&match self.tied {
            1 => format!("#{}", self.first),
            tied => format!("#{} ({tied} tied)", self.first),
        })
    }
}

impl Place {
    pub fn middle(self) -> f64 {
        f64::from(self.first) + f64::from(self.tied - 1) / 2.0
    }
}

/// The place of each score, the highest being first.
pub fn places(scores: &[f64]) -> Vec<Place> {
    let mut order: Vec<(f64, usize)> = scores.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let mut places = vec![Place { first: 1, tied: 1 }; scores.len()];
    let mut first = 1;
    for tie in order.chunk_by(|a, b| a.0 == b.0) {
        let tied = tie.len() as u32;
        for &(_, candidate) in tie {
            places[candidate] = Place { first, tied };
        }
        first += tied;
    }
    places
}

/// Joins the rankings of several causes into the order in which to read them, each candidate once.
/// Takes (the ranking's number, the place in it, the candidate), and gives the new places.
pub fn interleave<T, Key: Eq + Hash>(
    mut ranked: Vec<(usize, Place, T)>,
    key: impl Fn(&T) -> Key,
) -> Vec<(usize, Place, T)> {
    // A reader can expect to reach a candidate at the middle of its tie.
    let turn = |(number, place, _): &(usize, Place, T)| (2 * place.first + place.tied, *number);
    ranked.sort_by_key(turn);
    let mut seen = FxHashSet::default();
    ranked.retain(|(_, _, candidate)| seen.insert(key(candidate)));
    let mut first = 1;
    for tie in ranked.chunk_by_mut(|a, b| turn(a) == turn(b)) {
        let tied = tie.len() as u32;
        tie.iter_mut().for_each(|one| one.1 = Place { first, tied });
        first += tied;
    }
    ranked
}
