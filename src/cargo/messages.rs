//! The machine-readable lines in cargo's output: its JSON messages, and the invocations that our
//! shims record.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use cargo_metadata::{Artifact, Message, Metadata};

use super::Invocation;
use super::files::map_program;
use super::invocation::MARKER;
use crate::spectrum::{Suite, SuiteKind};

const JSON_PREFIX: &str = "{\"reason\":";

/// What cargo has reported about one build.
#[derive(Clone, Default)]
pub struct BuildMessages {
    pub artifacts: Vec<Artifact>,
    /// Whether the build succeeded. `None` until it has finished.
    pub is_success: Option<bool>,
    pub(super) invocations: Vec<Invocation>,
    /// The directories that build scripts name in `rustc-link-search`.
    pub(super) library_directories: BTreeSet<PathBuf>,
    /// Empty if cargo renders the diagnostics itself.
    pub(super) errors: Vec<Diagnostic>,
}

impl BuildMessages {
    /// Returns whether `line`, which may be incomplete, is one that [`Self::read_line`] consumes.
    pub fn is_machine_readable(line: &str) -> bool {
        line.starts_with(JSON_PREFIX) || line.starts_with(MARKER)
    }

    /// Records `line`, and returns whether it was machine-readable.
    pub fn read_line(&mut self, line: &str) -> Result<bool> {
        let line = line.trim_end();
        if let Some(invocation) = Invocation::parse(line) {
            self.invocations.push(invocation?);
            return Ok(true);
        }
        // After the build, such a line comes from a test.
        if !line.starts_with(JSON_PREFIX) || self.is_success.is_some() {
            return Ok(false);
        }
        match serde_json::from_str(line) {
            Ok(Message::CompilerArtifact(artifact)) => self.artifacts.push(artifact),
            Ok(Message::BuildFinished(finished)) => self.is_success = Some(finished.success),
            Ok(Message::BuildScriptExecuted(script)) => {
                let paths = script.linked_paths.iter().map(|path| {
                    let path = path.as_str();
                    path.split_once('=').map_or(path, |(_kind, path)| path)
                });
                self.library_directories.extend(paths.map(PathBuf::from));
            }
            Ok(Message::CompilerMessage(compiler_message))
                if compiler_message.message.level == DiagnosticLevel::Error =>
            {
                self.errors.push(compiler_message.message);
            }
            _ => {}
        }
        Ok(true)
    }

    /// Returns each test executable with its artifact.
    pub fn list_test_executables(&self) -> impl Iterator<Item = (&Path, &Artifact)> {
        self.artifacts
            .iter()
            .filter(|artifact| artifact.profile.test)
            .filter_map(|artifact| Some((artifact.executable.as_ref()?.as_std_path(), artifact)))
    }

    /// Returns the doctest suite of the library `crate_name`, which cargo prints after "Doc-tests".
    pub fn find_doctest_suite(&self, crate_name: &str, metadata: &Metadata) -> Option<Suite> {
        let libraries = self.artifacts.iter().filter(|artifact| {
            artifact.target.name.replace('-', "_") == crate_name
                && get_suite_kind(artifact) == SuiteKind::Lib
        });
        // A dependency can have the same crate name as a member.
        let library = libraries
            .max_by_key(|artifact| metadata.workspace_members.contains(&artifact.package_id))?;
        Some(Suite {
            package: get_package_name(library, metadata),
            kind: SuiteKind::Doc,
            target: crate_name.to_owned(),
            has_harness: true,
        })
    }

    pub fn list_member_artifacts<'a>(
        &'a self,
        metadata: &'a Metadata,
    ) -> impl Iterator<Item = &'a Artifact> {
        self.artifacts
            .iter()
            .filter(|artifact| metadata.workspace_members.contains(&artifact.package_id))
    }
}

/// Returns the suite of `artifact`, whose test binary is `executable`.
pub fn identify_suite(
    executable: &Path,
    artifact: &Artifact,
    metadata: &Metadata,
) -> Result<Suite> {
    // Asking the binary would run a plain `main`, and `harness = false` does not distinguish that
    // from libtest-mimic. Both harnesses contain this help text for `--list`.
    let has_harness = contains_text(executable, "List all tests and benchmarks")?;
    Ok(Suite {
        package: get_package_name(artifact, metadata),
        kind: get_suite_kind(artifact),
        target: artifact.target.name.clone(),
        has_harness,
    })
}

/// Returns whether `executable` uses libtest itself, which unlike libtest-mimic accepts several filters.
pub fn uses_libtest(executable: &Path) -> Result<bool> {
    contains_text(executable, "Run tests in random order")
}

fn contains_text(executable: &Path, text: &str) -> Result<bool> {
    let bytes = map_program(executable).context("could not inspect a test binary")?;
    Ok(memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

fn get_suite_kind(artifact: &Artifact) -> SuiteKind {
    let kind = artifact.target.kind.first().map(ToString::to_string);
    SuiteKind::from_target_kind(&kind.unwrap_or_default())
}

pub(super) fn get_package_name(artifact: &Artifact, metadata: &Metadata) -> String {
    let mut members = metadata.packages.iter();
    match members.find(|package| package.id == artifact.package_id) {
        Some(package) => package.name.to_string(),
        None => parse_package_name(&artifact.package_id.repr).to_owned(),
    }
}

/// Reads a package ID specification: `URL#name@version`, or `URL/name#version`.
fn parse_package_name(package_id: &str) -> &str {
    let (url, fragment) = package_id.rsplit_once('#').unwrap_or((package_id, ""));
    match fragment.split_once('@') {
        Some((name, _version)) => name,
        None => url.rsplit('/').next().unwrap_or(url),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn package_name_is_read_from_both_forms_of_id() {
        assert_eq!(parse_package_name("path+file:///a/b#c@0.1.0"), "c");
        assert_eq!(parse_package_name("path+file:///a/b#0.1.0"), "b");
    }
}
