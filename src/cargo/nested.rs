//! The `cargo` that tests find, so that the programs which they build with it have coverage too.
//!
//! It changes only `cargo run` and `cargo build` on the workspace under test. For anything else it
//! becomes the real cargo.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::instrument::WrapperSettings;
use super::{Invocation, Shim, Workspace, programs};

/// Within the wrapper's folder. The shim in the first folder forwards to the next cargo on `PATH`,
/// which may be rustup's. The one in the second forwards to the cargo that built the tests.
const SEARCHED_FOLDER: &str = "faultloc-searched";
const NAMED_FOLDER: &str = "faultloc-named";
/// Left in the wrapper's folder when a test has had the workspace built without coverage.
const UNMEASURED_FILE: &str = "unmeasured";

/// Set for a sandboxed test. It names a file that the shims create when the test needs to build the
/// workspace, whose outputs would be lost with the sandbox.
pub const BUILD_DENIAL_VARIABLE: &str = "FAULTLOC_BUILD_DENIAL";

/// Fails if this process is in a sandbox, after recording that it needed to build.
pub(super) fn deny_sandboxed_build() -> Result<()> {
    if let Some(path) = std::env::var_os(BUILD_DENIAL_VARIABLE) {
        fs_err::write(path, "")?;
        bail!("a sandboxed coverage run cannot build the workspace");
    }
    Ok(())
}

/// The shims for one build.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct NestedCargo {
    wrapper_folder: PathBuf,
}

impl NestedCargo {
    pub(super) fn install(wrapper_folder: &Path) -> Result<Self> {
        for folder in [SEARCHED_FOLDER, NAMED_FOLDER] {
            Shim::Cargo.install(&wrapper_folder.join(folder))?;
        }
        super::files::remove_if_present(&wrapper_folder.join(UNMEASURED_FILE))?;
        Ok(Self {
            wrapper_folder: wrapper_folder.to_owned(),
        })
    }

    /// The value for `CARGO`.
    pub(super) fn named_shim(wrapper_folder: &Path) -> PathBuf {
        Shim::Cargo.path(&wrapper_folder.join(NAMED_FOLDER))
    }

    pub fn offer_to(&self, invocation: &mut Invocation) {
        let shim = Self::named_shim(&self.wrapper_folder);
        invocation.set_variable("CARGO", Some(shim.as_ref()));
        let others = std::env::split_paths(invocation.variable("PATH").unwrap_or_default());
        let folders = [self.wrapper_folder.join(SEARCHED_FOLDER)]
            .into_iter()
            .chain(others);
        // A folder whose name has the separator in it can't be searched.
        if let Ok(path) = std::env::join_paths(folders) {
            invocation.set_variable("PATH", Some(&path));
        }
    }

    pub fn has_built_without_coverage(&self) -> bool {
        self.wrapper_folder.join(UNMEASURED_FILE).exists()
    }
}

/// What the shim does once it has decided.
pub enum Nested {
    Become(Command),
    Exit(i32),
}

/// The shim's `main`.
pub fn stand_in_for_cargo(started_as: &Path, arguments: &[OsString]) -> Result<Nested> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let (mut ours, others): (Vec<_>, Vec<_>) =
        std::env::split_paths(&path).partition(|folder| folder.ends_with(SEARCHED_FOLDER));
    let is_named = started_as.with_file_name("").ends_with(NAMED_FOLDER);
    let folder = match started_as.is_absolute() {
        true => started_as.parent().map(Path::to_owned),
        false => ours.drain(..).next(),
    };
    // The folder stands beside the settings.
    let settings = folder.as_deref().map(WrapperSettings::beside).transpose()?;
    let real_path = std::env::join_paths(others)?;
    let real_cargo = || {
        let known = settings.as_ref().map(|settings| &*settings.cargo);
        let mut cargo = Command::new(known.filter(|_| is_named).unwrap_or("cargo".as_ref()));
        cargo.env("PATH", &real_path).env_remove("CARGO");
        cargo
    };
    let unchanged = || {
        let mut cargo = real_cargo();
        cargo.args(arguments);
        Ok(Nested::Become(cargo))
    };
    let (Some(settings), Some(folder), Some(request)) =
        (&settings, folder, CargoRequest::of(arguments))
    else {
        return unchanged();
    };
    let manifest = request
        .value_of("--manifest-path")
        .or(request.value_of("-m"));
    let found = Workspace::locate_with(&settings.cargo, manifest.map(Path::new), None, &[]).ok();
    let Some(workspace) = found.filter(|workspace| workspace.root() == settings.root) else {
        return unchanged();
    };
    // Even a build with nothing to do locks the target directory.
    if tempfile::tempfile_in(&settings.directories.target).is_err() {
        deny_sandboxed_build()?;
    }
    // The test must learn from cargo where the program is, or else look where ours appear.
    let is_told = request.is_run
        || (request.value_of("--message-format")).is_some_and(|format| format.contains("json"));
    let users = workspace
        .metadata
        .target_directory
        .as_std_path()
        .join("debug");
    let is_substituted = !request.changes_folder() && programs::is_substituted(&users);
    if request.value_of("--target-dir").is_some() || !(is_told || is_substituted) {
        // Only a warning depends on this.
        let _ = std::fs::write(folder.with_file_name(UNMEASURED_FILE), "");
        return unchanged();
    }

    let mut cargo = real_cargo();
    let (until_subcommand, rest) = arguments.split_at(request.subcommand + 1);
    cargo.args(until_subcommand);
    settings.apply(&mut cargo, &folder.with_file_name(""))?;
    cargo.args(rest);
    if request.is_run || !is_substituted {
        return Ok(Nested::Become(cargo));
    }
    let status = cargo.status().context("could not run cargo")?;
    programs::substitute_all(
        &workspace,
        &settings.directories.target.join("debug"),
        &users,
    )?;
    Ok(Nested::Exit(status.code().unwrap_or(1)))
}

/// A `cargo run` or a `cargo build`, with the same toolchain as ours.
struct CargoRequest<'a> {
    /// Cargo's own arguments, without those for the program.
    words: Vec<&'a str>,
    subcommand: usize,
    is_run: bool,
}

impl<'a> CargoRequest<'a> {
    fn of(arguments: &'a [OsString]) -> Option<Self> {
        let words = arguments
            .iter()
            .map(OsString::as_os_str)
            .map_while(OsStr::to_str);
        let words: Vec<_> = words.take_while(|&word| word != "--").collect();
        let subcommand = words.iter().position(|word| !word.starts_with('-'))?;
        let is_run = match words[subcommand] {
            "run" | "r" => true,
            "build" | "b" => false,
            _ => return None,
        };
        Some(Self {
            words,
            subcommand,
            is_run,
        })
    }

    fn value_of(&self, option: &str) -> Option<&'a str> {
        let value = |(index, word): (usize, &&'a str)| match word.strip_prefix(option)? {
            "" => self.words.get(index + 1).copied(),
            attached if option.starts_with("--") => attached.strip_prefix('='),
            attached => Some(attached.trim_start_matches('=')),
        };
        self.words.iter().enumerate().find_map(value)
    }

    /// Whether the programs may land elsewhere than directly in `debug`.
    fn changes_folder(&self) -> bool {
        let starts = [
            "--release",
            "-r",
            "--profile",
            "--target",
            "--example",
            "--all-targets",
            "--config",
        ];
        (self.words.iter()).any(|word| starts.iter().any(|start| word.starts_with(start)))
    }
}
