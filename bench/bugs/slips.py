#!/usr/bin/env python3
"""Write slips.jsonl: small mistakes in the lines that a release changed.

This is the everyday case. The release's real changes are the uncommitted work, one of its lines has
a generated slip, and the crate's own tests catch that. releases.jsonl lists releases of
small libraries that changed many lines. Lines and slips are drawn at random, and a slip is kept if it compiles and a test fails.

A second start resumes. The runs stay in the work folder, where rebuild.py finds them.
"""

from __future__ import annotations

import csv
import difflib
import io
import json
import os
import random
import re
import shutil
import sys
from collections.abc import Callable, Iterator

import rebuild
from checkout import CheckoutError, Slip, Tree, build_tree, earlier_tree, write_tree
from rebuild import SLIPS, TESTS_FAILED, LabelledBug

WANTED = 500
MOST_A_RELEASE = 24
MOST_A_CRATE = 48
MOST_TRIES_A_RELEASE = 50
# A release is dropped if its slips take more processor time than this to build and test, on average.
MOST_SECONDS = 2.5

SWAPPED_WORDS = "true false, min max, is_some is_none, is_ok is_err, start end, left right, first last, any all"
SWAPS = [
    (" < ", " <= "),
    (" > ", " >= "),
    (" == ", " != "),
    (" && ", " || "),
    (" + ", " - "),
    (" += ", " -= "),
    (" * ", " / "),
    (" << ", " >> "),
    ("starts_with", "ends_with"),
    ("continue;", "break;"),
]
# Each finds a place in a line of code, and says what to put there.
RULES = [
    *((re.escape(old), new) for pair in SWAPS for old, new in (pair, pair[::-1])),
    *(
        (rf"(?<![\w:]){old}\b(?!:| =[^=])", new)
        for pair in map(str.split, SWAPPED_WORDS.split(", "))
        for old, new in (pair, pair[::-1])
    ),
    (r"(?<=[ (])!(?=[\w(])", ""),
    (r"\.\.=", ".."),
    (r" [-+] 1\b", ""),
    (r"\.(trim|rev|abs)\(\)", ""),
]
NUMBER = r"(?<![\w.])\d+(?![\w.])"
STATEMENT = r"(?<=^ {4}) *(?!let |return|use |break|continue|assert|debug_assert)[\w*][^{}]*[^ ];$"
STRING_OR_COMMENT = r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])'|//.*"


def main() -> None:
    args = rebuild.options(__doc__)
    slips = rebuild.read_manifest(SLIPS) if SLIPS.exists() else []
    tried = args.work / "releases-tried"
    tried.touch()
    for release in rebuild.read_manifest(rebuild.HERE / "releases.jsonl"):
        name = f"{release['crate']}-{release['version']}"
        release.update({"id": name, "edits": [], "faulty": []})
        room = min(MOST_A_RELEASE, MOST_A_CRATE - sum(slip["crate"] == release["crate"] for slip in slips))
        if len(slips) < WANTED and room > 0 and name not in tried.read_text().split():
            slips += find_slips(release, room, args)
            SLIPS.write_text("".join(json.dumps(slip) + "\n" for slip in slips), "utf-8")
            tried.write_text(f"{tried.read_text()}{name}\n")
            print(f"{len(slips)} slips after {name}", file=sys.stderr)


def find_slips(release: LabelledBug, wanted: int, args: rebuild.Options) -> list[LabelledBug]:
    files = build_tree(release)
    candidates = list(possible_slips(files, earlier_tree(release, fixed=False)))
    if len({(slip["file"], slip["line"]) for slip in candidates}) < min(wanted, 6):
        return []
    tree = args.work / "slipping"
    shutil.rmtree(tree, ignore_errors=True)
    write_tree(files, tree)
    green = rebuild.run_tests(release, tree, ["--format", "csv"], args, incremental=True)
    if green.returncode != 0:
        return []
    random.Random(release["id"]).shuffle(candidates)
    is_worth_a_try = line_filter(green.stdout, files)
    one_a_line = {(slip["file"], slip["line"]): slip for slip in candidates if is_worth_a_try(slip)}
    found: list[LabelledBug] = []
    started = os.times()
    for tries, slip in enumerate(list(one_a_line.values())[:MOST_TRIES_A_RELEASE]):
        spent = os.times().children_user - started.children_user
        if spent > MOST_SECONDS * (tries + 1):
            break
        name = f"{release['id']}-slip-{len(found) + 1}"
        bug: LabelledBug = {**release, "id": name, "slip": slip}
        slipped = build_tree(bug)[slip["file"]]
        bug["faulty"] = [{"file": slip["file"], "line": line} for line in faulty_lines(slip, slipped)]
        (tree / slip["file"]).write_bytes(slipped)
        run = args.work / "runs" / f"{name}.run"
        rebuild.forget(args)
        done = rebuild.run_tests(bug, tree, ["--save", str(run)], args, incremental=True)
        (tree / slip["file"]).write_bytes(files[slip["file"]])
        if done.returncode != TESTS_FAILED:
            run.unlink(missing_ok=True)
            continue
        found.append(bug)
        if len(found) == wanted:
            break
    return found


def possible_slips(files: Tree, earlier: Tree) -> Iterator[Slip]:
    for name in sorted(name for name in files if name.startswith("src/") and name.endswith(".rs")):
        old, new = (tree.get(name, b"").decode(errors="replace").split("\n") for tree in (earlier, files))
        changes = difflib.SequenceMatcher(None, old, new).get_opcodes() if old != new else []
        for index in (index for tag, _, _, start, end in changes if tag != "equal" for index in range(start, end)):
            code = re.sub(STRING_OR_COMMENT, lambda text: "_" * len(text[0]), new[index].rstrip())
            if code.lstrip().startswith("#") or not new[index].isascii():
                continue
            edits = [(match, text) for pattern, text in RULES for match in re.finditer(pattern, code)]
            edits += [(match, str(int(match[0]) + 1)) for match in re.finditer(NUMBER, code)]
            edits += [(match, "") for match in re.finditer(STATEMENT, code)]
            for match, text in edits:
                start, end = match.span()
                yield {"file": name, "line": index + 1, "columns": [start + 1, end + 1], "text": text}


def line_filter(spectrum: str, files: Tree) -> Callable[[Slip], bool]:
    """Accept the lines outside test code that some test ran, and those of constants."""
    is_test_code: dict[tuple[str, int], bool] = {}
    for row in csv.DictReader(io.StringIO(spectrum)):
        for line in range(int(row["line"] or 1), int(row["end_line"] or 0) + 1):
            is_test_code[row["file"], line] = row["test_code"] == "true"

    def accepts(slip: Slip) -> bool:
        place = (slip["file"], slip["line"])
        if place in is_test_code:
            return not is_test_code[place]
        above = files[slip["file"]].split(b"\n")[: slip["line"]]
        item = next((line for line in reversed(above) if re.match(rb"[a-z]", line)), b"")
        return bool(re.match(rb"(pub\S* )?(const|static) [A-Z]", item))

    return accepts


def faulty_lines(slip: Slip, slipped: bytes) -> list[int]:
    """Return the slip's line, or the lines of code on either side of a statement that is gone."""
    lines = slipped.split(b"\n")
    code = [number for number, line in enumerate(lines, 1) if line.strip() and not line.strip().startswith(b"//")]
    if slip["line"] in code:
        return [slip["line"]]
    return [max(line for line in code if line < slip["line"]), min(line for line in code if line > slip["line"])]


if __name__ == "__main__":
    try:
        main()
    except (CheckoutError, OSError) as error:
        sys.exit(f"slips: {error}")
