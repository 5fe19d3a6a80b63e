#!/usr/bin/env python3
"""Compiles CUDA sources and their edits bare and through the launcher, and compares objects, depfiles and messages.

The sources are put together from starts and bodies that have tripped a shortcut, or could. Each gets one release of
nvcc and one set of flags. `--sources` takes the `.cu` files of a real project instead.
"""

from __future__ import annotations

import argparse
import random
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from common import LAUNCHER, TOOLS, Workspace, print_table, workspace

RELEASES = {"12.6": "cuda12/bin/nvcc", "13.2": "cuda13/bin/nvcc", "13.5": "nvcc/nvidia/cu13/bin/nvcc"}
FLAGS = [
    "-O2 -MD",
    "-g -MMD -MP",
    "-g -G -MD",
    "-O3 -lineinfo -MD -Xcompiler -Wall,-Wextra",
    "-rdc=true -O2 -Xcompiler -fPIC",
    "-gencode arch=compute_80,code=[compute_80,lto_80] -rdc=true",
    "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -MD",
    "-gencode arch=compute_80,code=compute_80 -std=c++20 -Xcompiler -fopenmp",
    "-ccbin clang++ -O2 -MD",
    "nvcc_wrapper -arch=sm_80 -O2 -fPIC -MD -MF a.d",
]
STARTS = [
    "",
    "#include <cstdio>\n#include <cassert>\n",
    '\ufeff// A comment.\r\n#include "own.h"\r\n#include <cuda_runtime.h>\r\n\r\n',
    '#define EARLY 1\n#include <cstdint>\nnamespace alias = std;\n#ifdef __CUDA_ARCH__\n#include "own.h"\n#endif\n',
    "#include <vector>\n#include <string>\n",
    '#include <climits>\n#pragma pack(push, 2)\n#include "own.h"\n',
    "#include <cuda_fp16.h>\n",
    '#include "warns.h"\n#include <cwchar>\n',
    '#include "fails.h"\n#include <cwchar>\n',
    '#include <cstdio>\n#include "own.h"\n#include <cwchar>\n',
    '#include "own.h"\n',
]
HEADER = """#pragma once
#include <climits>
#define OWN(x) ((x) + 1)
template <class T> __host__ __device__ T own(T x) { return x + VALUE; }
"""
# The messages of these two come while a front end is reading ahead.
OTHER_HEADERS = {
    "warns.h": "__global__ void warned(int *p) { int unused; }\nnamespace { __device__ int never_used; }\n",
    "fails.h": "#ifdef __CUDA_ARCH__\n__device__ int failed() { return undeclared; }\n#endif\n",
}
# Each has the values in the kernel, in the host's code and in the header.
EDITS = [
    ("p[1] * 3", "1", "0"),
    ("\n\np[2]", "1", "0"),
    ("1", "undeclared", "0"),
    ("1", "2", "1"),
    ("1; int idle", "2", "\n2"),
    ("1", "2", "\n2"),
]
BODIES = [
    "__constant__ int table[2] = {1, 2};\n__managed__ int counter;\n__global__ void add() { counter += table[1]; }\n",
    "namespace { __global__ void hidden(int *p) { *p = 3; } }\nvoid show(int *p) { hidden<<<1, 1>>>(p); }\n",
    "template <class T> __global__ void fill(T *p) { *p = 1; }\nvoid fills() { fill<<<1, 1>>>((float *)0); }\n",
    "template <class F> __global__ void on(F f) { f(); }\nvoid go(int *p) { on<<<1,1>>>([=] __device__ { ++*p; }); }\n",
    "__global__ void local(int *p) { __shared__ int s[8]; s[threadIdx.x] = *p; __syncthreads(); *p = s[1]; }\n",
    "int line(int at = __builtin_LINE()) { return at; }\nint here() { return line() + __LINE__; }\n",
    "const char *file() { return __FILE__; }\n",
    "const char *base() { return __BASE_FILE__; }\n",
    "int counted = __COUNTER__;\n",
    "void warns(unsigned u, int i) { int unused; if (u < i) u++; }\n",
    "#warning in the tail\n",
    "#ifndef __CUDA_ARCH__\nvoid only_host() {}\n#endif\n",
    "struct Padded { char c; double d; };\nint size = sizeof(Padded);\n",
    "struct Early { Early(); int n; };\nEarly::Early() : n(INT_MAX) {}\nstatic Early early;\n",
    '#if __has_include("own.h")\nint found = 1;\n#endif\n',
    '#define TWICE(x) (2 * (x))\nconst char *raw = R"(\n#define NO\n)";\nint twice = TWICE(CHAR_BIT);\n',
    "__global__ void unrolled(int *p) {\n#pragma unroll\n  for (int i = 0; i < 4; i++) p[i] = i;\n}\n",
]
REUSES = {
    "Tail only": "nvcc_start",
    "PCH": "nvcc_pch",
    "Early host compile": "nvcc_early_host",
    "ptxas skipped": "nvcc_cubin",
    "cicc skipped": "nvcc_ptx",
    "Host code kept": "nvcc_kept_host",
    "Waiting": "nvcc_waiting",
}
AUDITED: set[tuple[str, ...]] = set()
TEMPORARY = re.compile(rb"tmpxft_[0-9a-f]{8}_[0-9a-f]{8}[-_]\d+")


@dataclass(frozen=True)
class Case:
    name: str
    release: str
    flags: list[str]
    text: bytes


