//! Which of a test's visits to a block belong to its failing step, going by its coverage. No I/O.

use std::ops::Range;

use crate::features::{StepOutline, outline_steps};
use crate::spectrum::{BlockId, Run, Test};

pub(super) struct StepVisits<'run> {
    test: &'run Test,
    /// Empty if the test is all one step.
    steps: Vec<StepOutline>,
    /// The last step that failed, as an index into those.
    failing: usize,
}

impl<'run> StepVisits<'run> {
    pub fn new(run: &Run, test: &'run Test) -> Self {
        let spectrum = (test.trace.as_ref()).map(|_| run.spectrum().with_failing(vec![test]));
        let mut outlines = spectrum
            .iter()
            .flat_map(|spectrum| outline_steps(run, spectrum));
        let mut steps = outlines.next().map_or_else(Vec::new, |(_, steps)| steps);
        let failing = steps.iter().rposition(|step| step.has_failed);
        if failing.is_none() {
            steps.clear();
        }
        Self {
            test,
            steps,
            failing: failing.unwrap_or(0),
        }
    }

    /// Those of the whole test, counted from 0.
    pub fn all(&self, block: BlockId) -> Range<u64> {
        0..self.test.hits.count(block)
    }

    /// The part of [`Self::all`] that lies in the failing step.
    pub fn in_failing_step(&self, block: BlockId) -> Range<u64> {
        let visits = |steps: &[StepOutline]| -> u64 {
            steps.iter().map(|step| step.hits.count(block)).sum()
        };
        let (earlier, rest) = self.steps.split_at(self.failing);
        let (own, later) = rest.split_at(rest.len().min(1));
        let end = match visits(later) {
            // The whole test's count is exact even where a panic cut the step short.
            0 => self.all(block).end,
            _ => visits(earlier) + visits(own),
        };
        visits(earlier).min(end)..end
    }
}
