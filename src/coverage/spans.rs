//! Gives each block of a file the text that is its own.

use crate::source::Lines;
use crate::source::syntax::{Outline, rest_of_expression, tokens};
use crate::spectrum::{Position, Span};

/// The spans of each block, given its extent. `bodies` are the extents of whole functions and
/// closures.
pub(super) fn own_spans(
    lines: &Lines,
    outline: &Outline,
    blocks: &[Span],
    bodies: &[Span],
) -> Vec<Vec<Span>> {
    let mut starts: Vec<_> = blocks.iter().map(|block| block.start).collect();
    starts.sort_unstable();
    let complete = |&block: &Span| {
        let next = starts.get(starts.partition_point(|&start| start < block.end));
        completed(lines, whole_words(lines, block), next.copied())
    };
    let blocks: Vec<_> = blocks.iter().map(complete).collect();
    let mut holes: Vec<_> = bodies.iter().map(complete).collect();
    holes.extend(&blocks);
    holes.sort_unstable();
    blocks
        .iter()
        .map(|&block| from_first_code(lines, without_holes(lines, block, &holes)))
        .map(|spans| without_long_signature(lines, outline, spans))
        .collect()
}

/// rustc maps some paths to one character of a word, such as the last digit of a guard, and older
/// versions to the empty text after a brace.
fn whole_words(lines: &Lines, block: Span) -> Span {
    let around = |position: Position| {
        let line_start = lines.offset(Position {
            column: 1,
            ..position
        });
        lines
            .line(position.line)
            .split_at(lines.offset(position) - line_start)
    };
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let Span { mut start, mut end } = block;
    let (before, inside) = around(start);
    if start == end {
        start.column -= before.chars().next_back().map_or(0, char::len_utf8) as u32;
    } else if inside.starts_with(is_in_word) {
        start.column -= (before.len() - before.trim_end_matches(is_in_word).len()) as u32;
    }
    let (inside, after) = around(end);
    if inside.ends_with(is_in_word) {
        end.column += (after.len() - after.trim_start_matches(is_in_word).len()) as u32;
    }
    Span { start, end }
}

/// rustc maps no literals or brackets, so a block can stop at `push(x` or at the `x` of `x > 1`.
/// This takes in the rest of that expression, but never another line or the `next` block.
fn completed(lines: &Lines, block: Span, next: Option<Position>) -> Span {
    let on_last_line = |column| Position {
        column,
        ..block.end
    };
    let line_end = on_last_line(u32::MAX);
    let last_line = Span {
        start: block.start.max(on_last_line(1)),
        end: block.end,
    };
    let rest = Span {
        start: block.end,
        end: next.map_or(line_end, |next| next.min(line_end)),
    };
    if lines.text(last_line).ends_with('}') {
        return block;
    }
    let taken = rest_of_expression(lines.text(last_line), lines.text(rest));
    Span {
        end: on_last_line(block.end.column + taken as u32),
        ..block
    }
}

/// `block`, less the closures, items and other blocks within it. `holes` are sorted.
fn without_holes(lines: &Lines, block: Span, holes: &[Span]) -> Vec<Span> {
    let later = &holes[holes.partition_point(|hole| hole.start < block.start)..];
    let within = (later.iter().take_while(|hole| hole.start < block.end))
        .filter(|&&hole| hole != block && block.encloses(hole));
    let mut spans = Vec::new();
    let mut start = block.start;
    for hole in within {
        spans.extend(trimmed(lines, start, hole.start));
        start = start.max(hole.end);
    }
    spans.extend(trimmed(lines, start, block.end));
    if spans.is_empty() {
        spans.push(block);
    }
    spans
}

/// After `if done { return }`, rustc maps the other path to that closing brace. It is no place to
/// send a reader if the block has more to show.
fn from_first_code(lines: &Lines, mut spans: Vec<Span>) -> Vec<Span> {
    let first_code = tokens(lines.text(spans[0])).find(|token| token.text != "}");
    if let Some(token) = first_code.filter(|_| lines.text(spans[0]).starts_with('}')) {
        spans[0].start = lines.position(lines.offset(spans[0].start) + token.offset);
    }
    spans
}

