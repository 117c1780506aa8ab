//! From ranked blocks to the blocks, lines, functions or files that a report shows.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::excerpt::Room;
use crate::analysis::Entry;
use crate::learn::Place;
use crate::source::Lines;
use crate::source::syntax::tokens;
use crate::spectrum::{
    BlockId, FileId, Function, FunctionId, Outcome, Position, Program, Run, SourceFile, Tally, Test,
};
use crate::text::{escape_lines, shortened};

/// What is ranked. A line, function or file is as suspicious as its most suspicious block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    #[default]
    Block,
    Line,
    Function,
    File,
}

impl Granularity {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Line => "line",
            Self::Function => "function",
            Self::File => "file",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    Block(BlockId),
    Line(FileId, u32),
    Function(FunctionId),
    File(FileId),
}

/// One place in a ranking.
#[derive(Debug)]
pub struct Suspect<'run> {
    pub unit: Unit,
    pub place: Place,
    pub score: f64,
    pub chance: f64,
    /// The unit's most suspicious block.
    pub block: BlockId,
    pub file: &'run SourceFile,
    pub function: &'run Function,
    /// The bytes of `file` to underline: the block, or its part of the line.
    pub marks: Vec<Range<usize>>,
    /// The lines of `marks` that hold code.
    pub lines: Vec<u32>,
    /// Line and column, both from 1. As in an editor, columns count characters.
    pub start: (u32, u32),
    pub end: (u32, u32),
}

impl Suspect<'_> {
    /// Its lines with their numbers, for formats that underline nothing.
    pub fn listing(&self, room: Room) -> Vec<String> {
        let source = Lines::new(&self.file.text);
        let numbers = &self.lines[..self.lines.len().min(room.lines)];
        let indentation =
            |&line: &u32| source.line(line).len() - source.line(line).trim_ascii_start().len();
        let margin = numbers.iter().map(indentation).min().unwrap_or(0);
        let width = self.end.0.to_string().len();
        let mut listing = Vec::from_iter(numbers.iter().map(|&line| {
            let text = shortened(&source.line(line)[margin..], room.characters);
            format!("{line:>width$} | {}", escape_lines(&text))
        }));
        if self.lines.len() > numbers.len() {
            listing.push(format!("// … on to line {}", self.end.0));
        }
        listing
    }
}

/// The best suspects of each ranking. The rankings take turns until `count` different ones are
/// chosen, so that none can crowd out another.
pub fn top<'run>(
    program: &'run Program,
    rankings: &[Vec<Entry>],
    granularity: Granularity,
    count: usize,
) -> Vec<Vec<Suspect<'run>>> {
    let sources = SourceIndex::new(program);
    let unit_places: Vec<_> = (rankings.iter())
        .map(|entries| unit_places(&sources, entries, granularity))
        .collect();
    let mut suspects: Vec<_> = rankings.iter().map(|_| Vec::new()).collect();
    let mut chosen = FxHashSet::default();
    for turn in 0..unit_places.iter().map(Vec::len).max().unwrap_or(0) {
        for (unit_places, suspects) in unit_places.iter().zip(&mut suspects) {
            if chosen.len() < count
                && let Some(unit_place) = unit_places.get(turn)
            {
                chosen.insert(unit_place.unit);
                suspects.push(sources.suspect(unit_place));
            }
        }
    }
    suspects
}

/// A unit's place, before its text is looked at.
pub struct UnitPlace {
    pub unit: Unit,
    pub place: Place,
    pub score: f64,
    /// That the unit holds the fault: the sum over its blocks, each shared among its lines.
    pub chance: f64,
    pub block: BlockId,
}

pub fn unit_places(
    sources: &SourceIndex,
    entries: &[Entry],
    granularity: Granularity,
) -> Vec<UnitPlace> {
    let program = sources.program;
    let mut indices = FxHashMap::default();
    let mut unit_places: Vec<UnitPlace> = Vec::new();
    for tie in entries.chunk_by(|a, b| a.place == b.place) {
        let before = unit_places.len();
        for entry in tie {
            let block = entry.block;
            let file = program.function_of(block).file;
            let units = match granularity {
                Granularity::Block => vec![Unit::Block(block)],
                Granularity::Function => vec![Unit::Function(program.block(block).function)],
                Granularity::File => vec![Unit::File(file)],
                Granularity::Line => (sources.code_lines(block).into_iter())
                    .map(|line| Unit::Line(file, line))
                    .collect(),
            };
            for &unit in &units {
                let index = *indices.entry(unit).or_insert_with(|| {
                    unit_places.push(UnitPlace {
                        unit,
                        place: Place {
                            first: before as u32 + 1,
                            tied: 0,
                        },
                        score: entry.score,
                        chance: 0.0,
                        block,
                    });
                    unit_places.len() - 1
                });
                unit_places[index].chance += entry.chance / units.len() as f64;
            }
        }
        let tied = (unit_places.len() - before) as u32;
        unit_places[before..]
            .iter_mut()
            .for_each(|s| s.place.tied = tied);
    }
    unit_places
}

