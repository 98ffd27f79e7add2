"""`analyze`, and the `Analysis` that it returns."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from iree_insight.analysis import progress, script
from iree_insight.analysis.bundling import BundleMethods
from iree_insight.analysis.history import HistoryMethods
from iree_insight.analysis.kernels import KernelMethods
from iree_insight.analysis.result import Result
from iree_insight.analysis.timing import TimingMethods
from iree_insight.analysis.verifying import VerifyMethods
from iree_insight.analysis.weights import WeightMethods
from iree_insight.device.choose import DeviceLike
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.frames.bridge import bridge_frame
from iree_insight.frames.commands import (
    allocation_frame,
    command_frame,
    executable_frame,
    layer_frame,
    sync_frame,
)
from iree_insight.frames.constants import const_eval_frame, constant_frame
from iree_insight.frames.edges import edge_frame
from iree_insight.frames.memory import resident_series, variable_frame
from iree_insight.frames.stock import stock_series
from iree_insight.frames.summary import amounts, device_frame, summary_series, unknown_frame
from iree_insight.frames.tables import public
from iree_insight.interpret.binding import Shapes, Values
from iree_insight.interpret.fit import growing_together, largest_fit
from iree_insight.model import saved
from iree_insight.model.compile import CompileFailed
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.input_files import input_files
from iree_insight.model.invocation import Invocation
from iree_insight.model.narrowing import require_format_applied
from iree_insight.model.parameters import require_parameters
from iree_insight.model.recipe import Recipe
from iree_insight.toolchain.archives import Parameters, as_given
from iree_insight.toolchain.flags import merged, split_flags
from iree_insight.toolchain.request import make_request
from iree_insight.units import format_bytes, parse_bytes

if TYPE_CHECKING:
    from iree_insight.experiment.workload import Inputs
    from iree_insight.program.storage import Stored
    from iree_insight.ui.core.handler import Handler
    from iree_insight.ui.model.state import State


def analyze(
    source: object,
    *,
    pin: Mapping[str, int] | None = None,
    device: DeviceLike | None = None,
    flags: str | Iterable[str] = (),
    compiler: PathLike | None = None,
    parameters: Parameters | None = None,
    rewrites: str | Iterable[str] = (),
) -> "Analysis":
    """Compile a model with IREE as far as its `stream` phase, and analyse the result.

    The compiler runs in a child process, and its result is cached on disk. With no `device` and no
    target flag, the target is the host CPU and all else is IREE's default.

    Args:
        source: A path (`.onnx`, `.pt2`, `.mlir`, `.mlirbc`), MLIR text, an `onnx.ModelProto`, a
            `torch.export.ExportedProgram`, or an object that prints as MLIR, such as an
            iree-turbine export or a JAX lowering. IR that is already at the `flow` or `stream`
            phase is taken as it is. So is a folder that `--dump-compilation-phases-to` wrote.
            A dict of PyTorch programs or `.pt2` paths, as `{"prefill": p, "decode": d}`, is one
            module with entry points of those names, which stores each weight once.
        pin: ONNX or PyTorch dimensions to fix before the compile, as in `{"batch_size": 1}`. To
            bind them after it, with no new compile, use `Analysis.at`.
        device: A `DeviceDesc`, a preset's name, a `SystemDesc` or the path of one. It sets the
            target, and is what `estimate` predicts for.
        flags: `iree-compile` flags. They win over the device's.
        compiler: Another `iree-compile` than the installed one: its path, its name on PATH, or the
            folder of a build or an environment.
        parameters: The weights of external parameters: a `.irpa`, `.safetensors` or `.gguf` file,
            a `*.safetensors.index.json`, any iterable of them, or a dict of these by scope.
            Values, statistics, measurements and bundles then use them.
        rewrites: Rewrites to make before the compile, by the names that findings give, such as
            `"wide-arithmetic"`.

    Returns:
        The analysis of the first public function, with its dynamic dimensions unbound.

    Raises:
        InsightError: The input is bad, the compile fails, or a weight is missing or of another
            size, shape or type. A pin must also meet the ranges and guards of an export.

    Example:
        a = ii.analyze(demo.source())
        a.constants
    """
    recipe = Recipe(make_request(source, pin), split_flags(flags)).with_compiler(compiler)
    return compiled(recipe.with_device(device).with_parameters(parameters).with_rewrites(rewrites))


def compiled(recipe: Recipe) -> "Analysis":
    with progress.shown(recipe.source.name):
        try:
            model = CompiledModel.compile(recipe)
        except CompileFailed as error:
            cause, *place = str(error).split("\n")
            pointer = "(`ii.triage` and `iree-insight triage` list every blocker.)"
            error.args = ("\n".join([f"{cause} {pointer}", *place]),)
            raise
        if unread := model.program.provenance.unread.get("program"):
            warnings.warn(
                f"Only `stock` is known, and the frames are empty. {unread}", stacklevel=3
            )
        require_format_applied(model.program)
        require_parameters(model)
        return Analysis(Invocation.of(model))


class Analysis(
    KernelMethods,
    HistoryMethods,
    BundleMethods,
    WeightMethods,
    TimingMethods,
    VerifyMethods,
    Result,
):
    """One compile of a model, bound to an entry point and shapes. Made by `analyze` or `load`.

    As the value of a notebook cell it shows its dashboard. Each frame is a copy, yours to change.
    A figure that cannot be known is `pd.NA`, and `unknowns` says why.
    """

    _KIND = "analysis"

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation

    def at(
        self,
        *,
        function: str | None = None,
        shapes: Shapes | None = None,
        dims: Mapping[str, int | None] | None = None,
        values: Values | None = None,
        device: DeviceLike | None = None,
    ) -> "Analysis":
        """The same compile, bound to an entry point and its arguments. This runs no compiler.

        Args:
            function: The name of a public function.
            shapes: One shape for each argument, as in `[(1, 128), (1, 128)]`.
            dims: Dynamic dimensions, or scalar arguments, by name. A size of None unbinds one.
            values: Scalar arguments by position, as in `{1: 20}`.
            device: What time is estimated for. The program stays the one that was compiled: to
                compile for a device's target, give it to `analyze`.

        Returns:
            A new analysis. Whatever is left out stays as it is bound here.

        Raises:
            InsightError: A name is unknown, or the shapes break the program's own assertions or
                the ranges and guards of its export.

        Example:
            a = ii.analyze(demo.source())
            a.at(dims={"sequence_length": 128}).summary
        """
        bound = self._invocation.at(function=function, shapes=shapes, dims=dims, values=values)
        if device is not None:
            bound = bound.with_recipe(bound.model.recipe.estimated_for(device))
        return self._derived(bound)

    @property
    def functions(self) -> tuple[str, ...]:
        """The module's public functions."""
        return self._invocation.model.functions

    @property
    def function(self) -> str | None:
        """The entry point that the figures are for."""
        return self._invocation.function

    @property
    def dims(self) -> dict[str, int | None]:
        """The entry point's dynamic dimensions, each with its size if it is bound."""
        return self._invocation.dims

    @property
    def summary(self) -> "pd.Series[int]":
        """The module's sizes, and what one call executes: through loops, branches and calls."""
        return summary_series(self._invocation.execution).copy()

    @property
    def stock(self) -> "pd.Series[int]":
        """The figures of IREE's own statistics pass, which counts the ops in the program's text."""
        return stock_series(self._invocation.program).copy()

    @property
    def unknowns(self) -> pd.DataFrame:
        """A row for each key of `summary` that is `pd.NA`, with the reason and a lower bound."""
        return public(unknown_frame(self._invocation.execution))

    @property
    def findings(self) -> pd.DataFrame:
        """What is worth acting on, the most bytes or time at stake first.

        Each `message` says what happened, where, and what to try. `flags` are a candidate until
        `trials` gives a `verdict`. The findings on time come after `codegen` or `measure`.
        """
        from iree_insight.findings import findings

        return findings(self._invocation)

    def trials(
        self,
        measure: bool | None = None,
        *,
        inputs: "Inputs | None" = None,
        cores: int | None = None,
        on: str | None = None,
    ) -> pd.DataFrame:
        """Try each finding's candidates: compile each to the end, check its outputs, and time it.

        The results rewrite `findings`, and are saved and exported with the analysis.

        Args:
            measure: Whether to run the modules. By default they run if the machine can run them.
            inputs: As for `measure`. The outputs are checked on them.
            cores: As for `measure`.
            on: As for `measure`.

        Returns:
            A row for each finding and candidate, with its `verdict`: "helps", "trade-off",
            "no effect", "worse" or "fails". `time_ratio` is the new time over the old, and
            lies from `time_ratio_low` to `time_ratio_high` with 99% confidence.

        Raises:
            InsightError: `measure` is True and the call cannot run here, or the source is gone.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 16})
            a.trials(measure=False)[["rule", "flags", "verdict", "effects"]]
        """
        from iree_insight.experiment.runner import open_runner
        from iree_insight.experiment.workload import Workload
        from iree_insight.findings import ranked
        from iree_insight.findings.trials import trial_frame, try_findings

        if not isinstance(measure, bool | None):
            raise InsightError(f"measure must be True, False or None, not {measure!r:.80}.")
        invocation = self._invocation
        if inputs is not None:
            invocation = Workload.of(invocation, inputs).invocation
        running = contextlib.nullcontext() if measure is False else open_runner(on, cores)
        with progress.shown(invocation.model.title), running as runner:
            try_findings(invocation, runner, inputs=inputs, must_time=bool(measure or on))
        if self._widget is not None:
            self._widget._handler.handle({"edit": "open"})
        return trial_frame(ranked(invocation))

    @property
    def constants(self) -> pd.DataFrame:
        """A row for each tensor in the module, each external parameter, and the padding."""
        return public(constant_frame(self._invocation.program))

    @property
    def const_eval(self) -> pd.DataFrame:
        """A row for each constant expression that the compiler folded or left for start-up."""
        return public(const_eval_frame(self._invocation.program))

    @property
    def bridge(self) -> pd.DataFrame:
        """The steps from the source model's weight bytes to the module's constant bytes."""
        return public(bridge_frame(self._invocation.program))

    @property
    def variables(self) -> pd.DataFrame:
        """A row for each mutable global tensor."""
        return public(variable_frame(self._invocation.execution))

    @property
    def commands(self) -> pd.DataFrame:
        """A row for each dispatch, copy, fill, collective and call in the program's text."""
        return public(command_frame(self._invocation.execution))

    @property
    def edges(self) -> pd.DataFrame:
        """A row for each tensor that a command reads, with the command or data it comes from."""
        return public(edge_frame(self._invocation.execution))

    @property
    def executables(self) -> pd.DataFrame:
        """A row for each kernel, with its dispatches and operations in one call."""
        return public(executable_frame(self._invocation.execution))

    @property
    def allocations(self) -> pd.DataFrame:
        """A row for each queue allocation in the program's text."""
        return public(allocation_frame(self._invocation.execution))

    @property
    def syncs(self) -> pd.DataFrame:
        """A row for each place where the host waits for the device."""
        return public(sync_frame(self._invocation.execution))

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each module path, with its own share and not that of the paths below it."""
        return public(layer_frame(self._invocation.execution))

    @property
    def devices(self) -> pd.DataFrame:
        """A row for each device of the program, with its own share of `summary`."""
        return public(device_frame(self._invocation.execution))

    @property
    def resident(self) -> "pd.Series[int]":
        """The bytes in memory at the peaks of a call and of start-up, and so what is needed."""
        return resident_series(self._invocation.execution).copy()

    def largest_fit(self, dim: str | Iterable[str], budget: int | str) -> int | None:
        """Find the largest size of a dimension that keeps `required_bytes` within a budget.

        The size meets the ranges and guards of an export. A limit that the source does not state,
        such as the length of a position table, is not known.

        Args:
            dim: A dimension's name, a pattern such as `"past_*"`, or a list of either. All
                that they select grow together, with those that the program asserts to be
                equal to them. The other dimensions must be bound.
            budget: Bytes, or text such as "2GiB".

        Returns:
            The size, which is at most 2**31 - 1. If nothing fits it is None, and a warning says
            what is in the way.

        Example:
            ii.analyze(demo.source()).largest_fit("sequence_length", "64MiB")
        """
        program, binding = self._invocation.program, self._invocation.binding
        dims = growing_together(program, binding.function, dim)
        fit = largest_fit(program, binding, dims, parse_bytes(str(budget)))
        if fit.size is None:
            warnings.warn(fit.note, stacklevel=2)
        return fit.size

    def __repr__(self) -> str:
        figures = amounts(self._invocation.execution)
        size, count = figures["constant_bytes"].value, figures["dispatches"].value
        constants = "unknown" if size is None else format_bytes(size)
        dispatches = "unknown" if count is None else f"{count:,}"
        title = self._invocation.model.title
        return f"<Analysis of {title}: constants {constants}, dispatches {dispatches}>"

    def _new_dashboard(self) -> "Handler[Any]":
        from iree_insight.ui.model.dashboard import analysis_dashboard

        return analysis_dashboard(self._invocation)

    def _of_state(self, state: "State") -> "Analysis":
        return self._derived(state.on_screen)

    def _derived(self, invocation: Invocation) -> "Analysis":
        derived = Analysis(invocation)
        if invocation.program is self._invocation.program:
            derived._made_by = self._made_by
        return derived

    def _expression(self) -> str:
        invocation = self._invocation
        recipe, binding = invocation.model.recipe, invocation.binding
        compiled_for_it = (self._made_by, recipe.target, recipe.codegen) == (None, None, None)
        of_device = () if compiled_for_it else recipe.device_flags
        compile = self._made_by or script.call(
            "ii.analyze",
            script.source_of(recipe.source),
            pin=recipe.source.pin or None,
            device=recipe.device if compiled_for_it else None,
            flags=merged(of_device, recipe.flags) or None,
            compiler=script.compiler_of(recipe.source),
            rewrites=recipe.source.rewrites or None,
            parameters=as_given(recipe.archives),
        )
        bind = script.call(
            ".at",
            function=self.function if len(self.functions) > 1 else None,
            dims=self.dims or None,
            values=binding.values or None,
            device=None if compiled_for_it else recipe.device,
        )
        return compile + bind.removesuffix(".at()")

    def _given_its_compiler(self, compiler: PathLike) -> "Analysis":
        return Analysis(self._invocation.given_its_compiler(compiler))

    def _inputs(self) -> list[Path]:
        return input_files(self._invocation.model)

    def _body(self) -> saved.Saved:
        return saved.pack(self._invocation)

    @classmethod
    def _restore(cls, stored: "Stored") -> "Analysis":
        return cls(saved.unpack(stored.decode(saved.Saved), stored.path))
