//! What attributes say about an item: whether it is test code, and where its module's file is.

use super::tokens::Token;

/// The compiler's own attributes that are common on functions.
#[rustfmt::skip]
const BUILT_IN: [&str; 12] = [
    "allow", "cfg", "cold", "deprecated", "doc", "expect", "inline", "must_use", "no_mangle",
    "target_feature", "track_caller", "unsafe",
];

/// The attributes of one item.
#[derive(Default)]
pub(super) struct Attributes<'text> {
    pub make_test_code: bool,
    pub may_be_macros: bool,
    /// The value of each `path`, whether or not its condition holds.
    pub paths: Vec<&'text str>,
    pub has_conditional_path: bool,
}

impl<'text> Attributes<'text> {
    /// Takes the tokens of one attribute, from its `#` to its `]`.
    pub fn add(&mut self, attribute: &[Token<'text>]) {
        let attribute = attribute
            .splitn(2, |token| token.text == "[")
            .nth(1)
            .unwrap_or_default();
        let path_end = (attribute.iter()).position(|token| matches!(token.text, "(" | "=" | "]"));
        let (path, arguments) = attribute.split_at(path_end.unwrap_or(0));
        let name = path.last().map_or("", |token| token.text);
        self.may_be_macros |= !BUILT_IN.contains(&name);
        self.make_test_code |= match name {
            "cfg" => holds_only_in_tests(arguments),
            "test" | "bench" | "rstest" | "test_case" | "quickcheck" | "proptest" => true,
            _ => name.ends_with("_test"),
        };
        if matches!(name, "path" | "cfg_attr") {
            for path in attribute.windows(3).filter_map(path_value) {
                self.paths.push(path);
                self.has_conditional_path |= name == "cfg_attr";
            }
        }
    }
}

fn path_value<'text>(tokens: &[Token<'text>]) -> Option<&'text str> {
    match tokens {
        [key, equals, value] if key.text == "path" && equals.text == "=" => value.quoted(),
        _ => None,
    }
}

/// Whether a `cfg` predicate, in its parentheses, is false in every build but a test's.
fn holds_only_in_tests(predicate: &[Token]) -> bool {
    // Each open operator, with the verdicts on its operands so far.
    let mut open: Vec<(&str, Vec<bool>)> = Vec::new();
    let mut word = None;
    for token in predicate {
        match token.text {
            "(" => open.push((word.take().unwrap_or("all"), Vec::new())),
            "," | ")" => {
                let Some((operator, mut operands)) = open.pop() else {
                    break;
                };
                operands.extend(word.take().map(|word| matches!(word, "test" | "doctest")));
                if token.text == "," {
                    open.push((operator, operands));
                    continue;
                }
                let verdict = match operator {
                    "all" => operands.contains(&true),
                    "any" => operands.contains(&true) && !operands.contains(&false),
                    _ => false,
                };
                match open.last_mut() {
                    Some((_, outer_operands)) => outer_operands.push(verdict),
                    None => return verdict,
                }
            }
            text => word = Some(text),
        }
    }
    false
}
