"""Comparisons of real compiles: revisions of a model, other flags, other shapes, saved files."""

from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace

import iree_insight as ii
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain import process
from tests.findings.programs import Function, onnx_chain
from tests.inputs import CASES, PIN

SAMPLES = Path(__file__).parents[1] / "compatibility/samples"
LAYERS = [op for seed in range(3) for op in (("MatMul", seed), ("Add", seed), "Relu")]


def compared(a, b):
    """Every comparison in these tests must add up, with nothing unattributed."""
    comparison = ii.compare(a, b)
    changes = comparison.changes
    for key, delta in comparison.summary["delta"].dropna().items():
        assert changes[key].notna().all()
        assert changes[key].sum() == delta
    assert "remainder" not in set(changes["what"])
    return comparison


def kinds(comparison, but=("allocation",)):
    """A scratch buffer follows from the dispatches, and its packing is the compiler's affair."""
    rows = comparison.changes[["what", "change"]].to_numpy()
    return sorted(f"{what} {change}" for what, change in rows if what not in but)


def stack(*, extra_after=None, without=None, activation="math.tanh", rows=8):
    """Four layers that differ only in their weights."""
    f = Function()
    x = f.argument(rows, 32)
    for layer in range(4):
        if layer != without:
            x = f.apply(
                activation if layer == 2 else "math.tanh", f.matmul(x, f.weight(32, 32, seed=layer))
            )
        if layer == extra_after:
            x = f.op(
                f"linalg.softmax dimension(1) ins({x} : $type) outs({x} : $type) -> $type",
                (rows, 32),
            )
    return f.returning(x)


@pytest.fixture(scope="module")
def base():
    return ii.analyze(stack())


def line_of(source, row):
    return source.splitlines()[int(row["source"].rpartition(":")[2]) - 1]


def test_the_summary_has_both_sides_and_the_delta_of_each_key(base):
    other = ii.analyze(stack(without=1))
    summary = compared(base, other).summary
    assert list(summary) == ["a", "b", "delta"]
    assert summary["a"].to_dict() == base.summary.to_dict()
    assert summary["b"].to_dict() == other.summary.to_dict()
    assert summary.loc[["dispatches", "constant_bytes"], "delta"].tolist() == [-1, -32 * 32 * 4]


@pytest.mark.parametrize("case", ["dynamic_batch", "kv_cache", "loop", "external_weights"])
def test_an_analysis_does_not_differ_from_itself_or_from_its_file(case, tmp_path):
    analysis = ii.analyze(CASES / f"stream/{case}.mlir")
    for other in (analysis, analysis.save(tmp_path / "saved.insight")):
        comparison = compared(analysis, other)
        assert comparison.changes.empty
        assert not comparison.summary["delta"].dropna().any()
        assert "No changes." in comparison.to_markdown()


def test_shifted_lines_are_no_change(base):
    assert compared(base, "// A comment.\n\n" + stack().replace("\n", "\n\n")).changes.empty


def test_one_early_op_is_one_change_although_every_later_dispatch_is_renumbered(base):
    source = stack(extra_after=0)
    comparison = compared(base, source)
    assert kinds(comparison) == ["dispatch added"]
    row = comparison.changes.query("what == 'dispatch'").iloc[0]
    assert (row["dispatches"], row["executables"]) == (1, 1)
    assert "linalg.softmax" in line_of(source, row)
    assert kinds(compared(source, base)) == ["dispatch removed"]


def test_a_removed_layer_is_told_from_its_equals_by_its_weight(base):
    changes = compared(base, stack(without=1)).changes.set_index("what")
    lines = [n for n, line in enumerate(stack().splitlines(), 1) if 'dense<"0x' in line]
    assert changes.loc["constant", ["change", "source"]].tolist() == [
        "removed",
        f"source.mlir:{lines[1]}",
    ]
    assert lines[1] < int(changes.loc["dispatch", "source"].rpartition(":")[2]) < lines[2]


