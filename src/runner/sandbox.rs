//! The strongest sandbox that this system offers, for coverage runs and probes.
//!
//! A sandboxed process can write only its own temporary directory and the directories that the
//! caller names. It cannot reach the network, or a socket outside those directories.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use super::{Conditions, Scratch};
use crate::confine::{Confinement, Overlay, Strictness};
use crate::process::{self, Limits};

pub struct Sandbox {
    strictness: Strictness,
    /// The directories of which each process gets a private copy-on-write view. They are canonical
    /// and disjoint. Empty if overlays are unavailable.
    overlaid_directories: Vec<PathBuf>,
    /// Contains the `TMPDIR` of each process.
    temp_root: Scratch,
    /// Contains the upper layers of the overlays, if that cannot be `temp_root`.
    layer_root: Option<Scratch>,
    process_count: AtomicUsize,
}

/// The private directories of one sandboxed process, which are removed on drop.
pub struct ProcessDirectories {
    pub temp: Scratch,
    _layers: Option<Scratch>,
}

impl ProcessDirectories {
    pub fn new(temp: Scratch) -> Self {
        Self {
            temp,
            _layers: None,
        }
    }
}

impl Sandbox {
    /// Returns the strongest sandbox that works here, or `None` if no kind does. Where the system
    /// supports overlays, each process gets a private writable view of `viewed_directories`.
    /// Elsewhere those are read-only, unless they are also passed as writable.
    pub fn detect(viewed_directories: &[PathBuf]) -> Result<Option<Self>> {
        let mut sandbox = Self {
            strictness: Strictness::SealedInNamespaces,
            overlaid_directories: select_overlay_roots(viewed_directories),
            temp_root: create_temp_root()?,
            layer_root: None,
            process_count: AtomicUsize::new(0),
        };
        if sandbox.is_functional() {
            return Ok(Some(sandbox));
        }
        // Not every file system can hold an upper layer.
        sandbox.layer_root =
            process::roomy_memory_directory().and_then(|parent| Scratch::within(&parent).ok());
        if sandbox.layer_root.is_some() && sandbox.is_functional() {
            return Ok(Some(sandbox));
        }
        sandbox.overlaid_directories.clear();
        for strictness in [Strictness::SealedInNamespaces, Strictness::Sealed] {
            sandbox.strictness = strictness;
            if sandbox.is_functional() {
                return Ok(Some(sandbox));
            }
        }
        Ok(None)
    }

    pub fn has_namespaces(&self) -> bool {
        self.strictness == Strictness::SealedInNamespaces
    }

    fn has_overlays(&self) -> bool {
        !self.overlaid_directories.is_empty()
    }

    /// Returns the conditions for one process that may also write `writable_directories`.
    pub fn prepare_process(
        &self,
        limits: Limits,
        writable_directories: &[PathBuf],
    ) -> Result<(Conditions, ProcessDirectories)> {
        let index = self.process_count.fetch_add(1, Ordering::Relaxed);
        let temp = self.create_temp_directory(index)?;
        let layer_root = self.layer_root.as_ref().unwrap_or(&self.temp_root);
        let layers = self
            .has_overlays()
            .then(|| Scratch::within(layer_root.path()))
            .transpose()?;

        let mut writable = writable_directories.to_vec();
        writable.push(temp.path().to_owned());
        let mut overlays = Vec::new();
        if let Some(layers) = &layers {
            let real_paths: Vec<_> = writable.iter().flat_map(dunce::canonicalize).collect();
            for (index, root) in self.overlaid_directories.iter().enumerate() {
                let is_inside = |path: &&PathBuf| path.starts_with(root) && *path != root;
                overlays.push(Overlay {
                    tree: root.clone(),
                    changes: layers.path().join(index.to_string()),
                    except: real_paths.iter().filter(is_inside).cloned().collect(),
                });
            }
            writable.extend(self.overlaid_directories.iter().cloned());
        }
        let confinement = Confinement {
            writable: Some(writable),
            strictness: self.strictness,
            overlays,
            ..Confinement::default()
        };
        let mut conditions = Conditions::new(limits, confinement);
        conditions.use_for_temporary_files(temp.path());
        let directories = ProcessDirectories {
            temp,
            _layers: layers,
        };
        Ok((conditions, directories))
    }

    /// Like [`Sandbox::prepare_process`], without namespaces. That is cheaper, but the process has
    /// no writable view, no loopback network, and no way to change file attributes. It needs Landlock.
    pub fn prepare_restricted_process(
        &self,
        limits: Limits,
        writable_directories: &[PathBuf],
    ) -> Result<(Conditions, ProcessDirectories)> {
        let index = self.process_count.fetch_add(1, Ordering::Relaxed);
        let temp = self.create_temp_directory(index)?;
        // Equal confinements share their set-up, so this names the root and not `temp`.
        let mut writable = writable_directories.to_vec();
        writable.push(self.temp_root.path().to_owned());
        let confinement = Confinement {
            writable: Some(writable),
            strictness: Strictness::Sealed,
            ..Confinement::default()
        };
        let mut conditions = Conditions::new(limits, confinement);
        conditions.use_for_temporary_files(temp.path());
        Ok((conditions, ProcessDirectories::new(temp)))
    }

    /// Like [`Sandbox::prepare_process`], for cargo. It keeps the network and local sockets, which
    /// registries and compiler caches need.
    pub fn prepare_build(
        &self,
        limits: Limits,
        writable_directories: &[PathBuf],
    ) -> Result<(Conditions, ProcessDirectories)> {
        let (mut conditions, directories) = self.prepare_process(limits, writable_directories)?;
        conditions.confinement.strictness = if self.has_namespaces() {
            Strictness::Attributes
        } else {
            Strictness::Contents
        };
        Ok((conditions, directories))
    }

    fn create_temp_directory(&self, index: usize) -> Result<Scratch> {
        Scratch::at(self.temp_root.path().join(format!("{index:x}")))
    }

    fn is_functional(&self) -> bool {
        let limits = Limits {
            time: std::time::Duration::MAX,
            output_bytes: 0,
            memory_bytes: None,
        };
        self.prepare_process(limits, &[])
            .is_ok_and(|(conditions, _directories)| conditions.confinement.works())
    }
}

/// The path of a Unix socket is limited to about 100 bytes, so a test that creates one in `TMPDIR`
/// needs a short `TMPDIR`. `/tmp` is therefore preferred to a longer path.
fn create_temp_root() -> Result<Scratch> {
    if cfg!(unix)
        && let Ok(root) = Scratch::within(Path::new("/tmp"))
    {
        return Ok(root);
    }
    Scratch::within(&std::env::temp_dir())
}

/// Returns the outermost of `directories`. Returns none if one contains a mount point, whose
/// contents an overlay would hide.
fn select_overlay_roots(directories: &[PathBuf]) -> Vec<PathBuf> {
    let mut roots: Vec<_> = directories.iter().flat_map(dunce::canonicalize).collect();
    roots.sort();
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    let mount_table = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let hides_mount = mount_table
        .lines()
        .filter_map(|line| line.split(' ').nth(1))
        .map(|escaped| PathBuf::from(escaped.replace("\\040", " ")))
        .any(|mount| {
            roots
                .iter()
                .any(|root| mount.starts_with(root) && mount != *root)
        });
    if hides_mount { Vec::new() } else { roots }
}
