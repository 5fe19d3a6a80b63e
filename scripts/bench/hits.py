#!/usr/bin/env python3
"""What a hit and a miss cost on a googletest source, beside ccache and sccache."""

from __future__ import annotations

import os
import statistics
import subprocess
import time

from common import CCACHE, GOOGLETEST, ICPX, LAUNCHER, SCCACHE, Workspace, print_table, workspace

TOOLS = {"sdfg-launch": LAUNCHER, "ccache": CCACHE, "sccache": SCCACHE}
SOURCE = GOOGLETEST / "googletest/samples/sample6_unittest.cc"
ENV = "/usr/bin/env"
HIT_ROUNDS = 1000
MISS_ROUNDS = 9


def compile_line(compiler: str, *flags: str) -> list[str]:
    include = f"-I{GOOGLETEST}/googletest/include"
    return [compiler, include, "-O2", "-w", *flags, "-MD", "-MT", "a.o", "-MF", "a.o.d", "-o", "a.o", "-c", str(SOURCE)]


def milliseconds(space: Workspace, command: list[str]) -> float:
    """From spawn to exit, with as little of Python in between as possible."""
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, space.env), 0)
    elapsed = time.perf_counter() - started
    assert status == 0, command
    return 1000 * elapsed


def peak_megabytes(space: Workspace, command: list[str]) -> float:
    done = subprocess.run(["/usr/bin/time", "-f%M", *command], env=space.env, capture_output=True, check=True)
    return int(done.stderr) / 1000


def hits(space: Workspace, compiler: str) -> list[object]:
    commands = [[tool, *compile_line(compiler)] for tool in TOOLS.values()]
    for command in commands:
        space.run(command)
    # sccache's hits run the preprocessor, so it gets fewer rounds.
    rounds = [[milliseconds(space, command) for command in commands[:2]] for _ in range(HIT_ROUNDS)]
    ours, ccache = (statistics.median(times) for times in zip(*rounds, strict=True))
    sccache = statistics.median(milliseconds(space, commands[2]) for _ in range(20))
    # sccache's object has a mode of its own, which not every compiler is known to replace.
    (space.path / "a.o").unlink()
    headers = len((space.path / "a.o.d").read_text().replace("\\\n", " ").split()) - 2
    times = [f"{time:.1f} ms" for time in (ours, ccache, sccache)]
    return [
        f"{os.path.basename(compiler)}, {headers} headers",
        *times,
        f"{ccache / ours:.1f}×",
        f"{peak_megabytes(space, commands[0]):.1f} MB",
    ]


def hits_behind_wrappers(space: Workspace) -> list[list[object]]:
    """A wrapper runs every time. So ccache is called from inside it, which is its only sound place."""
    for name, compiler in (("site-g++", "g++"), ("site-ccache", f"{CCACHE} g++")):
        (space.path / name).write_text(f'#!/bin/sh\nexec {compiler} -DSITE "$@"\n')
        (space.path / name).chmod(0o755)
    pairs = {
        "A shell script": ([LAUNCHER, *compile_line("./site-g++")], compile_line("./site-ccache")),
        "mpicxx": ([LAUNCHER, *compile_line("mpicxx")], [ENV, f"OMPI_CXX={CCACHE} g++", *compile_line("mpicxx")]),
    }
    rows: list[list[object]] = []
    for name, commands in pairs.items():
        rounds = [[milliseconds(space, command) for command in commands] for _ in range(HIT_ROUNDS // 4)]
        ours, ccache = (statistics.median(times) for times in zip(*rounds, strict=True))
        rows.append([name, f"{ours:.1f} ms", f"{ccache:.1f} ms", f"{ccache / ours:.1f}×"])
    return rows


def misses(space: Workspace, compiler: str) -> list[object]:
    """The launcher's own CPU time is read from the kernel, since a compile varies by more than that."""
    own, bare = [], []
    # The hits' first compile was the audit for these flags. A new folder makes a miss that needs no other.
    for n in range(MISS_ROUNDS):
        line = compile_line(compiler, f"-Iabsent{n}")
        bare.append(1000 * space.run(line).cpu)
        process = os.posix_spawn(LAUNCHER, [LAUNCHER, *line], {**space.env, "SDFG_LAUNCH_PCH": "off"})
        os.waitid(os.P_PID, process, os.WEXITED | os.WNOWAIT)
        with open(f"/proc/{process}/schedstat") as schedule:
            own.append(int(schedule.read().split()[0]) / 1e6)
        os.waitpid(process, 0)
    ours, compile_time = statistics.median(own), statistics.median(bare)
    return [compiler, f"{compile_time:.0f} ms", f"{ours:.1f} ms", f"{100 * ours / compile_time:.1f}%"]


def main() -> None:
    with workspace() as space:
        os.chdir(space.path)
        compilers = ["g++", "clang++"]
        header = ["Source", *TOOLS, "Faster than ccache", "Our peak memory"]
        print_table("A hit, whole process", header, [hits(space, compiler) for compiler in [*compilers, ICPX]])
        header = ["Wrapper", "sdfg-launch", "ccache", "Faster than ccache"]
        print_table("A hit behind a wrapper", header, hits_behind_wrappers(space))
        header = ["Compiler", "Bare CPU", "Our own CPU", "Share"]
        print_table("A miss", header, [misses(space, compiler) for compiler in compilers])


if __name__ == "__main__":
    main()
