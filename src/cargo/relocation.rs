//! Where the user's files are in the copy that altered code is compiled and run in.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Invocation, Workspace};

/// These name the tools, which can lie within a repository too.
const TOOL_VARIABLES: [&str; 5] = ["CARGO", "CARGO_HOME", "RUSTC", "RUSTDOC", "RUSTUP_HOME"];
/// Git sets these for its hooks, and they lead to the user's repository from anywhere.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relocation {
    /// The folder that `copy` stands for: the user's tree, or one around it.
    pub original: PathBuf,
    pub copy: PathBuf,
    tree: PathBuf,
    /// `tree` without symbolic links. Cargo keeps a path as it was spelled, but `getcwd` resolves it.
    canonical_tree: PathBuf,
    workspace_root: PathBuf,
    /// The builds are read where they are.
    outputs: Vec<PathBuf>,
}

impl Relocation {
    pub fn new(workspace: &Workspace, original: &Path, copy: PathBuf) -> Self {
        Self {
            original: original.to_owned(),
            copy,
            tree: workspace.tree().to_owned(),
            canonical_tree: dunce::canonicalize(workspace.tree())
                .unwrap_or_else(|_| workspace.tree().to_owned()),
            workspace_root: workspace.root().to_owned(),
            outputs: workspace.output_directories(),
        }
    }

    /// For a cargo that works on the copy itself, and so names nothing else.
    pub fn within_copy(&self) -> Self {
        Self {
            original: self.copy.clone(),
            copy: self.copy.clone(),
            tree: self.copy.clone(),
            canonical_tree: self.copy.clone(),
            workspace_root: self.root(),
            outputs: Vec::new(),
        }
    }

    /// The copy of the workspace's root.
    pub fn root(&self) -> PathBuf {
        self.moved(&self.workspace_root)
    }

    /// The copy's own target directory.
    pub fn target_directory(&self) -> PathBuf {
        self.root().join("target")
    }

    /// Where `path` is in the copy. One outside the user's tree stays as it is.
    pub fn moved(&self, path: &Path) -> PathBuf {
        let path = &match path.strip_prefix(&self.canonical_tree) {
            Ok(relative) => self
                .tree
                .components()
                .chain(relative.components())
                .collect(),
            Err(_) => path.to_owned(),
        };
        let is_output =
            |output: &PathBuf| path.starts_with(output) && !self.workspace_root.starts_with(output);
        match path.strip_prefix(&self.original) {
            Ok(inner) if path.starts_with(&self.tree) && !self.outputs.iter().any(is_output) => {
                self.copy.components().chain(inner.components()).collect()
            }
            _ => path.to_owned(),
        }
    }

    /// New values for those of `variables` that lead to the user's files.
    pub(super) fn variables(
        &self,
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, OsString)> {
        let changed =
            |(name, value): (OsString, OsString)| Some((self.value(&name, &value)?, name));
        variables
            .filter_map(changed)
            .map(|(value, name)| (name, value))
            .collect()
    }

    fn value(&self, name: &OsStr, value: &OsStr) -> Option<OsString> {
        if name == "CARGO_TARGET_TMPDIR" {
            return Some(self.target_directory().join("tmp").into());
        }
        let is_list = std::env::split_paths(value).count() > 1;
        let mut moved = self.moved(value.as_ref());
        if is_list || moved == Path::new(value) || TOOL_VARIABLES.iter().any(|tool| name == *tool) {
            return None;
        }
        // Code that joins paths as text counts on a separator at the end.
        if value.to_string_lossy().ends_with(std::path::is_separator) {
            moved.push("");
        }
        Some(moved.into())
    }

    /// Makes `invocation` start in the copy, with nothing in its environment that leads back.
    pub(super) fn apply(&self, invocation: &mut Invocation) {
        for (name, value) in self.variables(invocation.environment.iter().cloned()) {
            invocation.set_variable(name, Some(&value));
        }
        for name in REPOSITORY_VARIABLES {
            invocation.set_variable(name, None);
        }
        // The copy mostly lies inside the user's repository, which a test's git must not find.
        invocation.set_variable(
            "GIT_CEILING_DIRECTORIES",
            self.copy.parent().map(Path::as_os_str),
        );
        // A cargo that a test starts would otherwise build into the user's directories.
        let nested_outputs = self.target_directory().join("nested");
        for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            invocation.set_variable(name, Some(nested_outputs.as_ref()));
        }
        // Rustdoc compiles in the user's workspace, and is told where to run each doctest.
        if !invocation
            .arguments
            .iter()
            .any(|word| word == "--test-run-directory")
        {
            invocation.directory = self.moved(&invocation.directory);
        }
    }
}
