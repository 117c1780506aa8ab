//! Confinement by the system's own `sandbox-exec`.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Result, bail};

use super::{Confinement, Strictness};

/// Apple calls the program deprecated, so we see it forbid one write and allow another.
pub fn can_restrict_writes() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    let attempt = || -> io::Result<bool> {
        let (open, closed) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let confinement = Confinement {
            writable: Some(vec![open.path().to_owned()]),
            ..Confinement::default()
        };
        let files = [&open, &closed].map(|folder| folder.path().join("file"));
        let mut touch = confinement.command("/usr/bin/touch".as_ref())?;
        touch.args(&files).stderr(Stdio::null()).status()?;
        Ok(files.map(|file| file.exists()) == [true, false])
    };
    *ANSWER.get_or_init(|| attempt().unwrap_or(false))
}

pub fn can_mount_as_this_user() -> bool {
    false
}

pub(super) fn supports(confinement: &Confinement) -> bool {
    confinement.mounts.is_empty()
        && confinement.overlays.is_empty()
        && matches!(
            confinement.strictness,
            Strictness::Contents | Strictness::Sealed
        )
        && can_restrict_writes()
}

pub(super) fn launcher(confinement: &Confinement) -> io::Result<Option<Command>> {
    let Some(writable) = &confinement.writable else {
        return Ok(None);
    };
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile =
        "(version 1)(allow default)(deny file-write*)(allow file-write* (subpath \"/dev\"))"
            .to_owned();
    // As parameters, paths need no quoting. Rules match only paths that are free of links.
    for (index, folder) in writable.iter().flat_map(dunce::canonicalize).enumerate() {
        let mut parameter = OsString::from(format!("FOLDER{index}="));
        parameter.push(folder);
        command.arg("-D").arg(parameter);
        profile += &format!("(allow file-write* (subpath (param \"FOLDER{index}\")))");
    }
    if confinement.strictness == Strictness::Sealed {
        profile += "(deny network*)(deny signal)(allow signal (target same-sandbox))";
    }
    command.args(["-p", &profile]);
    Ok(Some(command))
}

pub(super) fn spawn(_: &Confinement, mut command: Command) -> io::Result<Child> {
    command.spawn()
}

pub(super) fn replace_this_process(_: &Confinement, _: &mut Command) -> Result<i32> {
    bail!("`sandbox-exec` is the launcher on this system")
}
