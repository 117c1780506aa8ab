//! Reads the workspace's files, following each target's modules as rustc does.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use cargo_metadata::{Metadata, Target};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::paths::Paths;
use super::syntax::{ModulePath, Outline};
use crate::spectrum::SourceFile;

/// The source files of a workspace. Each is read once, so that its text can't change under us.
pub struct Sources {
    paths: Paths,
    roots: Vec<Visit>,
    /// The files that some target's modules reach, by real path.
    module_files: OnceLock<FxHashMap<PathBuf, Arc<File>>>,
    by_printed_path: Mutex<FxHashMap<PathBuf, Option<Arc<File>>>>,
}

/// One file, and its place in its crate.
#[derive(Debug)]
pub struct File {
    pub source: SourceFile,
    pub outline: Outline,
    /// Absent for a file that is generated, or whose path a macro computes.
    pub module: Option<Module>,
    /// As of just after it was read.
    pub modified: SystemTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Starts with the crate's name.
    pub path: String,
    /// Whether only test, bench or example targets and `cfg(test)` modules reach it.
    pub is_test_code: bool,
}

/// A file to read as a module.
#[derive(Clone)]
struct Visit {
    path: PathBuf,
    children_folder: PathBuf,
    module: Module,
}

impl Sources {
    /// Reads nothing yet. `remaps` are the (from, to) pairs of `--remap-path-prefix`.
    pub fn new(metadata: &Metadata, remaps: Vec<(String, String)>) -> Self {
        let members = metadata.workspace_packages();
        let targets = members.iter().flat_map(|member| &member.targets);
        let root = |target: &Target| {
            let module = Module {
                path: target.name.replace('-', "_"),
                is_test_code: target.is_test() || target.is_bench() || target.is_example(),
            };
            Visit::owning_its_folder(target.src_path.clone().into(), module)
        };
        Self {
            paths: Paths::new(metadata, remaps),
            roots: targets
                .filter(|target| !target.is_custom_build())
                .map(root)
                .collect(),
            module_files: OnceLock::new(),
            by_printed_path: Mutex::default(),
        }
    }

    /// Reads every target's modules now, if that hasn't been done.
    pub fn load(&self) {
        self.module_files();
    }

    /// The workspace's file at a path from a coverage mapping, a panic or a backtrace.
    pub fn find(&self, printed: &Path) -> Option<Arc<File>> {
        let module_files = self.module_files();
        let mut known = self.by_printed_path.lock().unwrap();
        if let Some(file) = known.get(printed) {
            return file.clone();
        }
        let file = self.paths.real_paths(printed).find_map(|real| {
            if let Some(file) = module_files.get(&real) {
                return Some(file.clone());
            }
            let read = || {
                self.paths
                    .is_in_workspace(&real)
                    .then(|| self.read(&real, None))?
            };
            known.entry(real.clone()).or_insert_with(read).clone()
        });
        known.insert(printed.to_owned(), file.clone());
        file
    }

    /// The name that a file under the workspace root had, if there is now nothing at `printed`.
    pub fn deleted(&self, printed: &Path) -> Option<String> {
        self.paths.missing(printed)
    }

    /// Whether the only targets with this crate name are tests, benches or examples.
    pub fn is_test_crate(&self, name: &str) -> bool {
        let mut roots = self
            .roots
            .iter()
            .filter(|root| root.module.path == name)
            .peekable();
        roots.peek().is_some() && roots.all(|root| root.module.is_test_code)
    }

    /// The files that some target's modules reach, by real path.
    ///
    /// Test modules wait until the others are done, so that a file that both share is ranked.
    pub fn module_files(&self) -> &FxHashMap<PathBuf, Arc<File>> {
        self.module_files.get_or_init(|| {
            let mut files = FxHashMap::default();
            let mut waiting = self.roots.clone();
            while !waiting.is_empty() {
                let only_tests = waiting.iter().all(|visit| visit.module.is_test_code);
                let is_due = |visit: &mut Visit| only_tests || !visit.module.is_test_code;
                let mut due = Vec::new();
                let mut claimed = rustc_hash::FxHashSet::default();
                for visit in waiting.extract_if(.., is_due) {
                    if let Ok(real) = dunce::canonicalize(&visit.path)
                        && !files.contains_key(&real)
                        && claimed.insert(real.clone())
                    {
                        due.push((real, visit));
                    }
                }
                let read = due.into_par_iter().filter_map(|(real, visit)| {
                    let file = self.read(&real, Some(visit.module.clone()))?;
                    Some((visit.children(&file.outline), real, file))
                });
                for (children, real, file) in read.collect::<Vec<_>>() {
                    waiting.extend(children);
                    files.insert(real, file);
                }
            }
            files
        })
    }

    fn read(&self, real: &Path, module: Option<Module>) -> Option<Arc<File>> {
        let source = SourceFile::new(self.paths.name(real), &fs_err::read_to_string(real).ok()?);
        Some(Arc::new(File {
            modified: fs_err::metadata(real).ok()?.modified().ok()?,
            outline: Outline::new(&source.text),
            source,
            module,
        }))
    }
}

impl Visit {
    /// A crate root, a `mod.rs` or a file named by its path, whose children lie beside it.
    fn owning_its_folder(path: PathBuf, module: Module) -> Self {
        Self {
            children_folder: path.with_file_name(""),
            path,
            module,
        }
    }

    /// Every place where a child may be. Those that don't exist are dropped later.
    fn children(&self, outline: &Outline) -> Vec<Self> {
        let mut visits = Vec::new();
        for child in &outline.children {
            let separator = if child.module.is_empty() { "" } else { "::" };
            let module = Module {
                path: format!("{}{separator}{}", self.module.path, child.module),
                is_test_code: self.module.is_test_code || child.is_test_code,
            };
            let path = match &child.path {
                ModulePath::Beside(path) => self.path.with_file_name("").join(path),
                ModulePath::AmongChildren(path) => self.children_folder.join(path),
                ModulePath::Stem(stem) => {
                    visits.push(Self {
                        path: self.children_folder.join(format!("{stem}.rs")),
                        children_folder: self.children_folder.join(stem),
                        module: module.clone(),
                    });
                    self.children_folder.join(stem).join("mod.rs")
                }
            };
            visits.push(Self::owning_its_folder(path, module));
        }
        visits
    }
}
