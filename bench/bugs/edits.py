#!/usr/bin/env python3
"""Run sequences of edits, and train the model that weighs what has changed since a test passed.

    bench/bugs/edits.py            rewrite src/analysis/edit.model
    bench/bugs/edits.py --confirm  print its accuracy on the crates that are set aside

A sequence is two real runs of one crate, and its last edit brings in a slip or a real bug:

    small    from the fixed program, so that the edit is only the fault
    mixed    from the program with another fault, which the same edit mends
    release  from the release before, so that the fault is one line of a large edit

It shares the work folder of `rebuild.py`, and resumes as that does.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator

from checkout import CheckoutError, checkout
from rebuild import (
    BUGS,
    MEASURES,
    PACKAGE,
    SLIPS,
    Label,
    LabelledBug,
    Options,
    collect,
    crates_set_aside,
    evaluate,
    forget,
    label,
    options,
    print_rows,
    read_manifest,
    run_tests,
    write_labels,
)

MODEL = PACKAGE / "src/analysis/edit.model"
RECIPE = "linear"


def main() -> None:
    args = options(__doc__, "confirm")
    real, slips = read_manifest(BUGS), read_manifest(SLIPS)
    aside = crates_set_aside(real + slips)
    if args.task == "confirm":
        confirm(list(sequences([bug for bug in slips + real if bug["crate"] in aside], args)), args)
    else:
        labels = list(sequences([slip for slip in slips if slip["crate"] not in aside], args))
        path = write_labels(args.work / "edits.jsonl", labels)
        subprocess.run([*args.tool, "train", path, "--edited", "--recipe", RECIPE, "-o", str(MODEL)], check=True)


def sequences(bugs: list[LabelledBug], args: Options) -> Iterator[Label]:
    """Yield a label for each sequence that ends in one of the bugs. The edit lies within uncommitted work."""
    for bug in bugs:
        collect(bug, args)
        uncommitted = next(label for label in label(bug, args.work) if label["scenario"] == "new-bug")
        kin = [other for other in bugs if (other["crate"], other["version"]) == (bug["crate"], bug["version"])]
        earlier = {"small": run_unbroken(bug, bug["version"], args)}
        if len(kin) > 1:
            other = kin[kin.index(bug) - 1]
            collect(other, args)
            earlier["mixed"] = f"runs/{other['id']}.run"
        if "slip" in bug:
            earlier["release"] = run_unbroken(bug, bug["from_version"], args)
        kind = "slip" if "slip" in bug else "real"
        for sequence, run in earlier.items():
            if run:
                yield {**uncommitted, "scenario": f"{kind} {sequence}", "earlier": [run]}


def run_unbroken(bug: LabelledBug, version: str, args: Options) -> str | None:
    """Return the saved run of a release as it was published, unless that no longer builds."""
    name = f"runs/{bug['crate']}-{version}.run"
    run, tree = args.work / name, args.work / "tree"
    attempted = run.with_suffix(".attempted")
    if not attempted.exists():
        shutil.rmtree(tree, ignore_errors=True)
        release = bug.copy()
        release["version"] = version
        checkout(release, tree, "fixed")
        forget(args)
        run_tests(bug, tree, ["--save", str(run)], args, incremental=False)
        attempted.touch()
    return name if run.exists() else None


def confirm(labels: list[Label], args: Options) -> None:
    forgetful = [{key: value for key, value in label.items() if key != "earlier"} for label in labels]
    print("| Evidence | Sequences | Count |", *(f"{unit}@{cutoff} |" for unit, cutoff in MEASURES))
    print("|---" * (len(MEASURES) + 3) + "|")
    for evidence, chosen, flags in (
        ("git", forgetful, ["-t", "ochiai", "--model", str(MODEL.with_name("default.model"))]),
        ("the edit, as a diff", labels, ["-t", "ochiai", "--model", str(MODEL.with_name("default.model"))]),
        ("the edit", labels, ["-t", "column:prior", "--edited", "--model", str(MODEL)]),
    ):
        print_rows(evaluate(args, write_labels(args.work / "edits-set-aside.jsonl", chosen), *flags), evidence)


if __name__ == "__main__":
    try:
        main()
    except (CheckoutError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"edits: {error}")
