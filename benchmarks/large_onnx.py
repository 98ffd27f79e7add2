"""An ONNX model above 2 GB with external data, and what its weights cost the caller in memory.

The same graph is analysed twice, each time cold and in a fresh process: with narrow layers, and
with 2.06 GiB of weights. It needs about 2.1 GiB of disk and 5 GiB of memory.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAYERS = 33
WIDTHS = (64, 4096)
MIB = 2**20


def generate(folder: Path, width: int) -> Path:
    """A chain of square matmuls, each with weights of its own, written one layer at a time."""
    import numpy as np
    import onnx
    from onnx import TensorProto, helper

    random, nodes, weights = np.random.default_rng(0), [], []
    with (folder / "weights.bin").open("wb") as data:
        for layer in range(LAYERS):
            name = f"layers.{layer}.weight"
            weight = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[width, width])
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": "weights.bin", "offset": data.tell(), "length": 4 * width * width}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            random.random((width, width), np.float32).tofile(data)
            weights.append(weight)
            inputs, outputs = [f"x{layer}", name], [f"x{layer + 1}"]
            nodes.append(helper.make_node("MatMul", inputs, outputs, f"/layers.{layer}/MatMul"))
    first, last = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [8, width]) for n in (0, LAYERS)
    )
    graph = helper.make_graph(nodes, "main", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def peak_mib(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / (MIB if sys.platform == "darwin" else 1024)


def analyse(path: str) -> dict[str, float]:
    import iree_insight as ii
    from iree_insight.toolchain.forking import stop_servers

    started = time.perf_counter()
    analysis = ii.analyze(path)
    traced = analysis.constants.query("name.str.startswith('layers.')")
    stop_servers()
    return {
        "traced_bytes": int(traced["bytes"].sum()),
        "seconds": time.perf_counter() - started,
        "caller_mib": peak_mib(resource.RUSAGE_SELF),
        "compiler_mib": peak_mib(resource.RUSAGE_CHILDREN),
    }


def in_fresh_process(*arguments: object, cache: Path) -> str:
    # A child inherits its parent's peak, so this process must never hold weights itself.
    command = [sys.executable, __file__, *map(str, arguments)]
    environment = os.environ | {"IREE_INSIGHT_CACHE": str(cache)}
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def main() -> None:
    peaks = []
    for width in WIDTHS:
        with tempfile.TemporaryDirectory() as name:
            cache = Path(name) / "cache"
            model = in_fresh_process("generate", name, width, cache=cache)
            found = json.loads(in_fresh_process("analyse", model, cache=cache))
        size = LAYERS * 4 * width * width
        if found["traced_bytes"] != size:
            sys.exit(f"Of {size:,} B of weights, {found['traced_bytes']:,} B were traced.")
        peaks.append(found["caller_mib"])
        print(
            f"{size / MIB:8,.1f} MiB of weights: {found['seconds']:5.1f} s, caller's peak "
            f"{found['caller_mib']:,.0f} MiB, compiler's peak {found['compiler_mib']:,.0f} MiB"
        )
    print(f"Caller's peak, large model over small: {peaks[1] / peaks[0]:.2f}×")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["generate", folder, width]:
            print(generate(Path(folder), int(width)))
        case ["analyse", path]:
            print(json.dumps(analyse(path)))
        case _:
            main()
