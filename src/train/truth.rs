//! Where a bug's fault is.

use anyhow::{Result, ensure};
use serde::Deserialize;

/// Lines are counted in the text that the run saved.
#[derive(Clone)]
pub(super) struct Truth {
    pub(super) faulty: Vec<FaultyLine>,
    /// Without these, a function is faulty if it holds a faulty line.
    pub(super) functions: Option<Vec<FaultyFunction>>,
}

impl Truth {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.faulty.iter().all(|fault| fault.line > 0),
            "a faulty line is 0; count lines from 1"
        );
        for function in self.functions.iter().flatten() {
            let [first, last] = function.lines;
            ensure!(
                first <= last,
                "a function has the lines [{first}, {last}]; put its first line first"
            );
        }
        Ok(())
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FaultyLine {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FaultyFunction {
    pub file: String,
    /// The first and the last.
    pub lines: [u32; 2],
}
