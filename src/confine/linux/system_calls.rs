//! A seccomp filter for the ways round Landlock: files' attributes, and sockets.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::access::can_restrict_local_sockets;
use crate::confine::Strictness;

/// `fchmodat2`, `setxattrat` and `removexattrat` have one number on every architecture.
const RECENT_ATTRIBUTE_CALLS: [i64; 3] = [452, 463, 466];

const ATTRIBUTE_CALLS: &[libc::c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// Makes the calls that `strictness` forbids fail, for this thread and all that it starts.
#[allow(
    clippy::useless_conversion,
    reason = "a long has 32 bits on some systems"
)]
pub(super) fn filter(strictness: Strictness) -> Result<()> {
    // A call with no rules is always refused.
    let mut refused = BTreeMap::new();
    if strictness == Strictness::Sealed {
        let calls = ATTRIBUTE_CALLS.iter().map(|&call| i64::from(call));
        refused.extend((calls.chain(RECENT_ATTRIBUTE_CALLS)).map(|call| (call, Vec::new())));
    }
    if let Strictness::Sealed | Strictness::SealedInNamespaces = strictness {
        refused.insert(libc::SYS_socket.into(), socket_rules(strictness)?);
        // A ring can open sockets without that call.
        refused.insert(libc::SYS_io_uring_setup.into(), Vec::new());
    }
    if refused.is_empty() {
        return Ok(());
    }
    let filter = SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Refuses every family of sockets that could lead out of the process tree.
fn socket_rules(strictness: Strictness) -> Result<Vec<SeccompRule>> {
    let mut allowed = Vec::from_iter(can_restrict_local_sockets().then_some(libc::AF_UNIX));
    if strictness == Strictness::SealedInNamespaces {
        allowed.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    if allowed.is_empty() {
        return Ok(Vec::new());
    }
    let is_not =
        |family| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let conditions: Result<_, _> = allowed.into_iter().map(is_not).collect();
    Ok(vec![SeccompRule::new(conditions?)?])
}
