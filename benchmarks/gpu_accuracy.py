"""Both estimates' errors on a GPU, for the kernels that judge them on a CPU.

    python -m benchmarks.gpu_accuracy --device mi300x --driver hip

IREE's profiler is not needed: each dispatch is repeated, so that a call's wall time is theirs.
"""

import argparse
import json
import secrets
import subprocess
import sys

import numpy as np
import pandas as pd

import iree_insight as ii
from benchmarks import kernels
from benchmarks.accuracy import commands, errors
from iree_insight.cost.generated import generated_codes
from iree_insight.device.choose import choose, completed
from iree_insight.experiment import inputs
from iree_insight.model.compile import compile_module
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain import process
from iree_insight.toolchain.programs import iree_program

_REPEATS = 64


def wall_seconds(call: Invocation, kernel: kernels.Kernel, driver: str) -> float:
    random = np.random.default_rng(0)
    indices = {i: random.integers(0, size, kernel.shapes[i]) for i, size in kernel.indices.items()}
    repeated = f"--iree-hal-benchmark-dispatch-repeat-count={_REPEATS}"
    with process.scratch() as folder:
        compile_module(call.model.recipe.with_flags([repeated]).request(), folder / "module.vmfb")
        command = [
            *(iree_program("iree-benchmark-module"), f"--module={folder / 'module.vmfb'}"),
            *(f"--device={driver}", f"--function={kernel.name}", "--device_allocator=caching"),
            *inputs.input_flags(call, call.execution.entry, indices, folder),
            *("--benchmark_repetitions=5", "--benchmark_min_time=1x", "--time_unit=ns"),
            f"--benchmark_out={folder / 'times.json'}",
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        rows = json.loads((folder / "times.json").read_text())["benchmarks"]
    return min(row["real_time"] for row in rows if row["run_type"] == "iteration") / _REPEATS / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True, help="a preset or a description of the GPU")
    parser.add_argument("--driver", required=True, help="IREE's: hip, cuda or vulkan")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    parser.add_argument("--kernels", type=int, default=300)
    arguments = parser.parse_args()
    device, rows = choose(arguments.device), []
    print(f"Seed {arguments.seed}", flush=True)
    for kernel in kernels.generate(arguments.seed, arguments.kernels):
        try:
            call = ii.analyze(kernel.text, device=device).at(shapes=kernel.shapes)._invocation
            measured = wall_seconds(call, kernel, arguments.driver)
        except ii.InsightError as error:
            print(f"IREE refuses {kernel.name}: {str(error)[:100]}", file=sys.stderr)
            continue
        times = commands(call, generated_codes(call, device), completed(device)[0], ())
        total = times.dropna(subset="symbol").drop(columns="symbol").sum()
        rows.append({"family": kernel.family, **total, "measured": measured})
    times = pd.DataFrame(rows)
    print(errors(times).to_string(), times.groupby("family").apply(errors).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
