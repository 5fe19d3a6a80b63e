#!/usr/bin/env python3
"""DaCe's native build step on new programs: bare, under `sdfg-launch run`, and with DaCe 2's own caches."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from common import LAUNCHER, TOOLS, Workspace, print_table, workspace

Program = dict[str, Any]


@dataclass
class Setup:
    label: str
    dace: str
    launched: bool
    env: dict[str, str]
    # The programs of each round. The first round starts with empty caches.
    rounds: list[list[Program]] = field(default_factory=list)

    def run_round(self, space: Workspace, workload: list[str]) -> None:
        # Debug information names the folder, so libraries can be compared only if all share one.
        folder = space.path / "programs"
        shutil.rmtree(folder, ignore_errors=True)
        tools = TOOLS / self.dace / "bin"
        command = [str(tools / "python"), *workload, "--json", "--keep", str(folder), "--salt", str(len(self.rounds))]
        env = {**space.env, "LANG": "C.UTF-8", **self.env}
        # DaCe 2 would keep its caches in /dev/shm, from one benchmark to the next.
        env["DACE_BUILD_CACHE_DIR"] = str(space.path / f"dace-cache-{self.launched}")
        env["PATH"] = f"{tools}:{env['PATH']}"
        launcher = [LAUNCHER, "run", "--"] if self.launched else []
        done = subprocess.run(launcher + command, cwd=space.path, env=env, stdout=subprocess.PIPE, check=True)
        self.rounds.append(json.loads(done.stdout.splitlines()[-1])["programs"])

    def steady(self, figure: str = "wall_s") -> float:
        return float(median(program[figure] for programs in self.rounds[1:] for program in programs))

    def libraries(self) -> list[object]:
        return [program.get("libraries") for programs in self.rounds for program in programs]


def compare(title: str, setups: list[Setup], workload: list[str], rounds: int) -> None:
    """The first setup is the bare one, and the second the same under the launcher."""
    with workspace() as space:
        for _ in range(1 + rounds):
            for setup in setups:
                setup.run_round(space, workload)
                space.wait_for_background()
    bare, launched = setups[:2]
    rows = [
        [
            setup.label,
            f"{setup.steady():.3f}",
            f"{setup.steady('cpu_s'):.3f}",
            f"{bare.steady() / setup.steady():.2f}×",
            ", ".join(f"{program['wall_s']:.2f}" for program in setup.rounds[0]),
        ]
        for setup in setups
    ]
    print_table(title, ["Per program", "Wall s", "Waited-for CPU s", "Speed-up", "From an empty cache, wall s"], rows)
    if all(bare.libraries()) and "--gpu" not in workload:
        same = sum(one == other for one, other in zip(bare.libraries(), launched.libraries(), strict=True))
        print(f"\nLibraries identical to bare: {same} of {len(bare.libraries())} programs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="after the round that warms the caches")
    parser.add_argument("--build-type", nargs="+", default=["RelWithDebInfo", "Release"])
    parser.add_argument("--gpu", action="store_true", help="instead, compile a CUDA program with DaCe 2")
    parser.add_argument("--workload", type=Path, default=Path(__file__).with_name("dace_kernels.py"))
    parser.add_argument("--only", nargs="+", metavar="PROGRAM")
    args = parser.parse_args()
    workload = [str(args.workload.resolve()), *(["--only", *args.only] if args.only else [])]
    if args.gpu:
        cuda = TOOLS / "cuda13"
        env = {"DACE_compiler_cuda_cuda_arch": "80", "DACE_compiler_cuda_backend": "cuda"}
        env |= {"DACE_compiler_cuda_path": str(cuda), "CUDACXX": str(cuda / "bin/nvcc")}
        setups = [Setup("DaCe 2", "dace2", False, env), Setup("DaCe 2, sdfg-launch", "dace2", True, env)]
        compare(
            "A CUDA program", setups, [*workload, "--gpu", *([] if args.only else ["--only", "blend"])], args.rounds
        )
        return
    for build_type in args.build_type:
        env = {"DACE_compiler_build_type": build_type}
        setups = [
            Setup("DaCe 1", "dace1", False, env),
            Setup("DaCe 1, sdfg-launch", "dace1", True, env),
            Setup("DaCe 2", "dace2", False, env),
        ]
        compare(f"DaCe programs, {build_type}", setups, workload, args.rounds)


if __name__ == "__main__":
    main()