/// The program's files, each indexed by line when first needed.
pub struct SourceIndex<'run> {
    program: &'run Program,
    lines: Vec<OnceCell<Lines<'run>>>,
}

impl<'run> SourceIndex<'run> {
    pub fn new(program: &'run Program) -> Self {
        Self {
            program,
            lines: vec![OnceCell::new(); program.files.len()],
        }
    }

    pub fn lines(&self, file: FileId) -> &Lines<'run> {
        let text = &self.program.files[file as usize].text;
        self.lines[file as usize].get_or_init(|| Lines::new(text))
    }

    pub fn code_lines(&self, block: BlockId) -> Vec<u32> {
        let lines = self.lines(self.program.function_of(block).file);
        lines.code_lines(&self.program.block(block).spans)
    }

    /// The block's bytes, without the space and comments around each span. Never empty.
    pub fn marks(&self, block: BlockId) -> Vec<Range<usize>> {
        let lines = self.lines(self.program.function_of(block).file);
        let spans = &self.program.block(block).spans;
        let trimmed = spans.iter().filter_map(|&span| {
            let mut tokens = tokens(lines.text(span));
            let first = tokens.next()?;
            let last = tokens.last().unwrap_or(first);
            let start = lines.offset(span.start);
            Some(start + first.offset..start + last.range().end)
        });
        let mut marks: Vec<_> = trimmed.collect();
        if marks.is_empty() {
            marks.push(lines.range(spans[0]));
        }
        marks
    }

    pub fn suspect(&self, unit_place: &UnitPlace) -> Suspect<'run> {
        let block = unit_place.block;
        let (file, function) = (self.program.file_of(block), self.program.function_of(block));
        let source = self.lines(function.file);
        let (marks, lines) = match unit_place.unit {
            Unit::Line(_, line) => {
                let marks = self.marks(block).into_iter();
                let parts = marks.flat_map(|mark| parts_by_line(source, &mark, &[line]));
                (parts.map(|(_, part)| part).collect(), vec![line])
            }
            _ => (self.marks(block), self.code_lines(block)),
        };
        Suspect {
            unit: unit_place.unit,
            place: unit_place.place,
            score: unit_place.score,
            chance: unit_place.chance,
            block,
            file,
            function,
            start: source.line_and_character(marks[0].start),
            end: source.line_and_character(marks[marks.len() - 1].end),
            marks,
            lines,
        }
    }
}

/// What `mark` covers of each of `lines`, which are in order, without the indentation.
pub fn parts_by_line(
    source: &Lines,
    mark: &Range<usize>,
    lines: &[u32],
) -> Vec<(u32, Range<usize>)> {
    let [first, last] = [mark.start, mark.end].map(|offset| source.position(offset).line);
    let from_first = &lines[lines.partition_point(|&line| line < first)..];
    let part = |&line: &u32| {
        let text = source.line(line);
        let end = source.offset(Position { line, column: 1 }) + text.len();
        let part = mark.start.max(end - text.trim_ascii_start().len())..mark.end.min(end);
        (!part.is_empty()).then_some((line, part))
    };
    from_first
        .iter()
        .take_while(|&&line| line <= last)
        .filter_map(part)
        .collect()
}

/// A test that was not run is never called passing, though its last pass counts.
pub fn run_by(tally: Tally, run: &Run) -> String {
    let is_only_remembered =
        |test: &Test| test.outcome == Outcome::NotRun && test.has_passing_coverage();
    let others = if run.tests.iter().any(is_only_remembered) {
        "other"
    } else {
        "passing"
    };
    format!(
        "run by {} of {} failing and {} of {} {others} tests",
        tally.failing_ran, tally.failing, tally.passing_ran, tally.passing
    )
}
