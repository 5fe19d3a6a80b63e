#!/usr/bin/env python3
"""Misses on buildbox-casd, beside distcc, both on loopback: what they cost this machine, and whether they are bare's."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import debian
import nvcc
from common import LAUNCHER, NVCC, TOOLS, Command, Workspace, print_table, workspace
from relay import Relay

BUILDBOX = TOOLS / "buildbox/buildstream/subprojects/buildbox"
LATENCY = 0.020
# The server's own time varies by more than LATENCY, so round trips are counted by how much this one adds.
LONG_LATENCY = 0.5


@dataclass(frozen=True)
class Compile:
    words: list[str]
    folder: Path
    output: Path

    @property
    def kind(self) -> tuple[str, ...]:
        """The flags that one audit covers."""
        return tuple(word for word in self.words if word.startswith("-") and not word.startswith(("-D", "-I")))


@dataclass(frozen=True)
class Result:
    """Seconds, and the object without the process id that nvcc writes into it."""

    wall: float
    cpu: float
    contents: bytes


def run(compile_: Compile, launcher: Sequence[str], env: Mapping[str, str]) -> Result:
    compile_.output.unlink(missing_ok=True)
    started = time.perf_counter()
    process = subprocess.Popen([*launcher, *compile_.words], cwd=compile_.folder, env=env, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - started
    if process.returncode != 0:
        raise RuntimeError(f"{shlex.join([*launcher, *compile_.words])} failed")
    contents = re.sub(rb"tmpxft_[0-9a-f]{8}_[0-9a-f]{8}-[0-9]+", b"", compile_.output.read_bytes())
    return Result(wall, usage.ru_utime + usage.ru_stime, contents)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
        return port


@contextmanager
def server(command: Command, port: int, env: Mapping[str, str]) -> Iterator[int]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.05)
            yield port
        finally:
            process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def farms(space: Workspace, jobs: int) -> Iterator[tuple[int, int]]:
    """The ports of buildbox-casd and of distccd."""
    casd_port, distcc_port = free_port(), free_port()
    casd = [f"{BUILDBOX}/buildbox-casd", f"--bind=127.0.0.1:{casd_port}", f"--buildbox-run={BUILDBOX}/buildbox-run"]
    casd += [f"--jobs={jobs}", "--quota-high=4G", f"{space.path}/farm"]
    distccd = ["distccd", "--daemon", "--no-detach", "--listen", "127.0.0.1", "--allow", "127.0.0.1"]
    distccd += ["--port", str(distcc_port), "--jobs", str(jobs)]
    env = {**space.env, "BUILDBOX_STAGER": "copy-or-link"}
    with server(casd, casd_port, env), server(distccd, distcc_port, env):
        yield casd_port, distcc_port


def library_compiles(space: Workspace, project: str, options: argparse.Namespace) -> list[Compile]:
    folder = space.path / project
    settings = {"CXX_COMPILER": options.compiler, "CXX_FLAGS": f"-O2 -g {debian.needed_flags(project)}"}
    command = ["cmake", "-GNinja", "-S", str(debian.source(project)), "-B", str(folder)]
    space.run([*command, *debian.CMAKE_LIBRARIES[project], *(f"-DCMAKE_{k}={v}" for k, v in settings.items())])
    entries = json.loads(subprocess.check_output(["ninja", "-C", folder, "-t", "compdb"]))
    entries = [entry for entry in entries if entry["output"].endswith(".o")]
    compiles = [Compile(shlex.split(entry["command"]), folder, folder / entry["output"]) for entry in entries]
    for compile_ in compiles:
        compile_.output.parent.mkdir(parents=True, exist_ok=True)
    wanted = options.sources or len(compiles)
    return compiles[:: max(1, len(compiles) // wanted)][:wanted]


def cuda_compiles(space: Workspace) -> list[Compile]:
    flags = ["-O2", "-g", "-arch=sm_80", "-MD", "-c"]
    outputs = {nvcc.write_source(space, name): space.path / f"{name}.o" for name in nvcc.SOURCES}
    return [
        Compile([NVCC, *flags, source, "-o", str(output)], space.path, output) for source, output in outputs.items()
    ]


def on_farm(space: Workspace, port: int) -> dict[str, str]:
    settings = {"FARM": f"grpc://127.0.0.1:{port}", "FARM_LOCAL_JOBS": "0", "RECACHE": "1", "PCH": "off"}
    return {**space.env, **{f"SDFG_LAUNCH_{name}": value for name, value in settings.items()}}


def warm_up(space: Workspace, compiles: list[Compile], env: Mapping[str, str]) -> None:
    """The first miss of each kind is audited here, and the second takes the toolchain to the farm."""
    for compile_ in {compile_.kind: compile_ for compile_ in compiles}.values():
        for _ in range(2):
            run(compile_, [LAUNCHER], env)
    space.run([LAUNCHER, "stats", "--zero"])


def compare(
    space: Workspace, name: str, compiles: list[Compile], ports: tuple[int, int], jobs: int
) -> tuple[list[list[object]], dict[str, list[Result]]]:
    distcc = {**space.env, "DISTCC_HOSTS": f"127.0.0.1:{ports[1]}/{jobs}", "DISTCC_FALLBACK": "0"}
    setups = {"bare": ([], space.env), "farm": ([LAUNCHER], on_farm(space, ports[0])), "distcc": (["distcc"], distcc)}
    if compiles[0].words[0] == NVCC:
        del setups["distcc"]
    warm_up(space, compiles, setups["farm"][1])
    results: dict[str, list[Result]] = {}
    rows: list[list[object]] = []
    for title, (launcher, env) in setups.items():
        with ThreadPoolExecutor(jobs) as pool:
            done = results[title] = [job.result() for job in [pool.submit(run, it, launcher, env) for it in compiles]]
        equal = sum(ours.contents == bare.contents for ours, bare in zip(done, results["bare"], strict=True))
        elsewhere = {"bare": 0, "farm": space.stats()["on_farm"], "distcc": len(done)}[title]
        cpu = [1000 * result.cpu for result in done]
        row = [
            f"{elsewhere} of {len(done)}",
            f"{equal} of {len(done)}",
            f"{statistics.mean(cpu):.0f}",
            f"{max(cpu):.0f}",
        ]
        rows.append([name, title, *row])
    return rows, results


def round_trips(space: Workspace, compile_: Compile, port: int) -> None:
    """Each miss has a macro of its own, so that the server has something to receive."""
    line = Relay(port)
    env = on_farm(space, line.port)
    warm_up(space, [compile_], env)
    medians = {}
    for line.latency in (0.0, LATENCY, LONG_LATENCY):
        versions = [[*compile_.words, f"-DVERSION={time.time_ns()}{number}"] for number in range(7)]
        misses = [run(Compile(words, compile_.folder, compile_.output), [LAUNCHER], env) for words in versions]
        medians[line.latency] = statistics.median(miss.wall for miss in misses)
    if space.stats()["on_farm"] != 21:
        raise RuntimeError("a miss stayed on this machine")
    rows = [[f"{1000 * latency:.0f} ms", f"{1000 * seconds:.0f} ms"] for latency, seconds in medians.items()]
    trips = (medians[LONG_LATENCY] - medians[0.0]) / LONG_LATENCY
    print_table(f"A miss takes {trips:.1f} round trips, TCP's own included", ["Latency", "A miss"], rows)


def forecast(name: str, results: dict[str, list[Result]], cores: int) -> list[list[object]]:
    """How much faster than `cores` bare compilers a long build of such sources would be, and what bounds that."""
    bare = statistics.mean(result.cpu for result in results["bare"])
    local = statistics.mean(result.cpu for result in results["farm"])
    pairs = zip(results["farm"], results["bare"], strict=True)
    overhead = statistics.median(ours.wall - theirs.wall for ours, theirs in pairs)
    rows: list[list[object]] = []
    for workers in (64, 512):
        rates = {"the workers": workers / (bare + max(0, overhead)), "local CPU": cores / local}
        bound = min(rates, key=rates.__getitem__)
        rows.append([name, workers, f"{1000 * overhead:.0f} ms", f"{rates[bound] * bare / cores:.1f}", bound])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["leveldb", "abseil", "cuda", "latency"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sources", type=int, help="compile only this many sources, for a quick look")
    parser.add_argument("--compiler", default="g++")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cores", type=int, default=8, help="those of the machine that the forecast is for")
    options = parser.parse_args()
    rows, forecasts = [], []
    with workspace() as space, farms(space, options.jobs) as ports:
        for name in (part for part in options.only if part != "latency"):
            compiles = cuda_compiles(space) if name == "cuda" else library_compiles(space, name, options)
            time.sleep(nvcc.SETTLE_SECONDS)
            compared, results = compare(space, name, compiles, ports, options.jobs)
            rows += compared
            forecasts += forecast(name, results, options.cores)
        if rows:
            header = ["Sources", "Through", "Compiled elsewhere", "Equal to bare", "Local CPU, mean (ms)", "Most (ms)"]
            print_table(f"Misses with {options.compiler} -O2 -g", header, rows)
            header = ["Sources", "Workers", "The server's time for an action", "Times as fast", "Bound by"]
            print_table(f"A forecast for a long build on {options.cores} cores", header, forecasts)
        if "latency" in options.only:
            source = space.path / "latency.cpp"
            source.write_text("#include <algorithm>\n#include <string>\n#include <vector>\nlong version = 1;\n")
            words = [options.compiler, "-O2", "-g", "-MD", "-c", str(source), "-o", "latency.o"]
            round_trips(space, Compile(words, space.path, space.path / "latency.o"), ports[0])


if __name__ == "__main__":
    main()
