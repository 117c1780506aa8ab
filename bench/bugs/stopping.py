#!/usr/bin/env python3
"""Measure whether a default run ranks the fault as well as a run with `--no-fail-fast`.

    bench/bugs/stopping.py --minutes 30

Each real bug outside the held-out crates runs in both modes, with no cache and no git repository.
The built-in model ranks both runs. It was trained on these bugs, so only the difference between the
modes is meaningful. The default mode has a time budget, so use an idle machine.

Results are stored in the work directory under the hash of the binary. A second start with the same
binary resumes, and `--minutes 0` only prints the report.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import math
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

import rebuild
from checkout import CheckoutError, build_tree, checkout
from commands import CommandError, CommandResult, run_command
from rebuild import BUGS, MODEL, PACKAGE, TESTS_FAILED, Label, LabelledBug, Options

# `--save` would imply `--no-fail-fast`, so both modes copy the file of the last run.
MODE_FLAGS = {"default": [], "no-fail-fast": ["--no-fail-fast"]}
# Their tests expect the build layout of cargo before 1.100, and fail with or without the bug.
UNSUPPORTED_CRATES = {"ripgrep"}
MAX_BATCH_SIZE = 3
MAX_BUILD_BYTES = 25_000_000_000
COMMAND_TIMEOUT_SECONDS = 600


class BugResult(TypedDict):
    # The fault's rank by mode, or None if no ranked block has a faulty line.
    ranks: dict[str, int | None]
    # Why the bug was not reproduced.
    error: NotRequired[str]


def order_bugs(bugs: list[LabelledBug], seed: int) -> list[LabelledBug]:
    """Shuffle batches of up to `MAX_BATCH_SIZE` bugs that have the same dependencies.

    Every batch is equally likely at each index, so every bug is equally likely to precede a cut-off.
    """
    rng = random.Random(seed)
    releases = defaultdict(list)
    for bug in rng.sample(bugs, len(bugs)):
        releases[get_build_key(bug)].append(bug)
    batches = [
        release[start : start + MAX_BATCH_SIZE]
        for release in releases.values()
        for start in range(0, len(release), MAX_BATCH_SIZE)
    ]
    rng.shuffle(batches)
    return [bug for batch in batches for bug in batch]


def get_build_key(bug: LabelledBug) -> tuple[str, ...]:
    return bug["crate"], bug["version"], *bug["cargo_args"]


def iterate_until(bugs: list[LabelledBug], minutes: float) -> Iterator[LabelledBug]:
    deadline = time.monotonic() + 60 * minutes
    for bug in bugs:
        if time.monotonic() >= deadline:
            return
        yield bug


def check_out_bug(bug: LabelledBug, options: Options) -> None:
    """Write the bug's sources. All bugs share one build directory, which is deleted above `MAX_BUILD_BYTES`."""
    build_directory = options.work / "build"
    # Cargo hard-links some artifacts.
    sizes = {status.st_ino: status.st_size for status in map(Path.lstat, build_directory.rglob("*"))}
    if sum(sizes.values()) > MAX_BUILD_BYTES:
        shutil.rmtree(build_directory)
    shutil.rmtree(options.work / "tree", ignore_errors=True)
    checkout(bug, options.work / "tree")


def restore_sources(bug: LabelledBug, options: Options) -> None:
    """Revert what tests wrote, such as proptest's seeds. Other files keep their timestamps, to avoid a rebuild."""
    root, files = options.work / "tree", build_tree(bug)
    for path in list(root.rglob("*")):
        if path.is_file() and path.relative_to(root).as_posix() not in files and path.name != "Cargo.lock":
            path.unlink()
    for name, content in files.items():
        path = root / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def run_in_tree(command: list[str], options: Options) -> CommandResult:
    environment = rebuild.environment(options, incremental=False)
    environment.pop("CI", None)
    # The work directory may be inside a git repository.
    environment["GIT_CEILING_DIRECTORIES"] = str(options.work)
    return run_command(command, options.work / "tree", COMMAND_TIMEOUT_SECONDS, environment)


def build_dependencies(bugs: list[LabelledBug], minutes: float, options: Options) -> None:
    built_keys = set()
    for number, bug in enumerate(iterate_until(bugs, minutes), 1):
        if get_build_key(bug) not in built_keys:
            built_keys.add(get_build_key(bug))
            check_out_bug(bug, options)
            result = run_in_tree(["cargo", "test", "--no-run", *rebuild.selection(bug)], options)
            print(f"{number}/{len(bugs)} {bug['id']}: exit code {result.exit_code}", file=sys.stderr)


def get_fault_rank(bug: LabelledBug, run_path: Path, options: Options) -> int | None:
    result = run_in_tree([*options.tool, "report", str(run_path), "--format", "json", "--top", "100000"], options)
    if not result.stdout:
        raise CommandError(f"`{result.command}` exited with {result.exit_code} and no report\n{result.stderr}")
    faulty_lines = {(fault["file"], fault["line"]) for fault in bug["faulty"]}
    ranks: list[int] = [
        block["rank"]
        for block in json.loads(result.stdout)["ranking"]
        if any((block["file"], line) in faulty_lines for line in block["lines"])
    ]
    return min(ranks, default=None)


