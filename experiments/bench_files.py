"""Loading a CSV of a million transitions, beside another checkout of jaxmdp.

Each load is timed in a fresh process, in CPU seconds, after JAX has started.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import jaxmdp
from experiments import common
from experiments.bench_exact import sparse_arrays

LOAD = """
import sys, time, jaxmdp.io
jaxmdp.tabular([[[1.0]]], [0.0])
began = time.process_time()
jaxmdp.io.load(sys.argv[1])
print(time.process_time() - began)
"""


def write(path: Path, shape: str, size: int, named: bool) -> None:
    arrays = sparse_arrays(shape, size)
    if not named:
        jaxmdp.io.save(path, jaxmdp.tabular(**arrays))
        return
    with path.open("w") as file:
        file.write("state,action,next_state,probability,reward\n")
        for (state, action, entry), to in np.ndenumerate(arrays["successors"]):
            chance = arrays["probabilities"][state, action, entry]
            reward = arrays["rewards"][state, action]
            file.write(f"s{state},a{action},s{to},{chance:.9f},{reward:.3f}\n")


def seconds(checkout: Path, path: Path) -> float:
    command = [sys.executable, "-W", "ignore", "-c", LOAD, str(path)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return float(subprocess.check_output(command, cwd=checkout, env=environment))


def rows(baseline: Path | None, quick: bool) -> Iterator[list[Any]]:
    ours = Path(jaxmdp.__file__).parents[1]
    cases = [("expander", True), ("expander", False), ("line", False)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.csv")
        for shape, named in cases[:1] if quick else cases:
            write(path, shape, 1000 if quick else 10**6, named)
            time = seconds(ours, path)
            ratio = f"{seconds(baseline, path) / time:.1f}x" if baseline else "-"
            yield [shape, "names" if named else "numbers", time, ratio]


def main(arguments: list[str] | None = None) -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--baseline", type=Path, help="the other checkout's folder")
    flags = parser.parse_args(arguments)
    header = ["Graph", "Labels", "Load, s", "Baseline's time over ours"]
    common.print_table(header, rows(flags.baseline, flags.quick))


if __name__ == "__main__":
    main()
