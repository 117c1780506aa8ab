//! Parses tokens into a flat syntax tree that also covers the insides of macros.
//!
//! The parser leaves a macro's arguments as bare tokens, so each is parsed again by itself: as a
//! block, or as a list of expressions. What isn't Rust then causes errors only there.

use std::ops::Range;

use ra_ap_parser::{Edition, Input, Step, SyntaxKind, TopEntryPoint};

use super::brackets::{MOST_NESTING, partners, repetition_marks};
use super::tokens::{Token, TokenKind};

/// In 2024 `gen` is a keyword, and older code uses it as a name.
const EDITION: Edition = Edition::Edition2021;

/// An index into [`SyntaxTree::nodes`].
pub(super) type NodeIndex = usize;

pub(super) struct SyntaxTree<'text> {
    /// An operator of several characters is one token here, and so is `$name`.
    pub tokens: Vec<Token<'text>>,
    /// For each token, the node that holds it. The root holds those that the parser never saw.
    pub holders: Vec<NodeIndex>,
    /// Each comes before its descendants. The first is the root, and is its own parent.
    pub nodes: Vec<SyntaxNode>,
}

pub(super) struct SyntaxNode {
    pub kind: SyntaxKind,
    pub parent: NodeIndex,
    pub tokens: Range<usize>,
    /// The node after its last descendant.
    end: NodeIndex,
}

impl<'text> SyntaxTree<'text> {
    /// `tokens` are of `text`. To save time, what stands within a pair of brackets is parsed only if
    /// it holds a token that `matters`.
    pub fn new(
        text: &'text str,
        tokens: impl Iterator<Item = Token<'text>>,
        matters: impl Fn(&Token) -> bool,
    ) -> Self {
        let mut source: Vec<Token> = Vec::new();
        for token in tokens {
            match source.last_mut() {
                Some(last) if last.text == "$" && token.kind == TokenKind::Word => {
                    (last.kind, last.text) = (token.kind, &text[last.offset..token.range().end]);
                }
                _ => source.push(token),
            }
        }
        let partners = partners(&source);
        let root = SyntaxNode {
            kind: SyntaxKind::SOURCE_FILE,
            parent: 0,
            tokens: 0..0,
            end: 1,
        };
        let mut builder = TreeBuilder {
            text,
            source: &source,
            is_repetition_mark: repetition_marks(&source, &partners),
            partners,
            mattering: (0..source.len())
                .filter(|&at| matters(&source[at]))
                .collect(),
            copied: 0,
            tree: Self {
                tokens: Vec::with_capacity(source.len()),
                holders: Vec::with_capacity(source.len()),
                nodes: vec![root],
            },
        };
        builder.parse(0..source.len(), Grammar::Block, 0, 0);
        let mut tree = builder.tree;
        (tree.nodes[0].tokens.end, tree.nodes[0].end) = (tree.tokens.len(), tree.nodes.len());
        tree
    }

    pub fn kind(&self, node: NodeIndex) -> SyntaxKind {
        self.nodes[node].kind
    }

    pub fn parent(&self, node: NodeIndex) -> NodeIndex {
        self.nodes[node].parent
    }

    pub fn children(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        let within = move |child| Some(child).filter(|&child| child < self.nodes[node].end);
        std::iter::successors(within(node + 1), move |&child| {
            within(self.nodes[child].end)
        })
    }

    pub fn child(&self, node: NodeIndex, kind: SyntaxKind) -> Option<NodeIndex> {
        self.children(node).find(|&child| self.kind(child) == kind)
    }

    pub fn attributes(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        self.children(node)
            .take_while(|&child| self.kind(child) == SyntaxKind::ATTR)
    }

    /// The node itself, and all within it.
    pub fn subtree(&self, node: NodeIndex) -> Range<NodeIndex> {
        node..self.nodes[node].end
    }

    pub fn tokens_of(&self, node: NodeIndex) -> &[Token<'text>] {
        &self.tokens[self.nodes[node].tokens.clone()]
    }

