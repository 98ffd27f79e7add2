"""PyTorch programs. Expected values come from running the module in torch, or from its shapes."""

import io
import json
import os
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import iree_insight as ii
from iree_insight.model.example_inputs import example_inputs
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers.torch_file import TorchFile
from tests.experiment import running
from tests.inputs import run

torch = pytest.importorskip("torch")

from iree_insight.worker.importers.torch_guards import read_guards  # noqa: E402
from iree_insight.worker.importers.torch_loading import load, load_examples  # noqa: E402
from tests.worker import torch_models as models  # noqa: E402
from tests.worker.torch_models import HIDDEN, VOCABULARY, WIDTH  # noqa: E402

BATCH = 3
ROWS = BATCH * 5
MATMUL_FLOPS = {
    **{
        f"layers.{n}/mlp/{name}_proj": 2 * ROWS * WIDTH * HIDDEN
        for n in (0, 1)
        for name in ("up", "down")
    },
    "head": 2 * ROWS * WIDTH * VOCABULARY,
}


@pytest.fixture(scope="module")
def exported():
    return models.decoder()


@pytest.fixture(scope="module")
def analysis(exported):
    return ii.analyze(exported[1]).at(dims={"ids_dim0": BATCH})


def line_of(text):
    lines = Path(models.__file__).read_text().splitlines()
    return f"torch_models.py:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def check_layers(analysis):
    call = analysis.commands.query("phase == 'call' and command == 'dispatch'")
    matmuls = call[call.symbol.str.contains("matmul")].set_index("layer")
    assert sorted(matmuls.index) == sorted(MATMUL_FLOPS)
    for layer, flops in MATMUL_FLOPS.items():
        assert flops <= matmuls.total_flops[layer] <= flops + ROWS * WIDTH  # With a fused ReLU.
    assert call[call.symbol.str.contains("scan")].layer.tolist() == ["layers.0", "layers.1"]
    assert call[call.symbol.str.contains("softmax")].layer.tolist() == [
        "layers.0/mlp",
        "layers.1/mlp",
    ]
    return matmuls.source


def flat_outputs(analysis, inputs):
    return [one.ravel().tolist() for one in running.outputs(analysis, inputs)]


def test_each_command_has_its_module_and_line(analysis):
    sources = check_layers(analysis)
    assert sources["layers.1/mlp/up_proj"] == f"{line_of('up_proj(x)')} in layers.1.mlp.up_proj"
    assert "(no layer)" not in set(analysis.commands.layer)


def test_equal_dimensions_are_tied_and_tied_weights_are_one(analysis):
    assert analysis.dims == {"ids_dim0": BATCH}
    parameters = analysis.constants.query("kind == 'parameter'").set_index("name")
    assert parameters.layer["embed.weight"] == "embed"
    assert analysis.summary.parameter_bytes == 4 * WIDTH * (VOCABULARY + 4 * HIDDEN)


def test_the_example_inputs_are_at_hand_and_are_not_saved(analysis):
    found = example_inputs(analysis._invocation.model)
    assert {at: (one.dtype, one.tolist()) for at, one in found.items()} == {
        0: (np.int64, [[0] * 5] * 2),
        1: (np.float32, [[1] * 5] * 2),
    }
    assert not any("example" in one.kind for one in analysis._invocation.model.attachments.saved())


def test_only_what_stops_the_import_is_decomposed(analysis):
    [message] = analysis.findings.query("rule == 'decomposed_ops'").message
    assert "decomposed aten.diff, which" in message


def test_it_runs_on_its_own_weights_as_torch_does(exported, analysis):
    model, random = exported[0], np.random.default_rng(0)
    ids, mask = random.integers(0, VOCABULARY, (BATCH, 5)), random.random((BATCH, 5), np.float32)
    expected = model(torch.from_numpy(ids), mask=torch.from_numpy(mask)).logits.detach()
    [found] = flat_outputs(analysis, {"ids": ids, "mask": mask})
    assert found == pytest.approx(expected.flatten().tolist(), abs=1e-3)
    weight = model.layers[1].mlp.down_proj.weight.detach().numpy()
    assert np.array_equal(analysis.constant("layers.1.mlp.down_proj.weight"), weight)
    assert (
        analysis.value_stats().set_index("name")["max"]["embed.weight"] == model.embed.weight.max()
    )


@pytest.mark.parametrize("strict", [False, True])
def test_mlir_with_only_call_stacks_gets_the_same_layers(analysis, tmp_path, strict):
    """Without our marks, the locations are the FX importer's own, as iree-turbine leaves them."""
    payload = analysis._invocation.model.request(), str(tmp_path / "m.mlirbc")
    run_job("iree_insight.worker.jobs.source:write_source", payload)
    text = run("iree-opt", tmp_path / "m.mlirbc", "--mlir-print-debuginfo").stdout
    bare, marks = re.subn(
        r'loc\("layer:[^"]*"(?:\((#\w+)\))?\)', lambda m: f"loc({m[1] or 'unknown'})", text
    )
    assert marks and "layer:" not in bare
    if strict:  # Such an export has no frames of torch's own modules.
        frames = "|".join(re.findall(r'(#\w+) = loc\("[^"]*torch/nn/', bare))
        bare, dropped = re.subn(rf"callsite\((?:{frames}) at (#\w+)\)", r"\1", bare)
        assert dropped
    # The head's weight is the embedding's, and so nothing tells its module.
    layers = ii.analyze(bare).at(shapes=[(BATCH, 5)] * 2).commands.query("phase == 'call'")
    truth = analysis.commands.query("phase == 'call'")
    inside = truth.layer.str.startswith("layers")
    assert inside.sum() >= 8
    assert layers.layer[inside].tolist() == truth.layer[inside].tolist()
    assert line_of("up_proj(x)") in set(layers.source)


