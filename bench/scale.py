"""Generated workspaces and git histories, for `speed.py`."""

from __future__ import annotations

import json
import random
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MEMBERS = 10
FUNCTIONS_A_MODULE = 100
CALLS_A_TEST = 5
OTHER_SCORERS = ("ochiai", "cfs-ig", "cfs-rf")
GIT = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]

# Ten blocks. Each function calls the next, so one call runs the rest of its module.
FUNCTION = """
pub fn step{index}(mut value: u32) -> u32 {{
    if value & 1 == 0 {{
        value = value.wrapping_mul({factor});
    }} else {{
        value ^= {factor};
    }}
    value = value.rotate_left(7);
    match value % 16 {{
        0 => value |= 3,
        1 => value >>= 1,
        2..=7 => value = !value,
        _ => value ^= value >> 9,
    }}
    if value % 1024 == 5 {{
        value = 1;
    }}
    {next}
}}
"""


def write_workspace(root: Path, functions: int, tests: int, failures: int) -> None:
    rng = random.Random(0)
    shutil.rmtree(root, ignore_errors=True)
    modules = max(1, functions // MEMBERS // FUNCTIONS_A_MODULE)
    failing = set(rng.sample(range(tests), failures))
    for member in range(MEMBERS):
        source = root / f"member{member}" / "src"
        source.mkdir(parents=True)
        package = f'[package]\nname = "member{member}"\nversion = "0.1.0"\nedition = "2021"\n'
        source.with_name("Cargo.toml").write_text(package)
        for module in range(modules):
            ends = [*(f"step{index + 1}(value)" for index in range(FUNCTIONS_A_MODULE - 1)), "value"]
            bodies = (FUNCTION.format(index=i, factor=rng.getrandbits(30) | 1, next=end) for i, end in enumerate(ends))
            (source / f"module{module}.rs").write_text("".join(bodies))
        lines = [f"pub mod module{module};" for module in range(modules)]
        for test in range(member, tests, MEMBERS):
            calls = (f"module{rng.randrange(modules)}::step0({rng.getrandbits(30)})" for _ in range(CALLS_A_TEST))
            check = "assert_eq" if test in failing else "assert_ne"
            lines.append(f"#[test]\nfn test{test}() {{\n    {check}!([{', '.join(calls)}], [0; {CALLS_A_TEST}]);\n}}")
        (source / "lib.rs").write_text("\n".join(lines) + "\n")
    (root / "Cargo.toml").write_text('[workspace]\nmembers = ["member*"]\nresolver = "2"\n')


@dataclass
class Usage:
    testing_seconds: float = 0.0
    afterwards_seconds: float = 0.0
    memory_bytes: int = 0
    profile_bytes: int = 0


def watch(command: list[str], root: Path) -> Usage:
    """Run the command, sampling its own peak memory and the size of its profiles."""
    usage = Usage()
    process = subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def sample() -> None:
        while process.poll() is None:
            # Files and the process itself come and go under us.
            with suppress(OSError):
                if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                    usage.memory_bytes = int(peak[1]) * 1024
                profiles = Path("/dev/shm").glob("fl*/**/*.counters")
                usage.profile_bytes = max(usage.profile_bytes, sum(path.stat().st_size for path in profiles))
            time.sleep(0.02)

    sampler = threading.Thread(target=sample)
    sampler.start()
    tests_ended = time.perf_counter()
    for line in process.stderr or ():
        if tested := re.search(r"Covered in ([\d.]+)s", line):
            tests_ended = time.perf_counter()
            usage.testing_seconds = float(tested[1])
    if process.wait() != 100:
        sys.exit(f"{' '.join(command)} did not end in a red run in {root}")
    if not usage.testing_seconds:
        sys.exit(f"{' '.join(command)} printed no `Covered in` line in {root}")
    usage.afterwards_seconds = time.perf_counter() - tests_ended
    sampler.join()
    return usage


def time_report(binary: Path, root: Path, *flags: str) -> float:
    started = time.perf_counter()
    done = subprocess.run([binary, "report", "--format", "json", *flags], cwd=root, capture_output=True, check=False)
    seconds = time.perf_counter() - started
    if not json.loads(done.stdout)["ranking"]:
        sys.exit(f"no ranking in {root}")
    return seconds


def measure_workspaces(work: Path, binary: Path) -> None:
    scorers = " | ".join(f"`report`, {name}" for name in OTHER_SCORERS)
    print(f"\n| Tests | Blocks | Failures | Testing | Afterwards | {scorers} | Memory | Profiles |")
    print("|---" * (7 + len(OTHER_SCORERS)) + "|")
    for tests, blocks, failures in ((1_000, 20_000, 5), (10_000, 200_000, 50)):
        root = work / f"generated-{tests}"
        write_workspace(root, blocks // 10, tests, failures)
        usage = watch([str(binary), "--lib", "--no-fail-fast"], root)
        others = [time_report(binary, root, "--formula", name) for name in OTHER_SCORERS]
        times = " | ".join(f"{seconds:.2f} s" for seconds in (usage.testing_seconds, usage.afterwards_seconds, *others))
        sizes = f"{usage.memory_bytes / 1e6:.0f} MB | {usage.profile_bytes / 1e6:.1f} MB"
        print(f"| {tests:,} | {blocks:,} | {failures} | {times} | {sizes} |", flush=True)


def commit_all(root: Path) -> None:
    (root / ".gitignore").write_text("target\n")
    for arguments in (["init", "-q", "-b", "main"], ["add", "-A"], ["commit", "-qm", "Everything"]):
        subprocess.run([*GIT, *arguments], cwd=root, check=True)


def add_history(root: Path, commits: int) -> None:
    """Add commits that each change one constant in one module."""
    rng = random.Random(0)
    texts = {path.relative_to(root): path.read_text() for path in sorted(root.glob("member*/src/module*.rs"))}
    importer = subprocess.Popen([*GIT, "fast-import", "--quiet"], cwd=root, stdin=subprocess.PIPE, text=True)
    assert importer.stdin
    for commit in range(commits):
        path = rng.choice(list(texts))
        place = rng.choice(list(re.finditer(r"(?<=% 1024 == )\d+", texts[path])))
        text = texts[path] = f"{texts[path][: place.start()]}{commit % 1000}{texts[path][place.end() :]}"
        importer.stdin.write(
            f"commit refs/heads/main\ncommitter benchmark <benchmark@example.invalid> {int(time.time()) + commit} +0000\n"
            + "data 4\nEdit\n"
            + ("" if commit else "from refs/heads/main^0\n")
            + f"M 644 inline {path}\ndata {len(text)}\n{text}\n"
        )
    importer.communicate()
    subprocess.run([*GIT, "reset", "-q", "--hard"], cwd=root, check=True)


def measure_history(work: Path, binary: Path) -> None:
    print("\n| Commits | `report` |\n|---|---|")
    for commits in (0, 1_000, 10_000):
        root = work / "history"
        write_workspace(root, 2_000, 1_000, 5)
        if commits:
            commit_all(root)
            add_history(root, commits - 1)
        watch([str(binary), "--lib", "--no-fail-fast"], root)
        seconds = sorted(time_report(binary, root) for _ in range(5))[2]
        print(f"| {f'{commits:,}' if commits else 'No git'} | {seconds * 1000:.0f} ms |", flush=True)
