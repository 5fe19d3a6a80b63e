"""One of Debian's CMake libraries, built with Ninja through sdfg-launch or ccache."""

from __future__ import annotations

import argparse
import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import debian
from common import CCACHE, LAUNCHER, Workspace

CACHES = {"sdfg-launch": LAUNCHER, "ccache": CCACHE}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sources", type=int, help="compile only this many sources, for a quick look")
    parser.add_argument("--compiler", default="g++")
    parser.add_argument("--build-type", default="RelWithDebInfo")
    parser.add_argument("--jobs", type=int, default=2)


@dataclass
class Tree:
    space: Workspace
    cache: str
    project: str
    source: Path
    options: argparse.Namespace
    env: Mapping[str, str] = field(default_factory=dict)
    under_run: bool = False
    targets: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.source / f"build-{self.cache}"

    @property
    def runner(self) -> list[str]:
        return [LAUNCHER, "run", "--"] if self.under_run else []

    def configure(self, flags: str = "") -> float:
        settings = {
            "BUILD_TYPE": self.options.build_type,
            "CXX_COMPILER": self.options.compiler,
            "CXX_COMPILER_LAUNCHER": "" if self.under_run else CACHES[self.cache],
            "CXX_FLAGS": flags,
        }
        command = [*self.runner, "cmake", "-GNinja", "-S", str(self.source), "-B", str(self.folder)]
        command += [*debian.CMAKE_LIBRARIES[self.project], *(f"-DCMAKE_{k}={v}" for k, v in settings.items())]
        seconds = self.space.run(command, env=self.env).wall
        if self.options.sources:
            rules = subprocess.check_output(["ninja", "-C", self.folder, "-t", "targets", "all"], text=True)
            objects = sorted(line.split(": ")[0] for line in rules.splitlines() if ": CXX_COMPILER" in line)
            self.targets = objects[:: max(1, len(objects) // self.options.sources)][: self.options.sources]
        return seconds

    def build(self) -> float:
        command = [*self.runner, "ninja", f"-j{self.options.jobs}", *self.targets]
        return self.space.run(command, self.folder, self.env).wall

    def clean(self) -> None:
        self.space.run(["ninja", "-t", "clean"], self.folder)

    def take_counts(self) -> str:
        """Hits among the compiles since the last call."""
        command = [CACHES[self.cache], "--print-stats", "--format=json"]
        counters = json.loads(subprocess.check_output(command, env=self.space.env))
        self.space.run([CACHES[self.cache], "--zero-stats"])
        hits = counters["direct_cache_hit"] + counters["preprocessed_cache_hit"]
        return f"{hits} of {hits + counters['cache_miss']}"
