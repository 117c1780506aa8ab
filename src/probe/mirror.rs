//! A copy of the workspace, in which changed code is compiled and its tests run.
//!
//! Files that git ignores can hold secrets, and are never copied. Where the user's files can't be
//! written through a link, those files are linked, and so is whatever is large or lies outside the
//! tree. Elsewhere the copy holds no link at all. A file is written only when it differs, so cargo
//! sees what changed.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;

use super::mutant::EditedFiles;
use crate::cargo::{Build, Relocation, Workspace, link_program};
use crate::source::unignored;
use crate::spectrum::{FileId, Program, SourceFile};

/// Larger files are data, and are linked if they may be.
const MOST_COPIED_BYTES: u64 = 8 << 20;
/// So is all but the workspace itself, in a repository with more entries than this.
const MOST_COPIED_ENTRIES: usize = 10_000;

pub(super) struct Mirror<'run> {
    pub relocation: Relocation,
    root: PathBuf,
    program: &'run Program,
    /// The files that now differ from the user's.
    changed: Vec<FileId>,
    _links: Links,
}

/// Removed when dropped, so that no tool which follows links strays out of the target directory.
#[derive(Default)]
struct Links(Vec<PathBuf>);

impl Drop for Links {
    fn drop(&mut self) {
        for link in self.0.iter().filter(|link| link.is_symlink()) {
            let _ = std::fs::remove_file(link);
        }
    }
}

impl<'run> Mirror<'run> {
    /// Brings the copy in `directory` up to date. `go_on` can end that with an error.
    pub fn new(
        workspace: &Workspace,
        program: &'run Program,
        directory: &Path,
        may_link: bool,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let root = workspace.root();
        let inside = || program.files.iter().filter(|file| is_inside(file));
        for file in inside() {
            let text = fs_err::read_to_string(root.join(&file.path)).unwrap_or_default();
            ensure!(
                SourceFile::new(String::new(), &text).hash == file.hash,
                "`{}` has changed since the tests ran; run them again",
                file.path
            );
        }
        // Code and tests may reach files anywhere above, by relative paths.
        let top = root.ancestors().last().filter(|_| may_link);
        let relocation = Relocation::new(
            workspace,
            top.unwrap_or(workspace.tree()),
            directory.to_owned(),
        );
        let outputs = workspace.output_directories();
        let copyable = unignored(workspace.tree(), outputs.clone(), !may_link);
        let mut copied = FxHashSet::from_iter(copyable.map(ignore::DirEntry::into_path));
        if may_link && copied.len() > MOST_COPIED_ENTRIES {
            copied.retain(|path| path.starts_with(root));
        }
        let sources = inside().map(|file| root.join(&file.path));
        let mut copier = Copier {
            relocation: &relocation,
            needed: (sources.chain([root.to_owned()]))
                .flat_map(|path| Vec::from_iter(path.ancestors().map(Path::to_owned)))
                .collect(),
            copied,
            root,
            outputs,
            links: may_link.then(Links::default),
            go_on,
        };
        copier.folder(&relocation.original, directory)?;
        let links = copier.links.unwrap_or_default();
        let own_target = relocation.target_directory();
        remove(&own_target)?;
        fs_err::create_dir_all(own_target.join("tmp"))?;
        Ok(Self {
            root: relocation.root(),
            relocation,
            program,
            changed: Vec::new(),
            _links: links,
        })
    }

    /// Puts the programs of `build` where a test that looks in the copy's `target` expects them.
    pub fn show_programs(&self, build: &Build, target_flag: Option<&str>) -> Result<()> {
        // We may have named the target where the user did not.
        let added = build.directories.target.join(&build.toolchain.target);
        for program in &build.programs {
            let within_added = program
                .strip_prefix(&added)
                .ok()
                .filter(|_| target_flag.is_none());
            if let Some(relative) =
                within_added.or(program.strip_prefix(&build.directories.target).ok())
            {
                let place = self.relocation.target_directory().join(relative);
                fs_err::create_dir_all(place.with_file_name(""))?;
                link_program(program, &place)?;
            }
        }
        Ok(())
    }

    /// Generated files and those outside the workspace are not in the copy.
    pub fn holds(&self, file: FileId) -> bool {
        let file = &self.program.files[file as usize];
        is_inside(file) && self.root.join(&file.path).is_file()
    }

    /// The file that the compiler calls `name`, which may lead through links and parent folders.
    pub fn file_named(&self, name: &str) -> Option<FileId> {
        let real = dunce::canonicalize(self.root.join(name)).ok()?;
        let path = real
            .strip_prefix(dunce::canonicalize(&self.root).ok()?)
            .ok()?;
        self.program.find_file(&path.to_str()?.replace('\\', "/"))
    }

