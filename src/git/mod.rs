//! What git knows about a run's sources: the change under test, and the commits before it.
//!
//! Git only supplies old revisions, which are compared here with the text that the run saved. So
//! staged, unstaged and untracked work are one case, the user's diff settings play no part, the
//! index is never refreshed, and later edits to the tree can't shift a line.

mod ages;
mod conversion;
mod diff;
mod history;
mod ignore_rules;
mod inputs;
mod past;
mod recent;
mod repository;
mod submodules;
mod versions;
mod warnings;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::source::MOST_DATA_BYTES;
use crate::spectrum::{InputKind, SourceFile};
use conversion::{BlobContent, BlobRequest, read_blobs, read_conversions};
use recent::RecentCommits;
use repository::Repository;
use warnings::{Warnings, describe_read_error};

pub use ages::COMMITS_WALKED;
pub use diff::hunks;
pub use history::{History, Hunk, PastEdit};
pub use ignore_rules::find_ignored_paths;
pub use inputs::{InputChange, Version, text_of};
pub use past::{ChangedFile, check_out};
pub use recent::Commit;
pub use versions::read_recent_versions;

/// Reads the history of `files`, whose paths are relative to `root`.
///
/// Without a repository or a commit the history is empty. If git cannot open the repository or
/// read an object, [`History::warnings`] says so. Only a `since` that can't be honoured is an error.
pub fn read(root: &Path, files: &[SourceFile], request: HistoryRequest<'_>) -> Result<History> {
    let repository = Repository::around(root);
    let warnings = Warnings::default();
    let history = if request.since.is_some() || check_access(repository, &warnings) {
        let (change, recent) = rayon::join(
            || read_change(repository, files, request, &warnings),
            || RecentCommits::read(repository, files, &warnings),
        );
        History {
            recent: warnings.check_read(repository, recent).unwrap_or_default(),
            ..change?
        }
    } else {
        History::default()
    };
    Ok(History {
        warnings: warnings.into_messages(),
        ..history
    })
}

/// Whether `repository` can be opened and has a commit. Adds a warning if it cannot be opened.
fn check_access(repository: Repository<'_>, warnings: &Warnings) -> bool {
    repository
        .has_commit()
        .inspect_err(|error| warnings.add_access_error(repository, error))
        .unwrap_or(false)
}

/// Returns the change since `request.since`, or else the uncommitted change and that of the branch.
fn read_change(
    repository: Repository<'_>,
    files: &[SourceFile],
    request: HistoryRequest<'_>,
    warnings: &Warnings,
) -> Result<History> {
    let read_since = |base: &str, request| {
        let (history, inputs) = rayon::join(
            || history(repository, base, files, request, warnings),
            || changed_inputs(repository, base, files, warnings),
        );
        let inputs = warnings.check_read(repository, inputs).unwrap_or_default();
        history.map(|history| History { inputs, ..history })
    };
    if let Some(since) = request.since {
        return repository
            .commit(since)
            .and_then(|commit| repository.merge_base(&commit))
            .and_then(|base| {
                read_since(&base, request)
                    .map_err(|error| anyhow!(describe_read_error(repository, &error)))
            })
            .with_context(|| format!("could not find the changes since `{since}`"));
    }
    let branch_request = HistoryRequest {
        since: Some("this branch began"),
        ..request
    };
    let (uncommitted, branch) = rayon::join(
        || warnings.check_read(repository, read_since("HEAD", request)),
        || {
            let base = repository.branch_point()?;
            warnings.check_read(repository, read_since(&base, branch_request))
        },
    );
    Ok(History {
        branch: branch.map(Box::new),
        ..uncommitted.unwrap_or_default()
    })
}

