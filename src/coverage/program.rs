//! Builds the final program: groups bodies into functions, names them, and numbers the blocks.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::index::{Body, Index, MappedFile};
use super::spans::own_spans;
use super::{FunctionSymbol, symbols};
use crate::source::syntax::Item;
use crate::source::{Lines, Sources};
use crate::spectrum::{Block, BlockId, Function, Position, Program, Span};

/// The program, and the final id of each block that `index` numbered.
pub(super) fn build(
    index: &Index,
    symbols: &FxHashMap<u64, Box<str>>,
    sources: &Sources,
) -> (Program, Vec<BlockId>) {
    let files: Vec<_> = index.files.values().collect();
    let describe =
        |mapped| FileBuilder::new(index, symbols, sources, mapped).functions_and_blocks();
    let described: Vec<_> = files.par_iter().copied().map(describe).collect();

    let mut program = Program::default();
    let mut new_ids = vec![0; index.block_count as usize];
    for (mapped, (functions, blocks)) in files.iter().zip(described) {
        for (old_id, mut block) in blocks {
            block.function += program.functions.len() as u32;
            new_ids[old_id as usize] = program.blocks.len() as BlockId;
            program.blocks.push(block);
        }
        let file = program.files.len() as u32;
        let functions = functions
            .into_iter()
            .map(|function| Function { file, ..function });
        program.functions.extend(functions);
        program.files.push(mapped.file.source.clone());
    }
    (program, new_ids)
}

/// Every instance that `index` knows.
pub(super) fn function_symbols(
    index: &Index,
    symbols: &FxHashMap<u64, Box<str>>,
    sources: &Sources,
) -> Vec<FunctionSymbol> {
    let mut found = Vec::new();
    for mapped in index.files.values() {
        let file = FileBuilder::new(index, symbols, sources, mapped);
        for group in file.groups() {
            let lines = group.span.start.line..=group.span.end.line;
            let test_lines = file.is_test_code(&group).then_some(lines);
            for name_hash in group.bodies.iter().flat_map(|body| &body.names) {
                found.extend(symbols.get(name_hash).map(|name| FunctionSymbol {
                    name: name.to_string(),
                    name_hash: *name_hash,
                    test_lines: test_lines.clone(),
                }));
            }
        }
    }
    found
}

struct FileBuilder<'a> {
    index: &'a Index,
    symbols: &'a FxHashMap<u64, Box<str>>,
    sources: &'a Sources,
    mapped: &'a MappedFile,
    lines: Lines<'a>,
}

/// The bodies that a person would call one function.
struct BodyGroup<'a> {
    item: Option<&'a Item>,
    span: Span,
    bodies: Vec<&'a Body>,
}

impl<'a> FileBuilder<'a> {
    fn new(
        index: &'a Index,
        symbols: &'a FxHashMap<u64, Box<str>>,
        sources: &'a Sources,
        mapped: &'a MappedFile,
    ) -> Self {
        Self {
            index,
            symbols,
            sources,
            mapped,
            lines: Lines::new(&mapped.file.source.text),
        }
    }

    /// Function ids count from the file's first function.
    fn functions_and_blocks(&self) -> (Vec<Function>, Vec<(BlockId, Block)>) {
        let groups = self.groups();
        let (mut owners, mut extents) = (Vec::new(), Vec::new());
        for (function, group) in (0..).zip(&groups) {
            for (id, extent) in self.block_extents(group) {
                owners.push((id, function));
                extents.push(extent);
            }
        }
        let bodies = groups.iter().flat_map(|group| &group.bodies);
        let bodies: Vec<_> = bodies.map(|body| body.extent()).collect();
        let spans = own_spans(&self.lines, &self.mapped.file.outline, &extents, &bodies);
        let block = |((id, function), spans)| (id, Block { function, spans });
        let mut blocks: Vec<_> = owners.into_iter().zip(spans).map(block).collect();
        blocks.sort_by(|(_, a), (_, b)| a.spans.cmp(&b.spans));
        (
            groups.iter().map(|group| self.function(group)).collect(),
            blocks,
        )
    }

