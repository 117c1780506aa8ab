//! Profiles of processes that a test started with a cleared environment.
//!
//! Nothing says which test such a profile belongs to, so all we can do is remove it and say so.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use crate::cargo::{Build, Workspace};

pub(super) enum OrphanProfiles {
    /// The build sent them to this directory of ours.
    Redirected(PathBuf),
    /// They are written to the process's working directory, under rustc's default name.
    InWorkingDirectories {
        root: PathBuf,
        target: PathBuf,
        start_time: SystemTime,
    },
}

impl OrphanProfiles {
    pub fn watch(workspace: &Workspace, build: &Build) -> Result<Self> {
        let Some(directory) = &build.instrumentation.stray_profiles else {
            return Ok(Self::InWorkingDirectories {
                root: workspace.root().to_owned(),
                target: workspace.metadata.target_directory.clone().into(),
                start_time: SystemTime::now(),
            });
        };
        // A sandboxed test could not create it.
        fs_err::create_dir_all(directory)?;
        let profiles = Self::Redirected(directory.clone());
        profiles.remove_all()?;
        Ok(profiles)
    }

    /// Removes the profiles, and returns a warning if there were any.
    pub fn remove_all(&self) -> Result<Option<String>> {
        let entries: Vec<_> = match self {
            Self::Redirected(directory) => WalkDir::new(directory)
                .min_depth(1)
                .into_iter()
                .flatten()
                .collect(),
            Self::InWorkingDirectories {
                root,
                target,
                start_time,
            } => WalkDir::new(root)
                .into_iter()
                .filter_entry(|entry| entry.path() != target && entry.file_name() != ".git")
                .flatten()
                .filter(|entry| is_default_profile(entry, *start_time))
                .collect(),
        };
        entries
            .iter()
            .try_for_each(|entry| fs_err::remove_file(entry.path()))?;
        Ok((!entries.is_empty()).then(|| {
            "A test started one of the workspace's programs with a cleared environment, so that \
             program's coverage is missing. Pass LLVM_PROFILE_FILE on to it."
                .to_owned()
        }))
    }
}

fn is_default_profile(entry: &DirEntry, start_time: SystemTime) -> bool {
    let name = entry.file_name().to_string_lossy();
    let modified = || entry.metadata().ok()?.modified().ok();
    name.starts_with("default_")
        && name.ends_with(".profraw")
        && modified().is_some_and(|time| time >= start_time)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_profiles_from_this_run_are_removed() {
        let root = tempfile::tempdir().unwrap();
        let start_time = SystemTime::now() - Duration::from_secs(60);
        let create = |name: &str| std::fs::File::create(root.path().join(name)).unwrap();
        create("default_1_2.profraw");
        create("mine.profraw");
        create("default_old.profraw")
            .set_modified(start_time - Duration::from_secs(60))
            .unwrap();

        let profiles = OrphanProfiles::InWorkingDirectories {
            root: root.path().to_owned(),
            target: PathBuf::new(),
            start_time,
        };
        assert!(profiles.remove_all().unwrap().is_some());
        assert!(profiles.remove_all().unwrap().is_none());
        let exists = |name: &str| root.path().join(name).exists();
        assert_eq!(
            ["default_1_2.profraw", "mine.profraw", "default_old.profraw"].map(exists),
            [false, true, true]
        );
    }
}
