//! Builds of the tests through our compiler wrapper: with coverage, or from an altered copy.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Metadata;

use super::{
    BuildMessages, Directories, Doctests, Instrumentation, Invocation, RecordedTests, Recorder,
    Selection, TestBinary, Toolchain, Workspace, programs,
};
use crate::confine::Confinement;
use crate::process::{self, Ending, Finished, Job, Limits, Output, Stop};

/// Cargo's JSON messages for a large workspace take tens of megabytes.
const MAX_OUTPUT_BYTES: usize = 256 << 20;
/// The length to which cargo's error output is shortened for an error message.
const MAX_ERROR_BYTES: usize = 2 << 10;
const LIBRARY_PATH_VARIABLE: &str = cfg_select! {
    windows => "PATH",
    target_os = "macos" => "DYLD_FALLBACK_LIBRARY_PATH",
    _ => "LD_LIBRARY_PATH",
};

/// The tests that `cargo test` would run, built through our wrapper.
#[derive(Debug)]
pub struct Build {
    /// In the order in which cargo runs them.
    pub binaries: Vec<TestBinary>,
    pub doctests: Vec<Doctests>,
    /// The instrumented programs and dynamic libraries that tests may start or load.
    pub programs: Vec<PathBuf>,
    pub instrumentation: Instrumentation,
    pub toolchain: Toolchain,
    pub directories: Directories,
}

/// Builds the selected tests with coverage, and prints nothing. `user_build` describes the
/// uninstrumented build of the same selection. With `is_background`, the build yields the
/// processor to the tests that are still running.
pub fn build_instrumented(
    workspace: &Workspace,
    selection: &Selection,
    user_build: &BuildMessages,
    is_background: bool,
    stop: &Stop,
) -> Result<Build> {
    let toolchain = Toolchain::configured(selection)?;
    let target_directory = workspace.our_directory().join("build");
    let directories = Directories::choose(&workspace.metadata, target_directory, &toolchain);
    let instrumentation = Instrumentation::install(workspace, &toolchain, &directories)?;
    instrumentation.update_build_stamps(workspace, user_build)?;
    let mut build = Build::new(instrumentation, toolchain, directories);

    let mut cargo = workspace.create_cargo_command(&["test", "--message-format=json"]);
    let recorder = build.configure_cargo(&mut cargo, selection)?;
    if is_background {
        process::lower_priority(&mut cargo);
    }
    let (mut messages, finished) = run_cargo(cargo, &Confinement::default(), Duration::MAX, stop)?;
    ensure!(
        finished.ending != Ending::Stopped,
        "the instrumented build was interrupted"
    );
    ensure!(
        !finished
            .output
            .text
            .contains("can't find crate for `profiler_builtins`"),
        "this toolchain has no profiler runtime for {}; test on a target that has one, such as the host of a rustup toolchain",
        build.toolchain.target
    );
    if finished.ending != Ending::Exited(0) {
        bail!(
            "the instrumented build failed: {}",
            describe_failure(&messages, &finished)
        );
    }
    let tests = recorder.finish(workspace, &mut messages)?;
    build.add_tests(workspace, tests, &messages, |_| {})?;
    programs::match_unbuilt_to_users(workspace, &build)?;
    Ok(build)
}

impl Build {
    pub(super) fn new(
        instrumentation: Instrumentation,
        toolchain: Toolchain,
        directories: Directories,
    ) -> Self {
        Self {
            binaries: Vec::new(),
            doctests: Vec::new(),
            programs: Vec::new(),
            instrumentation,
            toolchain,
            directories,
        }
    }

    /// Completes a `cargo test` command, so that it builds `selection` through the wrapper and
    /// records the invocations.
    pub(super) fn configure_cargo(
        &self,
        cargo: &mut Command,
        selection: &Selection,
    ) -> Result<Recorder> {
        cargo.args([
            "--color=never",
            "--config=term.quiet=false",
            "--config=term.verbose=false",
            "--config=term.progress.when='never'",
        ]);
        self.instrumentation.apply(cargo)?;
        // sccache drops the workspace wrapper if cargo names the compiler without a directory.
        if let Some(rustc) = self.toolchain.resolve_wrapped_rustc() {
            cargo.arg(format!(
                "--config=build.rustc={}",
                serde_json::to_string(&rustc)?
            ));
        }
        Recorder::new(
            cargo,
            &self.instrumentation.folder,
            &self.toolchain,
            selection,
        )
    }

