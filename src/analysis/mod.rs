//! From a run and its history to a ranking for each likely cause. No I/O.
//!
//! Reports, probing, `train` and `eval` all come this way, so `eval` measures what users get.

mod chance;
mod clues;
mod declarations;
mod division;
mod doubt;
mod grouping;
mod ranking;
mod scope;
mod technique;
mod verdicts;

pub use chance::{EVEN_ODDS, FIRST_FEW, chance_of_first_few};
pub use clues::Clues;
pub use ranking::{Entry, Placement, RankingInput, scorer_column};
pub use scope::{Scope, is_lone_brace};
pub use technique::{Technique, built_in_model};

use std::borrow::Cow;

use anyhow::Result;

use crate::git::History;
use crate::spectrum::{Change, Run};

/// A run that is ready to be ranked.
pub struct Analysis<'a> {
    pub measured: &'a Run,
    run: Cow<'a, Run>,
    pub history: &'a History,
    /// One for each of the run's changes.
    edits: Vec<History>,
    pub scope: &'a Scope,
}

impl<'a> Analysis<'a> {
    pub fn new(measured: &'a Run, history: &'a History, scope: &'a Scope) -> Self {
        let mut run = Cow::Borrowed(measured);
        doubt::share_doubt(&mut run);
        division::divide_blocks(&mut run);
        let edits = measured.changes.iter();
        let edits =
            Vec::from_iter(edits.map(|change| History::from_outline(change, &measured.program)));
        if !scope.without_declarations {
            declarations::add_declarations(&mut run, &all_changes(&edits, history));
        }
        Self {
            measured,
            run,
            history,
            edits,
            scope,
        }
    }

    /// The run that the rankings' block ids refer to. In it, passing tests share the doubtful blocks
    /// of failing ones, long blocks are divided around what a probe found, and the declarations
    /// that failing tests used are blocks too.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The run's change that `history` was made of, if any.
    pub fn change_behind(&self, history: &History) -> Option<&Change> {
        let index = self
            .edits
            .iter()
            .position(|edit| std::ptr::eq(edit, history))?;
        Some(&self.measured.changes[index])
    }

    /// One for each likely cause, and none if no test failed. Fails if the scope names a test that
    /// did not fail.
    pub fn causes(&self) -> Result<Vec<RankingInput<'_>>> {
        let (run, history, scope) = (self.run(), self.history, self.scope);
        let all = run.spectrum();
        if all.failing.is_empty() {
            return Ok(Vec::new());
        }
        let chosen = all.with_failing(scope.chosen(run, &all.failing)?);
        let groups = if scope.ungrouped {
            vec![chosen.failing]
        } else {
            // Paths play no part, so that narrowing a report does not regroup it.
            let is_product = |&block: &_| {
                !run.program.function_of(block).is_test_code
                    && run.program.declaration(block).is_none()
            };
            let suspects = Vec::from_iter(chosen.suspects().filter(is_product));
            let edited =
                clues::edited_causes(&run.program, &chosen.failing, &suspects, &self.edits);
            grouping::by_cause(&chosen, &edited.unwrap_or(suspects))
        };
        let cause = |failing| {
            let spectrum = all.with_failing(failing);
            let candidates =
                scope.candidates(&run.program, &spectrum, &all_changes(&self.edits, history));
            RankingInput {
                run,
                git: history,
                clues: Clues::find(&run.program, &spectrum, &candidates, history, &self.edits),
                verdicts: verdicts::Verdicts::new(run, &spectrum, &candidates),
                spectrum,
                candidates,
            }
        };
        Ok(groups.into_iter().map(cause).collect())
    }
}

fn all_changes<'a>(edits: &'a [History], git: &'a History) -> Vec<&'a History> {
    edits.iter().chain(git.with_branch()).collect()
}
