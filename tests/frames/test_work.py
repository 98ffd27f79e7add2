"""Each dispatch's workload, operations and bytes, derived from the shapes in work.mlir."""

from pathlib import Path

import pandas as pd
import pytest

import iree_insight as ii
from tests.inputs import CASES, RELEASE

SOURCE = Path(__file__).with_name("work.mlir")
COLUMNS = ["kind", "workload", "flops", "read_bytes", "written_bytes"]
SHAPES = {"matmul": [(10, 32), (32, 48)], "elementwise": [(7, 9), (7,)]}
# The kind, the result's elements, the operations, and the bytes read and written.
EXPECTED = {
    "matmul": ("matmul", 10 * 48, 2 * 10 * 48 * 32, 4 * (10 * 32 + 32 * 48), 4 * 10 * 48),
    "accumulate": ("matmul", 384, 2 * 384 * 32, 3 * 32 * (16 + 8) + 4 * 384, 4 * 384),
    "mmt4d": ("matmul", 32 * 40, 2 * 32 * 40 * 6, 4 * (32 + 40) * 6, 4 * 32 * 40),
    "convolution": ("conv", 768, 2 * 768 * 3 * 3 * 4, 4 * (2 * 17 * 17 * 4 + 216), 4 * 768),
    "depthwise": ("conv", 512, 2 * 512 * 3 * 3, 4 * (800 + 36), 4 * 512),
    "pointwise": ("matmul", 384, 2 * 384 * 4, 4 * (4 * 8 * 8 + 24), 4 * 384),
    "pooling": ("pooling", 128, 128 * 2 * 2, 4 * 512, 4 * 128),
    # Each of the 240 scores: a dot product of 16, the softmax's 5, and 8 multiply-adds with V.
    "attention": ("attention", 160, 240 * (2 * 16 + 5 + 2 * 8), 2 * (320 + 384 + 192), 2 * 160),
    "softmax": ("softmax", 300, 5 * 300, 4 * 300, 4 * 300),
    "reduction": ("reduction", 1, 300, 4 * 300, 4),
    "elementwise": ("elementwise", 63, 2 * 63, 4 * 63 + 2 * 7, 4 * 63),
    "transpose": ("transpose", 300, 0, 4 * 300, 4 * 300),
    "embedding": ("gather", 320, 0, 4 * (320 + 5), 4 * 320),
    "gather": ("gather", 320, 0, 4 * (320 + 5), 4 * 320),
    "scatter_add": ("scatter", 64000, 320, 4 * (320 + 320 + 5), 4 * 320),
    "strided": ("slow_memcpy", 80, 0, 4 * 80, 4 * 80),
    "pack": ("pack", 640, 0, 4 * 600, 4 * 640),
    "unpack": ("unpack", 600, 0, 4 * 640, 4 * 600),
    "complex": ("elementwise", 100, 6 * 100, 2 * 8 * 100, 8 * 100),
    "mask": ("elementwise", 100, 100, 2 * 2 * 100, 100),
    # Each of 100 elements against the 3 that are kept, which are read and written.
    "top_k": ("other", 3, 100 * 3, 4 * (100 + 3 + 3), 4 * (3 + 3)),
    # In each of 4 rows, 10 passes of 9 comparisons.
    "sort": ("other", 40, 4 * 10 * 9, 4 * 40, 4 * 40),
    # 8 butterflies, each a complex product and two complex sums.
    "fft": ("other", 16, 8 * (6 + 2 + 2), 4 * (2 * 16 + 2 * 2), 4 * 2 * 16),
    # For each of 2×2 tiles and 5 channels, two products of 8×8 matrices.
    "winograd": ("other", 1280, 20 * 2 * 2 * 8**3, 4 * 10 * 10 * 5, 4 * 1280),
    "nibbles": ("elementwise", 100, 0, 50, 100),
}


@pytest.fixture(scope="module")
def work():
    text = SOURCE.read_text("utf-8")
    if RELEASE < (3, 14):  # Its sort works in place.
        text = text.replace("sort dimension(1) ins(%x : tensor<4x10xi32>)", "sort dimension(1)")
    return ii.analyze(text)


def dispatches(a):
    return a.commands.query("command == 'dispatch' and executions > 0")


@pytest.mark.parametrize("function", EXPECTED)
def test_work_of_each_family(work, function):
    rows = dispatches(work.at(function=function, shapes=SHAPES.get(function)))
    assert rows[COLUMNS].values.tolist() == [list(EXPECTED[function])]


