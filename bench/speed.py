#!/usr/bin/env python3
"""Time cargo-faultloc beside nextest, cargo-llvm-cov and `cargo test --doc`, on Linux.

    cargo build --release && bench/speed.py

The peers must be on PATH. Each crate gets one failing test, since a red run is what users bring.
These runs collect the coverage of every test. `execution.py` times the default mode, `--fail-fast`
and the commands after an edit.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import scale
from execution import COVERAGE_CRATE

sys.path.insert(0, str(Path(__file__).with_name("bugs")))
import checkout

NEXTEST = ["cargo", "nextest", "run", "--no-fail-fast"]
LLVM_COV = ["cargo", "llvm-cov", "nextest", "--ignore-run-fail"]
# Long runs vary little, and are not repeated.
ENOUGH_SECONDS = 20
RED_TEST = """
#[doc(hidden)]
pub fn edited_for_timing() -> u32 { 0 }

#[test]
fn fails_for_timing() { assert_eq!(edited_for_timing(), u32::MAX); }
"""


@dataclass(frozen=True)
class Crate:
    name: str
    version: str
    kind: str
    flags: tuple[str, ...] = ()
    # Dev-dependencies that only benchmarks and examples use.
    unused: tuple[str, ...] = ()


# It takes most of its suite's time, in functions of a line or two: the worst case for counters.
BUSY_TEST = "advance_bytes_mut_remaining_capacity"
CRATES = (
    Crate("pulldown-cmark", "0.13.0", "many short tests"),
    Crate("chrono", "0.4.41", "long tests"),
    Crate("sqlparser", "0.53.0", "large code base"),
    Crate("bytes", "1.10.1", "many test binaries", ("--", "--skip", BUSY_TEST)),
    Crate("bytes", "1.10.1", "long tests", (BUSY_TEST,)),
    Crate("tera", "1.20.0", "many dependencies"),
    Crate("indexmap", "2.9.0", "doctests", ("--doc",)),
    Crate("itertools", "0.14.0", "doctests", ("--doc",), ("criterion",)),
)


class Tree:
    """A published crate, unpacked."""

    def __init__(self, crate: Crate, root: Path) -> None:
        self.root = root
        self.compiled: set[str] = set()
        shutil.rmtree(root, ignore_errors=True)
        files = checkout.read_package(crate.name, crate.version)
        files = {name: content for name, content in files.items() if name not in checkout.LEFT_OUT}
        files["Cargo.toml"] = checkout.standalone_manifest(files["Cargo.toml"].decode(), crate.unused).encode()
        files["src/lib.rs"] += RED_TEST.encode()
        checkout.write_tree(files, root)
        self.time(["cargo", "fetch"])

    def time(self, command: Sequence[str]) -> float:
        started = time.perf_counter()
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - started
        # Nextest and we exit with 100 when red, and 4 with no test. Cargo uses 101 when red and for a broken build.
        if done.returncode not in (0, 4, 100) and "test result: FAILED" not in done.stdout:
            sys.exit(f"{' '.join(command)} failed in {self.root}:\n{done.stderr[-2000:]}")
        self.compiled = set(re.findall(r"Compiling (\S+)", done.stderr))
        return seconds

    def edit_one_line(self) -> None:
        library = self.root / "src/lib.rs"
        library.write_text(library.read_text().replace(RED_TEST, RED_TEST.replace("{ 0 }", "{ 1 }")))

    def compare(self, commands: Sequence[Sequence[str]], repeats: int) -> list[float]:
        """Return each command's median. They take turns, so that drift affects all alike."""
        rounds: list[list[float]] = []
        while len(rounds) < repeats and sum(map(sum, rounds)) < ENOUGH_SECONDS:
            rounds.append([self.time(command) for command in commands])
        return [statistics.median(times) for times in zip(*rounds, strict=True)]


