#!/usr/bin/env python3
"""nvcc beside bare nvcc, ccache and sccache: hits, first misses, edits, a full build, and hits behind wrappers."""

from __future__ import annotations

import argparse
import itertools
import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from common import CCACHE, LAUNCHER, NVCC, SCCACHE, Command, Cost, Workspace, print_table, workspace

# Each has a number in a kernel's body and one in the host's code, for edits to change.
SOURCES = {
    "plain": """__global__ void scale(float *x) { x[threadIdx.x] *= DEVICE; }
int run(float *x) { scale<<<1, 32>>>(x); return HOST; }
""",
    "cub": """#include <cub/block/block_reduce.cuh>
#include <iostream>
__global__ void total(float *x) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  float sum = Reduce(storage).Sum(x[threadIdx.x] * DEVICE);
  if (threadIdx.x == 0) *x = sum;
}
void run(float *x) { total<<<1, 128>>>(x); std::cout << HOST; }
""",
    "thrust": """#include <thrust/device_ptr.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
__global__ void scale(float *x) { x[threadIdx.x] *= DEVICE; }
int run(thrust::device_ptr<float> x, int n) {
  scale<<<1, 32>>>(x.get());
  thrust::sort(x, x + n);
  thrust::inclusive_scan(x, x + n, x);
  return HOST;
}
""",
}
FLAGS = ["-O2", "-arch=sm_80", "-MD", "-MF", "a.d", "-o", "a.o", "-c"]
CHANGES = {
    "start": "A first miss",
    "host": "An edit of host code",
    "kernel": "An edit of a kernel",
    "header": "An edit of its header",
}
PEERS = {"ccache": CCACHE, "sccache": SCCACHE}
# Both caches distrust younger files.
SETTLE_SECONDS = 2.2
# Every version of a source is new to every cache.
VERSIONS = itertools.count(3)


@dataclass(frozen=True)
class Options:
    runs: int
    sources: list[str]
    peers: list[str]
    changes: list[str]


