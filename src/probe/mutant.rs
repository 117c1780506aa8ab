//! A mutant: a small change to the source, and the place where it can be switched on at run time.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::source::Lines;
use crate::spectrum::{BlockId, ChangeKind, Edit, FileId, Program, Span};

#[derive(Clone, Debug)]
pub(super) struct Mutant {
    pub kind: ChangeKind,
    /// In order, and all within the host.
    pub splices: Vec<Splice>,
    pub host: Host,
    pub block: Option<BlockId>,
    pub branches: Option<Range<usize>>,
    /// The place in the ranking of the suspect that it tests, from 0.
    pub priority: usize,
}

/// The code that is compiled both with and without a mutant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    pub file: FileId,
    pub range: Range<usize>,
    pub form: Form,
}

/// The syntax with which a host switches between its variants. Among hosts of one range, the
/// earlier forms enclose the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    /// A whole statement.
    Statement,
    /// Where only braces will do: a function's body, or an arm without a comma.
    Block,
    Expression,
    /// The result passes through the runtime. Has three mutants: plus one, minus one and negation.
    Value,
}

/// Puts `text` in the place of a range of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Splice {
    pub file: FileId,
    pub range: Range<usize>,
    pub text: String,
}

/// The new text of each changed file.
pub(super) type EditedFiles = BTreeMap<FileId, String>;

impl Mutant {
    /// The host as it reads in the mutant.
    pub fn variant(&self, text: &str) -> String {
        spliced(text, self.host.range.clone(), &self.splices)
    }
}

impl Splice {
    pub fn holds(&self, other: &Self) -> bool {
        self.file == other.file && encloses(&self.range, &other.range)
    }

    /// A deletion that would leave its line blank takes the line with it.
    pub fn tidy(&mut self, text: &str) {
        let before = text[..self.range.start].trim_end_matches([' ', '\t']);
        if self.text.is_empty()
            && before.ends_with('\n')
            && text[self.range.end..].starts_with('\n')
        {
            self.range = before.len()..self.range.end + 1;
        }
    }
}

/// The files as they read with `splices`, which are in order.
pub(super) fn overlay(program: &Program, splices: &[Splice]) -> EditedFiles {
    let changed = |splices: &[Splice]| {
        let text = &program.files[splices[0].file as usize].text;
        (splices[0].file, spliced(text, 0..text.len(), splices))
    };
    splices
        .chunk_by(|a, b| a.file == b.file)
        .map(changed)
        .collect()
}

fn spliced(text: &str, within: Range<usize>, splices: &[Splice]) -> String {
    let mut changed = String::new();
    let mut copied = within.start;
    for splice in splices {
        changed += &text[copied..splice.range.start];
        changed += &splice.text;
        copied = splice.range.end;
    }
    changed + &text[copied..within.end]
}

pub(super) fn edits(program: &Program, splices: &[Splice]) -> Vec<Edit> {
    let edit = |splice: &Splice| Edit {
        file: splice.file,
        span: span(program, splice.file, &splice.range),
        text: splice.text.clone(),
    };
    splices.iter().map(edit).collect()
}

pub(super) fn span(program: &Program, file: FileId, range: &Range<usize>) -> Span {
    let lines = Lines::new(&program.files[file as usize].text);
    Span {
        start: lines.position(range.start),
        end: lines.position(range.end),
    }
}

pub(super) fn encloses(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
