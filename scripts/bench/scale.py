#!/usr/bin/env python3
"""Time and memory with a million entries, thousands of headers and arguments, and a huge object."""

from __future__ import annotations

import argparse
import hashlib
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from common import LAUNCHER, Workspace, print_table, workspace
from hits import compile_line, milliseconds


def fill(cache: Path, start: int, end: int) -> None:
    """Adds entries behind the index's back, as a restored folder has them. Links save a million inodes."""
    for shard in range(256):
        (cache / f"v1/entries/{shard:02x}").mkdir(exist_ok=True)
    for n in range(start, end):
        seed = cache / f"seed{n // 50_000}"
        if n == start or n % 50_000 == 0:
            seed.write_bytes(b"x" * 1000)
        key = hashlib.sha256(str(n).encode()).hexdigest()
        os.link(seed, f"{cache}/v1/entries/{key[:2]}/{key}.bundle")


def slowest_overhead(space: Workspace, tag: str) -> float:
    """The longest that the launcher kept a miss waiting beyond the bare compile, in milliseconds."""
    overheads = []
    for n in range(30):
        (space.path / "tiny.c").write_text(f"int {tag}{n};\n")
        bare = milliseconds(space, ["/usr/bin/gcc", "-c", "tiny.c"])
        overheads.append(milliseconds(space, [LAUNCHER, "gcc", "-c", "tiny.c"]) - bare)
    return max(overheads)


def entries(count: int) -> None:
    with workspace() as small, workspace() as large:
        os.chdir(large.path)
        line = [LAUNCHER, *compile_line("g++")]
        for space, size in ((small, 100), (large, count)):
            milliseconds(space, line)
            space.run([LAUNCHER, "gcc", "-x", "c", "-c", "/usr/include/errno.h", "-o", "first.o"])
            fill(Path(space.env["SDFG_LAUNCH_DIR"]), 0, size)
        for index in large.path.glob("sdfg-launch/v1/local/index.db*"):
            index.unlink()
        started = time.monotonic()
        rows = [["Slowest miss while the index is rebuilt", f"+{slowest_overhead(large, 'a'):.0f} ms"]]
        while large.stats()["entries"] < count:
            pass
        rows.append(["Rebuilding the index", f"{time.monotonic() - started:.0f} s"])
        rounds = [(milliseconds(small, line), milliseconds(large, line)) for _ in range(200)]
        few, many = (statistics.median(times) for times in zip(*rounds, strict=True))
        rows.append([f"A hit with 100 and with {count:,} entries", f"{few:.2f} ms, {many:.2f} ms ({many / few:.2f}×)"])
        large.env["SDFG_LAUNCH_MAX_SIZE"] = str(count * 900)
        rows.append(["Slowest miss while a tenth is evicted", f"+{slowest_overhead(large, 'b'):.0f} ms"])
        large.wait_for_background()
        for command in ("stats", "why", "clean"):
            rows.append([f"`{command}`", f"{large.run([LAUNCHER, command]).wall:.2f} s"])
    print_table("Many entries", ["What", "Time"], rows)


def headers(folder: Path, count: int) -> list[str]:
    for n in range(count):
        (folder / f"inc{n % 10}").mkdir(exist_ok=True)
        (folder / f"inc{n % 10}/h{n}.h").write_text(f"#include <stddef.h>\nint v{n};\n")
    (folder / "a.c").write_text("".join(f"#include <h{n}.h>\n" for n in range(count)))
    return [f"-Iinc{n}" for n in range(10)]


def arguments(folder: Path, count: int) -> list[str]:
    (folder / "a.c").write_text("int x;\n")
    return [f"-DM{n}" for n in range(count)]


def megabytes(folder: Path, count: int) -> list[str]:
    (folder / "a.c").write_text(f"char big[{count}000000] = {{1}};\n")
    return []


def grow(name: str, arrange: Callable[[Path, int], list[str]], size: int) -> list[object]:
    with workspace() as space:
        line = ["gcc", *arrange(space.path, size), "-c", "a.c"]
        (space.path / "first.c").write_text("")
        space.run([LAUNCHER, "gcc", "-c", "first.c"])
        time.sleep(2.1)
        bare, miss = space.run(line).wall, space.run([LAUNCHER, *line]).wall
        hit = space.run(["/usr/bin/time", "-f%M", "-o", "memory", LAUNCHER, *line]).wall
        assert space.stats()["hits"] == 1
        memory = int((space.path / "memory").read_text()) / 1000
        return [f"{size:,} {name}", *(f"{1000 * wall:.0f} ms" for wall in (bare, miss, hit)), f"{memory:.1f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    args = parser.parse_args()
    jobs = [("headers", headers, 3500), ("arguments", arguments, 10_000), ("MB of object", megabytes, 500)]
    rows = [grow(name, arrange, size) for name, arrange, most in jobs for size in (most // 10, most)]
    print_table("Large jobs", ["Job", "Bare", "Miss", "Hit", "Memory of a hit"], rows)
    entries(args.entries)


if __name__ == "__main__":
    main()
