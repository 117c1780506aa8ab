//! Where a workspace and its build outputs are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use cargo_metadata::{Metadata, MetadataCommand, Package};

/// Marks a folder as one that backups can skip, by the Cache Directory Tagging Specification.
pub const CACHE_TAG_FILE: &str = "CACHEDIR.TAG";
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// A workspace as cargo describes it, without its dependencies.
#[derive(Debug)]
pub struct Workspace {
    pub metadata: Metadata,
    /// The manifest that the user named, if any.
    pub manifest_path: Option<PathBuf>,
    /// The target directory that the user named, if any.
    target_directory_flag: Option<PathBuf>,
}

impl Workspace {
    /// Finds the workspace as `cargo test` would with these two flags.
    pub fn locate(manifest_path: Option<&Path>, target_dir: Option<&Path>) -> Result<Self> {
        Self::locate_with(cargo_program().as_ref(), manifest_path, target_dir, &[])
    }

    /// `config_values` are the values of `--config`, which can move the output directories.
    pub fn locate_with(
        cargo: &Path,
        manifest_path: Option<&Path>,
        target_dir: Option<&Path>,
        config_values: &[String],
    ) -> Result<Self> {
        let mut command = MetadataCommand::new();
        command.cargo_path(cargo).no_deps();
        let config_flags = config_values
            .iter()
            .map(|value| format!("--config={value}"));
        command.other_options(config_flags.collect::<Vec<_>>());
        if let Some(path) = manifest_path {
            command.manifest_path(path);
        }
        if let Some(directory) = target_dir {
            command.env("CARGO_TARGET_DIR", directory);
        }
        let metadata = command.exec().map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => anyhow!(
                "{}\nRun this inside a valid cargo project, or name one with --manifest-path.",
                stderr.trim().trim_start_matches("error: ")
            ),
            other => anyhow!(other).context("could not run `cargo metadata`; is cargo on PATH?"),
        })?;
        Ok(Self {
            metadata,
            manifest_path: manifest_path.map(Path::to_owned),
            target_directory_flag: target_dir.map(Path::to_owned),
        })
    }

    /// Returns a cargo command for this workspace that starts with `arguments`.
    pub fn create_cargo_command(&self, arguments: &[&str]) -> Command {
        let mut cargo = Command::new(cargo_program());
        self.add_manifest_path(cargo.args(arguments));
        cargo
    }

    pub(super) fn add_manifest_path(&self, cargo: &mut Command) {
        if let Some(path) = &self.manifest_path {
            cargo.arg("--manifest-path").arg(path);
        }
    }

    /// Passes the user's `--target-dir` on to `cargo`.
    pub fn add_target_directory(&self, cargo: &mut Command) {
        if let Some(path) = &self.target_directory_flag {
            cargo.arg("--target-dir").arg(path);
        }
    }

    pub fn root(&self) -> &Path {
        self.metadata.workspace_root.as_std_path()
    }

    /// The member whose manifest cargo started from; none at the root of a virtual workspace.
    pub fn current_package(&self) -> Option<&Package> {
        let start = self.manifest_path.as_deref().unwrap_or(Path::new("."));
        let start = dunce::canonicalize(start).ok()?;
        let folder_of =
            |package: &Package| dunce::canonicalize(package.manifest_path.parent()?).ok();
        let members = self.metadata.packages.iter();
        let enclosing = members
            .filter(|package| folder_of(package).is_some_and(|folder| start.starts_with(folder)));
        enclosing.max_by_key(|package| package.manifest_path.as_str().len())
    }

    /// The manifest that cargo started from.
    pub fn current_manifest(&self) -> PathBuf {
        let package = self.current_package();
        package.map_or_else(
            || self.root().join("Cargo.toml"),
            |package| package.manifest_path.clone().into(),
        )
    }

    /// The top of the repository that holds the workspace, or else its root.
    pub fn tree(&self) -> &Path {
        let top = (self.root().ancestors()).find(|folder| folder.join(".git").exists());
        top.unwrap_or(self.root())
    }

    /// The user's target directory, and the build directory if that is another.
    pub fn output_directories(&self) -> Vec<PathBuf> {
        let metadata = &self.metadata;
        let mut all = Vec::from_iter(
            metadata
                .build_directory
                .iter()
                .chain([&metadata.target_directory]),
        );
        all.dedup();
        all.into_iter().map(PathBuf::from).collect()
    }

    /// Creates [`Workspace::our_directory`]. Cargo tags only a target directory that it creates itself.
    pub fn create_our_directory(&self) -> Result<PathBuf> {
        let target = self.metadata.target_directory.as_std_path();
        let is_new = !target.exists();
        fs_err::create_dir_all(self.our_directory())?;
        // It holds test output and copies of sources, which may be private. Some file systems have no modes.
        #[cfg(unix)]
        let _ = fs_err::set_permissions(
            self.our_directory(),
            std::os::unix::fs::PermissionsExt::from_mode(0o700),
        );
        if is_new {
            fs_err::write(target.join(CACHE_TAG_FILE), CACHE_TAG)?;
        }
        Ok(self.our_directory())
    }

    /// The folder, inside the target directory, that holds all our own outputs.
    pub fn our_directory(&self) -> PathBuf {
        self.metadata
            .target_directory
            .as_std_path()
            .join("faultloc")
    }

    /// Where the latest run is saved. Several workspaces may share one target directory, so the
    /// name depends on the root.
    pub fn last_run_path(&self) -> PathBuf {
        let key = xxhash_rust::xxh3::xxh3_64(self.metadata.workspace_root.as_str().as_bytes());
        self.our_directory().join(format!("last-{key:016x}.run"))
    }
}

/// The cargo that started us, which cargo names in `CARGO` for its subcommands.
pub fn cargo_program() -> OsString {
    std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

pub fn find_cargo_home() -> Option<PathBuf> {
    match std::env::var_os("CARGO_HOME").filter(|path| !path.is_empty()) {
        Some(path) => std::path::absolute(path).ok(),
        None => Some(std::env::home_dir()?.join(".cargo")),
    }
}
