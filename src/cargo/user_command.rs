//! `cargo test` as the user would run it: on their own build, with no shim and no wrapper.

use std::process::Command;

use super::{Selection, Workspace};

/// How cargo's own output should look, since it writes to our pipe and not to the terminal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub quiet: bool,
    pub colour: bool,
    pub progress: bool,
}

impl Style {
    /// Cargo is never made quiet, because its status lines say which binary is running. The
    /// reader of its output hides them instead.
    pub(super) fn apply(self, cargo: &mut Command) {
        cargo.arg(if self.colour {
            "--color=always"
        } else {
            "--color=never"
        });
        cargo.arg("--config=term.quiet=false");
        if self.progress {
            cargo.args([
                "--config=term.progress.when='always'",
                "--config=term.progress.width=72",
            ]);
        } else {
            cargo.arg("--config=term.progress.when='never'");
        }
    }
}

/// Returns the `cargo test` command for `selection`, with the JSON messages that identify each binary.
pub fn create_test_command(
    workspace: &Workspace,
    selection: &Selection,
    style: Style,
    is_no_fail_fast: bool,
) -> Command {
    let mut cargo = workspace.create_cargo_command(&["test"]);
    workspace.add_target_directory(&mut cargo);
    style.apply(&mut cargo);
    cargo.args(is_no_fail_fast.then_some("--no-fail-fast"));
    cargo.args(selection.list_output_flags());
    cargo.args(selection.arguments());
    cargo
}

/// Returns the `cargo test` command for a `selection` that runs no test, such as one with
/// `--no-run`. Nothing reads its output.
pub fn create_passthrough_command(
    workspace: &Workspace,
    selection: &Selection,
    style: Style,
) -> Command {
    let mut cargo = workspace.create_cargo_command(&["test"]);
    workspace.add_target_directory(&mut cargo);
    cargo.arg(if style.colour {
        "--color=always"
    } else {
        "--color=never"
    });
    cargo.args(style.quiet.then_some("--quiet"));
    cargo
        .args(&selection.output_flags)
        .args(selection.arguments());
    cargo
}
