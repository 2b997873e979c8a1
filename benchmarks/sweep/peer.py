"""peer.py GRIDFIT [MATMUL.cu]: exhaustive sweeps by gridfit and Kernel Tuner, with cold caches."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import kernel_tuner
import numpy as np

Result = TypeVar("Result")


@dataclass
class Case:
    file: Path  # named after its kernel, which takes the arrays and then n
    n: int
    lengths: list[int]
    space: dict[str, list[int]]
    divisors: dict[str, list[str]]


def sweep_with_gridfit(case: Case) -> tuple[int, ...]:
    """Returns the fastest configuration."""
    command = [sys.argv[1], "sweep", str(case.file), "--exhaustive", "--json=-"]
    command += ["--size=" + ",".join("n" for _ in case.divisors)]
    command += [f"--param={name}={values}" for name, values in case.space.items()]
    command += [f"--grid-div-{axis}={','.join(names)}" for axis, names in case.divisors.items()]
    command += [f"--arg=float a{i}[{length}] = random" for i, length in enumerate(case.lengths)]
    report = json.loads(subprocess.check_output([*command, f"--arg=int n = {case.n}"]))
    return tuple(report["best"]["configuration"].values())


def sweep_with_kernel_tuner(case: Case) -> dict[tuple[int, ...], float]:
    """Returns the milliseconds of each successful configuration."""
    random = np.random.default_rng(1)
    results, _ = kernel_tuner.tune_kernel(
        case.file.stem,
        case.file.read_text(),
        [case.n for _ in case.divisors],
        [*(random.random(length, np.float32) for length in case.lengths), np.int32(case.n)],
        case.space,
        lang="cupy",
        quiet=True,
        **{f"grid_div_{axis}": names for axis, names in case.divisors.items()},
    )
    successful = [result for result in results if isinstance(result.get("time"), float)]
    return {tuple(result[name] for name in case.space): result["time"] for result in successful}


def time_sweep(tuner: Callable[[Case], Result], case: Case) -> tuple[float, Result]:
    start = time.perf_counter()
    result = tuner(case)
    return time.perf_counter() - start, result


def make_cases() -> list[Case]:
    directory = Path(__file__).parent
    tiled = {axis: [f"block_size_{axis}", f"tile_{axis}"] for axis in "xy"}
    tiles = [1, 2, 4, 8]
    matmul = {"block_size_x": [8, 16, 32], "block_size_y": [4, 8, 16, 32], "tile_x": tiles, "tile_y": tiles}
    convolve = {"block_size_x": [16, 32], "block_size_y": [4, 8, 16], "tile_x": tiles[:3], "tile_y": tiles}
    gravity = {"block_size_x": [64, 128, 256, 512], "each": tiles, "staged": [0, 1]}
    return [
        *(Case(Path(file), 2048, [2048**2] * 3, matmul | {"depth": [8, 16]}, tiled) for file in sys.argv[2:]),
        Case(directory / "convolve.cu", 4096, [4096**2, 4102**2, 49], convolve, tiled),
        Case(directory / "gravity.cu", 2**18, [2**18, 2**20], gravity, {"x": ["block_size_x", "each"]}),
    ]


def main() -> None:
    print("| kernel | configurations | best, ms | gridfit, s | Kernel Tuner, s | ratio | winner over best |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in make_cases():
        gridfit_seconds, winner = time_sweep(sweep_with_gridfit, case)
        kernel_tuner_seconds, times = time_sweep(sweep_with_kernel_tuner, case)
        best = min(times.values())
        print(
            f"| {case.file.stem} | {math.prod(map(len, case.space.values()))} | {best:.2f} "
            f"| {gridfit_seconds:.1f} | {kernel_tuner_seconds:.1f} "
            f"| {kernel_tuner_seconds / gridfit_seconds:.1f} | {times[winner] / best:.3f} |",
            flush=True,
        )


with tempfile.TemporaryDirectory() as cache:
    os.environ.update(GRIDFIT_CACHE=cache, CUPY_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
    main()
