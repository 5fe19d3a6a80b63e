"""Builds small DaCe programs, checks them against numpy, and prints the time of each native build as JSON.

Runs in a Python that has DaCe; dace_build.py and the tests start it. Parsing and code generation are not timed.
"""

import argparse
import hashlib
import json
import resource
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

# The linters' Python has neither package.
dace: Any = import_module("dace")
np: Any = import_module("numpy")

N = dace.symbol("N")
SIZE = 40


def blend(a: Any, b: Any, out: Any) -> None:
    out[:] = 0.25 * a + 0.75 * b


def differences(a: Any, b: Any, out: Any) -> None:
    out[1:] = a[1:] - b[:-1]


def reverse(a: Any, b: Any, out: Any) -> None:
    for i in dace.map[0:N]:
        out[i] = a[N - 1 - i] * b[i]


def weighted_total(a: Any, b: Any, out: Any) -> None:
    out[:] = a / np.sum(b)


def decay(a: Any, b: Any, out: Any) -> None:
    for i in range(1, N):
        out[i] = 0.5 * out[i - 1] + a[i] * b[i]


def larger_root(a: Any, b: Any, out: Any) -> None:
    out[:] = np.sqrt(np.maximum(a, b))


def pair_sums(a: Any, b: Any, out: Any) -> None:
    for i, j in dace.map[0:N, 0:N]:
        out[i] += a[i] * b[j]


def gaussian(a: Any, b: Any, out: Any) -> None:
    out[:] = np.exp(-(a - b) * (a - b))


# Each kernel, and what a zeroed `out` must hold after it.
KERNELS: dict[Callable[..., None], Callable[[Any, Any], Any]] = {
    blend: lambda a, b: (a + 3 * b) / 4,
    differences: lambda a, b: np.append(0, a[1:] - b[:-1]),
    reverse: lambda a, b: a[::-1] * b,
    weighted_total: lambda a, b: a / b.sum(),
    decay: lambda a, b: np.convolve(np.append(0, (a * b)[1:]), 0.5 ** np.arange(SIZE))[:SIZE],
    larger_root: lambda a, b: np.maximum(a, b) ** 0.5,
    pair_sums: lambda a, b: a * b.sum(),
    gaussian: lambda a, b: np.exp(-((a - b) ** 2)),
}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build(kernel: Callable[..., None], salt: int, folder: Path, gpu: bool) -> dict[str, object]:
    """A GPU program is only compiled, so that it needs no GPU."""
    kernel.__annotations__ = dict.fromkeys(["a", "b", "out"], dace.float64[N])
    sdfg = dace.program(kernel).to_sdfg()
    # The name is in every exported symbol, so no cache has seen the source.
    sdfg.name = f"{kernel.__name__}_{salt}"
    sdfg.build_folder = str(folder / sdfg.name)
    if gpu:
        sdfg.apply_gpu_transformations()
    compiler = import_module("dace.codegen.compiler")
    native_build = compiler.configure_and_compile
    result: dict[str, object] = {"name": kernel.__name__}

    def timed(*args: Any, **kwargs: Any) -> Any:
        wall, cpu = time.perf_counter(), children_cpu()
        library = native_build(*args, **kwargs)
        result.update(wall_s=time.perf_counter() - wall, cpu_s=children_cpu() - cpu)
        libraries = sorted(Path(library).parent.glob("*.so"))
        result["libraries"] = [hashlib.sha256(path.read_bytes()).hexdigest() for path in libraries]
        return library

    with mock.patch.object(compiler, "configure_and_compile", timed):
        compiled = sdfg.compile(return_program_handle=False) if gpu else sdfg.compile()
    if not gpu:
        a, b = np.random.default_rng(salt).random((2, SIZE))
        out = np.zeros(SIZE)
        compiled(a=a.copy(), b=b.copy(), out=out, N=SIZE)
        np.testing.assert_allclose(out, KERNELS[kernel](a, b), atol=1e-12)
    return result


def main() -> None:
    kernels = {kernel.__name__: kernel for kernel in KERNELS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, required=True, metavar="DIR", help="the folder to build in")
    parser.add_argument("--salt", type=int, default=0, help="another number gives other sources")
    parser.add_argument("--only", nargs="+", choices=kernels, default=list(kernels))
    parser.add_argument("--gpu", action="store_true", help="compile for CUDA, and run nothing")
    parser.add_argument("--json", action="store_true", help="the only format there is")
    args = parser.parse_args()
    print(
        json.dumps({"programs": [build(kernels[name], args.salt, args.keep.resolve(), args.gpu) for name in args.only]})
    )


if __name__ == "__main__":
    main()
