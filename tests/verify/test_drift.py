"""A quantized candidate that is far from its baseline is judged by its layers."""

import pytest

import iree_insight as ii
from benchmarks.slow_layers import int8_convs
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.verify.drift import each_layer_is_right


@pytest.mark.parametrize(
    ("drift", "judge", "verdict"),
    [
        (0.1, each_layer_is_right, "agrees"),
        (0.1, lambda *_: False, "differs"),
        (0.5, lambda *_: True, "differs"),
    ],
)
def test_a_drift_passes_only_if_it_is_small_and_each_layer_is_right(
    drift, judge, verdict, tmp_path
):
    case = int8_convs(channels=8, size=6)
    invocation = ii.analyze(case.model)._invocation
    Builder(tmp_path).finish(records := [Record(invocation=invocation) for _ in range(2)])
    with open_runner() as runner:
        workload = Workload.of(invocation, case.inputs)
        experiment = Experiment.start(runner, workload, records[0], tmp_path)
        [result] = experiment.expected
        experiment.expected = [result._replace(values=result.values * (1 + drift))]
        experiment.each_layer_is_right = judge
        experiment.check(records[1:])
    assert records[1].check.verdict == verdict
