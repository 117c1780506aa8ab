//! Finds the file of a run that a person meant, however they spelled its path.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::spectrum::{Program, SourceFile};

/// `written`, as seen from `folder`. Labels travel between systems, so either slash parts folders.
pub(super) fn path_from(folder: &Path, written: &str) -> PathBuf {
    folder.join(written.replace('\\', "/"))
}

/// A run's files, and what is known of where they lay.
pub(super) struct Files<'a> {
    pub program: &'a Program,
    /// That of the labels file.
    pub folder: &'a Path,
    /// The workspace's root, if the label names it. A run does not record it.
    pub root: Option<&'a Path>,
}

impl<'a> Files<'a> {
    /// The file at a path that starts at the workspace's root, at the labels' folder or at the top
    /// of the disk. A run holds only files with instrumented code, so there may be none.
    pub fn find(&self, written: &str) -> Result<Option<&'a SourceFile>> {
        let tidied = tidy(written);
        if let Some(file) = self.named(written).or_else(|| self.named(&tidied)) {
            return Ok(Some(file));
        }
        let full = real(&self.folder.join(&tidied));
        let base = real(self.root.unwrap_or(self.folder));
        // Without a root, the labels may lie at any depth within the workspace.
        let depth = if self.root.is_some() { 1 } else { usize::MAX };
        let tails: Vec<_> = (base.ancestors().take(depth))
            .filter_map(|root| full.strip_prefix(root).ok())
            .collect();
        let found: Vec<_> = (tails.iter())
            .filter_map(|tail| self.named(&tidy(&tail.to_string_lossy())))
            .collect();
        let is_absolute = matches!(tidied.as_bytes(), [b'/', ..] | [_, b':', b'/', ..]);
        let is_below_root = self.root.is_some() && !tails.is_empty();
        match found[..] {
            [file] => Ok(Some(file)),
            [one, other, ..] => bail!(
                "`{written}` could be `{}` or `{}`; write it as one of those",
                one.path,
                other.path
            ),
            [] if is_absolute && !is_below_root => bail!(
                "`{written}` is an absolute path, and the run does not record where its workspace lay; {}",
                self.advice(written)
            ),
            [] => Ok(None),
        }
    }

    /// How to correct a path that was not found.
    pub fn advice(&self, written: &str) -> String {
        let written = tidy(written).to_lowercase();
        let remoteness = |file: &&SourceFile| {
            let path = file.path.to_lowercase();
            let pairs = path.rsplit('/').zip(written.rsplit('/'));
            let shared_parts = pairs.take_while(|(a, b)| a == b).count();
            let has_other_parts = shared_parts < path.split('/').count();
            let distance = strsim::levenshtein(&path, &written);
            (Reverse(shared_parts), has_other_parts, distance)
        };
        let nearest = self.program.files.iter().min_by_key(remoteness);
        let example = nearest.map_or("src/lib.rs", |file| &file.path);
        format!("write the path from the workspace's root, as in `{example}`")
    }

    fn named(&self, path: &str) -> Option<&'a SourceFile> {
        Some(&self.program.files[self.program.find_file(path)? as usize])
    }
}

/// With single forward slashes, and without the `.` and `..` that can be worked out. The file
/// need not exist any more, so the disk can't be asked.
fn tidy(written: &str) -> String {
    let written = written.trim();
    let mut parts = Vec::new();
    for part in written.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let top = if written.starts_with(['/', '\\']) {
        "/"
    } else {
        ""
    };
    format!("{top}{}", parts.join("/"))
}

/// Absolute, and free of links as far as it exists.
fn real(path: &Path) -> PathBuf {
    // An empty path, which is the folder of a bare file name, names nothing by itself.
    let path = Path::new(".").join(path);
    let resolved = path.ancestors().find_map(|start| {
        Some((dunce::canonicalize(start).ok()?).join(path.strip_prefix(start).ok()?))
    });
    resolved.unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `ROOT` stands for the workspace, and the labels lie in its folder `folder`.
    #[track_caller]
    fn check(folder: &str, knows_root: bool, written: &str, expected: &str) {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(folder);
        fs_err::create_dir_all(&folder).unwrap();
        let paths = ["../shared/lib.rs", "cart/src/lib.rs", "src/lib.rs"];
        let program = Program {
            files: paths.map(|path| SourceFile::new(path.into(), "")).into(),
            ..Program::default()
        };
        let files = Files {
            program: &program,
            folder: &folder,
            root: knows_root.then_some(root.path()),
        };
        match files.find(&written.replace("ROOT", root.path().to_str().unwrap())) {
            Ok(file) => assert_eq!(file.map_or("none", |file| &file.path), expected),
            Err(error) => assert!(
                expected.contains('`') && error.to_string().ends_with(expected),
                "{error}"
            ),
        }
    }

    #[test]
    fn every_spelling_of_a_path_finds_its_file() {
        for written in [
            "./src/lib.rs",
            r".\src\lib.rs",
            "src//lib.rs ",
            "cart/../src/./lib.rs",
            "../src/lib.rs",
            "ROOT/src/lib.rs",
        ] {
            check("runs", false, written, "src/lib.rs");
        }
        check("runs", false, "ROOT/cart/src/lib.rs", "cart/src/lib.rs");
        check("runs", false, r"..\shared\lib.rs", "../shared/lib.rs");
        check("cart", true, "ROOT/cart/src/lib.rs", "cart/src/lib.rs");
    }

    #[test]
    fn another_file_is_not_taken_for_one_whose_path_ends_alike() {
        check("", false, "money/src/lib.rs", "none");
        check("", true, "ROOT/money/src/lib.rs", "none");
        check("", false, "ROOT/money/src/lib.rs", "as in `src/lib.rs`");
        check(
            "",
            false,
            r"Q:\shop\cart\src\lib.rs",
            "as in `cart/src/lib.rs`",
        );
        check(
            "cart",
            false,
            "ROOT/cart/src/lib.rs",
            "`src/lib.rs` or `cart/src/lib.rs`; write it as one of those",
        );
    }
}
