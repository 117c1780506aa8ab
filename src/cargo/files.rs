//! Linking and reading built programs, which are too large to copy lightly.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::Mmap;
use walkdir::WalkDir;

/// The bytes of a program that we have built.
pub fn map_program(path: &Path) -> Result<Mmap> {
    let file = fs_err::File::open(path)?;
    // SAFETY: the lock on our directory keeps other runs from rebuilding the file meanwhile.
    let bytes = unsafe { Mmap::map(file.file()) };
    bytes.with_context(|| format!("could not read `{}`", path.display()))
}

/// As [`link_or_copy`], with the debug information that Windows and macOS keep beside a program.
pub fn link_program(from: &Path, to: &Path) -> Result<()> {
    link_or_copy(from, to)?;
    let stem = from.file_stem().unwrap_or_default().to_string_lossy();
    let names = [format!("{stem}.pdb"), format!("{stem}.dSYM")];
    let companions = names
        .iter()
        .flat_map(|name| WalkDir::new(from.with_file_name(name)));
    for file in companions
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let copy = to
            .with_file_name("")
            .join(file.path().strip_prefix(from.with_file_name(""))?);
        fs_err::create_dir_all(copy.with_file_name(""))?;
        link_or_copy(file.path(), &copy)?;
    }
    Ok(())
}

/// Makes `to` lead to the file `from`, replacing whatever had that name.
pub(super) fn symlink_or_copy(from: &Path, to: &Path) -> Result<()> {
    #[cfg(unix)]
    {
        remove_if_present(to)?;
        fs_err::os::unix::fs::symlink(from, to)?;
    }
    // Symbolic links need a privilege there.
    #[cfg(windows)]
    link_or_copy(from, to)?;
    Ok(())
}

/// Cargo moves a tool's arguments into an `@file` when they are too long for the system.
pub(super) fn expand_argument_files(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut words = Vec::new();
    for word in arguments {
        match word.to_str().and_then(|word| word.strip_prefix('@')) {
            Some(path) => words.extend(fs_err::read_to_string(path)?.lines().map(OsString::from)),
            None => words.push(word.clone()),
        }
    }
    Ok(words)
}

/// Gives the file `from` the second name `to`, replacing whatever had that name.
pub(super) fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    remove_if_present(to)?;
    // Hard links cannot cross file systems.
    fs_err::hard_link(from, to).or_else(|_| fs_err::copy(from, to).map(drop))?;
    Ok(())
}

pub(super) fn remove_if_present(path: &Path) -> std::io::Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
