//! Notices whether the authoritative run has changed the user's tree.

use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use crate::cargo::{BuildMessages, CACHE_TAG_FILE, Workspace};

/// Reading more would take a noticeable time. A larger tree is assumed to have changed.
const MAX_ENTRY_COUNT: usize = 50_000;

/// Returns the later of `start_time` and the end of `user_build`. Build scripts and cargo itself
/// may write in the tree before that.
pub(super) fn compute_test_start_time(
    user_build: &BuildMessages,
    start_time: SystemTime,
) -> SystemTime {
    let artifacts = user_build.artifacts.iter();
    artifacts
        .filter(|artifact| !artifact.fresh)
        .flat_map(|artifact| &artifact.filenames)
        .filter_map(|path| path.metadata().ok()?.modified().ok())
        .fold(start_time, SystemTime::max)
}

/// Returns whether anything in the tree changed after `test_start_time`.
pub(super) fn is_tree_modified(workspace: &Workspace, test_start_time: SystemTime) -> bool {
    let outputs = workspace.output_directories();
    let is_skipped = |entry: &DirEntry| {
        // A change to a repository shows in its references and logs, without its many objects.
        let is_bulk = [".git/objects", ".git/lfs", "node_modules"]
            .iter()
            .any(|end| entry.path().ends_with(end));
        entry.depth() > 0
            && entry.file_type().is_dir()
            && (is_bulk
                || outputs.iter().any(|output| output == entry.path())
                || entry.path().join(CACHE_TAG_FILE).exists())
    };
    let entries = WalkDir::new(workspace.tree())
        .into_iter()
        .filter_entry(|entry| !is_skipped(entry));
    entries.flatten().enumerate().any(|(index, entry)| {
        index == MAX_ENTRY_COUNT || is_modified_after(entry.path(), test_start_time)
    })
}

pub(super) fn is_modified_after(path: &Path, time: SystemTime) -> bool {
    let metadata = path.symlink_metadata().ok();
    metadata.and_then(|metadata| get_change_time(&metadata)) > Some(time)
}

/// Unlike the modification time, this changes with a file's mode too, and cannot be set back.
#[cfg(unix)]
fn get_change_time(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let seconds = metadata.ctime().try_into().ok()?;
    Some(SystemTime::UNIX_EPOCH + std::time::Duration::new(seconds, metadata.ctime_nsec() as u32))
}

#[cfg(not(unix))]
fn get_change_time(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}
