//! From instrumented binaries and raw profiles to the blocks that ran.
//!
//! Each binary's mapping is read once, and divided into blocks. For each test, only the counters
//! are read. `docs/coverage.md` describes the formats and what a block is.

mod bytes;
mod catalog;
mod counts;
mod decoder;
mod events;
mod exported;
mod frames;
mod ignored_files;
mod index;
mod llvm_tools;
mod mapping;
mod profile;
mod program;
mod regions;
mod spans;
mod symbols;
mod timeline;
mod uncounted;

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use decoder::{Backend, Coverage, Decoded, Decoder, Execution};
pub use events::{EVENTS_EXTENSION, Events, PROFILE_EXTENSION};
pub use ignored_files::remove_unexecuted_ignored_files;
pub use llvm_tools::{ExportedFunction, LlvmTools};
pub use mapping::{Mapping, NameList};
#[allow(unused_imports, reason = "only the tracer uses it, on one system")]
pub use profile::locate_counters;
pub use profile::read_profile;
pub use regions::{read_regions, split_file};
pub use timeline::CounterChanges;
pub use uncounted::credit_uncounted;

/// What joins a function instance's mapping to its counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionKey {
    pub name_hash: u64,
    /// Zero for a function that nothing in its crate uses, which has no counters.
    pub body_hash: u64,
}

/// An instance of one of the workspace's functions or closures, as a program's symbols name it.
#[derive(Debug, Serialize, Deserialize)]
pub struct FunctionSymbol {
    pub name: String,
    pub name_hash: u64,
    /// Its lines, if it is test code.
    pub test_lines: Option<RangeInclusive<u32>>,
}

/// Coverage data in a version or variant that only LLVM's own tools can read.
#[derive(Debug, PartialEq, Eq)]
pub struct UnknownFormat(String);

impl fmt::Display for UnknownFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} is not supported natively", self.0)
    }
}

impl std::error::Error for UnknownFormat {}