/// The files of `base`, other than `code`, that now differ. At most [`MOST_DATA_BYTES`] are compared.
fn changed_inputs(
    repository: Repository<'_>,
    base: &str,
    code: &[SourceFile],
    warnings: &Warnings,
) -> Result<Vec<InputChange>> {
    let mut files = select_inputs(repository, base, code, warnings)?;
    // A file that is too large to read differs from its small blob, unless a filter expands the blob.
    let unread_paths = files
        .iter()
        .filter(|file| file.current == Version::Unknown)
        .map(|file| &*file.path);
    let conversions = read_conversions(repository, unread_paths)?;
    files.retain(|file| !conversions.contains_key(&file.path));
    let requests: Vec<_> = files
        .iter()
        .map(|file| BlobRequest {
            commit: base,
            path: &file.path,
            blob_id: &file.blob_id,
            current_content: match &file.current {
                Version::Bytes(bytes) => bytes,
                _ => &[],
            },
        })
        .collect();
    let contents = read_blobs(repository, &requests, warnings)?;
    let changes = files
        .par_iter()
        .zip(contents)
        .filter_map(|(file, content)| {
            let former = match (content, &file.current) {
                (BlobContent::Changed(bytes), _) => Version::Bytes(bytes),
                (BlobContent::Unchanged | BlobContent::Unavailable, Version::Bytes(_))
                | (BlobContent::ChangedExternally | BlobContent::Unavailable, Version::Unknown) => {
                    return None;
                }
                // The request for an absent or unread file had empty content.
                (BlobContent::Unchanged, _) => Version::Bytes(Vec::new()),
                (BlobContent::ChangedExternally | BlobContent::Unavailable, _) => Version::Unknown,
            };
            InputChange::of_file(&file.path, former, &file.current)
        });
    Ok(changes.collect())
}

/// A committed file that is not ranked as code.
struct InputFile {
    path: String,
    blob_id: String,
    current: Version,
}

/// Returns the files of `base` to compare, by kind and then by size, up to [`MOST_DATA_BYTES`] in
/// total. Excludes `code`, and the files that a sparse checkout omits.
fn select_inputs(
    repository: Repository<'_>,
    base: &str,
    code: &[SourceFile],
    warnings: &Warnings,
) -> Result<Vec<InputFile>> {
    let code_paths: FxHashSet<_> = code.iter().map(|file| &*file.path).collect();
    let sparse_checkout = repository.read_sparse_checkout()?;
    let mut committed = repository.list_files(base)?;
    committed.retain(|path, _| !code_paths.contains(&**path) && !sparse_checkout.is_omitted(path));
    let blob_ids: Vec<_> = committed.values().map(String::as_str).collect();
    let blob_sizes = repository.read_sizes(&blob_ids)?;
    if let Some(index) = blob_sizes.iter().position(Option::is_none) {
        warnings.add_read_error(repository, &anyhow!("blob {} is missing", blob_ids[index]));
    }
    let mut candidates: Vec<_> = std::iter::zip(committed, blob_sizes)
        .filter_map(|((path, blob_id), blob_size)| {
            let (placeholder, file_size) = match repository.root.join(&path).metadata() {
                Err(_) => (Some(Version::Absent), 0),
                Ok(metadata) if metadata.len() > MOST_DATA_BYTES || !metadata.is_file() => {
                    (Some(Version::Unknown), 0)
                }
                Ok(metadata) => (None, metadata.len()),
            };
            Some((path, blob_id, placeholder, file_size.max(blob_size?)))
        })
        .collect();
    candidates.sort_by_key(|(path, .., size)| (InputKind::of(path), *size));
    let mut total_size = 0;
    candidates.retain(|(.., size)| {
        total_size += size;
        total_size <= MOST_DATA_BYTES
    });
    let files = candidates
        .into_par_iter()
        .filter_map(|(path, blob_id, placeholder, _)| {
            let current = match placeholder {
                Some(version) => version,
                None => Version::Bytes(std::fs::read(repository.root.join(&path)).ok()?),
            };
            Some(InputFile {
                path,
                blob_id,
                current,
            })
        });
    Ok(files.collect())
}

/// Those of `paths`, which are relative to `root`, that git is told to ignore. None without git.
pub fn ignored<'a>(root: &Path, paths: impl Iterator<Item = &'a str>) -> FxHashSet<String> {
    let paths = Vec::from_iter(paths);
    let offered = (!paths.is_empty()).then(|| Repository::around(root).working_files().ok());
    let Some(offered) = offered.flatten() else {
        return FxHashSet::default();
    };
    let ignored = paths.into_iter().filter(|&path| !offered.contains(path));
    ignored.map(str::to_owned).collect()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HistoryRequest<'a> {
    /// Counts as changed everything since the branch left this revision, not only uncommitted work.
    pub since: Option<&'a str>,
    /// Also walks the commits before the change, which takes several times as long.
    pub ages: bool,
}

