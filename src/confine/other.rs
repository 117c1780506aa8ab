//! Systems on which we can enforce nothing.

use std::io;
use std::process::{Child, Command};

use anyhow::{Result, bail};

use super::Confinement;

pub fn can_restrict_writes() -> bool {
    false
}

pub fn can_mount_as_this_user() -> bool {
    false
}

pub(super) fn supports(_: &Confinement) -> bool {
    false
}

pub(super) fn launcher(_: &Confinement) -> io::Result<Option<Command>> {
    Ok(None)
}

pub(super) fn spawn(_: &Confinement, mut command: Command) -> io::Result<Child> {
    command.spawn()
}

pub(super) fn replace_this_process(_: &Confinement, _: &mut Command) -> Result<i32> {
    bail!("this system has no means of confinement that we know")
}
