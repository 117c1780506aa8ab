//! Keeps a process tree from changing the user's files, as far as the system can enforce that.
//!
//! A [`Confinement`] only describes the limits. Callers ask [`can_restrict_writes`] and
//! [`Confinement::works`] what this system offers, and choose their own way of being safe without it.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "other.rs")]
mod platform;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use platform::{can_mount_as_this_user, can_restrict_writes};

/// The first argument with which this program confines itself and then becomes another.
pub const LAUNCHER_ARGUMENT: &str = "--run-confined";

/// The default confines nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    /// If set, nothing can be written outside these folders, but for devices such as `/dev/null`.
    pub writable: Option<Vec<PathBuf>>,
    pub strictness: Strictness,
    /// In order, each first folder appears in the place of the second.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// Mounted before `mounts`.
    pub overlays: Vec<Overlay>,
    /// A directory whose files cannot be executed. Its subdirectories are not affected. This needs
    /// Landlock, and applies only if `writable` is set.
    pub non_executable_directory: Option<PathBuf>,
}

/// What is forbidden besides writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strictness {
    #[default]
    Contents,
    /// Changing the mode, owner or times of a file outside the writable directories. It needs a
    /// mount namespace.
    Attributes,
    /// Changing any file's attributes, using the network, and signalling processes outside the tree.
    Sealed,
    /// As sealed, but attributes can be changed in writable folders, and there is a loopback
    /// network that leads nowhere else.
    SealedInNamespaces,
}

/// Makes a tree seem writable, while the changes go elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    pub tree: PathBuf,
    /// A folder outside the tree. Processes that use it one after another see each other's changes.
    pub changes: PathBuf,
    /// Directories within the tree that bypass the overlay.
    pub except: Vec<PathBuf>,
}

impl Confinement {
    /// A command for `program`. It must be started through [`Confinement::spawn`].
    pub fn command(&self, program: &OsStr) -> io::Result<Command> {
        Ok(match platform::launcher(self)? {
            Some(mut launcher) => {
                launcher.arg(program);
                launcher
            }
            None => Command::new(program),
        })
    }

    /// Starts a [`Confinement::command`], and drops it, which closes our copies of its pipes.
    pub fn spawn(&self, command: Command) -> io::Result<Child> {
        platform::spawn(self, command)
    }

    /// Whether this system sets up all of it, which takes a process to find out.
    pub fn works(&self) -> bool {
        let attempt = || {
            let mut command = self.command(std::env::current_exe()?.as_os_str())?;
            command.arg(LAUNCHER_ARGUMENT).stderr(Stdio::null());
            self.spawn(command)?.wait()
        };
        platform::supports(self) && attempt().is_ok_and(|status| status.success())
    }
}

/// The launcher's `main`. `arguments` are a confinement and a command line, or none for a trial.
pub fn launch(arguments: &[OsString]) -> Result<i32> {
    let [confinement, program, arguments @ ..] = arguments else {
        return Ok(0);
    };
    let confinement = serde_json::from_slice(confinement.as_encoded_bytes())?;
    platform::replace_this_process(&confinement, Command::new(program).args(arguments))
        .with_context(|| format!("could not run {} confined", program.display()))
}
