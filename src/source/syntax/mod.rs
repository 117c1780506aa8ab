//! What Rust source means: its items, constructs, calls, variables and guards.
//!
//! The answers come from rust-analyzer's parser. Unlike syn it recovers from errors, so all of this
//! works on any text: a fragment, the inside of a macro, or a file that doesn't compile.

mod attributes;
mod brackets;
mod code;
mod commas;
mod declarations;
mod meaning;
mod outline;
mod signatures;
mod tokens;
mod tree;

pub use brackets::{innermost_brace, rest_of_expression, rest_of_group, without_macro_syntax};
pub use code::{Code, Lexeme};
pub use commas::optional_commas;
pub use declarations::{NamedDeclaration, arms, declarations};
pub use meaning::{Construct, Usage};
pub use outline::{Item, ModulePath, Outline};
pub use signatures::signatures;
pub use tokens::{TokenKind, tokens};
