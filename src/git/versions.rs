//! Earlier contents of tracked files, which the cache knows only by their hashes.

use std::path::Path;

use super::repository::Repository;

/// Where the tree was most likely to be when a test last passed: at the current commit, at its
/// parent, or before a recent pull, checkout or reset.
const REVISIONS: [&str; 5] = ["HEAD", "HEAD~1", "HEAD@{1}", "HEAD@{2}", "ORIG_HEAD"];

/// Returns the contents that `paths`, which are relative to `root`, had in recent revisions.
pub fn read_recent_versions(root: &Path, paths: &[&str]) -> Vec<Vec<u8>> {
    let repository = Repository::around(root);
    let mut versions = Vec::new();
    // One call for each revision, since git exits at a reflog entry that does not exist.
    for revision in REVISIONS.iter().filter(|_| !paths.is_empty()) {
        let names: Vec<_> = paths
            .iter()
            .map(|path| format!("{revision}:./{path}"))
            .collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let contents = repository.contents(&names).unwrap_or_default();
        versions.extend(contents.into_iter().flatten());
    }
    versions
}
