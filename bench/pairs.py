#!/usr/bin/env python3
"""Measure the grouping of failures, on two real bugs at once and on one alone.

    bench/pairs.py target/release/cargo-faultloc --singles RUNS

Every two bugs of one crate version whose edits don't touch are put into one tree and run once.
Each saved run is then ranked with and without grouping. `--singles` names a folder with a run
ID.run for each bug, as `bugs/rebuild.py` leaves it. The formula is Ochiai by default, because
the built-in model has seen these crates.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

sys.path.insert(0, str(Path(__file__).with_name("bugs")))
from checkout import apply_edits, build_tree, read_package, write_tree

Json = Any

CUTOFFS = (1, 5, 10)
LINES_A_PLACE = 5
SHUFFLES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool", type=Path, help="the cargo-faultloc binary")
    parser.add_argument("--singles", type=Path, help="a folder of saved runs, one for each bug")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "faultloc-pairs"))
    parser.add_argument("--formula", default="ochiai")
    parser.add_argument("--most-seconds", type=int, default=9, help="skip bugs whose tests take longer")
    args = parser.parse_args()
    tool, work = args.tool.resolve(), args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    manifest = Path(__file__).with_name("bugs") / "bugs.jsonl"
    bugs = [json.loads(line) for line in manifest.read_text(encoding="utf-8").splitlines()]
    # Those with a `kind` take longer to build, and some are set aside.
    bugs = [bug for bug in bugs if "kind" not in bug]

    def reports(run: Path) -> tuple[Json, Json]:
        command = [tool, "report", run.resolve(), "--format", "json", "--top", "200", "--formula", args.formula]
        together, grouped = (
            json.loads(subprocess.run([*command, *flags], cwd=work, capture_output=True, check=False).stdout)
            for flags in (["--no-groups"], [])
        )
        return together, grouped

    cases = []
    for first, second in pairs([bug for bug in bugs if bug["seconds"] <= args.most_seconds]):
        run = work / f"{first['id']}+{second['id']}.run"
        if run.exists() or collect(first, second, tool, run):
            cases.append((reports(run), [faulty_lines(first, second), faulty_lines(second, first)]))
    summarise("pairs", cases)
    if args.singles:
        singles = [(reports(args.singles / f"{bug['id']}.run"), [faulty_lines(bug, None)]) for bug in bugs]
        summarise("single bugs", singles)


def pairs(bugs: list[Json]) -> Iterator[tuple[Json, Json]]:
    for first, second in itertools.combinations(bugs, 2):
        same_program = all(first[key] == second[key] for key in ("crate", "version", "cargo_args"))
        touching = any(
            a["file"] == b["file"] and a["lines"][0] <= b["lines"][1] and b["lines"][0] <= a["lines"][1]
            for a, b in itertools.product(first["edits"], second["edits"])
        )
        if same_program and not touching:
            yield first, second


def collect(first: Json, second: Json, tool: Path, run: Path) -> bool:
    """Save the run of a tree with both bugs. Return whether it compiled and its tests failed."""
    tree = build_tree(first, fixed=True)
    edits = [(edit, bug) for bug in (first, second) for edit in bug["edits"]]
    # Bottom-up, so that the ranges still to be applied stay valid.
    for edit, bug in sorted(edits, key=lambda pair: pair[0]["lines"], reverse=True):
        tree = apply_edits(tree, read_package(bug["crate"], bug["from_version"]), [edit])
    targets = [] if {"--lib", "--test", "--tests"} & set(first["cargo_args"]) else ["--tests"]
    with tempfile.TemporaryDirectory(dir=run.parent) as folder:
        write_tree(tree, Path(folder))
        done = subprocess.run(
            [tool, "--quiet", "--formula", "ochiai", "--timeout", "20", "--save", run, *targets, *first["cargo_args"]],
            cwd=folder,
            env={"CARGO_TARGET_DIR": str(run.parent / "target"), **os.environ, "CARGO_INCREMENTAL": "0"},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode != 100:
        run.unlink(missing_ok=True)
        print(f"{run.stem}: left out, exit code {done.returncode}: {done.stderr.strip()[-200:]}", file=sys.stderr)
    return done.returncode == 100


def faulty_lines(bug: Json, other: Json | None) -> set[tuple[str, int]]:
    """Return the bug's faulty lines, as they are numbered once `other` is in the tree too."""

    def growth(edits: list[Json]) -> int:
        return sum(len(range(*edit["from_lines"])) - len(range(*edit["lines"])) for edit in edits)

    def is_above(edit: Json, file: str, line: int) -> bool:
        own_above = [own for own in bug["edits"] if own["file"] == file and own["lines"] < edit["lines"]]
        return bool(edit["file"] == file and edit["lines"][1] + growth(own_above) <= line)

    others = other["edits"] if other else []
    return {
        (file, line + growth([edit for edit in others if is_above(edit, file, line)]))
        for file, line in ((fault["file"], fault["line"]) for fault in bug["faulty"])
    }


def place(faulty: set[tuple[str, int]], ranking: list[Json]) -> float:
    """Return the first faulty block's place. A long block takes one place for every five lines."""
    passed = 0
    for entry in ranking:
        hits = [index for index, line in enumerate(entry["lines"]) if (entry["file"], line) in faulty]
        if hits:
            return passed + 1 + hits[0] // LINES_A_PLACE
        passed += max(1, math.ceil(len(entry["lines"]) / LINES_A_PLACE))
    return math.inf


def places(faults: list[set[tuple[str, int]]], report: Json) -> list[list[float]]:
    """Return the places of the faults, sorted, for each random order of equal ranks."""
    rng = random.Random(0)
    orders = (sorted(report["ranking"], key=lambda entry: (entry["rank"], rng.random())) for _ in range(SHUFFLES))
    return [sorted(place(faulty, order) for faulty in faults) for order in orders]


def summarise(title: str, cases: list[tuple[tuple[Json, Json], list[set[tuple[str, int]]]]]) -> None:
    split = sum(len(grouped["groups"]) > 1 for (_, grouped), _ in cases)
    print(f"{len(cases)} {title}, {split} split into groups")
    for index, name in enumerate(("together", "grouped")):
        draws = [draw for reports, faults in cases for draw in places(faults, reports[index])]
        columns = {"first": 0, "both": 1} if len(draws[0]) > 1 else {"block": 0}
        shares = (
            f"{label}@{cutoff} {100 * fmean(draw[nth] <= cutoff for draw in draws):.1f}"
            for label, nth in columns.items()
            for cutoff in CUTOFFS
            if cutoff > nth
        )
        print(f"  {name:9}", "  ".join(shares))


if __name__ == "__main__":
    main()
