"""Each slow layer gets its real cause before any code is generated, and nothing else is blamed."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import iree_insight as ii
from benchmarks import slow_layers
from iree_insight.experiment import catalogue
from iree_insight.findings import layers
from iree_insight.model.measurement import Measurement, Timing
from tests.findings.programs import Function
from tests.findings.test_findings import finding, rules

LINKED = list(catalogue.LINKED_KERNELS.candidate.rewrites)
# The sizes, the rule, words that follow from the sizes, and the first candidate's rewrites.
CASES = {
    "fused_attention": ((2, 32, 16), "fused_attention", "2,048 scores", ["decompose-attention"]),
    "top_k": ((2000, 5), "sorted_top_k", "2,000 values are sorted to keep 5", LINKED),
    "transposed_conv": ((16, 12), "multiplied_zeros", "3 of every 4 products", LINKED),
    "grouped_conv": ((32, 8, 14), "slow_convolutions", "8 groups of 4 channels", LINKED),
    "lstm": ((20, 64), "small_steps", "each of its 20 passes", LINKED),
    "resize": ((8, 16), "gathered_resizes", "each element's position", LINKED),
    "int8_convs": ((24, 14), "wide_integer_matmuls", "i8 is extended to i32", LINKED),
    "long_sum": ((1 << 18,), "idle_cores", "3 of 4 cores idle", ["split-reductions"]),
}


def analysed(name, *sizes, cores=4, **options):
    model = slow_layers.SLOW_LAYERS[name](*(sizes or CASES[name][0])).model
    if "flags" not in options:
        options["device"] = ii.DeviceDesc.host().replace(NUM_CORES=cores)
    return ii.analyze(model, **options)


def parsed(graph, **shapes):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> main {graph}')
    for name, shape in shapes.items():
        values = np.random.default_rng(0).standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


@pytest.mark.parametrize("name", CASES)
def test_a_slow_layer_has_one_finding_which_gives_its_cause_and_its_rewrite(name):
    _, rule, words, rewrites = CASES[name]
    analysis = analysed(name)
    assert rules(analysis) == {rule}
    found = finding(analysis, rule)
    assert words in found["message"]
    assert (found["rewrites"], found["flags"]) == (rewrites, [])
    assert f"--rewrite {rewrites[-1]}" in found["message"]


@pytest.mark.parametrize("name", ["top_k", "grouped_conv"])
def test_a_trial_of_the_linked_kernels_removes_the_finding_and_keeps_the_outputs(name):
    [row] = analysed(name, cores=1).trials().itertuples()
    assert (row.rewrites, row.fixes, row.outputs_agree) == (LINKED, True, True)


def test_a_sum_leaves_no_core_idle_if_it_is_short_or_there_is_one_core():
    assert rules(analysed("long_sum", 4096)) == rules(analysed("long_sum", cores=1)) == set()


def test_a_gpu_gets_neither_the_causes_nor_the_kernels_of_a_cpu():
    analysis = analysed("grouped_conv", flags=["--iree-rocm-target=gfx942"])
    assert "slow_convolutions" not in rules(analysis)
    assert not any(analysis.findings["rewrites"])


def test_wide_padding_is_just_that():
    """The dilated filter's padding is nine tenths of its input, but lies around the pixels."""
    model = parsed(
        """(float[1,32,12,12] x) => (float[1,32,12,12] y) {
            y = Conv <dilations = [13, 13], pads = [13, 13, 13, 13]> (x, w)
        }""",
        w=(32, 32, 3, 3),
    )
    analysis = ii.analyze(model)
    assert rules(analysis) <= {"fills", "slow_memcpy"}
    assert "for padding" in finding(analysis, "fills")["message"]


