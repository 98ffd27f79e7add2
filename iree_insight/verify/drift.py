"""Whether a candidate's outputs differ from a quantized model's only because rounding grew.

One value that rounds the other way changes the next layer's inputs by a whole step. Through a deep
model that reaches a tenth of the outputs' size, so only the layers can tell it from a fault.
"""

from dataclasses import replace

from iree_insight.errors import InsightError
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.machines.machine import MachineLost
from iree_insight.experiment.record import Record
from iree_insight.toolchain import process
from iree_insight.verify.subject import Subject
from iree_insight.verify.verification import verify


def each_layer_is_right(experiment: Experiment, record: Record) -> bool:
    """Against the model's framework, which takes no compile, or else against the baseline."""
    baseline = experiment.baseline.analysed
    reference = baseline if baseline.program.provenance.format == "mlir" else None
    with process.scratch() as folder:
        try:
            workload = replace(experiment.workload, invocation=record.analysed)
            subject = Subject(experiment.runner, workload, folder, experiment.module(record))
            return verify(subject, reference, None, folder).result.passed
        except MachineLost:
            raise
        except InsightError:
            return False
