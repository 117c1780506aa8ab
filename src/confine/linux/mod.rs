//! Confinement by Landlock, with namespaces and seccomp for what Landlock does not cover.

mod access;
mod namespaces;
mod system_calls;

use std::cell::RefCell;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;

use super::{Confinement, LAUNCHER_ARGUMENT};
pub use access::can_restrict_writes;
pub use namespaces::can_mount_as_this_user;

thread_local! {
    /// The spawner that this thread used last, which is reused for an equal confinement.
    static SPAWNER: RefCell<Option<Spawner>> = const { RefCell::new(None) };
}

pub(super) fn supports(confinement: &Confinement) -> bool {
    confinement.writable.is_none()
        || can_restrict_writes()
        || namespaces::restricts_writes(confinement)
}

pub(super) fn launcher(confinement: &Confinement) -> io::Result<Option<Command>> {
    if !namespaces::are_needed(confinement) {
        return Ok(None);
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args([LAUNCHER_ARGUMENT, &serde_json::to_string(confinement)?]);
    Ok(Some(command))
}

pub(super) fn spawn(confinement: &Confinement, mut command: Command) -> io::Result<Child> {
    if confinement.writable.is_none() || namespaces::are_needed(confinement) {
        return command.spawn();
    }
    SPAWNER.with_borrow_mut(|cached| {
        cached.take_if(|spawner| spawner.confinement != *confinement);
        let spawner = cached.get_or_insert_with(|| Spawner::new(confinement));
        spawner.commands.send(command).map_err(io::Error::other)?;
        spawner.children.recv().map_err(io::Error::other)?
    })
}

/// A confined thread that starts processes, which inherit its Landlock rules and seccomp filter.
/// A launcher process would double the duration of a short test.
struct Spawner {
    confinement: Confinement,
    commands: Sender<Command>,
    children: Receiver<io::Result<Child>>,
}

impl Spawner {
    fn new(confinement: &Confinement) -> Self {
        let (commands, command_receiver) = mpsc::channel::<Command>();
        let (child_sender, children) = mpsc::channel();
        let thread_confinement = confinement.clone();
        std::thread::spawn(move || {
            let restriction = restrict_this_thread(&thread_confinement);
            for mut command in command_receiver {
                let child = match &restriction {
                    Ok(()) => command.spawn(),
                    Err(error) => Err(io::Error::other(format!("{error:#}"))),
                };
                drop(command);
                let _ = child_sender.send(child);
            }
        });
        Self {
            confinement: confinement.clone(),
            commands,
            children,
        }
    }
}

fn restrict_this_thread(confinement: &Confinement) -> Result<()> {
    if can_restrict_writes() || !namespaces::restricts_writes(confinement) {
        access::restrict_this_thread(confinement)?;
    }
    system_calls::filter(confinement.strictness)
}

/// Returns only if it fails.
pub(super) fn replace_this_process(
    confinement: &Confinement,
    command: &mut Command,
) -> Result<i32> {
    // Landlock forbids mounting, so it comes second.
    namespaces::enter(confinement)?;
    restrict_this_thread(confinement)?;
    // The process has its own process group, so nothing else ends it if this program is killed.
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Err(command.exec().into())
}
