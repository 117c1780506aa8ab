//! The entry points for when another program starts this one as a stand-in.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{self, Nested, Shim};
use crate::{collect, confine, process, runner, trace};

/// Plays the part that `arguments` ask for and returns its exit code; None for a user's command.
pub(super) fn play(arguments: &[OsString]) -> Option<Result<i32>> {
    let (program, arguments) = arguments.split_first()?;
    let path = Path::new(program);
    let record_or_become =
        |command: Result<Option<Command>>| command?.map_or(Ok(0), become_command);
    Some(match (Shim::started_as(program), arguments) {
        (Some(Shim::Rustc), _) => {
            cargo::wrap_rustc(path, arguments.to_vec()).map(|status| status.code().unwrap_or(1))
        }
        (Some(Shim::Rustdoc), _) => {
            record_or_become(cargo::stand_in_for_rustdoc(program, arguments))
        }
        (Some(Shim::Runner), [binary, arguments @ ..]) => {
            match collect::record_setup_variables(binary, arguments) {
                Some(command) => command.and_then(become_command),
                None => record_or_become(cargo::stand_in_for_runner(binary, arguments)),
            }
        }
        (Some(Shim::Doctest), _) => {
            runner::hand_over_doctest(path, arguments.first().map(Path::new))
        }
        (Some(Shim::Cargo), _) => {
            cargo::stand_in_for_cargo(path, arguments).and_then(|nested| match nested {
                Nested::Become(command) => become_command(command),
                Nested::Exit(code) => Ok(code),
            })
        }
        (None, [first, arguments @ ..]) if first == confine::LAUNCHER_ARGUMENT => {
            confine::launch(arguments)
        }
        (None, [first, arguments @ ..]) if first == trace::TRACER_ARGUMENT => {
            trace::run_traced(arguments).and_then(become_command)
        }
        _ => return None,
    })
}

/// Where it can, this process turns into the command, so that signals and its id mean the same.
fn become_command(mut command: Command) -> Result<i32> {
    #[cfg(unix)]
    let status = Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    let status = command.status();
    let status =
        status.with_context(|| format!("could not run {}", command.get_program().display()));
    process::end_as(status?)
}