    /// A body belongs to the item around it. Failing that, as for the closures of a function that
    /// a macro wrote, it belongs to the outermost body around it.
    fn groups(&self) -> Vec<BodyGroup<'a>> {
        let mut groups = BTreeMap::new();
        let mut outermost: Option<Span> = None;
        for body in self
            .mapped
            .bodies
            .values()
            .map(|&body| &self.index.bodies[body])
        {
            let extent = body.extent();
            let item = self
                .mapped
                .file
                .outline
                .item_at(self.lines.offset(extent.start));
            let span = match item {
                Some(item) => Span {
                    start: self.lines.position(item.range.start),
                    end: self.lines.position(item.range.end),
                },
                None => {
                    *outermost.insert(outermost.filter(|it| it.encloses(extent)).unwrap_or(extent))
                }
            };
            let bodies = Vec::new();
            groups
                .entry(span)
                .or_insert(BodyGroup { item, span, bodies })
                .bodies
                .push(body);
        }
        groups.into_values().collect()
    }

    fn function(&self, group: &BodyGroup) -> Function {
        let file = &self.mapped.file;
        let from_symbols = || {
            let named = (self.symbols_of(group)).filter(|symbol| !symbols::is_in_doctest(symbol));
            named.map(symbols::function_name).collect::<BTreeSet<_>>()
        };
        let name = match (group.item, &file.module) {
            (Some(item), Some(module)) => {
                let expansions = if item.is_template {
                    from_symbols()
                } else {
                    BTreeSet::new()
                };
                match expansions.first().filter(|_| expansions.len() == 1) {
                    Some(only) => only.clone(),
                    None => format!("{}::{}", module.path, item.name),
                }
            }
            _ => from_symbols()
                .pop_first()
                .unwrap_or_else(|| file.source.path.clone()),
        };
        Function {
            file: 0,
            name,
            span: group.span,
            is_test_code: self.is_test_code(group),
        }
    }

    fn symbols_of(&self, group: &BodyGroup) -> impl Iterator<Item = &str> {
        let names = group.bodies.iter().flat_map(|body| &body.names);
        names.filter_map(|name| self.symbols.get(name).map(|symbol| &**symbol))
    }

    fn is_test_code(&self, group: &BodyGroup) -> bool {
        let file = &self.mapped.file;
        let is_test_file = match &file.module {
            Some(module) => module.is_test_code,
            None => (self.symbols_of(group))
                .all(|symbol| self.sources.is_test_crate(&symbols::defining_crate(symbol))),
        };
        is_test_file || (file.outline).is_test_code(self.lines.offset(group.span.start))
    }

    fn block_extents(&self, group: &BodyGroup) -> Vec<(BlockId, Span)> {
        let blocks = group.bodies.iter().flat_map(|body| &body.blocks);
        let mut extents: Vec<_> = blocks.map(|block| (block.id, block.extent)).collect();
        if let Some(opening) = self.erased_body(group) {
            let before = extents
                .iter_mut()
                .filter(|(_, extent)| extent.start <= opening);
            if let Some((_, entry)) = before.max_by_key(|(_, extent)| *extent) {
                entry.end = group.span.end;
            }
        }
        extents
    }

    /// Where the function's body opens, if an attribute macro left nothing in it mapped. The block
    /// that enters it then stands for all of it.
    fn erased_body(&self, group: &BodyGroup) -> Option<Position> {
        let opening = self.lines.position(group.item?.body_start?);
        let closing = self.lines.position(group.item?.range.end - 1);
        let own_bodies = group
            .bodies
            .iter()
            .filter(|body| body.extent().start <= opening);
        let mut spans = own_bodies
            .flat_map(|body| &body.shapes)
            .flat_map(|&shape| &self.index.shapes[shape].regions)
            .map(|region| region.span);
        let just_inside = Position {
            column: opening.column + 1,
            ..opening
        };
        (!spans.any(|span| span.end > just_inside && span.start < closing)).then_some(opening)
    }
}
