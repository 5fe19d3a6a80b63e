#!/usr/bin/env python3
"""What `sdfg-launch run` adds to a build of leveldb with Make, and to an autoconf script."""

from __future__ import annotations

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import median

import debian
from common import LAUNCHER, Cost, Workspace, print_table, workspace

RUN = [LAUNCHER, "run", "--"]


def compare(label: str, rounds: int, without: Callable[[], Cost], under: Callable[[], Cost]) -> list[str]:
    """Alternates between the two, and gives their medians."""
    pairs = [(without(), under()) for _ in range(rounds)]
    walls = [1000 * median(cost.wall for cost in costs) for costs in zip(*pairs, strict=True)]
    cpus = [1000 * median(cost.cpu for cost in costs) for costs in zip(*pairs, strict=True)]
    return [label, *(f"{value:.0f}" for value in (*walls, walls[1] - walls[0], cpus[0], cpus[1] - cpus[0]))]


def leveldb(space: Workspace, rounds: int, full_rounds: int) -> list[list[str]]:
    configure = ["cmake", "-S", str(debian.source("leveldb")), *debian.CMAKE_LIBRARIES["leveldb"]]
    space.run([*configure, "-B", "plain"])
    space.run([*configure, "-B", "launched", f"-DCMAKE_CXX_COMPILER_LAUNCHER={LAUNCHER}"])

    def build(prefix: list[str], tree: str, **env: str) -> Cost:
        space.run(["make", "-C", tree, "clean"])
        return space.run([*prefix, "make", "-j2", "-C", tree], env={"SDFG_LAUNCH_PCH": "off", **env})

    build([], "launched")
    build(RUN, "plain")
    no_op = ["make", "-C", "plain"]
    rows = [
        compare("Nothing to do", 5 * rounds, lambda: space.run(no_op), lambda: space.run([*RUN, *no_op])),
        compare(
            "All hits, against a launcher in the tree",
            rounds,
            lambda: build([], "launched"),
            lambda: build(RUN, "plain"),
        ),
    ]
    if full_rounds:
        label = "Full build with the cache off, against bare"
        rows.append(
            compare(
                label, full_rounds, lambda: build([], "plain"), lambda: build(RUN, "plain", SDFG_LAUNCH_DISABLE="1")
            )
        )
    return rows


def autoconf(space: Workspace, rounds: int) -> list[list[str]]:
    """libiberty, from Debian's binutils-source."""
    (archive,) = Path("/usr/src/binutils").glob("binutils-*.tar.xz")
    parts = ["libiberty", "include", "install-sh", "config.*", "move-if-change"]
    space.run(["tar", "xf", archive, "--wildcards", "--no-wildcards-match-slash", *(f"*/{part}" for part in parts)])
    (script,) = space.path.glob("binutils-*/libiberty/configure")

    def configure(prefix: list[str], *remove: str) -> Cost:
        for name in ("tree", *remove):
            shutil.rmtree(space.path / name, ignore_errors=True)
        (space.path / "tree").mkdir()
        return space.run([*prefix, script], cwd=space.path / "tree")

    return [
        compare("./configure, empty cache", rounds, lambda: configure([]), lambda: configure(RUN, "sdfg-launch")),
        compare("./configure again", rounds, lambda: configure([]), lambda: configure(RUN)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--full-rounds", type=int, default=3, help="of the full build; 0 leaves it out")
    parser.add_argument("--only", choices=["leveldb", "autoconf"])
    args = parser.parse_args()
    rows = []
    if args.only != "autoconf":
        with workspace() as space:
            rows += leveldb(space, args.rounds, args.full_rounds)
    if args.only != "leveldb":
        with workspace() as space:
            rows += autoconf(space, args.rounds)
    header = ["Case", "Without, ms", "Under run, ms", "Added ms", "CPU without, ms", "Added CPU ms"]
    print_table("What run adds", header, rows)


if __name__ == "__main__":
    main()