def test_another_op_in_a_kernel_is_a_change_to_that_dispatch(base):
    comparison = compared(base, stack(activation="math.sin"))
    assert kinds(comparison, but=()) == ["dispatch changed"]
    assert comparison.changes["executables"].tolist() == [1]


def test_a_changed_shape_resizes_and_adds_nothing(base):
    comparison = compared(base, stack(rows=16))
    assert kinds(comparison, but=()) == ["allocation resized"] * 2 + ["dispatch resized"] * 4


def test_another_binding_resizes_and_an_open_one_is_unknown():
    dynamic = ii.analyze(CASES / "stream/dynamic_batch.mlir")
    small, large = (dynamic.at(dims={"arg0_dim0": batch}) for batch in (10, 20))
    comparison = compared(small, large)
    assert set(comparison.changes["change"]) == {"resized"}
    assert comparison.summary.loc["allocated_bytes", "delta"] == 10 * (512 + 64) * 4
    open_ = compared(small, dynamic)
    assert open_.summary.loc["peak_bytes", "delta"] is pd.NA
    assert open_.changes.query("what == 'allocation'")["peak_bytes"].isna().all()
    assert "arg0_dim0, which is not bound" in open_.to_markdown()


def test_another_compiler_version_is_matched_by_structure(base):
    program = base._invocation.program
    kernels = tuple(replace(kernel, fingerprint="printed otherwise") for kernel in program.kernels)
    made = replace(program.provenance, versions={"iree-base-compiler": "0.1"})
    older = Invocation.of(
        CompiledModel(
            replace(program, kernels=kernels, provenance=made), base._invocation.model.recipe
        )
    )
    comparison = compared(ii.Analysis(older), base)
    assert comparison.changes.empty
    assert "iree-base-compiler 0.1" in comparison.to_markdown()


@pytest.fixture(scope="module")
def chain():
    return ii.analyze(onnx_chain(LAYERS))


def test_renamed_onnx_nodes_and_weights_are_no_change(chain):
    assert compared(chain, onnx_chain(LAYERS, naming="/block/{index}/node")).changes.empty


def test_one_early_onnx_node_is_one_change_although_it_renumbers_the_rest(chain):
    comparison = compared(chain, onnx_chain([*LAYERS[:3], "Softmax", *LAYERS[3:]]))
    assert kinds(comparison) == ["dispatch added"]
    assert comparison.changes.query("what == 'dispatch'")["source"].tolist() == ["Softmax_3"]


def test_a_retrained_weight_is_changed_and_moves_no_figure(chain):
    comparison = compared(chain, onnx_chain([*LAYERS[:3], ("MatMul", 9), *LAYERS[4:]]))
    assert comparison.changes[["name", "change"]].to_numpy().tolist() == [["weight_3", "changed"]]
    assert not comparison.summary["delta"].any()


def test_a_fusion_is_one_row_and_its_reverse_a_split():
    f = Function()
    x = f.apply("math.exp", f.argument(32, 64))
    shares = f.apply("arith.divf", x, f.broadcast(f.sum(x), 64, 1))
    source = f.returning(f.matmul(shares, f.argument(64, 64)))
    fused = ii.analyze(source, flags=["--iree-dispatch-creation-enable-aggressive-fusion"])
    comparison = compared(source, fused)
    assert kinds(comparison) == ["dispatch fused"]
    row = comparison.changes.query("what == 'dispatch'").iloc[0]
    assert (row["a"], row["b"]) == (
        "elementwise_2048_f32 + reduction_32x64_f32",
        "reduction_32x64_f32",
    )
    assert kinds(compared(fused, source)) == ["dispatch split"]


