//! Each module has one fault, of a different kind.

pub mod grid;
pub mod invoice;
pub mod lexer;
pub mod queue;
pub mod settings;
pub mod units;
