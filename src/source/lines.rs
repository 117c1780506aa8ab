//! Moves between lines and columns, byte offsets and text.

use std::ops::Range;

use super::syntax::tokens;
use crate::spectrum::{Position, Span};

/// A file's text with the start of each line. Cheap to make, but keep one for each file.
#[derive(Clone, Debug)]
pub struct Lines<'text> {
    text: &'text str,
    starts: Vec<usize>,
}

impl<'text> Lines<'text> {
    pub fn new(text: &'text str) -> Self {
        let later_starts = memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1);
        let starts = std::iter::once(0).chain(later_starts).collect();
        Self { text, starts }
    }

    /// Line `number`, counted from 1, without its line end. Empty if there is no such line.
    pub fn line(&self, number: u32) -> &'text str {
        &self.text[self.line_range(number)]
    }

    /// The text of `span`, or as much of it as the file has.
    pub fn text(&self, span: Span) -> &'text str {
        &self.text[self.range(span)]
    }

    pub fn range(&self, span: Span) -> Range<usize> {
        let start = self.offset(span.start);
        start..self.offset(span.end).max(start)
    }

    /// Always a character boundary: a position past its line's end stands for that end.
    pub fn offset(&self, position: Position) -> usize {
        let line = self.line_range(position.line);
        let column = (position.column.saturating_sub(1) as usize).min(line.len());
        (line.start + column..line.end)
            .find(|&offset| self.text.is_char_boundary(offset))
            .unwrap_or(line.end)
    }

    pub fn position(&self, offset: usize) -> Position {
        let line = self.starts.partition_point(|&start| start <= offset);
        Position {
            line: line as u32,
            column: (offset - self.starts[line - 1]) as u32 + 1,
        }
    }

    /// Both count from 1. As in an editor, the column counts characters.
    pub fn line_and_character(&self, offset: usize) -> (u32, u32) {
        let Position { line, column } = self.position(offset);
        let before = &self.line(line)[..column as usize - 1];
        (line, before.chars().count() as u32 + 1)
    }

    /// The lines on which `spans` cover something other than whitespace and comments.
    ///
    /// `spans` are in order, and start outside comments and literals, as a block's and a
    /// function's do. A literal's lines count unless they are blank.
    pub fn code_lines(&self, spans: &[Span]) -> Vec<u32> {
        let mut lines = Vec::new();
        for range in spans.iter().map(|&span| self.range(span)) {
            for token in tokens(&self.text[range.clone()]) {
                let first = self.position(range.start + token.offset).line;
                let parts = (first..).zip(token.text.lines());
                lines.extend(
                    parts.filter_map(|(line, part)| (!part.trim().is_empty()).then_some(line)),
                );
            }
        }
        lines.dedup();
        lines
    }

    pub fn line_range(&self, number: u32) -> Range<usize> {
        let index = (number as usize).wrapping_sub(1);
        let Some(&start) = self.starts.get(index) else {
            return self.text.len()..self.text.len();
        };
        let next = self.starts.get(index + 1);
        start..next.map_or(self.text.len(), |next| next - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: (u32, u32), end: (u32, u32)) -> Span {
        let [start, end] = [start, end].map(|(line, column)| Position { line, column });
        Span { start, end }
    }

    #[test]
    fn code_lines_leave_out_blanks_and_comments_but_not_strings() {
        let text = "a(); // x\n\n/* b();\nc(); */\n/* */ d(\"\n\n// e\n\");\n  // f\ng()";
        let lines = Lines::new(text);
        assert_eq!(lines.code_lines(&[span((1, 1), (10, 4))]), [1, 5, 7, 8, 10]);
        let split = [
            span((1, 1), (1, 2)),
            span((1, 3), (5, 6)),
            span((10, 1), (10, 2)),
        ];
        assert_eq!(lines.code_lines(&split), [1, 10]);
    }

    #[test]
    fn positions_outside_the_text_are_clamped() {
        let lines = Lines::new("é = 1;\nb");
        assert_eq!(lines.text(span((1, 2), (1, 99))), " = 1;");
        assert_eq!(lines.text(span((2, 1), (7, 1))), "b");
        assert_eq!(lines.text(span((0, 0), (1, 1))), "");
        assert_eq!(lines.position(8), Position { line: 2, column: 1 });
    }
}
