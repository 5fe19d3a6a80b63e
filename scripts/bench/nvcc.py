#!/usr/bin/env python3
"""nvcc: hits beside ccache's, misses beside bare nvcc on idle and on full cores, and hits behind wrappers."""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable

from common import CCACHE, LAUNCHER, NVCC, Command, Workspace, print_table, workspace

PLAIN = "__global__ void scale(float *x) { x[threadIdx.x] *= 2; }\n"
THRUST = """#include <thrust/device_ptr.h>
#include <thrust/reduce.h>
float sum(thrust::device_ptr<float> x, int n) { return thrust::reduce(x, x + n); }
"""
THREE_GPUS = [f"-gencode=arch=compute_{gpu},code=sm_{gpu}" for gpu in (75, 80, 90)]
RECACHE = {"SDFG_LAUNCH_RECACHE": "1"}
# Both caches distrust younger files.
SETTLE_SECONDS = 2.2


def hit_row(space: Workspace, name: str, command: Command, runs: int) -> list[str]:
    """The two caches take turns, so that other load falls on both."""
    walls: dict[str, list[float]] = {LAUNCHER: [], CCACHE: []}
    for cache in walls:
        space.run([cache, *command])
    time.sleep(SETTLE_SECONDS)
    for _ in range(runs):
        for cache, times in walls.items():
            times.append(space.run([cache, *command]).wall)
    ours, theirs = (statistics.median(times) * 1000 for times in walls.values())
    return [name, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}×"]


def print_hits(title: str, rows: list[list[str]]) -> None:
    print_table(f"{title}, median ms", ["Compile", "sdfg-launch", "ccache", "Faster by"], rows)


def hits(space: Workspace, runs: int) -> None:
    flags = ["-O3", "-arch=sm_80", "-MD", "-MF", "a.d", "-o", "a.o", "-c"]
    sources = {"A plain kernel": "plain.cu", "Thrust": "thrust.cu"}
    print_hits("An nvcc hit", [hit_row(space, name, [NVCC, *flags, file], 30 * runs) for name, file in sources.items()])


def wrappers(space: Workspace, runs: int) -> None:
    commands = {
        "g++": ["g++", "-c", "host.cpp"],
        "mpicxx": ["mpicxx", "-c", "host.cpp"],
        "hipcc": ["hipcc", "--offload-arch=gfx906", "-c", "host.cpp"],
    }
    print_hits("A hit behind a wrapper", [hit_row(space, name, line, 30 * runs) for name, line in commands.items()])


def compare_misses(title: str, runs: int, build: Callable[[list[str]], float]) -> None:
    pairs = [(build([]), build([LAUNCHER])) for _ in range(runs)]
    bare, ours = (statistics.median(times) for times in zip(*pairs, strict=True))
    print_table(
        f"{title}, seconds",
        ["Bare nvcc", "sdfg-launch", "Faster by"],
        [[f"{bare:.2f}", f"{ours:.2f}", f"{bare / ours:.2f}×"]],
    )


def warm_identity(space: Workspace) -> None:
    """The toolkit is hashed once per machine, which no later miss pays for."""
    space.run([LAUNCHER, NVCC, *THREE_GPUS, "-c", "host.cpp"])


def idle(space: Workspace, runs: int) -> None:
    warm_identity(space)
    compile_thrust = [NVCC, "-O3", *THREE_GPUS, "-MD", "-c", "thrust.cu"]
    compare_misses(
        "A Thrust source for three architectures, on two idle cores",
        runs,
        lambda launcher: space.run([*launcher, *compile_thrust], env=RECACHE).wall,
    )


def full(space: Workspace, runs: int) -> None:
    warm_identity(space)
    objects = " ".join(f"{number}.o" for number in range(6))
    recipe = f"$(CACHE) {NVCC} -O3 {' '.join(THREE_GPUS)} -MD -c plain.cu -o $@"
    (space.path / "Makefile").write_text(f"all: {objects}\n{objects}:\n\t{recipe}\n")
    compare_misses(
        "Six kernels for three architectures, make -j2 on two cores",
        runs,
        lambda launcher: space.run(["make", "-B", "-j2", f"CACHE={' '.join(launcher)}"], env=RECACHE).wall,
    )


def main() -> None:
    parts = {part.__name__: part for part in (hits, idle, full, wrappers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with workspace() as space:
        for name, text in {"plain.cu": PLAIN, "thrust.cu": THRUST, "host.cpp": "#include <vector>\n"}.items():
            (space.path / name).write_text(text)
        time.sleep(SETTLE_SECONDS)
        for name in arguments.only or parts:
            parts[name](space, arguments.runs)


if __name__ == "__main__":
    main()
