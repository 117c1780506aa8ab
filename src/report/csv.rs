//! The spectrum as CSV: one row for each block that a test ran.
//!
//! A grid of tests against blocks would be mostly zeros, and too wide for any spreadsheet.

use std::io::{self, Write};

use super::json::kind_name;
use crate::spectrum::Run;
use crate::text::{escape_controls, escape_formula};

const TEST_COLUMNS: [&str; 5] = ["package", "kind", "target", "test", "outcome"];
const BLOCK_COLUMNS: [&str; 7] = [
    "block",
    "file",
    "line",
    "end_line",
    "function",
    "test_code",
    "hits",
];

/// A test that ran no block has one row, with the block's columns empty.
pub fn spectrum_csv(run: &Run, output: impl Write) -> io::Result<()> {
    let program = &run.program;
    let mut writer = csv::Writer::from_writer(output);
    let mut row = |test: &[String; 5], block: [String; 7]| {
        let written = writer.write_record(test.iter().chain(&block));
        // Callers tell a closed pipe by the error's kind, which `From` would lose.
        written.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    row(&TEST_COLUMNS.map(cell), BLOCK_COLUMNS.map(cell))?;
    for test in &run.tests {
        let suite = &test.suite;
        let (kind, outcome) = (kind_name(suite.kind), test.outcome.name());
        let test_cells = [&suite.package, kind, &suite.target, &test.name, outcome].map(cell);
        if test.hits.is_empty() {
            row(&test_cells, Default::default())?;
        }
        let is_measured = |hit: &(_, _)| program.declaration(hit.0).is_none();
        for (block, hits) in test.hits.iter().filter(is_measured) {
            let (extent, function) = (program.block(block).extent(), program.function_of(block));
            let block_cells = [
                block.to_string(),
                cell(&program.file_of(block).path),
                extent.start.line.to_string(),
                extent.end.line.to_string(),
                cell(&function.name),
                function.is_test_code.to_string(),
                hits.to_string(),
            ];
            row(&test_cells, block_cells)?;
        }
    }
    writer.flush()
}

fn cell(text: &str) -> String {
    escape_controls(&escape_formula(text))
}