    /// The text of a token. Empty if there is none.
    pub fn text(&self, token: usize) -> &'text str {
        self.tokens.get(token).map_or("", |token| token.text)
    }

    /// The name that an item defines.
    pub fn name(&self, item: NodeIndex) -> Option<&'text str> {
        Some(
            self.tokens_of(self.child(item, SyntaxKind::NAME)?)
                .first()?
                .text,
        )
    }

    /// The last name in a path, without generic arguments.
    pub fn last_name(&self, path: NodeIndex) -> &'text str {
        let segment = self.child(path, SyntaxKind::PATH_SEGMENT);
        segment.map_or("", |segment| self.text(self.nodes[segment].tokens.start))
    }
}

/// What some tokens are parsed as.
#[derive(Clone, Copy, PartialEq)]
enum Grammar {
    Block,
    List,
    /// The rules of a `macro_rules!`, each side of which is parsed by itself.
    Rules,
}

struct TreeBuilder<'a, 'text> {
    text: &'text str,
    source: &'a [Token<'text>],
    partners: Vec<usize>,
    is_repetition_mark: Vec<bool>,
    /// Indices into `source`, in order.
    mattering: Vec<usize>,
    /// How many of `source` are in the tree.
    copied: usize,
    tree: SyntaxTree<'text>,
}

/// A token that the parser is given.
struct Fed {
    at: usize,
    /// Set for a bracket whose contents are parsed by themselves, with the depth there.
    opens: Option<(Grammar, usize)>,
}

impl TreeBuilder<'_, '_> {
    /// Adds `range` of the source under the node `parent`, which lies within `depth` brackets.
    fn parse(&mut self, range: Range<usize>, grammar: Grammar, parent: NodeIndex, depth: usize) {
        let fed = self.choose_tokens(range.clone(), grammar, depth);
        let output = TopEntryPoint::Expr.parse(&self.input(&fed, grammar));
        let (mut node, mut read) = (parent, 0usize);
        for step in output.iter() {
            // The parser's first and last tokens are the brackets that `input` made up.
            let next = fed.get(read.wrapping_sub(1));
            if let (Some(next), Step::Enter { .. } | Step::Token { .. }) = (next, &step) {
                self.copy_unparsed(next.at);
            }
            let tree = &mut self.tree;
            match step {
                Step::Enter { kind } => {
                    let tokens = tree.tokens.len()..tree.tokens.len();
                    tree.nodes.push(SyntaxNode {
                        kind,
                        parent: node,
                        tokens,
                        end: 0,
                    });
                    node = tree.nodes.len() - 1;
                }
                Step::Exit => {
                    (tree.nodes[node].tokens.end, tree.nodes[node].end) =
                        (tree.tokens.len(), tree.nodes.len());
                    node = tree.parent(node);
                }
                Step::Token { n_input_tokens, .. } => {
                    read += usize::from(n_input_tokens);
                    let Some(&Fed { at, opens }) = next else {
                        continue;
                    };
                    self.copied = at + usize::from(n_input_tokens);
                    let (first, last) = (self.source[at], self.source[self.copied - 1]);
                    let text = &self.text[first.offset..last.range().end];
                    tree.tokens.push(Token { text, ..first });
                    tree.holders.push(node);
                    if let Some((grammar, depth)) = opens {
                        self.parse(at + 1..self.partners[at], grammar, node, depth);
                    }
                }
                Step::FloatSplit { .. } | Step::Error { .. } => {}
            }
        }
        self.copy_unparsed(range.end);
    }

    fn copy_unparsed(&mut self, end: usize) {
        self.tree.tokens.extend(&self.source[self.copied..end]);
        self.tree.holders.resize(self.tree.tokens.len(), 0);
        self.copied = end;
    }

    /// Leaves out repetition marks, stray brackets, and the contents of the brackets that are parsed
    /// by themselves or not at all.
    fn choose_tokens(&self, range: Range<usize>, grammar: Grammar, mut depth: usize) -> Vec<Fed> {
        let (mut fed, mut next) = (Vec::new(), range.start);
        while next < range.end {
            let (at, partner) = (next, self.partners[next]);
            next += 1;
            let is_stray = partner == at && "()[]{}".contains(self.source[at].text);
            if is_stray || self.is_repetition_mark[at] {
                continue;
            }
            depth = (depth + usize::from(partner > at)).saturating_sub(usize::from(partner < at));
            let mut opens = None;
            if partner > at {
                let first = self.mattering.partition_point(|&other| other <= at);
                let matters = self
                    .mattering
                    .get(first)
                    .is_some_and(|&other| other < partner);
                let is_parsed = matters && depth <= MOST_NESTING;
                if is_parsed {
                    opens = self
                        .inner_grammar(at, grammar)
                        .map(|grammar| (grammar, depth));
                }
                if opens.is_some() || !is_parsed {
                    next = partner;
                }
            }
            fed.push(Fed { at, opens });
        }
        fed
    }

