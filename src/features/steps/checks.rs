//! What the lines of test code in a trace are: which function holds each, and which are checks.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use crate::features::context::FeatureContext;
use crate::features::names::is_assertion;
use crate::source::syntax::{Construct, Lexeme};
use crate::spectrum::Trace;
use crate::text::words;

/// A macro of any other name that stands as a statement is taken to be the project's own check.
const MACROS_THAT_CHECK_NOTHING: [&str; 12] = [
    "dbg", "debug", "eprint", "eprintln", "info", "pin", "pin_mut", "print", "println", "trace",
    "write", "writeln",
];

/// One of [`Trace::sites`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site {
    pub function: usize,
    pub line: u32,
    /// The first line of the assertion that it is a part of.
    pub check: Option<u32>,
    /// Whether it looks like a loop's way of noting that a case has failed.
    pub notes_failure: bool,
}

pub(super) fn read_sites(context: &FeatureContext<'_>, trace: &Trace) -> Vec<Site> {
    let mut checks_by_body = FxHashMap::default();
    let site = |location| {
        let (body, first) = context.locate(location)?;
        let code = &context.bodies[body].code.lexemes;
        let checks = checks_by_body.entry(body).or_insert_with(|| checks(code));
        let line = code[first].line;
        let ended = checks.partition_point(|lines| *lines.end() < line);
        let check = checks.get(ended).filter(|lines| lines.contains(&line));
        let mut on_line = code[first..]
            .iter()
            .take_while(|lexeme| lexeme.line == line);
        Some(Site {
            function: body,
            line,
            check: check.map(|lines| *lines.start()),
            notes_failure: on_line.any(speaks_of_failure),
        })
    };
    Vec::from_iter((trace.sites.iter().map(site)).map(Option::unwrap_or_default))
}

/// The lines of each check, in order: an assertion, or a statement such as `check(case)?`.
fn checks(code: &[Lexeme<'_>]) -> Vec<RangeInclusive<u32>> {
    let mut found = Vec::new();
    let mut next = 1;
    while let Some(lexeme) = code.get(next) {
        let rest = &code[next..];
        let starts_statement = matches!(code[next - 1].text, ";" | "{" | "}");
        let is_own_macro = starts_statement
            && lexeme.construct == Some(Construct::Macro)
            && !MACROS_THAT_CHECK_NOTHING.contains(&lexeme.text);
        let is_called = rest
            .get(1)
            .is_some_and(|after| matches!(after.text, "!" | "("));
        let is_called = is_called && lexeme.is_name() && code[next - 1].text != "fn";
        next += 1;
        if !is_called || !starts_statement && !is_assertion(lexeme.text) {
            continue;
        }
        let statement = rest_of_statement(rest);
        // A macro such as `glob!` only holds the code that checks.
        let is_check = is_assertion(lexeme.text)
            || is_own_macro && statement.iter().all(|lexeme| lexeme.text != ";")
            || statement[statement.len() - 1].construct == Some(Construct::Try);
        if is_check {
            found.push(lexeme.line..=statement[statement.len() - 1].line);
            next += statement.len() - 1;
        }
    }
    found
}

/// Without its semicolon. `code` does not start with one, nor with a closing bracket.
fn rest_of_statement<'a, 'run>(code: &'a [Lexeme<'run>]) -> &'a [Lexeme<'run>] {
    let mut depth = 0;
    let length = code.iter().position(|lexeme| {
        depth += i32::from(matches!(lexeme.text, "(" | "[" | "{"));
        depth -= i32::from(matches!(lexeme.text, ")" | "]" | "}"));
        depth < 0 || depth == 0 && matches!(lexeme.text, ";" | ",")
    });
    &code[..length.unwrap_or(code.len())]
}

fn speaks_of_failure(lexeme: &Lexeme<'_>) -> bool {
    const SIGNS: [&[u8]; 6] = [b"fail", b"err", b"mismatch", b"diff", b"wrong", b"bad"];
    let is_sign = |word: &[u8]| {
        let word = word.to_ascii_lowercase();
        SIGNS.iter().any(|sign| word.starts_with(sign))
    };
    words(lexeme.text).any(is_sign)
}
