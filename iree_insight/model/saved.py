"""An invocation as a `.insight` file holds it. A field is only ever added, with a default."""

from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from iree_insight.device.description import parse
from iree_insight.errors import InsightError
from iree_insight.frames.bridge import bridge_frame
from iree_insight.frames.commands import allocation_frame, layer_frame, sync_frame
from iree_insight.frames.stock import stock_series
from iree_insight.frames.summary import summary_series
from iree_insight.interpret.binding import Binding
from iree_insight.model.attachments import Attachments, SavedAttachment
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement, MeasurementLog, Timing
from iree_insight.model.recipe import Recipe
from iree_insight.model.trial import Trial, TrialLog
from iree_insight.program.schema import Program
from iree_insight.toolchain.archives import Archive
from iree_insight.toolchain.compilers import OtherCompiler
from iree_insight.toolchain.request import Request
from iree_insight.toolchain.stored_flags import refused_for_iree

_ENCODER_FILE = "--iree-parameter-encoder-output-file="


class Saved(Struct, frozen=True, omit_defaults=True):
    """`flags` are the user's own. The program's provenance has those of the whole compile.

    `timings` repeats the measurement for `binding`. It is all that the oldest files have.
    """

    program: Program
    binding: Binding
    flags: tuple[str, ...] = ()
    system_json: str | None = None
    device_id: int | None = None
    timings: tuple[Timing, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    attachments: tuple[SavedAttachment, ...] = ()
    target: tuple[str, ...] | None = None
    trials: tuple[Trial, ...] = ()
    archives: tuple[Archive, ...] = ()
    codegen: tuple[str, ...] | None = None


def pack(invocation: Invocation) -> Saved:
    model, measurement = invocation.model, invocation.measurement
    recipe = model.recipe
    return Saved(
        model.program,
        invocation.binding,
        recipe.flags,
        recipe.system.to_json() if recipe.system else None,
        recipe.device_id,
        measurement.timings if measurement else (),
        tuple(model.measurements),
        model.attachments.saved(),
        recipe.target,
        tuple(model.trials),
        tuple(archive.current() for archive in recipe.archives),
        recipe.codegen,
    )


def flags_run_by(trial: Trial) -> list[str]:
    """Without the file of a parameter encoder, which a trial replaces with one of its own."""
    return [flag for flag in trial.candidate.flags if not flag.startswith(_ENCODER_FILE)]


def _compiler(saved: Saved) -> OtherCompiler | None:
    made = saved.program.provenance
    tried = (flags_run_by(trial) for trial in saved.trials)
    refused = refused_for_iree(
        saved.flags, made.flags, saved.target or (), saved.codegen or (), *tried
    )
    if made.compiler is None and refused is None:
        return None
    return OtherCompiler(made.compiler or "", given=False, refused=refused)


def _never_a_flag(path: str | None) -> str | None:
    return str(Path(path).absolute()) if path and path.startswith(("-", "@")) else path


def unpack(saved: Saved, path: Path) -> Invocation:
    program, made = saved.program, saved.program.provenance
    source = Request(
        made.format,
        made.name,
        _never_a_flag(made.path),
        pin=made.pin,
        rewrites=made.rewrites,
        tilings=made.tilings,
        implementations=made.implementations,
        compiler=_compiler(saved),
        is_dumps=made.is_dumps,
        function=made.function,
        others=tuple(
            Request("pt2", f"{function}.pt2", _never_a_flag(one.path), function=function)
            for function, one in made.others.items()
        ),
    )
    recipe = Recipe(source, saved.flags, archives=saved.archives)
    if saved.system_json:
        recipe = recipe.with_device(parse(saved.system_json), saved.device_id)
        recipe = replace(recipe, target=saved.target, codegen=saved.codegen)
    measurements = MeasurementLog(saved.measurements)
    attachments, trials = Attachments(saved.attachments), TrialLog(saved.trials)
    model = CompiledModel(program, recipe, attachments, measurements, trials)
    try:
        invocation = Invocation.of(model).with_binding(saved.binding)
        if saved.timings and invocation.measurement is None:
            measurements.add(Measurement(invocation.binding, saved.timings))
        # The schema checks types, not that the tables agree. Reading every table does.
        stock_series(program)
        bridge_frame(program)
        for read in (summary_series, allocation_frame, sync_frame, layer_frame):
            read(invocation.execution)
        for measurement in measurements:
            for timing in measurement.timings:
                program.commands[timing.command_id]
    except (LookupError, ValueError, TypeError, ArithmeticError, AttributeError) as error:
        raise InsightError(f"{path} is damaged: its tables disagree ({error}).") from None
    return invocation
