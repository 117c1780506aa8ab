//! A past commit, checked out away from the user's tree.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::repository::Repository;

/// A Rust file that a commit touched, and its text in the parent if it was there.
pub type ChangedFile = (String, Option<String>);

/// Checks `commit` out in the empty folder `into`, as a clone that borrows the repository's objects
/// and writes nothing to it. Returns where `root` lies in that clone, and what the commit changed.
pub fn check_out(root: &Path, commit: &str, into: &Path) -> Result<(PathBuf, Vec<ChangedFile>)> {
    let repository = Repository::around(root);
    let commit = repository.commit(commit)?;
    let parent = repository.commit(&format!("{commit}^"))?;
    let mut changed = Vec::new();
    for revision in repository.revisions(&[commit.clone(), parent])? {
        if revision.path.ends_with(".rs") {
            changed.push((
                revision.path,
                repository.texts(&[&revision.before])?.pop().flatten(),
            ));
        }
    }
    let folders = repository.ask(&["rev-parse", "--show-toplevel", "--show-prefix"], "")?;
    let (top, prefix) = folders
        .split_once('\n')
        .context("git named no top folder")?;
    let clone = Repository::around(into);
    clone.ask(
        &[
            "clone",
            "--quiet",
            "--shared",
            "--no-checkout",
            "--",
            top,
            ".",
        ],
        "",
    )?;
    // The user's hooks are meant for the user's own checkouts.
    clone.ask(&["config", "core.hooksPath", ".git/no-hooks"], "")?;
    clone.ask(&["checkout", "--quiet", "--detach", &commit], "")?;
    Ok((into.join(prefix.trim_end_matches('\n')), changed))
}
