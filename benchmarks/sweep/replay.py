"""replay.py GRIDFIT CACHE...: the mean fraction of the optimum in 100 evaluations, over 20 seeds."""

import json
import statistics
import subprocess
import sys
from pathlib import Path


def get_best_time(cache: str, *flags: str) -> float:
    command = [sys.argv[1], "sweep", "--replay", cache, "--json", "-", *flags]
    return float(json.loads(subprocess.check_output(command))["best"]["time_ms"])


print("| space | fraction |\n|---|--:|")
for cache in sys.argv[2:]:
    optimum = get_best_time(cache, "--exhaustive")
    times = [get_best_time(cache, "--evaluations=100", f"--seed={seed}") for seed in range(20)]
    print(f"| {Path(cache).name} | {statistics.mean(optimum / time for time in times):.3f} |", flush=True)
