//! The labels file: one bug on each line, in JSON.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::fix::FixedBug;
use super::json;
use super::saved::{Changes, SavedBug};
use super::spelling::path_from;
use super::truth::{FaultyFunction, FaultyLine, Truth};
use crate::cargo::Selection;

/// The scenario of a bug that names none.
pub(super) const USUAL_SCENARIO: &str = "all";

/// Reads the flags in a label's `cargo_args`.
type ParseSelection = fn(Vec<String>) -> Result<Selection>;

/// Paths in the file are relative to its folder.
pub fn read_labels(path: &Path, parse_selection: ParseSelection) -> Result<Vec<LabelledBug>> {
    let text = json::read_text(path)?;
    let folder = path.parent().unwrap_or(path);
    // Files that were joined end to end each bring their byte-order mark.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}'));
    (lines.zip(1..))
        .filter(|(line, _)| !line.trim().is_empty())
        .map(|(line, number)| {
            (parse_line(line).and_then(|line| line.resolve(folder, parse_selection)))
                .with_context(|| format!("line {number} of `{}` is no valid label", path.display()))
        })
        .collect()
}

fn parse_line(line: &str) -> Result<Line> {
    const ONE_A_LINE: &str = "write each label as one JSON object, on a line of its own";
    ensure!(
        line.trim_start().starts_with('{'),
        "it does not start with `{{`; {ONE_A_LINE}, or if this is a table, end its name in `.csv`"
    );
    json::parse(line, ONE_A_LINE)
}

pub struct LabelledBug {
    pub name: String,
    pub group: String,
    pub scenario: String,
    pub source: BugSource,
    /// The model whose ranking its edit or its experiments amend, if not the built-in one.
    pub model: Option<PathBuf>,
}

pub enum BugSource {
    Saved(SavedBug),
    Fixed(Box<FixedBug>),
}

impl LabelledBug {
    /// A bug of the workspace at `root`, to be run with all its members' tests.
    pub fn of_fix(root: &Path, commit: &str) -> Self {
        let bug = FixedBug {
            root: root.to_owned(),
            commit: commit.to_owned(),
            selection: Selection::whole_workspace(),
        };
        Self {
            name: commit.to_owned(),
            group: commit.to_owned(),
            scenario: USUAL_SCENARIO.to_owned(),
            source: BugSource::Fixed(Box::new(bug)),
            model: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    name: Option<String>,
    group: Option<String>,
    scenario: Option<String>,
    fix: Option<String>,
    cargo_args: Option<Vec<String>>,
    run: Option<String>,
    #[serde(default)]
    earlier: Vec<String>,
    repository: Option<String>,
    since: Option<String>,
    changes: Option<String>,
    model: Option<String>,
    #[serde(default)]
    faulty: Vec<FaultyLine>,
    functions: Option<Vec<FaultyFunction>>,
}

impl Line {
    fn resolve(self, folder: &Path, parse_selection: ParseSelection) -> Result<LabelledBug> {
        let repository = self.repository.map(|path| path_from(folder, &path));
        let (usual_name, source) = match (self.fix, self.run) {
            (Some(commit), None) => {
                ensure!(
                    self.faulty.is_empty()
                        && self.functions.is_none()
                        && self.earlier.is_empty()
                        && self.since.is_none()
                        && self.changes.is_none(),
                    "`faulty`, `functions`, `earlier`, `since` and `changes` go with `run`, not with `fix`"
                );
                let bug = FixedBug {
                    root: repository.unwrap_or_else(|| folder.join(".")),
                    commit: commit.clone(),
                    selection: self
                        .cargo_args
                        .map_or_else(|| Ok(Selection::whole_workspace()), parse_selection)?,
                };
                (commit, BugSource::Fixed(Box::new(bug)))
            }
            (None, Some(run)) => {
                ensure!(
                    self.cargo_args.is_none(),
                    "`cargo_args` goes with `fix`, not with `run`"
                );
                ensure!(
                    !self.faulty.is_empty(),
                    "`faulty` must list at least one line"
                );
                let changes = match (repository, self.since, self.changes) {
                    (None, None, None) => Changes::None,
                    (Some(root), since, None) => Changes::Repository { root, since },
                    (None, None, Some(path)) => Changes::File(path_from(folder, &path)),
                    _ => bail!("give either `changes`, or `repository` and perhaps `since`"),
                };
                let truth = Truth {
                    faulty: self.faulty,
                    functions: self.functions,
                };
                truth.check()?;
                let bug = SavedBug {
                    folder: folder.to_owned(),
                    run: path_from(folder, &run),
                    earlier: self
                        .earlier
                        .iter()
                        .map(|path| path_from(folder, path))
                        .collect(),
                    changes,
                    truth,
                };
                (run, BugSource::Saved(bug))
            }
            _ => bail!("give either `run` or `fix`"),
        };
        let name = trimmed("name", self.name, &usual_name)?;
        Ok(LabelledBug {
            group: trimmed("group", self.group, &name)?,
            scenario: trimmed("scenario", self.scenario, USUAL_SCENARIO)?,
            name,
            source,
            model: self.model.map(|path| path_from(folder, &path)),
        })
    }
}

/// A table's cells are trimmed and can't be empty, and a label must mean the same once it is saved
/// in one.
fn trimmed(key: &str, given: Option<String>, usual: &str) -> Result<String> {
    let text = given.as_deref().unwrap_or(usual).trim();
    ensure!(
        !text.is_empty(),
        "`{key}` is empty; fill it in or leave it out"
    );
    Ok(text.to_owned())
}
