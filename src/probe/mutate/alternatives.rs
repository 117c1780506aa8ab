//! What may stand in the place of an operator or a literal.

use syn::Lit;

use crate::spectrum::ChangeKind::{self, Boundary, Operator};

pub(super) fn operators(
    operator: &str,
    compares_integers: bool,
) -> &'static [(ChangeKind, &'static str)] {
    match operator {
        "<" => &[(Boundary, "<="), (Operator, ">")],
        "<=" => &[(Boundary, "<"), (Operator, "==")],
        ">" => &[(Boundary, ">="), (Operator, "<")],
        ">=" => &[(Boundary, ">"), (Operator, "==")],
        "==" if compares_integers => &[(Boundary, "<="), (Boundary, ">=")],
        "!=" if compares_integers => &[(Boundary, "<"), (Boundary, ">")],
        "&&" => &[(Operator, "||")],
        "||" => &[(Operator, "&&")],
        "+" => &[(Operator, "-")],
        "-" => &[(Operator, "+")],
        "*" => &[(Operator, "/")],
        "/" => &[(Operator, "*")],
        "%" => &[(Operator, "/")],
        "&" | "^" => &[(Operator, "|")],
        "|" => &[(Operator, "&")],
        "<<" => &[(Operator, ">>")],
        ">>" => &[(Operator, "<<")],
        "+=" => &[(Operator, "-="), (Operator, "=")],
        "-=" => &[(Operator, "+=")],
        "*=" => &[(Operator, "/=")],
        "/=" => &[(Operator, "*=")],
        "|=" => &[(Operator, "&="), (Operator, "=")],
        "&=" | "^=" => &[(Operator, "|=")],
        _ => &[],
    }
}

/// `source` is the literal as it is written.
pub(super) fn literals(literal: &Lit, source: &str) -> Vec<String> {
    match literal {
        Lit::Bool(truth) => vec![(!truth.value).to_string()],
        Lit::Str(text) if !text.value().is_empty() => vec!["\"\"".to_owned()],
        Lit::Int(integer) => {
            let value = integer.base10_parse::<u128>().into_iter();
            let neighbours = value.flat_map(|value| [value.checked_add(1), value.checked_sub(1)]);
            let write = |value| match source.starts_with("0x") {
                true => format!("{value:#x}{}", integer.suffix()),
                false => format!("{value}{}", integer.suffix()),
            };
            neighbours.flatten().map(write).collect()
        }
        _ => Vec::new(),
    }
}

/// A format string without its own text. None if it has none, or has escaped braces.
pub(super) fn placeholders(literal: &str) -> Option<String> {
    let inside = literal.split_once('"')?.1.rsplit_once('"')?.0;
    let pieces = inside
        .split_inclusive('}')
        .filter_map(|piece| Some(&piece[piece.find('{')?..]));
    let bare: String = pieces.collect();
    let has_escapes = ["{{", "}}", "\\u{"]
        .iter()
        .any(|escape| inside.contains(escape));
    (bare != inside && !has_escapes).then(|| format!("\"{bare}\""))
}

/// Whether a method of the standard library gives what it takes, so that the call can be left out.
pub(super) fn keeps_type(method: &str) -> bool {
    const METHODS: [&str; 8] = [
        "abs", "min", "max", "clamp", "floor", "ceil", "round", "rev",
    ];
    METHODS.contains(&method) || method.starts_with("trim") || method.starts_with("saturating_")
}
