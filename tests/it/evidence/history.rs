//! What is read from real git repositories, in the states that users leave them in.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_faultloc::internals::{History, HistoryRequest, SourceFile, read_history};
use tempfile::TempDir;

pub(super) const FIVE: &str =
    "fn one() {}\nfn two() {}\nfn three() {}\nfn four() {}\nfn five() {}\n";

/// A repository whose workspace lies two folders below its top.
pub(super) struct Repository {
    pub(super) top: TempDir,
    pub(super) root: PathBuf,
}

impl Repository {
    fn new() -> Self {
        let top = TempDir::new().unwrap();
        let root = top.path().join("code/my workspace");
        fs_err::create_dir_all(&root).unwrap();
        run_git(top.path(), &["init", "-q", "-b", "main"]);
        Self { top, root }
    }

    pub(super) fn with(files: &[(&str, &str)]) -> Self {
        let repository = Self::new();
        repository.commit(files);
        repository
    }

    pub(super) fn git(&self, arguments: &[&str]) {
        run_git(&self.root, arguments);
    }

    pub(super) fn write(&self, path: &str, text: &str) -> SourceFile {
        let full = self.root.join(path);
        fs_err::create_dir_all(full.parent().unwrap()).unwrap();
        fs_err::write(full, text).unwrap();
        SourceFile::new(path.to_owned(), text)
    }

    pub(super) fn commit(&self, files: &[(&str, &str)]) -> Vec<SourceFile> {
        let files = files.iter().map(|(path, text)| self.write(path, text));
        let files = files.collect();
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "Change"]);
        files
    }

    pub(super) fn read(&self, files: &[SourceFile], since: Option<&str>) -> History {
        read_history(&self.root, files, HistoryRequest { since, ages: true }).unwrap()
    }

    pub(super) fn snapshot(&self) -> BTreeMap<PathBuf, (Vec<u8>, std::time::SystemTime)> {
        let entries = walkdir::WalkDir::new(self.top.path()).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        let state = |path: &Path| {
            let modified = path.metadata().unwrap().modified().unwrap();
            (path.to_owned(), (fs_err::read(path).unwrap(), modified))
        };
        files.map(|file| state(file.path())).collect()
    }
}