    /// Adds the recorded `tests`, after applying `adjust` to each invocation.
    pub(super) fn add_tests(
        &mut self,
        workspace: &Workspace,
        tests: RecordedTests,
        messages: &BuildMessages,
        adjust: impl Fn(&mut Invocation),
    ) -> Result<()> {
        self.programs = list_programs(messages, &workspace.metadata);
        (self.binaries, self.doctests) = (tests.binaries, tests.doctests);
        for binary in &mut self.binaries {
            let program = self.directories.beside_our_programs(&binary.executable)?;
            Arc::make_mut(&mut binary.invocation).program = program.into();
        }
        let binaries = self
            .binaries
            .iter_mut()
            .map(|binary| &mut binary.invocation);
        let doctests = self
            .doctests
            .iter_mut()
            .map(|doctests| &mut doctests.rustdoc);
        for invocation in binaries.chain(doctests).map(Arc::make_mut) {
            add_library_directories(invocation, workspace, &self.directories, messages)?;
            if let Some(nested_cargo) = &self.instrumentation.nested_cargo {
                nested_cargo.offer_to(invocation);
            }
            adjust(invocation);
        }
        Ok(())
    }

    /// Where `cargo test` would have put what we have at `ours`.
    pub fn users_counterpart(&self, workspace: &Workspace, ours: &Path) -> Option<PathBuf> {
        let relative = ours.strip_prefix(&self.directories.target).ok()?;
        Some(
            workspace
                .metadata
                .target_directory
                .as_std_path()
                .join(relative),
        )
    }

    /// Starts each test binary where cargo put it, as tests that look around themselves expect.
    /// They must then have another way to find our programs.
    pub fn run_in_place(&mut self) {
        for binary in &mut self.binaries {
            Arc::make_mut(&mut binary.invocation).program = binary.executable.clone().into();
        }
    }
}

/// Cargo searches for shared libraries only under its own `--target-dir`, which here is ours. This
/// appends the directories that it would search under the user's: those that build scripts name,
/// and the profile's directory.
fn add_library_directories(
    invocation: &mut Invocation,
    workspace: &Workspace,
    directories: &Directories,
    messages: &BuildMessages,
) -> Result<()> {
    let value = invocation
        .variable(LIBRARY_PATH_VARIABLE)
        .unwrap_or_default();
    let mut search_path: Vec<_> = std::env::split_paths(value)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    let mut additions = Vec::new();
    for output_directory in workspace.output_directories() {
        let from_scripts = messages.library_directories.iter();
        additions.extend(
            from_scripts
                .filter(|path| path.starts_with(&output_directory))
                .cloned(),
        );
        let relative_paths = search_path
            .iter()
            .filter_map(|path| path.strip_prefix(&directories.target).ok());
        additions.extend(relative_paths.map(|relative| output_directory.join(relative)));
    }
    search_path.extend(additions);
    invocation.set_variable(
        LIBRARY_PATH_VARIABLE,
        Some(&std::env::join_paths(search_path)?),
    );
    Ok(())
}

/// Runs `cargo`, which [`Confinement::command`] made, and reads its messages.
pub(super) fn run_cargo(
    cargo: Command,
    confinement: &Confinement,
    timeout: Duration,
    stop: &Stop,
) -> Result<(BuildMessages, Finished)> {
    let job = Job {
        command: cargo,
        confinement,
        limits: Limits {
            time: timeout,
            output_bytes: MAX_OUTPUT_BYTES,
            memory_bytes: None,
        },
        cutoff: None,
    };
    let finished = process::run(job, stop).context("could not run cargo; is it on PATH?")?;
    let mut messages = BuildMessages::default();
    for line in finished.output.text.lines() {
        messages.read_line(line)?;
    }
    Ok((messages, finished))
}

/// Returns the first compiler error of a failed build, or else cargo's own.
pub(super) fn describe_failure(messages: &BuildMessages, finished: &Finished) -> String {
    let text = match messages.errors.first() {
        Some(error) => error
            .rendered
            .clone()
            .unwrap_or_else(|| error.message.clone()),
        None => {
            // The other lines include invocations, whose environment may hold secrets.
            let lines = finished.output.text.lines();
            let lines: Vec<_> = lines
                .filter(|line| !BuildMessages::is_machine_readable(line))
                .skip_while(|line| !line.starts_with("error"))
                .collect();
            lines.join("\n")
        }
    };
    Output::shortened(text.trim(), MAX_ERROR_BYTES).text
}

fn list_programs(messages: &BuildMessages, metadata: &Metadata) -> Vec<PathBuf> {
    let mut objects = Vec::new();
    for artifact in messages.list_member_artifacts(metadata) {
        if artifact.profile.test {
            continue;
        }
        objects.extend(artifact.executable.iter().map(PathBuf::from));
        if !artifact.target.is_proc_macro() {
            let libraries = artifact
                .filenames
                .iter()
                .filter(|file| matches!(file.extension(), Some("so" | "dylib" | "dll")));
            objects.extend(libraries.map(PathBuf::from));
        }
    }
    // Cargo reports artifacts as they finish, and the same build must give the same run.
    objects.sort();
    objects
}
