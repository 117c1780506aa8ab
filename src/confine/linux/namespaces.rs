//! Mounts and a network that only one process tree sees.

use std::ffi::CString;
use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};
use rustix::thread::{CapabilitySet, UnshareFlags};

use crate::confine::{Confinement, Overlay, Strictness};

/// Whether mounting takes no user namespace. In one, other users' files seem to be nobody's, and
/// programs such as `sudo` don't work, so a test can behave differently.
pub fn can_mount_as_this_user() -> bool {
    rustix::thread::capabilities(None)
        .is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}

pub(super) fn are_needed(confinement: &Confinement) -> bool {
    !confinement.mounts.is_empty()
        || !confinement.overlays.is_empty()
        || restricts_writes(confinement)
}

/// Returns whether read-only mounts enforce `confinement.writable`, with or without Landlock.
pub(super) fn restricts_writes(confinement: &Confinement) -> bool {
    matches!(
        confinement.strictness,
        Strictness::Attributes | Strictness::SealedInNamespaces
    )
}

/// This process must have only one thread.
pub(super) fn enter(confinement: &Confinement) -> Result<()> {
    let is_sealed = confinement.strictness == Strictness::SealedInNamespaces;
    let is_privileged = can_mount_as_this_user();
    let directory = std::env::current_dir()?;
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let mut flags = UnshareFlags::NEWNS;
    flags.set(UnshareFlags::NEWUSER, !is_privileged);
    flags.set(UnshareFlags::NEWNET | UnshareFlags::NEWIPC, is_sealed);
    // SAFETY: only unsharing the table of open files is unsafe, and that is not among the flags.
    unsafe { rustix::thread::unshare_unsafe(flags) }?;
    if !is_privileged {
        fs_err::write("/proc/self/setgroups", "deny")?;
        fs_err::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
        fs_err::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))?;
    }
    // Otherwise our mounts would appear to every process.
    mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;

    for overlay in &confinement.overlays {
        mount_overlay(overlay, is_privileged)?;
    }
    for (source, target) in &confinement.mounts {
        mount_bind_recursive(source, target)?;
    }
    if restricts_writes(confinement) {
        make_read_only_except(confinement.writable.as_deref().unwrap_or_default())?;
    }
    if is_sealed {
        start_loopback()?;
    }
    // The working directory is still the one beneath the new mounts.
    Ok(std::env::set_current_dir(directory)?)
}

fn mount_overlay(overlay: &Overlay, is_privileged: bool) -> Result<()> {
    let upper = overlay.changes.join("upper");
    fs_err::create_dir_all(&upper)?;
    // A volatile overlay, which skips writing to disk, can't use a work folder twice.
    let work = tempfile::tempdir_in(&overlay.changes)?.keep();
    let open = |path: &Path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    // A descriptor's path needs no quoting, and still leads to a folder that the overlay hides.
    let path_of = |folder: &OwnedFd| format!("/proc/self/fd/{}", folder.as_raw_fd());
    let excepted: Result<Vec<_>, _> = overlay.except.iter().map(|path| open(path)).collect();
    let layers = [open(&overlay.tree)?, open(&upper)?, open(&work)?];
    let [lower, upper, work] = layers.each_ref().map(path_of);
    let by_privilege = match is_privileged {
        true => "redirect_dir=on",
        false => "userxattr",
    };
    let options = CString::new(format!(
        "lowerdir={lower},upperdir={upper},workdir={work},index=off,volatile,{by_privilege}"
    ))?;
    mount(
        "overlay",
        &overlay.tree,
        "overlay",
        MountFlags::empty(),
        &*options,
    )?;
    for (folder, place) in excepted?.iter().zip(&overlay.except) {
        mount_bind_recursive(path_of(folder), place)?;
    }
    Ok(())
}

/// Unlike Landlock, a read-only mount protects modes, owners and times too.
fn make_read_only_except(writable: &[PathBuf]) -> Result<()> {
    for folder in writable {
        mount_bind_recursive(folder, folder)?;
    }
    set_read_only(Path::new("/"), true)?;
    (writable.iter()).try_for_each(|folder| set_read_only(folder, false))
}

fn set_read_only(mount_point: &Path, is_read_only: bool) -> Result<()> {
    let flag_if = |is_wanted| {
        if is_wanted {
            libc::MOUNT_ATTR_RDONLY
        } else {
            0
        }
    };
    let attributes = libc::mount_attr {
        attr_set: flag_if(is_read_only),
        attr_clr: flag_if(!is_read_only),
        propagation: 0,
        userns_fd: 0,
    };
    let path = CString::new(mount_point.as_os_str().as_bytes())?;
    // SAFETY: the path ends in a zero byte, and the size is that of the attributes.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const attributes,
            size_of_val(&attributes),
        )
    };
    match result {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error().into()),
    }
}

/// So that a test can still talk to a server that it starts itself.
fn start_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: zeros are a valid `ifreq`, which is what this request reads.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    match result {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
