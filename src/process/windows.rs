//! Process trees as job objects.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use win32job::{ExtendedLimitInfo, Job};
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_PROCESS_MEMORY,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED};

use super::{KillScope, Limits};
use crate::confine::Confinement;

/// Kills every process in the tree when dropped.
pub struct ProcessTree {
    _job: Job,
}

impl ProcessTree {
    /// The job enforces every bound.
    pub(super) fn police(&self) {}
}

/// Makes `command` yield the processor to processes of normal priority. `spawn` replaces the
/// creation flags, which are the only way to do that here.
pub fn lower_priority(_: &mut Command) {}

/// A pseudo-console would translate the output, so processes write to a pipe instead.
pub(super) fn open_pseudo_terminal() -> io::Result<(File, File)> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Kills the whole tree for every scope, as `taskkill` cannot spare the root.
pub(super) fn kill_processes(root_id: u32, _: KillScope) {
    let _ = Command::new("taskkill")
        .args(["/F", "/T", "/PID", &root_id.to_string()])
        .output();
}

/// The console has already sent Ctrl-C to the tree, and there is no other termination request.
pub(super) fn terminate_tree(_: u32) {}

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The standard library gives no handle to a child's first thread, which `ResumeThread` needs.
    fn NtResumeProcess(process: RawHandle) -> i32;
}

pub(super) fn spawn(
    mut command: Command,
    confinement: &Confinement,
    limits: Limits,
) -> io::Result<(Child, ProcessTree)> {
    let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
    if let Some(bytes) = limits.memory_bytes {
        limit_memory(&job, bytes)?;
    }
    // The group keeps the console's Ctrl-C from the test, so that we decide what a stop means.
    // It starts suspended, so that it can start nothing before it has joined the job.
    let flags = CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED;
    command.creation_flags(flags);
    let mut child = confinement.spawn(command)?;
    if let Err(error) = job.assign_process(child.as_raw_handle() as isize) {
        child.kill()?;
        return Err(error.into());
    }
    // SAFETY: the handle is open for as long as `child` lives.
    match unsafe { NtResumeProcess(child.as_raw_handle()) } {
        0.. => Ok((child, ProcessTree { _job: job })),
        status => Err(io::Error::other(format!(
            "could not resume it: {status:#x}"
        ))),
    }
}

/// Ends this process as one that it stood in for has ended.
pub fn end_as(status: ExitStatus) -> ! {
    std::process::exit(status.code().unwrap_or(1))
}

/// `win32job` can limit only the working set, beyond which a process merely pages.
fn limit_memory(job: &Job, bytes: u64) -> io::Result<()> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_PROCESS_MEMORY;
    limits.ProcessMemoryLimit = bytes.try_into().unwrap_or(usize::MAX);
    // SAFETY: the handle is open, and the pointer and size are those of the class's structure.
    let is_set = unsafe {
        SetInformationJobObject(
            job.handle() as _,
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
            size_of_val(&limits) as u32,
        )
    };
    match is_set {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// A process that an exception ends has the exception's NTSTATUS as its exit code.
pub(super) fn crash_name(status: ExitStatus) -> Option<String> {
    match status.code()? as u32 {
        0xC000_0005 => Some("an access violation".to_owned()),
        0xC000_00FD => Some("a stack overflow".to_owned()),
        0xC000_0409 => Some("an abort".to_owned()),
        code @ 0xC000_0000..=0xCFFF_FFFF => Some(format!("exception {code:#x}")),
        _ => None,
    }
}

/// Nothing escapes a job object, so there is nothing to adopt.
pub struct Orphans(());

impl Orphans {
    pub fn adopt() -> Self {
        Self(())
    }
}

/// Windows has no folder in memory.
pub fn roomy_memory_directory() -> Option<PathBuf> {
    None
}
