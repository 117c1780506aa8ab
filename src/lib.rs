//! Fault localisation for Rust workspaces: the library behind `cargo faultloc`.
//!
//! Each module may import only from those listed before it. `docs/architecture.md` states their
//! jobs and invariants. The library has no stable API: the command and its formats are the product.

mod text;

mod spectrum;

mod failure;

mod score;

mod learn;

mod confine;

mod process;

mod cargo;

mod source;

mod git;

mod memory;

mod repair;

mod coverage;

mod trace;

mod runner;

mod collect;

mod store;

mod features;

mod analysis;

mod probe;

mod train;

mod report;

mod cli;

pub use cli::main;

/// What the integration tests and the fuzzers reach into.
#[doc(hidden)]
pub mod internals {
    pub use crate::analysis::built_in_model;
    pub use crate::confine::can_restrict_writes;
    pub use crate::coverage::{
        Backend, Decoder, Execution, FunctionKey, LlvmTools, Mapping, UnknownFormat, read_profile,
        read_regions, split_file,
    };
    pub use crate::failure::parse_panics;
    pub use crate::features::{names as feature_names, reasons, table as feature_table};
    pub use crate::git::{
        History, HistoryRequest, Hunk, PastEdit, fixed_lines, read as read_history,
    };
    pub use crate::learn::Table;
    pub use crate::repair::Interruptions;
    pub use crate::source::Lines;
    pub use crate::source::syntax::{Code, Outline};
    pub use crate::spectrum::{
        Block, BlockId, Event, Hits, Location, Outcome, Panic, Position, Program, Run, SourceFile,
        Span,
    };
    pub use crate::store::load as load_run;
}
