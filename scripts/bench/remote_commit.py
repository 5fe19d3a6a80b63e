#!/usr/bin/env python3
"""A CI job on a new commit, beside ccache: an empty local cache, and a Redis that has only earlier commits.

The commit reaches every source by a `-D` and by a generated header, and no source uses either.
"""

from __future__ import annotations

import argparse
import itertools
import shutil
import statistics

import debian
from common import LAUNCHER, Workspace, print_table, workspace
from ninja_tree import CACHES, Tree, add_options
from relay import Relay
from remote import redis

COMMITS = itertools.count(0xC0FFEE0)


def run_job(space: Workspace, cache: str, port: int, options: argparse.Namespace) -> tuple[float, str]:
    """Returns the seconds for the compiles and their uploads, and the hits."""
    source, commit = space.path / "checkout", f"{next(COMMITS):x}"
    for folder in (source, space.env["SDFG_LAUNCH_DIR"], space.env["CCACHE_DIR"]):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(debian.source(options.project), source, copy_function=shutil.copy)
    header = source / "revision.h"
    header.write_text(f'#pragma once\n#define PROJECT_REVISION "{commit}"\n')
    url = f"redis://127.0.0.1:{port}"
    env = {"SDFG_LAUNCH_REMOTE": url, "CCACHE_REMOTE_STORAGE": url}
    tree = Tree(space, cache, options.project, source, options, env)
    tree.configure(f'-DGIT_COMMIT=\\"{commit}\\" -include {header} {debian.needed_flags(options.project)}')
    seconds = tree.build()
    if CACHES[cache] == LAUNCHER:
        seconds += space.run([LAUNCHER, "stats", "--wait"], env=env).wall
    space.wait_for_background()
    return seconds, tree.take_counts()


def compare(space: Workspace, port: int, options: argparse.Namespace) -> list[str]:
    rounds = [{cache: run_job(space, cache, port, options) for cache in CACHES} for _ in range(options.rounds)]
    seconds = {cache: statistics.median(jobs[cache][0] for jobs in rounds) for cache in CACHES}
    cells = [f"{seconds[cache]:.2f} s, {rounds[0][cache][1]} hits" for cache in CACHES]
    return [*cells, f"{seconds['ccache'] / seconds['sdfg-launch']:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.set_defaults(sources=1000)
    parser.add_argument("--project", choices=debian.CMAKE_LIBRARIES, default="leveldb")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--latency", type=int, default=20, help="milliseconds per round trip to the far server")
    options = parser.parse_args()
    with workspace() as space, redis(space.path) as port:
        for cache in CACHES:
            run_job(space, cache, port, options)
        places = {"loopback": port, f"{options.latency} ms away": Relay(port, options.latency / 1000).port}
        rows = [[place, *compare(space, at, options)] for place, at in places.items()]
    title = f"The compiles of a new commit of {options.project}, {options.build_type}, -j{options.jobs}"
    print_table(title, ["Redis", *CACHES, "Speed against ccache"], rows)


if __name__ == "__main__":
    main()
