"""Runs and times commands with a timeout, since neither `cargo test` nor `cargo faultloc` has one."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Longer than the 10 s that nextest waits before it kills its tests.
TERMINATION_TIMEOUT_SECONDS = 15


class CommandError(Exception):
    """A command timed out, or had an unexpected exit code or output."""


@dataclass(frozen=True)
class CommandResult:
    command: str
    # None after a timeout.
    exit_code: int | None
    seconds: float
    stdout: str
    stderr: str

    def require_exit_code(self, expected: int) -> CommandResult:
        """Return `self`, or raise `CommandError` unless the exit code is `expected`."""
        if self.exit_code == expected:
            return self
        outcome = f"timed out after {self.seconds:.0f} s" if self.exit_code is None else f"exited with {self.exit_code}"
        output = f"{self.stdout[-1000:]}\n{self.stderr[-2000:]}".strip()
        raise CommandError(f"`{self.command}` {outcome}, expected exit code {expected}\n{output}")


def run_command(
    command: Sequence[str], directory: Path, timeout_seconds: float, environment: Mapping[str, str] | None = None
) -> CommandResult:
    """Run `command` in a new process group, which is terminated after `timeout_seconds` or on Ctrl-C."""
    start_time = time.perf_counter()
    with subprocess.Popen(
        command,
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            terminate_process_group(process)
            return CommandResult(shlex.join(command), None, timeout_seconds, "", "")
        except BaseException:
            terminate_process_group(process)
            raise
    return CommandResult(shlex.join(command), process.returncode, time.perf_counter() - start_time, stdout, stderr)


def terminate_process_group(process: subprocess.Popen[str]) -> None:
    """Send SIGINT before SIGKILL, so that a test runner can stop the tests that it runs in other process groups."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=TERMINATION_TIMEOUT_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
