"""`analyze`, the cache, `estimate` and start-up, each against its baseline.

    python -m benchmarks.speed [--repeats 3]

The two sides take turns. Except in repricing, every sample is a new process. A cold call includes
our imports and has an empty cache. Its memory is the sum of the caller's peak and the compiler's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.decoder import LARGE, decoder
from benchmarks.shared import PIN, minilm, report
from iree_insight.toolchain.flags import complete
from iree_insight.toolchain.programs import iree_program

BIN = Path(sys.executable).parent
# The peak is read from /proc, since a new process inherits its parent's `ru_maxrss`.
ANALYZE = """
import json, re, resource, sys, time
import iree_insight as ii
from iree_insight.toolchain.forking import stop_servers
ii.analyze
start = time.perf_counter()
a = ii.analyze(sys.argv[1], pin=json.loads(sys.argv[2]))
a.summary, a.constants, a.commands
stop_servers()
own = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(time.perf_counter() - start, own + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
ESTIMATE = """
import sys, time
import iree_insight as ii
a = ii.analyze(sys.argv[1])
a.estimate(codegen=False)
device = a.device.replace(MEMORY_BANDWIDTH_IN_GB_PER_S=5)
start = time.perf_counter()
rows = a.estimate(device, codegen=False)
print(time.perf_counter() - start, len(rows))
"""
PINNED_COPY = """
import sys, onnx
from onnx.tools.update_model_dims import update_inputs_outputs_dims as pinned
model = onnx.load(sys.argv[1])
inputs = {value.name: [1, 128] for value in model.graph.input}
onnx.save(pinned(model, inputs, {model.graph.output[0].name: [1, 128, 384]}), sys.argv[2])
"""


def run(*command: object, cache: Path | None = None) -> tuple[float, float, list[float]]:
    """The command's seconds, its peak MiB, and the numbers that it printed."""
    environment = os.environ | ({"IREE_INSIGHT_CACHE": str(cache)} if cache else {})
    start = time.perf_counter()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, env=environment) as child:
        said = child.stdout.read().split()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, [*map(float, said)] if cache else []


def bare_compile(source: Path) -> tuple[float, float]:
    dump, folder = "--iree-scheduling-dump-statistics", source.parent
    return run(
        *(iree_program("iree-compile"), source, *complete([]), "--compile-to=stream"),
        *(f"{dump}-format=pretty", f"{dump}-file={folder}/stats", "-o", folder / "stream.mlir"),
    )[:2]


def onnx_model(folder: Path, repeats: int) -> None:
    run(sys.executable, "-c", PINNED_COPY, minilm(), folder / "pinned.onnx")
    samples = []
    for repeat in range(repeats):
        analyze = sys.executable, "-c", ANALYZE, minilm(), json.dumps(PIN)
        cold, _, (call, kib) = run(*analyze, cache=folder / f"onnx{repeat}")
        _, _, (warm, _) = run(*analyze, cache=folder / f"onnx{repeat}")
        importing = BIN / "iree-import-onnx", folder / "pinned.onnx", "--opset-version=17"
        first = run(*importing, "-o", folder / "minilm.mlir")
        second = bare_compile(folder / "minilm.mlir")
        samples.append(
            (cold, first[0] + second[0], kib / 1024, max(first[1], second[1]), warm, call)
        )
    cold, bare, our_mib, bare_mib, warm, call = zip(*samples, strict=True)
    report("Cold analyze of pinned MiniLM", cold, bare, 0.8)
    report("Its peak memory", our_mib, bare_mib, 1, "MiB")
    report("The same call again, imports aside", warm, call, 1 / 20)


def external_parameters(folder: Path, repeats: int) -> None:
    source = folder / "decoder.mlir"
    source.write_text(decoder(80, LARGE, 128))
    samples = []
    for repeat in range(repeats):
        cache = folder / f"mlir{repeat}"
        cold, _, (call, _) = run(sys.executable, "-c", ANALYZE, source, "null", cache=cache)
        _, _, (estimate, rows) = run(sys.executable, "-c", ESTIMATE, source, cache=cache)
        samples.append((cold, bare_compile(source)[0], estimate, call))
    cold, bare, estimate, call = zip(*samples, strict=True)
    report("Cold analyze of an 80-layer decoder with external parameters", cold, bare, 1.25)
    report(
        f"The rough estimate with a new device, on {rows:,.0f} commands", estimate, call, 1 / 100
    )


def repricing() -> None:
    """Each size is new to the process. Where 50 ms was set as the aim, a rough estimate took 20."""
    import iree_insight as ii

    analysis = ii.analyze(minilm()).at(dims=PIN)
    analysis.estimate()
    device = analysis.device

    def seconds(codegen: bool, size: int | None, bandwidth: float | None) -> float:
        start = time.perf_counter()
        call = analysis.at(dims={"sequence_length": size}) if size else analysis
        edited = device.replace(MEMORY_BANDWIDTH_IN_GB_PER_S=bandwidth) if bandwidth else None
        call.estimate(edited, codegen=codegen)
        return time.perf_counter() - start

    edits = {
        "a new shape": [(size, None) for size in (16, 24, 32, 48, 64, 96, 192, 256, 384, 512)],
        "a new ragged shape": [(size, None) for size in (37, 77, 100, 150, 200, 300, 500)],
        "an edited device": [(None, rate) for rate in range(1, 11)],
    }
    for name, steps in edits.items():
        pairs = [(seconds(True, *step), seconds(False, *step)) for step in steps]
        report(
            f"Repricing MiniLM for {name}, beside the rough estimate",
            *zip(*pairs, strict=True),
            2.5,
        )


def start_up(repeats: int) -> None:
    commands = {
        "import iree_insight": (sys.executable, "-c", "import iree_insight"),
        "iree-insight --help": (BIN / "iree-insight", "--help"),
    }
    for name, command in commands.items():
        baseline = sys.executable, "-c", "import pandas"
        pairs = [(run(*command)[0], run(*baseline)[0]) for _ in range(3 * repeats)]
        report(name, *zip(*pairs, strict=True), 1.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    start_up(repeats)
    repricing()
    with tempfile.TemporaryDirectory() as folder:
        onnx_model(Path(folder), repeats)
        external_parameters(Path(folder), repeats)


if __name__ == "__main__":
    main()
