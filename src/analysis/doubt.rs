//! Keeps doubt from looking like evidence.
//!
//! When a process dies at an unknown place, the counters can't tell whether some blocks ran, and
//! those count as run. Passing tests seldom die so. A block that never ran at all would then seem
//! to be run by failing tests alone, and be ranked first.

use std::borrow::Cow;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::spectrum::{Hits, Outcome, Run};

/// Where the failing tests have a block only by assumption, makes the same assumption for every
/// passing test that entered its function.
pub(super) fn share_doubt(run: &mut Cow<'_, Run>) {
    let failing = || {
        run.tests
            .iter()
            .filter(|test| test.outcome == Outcome::Failed)
    };
    let mut doubted: FxHashSet<_> = failing().flat_map(|test| test.assumed.blocks()).collect();
    for test in failing() {
        let assumed: FxHashSet<_> = test.assumed.blocks().collect();
        for block in test.hits.blocks().filter(|block| !assumed.contains(block)) {
            doubted.remove(&block);
        }
    }
    if doubted.is_empty() {
        return;
    }
    let Run { program, tests, .. } = run.to_mut();
    let mut by_function = FxHashMap::<_, Vec<_>>::default();
    for block in doubted {
        by_function
            .entry(program.block(block).function)
            .or_default()
            .push(block);
    }
    let passing = tests
        .par_iter_mut()
        .filter(|test| test.has_passing_coverage());
    passing.for_each(|test| {
        let ran: FxHashSet<_> = test.hits.blocks().collect();
        let entered: FxHashSet<_> = ran
            .iter()
            .map(|&block| program.block(block).function)
            .collect();
        let shared = entered
            .iter()
            .filter_map(|function| by_function.get(function))
            .flatten();
        let added: Vec<_> = shared
            .filter(|block| !ran.contains(block))
            .map(|&block| (block, 1))
            .collect();
        if added.is_empty() {
            return;
        }
        let with_added =
            |hits: &Hits| Hits::new(hits.iter().chain(added.iter().copied()).collect());
        (test.hits, test.assumed) = (with_added(&test.hits), with_added(&test.assumed));
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::Test;
    use crate::spectrum::sample;

    #[test]
    fn only_a_block_that_no_failure_is_known_to_run_is_shared() {
        // Blocks 0 to 2 are of one function, and 3 to 5 of another.
        let failing = |blocks, assumed| Test {
            assumed: Hits::new(vec![(assumed, 1)]),
            ..sample::test("red", Outcome::Failed, blocks)
        };
        let passing = |blocks| sample::test("green", Outcome::Passed, blocks);
        let mut run = Cow::Owned(Run {
            tests: vec![
                failing(&[0, 1], 1),
                failing(&[0, 2], 2),
                failing(&[2, 4], 4),
                passing(&[0]),
                passing(&[6]),
            ],
            ..sample::run()
        });
        share_doubt(&mut run);
        let blocks =
            |test: &Test| [&test.hits, &test.assumed].map(|hits| Vec::from_iter(hits.blocks()));
        assert_eq!(blocks(&run.tests[3]), [vec![0, 1], vec![1]]);
        assert_eq!(blocks(&run.tests[4]), [vec![6], vec![]]);
    }
}
