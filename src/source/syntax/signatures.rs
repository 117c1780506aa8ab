//! The types that functions take and give.

use ra_ap_parser::SyntaxKind::*;

use super::tokens::tokens;
use super::tree::{NodeIndex, SyntaxTree};

/// Each function's name, and its signature without the names of its parameters.
pub fn signatures(text: &str) -> Vec<(&str, String)> {
    let tree = SyntaxTree::new(text, tokens(text), |_| true);
    let types = |part: NodeIndex| match tree.kind(part) {
        GENERIC_PARAM_LIST | RET_TYPE => vec![part],
        PARAM_LIST => (tree.children(part))
            .filter_map(|parameter| match tree.kind(parameter) {
                PARAM => tree.children(parameter).last(),
                _ => Some(parameter),
            })
            .collect(),
        _ => Vec::new(),
    };
    let signature = |function| {
        let tokens = tree
            .children(function)
            .flat_map(types)
            .flat_map(|node| tree.tokens_of(node));
        Some((
            tree.name(function)?,
            Vec::from_iter(tokens.map(|token| token.text)).join(" "),
        ))
    };
    tree.subtree(0)
        .filter(|&node| tree.kind(node) == FN)
        .filter_map(signature)
        .collect()
}
