"""Both estimates' errors on generated kernels and on whole models, beside a two-number roofline.

    python -m benchmarks.accuracy [--seed N] [--model FILE[:NAME=SIZE,...] ...]

It calibrates, then times the kernels of `benchmarks.kernels` for the host's instruction set and a
narrower one, with and without data tiling. With no seed it draws one, and prints it. Develop on
seeds of your choice, and publish only from one that was drawn after the last change.
"""

import argparse
import platform
import secrets
import sys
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
from iree_insight.cost.samples import Built, fastest_times
from iree_insight.experiment.runner import Runner, open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Timing
from iree_insight.model.module import build_module
from iree_insight.program.codegen import KernelCode
from iree_insight.toolchain import process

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


def time_kernels(
    runner: Runner, drawn: list[kernels.Kernel], device: ii.DeviceDesc, rounds: int, narrow: bool
) -> pd.DataFrame:
    """A row for each kernel under each setting. It is the sum of the dispatches that IREE forms."""
    rows = []
    for name, (flags, described) in [*instruction_sets(device).items()][: 1 + narrow]:
        for tiled in (False, True):
            chosen = [kernel for kernel in drawn if judge.multiplies(kernel) or not tiled]
            own_flags = [*flags, judge.TILING] if tiled else flags
            with judge.prepared(chosen, own_flags, described) as cases:
                timed = fastest_times(runner, [case[1:] for case in cases], described, rounds)
            for (kernel, workload, built), timings in zip(cases, timed, strict=True):
                if isinstance(timings, ii.InsightError):  # IREE drops a few scatters' dispatches.
                    print(f"{kernel.name} does not run: {str(timings)[:100]}", file=sys.stderr)
                    continue
                each = commands(workload.invocation, built.codes, described, timings)
                times = each.dropna(subset="symbol").drop(columns="symbol").sum(skipna=False)
                about = {"isa": name, "tiled": tiled, "family": kernel.family}
                rows.append({**about, "kernel": kernel.name, **times})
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
    print("Targets: a median of at most 12%, and 95% within 1.5×.")


def print_misses(times: pd.DataFrame) -> None:
    times = times.assign(ratio=times["code"] / times["measured"])
    worst = times.sort_values("ratio", key=lambda ratio: -np.abs(np.log(ratio))).head(30)
    print(worst[["isa", "tiled", "family", "kernel", "measured", "ratio"]].to_string())


def models(given: list[str]) -> Iterator[tuple[str, ii.Analysis]]:
    if not given:
        yield "MiniLM", ii.analyze(minilm()).at(dims=PIN)
        yield "Quantized MiniLM", ii.analyze(minilm(quantized=True)).at(dims=PIN)
    for entry in given:
        file, _, sizes = entry.partition(":")
        pin = {
            name: int(size) for name, size in (one.split("=") for one in sizes.split(",") if one)
        }
        yield Path(file).stem, ii.analyze(file, pin=pin)


def print_models(runner: Runner, given: list[str], device: ii.DeviceDesc, rounds: int) -> None:
    """A total is of the commands that the profiler times. On several cores, copies are not."""
    calls = {name: analysis.at(device=device)._invocation for name, analysis in models(given)}
    with process.scratch() as folder:
        samples = []
        for number, call in enumerate(calls.values()):
            build_module(call.model, module := folder / f"{number}.vmfb")
            codes = tuple(generated_codes(call, device))
            samples.append((Workload.of(call), Built(call, module, codes)))
        timed = fastest_times(runner, samples, device, rounds)
    rows = {}
    for name, (_, built), timings in zip(calls, samples, timed, strict=True):
        if isinstance(timings, ii.InsightError):
            raise timings
        times = commands(built.invocation, built.codes, device, timings).dropna(subset="measured")
        total = times.drop(columns="symbol").sum(skipna=False)
        misses = {method: f"{total[method] / total['measured'] - 1:+.0%}" for method in METHODS}
        rows[name] = {"measured": f"{total['measured'] * 1e3:.1f} ms", **misses}
    print(pd.DataFrame(rows).T.to_string(), "Target: each total within 25%.", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    parser.add_argument("--kernels", type=int, default=300, help="how many to draw")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cores", type=int, help="by default, all that IREE would use")
    parser.add_argument("--host-only", action="store_true", help="skip the narrower vectors")
    parser.add_argument("--device", help="a description from an earlier calibration")
    parser.add_argument("--model", action="append", default=[], help="in place of MiniLM")
    parser.add_argument("--no-models", action="store_true", help="judge the kernels alone")
    parser.add_argument("--misses", action="store_true", help="also list the worst kernels")
    arguments = parser.parse_args()
    if arguments.device:
        device = ii.SystemDesc.read(arguments.device)[0]
    else:
        device = ii.calibrate(cores=arguments.cores)
    print(f"Seed {arguments.seed}, on {device!r}", flush=True)
    with open_runner(cores=device["NUM_CORES"]) as runner:
        if arguments.kernels:
            drawn = kernels.generate(arguments.seed, arguments.kernels)
            times = time_kernels(runner, drawn, device, arguments.rounds, not arguments.host_only)
            print_kernels(times)
            if arguments.misses:
                print_misses(times)
        if not arguments.no_models:
            print_models(runner, arguments.model, device, arguments.rounds)


if __name__ == "__main__":
    main()
