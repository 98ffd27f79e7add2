"""Compiles a model with chosen rivals, and runs it with IREE's own tools."""

import subprocess

import msgspec
import numpy as np

import iree_insight as ii
from iree_insight.experiment import catalogue
from iree_insight.experiment.workload import Workload
from iree_insight.linked.trial import Rivals
from iree_insight.model.candidate import Candidate
from iree_insight.model.compiled import CompiledModel
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.programs import iree_program
from iree_insight.tuning.folder import build_bare
from iree_insight.tuning.subjects import layers_of

REWRITES = catalogue.LINKED_KERNELS.candidate.rewrites


def linked(model, dims=None, flags=()):
    return ii.analyze(model, rewrites=REWRITES, flags=flags).at(dims=dims)


def rivals_of(analysis):
    """The CPU, and each layer with its rivals."""
    invocation = analysis._invocation
    layers = layers_of(invocation, [Workload(invocation)])
    wanted = {layer.symbol: [layer.uses[0].sizes] for layer in layers}
    job = "iree_insight.worker.jobs.rivals:write_rivals"
    found = msgspec.msgpack.decode(run_job(job, (invocation.model.request(), wanted)), type=Rivals)
    return found.cpu, [(layer, found.layers[layer.symbol]) for layer in layers]


def with_kernels(analysis, choices):
    """Only the model's recipe has these implementations, which is all that a build reads."""
    model = analysis._invocation.model
    recipe = Candidate(implementations=tuple(choices.items())).applied_to(model.recipe)
    return CompiledModel(model.program, recipe)


def outputs_of(model, inputs, count, folder, runner=None):
    """Of the module that the bare compiler builds."""
    build_bare((), model, folder / "model.vmfb")
    words = ["--module=model.vmfb", "--function=main", "--task_topology_group_count=2"]
    for number, values in enumerate(inputs):
        np.save(folder / f"in{number}.npy", values.view("i1") if values.dtype == "u1" else values)
        words.append(f"--input=@in{number}.npy")
    words += [f"--output=@out{number}.npy" for number in range(count)]
    command = [*(runner or [iree_program("iree-run-module")]), *words]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return [np.load(folder / f"out{number}.npy") for number in range(count)]
