//! The order in which to spend the budget. No I/O.

use std::collections::BTreeMap;

use super::mutant::Mutant;

/// A mutant, and the number by which the runtime knows it.
pub(super) type Job<'a> = (usize, &'a Mutant);

/// A result moves the ranking the more, the more suspicion its block has and the less has been
/// tried there. So the blocks take turns, and so do the kinds of change within each.
///
/// `shares` has the suspicion at each place of the ranking.
pub(super) fn most_telling_first<'a>(mut jobs: Vec<Job<'a>>, shares: &[f64]) -> Vec<Job<'a>> {
    let (mut by_kind, mut by_block) = (BTreeMap::new(), BTreeMap::new());
    jobs.sort_by_cached_key(|(_, mutant)| next_turn(&mut by_kind, (mutant.block, mutant.kind)));
    let with_worth = |job: Job<'a>| {
        let turn = next_turn(&mut by_block, job.1.block);
        (shares[job.1.priority] / f64::from(turn), job)
    };
    let mut jobs = Vec::from_iter(jobs.into_iter().map(with_worth));
    jobs.sort_by(|a, b| b.0.total_cmp(&a.0));
    jobs.into_iter().map(|(_, job)| job).collect()
}

/// From 1.
fn next_turn<Key: Ord>(turns: &mut BTreeMap<Key, u32>, key: Key) -> u32 {
    *turns.entry(key).and_modify(|turn| *turn += 1).or_insert(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::mutant::{Form, Host};
    use crate::spectrum::ChangeKind::{Negate, Value};

    #[test]
    fn a_block_full_of_mutants_does_not_starve_the_next() {
        let mutant = |(block, kind)| Mutant {
            kind,
            splices: Vec::new(),
            host: Host {
                file: 0,
                range: 0..0,
                form: Form::Value,
            },
            block: Some(block),
            branches: None,
            priority: block as usize,
        };
        let mutants = [(0, Value), (0, Value), (0, Value), (0, Negate), (1, Value)].map(mutant);
        let jobs = most_telling_first(mutants.iter().enumerate().collect(), &[0.5, 0.2]);
        assert_eq!(
            Vec::from_iter(jobs.iter().map(|job| job.0)),
            [0, 3, 4, 1, 2]
        );
    }
}
