#!/usr/bin/env python3
"""nvcc beside bare nvcc, ccache and sccache: hits, first misses, edits, a full build, and hits behind wrappers."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import CCACHE, LAUNCHER, NVCC, SCCACHE, Command, Workspace, print_table, workspace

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
    eager: bool


def write_source(space: Workspace, name: str, device: int = 2, host: int = 2, start: str = "") -> str:
    text = SOURCES[name].replace("DEVICE", str(device)).replace("HOST", str(host))
    (space.path / f"{name}.cu").write_text(start + text)
    return f"{name}.cu"


def wait_for_background(space: Workspace) -> None:
    """As a person would, who thinks between two edits."""

    def is_job(process: Path) -> bool:
        with contextlib.suppress(OSError):
            is_background = (process / "cmdline").read_bytes().startswith(b"sdfg-launch\0--background")
            return is_background and space.env["SDFG_LAUNCH_DIR"].encode() in (process / "environ").read_bytes()
        return False

    while any(map(is_job, Path("/proc").glob("[0-9]*"))):
        time.sleep(0.2)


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
    command = [NVCC, *FLAGS, f"{name}.cu"]
    others = {"bare": [], **{peer: [PEERS[peer]] for peer in options.peers}}
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    launchers = {**others, "two cores": [LAUNCHER], "one core": [*one_core, LAUNCHER]}
    numbers = {"device": 2, "host": 2}

    def edit(part: str) -> None:
        numbers[part] = next(VERSIONS)
        write_source(space, name, numbers["device"], numbers["host"])

    def start_anew() -> None:
        # A new declaration before the includes leaves nothing of an earlier compile to reuse.
        version = next(VERSIONS)
        (space.path / f"{version}.h").write_text(f"int version_{version};\n")
        write_source(space, name, version, version, f'#include "{version}.h"\n')

    def row(title: str, change: Callable[[], None]) -> list[str]:
        walls: dict[str, list[float]] = {label: [] for label in launchers}
        for _ in range(options.runs):
            for label, launcher in launchers.items():
                change()
                walls[label].append(space.run([*launcher, *command]).wall)
                wait_for_background(space)
        medians = {label: statistics.median(times) for label, times in walls.items()}
        return [title, *(f"{wall:.2f} ({medians['bare'] / wall:.2f}×)" for wall in medians.values())]

    rows = [row("A first miss", start_anew)]
    for _ in range(1 if options.eager else 3):
        edit("host")
        space.run([LAUNCHER, *command], env={"SDFG_LAUNCH_PCH": "eager"} if options.eager else {})
        wait_for_background(space)
    for peer in options.peers:
        space.run([PEERS[peer], *command])
    rows += [row("An edit of host code", lambda: edit("host")), row("An edit of a kernel", lambda: edit("device"))]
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
        return space.run(["make", "-B", "-j2", f"CACHE={launcher}"]).wall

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
    parser.add_argument("--eager", action="store_true", help="prepare within one untimed edit; for a busy machine")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with workspace() as space:
        for name in arguments.only or parts:
            parts[name](space, Options(arguments.runs, arguments.sources, arguments.peers, arguments.eager))


if __name__ == "__main__":
    main()
