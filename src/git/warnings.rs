//! Warnings for the report, about evidence that git could not supply.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Error, Result};

use super::repository::Repository;
use crate::text::escape_controls;

/// Collects at most one warning per repository and kind, from any thread.
#[derive(Default)]
pub(super) struct Warnings(Mutex<BTreeMap<(PathBuf, WarningKind), String>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum WarningKind {
    RepositoryAccess,
    ObjectRead,
    Conversion,
}

impl Warnings {
    /// Records that git cannot open `repository`.
    pub fn add_access_error(&self, repository: Repository<'_>, error: &Error) {
        let error = format!("{error:#}");
        // Git's own advice has the path of the top-level directory, quoted for the shell.
        let trust_command = error
            .lines()
            .map(str::trim)
            .find(|line| line.starts_with("git config --global --add safe.directory"));
        let message = match trust_command {
            Some(command) => format!(
                "git refuses to read this repository because another user owns it, so changes and \
                 commits are not used as evidence; if you trust it, run `{command}`"
            ),
            None => format!(
                "git cannot open the repository of `{}`, so changes and commits are not used as \
                 evidence ({}); make `git status` work there",
                repository.root.display(),
                get_first_line(&error)
            ),
        };
        self.insert(repository, WarningKind::RepositoryAccess, &message);
    }

    /// Records that git cannot read an object of `repository`.
    pub fn add_read_error(&self, repository: Repository<'_>, error: &Error) {
        let message = describe_read_error(repository, error);
        self.insert(repository, WarningKind::ObjectRead, &message);
    }

    /// Returns the value of `result`, or records its error with [`Self::add_read_error`].
    pub fn check_read<T>(&self, repository: Repository<'_>, result: Result<T>) -> Option<T> {
        result
            .inspect_err(|error| self.add_read_error(repository, error))
            .ok()
    }

    /// Records that the filter or the working-tree encoding of `path` failed.
    pub fn add_conversion_error(&self, repository: Repository<'_>, path: &str, error: &Error) {
        let message = format!(
            "git cannot apply the `filter` or `working-tree-encoding` attribute of `{path}`, so \
             changes to such files are not used as evidence ({}); check the attribute and the \
             filter's configuration",
            get_first_line(&format!("{error:#}"))
        );
        self.insert(repository, WarningKind::Conversion, &message);
    }

    pub fn into_messages(self) -> Vec<String> {
        let messages = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        messages.into_values().collect()
    }

    /// Keeps the lexicographically first message, so that thread order does not affect the report.
    fn insert(&self, repository: Repository<'_>, kind: WarningKind, message: &str) {
        let message = escape_controls(message);
        let mut messages = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (repository.root.to_owned(), kind);
        if messages.get(&key).is_none_or(|other| message < *other) {
            messages.insert(key, message);
        }
    }
}

/// Names the cause of `error`, a failure to read an object of `repository`, and its remedy.
pub(super) fn describe_read_error(repository: Repository<'_>, error: &Error) -> String {
    let root = repository.root.display();
    if repository.is_partial_clone() {
        format!(
            "this partial clone lacks objects of earlier commits, so some changes and commits are \
             not used as evidence; to download them, run `git fetch --refetch --no-filter` in `{root}`"
        )
    } else {
        format!(
            "git cannot read part of the repository, so some changes and commits are not used as \
             evidence ({}); to diagnose it, run `git fsck` in `{root}`",
            get_first_line(&format!("{error:#}"))
        )
    }
}

fn get_first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
