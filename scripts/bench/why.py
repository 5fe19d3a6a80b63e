#!/usr/bin/env python3
"""How long `why`, `report` and `stats` take when the journal holds many compiles.

The journal is made of copies of a real build's events, under other names and at other times.
"""

from __future__ import annotations

import argparse
import json
import statistics
from typing import Any

from common import LAUNCHER, Workspace, print_table, workspace

SEGMENT_BYTES = 2 << 20
SEGMENTS = 16


def real_events(space: Workspace) -> list[dict[str, Any]]:
    """A first miss, a hit, and a miss after an edit."""
    (space.path / "a.c").write_text('#include "version.h"\nint a = VERSION;\n')
    for version in (1, 1, 2):
        (space.path / "version.h").write_text(f"#define VERSION {version}\n")
        space.run([LAUNCHER, "gcc", "-c", "a.c"])
    return [
        json.loads(line) for line in (space.path / "sdfg-launch/v1/local/journal/0").read_text().split("\n") if line
    ]


def fill_journal(space: Workspace, compiles: int, named: bool) -> int:
    """Writes one build of that many compiles, and returns how many of them the journal has room for."""
    events = real_events(space)
    segments = [bytearray()]
    for number in range(compiles):
        event = dict(events[number % len(events)], source=f"/project/src/part{number % 400}/file{number}.cpp")
        event.update(start_ms=events[0]["start_ms"] + 5 * number, call=events[0]["call"] + number)
        if named:
            event["build"] = "1a2b3c4d5e6-12345"
        if len(segments[-1]) > SEGMENT_BYTES:
            segments.append(bytearray())
        segments[-1] += b"\n" + json.dumps(event, separators=(",", ":")).encode()
    for age, segment in enumerate(segments[::-1][:SEGMENTS]):
        (space.path / f"sdfg-launch/v1/local/journal/{age}").write_bytes(segment)
    return sum(segment.count(b"\n") for segment in segments[-SEGMENTS:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    commands = [["why"], ["why", "--json"], ["why", f"file{arguments.compiles - 1}.cpp"], ["report"], ["stats"]]
    rows = []
    for named in (True, False):
        with workspace() as space:
            row: list[object] = ["`run`" if named else "pauses", fill_journal(space, arguments.compiles, named)]
            for command in commands:
                times = [space.run([LAUNCHER, *command]).wall for _ in range(arguments.repeats)]
                row.append(f"{1000 * statistics.median(times):.0f} ms")
            rows.append(row)
    header = ["Build marked by", "Compiles", "`why`", "`why --json`", "`why SOURCE`", "`report`", "`stats`"]
    print_table("Answers about one very large build", header, rows)


if __name__ == "__main__":
    main()
