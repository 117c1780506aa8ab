//! The files of a workspace as they are at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use crate::cargo::{CACHE_TAG_FILE, Workspace};
use crate::spectrum::{InputKind, Program};

/// Looking at more would take a noticeable time.
const MOST_ENTRIES: usize = 50_000;
/// The smallest files are read, up to this much of those that are Rust or cargo's own, and of the others.
const MOST_CODE_BYTES: u64 = 64 << 20;
pub const MOST_DATA_BYTES: u64 = 8 << 20;

/// By path from the workspace root, with forward slashes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot(pub BTreeMap<String, FileState>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileState {
    /// A hash of the size and the modification time.
    metadata_hash: u64,
    /// `None` for a file beyond the size limits, which is not read.
    pub content_hash: Option<u64>,
    /// Present only for a Rust source that a build compiled. Any other file may be a secret.
    pub source: Option<ByteBuf>,
}

impl PartialEq for FileState {
    fn eq(&self, other: &Self) -> bool {
        match (self.content_hash, other.content_hash) {
            (Some(hash), Some(other_hash)) => hash == other_hash,
            _ => self.metadata_hash == other.metadata_hash,
        }
    }
}

impl Snapshot {
    /// Captures the files that git does not ignore, and the lock file in any case. It keeps the
    /// text of only `compiled_sources`.
    pub fn capture(workspace: &Workspace, compiled_sources: &BTreeSet<String>) -> Self {
        let root = workspace.root();
        let entries = unignored(root, workspace.output_directories(), false).take(MOST_ENTRIES);
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let paths = (files.map(DirEntry::into_path)).chain([root.join("Cargo.lock")]);
        let mut files = Vec::from_iter(paths.filter_map(|path| {
            let details = path.metadata().ok()?;
            let name = path.strip_prefix(root).ok()?.to_str()?;
            let name = name.replace(std::path::MAIN_SEPARATOR, "/");
            Some((details.len(), name, details.modified().ok()))
        }));
        files.sort();
        let (mut code_room, mut data_room) = (MOST_CODE_BYTES, MOST_DATA_BYTES);
        let is_read = Vec::from_iter(files.iter().map(|(size, path, _)| {
            let is_data = !path.ends_with(".rs") && InputKind::of(path) == InputKind::Data;
            let room = if is_data {
                &mut data_room
            } else {
                &mut code_room
            };
            room.checked_sub(*size)
                .inspect(|left| *room = *left)
                .is_some()
        }));
        let read = |((size, path, modified), is_read): ((_, String, _), bool)| {
            let bytes = is_read
                .then(|| std::fs::read(root.join(&path)).ok())
                .flatten();
            let state = FileState {
                metadata_hash: FxBuildHasher.hash_one((size, modified)),
                content_hash: bytes.as_deref().map(FileState::hash_content),
                source: bytes
                    .filter(|_| compiled_sources.contains(&path))
                    .map(ByteBuf::from),
            };
            (path, state)
        };
        Self(files.into_par_iter().zip(is_read).map(read).collect())
    }

    /// As much as a saved run knows of its tree.
    pub fn of_program(program: &Program) -> Self {
        let files = program.files.iter();
        Self(
            files
                .map(|file| (file.path.clone(), FileState::holding(&file.text)))
                .collect(),
        )
    }
}

impl FileState {
    pub fn holding(text: &str) -> Self {
        Self {
            metadata_hash: 0,
            content_hash: Some(Self::hash_content(text.as_bytes())),
            source: Some(ByteBuf::from(text)),
        }
    }

    pub fn hash_content(bytes: &[u8]) -> u64 {
        xxh3_64(bytes)
    }
}

/// The files and folders of `tree` that git does not ignore, and that are neither known for
/// secrets nor vendored by cargo.
pub fn unignored(
    tree: &Path,
    outputs: Vec<PathBuf>,
    follows_links: bool,
) -> impl Iterator<Item = DirEntry> + use<> {
    let mut walk = WalkBuilder::new(tree);
    walk.hidden(false).ignore(false).follow_links(follows_links);
    // Only the rules of a repository around the tree are meant for it.
    let is_within_repository =
        (tree.ancestors().find(|top| top.join(".git").exists())).is_some_and(|top| top != tree);
    walk.parents(is_within_repository)
        .require_git(is_within_repository);
    walk.filter_entry(move |entry| {
        let name = entry.file_name().to_string_lossy();
        let is_private = [".git", ".env", ".envrc", "node_modules"].contains(&&*name)
            || name.starts_with(".env.");
        let is_folder = entry.file_type().is_none_or(|kind| !kind.is_file());
        let is_output = is_folder
            && (outputs.iter().any(|output| output == entry.path())
                || entry.path().join(CACHE_TAG_FILE).exists());
        let is_vendored = is_folder && entry.path().join(".cargo-checksum.json").exists();
        !is_private && !is_output && !is_vendored
    });
    walk.build().flatten()
}
