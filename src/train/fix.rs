//! Brings a past bug back from the commit that fixed it, in a copy of the repository.
//!
//! The copy holds the fix's tests, and all other code as it was before.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use similar::{Algorithm, DiffTag};

use super::LoadedBug;
use super::truth::{FaultyLine, Truth};
use crate::cargo::{Selection, Workspace};
use crate::collect::{self, Options};
use crate::git::{self, HistoryRequest};
use crate::runner::Observer;
use crate::source::Sources;
use crate::source::syntax::Outline;

pub struct FixedBug {
    /// The workspace's folder within its repository.
    pub(super) root: PathBuf,
    pub(super) commit: String,
    pub(super) selection: Selection,
}

impl FixedBug {
    /// Runs the tests on the bug. Bugs that share `scratch` share their dependencies' builds.
    pub fn rebuild(&self, scratch: &Path, observer: &dyn Observer) -> Result<LoadedBug> {
        let copy = tempfile::tempdir_in(scratch)?;
        let (root, changed) = git::check_out(&self.root, &self.commit, copy.path())?;
        ensure!(
            is_within(copy.path(), &root),
            "in that commit, `{}` lies behind a symbolic link; name the folder that the link led to as the `repository`",
            self.root.display()
        );
        let workspace = Workspace::locate(
            Some(&root.join("Cargo.toml")),
            Some(&scratch.join("target")),
        )?;
        ensure!(
            dunce::canonicalize(workspace.root())? == dunce::canonicalize(&root)?,
            "`{}` is not the root of its workspace; name that as the `repository`",
            self.root.display()
        );
        undo_all_but_tests(&workspace, &root, changed)?;
        let options = Options {
            selection: self.selection.clone(),
            // An undone fix can make a test hang, and nobody watches a training run.
            timeout: Some(std::time::Duration::from_mins(5)),
            ..Options::default()
        };
        let run = collect::collect(&workspace, &options, &mut Default::default(), observer)?;
        ensure!(!observer.stop().is_requested(), "interrupted");
        ensure!(
            !run.spectrum().failing.is_empty(),
            "no test fails with the fix undone; name only commits that a test tells from their parent"
        );
        let files = &run.program.files;
        let history = git::read(
            &root,
            files,
            HistoryRequest {
                since: Some("HEAD^"),
                ages: true,
            },
        )?;
        let faulty = git::fixed_lines(&root, files, "HEAD")?;
        let faulty = faulty
            .into_iter()
            .map(|(file, line)| FaultyLine { file, line })
            .collect();
        Ok(LoadedBug {
            run,
            history,
            truth: Truth {
                faulty,
                functions: None,
            },
            warnings: Vec::new(),
        })
    }
}

fn undo_all_but_tests(
    workspace: &Workspace,
    root: &Path,
    changed: Vec<git::ChangedFile>,
) -> Result<()> {
    let sources = Sources::new(&workspace.metadata, Vec::new());
    sources.load();
    for (path, before) in changed {
        let path = root.join(path);
        if !is_within(root, &path) {
            continue;
        }
        let fixed = sources.find(&path);
        let module = fixed.as_ref().and_then(|file| file.module.as_ref());
        match (before, &fixed) {
            _ if module.is_some_and(|module| module.is_test_code) => {}
            (Some(before), Some(fixed)) => {
                fs_err::write(&path, with_tests_of(&before, &fixed.source.text))?
            }
            (Some(before), None) => {
                fs_err::create_dir_all(path.parent().unwrap_or(root))?;
                fs_err::write(&path, before)?;
            }
            (None, _) => fs_err::remove_file(&path)?,
        }
    }
    Ok(())
}

/// Whether `path` lies below `folder` with no link on the way, as any link could lead out of it.
fn is_within(folder: &Path, path: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|steps| {
        let mut reached = folder.to_owned();
        steps.components().all(|step| {
            reached.push(step);
            matches!(step, Component::Normal(_)) && !reached.is_symlink()
        })
    })
}

/// The text `before`, with its test code replaced by that of `after`.
fn with_tests_of(before: &str, after: &str) -> String {
    let (before, after) = (marked_lines(before), marked_lines(after));
    let mut merged: Vec<(bool, &str)> = Vec::new();
    for operation in similar::capture_diff_slices(Algorithm::Myers, &before, &after) {
        let (tag, old, new) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            merged.extend(&before[old]);
            continue;
        }
        // A test module that is open has to end before other code follows.
        let is_in_tests = merged.last().is_some_and(|line| line.0);
        let continuing = after[new.clone()]
            .iter()
            .take_while(|line| is_in_tests && line.0)
            .count();
        let (continuing, rest) = after[new].split_at(continuing);
        merged.extend(continuing);
        merged.extend(before[old].iter().filter(|line| !line.0));
        merged.extend(rest.iter().filter(|line| line.0));
    }
    merged
        .into_iter()
        .flat_map(|(_, line)| [line, "\n"])
        .collect()
}

/// Each line, and whether it is test code.
fn marked_lines(text: &str) -> Vec<(bool, &str)> {
    let outline = Outline::new(text);
    let mut end = 0;
    let mark = |line: &str| {
        end += line.len();
        outline.is_test_code(end - line.trim_start().len().max(1))
    };
    text.split_inclusive('\n')
        .map(mark)
        .zip(text.lines())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes and gives lines that are joined by bars.
    #[track_caller]
    fn check(before: &str, after: &str, expected: &str) {
        let merged = with_tests_of(&before.replace('|', "\n"), &after.replace('|', "\n"));
        assert_eq!(merged.trim_end().replace('\n', "|"), expected);
    }

    #[test]
    fn a_first_test_module_is_kept_and_a_new_helper_is_not() {
        check(
            "fn f() {|1|}",
            "fn f() {|g()|}|fn g() {|2|}|#[cfg(test)]|mod t {|#[test]|fn a() {|}|}",
            "fn f() {|1|}|#[cfg(test)]|mod t {|#[test]|fn a() {|}|}",
        );
    }

    #[test]
    fn changed_tests_next_to_changed_code_stay_apart() {
        check(
            "#[test]|fn a() { old() }|fn f() { 1 }|#[test]|fn gone() {}",
            "#[test]|fn a() { new() }|fn f() { 2 }|/// Why.|#[test]|fn b() {}",
            "#[test]|fn a() { new() }|fn f() { 1 }|#[test]|fn b() {}",
        );
    }
}
