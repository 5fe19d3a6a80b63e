#!/usr/bin/env python3
"""Replays a day's work on leveldb beside ccache. Ninja decides what to compile.

The day has three small features. Each adds a member to a header, and then takes several edits of a source, all of
which move lines. Between them come a comment, a look at another branch, and a colleague's change to a public header.
"""

from __future__ import annotations

import argparse
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import debian
from common import NEWEST_CLANG, NEWEST_GCC, Workspace, print_table, workspace
from ninja_tree import CACHES, Tree

COMPILERS = {"gcc": NEWEST_GCC, "clang": NEWEST_CLANG, "gcc12": "g++"}


@dataclass(frozen=True)
class Edit:
    """Puts `line` after the first line that holds `anchor`."""

    path: str
    anchor: str
    line: str


@dataclass(frozen=True)
class Step:
    """`edits` are all that the checkout then has."""

    kind: str
    edits: tuple[Edit, ...]


def feature(header: Edit, source: str, anchor: str, statements: list[str]) -> list[Edit]:
    return [header, *(Edit(source, anchor, statement) for statement in statements)]


COUNT_WRITES = feature(
    Edit("db/db_impl.h", "Status bg_error_ ", "std::atomic<uint64_t> writes_{0};"),
    "db/db_impl.cc",
    "Status DBImpl::Write(const",
    [
        "writes_++;",
        "if (updates == nullptr) writes_--;",
        'if (writes_ % 1000 == 0) Log(options_.info_log, "a thousand writes");',
        "if (options.sync) writes_ += 2;",
        "if (writes_ > 1u << 30) writes_ = 0;",
    ],
)
COUNT_VERSIONS = feature(
    Edit("db/version_set.h", "uint64_t prev_log_number_;", "std::vector<uint64_t> appended_;"),
    "db/version_set.cc",
    "void VersionSet::AppendVersion(",
    [
        "appended_.push_back(log_number_);",
        "if (appended_.size() > 100) appended_.clear();",
        "std::sort(appended_.begin(), appended_.end());",
        "appended_.reserve(8);",
    ],
)
COUNT_ENTRIES = feature(
    Edit("db/memtable.h", "Arena arena_;", "size_t entries_ = 0;"),
    "db/memtable.cc",
    "const Slice& value) {",
    ["entries_++;", "if (type == kTypeDeletion) entries_--;", "if (key.empty()) entries_ = 0;", "entries_ += s & 1;"],
)
COMMENT = Edit("include/leveldb/options.h", "// one open file per 2MB of working set).", "")
COLLEAGUES = Edit("include/leveldb/options.h", "bool reuse_logs = false;", "int max_batch_bytes = 1 << 20;")
OTHER_BRANCH = Edit("db/version_edit.h", "uint64_t file_size;", "uint64_t created = 0;")


def day() -> list[Step]:
    steps, edits = [Step("First build", ())], list[Edit]()

    def work_on(new: list[Edit]) -> None:
        for edit in new:
            edits.append(edit)
            steps.append(Step("A member in a header" if edit.path.endswith(".h") else "Code in a source", (*edits,)))

    work_on(COUNT_WRITES)
    steps.append(Step("To another branch", (OTHER_BRANCH,)))
    steps.append(Step("Back again", (*edits,)))
    work_on(COUNT_VERSIONS)
    edits.append(COMMENT)
    steps.append(Step("A comment in a public header", (*edits,)))
    edits.append(COLLEAGUES)
    steps.append(Step("A member in a public header", (*edits,)))
    work_on(COUNT_ENTRIES)
    return steps


def apply(edit: Edit, text: str) -> str:
    """An edit without a line rewords the comment at its anchor."""
    end = text.index("\n", text.index(edit.anchor))
    return text[:end] + (f"\n  {edit.line}" if edit.line else " Measure it.") + text[end:]


def check_out(original: Path, copy: Path, edits: tuple[Edit, ...]) -> None:
    """Writes only the files that change, as git does."""
    for path in {edit.path for step in day() for edit in step.edits}:
        text = (original / path).read_text()
        for edit in (edit for edit in edits if edit.path == path):
            text = apply(edit, text)
        if (copy / path).read_text() != text:
            (copy / path).write_text(text)


def replay(space: Workspace, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """The seconds of waiting for each cache, by kind of step."""
    original = debian.source("leveldb")
    trees = [
        Tree(space, cache, "leveldb", Path(shutil.copytree(original, space.path / f"leveldb-{cache}")), options)
        for cache in CACHES
    ]
    for tree in trees:
        tree.configure()
    # Both caches distrust the times of files that are younger than this.
    time.sleep(2.1)
    seconds: dict[str, dict[str, float]] = {}
    for number, step in enumerate(day()):
        for tree in trees if number % 2 else reversed(trees):
            check_out(original, tree.source, step.edits)
            time.sleep(0.1)
            took = tree.build()
            seconds.setdefault(step.kind, dict.fromkeys(CACHES, 0.0))[tree.cache] += took
            # The pause ends early once nothing is at work. A job that outlasts it competes with the next build.
            paused = space.wait_for_background(options.pause)
            if options.verbose:
                print(
                    f"{step.kind}: {tree.cache} {took:.2f} s, {tree.take_counts()} hit, then {paused:.1f} s", flush=True
                )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=["gcc", "clang"])
    parser.add_argument("--build-types", nargs="+", default=["Debug", "RelWithDebInfo"])
    parser.add_argument("--pause", type=float, default=60, help="the seconds between a build and the next edit")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--verbose", action="store_true", help="print each step")
    options = parser.parse_args()
    options.sources = None
    for compiler in options.compilers:
        for build_type in options.build_types:
            options.compiler, options.build_type = COMPILERS[compiler], build_type
            with workspace() as space:
                seconds = replay(space, options)
            seconds["The day"] = {cache: sum(it[cache] for it in seconds.values()) for cache in CACHES}
            rows = [
                [kind, *(f"{it[cache]:.1f} s" for cache in CACHES), f"{it['ccache'] / it['sdfg-launch']:.2f}×"]
                for kind, it in seconds.items()
            ]
            print_table(f"A day on leveldb: {compiler}, {options.build_type}", ["Steps", *CACHES, "Faster"], rows)


if __name__ == "__main__":
    main()
