//! Running the product as on systems that offer less confinement than this one.

use std::process::Command;

use crate::project::{Output, Project};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    This,
    /// As in a container, or on a distribution that restricts user namespaces.
    WithoutNamespaces,
    /// As on Windows.
    WithoutConfinement,
}

impl System {
    pub fn all() -> &'static [Self] {
        match cfg!(target_os = "linux") {
            true => &[
                Self::This,
                Self::WithoutNamespaces,
                Self::WithoutConfinement,
            ],
            false => &[Self::This],
        }
    }

    pub fn restricts_writes(self) -> bool {
        self != Self::WithoutConfinement && cargo_faultloc::internals::can_restrict_writes()
    }

    pub fn has_namespaces(self) -> bool {
        let attempt = Command::new("unshare")
            .args(["-Urm", "mount", "--bind", "/tmp", "/tmp"])
            .output();
        self == Self::This && attempt.is_ok_and(|output| output.status.success())
    }

    /// With `--format json`.
    pub fn faultloc(self, project: &Project, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(project, arguments))
    }

    pub fn command(self, project: &Project, arguments: &[&str]) -> Command {
        let mut command = project.faultloc_command(&[&["--format", "json"], arguments].concat());
        self.disable_features(&mut command);
        command
    }

    #[cfg(target_os = "linux")]
    pub fn disable_features(self, command: &mut Command) {
        use std::os::unix::process::CommandExt;

        use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

        let missing: &[_] = match self {
            Self::This => return,
            Self::WithoutNamespaces => &[libc::SYS_unshare],
            Self::WithoutConfinement => &[libc::SYS_unshare, libc::SYS_landlock_create_ruleset],
        };
        let filter = SeccompFilter::new(
            missing.iter().map(|&call| (call, Vec::new())).collect(),
            SeccompAction::Allow,
            SeccompAction::Errno(libc::ENOSYS as u32),
            std::env::consts::ARCH.try_into().unwrap(),
        );
        let program = BpfProgram::try_from(filter.unwrap()).unwrap();
        // SAFETY: applying a filter only makes system calls.
        unsafe {
            command.pre_exec(move || {
                seccompiler::apply_filter(&program).map_err(std::io::Error::other)
            })
        };
    }

    #[cfg(not(target_os = "linux"))]
    pub fn disable_features(self, _: &mut Command) {}
}
