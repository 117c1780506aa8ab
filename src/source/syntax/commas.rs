//! Tells the commas that a formatter may add or drop from those that carry meaning.

use ra_ap_parser::SyntaxKind::*;

use super::tokens::{Token, tokens};
use super::tree::SyntaxTree;

/// Among the commas whose offsets are `wanted`, those without which the code means the same.
pub fn optional_commas(text: &str, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
    let is_wanted = |token: &Token| token.text == "," && wanted(token.offset);
    let tree = SyntaxTree::new(text, tokens(text), is_wanted);
    let is_optional = |&at: &usize| {
        let (list, next_holder) = (tree.holders[at], tree.holders.get(at + 1).copied());
        // The parser never sees the end of a repetition, after which more items may follow.
        let is_last = matches!(tree.text(at + 1), ")" | "]" | "}" | ">") && next_holder != Some(0);
        match tree.kind(list) {
            // `(a,)` is a tuple and `(a)` is not, unless the brackets are a macro's.
            TUPLE_EXPR | TUPLE_PAT | TUPLE_TYPE if next_holder == Some(list) => {
                is_last && tree.children(list).nth(1).is_some()
            }
            MATCH_ARM => is_last || tree.text(at - 1) == "}",
            WHERE_CLAUSE => tree.nodes[list].tokens.end == at + 1,
            _ => is_last,
        }
    };
    let commas = (0..tree.tokens.len()).filter(|&at| is_wanted(&tree.tokens[at]));
    commas
        .filter(is_optional)
        .map(|at| tree.tokens[at].offset)
        .collect()
}
