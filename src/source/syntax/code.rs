//! A function or a fragment as a list of tokens, each with what it means.

use std::ops::{Deref, Range};

use ra_ap_parser::SyntaxKind::*;

use super::meaning::{Construct, Usage, construct, implied_calls, usage};
use super::tokens::{Token, tokens};
use super::tree::{NodeIndex, SyntaxTree};

#[derive(Debug, Default)]
pub struct Code<'text> {
    pub lexemes: Vec<Lexeme<'text>>,
    /// If this is a function: how many lexemes come before its body, and how many parameters it has.
    pub signature_length: usize,
    pub parameters: usize,
    pub returns_result: bool,
}

/// A token that has been parsed. Its offset is in the whole text.
#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'text> {
    token: Token<'text>,
    /// Its place in [`Code::lexemes`].
    pub index: usize,
    pub line: u32,
    pub construct: Option<Construct>,
    pub usage: Usage<'text>,
    /// The last lexeme of the nearest condition, or the like, that decides whether this one runs.
    pub guard: Option<u32>,
    /// True for a semicolon or a block's brace, unless it is within parentheses or square brackets.
    pub ends_statement: bool,
    /// Or in an `async` block. A `?` there leaves only that.
    pub is_in_closure: bool,
}

impl<'text> Code<'text> {
    /// Reads these parts of `text`, which are in order, as one piece. The first is on `line`.
    pub fn read(text: &'text str, parts: &[Range<usize>], mut line: u32) -> Self {
        let tokens = parts.iter().flat_map(|part| {
            tokens(&text[part.clone()]).map(|token| Token {
                offset: part.start + token.offset,
                ..token
            })
        });
        let tree = SyntaxTree::new(text, tokens, |_| true);
        let mut surroundings = vec![Surroundings::default()];
        for node in 1..tree.nodes.len() {
            surroundings.push(surroundings[tree.parent(node)].within(&tree, node));
        }
        let mut counted_to = parts.first().map_or(0, |part| part.start);
        let lexeme = |(index, &token): (usize, &Token<'text>)| {
            let passed = text.get(counted_to..token.offset).unwrap_or_default();
            line += passed.bytes().filter(|&byte| byte == b'\n').count() as u32;
            counted_to = token.offset;
            let (holder, usage) = (tree.holders[index], usage(&tree, index));
            let Surroundings {
                guard,
                is_bracketed,
                is_in_closure,
            } = surroundings[holder];
            Lexeme {
                token,
                index,
                line,
                construct: construct(&tree, index, usage),
                usage,
                is_in_closure,
                guard: match tree.kind(holder) {
                    TRY_EXPR => (index as u32).checked_sub(1),
                    _ => guard,
                },
                ends_statement: !is_bracketed
                    && matches!(token.text, ";" | "{" | "}")
                    && matches!(
                        tree.kind(holder),
                        STMT_LIST | EXPR_STMT | LET_STMT | MATCH_ARM_LIST | USE
                    ),
            }
        };
        let mut code = Self {
            lexemes: tree.tokens.iter().enumerate().map(lexeme).collect(),
            ..Self::default()
        };
        let mut leading = tree
            .subtree(0)
            .take_while(|&node| tree.nodes[node].tokens.start == 0);
        let function = leading.find(|&node| tree.kind(node) == FN);
        for part in function
            .iter()
            .flat_map(|&function| tree.children(function))
        {
            match tree.kind(part) {
                PARAM_LIST => code.parameters = tree.children(part).count(),
                RET_TYPE => {
                    code.returns_result = tree
                        .tokens_of(part)
                        .iter()
                        .any(|token| token.text == "Result")
                }
                BLOCK_EXPR => code.signature_length = tree.nodes[part].tokens.start,
                _ => {}
            }
        }
        code
    }
}

/// What a node inherits from those around it.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    guard: Option<u32>,
    is_bracketed: bool,
    is_in_closure: bool,
}

