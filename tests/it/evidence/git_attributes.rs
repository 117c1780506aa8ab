//! Files whose blobs differ from their working-tree form: filters, `ident`, encodings and LFS.

use cargo_faultloc::internals::{History, PastEdit};

use super::history::{FIVE, Repository, changed};

/// Returns the path and the first differing line of each changed file that is not code.
pub(super) fn list_changed_inputs(history: &History) -> Vec<(&str, u32)> {
    let inputs = history.inputs.iter().map(|change| &change.input);
    inputs.map(|input| (&*input.path, input.line)).collect()
}

/// Commits `a.rs`, and then enables the filter `name` for it and for `data.txt`.
fn create_filtered_repository(name: &str, clean: &str, smudge: &str) -> Repository {
    let repository = Repository::with(&[("a.rs", FIVE)]);
    repository.git(&["config", &format!("filter.{name}.clean"), clean]);
    repository.git(&["config", &format!("filter.{name}.smudge"), smudge]);
    let attributes = format!("/a.rs filter={name}\n/data.txt filter={name}\n");
    repository.write(".gitattributes", &attributes);
    repository.git(&["add", "--renormalize", "."]);
    repository
}

#[test]
fn filtered_files_are_compared_in_their_working_tree_form() {
    let rot13 = "tr a-z n-za-m";
    let repository = create_filtered_repository("rot13", rot13, rot13);
    repository.commit(&[("data.txt", "one\ntwo\n")]);
    let committed_text = FIVE.replace("two", "second");
    let files = repository.commit(&[("a.rs", &committed_text)]);
    let history = repository.read(&files, None);
    assert_eq!(changed(&history), []);
    assert_eq!(list_changed_inputs(&history), []);
    assert_eq!(
        history.edits("a.rs"),
        [PastEdit {
            lines: 2..3,
            age: 1
        }]
    );

    repository.write("data.txt", "one\nthree\n");
    let files = [repository.write("a.rs", &committed_text.replace("four", "fourth"))];
    let snapshot = repository.snapshot();
    let history = repository.read(&files, None);
    assert_eq!(changed(&history), [("a.rs", 4..5)]);
    assert_eq!(history.hunks("a.rs")[0].removed, ["fn four() {}"]);
    assert_eq!(list_changed_inputs(&history), [("data.txt", 2)]);
    assert!(history.warnings.is_empty());
    assert!(repository.snapshot() == snapshot);
}

#[test]
fn content_that_a_clean_filter_discards_is_not_a_change() {
    let repository = create_filtered_repository("strip", "sed /output/d", "cat");
    repository.commit(&[("data.txt", "input\noutput\n")]);
    assert_eq!(list_changed_inputs(&repository.read(&[], None)), []);
}

#[test]
fn failing_filter_gives_a_warning_and_no_change() {
    let repository = create_filtered_repository("broken", "tr a-z n-za-m", "false");
    repository.commit(&[]);
    let files = [repository.write("a.rs", &FIVE.replace("two", "second"))];
    let history = repository.read(&files, None);
    assert_eq!(changed(&history), []);
    assert_eq!(history.warnings.len(), 1);
    assert!(history.warnings[0].contains("attribute of `a.rs`"));
}

#[test]
fn ident_expansion_is_not_a_change() {
    let text = format!("const ID: &str = \"$Id$\";\n{FIVE}");
    let repository = Repository::with(&[
        (".gitattributes", "* ident\n"),
        ("a.rs", &text),
        ("data.txt", "$Id$\n"),
    ]);
    repository.write("data.txt", "$Id: 1a2b $\n");
    let expanded_text = text.replace("$Id$", "$Id: 3c4d $");
    let files = repository.commit(&[("a.rs", &expanded_text.replace("two", "second"))]);
    let history = repository.read(&files, Some("HEAD~"));
    assert_eq!(changed(&history), [("a.rs", 3..4)]);
    assert_eq!(list_changed_inputs(&history), []);
}

#[test]
fn working_tree_encoding_is_not_a_change() {
    let repository = Repository::with(&[
        (".gitattributes", "*.txt working-tree-encoding=UTF-16LE\n"),
        ("data.txt", "a\0\n\0"),
    ]);
    assert_eq!(list_changed_inputs(&repository.read(&[], None)), []);
    repository.write("data.txt", "b\0\n\0");
    let history = repository.read(&[], None);
    assert_eq!(list_changed_inputs(&history), [("data.txt", 1)]);
}

#[test]
fn lfs_file_is_compared_by_digest_without_running_the_filter() {
    let pointer = "version https://git-lfs.github.com/spec/v1\n\
        oid sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\nsize 3\n";
    let repository = Repository::with(&[("data.txt", pointer)]);
    repository.write(".gitattributes", "data.txt filter=lfs\n");
    for key in [
        "filter.lfs.clean",
        "filter.lfs.smudge",
        "filter.lfs.process",
    ] {
        repository.git(&["config", key, "touch filter-ran"]);
    }
    for (content, expected_change_count) in [(pointer, 0), ("abc", 0), ("abd", 1)] {
        repository.write("data.txt", content);
        let snapshot = repository.snapshot();
        let history = repository.read(&[], None);
        assert_eq!(history.inputs.len(), expected_change_count, "{content}");
        assert!(repository.snapshot() == snapshot);
    }
}

#[test]
fn binary_files_that_differ_only_in_invalid_utf8_are_changed() {
    let repository = Repository::with(&[("a.rs", FIVE)]);
    fs_err::write(repository.root.join("data.bin"), b"\xfe").unwrap();
    repository.commit(&[]);
    fs_err::write(repository.root.join("data.bin"), b"\xff").unwrap();
    let history = repository.read(&[], None);
    assert_eq!(list_changed_inputs(&history), [("data.bin", 1)]);
}
