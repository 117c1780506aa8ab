//! The dependency files that rustc writes beside its outputs, in Makefile syntax.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{BuildMessages, Workspace};

/// Returns the Rust source files of the members that `messages` lists, relative to the workspace
/// root and with forward slashes.
pub fn list_compiled_sources(workspace: &Workspace, messages: &BuildMessages) -> BTreeSet<String> {
    let mut sources = BTreeSet::new();
    for artifact in messages.list_member_artifacts(&workspace.metadata) {
        let outputs = artifact.filenames.iter().map(|path| path.as_std_path());
        let text = outputs
            .flat_map(list_candidate_paths)
            .find_map(|path| std::fs::read_to_string(path).ok());
        let dependencies = parse_dependencies(&text.unwrap_or_default());
        let root_source = artifact.target.src_path.to_string();
        for dependency in dependencies.into_iter().chain([root_source]) {
            if dependency.ends_with(".rs") {
                sources.extend(make_relative(workspace.root(), dependency.as_ref()));
            }
        }
    }
    sources
}

/// The dependency file of `libname-hash.rlib` is `name-hash.d`.
fn list_candidate_paths(output: &Path) -> [PathBuf; 2] {
    let stem = output.file_stem().unwrap_or_default().to_string_lossy();
    [&*stem, stem.strip_prefix("lib").unwrap_or(&stem)]
        .map(|stem| output.with_file_name(format!("{stem}.d")))
}

/// Resolves `..` without reading the file system. Returns `None` for a path outside `root`.
fn make_relative(root: &Path, path: &Path) -> Option<String> {
    let mut components = Vec::new();
    for component in root.join(path).strip_prefix(root).ok()? {
        match component.to_str()? {
            ".." => _ = components.pop()?,
            "." => {}
            name => components.push(name.to_owned()),
        }
    }
    Some(components.join("/"))
}

/// Returns the prerequisites of the first rule. rustc escapes only spaces.
fn parse_dependencies(text: &str) -> Vec<String> {
    let Some((_, list)) = text.lines().find_map(|line| line.split_once(": ")) else {
        return Vec::new();
    };
    list.replace("\\ ", "\0")
        .split_whitespace()
        .map(|path| path.replace('\0', " "))
        .collect()
}

/// Returns `text` with `path` added to the first rule, which is the only one that cargo reads.
pub(super) fn add_dependency(text: &str, path: &Path) -> String {
    let (first_rule, rest) = text.split_once('\n').unwrap_or((text, ""));
    let escaped = path.to_string_lossy().replace(' ', "\\ ");
    format!("{first_rule} {escaped}\n{rest}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_dependency_is_parsed_with_its_spaces() {
        let text = add_dependency("out/a.d: src/a\\ b.rs\n\nsrc/a\\ b.rs:\n", "/c d".as_ref());
        assert_eq!(parse_dependencies(&text), ["src/a b.rs", "/c d"]);
    }

    #[test]
    fn paths_are_made_relative_to_the_root() {
        for (path, expected) in [
            ("src/lib.rs", Some("src/lib.rs")),
            ("/root/tests/../src/a.rs", Some("src/a.rs")),
            ("../outside.rs", None),
            ("/other/a.rs", None),
        ] {
            let relative = make_relative("/root".as_ref(), path.as_ref());
            assert_eq!(relative.as_deref(), expected, "{path}");
        }
    }
}
