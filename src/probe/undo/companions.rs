//! Which hunks must be undone together, going by the compiler's errors. No I/O.
//!
//! A function's earlier body may call a helper that the change has removed, and its earlier
//! signature suits only the earlier calls.

use std::ops::Range;

use crate::probe::mutant::Splice;
use crate::probe::switches::ErrorSpans;
use crate::source::syntax::tokens;
use crate::spectrum::Program;

/// One error of a build with some hunks undone.
pub struct Complaint {
    pub message: String,
    /// Those of its notes too, such as where a function is defined.
    pub spans: ErrorSpans,
}

/// The others of `all` that an error points to, or that would bring back a name which one quotes.
pub fn companions(
    program: &Program,
    all: &[Splice],
    undone: &[Splice],
    complaints: &[Complaint],
) -> Vec<Splice> {
    let quoted = (complaints.iter()).flat_map(|own| own.message.split('`').skip(1).step_by(2));
    let names = Vec::from_iter(quoted.filter_map(|path| path.rsplit("::").next()));
    let has = |code: &str, name: &str| tokens(code).any(|token| token.text == name);
    let is_companion = |hunk: &&Splice| {
        let place = moved(hunk, undone);
        let mut spans = complaints.iter().flat_map(|own| &own.spans);
        let current = &program.files[hunk.file as usize].text[hunk.range.clone()];
        spans.any(|(file, span)| {
            *file == hunk.file && span.start < place.end && place.start < span.end
        }) || (names.iter()).any(|name| has(&hunk.text, name) && !has(current, name))
    };
    let others = all.iter().filter(|hunk| !undone.contains(hunk));
    others.filter(is_companion).cloned().collect()
}

/// Where `hunk` lies once those before it are undone.
fn moved(hunk: &Splice, undone: &[Splice]) -> Range<usize> {
    let is_before =
        |other: &&Splice| other.file == hunk.file && other.range.end <= hunk.range.start;
    let before = undone.iter().filter(is_before);
    let start = before.fold(hunk.range.start, |start, other| {
        start + other.text.len() - other.range.len()
    });
    start..start + hunk.range.len()
}
