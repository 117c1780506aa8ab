//! A build of the tests from a changed copy of the workspace, without coverage.
//!
//! Cargo still works on the user's own manifests, so it finds the same dependencies already built.
//! Only the compiler wrapper knows of the copy.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use cargo_metadata::diagnostic::Diagnostic;

use super::build::{describe_failure, run_cargo};
use super::workspace::cargo_program;
use super::{Build, Directories, Instrumentation, Relocation, Selection, Toolchain, Workspace};
use crate::confine::Confinement;
use crate::process::{Ending, Stop};

pub struct Alteration<'a> {
    /// For the wrapper and the build's outputs.
    pub directory: &'a Path,
    pub relocation: &'a Relocation,
    /// Whether build scripts and proc macros get unchanged builds of their own, which takes
    /// building every dependency again. Without it, one that links a member is [`WouldRunAltered`].
    pub spares_host: bool,
    /// A crate of one file, which every workspace crate can then name.
    pub support_name: &'a str,
    pub support_source: &'a str,
    /// Applies to cargo, and so to build scripts and proc macros.
    pub confinement: &'a Confinement,
    /// Additions to cargo's environment.
    pub variables: &'a [(&'static str, OsString)],
}

/// What the wrapper says, in place of compiling a build script or proc macro that links altered code.
pub(super) const REFUSAL_TO_LINK: &str = "faultloc: altered code would run during the build";

/// Prints nothing. Fails with [`Rejected`] if the compiler does.
pub fn build_altered(
    workspace: &Workspace,
    selection: &Selection,
    alteration: &Alteration<'_>,
    time: Duration,
    stop: &Stop,
) -> Result<Build> {
    let toolchain = Toolchain::configured(selection)?;
    let target_directory = alteration.directory.join("build");
    let directories = Directories::choose(&workspace.metadata, target_directory, &toolchain);
    let instrumentation =
        Instrumentation::install_altering(workspace, alteration, &toolchain, &directories)?;
    let mut build = Build::new(instrumentation, toolchain, directories);

    let mut cargo = alteration.confinement.command(&cargo_program())?;
    cargo.args(["test", "--message-format=json-diagnostic-short"]);
    workspace.add_manifest_path(&mut cargo);
    cargo.envs(alteration.variables.iter().cloned());
    if alteration.spares_host && selection.triple().is_none() {
        cargo.args(["--target", &build.toolchain.target]);
    }
    let recorder = build.configure_cargo(&mut cargo, selection)?;
    let (mut messages, finished) = run_cargo(cargo, alteration.confinement, time, stop)?;
    ensure!(
        !finished.output.text.contains(REFUSAL_TO_LINK),
        WouldRunAltered
    );
    ensure!(messages.errors.is_empty(), Rejected(messages.errors));
    ensure!(
        finished.ending == Ending::Exited(0),
        "cargo failed: {}",
        describe_failure(&messages, &finished)
    );

    let tests = recorder.finish(workspace, &mut messages)?;
    build.add_tests(workspace, tests, &messages, |invocation| {
        alteration.relocation.apply(invocation);
    })?;
    for doctests in &mut build.doctests {
        doctests.run_directory = alteration.relocation.moved(&doctests.run_directory);
    }
    Ok(build)
}

/// Cargo would have run altered code itself, in the user's own tree.
#[derive(Debug)]
pub struct WouldRunAltered;

impl fmt::Display for WouldRunAltered {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(REFUSAL_TO_LINK)
    }
}

impl std::error::Error for WouldRunAltered {}

/// The compiler's errors.
#[derive(Debug)]
pub struct Rejected(pub Vec<Diagnostic>);

impl fmt::Display for Rejected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self
            .0
            .first()
            .map(|error| error.rendered.as_ref().unwrap_or(&error.message));
        formatter.write_str(first.map_or("", |text| text.trim()))
    }
}

impl std::error::Error for Rejected {}
