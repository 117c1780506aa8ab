//! A suspect and its neighbours, as rustc would show them.

use std::collections::BTreeSet;
use std::ops::Range;

use annotate_snippets::renderer::{AnsiColor, Effects};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::ReportInput;
use super::suspects::{Suspect, parts_by_line};
use crate::source::Lines;
use crate::source::syntax::innermost_brace;
use crate::spectrum::Outcome;
use crate::text::{escape_controls, percent};

/// How many separate pieces of a block are underlined.
const MOST_UNDERLINES: usize = 6;
/// How many lines of a folded block are shown for being on a panic's stack.
const MOST_STACK_LINES: usize = 2;

/// The words around a snippet.
pub struct Caption {
    pub place: String,
    pub title: String,
    pub evidence: String,
    pub why: Option<String>,
}

/// `neighbours` are in the same file, and get only a label. The renderer folds long blocks, trims
/// long lines, and replaces control characters.
pub fn snippet(
    input: &ReportInput,
    suspect: &Suspect,
    neighbours: &[&Suspect],
    caption: Caption,
) -> String {
    let source = Lines::new(&suspect.file.text);
    let mut notes = Vec::from_iter(caption.why.map(|why| ("why", why)));
    notes.extend(
        input
            .commit_in_words(suspect)
            .map(|commit| ("commit", commit)),
    );
    let mut annotations = Vec::new();
    let all = [&[suspect], neighbours].concat();
    for (index, &one) in all.iter().enumerate() {
        let mut underlines = underlines(one, &all[..index], &source);
        if underlines.len() > MOST_UNDERLINES {
            underlines.truncate(MOST_UNDERLINES);
            let which = if index == 0 {
                "the block".to_owned()
            } else {
                one.place.to_string()
            };
            notes.push(("note", format!("{which} goes on to line {}", one.end.0)));
        }
        let (kind, mut label) = match index {
            0 => (
                AnnotationKind::Primary,
                neighbours.first().map(|_| format!("#{}", one.place.first)),
            ),
            _ => (
                AnnotationKind::Context,
                Some(format!("#{} ({})", one.place.first, percent(one.chance))),
            ),
        };
        // The label goes at the end of the last underline.
        let from_last = underlines.into_iter().rev();
        annotations.extend(from_last.map(|bytes| kind.span(bytes).label(label.take())));
    }
    if input.has_changed(suspect) {
        let note = "this file has changed since the run, and is shown as it was";
        notes.push(("note", note.to_owned()));
    }
    let context = opener(suspect)
        .into_iter()
        .chain(line_above(suspect, &source))
        .chain(on_a_stack(input, suspect, &source));
    let code = Snippet::source(without_unusual_controls(&suspect.file.text))
        .path(escape_controls(&input.viewpoint.path(&suspect.file.path)))
        .annotations(annotations.into_iter().rev())
        .annotations(context.map(|bytes| AnnotationKind::Visible.span(bytes)));
    let group = (Level::WARNING
        .with_name(caption.place)
        .primary_title(escape_controls(&caption.title)))
    .element(code)
    .element(Level::NOTE.no_name().message(caption.evidence))
    .elements((notes.into_iter()).map(|(name, note)| Level::NOTE.with_name(name).message(note)));
    let emphasis = AnsiColor::Magenta.on_default().effects(Effects::BOLD);
    Renderer::styled().warning(emphasis).render(&[group])
}

/// The line that leads to a suspect which is all of one line. `break;` says little by itself.
fn line_above(suspect: &Suspect, source: &Lines) -> Option<Range<usize>> {
    let above = suspect.start.0 - 1;
    let is_wanted = suspect.start.0 == suspect.end.0 && above >= suspect.function.span.start.line;
    let opens_a_block = source.line(above).trim_end().ends_with('{');
    (is_wanted && opens_a_block).then(|| source.line_range(above))
}

/// The suspect's marks. The brackets around marks of several lines get tangled where two share a
/// line, so those are underlined line by line. `earlier` are drawn in the same snippet.
fn underlines(suspect: &Suspect, earlier: &[&Suspect], source: &Lines) -> Vec<Range<usize>> {
    let line_of = |offset| source.position(offset).line;
    let marks = &suspect.marks;
    let share_a_line = |pair: &[Range<usize>]| line_of(pair[0].end) == line_of(pair[1].start);
    let is_tall = |one: &Suspect| one.start.0 < one.end.0;
    let meets = |other: &&Suspect| {
        is_tall(other) && other.start.0 <= suspect.end.0 && suspect.start.0 <= other.end.0
    };
    if !marks.windows(2).any(share_a_line) && !earlier.iter().any(meets) {
        return marks.clone();
    }
    let parts = marks
        .iter()
        .flat_map(|mark| parts_by_line(source, mark, &suspect.lines));
    parts.map(|(_, part)| part).collect()
}

/// The suspect's lines where a failing test panicked, or made the call that did.
fn on_a_stack(input: &ReportInput, suspect: &Suspect, source: &Lines) -> Vec<Range<usize>> {
    let failing = input
        .run()
        .tests
        .iter()
        .filter(|test| test.outcome == Outcome::Failed);
    let panics = failing
        .flat_map(|test| &test.failure)
        .flat_map(|failure| &failure.panics);
    let lines: BTreeSet<_> = panics
        .flat_map(|panic| {
            (panic.frames.iter().flat_map(|frame| &frame.location)).chain([&panic.site])
        })
        .filter(|site| site.file == suspect.file.path && suspect.lines.contains(&site.line))
        .map(|site| site.line)
        .collect();
    let lines = Vec::from_iter(lines.into_iter().take(MOST_STACK_LINES));
    let parts = suspect
        .marks
        .iter()
        .flat_map(|mark| parts_by_line(source, mark, &lines));
    parts.map(|(_, part)| part).collect()
}

/// The brace that a suspect closes, if that is all that it does. rustc puts the path on which a
/// condition was false at such a brace, which says nothing without the line that opens it.
fn opener(suspect: &Suspect) -> Option<Range<usize>> {
    let (text, mark) = (&suspect.file.text, &suspect.marks[0]);
    (&text[mark.clone()] == "}").then(|| innermost_brace(&text[..mark.start]))?
}

/// Replaces the controls beyond ASCII, which the renderer lets through, keeping every offset.
fn without_unusual_controls(text: &str) -> String {
    text.replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "¿")
}
