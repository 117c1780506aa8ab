//! Standing in for the runner and for rustdoc.
//!
//! Cargo's variables reach build scripts and proc macros too. If one of those starts a cargo or a
//! rustdoc of its own, it must get the real thing.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::files::expand_argument_files;
use super::{Invocation, NO_PROFILE, Shim, Toolchain, command_through, invocation};

/// Set for the compiler, and so for proc macros.
pub(super) const COMPILING_VARIABLE: &str = "FAULTLOC_COMPILING";
/// Holds [`Replaced`]. It is not a file, since a runner's arguments can be secret.
const REPLACED_VARIABLE: &str = "FAULTLOC_REPLACED";
/// Cargo gives all of these to build scripts, and to nothing else.
const BUILD_SCRIPT_VARIABLES: [&str; 3] = ["NUM_JOBS", "OPT_LEVEL", "CARGO_CFG_TARGET_ENDIAN"];

/// Whether a build script or a proc macro started the cargo that started this process.
pub(super) fn is_within_build() -> bool {
    let is_set = |name: &str| std::env::var_os(name).is_some();
    is_set(COMPILING_VARIABLE) || BUILD_SCRIPT_VARIABLES.into_iter().all(is_set)
}

/// What the user had, in the places where we stand in.
#[derive(Debug, Serialize, Deserialize)]
pub struct Replaced {
    runner: Vec<OsString>,
    rustdoc: PathBuf,
    variables: Vec<(OsString, Option<OsString>)>,
    /// A folder that we added to `PATH`.
    searched: Option<PathBuf>,
}

impl Replaced {
    /// Makes `cargo` start our shims, which it installs in `folder`.
    pub fn stand_in(cargo: &mut Command, folder: &Path, toolchain: &Toolchain) -> Result<Self> {
        let runner = Shim::Runner.install(folder)?;
        // This variable overrides every form of the user's own setting, but is split at spaces.
        let is_by_name = runner.to_string_lossy().contains(char::is_whitespace);
        let runner = runner
            .file_name()
            .filter(|_| is_by_name)
            .unwrap_or(runner.as_ref());
        for triple in [&toolchain.target, &toolchain.host] {
            let triple = triple.to_uppercase().replace(['-', '.'], "_");
            cargo.env(format!("CARGO_TARGET_{triple}_RUNNER"), runner);
        }
        cargo
            .env("RUSTDOC", Shim::Rustdoc.install(folder)?)
            // Build scripts and proc macros may link instrumented libraries.
            .env("LLVM_PROFILE_FILE", NO_PROFILE)
            .env_remove(COMPILING_VARIABLE)
            .env_remove(REPLACED_VARIABLE);
        let names = cargo.get_envs().map(|(name, _)| name.to_owned());
        let replaced = Self {
            runner: toolchain.runner.clone(),
            rustdoc: toolchain.rustdoc.clone(),
            variables: names
                .map(|name| (name.clone(), std::env::var_os(name)))
                .collect(),
            searched: is_by_name.then(|| folder.to_owned()),
        };
        if is_by_name {
            let path = std::env::var_os("PATH").unwrap_or_default();
            let folders = std::env::split_paths(&path).chain([folder.to_owned()]);
            cargo.env("PATH", std::env::join_paths(folders)?);
        }
        cargo.env(REPLACED_VARIABLE, serde_json::to_string(&replaced)?);
        Ok(replaced)
    }

    /// For a shim.
    pub fn inherited() -> Result<Self> {
        let text =
            std::env::var(REPLACED_VARIABLE).context("`cargo faultloc` did not start this")?;
        Ok(serde_json::from_str(&text)?)
    }

    /// Gives `invocation` the environment that it would have had without us.
    pub fn restore(&self, invocation: &mut Invocation) -> Result<()> {
        for (name, value) in &self.variables {
            invocation.set_variable(name, value.as_deref());
        }
        if let (Some(added), Some(path)) = (&self.searched, invocation.variable("PATH")) {
            let folders = std::env::split_paths(path).filter(|folder| folder != added);
            invocation.set_variable("PATH", Some(&std::env::join_paths(folders)?));
        }
        Ok(())
    }

    pub fn runner(&self) -> &[OsString] {
        &self.runner
    }
}

/// The runner's `main`, which returns the command to become, if any.
pub fn stand_in_for_runner(binary: &OsStr, arguments: &[OsString]) -> Result<Option<Command>> {
    if !is_within_build() {
        return invocation::record(binary, arguments.to_vec()).map(|()| None);
    }
    let mut command = command_through(&Replaced::inherited()?.runner, binary);
    command.args(arguments);
    Ok(Some(command))
}

/// As [`stand_in_for_runner`].
pub fn stand_in_for_rustdoc(shim: &OsStr, arguments: &[OsString]) -> Result<Option<Command>> {
    // Cargo deletes a file of arguments as soon as we have ended.
    let expanded = expand_argument_files(arguments)?;
    if !is_within_build() && expanded.iter().any(|word| word == "--test") {
        return invocation::record(shim, expanded).map(|()| None);
    }
    let mut command = Command::new(Replaced::inherited()?.rustdoc);
    command.args(arguments);
    Ok(Some(command))
}
