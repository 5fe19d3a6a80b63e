#!/usr/bin/env python3
"""A second isolated install of a scikit-build-core and pybind11 package, beside ccache.

Each install has new folders for the source, the build and the build's environment. The times cover the whole command.
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import subprocess
import sys
import tarfile
from pathlib import Path

from common import CCACHE, LAUNCHER, TOOLS, Workspace, print_table, workspace

HOME = TOOLS / "installers"
WHEELS = HOME / "wheels"
INSTALLERS = {"pip": [HOME / "bin/pip", "install"], "uv": [HOME / "bin/uv", "pip", "install", "--python", HOME]}

PYPROJECT = """\
[build-system]
requires = ["scikit-build-core", "pybind11"]
build-backend = "scikit_build_core.build"

[project]
name = "shapes"
version = "1.0"
"""

CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.18)
project(shapes CXX)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB sources *.cpp)
pybind11_add_module(shapes ${sources})
install(TARGETS shapes DESTINATION .)
"""

PART = """\
#include <numeric>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

struct Polygon@ {
    std::vector<double> sides;
    double perimeter() const { return std::accumulate(sides.begin(), sides.end(), 0.0); }
};

void bind@(pybind11::module_ &module) {
    pybind11::class_<Polygon@>(module, "Polygon@")
        .def(pybind11::init<std::vector<double>>())
        .def_readwrite("sides", &Polygon@::sides)
        .def("perimeter", &Polygon@::perimeter);
}
"""


def install_tools() -> None:
    if not WHEELS.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
        subprocess.run([HOME / "bin/pip", "install", "-q", "--upgrade", "pip", "uv"], check=True)
        subprocess.run([HOME / "bin/pip", "download", "-q", "-d", WHEELS, "scikit-build-core", "pybind11"], check=True)


def write_package(folder: Path, parts: int) -> Path:
    source = folder / "shapes-1.0"
    source.mkdir()
    (source / "pyproject.toml").write_text(PYPROJECT)
    (source / "CMakeLists.txt").write_text(CMAKE_LISTS)
    for number in range(parts):
        (source / f"part{number}.cpp").write_text(PART.replace("@", str(number)))
    declarations = "".join(f"void bind{number}(pybind11::module_ &);\n" for number in range(parts))
    calls = "".join(f"bind{number}(module); " for number in range(parts))
    main = f"#include <pybind11/pybind11.h>\n{declarations}PYBIND11_MODULE(shapes, module) {{ {calls}}}\n"
    (source / "main.cpp").write_text(main)
    with tarfile.open(archive := folder / "shapes-1.0.tar.gz", "w:gz") as package:
        package.add(source, source.name)
    return archive


def install(space: Workspace, installer: str, cache: str, package: Path) -> float:
    """The installer's own cache is off, since it would keep the finished wheel."""
    target = space.path / "installed"
    shutil.rmtree(target, ignore_errors=True)
    command = [*INSTALLERS[installer], "--no-cache-dir", "--no-index", "-f", WHEELS, "--target", target, package]
    env = {"TMPDIR": str(space.path), "PATH": "/usr/bin:/bin"}
    if cache == "ccache":
        env |= {"CMAKE_CXX_COMPILER_LAUNCHER": CCACHE, "CCACHE_BASEDIR": str(space.path), "CCACHE_NOHASHDIR": "1"}
    else:
        command, env = [LAUNCHER, "run", "--", *command], {**env, "SDFG_LAUNCH_RELOCATE": "auto"}
    seconds = space.run([str(word) for word in command], env=env).wall
    space.wait_for_background()
    space.run([HOME / "bin/python", "-c", "import shapes; assert shapes.Polygon0([3, 4]).perimeter() == 7"], target)
    return seconds


def measure(installer: str, options: argparse.Namespace) -> list[str]:
    with workspace() as space:
        package = write_package(space.path, options.sources - 1)
        first, later = {}, {}
        for cache in ("sdfg-launch", "ccache"):
            first[cache] = install(space, installer, cache, package)
            later[cache] = statistics.median(install(space, installer, cache, package) for _ in range(options.rounds))
    times = [f"{seconds[cache]:.1f} s" for seconds in (first, later) for cache in seconds]
    return [installer, *times, f"{later['ccache'] / later['sdfg-launch']:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--installers", nargs="+", choices=INSTALLERS, default=list(INSTALLERS))
    parser.add_argument("--sources", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    install_tools()
    header = ["Installer", "First, sdfg-launch", "First, ccache", "Second, sdfg-launch", "Second, ccache", "Speed"]
    rows = [measure(installer, options) for installer in options.installers]
    print_table(f"An isolated install of a pybind11 package with {options.sources} sources", header, rows)


if __name__ == "__main__":
    main()
