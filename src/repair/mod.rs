//! True counts for functions that a panic, an abort or a kill cut short.
//!
//! rustc gives only some blocks a counter, and derives the rest on the assumption that every call
//! returns. The error that this leaves depends only on where a frame was cut, not on how it got
//! there, since the loops and branches that it completed are counted correctly. So:
//!
//! 1. [`walk`] makes a flow graph of the function, and [`flow`] places its regions on it.
//! 2. [`balance`] finds the counters of code that has no region, such as a `for` header.
//! 3. [`replay`] follows any one path to the cut. A region's correction is whether the path enters
//!    it, less what its sum makes of the counters on the path.
//! 4. [`flow`] adds up the corrections of all frames. Where they contradict the counters, or there
//!    is no stack, every block that a cut could have hidden is in doubt.
//!
//! `docs/coverage.md` has the limits. Nothing here does I/O.

mod balance;
mod cuts;
mod flow;
mod graph;
mod parse;
mod replay;
mod walk;

pub use cuts::{Callee, Cut, Interruptions, RecordedStack};
pub use flow::Flow;
