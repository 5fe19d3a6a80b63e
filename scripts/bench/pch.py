#!/usr/bin/env python3
"""Misses with precompiled headers, beside the bare compiler, ccache and sccache."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from common import CCACHE, GOOGLETEST, LAUNCHER, SCCACHE, Cost, Workspace, children_cpu, print_table, workspace

TOOLS = {"bare": "", "sdfg-launch": LAUNCHER, "ccache": CCACHE, "sccache": SCCACHE}
INCLUDE = f"-I{GOOGLETEST}/googletest/include"
PR_SET_CHILD_SUBREAPER = 36
EDITS = 10
SECONDS_BETWEEN_EDITS = 10


def edit_loop(tools: list[str]) -> None:
    """Each round edits every sample once under every set of flags, and lasts at least ten seconds."""
    samples = ["sample1_unittest.cc", "sample2_unittest.cc", "sample4_unittest.cc"]
    setups = [(compiler, flags) for compiler in ("g++", "clang++") for flags in ("-O0 -g", "-O2")]
    times: dict[tuple[str, str, str], list[float]] = {}
    first_use: dict[tuple[str, str, str], int] = {}
    own: dict[tuple[str, str], list[float]] = {setup: [] for setup in setups}
    with workspace() as space:
        folder = Path(shutil.copytree(GOOGLETEST / "googletest/samples", space.path / "samples"))
        for edit in range(EDITS):
            due = time.monotonic() + SECONDS_BETWEEN_EDITS
            for sample in samples:
                with (folder / sample).open("a") as source:
                    source.write(f"int edit_{edit}() {{ return {edit}; }}\n")
                for compiler, flags in setups:
                    line = [compiler, INCLUDE, *flags.split(), "-MD", "-c", str(folder / sample), "-o", "a.o"]
                    uses = space.stats()["pch_uses"]
                    own_ms, wall = launch(space, line)
                    if space.stats()["pch_uses"] > uses:
                        first_use.setdefault((compiler, flags, sample), edit + 1)
                        own[compiler, flags].append(own_ms)
                    if edit < 3:
                        continue
                    times.setdefault((compiler, flags, "sdfg-launch"), []).append(wall)
                    # The peers only ever miss here, so two rounds of them tell enough.
                    for tool in [tool for tool in tools if tool == "bare" or tool != "sdfg-launch" and edit < 5]:
                        command = [TOOLS[tool], *line] if TOOLS[tool] else line
                        times.setdefault((compiler, flags, tool), []).append(space.run(command).wall)
            reap()
            time.sleep(max(0.0, due - time.monotonic()))
    rows = []
    for compiler, flags in setups:
        means = {tool: statistics.mean(times[compiler, flags, tool]) for tool in tools}
        latest = max(first_use.get((compiler, flags, sample), EDITS + 1) for sample in samples)
        gain = f"{means['bare'] / means['sdfg-launch']:.2f}×"
        seconds = [f"{mean:.2f} s" for mean in means.values()]
        rows.append(
            [f"{compiler} {flags}", *seconds, gain, latest, f"{statistics.median(own[compiler, flags]):.0f} ms"]
        )
    header = ["Flags", *tools, "Faster than bare", "PCH from compile", "Our own CPU"]
    print_table("Edit loop, mean of edits 4 to 10", header, rows)


def launch(space: Workspace, line: list[str]) -> tuple[float, float]:
    """The launcher's own CPU milliseconds, and the wall seconds."""
    started = time.perf_counter()
    process = subprocess.Popen([LAUNCHER, *line], cwd=space.path, env=space.env)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    wall = time.perf_counter() - started
    own = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e6
    assert process.wait() == 0
    return own, wall


