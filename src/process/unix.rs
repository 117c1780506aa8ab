//! Process trees as process groups.

use std::fs::File;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use super::{KillScope, Limits};
use crate::confine::Confinement;

/// Kills every process in the tree when dropped.
pub struct ProcessTree {
    group: libc::pid_t,
    #[cfg(target_os = "macos")]
    memory_bytes: Option<u64>,
}

pub(super) fn spawn(
    mut command: Command,
    confinement: &Confinement,
    limits: Limits,
) -> io::Result<(Child, ProcessTree)> {
    let Limits { memory_bytes, .. } = limits;
    if let Some(memory_bytes) = memory_bytes {
        bound(&mut command, memory_bytes, limits.time);
    }
    command.process_group(0);
    let child = confinement.spawn(command)?;
    let group = child.id() as libc::pid_t;
    Ok((
        child,
        ProcessTree {
            group,
            #[cfg(target_os = "macos")]
            memory_bytes,
        },
    ))
}

fn bound(command: &mut Command, memory_bytes: u64, time: Duration) {
    // Processor time is summed over threads, and only has to end a loop that outlives us.
    let seconds =
        (time.as_secs().saturating_add(1)).saturating_mul(rayon::current_num_threads() as u64);
    let limits = [
        (libc::RLIMIT_DATA, memory_bytes),
        (libc::RLIMIT_CPU, seconds),
        (libc::RLIMIT_CORE, 0),
    ];
    let apply = move || {
        for (resource, most) in limits {
            let most = most as libc::rlim_t;
            let limit = libc::rlimit {
                rlim_cur: most,
                rlim_max: most,
            };
            // SAFETY: the pointer is to a valid `rlimit`. The call fails where the limit is lower
            // already, and on macOS for memory, which `ProcessTree::police` makes up for.
            unsafe { libc::setrlimit(resource, &limit) };
        }
        Ok(())
    };
    // SAFETY: `apply` only makes system calls, so it is fit to run between fork and exec.
    unsafe { command.pre_exec(apply) };
}

impl ProcessTree {
    /// Kills the tree if a process has outgrown a bound that the system does not enforce.
    pub(super) fn police(&self) {
        // macOS takes a limit on memory, and ignores it.
        #[cfg(target_os = "macos")]
        if self
            .memory_bytes
            .is_some_and(|max_bytes| resident_bytes(self.group) > max_bytes)
        {
            self.kill();
        }
    }

    fn kill(&self) {
        // SIGKILL, since continuous profiles need no clean exit and a hung test may ignore the rest.
        // SAFETY: killpg takes no pointers, and fails harmlessly on a group that is gone.
        unsafe { libc::killpg(self.group, libc::SIGKILL) };
    }
}

/// Makes `command` yield the processor to processes of normal priority.
pub fn lower_priority(command: &mut Command) {
    const NICE_INCREMENT: libc::c_int = 10;
    // SAFETY: `nice` is one system call, so it can run between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::nice(NICE_INCREMENT);
            Ok(())
        })
    };
}

/// Returns the controller and the terminal end of a pseudo-terminal that has the window size of
/// our standard output, and that passes output through unchanged.
pub(super) fn open_pseudo_terminal() -> io::Result<(File, File)> {
    use rustix::fs::{Mode, OFlags};
    use rustix::{pty, termios};

    let controller = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&controller, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&controller)?;
    pty::unlockpt(&controller)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(pty::ptsname(&controller, [])?, flags, Mode::empty())?;
    let mut attributes = termios::tcgetattr(&terminal)?;
    attributes.output_modes.remove(termios::OutputModes::OPOST);
    termios::tcsetattr(&terminal, termios::OptionalActions::Now, &attributes)?;
    termios::tcsetwinsize(&terminal, termios::tcgetwinsize(io::stdout())?)?;
    Ok((controller.into(), terminal.into()))
}

pub(super) fn kill_processes(root_id: u32, scope: KillScope) {
    /// The file name that rustdoc gives to every doctest executable.
    const DOCTEST_NAME: &str = "rust_out";
    let processes = list_processes();
    let tree = list_tree(&processes, root_id as libc::pid_t);
    let selected = match scope {
        KillScope::Tree => tree,
        KillScope::Descendants => tree[1..].to_vec(),
        KillScope::Doctests => {
            let doctests = || {
                processes.iter().filter(|process| {
                    process.name.ends_with(DOCTEST_NAME) && tree.contains(&process.id)
                })
            };
            // The harness of merged doctests has that name too, and is their parent.
            doctests()
                .filter(|process| doctests().all(|other| other.parent_id != process.id))
                .flat_map(|process| list_tree(&processes, process.id))
                .collect()
        }
    };
    send_signal(&selected, libc::SIGKILL);
}

pub(super) fn terminate_tree(root_id: u32) {
    let tree = list_tree(&list_processes(), root_id as libc::pid_t);
    send_signal(&tree, libc::SIGTERM);
}

fn send_signal(ids: &[libc::pid_t], signal: libc::c_int) {
    for &id in ids {
        // SAFETY: kill takes no pointers, and fails harmlessly on a process that has exited.
        unsafe { libc::kill(id, signal) };
    }
}

struct ProcessEntry {
    id: libc::pid_t,
    parent_id: libc::pid_t,
    name: String,
}

