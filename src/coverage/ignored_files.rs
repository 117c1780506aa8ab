//! Keeps git-ignored source files, which may contain secrets, out of a run that does not need them.

use std::path::Path;

use rayon::prelude::*;

use crate::git;
use crate::spectrum::{Program, Test};

/// Removes from `program` each file that git ignores and in which none of `tests` executed a block,
/// with its functions and blocks, and renumbers the hits of `tests`. Removes nothing without git.
///
/// Invalidates all other file, function and block ids. `program` must have no declarations yet.
pub fn remove_unexecuted_ignored_files(root: &Path, program: &mut Program, tests: &mut [Test]) {
    debug_assert!(program.declarations.is_empty());
    let paths = program.files.iter().map(|file| file.path.as_str());
    let ignored_paths = git::find_ignored_paths(root, paths.clone());
    if ignored_paths.is_empty() {
        return;
    }
    let mut is_file_retained: Vec<_> = paths.map(|path| !ignored_paths.contains(path)).collect();
    for block in tests.iter().flat_map(|test| test.hits.blocks()) {
        is_file_retained[program.function_of(block).file as usize] = true;
    }
    if !is_file_retained.contains(&false) {
        return;
    }
    let mut is_file_retained = is_file_retained.into_iter();
    let file_ids = filter_and_renumber(&mut program.files, |file| {
        is_file_retained.next()?.then_some(file)
    });
    let function_ids = filter_and_renumber(&mut program.functions, |mut function| {
        function.file = file_ids[function.file as usize]?;
        Some(function)
    });
    let block_ids = filter_and_renumber(&mut program.blocks, |mut block| {
        block.function = function_ids[block.function as usize]?;
        Some(block)
    });
    tests
        .par_iter_mut()
        .for_each(|test| test.map_blocks(|block| block_ids[block as usize].into_iter()));
}

/// Applies `filter_map` to `items` in order. Returns each item's new index, or `None` if removed.
fn filter_and_renumber<T>(
    items: &mut Vec<T>,
    mut filter_map: impl FnMut(T) -> Option<T>,
) -> Vec<Option<u32>> {
    let mut new_indices = Vec::with_capacity(items.len());
    for item in std::mem::take(items) {
        let retained_item = filter_map(item);
        new_indices.push(retained_item.is_some().then_some(items.len() as u32));
        items.extend(retained_item);
    }
    new_indices
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use tempfile::TempDir;

    use super::*;
    use crate::spectrum::{Outcome, sample};

    fn run_git(directory: &Path, arguments: &[&str]) {
        let output = Command::new("git")
            .args(arguments)
            .current_dir(directory)
            .env_remove("GIT_DIR")
            .env_remove("GIT_INDEX_FILE")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Creates a repository that ignores `cart.rs`, the first of the sample program's two files.
    fn create_repository() -> TempDir {
        let root = TempDir::new().unwrap();
        run_git(root.path(), &["init", "-q"]);
        fs_err::create_dir(root.path().join("src")).unwrap();
        fs_err::write(root.path().join("src/cart.rs"), "").unwrap();
        fs_err::write(root.path().join(".gitignore"), "cart.rs\n").unwrap();
        root
    }

    #[track_caller]
    fn assert_nothing_is_removed(root: &Path, executed_blocks: &[u32]) {
        let mut program = sample::run().program;
        let mut tests = [sample::test("a", Outcome::Passed, executed_blocks)];
        let expected = (program.clone(), tests.clone());
        remove_unexecuted_ignored_files(root, &mut program, &mut tests);
        assert_eq!((program, tests), expected);
    }

    #[test]
    fn unexecuted_ignored_file_is_removed_and_hits_are_renumbered() {
        let root = create_repository();
        let mut program = sample::run().program;
        let mut tests = [sample::test("a", Outcome::Failed, &[3, 6])];
        remove_unexecuted_ignored_files(root.path(), &mut program, &mut tests);
        let counts = [
            program.files.len(),
            program.functions.len(),
            program.blocks.len(),
        ];
        assert_eq!(counts, [1, 2, 4]);
        assert_eq!(tests[0].hits.blocks().collect::<Vec<_>>(), [0, 3]);
        assert_eq!(program.function_of(3).name, "shop::label::short");
        assert_eq!(program.file_of(3).path, "src/label.rs");
    }

    #[test]
    fn executed_ignored_file_is_retained() {
        assert_nothing_is_removed(create_repository().path(), &[1]);
    }

    #[test]
    fn tracked_file_that_matches_an_ignore_rule_is_retained() {
        let root = create_repository();
        run_git(root.path(), &["add", "--force", "src/cart.rs"]);
        assert_nothing_is_removed(root.path(), &[3]);
    }

    #[test]
    fn file_in_a_submodule_is_retained() {
        let root = create_repository();
        run_git(root.path(), &["init", "-q", "src"]);
        assert_nothing_is_removed(root.path(), &[3]);
    }

    #[test]
    fn nothing_is_removed_without_a_repository() {
        let root = create_repository();
        fs_err::remove_dir_all(root.path().join(".git")).unwrap();
        assert_nothing_is_removed(root.path(), &[3]);
    }

    #[cfg(unix)]
    #[test]
    fn paths_that_git_rejects_do_not_hide_ignored_files() {
        let root = create_repository();
        std::os::unix::fs::symlink("src", root.path().join("link")).unwrap();
        let paths = [
            "../outside.rs",
            "/absolute.rs",
            ":!odd.rs",
            "link/a.rs",
            "src/cart.rs",
        ];
        let ignored_paths = git::find_ignored_paths(root.path(), paths.into_iter());
        assert_eq!(
            ignored_paths.into_iter().collect::<Vec<_>>(),
            ["src/cart.rs"]
        );
    }
}
