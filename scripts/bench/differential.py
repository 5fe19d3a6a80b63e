#!/usr/bin/env python3
"""Runs `verify` with pch=eager over 200 sources, with g++ and clang++, with and without -g."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path

from common import GOOGLETEST, LAUNCHER, print_table, workspace
from programs import programs

SOURCES = 200


def sources(folder: Path) -> list[tuple[Path, list[str]]]:
    """All the programs, and as many of googletest's sources as make up the number, smallest first."""
    chosen = []
    for name, text, flags in programs():
        (folder / name).write_text(text)
        chosen.append((folder / name, flags))
    includes = [f"-I{GOOGLETEST / part / below}" for part in ("googletest", "googlemock") for below in ("include", "")]
    files = [path for path in GOOGLETEST.rglob("*.cc") if b'.cc"\n' not in path.read_bytes()]
    files.sort(key=lambda path: (path.parent.name != "samples", path.stat().st_size))
    for n, path in enumerate(files[: SOURCES - len(chosen)]):
        chosen.append((path, [*includes, "-std=c++14", "-O2" if n % 3 == 0 else "-O0"]))
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", default=str(SOURCES), help="check only this many of them")
    parser.add_argument("--compilers", nargs="+", default=["g++", "clang++"])
    parser.add_argument("--jobs", default="2")
    args = parser.parse_args()
    rows, failed = [], False
    for compiler, debug in [(compiler, debug) for debug in ([], ["-g"]) for compiler in args.compilers]:
        with workspace() as space:
            entries = [
                {
                    "directory": str(space.path),
                    "file": str(path),
                    "arguments": [compiler, "-Wall", *debug, *flags, "-c", str(path)],
                }
                for path, flags in sources(space.path)
            ]
            (space.path / "compile_commands.json").write_text(json.dumps(entries))
            env = {**space.env, "SDFG_LAUNCH_PCH": "eager"}
            verify = [LAUNCHER, "verify", str(space.path), "--sample", args.sample, "--jobs", args.jobs]
            done = subprocess.run(verify, env=env, stdout=subprocess.PIPE, text=True, check=False)
            progress, _, summary = done.stdout.rpartition("\n\n")
            print(*(line for line in progress.splitlines() if ": the same" not in line), sep="\n", file=sys.stderr)
            stats = space.stats()
            verdicts = "; ".join(line.strip() for line in summary.splitlines())
            rows.append([" ".join([compiler, *debug]), stats["pch_uses"], verdicts])
            print(*rows[-1], file=sys.stderr, flush=True)
            failed |= done.returncode != 0
    print_table("Differential run", ["Compiler", "Used a PCH", "Verdicts"], rows)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
