//! Everything that we ask of cargo: metadata, the user's `cargo test`, and builds through our wrapper.
//!
//! We never imitate how cargo starts a test, since that changes between releases. Either cargo starts
//! it, or our shims record the invocation that cargo would have used, and we replay that.

mod altered;
mod build;
mod config;
mod dep_info;
mod directories;
mod doctests;
mod files;
mod harness;
mod instrument;
mod invocation;
mod lock_file;
mod messages;
mod nested;
mod programs;
// Only the user's compiler builds it. Naming it here lets rustfmt find it.
#[cfg(any())]
mod recorder;
mod recording;
mod relocation;
mod selection;
mod shim;
mod stand_in;
mod user_command;
mod workspace;
mod wrapper;

pub use altered::{Alteration, Rejected, WouldRunAltered, build_altered};
pub use build::{Build, build_instrumented};
pub use config::Toolchain;
pub use dep_info::list_compiled_sources;
pub use directories::Directories;
pub use doctests::Doctests;
pub use files::{link_program, map_program};
pub use harness::{HarnessArguments, NameFilter};
pub use instrument::{Instrumentation, NO_PROFILE};
pub use invocation::{Invocation, command_through};
pub use lock_file::{has_local_outsiders, is_used_from_outside, locked_packages};
pub use messages::{BuildMessages, identify_suite, uses_libtest};
pub use nested::{BUILD_DENIAL_VARIABLE, Nested, NestedCargo, stand_in_for_cargo};
pub use programs::{prepare_substitute, program_places};
pub use recording::{RecordedTests, Recorder, TestBinary};
pub use relocation::Relocation;
pub use selection::{Selection, for_nextest};
pub use shim::Shim;
pub use stand_in::{Replaced, stand_in_for_runner, stand_in_for_rustdoc};
pub use user_command::{Style, create_passthrough_command, create_test_command};
pub use workspace::{CACHE_TAG_FILE, Workspace, cargo_program, find_cargo_home};
pub use wrapper::wrap_rustc;
