#!/usr/bin/env python3
"""Builds Debian's leveldb, yaml-cpp and abseil bare and through the launcher, and compares every object.

The two first builds run side by side with one job each, so that both meet the same load on the machine.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

import debian
from common import LAUNCHER, NEWEST_CLANG, NEWEST_GCC, Workspace, print_table, workspace

COMPILERS = {"gcc": "g++", "newest-gcc": NEWEST_GCC, "newest-clang": NEWEST_CLANG}


def objects(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.o")}


def cpu_seconds(space: Workspace, folders: list[Path]) -> list[float]:
    builds = [subprocess.Popen(["ninja", "-j1"], cwd=at, env=space.env, stdout=subprocess.DEVNULL) for at in folders]
    ends = [os.wait4(build.pid, 0) for build in builds]
    if any(status != 0 for _, status, _ in ends):
        raise RuntimeError(f"a build in {folders} failed")
    return [usage.ru_utime + usage.ru_stime for _, _, usage in ends]


def check(project: str, compiler: str, build_type: str, pch: str) -> tuple[list[object], bool]:
    with workspace() as space:
        space.env["SDFG_LAUNCH_PCH"] = pch
        bare, ours = space.path / "bare", space.path / "ours"
        options = [f"-DCMAKE_CXX_COMPILER={COMPILERS[compiler]}", f"-DCMAKE_BUILD_TYPE={build_type}"]
        options += [f"-DCMAKE_CXX_FLAGS={debian.needed_flags(project)}"]
        configure = ["cmake", "-GNinja", "-S", str(debian.source(project)), *debian.CMAKE_LIBRARIES[project], *options]
        space.run([*configure, "-B", bare])
        space.run([*configure, "-B", ours, f"-DCMAKE_CXX_COMPILER_LAUNCHER={LAUNCHER}"])
        bare_cpu, our_cpu = cpu_seconds(space, [bare, ours])
        expected, first = objects(bare), objects(ours)
        space.run([LAUNCHER, "stats", "--zero"])
        space.run(["ninja", "-t", "clean"], cwd=ours)
        space.run(["ninja"], cwd=ours)
        second, stats = objects(ours), space.stats()
    different = sorted(path for path in expected if not expected[path] == first.get(path) == second.get(path))
    print(*different, sep="\n", end="", file=sys.stderr)
    cost = f"{100 * (our_cpu / bare_cpu - 1):+.1f}%"
    hits = f"{stats['hits']} of {stats['hits'] + stats['misses'] + stats['uncached']}"
    return [project, compiler, len(expected), len(different), f"{bare_cpu:.1f} s", cost, hits], bool(different)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=debian.CMAKE_LIBRARIES, default=list(debian.CMAKE_LIBRARIES))
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    parser.add_argument("--build-type", default="Release", help="one without debug information, which shows the folder")
    parser.add_argument("--pch", default="off", help="the CPU time of background jobs is not counted")
    args = parser.parse_args()
    results = [check(name, compiler, args.build_type, args.pch) for name in args.only for compiler in args.compilers]
    header = ["Project", "Compiler", "Objects", "Different", "Bare CPU", "First build", "Hits, second build"]
    print_table("Real libraries", header, [row for row, _ in results])
    return int(any(differs for _, differs in results))


if __name__ == "__main__":
    sys.exit(main())
