//! One text that holds many mutants, each behind a switch. No I/O.
//!
//! Every line stays where it was, so that a panic's site means what it means in the user's source.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use super::mutant::{EditedFiles, Form, Mutant, encloses};
use crate::source::syntax::{Outline, tokens, without_macro_syntax};
use crate::spectrum::{ChangeKind, FileId, Program};

/// The name by which mutated code knows [`super::runtime`].
pub(super) const RUNTIME_CRATE: &str = "faultloc_runtime";

/// Returns a block expression that evaluates the runtime's `expression`, such as `pick(0, 1)`.
///
/// The block declares the crate itself, because no path reaches it everywhere: a relative one fails
/// under `#![no_implicit_prelude]`, and one that starts with `::` fails in edition 2015.
pub(super) fn format_runtime_block(expression: &str) -> String {
    format!("{{ extern crate {RUNTIME_CRATE}; {RUNTIME_CRATE}::{expression} }}")
}

/// Type errors show in the first round, and the borrow errors that they hid in the second. But one
/// wrong type can hide the next, so from this round on an error takes all its function's guessed
/// calls and exits with it, and from twice this round all its mutants.
const CAREFUL_ROUNDS: usize = 3;

pub(super) struct SwitchedCode {
    /// The runtime knows each by its index here.
    pub mutants: Vec<Mutant>,
    pub overlay: EditedFiles,
    /// One for each mutant.
    placements: Vec<SwitchPosition>,
}

/// Where a mutant is in the overlay.
#[derive(Clone, Default)]
struct SwitchPosition {
    switch: Range<usize>,
    variant: Option<Range<usize>>,
}

/// The places in the overlay that one compile error points to.
pub(super) type ErrorSpans = Vec<(FileId, Range<usize>)>;

impl SwitchedCode {
    pub fn new(program: &Program, mut mutants: Vec<Mutant>) -> Self {
        mutants.sort_by_key(|Mutant { host, .. }| {
            let Range { start, end } = host.range;
            // What is put before a statement must come outside the hosts that start with it.
            (host.file, start, start < end, Reverse(end), host.form)
        });
        let mut placements = vec![SwitchPosition::default(); mutants.len()];
        let mut overlay = EditedFiles::new();
        let mut next = 0;
        while let Some(file) = mutants.get(next).map(|mutant| mutant.host.file) {
            let text = &program.files[file as usize].text;
            let mut writer = Writer {
                text,
                mutants: &mutants[..mutants.partition_point(|mutant| mutant.host.file <= file)],
                placements: &mut placements,
                next,
                written: String::new(),
            };
            writer.copy(0..text.len());
            next = writer.mutants.len();
            overlay.insert(file, writer.written);
        }
        Self {
            mutants,
            overlay,
            placements,
        }
    }

    /// The mutants that no error is blamed on. The later the `round` of compiling, from 1, the more
    /// widely blame falls, which ends the search sooner.
    pub fn survivors(&self, spans_by_error: &[ErrorSpans], round: usize) -> Vec<Mutant> {
        let blamed: BTreeSet<_> = spans_by_error
            .iter()
            .flat_map(|error_spans| self.blame(error_spans, round))
            .collect();
        let numbered = self.mutants.iter().enumerate();
        let kept = numbered.filter(|(id, _)| !blamed.contains(id));
        kept.map(|(_, mutant)| mutant.clone()).collect()
    }

    fn blame(&self, error_spans: &ErrorSpans, round: usize) -> Vec<usize> {
        let around = |part: fn(&SwitchPosition) -> Option<&Range<usize>>| {
            error_spans.iter().find_map(|(file, range)| {
                let holds = |&id: &usize| {
                    part(&self.placements[id]).is_some_and(|part| encloses(part, range))
                };
                self.in_file(*file).rfind(holds)
            })
        };
        let culprits = match (
            around(|placement| placement.variant.as_ref()),
            around(|placement| Some(&placement.switch)),
        ) {
            (Some(id), _) => vec![id],
            (None, Some(id)) => {
                let host = &self.mutants[id].host;
                self.in_file(host.file)
                    .filter(|&other| self.mutants[other].host == *host)
                    .collect()
            }
            (None, None) => Vec::new(),
        };
        if round < CAREFUL_ROUNDS && !culprits.is_empty() {
            return culprits;
        }
        let mut functions = error_spans.iter().map(|place| self.in_function(place));
        let function = functions.find(|ids| !ids.is_empty()).unwrap_or_default();
        let guesses = function
            .iter()
            .filter(|&&id| matches!(self.mutants[id].kind, ChangeKind::Call | ChangeKind::Leave));
        let likely: Vec<_> = guesses.copied().chain(culprits).collect();
        if round < 2 * CAREFUL_ROUNDS && !likely.is_empty() {
            return likely;
        }
        [likely, function].concat()
    }

