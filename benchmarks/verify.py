"""What `verify` costs, what it matches, and whether `benchmark`'s layers add up.

    python -m benchmarks.verify [--repeats 3] [MODEL ...]

`verify` of pinned MiniLM takes turns with IREE's own import and compile, each time in a new process
with an empty cache. Further models, as `.onnx` or `.pt2` with static shapes, are only verified.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import iree_insight as ii
from benchmarks.shared import PIN, minilm, report
from benchmarks.speed import BIN, PINNED_COPY, run
from iree_insight.toolchain.flags import complete
from iree_insight.toolchain.programs import iree_program
from iree_insight.verify.groups import OVERHEAD

LEAST_MATCHED, MOST_UNEXPLAINED = 0.85, 0.15
VERIFY = """
import json, sys, time
import iree_insight as ii
a = ii.analyze(sys.argv[1], pin=json.loads(sys.argv[2]))
start = time.perf_counter()
assert a.verify().attrs["passed"]
print(time.perf_counter() - start)
"""


def time_verify(repeats: int) -> None:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as name:
        pinned, imported = Path(name, "pinned.onnx"), Path(name, "pinned.mlir")
        run(sys.executable, "-c", PINNED_COPY, minilm(), pinned)
        for number in range(repeats):
            verify = sys.executable, "-c", VERIFY, minilm(), json.dumps(PIN)
            ours += run(*verify, cache=Path(name, f"cache{number}"))[2]
            took = run(BIN / "iree-import-onnx", pinned, "--opset-version=17", "-o", imported)[0]
            compile = iree_program("iree-compile"), imported, *complete([])
            theirs.append(took + run(*compile, "-o", Path(name, "out"))[0])
    report("verify(), against import and compile", ours, theirs, 2)


def add_up(analysis: ii.Analysis, cores: int | None) -> None:
    rows = analysis.benchmark(cores=cores)
    print(rows.attrs["summary"])
    layers = rows[rows["layer"] != OVERHEAD]
    for side, whole in (("iree_s", "call_s"), ("reference_s", "reference_call_s")):
        share = layers[side].sum() / rows.attrs[whole]
        verdict = "holds" if abs(share - 1) <= MOST_UNEXPLAINED else "MISSED"
        print(f"    {side}, overhead aside, is {share:.0%} of {whole}, and the target {verdict}")


def match(name: str, analysis: ii.Analysis) -> None:
    rows = analysis.verify(reproducer=False)
    results = rows[rows["command_id"].notna()]
    share, alarms = (results["status"] != "unmatched").mean(), sum(rows["status"] == "diverges")
    holds = rows.attrs["passed"] and not alarms and share >= LEAST_MATCHED
    print(
        f"{name}: {share:.0%} of {len(results)} results matched, {alarms} diverge, the largest own "
        f"error is {rows['own_error'].max():.1e}, and the target {'holds' if holds else 'MISSED'}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("models", nargs="*", type=Path)
    options = parser.parse_args()
    for path in options.models:
        match(path.name, ii.analyze(path))
    if not options.models:
        time_verify(options.repeats)
        match("MiniLM", analysis := ii.analyze(minilm(), pin=PIN))
        match("Its quantized twin", ii.analyze(minilm(quantized=True), pin=PIN))
        add_up(analysis, 1)
        add_up(analysis, None)


if __name__ == "__main__":
    main()
