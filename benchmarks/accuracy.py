"""Both estimates' errors on generated kernels and on whole models, beside a two-number roofline.

    python -m benchmarks.accuracy [--seed N] [--model FILE[:NAME=SIZE,...] ...]

It calibrates, then times the kernels of `benchmarks.kernels` for the host's instruction set and a
narrower one, with and without data tiling. With no seed it draws one, and prints it. Develop on
seeds of your choice, and publish only from one that was drawn after the last change.
"""

import argparse
import contextlib
import platform
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

import iree_insight as ii
from benchmarks import judge, kernels
from benchmarks.shared import PIN, minilm
from iree_insight.cost.estimate import estimate
from iree_insight.cost.generated import generated_codes
from iree_insight.cost.samples import fastest_times
from iree_insight.experiment import run as measure
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Timing
from iree_insight.program.codegen import KernelCode

METHODS = ("code", "rough", "roofline")
# For each architecture, a CPU with a narrower instruction set, and its vector bits.
NARROWER = {"x86_64": ("x86-64-v3", 256), "aarch64": ("cortex-a53", 128)}
_NARROWER_THAN_AVX2 = "x86-64-v2", 128


def instruction_sets(device: ii.DeviceDesc) -> dict[str, tuple[list[str], ii.DeviceDesc]]:
    """Each one's flags, and the same calibrated device at its width."""
    cpu, bits = NARROWER.get(platform.machine(), NARROWER["aarch64"])
    if bits == 256 >= device["MAX_VECTOR_WIDTH"]:
        cpu, bits = _NARROWER_THAN_AVX2
    narrow = [f"--iree-llvmcpu-target-cpu={cpu}"], device.replace(MAX_VECTOR_WIDTH=bits)
    return {"host": ([], device), cpu: narrow}


def commands(
    call: Invocation, codes: Sequence[KernelCode], device: ii.DeviceDesc, timings: Sequence[Timing]
) -> pd.DataFrame:
    """Each command's seconds: measured, by each method, and at the ends of each interval."""
    estimates = {"code": estimate(call, device, codes), "rough": estimate(call, device)}
    rows = estimates["rough"]
    compute = rows["flops"] / (device["PEAK_GOPS_F32"] * device["NUM_CORES"] * 1e9)
    traffic = rows["bytes"] / (device["MEMORY_BANDWIDTH_IN_GB_PER_S"] * 1e9)
    measured = {timing.command_id: timing.measured_s for timing in timings}
    columns = {
        "measured": rows["command_id"].map(measured),
        "roofline": np.maximum(compute, traffic),
    }
    for method, frame in estimates.items():
        columns[method] = frame["predicted_s"]
        columns |= {f"{method} {end}": frame[f"{end}_s"] for end in ("low", "high")}
    return pd.DataFrame(columns).astype(float).assign(symbol=rows["symbol"])


def time_kernels(drawn: list[kernels.Kernel], device: ii.DeviceDesc, rounds: int) -> pd.DataFrame:
    """A row for each kernel under each setting. It is the sum of the dispatches that IREE forms."""
    rows = []
    for name, (flags, described) in instruction_sets(device).items():
        for tiled in (False, True):
            chosen = [kernel for kernel in drawn if judge.multiplies(kernel) or not tiled]
            with judge.prepared(
                chosen, [*flags, judge.TILING] if tiled else flags, described
            ) as cases:
                cases = [case for case in cases if judge.runs(case)]
                timings = fastest_times([case.runnable for case in cases], rounds)
            for case, own in zip(cases, timings, strict=True):
                each = commands(case.runnable.invocation, case.codes, described, own)
                times = each.dropna(subset="symbol").drop(columns="symbol").sum(skipna=False)
                about = {"isa": name, "tiled": tiled, "family": case.kernel.family}
                rows.append({**about, "kernel": case.kernel.name, **times})
    return pd.DataFrame(rows)


def errors(times: pd.DataFrame) -> pd.Series:
    found = {("", "kernels"): str(len(times))}
    for method in METHODS:
        ratio = times[method] / times["measured"]
        found[method, "median"] = f"{(ratio - 1).abs().median():.0%}"
        found[method, "τ"] = f"{kendalltau(times[method], times['measured']).statistic:.2f}"
        found[method, "within 1.5×"] = f"{ratio.between(1 / 1.5, 1.5).mean():.0%}"
        if method != "roofline":
            inside = times["measured"].between(times[f"{method} low"], times[f"{method} high"])
            found[method, "in interval"] = f"{inside.mean():.0%}"
    return pd.Series(found)


def print_kernels(times: pd.DataFrame) -> None:
    for keys in (["isa"], ["isa", "tiled"], ["isa", "family"]):
        print(times.groupby(keys).apply(errors).to_string(), end="\n\n")
    print("Targets: median at most 15%, τ at least 0.85, 90% within 1.5×, no family over 30%.")


def models(given: list[str]) -> Iterator[tuple[str, ii.Analysis]]:
    yield "MiniLM", ii.analyze(minilm()).at(dims=PIN)
    yield "Quantized MiniLM", ii.analyze(minilm(quantized=True)).at(dims=PIN)
    for entry in given:
        file, _, sizes = entry.partition(":")
        pin = {
            name: int(size) for name, size in (one.split("=") for one in sizes.split(",") if one)
        }
        yield Path(file).stem, ii.analyze(file, pin=pin)


def print_models(given: list[str], device: ii.DeviceDesc, rounds: int) -> None:
    calls = {name: analysis._invocation for name, analysis in models(given)}
    with contextlib.ExitStack() as stack:
        runnables = [stack.enter_context(measure.prepared(call, device)) for call in calls.values()]
        timings = fastest_times(runnables, rounds)
    rows = {}
    for (name, call), own in zip(calls.items(), timings, strict=True):
        times = commands(call, generated_codes(call, device), device, own)
        total = times.drop(columns="symbol").sum(skipna=False)
        misses = {method: f"{total[method] / total['measured'] - 1:+.0%}" for method in METHODS}
        rows[name] = {"measured": f"{total['measured'] * 1e3:.1f} ms", **misses}
    print(pd.DataFrame(rows).T.to_string(), "Target: each total within 20%.", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    parser.add_argument("--kernels", type=int, default=300, help="how many to draw")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--device", help="a description from an earlier calibration")
    parser.add_argument("--model", action="append", default=[], help="one more model to total")
    parser.add_argument("--no-models", action="store_true", help="judge the kernels alone")
    parser.add_argument("--misses", action="store_true", help="also list the worst kernels")
    arguments = parser.parse_args()
    if arguments.device:
        device = ii.SystemDesc.read(arguments.device)[0]
    else:
        device = ii.calibrate(cores=arguments.cores)
    print(f"Seed {arguments.seed}, on {device!r}", flush=True)
    if arguments.kernels:
        drawn = kernels.generate(arguments.seed, arguments.kernels)
        print_kernels(times := time_kernels(drawn, device, arguments.rounds))
        if arguments.misses:
            times["ratio"] = times["code"] / times["measured"]
            worst = times.sort_values("ratio", key=lambda ratio: -np.abs(np.log(ratio))).head(30)
            print(worst[["isa", "tiled", "family", "kernel", "measured", "ratio"]].to_string())
    if not arguments.no_models:
        print_models(arguments.model, device, arguments.rounds)


if __name__ == "__main__":
    main()
