#!/usr/bin/env python3
"""Replays a history of edits, branch switches and reverts, beside ccache."""

from __future__ import annotations

import json
import subprocess
import time
from pathlib import Path

from common import CCACHE, LAUNCHER, Workspace, print_table, workspace

SOURCES = 6


def tree(version: int = 1, limit: int = 8, comment: str = "first", factor: int = 2) -> dict[str, str]:
    files = {
        "config.h": f'#pragma once\n#define VERSION "1.{version}"\n#define LIMIT {limit}\n',
        "util.h": f"#pragma once\ninline int twice(int x) {{ return 2 * x; }} // {comment}\n",
    }
    for n in range(SOURCES):
        includes = '#include <map>\n#include <sstream>\n#include <vector>\n#include "config.h"\n#include "util.h"\n'
        value = factor if n == 0 else n
        files[f"s{n}.cpp"] = (
            f"{includes}std::string f{n}(std::map<int, std::vector<int>>& m) {{\n"
            f"  std::ostringstream s;\n  s << m[twice({value})].size() + LIMIT;\n  return s.str();\n}}\n"
        )
    return files


HISTORY: list[tuple[str, dict[str, str], str]] = [
    ("cold build", tree(), ""),
    ("version bump", tree(version=2), ""),
    ("version bump", tree(version=3), ""),
    ("comment in a header", tree(version=3, comment="second"), ""),
    ("code edit in one source", tree(version=3, comment="second", factor=3), ""),
    ("version bump", tree(version=4, comment="second", factor=3), ""),
    ("unused -D", tree(version=4, comment="second", factor=3), "-DBUILD_ID=7"),
    ("switch to a branch", tree(version=5, limit=9), "-DBUILD_ID=7"),
    ("version bump there", tree(version=6, limit=9), "-DBUILD_ID=7"),
    ("switch back", tree(version=4, comment="second", factor=3), "-DBUILD_ID=7"),
    ("revert", tree(version=4, comment="second"), "-DBUILD_ID=8"),
]


def hit_count(space: Workspace, tool: str) -> int:
    if tool == LAUNCHER:
        return int(space.stats()["hits"])
    counters = json.loads(subprocess.check_output([tool, "--print-stats", "--format=json"], env=space.env))
    return int(counters["direct_cache_hit"] + counters["preprocessed_cache_hit"])


def build(space: Workspace, tool: str, folder: Path, flags: str) -> tuple[float, int]:
    """Seconds and hits. Every source is compiled, as each step of the history touches them all or one."""
    before = hit_count(space, tool)
    line = [tool, "g++", "-O2", "-g", *flags.split(), "-MD", "-c"]
    seconds = sum(space.run([*line, str(folder / f"s{n}.cpp")]).wall for n in range(SOURCES))
    return seconds, hit_count(space, tool) - before


def main() -> None:
    rows: list[list[object]] = []
    totals = [0.0, 0.0]
    with workspace() as space:
        folder = space.path / "source"
        folder.mkdir()
        for step, files, flags in HISTORY:
            for name, text in files.items():
                if not (folder / name).exists() or (folder / name).read_text() != text:
                    (folder / name).write_text(text)
            # ccache distrusts files that are younger.
            time.sleep(1.1)
            results = [build(space, tool, folder, flags) for tool in (LAUNCHER, CCACHE)]
            totals = [total + seconds for total, (seconds, _) in zip(totals, results, strict=True)]
            rows.append([step, *(f"{seconds:.2f} s, {hits} hits" for seconds, hits in results)])
    rows.append(["total", *(f"{total:.2f} s" for total in totals)])
    print_table(f"A history of {SOURCES} sources", ["Step", "sdfg-launch", "ccache"], rows)


if __name__ == "__main__":
    main()
