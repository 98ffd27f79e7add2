"""Both estimates' errors on a GPU, for the kernels that judge them on a CPU.

    python -m benchmarks.gpu_accuracy --device mi300x

The GPU is this machine's, and `measure` gives each dispatch's time.
"""

import argparse
import secrets
import sys

import pandas as pd

import iree_insight as ii
from benchmarks import judge, kernels
from benchmarks.accuracy import commands, errors
from iree_insight.cost.generated import generated_codes
from iree_insight.device.choose import choose, completed
from iree_insight.experiment.drivers import NotRunnable


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True, help="a preset or a description of the GPU")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    parser.add_argument("--kernels", type=int, default=300)
    arguments = parser.parse_args()
    device, rows = choose(arguments.device), []
    print(f"Seed {arguments.seed}", flush=True)
    for kernel in kernels.generate(arguments.seed, arguments.kernels):
        try:
            analysis = ii.analyze(kernel.text, device=device).at(shapes=kernel.shapes)
            analysis.measure(judge.inputs_of(kernel))
        except NotRunnable as error:
            sys.exit(str(error))
        except ii.InsightError as error:
            print(f"IREE refuses {kernel.name}: {str(error)[:100]}", file=sys.stderr)
            continue
        call = analysis._invocation
        codes, timings = generated_codes(call, device), call.measurement.timings
        times = commands(call, codes, completed(device)[0], timings)
        total = times.dropna(subset="symbol").drop(columns="symbol").sum(skipna=False)
        rows.append({"family": kernel.family, **total})
    times = pd.DataFrame(rows)
    print(errors(times).to_string(), times.groupby("family").apply(errors).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
