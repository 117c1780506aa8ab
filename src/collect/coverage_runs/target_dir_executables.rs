//! Supports tests that start a program by its path in the target directory, such as `target/debug/app`.
//!
//! That file is the user's uninstrumented build. Where mounts are available, coverage runs see the
//! instrumented program at its path.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;
use memchr::memmem;

use crate::cargo::{self, Build, Workspace};
use crate::confine::{self, Confinement};
use crate::runner::Scratch;

/// A larger file is data, and not a test or a script.
const MAX_SEARCHED_BYTES: u64 = 1 << 20;
/// Files with these prefixes often name paths in the target directory, but tests don't read them.
const UNSEARCHED_PREFIXES: [&str; 7] = [
    ".git",
    ".vscode",
    ".idea",
    "README",
    "CHANGELOG",
    "CONTRIBUTING",
    "node_modules",
];

#[derive(Default)]
pub(super) struct TargetDirExecutables {
    /// These put the instrumented programs at the paths of the user's.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// The user's directory that `mounts` replace.
    pub substituted_directory: Option<PathBuf>,
    /// Whether tests may start programs that are not instrumented.
    pub lacks_coverage: bool,
    _substitute_directory: Option<Scratch>,
}

impl TargetDirExecutables {
    pub fn prepare(workspace: &Workspace, build: &mut Build) -> Result<Self> {
        let mut executables = Self::default();
        let directories: BTreeSet<_> = build
            .programs
            .iter()
            .filter_map(|program| program.parent())
            .collect();
        // Where no program is built, a test may still have `cargo build` put one there.
        let debug_directory = build.directories.target.join("debug");
        let expects_nested_build =
            directories.is_empty() && build.instrumentation.nested_cargo.is_some();
        let mut is_complete = true;
        for instrumented in directories
            .iter()
            .copied()
            .chain(expects_nested_build.then_some(&*debug_directory))
        {
            let Some(user_directory) = build.users_counterpart(workspace, instrumented) else {
                continue;
            };
            // From 1.100 on, cargo keeps a library in a directory named by a hash, which no test can name.
            if instrumented.ends_with("out") {
                continue;
            }
            // Cargo keeps more than finished programs in these, so it must always see the real ones.
            let is_subdirectory =
                instrumented.ends_with("examples") || instrumented.ends_with("deps");
            let is_referenced =
                LazyCell::new(|| is_referenced(workspace, &user_directory, is_subdirectory));
            // An unsandboxed run needs the mounts too. A user namespace can change what a test or a
            // runner does, so it is entered only on a sign that such a path is used.
            let is_needed =
                !is_subdirectory && (confine::can_mount_as_this_user() || *is_referenced);
            let is_substituted = is_needed
                && executables.substitute_directory(workspace, instrumented, &user_directory)?;
            if !is_substituted && !expects_nested_build {
                is_complete = false;
                executables.lacks_coverage |= *is_referenced;
            }
        }
        if is_complete {
            build.run_in_place();
        }
        Ok(executables)
    }

    /// Returns whether the system allows the mounts.
    fn substitute_directory(
        &mut self,
        workspace: &Workspace,
        instrumented: &Path,
        user_directory: &Path,
    ) -> Result<bool> {
        if !cfg!(target_os = "linux") {
            return Ok(false);
        }
        let directory = Scratch::at(workspace.our_directory().join("substitute"))?;
        let confinement = Confinement {
            mounts: cargo::prepare_substitute(
                workspace,
                directory.path(),
                instrumented,
                user_directory,
            )?,
            ..Confinement::default()
        };
        let is_supported = confinement.works();
        if is_supported {
            (self.mounts, self._substitute_directory) = (confinement.mounts, Some(directory));
            self.substituted_directory = Some(user_directory.to_owned());
        }
        Ok(is_supported)
    }
}

/// Returns whether any test, script, link or variable might refer to `directory`. It errs towards true.
fn is_referenced(workspace: &Workspace, directory: &Path, is_subdirectory: bool) -> bool {
    let get_name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let profile = get_name(
        directory
            .parent()
            .filter(|_| is_subdirectory)
            .unwrap_or(directory),
    );
    let mut patterns = vec![
        format!("/{profile}"),
        format!("\\\\{profile}"),
        format!("target\\{profile}"),
    ];
    patterns.extend(
        [
            "\"target\"",
            "/target\"",
            "'target'",
            "target/$",
            "target/{",
            "CARGO_TARGET_DIR",
        ]
        .map(String::from),
    );
    let finders: Vec<_> = patterns.iter().map(memmem::Finder::new).collect();
    let directory_name = get_name(directory);
    let has_reference = |text: &[u8]| {
        finders.iter().any(|finder| finder.find(text).is_some())
            && (!is_subdirectory || memmem::find(text, directory_name.as_bytes()).is_some())
    };

    let names_directory = |value: &std::ffi::OsStr| {
        std::env::split_paths(value).any(|path| path.starts_with(directory))
    };
    if std::env::vars_os().any(|(name, value)| names_directory(&value) && name != "LD_LIBRARY_PATH")
    {
        return true;
    }
    let outputs = workspace.output_directories();
    let mut walk = WalkBuilder::new(workspace.root());
    walk.hidden(false)
        .require_git(false)
        .parents(false)
        .max_filesize(Some(MAX_SEARCHED_BYTES));
    walk.filter_entry(move |entry| {
        let name = entry.file_name().to_string_lossy();
        !UNSEARCHED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
            && !outputs.iter().any(|output| output == entry.path())
    });
    walk.build().flatten().any(|entry| match entry.file_type() {
        Some(kind) if kind.is_symlink() => std::fs::read_link(entry.path())
            .is_ok_and(|target| has_reference(target.as_os_str().as_encoded_bytes())),
        Some(kind) if kind.is_file() => {
            std::fs::read(entry.path()).is_ok_and(|text| has_reference(&text))
        }
        _ => false,
    })
}
