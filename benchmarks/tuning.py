"""Tuned models against IREE's default and against ONNX Runtime, on one core.

    python -m benchmarks.tuning [minilm quantized resnet50 FILE.onnx …] [--budget SECONDS]

The tuned module is built by the bare `iree-compile` from what `Tuning.write` left. The three sides
then take turns, and a figure is the median of the rounds. `resnet50` needs torch, transformers and
onnxscript. A file must have static shapes.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import iree_insight as ii
from benchmarks.shared import PIN, minilm, report
from iree_insight.experiment.runner import Module, Run, open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.model.module import build_module
from iree_insight.toolchain.programs import iree_program
from iree_insight.tuning.folder import COMMAND, MODULE

# Each model's budget in seconds, the side that it is held against, and the ratio to reach.
TARGETS = {
    "minilm": (240, "ONNX Runtime", 1.15),
    "quantized": (600, "IREE's default", 0.5),
    "resnet50": (900, "ONNX Runtime", 2),
}
OTHER = (240, "IREE's default", 1)
ROUNDS, WARM_UPS, CALLS = 11, 2, 5


def resnet50(folder: Path) -> Path:
    import torch
    from transformers import ResNetForImageClassification

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    model.config.return_dict = False
    path, image = folder / "resnet50.onnx", torch.zeros(1, 3, 224, 224)
    torch.onnx.export(model, (image,), path, dynamo=True, external_data=False)
    return path


def session_of(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    for name, size in PIN.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(path, options)


def session_times(
    session: onnxruntime.InferenceSession, feed: dict[str, np.ndarray]
) -> list[float]:
    found = []
    for _ in range(WARM_UPS + CALLS):
        start = time.perf_counter()
        session.run(None, feed)
        found.append(time.perf_counter() - start)
    return found


def compare(tuning: ii.Tuning, path: Path, folder: Path) -> dict[str, list[float]]:
    """Milliseconds a call, for each side in each round."""
    subprocess.run([iree_program("iree-compile"), *COMMAND], cwd=tuning.write(folder), check=True)
    session = session_of(path)
    feed = {
        one.name: np.ones(one.shape, "f" if "float" in one.type else "i8")
        for one in session.get_inputs()
    }
    workload = Workload.of(tuning.baseline._invocation, [*feed.values()])
    call = workload.call(workload.inputs(), folder)
    build_module(workload.invocation.model, folder / "default.vmfb")
    with open_runner(cores=1) as runner:
        devices = runner.devices_for(workload.invocation, None)

        def iree(name: str) -> float:
            [times] = runner.time([Run(Module(folder / name, devices), call)], 0.3, rounds=1)
            return times.seconds

        sides = {
            "tuned": lambda: iree(MODULE),
            "IREE's default": lambda: iree("default.vmfb"),
            "ONNX Runtime": lambda: statistics.median(session_times(session, feed)[WARM_UPS:]),
        }
        found: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(ROUNDS):
            for name, times in sides.items():
                found[name].append(1e3 * times())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["minilm", "quantized"])
    parser.add_argument("--budget", type=float, help="seconds, in place of each model's own")
    options = parser.parse_args()
    for name in options.models:
        budget_s, rival, most = TARGETS.get(name, OTHER)
        with tempfile.TemporaryDirectory() as place:
            folder, pin = Path(place), PIN if name in ("minilm", "quantized") else None
            os.environ["IREE_INSIGHT_CACHE"] = str(folder / "cache")  # So no search is resumed.
            path = minilm(quantized=name == "quantized") if pin else Path(name)
            path = resnet50(folder) if name == "resnet50" else path
            tuning = ii.tune(path, pin=pin, budget_s=options.budget or budget_s, cores=1)
            print(tuning, tuning.steps.to_string(), sep="\n")
            times = compare(tuning, path, folder / "tuned")
        print({side: round(statistics.median(each), 2) for side, each in times.items()})
        report(f"{name}, tuned against {rival}", times["tuned"], times[rival], most, "ms")


if __name__ == "__main__":
    main()
