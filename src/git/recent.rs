//! The latest commits, so that a suspect can name the one that changed it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::repository::Repository;
use super::warnings::Warnings;
use super::{PastEdit, ages};
use crate::spectrum::SourceFile;

const RECENT_COMMITS: u32 = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecentCommits {
    /// Newest first.
    commits: Vec<Commit>,
    edits: BTreeMap<String, Vec<PastEdit>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Commit {
    /// Abbreviated.
    pub id: String,
    pub subject: String,
}

impl RecentCommits {
    pub(super) fn read(
        repository: Repository<'_>,
        files: &[SourceFile],
        warnings: &Warnings,
    ) -> Result<Self> {
        let (commits, edits) = rayon::join(
            || repository.subjects("HEAD", RECENT_COMMITS),
            || ages::edits(repository, "HEAD", files, RECENT_COMMITS, warnings),
        );
        let commits = commits?.into_iter();
        Ok(Self {
            commits: commits
                .map(|(id, subject)| Commit { id, subject })
                .collect(),
            edits: edits?,
        })
    }

    /// The newest one that changed any of these lines.
    pub(super) fn changing(&self, path: &str, lines: &[u32]) -> Option<&Commit> {
        let mut edits = self.edits.get(path)?.iter();
        let edit = edits.find(|edit| lines.iter().any(|line| edit.lines.contains(line)))?;
        self.commits.get(edit.age as usize - 1)
    }
}
