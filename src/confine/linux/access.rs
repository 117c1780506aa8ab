//! Landlock's rules.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};

use crate::confine::{Confinement, Strictness};

const HARMLESS_DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/urandom",
    "/dev/ptmx",
    "/dev/pts",
];

pub fn can_restrict_writes() -> bool {
    can_handle(AccessFs::WriteFile)
}

/// Whether Landlock can keep a process from the sockets of servers, which lie among the files.
pub(super) fn can_restrict_local_sockets() -> bool {
    can_handle(AccessFs::ResolveUnix)
}

fn can_handle(access: AccessFs) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    (ruleset.handle_access(access).and_then(Ruleset::create)).is_ok()
}

/// An older kernel enforces as much of it as it knows.
pub(super) fn restrict_this_thread(confinement: &Confinement) -> Result<()> {
    let Some(writable) = &confinement.writable else {
        return Ok(());
    };
    let mut access: BitFlags<_> = AccessFs::from_write(ABI::V3);
    let mut ruleset = Ruleset::default();
    if let Strictness::Sealed | Strictness::SealedInNamespaces = confinement.strictness {
        access |= AccessFs::ResolveUnix;
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
    }
    let mut executable_paths = Vec::new();
    if let Some(directory) = &confinement.non_executable_directory {
        access |= AccessFs::Execute;
        executable_paths = list_paths_outside(&fs_err::canonicalize(directory)?);
    }
    let devices = HARMLESS_DEVICES.iter().map(Path::new);
    let paths = writable.iter().map(AsRef::as_ref).chain(devices);
    let status = (ruleset.handle_access(access)?.create()?)
        .add_rules(path_beneath_rules(paths, access))?
        .add_rules(path_beneath_rules(executable_paths, AccessFs::Execute))?
        .restrict_self()?;
    ensure!(
        status.ruleset != RulesetStatus::NotEnforced,
        "the kernel does not enforce Landlock"
    );
    Ok(())
}

/// Returns paths that together contain every file but those directly in `directory`. Landlock has
/// only rules that allow.
fn list_paths_outside(directory: &Path) -> Vec<PathBuf> {
    let entries = directory
        .ancestors()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    let is_outside = |entry: &std::fs::DirEntry| {
        let path = entry.path();
        // A rule for a symbolic link would apply to its target.
        entry.file_type().is_ok_and(|kind| {
            kind.is_dir() && !directory.starts_with(&path)
                || kind.is_file() && path.parent() != Some(directory)
        })
    };
    entries
        .filter(is_outside)
        .map(|entry| entry.path())
        .collect()
}
