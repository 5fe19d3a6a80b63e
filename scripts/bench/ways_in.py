#!/usr/bin/env python3
"""Configures and builds a small and a larger project through each way in, beside the bare compiler and ccache."""

from __future__ import annotations

import argparse
import shutil
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path

import debian
from common import CCACHE, LAUNCHER, Workspace, print_table, workspace

PROJECTS = {"cjson": ["-DENABLE_CUSTOM_COMPILER_FLAGS=OFF"], "muparser": ["-DENABLE_OPENMP=OFF"]}


@dataclass(frozen=True)
class Way:
    runner: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)


def as_launcher(program: str | Path) -> Way:
    return Way(env={f"CMAKE_{language}_COMPILER_LAUNCHER": str(program) for language in ("C", "CXX")})


def way_in(name: str, space: Workspace) -> Way:
    links = space.path / "links"
    if name == "Links":
        space.run([LAUNCHER, "shims", links])
        return Way(env={"PATH": f"{links}:{space.env['PATH']}"})
    if name == "The name `ccache`":
        links.mkdir()
        (links / "ccache").symlink_to(LAUNCHER)
        return as_launcher(links / "ccache")
    return {
        "Bare": Way(),
        "ccache": as_launcher(CCACHE),
        "CMake's launcher": as_launcher(LAUNCHER),
        "`run`": Way([LAUNCHER, "run", "--"]),
    }[name]


WAYS = ["Bare", "ccache", "CMake's launcher", "Links", "The name `ccache`", "`run`"]


def builds(name: str, project: str, options: argparse.Namespace) -> list[float]:
    """The seconds of a first build, of one with nothing to do, and of one in a new folder from the warm cache."""
    with workspace() as space:
        way, tree = way_in(name, space), space.path / "build"
        settings = [*PROJECTS[project], f"-DCMAKE_BUILD_TYPE={options.build_type}"]
        configure = ["cmake", "-G", options.generator, "-S", str(debian.source(project)), "-B", str(tree), *settings]
        build = ["cmake", "--build", str(tree), f"-j{options.jobs}"]

        def timed(*commands: list[str]) -> float:
            seconds = sum(space.run(["env", *way.runner, *command], env=way.env).wall for command in commands)
            space.wait_for_background()
            return seconds

        first, idle = timed(configure, build), timed(build)
        if name == "Bare":
            return [first, idle, first]
        shutil.rmtree(tree)
        return [first, idle, timed(configure, build)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--projects", nargs="+", choices=PROJECTS, default=list(PROJECTS))
    parser.add_argument("--generator", default="Ninja")
    parser.add_argument("--build-type", default="Debug")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for project in options.projects:
        # Both caches distrust the times of files that were just unpacked.
        time.sleep(max(0, debian.source(project).stat().st_ctime + 2.1 - time.time()))
        rounds = [[builds(name, project, options) for name in WAYS] for _ in range(options.rounds)]
        rows = []
        for name, runs in zip(WAYS, zip(*rounds, strict=True), strict=True):
            first, idle, warm = (statistics.median(times) for times in zip(*runs, strict=True))
            rows.append([name, f"{first:.2f} s", f"{1000 * idle:.0f} ms", f"{warm:.2f} s"])
        print_table(f"{project}, {options.build_type}", ["Way in", "First build", "Nothing to do", "Warm cache"], rows)


if __name__ == "__main__":
    main()
