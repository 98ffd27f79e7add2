"""The dashboard of an analysis: its tabs, what each depends on, and the edits that it takes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from iree_insight.cost.devices import system_for
from iree_insight.findings.storage_trials import tried_formats
from iree_insight.frames.commands import allocation_frame, command_frame, sync_frame
from iree_insight.frames.constants import constant_frame
from iree_insight.frames.memory import variable_frame
from iree_insight.frames.sources import sources_of
from iree_insight.frames.summary import unknown_frame
from iree_insight.model.invocation import Invocation
from iree_insight.ui.core.blocks import note
from iree_insight.ui.core.handler import Handler
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.view import Part, View
from iree_insight.ui.device import editing, tab, tasks
from iree_insight.ui.device.keeping import set_description
from iree_insight.ui.model import (
    binding,
    budget,
    codegen,
    commands,
    compiler,
    constants_storage,
    findings,
    graph,
    header,
    history,
    keeping,
    kernels,
    layers,
    overview,
    running,
    tuner,
)
from iree_insight.ui.model.constants import constants
from iree_insight.ui.model.memory import memory
from iree_insight.ui.model.state import State


def analysis_dashboard(invocation: Invocation) -> Handler[State]:
    device = editing.Editing.start(*system_for(invocation))
    return Handler(VIEW, State(invocation=invocation, first=invocation, editing=device))


def _memory(state: State) -> object:
    budgets = state.budget, state.budget_bytes
    return (
        state.invocation,
        state.dimension,
        budgets,
        state.selection.get("allocation"),
        state.sliding,
    )


def _constants(state: State) -> object:
    """Only its trials depend on the entry point and shapes. Each compile has its own sources."""
    return sources_of(state.invocation.program), tuple(tried_formats(state.invocation).items())


def _origins(state: State) -> Iterator[tuple[str, str]]:
    """The origins of the tables' rows come first, and then the rest."""
    invocation = state.invocation
    constants = constant_frame(invocation.program).sort_values("bytes", ascending=False)
    rest = (
        variable_frame(invocation.execution),
        sync_frame(invocation.execution),
        unknown_frame(invocation.execution),
        allocation_frame(invocation.execution),
        command_frame(invocation.execution),
    )
    sources = sources_of(invocation.program)
    labels = {id: label for id, label in zip(sources.ids, sources.labels, strict=True) if label}
    for frame in (constants, *rest):
        yield from (
            (id, labels.pop(id)) for id in frame["origin_id"].dropna().unique() if id in labels
        )
    yield from labels.items()


def _if_read(part: Part[State]) -> Part[State]:
    """The tables of a program that could not be read are empty, which must not pass for nothing."""

    def build(state: State) -> list[Block]:
        if state.invocation.execution.unread:
            return [note("unread", "Unknown. The Compiler tab has all that could be read.")]
        return part.build(state)

    return replace(part, build=build)


VIEW: View[State] = View(
    header=Part("header", "The header", header.header, header.needs),
    tabs=[
        *map(
            _if_read,
            (
                Part("overview", "Overview", overview.overview, overview.needs),
                Part("time", "Time", layers.layers, layers.needs, "Layers"),
                Part("kernels", "Time", kernels.kernels, commands.needs, "Kernels"),
                Part("commands", "Time", commands.commands, commands.needs, "Commands"),
                Part("graph", "Time", graph.graph, graph.needs, "Graph"),
                Part("memory", "Memory", memory, _memory),
                Part("constants", "Constants", constants, _constants),
                Part("device", "Device", tab.device, tab.needs),
            ),
        ),
        Part("compiler", "Compiler", compiler.compiler, compiler.needs),
    ],
    renamed={
        **dict.fromkeys(("findings", "answers"), "overview"),
        **dict.fromkeys(("speed", "layers"), "time"),
        **dict.fromkeys(("history", "details"), "compiler"),
        "syncs": "commands",
    },
    edits={
        "function": binding.set_function,
        "dim": binding.set_dim,
        "value": binding.set_value,
        "shapes": binding.set_shapes,
        "left": keeping.set_left,
        "codegen": codegen.generate,
        "ir": codegen.fetch_ir,
        "history": history.fetch,
        "try": findings.try_it,
        "try_format": constants_storage.try_it,
        "verify": running.verify,
        "measure": running.measure,
        "tuning_budget": tuner.set_budget,
        "tune": tuner.tune,
        "tuned_folder": tuner.set_folder,
        "write_tuned": tuner.write,
        "referenced": keeping.add_result,
        "trial": keeping.add_trial,
        "vary": budget.set_dimension,
        "varied_size": budget.set_varied_size,
        "budget": budget.set_budget,
        "run_tool": tasks.run_tool,
        "fit_device": tasks.run_fit,
        "price_code": codegen.generate,  # Stored states have this name.
        "measurement": keeping.add_measurement,
        "description": partial(set_description, tasks.follow),
        **editing.edits(tasks.follow),
    },
    traits={
        "function": lambda state: state.invocation.function,
        "shapes": lambda state: state.invocation.dims,
        **editing.TRAITS,
    },
    facets={
        "layer": "Layer",
        "constant": "Constant",
        "kind": "Kind",
        "kernel": "Kernel",
        "line": "Source",
        "on": "Device",
    },
    due_edit=codegen.due_edit,
    on_request=("verify", "measure", "try_format", "tune", "tuned_folder", "write_tuned"),
    choices=keeping.choices,
    outcomes=keeping.outcomes,
    pack=keeping.pack,
    unpack=keeping.unpack,
    origins=_origins,
    excerpt=lambda state, origin_id: sources_of(state.invocation.program).excerpt(origin_id),
)
