"""Writes the stored samples that are missing, with their records. It never replaces a file.

Run `python -m tests.compatibility.write_samples` with the code that is to be released.
"""

import contextlib
import shutil
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import onnx
from onnx import helper, numpy_helper

import iree_insight as ii
from benchmarks.slow_layers import transposed_conv
from tests.compatibility import records
from tests.compatibility.schema import SAMPLES, member
from tests.model import weight_files

SOURCES = Path(__file__).with_name("sources")
_NEUTRAL_FOLDER = "/models"
_BOARD, _X86 = "cortex-a76", "x86_64-linux-gnu"
_DESKTOP = ii.DeviceDesc(
    3, "CPU", "Desktop", TARGET_TRIPLE=_X86, TARGET_CPU="x86-64-v3", NUM_CORES=1
)
_SYSTEM = ii.SystemDesc([_DESKTOP, ii.DeviceDesc(7, "GPU", TARGET_GPU="gfx942")])
_DAMAGED_LOG = """\
products.c:6:78: remark: Lowered with 1 stores, 5 loads, 7 compute ops, 0 exposed transposes
store(
 multiply.4x4.4x1.float(
  load(addr %a),
  load(addr %p)),
 addr %out) [-Rpass=lower-matrix-intrinsics]
products.c:12:8: remark: Lowered with 4 sto
"""


def _onnx_model():
    """Two layers and a residual, with their weights in a second file."""
    random = np.random.default_rng(0)
    values = {
        "encoder.0.weight": random.integers(-99, 99, (16, 32), np.int8),
        "encoder.1.weight": random.standard_normal((32, 16), np.float32),
    }
    nodes = [
        helper.make_node("Cast", ["encoder.0.weight"], ["wide"], "/encoder/0/Cast", to=1),
        helper.make_node("MatMul", ["x", "wide"], ["h0"], "/encoder/0/MatMul"),
        helper.make_node("MatMul", ["h0", "encoder.1.weight"], ["h1"], "/encoder/1/MatMul"),
        helper.make_node("Add", ["h1", "x"], ["y"], "/head/Add"),
    ]
    x, y = (helper.make_tensor_value_info(name, 1, ["batch", "length", 16]) for name in ("x", "y"))
    weights = [numpy_helper.from_array(value, name) for name, value in values.items()]
    graph = helper.make_graph(nodes, "encoder", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, "encoder.onnx", save_as_external_data=True, location="data", size_threshold=0)
    return "encoder.onnx"


def _results():
    """Each sample by name, made in a folder that holds a copy of the sources."""
    model, pin, dims = _onnx_model(), {"batch": 2}, {"length": 8}
    measured = ii.analyze(model, pin=pin, device=_SYSTEM, flags="--iree-opt-level=O1").at(dims=dims)
    measured.measure()
    weights = ii.analyze("weights.mlir", device=_BOARD)
    unfolded = ii.analyze("weights.mlir", device=_BOARD, flags="--iree-opt-const-eval=false")
    matrix = ii.matrix_remarks("products.c", target="aarch64-linux-gnu:cortex-a76")
    settings = {"vector_width": 256, "contract": True, "layout": "row-major", "flags": "-DNDEBUG"}
    text = Path("products.c").read_text("utf-8").partition("static")[0]
    plain = ii.matrix_remarks(text, target=_X86)
    changed = ii.matrix_remarks(text, target=_X86, clang=_clang(), **settings)
    return {
        "analysis-onnx": measured,
        "analysis-weights": weights,
        "analysis-control": ii.analyze("control.mlir", device=_BOARD).at(
            function="switched", values={1: 6, 2: 2}
        ),
        "analysis-commands": ii.analyze("commands.mlir", device="mi300x"),
        "analysis-devices": ii.analyze("devices.mlir"),
        "analysis-regions": ii.analyze("regions.mlir", device=_BOARD),
        "analysis-attached": _attached(),
        "analysis-code": _with_code(),
        "analysis-breakdown": _with_a_breakdown(),
        "analysis-verified": _verified(),
        "analysis-programs": _programs(),
        "analysis-call": _with_a_whole_call(),
        "analysis-narrowed": _narrowed(),
        "tuning": _tuning(model, pin),
        "tuning-linked": _with_linked_kernels(),
        "matrix-products": matrix,
        "matrix-records": ii.matrix_remarks(_DAMAGED_LOG),
        "matrix-ir": ii.matrix_remarks("transpose.ll", target=_X86, layout="column-major"),
        "matrix-cpp": ii.matrix_remarks("transpose.cpp", target=_X86),
        "comparison-models": ii.compare(weights, unfolded),
        "comparison-matrices": ii.compare(plain, changed),
        "sweep-measured": ii.sweep(
            model,
            [
                {"length": 4},
                {"length": 8, "NUM_CORES": 2},
                {"length": 8, "flags": ["--iree-opt-data-tiling"]},
                {"length": 8, "flags": ["--iree-no-such-flag"]},
            ],
            pin=pin,
            device=_DESKTOP,
            measure=True,
        ),
    }


def _attached():
    """Both kinds of saved attachment, and a measurement for each of two bindings."""
    a = ii.analyze("attached.mlir", device=_DESKTOP)
    a.value_stats()
    a.module_size()
    for rows in (4, 16):
        a = a.at(dims={"arg0_dim0": rows})
        a.measure()
    return a


def _with_code():
    """What opening a dispatch attaches."""
    a = ii.analyze("attached.mlir", device=_DESKTOP).at(dims={"arg0_dim0": 4})
    a.codegen()
    a.history()
    a.history(0)
    a.ir(0, "asm")
    return a


