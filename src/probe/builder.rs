//! Builds changed code, leaving out the mutants that do not compile.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticSpan};

use super::mirror::Mirror;
use super::mutant::{EditedFiles, Mutant};
use super::runner::MutantRunner;
use super::sandbox::ProbeSandbox;
use super::switches::{ErrorSpans, RUNTIME_CRATE, SwitchedCode};
use super::undo::Complaint;
use super::{Budget, ProbeTarget};
use crate::cargo::{
    self, Alteration, Build, Rejected, Relocation, Selection, Workspace, WouldRunAltered,
};
use crate::git::{InputChange, Version};
use crate::process::Limits;
use crate::spectrum::{FileId, InputKind, Program, Suite, SuiteKind};

/// [`super::runtime`] as one file.
pub(super) fn runtime_source() -> String {
    let values = format!("pub mod values {{\n{}}}", include_str!("runtime/values.rs"));
    include_str!("runtime/mod.rs").replace("pub mod values;", &values)
}

pub(super) struct MutantBuilder<'a> {
    workspace: &'a Workspace,
    selection: &'a Selection,
    program: &'a Program,
    budget: &'a Budget<'a>,
    directory: PathBuf,
    mirror: Mirror<'a>,
    sandbox: Arc<ProbeSandbox>,
    spares_host: bool,
}

impl<'a> MutantBuilder<'a> {
    pub fn open(
        target: ProbeTarget<'a>,
        program: &'a Program,
        budget: &'a Budget<'a>,
    ) -> Result<Self> {
        let ProbeTarget {
            workspace,
            selection,
            ..
        } = target;
        let directory = workspace.our_directory().join("probe");
        let copy = directory.join("tree");
        fs_err::create_dir_all(&copy)?;
        let sandbox = ProbeSandbox::new(workspace, &copy, target.sandbox_requirement)?;
        let go_on = || budget.left().map(drop);
        let mirror = Mirror::new(workspace, program, &copy, sandbox.is_enforced(), &go_on)?;
        Ok(Self {
            workspace,
            selection,
            program,
            budget,
            directory,
            mirror,
            sandbox: Arc::new(sandbox),
            spares_host: cargo::is_used_from_outside(workspace),
        })
    }

    pub fn can_mutate(&self, file: FileId) -> bool {
        self.mirror.holds(file)
    }

    /// Builds as many of `mutants` as compile, each behind a switch.
    pub fn build_switches(
        &mut self,
        mut mutants: Vec<Mutant>,
        suites: &BTreeSet<&Suite>,
    ) -> Result<(SwitchedCode, MutantRunner<'a>)> {
        let mut round = 0;
        loop {
            round += 1;
            let switched_code = SwitchedCode::new(self.program, mutants);
            let rejected = match self.build(&switched_code.overlay, suites)? {
                Ok(runner) => return Ok((switched_code, runner)),
                Err(rejected) => rejected,
            };
            mutants = switched_code.survivors(&self.error_spans(&rejected), round);
            if mutants.len() == switched_code.mutants.len() {
                bail!("the copy of the workspace does not compile: {rejected}");
            }
        }
    }

