//! Saved runs: the file format, and merging the parts of a partitioned suite. Also the file of a memory.
//!
//! A file is [`MAGIC`], a version, and one checksummed LZ4 frame, whose contents [`layout`] gives.

mod layout;
mod memory;
mod merge;
mod validate;
mod wire;

pub use memory::{load_memory, save_memory};
pub use merge::merge;

use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::spectrum::Run;

/// The first bytes of every saved run.
pub const MAGIC: &[u8; 12] = b"faultloc-run";
const VERSION: u32 = 2;
/// Many times what 10,000 tests over 200,000 blocks take.
const MOST_UNPACKED_BYTES: u64 = 4 << 30;

/// Saves `run`, creating the folder if need be. A reader sees the old file or the whole new one.
pub fn save(run: &Run, path: &Path) -> Result<()> {
    write_atomically(path, |file| encode(run, file))
        .with_context(|| format!("could not save the run as `{}`", path.display()))
}

/// Loads a saved run. Every id in the result is in range, and every span is in order.
pub fn load(path: &Path) -> Result<Run> {
    let file = fs_err::File::open(path)?;
    decode(BufReader::new(file))
        .with_context(|| format!("could not load the run `{}`", path.display()))
}

/// Replaces the file at `path` with what `write` produces, or leaves it as it was.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    // Renaming would put a plain file in the place of a pipe or a device such as `/dev/null`.
    if path.exists() && !path.is_file() {
        return write_buffered(fs_err::File::create(path)?, write);
    }
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("the path names no file")?;
    fs_err::create_dir_all(folder)?;
    // Only the owner can read a temporary file. It stays so, as it may hold what tests printed.
    let temporary = tempfile::Builder::new()
        .prefix(".faultloc")
        .tempfile_in(folder)?;
    write_buffered(temporary.as_file(), write)?;
    temporary.persist(&path).map_err(|failed| failed.error)?;
    Ok(())
}

fn write_buffered(
    file: impl Write,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut file = BufWriter::new(file);
    write(&mut file)?;
    Ok(file.flush()?)
}

fn encode(run: &Run, file: &mut dyn Write) -> Result<()> {
    file.write_all(MAGIC)?;
    file.write_all(&VERSION.to_le_bytes())?;
    pack(&layout::encode(run)?, file)
}

fn pack(bytes: &[u8], file: &mut dyn Write) -> Result<()> {
    let settings = FrameInfo::new()
        .block_size(BlockSize::Max1MB)
        .content_checksum(true);
    let mut frame = FrameEncoder::with_frame_info(settings, file);
    // `postcard::to_io` would hide why a write failed, and a full disk must be named.
    frame.write_all(bytes)?;
    frame.finish()?;
    Ok(())
}

fn decode(mut file: impl Read) -> Result<Run> {
    let (mut magic, mut version) = ([0; MAGIC.len()], [0; 4]);
    ensure!(
        file.read_exact(&mut magic).is_ok() && magic == *MAGIC,
        "it is not a saved run; `cargo faultloc --save FILE` makes one"
    );
    file.read_exact(&mut version).map_err(damaged)?;
    let version = u32::from_le_bytes(version);
    ensure!(
        (1..=VERSION).contains(&version),
        "it has format version {version}, and this release reads up to {VERSION}; \
         update cargo-faultloc"
    );
    let run = layout::decode(version, &unpack(file)?).map_err(damaged)?;
    validate::check(&run).map_err(damaged)?;
    Ok(run)
}

