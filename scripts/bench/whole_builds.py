#!/usr/bin/env python3
"""Configures and builds unchanged projects from an empty folder: bare, twice under `run`, and twice with ccache."""

from __future__ import annotations

import argparse
import shutil
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import debian
from common import (
    CCACHE,
    GOOGLETEST,
    LAUNCHER,
    NEWEST_CLANG,
    NEWEST_GCC,
    REPOSITORY,
    TOOLS,
    Cost,
    Workspace,
    print_table,
    workspace,
)


def googletest(_: Workspace) -> str:
    return f"cmake -GNinja {GOOGLETEST} -Dgtest_build_tests=ON -DBUILD_GMOCK=OFF && ninja -j2"


def leveldb_lto(_: Workspace) -> str:
    options = "-DCMAKE_BUILD_TYPE=Release -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON -DBUILD_SHARED_LIBS=ON"
    # The seed makes gcc's objects for LTO the same from run to run, so that they can be compared.
    flags = "-DCMAKE_CXX_FLAGS=-frandom-seed=1 " + " ".join(debian.CMAKE_LIBRARIES["leveldb"])
    return f"cmake -GNinja {debian.source('leveldb')} {options} {flags} && ninja -j2"


def libiberty(space: Workspace) -> str:
    (archive,) = Path("/usr/src/binutils").glob("binutils-*.tar.xz")
    parts = ["libiberty", "include", "config", "config.*", "install-sh", "mkinstalldirs", "move-if-change"]
    space.run(["tar", "xf", archive, "--wildcards", "--no-wildcards-match-slash", *(f"*/{part}" for part in parts)])
    return "../binutils-*/libiberty/configure && make -j2"


def fribidi(_: Workspace) -> str:
    return f"meson setup -Ddocs=false . {debian.source('fribidi')} && ninja -j2"


def kernel(space: Workspace) -> str:
    source = debian.SOURCES / "linux"
    if not source.exists():
        (archive,) = Path("/usr/src").glob("linux-source-*.tar.xz")
        source.mkdir(parents=True)
        space.run(["tar", "xf", archive, "--strip-components=1", "-C", source])
    make = f"make -j2 -C {source} O=$PWD KBUILD_BUILD_TIMESTAMP=@0 KBUILD_BUILD_VERSION=1"
    return f"{make} tinyconfig && {make} vmlinux"


def lapack(_: Workspace) -> str:
    """The routines in double precision, with their BLAS."""
    others = "-DBUILD_SINGLE=OFF -DBUILD_COMPLEX=OFF -DBUILD_COMPLEX16=OFF"
    return f"cmake -GNinja {debian.source('lapack')} -DCMAKE_BUILD_TYPE=Release {others} && ninja -j2 lapack blas"


def import_std(compiler: str) -> str:
    cmake = f"PATH={TOOLS}/cmake4/bin:$PATH; cmake -GNinja {REPOSITORY / 'testdata/modules'}"
    return f"{cmake} -DCMAKE_CXX_COMPILER={compiler} && ninja -j2"


def modules_gcc(_: Workspace) -> str:
    return import_std(NEWEST_GCC)


def modules_clang(_: Workspace) -> str:
    return import_std(NEWEST_CLANG)


def many_flags(_: Workspace) -> str:
    return f"cmake -GNinja {REPOSITORY / 'testdata/many-flags'} && ninja -j2"


PROJECTS = {
    project.__name__: project
    for project in (many_flags, libiberty, fribidi, leveldb_lto, lapack, modules_gcc, modules_clang, googletest, kernel)
}


def build(space: Workspace, prefix: list[str], script: str) -> tuple[Cost, dict[Path, bytes]]:
    """Always in the same folder, since debug information shows it."""
    folder = space.path / "build"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    cost = space.run([*prefix, "sh", "-c", script], cwd=folder)
    outputs = [path for kind in ("*.o", "*.dwo", "*.su", "*.a") for path in folder.rglob(kind)]
    # CMake builds that check with LTO and no seed, so it differs between two bare builds.
    return cost, {path: path.read_bytes() for path in outputs if "FortranCInterface" not in path.parts}


def with_ccache(space: Workspace) -> list[str]:
    links = space.path / "ccache-links"
    links.mkdir()
    for name in ("cc", "c++", "gcc", "g++"):
        (links / name).symlink_to(CCACHE)
    return ["env", f"PATH={links}:{space.env['PATH']}"]


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.wall for cost in costs), statistics.median(cost.cpu for cost in costs))


def check(name: str, has_peer: bool, options: argparse.Namespace) -> tuple[list[object], bool]:
    costs: dict[str, list[Cost]] = defaultdict(list)
    with workspace() as space:
        if options.without:
            space.env["SDFG_LAUNCH_WITHOUT"] = options.without
        script, ours, theirs = PROJECTS[name](space), [LAUNCHER, "run", "--"], with_ccache(space)

        def timed(way: str, prefix: list[str]) -> dict[Path, bytes]:
            cost, outputs = build(space, prefix, script)
            costs[way].append(cost)
            return outputs

        if has_peer:
            build(space, theirs, script)
        for _ in range(options.rounds):
            shutil.rmtree(space.env["SDFG_LAUNCH_DIR"], ignore_errors=True)
            space.use_small_pages()
            expected, made = timed("bare", []), timed("first", ours)
            space.wait_for_background()
            space.run([LAUNCHER, "stats", "--zero"])
            restored = timed("second", ours)
            stats = space.stats()
            if has_peer:
                space.use_small_pages()
                timed("ccache", theirs)
    bare, first, second = (median(costs[way]) for way in ("bare", "first", "second"))
    cached = median(costs["ccache"]).wall if has_peer else None
    peer = (f"{cached:.1f} s", f"{cached / second.wall:.1f}×") if cached else ("", "")
    different = sorted(path for path in expected if not expected[path] == made.get(path) == restored.get(path))
    print(*different, stats["reasons"], sep="\n", file=sys.stderr)
    counts = [f"{stats[kind + 'hits']}, {stats[kind + 'misses']}" for kind in ("", "link_", "probe_")]
    extra = [f"{100 * (ratio - 1):+.0f}%" for ratio in (first.wall / bare.wall, first.cpu / bare.cpu)]
    times = [f"{bare.wall:.1f} s", *extra, f"{second.wall:.1f} s"]
    row: list[object] = [name, *times, f"{bare.wall / second.wall:.1f}×", *peer, *counts]
    return [*row, f"{len(different)} of {len(expected)}"], bool(different)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROJECTS, default=list(PROJECTS))
    parser.add_argument("--no-ccache", action="store_true")
    parser.add_argument("--rounds", type=int, default=1, help="each figure is the median of this many")
    parser.add_argument(
        "--without", default="", help="techniques to switch off; `allocator` leaves what observing costs"
    )
    args = parser.parse_args()
    has_peer = {name: not args.no_ccache and not name.startswith(("lapack", "modules")) for name in args.only}
    results = [check(name, has_peer[name], args) for name in args.only]
    header = ["Project", "Bare", "First, wall", "First, CPU", "Second", "Faster than bare", "ccache's second"]
    header += ["Faster than ccache", "Compile hits, misses", "Links", "Probes", "Files that differ"]
    print_table("Whole builds", header, [row for row, _ in results])
    return int(any(differs for _, differs in results))


if __name__ == "__main__":
    sys.exit(main())
