"""Generated code in comparisons and in the gate."""

import pandas as pd
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from tests.model.test_codegen import CPU, CPUS, KERNELS, MATMUL

AVX2 = (*CPU, *CPUS["x86_64"])
SSE = (*AVX2[:-1], "--iree-llvmcpu-target-cpu=x86-64-v2")


def gate(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)])


@pytest.fixture
def source(tmp_path):
    (tmp_path / "kernels.mlir").write_text(KERNELS)
    return tmp_path / "kernels.mlir"


def test_code_is_compared_once_both_sides_have_it(source):
    a, b = (ii.analyze(source, flags=flags) for flags in (AVX2, SSE))
    before = a.codegen()
    assert "spills" not in ii.compare(a, b).summary.index
    after, comparison = b.codegen(), ii.compare(a, b)
    for key in ("code_bytes", "spills"):
        sums = [before[key].sum(), after[key].sum()]
        assert comparison.summary.loc[key].tolist() == [*sums, sums[1] - sums[0]]
        assert comparison.changes[key].sum() == sums[1] - sums[0]
    product = comparison.changes.set_index("name").loc[after.symbol[0]]
    assert (product.what, product.change) == ("compiled kernel", "changed")
    assert before.tile_sizes[0] != after.tile_sizes[0]
    assert before.tile_sizes[0] in product.a and after.tile_sizes[0] in product.b
    assert "compiled kernel changed" in comparison.to_markdown()
    assert ii.compare(a, a).changes.empty


def test_the_gate_generates_the_code_and_names_the_kernel(source):
    size = ii.analyze(source, flags=AVX2).codegen().code_bytes.sum()
    limits = ("--max", f"code_bytes={size}", "--max", "spills=+0")
    assert gate(source, source, *limits, "--", *AVX2).exit_code == 0
    failed = gate(source, source, "--max", f"code_bytes={size - 1}", "--", *AVX2)
    assert failed.exit_code == 1
    assert "matmul_64x64x64" in failed.output.partition("FAILED")[2]


def test_a_refused_kernel_makes_the_figure_unknown_and_fails_the_gate(tmp_path):
    analysis = ii.analyze(MATMUL, flags=["--iree-cuda-target=sm_90"])
    analysis.codegen()
    assert ii.compare(analysis, analysis).summary.loc["spills", "b"] is pd.NA
    saved = analysis.save(tmp_path / "refused.insight")
    result = gate(saved, saved, "--max", "spills=0")
    assert result.exit_code == 1 and "missing GPU target" in result.output
