//! Which of the page's blocks each test and each step ran, packed small.

use std::io::Write;

use anyhow::Result;
use base64::Engine;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rayon::prelude::*;
use serde::Serialize;

use super::code::PageCode;
use super::test_list::StepsByTest;
use crate::spectrum::{Hits, Outcome, Test};

/// Bounds the page for large suites: what passed is then recorded for the best blocks only.
const MOST_PASSING_BITS: usize = 64 << 20;

#[derive(Serialize)]
pub(super) struct Matrix {
    /// A row of bits for each test and then for each step, with a bit for each block; deflated, in
    /// base 64.
    rows: String,
    /// How many blocks the rows of tests and steps that did not fail cover.
    recorded: usize,
}

impl Matrix {
    pub fn new(code: &PageCode, tests: &[Test], steps: &StepsByTest) -> Result<Self> {
        let of_tests = (tests.iter()).map(|test| (&test.hits, test.outcome == Outcome::Failed));
        let of_steps = (steps.values().flatten()).map(|step| (&step.hits, step.has_failed));
        let all = Vec::from_iter(of_tests.chain(of_steps));
        let (block_count, numbers) = (code.blocks.len(), &code.block_numbers);
        let recorded = block_count.min(MOST_PASSING_BITS / all.len().max(1));
        let row = |&(hits, has_failed): &(&Hits, bool)| {
            let width = if has_failed { block_count } else { recorded };
            let mut row = vec![0u8; width.div_ceil(8)];
            let columns = hits.blocks().filter_map(|block| numbers[block as usize]);
            for column in columns.filter(|&column| (column as usize) < width) {
                row[column as usize / 8] |= 1 << (column % 8);
            }
            row
        };
        let rows: Vec<_> = all.par_iter().map(row).collect();
        let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
        deflated.write_all(&rows.concat())?;
        Ok(Self {
            rows: base64::engine::general_purpose::STANDARD.encode(deflated.finish()?),
            recorded,
        })
    }
}
