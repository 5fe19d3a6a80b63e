#!/usr/bin/env python3
"""Compiling with NVRTC: headers found by failure, as Jitify does, against a bundle; and what each library costs."""

from __future__ import annotations

import argparse
import ctypes
import json
import posixpath
import re
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from common import LAUNCHER, TOOLS, Workspace, print_table, workspace

KERNEL = """#include <glm/glm.hpp>
extern "C" __global__ void transform(glm::vec4* points, glm::mat4 matrix) {
    points[threadIdx.x] = glm::normalize(glm::inverse(matrix) * points[threadIdx.x]);
}
"""
EIGEN_KERNEL = """#include <Eigen/Dense>
extern "C" __global__ void transform(Eigen::Vector4f* points, Eigen::Matrix4f matrix) {
    points[threadIdx.x] = (matrix.inverse() * points[threadIdx.x]).normalized();
}
"""
OPTIONS = ["-std=c++17", "-arch=compute_80", "-default-device"]
MISSING = re.compile(r'^(.*)\(\d+\): catastrophic error: (?:cannot|could not) open source file "(.*?)"', re.MULTILINE)


class Nvrtc:
    def __init__(self, version: str) -> None:
        self.library = ctypes.CDLL(str(TOOLS / f"cuda{version}/lib/libnvrtc.so"))
        self.calls = 0

    def compile(self, source: str, headers: dict[str, str]) -> tuple[str, str]:
        """The PTX, which is empty after a failure, and the log."""

        def array(texts: Iterable[str]) -> ctypes.Array[ctypes.c_char_p]:
            items = [text.encode() for text in texts]
            return (ctypes.c_char_p * len(items))(*items)

        def fetch(what: str) -> str:
            size = ctypes.c_size_t()
            getattr(self.library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
            text = ctypes.create_string_buffer(size.value)
            getattr(self.library, f"nvrtcGet{what}")(program, text)
            return text.value.decode()

        self.calls += 1
        program = ctypes.c_void_p()
        contents, names = array(headers.values()), array(headers)
        self.library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", len(headers), contents, names)
        failed = self.library.nvrtcCompileProgram(program, len(OPTIONS), array(OPTIONS))
        result = "" if failed else fetch("PTX"), fetch("ProgramLog")
        self.library.nvrtcDestroyProgram(ctypes.byref(program))
        return result


def by_failure(nvrtc: Nvrtc, folder: Path, stand_ins: dict[str, str]) -> str:
    """Each file is added once, under one name, which is the fewest compiles that this method can take."""
    headers: dict[str, str] = {}
    while True:
        ptx, log = nvrtc.compile(KERNEL, headers)
        if ptx:
            return ptx
        missing = MISSING.search(log)
        if not missing:
            raise RuntimeError(log)
        name = missing[2]
        text = stand_ins[name] if name in stand_ins else (folder / name).read_text(encoding="utf-8-sig")

        def resolve(include: re.Match[str], includer: str = name) -> str:
            return f'#include "{posixpath.normpath(posixpath.join(posixpath.dirname(includer), include[1]))}"'

        headers[name] = text if name in stand_ins else re.sub(r'#\s*include\s*"(.*?)"', resolve, text)


def make_bundle(space: Workspace, version: str, flags: list[str], env: dict[str, str]) -> Path:
    cuda = {"12": "12.6", "13": "13.2"}[version]
    space.run([LAUNCHER, "headers", "k.cu", "-I.", *OPTIONS, *flags, "--cuda", cuda, "--json", "-o", "k.json"], env=env)
    return space.path / "k.json"


def measure(version: str, repeats: int) -> None:
    nvrtc = Nvrtc(version)
    with workspace() as space:
        (space.path / "k.cu").write_text(KERNEL)
        (space.path / "glm").symlink_to("/usr/include/glm")
        headers = json.loads(make_bundle(space, version, [], {}).read_text())["headers"]
        stand_ins = {header["name"]: header["content"] for header in headers if not header["name"].startswith("glm/")}
        # Loading the library is the same for every method, and is left out.
        nvrtc.compile("", {})
        own: list[float] = []

        def bundled(flags: list[str], env: dict[str, str]) -> str:
            started = time.perf_counter()
            bundle = json.loads(make_bundle(space, version, flags, env).read_text())
            own.append(time.perf_counter() - started)
            texts = {header["name"]: header["content"] for header in bundle["headers"]}
            return nvrtc.compile(bundle["source"]["content"], texts)[0]

        fresh = {"SDFG_LAUNCH_RECACHE": "1"}
        methods: list[tuple[str, int, Callable[[], str]]] = [
            ("Discovery by failure", 1, lambda: by_failure(nvrtc, space.path, stand_ins)),
            ("Bundle, not cached", repeats, lambda: bundled([], fresh)),
            ("Bundle, cached", repeats, lambda: bundled([], {})),
            ("Flattened, not cached", repeats, lambda: bundled(["--flatten"], fresh)),
        ]
        rows, results, baseline = [], set(), 0.0
        for name, count, method in methods:
            nvrtc.calls, times = 0, []
            own.clear()
            for _ in range(count):
                started = time.perf_counter()
                results.add(method())
                times.append(time.perf_counter() - started)
            seconds = statistics.median(times)
            baseline = baseline or seconds
            ours = f"{1000 * statistics.median(own):.0f} ms" if own else ""
            rows.append([name, nvrtc.calls // count, f"{seconds:.2f} s", ours, f"{baseline / seconds:.1f}x"])
        if len(results) != 1:
            raise RuntimeError("the methods gave different PTX")
        header = ["Method", "Compiles", "Time", "Of which bundling", "Faster by"]
        print_table(f"A GLM kernel with NVRTC {version}; all give the same PTX", header, rows)


def measure_libraries(version: str, repeats: int) -> None:
    nvrtc = Nvrtc(version)
    nvrtc.compile("", {})
    newest = TOOLS / "libraries/include"
    cases = [
        ("GLM 0.9.9", KERNEL, Path("/usr/include/glm"), []),
        ("GLM 1.0", KERNEL, newest / "glm", []),
        ("GLM 1.0 on libcu++", KERNEL, newest / "glm", ["--at-run-time=kernel.cu"]),
        ("Eigen 3.4", EIGEN_KERNEL, Path("/usr/include/eigen3/Eigen"), []),
        ("Eigen 5", EIGEN_KERNEL, newest / "eigen3/Eigen", []),
    ]
    rows = []
    for name, kernel, folder, choice in cases:
        with workspace() as space:
            (space.path / "k.cu").write_text(kernel)
            (space.path / folder.name).symlink_to(folder)
            flags = [*choice, f"--toolkit={TOOLS}/cuda{version}"]
            bundle = json.loads(make_bundle(space, version, flags, {}).read_text())
            texts = {header["name"]: header["content"] for header in bundle["headers"]}
            times = []
            for _ in range(repeats):
                started = time.process_time()
                ptx, log = nvrtc.compile(bundle["source"]["content"], texts)
                times.append(time.process_time() - started)
                if not ptx:
                    raise RuntimeError(log)
            rows.append([name, len(texts), f"{statistics.median(times):.2f} s"])
    print_table(f"One kernel from a bundle with NVRTC {version}", ["Library", "Headers", "NVRTC's CPU time"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", nargs="+", choices=["12", "13"], default=["13", "12"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only-libraries", action="store_true", help="skip the slow discovery by failure")
    arguments = parser.parse_args()
    for version in arguments.cuda:
        if not arguments.only_libraries:
            measure(version, arguments.repeats)
        measure_libraries(version, arguments.repeats)


if __name__ == "__main__":
    main()
