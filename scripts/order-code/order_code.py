#!/usr/bin/env python3
"""Writes src/hot_code.ld, which puts the functions that most calls run side by side. It needs x86-64 and lld's map.

Linux maps a program 64 KiB at a time, and unmaps all that at its end. With its functions spread over all of the
program, that would be a fifth of a hit.
"""

from __future__ import annotations

import os
import re
import struct
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
LAUNCHER = REPOSITORY / "target/release/sdfg-launch"
MAP = REPOSITORY / "target/sdfg-launch.map"
SOURCES = {
    "a.h": "#pragma once\n#define ONE 1\nint one(void); // A comment.\n",
    "a.c": '#include <stdio.h>\n#include "a.h"\n#if ONE\nint main(void) { int unused; return printf("EDIT"); }\n#endif\n',
    "a.cpp": '#include <string>\n#include "a.h"\nstd::string text() { return "EDIT"; }\n',
    "conftest.c": "#include <stdlib.h>\nint main(void) { return EDIT; }\n",
    "a.f90": "subroutine a\n  print *, EDIT\nend\n",
}
COMPILES = [
    f"{compiler} -DA=1 -I. -isystem system -O2 -g -Wall -fPIC -MD -MT a.o -MF a.o.d -o a.o -c {source}"
    for compiler, source in [("g++", "a.cpp"), ("clang++", "a.cpp"), ("g++ -std=c++17 -O0", "a.cpp"), ("gcc", "a.c")]
]
TRACED = ["gcc a.o -o a", "gcc -o conftest -O2 conftest.c", "gcc -E conftest.c", "gfortran -c a.f90 -o f.o"]


def sections() -> dict[int, tuple[str, int]]:
    """Builds the launcher. Returns the name and size of each function's section, by its address."""
    MAP.unlink(missing_ok=True)
    (REPOSITORY / "src/main.rs").touch()
    build = ["cargo", "rustc", "--release", "--bin", "sdfg-launch", "--", f"-Clink-arg=-Wl,-Map={MAP}"]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    rows = re.findall(r"^ *(\w+) +\w+ +(\w+) +\d+ +\S+:\((\.text\.\S+)\)$", MAP.read_text(), re.MULTILINE)
    return {int(address, 16): (name, int(size, 16)) for address, size, name in rows if size != "0"}


def pattern(name: str) -> str:
    """The name without the hashes that change with the compiler and the crates' versions."""
    name = re.sub(r"17h[0-9a-f]{16}E.*", "17h*", name)
    return re.sub(r"Cs[0-9A-Za-z]{8,12}_", "Cs*_", re.sub(r"(\.llvm)?\.\d+$", "*", name))


def run_all(folder: Path, lines: list[str], edit: int, is_watched: bool) -> None:
    if edit:
        for name, text in SOURCES.items():
            (folder / name).write_text(text.replace("EDIT", str(edit)))
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "SDFG_LAUNCH_DIR": str(folder / "cache")}
    if is_watched:
        environment["LD_PRELOAD"] = str(folder / "first_calls.so")
    for line in lines:
        compiler, *flags = line.split()
        # `run` starts the launcher by this name.
        caught = ["via-sdfg-launch", f"/usr/bin/{compiler}"] if compiler == "gcc" else [str(LAUNCHER)]
        words = [*caught, compiler, *flags]
        subprocess.run(words, executable=LAUNCHER, cwd=folder, env=environment, capture_output=True, check=True)


def take_log(folder: Path) -> set[int]:
    log = (folder / "log").read_bytes()
    (folder / "log").unlink()
    return {offset for (offset,) in struct.iter_unpack("Q", log)}


def watch(folder: Path, functions: list[int]) -> list[set[int]]:
    """The functions that hits of compiles run, and those of all other common calls."""
    (folder / "functions").write_text("".join(f"{address}\n" for address in functions))
    files = [f'-DFUNCTIONS="{folder}/functions"', f'-DLOG="{folder}/log"']
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", *files]
    subprocess.run(["gcc", *flags, HERE / "first_calls.c", "-o", folder / "first_calls.so"], check=True)
    run_all(folder, COMPILES + TRACED, edit=1, is_watched=False)
    # Files are trusted by their stats only after two seconds.
    time.sleep(3)
    run_all(folder, COMPILES, edit=0, is_watched=True)
    run_all(folder, COMPILES, edit=0, is_watched=True)
    hits = take_log(folder)
    for edit in (2, 0, 3):
        run_all(folder, COMPILES + TRACED, edit, is_watched=True)
    return [hits, take_log(folder)]


def main() -> None:
    functions = sections()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        hits, others = ({pattern(functions[at][0]) for at in ran} for ran in watch(Path(folder), list(functions)))
    # The instances of a generic function share a pattern, and only a few of them are hot.
    sizes: Counter[str] = Counter()
    for name, size in functions.values():
        sizes[pattern(name)] += size
    groups = [sorted(hits), sorted(others - hits)]
    print("KiB:", *(sum(sizes[name] for name in group) >> 10 for group in groups))
    lists = "".join("    *(\n" + "".join(f"{name}\n" for name in group) + "    )\n" for group in groups)
    head = "/* scripts/order-code/order_code.py writes this file: first what a hit runs, and then what a miss does. */"
    script = f"{head}\nSECTIONS {{\n  .text.hot : {{\n{lists}  }}\n}} INSERT BEFORE .text;\n"
    (REPOSITORY / "src/hot_code.ld").write_text(script)


if __name__ == "__main__":
    main()