def collect_runs(bug: LabelledBug, results_directory: Path, options: Options) -> BugResult:
    """Run the bug in each mode, and copy the runs to `results_directory`."""
    result: BugResult = {"ranks": {}}
    output_directory = options.work / "build/faultloc"
    check_out_bug(bug, options)
    for mode, flags in MODE_FLAGS.items():
        restore_sources(bug, options)
        rebuild.forget(options)
        for path in output_directory.glob("last-*.run"):
            path.unlink()
        try:
            run_in_tree([*options.tool, *flags, *rebuild.selection(bug)], options).require_exit_code(TESTS_FAILED)
            last_runs = list(output_directory.glob("last-*.run"))
            if len(last_runs) != 1:
                raise CommandError(f"expected 1 saved run in {output_directory}, found {len(last_runs)}")
            run_path = shutil.copyfile(last_runs[0], results_directory / f"{bug['id']}.{mode}.run")
            result["ranks"][mode] = get_fault_rank(bug, run_path, options)
        except CommandError as error:
            result["error"] = f"{mode}: {error}"
            break
    return result


def print_accuracy(bugs: list[LabelledBug], results_directory: Path, options: Options) -> None:
    labels: list[Label] = [
        {
            "name": bug["id"],
            "group": bug["crate"],
            "faulty": bug["faulty"],
            "scenario": mode,
            "run": f"{bug['id']}.{mode}.run",
        }
        for bug in bugs
        for mode in MODE_FLAGS
    ]
    labels_path = rebuild.write_labels(results_directory / "labels.jsonl", labels)
    print("\n| Mode | Bugs | block@1, % | block@5, % |\n|---|---|---|---|")
    for scenario in rebuild.evaluate(options, labels_path, "-t", "ochiai", "--model", str(MODEL)):
        accuracy = scenario["techniques"][-1]["block"]
        print(f"| {scenario['name']} | {scenario['bugs']} | {accuracy['1']:.1f} | {accuracy['5']:.1f} |")


def print_report(bugs: list[LabelledBug], results_directory: Path, options: Options) -> None:
    paths = {bug["id"]: results_directory / f"{bug['id']}.json" for bug in bugs}
    results: dict[str, BugResult] = {
        name: json.loads(path.read_text("utf-8")) for name, path in paths.items() if path.exists()
    }
    errors = {name: result["error"] for name, result in results.items() if "error" in result}
    reproduced = [bug for bug in bugs if bug["id"] in results and bug["id"] not in errors]
    print(f"Ran {len(results)} of {len(bugs)} bugs, and reproduced {len(reproduced)}.")
    if reproduced:
        print_accuracy(reproduced, results_directory, options)
        ranks = {bug["id"]: results[bug["id"]]["ranks"] for bug in reproduced}
        differing = sorted(name for name in ranks if len(set(ranks[name].values())) > 1)
        print(f"\nBugs whose ranks differ: {len(differing)}")
        if differing:
            print(f"\n| Bug | {' | '.join(MODE_FLAGS)} |\n|---|---|---|")
        for name in differing:
            print(f"| {name} | {' | '.join(str(ranks[name][mode] or 'unranked') for mode in MODE_FLAGS)} |")
    if errors:
        print(f"\nNot reproduced (the output is in {results_directory}/BUG.json; delete that file to retry):\n")
        for name, error in errors.items():
            print(f"- {name}: {error.splitlines()[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, default=PACKAGE / "target/bugs", help="default: target/bugs")
    parser.add_argument("--binary", type=Path, help="a cargo-faultloc to use instead of a release build")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no bug after this time")
    parser.add_argument("--seed", type=int, default=0, help="selects the order of the bugs")
    parser.add_argument("--prepare", action="store_true", help="only build the dependencies, in the same order")
    args = parser.parse_args()
    work_directory = args.work.resolve()
    work_directory.mkdir(parents=True, exist_ok=True)

    manifest = rebuild.read_manifest(BUGS)
    excluded_crates = rebuild.crates_set_aside(manifest) | UNSUPPORTED_CRATES
    bugs = order_bugs([bug for bug in manifest if bug["crate"] not in excluded_crates], args.seed)
    if args.prepare:
        build_dependencies(bugs, args.minutes, Options("", work_directory, []))
        return

    binary = args.binary.resolve() if args.binary else rebuild.built_tool(work_directory)
    options = Options("", work_directory, [str(binary), "faultloc"])
    results_directory = work_directory / "stopping" / hashlib.sha256(binary.read_bytes()).hexdigest()[:12]
    results_directory.mkdir(parents=True, exist_ok=True)
    for number, bug in enumerate(iterate_until(bugs, args.minutes), 1):
        result_path = results_directory / f"{bug['id']}.json"
        if not result_path.exists():
            result = collect_runs(bug, results_directory, options)
            result_path.write_text(json.dumps(result), "utf-8")
            summary = result["error"].splitlines()[0] if "error" in result else result["ranks"]
            print(f"{number}/{len(bugs)} {bug['id']}: {summary}", file=sys.stderr)
    print_report(bugs, results_directory, options)


if __name__ == "__main__":
    try:
        main()
    except (CheckoutError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"stopping: {error}")
