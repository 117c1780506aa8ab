//! Programs that tests have cargo build for them, whose mappings can be read only afterwards.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use crate::cargo::{self, Build, Workspace};
use crate::coverage::Decoder;

pub(super) struct NestedBuilds<'a> {
    workspace: &'a Workspace,
    build: &'a Build,
    /// The path and modification time of each program that has been read or needs no reading.
    known_programs: Mutex<FxHashSet<(PathBuf, SystemTime)>>,
}

impl<'a> NestedBuilds<'a> {
    /// Must be called before any coverage run.
    pub fn watch(workspace: &'a Workspace, build: &'a Build) -> Self {
        let mut known_programs: FxHashSet<_> = list_programs(workspace, build).collect();
        // A test of an earlier run may have built one, which a test can now start without building it.
        known_programs.retain(|(path, _)| build.programs.contains(path) || path.is_symlink());
        Self {
            workspace,
            build,
            known_programs: Mutex::new(known_programs),
        }
    }

    pub fn add_new_programs(&self, decoder: &Decoder) {
        let mut known_programs = self.known_programs.lock().unwrap();
        for program in list_programs(self.workspace, self.build) {
            // One that another test's cargo is replacing is read on the next call.
            if !known_programs.contains(&program)
                && decoder
                    .add_objects(std::slice::from_ref(&program.0))
                    .is_ok()
            {
                known_programs.insert(program);
            }
        }
    }
}

fn list_programs(
    workspace: &Workspace,
    build: &Build,
) -> impl Iterator<Item = (PathBuf, SystemTime)> {
    cargo::program_places(workspace, build)
        .into_iter()
        .filter_map(|path| {
            let modification_time = path.metadata().ok()?.modified().ok()?;
            Some((path, modification_time))
        })
}
