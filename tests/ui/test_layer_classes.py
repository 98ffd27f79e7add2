"""The members of a PyTorch `Sequential` have only numbers, so they are shown with their classes."""

import torch
from torch import nn

import iree_insight as ii
from tests.ui.test_kernel_page import blocks_of


def test_a_sequentials_layers_keep_their_paths_and_show_their_classes():
    model = nn.Sequential(nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32)), nn.Linear(32, 8))
    analysis = ii.analyze(torch.export.export(model, (torch.ones(4, 16),)))
    classes = analysis.layers.set_index("layer").layer_class.dropna().to_dict()
    assert classes == {"0.0": "Linear", "0.1": "LayerNorm", "1": "Linear"}
    sources = analysis.commands.set_index("layer").source
    assert sources["0.0"].endswith("0.0 (Linear)") and sources["1"].endswith("1 (Linear)")

    handler = analysis._new_dashboard()
    shown = blocks_of(handler, "time")
    [column] = (one for one in shown["layers"]["columns"] if one["label"] == "Class")
    assert not column["hidden"] and "LayerNorm" in column["words"]
    assert "0.0 (Linear)" in repr(shown["slowest-layers"]["figure"])
    assert "0.0 (Linear)" in repr(blocks_of(handler, "constants")["treemap"]["figure"])
    assert blocks_of(handler, "graph")["graph"]["layer_titles"]["0"] == "0 (Sequential)"
