//! Temporary folders for tests to work in.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Removed when dropped, as far as can be. On Windows a dying process can still hold a file.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    /// Only this user can enter it.
    pub fn within(parent: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        // A short name, since the path of a socket that a test makes here has a limit.
        let folder = builder.prefix("fl").tempdir_in(parent);
        let folder =
            folder.with_context(|| format!("could not make a folder in {}", parent.display()))?;
        Ok(Self(folder.keep()))
    }

    /// At a fixed `path`, so that what a killed run has left there goes now.
    pub fn at(path: PathBuf) -> Result<Self> {
        drop(Self(path.clone()));
        fs_err::create_dir_all(&path)?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::fs::remove_dir_all(&self.0).is_err() && self.0.exists() {
            #[cfg(unix)]
            open_up(&self.0);
            let _ = std::fs::remove_dir_all(&self.0);
        }
    }
}

/// Tests and overlays leave folders that even their owner may not enter or change.
#[cfg(unix)]
fn open_up(folder: &Path) {
    let _ = std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            open_up(&entry.path());
        }
    }
}