def _verified():
    """A long sum in f16 and a demoted f64 weight, with their trials, a verdict and a benchmark."""
    a = ii.analyze("narrow.mlir", device=_DESKTOP)
    mended = ii.analyze("narrow.mlir", device=_DESKTOP, rewrites="wide-arithmetic")
    ones = [np.ones((8, 4096), np.float16), np.ones((4096, 16), np.float16), np.arange(4.0)]
    a.verify(ones, reference=mended, reproducer=False)
    a.benchmark(against=mended)
    a.trials()
    return a


def _programs():
    """Two PyTorch programs of one module."""
    import torch

    layer = torch.nn.Linear(4, 8)
    for name, rows in {"prefill": 3, "decode": 1}.items():
        program = torch.export.export(layer, (torch.ones(rows, 4),))
        for node in program.graph.nodes:  # It would name the folder that torch is installed in.
            node.meta.pop("stack_trace", None)
        torch.export.save(program, f"{name}.pt2")
    return ii.analyze({"prefill": "prefill.pt2", "decode": "decode.pt2"}, device=_DESKTOP)


def _with_a_breakdown():
    """A layer with its class, and the breakdown of its linked kernel."""
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(16, 16, bias=False))
    program = torch.export.export(model, (torch.ones(8, 16),))
    for node in program.graph.nodes:  # It would name the folder that torch is installed in.
        node.meta.pop("stack_trace", None)
    torch.export.save(program, "sequential.pt2")
    a = ii.analyze("sequential.pt2", device=_DESKTOP, rewrites="linked-kernels")
    for id in a.commands.query("command == 'dispatch'")["command_id"]:
        a.breakdown(id)
    return a


def _with_a_whole_call():
    """An unsigned result, and a measurement that has the time of the whole call."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, [8]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "x"], ["y"])], "twice", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "twice.onnx")
    a = ii.analyze("twice.onnx", device=_DESKTOP)
    a.measure()
    return a


def _narrowed():
    """A parameter in int8, with what each format would make of it."""
    Path("product.mlir").write_text(weight_files.SOURCE, "utf-8")
    a = ii.analyze("product.mlir", device=_DESKTOP).with_weights("int8", keep="fc2.weight")
    a.storage_options()
    return a


def _tuning(model, pin):
    return ii.tune(model, pin=pin | {"length": 512}, device=_DESKTOP, budget_s=60)


def _with_linked_kernels():
    """Its database is a sample too."""
    case = transposed_conv(channels=32, size=8)
    onnx.save(case.model, "upsampling.onnx")
    tuning = ii.tune("upsampling.onnx", device=_DESKTOP, budget_s=200, database="records.jsonl")
    if not (target := SAMPLES / "databases/tuning-1.jsonl").exists():
        target.parent.mkdir(exist_ok=True)
        shutil.copy("records.jsonl", target)
    return tuning


def _clang():
    """The bundled clang under a name of its own, as a user's would be."""
    import ziglang

    (script := Path("clang").absolute()).write_text(
        f'#!/bin/sh\nexec "{Path(ziglang.__file__).with_name("zig")}" clang "$@"\n', "utf-8"
    )
    script.chmod(0o755)
    return script


def _neutralised(saved, target, folder):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(target, "w") as new:
        for entry in old.infolist():
            new.writestr(entry, old.read(entry).replace(bytes(folder), _NEUTRAL_FOLDER.encode()))


def _schema(samples):
    """The schema of each kind of file: that of the type which `load` decodes its body to."""
    kinds = {}
    for sample in samples:
        with mock.patch("msgspec.json.decode", wraps=msgspec.json.decode) as decode:
            ii.load(sample)
        kinds[member(sample, "manifest")["kind"]] = decode.call_args_list[1].kwargs["type"]
    roots, definitions = msgspec.json.schema_components(kinds.values())
    for definition in definitions.values():
        definition.pop("description", None)
    return {"kinds": dict(zip(kinds, roots, strict=True)), "$defs": definitions}


def _system():
    """Every known property, and one of the user's own of each type."""
    known = {}
    for line in Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines():
        if line.startswith("device property "):
            key = line.split()[2]
            known[key] = 0.5 if "EFFICIENCY" in key else 64
    known |= {"TARGET_TRIPLE": "aarch64-linux-gnu", "TARGET_CPU": _BOARD, "TARGET_GPU": "gfx942"}
    return ii.SystemDesc(
        [
            ii.DeviceDesc(0, "CPU", 'Édge "board"', **known),
            ii.DeviceDesc(4, "GPU", MAX_VECTOR_WIDTH=128, CANONICALIZER_MAX_ITERS=-1),
            ii.DeviceDesc(9, "SPECIAL", LANES=3, GAIN=1.5, TILE=[8, 8, 1], CLOCKS=[1.8, 2.4]),
        ]
    )


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
        for name, result in _results().items():
            saved = result.save("sample.insight")
            version = member(saved, "manifest")["format_version"]
            if not (target := SAMPLES / f"{name}-{version}.insight").exists():
                _neutralised(saved, target, Path.cwd())
    if not (target := SAMPLES / f"schemas/format-{version}.json").exists():
        target.parent.mkdir(exist_ok=True)
        schema = _schema(sorted(SAMPLES.glob(f"*-{version}.insight")))
        target.write_text(records.one_a_line(schema), "utf-8")
    for target in (SAMPLES / "system.json", SAMPLES / "system.mlir"):
        if not target.exists():
            _system().write(target)
    for sample in filter(Path.is_file, SAMPLES.iterdir()):
        if not records.record_path(sample).exists():
            records.write(sample)


if __name__ == "__main__":
    main()
