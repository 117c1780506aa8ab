//! Which failures are investigated, and which code may be blamed.

use anyhow::{Result, bail};
use globset::GlobSet;
use rustc_hash::FxHashMap;

use crate::git::History;
use crate::source::Lines;
use crate::source::syntax::tokens;
use crate::spectrum::{Block, BlockId, Outcome, Program, Run, Spectrum, Standing, Test};
use crate::text::{escape_controls, listed};

/// The default takes every failure, groups them, and blames all but test code.
#[derive(Debug, Default)]
pub struct Scope {
    /// Names of failing tests, or parts of names. Empty for all but those older than the others.
    pub failing: Vec<String>,
    /// Paths from the workspace root. Empty for all.
    pub include: GlobSet,
    pub exclude: GlobSet,
    pub test_code: bool,
    /// Treats all failures as having one cause.
    pub ungrouped: bool,
    /// Also blames blocks that only passing tests ran, as the CFS paper does.
    pub every_executed_block: bool,
    /// For a technique that could not tell them from the code that uses them.
    pub without_declarations: bool,
}

impl Scope {
    /// The blocks that may be blamed, in ascending order.
    pub(super) fn candidates(
        &self,
        program: &Program,
        spectrum: &Spectrum<'_>,
        changes: &[&History],
    ) -> Vec<BlockId> {
        let admitted = Vec::from_iter(program.files.iter().map(|file| self.admits(&file.path)));
        let mut lines_by_file = FxHashMap::default();
        let mut is_brace = |block: BlockId| {
            let lines = (lines_by_file.entry(program.function_of(block).file))
                .or_insert_with(|| Lines::new(&program.file_of(block).text));
            // A body that a change has left empty is where the missing code belongs.
            let is_emptied = || {
                let (extent, path) = (program.block(block).extent(), &program.file_of(block).path);
                let is_touched =
                    |own: &&History| own.touches(path, extent.start.line, extent.end.line);
                lines.text(extent).starts_with('{') && changes.iter().any(is_touched)
            };
            is_lone_brace(lines, program.block(block)) && !is_emptied()
        };
        let is_candidate = |&block: &BlockId| {
            let (tally, function) = (spectrum.tally(block), program.function_of(block));
            (tally.failing_ran > 0 || self.every_executed_block && tally.passing_ran > 0)
                && (self.test_code || !function.is_test_code)
                && admitted[function.file as usize]
                && !is_brace(block)
        };
        (0..program.blocks.len() as BlockId)
            .filter(is_candidate)
            .collect()
    }

    pub fn filters_paths(&self) -> bool {
        !self.include.is_empty() || !self.exclude.is_empty()
    }

    fn admits(&self, path: &str) -> bool {
        (self.include.is_empty() || self.include.is_match(path)) && !self.exclude.is_match(path)
    }

    /// For each name, the tests that have it, or else those whose names contain it.
    pub(super) fn chosen<'run>(
        &self,
        run: &Run,
        failing: &[&'run Test],
    ) -> Result<Vec<&'run Test>> {
        if self.failing.is_empty() {
            let current = failing
                .iter()
                .filter(|test| test.past.standing != Standing::Older);
            return Ok(current.copied().collect());
        }
        let mut is_chosen = vec![false; failing.len()];
        for name in &self.failing {
            let namesake = run.tests.iter().find(|test| test.name == *name);
            let matches = |test: &Test| match namesake {
                Some(_) => test.name == *name,
                None => test.name.contains(name),
            };
            if !failing.iter().any(|test| matches(test)) {
                let outcome = namesake.map(|test| test.outcome);
                let problem = match outcome {
                    Some(Outcome::Failed) => format!(
                        "the run had no time for the coverage of `{name}`, so run the tests again with this `--failing`"
                    ),
                    Some(outcome) => format!("`{name}` did not fail ({})", outcome.name()),
                    None => format!("no failing test matches `{name}`"),
                };
                let names = listed(failing.iter().map(|test| escape_controls(&test.name)), 10);
                bail!("{problem}; the failing tests are {names}");
            }
            for (is_chosen, test) in is_chosen.iter_mut().zip(failing) {
                *is_chosen |= matches(test);
            }
        }
        let marked = failing.iter().zip(is_chosen);
        Ok(marked
            .filter_map(|(&test, is_chosen)| is_chosen.then_some(test))
            .collect())
    }
}

/// rustc counts such a block for the `else` that an `if` lacks, and for the end of a function. It
/// shows a reader nothing, so it is never a suspect, only evidence for the code around it.
pub fn is_lone_brace(lines: &Lines<'_>, block: &Block) -> bool {
    let mut own = (block.spans.iter()).flat_map(|&span| tokens(lines.text(span)));
    own.all(|token| matches!(token.text, "{" | "}"))
}
