//! Has cargo build the tests and say how it would start each one, without starting any.
//!
//! Our shims replace the runner and rustdoc, and print the invocations that they receive.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::messages::identify_suite;
use super::{
    BuildMessages, Doctests, HarnessArguments, Invocation, Replaced, Selection, Shim, Style,
    Toolchain, Workspace,
};
use crate::spectrum::Suite;

/// A `cargo test` command that has been set up to record invocations.
pub struct Recorder {
    replaced: Replaced,
    toolchain: Toolchain,
}

/// The tests of a build, in the order in which cargo runs them.
#[derive(Debug, Default)]
pub struct RecordedTests {
    pub binaries: Vec<TestBinary>,
    pub doctests: Vec<Doctests>,
}

#[derive(Debug)]
pub struct TestBinary {
    pub suite: Suite,
    /// Where cargo put it. The invocation may start it under another name.
    pub executable: PathBuf,
    pub invocation: Arc<Invocation>,
}

impl TestBinary {
    pub fn harness(&self) -> HarnessArguments {
        HarnessArguments::of(&self.invocation.arguments, &self.invocation)
    }
}

impl Recorder {
    /// Returns the command that records the user's own, uninstrumented build.
    pub fn for_user_build(
        workspace: &Workspace,
        selection: &Selection,
        style: Style,
    ) -> Result<(Self, Command)> {
        let toolchain = Toolchain::configured(selection)?;
        let mut cargo = workspace.create_cargo_command(&["test"]);
        workspace.add_target_directory(&mut cargo);
        style.apply(&mut cargo);
        cargo.args(selection.list_output_flags());
        let shim_directory = workspace.our_directory().join("shims");
        let recorder = Self::new(&mut cargo, &shim_directory, &toolchain, selection)?;
        Ok((recorder, cargo))
    }

    /// Installs the shims in `shim_directory`, and completes `cargo` with the arguments of `selection`.
    pub(super) fn new(
        cargo: &mut Command,
        shim_directory: &Path,
        toolchain: &Toolchain,
        selection: &Selection,
    ) -> Result<Self> {
        let replaced = Replaced::stand_in(cargo, shim_directory, toolchain)?;
        cargo.args(selection.without_tool_overrides().arguments());
        Ok(Self {
            replaced,
            toolchain: toolchain.clone(),
        })
    }

    /// Takes the invocations out of `messages`, and removes every trace of the shims from them.
    pub fn finish(
        &self,
        workspace: &Workspace,
        messages: &mut BuildMessages,
    ) -> Result<RecordedTests> {
        let mut tests = RecordedTests::default();
        for mut invocation in std::mem::take(&mut messages.invocations) {
            self.replaced.restore(&mut invocation)?;
            invocation.runner.clone_from(&self.toolchain.runner);
            if Shim::started_as(&invocation.program) == Some(Shim::Rustdoc) {
                invocation.program = self.toolchain.rustdoc.clone().into();
                tests.doctests.push(Doctests::new(invocation)?);
                continue;
            }
            let executable = invocation.directory.join(&invocation.program);
            let artifact = messages
                .artifacts
                .iter()
                .find(|artifact| {
                    artifact
                        .executable
                        .as_ref()
                        .is_some_and(|path| *path == executable)
                })
                .with_context(|| {
                    format!("cargo did not say which target {} is", executable.display())
                })?;
            // Cargo builds the tests of a proc macro for the host, even with `--target`.
            if artifact.target.is_proc_macro() {
                invocation.runner.clone_from(&self.toolchain.host_runner);
            }
            tests.binaries.push(TestBinary {
                suite: identify_suite(&executable, artifact, &workspace.metadata)?,
                executable,
                invocation: Arc::new(invocation),
            });
        }
        Ok(tests)
    }
}
