"""Writes seeded random T1 files to a directory, and prints what Kernel Tuner makes of each as JSON."""

import json
import random
import sys
from pathlib import Path
from unittest import mock

import numpy
from kernel_tuner import interface, util
from kernel_tuner.searchspace import Searchspace

FILE_COUNT = 120
BLOCK_NAMES = ["block_size_x", "block_size_y", "block_size_z"]


def generate_parameters(rng):
    parameters = {"tile": rng.choice(["[1, 2, 3]", "[2**i for i in range(3)]", "list(range(1, 8, 3))"])}
    parameters["width"] = rng.choice(["[15]", "[3, 7]"])
    for name, choices in zip(BLOCK_NAMES, [[32, 48, 80, 128], [1, 2, 3], [1, 2]], strict=True):
        if rng.random() < 0.6:
            parameters[name] = str(rng.sample(choices, rng.randint(1, 2)))
    return parameters


def generate_launch(rng, parameters):
    sizes = [rng.randint(30, 300) for _ in range(rng.randint(1, 3))]
    if len(sizes) > 1 and rng.random() < 0.4:
        sizes[-1] = rng.choice(["1000 / tile", "width * 33", "2001 // width"])
    local_size = {
        axis: rng.choice([name, "256" if axis == "X" else "1"])
        for axis, name in zip("XYZ", BLOCK_NAMES, strict=True)
    }
    is_scalar = len(sizes) == 1 and rng.random() < 0.5
    launch = {
        "ProblemSize": sizes[0] if is_scalar else sizes,
        "LocalSize": local_size,
        "GlobalSize": {"X": "7"},
    }
    divisors = [*parameters, "width / 2", "tile * 1.5", "ceil(width / 4)", "2"]
    if "block_size_x" in parameters:
        divisors.append("block_size_x / 32")
    for axis in "XYZ":
        if rng.random() < 0.6:
            launch["GridDiv" + axis] = rng.sample(divisors, rng.randint(0, 2))
    return launch


def generate_t1(rng):
    parameters = generate_parameters(rng)
    launch = generate_launch(rng, parameters)
    size = "ProblemSize" if isinstance(launch["ProblemSize"], int) else "ProblemSize[0]"
    lengths = [17, size, f"{size} / 7", "width[0] * 4", f"{size} + max(width) - 1", "len(width) + sum(width)"]
    conditions = ["tile <= width", "int(width / tile) != 3", "round(tile / 2) != 2", "tile**2 < width"]
    conditions += ["any([tile == 1, width > 5])", "tile == 1 or all([tile != 4, pow(tile, 2) < width])"]
    array = {"Type": "float", "MemoryType": "Vector", "FillValue": 5.0}
    return {
        "General": {},
        "Search": {"Name": "brute_force"},
        "ConfigurationSpace": {
            "TuningParameters": [
                {"Name": name, "Type": "int", "Values": values} for name, values in parameters.items()
            ],
            "Conditions": [
                {"Expression": text, "Parameters": ["tile", "width"]}
                for text in rng.sample(conditions, rng.randint(0, 1))
            ],
        },
        "KernelSpecification": {
            "Language": "CUDA",
            "KernelName": "kernel",
            "KernelFile": "kernel.cu",
            **launch,
            "Arguments": [
                {**array, "Name": "a", "Size": rng.choice(lengths), "FillType": "Constant"},
                {**array, "Name": "b", "Size": rng.choice(lengths), "FillType": "Random", "RandomSeed": 7},
                {"Name": "n", "Type": "float", "MemoryType": "Scalar", "FillType": "Random", "FillValue": 3},
            ],
        },
    }


def describe_t1(path):
    """Runs Kernel Tuner's T1 reader up to the call that needs a GPU."""
    numpy.random.seed(7)  # Kernel Tuner does not read RandomSeed
    with mock.patch.object(interface, "tune_kernel", return_value=([], {})) as tune_kernel:
        interface.tune_kernel_T1(path, device=0, output_T4=False)
    _, _, problem_size, arguments, parameters = tune_kernel.call_args.args
    options = tune_kernel.call_args.kwargs
    divisors = [options["grid_div_" + axis] for axis in "xyz"]
    launches = []
    for values in Searchspace(parameters, options["restrictions"], max_threads=1024).list:
        configuration = dict(zip(parameters, values, strict=True))
        block, grid = util.setup_block_and_grid(problem_size, divisors, configuration, BLOCK_NAMES)
        launches.append({"configuration": configuration, "block": block, "grid": grid})
    return {
        "file": str(path),
        "launches": launches,
        "arguments": [data.ravel().tolist() for data in arguments],
    }


def main():
    directory = Path(sys.argv[1])
    (directory / "kernel.cu").touch()
    rng = random.Random(1)
    cases = []
    for index in range(FILE_COUNT):
        path = directory / f"{index}.json"
        path.write_text(json.dumps(generate_t1(rng)))
        cases.append(describe_t1(path))
    json.dump(cases, sys.stdout)


if __name__ == "__main__":
    main()
