#!/usr/bin/env python3
"""Run every bug and slip of the manifests, label them, and train the built-in model.

    bench/bugs/rebuild.py             rewrite src/analysis/default.model
    bench/bugs/rebuild.py --evaluate  print its cross-validated accuracy instead
    bench/bugs/rebuild.py --ablate    print what each kind of evidence adds
    bench/bugs/rebuild.py --confirm   print the built-in model's accuracy on the crates that are set aside

All leave labels for `cargo faultloc train` and `eval` in the work folder: `labels.jsonl` with
every scenario, `plain.jsonl` with no git, and `set-aside.jsonl`.

Finished steps are kept in the work folder, so a second start resumes. Delete its `runs` after a
change to how coverage is collected. Needs Python 3.11, git and access to crates.io.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from checkout import Bug, CheckoutError, Tree, build_tree, checkout, earlier_tree, write_tree

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parent.parent
MODEL = PACKAGE / "src/analysis/default.model"
BUGS, SLIPS = HERE / "bugs.jsonl", HERE / "slips.jsonl"

POOL = "guided*12+refined*3+boosted*2+forest*2+svm+ochiai+dstar+cfs-gr+cfs-ig"
RECIPE = f"{POOL}/middle-10/genetic"
SETTINGS = [
    # A model that named other columns would have them computed.
    "--only-columns=*:up,*:down,*:lift,score.ochiai,score.cfs-cs,score.cfs-gr,score.cfs-ig",
    # A model that has learnt the generator's habits does worse on real bugs.
    "--skip-scenarios=slip *",
    "--bags=1",
    "--rounds=100",
]
FOLDS = ["--folds", "5"]
MODEL_FOLDS = 4
MEASURES = (("block", "1"), ("block", "5"), ("block", "10"), ("function", "1"))
EVIDENCE = {
    "steps": "steps.*",
    "order": "order.*",
    "programs": "programs.*",
}

TESTS_FAILED = 100
MOST_BUILD_BYTES = 6_000_000_000
# Full debug information makes an unrelated test of one crate overflow its stack, and some crates
# ask for optimised tests, which take long to build.
PROFILE = {"CARGO_PROFILE_DEV_DEBUG": "0", "CARGO_PROFILE_DEV_OPT_LEVEL": "0", "CARGO_PROFILE_TEST_OPT_LEVEL": "0"}

Label = dict[str, object]


class FaultyLine(TypedDict):
    file: str
    line: int


class LabelledBug(Bug):
    cargo_args: list[str]
    faulty: list[FaultyLine]
    functions: NotRequired[list[object]]
    kind: NotRequired[str]
    style: NotRequired[str]
    set_aside: NotRequired[bool]


@dataclass
class Options:
    task: str
    work: Path
    tool: list[str]


def main() -> None:
    args = options(__doc__, "evaluate", "ablate", "confirm")
    bugs = read_manifest(BUGS) + read_manifest(SLIPS)
    aside = crates_set_aside(bugs)
    working: list[Label] = []
    set_aside: list[Label] = []
    for bug in bugs:
        collect(bug, args)
        labels = [{**label, "scenario": f"{kind(bug)} {label['scenario']}"} for label in label(bug, args.work)]
        (set_aside if bug["crate"] in aside else working).extend(labels)
    everything = write_labels(args.work / "labels.jsonl", working)
    plain = write_labels(args.work / "plain.jsonl", [label for label in working if "repository" not in label])
    unseen = write_labels(args.work / "set-aside.jsonl", set_aside)
    if args.task == "evaluate":
        print_table(evaluate(args, everything, *FOLDS, "-t", RECIPE, "-t", "guided*12", "-t", "ochiai", *SETTINGS))
    elif args.task == "confirm":
        print_table(evaluate(args, unseen, "--model", str(MODEL), "-t", "ochiai"))
    elif args.task == "ablate":
        for name, columns in {"nothing": "none", **EVIDENCE}.items():
            print(f"\nWithout {name}\n")
            print_table(evaluate(args, plain, *FOLDS, "-t", "guided", *SETTINGS, "--skip-columns", columns))
    else:
        subprocess.run([*args.tool, "train", everything, "--recipe", RECIPE, *SETTINGS, "-o", str(MODEL)], check=True)


def options(description: str, *tasks: str) -> Options:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.set_defaults(task="")
    for task in tasks:
        parser.add_argument(f"--{task}", dest="task", action="store_const", const=task)
    parser.add_argument("--work", type=Path, default=PACKAGE / "target/bugs", help="default: target/bugs")
    parser.add_argument("--binary", type=Path, help="a cargo-faultloc to use, in place of a release build")
    args = parser.parse_args()
    work = args.work.resolve()
    (work / "runs").mkdir(parents=True, exist_ok=True)
    return Options(args.task, work, [str(args.binary.resolve() if args.binary else built_tool(work)), "faultloc"])


def built_tool(work: Path) -> Path:
    subprocess.run(["cargo", "install", "--locked", "--quiet", "--path", str(PACKAGE), "--root", str(work)], check=True)
    return work / "bin/cargo-faultloc"


def read_manifest(path: Path) -> list[LabelledBug]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def crates_set_aside(bugs: list[LabelledBug]) -> set[str]:
    """Return the crates that confirm a result. No model or choice may rest on their bugs or slips."""
    return {bug["crate"] for bug in bugs if bug.get("set_aside")}


def kind(bug: LabelledBug) -> str:
    """Return the narrowest group of bugs that the results are given for."""
    if "slip" in bug:
        return "slip"
    return "cases" if (bug.get("kind"), bug.get("style")) == ("application", "cases") else bug.get("kind", "library")


def models_without(labels: list[Label], args: Options) -> dict[object, str]:
    """Return for each crate a model like the built-in one, but trained without that crate."""
    folds: list[list[object]] = [[] for _ in range(MODEL_FOLDS)]
    for crate, count in collections.Counter(label["group"] for label in labels).most_common():
        min(folds, key=len).extend([crate] * count)
    models = {}
    (args.work / "folds").mkdir(exist_ok=True)
    for number, crates in enumerate(folds):
        model = f"folds/{number}.model"
        if not (args.work / model).exists():
            others = [label for label in labels if label["group"] not in crates]
            train = ["train", write_labels(args.work / "others.jsonl", others), "--recipe", RECIPE, *SETTINGS]
            subprocess.run([*args.tool, *train, "-o", str(args.work / model)], check=True)
        models.update(dict.fromkeys(crates, model))
    return models


def evaluate(args: Options, *arguments: str) -> list[Any]:
    output = subprocess.check_output([*args.tool, "-q", "eval", *arguments, "--format", "json"])
    scenarios: list[Any] = json.loads(output)["scenarios"]
    return scenarios


def print_rows(scenarios: list[Any], *labels: object) -> None:
    """Print a row for each scenario, with the measures of its last technique."""
    for scenario in scenarios:
        measures = (f"{scenario['techniques'][-1][unit][cutoff]:.1f}" for unit, cutoff in MEASURES)
        print("|", " | ".join(map(str, (*labels, scenario["name"], scenario["bugs"], *measures))), "|", flush=True)


def print_table(results: list[Any]) -> None:
    """Print each technique's measures. The applications include those whose tests have many cases."""
    print("| Bugs | Scenario | Count | Technique |", *(f"{unit}@{cutoff} |" for unit, cutoff in MEASURES))
    print("|---" * (len(MEASURES) + 4) + "|")
    for scenario in ("plain", "new-bug", "old-bug"):
        for kinds in (["library"], ["application", "cases"], ["cases"], ["slip"]):
            parts = [part for part in results if part["name"] in (f"{kind} {scenario}" for kind in kinds)]
            counts = [part["bugs"] for part in parts]
            for rows in zip(*(part["techniques"] for part in parts), strict=True):
                sums = (sum(row[unit][at] * n for row, n in zip(rows, counts, strict=True)) for unit, at in MEASURES)
                cells = (f"{value / sum(counts):.1f} |" for value in sums)
                print(
                    f"| {kinds[0]} | {scenario} | {sum(counts)} | {rows[0]['technique'].replace(RECIPE, 'emf')} |",
                    *cells,
                    flush=True,
                )


