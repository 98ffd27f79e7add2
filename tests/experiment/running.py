"""Runs an analysis through the product's runner, for tests of what reaches the module."""

import contextlib

from iree_insight.experiment.runner import Module, Run, open_runner
from iree_insight.experiment.weights import weight_files
from iree_insight.experiment.workload import Workload
from iree_insight.model.module import build_module
from iree_insight.toolchain import process


@contextlib.contextmanager
def prepared(analysis, inputs=None, parameters=None, *, cores=1, on=None):
    """Gives the runner, and the run of the analysis's call."""
    workload = Workload.of(analysis._invocation, inputs, parameters)
    model = workload.invocation.model
    with open_runner(on, cores) as runner, process.scratch() as folder:
        build_module(model, folder / "module.vmfb")
        devices = runner.devices_for(workload.invocation, model.recipe.device)
        module = Module(folder / "module.vmfb", devices, weight_files(model, parameters, folder))
        yield runner, Run(module, workload.call(workload.inputs(), folder))


def outputs(analysis, inputs=None, parameters=None, **options):
    with prepared(analysis, inputs, parameters, **options) as (runner, run):
        found = runner.outputs(run.module, [run.call])
    if isinstance(found, Exception):
        raise found
    return [one.values for one in found]
