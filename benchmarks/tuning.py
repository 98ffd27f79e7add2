"""Tuned models against ONNX Runtime and OpenVINO, on one core and on two.

    python -m benchmarks.tuning [NAME | GROUP | FILE.onnx …] [--budget SECONDS] [--repeats N]

Each tuning starts with an empty cache and an empty database. The module that `Tuning.write` leaves
is the bare `iree-compile`'s. It takes turns with its peers, and a figure is the median of the
rounds. The names are those of `benchmarks.models`. A file needs its inputs beside it, as FILE.npz.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

import iree_insight as ii
from benchmarks import models
from benchmarks.slow_layers import SLOW_LAYERS
from iree_insight.errors import InsightError
from iree_insight.experiment.catalogue import LINKED_KERNELS
from iree_insight.experiment.check import MOST_DRIFT, Tensor, error_of
from iree_insight.experiment.noise import Times
from iree_insight.experiment.runner import Module, Rival, Run, Runner, open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.toolchain.programs import iree_program
from iree_insight.tuning.database import FILE
from iree_insight.tuning.folder import COMMAND, MODULE, build_bare

# Each group's models, its budget in seconds, and the most for their geometric mean and for any one.
GROUPS = {
    "float": ((*models.SEEDED, *models.PRETRAINED), 300, 1.0, 1.4),
    "unseen": (models.UNSEEN, 300, 1.0, 1.4),
    "int8": (tuple(models.QUANTIZED), 300, 2.0, 2.0),
    "slow-layers": (tuple(SLOW_LAYERS), 45, 2.0, 2.0),
}
CORES, ROUNDS, SECONDS = (1, 2), 5, 0.6

Arrays = Mapping[str, np.ndarray]


def timed(call: Callable[[], object]) -> Rival:
    def run(count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        time.sleep(0.05)  # Its threads spin for a while, on cores that the next side needs.
        return seconds

    return run


def peers(path: Path, inputs: Arrays, cores: int) -> dict[str, Rival]:
    """The first is the one that the targets are set against."""
    if path.stem == "long_sum":
        return {"NumPy": timed(next(iter(inputs.values())).sum)}
    if path.stem == "fused_attention":
        import torch

        torch.set_num_threads(cores)
        operands = [torch.from_numpy(one)[None] for one in inputs.values()]
        return {
            "PyTorch": timed(lambda: torch.nn.functional.scaled_dot_product_attention(*operands))
        }
    import onnxruntime
    import openvino

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cores, 3
    session = onnxruntime.InferenceSession(path, options)
    found = {"ONNX Runtime": timed(lambda: session.run(None, inputs))}
    settings = {"INFERENCE_NUM_THREADS": cores, "INFERENCE_PRECISION_HINT": "f32"}
    settings |= {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    try:
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    except RuntimeError:  # It lacks an op.
        return found
    return found | {"OpenVINO": timed(lambda: request.infer(inputs, share_inputs=True))}


def require_right(outputs: list[Tensor] | InsightError, path: Path, inputs: Arrays) -> None:
    """Against ONNX Runtime. The tuner itself compares only with the untuned module."""
    if isinstance(outputs, InsightError):
        raise outputs
    if path.suffix == ".onnx":
        import onnxruntime

        expected = onnxruntime.InferenceSession(path).run(None, inputs)
        error = max(error_of(a.values, b).typical for a, b in zip(outputs, expected, strict=True))
        if error > (MOST_DRIFT if "int8" in path.stem else 1e-4):
            print(f"  {path.stem} DIFFERS from ONNX Runtime by {error:.2g}")


def expected_best(path: Path, place: Path) -> tuple[ii.Analysis, Path]:
    """The tuner's first candidate, without the untuned module and without a search."""
    best = ii.analyze(path, rewrites=LINKED_KERNELS.candidate.rewrites)
    folder = Path(tempfile.mkdtemp(dir=place))
    build_bare((), best._invocation.model, folder / MODULE)
    return best, folder


def run_of(runner: Runner, best: ii.Analysis, path: Path, folder: Path) -> Run:
    """The module in this folder, on the inputs that lie beside the model."""
    workload = Workload.of(best._invocation, [*models.example_inputs(path).values()])
    module = Module(folder / MODULE, runner.devices_for(workload.invocation, None))
    return Run(module, workload.call(workload.inputs(), folder.parent))


def side_by_side(best: ii.Analysis, path: Path, folder: Path, cores: int) -> dict[str, float]:
    """The seconds of a call, for the module in this folder and then for each of its peers."""
    inputs = models.example_inputs(path)
    others = peers(path, inputs, cores)
    with open_runner(cores=cores) as runner:
        ours = run_of(runner, best, path, folder)
        require_right(runner.outputs(ours.module, [ours.call]), path, inputs)
        found = runner.time([ours, *others.values()], SECONDS, rounds=ROUNDS)
    return dict(zip(["tuned", *others], map(seconds_of, found), strict=True))


