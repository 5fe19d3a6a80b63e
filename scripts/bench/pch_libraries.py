#!/usr/bin/env python3
"""Edit loops and cold builds of real libraries, beside the bare compiler. The builders' CPU time is counted."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from common import LAUNCHER, NEWEST_CLANG, NEWEST_GCC, Cost, Workspace, children_cpu, print_table, workspace
from debian import CMAKE_LIBRARIES, needed_flags, source

COMPILERS = {"gcc": NEWEST_GCC, "clang": NEWEST_CLANG, "gcc12": "g++", "clang16": "clang++-16"}
# The header that most of each library's sources read.
WIDELY_READ = {
    "leveldb": "include/leveldb/slice.h",
    "yaml-cpp": "include/yaml-cpp/mark.h",
    "abseil": "absl/base/config.h",
}
PR_SET_CHILD_SUBREAPER = 36
# A PCH is due after this many compiles of a file that is being edited.
WARM_UP_EDITS = 2
# It changes the object. After an edit that does not, the launcher also preprocesses to look for the same tokens.
EDIT = "\n#ifndef EDITED\n#define EDITED\n__attribute__((used)) static int edited = {} + 1;\n#endif\n"


@dataclass(frozen=True)
class Entry:
    """One compile of a library."""

    file: Path
    words: list[str]

    @property
    def object(self) -> str:
        return self.words[self.words.index("-o") + 1]


def configure(space: Workspace, library: str, compiler: str, flags: str) -> list[Entry]:
    """Configures a copy of the library. Its builds start each compiler through $BENCH_LAUNCHER."""
    shutil.copytree(source(library), space.path / "source", ignore=shutil.ignore_patterns(".pc", "debian"))
    options = [
        f"-DCMAKE_CXX_COMPILER={COMPILERS[compiler]}",
        f"-DCMAKE_CXX_FLAGS={flags} {needed_flags(library)}",
        "-DCMAKE_BUILD_TYPE=None",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={space.path / 'launch'}",
    ]
    (space.path / "launch").write_text('#!/bin/sh\nexec $BENCH_LAUNCHER "$@"\n')
    (space.path / "launch").chmod(0o755)
    space.run(["cmake", "-GNinja", "-S", "source", "-B", "build", *options, *CMAKE_LIBRARIES[library]])
    entries = json.loads((space.path / "build/compile_commands.json").read_text())
    return [Entry(Path(entry["file"]), shlex.split(entry["command"])) for entry in entries]


def spread(entries: Sequence[Entry], count: int) -> list[Entry]:
    count = min(count, len(entries))
    return [entries[(2 * n + 1) * len(entries) // (2 * count)] for n in range(count)]


def wait_for_builders() -> float:
    """Returns their CPU seconds."""
    before = children_cpu()
    with suppress(ChildProcessError):
        while os.wait():
            pass
    return children_cpu() - before


def own_header(entry: Entry, root: Path) -> Path | None:
    """The header that a source includes first, if it has the source's name."""
    first = re.search(r'^#\s*include\s*["<](.*)[">]', entry.file.read_text(), re.MULTILINE)
    if first is None or Path(first[1]).stem != entry.file.stem:
        return None
    places = [folder / first[1] for folder in (entry.file.parent, root, root / "include")]
    return next((place for place in places if place.exists()), None)


def edit_loop(space: Workspace, entry: Entry, edited: Path, edits: int) -> tuple[float, float, int]:
    """How many times faster a compile gets, and the edits after which the builders' time is paid back."""
    original, bare, ours, builders = edited.read_text(), [], [], 0.0
    for edit in range(WARM_UP_EDITS + edits):
        edited.write_text(original + EDIT.format(edit))
        cost = space.run([LAUNCHER, *entry.words], cwd=space.path / "build")
        builders += wait_for_builders()
        if edit >= WARM_UP_EDITS:
            ours.append(cost.cpu)
            bare.append(space.run(entry.words, cwd=space.path / "build").cpu)
    edited.write_text(original)
    saved = statistics.mean(bare) - statistics.mean(ours)
    return sum(bare) / sum(ours), builders / saved if saved > 0 else float("inf"), space.stats()["pch_uses"]