def collect(bug: LabelledBug, args: Options) -> None:
    """Run the bug's tests and save the run, unless that is done."""
    run = args.work / "runs" / f"{bug['id']}.run"
    if run.exists():
        return
    print(f"Running {bug['id']}", file=sys.stderr)
    tree, build = args.work / "tree", args.work / "build"
    shutil.rmtree(tree, ignore_errors=True)
    if sum(path.lstat().st_size for path in build.rglob("*")) > MOST_BUILD_BYTES:
        shutil.rmtree(build)
    checkout(bug, tree)
    forget(args)
    done = run_tests(bug, tree, ["--save", str(run)], args, incremental=False)
    if done.returncode != TESTS_FAILED:
        run.unlink(missing_ok=True)
        raise CheckoutError(f"{bug['id']} ended with {done.returncode}, not with failed tests:\n{done.stderr}")


def forget(args: Options) -> None:
    """The trees share one path, and one bug's run must not be a clue for the next."""
    for memory in args.work.glob("build/faultloc/*.memory"):
        memory.unlink()


def run_tests(
    bug: LabelledBug, tree: Path, flags: list[str], args: Options, incremental: bool
) -> subprocess.CompletedProcess[str]:
    # Slips often cause a hang, and their crates have quick tests.
    timeout = "3" if "slip" in bug else "20"
    return subprocess.run(
        [*args.tool, "--formula", "ochiai", "--timeout", timeout, *flags, *selection(bug)],
        cwd=tree,
        env=environment(args, incremental),
        capture_output=True,
        text=True,
        check=False,
    )


