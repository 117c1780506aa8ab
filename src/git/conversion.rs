//! Converts blobs to their working-tree form, so that they can be compared with current contents.
//!
//! The `ident`, `filter` and `working-tree-encoding` attributes make the two forms differ. A
//! configured filter runs as it would for `git status` and `git checkout`, except those of
//! large-file stores, which download content and write it into `.git`.

use anyhow::{Result, anyhow};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::repository::Repository;
use super::warnings::Warnings;
use crate::spectrum::SourceFile;

const LARGE_FILE_FILTERS: [&str; 5] = ["lfs", "annex", "fat", "media", "xet"];
const LFS_POINTER_PREFIX: &[u8] = b"version https://git-lfs";

/// The version of `path` in `commit`, to be compared with `current_content`.
pub(super) struct BlobRequest<'a> {
    pub commit: &'a str,
    pub path: &'a str,
    /// All zeros if `commit` has no such file.
    pub blob_id: &'a str,
    pub current_content: &'a [u8],
}

/// The result of a [`BlobRequest`].
pub(super) enum BlobContent {
    /// Equivalent to the current content.
    Unchanged,
    /// The working-tree form, which differs from the current content.
    Changed(Vec<u8>),
    /// Differs from the current content, but only a large-file store has the bytes.
    ChangedExternally,
    /// Cannot be compared.
    Unavailable,
}

impl BlobContent {
    /// Returns the text as the compiler would read it, or `None` if it is unknown or not UTF-8.
    pub fn into_text(self, current_text: &str) -> Option<String> {
        match self {
            Self::Unchanged => Some(current_text.to_owned()),
            Self::Changed(bytes) => {
                Some(SourceFile::new(String::new(), str::from_utf8(&bytes).ok()?).text)
            }
            Self::ChangedExternally | Self::Unavailable => None,
        }
    }
}

/// The attributes that convert a path's content on checkout, other than its line endings.
#[derive(Default)]
pub(super) struct Conversion {
    has_ident: bool,
    has_encoding: bool,
    filter: Option<String>,
}

/// Returns the conversion of each of `paths` that has one.
pub(super) fn read_conversions<'a>(
    repository: Repository<'_>,
    paths: impl Iterator<Item = &'a str>,
) -> Result<FxHashMap<String, Conversion>> {
    let input: String = paths.flat_map(|path| [path, "\0"]).collect();
    let mut conversions = FxHashMap::<_, Conversion>::default();
    if input.is_empty() {
        return Ok(conversions);
    }
    let arguments = [
        "check-attr",
        "-z",
        "--stdin",
        "ident",
        "filter",
        "working-tree-encoding",
    ];
    let output = repository.ask(&arguments, &input)?;
    let fields: Vec<_> = output.split('\0').collect();
    for &[path, attribute, value] in fields.as_chunks().0 {
        if matches!(value, "unspecified" | "unset") {
            continue;
        }
        let conversion = conversions.entry(path.to_owned()).or_default();
        match attribute {
            "ident" => conversion.has_ident = true,
            "filter" => conversion.filter = Some(value.to_owned()),
            _ => conversion.has_encoding = true,
        }
    }
    Ok(conversions)
}