def generated(count: int) -> Iterator[Case]:
    choices = random.Random(1)
    for number in range(count):
        text = STARTS[number % len(STARTS)] + "".join(choices.sample(BODIES, 3))
        flags = [*shlex.split(FLAGS[number % len(FLAGS)]), "--extended-lambda"]
        yield Case(f"generated {number}", list(RELEASES)[number % len(RELEASES)], flags, text.encode())


def of_project(paths: list[Path], flags: list[str]) -> Iterator[Case]:
    for number, path in enumerate(paths):
        own = [*shlex.split(FLAGS[number % len(FLAGS)]), f"-I{path.resolve().parent}", *flags]
        yield Case(path.name, list(RELEASES)[number % len(RELEASES)], own, path.read_bytes())


def edited(text: bytes, device: str, host: str) -> bytes:
    addition = f"__global__ void edited(int *p) {{ *p = {device}; }}\nint edited_too() {{ return {host}; }}\n"
    return text + b"\n" + addition.encode()


def observe(command: list[str], folder: Path, env: dict[str, str]) -> list[object]:
    """What a compile printed and wrote, less temporary names and the layout of the depfile."""
    outputs = [folder / "a.o", folder / "a.d"]
    for path in outputs:
        path.unlink(missing_ok=True)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
    code, depfile = (path.read_bytes() if path.exists() else b"" for path in outputs)
    words = [word for word in depfile.replace(b" :", b":").split() if word != b"\\"]
    return [done.returncode, done.stdout, TEMPORARY.sub(b"", done.stderr), TEMPORARY.sub(b"", code), words]


def with_same_process_id(command: list[str], log: bytes) -> list[str]:
    """nvcc names its temporary files after its process id, and those names shape its debug information."""
    before = int(TEMPORARY.findall(log)[0].split(b"_")[1], 16) - 1
    script = f'echo {before} >/proc/sys/kernel/ns_last_pid && "$@"; exit $?'
    return ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh", *command]


def check(space: Workspace, case: Case, edits: int, counts: Counter[str]) -> None:
    """The first two compiles make the reuse due, and the edits then get it."""
    folder, log, nvcc = space.path / "project", space.path / "log", TOOLS / RELEASES[case.release]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in OTHER_HEADERS.items():
        (folder / name).write_text(text)
    env = {**space.env, "SDFG_LAUNCH_PCH": "eager", "SDFG_LAUNCH_LOG": str(log), "CUDA_ROOT": str(nvcc.parents[1])}
    # With this, a debug build starts its front ends ahead on a busy machine too.
    env["SDFG_TEST_IDLE_CORES"] = ""
    bare = [str(nvcc), *case.flags, "-c", "a.cu", "-o", "a.o"]
    # Three threads bring out every early run, however busy the machine is.
    ours = [LAUNCHER, *bare, "--threads", "3"]
    if case.flags[0] == "nvcc_wrapper":
        ours[1:3] = ["--nvcc-wrapper"]
        shown = subprocess.check_output([*ours[:-2], "--show"], cwd=folder, env=env, text=True)
        bare = ["sh", "-c", shown]
    # The first miss of each release and set of flags is audited, and reuses nothing.
    if (case.release, *case.flags) not in AUDITED:
        AUDITED.add((case.release, *case.flags))
        (folder / "a.cu").write_text("int audited;\n")
        subprocess.run(ours, cwd=folder, env=env, capture_output=True, check=False)
    first = random.Random(case.name).randrange(len(EDITS))
    for device, host, header in [("1", "1", "0"), ("2", "1", "0"), *(EDITS * 2)[first : first + edits]]:
        (folder / "a.cu").write_bytes(edited(case.text, device, host))
        (folder / "own.h").write_text(HEADER.replace("VALUE", header))
        space.wait_for_background()
        log.write_text("")
        # A failure under --threads is left to nvcc.
        got = observe(ours[:-2] if host == "undeclared" or b"fails.h" in case.text else ours, folder, env)
        if got[0] != 0 and b"exec " in log.read_bytes():
            got = observe(ours[:-2], folder, env)
        expected = observe(with_same_process_id(bare, log.read_bytes()) if "-g" in bare else bare, folder, env)
        why = subprocess.run([LAUNCHER, "why", "a.cu"], cwd=folder, env=env, capture_output=True, check=False).stdout
        made_with = b"".join(re.findall(rb"made with: .*", why)[:1])
        counts.update(["Compiles", *(name for name, technique in REUSES.items() if technique.encode() in made_with)])
        counts["Fail bare too"] += expected[0] != 0
        if got != expected:
            parts = zip(["status", "stdout", "stderr", "object", "depfile"], got, expected, strict=True)
            print(f"{case.name} ({case.release}, {case.flags}): {[name for name, a, b in parts if a != b]} differ")
            counts["Differences"] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60, help="how many sources to generate")
    parser.add_argument("--skip", type=int, default=0, help="how many of them to pass over")
    parser.add_argument("--edits", type=int, choices=range(1, len(EDITS) + 1), default=3)
    parser.add_argument("--sources", type=Path, nargs="+")
    parser.add_argument("--flags", type=shlex.split, default=[], help="further flags for those sources")
    arguments = parser.parse_args()
    cases = of_project(arguments.sources, arguments.flags) if arguments.sources else generated(arguments.count)
    counts: Counter[str] = Counter()
    with workspace() as space:
        for case in list(cases)[arguments.skip :]:
            check(space, case, arguments.edits, counts)
            counts["Sources"] += 1
    columns = ["Sources", "Compiles", "Fail bare too", *REUSES, "Differences"]
    print_table("CUDA compiles beside bare nvcc's", columns, [[counts[name] for name in columns]])
    sys.exit(counts["Differences"] > 0)


if __name__ == "__main__":
    main()
