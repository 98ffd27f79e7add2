"""Each change is at the layer that changed, where layers share their lines, kernels and buffers."""

import functools

import onnx
import torch
from torch import nn

import iree_insight as ii
from tests.comparisons.test_compare import compared


def pools(*, without):
    layers = [nn.Identity() if n == without else nn.MaxPool2d(3, 1, 1) for n in range(3)]
    return ii.analyze(torch.export.export(nn.Sequential(*layers), (torch.ones(1, 2, 8, 8),)))


def test_layers_that_share_a_line_and_have_no_weights_are_told_apart():
    changes = compared(pools(without=None), pools(without=0)).changes
    removed = changes.query("what != 'allocation' and change == 'removed'")
    assert set(removed.layer) == {"0"}


@functools.cache
def layers(first, rows=8):
    """Three layers with one kernel, unless the first has another activation."""
    nodes, weights = "", []
    for n, op in enumerate([first, "Relu", "Relu"]):
        nodes += f'["/layer.{n}/MatMul"] p{n} = MatMul(x{n}, w{n})\n'
        nodes += f'["/layer.{n}/Activation"] x{n + 1} = {op}(p{n})\n'
        weights.append(f"float[32, 32] w{n} = {{{', '.join(map(str, range(n, n + 1024)))}}}")
    text = f"""<ir_version: 10, opset_import: ["" : 20]>
        main (float[{rows}, 32] x0) => (float[{rows}, 32] x3)
        <{", ".join(weights)}> {{ {nodes} }}"""
    return ii.analyze(onnx.parser.parse_model(text))


def test_a_kernel_that_other_layers_keep_is_no_change_of_theirs():
    sides = layers("Relu"), layers("Tanh")
    for side in sides:
        side.codegen()
    for a, b in (sides, sides[::-1]):
        changes = compared(a, b).changes
        assert "compiled kernel" in set(changes.what) and set(changes.layer) == {"layer.0"}


def test_a_buffer_that_several_layers_use_is_at_none_of_them():
    changes = compared(layers("Relu"), layers("Relu", 16)).changes.set_index("name")
    assert changes.layer["external buffer"] == "layer.2"  # The result is the last layer's alone.
    buffers = changes.loc[["transient buffer"]]
    assert len(buffers) and buffers.source.isna().all() and set(buffers.layer) == {"(no layer)"}
