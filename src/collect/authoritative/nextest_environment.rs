//! Carries the variables that nextest's setup scripts give each test over to its coverage runs.
//!
//! Only a test's own process sees them. So if the project has setup scripts, our shim replaces the
//! runner, records the variables that differ from ours, and becomes the test. They may be secrets,
//! so the directory is private, is in memory where possible, and is removed when nextest ends.

use std::ffi::{OsStr, OsString};
use std::hash::BuildHasher;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::cargo::{Invocation, Replaced, Selection, Toolchain, Workspace, command_through};
use crate::process;
use crate::runner::Scratch;

/// Names the directory in which the shim writes one file for each test.
const DIRECTORY_VARIABLE: &str = "FAULTLOC_NEXTEST_DIRECTORY";
/// Holds a hash of each of our own variables.
const BASELINE_FILE: &str = "baseline";
/// Cargo and nextest set variables with these prefixes to paths in the uninstrumented build.
const BUILD_VARIABLE_PREFIXES: [&str; 6] = [
    "CARGO",
    "NEXTEST_BIN_EXE",
    "NEXTEST_LD_",
    "LD_",
    "DYLD_",
    "OUT_DIR",
];

type Variables = Vec<(OsString, OsString)>;

/// The recorded variables, by package and test name.
#[derive(Default)]
pub(in crate::collect) struct SetupVariables(FxHashMap<(String, String), Variables>);

impl SetupVariables {
    /// Gives `invocation`, which is cargo's, the variables that nextest gave the test `name`.
    pub fn apply(&self, package: &str, name: &str, invocation: &mut Invocation) {
        invocation.set_variable("NEXTEST", Some("1".as_ref()));
        invocation.set_variable("NEXTEST_EXECUTION_MODE", Some("process-per-test".as_ref()));
        for (variable, path) in invocation.environment.clone() {
            if let Some(program) = variable
                .to_str()
                .and_then(|name| name.strip_prefix("CARGO_BIN_EXE_"))
            {
                for program in [program.to_owned(), program.replace('-', "_")] {
                    invocation.set_variable(format!("NEXTEST_BIN_EXE_{program}"), Some(&path));
                }
            }
        }
        let recorded = self.0.get(&(package.to_owned(), name.to_owned()));
        for (variable, value) in recorded.into_iter().flatten() {
            invocation.set_variable(variable, Some(value));
        }
    }
}

pub(super) struct SetupRecorder {
    directory: Scratch,
}

impl SetupRecorder {
    /// Returns `None` if the project has no setup scripts.
    pub fn new(workspace: &Workspace) -> Result<Option<Self>> {
        let config = std::fs::read_to_string(workspace.root().join(".config/nextest.toml"));
        if !config.is_ok_and(|text| text.contains("setup-scripts")) {
            return Ok(None);
        }
        let parent = process::roomy_memory_directory().unwrap_or_else(std::env::temp_dir);
        let directory = Scratch::within(&parent)?;
        let baseline: Vec<_> = std::env::vars_os()
            .map(|pair| FxBuildHasher.hash_one(&pair))
            .collect();
        fs_err::write(
            directory.path().join(BASELINE_FILE),
            postcard::to_vec(&baseline)?,
        )?;
        Ok(Some(Self { directory }))
    }

    pub fn apply(
        &self,
        nextest: &mut Command,
        workspace: &Workspace,
        selection: &Selection,
    ) -> Result<()> {
        nextest.env(DIRECTORY_VARIABLE, self.directory.path());
        let shim_directory = workspace.our_directory().join("shims");
        Replaced::stand_in(nextest, &shim_directory, &Toolchain::configured(selection)?)?;
        Ok(())
    }

    pub fn finish(self) -> SetupVariables {
        let entries = std::fs::read_dir(self.directory.path())
            .into_iter()
            .flatten()
            .flatten();
        let records = entries
            .filter(|entry| entry.file_name() != BASELINE_FILE)
            .filter_map(|entry| postcard::from_bytes(&std::fs::read(entry.path()).ok()?).ok());
        SetupVariables(records.collect())
    }
}

/// The runner shim's `main` under nextest, which returns the command to become. Returns `None` if
/// nextest did not start this process.
pub fn record_setup_variables(binary: &OsStr, arguments: &[OsString]) -> Option<Result<Command>> {
    let directory = std::env::var_os(DIRECTORY_VARIABLE)?;
    Some(record_and_create_command(
        directory.as_ref(),
        binary,
        arguments,
    ))
}

fn record_and_create_command(
    directory: &Path,
    binary: &OsStr,
    arguments: &[OsString],
) -> Result<Command> {
    let replaced = Replaced::inherited()?;
    let mut invocation = Invocation::here(binary, arguments.to_vec())?;
    replaced.restore(&mut invocation)?;
    // nextest also lists tests through the runner, and a setup script's `cargo run` finds it too.
    if let Some(name) = arguments
        .iter()
        .skip_while(|word| *word != "--exact")
        .nth(1)
    {
        let baseline: Vec<u64> =
            postcard::from_bytes(&fs_err::read(directory.join(BASELINE_FILE))?)?;
        let mut variables = invocation.environment.clone();
        variables.retain(|pair| {
            let name = pair.0.to_string_lossy();
            !baseline.contains(&FxBuildHasher.hash_one(pair))
                && !BUILD_VARIABLE_PREFIXES
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
        });
        let package = std::env::var("CARGO_PKG_NAME").unwrap_or_default();
        let key = (package, name.to_string_lossy().into_owned());
        let path = directory.join(format!("{:016x}", FxBuildHasher.hash_one(&key)));
        fs_err::write(path, postcard::to_vec(&(key, variables))?)?;
    }
    let mut command = command_through(replaced.runner(), binary);
    invocation.surround(command.args(arguments));
    Ok(command)
}