/// The lines of `files` that `commit` changed, by path. Where it only added code, the lines on
/// either side count. The files may differ from the commit's parent in other places.
pub fn fixed_lines(root: &Path, files: &[SourceFile], commit: &str) -> Result<Vec<(String, u32)>> {
    let repository = Repository::around(root);
    let fix = repository.commit(commit)?;
    let parent = repository.commit(&format!("{fix}^"))?;
    let mut lines = Vec::new();
    for revision in repository.revisions(&[fix, parent])? {
        if let Some(file) = files.iter().find(|file| file.path == revision.path) {
            let texts = repository.texts(&[&revision.before, &revision.after])?;
            if let [Some(before), Some(after)] = &texts[..] {
                let fixed = diff::fixed_lines(&file.text, before, after);
                lines.extend(fixed.into_iter().map(|line| (file.path.clone(), line)));
            }
        }
    }
    Ok(lines)
}

fn history(
    repository: Repository<'_>,
    base: &str,
    files: &[SourceFile],
    request: HistoryRequest<'_>,
    warnings: &Warnings,
) -> Result<History> {
    let mut committed = repository.list_files(base)?;
    committed.retain(|path, _| path.ends_with(".rs"));
    let (known, unknown): (Vec<_>, Vec<_>) = files
        .iter()
        .partition(|file| committed.contains_key(&file.path));
    let mut history = History {
        since: request.since.map(str::to_owned),
        ..History::default()
    };
    for submodule in submodules::holding(repository, &unknown) {
        // One that git can't read costs only its own evidence.
        if let Some(inner) = submodule.read_history(repository, base, request, warnings) {
            history.hunks.extend(inner.hunks);
            history.edits.extend(inner.edits);
        }
    }
    // If every file is new, the change points to no code in particular, and so is no evidence.
    if known.is_empty() {
        return Ok(history);
    }
    let requests: Vec<_> = known
        .iter()
        .map(|file| BlobRequest {
            commit: base,
            path: &file.path,
            blob_id: &committed[&file.path],
            current_content: file.text.as_bytes(),
        })
        .collect();
    let mut pairs: Vec<_> = std::iter::zip(known, read_blobs(repository, &requests, warnings)?)
        .filter_map(|(file, content)| Some((file, content.into_text(&file.text)?)))
        .collect();
    if request.ages {
        let edits = ages::edits(repository, base, files, COMMITS_WALKED, warnings);
        history
            .edits
            .extend(warnings.check_read(repository, edits).unwrap_or_default());
    }
    if !unknown.is_empty() {
        pairs.extend(new_files(repository, base, &committed, &unknown, warnings)?);
    }
    let hunks = pairs
        .par_iter()
        .filter(|(file, before)| file.text != *before)
        .map(|(file, before)| (file.path.clone(), diff::hunks(before, &file.text)))
        .filter(|(_, hunks)| !hunks.is_empty());
    history.hunks.par_extend(hunks);
    Ok(history)
}

/// Pairs each added file with the text that it had under another name, or else with none.
/// Ignored files are not the user's change, and a submodule answers for its own.
fn new_files<'run>(
    repository: Repository<'_>,
    base: &str,
    committed: &BTreeMap<String, String>,
    unknown: &[&'run SourceFile],
    warnings: &Warnings,
) -> Result<Vec<(&'run SourceFile, String)>> {
    let present = repository.working_files()?;
    let sparse_checkout = repository.read_sparse_checkout()?;
    let requests: Vec<_> = committed
        .iter()
        .filter(|(path, _)| !present.contains(*path) && !sparse_checkout.is_omitted(path))
        .map(|(path, blob_id)| BlobRequest {
            commit: base,
            path,
            blob_id,
            current_content: &[],
        })
        .collect();
    let deleted: Vec<_> = read_blobs(repository, &requests, warnings)?
        .into_iter()
        .filter_map(|content| content.into_text(""))
        .collect();
    let deleted_file_by_line: FxHashMap<_, _> = (deleted.iter().enumerate())
        .flat_map(|(index, text)| text.lines().map(move |line| (line, index)))
        .collect();
    let former_text = |file: &SourceFile| {
        let mut shared = BTreeMap::<usize, usize>::new();
        for line in file.text.lines() {
            if let Some(&index) = deleted_file_by_line.get(line) {
                *shared.entry(index).or_default() += line.len();
            }
        }
        let (index, bytes) = shared.into_iter().max_by_key(|entry| entry.1)?;
        (2 * bytes > file.text.len()).then(|| deleted[index].clone())
    };
    let added = unknown.iter().filter(|file| present.contains(&file.path));
    Ok(added
        .map(|&file| (file, former_text(file).unwrap_or_default()))
        .collect())
}
