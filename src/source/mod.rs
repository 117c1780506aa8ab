//! The workspace's source files: their real paths, their text and what it means.
//!
//! Only [`Sources`] and `tree` touch the disk.

mod lines;
mod paths;
pub mod syntax;
mod tree;
mod workspace;

pub use lines::Lines;
pub use tree::{FileState, MOST_DATA_BYTES, Snapshot, unignored};
pub use workspace::{File, Sources};