def test_the_convolutions_that_are_said_to_be_slow_are_those_whose_code_is_scalar():
    filters = {"line": (16, 16, 3), "cube": (8, 8, 3, 3, 3), "grouped": (16, 4, 3, 3)}
    filters |= {"plain": (16, 16, 3, 3), "row": (16, 16, 1, 7), "depthwise": (16, 1, 5, 5)}
    model = parsed(
        """(float[2,16,256] a, float[1,8,8,8,8] b, float[1,16,24,24] c) => (float[?,?,?] u,
            float[?,?,?,?,?] v, float[?,?,?,?] w, float[?,?,?,?] x, float[?,?,?,?] y,
            float[?,?,?,?] z, float[?,?,?,?] s) {
            u = Conv(a, line) v = Conv(b, cube) w = Conv <group = 4> (c, grouped)
            x = Conv <pads = [1, 1, 1, 1]> (c, plain) y = Conv(c, row)
            z = Conv <group = 16> (c, depthwise) s = Conv <strides = [2, 2]> (c, plain)
        }""",
        **filters,
    )
    analysis = ii.analyze(model, flags="--iree-llvmcpu-target-cpu=x86-64-v3")
    assert analysis.findings["rule"][0] == "slow_convolutions"
    said = {case.kernel for case in layers.slow_convolutions(analysis._invocation).cases}
    assert said == set(analysis.codegen().query("vector_share < 0.5")["symbol"])


def test_a_slow_kernel_is_offered_its_rewrite_and_no_optimisation_level():
    analysis = analysed("fused_attention")
    [row], invocation = analysis.estimate(codegen=False).itertuples(), analysis._invocation
    timing = Timing(row.command_id, 100 * row.roof_s, 0)
    invocation.model.measurements.add(Measurement(invocation.binding, (timing,), cores=4))
    assert list(analysis.findings["rule"]) == ["fused_attention", "below_roofline"]
    assert finding(analysis, "fused_attention")["lost_s"] == pytest.approx(99 * row.roof_s)
    assert "optimise at level" not in finding(analysis, "below_roofline")["message"]


def test_slices_that_add_up_to_a_weight_store_it_once():
    """An LSTM's bias is cut into eight, and its two matrices stay whole."""
    bridge = analysed("lstm").bridge.set_index("step")["bytes"]
    assert not {"kept twice", "dropped"} & set(bridge.index)
    assert bridge["source weights"] == bridge["module constants"] == (2 * 256 * 64 + 512) * 4


def test_the_sums_of_a_quantized_weight_are_not_that_weight_again():
    assert "kept twice" not in set(analysed("int8_convs").bridge["step"])


TIED = """(int64[1,1] token) => (float[1,1,512] y) {{
    row = Gather(table, token) hidden = Tanh(row) {} y = MatMul(hidden, turned)
}}"""
TABLE_BYTES = 512 * 64 * 4


def test_a_tied_table_gets_a_fix_that_costs_nothing_before_the_one_that_trades():
    model = parsed(TIED.format("turned = Transpose(table)"), table=(512, 64))
    analysis = ii.analyze(model)
    found = finding(analysis, "weights_stored_twice")
    assert found["bytes"] == TABLE_BYTES
    assert found["message"].index("propagate") < found["message"].index("hoisting off")
    change = ii.analyze(model, flags=found["flags"]).summary - analysis.summary
    assert change["constant_bytes"] == -TABLE_BYTES
    assert change["dispatches"] == change["allocated_bytes"] == 0


@pytest.mark.parametrize("is_equal", [True, False])
def test_a_table_that_the_model_itself_holds_both_ways_is_found(is_equal):
    model = parsed(TIED.format(""), table=(512, 64))
    turned = numpy_helper.to_array(model.graph.initializer[0]).T.copy()
    turned[-1, -1] += not is_equal
    model.graph.initializer.append(numpy_helper.from_array(turned, "turned"))
    found = ii.analyze(model).findings
    assert found["bytes"].tolist() == [TABLE_BYTES] * is_equal
    assert all("both plain and transposed" in message for message in found["message"])


def test_stripping_debug_data_is_judged_by_the_size_of_the_file():
    f = Function()
    model = f.returning(*(f.apply("math.exp", f.argument(8 * n)) for n in range(1, 7)))
    analysis = ii.analyze(model)
    before = analysis.module_size()["bytes"].sum()
    found = finding(analysis, "debug_data")
    stripped = ii.analyze(model, flags=found["flags"])
    saved = before - stripped.module_size()["bytes"].sum()
    assert 1024 <= found["bytes"] <= saved
    assert rules(stripped) == set()
    [row] = analysis.trials(measure=False).itertuples()
    assert (row.verdict, row.fixes, row.module_bytes_delta) == ("helps", True, -saved)