def reap() -> None:
    """Collects the background jobs that have ended, so that their CPU time counts."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def cold_build(space: Workspace, tool: str, source: Path, options: list[str], targets: list[str]) -> Cost:
    """Configures without timing, then builds with two jobs."""
    space.run(
        ["cmake", "-GNinja", "-S", source, "-B", "build", f"-DCMAKE_CXX_COMPILER_LAUNCHER={TOOLS[tool]}", *options]
    )
    if tool == "sccache" and not (space.path / "sccache.socket").exists():
        # Two first compiles would start a server each, and one would outlive the build.
        space.run([SCCACHE, "--start-server"])
    # What an earlier benchmark left must not count here.
    reap()
    before = children_cpu()
    wall = space.run(["ninja", "-C", "build", "-j2", *targets]).wall
    if tool == "sccache":
        space.run([SCCACHE, "--stop-server"])
        (space.path / "sccache.socket").unlink(missing_ok=True)
    with suppress(ChildProcessError):
        while os.wait():
            pass
    return Cost(wall, children_cpu() - before)


def compare(title: str, tools: list[str], build: Callable[[Workspace, str], Cost], rounds: int = 1) -> None:
    """The tools take turns, and each gets the median of its rounds."""
    runs: dict[str, list[Cost]] = {tool: [] for tool in tools}
    uses = 0
    for tool in tools * rounds:
        with workspace() as space:
            runs[tool].append(build(space, tool))
            uses = max(uses, space.stats()["pch_uses"])
    costs = {
        tool: Cost(statistics.median(run.wall for run in own), statistics.median(run.cpu for run in own))
        for tool, own in runs.items()
    }
    bare = costs["bare"]
    rows = [
        [tool, f"{cost.wall:.1f} s", f"{cost.cpu:.1f} s", f"{bare.wall / cost.wall:.2f}×", f"{cost.cpu / bare.cpu:.3f}"]
        for tool, cost in costs.items()
    ]
    print_table(
        f"{title} ({uses} compiles used a PCH)", ["Tool", "Wall", "CPU", "Faster than bare", "CPU of bare's"], rows
    )


def generated(files: dict[str, str]) -> Callable[[Workspace, str], Cost]:
    def build(space: Workspace, tool: str) -> Cost:
        source = space.path / "source"
        source.mkdir()
        for name, text in files.items():
            (source / name).write_text(text)
        lists = f"cmake_minimum_required(VERSION 3.16)\nproject(p CXX)\nadd_library(p OBJECT {' '.join(files)})\n"
        (source / "CMakeLists.txt").write_text(lists)
        return cold_build(space, tool, source, [f"-DCMAKE_CXX_FLAGS=-g {INCLUDE}"], [])

    return build


def alike(tools: list[str]) -> None:
    test = '#include <string>\n#include "gtest/gtest.h"\n\nTEST(Suite{0}, Adds) {{\n  EXPECT_EQ({0} + 1, 1 + {0});\n  EXPECT_EQ(std::to_string({0}), "{0}");\n}}\n'
    compare(
        "Cold build of 50 tests that start alike", tools, generated({f"t{n}.cpp": test.format(n) for n in range(50)})
    )


def unshared(tools: list[str]) -> None:
    files = {f"own{n}.h": f'#pragma once\n#include "gtest/gtest.h"\nint own{n}();\n' for n in range(24)}
    files |= {
        f"s{n}.cpp": f'#include "own{n}.h"\nTEST(Suite, Own{n}) {{ EXPECT_EQ(own{n}(), {n}); }}\n' for n in range(24)
    }
    # The differences here are smaller than those between two runs.
    compare("Cold build of 24 sources that share no prefix", tools, generated(files), rounds=5)


def suggested(title: str, option: str, wanted: str) -> Callable[[list[str]], None]:
    """Builds the objects of googletest whose paths contain `wanted`."""

    def build(space: Workspace, tool: str) -> Cost:
        options = [option, "-DBUILD_GMOCK=OFF", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        space.run(["cmake", "-GNinja", "-S", GOOGLETEST, "-B", "survey", *options])
        database = space.path / "survey/compile_commands.json"
        entries = [entry for entry in json.loads(database.read_text()) if wanted in entry["file"]]
        if tool == "sdfg-launch":
            database.write_text(json.dumps(entries))
            subprocess.run([LAUNCHER, "pch", "suggest", database.parent], env=space.env, check=True)
            space.env["SDFG_LAUNCH_PCH_HEADER"] = str(database.with_name("sdfg-launch-pch.h"))
            space.env["SDFG_LAUNCH_PCH_SOURCES"] = "*_unittest.cc *test.cc *test_.cc"
        objects = [entry["command"].partition(" -o ")[2].split()[0] for entry in entries]
        return cold_build(space, tool, GOOGLETEST, options, objects)

    return lambda tools: compare(f"Cold build of googletest's {title} with the suggested header", tools, build)


BENCHMARKS = {
    "edit": edit_loop,
    "alike": alike,
    "unshared": unshared,
    "samples": suggested("samples", "-Dgtest_build_samples=ON", "/samples/"),
    "tests": suggested("tests", "-Dgtest_build_tests=ON", "/test/"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--peers", nargs="*", choices=["ccache", "sccache"], default=["ccache", "sccache"])
    args = parser.parse_args()
    # Detached processes then become our children.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for name in args.only:
        BENCHMARKS[name](["bare", "sdfg-launch", *args.peers])


if __name__ == "__main__":
    main()
