//! The sources with a note at each watch, and which notes a compile error is about. No I/O.
//!
//! Every line stays where it was, so that a panic's site means what it means in the user's source.

use std::collections::BTreeSet;
use std::ops::Range;

use super::watches::{Form, Watch};
use crate::probe::mutant::{EditedFiles, encloses};
use crate::probe::switches::{ErrorSpans, format_runtime_block, on_one_line};
use crate::spectrum::{FileId, Program};

/// The runtime knows a watch by its index.
pub(super) type Watches = [(FileId, Watch)];

pub(super) struct NotedCode {
    pub overlay: EditedFiles,
    /// Each watch that is in it, with its file, its own text, and all that it encloses.
    notes: Vec<Note>,
}

#[derive(Clone, Default)]
struct Note {
    watch: usize,
    file: FileId,
    opening: Range<usize>,
    closing: Range<usize>,
}

impl NotedCode {
    /// With the watches whose indices are `chosen`.
    pub fn new(program: &Program, watches: &Watches, chosen: &BTreeSet<usize>) -> Self {
        let mut chosen = Vec::from_iter(chosen.iter().copied());
        chosen.sort_by_key(|&index| {
            let (file, Watch { host, form, .. }) = &watches[index];
            (*file, host.start, usize::MAX - host.end, *form)
        });
        let (mut overlay, mut notes) = (EditedFiles::new(), Vec::new());
        for in_file in chosen.chunk_by(|&a, &b| watches[a].0 == watches[b].0) {
            let file = watches[in_file[0]].0;
            let text = &program.files[file as usize].text;
            let (mut written, mut copied) = (String::new(), 0);
            let mut write = |offset: usize, addition: &str| {
                written += &text[copied..offset];
                written += addition;
                copied = offset;
                written.len() - addition.len()..written.len()
            };
            // Hosts nest, so the one that was opened last is the next to close.
            let mut open = Vec::<(Note, usize, String)>::new();
            for next in in_file.iter().map(Some).chain([None]) {
                let start = next.map_or(text.len(), |&index| watches[index].1.host.start);
                while let Some((note, end, closing)) = open.pop_if(|(_, end, _)| *end <= start) {
                    let closing = write(end, &closing);
                    notes.push(Note { closing, ..note });
                }
                if let Some(&index) = next {
                    let watch = &watches[index].1;
                    let [opening, closing] = surroundings(watch, index, text);
                    let note = Note {
                        watch: index,
                        file,
                        opening: write(start, &opening),
                        closing: 0..0,
                    };
                    open.push((note, watch.host.end, closing));
                }
            }
            write(text.len(), "");
            overlay.insert(file, written);
        }
        Self { overlay, notes }
    }

    /// The watches to leave out of the next build. None if no error can be about any.
    pub fn blame(&self, watches: &Watches, spans_by_error: &[ErrorSpans]) -> BTreeSet<usize> {
        let culprits = |spans: &ErrorSpans| {
            let touched = |is_in: &dyn Fn(&Note, &Range<usize>) -> bool| {
                let is_touched = |note: &&Note| {
                    spans
                        .iter()
                        .any(|(file, span)| *file == note.file && is_in(note, span))
                };
                let found =
                    Vec::from_iter(self.notes.iter().filter(is_touched).map(|note| note.watch));
                Some(found).filter(|found| !found.is_empty())
            };
            // A value that passes through a note is no longer inferred from, or borrowed for, its surroundings.
            let passes_through = |note: &Note| watches[note.watch].1.form == Form::Through;
            let whole = |note: &Note| note.opening.start..note.closing.end;
            touched(&|note, span| encloses(&note.opening, span) || encloses(&note.closing, span))
                .or_else(|| {
                    touched(&|note, span| {
                        passes_through(note)
                            && (encloses(&whole(note), span) || encloses(span, &whole(note)))
                    })
                })
                .or_else(|| touched(&|note, _| passes_through(note)))
                .or_else(|| touched(&|_, _| true))
        };
        spans_by_error
            .iter()
            .filter_map(culprits)
            .flatten()
            .collect()
    }
}

/// What goes before the host, and after it.
fn surroundings(watch: &Watch, index: usize, text: &str) -> [String; 2] {
    let note = |code: &str| {
        let call = format!("values::Seen(&{code}).faultloc_note({index});");
        format!(" {}; ", format_runtime_block(&call))
    };
    let of_subject = || note(&on_one_line(&text[watch.subject.clone()]));
    match watch.form {
        Form::BeforeStatement => [of_subject(), String::new()],
        Form::AfterStatement => [String::new(), of_subject()],
        Form::Braces => [format!("{{{}", of_subject()), "}".to_owned()],
        // As with `dbg!`, the temporaries of what is matched live as long as they did before.
        Form::Through => [
            "(match (".to_owned(),
            format!(
                ") {{ faultloc_value => {{{}faultloc_value }} }})",
                note("faultloc_value")
            ),
        ],
    }
}