    /// How to parse what the bracket at `open` holds, if that is to be parsed by itself. Besides a
    /// macro's arguments, that goes for items, which a macro may put among words of its own.
    fn inner_grammar(&self, open: usize, outer: Grammar) -> Option<Grammar> {
        let before = |steps| self.source.get(open.wrapping_sub(steps));
        let is = |steps, text| before(steps).is_some_and(|token| token.text == text);
        if is(3, "macro_rules") && is(2, "!") {
            return Some(Grammar::Rules);
        }
        let is_call =
            is(1, "!") && before(2).is_some_and(|name| kind_of(name) == SyntaxKind::IDENT);
        let is_macro = is_call || outer == Grammar::Rules;
        let is_brace = self.source[open].text == "{";
        let needs_block = |at: usize| match self.source[at].text {
            "fn" | "mod" | "trait" => self.source[at + 1].kind == TokenKind::Word,
            "impl" => is_macro || is_brace,
            ";" | "macro_rules" => is_macro,
            _ => false,
        };
        let next = |&at: &usize| match self.is_repetition_mark.get(at)? {
            true => Some(at + 1),
            false => Some(at.max(self.partners[at]) + 1),
        };
        let top_level = std::iter::successors(Some(open + 1), next);
        if is_macro && is_brace
            || top_level
                .take_while(|&at| at < self.partners[open])
                .any(needs_block)
        {
            return Some(Grammar::Block);
        }
        is_macro.then_some(Grammar::List)
    }

    fn input(&self, fed: &[Fed], grammar: Grammar) -> Input {
        use SyntaxKind::*;
        let (open, close) = if grammar == Grammar::List {
            (L_PAREN, R_PAREN)
        } else {
            (L_CURLY, R_CURLY)
        };
        let mut input = Input::with_capacity(fed.len() + 2);
        input.push(open, EDITION);
        for (index, &Fed { at, .. }) in fed.iter().enumerate() {
            let token = &self.source[at];
            let next = fed.get(index + 1).map(|next| &self.source[next.at]);
            let starts_item = |next: &Token| {
                matches!(
                    next.text,
                    "fn" | "const" | "async" | "unsafe" | "extern" | "mod" | "trait"
                )
            };
            match kind_of(token) {
                IDENT if token.text.starts_with('$') && next.is_some_and(starts_item) => {
                    input.push(PUB_KW, EDITION)
                }
                IDENT => input.push_ident(
                    SyntaxKind::from_contextual_keyword(token.text, EDITION).unwrap_or(IDENT),
                    EDITION,
                ),
                kind => input.push(kind, EDITION),
            }
            if next.is_some_and(|next| next.offset == token.range().end) {
                input.was_joint();
            }
        }
        input.push(close, EDITION);
        input
    }
}

/// The parser needs no finer kinds of literal than these.
pub(super) fn kind_of(token: &Token) -> SyntaxKind {
    match (token.kind, token.text) {
        (TokenKind::Word, "_") => SyntaxKind::UNDERSCORE,
        // Reserved since 2018, and a macro before that.
        (TokenKind::Word, "try") => SyntaxKind::IDENT,
        (TokenKind::Word, word) => {
            SyntaxKind::from_keyword(word, EDITION).unwrap_or(SyntaxKind::IDENT)
        }
        (TokenKind::Lifetime, _) => SyntaxKind::LIFETIME_IDENT,
        (TokenKind::Number, _) => SyntaxKind::INT_NUMBER,
        (TokenKind::Quoted, _) => SyntaxKind::STRING,
        (TokenKind::Punctuation, text) => {
            (text.chars().next().and_then(SyntaxKind::from_char)).unwrap_or(SyntaxKind::ERROR)
        }
    }
}
