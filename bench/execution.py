#!/usr/bin/env python3
"""Time cargo-faultloc against `cargo test` and nextest on published crates, on Linux.

    cargo build --release && bench/execution.py

Measures:
  passing    ratio to `cargo test` after a harmless edit, compile included
  failing    time beyond that of `cargo test` after a breaking edit, compiles included
  fail-fast  ratio of `--fail-fast` to `cargo nextest run --no-fail-fast`, compiles excluded
  coverage   ratio of `--collect-coverage` to `cargo nextest run`, with nothing to rebuild

Every command gets `--tests`, because nextest runs no doctests. Breaking edits are seeded faults,
alternately in rarely and in commonly covered lines. The work directory stores them for later runs.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import scale

sys.path.insert(0, str(Path(__file__).with_name("bugs")))
import checkout
import slips
from commands import CommandError, CommandResult, run_command

# The exit codes after a test failure: cargo-faultloc and nextest share the first.
TESTS_FAILED = 100
CARGO_TEST_FAILED = 101

COMMAND_TIMEOUT_SECONDS = 900
MAX_CANDIDATE_COUNT = 50
# Stops a seeded fault that allocates in an infinite loop.
MAX_CANDIDATE_MEMORY_BYTES = 4 << 30
COVERAGE_CLASSES = ("rare", "common")
# Without `--repeats`, no further round starts once either limit is reached.
DEFAULT_MAX_ROUND_COUNT = 5
DEFAULT_REPEAT_BUDGET_SECONDS = 30

MIN_ALLOWANCE_SECONDS = 1.0
ALLOWANCE_FRACTION = 0.15
LONG_SUITE_CRATES = ("just", "itertools", "ropey")
COVERAGE_CRATE = "pulldown-cmark"
HARMLESS_FUNCTION = "\n#[doc(hidden)]\npub fn get_benchmark_revision() -> u32 {{ {revision} }}\n"


@dataclass(frozen=True)
class Suite:
    crate: str
    version: str
    # These need files, programs or environment variables that the package does not provide.
    skipped_tests: str = ""
    unused_dev_dependencies: tuple[str, ...] = ()


SUITES = (
    Suite("just", "1.59.0", "completions:: edit:: readme:: examples:: signals:: env_var_f runtime_directory"),
    Suite("itertools", "0.14.0", unused_dev_dependencies=("criterion",)),
    Suite("ropey", "1.6.1", unused_dev_dependencies=("criterion",)),
    Suite("pulldown-cmark", "0.13.0"),
    Suite("hexyl", "0.16.0"),
    Suite("tera", "1.20.0", "can_load_from_glob full_reload_with_glob test_can_only_parse_templates"),
)


class Edit(TypedDict):
    coverage_class: str
    fault: checkout.Slip


class EditSearch(TypedDict):
    """The stored state of the search for a suite's breaking edits."""

    # Only sets the timeout for candidates. No result is computed from it.
    suite_seconds: float
    untested_candidates: dict[str, list[checkout.Slip]]
    edits: list[Edit]


# The content of each cache file, by file name.
Cache = dict[str, bytes]


@dataclass
class Table:
    title: str
    # Column headings, each with the format specification of its numbers.
    columns: dict[str, str]
    median_columns: tuple[str, ...] = ()
    rows: list[Sequence[str | float]] = field(default_factory=list)

    def add_row(self, *cells: str | float) -> None:
        self.rows.append(cells)
        log_progress(self.format_row(cells))

    def format_row(self, cells: Sequence[str | float]) -> str:
        pairs = zip(cells, self.columns.values(), strict=True)
        return f"| {' | '.join(cell if isinstance(cell, str) else format(cell, spec) for cell, spec in pairs)} |"

    def format_markdown(self) -> str:
        rows = list(self.rows)
        long_suite_rows = [row for row in self.rows if row[0] in LONG_SUITE_CRATES]
        for label, sample in (("**Median**", self.rows), ("**Median, long suites**", long_suite_rows)):
            if self.median_columns and sample:
                medians = [
                    statistics.median(float(row[index]) for row in sample) if heading in self.median_columns else ""
                    for index, heading in enumerate(self.columns)
                ]
                rows.append([label, *medians[1:]])
        header = [f"## {self.title}\n", self.format_row(list(self.columns)), "|---" * len(self.columns) + "|"]
        return "\n".join([*header, *map(self.format_row, rows), ""])


