//! Paths as a reader can click them, and commands as they can paste them.

use std::path::{Component, Path, PathBuf};

use super::rerun::command_line;
use crate::spectrum::Location;
use crate::text::escape_controls;

/// Spells the workspace's paths as seen from another folder, so that they can be clicked there.
#[derive(Clone, Debug, Default)]
pub struct Viewpoint {
    root: PathBuf,
    folder: PathBuf,
    /// What a later command needs to find the same run. Nothing, for the last run of the project here.
    run_arguments: Vec<String>,
}

impl Viewpoint {
    /// Both paths are absolute. The default viewpoint is the workspace's root.
    pub fn new(root: &Path, folder: &Path) -> Self {
        Self {
            root: root.to_owned(),
            folder: folder.to_owned(),
            run_arguments: Vec::new(),
        }
    }

    pub fn with_run_arguments(self, run_arguments: Vec<String>) -> Self {
        Self {
            run_arguments,
            ..self
        }
    }

    /// A command of ours on the same run.
    pub fn command(&self, words: &[&str]) -> String {
        let run = self.run_arguments.iter().map(String::as_str);
        command_line(
            ["cargo", "faultloc"]
                .iter()
                .chain(words)
                .copied()
                .chain(run),
        )
    }

    /// "src/lib.rs:3:5".
    pub fn location(&self, Location { file, line, column }: &Location) -> String {
        escape_controls(&format!("{}:{line}:{}", self.path(file), column.max(&1)))
    }

    pub fn path(&self, file: &str) -> String {
        let target = self.root.join(file);
        let pairs = target.components().zip(self.folder.components());
        let shared = pairs.take_while(|(a, b)| a == b).count();
        if Path::new(file).has_root() || (shared == 0 && target.is_absolute()) {
            return target.to_string_lossy().into_owned();
        }
        let up = self.folder.components().skip(shared);
        let steps = (up.map(|_| Component::ParentDir)).chain(target.components().skip(shared));
        let steps: Vec<_> = steps
            .map(|step| step.as_os_str().to_string_lossy())
            .collect();
        steps.join("/")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_spelled_from_the_viewpoint() {
        let from = |folder| Viewpoint::new(Path::new("/repo/rust"), Path::new(folder));
        assert_eq!(Viewpoint::default().path("a/src/lib.rs"), "a/src/lib.rs");
        assert_eq!(from("/repo").path("a/src/lib.rs"), "rust/a/src/lib.rs");
        assert_eq!(from("/repo/rust/a").path("a/src/lib.rs"), "src/lib.rs");
        assert_eq!(from("/repo/rust/b").path("a/src/lib.rs"), "../a/src/lib.rs");
        assert_eq!(from("/repo/rust/b").path("/rustc/x.rs"), "/rustc/x.rs");
    }
}
