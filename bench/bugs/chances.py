#!/usr/bin/env python3
"""Fit the curves that give each suspect its chance, and check them.

    bench/bugs/chances.py            print the terms for src/analysis/chance.rs, and how the present ones do
    bench/bugs/chances.py --confirm  print how the chances hold on the crates that are set aside

The fit ranks each bug by a model that was trained without its crate. This shares the work folder of
`rebuild.py`, and resumes as that does.
"""

from __future__ import annotations

import json
import math
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from checkout import CheckoutError
from edits import sequences
from rebuild import (
    BUGS,
    Label,
    Options,
    collect,
    crates_set_aside,
    label,
    models_without,
    options,
    read_manifest,
    write_labels,
)

FORMULA = ["--formula", "ochiai"]
# Further down, too few bugs are left for a row to teach anything.
MOST_POSITIONS = 30
# As in src/analysis/chance.rs.
LEAST_SHARE, LEAST_DOUBT = 1e-6, 0.01


def main() -> None:
    args = options(__doc__, "confirm")
    bugs = read_manifest(BUGS)
    aside = crates_set_aside(bugs)
    bugs = [bug for bug in bugs if (bug["crate"] in aside) == (args.task == "confirm")]
    labels: list[Label] = []
    for bug in bugs:
        collect(bug, args)
        labels += label(bug, args.work)
    if args.task == "confirm":
        print(check(labels, args), check(list(sequences(bugs, args)), args), check(labels, args, *FORMULA), sep="\n")
        return
    models = models_without(labels, args)
    labels = [{**label, "model": models[label["group"]]} for label in labels]
    for name, flags in (("FOR_MODELS", []), ("FOR_FORMULAS", FORMULA)):
        forecasts = json.loads(check(labels, args, "--format", "json", *flags))
        constant, share, position = fit([row for forecast in forecasts for row in rows(forecast)])
        print(f"{name}: constant {constant:.2f}, share {share:.2f}, position {position:.2f}\n")
        print(check(labels, args, *flags))


def check(labels: list[Label], args: Options, *flags: str) -> str:
    path = write_labels(args.work / "chances.jsonl", labels)
    return subprocess.check_output([*args.tool, "-q", "chances", path, *flags], text=True)


def rows(forecast: Any) -> Iterator[tuple[list[float], bool]]:
    """Yield the curve's inputs for each block that a reader comes to, and whether it is faulty."""
    left = 1.0
    for position, suspect in enumerate(forecast["suspects"][:MOST_POSITIONS], 1):
        own = suspect["share"] / max(left, LEAST_SHARE)
        yield [1, math.log(max(own, LEAST_SHARE) / max(1 - own, LEAST_DOUBT)), math.log(position)], suspect["faulty"]
        if suspect["faulty"]:
            return
        left -= suspect["share"]


def fit(examples: list[tuple[list[float], bool]]) -> list[float]:
    """Return the weights of a logistic regression, by Newton's method on one weight at a time."""
    weights = [0.0] * 3
    for step in range(600):
        index, slope, curvature = step % len(weights), 0.0, 0.0
        for inputs, is_faulty in examples:
            chance = 1 / (1 + math.exp(-sum(a * b for a, b in zip(weights, inputs, strict=True))))
            slope += (is_faulty - chance) * inputs[index]
            curvature += chance * (1 - chance) * inputs[index] ** 2
        weights[index] += slope / curvature
    return weights


if __name__ == "__main__":
    try:
        main()
    except (CheckoutError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"chances: {error}")
