//! Which of a process's system calls go into its trace.

use super::MOST_TEXT_BYTES;
use super::ptrace::Thread;
use crate::trace::RecordedEvent;

/// No test keeps its cases in these.
const SYSTEM_FOLDERS: [&str; 7] = [
    "/dev/", "/etc/", "/lib/", "/lib64/", "/proc/", "/sys/", "/usr/lib",
];

/// The event for a thread that has stopped at a system call, if it has just completed one that matters.
pub fn event(thread: Thread) -> Option<RecordedEvent> {
    let registers = thread.registers();
    // On the way in, this holds an error code too.
    let result = usize::try_from(registers.rax as i64).ok()?;
    let bytes = |length: usize| thread.read(registers.rsi, length.min(MOST_TEXT_BYTES));
    let text = || String::from_utf8_lossy(&bytes(result)).into_owned();
    match (registers.orig_rax as i64, registers.rdi) {
        (libc::SYS_read, 0) if result > 0 => Some(RecordedEvent::Read(text())),
        (libc::SYS_write, 1) => Some(RecordedEvent::Printed(text())),
        (libc::SYS_write, 2) => Some(RecordedEvent::Complained(text())),
        (libc::SYS_openat, _) if registers.rdx as i32 & libc::O_DIRECTORY == 0 => {
            let bytes = bytes(MOST_TEXT_BYTES);
            let path = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?);
            let is_systems = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
            (!is_systems).then(|| RecordedEvent::Opened(path.into_owned()))
        }
        _ => None,
    }
}
