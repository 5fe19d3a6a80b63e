#!/usr/bin/env python3
"""Replays a day's edits, branch switches and reverts on leveldb, beside ccache. Ninja decides what to compile."""

from __future__ import annotations

import argparse
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import debian
from common import print_table, workspace
from ninja_tree import CACHES, Tree, add_options


@dataclass(frozen=True)
class Edit:
    path: str
    old: str
    new: str


COMMENT = Edit("include/leveldb/slice.h", "Create an empty slice.", "Makes a slice of no bytes.")
OTHER_COMMENT = Edit("include/leveldb/status.h", "Create a success status.", "Makes a status that is no error.")
SOURCE = Edit("db/builder.cc", "meta->file_size = 0;", "meta->file_size = 0, meta->refs = 0;")
SOURCE_AGAIN = Edit("db/builder.cc", "meta->refs = 0;", "meta->refs = 1;")
VERSION = Edit("include/leveldb/db.h", "kMajorVersion = 1;", "kMajorVersion = 2;")
HEADER = Edit("include/leveldb/options.h", "max_open_files = 1000;", "max_open_files = 2000;")
HEADER_AGAIN = Edit("include/leveldb/options.h", "max_open_files = 2000;", "max_open_files = 3000;")
BRANCH = Edit("include/leveldb/slice.h", "return size_ == 0;", "return size_ < 1;")
OURS = [COMMENT, SOURCE, SOURCE_AGAIN, OTHER_COMMENT, VERSION, HEADER, HEADER_AGAIN]


@dataclass(frozen=True)
class Step:
    name: str
    edits: list[Edit]
    flags: str = ""
    clean: bool = False


HISTORY = [
    Step("cold build", []),
    Step("clean rebuild", [], clean=True),
    Step("comment in a header", OURS[:1]),
    Step("code in one source", OURS[:2]),
    Step("that source again", OURS[:3]),
    Step("comment in another header", OURS[:4]),
    Step("version bump", OURS[:5]),
    Step("code in a header", OURS[:6]),
    Step("that header again", OURS),
    Step("switch to a branch", [BRANCH]),
    Step("switch back", OURS),
    Step("unused -D", OURS, flags="-DBUILD_ID=7"),
    Step("revert all", []),
]


def check_out(original: Path, copy: Path, edits: list[Edit]) -> None:
    """Writes only the files that change, as git does."""
    for path in {edit.path for step in HISTORY for edit in step.edits}:
        text = (original / path).read_text()
        for edit in (edit for edit in edits if edit.path == path):
            if edit.old not in text:
                raise RuntimeError(f"{path} does not hold `{edit.old}`")
            text = text.replace(edit.old, edit.new, 1)
        if (copy / path).read_text() != text:
            (copy / path).write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--steps", type=int, default=len(HISTORY), help="stop after this many steps")
    options = parser.parse_args()
    original = debian.source("leveldb")
    rows: list[list[object]] = []
    totals = dict.fromkeys(CACHES, 0.0)
    with workspace() as space:
        source = Path(shutil.copytree(original, space.path / "leveldb"))
        trees = [Tree(space, cache, "leveldb", source, options) for cache in CACHES]
        flags = None
        for number, step in enumerate(HISTORY[: options.steps]):
            check_out(original, source, step.edits)
            for tree in trees:
                if step.flags != flags:
                    tree.configure(step.flags)
                if step.clean:
                    tree.clean()
            flags = step.flags
            # Both caches distrust the times of younger files, which would burden whichever goes first.
            time.sleep(2.1)
            seconds, cells, background = {}, {}, 0.0
            for tree in trees if number % 2 else reversed(trees):
                seconds[tree.cache] = tree.build()
                background += space.wait_for_background()
                cells[tree.cache] = f"{seconds[tree.cache]:.2f} s, {tree.take_counts()} hit"
                totals[tree.cache] += seconds[tree.cache]
            rows.append([step.name, *(cells[cache] for cache in CACHES), ratio(seconds), f"{background:.1f} s"])
    rows.append(["total", *(f"{total:.2f} s" for total in totals.values()), ratio(totals), ""])
    header = ["Step", *CACHES, "Faster than ccache", "Background work afterwards"]
    print_table(f"A history of leveldb, {options.build_type}, -j{options.jobs}", header, rows)


def ratio(seconds: dict[str, float]) -> str:
    return f"{seconds['ccache'] / seconds['sdfg-launch']:.2f}×"


if __name__ == "__main__":
    main()
