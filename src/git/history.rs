//! What has changed in a workspace since some earlier state. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::recent::{Commit, RecentCommits};
use super::{InputChange, Version};
use crate::spectrum::{Change, ChangedLines, Program};

/// Changes to code. Those to comments, blank lines, spacing and line ends don't count.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct History {
    /// The earlier state in words, such as the revision that the user named. Without it, the hunks are uncommitted work.
    pub since: Option<String>,
    /// By path, in order of line.
    pub hunks: BTreeMap<String, Vec<Hunk>>,
    /// By path, newest first.
    pub edits: BTreeMap<String, Vec<PastEdit>>,
    /// Changes to all but the run's source files.
    #[serde(skip)]
    pub inputs: Vec<InputChange>,
    /// All that has changed since the branch left the default one, if that is more than uncommitted work.
    #[serde(skip)]
    pub branch: Option<Box<History>>,
    #[serde(skip)]
    pub recent: RecentCommits,
    /// Why git could not supply some evidence, each with its remedy. Control characters are escaped.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl History {
    /// With no changes yet.
    pub fn since_last_pass() -> Self {
        Self {
            since: Some("the test last passed".to_owned()),
            ..Self::default()
        }
    }

    /// "in your working tree", or "since main".
    pub fn when(&self) -> String {
        match &self.since {
            Some(state) => format!("since {state}"),
            None => "in your working tree".to_owned(),
        }
    }

    /// Itself, and then the wider change of the branch if there is one.
    pub fn with_branch(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.branch.as_deref())
    }

    /// What a run keeps of it, which is none of the earlier text.
    pub fn outline(&self, since_run: u32, program: &Program) -> Change {
        let files = (0..).zip(&program.files);
        let lines = files.flat_map(|(file, source)| {
            self.hunks(&source.path)
                .iter()
                .map(move |hunk| ChangedLines {
                    file,
                    lines: hunk.lines.clone(),
                    replaces: !hunk.removed.is_empty(),
                })
        });
        Change {
            since_run,
            lines: lines.collect(),
            inputs: self.inputs.iter().map(|own| own.input.clone()).collect(),
        }
    }

    /// Good for ranking, but nothing in it can be undone.
    pub fn from_outline(change: &Change, program: &Program) -> Self {
        let mut history = Self::since_last_pass();
        for changed in &change.lines {
            let path = program.files[changed.file as usize].path.clone();
            history.hunks.entry(path).or_default().push(Hunk {
                lines: changed.lines.clone(),
                removed: Vec::from_iter(changed.replaces.then(String::new)),
            });
        }
        history
            .inputs
            .extend(change.inputs.iter().map(|input| InputChange {
                input: input.clone(),
                former: Version::Unknown,
            }));
        history
    }

    /// Whether it changed any of the lines from `first` to `last`, or deleted code among them.
    pub fn touches(&self, path: &str, first: u32, last: u32) -> bool {
        let hunks = self.hunks(path);
        let next = hunks.get(hunks.partition_point(|hunk| hunk.lines.end <= first));
        next.is_some_and(|hunk| hunk.lines.start <= last)
    }

    /// The recent commit that last changed any of these lines, but for those changed since `HEAD`.
    pub fn commit_of(&self, path: &str, lines: &[u32]) -> Option<&Commit> {
        let is_committed = |&line: &u32| self.since.is_some() || !self.touches(path, line, line);
        let lines = Vec::from_iter(lines.iter().copied().filter(is_committed));
        self.recent.changing(path, &lines)
    }

    pub fn hunks(&self, path: &str) -> &[Hunk] {
        self.hunks.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn edits(&self, path: &str) -> &[PastEdit] {
        self.edits.get(path).map_or(&[], Vec::as_slice)
    }
}

/// One part of the change under test.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Hunk {
    /// Lines of the run's text. When empty, code was only deleted, just before `lines.start`.
    pub lines: Range<u32>,
    /// The lines that stood there before.
    pub removed: Vec<String>,
}

/// One part of an earlier commit.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct PastEdit {
    /// Where that code, or what replaced it, stands in the run's text.
    pub lines: Range<u32>,
    /// In commits: 1 is the last one before the change under test.
    pub age: u32,
}
