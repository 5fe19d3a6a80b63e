#!/usr/bin/env python3
"""A CI job on abseil in a fresh container, beside ccache: a new checkout, an empty local cache, and a warm Redis."""

from __future__ import annotations

import argparse
import shutil
import socket
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import debian
from common import LAUNCHER, Workspace, print_table, workspace
from ninja_tree import CACHES, Tree, add_options
from relay import Relay, Traffic

UNDER_RUN = "sdfg-launch run, remote_all"
SETUPS = [*CACHES, UNDER_RUN]


@contextmanager
def redis(folder: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Ready to accept" in line for line in server.stdout or []):
                raise RuntimeError("redis-server did not start")
            yield port
        finally:
            server.terminate()


@dataclass(frozen=True)
class Job:
    configure: float
    build: float
    hits: str


def run_job(space: Workspace, setup: str, port: int, options: argparse.Namespace) -> Job:
    """Nothing is left from an earlier job. The checkout has the same path each time, as in a container."""
    source = space.path / "checkout"
    for folder in (source, space.env["SDFG_LAUNCH_DIR"], space.env["CCACHE_DIR"]):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(debian.source(options.project), source, copy_function=shutil.copy)
    url = f"redis://127.0.0.1:{port}"
    under_run = setup == UNDER_RUN
    cache = "sdfg-launch" if under_run else setup
    env = {"SDFG_LAUNCH_REMOTE": url, "SDFG_LAUNCH_REMOTE_ALL": str(under_run).lower(), "CCACHE_REMOTE_STORAGE": url}
    tree = Tree(space, cache, options.project, source, options, env, under_run)
    configure, build = tree.configure(), tree.build()
    if CACHES[cache] == LAUNCHER:
        build += space.run([LAUNCHER, "stats", "--wait"], env=env).wall
    space.wait_for_background()
    return Job(configure, build, tree.take_counts())


def compare(space: Workspace, port: int, options: argparse.Namespace) -> list[list[str]]:
    jobs: dict[str, list[Job]] = {cache: [] for cache in SETUPS}
    for _ in range(options.rounds):
        for cache in SETUPS:
            jobs[cache].append(run_job(space, cache, port, options))
    build = {cache: statistics.median(job.build for job in own) for cache, own in jobs.items()}
    whole = {cache: statistics.median(job.configure + job.build for job in own) for cache, own in jobs.items()}
    return [
        [cache, jobs[cache][-1].hits, *(f"{it[cache]:.2f} s, {it['ccache'] / it[cache]:.2f}×" for it in (build, whole))]
        for cache in SETUPS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--project", choices=debian.CMAKE_LIBRARIES, default="abseil")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--latency", type=int, default=20, help="milliseconds per round trip to the far server")
    options = parser.parse_args()
    with workspace() as space, redis(space.path) as port:
        counter, far = Relay(port), Relay(port, options.latency / 1000)
        traffic = []
        for cache in SETUPS:
            for _ in ("fills the remote", "hits"):
                counter.traffic = seen = Traffic()
                job = run_job(space, cache, counter.port, options)
                traffic.append(
                    [cache, job.hits, seen.round_trips, f"{seen.sent / 1e6:.1f}", f"{seen.received / 1e6:.1f}"]
                )
        places = {"loopback": port, f"{options.latency} ms away": far.port}
        rows = [[place, *row] for place, at in places.items() for row in compare(space, at, options)]
    title = f"A CI job on {options.project}, {options.build_type}, -j{options.jobs}, with its speed against ccache's"
    print_table(title, ["Redis", "Cache", "Hits", "Build", "Configure and build"], rows)
    print_table("Traffic of one job", ["Cache", "Hits", "Round trips", "Sent (MB)", "Received (MB)"], traffic)


if __name__ == "__main__":
    main()