/// rustc starts a function's first block at its signature. One that spans lines, with parameters
/// and bounds that never run, would crowd out the code that does.
fn without_long_signature(lines: &Lines, outline: &Outline, mut spans: Vec<Span>) -> Vec<Span> {
    let first = lines.range(spans[0]);
    if let Some(function) = outline.item_at(first.start)
        && (function.range.start..=function.keyword_start).contains(&first.start)
        && let Some(brace) = function.body_start.filter(|brace| first.contains(brace))
        && lines.position(brace).line > spans[0].start.line
    {
        spans[0].start = lines.position(brace);
    }
    spans
}

fn trimmed(lines: &Lines, start: Position, end: Position) -> Option<Span> {
    let span = Span { start, end };
    let text = lines.text(span).trim_start();
    let start = lines.range(span).end - text.len();
    (!text.is_empty()).then(|| Span {
        start: lines.position(start),
        end: lines.position(start + text.trim_end().len()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block's extent is between `«` and `»`, and they may nest.
    #[track_caller]
    fn check(marked: &str, expected: &[&str]) {
        let text = marked.replace(['«', '»'], "");
        let lines = Lines::new(&text);
        let (mut blocks, mut starts) = (Vec::new(), Vec::new());
        for (earlier, (at, mark)) in marked.match_indices(['«', '»']).enumerate() {
            let position = lines.position(at - earlier * mark.len());
            match mark {
                "«" => starts.push(position),
                _ => blocks.extend(starts.pop().map(|start| Span {
                    start,
                    end: position,
                })),
            }
        }
        blocks.sort();
        let show = |spans: Vec<_>| {
            let texts: Vec<_> = spans.into_iter().map(|span| lines.text(span)).collect();
            texts.join("…")
        };
        let found: Vec<_> = own_spans(&lines, &Outline::new(&text), &blocks, &[])
            .into_iter()
            .map(show)
            .collect();
        assert_eq!(found, expected);
    }

    #[test]
    fn an_expression_is_finished_on_its_line() {
        check("«v.push(x», 1); y", &["v.push(x, 1)"]);
        check("if «v.is_empty»() { «f»(2) }", &["v.is_empty()", "f(2)"]);
        check(
            "«v.any(|x| «*x» > 1).then»(f);",
            &["v.any(|x|…).then(f)", "*x > 1"],
        );
    }

    #[test]
    fn a_block_starts_at_a_closing_brace_only_if_it_has_nothing_else() {
        check("«}\n// Next.\nlet y = x»;", &["let y = x"]);
        check("«}» «}»", &["}", "}"]);
    }

    #[test]
    fn only_a_signature_of_several_lines_is_left_out() {
        check(
            "«pub(crate) fn f<T>(x: T)\nwhere T: Copy {\ng(x)\n}»",
            &["{\ng(x)\n}"],
        );
        check("«fn f(x: u8) {\ng(x)\n}»", &["fn f(x: u8) {\ng(x)\n}"]);
        check("«g as fn(u8);\nif a {»", &["g as fn(u8);\nif a {"]);
    }

    #[test]
    fn no_block_is_empty_or_part_of_a_word() {
        check("if n > 9«9 => a»,", &["99 => a"]);
        check("«l»oop { if a { b }«» }", &["loop", "}"]);
    }

    #[test]
    fn no_line_and_no_other_code_is_added() {
        check("«f»(\n1,\n);", &["f"]);
        check("«fn f() {}» f();", &["fn f() {}"]);
        check("«a» && «b»;", &["a", "b"]);
        check("Some(«n») if g(1) => 2,", &["n"]);
        check("«f(x», «y»)", &["f(x", "y"]);
    }
}
