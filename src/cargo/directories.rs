//! Where our builds put their outputs, beside the user's own.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use cargo_metadata::{CrateType, Metadata};
use serde::{Deserialize, Serialize};

use super::Toolchain;
use super::files::link_program;

/// Cargo's two output directories: for final artifacts, and for everything on the way to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Directories {
    pub target: PathBuf,
    /// None where cargo is too old to have one.
    build: Option<PathBuf>,
}

impl Directories {
    /// Shares the user's build directory, and so the built dependencies, wherever that is safe.
    pub(super) fn choose(metadata: &Metadata, target: PathBuf, toolchain: &Toolchain) -> Self {
        /// From this minor version on, cargo builds each unit in a directory named by its hash.
        const HASHED_LAYOUT_VERSION: u32 = 100;
        let triple = &toolchain.target;
        // Older versions leave the hash out of these files' names, so ours would replace the user's.
        let is_unhashed = |kind: &CrateType| match kind {
            CrateType::CDyLib | CrateType::DyLib => true,
            CrateType::Bin => triple.ends_with("-msvc") || triple.ends_with("-emscripten"),
            _ => false,
        };
        let targets = metadata
            .packages
            .iter()
            .flat_map(|package| &package.targets);
        let would_collide = toolchain.minor_version < HASHED_LAYOUT_VERSION
            && targets
                .filter(|target| {
                    !target.is_test() && !target.is_bench() && !target.is_custom_build()
                })
                .any(|target| target.crate_types.iter().any(is_unhashed));
        let build = metadata.build_directory.as_ref().map(|users| {
            if would_collide {
                target.clone()
            } else {
                users.into()
            }
        });
        Self { target, build }
    }

    pub(super) fn apply(&self, cargo: &mut Command) -> Result<()> {
        cargo.arg("--target-dir").arg(&self.target);
        if let Some(build) = &self.build {
            // Braces would be read as a template. Left alone, the directory follows --target-dir.
            if !build.to_string_lossy().contains(['{', '}']) {
                cargo
                    .arg("--config")
                    .arg(format!("build.build-dir={}", serde_json::to_string(build)?));
            }
        }
        Ok(())
    }

    pub(super) fn hold(&self, path: &Path) -> bool {
        let mut folders = self.build.iter().chain([&self.target]);
        folders.any(|folder| path.starts_with(folder))
    }

    /// Tests find the package's programs relative to their own path. In the shared directory, they
    /// would find the user's, which are not instrumented and may be stale.
    pub(super) fn beside_our_programs(&self, executable: &Path) -> Result<PathBuf> {
        let shared = self
            .build
            .as_ref()
            .filter(|_| !executable.starts_with(&self.target));
        let Some(relative) = shared.and_then(|build| executable.strip_prefix(build).ok()) else {
            return Ok(executable.to_owned());
        };
        let ours = self.target.join(relative);
        fs_err::create_dir_all(ours.parent().unwrap_or(&self.target))?;
        link_program(executable, &ours)?;
        Ok(ours)
    }
}