def create_tables() -> dict[str, Table]:
    """Return an empty table for each measure."""
    edit_columns = {"Crate": "", "Coverage": "", "Edit": ""}
    return {
        "passing": Table(
            "Passing: ratio to `cargo test`, target 1.05",
            {"Crate": "", "Rounds": "d"}
            | dict.fromkeys(("`cargo test`, s", "Its tests, s", "First run, s", "Later run, s"), ".2f")
            | dict.fromkeys(("First ratio", "Later ratio"), ".3f"),
            ("First ratio", "Later ratio"),
        ),
        "failing": Table(
            "Failing: time beyond `cargo test`, target within the allowance",
            edit_columns
            | dict.fromkeys(("`cargo test`, s", "`cargo faultloc`, s", "Plain compile, s", "Passing tests, s"), ".2f")
            | {"Overhead, s": ".2f", "Allowance, s": ".2f", "Within": "", "Rank": "g"},
        ),
        "fail-fast": Table(
            "Fail-fast: ratio to `cargo nextest run --no-fail-fast` without compiles, target 0.25",
            edit_columns
            | dict.fromkeys(("nextest, s", "Cached, s", "Uncached, s", "Cached ratio", "Uncached ratio"), ".2f")
            | {"Cached rank": "g", "Uncached rank": "g"},
            ("Cached ratio", "Uncached ratio"),
        ),
        "coverage": Table(
            "Coverage: ratio to `cargo nextest run`, target 0.55",
            {"Crate": "", "Rounds": "d", "nextest, s": ".2f", "`--collect-coverage`, s": ".2f", "Ratio": ".2f"},
        ),
    }


def log_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Workspace:
    """A published crate in a git repository, whose target directory persists between runs."""

    def __init__(self, suite: Suite, work_directory: Path) -> None:
        self.crate = suite.crate
        self.root = work_directory / f"{suite.crate}-{suite.version}"
        self.output_directory = self.root / "target/faultloc"
        self.harness_arguments = [word for name in suite.skipped_tests.split() for word in ("--skip", name)]
        package = checkout.read_package(suite.crate, suite.version)
        self.files = {name: content for name, content in package.items() if name not in checkout.LEFT_OUT}
        manifest = checkout.standalone_manifest(package["Cargo.toml"].decode(), suite.unused_dev_dependencies)
        self.files["Cargo.toml"] = manifest.encode()
        # `scale.commit_all` writes its own.
        self.files.pop(".gitignore", None)
        self.revision = 0
        self.write_sources()
        self.build_tests()
        self.commit_sources()

    def write_sources(self, fault: checkout.Slip | None = None) -> None:
        """Write the files that differ from the package with `fault`, and delete those that tests have created."""
        files = dict(self.files)
        if fault:
            files[fault["file"]] = checkout.apply_slip(files[fault["file"]], fault)
        files["src/lib.rs"] += HARMLESS_FUNCTION.format(revision=self.revision).encode()
        for name, content in files.items():
            path = self.root / name
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        if (self.root / ".git/index").exists():
            subprocess.run(["git", "clean", "-qfd"], cwd=self.root, check=True)

    def commit_sources(self) -> None:
        """Replace the history by one commit, so that a later edit is the only change that git reports."""
        shutil.rmtree(self.root / ".git", ignore_errors=True)
        scale.commit_all(self.root)

    def apply_harmless_edit(self) -> None:
        """Increment a constant in the library, so that cargo recompiles it and every test binary."""
        self.revision += 1
        self.write_sources()

    def apply_breaking_edit(self, fault: checkout.Slip) -> None:
        """Compile the passing sources, and then write `fault` without compiling it."""
        self.write_sources()
        self.build_tests()
        self.write_sources(fault)

    def create_command(self, *arguments: str) -> list[str]:
        return ["cargo", *arguments, "--tests", "--", *self.harness_arguments]

    def run_cargo(self, *arguments: str, expected_exit_code: int = 0) -> CommandResult:
        result = run_command(self.create_command(*arguments), self.root, COMMAND_TIMEOUT_SECONDS)
        return result.require_exit_code(expected_exit_code)

    def build_tests(self) -> None:
        self.run_cargo("test", "--no-run")

    def read_cache(self) -> Cache:
        return {path.name: path.read_bytes() for path in self.output_directory.glob("*.memory")}

    def replace_cache(self, cache: Cache) -> None:
        """Make `cache` the only record of earlier runs."""
        for pattern in ("*.memory", "last-*.run"):
            for path in self.output_directory.glob(pattern):
                path.unlink()
        for name, content in cache.items():
            self.output_directory.mkdir(exist_ok=True)
            (self.output_directory / name).write_bytes(content)

    @contextmanager
    def preserve_instrumented_build(self) -> Iterator[None]:
        """Move the output directory away, and afterwards restore it with the new cache. This saves a full compile."""
        backup = self.output_directory.with_name("faultloc-backup")
        shutil.rmtree(backup, ignore_errors=True)
        self.output_directory.mkdir(exist_ok=True)
        self.output_directory.rename(backup)
        try:
            yield
        finally:
            cache = self.read_cache()
            shutil.rmtree(self.output_directory, ignore_errors=True)
            backup.rename(self.output_directory)
            self.replace_cache(cache)

    def get_fault_rank(self, fault: checkout.Slip) -> float | str:
        """Return the best rank of a block with a faulty line in the last run, or "unranked"."""
        command = ["cargo", "faultloc", "report", "--format", "json", "--top", "1000"]
        result = run_command(command, self.root, COMMAND_TIMEOUT_SECONDS)
        if not result.stdout:
            raise CommandError(f"`{result.command}` exited with {result.exit_code} and no report\n{result.stderr}")
        faulty_lines = set(slips.faulty_lines(fault, (self.root / fault["file"]).read_bytes()))
        blocks = (block for block in json.loads(result.stdout)["ranking"] if block["file"] == fault["file"])
        ranks: list[float] = [block["rank"] for block in blocks if faulty_lines & set(block["lines"])]
        return min(ranks) if ranks else "unranked"


