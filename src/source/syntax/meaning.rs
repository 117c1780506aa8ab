//! What one token does, going by its place in the syntax tree.

use ra_ap_parser::SyntaxKind::*;

use super::tokens::TokenKind;
use super::tree::{NodeIndex, SyntaxTree, kind_of};

/// The kinds of code that are told apart. The operators come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construct {
    Ordering,
    Equality,
    Logic,
    Sum,
    Product,
    Bits,
    Cast,
    Range,
    Index,
    Number,
    Text,
    Truth,
    Call,
    Macro,
    Binding,
    Assignment,
    Condition,
    Match,
    Arm,
    Loop,
    Jump,
    Try,
    /// `None` or `Err`.
    Absence,
    Unwrap,
    /// `len`, `is_empty`, `min` or `max`.
    Bound,
    Variant,
    Field,
    /// A macro that asserts or panics.
    Assertion,
    Signature,
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage<'text> {
    /// A keyword, or no word at all.
    NoName,
    /// A function that is called or passed on. `holder` is the `Cart` of `Cart::new`, or empty.
    Call {
        holder: &'text str,
    },
    /// A new variable, other than a function's parameter.
    Declaration,
    Variable {
        is_written: bool,
    },
    Field {
        is_written: bool,
    },
    /// A type, module, constant, macro or the like.
    Other,
}

pub(super) fn usage<'text>(tree: &SyntaxTree<'text>, at: usize) -> Usage<'text> {
    let (token, name) = (&tree.tokens[at], tree.holders[at]);
    if kind_of(token) != IDENT {
        return Usage::NoName;
    } else if token.text.starts_with(char::is_uppercase) {
        return Usage::Other;
    }
    let user = tree.parent(name);
    let outer = tree.parent(user);
    match (tree.kind(name), tree.kind(user)) {
        (NAME, IDENT_PAT) if tree.kind(outer) == PARAM => Usage::Variable { is_written: false },
        (NAME, IDENT_PAT) => Usage::Declaration,
        (NAME_REF, METHOD_CALL_EXPR) => Usage::Call { holder: "" },
        (NAME_REF, FIELD_EXPR) => Usage::Field {
            is_written: is_written(tree, user),
        },
        (NAME_REF, RECORD_EXPR_FIELD) => Usage::Field { is_written: true },
        (NAME_REF, RECORD_PAT_FIELD) => Usage::Field { is_written: false },
        (NAME_REF, PATH_SEGMENT) if tree.kind(tree.parent(outer)) == PATH_EXPR => {
            let expression = tree.parent(outer);
            match tree.child(outer, PATH) {
                Some(qualifier) => Usage::Call {
                    holder: tree.last_name(qualifier),
                },
                None if tree.kind(tree.parent(expression)) == CALL_EXPR => {
                    Usage::Call { holder: "" }
                }
                None => Usage::Variable {
                    is_written: is_written(tree, expression),
                },
            }
        }
        _ => Usage::Other,
    }
}

/// Whether the expression, or an element of it, is assigned to or borrowed with `&mut`.
fn is_written(tree: &SyntaxTree, mut expression: NodeIndex) -> bool {
    loop {
        let (parent, tokens) = (tree.parent(expression), &tree.nodes[expression].tokens);
        let is_first = tree.nodes[parent].tokens.start == tokens.start;
        match tree.kind(parent) {
            BIN_EXPR => return is_first && is_assignment(tree.text(tokens.end)),
            REF_EXPR => return tree.text(tokens.start - 1) == "mut",
            INDEX_EXPR if is_first => expression = parent,
            PREFIX_EXPR | PAREN_EXPR => expression = parent,
            _ => return false,
        }
    }
}

fn is_assignment(operator: &str) -> bool {
    operator.ends_with('=') && !matches!(operator, "==" | "!=" | "<=" | ">=")
}

