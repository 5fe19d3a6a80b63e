#!/usr/bin/env python3
"""Builds unchanged projects bare, then twice through `sdfg-launch run`, and compares every object."""

from __future__ import annotations

import argparse
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import debian
from common import GOOGLETEST, LAUNCHER, REPOSITORY, Workspace, print_table, workspace


def googletest(_: Workspace) -> str:
    return f"cmake -GNinja {GOOGLETEST} -Dgtest_build_tests=ON -Dgtest_build_samples=ON -DBUILD_GMOCK=OFF && ninja -j2"


def autotools(space: Workspace) -> str:
    """libiberty, from Debian's binutils-source."""
    (archive,) = Path("/usr/src/binutils").glob("binutils-*.tar.xz")
    space.run(["tar", "xf", archive])
    return "../binutils-*/libiberty/configure && make -j2"


def meson(_: Workspace) -> str:
    """FriBidi, from Debian's source package."""
    return f"meson setup -Ddocs=false . {debian.source('fribidi')} && ninja -j2"


def many_flags(_: Workspace) -> str:
    return f"cmake -GNinja {REPOSITORY / 'testdata/many-flags'} && ninja -j2"


PROJECTS = {project.__name__: project for project in (many_flags, autotools, meson, googletest)}


def build(space: Workspace, prefix: list[str], script: str) -> dict[Path, bytes]:
    """Always in the same folder, since debug information shows it."""
    folder = space.path / "build"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    space.run([*prefix, "sh", "-c", script], cwd=folder)
    return {path: path.read_bytes() for pattern in ("*.o", "*.dwo", "*.su") for path in folder.rglob(pattern)}


def check(name: str, prepare: Callable[[Workspace], str]) -> tuple[list[object], bool]:
    with workspace() as space:
        script = prepare(space)
        bare = build(space, [], script)
        different: set[Path] = set()
        for _ in range(2):
            space.run([LAUNCHER, "stats", "--zero"])
            got = build(space, [LAUNCHER, "run", "--"], script)
            different |= {path for path in bare.keys() | got.keys() if bare.get(path) != got.get(path)}
        print(*sorted(different), sep="\n", file=sys.stderr)
        stats = space.stats()
    reasons = ", ".join(f"{count} {reason}" for reason, count in stats["reasons"].items())
    return [name, len(bare), len(different), stats["hits"], stats["misses"], reasons], bool(different)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROJECTS, default=list(PROJECTS))
    results = [check(name, PROJECTS[name]) for name in parser.parse_args().only]
    header = ["Project", "Files compared", "Different", "Hits, second build", "Misses", "Uncached"]
    print_table("Real builds", header, [row for row, _ in results])
    return int(any(differs for _, differs in results))


if __name__ == "__main__":
    sys.exit(main())
