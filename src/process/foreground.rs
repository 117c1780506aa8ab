//! Runs a process as the user's shell would, while this program reads its output.
//!
//! The process inherits standard input and the process group, so it can use the terminal, and it
//! receives the signals that are sent to the group.

use std::io::{self, IsTerminal, Read};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{Ending, Finished, KillScope, Limits, OutputBuffer, Stop, platform};

/// The interval without output after which [`ForegroundEvent::Idle`] is returned.
const IDLE_INTERVAL: Duration = Duration::from_millis(50);
/// A daemon that the process started can keep the output open. After the process exits, the total
/// wait for more output is limited to this.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
/// Bounds the output that is read after the exit, in case such a daemon never pauses.
const MAX_DRAINED_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 64 << 10;
const MAX_QUEUED_CHUNKS: usize = 64;

/// A running process whose standard output and standard error share one channel.
pub struct ForegroundProcess {
    id: u32,
    messages: Receiver<Message>,
    exit_status: Option<ExitStatus>,
    remaining_drain_time: Duration,
    drained_byte_count: usize,
}

pub enum ForegroundEvent {
    Output(Vec<u8>),
    /// There was no output for [`IDLE_INTERVAL`].
    Idle,
    /// The last event. All the output of the process precedes it.
    Exited(ExitStatus),
}

enum Message {
    Output(Vec<u8>),
    Exited(io::Result<ExitStatus>),
}

impl ForegroundProcess {
    /// Starts `command`. If `mirrors_terminal` is set and our standard output is a terminal, the
    /// process writes to a pseudo-terminal, so that `is_terminal()` has the same result there.
    pub fn spawn(mut command: Command, mirrors_terminal: bool) -> io::Result<Self> {
        let mut reader: Box<dyn Read + Send> = if mirrors_terminal
            && io::stdout().is_terminal()
            && let Ok((controller, terminal)) = platform::open_pseudo_terminal()
        {
            command.stdout(terminal.try_clone()?).stderr(terminal);
            Box::new(controller)
        } else {
            let (reader, writer) = io::pipe()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            Box::new(reader)
        };
        let mut child = command.spawn()?;
        // `command` owns the write end, which must be closed for the reader to see end of file.
        drop(command);

        let id = child.id();
        let (output_sender, messages) = mpsc::sync_channel(MAX_QUEUED_CHUNKS);
        let exit_sender = output_sender.clone();
        std::thread::spawn(move || exit_sender.send(Message::Exited(child.wait())).is_ok());
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                match reader.read(&mut buffer) {
                    // After the receiver is dropped, reading continues so that a daemon never blocks.
                    Ok(length @ 1..) => {
                        _ = output_sender.send(Message::Output(buffer[..length].to_vec()));
                    }
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    // A pseudo-terminal reports end of file as an error.
                    _ => break,
                }
            }
        });
        Ok(Self {
            id,
            messages,
            exit_status: None,
            remaining_drain_time: DRAIN_TIMEOUT,
            drained_byte_count: 0,
        })
    }

    pub fn wait_for_event(&mut self) -> io::Result<ForegroundEvent> {
        if let Some(status) = self.exit_status {
            return Ok(self.drain_output(status));
        }
        match self.messages.recv_timeout(IDLE_INTERVAL) {
            Ok(Message::Output(bytes)) => Ok(ForegroundEvent::Output(bytes)),
            Ok(Message::Exited(status)) => {
                let status = *self.exit_status.insert(status?);
                Ok(self.drain_output(status))
            }
            Err(RecvTimeoutError::Timeout) => Ok(ForegroundEvent::Idle),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn drain_output(&mut self, status: ExitStatus) -> ForegroundEvent {
        let wait_start = Instant::now();
        let message = self.messages.recv_timeout(self.remaining_drain_time);
        self.remaining_drain_time = self
            .remaining_drain_time
            .saturating_sub(wait_start.elapsed());
        match message {
            Ok(Message::Output(bytes)) if self.drained_byte_count < MAX_DRAINED_BYTES => {
                self.drained_byte_count += bytes.len();
                ForegroundEvent::Output(bytes)
            }
            _ => ForegroundEvent::Exited(status),
        }
    }

    /// Kills the processes in `scope` with SIGKILL, or its equivalent.
    pub fn kill(&self, scope: KillScope) {
        if self.exit_status.is_none() {
            platform::kill_processes(self.id, scope);
        }
    }

    /// Sends SIGTERM to the process and its descendants, where the system has that signal.
    pub fn terminate(&self) {
        if self.exit_status.is_none() {
            platform::terminate_tree(self.id);
        }
    }
}

/// Like [`super::run`], in the foreground. `limits.memory_bytes` does not apply.
pub fn run_in_foreground(command: Command, limits: Limits, stop: &Stop) -> io::Result<Finished> {
    let start_time = Instant::now();
    let mut process = ForegroundProcess::spawn(command, false)?;
    let mut output = OutputBuffer::new(limits.output_bytes);
    let mut is_timed_out = false;
    let status = loop {
        match process.wait_for_event()? {
            ForegroundEvent::Output(bytes) => output.push(&bytes),
            ForegroundEvent::Idle => {}
            ForegroundEvent::Exited(status) => break status,
        }
        is_timed_out |= start_time.elapsed() >= limits.time && process.exit_status.is_none();
        if is_timed_out || stop.is_due() {
            process.kill(KillScope::Tree);
        }
    };
    Ok(Finished {
        ending: if is_timed_out {
            Ending::TimedOut(limits.time)
        } else {
            Ending::of_foreground_process(status, stop)
        },
        output: output.to_output(),
        elapsed: start_time.elapsed(),
    })
}

impl Ending {
    /// Returns [`Ending::Stopped`] for a process that failed after the user stopped the run, since
    /// the same signal reached it.
    pub fn of_foreground_process(status: ExitStatus, stop: &Stop) -> Self {
        /// The process can die before our own signal handler has run.
        const SIGNAL_HANDLER_DELAY: Duration = Duration::from_millis(20);
        let ending = Self::from(status);
        if matches!(ending, Self::Crashed(_)) && !stop.is_requested() {
            std::thread::sleep(SIGNAL_HANDLER_DELAY);
        }
        if !status.success() && stop.is_requested() {
            Self::Stopped
        } else {
            ending
        }
    }
}