    /// Makes the copy read as the user's sources would with `overlay`.
    pub fn show(&mut self, overlay: &EditedFiles) -> Result<()> {
        let earlier = std::mem::replace(&mut self.changed, overlay.keys().copied().collect());
        for id in earlier.iter().chain(overlay.keys()) {
            let file = &self.program.files[*id as usize];
            let text = overlay.get(id).unwrap_or(&file.text);
            self.put(&file.path, Some(text.as_bytes()))?;
        }
        Ok(())
    }

    /// Gives the copy's file these contents, or with none removes it. Takes a path from the root.
    pub fn put(&self, path: &str, contents: Option<&[u8]>) -> Result<()> {
        let path = self.root.join(path);
        let folder = path.with_file_name("");
        // We are not confined, so we must not write through a link, which altered code may have made.
        let nearest = folder
            .ancestors()
            .find(|folder| folder.exists())
            .unwrap_or(&folder);
        ensure!(
            dunce::canonicalize(nearest)?.starts_with(dunce::canonicalize(&self.root)?),
            "a folder of the copy leads elsewhere"
        );
        fs_err::create_dir_all(folder)?;
        Ok(contents.map_or_else(|| remove(&path), |bytes| update(&path, bytes))?)
    }
}

fn is_inside(file: &SourceFile) -> bool {
    Path::new(&file.path)
        .components()
        .all(|step| matches!(step, Component::Normal(_)))
}

struct Copier<'a> {
    relocation: &'a Relocation,
    /// The files that may be changed and the folders around them. None of these may be a link,
    /// through which an edit would reach the user's file.
    needed: BTreeSet<PathBuf>,
    copied: FxHashSet<PathBuf>,
    root: &'a Path,
    outputs: Vec<PathBuf>,
    /// None if there may be no links.
    links: Option<Links>,
    go_on: &'a dyn Fn() -> Result<()>,
}

impl Copier<'_> {
    fn folder(&mut self, from: &Path, to: &Path) -> Result<()> {
        (self.go_on)()?;
        if !to.symlink_metadata().is_ok_and(|present| present.is_dir()) {
            remove(to)?;
            fs_err::create_dir_all(to)?;
        }
        // What we cannot read, the build cannot need.
        let entries = fs_err::read_dir(from).into_iter().flatten().flatten();
        let mut names: BTreeSet<_> = entries.map(|entry| entry.file_name()).collect();
        // But a folder can be entered without being readable.
        let toward_root = self
            .root
            .strip_prefix(from)
            .ok()
            .and_then(|rest| rest.iter().next());
        names.extend(toward_root.map(Into::into));
        names.retain(|name| {
            let path = from.join(name);
            name != ".git" && (!self.outputs.contains(&path) || self.root.starts_with(path))
        });
        for stale in fs_err::read_dir(to)?
            .flatten()
            .filter(|entry| !names.contains(&entry.file_name()))
        {
            remove(&stale.path())?;
        }
        names
            .iter()
            .try_for_each(|name| self.entry(&from.join(name), &to.join(name)))
    }

    fn entry(&mut self, from: &Path, to: &Path) -> Result<()> {
        let is_needed = self.needed.contains(from);
        let is_copied = is_needed || self.copied.contains(from);
        let details = is_copied.then(|| from.metadata().ok()).flatten();
        let is_bulk = details
            .as_ref()
            .is_none_or(|details| details.is_file() && details.len() > MOST_COPIED_BYTES);
        if let Some(links) = self
            .links
            .as_mut()
            .filter(|_| !is_needed && (is_bulk || from.is_symlink()))
        {
            let place = fs_err::read_link(from).ok().filter(|_| is_copied);
            link(
                &place.map_or(from.to_owned(), |place| self.relocation.moved(&place)),
                to,
            )?;
            links.0.push(to.to_owned());
            return Ok(());
        }
        match details {
            Some(details) if details.is_dir() => self.folder(from, to)?,
            Some(_) if is_bulk => {
                remove(to)?;
                fs_err::copy(from, to)?;
            }
            Some(details) if details.is_file() => {
                if let Ok(bytes) = fs_err::read(from) {
                    update(to, &bytes)?;
                    fs_err::set_permissions(to, details.permissions())?;
                }
            }
            _ => remove(to)?,
        }
        Ok(())
    }
}

/// Replaces what is at `path` without following it.
fn update(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if path.is_symlink() || !fs_err::read(path).is_ok_and(|present| present == bytes) {
        remove(path)?;
        fs_err::write(path, bytes)?;
    }
    Ok(())
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    remove(path)?;
    std::os::unix::fs::symlink(target, path)
}

/// No confinement is enforced there, so nothing asks for a link.
#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        // This removes a link to a folder, and not what it leads to.
        Ok(_) if path.is_dir() => fs_err::remove_dir_all(path),
        Ok(_) => fs_err::remove_file(path),
    }
}