impl Surroundings {
    /// Takes those of the parent of `node`, and gives its own.
    fn within(mut self, tree: &SyntaxTree, node: NodeIndex) -> Self {
        let (parent, tokens) = (tree.parent(node), &tree.nodes[node].tokens);
        let before = tokens.start.wrapping_sub(1);
        let is_last = tokens.end == tree.nodes[parent].tokens.end;
        let end_of = |other: NodeIndex| tree.nodes[other].tokens.end.wrapping_sub(1);
        let condition_end = match (tree.kind(parent), tree.kind(node)) {
            (IF_EXPR, _) => (tree
                .children(parent)
                .find(|&child| tree.kind(child) != ATTR))
            .filter(|&condition| condition < node)
            .map(end_of),
            (MATCH_ARM, _) => tree
                .child(parent, MATCH_GUARD)
                .filter(|&guard| guard < node)
                .map(end_of),
            (WHILE_EXPR | FOR_EXPR, BLOCK_EXPR) if is_last => Some(before),
            (BIN_EXPR, _) if is_last && matches!(tree.text(before), "&&" | "||") => {
                before.checked_sub(1)
            }
            (_, MATCH_ARM_LIST | LET_ELSE | CLOSURE_EXPR) => Some(before),
            _ => None,
        };
        if let Some(end) = condition_end.filter(|&end| end < tree.tokens.len()) {
            self.guard = Some(end as u32);
        }
        self.is_in_closure |= tree.kind(node) == CLOSURE_EXPR
            || tree.kind(node) == BLOCK_EXPR && tree.text(tokens.start) == "async";
        self.is_bracketed |=
            matches!(tree.text(tokens.start), "(" | "[") && tree.holders[tokens.start] == node;
        self
    }
}

impl<'text> Deref for Lexeme<'text> {
    type Target = Token<'text>;

    fn deref(&self) -> &Self::Target {
        &self.token
    }
}

impl Lexeme<'_> {
    /// A word that the programmer chose.
    pub fn is_name(&self) -> bool {
        self.usage != Usage::NoName
    }

    /// Fields count as variables.
    pub fn is_variable(&self) -> bool {
        matches!(self.usage, Usage::Declaration | Usage::Variable { .. }) || self.is_field()
    }

    pub fn is_field(&self) -> bool {
        matches!(self.usage, Usage::Field { .. })
    }

    /// Whether this is a variable that gets a value here.
    pub fn is_written(&self) -> bool {
        match self.usage {
            Usage::Variable { is_written } | Usage::Field { is_written } => is_written,
            usage => usage == Usage::Declaration,
        }
    }

    pub fn implied_calls(&self) -> &'static [&'static str] {
        implied_calls(self.text, self.construct)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Code<'_> {
        Code::read(text, std::slice::from_ref(&(0..text.len())), 1)
    }

    /// Checks the lexemes of which something `holds`.
    #[track_caller]
    fn check(text: &str, holds: impl Fn(&Lexeme) -> bool, expected: &str) {
        let found = read(text).lexemes.into_iter().filter(holds);
        assert_eq!(
            Vec::from_iter(found.map(|lexeme| lexeme.text)).join(" "),
            expected
        );
    }

    #[test]
    fn operators_are_told_from_their_lookalikes_whatever_the_spacing() {
        let is_operator = |lexeme: &Lexeme| {
            lexeme
                .construct
                .is_some_and(|kind| kind as u8 <= Construct::Index as u8)
        };
        check(
            "let v: Vec <Box<dyn A + B>> = f:: <u8> (&x, *y, || [1]);",
            is_operator,
            "",
        );
        check(
            "assert!(a<b&&!m!(c>>1, d[e..]))",
            is_operator,
            "< && ! >> [ ..",
        );
    }

    #[test]
    fn calls_and_variables_are_found_within_macros_too() {
        let text =
            "fn f(a: u8) { let (b, _) = g(a); $(s.$c[i] += b;)* m!(S { d: h::k }.n(&mut e)) }";
        check(
            text,
            |lexeme| matches!(lexeme.usage, Usage::Call { .. }),
            "g k n",
        );
        check(text, |lexeme| lexeme.is_written(), "b $c d e");
        check(text, |lexeme| lexeme.is_variable(), "a b a s $c i b d e");
        assert_eq!((read(text).signature_length, read(text).parameters), (7, 1));
    }

    #[test]
    fn a_guard_is_the_condition_that_leads_to_the_code() {
        let code = read(
            "if a && b { c } else if d { e? } else { { f } }
             while g { match h { I if j => k, _ => l } } let M = n else { o }; p",
        );
        let guarded = code
            .lexemes
            .iter()
            .filter(|lexeme| lexeme.is_variable() || lexeme.text == "?");
        let pairs = guarded.filter_map(|lexeme| {
            Some([code.lexemes[lexeme.guard? as usize].text, lexeme.text].concat())
        });
        assert_eq!(
            Vec::from_iter(pairs).join(" "),
            "ab bc bd de e? df gh hj jk hl no"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn any_text_is_read_whole(
            text in r"((fn|if|else|match|let|impl|a|m!|macro_rules! m|\$\(|\),\*|1\.2|[\]\[#!$(){}<>;=,.:|&?*-]) ?){0,30}"
        ) {
            let whole: String = read(&text).lexemes.iter().map(|lexeme| lexeme.text).collect();
            prop_assert_eq!(whole.replace(' ', ""), tokens(&text).map(|token| token.text).collect::<String>());
        }
    }
}
