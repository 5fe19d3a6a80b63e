"""What every benchmark shares: the tools, private caches, timing and tables."""

from __future__ import annotations

import fcntl
import json
import math
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TOOLS = Path(os.environ.get("TEST_TOOLS", CACHE_HOME / "sdfg-launch-tools"))
LAUNCHER = os.environ.get("LAUNCHER", str(REPOSITORY / "target/release/sdfg-launch"))
CCACHE = str(TOOLS / "peers/bin/ccache")
SCCACHE = str(TOOLS / "python/bin/sccache")
NVCC = str(TOOLS / "cuda13/bin/nvcc")
NEWEST_GCC = str(TOOLS / "gcc/bin/g++")
NEWEST_CLANG = str(TOOLS / "clang/bin/clang++")
ICPX = str(TOOLS / "icx/bin/icpx")
GOOGLETEST = Path("/usr/src/googletest")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    """Seconds. `cpu` covers the processes that were waited for."""

    wall: float
    cpu: float


@dataclass(frozen=True)
class Workspace:
    """A scratch folder, and an environment that gives each cache an empty folder in it."""

    path: Path
    env: dict[str, str]

    def run(self, command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Cost:
        """Runs a command that must succeed."""
        environment = {**self.env, **(env or {})}
        before, started = children_cpu(), time.perf_counter()
        done = subprocess.run(command, cwd=cwd or self.path, env=environment, capture_output=True, check=False)
        cost = Cost(time.perf_counter() - started, children_cpu() - before)
        if done.returncode != 0:
            raise RuntimeError(f"{command} failed:\n{(done.stdout + done.stderr).decode(errors='replace')[-4000:]}")
        return cost

    def wait_for_background(self, patience: float = math.inf) -> float:
        """The seconds for which the launcher's jobs went on. They must not run into the next timing."""
        started = time.perf_counter()
        for slot in Path(self.env["SDFG_LAUNCH_DIR"]).glob("*/local/locks/job-*"):
            while is_locked(slot) and time.perf_counter() - started < patience:
                time.sleep(0.02)
        return time.perf_counter() - started

    def use_small_pages(self) -> None:
        """Loads gcc's compilers anew, as after a restart. Bare builds would share the huge pages that ours asked for."""
        self.wait_for_background()
        for name, language in (("cc1", "c"), ("cc1plus", "c++"), ("f951", "f95")):
            path = Path(subprocess.check_output(["gcc", f"-print-prog-name={name}"], text=True).strip())
            if not path.is_file():
                continue
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                self.run(["gcc", "-O2", "-x", language, "-c", os.devnull, "-o", os.devnull])
                # The rest is read too, so that nobody waits for the disk. Reading ahead could bring huge pages.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
                while file.read(1 << 16):
                    pass

    def stats(self) -> dict[str, Any]:
        """The launcher's statistics for this cache."""
        stats: dict[str, Any] = json.loads(subprocess.check_output([LAUNCHER, "stats", "--json"], env=self.env))
        return stats


def is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as folder:
        path = Path(folder).resolve()
        env = {
            "PATH": os.environ["PATH"],
            "LANG": "C",
            "HOME": str(path),
            "SDFG_LAUNCH_DIR": str(path / "sdfg-launch"),
            "CCACHE_DIR": str(path / "ccache"),
            "SCCACHE_DIR": str(path / "sccache"),
            "SCCACHE_SERVER_UDS": str(path / "sccache.socket"),
        }
        try:
            yield Workspace(path, env)
        finally:
            if (path / "sccache.socket").exists():
                subprocess.run([SCCACHE, "--stop-server"], env=env, capture_output=True, check=False)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints Markdown, as docs/benchmarks.md has it."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
