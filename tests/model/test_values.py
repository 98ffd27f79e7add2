"""Values on request: tensors, their statistics, the storage what-if and the module's size."""

import ml_dtypes
import numpy as np
import pytest

import iree_insight as ii
from iree_insight.program.arrays import decode
from iree_insight.program.types import TensorType
from iree_insight.worker.readers.value_statistics import describe
from tests import inputs
from tests.frames.weight_models import Module, element

NOISE = np.random.default_rng(0).normal(size=(200, 100)).astype(np.float32)
SPARSE = np.where(np.arange(64) % 4, 0, np.arange(64) - 20).astype(np.int32)
BLOB = np.array([0.5, -1.25, 3, 448], ml_dtypes.bfloat16)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    module = Module()
    module.weight("noise", NOISE, shown=True)
    module.weight("sparse", SPARSE, shown=True)
    module.weight("ones", "dense<1.0>", "tensor<48xf32>", shown=True)
    for name in ("blob", "blob_again", "elided"):
        module.weight(name, f"dense_resource<{name}>", "tensor<4xbf16>", shown=True)
    module.weight("outside", '#flow.parameter.named<"m"::"outside">', "tensor<64xf32>", shown=True)
    data = f'"0x04000000{BLOB.tobytes().hex()}"'
    blobs = f"{{-# dialect_resources: {{ builtin: {{ blob: {data}, blob_again: {data} }} }} #-}}"
    path = tmp_path_factory.mktemp("values") / "values.mlir"
    path.write_text(f"{module.text()}\n{blobs}")
    return path


@pytest.fixture(scope="module")
def analysis(source):
    return ii.analyze(source)


def test_a_tensor_by_name(analysis):
    noise = analysis.constant("noise")
    np.testing.assert_array_equal(noise, NOISE, strict=True)
    assert noise.flags.writeable
    np.testing.assert_array_equal(analysis.constant("blob"), BLOB, strict=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nois", "no constant 'nois'. Did you mean 'noise'"),
        (3, "no constant 3"),
        ("(padding)", "not a tensor"),
        ("elided", "Cannot read elided: values.mlir was saved without its data"),
    ],
)
def test_a_name_that_has_no_values(analysis, name, message):
    with pytest.raises(ii.InsightError, match=message):
        analysis.constant(name)


def test_a_changed_source_is_refused(analysis, source):
    text = source.read_text()
    source.write_text(f"{text}\n")
    try:
        with pytest.raises(ii.InsightError, match="has changed since it was analysed"):
            analysis.constant("noise")
    finally:
        source.write_text(text)


def test_value_statistics(analysis):
    stats = analysis.value_stats().set_index("name")
    assert stats.index.tolist() == analysis.constants.query("kind != 'padding'").name.tolist()
    for name, values in (("noise", NOISE), ("sparse", SPARSE), ("ones", np.ones(48))):
        row = stats.loc[name]
        expected = (values.min(), values.max(), np.mean(values == 0))
        assert (row["min"], row["max"], row.zero_share) == expected
    assert stats.narrowest_dtype[["noise", "sparse", "blob"]].tolist() == ["f32", "i8", "f8E4M3FN"]
    assert stats.narrowest_bytes["sparse"] == 64
    assert stats.duplicate_of.dropna().to_dict() == {"blob_again": "blob"}
    assert stats.loc[["outside", "elided"], "min":].isna().all(axis=None)


def test_a_tensor_that_no_product_or_lookup_reads_is_not_narrowed(analysis):
    options = analysis.storage_options()
    total = analysis.summary.constant_bytes + analysis.summary.parameter_bytes
    assert (set(options.total_bytes), set(options.converted)) == ({total}, {0})
    with pytest.raises(ii.InsightError, match="Choose from f16, bf16, f8, int4"):
        analysis.stored_as("f12")


def facts(values, dtype):
    array = np.array(values, dtype)
    return describe(array, TensorType(element(array), array.shape))


@pytest.mark.parametrize(
    ("values", "dtype", "narrowest"),
    [
        ([0, 1], np.int64, "i1"),
        ([-8, 7], np.int32, "i4"),
        ([0, 15], np.int8, "ui4"),
        ([-9, 7], np.int32, "i8"),
        ([0, 255], np.int16, "ui8"),
        ([-1, 128], np.int32, "i16"),
        ([0, 2**32], np.int64, "i64"),
        ([-3, 5], np.float32, "i4"),
        ([-0.0, 5], np.float32, "f8E4M3FN"),
        ([0.5, -np.inf], np.float32, "f8E5M2"),
        ([1 + 2**-10, np.nan], np.float32, "f16"),
        ([2.0**100, 0.5], np.float32, "bf16"),
        ([1 + 2**-23, 1], np.float64, "f32"),
        ([0.1, 1], np.float64, "f64"),
        ([*[1] * 100_000, 1000], np.int32, "i16"),
    ],
)
def test_the_narrowest_type_that_loses_nothing(values, dtype, narrowest):
    assert facts(values, dtype).narrowest == narrowest


def test_infinities_are_in_the_range_and_nans_are_not():
    mask = facts([0, -np.inf, np.nan], np.float32)
    assert (mask.least, mask.most, mask.non_finite) == (-np.inf, 0, 2)


@pytest.mark.parametrize(
    ("dtype", "data", "values"),
    [
        ("i4", "f807", [-8, -1, 7]),
        ("ui2", "e4", [0, 1, 2, 3]),
        ("i1", "05", [True, False, True]),
        ("i1", "ff00", [True, False]),
        ("i7", "7f3f", [-1, 63]),
        ("i24", "feffff010000", [-2, 1]),
        ("f4E2M1FN", "f2", [1, -6]),
        ("complex<f32>", "0000803f000000c0", [1 - 2j]),
    ],
)
def test_packed_and_odd_element_types(dtype, data, values):
    found = decode(bytes.fromhex(data), TensorType(dtype, (len(values),)), splat=False)
    assert found.tolist() == values


def test_the_parts_add_up_to_the_vmfb_of_iree_compile(tmp_path):
    source, module = inputs.CASES / "stream/folded_weight.mlir", tmp_path / "module.vmfb"
    dump = f"--iree-hal-dump-executable-binaries-to={tmp_path}"
    inputs.run("iree-compile", source, *inputs.HOST_FLAGS, dump, "-o", module)
    parts = ii.analyze(source).module_size().set_index("part")["bytes"]
    assert parts.sum() == module.stat().st_size
    assert (parts["tensor data"], parts["remainder"]) == (2048 + 4096, 0)
    [binary] = tmp_path.glob("*.so")
    assert parts["kernels"] == binary.stat().st_size
