//! Traces the first coverage run of a few failing tests, within a fraction of the run's time.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::executor::Executor;
use crate::coverage::Decoder;
use crate::spectrum::{Event, Hits, Location, Moment, Program, Test, Trace};
use crate::trace::{self, Cores, RecordedEvent, Recording, TracePlan};

/// The time that a tracer's stops may add, as a fraction of the command's duration so far.
const STOP_TIME_FRACTION: f64 = 0.02;
/// Enough for the stops of most tests.
const MIN_STOP_TIME: Duration = Duration::from_millis(100);
const TIME_PER_STOP: Duration = Duration::from_micros(20);
/// Keeps a trace within a few megabytes.
const MAX_STOP_COUNT: u32 = 100_000;

/// The plan files that the tracers of one run share. Each is written when it is first needed.
pub(super) struct TracePlans {
    directory: PathBuf,
    stop_count: u32,
    write_lock: Mutex<()>,
}

impl TracePlans {
    pub fn new(directory: &Path, elapsed: Duration) -> Self {
        let stop_time = elapsed.mul_f64(STOP_TIME_FRACTION).max(MIN_STOP_TIME);
        Self {
            directory: directory.to_owned(),
            stop_count: MAX_STOP_COUNT.min(stop_time.div_duration_f64(TIME_PER_STOP) as u32),
            write_lock: Mutex::new(()),
        }
    }

    /// Returns the path of the plan for `cores`, or `None` if tests can't be traced on this system.
    pub fn get_path(&self, executor: &Executor<'_>, cores: Cores) -> Result<Option<PathBuf>> {
        let toolchain = &executor.runner.build.toolchain;
        if !toolchain.runner.is_empty() || !trace::is_supported(&toolchain.target) {
            return Ok(None);
        }
        let path = self.directory.join(format!("trace-plan-{cores:?}"));
        let _guard = self.write_lock.lock().unwrap();
        if !path.exists() {
            let plan = TracePlan {
                functions: executor.decoder.function_symbols(),
                stops: self.stop_count,
                cores,
            };
            plan.save(&path)?;
        }
        Ok(Some(path))
    }
}

/// `hits` are those of the whole test.
pub(super) fn decode_trace(decoder: &Decoder, recording: Recording, hits: &Hits) -> Trace {
    let segments = recording
        .stops
        .iter()
        .map(|stop| (stop.process, &stop.changes));
    let hits = decoder.hits_in_order(segments, hits);
    let moments = recording
        .stops
        .into_iter()
        .zip(hits)
        .map(|(stop, hits)| Moment {
            process: stop.process,
            hits,
            event: match stop.event {
                RecordedEvent::Reached(site) => Event::Reached(site),
                RecordedEvent::Entered => Event::Entered,
                RecordedEvent::Panicked => Event::Panicked,
                RecordedEvent::Started(arguments) => Event::Started { arguments },
                RecordedEvent::Ended(code) => Event::Ended(code),
                RecordedEvent::Opened(path) => Event::Opened(path),
                RecordedEvent::Read(text) => Event::Read(text),
                RecordedEvent::Printed(text) => Event::Printed(text),
                RecordedEvent::Complained(text) => Event::Complained(text),
            },
        });
    let resolve_site = |(file, line): (String, u32)| Location {
        file: decoder.source_path(&file).unwrap_or_default(),
        line,
        column: 0,
    };
    Trace {
        sites: recording.sites.into_iter().map(resolve_site).collect(),
        moments: moments.collect(),
    }
}

/// An argument, an input or a path may be a secret from the environment, which a run must not hold.
/// So every word is redacted that is neither in the sources nor in what the test printed, both of
/// which the run holds anyway. No other word could inform a ranking.
pub(in crate::collect) fn redact_unknown_words(program: &Program, tests: &mut [Test]) {
    let is_separator = |character: char| !character.is_alphanumeric();
    let mut source_words = None;
    for test in tests {
        let (Some(trace), Some(failure)) = (&mut test.trace, &test.failure) else {
            continue;
        };
        let source_words = source_words.get_or_insert_with(|| {
            let words = program
                .files
                .iter()
                .flat_map(|file| file.text.split(is_separator));
            words.collect::<FxHashSet<_>>()
        });
        let printed = anstream::adapter::strip_str(&failure.output).to_string();
        // A value's `Debug` form has these escapes in the place of separators.
        let unescaped = printed.replace("\\n", " ").replace("\\t", " ");
        let printed_words: FxHashSet<_> = printed
            .split(is_separator)
            .chain(unescaped.split(is_separator))
            .collect();
        let events = trace.moments.iter_mut().map(|moment| &mut moment.event);
        for text in events.flat_map(Event::texts_mut) {
            let plain = anstream::adapter::strip_str(text).to_string();
            let redact = |piece: &str| {
                let word = piece.trim_end_matches(is_separator);
                if source_words.contains(word) || printed_words.contains(word) || word.is_empty() {
                    piece.to_owned()
                } else {
                    format!("\u{fffd}{}", &piece[word.len()..])
                }
            };
            *text = plain.split_inclusive(is_separator).map(redact).collect();
        }
    }
}
