#!/usr/bin/env python3
"""Runs `verify` with pch=eager and -Wall -Wextra over real code, with absolute and with relative paths."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from common import GOOGLETEST, LAUNCHER, TOOLS, Workspace, print_table, workspace
from debian import CMAKE_LIBRARIES
from pch_libraries import COMPILERS, configure
from programs import programs

# A source, and the flags that it needs.
Compile = tuple[Path, list[str]]

ON_LIBRARIES = {
    "fmt.cpp": '#include <string>\n#include <fmt/format.h>\nstd::string f(int n) { return fmt::format("{:>4}", n); }\n',
    "eigen.cpp": "#include <Eigen/Core>\ndouble f(const Eigen::Matrix3d &m) { return (m * m).trace(); }\n",
    "boost.cpp": "#include <boost/optional.hpp>\n#include <boost/container/small_vector.hpp>\n"
    "int f(boost::optional<int> n) { return boost::container::small_vector<int, 2>(2, *n).back(); }\n",
    "spdlog.cpp": '#include <memory>\n#include <spdlog/spdlog.h>\nvoid f(int n) { spdlog::info("n is {}", n); }\n',
}

# Each set is tried on one source of yaml-cpp. A flag joins the allow list once it passes here.
FLAG_SETS = [
    "-O1 -g -fsanitize=address,undefined -fno-omit-frame-pointer",
    "-O0 -g -gsplit-dwarf --coverage -frandom-seed=1",
    "-O1 -fsanitize=thread -include cstddef -std=c++20 -fopenmp -ffast-math -fvisibility=hidden -fwrapv -march=x86-64-v3",
    # Debian's, Fedora's and conda's.
    (
        "-O2 -g -fstack-protector-strong -fstack-clash-protection -fcf-protection -Wformat -Werror=format-security "
        "-Wdate-time -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=2 -D_GLIBCXX_ASSERTIONS -fasynchronous-unwind-tables "
        "-fvisibility-inlines-hidden -fmessage-length=0 -ftree-vectorize -fPIC -fno-plt -ffunction-sections -pipe"
    ),
]

# Mistakes after a prefix of <map> and <string>.
MISTAKES = [
    "std::string s; auto n = s.szie();",
    "std::strng s;",
    "void f(std::string s) { s.push_bak('x'); }",
    "void f(std::string s) { s.append(1.5, 2, 3, 4); }",
    "std::map<int> m;",
    "struct A {}; void f(std::string s) { s + A(); }",
    "std::vector<int> v; int n = EXIT_SUCESS;",
    "struct A {}; void f() { std::map<A, int>()[A()]; }",
]


def write(folder: Path, name: str, text: str) -> Path:
    (folder / name).write_text(text)
    return folder / name


def library(space: Workspace, name: str) -> list[Compile]:
    folder = Workspace(space.path / name, space.env)
    if not folder.path.exists():
        folder.path.mkdir()
        entries = configure(folder, name, "gcc12", "")
        kept = [(it.file, [w for w in it.words if re.match("-[ID]|-f|-std|-include$|cstdint$", w)]) for it in entries]
        write(folder.path, "compiles.json", json.dumps(kept, default=str))
    return [(Path(path), flags) for path, flags in json.loads((folder.path / "compiles.json").read_text())]


def compiles(space: Workspace, group: str) -> list[Compile]:
    if group in CMAKE_LIBRARIES:
        return library(space, group)
    if group == "googletest":
        includes = [f"-I{GOOGLETEST / part / sub}" for part in ("googletest", "googlemock") for sub in ("include", "")]
        files = sorted(path for path in GOOGLETEST.rglob("*.cc") if b'.cc"\n' not in path.read_bytes())
        return [(path, [*includes, "-std=c++14"]) for path in files if path.stat().st_size < 20_000]
    if group == "programs":
        return [(write(space.path, name, text), flags) for name, text, flags in programs()]
    if group == "libraries":
        flags = [f"-I{TOOLS / 'headers/include'}", "-I/usr/include/eigen3", "-std=c++17", "-DSPDLOG_COMPILED_LIB"]
        return [(write(space.path, name, text), flags) for name, text in ON_LIBRARIES.items()]
    if group == "flags":
        path, flags = next(entry for entry in library(space, "yaml-cpp") if entry[0].name == "tag.cpp")
        return [(path, [*flags, *more.split()]) for more in FLAG_SETS]
    start = "#include <map>\n#include <string>\n"
    return [(write(space.path, f"mistake{n}.cpp", f"{start}{code}\n"), []) for n, code in enumerate(MISTAKES)]


def entry(folder: Path, compiler: str, compile: Compile, number: int) -> dict[str, object]:
    """The compiles take turns at absolute and relative paths, and at the levels of optimization."""
    path, flags = compile
    words = [*flags, "-c", str(path)]
    if not any(flag.startswith("-O") for flag in flags):
        words += ["-O0 -g", "-O2", "-O0"][number % 3].split()
        if number % 2:
            words = [re.sub("^(-I|)(/.*)", lambda it: it[1] + os.path.relpath(it[2], folder), word) for word in words]
    return {"directory": str(folder), "file": str(path), "arguments": [compiler, "-Wall", "-Wextra", *words]}


def main() -> int:
    groups = [*CMAKE_LIBRARIES, "googletest", "libraries", "programs", "flags", "mistakes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups)
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    parser.add_argument("--sample", type=int, default=sys.maxsize, help="check only this many of each group")
    parser.add_argument("--jobs", default="2")
    args = parser.parse_args()
    rows, failed = [], False
    with workspace() as space:
        for group, (turn, compiler) in [(group, it) for group in args.groups for it in enumerate(args.compilers)]:
            every = compiles(space, group)
            # Each compiler gets a sample of its own.
            step = max(1, len(every) // args.sample)
            chosen = every[(turn + 1) * step // (len(args.compilers) + 1) :: step][: args.sample]
            entries = [entry(space.path, COMPILERS[compiler], it, n + turn) for n, it in enumerate(chosen)]
            write(space.path, "compile_commands.json", json.dumps(entries))
            # `verify` leaves the statistics alone, so the log tells which compiles had a PCH.
            log = space.path / f"{group}-{compiler}.log"
            env = {**space.env, "SDFG_LAUNCH_PCH": "eager", "SDFG_LAUNCH_LOG": str(log)}
            verify = [LAUNCHER, "verify", str(space.path), "--jobs", args.jobs]
            done = subprocess.run(verify, env=env, stdout=subprocess.PIPE, text=True, check=False)
            progress, _, summary = done.stdout.rpartition("\n\n")
            print(*(line for line in progress.splitlines() if "[" != line[:1] or "DIFF" in line), file=sys.stderr)
            verdicts = "; ".join(line.strip() for line in summary.splitlines())
            rows.append([group, compiler, log.read_bytes().count(b"PCH: Some(Used"), verdicts])
            print(*rows[-1], file=sys.stderr, flush=True)
            failed |= done.returncode != 0
    print_table("Differential run", ["Sources", "Compiler", "Used a PCH", "Verdicts"], rows)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
