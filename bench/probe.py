#!/usr/bin/env python3
"""Probe every bug of the manifest, and train the model that ranks probed runs.

    bench/probe.py             rewrite src/analysis/probe.model
    bench/probe.py --evaluate  print its cross-validated accuracy instead, and that without each part
    bench/probe.py --confirm   print the built-in models' accuracy on the crates that are set aside

A bug's suspects, and the ranking that its experiments amend, come from a model trained on no bug
of its crate. The work folder is shared with bench/bugs/rebuild.py, and a second start resumes.
Delete its `probed` after a change to the experiments.
"""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "bugs"))

import rebuild
from checkout import CheckoutError, checkout
from rebuild import MEASURES, PACKAGE, Label, LabelledBug, Options, write_labels

MODEL = PACKAGE / "src/analysis/probe.model"
# Rules deal with a change, so the model learns from the runs without one.
SETTINGS = ["--probed", "--skip-scenarios=*-bug"]
RECIPE = "sum"
FOLDS = "6"
MUTANTS = "boundary,operator,call,constant,negate,value,skip,force,leave"
# The status that follows the first build.
BUILT = "Probing trying"


def main() -> None:
    args = rebuild.options(__doc__, "evaluate", "confirm")
    manifest = rebuild.read_manifest(rebuild.BUGS)
    aside = rebuild.crates_set_aside(manifest)
    bugs = {bug["id"]: bug for bug in manifest if (bug["crate"] in aside) == (args.task == "confirm")}
    labels = []
    for bug in bugs.values():
        rebuild.collect(bug, args)
        labels += rebuild.label(bug, args.work)
    if args.task != "confirm":
        models = rebuild.models_without(labels, args)
        labels = [{**label, "model": models[label["group"]]} for label in labels]

    def by_kind(name: str, labels: list[Label]) -> str:
        kinds = (bugs[str(label["name"])].get("kind", "library") for label in labels)
        named = [{**own, "scenario": f"{kind} {own['scenario']}"} for kind, own in zip(kinds, labels, strict=True)]
        return write_labels(args.work / name, named)

    probed = by_kind("probed.jsonl", [probe(bugs[str(label["name"])], label, args) for label in labels])
    if args.task:
        evaluate(by_kind("unprobed.jsonl", labels), probed, args)
        seconds = (float(path.read_text("utf-8")) for path in args.work.glob("probed/*/*.seconds") if path.stem in bugs)
        print(f"\nMedian time after the first build: {statistics.median(seconds):.1f} s")
    else:
        subprocess.run([*args.tool, "train", probed, *SETTINGS, "--recipe", RECIPE, "-o", str(MODEL)], check=True)


def probe(bug: LabelledBug, label: Label, args: Options) -> Label:
    """Return the label of the bug's probed run, having made that run unless it is there."""
    run = args.work / f"probed/{label['scenario']}/{bug['id']}.run"
    if not run.exists():
        print(f"Probing {bug['id']} ({label['scenario']})", file=sys.stderr)
        tree = args.work / "tree"
        shutil.rmtree(tree, ignore_errors=True)
        checkout(bug, tree, str(label["scenario"]))
        rebuild.forget(args)
        files = {"--probe-run": label["run"], "--model": label.get("model"), "--save": run}
        flags = (f"{flag}={args.work / str(path)}" for flag, path in files.items() if path)
        with subprocess.Popen(
            [*args.tool, "--probe", *flags, *rebuild.selection(bug)],
            cwd=tree,
            env=rebuild.environment(args, incremental=True),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as child:
            statuses = [(line, time.monotonic()) for line in child.stderr or ()]
        if child.returncode != rebuild.TESTS_FAILED:
            said = "".join(line for line, _ in statuses)
            raise CheckoutError(f"{bug['id']} ended with {child.returncode}, not with failed tests:\n{said}")
        for built in (moment for line, moment in statuses if BUILT in line):
            run.with_suffix(".seconds").write_text(str(time.monotonic() - built), "utf-8")
    return {**label, "run": str(run)}


def evaluate(unprobed: str, probed: str, args: Options) -> None:
    model = (
        ["-t", "column:prior", "--model", str(MODEL)] if args.task == "confirm" else ["--folds", FOLDS, "-t", RECIPE]
    )
    rows = {
        "No probe": [unprobed, "-t", "column:prior"],
        "`--probe`": [probed, *model],
        "Long blocks kept whole": [probed, *model, "--undivided"],
        "Without mutants": [probed, "-t", "column:prior", "--without", MUTANTS],
    }
    print("| Ranking | Scenario | Bugs |", *(f"{unit}@{cutoff} |" for unit, cutoff in MEASURES))
    print("|---" * (len(MEASURES) + 3) + "|")
    for name, arguments in rows.items():
        rebuild.print_rows(rebuild.evaluate(args, *arguments, *SETTINGS), name)


if __name__ == "__main__":
    try:
        main()
    except (CheckoutError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"probe: {error}")
