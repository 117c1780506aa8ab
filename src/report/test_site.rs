//! How far a failing test had got in its own function, which tells the case that failed.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::failure::Diagnosis;
use crate::source::Lines;
use crate::source::syntax::Code;
use crate::spectrum::{BlockId, Cause, Location, Position, Program, Test};
use crate::text::{on_one_line, shortened};

const MOST_CHARACTERS: usize = 120;

#[derive(Debug, Serialize)]
pub struct TestSite {
    /// Of the call that panicked, or of the `?` that returned an error.
    #[serde(flatten)]
    pub location: Location,
    /// On one line, and perhaps shortened.
    pub statement: String,
    /// How often the test had come there, if that is known.
    pub round: Option<u64>,
}

impl TestSite {
    /// None for a doctest, a hang or an abort, which leave no sign of the place.
    pub fn of(test: &Test, program: &Program) -> Option<Self> {
        let is_own = |&block: &BlockId| {
            let function = program.function_of(block);
            let path = function.name.strip_suffix(&test.name);
            function.is_test_code && path.is_some_and(|path| path.ends_with("::"))
        };
        let blocks = Vec::from_iter(test.hits.blocks().filter(is_own));
        let (function, file) = (
            program.function_of(*blocks.first()?),
            program.file_of(blocks[0]),
        );
        let lines = Lines::new(&file.text);
        let code = Code::read(
            &file.text,
            &[lines.range(function.span)],
            function.span.start.line,
        );
        let failure = test.failure.as_ref()?;
        let (position, counted_at) = match Diagnosis::of(test) {
            Some(Diagnosis { last, .. }) => {
                let frames = last.frames.iter().flat_map(|frame| &frame.location);
                let in_file = frames.chain([&last.site]).filter(|at| at.file == file.path);
                let mut positions = in_file.map(|&Location { line, column, .. }| Position {
                    line,
                    column: column.max(1),
                });
                let position = positions.find(|&position| function.span.contains(position))?;
                (position, position)
            }
            None if failure.cause == Cause::Reported => {
                let spans = blocks.iter().flat_map(|&block| &program.block(block).spans);
                // rustc gives the way out of a `?` a counter of its own.
                let counted = BTreeSet::from_iter(
                    spans
                        .map(|&span| lines.range(span))
                        .map(|bytes| (bytes.start, bytes.end)),
                );
                let mut exits = code
                    .lexemes
                    .iter()
                    .filter(|at| at.text == "?" && !at.is_in_closure);
                let taken = exits.find(|at| counted.contains(&(at.offset, at.offset + 1)))?;
                let taken = lines.position(taken.offset);
                let column = taken.column - 1;
                (taken, Position { column, ..taken })
            }
            None => return None,
        };
        let holder = (blocks.iter()).find(|&&block| program.block(block).contains(counted_at));
        // A test that catches panics, as a property test does, goes on after the round that failed.
        let is_counted = |&&block: &&BlockId| {
            let is_one_failure = failure
                .panics
                .iter()
                .filter(|panic| panic.thread == test.name);
            test.assumed.count(block) == 0 && is_one_failure.count() <= 1
        };
        let offset = lines.offset(position);
        let (line, column) = lines.line_and_character(offset);
        Some(Self {
            location: Location {
                file: file.path.clone(),
                line,
                column,
            },
            statement: statement_at(offset, &code, &file.text, &lines)?,
            round: holder
                .filter(is_counted)
                .map(|&block| test.hits.count(block)),
        })
    }
}

fn statement_at(offset: usize, code: &Code, text: &str, lines: &Lines) -> Option<String> {
    let here = (code.lexemes.iter()).find(|lexeme| lexeme.range().end > offset)?;
    let mut statements = code.lexemes.split_inclusive(|lexeme| lexeme.ends_statement);
    let statement = statements.find(|lexemes| lexemes[lexemes.len() - 1].index >= here.index)?;
    // The brace that ends an item before it is no part of it.
    let first = statement.iter().find(|lexeme| lexeme.text != "}")?;
    let last = statement.iter().rfind(|lexeme| !lexeme.ends_statement)?;
    // A statement such as `block_on(async { … })` may hold the whole test.
    let written = match here.is_in_closure && !first.is_in_closure {
        true => lines.line(here.line).trim_end().trim_end_matches(';'),
        false => text.get(first.offset..last.range().end)?,
    };
    Some(shortened(&on_one_line(written.lines()), MOST_CHARACTERS))
}
