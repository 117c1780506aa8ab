//! Turns llvm-cov's region counts into block counts.
//!
//! Its export has no physical counters, so a function that was cut short can't be repaired. Blocks
//! that are known to have run are added, and none is taken away.

use std::time::SystemTime;

use super::catalog::{Batch, Catalog};
use super::counts::{add_instance, bodies_on_stack};
use super::index::{Index, Instances};
use super::mapping::name_hash;
use super::{ExportedFunction, FunctionKey};
use crate::repair::Interruptions;
use crate::source::Sources;
use crate::spectrum::{BlockId, CounterSum, Hits, Position, Region};

pub(super) fn hits(
    index: &Index,
    sources: &Sources,
    functions: &[ExportedFunction],
    interruptions: &Interruptions,
) -> Hits {
    let mut hits = Vec::new();
    for function in functions {
        if function.regions.iter().any(|&(_, count)| count != Some(0))
            && let Some(file) = sources.find(&function.file)
            && let Some(mapped) = index.files.get(&file.source.path)
            && let Some(&body) = mapped.bodies.get(&function.regions[0].0.start)
        {
            let body = &index.bodies[body];
            let regions = function.regions.iter();
            add_instance(
                &mut hits,
                regions.map(|&(span, count)| (body.block_at(span), count.unwrap_or(1))),
            );
        }
    }
    for block in blocks_on_stack(index, interruptions) {
        if hits.iter().all(|hit| hit.0 != block) {
            hits.push((block, 1));
        }
    }
    Hits::new(hits)
}

fn blocks_on_stack(index: &Index, interruptions: &Interruptions) -> Vec<BlockId> {
    let mut blocks = Vec::new();
    for (body, cuts) in bodies_on_stack(index, interruptions) {
        let body = &index.bodies[body];
        for cut in cuts {
            let position = Position {
                line: cut.line,
                column: cut.column.max(1),
            };
            // A frame can stand at the start of an expression, of which only a later part is mapped.
            let on_line = body
                .blocks
                .iter()
                .filter(|block| block.extent.start.line <= cut.line);
            let mut reached = on_line.filter(|block| position < block.extent.end);
            blocks.extend(reached.next().map(|block| block.id));
        }
    }
    blocks
}

/// For binaries whose mapping only llvm-cov can read. Its export doesn't say which regions always
/// run together, so each is a block.
pub(super) fn add_functions(
    catalog: &mut Catalog,
    sources: &Sources,
    functions: &[ExportedFunction],
    compiled: SystemTime,
) {
    let mut batch = Batch::default();
    for function in functions {
        let key = FunctionKey {
            name_hash: name_hash(function.symbol.as_bytes()),
            body_hash: 0,
        };
        if !catalog.index.instances.contains_key(&key)
            && batch.seen.insert(key)
            && let Some(file) = batch.find_file(sources, &function.file, compiled)
        {
            catalog
                .symbols
                .insert(key.name_hash, function.symbol.as_str().into());
            let regions = (0..)
                .zip(&function.regions)
                .map(|(counter, &(span, _))| Region {
                    span,
                    count: CounterSum::counter(counter),
                });
            batch.functions.push(Instances {
                file,
                regions: regions.collect(),
                keys: vec![key],
            });
        }
    }
    catalog.add(batch);
}