    /// Replaces the programs of the previous build.
    pub fn build(
        &mut self,
        overlay: &EditedFiles,
        suites: &BTreeSet<&Suite>,
    ) -> Result<Result<MutantRunner<'a>, Rejected>> {
        self.mirror.show(overlay)?;
        let relocation = self.mirror.relocation.clone();
        self.build_from(self.workspace, &relocation, self.selection, suites)
    }

    /// Calls `work` on a build in which `changes` are undone. None if cargo can't build that.
    pub fn with_former_inputs<T>(
        &mut self,
        changes: &[&InputChange],
        suites: &BTreeSet<&Suite>,
        work: impl FnOnce(&MutantRunner<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        const LOCK_FILE: &str = "Cargo.lock";
        self.mirror.show(&EditedFiles::new())?;
        let put_current = |mirror: &Mirror<'_>, path: &str| {
            mirror.put(
                path,
                std::fs::read(self.workspace.root().join(path))
                    .ok()
                    .as_deref(),
            )
        };
        // It may be a link to the user's, which cargo would write through.
        put_current(&self.mirror, LOCK_FILE)?;
        let mut selection = self.selection.clone();
        for InputChange { input, former } in changes {
            match former {
                Version::Flags(flags) => selection.code_flags.clone_from(flags),
                Version::Bytes(bytes) => self.mirror.put(&input.path, Some(bytes))?,
                Version::Absent | Version::Unknown => self.mirror.put(&input.path, None)?,
            }
        }
        let built = self.build_as_workspace(&selection, suites);
        self.budget.left()?;
        let result = built.ok().map(|runner| work(&runner)).transpose();
        let files = changes
            .iter()
            .filter(|change| change.input.kind != InputKind::Flags);
        for path in files.map(|change| &*change.input.path).chain([LOCK_FILE]) {
            put_current(&self.mirror, path)?;
        }
        result
    }

    /// Has cargo work on the copy's own manifests and build scripts.
    fn build_as_workspace(
        &mut self,
        selection: &Selection,
        suites: &BTreeSet<&Suite>,
    ) -> Result<MutantRunner<'a>> {
        let manifest = self
            .mirror
            .relocation
            .moved(&self.workspace.current_manifest());
        // Cargo would take the copy of a package that is no member for the user's own, and replace its build.
        let target = match cargo::has_local_outsiders(self.workspace) {
            true => self.directory.join("apart"),
            false => self.workspace.metadata.target_directory.clone().into(),
        };
        let copy = Workspace::locate(Some(&manifest), Some(&target))?;
        let relocation = self.mirror.relocation.within_copy();
        Ok(self.build_from(&copy, &relocation, selection, suites)??)
    }

    fn build_from(
        &mut self,
        workspace: &Workspace,
        relocation: &Relocation,
        selection: &Selection,
        suites: &BTreeSet<&Suite>,
    ) -> Result<Result<MutantRunner<'a>, Rejected>> {
        let limits = Limits {
            time: self.budget.left()?,
            output_bytes: 0,
            memory_bytes: None,
        };
        let (conditions, _directories) = self.sandbox.prepare_build(limits)?;
        let alteration = Alteration {
            confinement: &conditions.confinement,
            variables: &conditions.variables,
            directory: &self.directory,
            relocation,
            spares_host: self.spares_host,
            support_name: RUNTIME_CRATE,
            support_source: &runtime_source(),
        };
        // Cargo does not take `--doc` together with other targets.
        let (doctests, binaries): (Vec<_>, Vec<_>) = suites
            .iter()
            .partition(|suite| suite.kind == SuiteKind::Doc);
        let mut whole: Option<Build> = None;
        for group in [binaries, doctests]
            .iter()
            .filter(|group| !group.is_empty())
        {
            let built = cargo::build_altered(
                workspace,
                &selection.narrowed_to(group),
                &alteration,
                self.budget.left()?,
                self.budget.stop,
            );
            self.budget.left()?;
            if built
                .as_ref()
                .is_err_and(anyhow::Error::is::<WouldRunAltered>)
                && !self.spares_host
            {
                self.spares_host = true;
                return self.build_from(workspace, relocation, selection, suites);
            }
            match (built.map_err(anyhow::Error::downcast), &mut whole) {
                (Ok(build), None) => whole = Some(build),
                (Ok(build), Some(whole)) => whole.doctests = build.doctests,
                (Err(rejected), _) => return Ok(Err(rejected?)),
            }
        }
        let Some(build) = whole else {
            bail!("there are no tests to build")
        };
        self.budget.start();
        self.mirror.show_programs(&build, selection.triple())?;
        let spools = self.directory.join("doctests");
        Ok(Ok(MutantRunner::new(
            build,
            self.budget,
            self.sandbox.clone(),
            spools,
        )))
    }

    pub fn error_spans(&self, Rejected(errors): &Rejected) -> Vec<ErrorSpans> {
        errors.iter().map(|error| self.spans_of(error)).collect()
    }

    pub fn complaints(&self, Rejected(errors): &Rejected) -> Vec<Complaint> {
        let complaint = |error: &Diagnostic| {
            let with_notes = [error].into_iter().chain(&error.children);
            Complaint {
                message: error.message.clone(),
                spans: with_notes.flat_map(|own| self.spans_of(own)).collect(),
            }
        };
        errors.iter().map(complaint).collect()
    }

    /// The primary span comes first, and a span inside a macro is followed by its calls.
    fn spans_of(&self, error: &Diagnostic) -> ErrorSpans {
        let mut spans: Vec<_> = error.spans.iter().collect();
        spans.sort_by_key(|span| !span.is_primary);
        let with_calls = |span| {
            std::iter::successors(Some(span), |span: &&DiagnosticSpan| {
                Some(&span.expansion.as_ref()?.span)
            })
        };
        let place = |span: &DiagnosticSpan| {
            let file = self.mirror.file_named(&span.file_name)?;
            Some((file, span.byte_start as usize..span.byte_end as usize))
        };
        spans
            .into_iter()
            .flat_map(with_calls)
            .filter_map(place)
            .collect()
    }
}
