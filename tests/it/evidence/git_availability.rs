//! Repositories that lack objects or files, or that git refuses to open.

use cargo_faultloc::internals::{HistoryRequest, SourceFile, read_history};
use tempfile::TempDir;

use super::git_attributes::list_changed_inputs;
use super::history::{FIVE, Repository, changed, run_git};
use crate::project::{Output, Project};

const FETCH_COMMAND: &str = "`git fetch --refetch --no-filter`";

/// Clones, with `filter`, a repository whose last two commits change lines 2 and 4 of `a.rs`.
/// Returns the origin, the clone and the current sources.
fn create_partial_clone(filter: &str) -> (Repository, Repository, Vec<SourceFile>) {
    let origin = Repository::with(&[("a.rs", FIVE)]);
    let text = FIVE.replace("two", "second");
    origin.commit(&[("a.rs", &text)]);
    let files = origin.commit(&[("a.rs", &text.replace("four", "fourth"))]);
    origin.git(&["config", "uploadpack.allowFilter", "true"]);
    let top = TempDir::new().unwrap();
    let origin_path = origin.top.path().to_str().unwrap();
    let arguments = ["clone", "--no-local", "--filter", filter, origin_path, "."];
    run_git(top.path(), &arguments);
    let root = top.path().join("code/my workspace");
    (origin, Repository { top, root }, files)
}

#[test]
fn partial_clone_gives_a_warning_and_attributes_no_line_to_a_commit() {
    for filter in ["blob:none", "tree:0"] {
        let (_origin, clone, files) = create_partial_clone(filter);
        let files = [clone.write("a.rs", &files[0].text.replace("five", "fifth"))];
        let snapshot = clone.snapshot();
        let history = clone.read(&files, None);
        assert!(clone.snapshot() == snapshot);
        assert_eq!(changed(&history), [("a.rs", 5..6)]);
        assert_eq!(history.edits("a.rs"), []);
        assert_eq!(history.commit_of("a.rs", &[2]), None);
        assert_eq!(history.warnings.len(), 1);
        assert!(history.warnings[0].contains(FETCH_COMMAND));

        clone.git(&["fetch", "--refetch", "--no-filter"]);
        let history = clone.read(&files, None);
        assert!(history.warnings.is_empty());
        assert!(history.commit_of("a.rs", &[2]).is_some());
    }
}

#[test]
fn since_names_the_remedy_for_missing_objects() {
    let (_origin, clone, files) = create_partial_clone("blob:none");
    assert!(clone.read(&files, Some("HEAD~2")).warnings[0].contains(FETCH_COMMAND));

    let (_origin, clone, files) = create_partial_clone("tree:0");
    let request = HistoryRequest {
        since: Some("HEAD~2"),
        ages: false,
    };
    let error = read_history(&clone.root, &files, request).unwrap_err();
    assert!(format!("{error:#}").contains(FETCH_COMMAND));
}

#[test]
fn files_outside_a_sparse_checkout_are_not_removed_or_renamed() {
    for index_option in ["--no-sparse-index", "--sparse-index"] {
        let repository = Repository::with(&[
            ("src/a.rs", "fn a() {}\n"),
            ("src/deleted.txt", "a"),
            ("omitted/b.rs", FIVE),
            ("omitted/data.txt", "b"),
        ]);
        repository.git(&["sparse-checkout", "set", "--cone", index_option, "src"]);
        assert!(!repository.root.join("omitted").exists());
        repository.write("omitted/untracked.txt", "");
        fs_err::remove_file(repository.root.join("src/deleted.txt")).unwrap();
        let files = [
            repository.write("src/a.rs", "fn a() {}\n"),
            repository.write("src/new.rs", FIVE),
        ];
        let snapshot = repository.snapshot();
        let history = repository.read(&files, None);
        assert!(repository.snapshot() == snapshot);
        assert_eq!(changed(&history), [("src/new.rs", 1..6)]);
        assert_eq!(list_changed_inputs(&history), [("src/deleted.txt", 1)]);
        assert!(history.warnings.is_empty());
    }
}

#[test]
fn unreadable_submodule_gives_a_warning() {
    let repository = Repository::with(&[("a.rs", FIVE)]);
    repository.write("member/.git", "gitdir: ../missing\n");
    let files = [repository.write("member/a.rs", FIVE)];
    let warnings = repository.read(&files, None).warnings;
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].contains("git cannot open the repository"));
}

#[test]
fn report_names_safe_directory_when_another_user_owns_the_repository() {
    let project = Project::library("fn one() -> u8 { 2 }\n#[test] fn t() { assert_eq!(one(), 1) }");
    project.commit();
    let mut command = project.faultloc_command(&["--lib", "--format=json"]);
    command
        .env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_CONFIG_GLOBAL", project.root.join("missing"));
    let report = Output::of(&mut command).expect_code(100).json();
    let warning = report["warnings"][0].as_str().unwrap();
    assert!(warning.contains("run `git config --global --add safe.directory "));
}
