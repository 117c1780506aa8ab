//! Gives each file one real path, however the compiler or the runtime spelled it.

use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;

/// Where the workspace is on disk.
pub(super) struct Paths {
    /// As cargo names it. rustc runs there, so relative paths start from it.
    root: PathBuf,
    /// Free of symbolic links, as are the paths below.
    real_root: PathBuf,
    /// The root and each member's folder.
    manifest_folders: Vec<PathBuf>,
    /// Build scripts generate code within these.
    output_folders: Vec<PathBuf>,
    remaps: Vec<(String, String)>,
}

impl Paths {
    pub fn new(metadata: &Metadata, remaps: Vec<(String, String)>) -> Self {
        let real = |path: &Path| dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let root = metadata.workspace_root.as_std_path();
        let members = metadata.workspace_packages();
        let member_folders = (members.iter()).filter_map(|member| member.manifest_path.parent());
        let outputs = metadata
            .build_directory
            .iter()
            .chain([&metadata.target_directory]);
        Self {
            root: root.to_owned(),
            real_root: real(root),
            manifest_folders: (member_folders.map(AsRef::as_ref).chain([root]).map(real)).collect(),
            output_folders: outputs.map(|folder| real(folder.as_ref())).collect(),
            remaps,
        }
    }

    /// The existing files that `printed` may stand for, most likely first.
    pub fn real_paths(&self, printed: &Path) -> impl Iterator<Item = PathBuf> {
        // A relative name may have been remapped, and then joined to the compiler's directory.
        let spellings = [Some(printed), printed.strip_prefix(&self.root).ok()];
        // rustc applies the last remapping that matches.
        let unmapped = self.remaps.iter().rev().flat_map(move |(from, to)| {
            let tails = spellings.into_iter().flatten();
            tails.filter_map(move |path| Some(Path::new(from).join(path.strip_prefix(to).ok()?)))
        });
        (unmapped.chain([printed.to_owned()]))
            .filter_map(|path| dunce::canonicalize(self.root.join(path)).ok())
    }

    /// False for a dependency's file, even when it is vendored or downloaded into the workspace.
    pub fn is_in_workspace(&self, real: &Path) -> bool {
        let mut folders = real.ancestors().skip(1);
        let owner = folders.find(|folder| folder.join("Cargo.toml").exists());
        self.is_generated(real)
            || self
                .manifest_folders
                .iter()
                .any(|folder| Some(&**folder) == owner)
    }

    fn is_generated(&self, real: &Path) -> bool {
        (self.output_folders.iter()).any(|folder| real.starts_with(folder))
    }

    /// The name of a file that is missing from a folder under the root.
    pub fn missing(&self, printed: &Path) -> Option<String> {
        let tail = printed.strip_prefix(&self.root).ok()?;
        let is_missing = printed.parent()?.is_dir() && self.real_paths(printed).next().is_none();
        let real = self.real_root.join(tail);
        // Rustdoc removes the sources that it generates, at any moment.
        (is_missing && !self.is_generated(&real)).then(|| self.name(&real))
    }

    /// Relative to the root, with forward slashes. Absolute only on another drive.
    pub fn name(&self, real: &Path) -> String {
        let relative = (self.real_root.ancestors().enumerate()).find_map(|(levels_up, base)| {
            Some(Path::new(&"../".repeat(levels_up)).join(real.strip_prefix(base).ok()?))
        });
        let path = relative.as_deref().unwrap_or(real).to_string_lossy();
        path.replace(std::path::MAIN_SEPARATOR, "/")
    }
}