/// Returns one result per request. A missing blob or a failed conversion is added to `warnings`.
pub(super) fn read_blobs(
    repository: Repository<'_>,
    requests: &[BlobRequest<'_>],
    warnings: &Warnings,
) -> Result<Vec<BlobContent>> {
    let blob_ids: Vec<_> = requests.iter().map(|request| request.blob_id).collect();
    let (blobs, conversions) = rayon::join(
        || repository.contents(&blob_ids),
        || read_conversions(repository, requests.iter().map(|request| request.path)),
    );
    let (blobs, conversions) = (blobs?, conversions?);
    let missing_blob = std::iter::zip(&blob_ids, &blobs)
        .find(|(blob_id, blob)| blob.is_none() && !is_null_id(blob_id));
    if let Some((blob_id, _)) = missing_blob {
        warnings.add_read_error(repository, &anyhow!("blob {blob_id} is missing"));
    }
    let contents = requests.par_iter().zip(blobs).map(|(request, blob)| {
        let Some(blob) = blob else {
            return if is_null_id(request.blob_id) {
                BlobContent::Changed(Vec::new())
            } else {
                BlobContent::Unavailable
            };
        };
        convert_blob(repository, request, blob, conversions.get(request.path)).unwrap_or_else(
            |error| {
                warnings.add_conversion_error(repository, request.path, &error);
                BlobContent::Unavailable
            },
        )
    });
    Ok(contents.collect())
}

fn convert_blob(
    repository: Repository<'_>,
    request: &BlobRequest<'_>,
    mut blob: Vec<u8>,
    conversion: Option<&Conversion>,
) -> Result<BlobContent> {
    let current_content = request.current_content;
    if is_equivalent(&blob, current_content) {
        return Ok(BlobContent::Unchanged);
    }
    if blob.starts_with(LFS_POINTER_PREFIX) {
        return Ok(compare_lfs_pointer(&blob, current_content));
    }
    let Some(conversion) = conversion else {
        return Ok(BlobContent::Changed(blob));
    };
    let filter = conversion.filter.as_deref();
    if filter.is_some_and(|name| LARGE_FILE_FILTERS.contains(&name)) {
        return Ok(BlobContent::Unavailable);
    }
    if filter.is_some() || conversion.has_encoding {
        // A clean filter may discard content, in which case the smudged blob differs from a file
        // that git considers unmodified. An error is ignored: the smudged blob can still be compared.
        let current_id = repository.hash_content(request.path, current_content);
        if current_id.is_ok_and(|current_id| current_id == request.blob_id) {
            return Ok(BlobContent::Unchanged);
        }
        blob = repository.read_converted_blob(request.commit, request.path)?;
    }
    if conversion.has_ident {
        blob = copy_ident(&blob, current_content);
    }
    Ok(if is_equivalent(&blob, current_content) {
        BlobContent::Unchanged
    } else {
        BlobContent::Changed(blob)
    })
}

fn is_null_id(blob_id: &str) -> bool {
    blob_id.bytes().all(|digit| digit == b'0')
}

/// Whether `left` and `right` are equal apart from a UTF-8 byte-order mark and CRLF line endings.
fn is_equivalent(left: &[u8], right: &[u8]) -> bool {
    left == right || normalize_text(left).eq(normalize_text(right))
}

fn normalize_text(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    (0..bytes.len())
        .filter(|&index| !bytes[index..].starts_with(b"\r\n"))
        .map(|index| bytes[index])
}

/// Compares the SHA-256 digest in `pointer` with that of `current_content`.
fn compare_lfs_pointer(pointer: &[u8], current_content: &[u8]) -> BlobContent {
    let pointer = String::from_utf8_lossy(pointer);
    // With an extension, the digest is that of the extension's output.
    let has_extension = pointer.lines().any(|line| line.starts_with("ext-"));
    let expected_digest = pointer
        .lines()
        .find_map(|line| line.strip_prefix("oid sha256:"));
    let Some(expected_digest) = expected_digest.filter(|_| !has_extension) else {
        return BlobContent::Unavailable;
    };
    let current_digest: String = Sha256::digest(current_content)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    if current_digest == expected_digest {
        BlobContent::Unchanged
    } else {
        BlobContent::ChangedExternally
    }
}

/// Replaces each `$Id$` keyword of `blob` with the first one of `current_content`. Its expansion is
/// the blob id, which would otherwise differ between any two versions.
fn copy_ident(blob: &[u8], current_content: &[u8]) -> Vec<u8> {
    let current_ident = split_at_ident(current_content).map_or(&b"$Id$"[..], |[_, ident, _]| ident);
    let (mut converted, mut remaining) = (Vec::with_capacity(blob.len()), blob);
    while let Some([prefix, _, suffix]) = split_at_ident(remaining) {
        converted.extend_from_slice(prefix);
        converted.extend_from_slice(current_ident);
        remaining = suffix;
    }
    converted.extend_from_slice(remaining);
    converted
}

/// Returns the bytes before, of and after the first `$Id$` or `$Id: … $` in `bytes`.
fn split_at_ident(bytes: &[u8]) -> Option<[&[u8]; 3]> {
    memchr::memmem::find_iter(bytes, b"$Id").find_map(|start| {
        let suffix = &bytes[start + 3..];
        let length = memchr::memchr2(b'$', b'\n', suffix)?;
        let end = start + 3 + length + 1;
        (suffix[length] == b'$' && matches!(suffix[0], b'$' | b':'))
            .then(|| [&bytes[..start], &bytes[start..end], &bytes[end..]])
    })
}
