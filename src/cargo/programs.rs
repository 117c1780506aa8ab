//! The workspace's programs as files, which tests can find by other means than asking cargo.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::{link_or_copy, remove_if_present, symlink_or_copy};
use super::{Build, Workspace};

/// Marks a folder that stands in for the user's, within the tests' own view of the files.
const SUBSTITUTE_MARK: &str = ".faultloc-substitute";

/// Where in a profile's folder each program and example of the workspace would be.
pub(super) fn relative_paths(workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
    let targets = workspace
        .metadata
        .packages
        .iter()
        .flat_map(|package| &package.targets);
    targets.filter_map(|target| {
        let folder = match (target.is_bin(), target.is_example()) {
            (true, _) => "",
            (_, true) => "examples",
            _ => return None,
        };
        Some(Path::new(folder).join(format!("{}{EXE_SUFFIX}", target.name)))
    })
}

/// Every place in our target directory where a program may be, in any profile and for any target.
pub fn program_places(workspace: &Workspace, build: &Build) -> Vec<PathBuf> {
    let ours = &build.directories.target;
    let bases = [ours.clone(), ours.join(&build.toolchain.target)];
    let entries = bases.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let profiles: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect();
    let places = |relative: PathBuf| profiles.iter().map(move |profile| profile.join(&relative));
    relative_paths(workspace).flat_map(places).collect()
}

/// Under `cargo test`, a test that looks beside itself for a program which was not built this time
/// finds the one that the user last built. This makes it find the same one under us, and never one
/// left from an earlier run of ours.
pub(super) fn match_unbuilt_to_users(workspace: &Workspace, build: &Build) -> Result<()> {
    for ours in program_places(workspace, build) {
        if !build.programs.contains(&ours) {
            remove_if_present(&ours)?;
            if let Some(users) = build
                .users_counterpart(workspace, &ours)
                .filter(|path| path.is_file())
            {
                fs_err::create_dir_all(ours.with_file_name(""))?;
                symlink_or_copy(&users, &ours)?;
            }
        }
    }
    Ok(())
}

/// Fills the empty folder `substitute` so that it can stand in for `users`, with the programs of
/// `ours` in the place of the user's. Returns the mounts that complete it and put it there.
pub fn prepare_substitute(
    workspace: &Workspace,
    substitute: &Path,
    ours: &Path,
    users: &Path,
) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut mounts = Vec::new();
    fs_err::create_dir_all(users)?;
    for entry in fs_err::read_dir(users)? {
        let entry = entry?;
        let (real, place) = (entry.path(), substitute.join(entry.file_name()));
        if real.is_dir() {
            fs_err::create_dir(&place)?;
            mounts.push((real, place));
        } else {
            // Cargo's lock is among these, and must stay the same file.
            link_or_copy(&real, &place)?;
        }
    }
    fs_err::write(substitute.join(SUBSTITUTE_MARK), "")?;
    substitute_all(workspace, ours, substitute)?;
    mounts.push((substitute.to_owned(), users.to_owned()));
    Ok(mounts)
}

pub(super) fn is_substituted(folder: &Path) -> bool {
    folder.join(SUBSTITUTE_MARK).exists()
}

/// Points each program's name in `substitute` at ours, where we have built one.
pub(super) fn substitute_all(workspace: &Workspace, ours: &Path, substitute: &Path) -> Result<()> {
    // The folder of examples is the user's real one.
    for name in relative_paths(workspace).filter(|path| path.components().count() == 1) {
        let program = ours.join(&name);
        if program.symlink_metadata().is_ok_and(|file| file.is_file()) {
            // Another test may be starting it just now, so it is never absent.
            let temporary = substitute.join(format!(".faultloc-{}", std::process::id()));
            symlink_or_copy(&program, &temporary)?;
            fs_err::rename(&temporary, substitute.join(name))?;
        }
    }
    Ok(())
}
