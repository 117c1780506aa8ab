//! What brackets alone can tell, even in a part of a line.

use std::ops::Range;

use super::tokens::{Token, TokenKind, tokens};

/// Parsers recurse once for each bracket, so code within more than this many is not parsed.
pub(super) const MOST_NESTING: usize = 256;

/// For each bracket, the index of the other of its pair. Other tokens are their own partners.
pub(super) fn partners(tokens: &[Token]) -> Vec<usize> {
    let mut partners: Vec<_> = (0..tokens.len()).collect();
    let mut open = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token.text {
            "(" | "[" | "{" => open.push(at),
            ")" | "]" | "}" => partners.swap(at, open.pop().unwrap_or(at)),
            _ => {}
        }
    }
    partners
}

/// For each token, whether it is the `$(` or the `),*` of a repetition in a macro's definition.
pub(super) fn repetition_marks(tokens: &[Token], partners: &[usize]) -> Vec<bool> {
    let mut marks = vec![false; tokens.len()];
    for open in (1..tokens.len()).filter(|&at| tokens[at - 1].text == "$" && tokens[at].text == "(")
    {
        let close = partners[open];
        let is_operator = |token: &Token| matches!(token.text, "*" | "+" | "?");
        if let Some(length) = tokens[close..].iter().take(4).position(is_operator) {
            marks[open - 1..=open].fill(true);
            marks[close..=close + length].fill(true);
        }
    }
    marks
}

/// Makes code within `macro_rules!` fit for syn without moving anything: `$name` becomes `_name`,
/// and `$(code),*` becomes `code`. None if it is too long or too deep to parse safely.
pub fn without_macro_syntax(code: &str) -> Option<String> {
    const MOST_TOKENS: usize = 100_000;
    let tokens: Vec<_> = tokens(code).collect();
    let (mut plain, partners, mut depth) = (code.as_bytes().to_vec(), partners(&tokens), 0);
    for (at, is_mark) in repetition_marks(&tokens, &partners).into_iter().enumerate() {
        depth = depth + usize::from(partners[at] > at) - usize::from(partners[at] < at);
        if depth > MOST_NESTING || at > MOST_TOKENS {
            return None;
        } else if is_mark {
            plain[tokens[at].range()].fill(b' ');
        } else if tokens[at].text == "$" && tokens.get(at + 1)?.kind == TokenKind::Word {
            plain[tokens[at].offset] = b'_';
        }
    }
    String::from_utf8(plain).ok()
}

/// The last `{` of `text` that is never closed.
pub fn innermost_brace(text: &str) -> Option<Range<usize>> {
    let tokens: Vec<_> = tokens(text).collect();
    let partners = partners(&tokens);
    let open = (0..tokens.len()).rfind(|&at| partners[at] == at && tokens[at].text == "{")?;
    Some(tokens[open].range())
}

/// The length of `text` up to the first bracket that closes something opened before it.
pub fn rest_of_group(text: &str) -> Option<usize> {
    let tokens: Vec<_> = tokens(text).collect();
    let partners = partners(&tokens);
    let is_stray = |&at: &usize| partners[at] == at && matches!(tokens[at].text, ")" | "]" | "}");
    Some(tokens[(0..tokens.len()).find(is_stray)?].offset)
}

/// How many bytes of `after` it takes to finish the expression that `before` stops in.
pub fn rest_of_expression(before: &str, after: &str) -> usize {
    let mut open = tokens(before).fold(0u32, |open, token| match token.text {
        "(" | "[" => open + 1,
        ")" | "]" => open.saturating_sub(1),
        _ => open,
    });
    let (mut to_last_bracket, mut read) = (0, 0);
    for token in tokens(after) {
        match token.text {
            "," | ";" | ")" | "]" | "}" if open == 0 => return read,
            "{" | "}" => break,
            "(" | "[" => open += 1,
            ")" | "]" => (open, to_last_bracket) = (open - 1, token.range().end),
            _ => {}
        }
        read = token.range().end;
    }
    to_last_bracket
}
