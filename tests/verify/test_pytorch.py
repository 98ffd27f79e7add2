"""`verify` and `benchmark` against eager PyTorch."""

import pytest

import iree_insight as ii

torch = pytest.importorskip("torch")
nn = torch.nn


class Block(nn.Module):
    def __init__(self, outlier):
        super().__init__()
        self.dense, self.norm = nn.Linear(64, 64), nn.LayerNorm(64)
        self.dense.bias.data[7] = outlier

    def forward(self, x):
        return self.norm(self.dense(x))


class Accumulator(nn.Module):
    def __init__(self, decay, caches=True):
        super().__init__()
        self.decay, self.caches = decay, caches
        self.register_buffer("total", torch.ones(4, 8))

    def forward(self, x, cache):
        before = self.total.tanh()
        self.total.mul_(self.decay).add_(x)
        if self.caches:
            cache.add_(x)
        return before * x


@pytest.fixture(scope="module")
def overflowing(tmp_path_factory):
    """Every value fits f16. In the second block, the square of one does not: 600² > 65,504."""
    torch.manual_seed(0)
    model = nn.Sequential(Block(0), Block(600), Block(0)).half().eval()
    path = tmp_path_factory.mktemp("models") / "norms.pt2"
    torch.export.save(torch.export.export(model, (torch.randn(8, 64).half(),)), path)
    return path


def test_a_variance_that_overflows_f16_is_traced_to_its_layer_norm_and_mended(overflowing):
    analysis = ii.analyze(overflowing)
    assert (
        "sum of squares in f16"
        in analysis.findings.query("rule == 'narrow_sums'")["message"].item()
    )
    rows = analysis.verify(reproducer=False)
    [(_, row)] = rows.query("status == 'diverges'").iterrows()
    assert (row["layer"], row["cause"], row["nans"]) == ("1/norm", "overflow", 0)
    assert "unmatched" not in set(rows["status"])
    tried = analysis.trials().query("rule == 'narrow_sums'").iloc[0]
    assert (tried["verdict"], tried["rewrites"]) == ("helps", ["wide-arithmetic"])


def test_the_layers_are_timed_by_pytorchs_profiler(overflowing):
    rows = ii.analyze(overflowing).benchmark(cores=1).set_index("layer")
    layers = [f"{n}/{name}" for n in range(3) for name in ("dense", "norm")]
    assert sorted(rows.index) == ["(layout changes)", "(overhead)", *layers]
    assert (rows.loc[layers, ["iree_s", "reference_s"]] > 0).all(axis=None)


def test_state_is_compared_also_where_the_first_output_does_not_show_it():
    arguments = torch.randn(4, 8), torch.randn(4, 8)
    programs = [torch.export.export(Accumulator(decay), arguments) for decay in (0.5, 0.75)]
    analysis = ii.analyze(programs[0])
    rows = analysis.verify().set_index("name")
    assert rows.attrs["passed"]
    assert {"total", "cache"} <= set(rows.query("kind == 'state' and status == 'agrees'").index)
    rows = analysis.verify(reference=programs[1], reproducer=False).set_index("name")
    assert not rows.attrs["passed"]
    assert rows.loc[["output 0", "total"], "status"].tolist() == ["agrees", "diverges"]
    assert rows.loc["output 0 of a second call", "status"] == "inherited"
    forgetful = torch.export.export(Accumulator(0.5, caches=False), arguments)
    rows = analysis.verify(reference=forgetful, reproducer=False)
    assert not rows.attrs["passed"]
    assert rows.query("status == 'diverges'")["name"].tolist() == ["cache"]