def parse_compile_seconds(result: CommandResult) -> float:
    """Return the duration in cargo's `Finished` line."""
    match = re.search(r"^ *Finished .* in (?:(\d+)m )?([\d.]+)s$", result.stderr, re.MULTILINE)
    if not match:
        raise CommandError(f"`{result.command}` printed no `Finished` line")
    return 60 * float(match[1] or 0) + float(match[2])


def parse_instrumentation_wait_seconds(result: CommandResult) -> float:
    """Return how long the instrumented build continued after the tests ended."""
    pattern = r"^ *Instrumented in [\d.]+s, of which ([\d.]+)s after the tests ended$"
    match = re.search(pattern, result.stderr, re.MULTILINE)
    if not match:
        raise CommandError(f"`{result.command}` printed no `Instrumented` line\n{result.stderr[-2000:]}")
    return float(match[1])


def draw_candidates(files: checkout.Tree, spectrum: str, seed: int) -> dict[str, list[checkout.Slip]]:
    """Sample covered seeded faults: `rare` from the half with the fewest tests, `common` from the top 5%."""
    rows = (row for row in csv.DictReader(spectrum.splitlines()) if row["test_code"] == "false")
    block_test_counts = Counter((row["file"], int(row["line"]), int(row["end_line"]), row["block"]) for row in rows)
    line_test_counts: dict[tuple[str, int], int] = defaultdict(int)
    for (file, first_line, last_line, _), test_count in block_test_counts.items():
        for line in range(first_line, last_line + 1):
            line_test_counts[file, line] = max(line_test_counts[file, line], test_count)
    faults = [fault for fault in slips.possible_slips(files, {}) if line_test_counts[fault["file"], fault["line"]]]
    rng = random.Random(seed)
    rng.shuffle(faults)
    faults.sort(key=lambda fault: line_test_counts[fault["file"], fault["line"]])
    classes = {"rare": faults[: len(faults) // 2], "common": faults[-len(faults) // 20 :]}
    return {name: rng.sample(pool, min(len(pool), MAX_CANDIDATE_COUNT)) for name, pool in classes.items()}


def classify_candidate(workspace: Workspace, fault: checkout.Slip, suite_seconds: float) -> str:
    """Return "breaking" if `fault` compiles, a test fails and every test terminates, or else why it is rejected."""
    workspace.write_sources(fault)
    build = run_command(workspace.create_command("test", "--no-run"), workspace.root, COMMAND_TIMEOUT_SECONDS)
    if build.exit_code != 0:
        return "compile error"
    nextest = workspace.create_command("nextest", "run", "--no-fail-fast")
    command = ["prlimit", f"--data={MAX_CANDIDATE_MEMORY_BYTES}", *nextest]
    result = run_command(command, workspace.root, 2 * suite_seconds + 20)
    if result.exit_code is None or "memory allocation of" in result.stderr:
        return "timeout or out of memory"
    if result.exit_code == 0:
        return "no failure"
    result.require_exit_code(TESTS_FAILED)
    return "breaking"


def find_edits(workspace: Workspace, edit_count: int, seed: int) -> list[Edit]:
    """Return `edit_count` breaking edits, resuming the search that is stored beside the workspace."""
    path = workspace.root.with_name(f"{workspace.root.name}.seed-{seed}.json")
    search: EditSearch
    if path.exists():
        search = json.loads(path.read_text("utf-8"))
    else:
        suite_seconds = workspace.run_cargo("test").seconds
        # A test that fails only under nextest would make every candidate look breaking.
        workspace.run_cargo("nextest", "run")
        log_progress(f"{workspace.crate}: `cargo test` passed in {suite_seconds:.1f} s; collecting coverage")
        spectrum = workspace.run_cargo("faultloc", "--format", "csv").stdout
        candidates = draw_candidates(workspace.files, spectrum, seed)
        search = {"suite_seconds": suite_seconds, "untested_candidates": candidates, "edits": []}
        path.write_text(json.dumps(search), "utf-8")
    while len(search["edits"]) < edit_count:
        coverage_class = COVERAGE_CLASSES[len(search["edits"]) % len(COVERAGE_CLASSES)]
        if not search["untested_candidates"][coverage_class]:
            raise CommandError(f"no {coverage_class} candidate is left for --seed {seed} and --edits {edit_count}")
        fault = search["untested_candidates"][coverage_class].pop(0)
        outcome = classify_candidate(workspace, fault, search["suite_seconds"])
        log_progress(f"{workspace.crate}: {coverage_class} candidate {fault['file']}:{fault['line']}: {outcome}")
        if outcome == "breaking":
            search["edits"].append({"coverage_class": coverage_class, "fault": fault})
        path.write_text(json.dumps(search), "utf-8")
    workspace.write_sources()
    workspace.build_tests()
    return search["edits"][:edit_count]


def run_rounds(steps: Sequence[Callable[[], CommandResult]], round_count: int | None) -> list[list[CommandResult]]:
    """Run `steps` in turn, so that drift affects them equally, and return the results of each step."""
    results: list[list[CommandResult]] = [[] for _ in steps]
    for _ in range(round_count or DEFAULT_MAX_ROUND_COUNT):
        for step, step_results in zip(steps, results, strict=True):
            step_results.append(step())
        total_seconds = sum(result.seconds for step_results in results for result in step_results)
        if round_count is None and total_seconds >= DEFAULT_REPEAT_BUDGET_SECONDS:
            break
    return results


def compute_median_seconds(results: Sequence[CommandResult]) -> float:
    return statistics.median(result.seconds for result in results)


def measure_passing(workspace: Workspace, round_count: int | None, table: Table) -> float:
    """Add a row to `table`, and return the duration of the tests under `cargo test`, without the compile."""

    def run_after_edit(subcommand: str) -> CommandResult:
        workspace.apply_harmless_edit()
        return workspace.run_cargo(subcommand)

    def run_without_output_directory() -> CommandResult:
        shutil.rmtree(workspace.output_directory, ignore_errors=True)
        return run_after_edit("faultloc")

    # The first incremental compile reads its inputs from disk, which would favour the later commands.
    workspace.apply_harmless_edit()
    workspace.build_tests()
    steps = [run_without_output_directory, lambda: run_after_edit("test"), lambda: run_after_edit("faultloc")]
    with workspace.preserve_instrumented_build():
        results = run_rounds(steps, round_count)
    first, plain, later = map(compute_median_seconds, results)
    suite_seconds = statistics.median(result.seconds - parse_compile_seconds(result) for result in results[1])
    table.add_row(workspace.crate, len(results[0]), plain, suite_seconds, first, later, first / plain, later / plain)
    return suite_seconds


def describe_edit(workspace: Workspace, edit: Edit) -> tuple[str, str, str]:
    return workspace.crate, edit["coverage_class"], f"{edit['fault']['file']}:{edit['fault']['line']}"


def measure_failing(workspace: Workspace, edit: Edit, cache: Cache, suite_seconds: float, table: Table) -> None:
    """Add a row to `table`. The last instrumented build must be that of a different edit."""
    workspace.apply_breaking_edit(edit["fault"])
    plain = workspace.run_cargo("test", expected_exit_code=CARGO_TEST_FAILED)
    compile_seconds = parse_compile_seconds(plain)
    workspace.apply_breaking_edit(edit["fault"])
    workspace.replace_cache(cache)
    faultloc = workspace.run_cargo("faultloc", expected_exit_code=TESTS_FAILED)
    overhead = faultloc.seconds - plain.seconds
    allowance = compile_seconds + max(MIN_ALLOWANCE_SECONDS, ALLOWANCE_FRACTION * suite_seconds)
    table.add_row(
        *describe_edit(workspace, edit),
        *(plain.seconds, faultloc.seconds, compile_seconds, suite_seconds, overhead, allowance),
        "yes" if overhead <= allowance else "no",
        workspace.get_fault_rank(edit["fault"]),
    )


def measure_fail_fast(workspace: Workspace, edit: Edit, cache: Cache, table: Table) -> None:
    """Add a row to `table`. Both builds must be those of `edit`, so that both cache states have the same start."""
    workspace.write_sources(edit["fault"])
    workspace.run_cargo("nextest", "run", "--no-run")
    nextest = workspace.run_cargo("nextest", "run", "--no-fail-fast", expected_exit_code=TESTS_FAILED).seconds
    durations, ranks = [], []
    for initial_cache in (cache, {}):
        workspace.write_sources(edit["fault"])
        workspace.build_tests()
        workspace.replace_cache(initial_cache)
        result = workspace.run_cargo("faultloc", "--fail-fast", expected_exit_code=TESTS_FAILED)
        durations.append(result.seconds - parse_instrumentation_wait_seconds(result))
        ranks.append(workspace.get_fault_rank(edit["fault"]))
    ratios = (seconds / nextest for seconds in durations)
    table.add_row(*describe_edit(workspace, edit), nextest, *durations, *ratios, *ranks)


def measure_coverage(workspace: Workspace, round_count: int | None, table: Table) -> None:
    workspace.write_sources()
    workspace.replace_cache({})
    steps = [
        lambda: workspace.run_cargo("nextest", "run"),
        lambda: workspace.run_cargo("faultloc", "--collect-coverage"),
    ]
    # An untimed round updates both builds.
    run_rounds(steps, 1)
    results = run_rounds(steps, round_count)
    nextest, faultloc = map(compute_median_seconds, results)
    table.add_row(workspace.crate, len(results[0]), nextest, faultloc, faultloc / nextest)


@contextmanager
def record_errors(errors: list[str], context: str) -> Iterator[None]:
    """Append a `CommandError` to `errors` and suppress it, so that the remaining measurements still run."""
    try:
        yield
    except CommandError as error:
        log_progress(f"{context}: {error}")
        errors.append(f"{context}: {str(error).splitlines()[0]}")


def measure_edits(
    workspace: Workspace, edits: list[Edit], args: argparse.Namespace, tables: dict[str, Table], errors: list[str]
) -> None:
    """Run the measures that edit the sources. They share one passing run, for its duration and its cache."""
    suite_seconds = 0.0
    if "passing" in args.measures:
        suite_seconds = measure_passing(workspace, args.repeats, tables["passing"])
    elif "failing" in args.measures:
        suite_seconds = workspace.run_cargo("test").seconds
    if not edits:
        return
    if args.cache_coverage or "passing" not in args.measures:
        workspace.replace_cache({})
        workspace.run_cargo("faultloc", *(["--collect-coverage"] if args.cache_coverage else []))
    cache = workspace.read_cache()
    if not cache:
        log_progress(f"{workspace.crate}: the passing run wrote no cache, so the cached runs have none")
    workspace.commit_sources()

    def warm_instrumented_build(edit: Edit) -> None:
        workspace.write_sources(edit["fault"])
        workspace.run_cargo("faultloc", expected_exit_code=TESTS_FAILED)

    if "failing" in args.measures:
        warm_instrumented_build(edits[-1])
    for edit in edits[: args.edits]:
        with record_errors(errors, " ".join(describe_edit(workspace, edit))):
            if "failing" in args.measures:
                measure_failing(workspace, edit, cache, suite_seconds, tables["failing"])
            else:
                warm_instrumented_build(edit)
            if "fail-fast" in args.measures:
                measure_fail_fast(workspace, edit, cache, tables["fail-fast"])


def measure_suite(suite: Suite, args: argparse.Namespace, tables: dict[str, Table], errors: list[str]) -> None:
    needs_edits = bool({"failing", "fail-fast"} & set(args.measures))
    needs_coverage = "coverage" in args.measures and suite.crate == COVERAGE_CRATE
    if not (needs_edits or needs_coverage or "passing" in args.measures):
        return
    log_progress(f"{suite.crate}: building")
    workspace = Workspace(suite, args.work.resolve())
    # A second edit provides the earlier failure for the first.
    edits = find_edits(workspace, max(args.edits, 2), args.seed) if needs_edits else []
    if args.prepare:
        return
    with record_errors(errors, suite.crate):
        measure_edits(workspace, edits, args, tables, errors)
    if needs_coverage:
        measure_coverage(workspace, args.repeats, tables["coverage"])


def parse_count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected at least 1, got {text}")
    return int(text)


def parse_arguments(measures: list[str]) -> argparse.Namespace:
    crates = [suite.crate for suite in SUITES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=crates, default=crates)
    parser.add_argument("--measures", nargs="+", choices=measures, default=measures)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parent.parent / "target/release/cargo-faultloc")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "faultloc-execution"))
    parser.add_argument("--edits", type=parse_count, default=2, help="breaking edits per crate (default: 2)")
    parser.add_argument(
        "--repeats",
        type=parse_count,
        help=f"rounds of `passing` and `coverage` (default: up to {DEFAULT_MAX_ROUND_COUNT}, "
        f"and none starts after {DEFAULT_REPEAT_BUDGET_SECONDS} s)",
    )
    parser.add_argument("--seed", type=int, default=0, help="selects the breaking edits")
    parser.add_argument("--prepare", action="store_true", help="only build the crates and find the edits")
    parser.add_argument("--cache-coverage", action="store_true", help="fill the cache with `--collect-coverage`")
    args = parser.parse_args()
    # Cargo would otherwise run an installed cargo-faultloc.
    if args.binary.name != "cargo-faultloc" or not args.binary.is_file():
        parser.error(f"--binary must be an existing file named cargo-faultloc, got {args.binary}")
    return args


def main() -> None:
    tables = create_tables()
    args = parse_arguments(list(tables))
    for name in ("CI", "RUST_BACKTRACE", "CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "CARGO_TERM_QUIET"):
        os.environ.pop(name, None)
    # With a fixed seed, proptest gives every command the same inputs.
    os.environ.update(CARGO_TERM_COLOR="never", PROPTEST_RNG_SEED="1")
    # Cargo searches its own `bin` directory first, unless PATH lists that directory.
    cargo_bin = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "bin")
    os.environ["PATH"] = os.pathsep.join([str(args.binary.absolute().parent), os.environ["PATH"], str(cargo_bin)])

    errors: list[str] = []
    for suite in SUITES:
        if suite.crate in args.only:
            with record_errors(errors, suite.crate):
                measure_suite(suite, args, tables, errors)
    for table in tables.values():
        if table.rows:
            print(table.format_markdown())
    if errors:
        sys.exit("\n".join(["Not measured:", *errors]))


if __name__ == "__main__":
    main()