def test_data_tiling_splits_an_encoding_off_even_with_no_shape_bound():
    source = CASES / "stream/dynamic_batch.mlir"
    comparison = compared(source, ii.analyze(source, flags=["--iree-opt-data-tiling"]))
    rows = comparison.changes.query("what == 'dispatch'").sort_values("source")
    assert rows[["change", "source"]].to_numpy().tolist() == [
        ["split", f"dynamic_batch.mlir:{line}"] for line in (11, 8)
    ]
    assert all("encode" in text and "data-tiled" in text for text in rows["b"])


def test_unrelated_models_still_add_up(base, chain):
    others = [CASES / f"stream/{case}.mlir" for case in ("kv_cache", "external_weights", "loop")]
    for a, b in zip([base, chain, *others], [chain, *others, base], strict=True):
        assert len(compared(a, b).changes)


def test_quantized_minilm_is_explained_and_its_fix_is_costed(quantized_minilm):
    before = ii.analyze(quantized_minilm)
    for analysis in (before, before.at(dims=PIN)):
        first = analysis.findings.iloc[0]
        assert first["bytes"] == analysis.findings["bytes"].max() == 24 * 384 * 384 * 3
        assert "24 weights from i8 to i32" in first["message"]
    comparison = compared(before, ii.analyze(quantized_minilm, flags=first["flags"]))
    assert comparison.summary.loc["constant_bytes", "a"] == 33_361_408
    assert comparison.summary.loc["constant_bytes", "b"] <= 22_800_000
    assert kinds(comparison) == ["constant resized"] * 24 + ["dispatch added"] * 24
    assert "24 dispatches added" in comparison.to_markdown()


def test_a_saved_comparison_opens_with_no_compiler(base, tmp_path, monkeypatch):
    comparison = ii.compare(base, stack(without=1))
    path = comparison.save(tmp_path / "comparison.insight")
    monkeypatch.setattr(process, "run", lambda *a, **k: pytest.fail("A program was started."))
    loaded = ii.load(path)
    pd.testing.assert_frame_equal(loaded.changes, comparison.changes)
    pd.testing.assert_series_equal(loaded.a.summary, base.summary)
    with pytest.raises(ii.InsightError, match="not Comparison and Analysis"):
        ii.compare(path, base)


def test_format_version_1_opens():
    """The sample is tests/cases/stream/dynamic_batch.mlir, at batches of 10 and 20."""
    loaded = ii.load(SAMPLES / "comparison-1.insight")
    assert loaded.summary.loc["allocated_bytes"].tolist() == [23040, 46080, 23040]


def matrix(source, width=128):
    return ii.matrix_remarks(source, target="aarch64-linux-gnu", vector_width=width)


def test_matrix_expressions_are_matched_across_shifted_lines():
    source = (CASES / "matrix/transform_chain.c").read_text()
    edited = "\n\n" + source.replace("*proj * *view * *model * *p", "*proj * *view * (*model * *p)")
    assert compared(matrix(source), matrix("\n\n" + source)).changes.empty
    changes = compared(matrix(source), matrix(edited)).changes
    # A 4×4 product becomes one with a vector: three columns fewer, of 4 multiplies and 3 adds.
    assert changes[["name", "change", "compute_ops"]].to_numpy().tolist() == [
        ["project", "changed", -21]
    ]


@pytest.mark.parametrize("case", ["shared", "inlined"])
def test_matrix_figures_count_shared_and_inlined_work_once(case, tmp_path):
    narrow, wide = (matrix(CASES / f"matrix/{case}.c", width) for width in (64, 256))
    comparison = compared(narrow, wide)
    for key in ("stores", "loads", "compute_ops"):
        totals = [side.functions[key].sum() for side in (narrow, wide)]
        assert comparison.summary.loc[key, ["a", "b"]].tolist() == totals
    loaded = ii.load(comparison.save(tmp_path / "matrix.insight"))
    pd.testing.assert_frame_equal(loaded.changes, comparison.changes)


def test_a_model_and_matrix_code_cannot_be_compared(base):
    with pytest.raises(ii.InsightError, match="not Analysis and MatrixAnalysis"):
        ii.compare(base, matrix(CASES / "matrix/shared.c"))