pub(super) fn run_git(directory: &Path, arguments: &[&str]) {
    let settings = [
        "user.name=Test",
        "user.email=test@example.invalid",
        "commit.gpgsign=false",
        "maintenance.auto=false",
    ];
    let output = Command::new("git")
        .args(settings.iter().flat_map(|setting| ["-c", setting]))
        .args(arguments)
        .current_dir(directory)
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

pub(super) fn changed(history: &History) -> Vec<(&str, Range<u32>)> {
    let paths = history.hunks.keys();
    paths
        .flat_map(|path| (history.hunks(path).iter()).map(|hunk| (&**path, hunk.lines.clone())))
        .collect()
}

#[test]
fn staged_unstaged_and_untracked_work_all_count_and_nothing_is_written() {
    let odd = "src/-größe [1] 'x'.rs";
    let repository = Repository::with(&[("a.rs", FIVE), (odd, FIVE), (".gitignore", "made/")]);
    for (key, value) in [
        ("diff.external", "false"),
        ("diff.noprefix", "true"),
        ("color.ui", "always"),
        ("core.quotepath", "true"),
    ] {
        repository.git(&["config", key, value]);
    }
    repository.write("a.rs", &FIVE.replace("two", "second"));
    repository.git(&["add", "a.rs"]);
    let both = FIVE.replace("two", "second").replace("five", "fifth");
    let files = [
        repository.write("a.rs", &both),
        repository.write("made/ignored.rs", FIVE),
        repository.write("new.rs", "fn a() {}\nfn b() {}\n"),
        repository.write(odd, &FIVE.replace("fn three() {}\n", "")),
    ];
    let before = repository.snapshot();
    let history = repository.read(&files, None);
    let expected = [
        ("a.rs", 2..3),
        ("a.rs", 5..6),
        ("new.rs", 1..3),
        (odd, 3..3),
    ];
    assert_eq!(changed(&history), expected);
    assert_eq!(history.hunks(odd)[0].removed, ["fn three() {}"]);
    assert!(repository.snapshot() == before);
}

#[test]
fn lines_are_those_of_the_saved_text_whatever_happened_to_the_file_since() {
    let repository = Repository::with(&[("a.rs", FIVE)]);
    let saved = [repository.write("a.rs", &FIVE.replace("four", "fourth"))];
    repository.write("a.rs", &format!("fn zero() {{}}\n{FIVE}"));
    assert_eq!(changed(&repository.read(&saved, None)), [("a.rs", 4..5)]);
}

#[test]
fn comments_layout_line_ends_and_renames_are_not_changes() {
    let windows = format!("\u{feff}{}", FIVE.replace('\n', "\r\n"));
    let long = "fn f() {\n    g(1, \"a b\");\n}\n";
    let repository = Repository::with(&[("a.rs", &windows), ("b.rs", long), ("c.rs", FIVE)]);
    fs_err::remove_file(repository.root.join("c.rs")).unwrap();
    let wrapped = "/// New.\nfn f() { // Why.\n\n\tg(\n1,\n\"a b\",\n);\n}\n";
    let mut files = [
        repository.write("a.rs", FIVE),
        repository.write("b.rs", wrapped),
        repository.write("c/mod.rs", &FIVE.replace("five", "fifth")),
    ];
    let history = repository.read(&files, None);
    assert_eq!(changed(&history), [("c/mod.rs", 5..6)]);

    files[1] = repository.write("b.rs", &long.replace("a b", "a  b"));
    assert_eq!(changed(&repository.read(&files, None))[0], ("b.rs", 2..3));
}

#[test]
fn since_counts_the_branch_and_not_what_landed_elsewhere() {
    let repository = Repository::with(&[("a.rs", FIVE)]);
    repository.git(&["branch", "topic"]);
    repository.commit(&[("a.rs", &FIVE.replace("one", "first"))]);
    repository.git(&["checkout", "-q", "topic"]);
    let files = repository.commit(&[("a.rs", &FIVE.replace("three", "third"))]);
    assert_eq!(changed(&repository.read(&files, None)), []);
    let history = repository.read(&files, Some("main"));
    assert_eq!(changed(&history), [("a.rs", 3..4)]);

    for name in ["mian", "--output=x", "", "main\nmain"] {
        let request = HistoryRequest {
            since: Some(name),
            ages: false,
        };
        let error = read_history(&repository.root, &files, request).unwrap_err();
        assert!(format!("{error:#}").contains("git knows no commit"));
    }
}

#[test]
fn no_repository_no_commit_and_a_shallow_clone_all_work() {
    let plain = TempDir::new().unwrap();
    let files = [SourceFile::new("a.rs".to_owned(), FIVE)];
    let history = read_history(plain.path(), &files, HistoryRequest::default());
    assert_eq!(history.unwrap(), History::default());

    let repository = Repository::new();
    repository.write("a.rs", FIVE);
    assert_eq!(repository.read(&files, None), History::default());

    repository.commit(&[]);
    repository.commit(&[("a.rs", &FIVE.replace("two", "second"))]);
    let origin = repository.top.path().to_str().unwrap();
    run_git(
        plain.path(),
        &["clone", "-q", "--no-local", "--depth=1", origin, "."],
    );
    let root = plain.path().join("code/my workspace");
    let request = HistoryRequest {
        since: None,
        ages: true,
    };
    let history = read_history(&root, &files, request).unwrap();
    assert_eq!(changed(&history), [("a.rs", 2..3)]);
    assert_eq!(history.edits("a.rs"), []);
}

#[test]
fn earlier_edits_are_followed_to_the_lines_where_they_stand_now() {
    let repository = Repository::with(&[("a.rs", FIVE)]);
    let text = FIVE.replace("four", "fourth");
    repository.commit(&[("a.rs", &text)]);
    repository.commit(&[("notes.txt", "")]);
    let text = format!("fn zero() {{}}\n{}", text.replace("fourth", "vier"));
    repository.commit(&[("a.rs", &text)]);
    let files = [repository.write("a.rs", &format!("// A comment.\n\n{text}"))];
    let history = repository.read(&files, None);
    let edits = history.edits("a.rs").iter();
    let edits: Vec<_> = edits.map(|edit| (edit.age, edit.lines.clone())).collect();
    assert_eq!(edits, [(1, 3..4), (1, 7..8), (3, 7..8)]);
}

/// Makes `folder` a repository, and commits all that it holds.
fn commit_within(repository: &Repository, folder: &str) {
    let folder = repository.root.join(folder);
    run_git(&folder, &["init", "-q"]);
    run_git(&folder, &["add", "-A"]);
    run_git(&folder, &["commit", "-qm", "Change"]);
}

#[test]
fn a_submodule_is_compared_with_the_commit_that_its_parent_recorded() {
    let (member, nested) = ("libs/a b/src/lib.rs", "libs/a b/deep/lib.rs");
    let repository = Repository::with(&[("notes.txt", "")]);
    repository.write(member, FIVE);
    repository.write(nested, FIVE);
    commit_within(&repository, "libs/a b/deep");
    commit_within(&repository, "libs/a b");
    repository.git(&["-C", "libs/a b", "rm", "-q", "--cached", "deep"]);
    repository.git(&["-C", "libs/a b", "submodule", "add", "/unused", "deep"]);
    let recorded = FIVE.replace("one", "first");
    repository.write(member, &recorded);
    commit_within(&repository, "libs/a b");
    repository.git(&["submodule", "add", "/unused", "libs/a b"]);
    repository.commit(&[]);
    repository.git(&["submodule", "absorbgitdirs"]);
    repository.git(&["branch", "start"]);

    let committed = recorded.replace("two", "second");
    repository.write(member, &committed);
    commit_within(&repository, "libs/a b");
    let new = "libs/a b/src/new.rs";
    let files = [
        repository.write(nested, &FIVE.replace("five", "fifth")),
        repository.write(member, &committed.replace("four", "fourth")),
        repository.write(new, "fn new() {}\n"),
    ];
    let all = [(nested, 5..6), (member, 2..3), (member, 4..5), (new, 1..2)];
    let before = repository.snapshot();
    let history = repository.read(&files, None);
    assert!(repository.snapshot() == before);
    assert_eq!(changed(&history), all);
    assert_eq!(
        history.edits(member),
        [cargo_faultloc::internals::PastEdit {
            lines: 1..2,
            age: 1
        }]
    );

    repository.commit(&[]);
    let uncommitted = [(nested, 5..6), (member, 4..5), (new, 1..2)];
    assert_eq!(changed(&repository.read(&files, None)), uncommitted);
    assert_eq!(changed(&repository.read(&files, Some("start"))), all);
}

#[test]
fn a_submodule_with_no_recorded_commit_gives_its_uncommitted_work() {
    let repository = Repository::with(&[("a.rs", FIVE)]);
    repository.write("member/a.rs", FIVE);
    commit_within(&repository, "member");
    let files = [
        repository.write("a.rs", &FIVE.replace("one", "first")),
        repository.write("member/a.rs", &FIVE.replace("two", "second")),
    ];
    assert_eq!(
        changed(&repository.read(&files, None)),
        [("a.rs", 1..2), ("member/a.rs", 2..3)]
    );
}

#[test]
fn a_fix_names_the_lines_it_changed_and_those_around_what_it_added() {
    let repository = Repository::with(&[("a.rs", FIVE), ("b.rs", FIVE)]);
    let fixed = FIVE.replace("one", "first");
    repository.commit(&[("a.rs", &fixed.replace("fn five", "fn more() {}\nfn five"))]);
    let with_test = format!("fn test() {{}}\n\n{FIVE}");
    let files = ["a.rs", "b.rs"].map(|path| SourceFile::new(path.to_owned(), &with_test));
    let lines = cargo_faultloc::internals::fixed_lines(&repository.root, &files, "HEAD").unwrap();
    assert_eq!(lines, [3, 6, 7].map(|line| ("a.rs".to_owned(), line)));
}