def test_an_op_with_no_rule_has_unknown_operations_and_known_bytes(work):
    a = work.at(function="no_rule")
    (row,) = dispatches(a).itertuples()
    assert row.flops is pd.NA
    assert (row.workload, row.written_bytes) == (3, 4 * 3)
    assert a.estimate(codegen=False)["bound"].tolist() == ["unknown"]
    assert a.executables.set_index("symbol").flops[row.symbol] is pd.NA


@pytest.mark.parametrize(
    ("function", "traits"),
    [
        ("accumulate", ("i8", "i32", False, False)),
        ("mmt4d", ("f32", "f32", True, False)),
        ("convolution", ("f32", "f32", False, False)),  # Its innermost dimension is the channels.
        ("pointwise", ("f32", "f32", False, True)),
    ],
)
def test_what_the_cost_model_is_told(work, function, traits):
    (symbol,) = dispatches(work.at(function=function)).symbol
    (kernel,) = (kernel for kernel in work._invocation.program.kernels if kernel.symbol == symbol)
    step = kernel.tensor_ops[-1]
    assert (step.dtype, step.result_dtype, step.encoded, step.strided) == traits


def test_a_dynamic_workload_is_a_formula_until_it_is_bound(work):
    (row,) = dispatches(work.at(function="elementwise")).itertuples()
    assert row.workload is pd.NA
    assert row.flops is pd.NA
    assert row.workload_expr == "arg0_dim0*arg0_dim1"
    (row,) = dispatches(work.at(function="matmul", dims={"arg0_dim0": 10})).itertuples()
    assert (row.workload_expr, row.iree_workload) == ("48*arg0_dim0", "[10]")


def test_a_workload_past_32_bits_keeps_its_count_and_is_flagged(work):
    (row,) = dispatches(work.at(function="huge")).itertuples()
    assert (row.workload, row.workload_overflow) == (2**32, True)
    rows = 2**33  # A dispatch takes this as two 32-bit halves.
    (row,) = dispatches(work.at(function="matmul", dims={"arg0_dim0": rows})).itertuples()
    assert (row.workload, row.workload_overflow) == (48 * rows, True)
    assert not dispatches(work.at(function="softmax")).workload_overflow.any()


@pytest.mark.parametrize(
    "flags",
    [
        ["--iree-opt-data-tiling"],
        ["--iree-global-opt-data-tiling"],
        ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"],
    ],
    ids=["encodings", "mmt4d", "gpu"],
)
def test_layout_and_target_do_not_change_the_arithmetic(flags):
    a = ii.analyze(CASES / "stream/dynamic_batch.mlir", flags=flags).at(dims={"arg0_dim0": 32})
    rows = dispatches(a)
    assert rows.flops.sum(skipna=False) == 2 * 32 * 512 * (256 + 64)
    assert rows.kind.tolist().count("matmul") == 2
    assert ("pack" in rows.kind.tolist()) == ("tiling" in flags[0])
    products = rows[rows.kind == "matmul"]
    assert products.read_bytes.tolist() == [4 * 256 * (32 + 512), 4 * 512 * (32 + 64)]
    assert products.written_bytes.tolist() == [4 * 32 * 512, 4 * 32 * 64]


@pytest.mark.parametrize(
    ("type", "workload"),
    [
        ("tensor<f32>", 1),
        ("tensor<4x8xf32>", 32),
        ("tensor<0x?xi1>", 0),
        (" tensor<2 x 3 x complex<f32>> ", 6),
        ("tensor<4x4xf8E4M3FN, #some.encoding<1, 2>>", 16),
        ("tensor<2147483647xi8>", 2**31 - 1),
        ("tensor<?x8x?xf32>", "8*d0*d2"),
        ("tensor<?xindex>", "d0"),
        ("tensor<4xvector<4xf32>>", 4),
        ("tensor<4x!quant.uniform<i8:f32, 1.0>>", 4),
    ],
)
def test_workload_of_a_type(type, workload):
    assert ii.workload(type) == workload


@pytest.mark.parametrize(
    ("type", "message"),
    [
        ("tensor<2147483648xi8>", "total element count > 32bit integer capacity"),
        ("tensor<65536x65536xf32>", "total element count > 32bit integer capacity"),
        ("tensor<99999999999999999999999xf32>", "total element count > 32bit integer capacity"),
        ("tensor<*xf32>", "not supported"),
        *((text, "not a tensor type") for text in ("f32", "", "tensor<4x>", "tensor<-1xf32>")),
        *((text, "not a tensor type") for text in ("memref<4xf32>", "tensor<4xf32", None)),
    ],
)
def test_workload_refuses(type, message):
    with pytest.raises(ii.InsightError, match=message):
        ii.workload(type)