def measure(crate: Crate, tree: Tree, faultloc: list[str], repeats: int, with_llvm_cov: bool) -> None:
    def row(case: str, ours: float, peer: str, theirs: float) -> None:
        cells = (f"{crate.name} ({crate.kind})", case, f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{ours / theirs:.2f}")
        print("|", " | ".join(cells), "|", flush=True)

    if "--doc" in crate.flags:
        # The doctests pass, so coverage must be requested.
        commands = [[*faultloc, "--collect-coverage", "--doc"], ["cargo", "test", "--doc"]]
        for command in commands:
            tree.time([*command, "no_such_doctest"])
        ours, theirs = tree.compare(commands, 1)
        row("Nothing to rebuild", ours, "`cargo test --doc`", theirs)
        return

    # The peers run no doctests.
    faultloc, nextest, llvm_cov = ([*command, "--tests", *crate.flags] for command in ([*faultloc], NEXTEST, LLVM_COV))
    tree.time(["cargo", "test", "--tests", "--no-run"])
    first = tree.time(faultloc)
    if recompiled := tree.compiled - {crate.name}:
        sys.exit(f"dependencies were recompiled: {sorted(recompiled)}")
    if crate.name == COVERAGE_CRATE:
        # `execution.py` compares this crate with nextest.
        [ours] = tree.compare([faultloc], repeats)
    else:
        ours, theirs = tree.compare([faultloc, nextest], repeats)
        row("Nothing to rebuild", ours, "nextest", theirs)
    if crate.kind == "long tests":
        return
    if with_llvm_cov:
        row("First run", first, "llvm-cov nextest", tree.time(llvm_cov))
        row("Nothing to rebuild", ours, "llvm-cov nextest", tree.time(llvm_cov))
    scale.commit_all(tree.root)
    tree.edit_one_line()
    [again] = tree.compare([[*faultloc[:2], "report"]], repeats)
    print(f"| {crate.name} ({crate.kind}) | `report` | {again * 1000:.0f} ms | | | |", flush=True)


def measure_failures(root: Path, faultloc: list[str]) -> None:
    """One bug fails every test but one."""
    for count in (600, 6000):
        tests = "".join(f"#[test]\nfn t{n}() {{ assert_eq!(same({n}), {n}) }}\n" for n in range(count + 1))
        source = "pub fn same(n: u32) -> u32 { if n > 0 { n + 1 } else { n } }\n" + tests
        shutil.rmtree(root, ignore_errors=True)
        manifest = '[package]\nname = "failures"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n'
        checkout.write_tree({"Cargo.toml": manifest.encode(), "src/lib.rs": source.encode()}, root)
        seconds = []
        for command in (faultloc, NEXTEST):
            # Only a failure triggers the instrumented build, so the warm-up selects one failing test.
            subprocess.run([*command, "--lib", f"t{count}"], cwd=root, capture_output=True, check=False)
            started = time.perf_counter()
            if subprocess.run([*command, "--lib"], cwd=root, capture_output=True, check=False).returncode != 100:
                sys.exit(f"{' '.join(command)} did not end in a red run in {root}")
            seconds.append(time.perf_counter() - started)
        ours, theirs = seconds
        print(f"| generated | {count} failures | {ours:.2f} s | nextest | {theirs:.2f} s | {ours / theirs:.2f} |")


def main() -> None:
    names = [*dict.fromkeys(crate.name for crate in CRATES), "failures", "generated", "history"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parent.parent / "target/release/cargo-faultloc")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "faultloc-speed"))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-llvm-cov", action="store_true", help="leave out the slowest peer")
    args = parser.parse_args()
    for name in ("RUST_BACKTRACE", "CARGO_TARGET_DIR", "CARGO_INCREMENTAL"):
        os.environ.pop(name, None)
    # Found through cargo, like the peers, so that every command pays for the same start-up.
    os.environ["PATH"] = f"{args.binary.resolve().parent}{os.pathsep}{os.environ['PATH']}"
    faultloc = ["cargo", "faultloc", "--no-fail-fast"]

    print("| Crate | Case | cargo faultloc | Peer | Its time | Ratio |\n|---|---|---|---|---|---|")
    for crate in CRATES:
        if crate.name in args.only:
            measure(crate, Tree(crate, args.work / crate.name), faultloc, args.repeats, not args.no_llvm_cov)
    if "failures" in args.only:
        measure_failures(args.work / "failures", faultloc)
    if "generated" in args.only:
        scale.measure_workspaces(args.work, args.binary.resolve())
    if "history" in args.only:
        scale.measure_history(args.work, args.binary.resolve())


if __name__ == "__main__":
    main()
