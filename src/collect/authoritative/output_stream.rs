//! Feeds the output of a foreground process to a reader line by line, and shows the lines that the
//! reader selects.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::process::{Ending, ForegroundEvent, ForegroundProcess, KillScope};
use crate::runner::{Observer, OutputStream};

/// The middle of a longer line is dropped.
const MAX_LINE_BYTES: usize = 16 << 20;
/// Ctrl-C reaches the whole process group. A signal that reached only this process is passed on
/// after the first delay, and the process is killed after the second.
const TERMINATION_DELAY: Duration = Duration::from_millis(200);
const KILL_DELAY: Duration = Duration::from_secs(3);

/// Lines are passed without escape sequences and without their terminator.
pub(super) trait LineReader {
    /// Returns the stream on which to show `line`, or `None` to hide it.
    fn read_line(&mut self, line: &str) -> Result<Option<OutputStream>>;

    /// Returns the stream on which to show an unterminated `line` after a pause, as for a prompt.
    fn classify_partial_line(&self, line: &str) -> Option<OutputStream>;

    /// Returns whether a carriage return ends a line, as it does in cargo's progress bar.
    fn expects_progress_bar(&self) -> bool {
        false
    }

    /// Returns the processes to kill if a test has exceeded the user's timeout.
    fn check_timeout(&mut self) -> Option<KillScope> {
        None
    }

    /// Called once, when the user stops the run.
    fn record_interrupt(&mut self);
}

/// Runs `command` in the foreground until it exits. See [`ForegroundProcess::spawn`] for `mirrors_terminal`.
pub(super) fn read_process(
    command: Command,
    mirrors_terminal: bool,
    reader: &mut dyn LineReader,
    observer: &dyn Observer,
) -> Result<Ending> {
    let mut process = ForegroundProcess::spawn(command, mirrors_terminal)?;
    let mut line = PendingLine::default();
    let (mut interrupt_time, mut is_terminated) = (None, false);
    let status = loop {
        let event = process.wait_for_event()?;
        if interrupt_time.is_none() && observer.stop().is_requested() {
            interrupt_time = Some(Instant::now());
            reader.record_interrupt();
        }
        let result = match event {
            ForegroundEvent::Output(bytes) => line.append(&bytes, reader, observer),
            ForegroundEvent::Idle => {
                line.show_partial(reader, observer);
                Ok(())
            }
            ForegroundEvent::Exited(status) => break status,
        };
        result.inspect_err(|_| process.kill(KillScope::Tree))?;
        match interrupt_time.map(|time| time.elapsed()) {
            Some(elapsed) if elapsed > KILL_DELAY => process.kill(KillScope::Tree),
            Some(elapsed) if elapsed > TERMINATION_DELAY && !is_terminated => {
                is_terminated = true;
                process.terminate();
            }
            Some(_) => {}
            None => {
                if let Some(scope) = reader.check_timeout() {
                    process.kill(scope);
                }
            }
        }
    };
    if !line.bytes.is_empty() {
        line.append(b"\n", reader, observer)?;
    }
    let exit = Ending::of_foreground_process(status, observer.stop());
    if exit == Ending::Stopped && interrupt_time.is_none() {
        reader.record_interrupt();
    }
    Ok(exit)
}

#[derive(Default)]
struct PendingLine {
    bytes: Vec<u8>,
    /// How many of `bytes` have been shown already, and on which stream.
    shown: Option<(usize, OutputStream)>,
}

impl PendingLine {
    fn append(
        &mut self,
        mut chunk: &[u8],
        reader: &mut dyn LineReader,
        observer: &dyn Observer,
    ) -> Result<()> {
        loop {
            let terminator = if reader.expects_progress_bar() {
                memchr::memchr2(b'\n', b'\r', chunk)
            } else {
                memchr::memchr(b'\n', chunk)
            };
            let Some(index) = terminator else { break };
            self.bytes.extend(&chunk[..=index]);
            chunk = &chunk[index + 1..];
            let stream = reader.read_line(self.to_plain_text().trim_end_matches(['\n', '\r']))?;
            let (start, shown_stream) = self.shown.take().unzip();
            if let Some(stream) = shown_stream.or(stream) {
                observer.forward_output(stream, &self.bytes[start.unwrap_or(0)..]);
            }
            self.bytes.clear();
        }
        self.bytes.extend(chunk);
        if self.bytes.len() > MAX_LINE_BYTES {
            self.show_partial(reader, observer);
            self.bytes.truncate(MAX_LINE_BYTES);
            if let Some((count, _)) = &mut self.shown {
                *count = MAX_LINE_BYTES;
            }
        }
        Ok(())
    }

    fn show_partial(&mut self, reader: &dyn LineReader, observer: &dyn Observer) {
        let (start, stream) = self.shown.unzip();
        let start = start.unwrap_or(0);
        if start < self.bytes.len()
            && let Some(stream) =
                stream.or_else(|| reader.classify_partial_line(&self.to_plain_text()))
        {
            observer.forward_output(stream, &self.bytes[start..]);
            self.shown = Some((self.bytes.len(), stream));
        }
    }

    fn to_plain_text(&self) -> String {
        anstream::adapter::strip_str(&String::from_utf8_lossy(&self.bytes)).to_string()
    }
}
