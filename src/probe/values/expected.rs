//! Which visit to each watch is the one to show, going by a test's coverage. No I/O.

use super::choice::Plan;
use crate::probe::visits::StepVisits;
use crate::spectrum::{BlockId, Run, Test};

#[derive(Clone, Copy, Default)]
pub(super) struct LastVisit {
    /// Zero if it is not known, as in a hang.
    pub visit: u64,
    /// Whether the test comes there again, after its failing step.
    pub goes_on: bool,
}

/// One for each watch.
pub(super) fn last_visits(run: &Run, test: &Test, plan: &Plan) -> Vec<LastVisit> {
    let visits = StepVisits::new(run, test);
    let last_visit = |block: &Option<BlockId>| match *block {
        Some(block) if !test.has_hung() => {
            let visit = visits.in_failing_step(block).end;
            let goes_on = visit < visits.all(block).end;
            LastVisit { visit, goes_on }
        }
        _ => LastVisit::default(),
    };
    plan.blocks.iter().map(last_visit).collect()
}
