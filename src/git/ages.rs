//! Which recent commits touched which of today's lines: the source of age and churn.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

use super::PastEdit;
use super::conversion::{BlobRequest, read_blobs};
use super::diff::{CodeLines, carry_back, lines};
use super::repository::Repository;
use super::warnings::Warnings;
use crate::spectrum::SourceFile;

/// Code that none of this many commits touched is simply old. The bound makes the cost the same for
/// a history of any length.
pub const COMMITS_WALKED: u32 = 200;

/// Bounds the cost of commits that touch many files.
const REVISIONS_READ: usize = 400;

/// The edits to each file in the last `most` commits up to `base`. A file's history ends at
/// its first unreadable version, since the commit after that cannot be compared with its parent.
pub(super) fn edits(
    repository: Repository<'_>,
    base: &str,
    files: &[SourceFile],
    most: u32,
    warnings: &Warnings,
) -> Result<BTreeMap<String, Vec<PastEdit>>> {
    let commits = repository.ancestors(base, most + 1)?;
    let files = BTreeMap::from_iter(files.iter().map(|file| (&*file.path, file)));
    let mut revisions = repository.revisions(&commits)?;
    revisions.retain(|revision| files.contains_key(&*revision.path));
    revisions.truncate(REVISIONS_READ);
    // For each file, its blob at `base` and then those before each commit.
    let mut blobs = BTreeMap::<&str, Vec<(u32, &str)>>::new();
    for revision in &revisions {
        let own = (blobs.entry(&revision.path)).or_insert_with(|| vec![(0, &revision.after)]);
        own.push((revision.commit as u32 + 1, &revision.before));
    }
    let mut requests = Vec::new();
    for (&path, versions) in &blobs {
        requests.extend(versions.iter().map(|&(age, blob_id)| BlobRequest {
            commit: &commits[age as usize],
            path,
            blob_id,
            current_content: files[path].text.as_bytes(),
        }));
    }
    let mut contents = read_blobs(repository, &requests, warnings)?.into_iter();
    let mut readable_versions = Vec::new();
    for (path, versions) in blobs {
        let file = files[path];
        let file_contents: Vec<_> = contents.by_ref().take(versions.len()).collect();
        let texts: Vec<_> = std::iter::zip(versions, file_contents)
            .map_while(|((age, _), content)| Some((age, content.into_text(&file.text)?)))
            .collect();
        readable_versions.push((file, texts));
    }
    let traced = readable_versions
        .into_par_iter()
        .filter_map(|(file, versions)| {
            let ((_, base_text), earlier) = versions.split_first()?;
            Some((file.path.clone(), trace(&file.text, base_text, earlier)))
        });
    Ok(traced.collect())
}

/// Follows the lines of `text` backwards. `earlier` holds each commit's age and the text before it.
fn trace(text: &str, at_base: &str, earlier: &[(u32, String)]) -> Vec<PastEdit> {
    let (current, mut newer) = (CodeLines::of(text), CodeLines::of(at_base));
    let mut places = carry_back(&current.numbers, &newer.compare(&current));
    let mut edits = Vec::new();
    for (age, before) in earlier {
        let older = CodeLines::of(before);
        let steps = older.compare(&newer);
        edits.extend(older.changes(&newer, &steps).map(|change| PastEdit {
            lines: lines(&places, change.new),
            age: *age,
        }));
        places = carry_back(&places, &steps);
        newer = older;
    }
    edits
}
