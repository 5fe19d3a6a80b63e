"""Real projects for the benchmarks, from Debian's source packages."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from common import TOOLS

SOURCES = TOOLS / "sources"

# What CMake needs to build each library alone, without its tests.
CMAKE_LIBRARIES = {
    "leveldb": ["-DLEVELDB_BUILD_TESTS=OFF", "-DLEVELDB_BUILD_BENCHMARKS=OFF"],
    "yaml-cpp": ["-DYAML_CPP_BUILD_TESTS=OFF", "-DYAML_CPP_BUILD_TOOLS=OFF"],
    "abseil": ["-DBUILD_TESTING=OFF", "-DCMAKE_CXX_STANDARD=17", "-DABSL_PROPAGATE_CXX_STD=ON"],
}


def needed_flags(package: str) -> str:
    """Older sources count on a header that today's standard library no longer includes by the way."""
    return "" if package == "leveldb" else "-include cstdint"


def source(package: str) -> Path:
    """The unpacked and patched source, which is downloaded once. Copy it before you edit it."""
    folder = SOURCES / package
    if not folder.exists():
        SOURCES.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=SOURCES) as download:
            subprocess.run([*apt(), "source", "--download-only", package], cwd=download, check=True)
            (description,) = Path(download).glob("*.dsc")
            subprocess.run(["dpkg-source", "-q", "-x", description, "tree"], cwd=download, check=True)
            Path(download, "tree").rename(folder)
    return folder


def apt() -> list[str]:
    """apt with a list of source packages of its own, so that the system's lists stay as they are."""
    lists, sources = SOURCES / "lists", SOURCES / "sources.list"
    settings = {"Etc::SourceList": sources, "Etc::SourceParts": "-", "State::Lists": lists, "Cache": lists}
    command = ["apt-get", "-qq", *(f"-oDir::{name}={value}" for name, value in settings.items())]
    if not any(lists.glob("*Sources*")):
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        describe = ["apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main"]
        main = subprocess.check_output([*describe, "Origin: Debian", "Label: Debian", "Component: main"], text=True)
        sources.write_text(min(main.splitlines(), key=len) + "\n")
        subprocess.run([*command, "update"], check=True)
    return command
