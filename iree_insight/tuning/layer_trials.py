"""Times rival kernels outside the model. One small module holds a whole batch of them."""

import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.experiment import harness
from iree_insight.experiment.experiment import profile_of
from iree_insight.experiment.machines.machine import MachineLost
from iree_insight.experiment.noise import Times, weighted_sum
from iree_insight.experiment.runner import Argument, Call, Module, Run, Runner
from iree_insight.linked.trial import Entry, Rival, Rivals, trial_of
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import module_flags
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.kernels.compile import failure_text
from iree_insight.toolchain.parallel import in_parallel, local_width, run_on
from iree_insight.tuning.subjects import Layer

_ROUNDS, _SECONDS = 7, 0.7
# Repeated, it is a small and normal number in every floating-point type.
_FILLER = 0x3C


class LayerTrials:
    """`rivals` has those of each of the layers, by its key."""

    def __init__(
        self,
        invocation: Invocation,
        layers: Sequence[Layer],
        runner: Runner,
        executor: Executor | None,
        folder: Path,
    ) -> None:
        self._invocation, self._runner, self._executor = invocation, runner, executor
        self._folder, request = folder, invocation.model.request()
        wanted = {one.symbol: [use.sizes for use in one.uses.values()] for one in layers}

        def write() -> tuple[bytes, tuple[str, ...]]:
            packed = run_job("iree_insight.worker.jobs.rivals:write_rivals", (request, wanted))
            return packed, invocation.program.provenance.data_files

        packed = cache.cached(request.key(("rivals", wanted)), write, base=request.folder)
        found = msgspec.msgpack.decode(packed, type=Rivals)
        self._cpu, self.rivals = found.cpu, {one.key: found.layers[one.symbol] for one in layers}

    def time(self, batch: Sequence[tuple[Layer, Rival]]) -> list[Times | str]:
        """For each, its seconds in all the calls, or its error. Any two times can be compared.

        Rivals that come to the same code share one time, since IREE would merge their dispatches.
        """
        distinct = {rival.signature: (layer, rival) for layer, rival in batch}
        times = dict(zip(distinct, self._time([*distinct.values()]), strict=True))
        return [times[rival.signature] for _, rival in batch]

    def _time(self, batch: Sequence[tuple[Layer, Rival]]) -> list[Times | str]:
        tasks = {n: functools.partial(self._compile, rival) for n, (_, rival) in enumerate(batch)}
        objects = in_parallel("compiling rival kernels", tasks, local_width())
        entries = {
            n: Entry(f"rival{n}", layer.key, rival, compiled, self._sizes(layer))
            for (n, compiled), (layer, rival) in zip(objects.items(), batch, strict=True)
            if isinstance(compiled, bytes)
        }
        found = dict(zip(entries, self._run([*entries.values()], batch), strict=True))
        return [found.get(n) or str(objects[n]) for n in objects]

    def _compile(self, rival: Rival) -> bytes:
        if self._executor:
            return run_on(self._executor, self._cpu.compile, rival.source)
        return self._cpu.compile(rival.source)

    @staticmethod
    def _sizes(layer: Layer) -> dict[str, tuple[int, ...]]:
        return {f"call{position}": use.sizes for position, use in layer.uses.items()}

    def _run(self, entries: list[Entry], batch: Sequence[tuple[Layer, Rival]]) -> list[Times | str]:
        """If the module fails, each half is tried on its own."""
        try:
            profiles = self._profiles(entries) if entries else {}
        except MachineLost:
            raise
        except InsightError as error:
            if len(entries) == 1:
                return [str(error)]
            halves = entries[: len(entries) // 2], entries[len(entries) // 2 :]
            return [one for half in halves for one in self._run(half, batch)]
        uses = {layer.key: layer.uses for layer, _ in batch}
        return [
            weighted_sum(
                (profiles[f"call{position}"][entry.symbol], use.weight)
                for position, use in uses[entry.layer].items()
            )
            for entry in entries
        ]

    def _profiles(self, entries: Sequence[Entry]) -> dict[str, dict[str, Times]]:
        model, path = self._invocation.model, self._folder / "rivals.vmfb"
        functions = sorted({name for entry in entries for name in entry.sizes})
        trial = trial_of(entries, functions, self._cpu)
        (source := path.with_suffix(".mlir")).write_text(trial.text, "utf-8")
        flags = harness.without_whole_model_flags(module_flags(model))
        process.report("linking rival kernels")
        path.unlink(missing_ok=True)
        finished = process.run(
            [program_of(model.recipe.source.compiler), source, *flags, "-o", path]
        )
        if finished.returncode:
            raise InsightError(failure_text(finished), log=finished.stderr)
        module = Module(path, self._runner.devices_for(self._invocation, model.recipe.device))
        buffers = [Argument(f"{size}xi8={_FILLER}") for size in trial.sizes]
        runs = [Run(module, Call(name, buffers)) for name in functions]
        found = {}
        for name, turns in zip(
            functions,
            self._runner.take_turns(runs, _SECONDS, rounds=_ROUNDS, profiled=True),
            strict=True,
        ):
            if isinstance(turns, InsightError):
                raise turns
            found[name] = profile_of(turns)
        return found
