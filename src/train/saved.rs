//! Loads a bug from its saved run, and holds what its label says against that run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::spelling::Files;
use super::truth::Truth;
use super::{LoadedBug, json};
use crate::git::{self, History, HistoryRequest};
use crate::memory::Memory;
use crate::source::Snapshot;
use crate::spectrum::Run;
use crate::store;

pub struct SavedBug {
    /// That of the labels file.
    pub(super) folder: PathBuf,
    pub(super) run: PathBuf,
    /// Runs of the same workspace that came before it, oldest first.
    pub(super) earlier: Vec<PathBuf>,
    pub(super) changes: Changes,
    pub(super) truth: Truth,
}

pub(super) enum Changes {
    None,
    Repository {
        root: PathBuf,
        since: Option<String>,
    },
    File(PathBuf),
}

impl SavedBug {
    /// With the past that it would have had after the earlier runs.
    fn load_run(&self) -> Result<Run> {
        if self.earlier.is_empty() {
            return store::load(&self.run);
        }
        let mut memory = Memory::default();
        let mut replay = |path: &PathBuf| {
            let mut run = store::load(path)?;
            memory.begin(Snapshot::of_program(&run.program), &run.cargo_flags);
            memory.conclude(&mut run);
            anyhow::Ok(run)
        };
        self.earlier
            .iter()
            .try_for_each(|path| replay(path).map(drop))?;
        replay(&self.run)
    }

    pub fn load(&self) -> Result<LoadedBug> {
        let run = self.load_run()?;
        let files = Files {
            program: &run.program,
            folder: &self.folder,
            root: match &self.changes {
                Changes::Repository { root, .. } => Some(root),
                Changes::None | Changes::File(_) => None,
            },
        };
        let mut warnings = Vec::new();
        let history = match &self.changes {
            Changes::None => History::default(),
            Changes::Repository { root, since } => {
                ensure!(
                    root.is_dir(),
                    "the repository `{}` is no folder",
                    root.display()
                );
                let request = HistoryRequest {
                    since: since.as_deref(),
                    ages: true,
                };
                git::read(root, &run.program.files, request)?
            }
            Changes::File(path) => read_changes(path, &files, &mut warnings)?,
        };
        let truth = locate_truth(self.truth.clone(), &files, &mut warnings)?;
        warnings.sort();
        warnings.dedup();
        Ok(LoadedBug {
            run,
            history,
            truth,
            warnings,
        })
    }
}

/// Spells the paths as the run does. A fault that is not in the run is no error: it may lie among
/// constants or macros, and then it is a true miss.
fn locate_truth(mut truth: Truth, files: &Files<'_>, warnings: &mut Vec<String>) -> Result<Truth> {
    let faults = (truth.faulty.iter_mut()).map(|fault| (&mut fault.file, fault.line));
    let functions = truth.functions.iter_mut().flatten();
    let functions = functions.map(|function| (&mut function.file, function.lines[0]));
    for (path, line) in faults.chain(functions) {
        let Some(file) = files.find(path)? else {
            warnings.push(format!(
                "the faulty file `{path}` is not in the run, so no fault can be found in it; if the tests build a function from it, {}",
                files.advice(path)
            ));
            continue;
        };
        path.clone_from(&file.path);
        let length = file.text.lines().count();
        if line as usize > length {
            warnings.push(format!(
                "`{path}` ends at line {length}, before the faulty line {line}; count lines in the text that the run saved"
            ));
        }
    }
    Ok(truth)
}

fn read_changes(path: &Path, files: &Files<'_>, warnings: &mut Vec<String>) -> Result<History> {
    let text = json::read_text(path)?;
    let mut parse = || -> Result<History> {
        let written: History = json::parse(&text, "write one JSON object")?;
        let mut history = History {
            since: written.since,
            hunks: locate_keys(written.hunks, files, warnings)?,
            edits: locate_keys(written.edits, files, warnings)?,
            ..History::default()
        };
        for hunks in history.hunks.values_mut() {
            hunks.sort_by_key(|hunk| (hunk.lines.start, hunk.lines.end));
        }
        for edits in history.edits.values_mut() {
            edits.sort_by_key(|edit| edit.age);
        }
        let hunks = history.hunks.values().flatten().map(|hunk| &hunk.lines);
        let edits = history.edits.values().flatten().map(|edit| &edit.lines);
        for lines in hunks.chain(edits) {
            ensure!(
                (1..=lines.end).contains(&lines.start),
                "a range has the start {} and the end {}; count lines from 1, and put the lower one first",
                lines.start,
                lines.end
            );
        }
        Ok(history)
    };
    parse().with_context(|| format!("`{}` holds no valid changes", path.display()))
}

/// Spells the paths as the run does, and joins the entries of those that name one file.
fn locate_keys<T>(
    written: BTreeMap<String, Vec<T>>,
    files: &Files<'_>,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<String, Vec<T>>> {
    let mut located = BTreeMap::<_, Vec<_>>::new();
    for (path, entries) in written {
        match files.find(&path)? {
            Some(file) => (located.entry(file.path.clone()).or_default()).extend(entries),
            None => warnings.push(format!(
                "the changed file `{path}` is not in the run, so its changes are left out; if the tests build a function from it, {}",
                files.advice(&path)
            )),
        }
    }
    Ok(located)
}
