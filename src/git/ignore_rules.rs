//! Matches paths against git's ignore rules.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::repository::Repository;

/// Returns those of `paths`, which are relative to `root`, that are untracked and match an ignore
/// rule. A file in a submodule never does. Returns none if git fails.
///
/// Unlike [`super::ignored`], this does not return a path merely because git does not list it.
pub fn find_ignored_paths<'a>(
    root: &Path,
    paths: impl Iterator<Item = &'a str>,
) -> FxHashSet<&'a str> {
    // One path outside the repository fails a whole query, so those above `root` have their own.
    let (outer_queries, inner_queries): (Vec<_>, Vec<_>) = paths
        .filter(|path| Path::new(path).is_relative())
        .filter_map(|path| Some((path, resolve_query_path(root, path)?)))
        .partition(|(path, _)| path.starts_with("../"));
    let repository = Repository::around(root);
    let mut ignored_paths = FxHashSet::default();
    for queries in outer_queries.chunks(1).chain([&*inner_queries]) {
        if queries.is_empty() {
            continue;
        }
        // The `./` prevents a leading colon from being parsed as pathspec magic.
        let input: String = queries
            .iter()
            .flat_map(|&(_, query_path)| ["./", query_path, "\0"])
            .collect();
        // Git also exits with 1 if no path matches. Without `--no-index` it would expand a sparse
        // index, which writes objects.
        let output = repository
            .ask(&["check-ignore", "--no-index", "-z", "--stdin"], &input)
            .unwrap_or_default();
        let mut matches: FxHashSet<_> = output
            .split('\0')
            .filter_map(|path| path.strip_prefix("./"))
            .collect();
        if matches.is_empty() {
            continue;
        }
        // `:/` selects the whole repository. The listed paths are relative to `root`.
        let Ok(tracked_paths) = repository.list_index(&["--", ":/"]) else {
            continue;
        };
        for path in tracked_paths.split('\0') {
            matches.remove(path);
        }
        let matching_queries = queries
            .iter()
            .filter(|(_, query_path)| matches.contains(query_path));
        ignored_paths.extend(matching_queries.map(|&(path, _)| path));
    }
    ignored_paths
}

/// Returns the path to pass to `git check-ignore`, which rejects one below a symbolic link or in a
/// submodule: the outermost link above `path`, or else `path`. Returns `None` in a submodule.
fn resolve_query_path<'a>(root: &Path, path: &'a str) -> Option<&'a str> {
    let directories = path.match_indices('/').map(|(end, _)| &path[..end]);
    for directory in directories.filter(|directory| !directory.ends_with("..")) {
        let absolute_directory = root.join(directory);
        if absolute_directory.is_symlink() {
            return Some(directory);
        }
        if absolute_directory.join(".git").exists() {
            return None;
        }
    }
    Some(path)
}
