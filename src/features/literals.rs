//! Literals that the code shares, whole, with the failure's message and the test's own code.

use rustc_hash::FxHashMap;

use super::context::FeatureContext;
use super::failure_facts::{Bearing, FailureFacts};
use super::{ColumnSet, Subject, log};
use crate::failure::Comparison;
use crate::source::syntax::{Lexeme, TokenKind};

/// A named way of reading a failing test.
type TextSource = (&'static str, fn(&FailureFacts<'_>) -> String);

pub(super) fn add(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    failures: &[FailureFacts<'_>],
) {
    columns.subject = Subject::Itself;
    let mut users = FxHashMap::<&str, Vec<usize>>::default();
    for block in context.suspects_and_declarations() {
        for literal in context.code(block).filter_map(literal) {
            let users = users.entry(literal).or_default();
            if users.last() != Some(&block.index) {
                users.push(block.index);
            }
        }
    }
    let sources: [TextSource; 3] = [
        ("message", |failure| match &failure.compared {
            Some(compared) => compared.sides.concat(),
            None => failure.message.to_owned(),
        }),
        ("difference", |failure| {
            let sides = (failure.compared.iter()).flat_map(Comparison::around_first_difference);
            sides.collect()
        }),
        ("test", |failure| {
            let literals = failure.code(Bearing::Feeds).flatten().filter_map(literal);
            literals.take(500).collect::<Vec<_>>().join("\n")
        }),
    ];
    for (source, read) in sources {
        let text: String = failures.iter().take(2).map(read).collect();
        let mut found = vec![0.0f32; context.blocks.len()];
        for (literal, users) in users.iter().filter(|entry| text.contains(entry.0)) {
            let weight = log(literal.len().min(12) as f32) / (users.len() as f32).sqrt();
            users
                .iter()
                .for_each(|&block| found[block] = found[block].max(weight));
        }
        columns.add(&format!("literals.in-{source}:up"), |block| {
            found[block.index]
        });
    }
}

/// A number, a character, or a string's longest stretch without a placeholder.
pub(super) fn literal<'run>(lexeme: &Lexeme<'run>) -> Option<&'run str> {
    if lexeme.kind == TokenKind::Number {
        return Some(lexeme.text).filter(|number| number.len() > 1);
    }
    let text = lexeme.quoted()?;
    let stretches = text.split(['{', '}']).step_by(2);
    let longest = stretches
        .max_by_key(|stretch| stretch.len())
        .filter(|_| text.len() > 1);
    Some(longest.unwrap_or(text)).filter(|text| !text.is_empty())
}
