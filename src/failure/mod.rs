//! Reads what a test printed, and decides why it failed.
//!
//! Reports, features and probing all ask [`Diagnosis`], so they agree on which panic is the cause.
//! Nothing here does I/O.

mod comparison;
mod diagnosis;
mod harness_output;
mod hook_reports;
mod panic_reports;
mod refusals;
mod signature;

pub use comparison::{Comparison, without_gutter};
pub use diagnosis::Diagnosis;
pub use harness_output::{
    Announced, Summary, announcement, failures_in, last_failures_in, listed_tests, reported_name,
    split_doctest_mode, without_harness_lines,
};
pub use panic_reports::{parse_panics, without_backtraces, without_reports};
pub use refusals::refusals_in;
pub use signature::{FailureSignature, Similarity};