def selection(bug: LabelledBug) -> list[str]:
    # The bugs were confirmed without doctests, and `--tests` leaves those out.
    targets = [] if {"--lib", "--test", "--tests"} & set(bug["cargo_args"]) else ["--tests"]
    return [*targets, *bug["cargo_args"]]


def environment(args: Options, incremental: bool) -> dict[str, str]:
    build = {"CARGO_TARGET_DIR": str(args.work / "build"), "CARGO_INCREMENTAL": str(int(incremental))}
    return {name: value for name, value in os.environ.items() if name != "RUST_BACKTRACE"} | PROFILE | build


def label(bug: LabelledBug, work: Path) -> list[Label]:
    """Return the bug's label in each scenario, having made the repositories that they name."""
    plain: Label = {
        "name": bug["id"],
        "group": bug["crate"],
        "scenario": "plain",
        "run": f"runs/{bug['id']}.run",
        "faulty": bug["faulty"],
        **({"functions": bug["functions"]} if "functions" in bug else {}),
    }
    if "slip" in bug:
        # A run is compared with the commit, and not with the files, so a release's slips can share those.
        name = repository(bug, f"{bug['crate']}-{bug['version']}", False, work)
        return [{**plain, "scenario": "new-bug", "repository": name}]
    return [plain] + [
        {**plain, "scenario": scenario, "repository": repository(bug, f"{bug['id']}/{scenario}", fixed, work)}
        for scenario, fixed in (("new-bug", True), ("old-bug", False))
    ]


def repository(bug: LabelledBug, name: str, is_commit_fixed: bool, work: Path) -> str:
    """Return the path of a repository that has the buggy program as work on the earlier release."""
    folder = work / "repositories" / name
    if not folder.exists():
        unfinished = work / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        write_tree({path: content for path, content in build_tree(bug).items() if path.endswith(".rs")}, unfinished)
        commit_beneath(unfinished, earlier_tree(bug, is_commit_fixed))
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished.rename(folder)
    return folder.relative_to(work).as_posix()


def commit_beneath(directory: Path, tree: Tree) -> None:
    """Make `tree` the only commit of `directory`, leaving its files as they are."""

    def data(content: bytes) -> bytes:
        return b"data %d\n%b\n" % (len(content), content)

    stream = [b"commit refs/heads/main\ncommitter benchmark <benchmark@example.invalid> 0 +0000\n", data(b"Earlier")]
    for name, content in sorted(tree.items()):
        if name.endswith(".rs"):
            stream += [b"M 100644 inline %b\n" % name.encode(), data(content)]
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], cwd=directory, check=True)
    subprocess.run(["git", "fast-import", "--quiet", "--force"], cwd=directory, input=b"".join(stream), check=True)


def write_labels(path: Path, labels: list[Label]) -> str:
    path.write_text("".join(json.dumps(label) + "\n" for label in labels), "utf-8")
    return str(path)


if __name__ == "__main__":
    try:
        main()
    except (CheckoutError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"rebuild: {error}")