class Copy:
    """A source with a header of its own, which has the source's includes and a function for its kernel."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.numbers = dict.fromkeys(CHANGES, 2)
        # How often it was edited since its start changed, in the source and in the header.
        self.edits = [0, 0]
        folder.mkdir()

    def edit(self, change: str) -> None:
        self.numbers[change] = next(VERSIONS)
        self.edits[change == "header"] += 1
        if change == "start":
            # A new declaration before the includes leaves nothing of an earlier compile to reuse.
            self.edits = [0, 0]
        start, host, kernel, header = self.numbers.values()
        includes, _, code = SOURCES[self.name].partition("__global__")
        own = f"__device__ inline int factor() {{ return {header}; }}\n"
        texts = {
            "version.h": f"int version_{start};\n",
            "a.cuh": f'#pragma once\n#include "version.h"\n{includes}{own}',
            "a.cu": f'#include "a.cuh"\n__global__{code}'.replace("DEVICE", f"(factor() + {kernel})").replace(
                "HOST", str(host)
            ),
        }
        for name, text in texts.items():
            path = self.folder / name
            if not path.exists() or path.read_text() != text:
                path.write_text(text)


def write_source(space: Workspace, name: str) -> str:
    (space.path / f"{name}.cu").write_text(SOURCES[name].replace("DEVICE", "2").replace("HOST", "2"))
    return f"{name}.cu"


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


def hits(space: Workspace, options: Options) -> None:
    files = [write_source(space, name) for name in options.sources]
    time.sleep(SETTLE_SECONDS)
    print_hits("An nvcc hit", [hit_row(space, file, [NVCC, *FLAGS, file], 30 * options.runs) for file in files])


def wrappers(space: Workspace, options: Options) -> None:
    (space.path / "host.cpp").write_text("#include <vector>\n")
    time.sleep(SETTLE_SECONDS)
    commands = {
        "g++": ["g++", "-c", "host.cpp"],
        "mpicxx": ["mpicxx", "-c", "host.cpp"],
        "hipcc": ["hipcc", "--offload-arch=gfx906", "-c", "host.cpp"],
    }
    rows = [hit_row(space, name, line, 30 * options.runs) for name, line in commands.items()]
    print_hits("A hit behind a wrapper", rows)


def warm_toolchain(space: Workspace, options: Options) -> None:
    """The toolkit is hashed and audited once per machine and set of flags, which no later miss pays for."""
    (space.path / "warm.cu").write_text("#include <cstddef>\nint warm;\n")
    for cache in [LAUNCHER, *(PEERS[peer] for peer in options.peers)]:
        space.run([cache, NVCC, *FLAGS, "warm.cu"])


def misses(space: Workspace, options: Options, name: str) -> None:
    """Bare nvcc and the peers use one core whatever they are given, so each is timed with two."""
    warm_toolchain(space, options)
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    peers = {peer: [PEERS[peer]] for peer in options.peers}
    launchers = {"bare": [], **peers, "two cores": [LAUNCHER], "one core": [*one_core, LAUNCHER]}
    # Each has a copy of its own, so that none sees another's edits.
    copies = {label: Copy(space.path / f"{name} {label}".replace(" ", "-"), name) for label in launchers}

    def compile_after(change: str, label: str) -> Cost:
        copies[label].edit(change)
        cost = space.run([*launchers[label], NVCC, *FLAGS, "a.cu"], cwd=copies[label].folder)
        # A person thinks between two edits.
        space.wait_for_background()
        return cost

    def row(change: str) -> list[str]:
        for label, launcher in launchers.items():
            # The launcher's figures are those from the fourth edit on.
            untimed = 3 if LAUNCHER in launcher else int(label in peers)
            while change != "start" and copies[label].edits[change == "header"] < untimed:
                compile_after(change, label)
        rounds = [[compile_after(change, label).wall for label in launchers] for _ in range(options.runs)]
        medians = [statistics.median(walls) for walls in zip(*rounds, strict=True)]
        return [CHANGES[change], *(f"{wall:.2f} ({medians[0] / wall:.2f}×)" for wall in medians)]

    rows = [row(change) for change in CHANGES if change in options.changes]
    print_table(f"Misses of {name}.cu, median seconds and speed-up", ["Compile", *launchers], rows)


def edits(space: Workspace, options: Options) -> None:
    for name in options.sources:
        misses(space, options, name)


def full(space: Workspace, options: Options) -> None:
    warm_toolchain(space, options)
    headers = ["vector", "map", "string", "cstdio", "algorithm", "memory", "cuda_fp16.h", "array"]
    objects = " ".join(f"{number}.o" for number in range(len(headers)))
    recipe = f"$(CACHE) {NVCC} -O2 -arch=sm_80 -MD -c $*.cu -o $@"
    (space.path / "Makefile").write_text(f"all: {objects}\n{objects}: %.o:\n\t{recipe}\n")

    def build(launcher: str) -> float:
        for number, header in enumerate(headers):
            version = next(VERSIONS)
            text = SOURCES["plain"].replace("DEVICE", str(version)).replace("HOST", "0")
            (space.path / f"{version}.h").write_text(f"#include <{header}>\nint version_{version};\n")
            (space.path / f"{number}.cu").write_text(f'#include "{version}.h"\n{text}')
        wall = space.run(["make", "-B", "-j2", f"CACHE={launcher}"]).wall
        space.wait_for_background()
        return wall

    launchers = {"bare": "", **{peer: PEERS[peer] for peer in options.peers}, "sdfg-launch": LAUNCHER}
    rounds = [[build(launcher) for launcher in launchers.values()] for _ in range(options.runs)]
    medians = [statistics.median(walls) for walls in zip(*rounds, strict=True)]
    row = [f"{wall:.2f} ({medians[0] / wall:.2f}×)" for wall in medians]
    print_table("Eight unrelated sources, make -j2 on two cores, median seconds and speed-up", list(launchers), [row])


def main() -> None:
    parts = {part.__name__: part for part in (hits, edits, full, wrappers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--sources", choices=SOURCES, nargs="+", default=list(SOURCES))
    parser.add_argument("--peers", choices=PEERS, nargs="*", default=list(PEERS), help="for the misses")
    parser.add_argument("--changes", choices=CHANGES, nargs="+", default=list(CHANGES), help="for the edits")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with workspace() as space:
        for name in arguments.only or parts:
            parts[name](space, Options(arguments.runs, arguments.sources, arguments.peers, arguments.changes))


if __name__ == "__main__":
    main()
