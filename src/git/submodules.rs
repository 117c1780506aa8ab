//! The history of files that lie in repositories of their own, below the workspace's root.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use super::repository::Repository;
use super::warnings::Warnings;
use super::{History, HistoryRequest};
use crate::spectrum::SourceFile;

/// A submodule, or a clone that was never registered as one.
pub(super) struct Submodule<'run> {
    folder: &'run str,
    /// With paths that are relative to `folder`.
    files: Vec<SourceFile>,
}

/// The outermost submodules that hold any of `files`.
pub(super) fn holding<'run>(
    parent: Repository<'_>,
    files: &[&'run SourceFile],
) -> Vec<Submodule<'run>> {
    let is_below_root = |file: &&&SourceFile| {
        (Path::new(&file.path).components()).all(|part| matches!(part, Component::Normal(_)))
    };
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for file in files.iter().filter(is_below_root) {
        let slashes = file.path.match_indices('/');
        let mut folders = slashes.map(|(end, _)| &file.path[..end]);
        if let Some(folder) = folders.find(|folder| parent.root.join(folder).join(".git").exists())
        {
            let path = file.path[folder.len() + 1..].to_owned();
            let file = SourceFile::new(path, &file.text);
            by_folder.entry(folder).or_default().push(file);
        }
    }
    (by_folder.into_iter())
        .map(|(folder, files)| Submodule { folder, files })
        .collect()
}

impl Submodule<'_> {
    /// Its history by the paths that `parent` uses, whose own change starts at `parent_base`.
    /// Returns `None` if it has no commit or git cannot read it. The latter adds a warning.
    pub fn read_history(
        &self,
        parent: Repository<'_>,
        parent_base: &str,
        request: HistoryRequest<'_>,
        warnings: &Warnings,
    ) -> Option<History> {
        let root = parent.root.join(self.folder);
        let repository = Repository::around(&root);
        if !super::check_access(repository, warnings) {
            return None;
        }
        // Moving a submodule to another commit is a part of the change. Where the parent recorded
        // no commit, or a shallow clone lacks it, uncommitted work is all that can be told.
        let base = (parent.entry(parent_base, self.folder))
            .and_then(|recorded| repository.commit(&recorded))
            .unwrap_or_else(|_| "HEAD".to_owned());
        let history = super::history(repository, &base, &self.files, request, warnings);
        let history = warnings.check_read(repository, history)?;
        Some(History {
            since: history.since,
            hunks: self.seen_from_parent(history.hunks),
            edits: self.seen_from_parent(history.edits),
            ..History::default()
        })
    }

    fn seen_from_parent<T>(&self, by_path: BTreeMap<String, T>) -> BTreeMap<String, T> {
        (by_path.into_iter())
            .map(|(path, value)| (format!("{}/{path}", self.folder), value))
            .collect()
    }
}