def in_turns(results: list[tuple[ii.Analysis, Path]], path: Path, cores: int) -> list[float]:
    """The seconds of a call for each tuned folder, from the same rounds."""
    with open_runner(cores=cores) as runner:
        runs = [run_of(runner, best, path, folder) for best, folder in results]
        return [*map(seconds_of, runner.time(runs, 5 * SECONDS, rounds=5 * ROUNDS))]


def seconds_of(times: Times | InsightError) -> float:
    if isinstance(times, InsightError):
        raise times
    return times.seconds


def tuned(
    path: Path, place: Path, cores: int, budget_s: float, **options: Path
) -> tuple[ii.Analysis, Path]:
    os.environ["IREE_INSIGHT_CACHE"] = tempfile.mkdtemp(dir=place)
    inputs = [*models.example_inputs(path).values()]
    started = time.monotonic()
    tuning = ii.tune(path, budget_s=budget_s, cores=cores, inputs=inputs, **options)  # type: ignore[arg-type]
    seconds, folder = time.monotonic() - started, tuning.write(tempfile.mkdtemp(dir=place))
    print(f"  {tuning} in {seconds:.0f} s")
    return tuning.best, folder


def measure(
    path: Path, budget_s: float, options: argparse.Namespace
) -> dict[int, dict[str, float]]:
    """By cores, the tuned time over that of each peer."""
    ratios: dict[int, dict[str, float]] = {}

    def show(best: ii.Analysis, folder: Path, cores: int, what: str = "") -> None:
        ours, *_ = (seconds := side_by_side(best, path, folder, cores)).values()
        own = {name: ours / one for name, one in seconds.items() if name != "tuned"}
        against = ", ".join(f"{ratio:.2f}× {name}" for name, ratio in own.items())
        print(f"{path.stem}{what}, cores={cores}: {1e3 * ours:.3g} ms, {against}", flush=True)
        ratios.setdefault(cores, own)

    with tempfile.TemporaryDirectory() as name:
        if options.expected:
            best, folder = expected_best(path, Path(name))
            for cores in CORES:
                show(best, folder, cores)
            return ratios
        for cores in CORES[-1:] if options.once else CORES:
            results = []
            for _ in range(options.repeats):
                best, folder = tuned(path, Path(name), cores, budget_s)
                show(best, folder, cores)
                results.append((best, folder))
            for fewer in CORES[:-1] if options.once else ():
                show(best, folder, fewer)
            if options.rebuild:
                started = time.monotonic()
                subprocess.run([iree_program("iree-compile"), *COMMAND], cwd=folder, check=True)
                print(f"  One bare compile takes {time.monotonic() - started:.1f} s")
                results.append(tuned(path, Path(name), cores, 0, database=folder / FILE))
                show(*results[-1], cores, " rebuilt")
            if results[1:]:
                each = in_turns(results, path, cores)
                print("  Each over the fastest:", *(f"{one / min(each):.2f}×" for one in each))
    return ratios


def summarise(group: str, results: list[dict[int, dict[str, float]]]) -> None:
    _, _, most_mean, most = GROUPS[group]
    for cores in CORES:
        first = [next(iter(one[cores].values())) for one in results]
        mean, second = (
            statistics.geometric_mean(first),
            [one[cores].get("OpenVINO") for one in results],
        )
        verdict = "hold" if mean <= most_mean and max(first) <= most else "are MISSED"
        print(
            f"== {group}, cores={cores}: geometric mean {mean:.2f}× ({min(first):.2f} to "
            f"{max(first):.2f}). The targets of {most_mean}× and {most}× {verdict}. Against "
            f"OpenVINO: {statistics.geometric_mean(filter(None, second)):.2f}×."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*GROUPS])
    parser.add_argument("--budget", type=float, help="seconds, in place of each group's own")
    parser.add_argument("--repeats", type=int, default=1, help="tune so many times")
    parser.add_argument("--once", action="store_true", help="tune on two cores, and time on both")
    parser.add_argument("--expected", action="store_true", help="time only the first candidate")
    parser.add_argument("--rebuild", action="store_true", help="tune again with a budget of 0")
    parser.add_argument("--folder", type=Path, default=models.FOLDER, help="keeps the models")
    options = parser.parse_args()
    for name in options.names:
        names, budget_s, *_ = GROUPS.get(name, ([name], 300))
        paths = [
            Path(n) if n.endswith(".onnx") else models.model_file(n, options.folder) for n in names
        ]
        budget_s = budget_s if options.budget is None else options.budget
        results = [measure(path, budget_s, options) for path in paths]
        if name in GROUPS:
            summarise(name, results)


if __name__ == "__main__":
    main()