    fn in_file(&self, file: FileId) -> Range<usize> {
        let start = |file| {
            self.mutants
                .partition_point(|mutant| mutant.host.file < file)
        };
        start(file)..start(file + 1)
    }

    fn in_function(&self, (file, range): &(FileId, Range<usize>)) -> Vec<usize> {
        let outline = self.overlay.get(file).map(|text| Outline::new(text));
        let function = outline
            .as_ref()
            .and_then(|outline| outline.item_at(range.start));
        let is_inside = |&id: &usize| {
            function.is_some_and(|function| encloses(&function.range, &self.placements[id].switch))
        };
        self.in_file(*file).filter(is_inside).collect()
    }
}

/// Whether the mutant can stand behind a switch. A syntax error would hide every other error.
pub(super) fn can_switch(mutant: &Mutant, text: &str) -> bool {
    let original = &text[mutant.host.range.clone()];
    // A macro's repetition may reach beyond the host, and only a statement may have attributes.
    if original.contains("$(") || original.starts_with('#') && mutant.host.form != Form::Statement {
        return false;
    }
    let variant = match mutant.host.form {
        Form::Value => return true,
        Form::Statement => format!("{{{}}}", on_one_line(&mutant.variant(text))),
        Form::Block | Form::Expression => on_one_line(&mutant.variant(text)),
    };
    !variant.contains('\n')
        && without_macro_syntax(&variant)
            .is_some_and(|code| syn::parse_str::<syn::Expr>(&code).is_ok())
}

/// Without comments. Only a literal can leave a line end in it.
pub(super) fn on_one_line(code: &str) -> String {
    let (mut line, mut end) = (String::new(), 0);
    for token in tokens(code) {
        line += if token.offset > end { " " } else { "" };
        line += token.text;
        end = token.range().end;
    }
    line
}

struct Writer<'a> {
    text: &'a str,
    /// Up to the last one of this file.
    mutants: &'a [Mutant],
    placements: &'a mut [SwitchPosition],
    /// The first mutant that has not been written.
    next: usize,
    written: String,
}

impl Writer<'_> {
    /// Writes `range` of the text, with a switch at each host in it.
    fn copy(&mut self, range: Range<usize>) {
        let mutants = self.mutants;
        let mut copied = range.start;
        while let Some(Mutant { host, .. }) = mutants.get(self.next)
            && encloses(&(copied..range.end), &host.range)
        {
            self.written += &self.text[copied..host.range.start];
            let count = mutants[self.next..]
                .iter()
                .take_while(|mutant| mutant.host == *host)
                .count();
            self.next += count;
            self.switch(self.next - count..self.next);
            copied = host.range.end;
        }
        self.written += &self.text[copied..range.end];
    }

    fn switch(&mut self, ids: Range<usize>) {
        let host = self.mutants[ids.start].host.clone();
        let start = self.written.len();
        let pick = format_runtime_block(&format!("pick({}, {})", ids.start, ids.len()));
        match host.form {
            Form::Statement => self.choose(&pick, ids.clone(), ["", ""], ["{", "}"]),
            Form::Block => self.choose(&pick, ids.clone(), ["{", "}"], ["", ""]),
            Form::Expression => self.choose(&pick, ids.clone(), ["(", ")"], ["(", ")"]),
            Form::Value => {
                let alter = format_runtime_block("alter");
                _ = write!(self.written, " ({alter})({}, ", ids.start);
                self.copy(host.range);
                self.written += ")";
            }
        }
        for placement in &mut self.placements[ids] {
            placement.switch = start..self.written.len();
        }
    }

    /// The original comes first, so that the compiler blames a type mismatch on the variant.
    fn choose(&mut self, pick: &str, ids: Range<usize>, outer: [&str; 2], inner: [&str; 2]) {
        _ = write!(
            self.written,
            "{}match {pick} {{ 0 => {}",
            outer[0], inner[0]
        );
        self.copy(self.mutants[ids.start].host.range.clone());
        self.written += inner[1];
        for (number, id) in (1..).zip(ids.clone()) {
            _ = match number == ids.len() {
                true => write!(self.written, ", _ => "),
                false => write!(self.written, ", {number} => "),
            };
            let start = self.written.len();
            let variant = on_one_line(&self.mutants[id].variant(self.text));
            self.written.extend([inner[0], &variant, inner[1]]);
            self.placements[id].variant = Some(start..self.written.len());
        }
        self.written.extend([" }", outer[1]]);
    }
}
