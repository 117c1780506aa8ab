//! The parts that this program plays when cargo or rustdoc starts it in place of another.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::symlink_or_copy;

/// Cargo and rustdoc take only a path for most of these, so the file's name says which is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shim {
    /// The workspace's compiler wrapper.
    Rustc,
    /// Stands in for rustdoc, and records how it was called.
    Rustdoc,
    /// Stands in for the runner of a test binary.
    Runner,
    /// Stands in for a doctest, and hands it over to us.
    Doctest,
    /// The cargo that tests find.
    Cargo,
}

impl Shim {
    pub fn started_as(program: &OsStr) -> Option<Self> {
        let stem = Path::new(program).file_stem()?;
        [
            Self::Rustc,
            Self::Rustdoc,
            Self::Runner,
            Self::Doctest,
            Self::Cargo,
        ]
        .into_iter()
        .find(|shim| stem == shim.name())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Rustc => "faultloc-rustc",
            Self::Rustdoc => "faultloc-rustdoc",
            Self::Runner => "faultloc-runner",
            Self::Doctest => "faultloc-doctest",
            Self::Cargo => "cargo",
        }
    }

    pub(super) fn path(self, directory: &Path) -> PathBuf {
        directory
            .join(self.name())
            .with_extension(std::env::consts::EXE_EXTENSION)
    }

    /// Makes this program available in `directory` under the shim's name.
    pub fn install(self, directory: &Path) -> Result<PathBuf> {
        let path = self.path(directory);
        fs_err::create_dir_all(directory)?;
        symlink_or_copy(&std::env::current_exe()?, &path)?;
        Ok(path)
    }
}
