//! The sandbox in which a probe builds and runs altered code.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cargo::{Workspace, find_cargo_home};
use crate::confine::Confinement;
use crate::process::Limits;
use crate::runner::{Conditions, ProcessDirectories, Sandbox, Scratch};

/// Whether altered code may run on a system that has no sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SandboxRequirement {
    Required,
    Optional,
}

impl SandboxRequirement {
    pub fn new(allows_unsandboxed: bool) -> Self {
        if allows_unsandboxed {
            Self::Optional
        } else {
            Self::Required
        }
    }
}

pub(super) struct ProbeSandbox {
    /// Tests see a private view of the copy. Builds see one of the user's tree, since cargo works
    /// on the user's manifests. `None` if the system has no sandbox.
    sandboxes: Option<[Sandbox; 2]>,
    copy_directory: PathBuf,
    /// The output directories and cargo's home.
    build_directories: Vec<PathBuf>,
}

impl ProbeSandbox {
    /// `copy_directory` holds the copy of the workspace, and must exist.
    pub fn new(
        workspace: &Workspace,
        copy_directory: &Path,
        requirement: SandboxRequirement,
    ) -> Result<Self> {
        let for_tests = Sandbox::detect(&[copy_directory.to_owned()])?;
        let for_builds = Sandbox::detect(&[workspace.tree().to_owned()])?;
        let sandboxes = for_tests.zip(for_builds).map(<[_; 2]>::from);
        ensure!(
            sandboxes.is_some() || requirement == SandboxRequirement::Optional,
            "this system has no sandbox, so altered code could change any of your files; pass `--allow-unsandboxed` to run it all the same"
        );
        let mut build_directories = workspace.output_directories();
        build_directories.extend(find_cargo_home());
        build_directories
            .retain(|directory| directory.exists() && !workspace.root().starts_with(directory));
        build_directories.push(workspace.our_directory());
        Ok(Self {
            sandboxes,
            copy_directory: copy_directory.to_owned(),
            build_directories,
        })
    }

    /// Whether the user's files can't be written even through a link.
    pub fn is_enforced(&self) -> bool {
        self.sandboxes.is_some()
    }

    /// Returns the conditions of one test, which can write the copy and its temporary directory.
    pub fn prepare_test(&self, limits: Limits) -> Result<(Conditions, ProcessDirectories)> {
        let (mut conditions, directories) = match &self.sandboxes {
            Some([sandbox, _]) => {
                sandbox.prepare_process(limits, std::slice::from_ref(&self.copy_directory))?
            }
            None => prepare_unsandboxed(limits)?,
        };
        conditions.variables.push(("RUST_BACKTRACE", "0".into()));
        Ok((conditions, directories))
    }

    /// Returns the conditions of cargo, and so of build scripts and proc macros.
    pub fn prepare_build(&self, limits: Limits) -> Result<(Conditions, ProcessDirectories)> {
        match &self.sandboxes {
            Some([_, sandbox]) => sandbox.prepare_build(limits, &self.build_directories),
            None => prepare_unsandboxed(limits),
        }
    }
}

fn prepare_unsandboxed(limits: Limits) -> Result<(Conditions, ProcessDirectories)> {
    let temp = Scratch::within(&std::env::temp_dir())?;
    let mut conditions = Conditions::new(limits, Confinement::default());
    conditions.use_for_temporary_files(temp.path());
    Ok((conditions, ProcessDirectories::new(temp)))
}
