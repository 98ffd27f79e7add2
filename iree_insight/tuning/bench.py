"""Whole modules: built with some changes, profiled in turns, and their outputs checked."""

import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment import inputs as arguments
from iree_insight.experiment.inputs import Inputs
from iree_insight.experiment.races import Times, agree
from iree_insight.experiment.run import commands_in_a_call, cores, module_request
from iree_insight.interpret.process_memory import required
from iree_insight.model.compile import compile_module, compile_program, read_program
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.sweeps.remote import reader
from iree_insight.toolchain import process, runtime
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.tuning.choices import Changes, changed
from iree_insight.tuning.repair import repairs

_ROUNDS, _ROUND_S, _MOST_CALLS = 3, 0.3, 20
# A compile or a run has hung if it takes this many times as long as the untuned module's did.
_PATIENCE, _LEAST_LIMIT_S = 10, 60

Configurations = Mapping[str, str]
Profile = dict[str, Times]
"""The seconds in a call of each kernel by its symbol, and of each other kind of command."""


@dataclass(frozen=True, eq=False)
class Variant:
    changes: Changes
    invocation: Invocation
    module: Path

    @property
    def configurations(self) -> dict[str, str]:
        return self.invocation.model.recipe.source.configurations

    @property
    def required_bytes(self) -> int | None:
        return required(self.invocation.execution).value


def total(profile: Profile) -> Times:
    rounds = zip(*(one.rounds for one in profile.values()), strict=True)
    return Times(tuple(map(sum, rounds)) or (0.0,))


class Bench:
    """Holds the untuned module as `baseline`. `compile_s` is what one module takes to compile."""

    def __init__(
        self,
        invocation: Invocation,
        folder: Path,
        inputs: Inputs | None,
        executor: Executor | None,
        pace: float = 1,
    ) -> None:
        self._round_s = pace * _ROUND_S
        self.compile_s, self.cores = 0.0, cores(invocation.model.recipe.device)
        self._invocation, self._folder, self._numbers = invocation, folder, itertools.count()
        self._read = read_program if executor is None else reader(executor)
        self._limit_s: float | None = None
        self._calls: dict[Path, int] = {}
        entry = invocation.execution.entry
        assert entry is not None
        given = arguments.by_position(entry, inputs)
        self._arguments = arguments.input_flags(invocation, entry, given, folder, varied=True)
        self._arguments += arguments.parameter_flags(invocation.model, None, folder)
        self._function = entry.name
        started = time.monotonic()
        self.baseline = self.build((), {})
        self.expected = runtime.outputs(self.call(self.baseline.module))
        self._limit_s = max(_LEAST_LIMIT_S, _PATIENCE * (time.monotonic() - started))

    def call(self, module: Path) -> runtime.Call:
        return runtime.Call(module, self._function, self._arguments, self.cores)

    def build(self, changes: Changes, configurations: Configurations) -> Variant:
        """A kernel that IREE cannot compile as it configured it is repaired."""
        recipe = changed(self._invocation.model.recipe, changes, configurations)
        module = self._folder / f"module{next(self._numbers)}.vmfb"
        with process.supervised(timeout_s=self._limit_s):
            model = CompiledModel(compile_program(recipe.request(), self._read), recipe)
            invocation = Invocation.of(model).with_binding(self._invocation.binding)
            started = time.monotonic()
            try:
                compile_module(module_request(invocation, recipe.device), module)
            except InsightError as error:
                if configurations or not (mended := repairs(model, f"{error}\n{error.log}")):
                    raise
                return self.build(changes, mended)
        self.compile_s = max(0.5 * self.compile_s, time.monotonic() - started)
        return Variant(changes, invocation, module)

    def build_all(
        self, wanted: Sequence[tuple[Changes, Configurations]]
    ) -> list[Variant | InsightError]:
        tasks: dict[int, Callable[[], Variant]] = {
            position: functools.partial(self.build, *one) for position, one in enumerate(wanted)
        }
        return [*in_parallel("compiling the model", tasks, local_width()).values()]

    def agrees(self, module: Path) -> bool:
        """Raises if the module crashes or hangs."""
        process.report("checking the outputs")
        with process.supervised(timeout_s=self._limit_s):
            return agree(runtime.outputs(self.call(module)), self.expected)

    def profiles(self, variants: Sequence[Variant]) -> list[Profile]:
        """The variants take turns, and each round is a process of its own."""
        if not commands_in_a_call(self._invocation.execution):
            return [{} for _ in variants]
        process.report("profiling the model")
        with process.supervised(timeout_s=self._limit_s):
            rounds = [[self._profile(one.module) for one in variants] for _ in range(_ROUNDS)]
        return [
            {key: Times(tuple(one.get(key, 0) for one in own)) for key in own[0]}
            for own in zip(*rounds, strict=True)
        ]

    def _profile(self, module: Path) -> dict[str, float]:
        """Noise only adds time, so each dispatch counts with its fastest call."""
        calls, durations = self._calls.get(module, 2), defaultdict(list)
        for event in runtime.profile(self.call(module), calls):
            if event.op != "execute":  # That one spans the commands inside it.
                durations[event.key or event.op].append(event.duration_ns / 1e9)
        seconds = {
            key: float(np.reshape(each, (calls, -1)).min(axis=0).sum())
            if len(each) % calls == 0
            else sum(each) / calls
            for key, each in durations.items()
        }
        fitting = self._round_s / max(sum(seconds.values()), 1e-9)
        self._calls[module] = int(np.clip(fitting, 2, _MOST_CALLS))
        return seconds