pub(super) fn construct(tree: &SyntaxTree, at: usize, usage: Usage) -> Option<Construct> {
    let (token, holder) = (&tree.tokens[at], tree.holders[at]);
    let user = tree.parent(holder);
    let path = tree.parent(user);
    Some(match (token.text, tree.kind(holder)) {
        (_, NAME_REF) if token.kind == TokenKind::Number => Construct::Field,
        _ if token.kind == TokenKind::Number => Construct::Number,
        _ if token.kind == TokenKind::Quoted => Construct::Text,
        ("<" | ">" | "<=" | ">=", BIN_EXPR) => Construct::Ordering,
        ("==" | "!=", _) => Construct::Equality,
        ("&&" | "||", BIN_EXPR) | ("!", PREFIX_EXPR) => Construct::Logic,
        ("+" | "-" | "+=" | "-=", BIN_EXPR | PREFIX_EXPR) => Construct::Sum,
        ("*" | "/" | "%" | "*=" | "/=" | "%=", BIN_EXPR) => Construct::Product,
        ("&" | "|" | "^" | "<<" | ">>", BIN_EXPR) => Construct::Bits,
        (_, BIN_EXPR) | ("=", LET_STMT | LET_EXPR) => Construct::Assignment,
        ("as", CAST_EXPR) => Construct::Cast,
        (_, RANGE_EXPR | RANGE_PAT) => Construct::Range,
        ("[", INDEX_EXPR) => Construct::Index,
        ("=>", _) => Construct::Arm,
        ("?", TRY_EXPR) => Construct::Try,
        ("true" | "false", _) => Construct::Truth,
        ("let", _) => Construct::Binding,
        ("if", _) => Construct::Condition,
        ("match", _) => Construct::Match,
        ("for", FOR_EXPR) | ("while" | "loop", _) => Construct::Loop,
        ("return" | "break" | "continue", _) => Construct::Jump,
        ("fn", FN) => Construct::Signature,
        ("Err" | "None", _) => Construct::Absence,
        ("unwrap" | "expect", _) => Construct::Unwrap,
        ("len" | "is_empty" | "min" | "max", _) => Construct::Bound,
        (name, NAME_REF) if tree.kind(tree.parent(path)) == MACRO_CALL => {
            let asserts = |word| matches!(word, "assert" | "panic" | "unreachable");
            match name.split('_').any(asserts) {
                true => Construct::Assertion,
                false => Construct::Macro,
            }
        }
        _ if matches!(usage, Usage::Call { .. }) => Construct::Call,
        (_, NAME_REF) if tree.kind(user) == FIELD_EXPR => Construct::Field,
        (name, NAME_REF)
            if name.starts_with(char::is_uppercase) && tree.kind(user) == PATH_SEGMENT =>
        {
            tree.child(path, PATH).map(|_| Construct::Variant)?
        }
        _ => return None,
    })
}

/// The methods of the standard library's traits that a token may call without naming them.
pub(super) fn implied_calls(text: &str, construct: Option<Construct>) -> &'static [&'static str] {
    match (text, construct) {
        (_, Some(Construct::Equality)) | ("assert_eq" | "assert_ne", _) => &["eq"],
        (_, Some(Construct::Ordering)) => &["partial_cmp", "cmp"],
        (_, Some(Construct::Index)) => &["index", "index_mut"],
        ("+" | "+=", Some(_)) => &["add", "add_assign"],
        ("-" | "-=", Some(_)) => &["sub", "sub_assign", "neg"],
        ("*" | "*=", Some(_)) => &["mul", "mul_assign"],
        ("/" | "/=", Some(_)) => &["div", "div_assign"],
        ("%" | "%=", Some(_)) => &["rem", "rem_assign"],
        ("format" | "write" | "writeln" | "println" | "to_string", Some(_)) => &["fmt"],
        ("parse", Some(Construct::Call)) => &["from_str"],
        ("into", Some(Construct::Call)) => &["from"],
        ("try_into", Some(Construct::Call)) => &["try_from"],
        ("rev", Some(Construct::Call)) => &["next_back"],
        (
            "for" | "collect" | "count" | "last" | "nth" | "extend" | "sum" | "fold",
            Some(Construct::Call | Construct::Loop),
        ) => &["next", "into_iter", "from_iter"],
        _ => &[],
    }
}
