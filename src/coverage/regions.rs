//! Decodes one mapping record into regions, each with its count as a sum of physical counters.

use std::collections::BinaryHeap;

use anyhow::{Context, Result, bail, ensure};

use super::bytes::Bytes;
use crate::spectrum::{CounterSum, Position, Region, Span};

/// Bounds the time and memory of one record.
const MOST_STEPS: u32 = 4_000_000;

/// Splits a record into its function's index in the file table, and the input of
/// [`read_regions`]. Instances of one function differ at most in the first.
pub fn split_file(encoded: &[u8]) -> Result<(usize, &[u8])> {
    let mut rest = Bytes(encoded);
    let file_count = rest.number()?;
    ensure!(file_count > 0, "it names no file");
    let own_file = rest.small_number()?;
    for _ in 1..file_count {
        rest.number()?;
    }
    Ok((own_file as usize, rest.0))
}

/// The code regions in the function's own file, in the order stored, which is by start.
pub fn read_regions(encoded: &[u8]) -> Result<Vec<Region>> {
    let mut rest = Bytes(encoded);
    let mut expressions = Expressions::read(&mut rest)?;
    let mut regions = Vec::new();
    let mut line = 0u32;
    for _ in 0..rest.number()? {
        let counter = read_region_header(&mut rest)?;
        let later_line = |line: u32, lines| line.checked_add(lines).context("a line is too large");
        line = later_line(line, rest.small_number()?)?;
        let start = Position {
            line,
            column: rest.small_number()?,
        };
        let end = Position {
            line: later_line(line, rest.small_number()?)?,
            column: rest.small_number()?,
        };
        let is_gap = end.column >> 31 == 1;
        if let Some(counter) = counter.filter(|_| !is_gap) {
            ensure!(start <= end, "a region ends before it starts");
            ensure!(
                line > 0 && start.column > 0 && end.column > 0,
                "a region is at line or column zero"
            );
            regions.push(Region {
                span: Span { start, end },
                count: expressions.flatten(counter)?,
            });
        }
    }
    Ok(regions)
}

/// The counter of a code region, or nothing for the other kinds.
fn read_region_header(rest: &mut Bytes) -> Result<Option<Counter>> {
    let header = rest.small_number()?;
    if header & 3 != 0 || header == 0 {
        return Ok(Some(Counter(header)));
    }
    let is_expansion = header & 4 != 0;
    let extra_numbers = match header >> 3 {
        _ if is_expansion => 0,
        2 => 0,     // Skipped code.
        4 | 5 => 2, // A branch, or an MC/DC decision.
        6 => 5,     // An MC/DC branch.
        kind => bail!("a region is of the unknown kind {kind}"),
    };
    for _ in 0..extra_numbers {
        rest.number()?;
    }
    Ok(None)
}

/// An index above a two-bit tag: zero, physical, a subtraction or an addition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Counter(u32);

impl Counter {
    fn physical(self) -> Option<u32> {
        (self.0 & 3 == 1).then_some(self.0 >> 2)
    }

    fn expression(self) -> Option<usize> {
        (self.0 & 2 != 0).then_some(self.0 as usize >> 2)
    }

    fn is_subtraction(self) -> bool {
        self.0 & 3 == 2
    }
}

/// A function's expressions. They share operands, so walking them as trees could take
/// exponential time.
struct Expressions {
    operands: Vec<[Counter; 2]>,
    /// Each expression is higher than those that it refers to.
    heights: Vec<u32>,
    steps: u32,
}

impl Expressions {
    fn read(rest: &mut Bytes) -> Result<Self> {
        let count = rest.number()?;
        let mut operand = || -> Result<Counter> {
            let counter = Counter(rest.small_number()?);
            let exists = counter.expression().is_none_or(|at| (at as u64) < count);
            ensure!(exists, "an operand doesn't exist");
            Ok(counter)
        };
        let operands = (0..count)
            .map(|_| Ok([operand()?, operand()?]))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self {
            heights: heights(&operands)?,
            operands,
            steps: 0,
        })
    }

    /// Pushes weights down from `root`, highest expression first, so that each is expanded once.
    fn flatten(&mut self, root: Counter) -> Result<CounterSum> {
        let exists = root.expression().is_none_or(|at| at < self.operands.len());
        ensure!(exists, "a region's expression doesn't exist");
        let entry = |counter: Counter, weight: i32| {
            let height = counter.expression().map_or(0, |at| self.heights[at]);
            (height, counter, weight)
        };
        let mut terms = Vec::new();
        let mut pending = BinaryHeap::from([entry(root, 1)]);
        while let Some((_, counter, mut weight)) = pending.pop() {
            while let Some(&(_, _, more)) = pending.peek().filter(|next| next.1 == counter) {
                weight = weight.wrapping_add(more);
                pending.pop();
            }
            self.steps += 1;
            ensure!(self.steps < MOST_STEPS, "its expressions are too large");
            if let Some(at) = counter.expression().filter(|_| weight != 0) {
                let [left, right] = self.operands[at];
                let sign = if counter.is_subtraction() { -1 } else { 1 };
                pending.extend([entry(left, weight), entry(right, weight.wrapping_mul(sign))]);
            } else if let Some(index) = counter.physical() {
                terms.push((index, weight));
            }
        }
        Ok(CounterSum::new(terms))
    }
}

/// A depth-first walk without recursion: a long `match` makes a chain as deep as it has arms.
fn heights(operands: &[[Counter; 2]]) -> Result<Vec<u32>> {
    const UNKNOWN: u32 = 0;
    let mut heights = vec![UNKNOWN; operands.len()];
    let mut path = Vec::new();
    for root in 0..operands.len() {
        path.push(root);
        while let Some(&at) = path.last() {
            ensure!(
                path.len() <= operands.len(),
                "an expression refers to itself"
            );
            let below = || operands[at].into_iter().filter_map(Counter::expression);
            if let Some(next) = below().find(|&next| heights[next] == UNKNOWN) {
                path.push(next);
            } else {
                heights[at] = 1 + below().map(|next| heights[next]).max().unwrap_or(0);
                path.pop();
            }
        }
    }
    Ok(heights)
}
