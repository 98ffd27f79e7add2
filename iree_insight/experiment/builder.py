"""From candidates to their programs and modules, several at a time."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.experiment.executors import reader
from iree_insight.experiment.record import Record
from iree_insight.model.candidate import Candidate
from iree_insight.model.compile import compile_program, read_program
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import build_module, module_flags
from iree_insight.model.recipe import Recipe
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.toolchain.request import Request

_REMOTE_WIDTH = 64


class Builder:
    """All its recipes have one source. An `executor` analyses them, and they are finished here.

    `build` leaves the modules in `folder`. A compile that takes over `timeout_s` has hung.
    """

    def __init__(
        self,
        folder: Path,
        executor: Executor | None = None,
        build: Callable[[CompiledModel, Path], None] = build_module,
    ) -> None:
        self.folder, self.executor, self._build = folder, executor, build
        self.timeout_s: float | None = None
        self._read = read_program if executor is None else reader(executor)
        self._numbers = itertools.count()

    def compile(self, recipes: Sequence[Recipe]) -> list[CompiledModel | InsightError]:
        """As far as `stream`. Recipes that need the same compile share it."""
        requests = [recipe.request() for recipe in recipes]
        tasks = {_key(one): functools.partial(compile_program, one, self._read) for one in requests}
        width = _REMOTE_WIDTH if self.executor else local_width()
        found = in_parallel("compiling", tasks, width, timeout_s=self.timeout_s)
        programs = (found[_key(request)] for request in requests)
        return [
            one if isinstance(one, InsightError) else CompiledModel(one, recipe)
            for one, recipe in zip(programs, recipes, strict=True)
        ]

    def analyse(self, base: Invocation, candidates: Sequence[Candidate]) -> list[Record]:
        """Each candidate's program, bound as `base` is."""
        base.model.request()  # A source that is gone is no fault of a candidate's.
        models = self.compile([one.applied_to(base.model.recipe) for one in candidates])
        records = [Record(one) for one in candidates]
        for record, model in zip(records, models, strict=True):
            try:
                if isinstance(model, InsightError):
                    raise model
                record.invocation = Invocation.of(model).with_binding(base.binding)
            except InsightError as error:
                record.error = error
        return records

    def finish(self, records: Iterable[Record]) -> None:
        """Gives each its module, or its error. Records of the same compile share one module."""
        alike: dict[Hashable, list[Record]] = {}
        for one in records:
            if one.invocation and not (one.error or one.module):
                model = one.invocation.model
                alike.setdefault((_key(model.recipe.source), module_flags(model)), []).append(one)
        tasks: dict[Hashable, Callable[[], Path]] = {
            key: functools.partial(self._module, first.analysed.model)
            for key, (first, *_) in alike.items()
        }
        found = in_parallel("generating code", tasks, local_width(), timeout_s=self.timeout_s)
        for key, result in found.items():
            for one in alike[key]:
                if isinstance(result, InsightError):
                    one.error = result
                else:
                    one.module = result

    def _module(self, model: CompiledModel) -> Path:
        self._build(model, path := self.folder / f"module{next(self._numbers)}.vmfb")
        return path


def _key(request: Request) -> Hashable:
    named = (
        tuple(sorted(one.items()))
        for one in (request.pin, request.tilings, request.implementations)
    )
    return request.flags, request.rewrites, *named
