#!/usr/bin/env python3
"""A fresh CMake configure, each time as another CI job: bare, and through the shim a first, second and later time."""

from __future__ import annotations

import argparse
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import median

import debian
from common import GOOGLETEST, LAUNCHER, TOOLS, Workspace, print_table, workspace

CHECKS = {
    "check_include_file({}.h {})": "stdio stdlib string unistd fcntl dlfcn pthread sys/mman windows kqueue",
    "check_function_exists({} {})": "mmap fork strdup fdatasync pipe2 getrandom strlcpy",
    'check_symbol_exists({} "fcntl.h;errno.h" {})': "O_CLOEXEC F_FULLFSYNC ENOTSUP",
    "check_type_size({} {})": "int long size_t off_t",
    "check_cxx_compiler_flag({} {})": "-Wall -Wshadow -Wthread-safety -fno-rtti -std=c++17 -fopenmp",
}


def write_checks(folder: Path) -> Path:
    """A project with the thirty checks of a portable C library."""
    modules = ["IncludeFile", "FunctionExists", "SymbolExists", "TypeSize", "CXXCompilerFlag"]
    checks = [(call, subject) for call, subjects in CHECKS.items() for subject in subjects.split()]
    lines = ["cmake_minimum_required(VERSION 3.17)", "project(checks C CXX)"]
    lines += [f"include(Check{module})" for module in modules]
    lines += [call.format(subject, f"RESULT_{index}") for index, (call, subject) in enumerate(checks)]
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text("\n".join(lines) + "\n")
    return folder


PROJECTS: dict[str, Callable[[Workspace], list[str]]] = {
    "googletest": lambda _: [str(GOOGLETEST)],
    "leveldb": lambda _: [str(debian.source("leveldb")), *debian.CMAKE_LIBRARIES["leveldb"]],
    "30 checks": lambda space: [str(write_checks(space.path / "checks"))],
}


def measure(space: Workspace, project: list[str], generator: str, path: str, rounds: int) -> list[str]:
    def configure(*cmake: str) -> float:
        shutil.rmtree(space.path / "build", ignore_errors=True)
        job = dict.fromkeys(["HOSTNAME", "BUILD_NUMBER", "GIT_COMMIT"], uuid.uuid4().hex)
        return space.run([*cmake, *project, "-B", "build", "-G", generator], env={"PATH": path, **job}).wall

    # A probe that fails is run twice before it is served.
    first, second = configure(LAUNCHER, "cmake"), configure(LAUNCHER, "cmake")
    pairs = [(configure("cmake"), configure(LAUNCHER, "cmake")) for _ in range(rounds)]
    bare, again = (median(times) for times in zip(*pairs, strict=True))
    return [f"{bare:.2f}", f"{first:.2f}", f"{second:.2f}", f"{again:.2f}", f"{bare / again:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cmake", nargs="+", choices=["system", "cmake4"], default=["system", "cmake4"])
    parser.add_argument("--generator", nargs="+", default=["Unix Makefiles", "Ninja"])
    parser.add_argument("--only", nargs="+", choices=PROJECTS, default=list(PROJECTS))
    args = parser.parse_args()
    rows = []
    for project in args.only:
        for cmake in args.cmake:
            for generator in args.generator:
                with workspace() as space:
                    options = PROJECTS[project](space)
                    path = space.env["PATH"] if cmake == "system" else f"{TOOLS / cmake}/bin:{space.env['PATH']}"
                    rows.append([project, cmake, generator, *measure(space, options, generator, path, args.rounds)])
    header = ["Project", "CMake", "Generator", "Bare s", "First s", "Second s", "Later s", "Speed-up"]
    print_table("A fresh configure", header, rows)


if __name__ == "__main__":
    main()
