#!/usr/bin/env python3
"""googletest with -g in a second checkout, served from Redis into an empty local cache, beside ccache."""

from __future__ import annotations

import argparse
import json
import shlex
import shutil
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from common import CCACHE, GOOGLETEST, LAUNCHER, Workspace, print_table, workspace

LATENCY = 0.020
PER = 10_000


@dataclass(frozen=True)
class Checkout:
    root: Path
    commands: list[list[str]]


@dataclass
class Traffic:
    round_trips: int = 0
    sent: int = 0
    received: int = 0


class Relay:
    """Stands before Redis, counts what passes, and adds `latency` to each round trip, TCP's own included."""

    def __init__(self, target: int, latency: float) -> None:
        self.target, self.latency, self.traffic = target, latency, Traffic()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            threading.Thread(target=self.serve, args=(self.listener.accept()[0],), daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        time.sleep(self.latency)
        asked = threading.Event()

        def ask() -> None:
            with suppress(OSError):
                while data := client.recv(1 << 20):
                    self.traffic.sent += len(data)
                    asked.set()
                    server.sendall(data)
                server.shutdown(socket.SHUT_WR)

        with client, socket.create_connection(("127.0.0.1", self.target)) as server, suppress(OSError):
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=ask, daemon=True).start()
            while data := server.recv(1 << 20):
                if asked.is_set():
                    asked.clear()
                    self.traffic.round_trips += 1
                    time.sleep(self.latency)
                self.traffic.received += len(data)
                client.sendall(data)


@dataclass(frozen=True)
class Cache:
    name: str
    program: str
    space: Workspace

    def environment(self, checkout: Checkout, port: int) -> dict[str, str]:
        url = f"redis://127.0.0.1:{port}"
        return {
            "SDFG_LAUNCH_REMOTE": url,
            "SDFG_LAUNCH_RELOCATE": "auto",
            "CCACHE_REMOTE_STORAGE": url,
            "CCACHE_BASEDIR": str(checkout.root),
            # Or -g would tie each result to its folder.
            "CCACHE_NOHASHDIR": "1",
        }

    def build(self, checkout: Checkout, port: int, empty: bool = True) -> list[float]:
        """The seconds of each compile, run one after the other."""
        if empty:
            shutil.rmtree(self.space.path / self.name, ignore_errors=True)
        for old in checkout.root.glob("build/**/*.o"):
            old.unlink()
        env, folder = self.environment(checkout, port), checkout.root / "build"
        seconds = [self.space.run([self.program, *command], folder, env).wall for command in checkout.commands]
        if self.program == LAUNCHER:
            self.space.run([LAUNCHER, "stats", "--wait"])
        return seconds

    def remote_hits(self) -> int:
        ours = self.program == LAUNCHER
        args = ["stats", "--json"] if ours else ["--print-stats", "--format=json"]
        stats = json.loads(subprocess.check_output([self.program, *args], env=self.space.env))
        return int(stats["remote_hits" if ours else "remote_storage_hit"])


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


def check_out(space: Workspace, name: str, with_tests: bool) -> Checkout:
    root = space.path / name
    shutil.copytree(GOOGLETEST, root)
    options = ["-DCMAKE_BUILD_TYPE=Debug", "-Dgtest_build_samples=ON", f"-Dgtest_build_tests={with_tests}"]
    space.run(["cmake", "-GNinja", "-S", root, "-B", root / "build", *options])
    rules = subprocess.check_output(["ninja", "-C", root / "build", "-t", "commands"], text=True)
    commands = [shlex.split(line) for line in rules.splitlines() if " -c " in line]
    # A source that several targets compile alike would be a local hit the second time.
    unique = {tuple(word for word in command if ".o" not in Path(word).suffixes): command for command in commands}
    return Checkout(root, list(unique.values()))


def total_ms(builds: list[list[float]], start: int = 0, end: int | None = None) -> float:
    return 1000 * statistics.median(sum(build[start:end]) for build in builds)


def per_compiles(traffic: Traffic, compiles: int) -> list[str]:
    scale = PER / compiles
    return [
        f"{traffic.round_trips * scale:,.0f}",
        *(f"{n * scale / 1e6:,.1f}" for n in (traffic.sent, traffic.received)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--with-tests", action="store_true", help="also googletest's own tests: a much longer run")
    args = parser.parse_args()
    with workspace() as space, redis(space.path) as port:
        first, second = (check_out(space, name, args.with_tests) for name in ("ci", "developer"))
        count = len(second.commands)
        caches = [Cache("sdfg-launch", LAUNCHER, space), Cache("ccache", CCACHE, space)]
        counter, far = Relay(port, 0), Relay(port, LATENCY)
        traffic = []
        for cache in caches:
            for what, checkout in (("misses", first), ("hits", second)):
                counter.traffic = Traffic()
                cache.build(checkout, counter.port)
                traffic.append([cache.name, what, *per_compiles(counter.traffic, count)])

        rows = []
        for what, at, rounds in (("loopback", port, args.rounds), (f"{1000 * LATENCY:.0f} ms away", far.port, 3)):
            builds: dict[str, list[list[float]]] = {cache.name: [] for cache in caches}
            for _ in range(rounds):
                for cache in caches:
                    builds[cache.name].append(cache.build(second, at))
            for cache in caches:
                own = builds[cache.name]
                times = [total_ms(own), total_ms(own, 0, 1), total_ms(own, 1) / (count - 1)]
                ratio = total_ms(builds["ccache"]) / times[0]
                hits = f"{cache.remote_hits()} of {count}"
                rows.append([what, cache.name, hits, *(f"{ms:.1f}" for ms in times), f"{ratio:.2f}×"])
        header = ["Redis", "Cache", "Remote hits", "All (ms)", "First (ms)", "Each later one (ms)", "Against ccache"]
        print_table("Compile steps of googletest and its samples, -g, second checkout, empty local cache", header, rows)
        header = ["Cache", "All are", "Round trips", "Sent (MB)", "Received (MB)"]
        print_table(f"Traffic per {PER:,} such compiles", header, traffic)

        ours, local = caches[0], []
        for _ in range(args.rounds):
            local.append(ours.build(second, port, empty=False))
        print(f"\nA local hit with the remote set: {total_ms(local) / count:.1f} ms")


if __name__ == "__main__":
    main()
