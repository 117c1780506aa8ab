//! Divides mapped functions into blocks, and knows which block each region belongs to.
//!
//! A [`Body`] is a function or closure in the source. Each way in which it was compiled, such as
//! with and without `cfg(test)`, is a [`Shape`]. Generic instances share a shape.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::FunctionKey;
use crate::repair::Flow;
use crate::source::File;
use crate::spectrum::{BlockId, CounterSum, Position, Region, Span};

/// Everything known of the binaries so far. A block id, once it can have run, keeps its meaning.
#[derive(Default)]
pub(super) struct Index {
    /// Each instance's index in `shapes`, or nothing for one that is to be ignored.
    pub instances: FxHashMap<FunctionKey, Option<usize>>,
    pub shapes: Vec<Shape>,
    pub bodies: Vec<Body>,
    /// By [`crate::spectrum::SourceFile::path`].
    pub files: BTreeMap<String, MappedFile>,
    pub block_count: BlockId,
}

pub(super) struct MappedFile {
    pub file: Arc<File>,
    /// Indices into [`Index::bodies`], by where each starts.
    pub bodies: BTreeMap<Position, usize>,
}

impl MappedFile {
    pub fn new(file: Arc<File>) -> Self {
        Self {
            file,
            bodies: BTreeMap::new(),
        }
    }
}

pub(super) struct Body {
    pub file: Arc<File>,
    /// Indices into [`Index::shapes`].
    pub shapes: Vec<usize>,
    /// In order.
    pub blocks: Vec<BodyBlock>,
    /// The name hash of each instance.
    pub names: Vec<u64>,
    /// False while it is known only as unused, and so as one block.
    pub can_run: bool,
}

pub(super) struct BodyBlock {
    pub id: BlockId,
    first_region: Span,
    /// From the first region to the last, with whatever lies between.
    pub extent: Span,
}

pub(super) struct Shape {
    pub body: usize,
    /// Sorted by span, and never empty.
    pub regions: Vec<Region>,
    /// Each block's distinct counts, with those of one block side by side.
    pub counts: Vec<(BlockId, CounterSum)>,
    pub flow: OnceLock<Flow>,
}

/// Function instances that share a mapping.
pub(super) struct Instances {
    pub file: Arc<File>,
    pub regions: Vec<Region>,
    pub keys: Vec<FunctionKey>,
}

impl Index {
    /// A body is divided into blocks by all the shapes in the first batch that has it. A later one
    /// is fitted to the blocks that there are.
    pub fn add(&mut self, batch: Vec<Instances>) {
        let first_new_shape = self.shapes.len();
        for instances in batch {
            self.add_instances(instances);
        }
        let new_shapes = &self.shapes[first_new_shape..];
        let mut undivided: Vec<_> = new_shapes.iter().map(|shape| shape.body).collect();
        undivided.retain(|&body| !self.bodies[body].can_run);
        undivided.sort_unstable();
        undivided.dedup();
        self.divide(&undivided);

        for shape in &mut self.shapes[first_new_shape..] {
            let body = &self.bodies[shape.body];
            let counts =
                (shape.regions.iter()).map(|region| (body.block_at(region.span), &region.count));
            let mut counts: Vec<_> = counts.collect();
            counts.dedup();
            shape.counts = counts
                .into_iter()
                .map(|(block, count)| (block, count.clone()))
                .collect();
        }
    }

    fn add_instances(&mut self, instances: Instances) {
        let Instances {
            file,
            mut regions,
            keys,
        } = instances;
        regions.sort_by_key(|region| region.span);
        let shape = regions.first().map(|first| first.span.start).map(|start| {
            let body = self.body_starting_at(file, start);
            self.bodies[body]
                .names
                .extend(keys.iter().map(|key| key.name_hash));
            self.shape_with(body, regions)
        });
        self.instances
            .extend(keys.into_iter().map(|key| (key, shape)));
    }

    fn body_starting_at(&mut self, file: Arc<File>, start: Position) -> usize {
        let mapped = (self.files.entry(file.source.path.clone()))
            .or_insert_with(|| MappedFile::new(file.clone()));
        *mapped.bodies.entry(start).or_insert_with(|| {
            self.bodies.push(Body {
                file,
                shapes: Vec::new(),
                blocks: Vec::new(),
                names: Vec::new(),
                can_run: false,
            });
            self.bodies.len() - 1
        })
    }

    fn shape_with(&mut self, body: usize, regions: Vec<Region>) -> usize {
        let known = &mut self.bodies[body].shapes;
        if let Some(&shape) = known
            .iter()
            .find(|&&shape| self.shapes[shape].regions == regions)
        {
            return shape;
        }
        known.push(self.shapes.len());
        self.shapes.push(Shape {
            body,
            regions,
            counts: Vec::new(),
            flow: OnceLock::new(),
        });
        self.shapes.len() - 1
    }

    /// Ids are handed out in source order, so that those of the first batch are usually final.
    fn divide(&mut self, bodies: &[usize]) {
        let mut unnumbered = Vec::new();
        for &index in bodies {
            let body = &mut self.bodies[index];
            let shapes: Vec<_> = body
                .shapes
                .iter()
                .map(|&shape| &self.shapes[shape])
                .collect();
            let earlier_id = body.blocks.first().map(|block| block.id);
            body.can_run = shapes.iter().any(|shape| shape.can_run());
            body.blocks = blocks(&shapes);
            body.blocks[0].id = earlier_id.unwrap_or_default();
            let new_blocks = usize::from(earlier_id.is_some())..body.blocks.len();
            unnumbered.extend(new_blocks.map(|block| (index, block)));
        }
        unnumbered.sort_by_key(|&(body, block)| {
            let body = &self.bodies[body];
            (&body.file.source.path, body.blocks[block].extent.start)
        });
        for (body, block) in unnumbered {
            self.bodies[body].blocks[block].id = self.block_count;
            self.block_count += 1;
        }
    }
}

/// A block starts wherever a region's count differs from the one before it, in any shape.
fn blocks(shapes: &[&Shape]) -> Vec<BodyBlock> {
    let mut regions = Vec::new();
    for shape in shapes {
        let changes = shape
            .regions
            .windows(2)
            .map(|pair| pair[0].count != pair[1].count);
        let starts_block = std::iter::once(false).chain(changes);
        regions.extend(
            shape
                .regions
                .iter()
                .map(|region| region.span)
                .zip(starts_block),
        );
    }
    regions.sort_unstable();
    let mut blocks: Vec<BodyBlock> = Vec::new();
    for same_span in regions.chunk_by(|a, b| a.0 == b.0) {
        let (span, starts_block) = same_span[same_span.len() - 1];
        match blocks.last_mut().filter(|_| !starts_block) {
            Some(block) => block.extent.end = block.extent.end.max(span.end),
            None => blocks.push(BodyBlock {
                id: 0,
                first_region: span,
                extent: span,
            }),
        }
    }
    blocks
}

impl Body {
    /// The block that a region belongs to.
    pub fn block_at(&self, region: Span) -> BlockId {
        let started = self
            .blocks
            .partition_point(|block| block.first_region <= region);
        self.blocks[started.saturating_sub(1)].id
    }

    pub fn extent(&self) -> Span {
        let Span { start, end } = self.blocks[0].extent;
        let end = self
            .blocks
            .iter()
            .fold(end, |end, block| end.max(block.extent.end));
        Span { start, end }
    }
}

impl Shape {
    pub fn can_run(&self) -> bool {
        self.regions
            .iter()
            .any(|region| !region.count.terms().is_empty())
    }
}
