//! Turns one test's physical counters into block counts. This is the hot path.

use std::collections::BTreeMap;

use super::FunctionKey;
use super::index::{Index, Shape};
use crate::repair::{Cut, Flow, Interruptions};
use crate::spectrum::BlockId;

/// The counts of one test, so far.
pub(super) struct BlockCounts<'a> {
    index: &'a Index,
    hits: Vec<(BlockId, u64)>,
    /// The blocks of which the counters could not tell whether they ran.
    doubted: Vec<BlockId>,
    any_may_be_cut: bool,
    /// By body. A backtrace doesn't say which instance was cut short, so they are taken together.
    on_stack: BTreeMap<usize, OnStack>,
}

/// A body within whose lines some frame stood.
struct OnStack {
    cuts: Vec<Cut>,
    /// By shape, summed over its instances.
    counters: BTreeMap<usize, Vec<u64>>,
}

impl<'a> BlockCounts<'a> {
    pub fn new(index: &'a Index, interruptions: &Interruptions) -> Self {
        let on_stack = bodies_on_stack(index, interruptions).into_iter();
        let counters = BTreeMap::new;
        Self {
            index,
            hits: Vec::new(),
            doubted: Vec::new(),
            any_may_be_cut: interruptions.may_be_anywhere(),
            on_stack: on_stack
                .map(|(body, cuts)| {
                    (
                        body,
                        OnStack {
                            cuts,
                            counters: counters(),
                        },
                    )
                })
                .collect(),
        }
    }

    /// Takes the counters of one instance in one process.
    pub fn add(&mut self, key: FunctionKey, counters: &[u64]) {
        let Some(&Some(shape_index)) = self.index.instances.get(&key) else {
            return;
        };
        let shape = &self.index.shapes[shape_index];
        if let Some(on_stack) = self.on_stack.get_mut(&shape.body) {
            let sums = on_stack.counters.entry(shape_index).or_default();
            sums.resize(sums.len().max(counters.len()), 0);
            for (sum, counter) in sums.iter_mut().zip(counters) {
                *sum = sum.wrapping_add(*counter);
            }
        } else if self.any_may_be_cut || !self.add_stock(shape, counters) {
            self.add_repaired(shape, counters, &[]);
        }
    }

    /// Returns the hits, and the blocks that are in doubt.
    pub fn finish(mut self) -> (Vec<(BlockId, u64)>, Vec<BlockId>) {
        let index = self.index;
        for (
            body,
            OnStack {
                mut cuts,
                mut counters,
            },
        ) in std::mem::take(&mut self.on_stack)
        {
            if counters.is_empty() {
                // Even the entry count can be derived, so a function can run and touch no counter.
                let mut shapes = index.bodies[body].shapes.iter();
                let shape = shapes.find(|&&shape| index.shapes[shape].can_run());
                counters.extend(shape.map(|&shape| (shape, Vec::new())));
            }
            for cut in &mut cuts {
                cut.is_certain &= counters.len() == 1;
            }
            for (shape, counters) in counters {
                self.add_repaired(&index.shapes[shape], &counters, &cuts);
            }
        }
        (self.hits, self.doubted)
    }

    /// Adds nothing, and returns false, if a negative count shows that the function was cut short.
    fn add_stock(&mut self, shape: &Shape, counters: &[u64]) -> bool {
        let length_before = self.hits.len();
        let mut is_sound = true;
        let counts = shape.counts.iter().map(|(block, sum)| {
            let count = sum.evaluate(counters);
            is_sound &= count >= 0;
            (*block, count as u64)
        });
        add_instance(&mut self.hits, counts);
        if !is_sound {
            self.hits.truncate(length_before);
        }
        is_sound
    }

    fn add_repaired(&mut self, shape: &Shape, counters: &[u64], cuts: &[Cut]) {
        let body = &self.index.bodies[shape.body];
        let flow = shape
            .flow
            .get_or_init(|| Flow::new(&body.file.source.text, &body.file.outline, &shape.regions));
        let blocks = shape
            .regions
            .iter()
            .map(|region| body.block_at(region.span));
        let counts = flow.true_counts(counters, cuts, self.any_may_be_cut);
        let regions = blocks.zip(counts);
        self.doubted.extend(
            regions
                .clone()
                .filter(|(_, count)| count.is_none())
                .map(|(block, _)| block),
        );
        add_instance(
            &mut self.hits,
            regions.filter_map(|(block, count)| Some((block, count?))),
        );
    }
}

/// Adds the highest count of each block, given one instance's regions in order.
pub(super) fn add_instance(
    hits: &mut Vec<(BlockId, u64)>,
    regions: impl Iterator<Item = (BlockId, u64)>,
) {
    let first = hits.len();
    for (block, count) in regions.filter(|&(_, count)| count > 0) {
        match hits[first..].last_mut() {
            Some(last) if last.0 == block => last.1 = last.1.max(count),
            _ => hits.push((block, count)),
        }
    }
}

/// Each body with the cuts on its lines. Some may belong to a closure within it, or around it.
pub(super) fn bodies_on_stack(
    index: &Index,
    interruptions: &Interruptions,
) -> Vec<(usize, Vec<Cut>)> {
    let mut found = Vec::new();
    for (path, cuts) in interruptions.cuts_by_file() {
        for &body in index
            .files
            .get(path)
            .iter()
            .flat_map(|file| file.bodies.values())
        {
            let extent = index.bodies[body].extent();
            let lines = extent.start.line..=extent.end.line;
            let within = cuts.iter().filter(|cut| lines.contains(&cut.line));
            let within: Vec<_> = within.copied().collect();
            if !within.is_empty() {
                found.push((body, within));
            }
        }
    }
    found
}
