"""A tuned folder's `Model()(x)`, in a fresh environment, against the time that `tune` reported.

    python -m benchmarks.deploy [NAME | FILE.onnx …] [--budget SECONDS] [--cores N]

The environment has only NumPy and IREE's runtime, which pip installs. The model is called with
plain arrays, which it must copy, and with arrays of its own, as a cache is that goes back in. Since
a machine's speed drifts, the runner that `tune` times with also takes turns with them.
The names are those of `benchmarks.models`. A file needs its inputs beside it, as FILE.npz.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import venv
from importlib import metadata
from pathlib import Path

import numpy as np

import iree_insight as ii
from benchmarks import models
from benchmarks.shared import report
from benchmarks.tuning import run_of
from iree_insight.experiment.runner import WARM_UPS, open_runner, timing_flags
from iree_insight.toolchain.programs import iree_program

MOST, ROUNDS, ROUND_S = 1.1, 25, 0.15
_CALLER = """
import json, sys, time
import numpy as np
from model import Model

model, seconds = Model(), []
inputs = dict(np.load(sys.argv[1]))
if sys.argv[3] == "own":
    inputs = {name: model.array(values) for name, values in inputs.items()}
for _ in range(int(sys.argv[2])):
    start = time.perf_counter()
    model(*inputs.values())
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""


def fresh_python(place: Path) -> Path:
    venv.create(place, with_pip=True)
    python = place / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    runtime = f"iree-base-runtime=={metadata.version('iree-base-runtime')}"
    subprocess.run([python, "-I", "-m", "pip", "install", "-q", "numpy", runtime], check=True)
    return python


def printed(command: list[str | Path], folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def from_python(python: Path, folder: Path, inputs: Path, calls: int, arrays: str) -> float:
    command = [python, "-E", "-s", "-c", _CALLER, inputs, str(WARM_UPS + calls), arrays]
    return statistics.median(json.loads(printed(command, folder))[WARM_UPS:])


def from_flags(folder: Path, calls: int) -> float:
    words = "--flagfile=run.flags", "--benchmark_format=json", "--time_unit=ns"
    command = [iree_program("iree-benchmark-module"), *words, *timing_flags(WARM_UPS + calls)]
    if sys.platform == "linux":  # As the folder's README says.
        command = ["chrt", "--batch", "0", *command]
    rows = json.loads(printed(command, folder))["benchmarks"]
    seconds = [row["real_time"] / 1e9 for row in rows if row["run_type"] == "iteration"]
    return statistics.median(seconds[WARM_UPS:])


def measure(path: Path, python: Path, folder: Path, options: argparse.Namespace) -> None:
    inputs, file = [*models.example_inputs(path).values()], path.with_suffix(".npz").absolute()
    tuning = ii.tune(path, budget_s=options.budget, cores=options.cores, inputs=inputs)
    tuning.write(folder, inputs=inputs)
    reported_s = tuning._tuned.report.after_s
    if reported_s is None:
        sys.exit(f"{tuning} has no time.")
    calls = int(np.clip(ROUND_S / reported_s, 3, 200))
    with open_runner(cores=options.cores) as runner:
        run = run_of(runner, tuning.best, path, folder)
        sides = {
            "again": lambda: statistics.median(runner.turn(run, calls).seconds),
            "Model() on plain arrays": lambda: from_python(python, folder, file, calls, "plain"),
            "Model() on its own arrays": lambda: from_python(python, folder, file, calls, "own"),
            "run.flags": lambda: from_flags(folder, calls),
        }
        rounds = [[1e3 * side() for side in sides.values()] for _ in range(ROUNDS)]
    times = dict(zip(sides, np.array(rounds).T.tolist(), strict=True))
    again = times.pop("again")
    print(f"{tuning}, on {tuning._tuned.report.setting}")
    for title, ours in times.items():
        report(f"{title}, against tune's time", ours, [1e3 * reported_s], MOST, "ms")
        report(f"{title}, in turns with tune's runner", ours, again, MOST, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["minilm", "decoder_token"])
    parser.add_argument("--budget", type=float, default=0, help="seconds to tune for")
    parser.add_argument("--cores", type=int, help="all by default")
    parser.add_argument("--folder", type=Path, default=models.FOLDER, help="keeps the models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        python = fresh_python(Path(place, "environment"))
        for name in options.names:
            path = Path(name) if name.endswith(".onnx") else models.model_file(name, options.folder)
            measure(path, python, Path(place, "tuned"), options)


if __name__ == "__main__":
    main()
