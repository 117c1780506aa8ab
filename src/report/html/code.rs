//! The files, functions and blocks that are on the page, and their numbers there.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::report::Report;
use crate::report::suspects::{SourceIndex, parts_by_line};
use crate::spectrum::{BlockId, FileId, FunctionId, Position, Test};
use crate::text::{escape_controls, escape_lines};

pub(super) struct PageCode<'a> {
    pub sources: &'a SourceIndex<'a>,
    /// Those with a ranked block or an experiment, in ascending order.
    files: Vec<FileId>,
    /// The ranked blocks, with every cause's best first.
    pub blocks: Vec<BlockId>,
    /// For each block of the program, its place in `blocks`.
    pub block_numbers: Vec<Option<u32>>,
}

#[derive(Serialize)]
pub(super) struct CodeData {
    files: Vec<FileData>,
    functions: Vec<FunctionData>,
    blocks: Vec<BlockData>,
}

#[derive(Serialize)]
struct FileData {
    path: String,
    text: String,
    changed: bool,
}

/// File, name, first line, last line, and some failing tests that ran it: one from each cause that
/// has such a test, and one from outside the causes.
#[derive(Serialize)]
struct FunctionData(usize, String, u32, u32, Vec<usize>);

/// Function, and what the block covers of each line: the line, then from and to in UTF-16 units.
#[derive(Serialize)]
struct BlockData(usize, Vec<[u32; 3]>);

impl<'a> PageCode<'a> {
    pub fn new(report: &Report<'_>, sources: &'a SourceIndex<'a>) -> Self {
        let run = report.input.run();
        let mut by_place: Vec<_> = (report.groups.iter())
            .flat_map(|group| group.blocks.iter().map(|entry| entry.block).enumerate())
            .collect();
        by_place.sort_unstable();
        let (mut blocks, mut block_numbers) = (Vec::new(), vec![None; run.program.blocks.len()]);
        for (_, block) in by_place {
            block_numbers[block as usize].get_or_insert_with(|| {
                blocks.push(block);
                blocks.len() as u32 - 1
            });
        }
        let edits = run.probe.iter().flat_map(|probe| {
            let of_experiments = probe.experiments.iter().flat_map(|one| &one.edits);
            of_experiments.chain(probe.leads().flat_map(|(lead, _)| &lead.edits))
        });
        let files: BTreeSet<_> = (blocks.iter())
            .map(|&block| run.program.function_of(block).file)
            .chain(edits.map(|edit| edit.file))
            .collect();
        Self {
            sources,
            files: Vec::from_iter(files),
            blocks,
            block_numbers,
        }
    }

    /// None for a block that no cause ranks.
    pub fn block_number(&self, block: BlockId) -> Option<u32> {
        self.block_numbers[block as usize]
    }

    pub fn file_number(&self, file: FileId) -> Option<usize> {
        self.files.binary_search(&file).ok()
    }

    pub fn data(&self, report: &Report<'_>) -> CodeData {
        let program = &report.input.run().program;
        let function_of = |&block: &BlockId| program.block(block).function;
        let ranked = FxHashSet::from_iter(self.blocks.iter().map(function_of));
        let mut witnesses = witnesses(report);
        let (mut functions, mut function_numbers) = (Vec::new(), FxHashMap::default());
        for (id, function) in (0..).zip(&program.functions) {
            if let Some(file) = self.file_number(function.file)
                && (!function.is_test_code || ranked.contains(&id))
            {
                function_numbers.insert(id, functions.len());
                functions.push(FunctionData(
                    file,
                    escape_controls(&function.name),
                    function.span.start.line,
                    function.span.end.line,
                    witnesses.remove(&id).unwrap_or_default(),
                ));
            }
        }
        let block_data = |block: &BlockId| {
            let parts = self.line_parts(program.function_of(*block).file, *block);
            BlockData(function_numbers[&function_of(block)], parts)
        };
        let file_data = |&file: &FileId| {
            let file = &program.files[file as usize];
            FileData {
                path: escape_controls(&file.path),
                text: escape_lines(&file.text),
                changed: report.input.changed_files.contains(&file.path),
            }
        };
        CodeData {
            files: self.files.iter().map(file_data).collect(),
            functions,
            blocks: self.blocks.iter().map(block_data).collect(),
        }
    }

    fn line_parts(&self, file: FileId, block: BlockId) -> Vec<[u32; 3]> {
        let (source, code_lines) = (self.sources.lines(file), self.sources.code_lines(block));
        let in_units = |(line, part): (u32, Range<usize>)| {
            let line_start = source.offset(Position { line, column: 1 });
            let units = |offset| {
                source.line(line)[..offset - line_start]
                    .encode_utf16()
                    .count() as u32
            };
            [line, units(part.start), units(part.end)]
        };
        let marks = self.sources.marks(block).into_iter();
        marks
            .flat_map(|mark| parts_by_line(source, &mark, &code_lines))
            .map(in_units)
            .collect()
    }
}

/// See [`FunctionData`].
fn witnesses(report: &Report<'_>) -> FxHashMap<FunctionId, Vec<usize>> {
    let run = report.input.run();
    let mut witnesses = FxHashMap::<_, Vec<_>>::default();
    let mut add = |tests: &[&Test]| {
        let mut seen = FxHashSet::default();
        for &test in tests {
            let functions = (test.hits.blocks()).map(|block| run.program.block(block).function);
            for function in functions.filter(|&function| seen.insert(function)) {
                (witnesses.entry(function).or_default()).push(report.test_number(test));
            }
        }
    };
    let mut in_causes = FxHashSet::default();
    for failing in report.groups.iter().map(|group| &group.spectrum.failing) {
        add(failing);
        in_causes.extend(failing.iter().map(|test| report.test_number(test)));
    }
    let others = (run.tests.iter().enumerate())
        .filter(|(number, test)| test.outcome.is_red() && !in_causes.contains(number));
    add(&Vec::from_iter(others.map(|(_, test)| test)));
    witnesses
}
