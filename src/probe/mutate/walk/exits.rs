//! Ways to leave a function or a loop early, which stand in for a check that it lacks.

use syn::visit::Visit;
use syn::{FnArg, GenericArgument, Pat, PathArguments, ReturnType, Signature, Stmt, Type};

use super::MutantFinder;
use crate::probe::mutant::Form;
use crate::spectrum::ChangeKind;

const NUMBERS: [&str; 12] = [
    "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize",
];

impl MutantFinder<'_> {
    pub(super) fn leave_before(&mut self, statement: &Stmt) {
        if matches!(statement, Stmt::Item(_)) {
            return;
        }
        let start = self.range(statement).start;
        let before = &self.text[..start];
        let indentation = &before[before.trim_end_matches([' ', '\t']).len()..];
        // As a lead, it should have a line of its own if the statement has.
        let gap = match before[..start - indentation.len()].ends_with('\n') {
            true => format!("\n{indentation}"),
            false => " ".to_owned(),
        };
        for exit in self.exits.clone() {
            self.replace(
                ChangeKind::Leave,
                start..start,
                Form::Statement,
                exit + &gap,
            );
        }
    }

    pub(super) fn with_exits(&mut self, exits: Vec<String>, read: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.exits, exits);
        read(self);
        self.exits = outer;
    }

    pub(super) fn loop_body(&mut self, body: &syn::Block) {
        let mut exits = self.exits.clone();
        exits.retain(|exit| exit.starts_with("return"));
        exits.extend(["continue;", "break;"].map(String::from));
        self.with_exits(exits, |walk| walk.visit_block(body));
    }
}

/// `return` statements that suit the signature, as far as its syntax tells.
pub(super) fn returns(signature: &Signature) -> Vec<String> {
    let ReturnType::Type(_, result) = &signature.output else {
        return vec!["return;".to_owned()];
    };
    let values = plain_values(result, signature).into_iter();
    values.map(|value| format!("return {value};")).collect()
}

/// What such a check would likely return: nothing, or an argument as it came.
fn plain_values(result: &Type, signature: &Signature) -> Vec<String> {
    let path = match result {
        Type::Tuple(tuple) if tuple.elems.is_empty() => return vec!["()".to_owned()],
        Type::Reference(borrowed) => match &*borrowed.elem {
            Type::Path(path) if path.path.is_ident("str") => return vec!["\"\"".to_owned()],
            Type::Slice(_) if borrowed.mutability.is_none() => return vec!["&[]".to_owned()],
            _ => return Vec::new(),
        },
        Type::Path(path) => &path.path,
        _ => return Vec::new(),
    };
    let Some(last) = path.segments.last() else {
        return Vec::new();
    };
    let name = last.ident.to_string();
    match &*name {
        "bool" => vec!["false".to_owned(), "true".to_owned()],
        "Option" => vec!["None".to_owned()],
        "String" | "Vec" => vec![format!("{name}::new()")],
        "Result" => {
            let inner = match first_type(&last.arguments) {
                Some(inner) => plain_values(inner, signature),
                None => vec!["()".to_owned()],
            };
            inner.iter().map(|value| format!("Ok({value})")).collect()
        }
        _ if NUMBERS.contains(&&*name) => vec!["0".to_owned()],
        _ => Vec::from_iter(argument_of_type(&name, signature)),
    }
}

fn first_type(arguments: &PathArguments) -> Option<&Type> {
    let PathArguments::AngleBracketed(list) = arguments else {
        return None;
    };
    list.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(own) => Some(own),
        _ => None,
    })
}

fn argument_of_type(name: &str, signature: &Signature) -> Option<String> {
    signature.inputs.iter().find_map(|argument| match argument {
        FnArg::Receiver(receiver) => {
            let is_owned = matches!(receiver.kind, syn::ReceiverKind::Value);
            (is_owned && name == "Self").then(|| "self".to_owned())
        }
        FnArg::Typed(typed) => match (&*typed.pat, &*typed.ty) {
            (Pat::Ident(variable), Type::Path(own)) if own.path.segments.last()?.ident == name => {
                Some(variable.ident.to_string())
            }
            _ => None,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_returned_suits_the_signature() {
        let cases: [(&str, &[&str]); 8] = [
            ("fn f()", &["return;"]),
            ("fn f() -> bool", &["return false;", "return true;"]),
            ("fn f() -> fmt::Result", &["return Ok(());"]),
            ("fn f() -> Result<Option<u8>, E>", &["return Ok(None);"]),
            ("fn f(self) -> Self", &["return self;"]),
            ("fn f(&self) -> Self", &[]),
            ("fn f(n: u8, day: Day) -> Day", &["return day;"]),
            ("fn f() -> impl Fn()", &[]),
        ];
        for (signature, expected) in cases {
            assert_eq!(returns(&syn::parse_str(signature).unwrap()), expected);
        }
    }
}
