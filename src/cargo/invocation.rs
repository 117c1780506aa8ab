//! How cargo would have started a program.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

/// Starts a line of cargo's standard output that holds an [`Invocation`].
pub(super) const MARKER: &str = "faultloc-invocation:";

/// A command line with its whole environment, which can hold secrets and so never goes to disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub directory: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    /// The user's runner with its arguments. For rustdoc, it is the runner of each doctest.
    pub runner: Vec<OsString>,
}

/// Reports `program` and `arguments`, in this process's environment, to the `cargo faultloc` that
/// is reading cargo's output.
pub(super) fn record(program: &OsStr, arguments: Vec<OsString>) -> Result<()> {
    let encoded = BASE64_STANDARD.encode(postcard::to_vec(&Invocation::here(program, arguments)?)?);
    Ok(writeln!(std::io::stdout(), "{MARKER}{encoded}")?)
}

impl Invocation {
    /// In this process's directory and environment.
    pub fn here(program: &OsStr, arguments: Vec<OsString>) -> Result<Self> {
        Ok(Self {
            program: program.to_owned(),
            arguments,
            directory: std::env::current_dir()?,
            environment: std::env::vars_os().collect(),
            runner: Vec::new(),
        })
    }

    /// Reads a line that [`record`] wrote.
    pub(super) fn parse(line: &str) -> Option<Result<Self>> {
        let decode = |encoded| Ok(postcard::from_bytes(&BASE64_STANDARD.decode(encoded)?)?);
        line.strip_prefix(MARKER).map(decode)
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let found = self
            .environment
            .iter()
            .find(|(key, _)| is_same_name(key, name.as_ref()));
        found.map(|(_, value)| value.as_os_str())
    }

    /// Removes the variable if `value` is None.
    pub fn set_variable(&mut self, name: impl AsRef<OsStr>, value: Option<&OsStr>) {
        let name = name.as_ref();
        self.environment.retain(|(key, _)| !is_same_name(key, name));
        self.environment
            .extend(value.map(|value| (name.into(), value.into())));
    }

    /// Gives `command` this invocation's directory and environment.
    pub fn surround(&self, command: &mut Command) {
        command.current_dir(&self.directory).env_clear();
        command.envs(self.environment.iter().map(|(key, value)| (key, value)));
    }
}

fn is_same_name(a: &OsStr, b: &OsStr) -> bool {
    a == b || cfg!(windows) && a.eq_ignore_ascii_case(b)
}

/// A command for `program`, started through `runner` if that is not empty.
pub fn command_through(runner: &[OsString], program: &OsStr) -> Command {
    let mut words = runner.iter().map(OsString::as_os_str).chain([program]);
    let mut command = Command::new(words.next().unwrap_or(program));
    command.args(words);
    command
}
