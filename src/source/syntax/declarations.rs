//! Finds the code that decides what a program does, and that never runs by itself.

use std::ops::Range;

use ra_ap_parser::SyntaxKind::*;

use super::attributes::Attributes;
use super::tokens::{Token, tokens};
use super::tree::{NodeIndex, SyntaxTree};
use crate::spectrum::DeclarationKind;

/// A constant, a static, a macro, or the attributes of a type, field or variant.
#[derive(Debug, PartialEq, Eq)]
pub struct NamedDeclaration<'text> {
    pub kind: DeclarationKind,
    /// What other code calls it.
    pub name: &'text str,
    /// The type that a field or variant belongs to, or else empty.
    pub holder: &'text str,
    pub range: Range<usize>,
}

/// In order.
pub fn declarations(text: &str) -> Vec<NamedDeclaration<'_>> {
    let matters = |token: &Token| matches!(token.text, "const" | "static" | "macro_rules" | "#");
    let tree = SyntaxTree::new(text, tokens(text), matters);
    let mut found = Vec::new();
    let mut nodes = tree.subtree(0);
    while let Some(node) = nodes.next() {
        found.extend(declaration(&tree, node));
        if matches!(tree.kind(node), CONST | STATIC | MACRO_RULES) {
            nodes.start = tree.subtree(node).end;
        }
    }
    found
}

fn declaration<'text>(
    tree: &SyntaxTree<'text>,
    node: NodeIndex,
) -> Option<NamedDeclaration<'text>> {
    let (kind, own_tokens) = match tree.kind(node) {
        CONST | STATIC => (DeclarationKind::Constant, without_attributes(tree, node)),
        MACRO_RULES => (DeclarationKind::Macro, without_attributes(tree, node)),
        STRUCT | ENUM | RECORD_FIELD | VARIANT => (
            DeclarationKind::Attribute,
            from_attributes_to_name(tree, node)?,
        ),
        _ => return None,
    };
    let mut outer =
        std::iter::successors(Some(node), |&inner| (inner > 0).then(|| tree.parent(inner)));
    let holder = outer.find(|&other| other != node && matches!(tree.kind(other), STRUCT | ENUM));
    let own_tokens = tree.tokens.get(own_tokens)?;
    Some(NamedDeclaration {
        kind,
        name: tree.name(node)?,
        holder: holder
            .and_then(|holder| tree.name(holder))
            .unwrap_or_default(),
        range: own_tokens.first()?.offset..own_tokens.last()?.range().end,
    })
}

fn without_attributes(tree: &SyntaxTree, node: NodeIndex) -> Range<usize> {
    let all = &tree.nodes[node].tokens;
    let last = tree.attributes(node).last();
    last.map_or(all.start, |last| tree.nodes[last].tokens.end)..all.end
}

/// None unless an attribute is an instruction to a derive macro, such as `#[serde(default)]`.
fn from_attributes_to_name(tree: &SyntaxTree, node: NodeIndex) -> Option<Range<usize>> {
    let instructs = |&attribute: &NodeIndex| {
        let mut attributes = Attributes::default();
        attributes.add(tree.tokens_of(attribute));
        let name = tree.text(tree.nodes[attribute].tokens.start + 2);
        attributes.may_be_macros
            && !matches!(name, "derive" | "non_exhaustive" | "repr" | "cfg_attr")
    };
    let first = tree.attributes(node).find(instructs)?;
    Some(tree.nodes[first].tokens.start..tree.nodes[tree.child(node, NAME)?].tokens.end)
}

/// One arm of a `match`. Its offsets are in the whole text.
#[derive(Debug, PartialEq, Eq)]
pub struct Arm {
    /// Where the last token of the matched expression starts.
    pub matched: usize,
    pub pattern: Range<usize>,
    pub end: usize,
}

/// The arms in one function of `text`, in order.
pub fn arms(text: &str, function: Range<usize>) -> Vec<Arm> {
    let own = tokens(&text[function.clone()]).map(|token| Token {
        offset: function.start + token.offset,
        ..token
    });
    let tree = SyntaxTree::new(text, own, |token| token.text == ">");
    let arm = |node: NodeIndex| {
        let opening = tree.nodes[tree.parent(node)].tokens.start;
        let pattern = tree
            .children(node)
            .find(|&child| tree.kind(child) != ATTR)?;
        let pattern = tree.tokens_of(pattern);
        Some(Arm {
            matched: tree.tokens.get(opening.checked_sub(1)?)?.offset,
            pattern: pattern.first()?.offset..pattern.last()?.range().end,
            end: tree.tokens_of(node).last()?.range().end,
        })
    };
    let nodes = tree.subtree(0).filter(|&node| tree.kind(node) == MATCH_ARM);
    nodes.filter_map(arm).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_macros_and_instructing_attributes_are_found() {
        let text = "/// Doc.\n#[allow(x)] pub const A: [u8; 2] = [1, 2];
            impl T { const fn f() { static B: u8 = 1; } }
            macro_rules! m { () => { const HIDDEN: u8 = 0; } }
            #[derive(Debug)] struct Plain { #[cfg(unix)] a: u8 }
            #[derive(Parser)] #[command(name = \"x\")] struct S { #[arg(short)] pub all: bool, b: u8 }
            enum E { #[error(\"no\")] Gone(u8) }";
        let describe = |found: NamedDeclaration| {
            format!("{}.{}: {}", found.holder, found.name, &text[found.range])
        };
        assert_eq!(
            Vec::from_iter(declarations(text).into_iter().map(describe)),
            [
                ".A: pub const A: [u8; 2] = [1, 2];",
                ".B: static B: u8 = 1;",
                ".m: macro_rules! m { () => { const HIDDEN: u8 = 0; } }",
                ".S: #[command(name = \"x\")] struct S",
                "S.all: #[arg(short)] pub all",
                "E.Gone: #[error(\"no\")] Gone",
            ]
        );
    }

    #[test]
    fn each_arm_knows_what_it_matches() {
        let text = "x fn f() { match a.b { A | B if c => match d { _ => 1 }, #[cfg(x)] C => {} } }";
        let describe = |arm: Arm| format!("{} {}", &text[arm.matched..][..1], &text[arm.pattern]);
        let found = arms(text, 2..text.len()).into_iter().map(describe);
        assert_eq!(Vec::from_iter(found), ["b A | B", "d _", "b C"]);
    }
}