fn unpack(file: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    FrameDecoder::new(file)
        .take(MOST_UNPACKED_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(damaged)?;
    ensure!(
        bytes.len() as u64 <= MOST_UNPACKED_BYTES,
        "it unpacks to more than the limit of {} GiB",
        MOST_UNPACKED_BYTES >> 30
    );
    Ok(bytes)
}

fn damaged(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is truncated or damaged ({cause}); run `cargo faultloc` again to replace it")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::sample;

    fn encoded(run: &Run) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(run, &mut bytes).unwrap();
        bytes
    }

    fn refusal(bytes: &[u8]) -> String {
        decode(bytes).unwrap_err().to_string()
    }

    #[test]
    fn saving_replaces_the_file_and_leaves_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new folder/last.run");
        save(&Run::default(), &path).unwrap();
        save(&sample::run(), &path).unwrap();
        let interrupted = write_atomically(&path, |file| {
            file.write_all(b"half")?;
            anyhow::bail!("the disk is full")
        });
        assert!(interrupted.is_err());
        assert_eq!(load(&path).unwrap(), sample::run());
        assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
    }

    /// If this fails, users' saved runs no longer open: raise the version, and keep a reader for
    /// this one. Never write the file again.
    #[test]
    fn version_1_still_opens() {
        let saved = include_bytes!("version-1.run");
        assert_eq!(decode(&saved[..]).unwrap(), sample::run());
    }

    /// As above.
    #[test]
    fn version_2_still_opens() {
        let mut run = Run {
            runner: crate::spectrum::TestRunner::Nextest,
            selection: vec!["-p shop --lib".into()],
            ..sample::run()
        };
        run.tests[0].assumed = crate::spectrum::Hits::new(vec![(1, 1)]);
        run.tests[2].outcome = crate::spectrum::Outcome::FlakyButPassed;
        assert_eq!(decode(&include_bytes!("version-2.run")[..]).unwrap(), run);
    }

    /// As above.
    #[test]
    fn the_sections_on_earlier_runs_still_open() {
        use crate::spectrum::*;
        let mut run = sample::run();
        run.has_failed_fast = true;
        run.harness_options = vec!["--skip=slow".into()];
        run.tests[8].past.coverage = CoverageSource::Remembered;
        run.tests[1].past.standing = Standing::Older;
        run.tests[1].past.last_pass = Some(LastPass {
            change: 0,
            hits: Hits::new(vec![(2, 1)]),
        });
        run.changes = vec![Change {
            since_run: 7,
            lines: vec![ChangedLines {
                file: 0,
                lines: 5..6,
                replaces: true,
            }],
            inputs: vec![ChangedInput {
                kind: InputKind::LockFile,
                path: "Cargo.lock".into(),
                line: 14,
                detail: "rates 1.0.0 to 1.0.1".into(),
            }],
        }];
        run.probe.get_or_insert_default().undone_inputs = vec![InputUndoing {
            paths: vec!["Cargo.lock".into()],
            tried: 2,
            cured: 1,
        }];
        assert_eq!(
            decode(&include_bytes!("version-2-past.run")[..]).unwrap(),
            run
        );
    }

    /// As above.
    #[test]
    fn kept_values_and_partial_leads_still_open() {
        use crate::spectrum::*;
        let mut run = sample::run();
        run.values = vec![PlaceValues {
            file: 0,
            lines: vec![5, 6],
            test: 1,
            passing_tests: 2,
            rows: vec![ValueRow {
                role: ValueRole::Assigned,
                line: 5,
                code: "discount".into(),
                visits: 3,
                is_last_known: true,
                is_earlier: false,
                last: vec!["1".into(), "2".into()],
                passing: vec!["0".into()],
                passing_kinds: 4,
                passing_range: vec!["0".into(), "9".into()],
                is_unusual: true,
            }],
        }];
        let edit = Edit {
            file: 0,
            span: sample::span(5, 30, 5, 33),
            text: "10".into(),
        };
        let lead = Lead {
            kind: ChangeKind::Constant,
            edits: vec![edit],
            passing_ran: 1,
        };
        run.probe.get_or_insert_default().partial_leads = vec![PartialLead {
            lead,
            cured: vec![1],
        }];
        assert_eq!(
            decode(&include_bytes!("version-2-values.run")[..]).unwrap(),
            run
        );
    }

    /// As above.
    #[test]
    fn the_details_of_experiments_still_open() {
        use crate::spectrum::*;
        let edit = Edit {
            file: 0,
            span: sample::span(5, 5, 5, 5),
            text: "return None; ".into(),
        };
        let experiment = Experiment {
            visits: Visits::InFailingStep,
            effects: vec![Effect::Changed {
                site: FailureSite::Same,
                progress: 2,
            }],
            gaps: vec![GapChange {
                closed: 60,
                opened: 5,
            }],
            ..Experiment::untried(ChangeKind::Leave, vec![edit])
        };
        let mut run = sample::run();
        run.probe = Some(Probe {
            failing: vec![1],
            experiments: vec![experiment],
            ..Probe::default()
        });
        assert_eq!(
            decode(&include_bytes!("version-2-details.run")[..]).unwrap(),
            run
        );
    }

    #[test]
    fn a_probe_opens_from_version_1_and_is_checked() {
        let saved = include_bytes!("../../tests/goldens/invoice-probed-v1.run");
        let mut run = decode(&saved[..]).unwrap();
        let probe = run.probe.as_mut().unwrap();
        assert!(std::mem::take(&mut probe.blocks_are_divided));
        assert_eq!(
            probe.lead.as_ref().unwrap().edits[0].text,
            "rounded + papers"
        );
        assert_eq!(decode(&encoded(&run)[..]).unwrap(), run);
        run.probe.as_mut().unwrap().failing.pop();
        assert!(refusal(&encoded(&run)).contains("damaged"));
    }

    #[test]
    fn foreign_and_newer_files_are_told_apart() {
        assert!(refusal(b"").contains("not a saved run"));
        assert!(refusal(b"{\"ranking\": [], \"tests\": []}").contains("not a saved run"));
        let mut newer = encoded(&sample::run());
        newer[MAGIC.len()] += 1;
        assert!(refusal(&newer).contains("update cargo-faultloc"));
    }

    #[test]
    fn no_cut_or_flipped_bit_yields_a_different_run() {
        let run = sample::run();
        let whole = encoded(&run);
        for index in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[index] ^= 1 << (index % 8);
            for bytes in [&whole[..index], &flipped[..]] {
                assert!(decode(bytes).ok().is_none_or(|read| read == run));
            }
        }
        assert!(refusal(&whole[..whole.len() / 2]).contains("truncated"));
    }

    #[test]
    fn references_that_lead_nowhere_are_refused() {
        let faults: [fn(&mut Run); 7] = [
            |run| run.program.functions[0].file = 99,
            |run| run.program.blocks[0].function = 99,
            |run| run.program.blocks[0].spans.clear(),
            |run| run.program.blocks[0].spans[0].start.line = 0,
            |run| run.program.blocks[0].spans[0].end.line = u32::MAX,
            |run| run.program.files[0].path = "z.rs".into(),
            |run| run.tests[0].hits = crate::spectrum::Hits::new(vec![(99, 1)]),
        ];
        for fault in faults {
            let mut run = sample::run();
            fault(&mut run);
            assert!(refusal(&encoded(&run)).contains("damaged"));
        }
    }
}