def edits(args: argparse.Namespace, library: str, compiler: str, flags: str) -> list[object]:
    row: list[object] = []
    with workspace() as space:
        entries = configure(space, library, compiler, flags)
        headers = {entry.file: own_header(entry, space.path / "source") for entry in entries}
        chosen = spread([entry for entry in entries if headers[entry.file]], args.sources)
        for what in args.edited:
            results = []
            for entry in chosen:
                # Each loop starts from an empty cache, so that none gains from another's PCH.
                shutil.rmtree(space.env["SDFG_LAUNCH_DIR"], ignore_errors=True)
                edited = entry.file if what == "source" else headers[entry.file]
                assert edited is not None
                results.append(edit_loop(space, entry, edited, args.edits))
                print(library, compiler, what, entry.file.name, results[-1], file=sys.stderr, flush=True)
            gains, paybacks, uses = zip(*results, strict=True)
            row += [f"{statistics.median(gains):.2f}× ({min(gains):.1f} to {max(gains):.1f})"]
            row += [f"{sum(map(bool, uses))} of {len(uses)}", f"{statistics.median(paybacks):.0f}"]
    return row


def build(space: Workspace, objects: Sequence[str], launcher: str) -> Cost:
    env = {"BENCH_LAUNCHER": launcher, "SDFG_LAUNCH_PCH": "broad"}
    cost = space.run(["ninja", "-C", "build", "-j2", *objects], env=env)
    return Cost(cost.wall, cost.cpu + wait_for_builders())


def cold(args: argparse.Namespace, library: str, compiler: str, flags: str) -> list[object]:
    """A cold build, and the rebuild after an edit of the header that most sources read."""
    with workspace() as space:
        objects = [entry.object for entry in spread(configure(space, library, compiler, flags), args.objects)]
        header = space.path / "source" / WIDELY_READ[library]
        original, status = header.read_text(), header.stat()
        costs = {}
        for launcher in ("", LAUNCHER):
            header.write_text(original)
            os.utime(header, ns=(status.st_atime_ns, status.st_mtime_ns))
            space.run(["ninja", "-C", "build", "-t", "clean"])
            costs[launcher] = [build(space, objects, launcher)]
            uses = space.stats()["pch_uses"]
            if args.rebuild:
                header.write_text(original + EDIT.format(0))
                costs[launcher].append(build(space, objects, launcher))
        if args.verbose:
            for words in (["pch", "list"], ["why"], ["stats"]):
                subprocess.run([LAUNCHER, *words], env=space.env, stdout=sys.stderr, check=True)
    row: list[object] = [f"{uses} of {len(objects)}"]
    for bare, ours in zip(costs[""], costs[LAUNCHER], strict=True):
        row += [f"{bare.wall:.1f} s", f"{bare.wall / ours.wall:.2f}×", f"{bare.cpu / ours.cpu:.2f}×"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["edit", "cold"])
    parser.add_argument("--libraries", nargs="+", choices=CMAKE_LIBRARIES, default=list(CMAKE_LIBRARIES))
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=["gcc", "clang"])
    parser.add_argument("--flags", action="append", help="may be repeated, as in --flags='-O0 -g'")
    parser.add_argument("--sources", type=int, default=10, help="edit: how many sources of each library")
    parser.add_argument("--edits", type=int, default=3, help="edit: how many compiles of each are timed")
    parser.add_argument("--edited", nargs="+", choices=["source", "header"], default=["source", "header"])
    parser.add_argument("--objects", type=int, default=sys.maxsize, help="cold: build only this many objects")
    parser.add_argument("--no-rebuild", dest="rebuild", action="store_false", help="cold: skip the header edit")
    parser.add_argument("--verbose", action="store_true", help="cold: show the PCHs and what `why` says")
    args = parser.parse_args()
    # Detached processes then become our children.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if args.benchmark == "edit":
        run, all_flags = edits, args.flags or ["-O0 -g", "-O0 -g -fsanitize=address"]
        title = "Edit loops with no settings, in CPU time: the median over the sources, and the range"
        columns = [name for what in args.edited for name in (f"Editing the {what}", "With a PCH", "Edits to repay it")]
    else:
        run, all_flags = cold, args.flags or ["-O0", "-O2"]
        title = "Builds with pch=broad and two jobs: how many times faster than bare"
        builds = ["Cold", "Rebuild"][: 1 + args.rebuild]
        columns = ["With a PCH", *(name for what in builds for name in (f"{what}, bare", "Wall", "CPU"))]
    rows = []
    for library in args.libraries:
        for compiler, flags in [(compiler, flags) for compiler in args.compilers for flags in all_flags]:
            rows.append([library, f"{compiler} {flags}", *run(args, library, compiler, flags)])
            print(*rows[-1], file=sys.stderr, flush=True)
    print_table(title, ["Library", "Compiler", *columns], rows)


if __name__ == "__main__":
    main()
