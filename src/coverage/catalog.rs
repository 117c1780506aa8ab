//! Gathers the workspace's functions from binaries, and notes what had to be left out.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};
use std::time::SystemTime;

use anyhow::{Context, Result};
use memmap2::Mmap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::index::{Index, Instances, MappedFile};
use super::{FunctionKey, Mapping, NameList, read_regions, split_file, symbols};
use crate::cargo::map_program;
use crate::git;
use crate::source::{File, Lines, Sources};

/// What the binaries so far have held.
#[derive(Default)]
pub(super) struct Catalog {
    pub index: Index,
    /// By name hash.
    pub symbols: FxHashMap<u64, Box<str>>,
    /// Hashes of the name lists that `symbols` came from.
    name_lists: FxHashSet<u64>,
    /// The paths of files that are no longer as they were compiled.
    changed_files: BTreeSet<String>,
    malformed_records: FxHashSet<FunctionKey>,
}

/// A binary, mapped into memory because little of it is read.
pub(super) struct Binary<'a> {
    path: &'a Path,
    bytes: Mmap,
    compiled: SystemTime,
}

impl<'a> Binary<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        Ok(Self {
            path,
            bytes: map_program(path)?,
            compiled: compile_time(path)?,
        })
    }

    pub fn mapping(&self) -> Result<(Mapping<'_>, SystemTime)> {
        let path = self.path.display();
        let context = || format!("could not read the coverage mapping of `{path}`");
        Ok((
            Mapping::read(&self.bytes).with_context(context)?,
            self.compiled,
        ))
    }
}

/// A time by which the compiler had read every source of the binary. rustc writes its dep-info
/// file as soon as it has, which can be long before it links.
pub(super) fn compile_time(binary: &Path) -> Result<SystemTime> {
    let modified = |path: &Path| fs_err::metadata(path)?.modified();
    let linked = modified(binary)?;
    // Beside a binary whose name has no hash, that file is cargo's, and may be far older.
    let stem = binary.file_stem().unwrap_or_default().to_string_lossy();
    let is_hash = |suffix: &str| suffix.len() == 16 && u64::from_str_radix(suffix, 16).is_ok();
    let has_hash = stem
        .rsplit_once('-')
        .is_some_and(|(_, suffix)| is_hash(suffix));
    match modified(&binary.with_extension("d")) {
        Ok(parsed) if has_hash => Ok(parsed.min(linked)),
        _ => Ok(linked),
    }
}

/// Adds the functions that `catalog` doesn't know yet. It isn't locked while they are decoded, so
/// that tests can be counted meanwhile.
pub(super) fn add_mappings(
    catalog: &RwLock<Catalog>,
    sources: &Sources,
    mappings: &[(Mapping, SystemTime)],
) -> Result<()> {
    let mut batch = Batch::default();
    let (encoded, name_lists) = {
        let known = catalog.read().unwrap();
        (
            batch.sort_records(&known, sources, mappings),
            new_name_lists(&known, mappings),
        )
    };
    let unpack = |(&hash, list): (&u64, &NameList)| {
        let mut symbols = Vec::new();
        list.for_each(|hash, symbol| symbols.push((hash, String::from_utf8_lossy(symbol).into())))?;
        Ok((hash, symbols))
    };
    let symbols: Result<Vec<_>> = name_lists.par_iter().map(unpack).collect();
    let symbols = symbols.context("could not read the names in a coverage mapping")?;
    let regions: Vec<_> = encoded
        .par_iter()
        .map(|function| read_regions(function.regions))
        .collect();
    for (Encoded { file, keys, .. }, regions) in encoded.into_iter().zip(regions) {
        match regions {
            Ok(regions) => batch.functions.push(Instances {
                file,
                regions,
                keys,
            }),
            Err(_) => batch.malformed.extend(keys),
        }
    }

    let mut catalog = catalog.write().unwrap();
    for (list_hash, symbols) in symbols {
        catalog.name_lists.insert(list_hash);
        catalog.symbols.extend(symbols);
    }
    catalog.add(batch);
    Ok(())
}

fn new_name_lists<'a>(
    known: &Catalog,
    mappings: &[(Mapping<'a>, SystemTime)],
) -> FxHashMap<u64, NameList<'a>> {
    let lists = mappings.iter().flat_map(|(mapping, _)| &mapping.name_lists);
    let hashed = lists.map(|&list| (FxBuildHasher.hash_one(list), list));
    hashed
        .filter(|(hash, _)| !known.name_lists.contains(hash))
        .collect()
}

/// Functions on their way into a catalog.
#[derive(Default)]
pub(super) struct Batch {
    pub functions: Vec<Instances>,
    /// Every instance that was met, whether it is the workspace's or not.
    pub seen: FxHashSet<FunctionKey>,
    malformed: Vec<FunctionKey>,
    changed_files: BTreeSet<String>,
}

/// Instances whose records are the same.
struct Encoded<'a> {
    file: Arc<File>,
    regions: &'a [u8],
    keys: Vec<FunctionKey>,
}