def test_a_pinned_file_keeps_its_state_and_needs_no_torch_here(tmp_path):
    model, x = models.Accumulator(), torch.linspace(0, 1, 32).reshape(4, 8)
    program = torch.export.export(model, (x[:2],), dynamic_shapes=({0: torch.export.Dim("n")},))
    torch.export.save(program, tmp_path / "m.pt2")
    script = (
        "import sys, iree_insight as ii\n"
        "a = ii.analyze('m.pt2', pin={'x_dim0': 4}); a.bundle('.')\n"
        "print(a.dims, sorted(a.variables.name), 'torch' in sys.modules)\n"
        "print(a._invocation.program.provenance.decomposed)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (
        done.stdout == b"{} ['last', 'total'] False\n('aten.__and__.Tensor', 'aten.xlogy.Tensor')\n"
    ), done.stderr
    x = torch.from_numpy(np.fromfile(tmp_path / "input0.bin", np.float32).reshape(4, 8))
    run("iree-run-module", "--flagfile=run.flags", "--output=@y.npy", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy") == pytest.approx(model(x)[0].detach().numpy(), abs=1e-4)


def test_derived_sizes_and_unusual_buffers():
    model, n = models.Appender(), torch.export.Dim("n", max=99)
    example = torch.ones(4), torch.ones(5)
    program = torch.export.export(model, example, dynamic_shapes=({0: n}, {0: n + 1}))
    analysis = ii.analyze(program).at(dims={"past_dim0": 7})
    assert analysis.dims == {"past_dim0": 7, "past_dim0 + 1": 8}
    assert analysis.constant("levels").tolist() == model.levels.tolist()
    with pytest.raises(ii.InsightError, match=r"only for mask_dim0 == past_dim0 \+ 1"):
        analysis.at(shapes=[(7,), (9,)])
    assert analysis.largest_fit("past_dim0", "1GiB") == 99
    past, mask = torch.arange(7.0), torch.arange(8.0)
    assert flat_outputs(analysis, [past, mask]) == [model(past, mask).flatten().tolist()]


def test_a_changed_parameter_roots_of_sizes_and_unsigned_bytes_are_as_in_torch():
    model, x = models.Learner(), torch.arange(100, 250, 6, dtype=torch.uint8)
    dynamic = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(models.Learner(), (x[:16],), dynamic_shapes=dynamic)
    analysis = ii.analyze(program).at(dims={"x_dim0": 25})
    assert analysis.variables.name.tolist() == ["gain"]
    found = flat_outputs(analysis, [x])
    assert found == [pytest.approx(one.flatten().tolist(), rel=1e-4) for one in model(x)]


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


def edited(analysis, changes):
    """The analysis's `.pt2`, with some members as functions of the old ones."""
    stream = io.BytesIO()
    old = TorchFile(analysis._invocation.model.request())
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.sizes | changes:
            content = old.read(name) if name in old.sizes else b""
            new.writestr(f"m/{name}", changes.get(name, bytes)(content))
    return TorchFile(Request("pt2", "m.pt2", content=stream.getvalue()))


def test_no_code_in_a_file_runs(analysis, tmp_path):
    marker, saved = tmp_path / "ran", io.BytesIO()
    torch.save(Payload(marker), saved)
    call = f"__import__('os').mkdir({str(marker)!r})"

    def guarded(text):
        return json.dumps(json.loads(text) | {"guards_code": [call]})

    unread = {
        "data/sample_inputs/model.pt": lambda _: saved.getvalue(),
        "models/model.json": guarded,
    }
    assert load(edited(analysis, unread)).program._guards_code == []
    assert load_examples(edited(analysis, unread)) == {}
    # A guard that cannot be read leaves only the size that it is known to hold for.
    program, _, code = load(edited(analysis, unread))
    assert read_guards(program, code) == ["ids_dim0 == 2"]
    as_pickle = {
        "data/weights/model_weights_config.json": lambda text: text.replace(
            b'le": false', b'le": true'
        ),
        "data/weights/weight_0": lambda _: saved.getvalue(),
    }
    for changes, cause in [
        (as_pickle, "as a pickle"),
        ({"data/weights/model.pt": lambda _: pickle.dumps(Payload(marker), 2)}, "as a pickle"),
        (
            {
                "models/model.json": lambda text: text.replace(
                    b"Symbol(", f"{call} or Symbol(".encode()
                )
            },
            "not arithmetic",
        ),
    ]:
        with pytest.raises(ii.InsightError, match=cause):
            load(edited(analysis, changes))
    assert not marker.exists()


def test_weights_in_a_pickle_of_plain_tensors_load(exported, analysis):
    saved = io.BytesIO()
    torch.save(exported[1].state_dict, saved)
    program, stored, _ = load(
        edited(analysis, {"data/weights/model.pt": lambda _: saved.getvalue()})
    )
    assert torch.equal(program.state_dict["embed.weight"], exported[0].embed.weight) and not stored


def test_what_is_no_program_is_refused(tmp_path):
    torch.save({"weight": torch.ones(2)}, tmp_path / "checkpoint.pt2")
    with pytest.raises(ii.InsightError, match="holds no exported program"):
        load(TorchFile(Request("pt2", "c.pt2", str(tmp_path / "checkpoint.pt2"))))
    with pytest.raises(ii.InsightError, match="truncated"):
        TorchFile(Request("pt2", "m.pt2", content=b"PK\3\4"))
    with pytest.raises(ii.InsightError, match=r"Export the module with torch\.export"):
        ii.analyze(torch.nn.Linear(2, 2))
