//! Reading a process's output in bounded memory.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A process that left its tree can hold the pipe open for ever, so the last wait is short.
const LAST_WORDS: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Output {
    pub text: String,
    pub is_cut: bool,
}

/// A process's output, on its way in.
pub(super) struct Capture {
    kept: Shared,
    /// Present while another thread drains the pipe. Nothing is ever sent: that thread drops its
    /// end when the output ends.
    draining: Option<Receiver<()>>,
}

impl Capture {
    /// May wait a few milliseconds.
    pub fn start(mut pipe: PipeReader, limit: usize) -> Self {
        let kept = Shared(Arc::new(Mutex::new(OutputBuffer::new(limit))));
        let is_closed = closes_at_once(&pipe);
        let mut sink = kept.clone();
        // A pipe that fails to read has ended, as far as anyone can tell.
        let mut drain = move || drop(io::copy(&mut pipe, &mut sink));
        if is_closed {
            drain();
            return Self {
                kept,
                draining: None,
            };
        }
        let (reading, draining) = mpsc::channel();
        std::thread::spawn(move || {
            drain();
            drop(reading);
        });
        Self {
            kept,
            draining: Some(draining),
        }
    }

    /// Whether the output ended within `patience`.
    pub fn wait(&mut self, patience: Duration) -> bool {
        (self.draining.as_ref()).is_none_or(|draining| {
            draining.recv_timeout(patience) == Err(RecvTimeoutError::Disconnected)
        })
    }

    pub fn finish(mut self) -> Output {
        self.wait(LAST_WORDS);
        self.kept.0.lock().unwrap().to_output()
    }
}

/// Most tests end within milliseconds, and their output fits in the pipe. Sleeping through those
/// saves a thread, and a wake-up for each of the harness's dozen writes.
#[cfg(target_os = "linux")]
fn closes_at_once(pipe: &PipeReader) -> bool {
    use std::os::fd::AsRawFd;

    const MILLISECONDS: i32 = 5;
    // With no events asked for, only the closing of the other end is reported.
    let mut watched = libc::pollfd {
        fd: pipe.as_raw_fd(),
        events: 0,
        revents: 0,
    };
    // SAFETY: the pointer is to one valid `pollfd`, as the count says.
    unsafe { libc::poll(&mut watched, 1, MILLISECONDS) == 1 }
}

#[cfg(not(target_os = "linux"))]
fn closes_at_once(_: &PipeReader) -> bool {
    false
}

#[derive(Clone)]
struct Shared(Arc<Mutex<OutputBuffer>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The first and last bytes of a stream.
pub struct OutputBuffer {
    each: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl OutputBuffer {
    pub fn new(limit: usize) -> Self {
        Self {
            each: limit / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            dropped: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.each - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.each);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }

    pub fn to_output(&self) -> Output {
        let mut bytes = self.head.clone();
        if self.dropped > 0 {
            bytes.extend(format!("\n[... {} bytes left out ...]\n", self.dropped).bytes());
        }
        bytes.extend(&self.tail);
        Output {
            text: String::from_utf8_lossy(&bytes).into_owned(),
            is_cut: self.dropped > 0,
        }
    }
}

impl Output {
    /// `text`, with its middle dropped if it is longer than `limit` bytes.
    pub fn shortened(text: &str, limit: usize) -> Self {
        let mut ends = OutputBuffer::new(limit);
        ends.push(text.as_bytes());
        ends.to_output()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_output_keeps_both_ends() {
        let mut ends = OutputBuffer::new(8);
        for piece in ["ab", "cdefg", "hijklmnopq", "r"] {
            ends.push(piece.as_bytes());
        }
        assert_eq!(
            ends.to_output().text,
            "abcd\n[... 10 bytes left out ...]\nopqr"
        );
        assert_eq!(Output::shortened("abcdefgh", 8).text, "abcdefgh");
    }
}