impl Batch {
    /// Groups the new records that are the workspace's, so that each group is decoded once.
    fn sort_records<'a>(
        &mut self,
        known: &Catalog,
        sources: &Sources,
        mappings: &'a [(Mapping, SystemTime)],
    ) -> Vec<Encoded<'a>> {
        let mut groups = Vec::new();
        let mut group_indices = FxHashMap::default();
        for (mapping, compiled) in mappings {
            let mut files = FxHashMap::default();
            for record in &mapping.records {
                if known.index.instances.contains_key(&record.key) || !self.seen.insert(record.key)
                {
                    continue;
                }
                let parts = split_file(record.encoded).ok().and_then(|(file, regions)| {
                    let path: &PathBuf = mapping.file_tables.get(&record.file_table)?.get(file)?;
                    Some((path, regions))
                });
                let Some((path, regions)) = parts else {
                    self.malformed.push(record.key);
                    continue;
                };
                let find = || self.find_file(sources, path, *compiled);
                let Some(file) = files.entry(path.as_os_str()).or_insert_with(find) else {
                    continue;
                };
                let group = group_indices
                    .entry((Arc::as_ptr(file), regions))
                    .or_insert_with(|| {
                        let (file, keys) = (file.clone(), Vec::new());
                        groups.push(Encoded {
                            file,
                            regions,
                            keys,
                        });
                        groups.len() - 1
                    });
                groups[*group].keys.push(record.key);
            }
        }
        groups
    }

    /// The workspace's file at `path`, with a note if it has changed since it was `compiled`.
    pub fn find_file(
        &mut self,
        sources: &Sources,
        path: &Path,
        compiled: SystemTime,
    ) -> Option<Arc<File>> {
        let Some(file) = sources.find(path) else {
            self.changed_files.extend(sources.deleted(path));
            return None;
        };
        // A time in the future comes from a wrong clock, and not from an edit.
        if compiled < file.modified && file.modified <= SystemTime::now() {
            self.changed_files.insert(file.source.path.clone());
        }
        Some(file)
    }
}

impl Catalog {
    pub fn add(&mut self, mut batch: Batch) {
        // A file whose blocks are already in use was found to be as compiled when it was read.
        batch
            .changed_files
            .retain(|path| !self.index.files.contains_key(path));
        self.changed_files.extend(batch.changed_files);
        self.malformed_records.extend(batch.malformed);
        batch.functions.retain_mut(|function| {
            let is_in_doctest = |key: &FunctionKey| {
                let symbol = self.symbols.get(&key.name_hash);
                symbol.is_some_and(|symbol| symbols::is_in_doctest(symbol))
            };
            if function.keys.iter().any(is_in_doctest) && !is_written_in_macro(function) {
                function.keys.retain(|key| !is_in_doctest(key));
            }
            !function.keys.is_empty() && !self.changed_files.contains(&function.file.source.path)
        });
        self.index.add(batch.functions);
        for key in batch.seen {
            self.index.instances.entry(key).or_insert(None);
        }
    }

    /// Adds the modules that may hold only constants, types or macros, which can be suspects too.
    /// One that git ignores may hold a key, and stays out of the run.
    pub fn add_files_without_functions(&mut self, sources: &Sources, root: &Path) {
        let mut files = Vec::from_iter(sources.module_files().values().filter(|file| {
            let path = &file.source.path;
            file.module
                .as_ref()
                .is_some_and(|module| !module.is_test_code)
                && !self.index.files.contains_key(path)
                && !self.changed_files.contains(path)
        }));
        let ignored = git::ignored(root, files.iter().map(|file| &*file.source.path));
        files.retain(|file| !ignored.contains(&file.source.path));
        for file in files {
            let mapped = MappedFile::new(file.clone());
            self.index.files.insert(file.source.path.clone(), mapped);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let changed = |path| {
            format!(
                "`{path}` changed after it was compiled, so its code is not ranked; run again to include it"
            )
        };
        let mut warnings: Vec<_> = self.changed_files.iter().map(changed).collect();
        match self.malformed_records.len() {
            0 => {}
            1 => warnings
                .push("1 function has a malformed coverage mapping, and is not ranked".into()),
            count => warnings.push(format!(
                "{count} functions have a malformed coverage mapping, and are not ranked"
            )),
        }
        if warnings.is_empty() && self.index.files.is_empty() && !self.index.instances.is_empty() {
            warnings.push(
                "no instrumented function is in a file of the workspace; are its paths remapped by something other than rustflags?".into(),
            );
        }
        warnings
    }
}

/// What a doctest defines by calling one of the workspace's macros is the workspace's code.
fn is_written_in_macro(function: &Instances) -> bool {
    function.regions.first().is_some_and(|first| {
        let start = Lines::new(&function.file.source.text).offset(first.span.start);
        let item = function.file.outline.item_at(start);
        item.is_some_and(|item| item.is_template && item.body_start.is_some())
    })
}
