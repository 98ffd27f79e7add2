"""How often the noise rule calls a module faster or slower than itself, beside a busy process.

python -m benchmarks.noise [--comparisons N] [--seconds S]
"""

import argparse
import subprocess
import sys

import iree_insight as ii
from iree_insight import demo
from iree_insight.experiment.noise import compare
from iree_insight.experiment.runner import Module, Run, open_runner
from iree_insight.experiment.weights import weight_files
from iree_insight.experiment.workload import Workload
from iree_insight.model.module import build_module
from iree_insight.toolchain import process

MOST_SHARE = 0.02
# It works and rests in bursts of random length, since a steady load would slow both sides alike.
BUSY = """
import random, time
while True:
    until = time.monotonic() + random.expovariate(5)
    while time.monotonic() < until:
        bytes(1 << 22)
    time.sleep(random.expovariate(10))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each side of each")
    options = parser.parse_args()
    workload = Workload.of(ii.analyze(demo.source()).at(dims={"sequence_length": 16})._invocation)
    model = workload.invocation.model
    with open_runner() as runner, process.scratch() as folder:
        build_module(model, path := folder / "module.vmfb")
        devices = runner.devices_for(workload.invocation, None)
        module = Module(path, devices, weight_files(model, None, folder))
        run = Run(module, workload.call(workload.inputs(), folder))
        with subprocess.Popen([sys.executable, "-c", BUSY]) as busy:
            try:
                ratios = [
                    compare(*runner.time([run, run], options.seconds))
                    for _ in range(options.comparisons)
                ]
            finally:
                busy.kill()
    wrong = sum(not one.is_within_noise for one in ratios)
    seen = sorted(one.ratio for one in ratios)
    print(
        f"{wrong} of {len(ratios)} comparisons of a module with itself say faster or slower. "
        f"The ratios run from {seen[0]:.2f} to {seen[-1]:.2f}."
    )
    sys.exit(wrong > MOST_SHARE * len(ratios))


if __name__ == "__main__":
    main()
