//! Keeps a mistyped flag from costing the user a file.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};

use super::UsageError;
use crate::{learn, store};

/// A kind of file that we write where the user says.
#[derive(Clone, Copy)]
pub(super) enum OutputKind {
    Page,
    Run,
    Model,
}

impl OutputKind {
    /// Fails if writing at `path` would replace anything but an earlier file of this kind.
    pub fn check_destination(self, path: &Path) -> Result<()> {
        const HEAD_BYTES: u64 = 1024;
        let (flag, kind, sign): (_, _, &[u8]) = match self {
            Self::Page => ("--html", "a page of ours", b"<title>faultloc: "),
            Self::Run => ("--save", "a saved run", store::MAGIC),
            Self::Model => ("--output", "a model", learn::MODEL_MAGIC),
        };
        let shown = path.display();
        if path.is_dir() {
            bail!(UsageError(format!(
                "`{flag}` takes a file, and `{shown}` is a folder"
            )));
        }
        let mut head = Vec::new();
        if path.is_file() {
            fs_err::File::open(path)?
                .take(HEAD_BYTES)
                .read_to_end(&mut head)?;
        }
        let is_ours = match self {
            Self::Page => {
                head.starts_with(b"<!doctype html>") && memchr::memmem::find(&head, sign).is_some()
            }
            Self::Run | Self::Model => head.starts_with(sign),
        };
        if !head.is_empty() && !is_ours {
            bail!(UsageError(format!(
                "`{flag}` would overwrite `{shown}`, which is not {kind}; name another file, or remove that one first"
            )));
        }
        Ok(())
    }
}
