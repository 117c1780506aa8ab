//! The evidence for each block, and the reasons that are given for it.

mod features;
mod flag_changes;
mod git_attributes;
mod git_availability;
mod history;
mod no_prelude;