/// Returns `root_id`, followed by the ids of its descendants.
fn list_tree(processes: &[ProcessEntry], root_id: libc::pid_t) -> Vec<libc::pid_t> {
    let mut ids = vec![root_id];
    let mut index = 0;
    while let Some(&parent_id) = ids.get(index) {
        let children = processes
            .iter()
            .filter(|process| process.parent_id == parent_id);
        ids.extend(children.map(|process| process.id));
        index += 1;
    }
    ids
}

#[cfg(target_os = "linux")]
fn list_processes() -> Vec<ProcessEntry> {
    let parse_entry = |entry: std::fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        // The fields are "id (name) state parent ...", and the name may contain any character.
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        Some(ProcessEntry {
            id,
            parent_id: fields.split_whitespace().nth(1)?.parse().ok()?,
            name: name.to_owned(),
        })
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(parse_entry).collect()
}

#[cfg(not(target_os = "linux"))]
fn list_processes() -> Vec<ProcessEntry> {
    let parse_line = |line: &str| {
        let (id, rest) = line.trim_start().split_once(' ')?;
        let (parent_id, name) = rest.trim_start().split_once(' ')?;
        Some(ProcessEntry {
            id: id.parse().ok()?,
            parent_id: parent_id.parse().ok()?,
            name: name.trim().to_owned(),
        })
    };
    let output = Command::new("ps")
        .args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "comm="])
        .output();
    let table = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(parse_line)
        .collect()
}

/// The footprint of the group's largest process.
#[cfg(target_os = "macos")]
fn resident_bytes(group: libc::pid_t) -> u64 {
    let mut members: [libc::pid_t; 256] = [0; 256];
    // SAFETY: the size given is that of the buffer, in bytes.
    unsafe {
        libc::proc_listpgrppids(
            group,
            members.as_mut_ptr().cast(),
            size_of_val(&members) as i32,
        )
    };
    let footprint = |&member: &libc::pid_t| {
        // SAFETY: zeros are a valid `rusage_info_v0`, which is what this flavour fills in.
        unsafe {
            let mut usage: libc::rusage_info_v0 = std::mem::zeroed();
            libc::proc_pid_rusage(member, libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
            usage.ri_phys_footprint
        }
    };
    members
        .iter()
        .filter(|&&member| member != 0)
        .map(footprint)
        .max()
        .unwrap_or(0)
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Ends this process as one that it stood in for has ended.
pub fn end_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: neither call takes a pointer, and the default action needs no handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().unwrap_or(1))
}

pub(super) fn crash_name(status: ExitStatus) -> Option<String> {
    let name = match status.signal()? {
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGILL => "SIGILL",
        libc::SIGKILL => "SIGKILL",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGTERM => "SIGTERM",
        libc::SIGTRAP => "SIGTRAP",
        other => return Some(format!("signal {other}")),
    };
    Some(name.to_owned())
}

/// While this lives, Linux hands us the daemons that tests start outside their process groups.
/// Dropping it kills them. Other Unix systems have no such facility.
pub struct Orphans {
    /// A shell that became this program leaves it its children, such as the `tee` of `> >(tee log)`.
    #[cfg(target_os = "linux")]
    inherited: Vec<libc::pid_t>,
}

impl Orphans {
    /// Dropping the result kills every child that this process has gained since.
    pub fn adopt() -> Self {
        #[cfg(target_os = "linux")]
        set_subreaper(true);
        Self {
            #[cfg(target_os = "linux")]
            inherited: children().collect(),
        }
    }
}

#[cfg(target_os = "linux")]
impl Drop for Orphans {
    fn drop(&mut self) {
        // Killing one generation hands us the next. The bound is for a tree that keeps forking.
        for _ in 0..100 {
            let gained = children().filter(|child| !self.inherited.contains(child));
            let killed = gained.filter(|&child| kill_and_reap(child)).count();
            if killed == 0 {
                break;
            }
        }
        set_subreaper(false);
    }
}

#[cfg(target_os = "linux")]
fn set_subreaper(is_on: bool) {
    // SAFETY: this option takes one integer and no pointers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(is_on)) };
}

#[cfg(target_os = "linux")]
fn kill_and_reap(child: libc::pid_t) -> bool {
    // SAFETY: kill takes no pointers, and waitpid allows a null status.
    unsafe {
        libc::kill(child, libc::SIGKILL) == 0
            && libc::waitpid(child, std::ptr::null_mut(), 0) == child
    }
}

#[cfg(target_os = "linux")]
fn children() -> impl Iterator<Item = libc::pid_t> {
    let own_id = std::process::id() as libc::pid_t;
    let processes = list_processes().into_iter();
    processes
        .filter(move |process| process.parent_id == own_id)
        .map(|process| process.id)
}

/// A folder in memory, where short-lived files cost the least. Containers often make it tiny, and
/// a full one kills a process that writes to a mapped file, so it must have ample room.
pub fn roomy_memory_directory() -> Option<PathBuf> {
    const AMPLE_BYTES: u128 = 1 << 30;
    let path = c"/dev/shm";
    let mut space = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path ends in a zero byte, and `space` is read only once statvfs has filled it.
    let space = unsafe {
        let is_usable = libc::access(path.as_ptr(), libc::W_OK) == 0
            && libc::statvfs(path.as_ptr(), space.as_mut_ptr()) == 0;
        is_usable.then(|| space.assume_init())?
    };
    let free = u128::from(space.f_bavail) * u128::from(space.f_frsize);
    (free >= AMPLE_BYTES).then(|| path.to_string_lossy().into_owned().into())
}
