"""The one driver of IREE's pipeline. It stops only at the points that its observers ask for."""

import enum
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from iree.compiler import ir

from iree_insight.program import narrowing
from iree_insight.toolchain.request import Request
from iree_insight.worker import compat
from iree_insight.worker.compiler import Compiler, Unreadable
from iree_insight.worker.foreign import ForeignCompiler
from iree_insight.worker.readers.initializers import initializers
from iree_insight.worker.readers.origins import Origins
from iree_insight.worker.readers.phases import phase_of
from iree_insight.worker.readers.weights import Weights
from iree_insight.worker.rewrites import rewrite

Hook = Callable[[ir.Operation], None]
_SNAPSHOTS = "snapshots"


class Point(enum.Enum):
    """Where the module can be observed, in order. Most values are IREE's name for a phase."""

    SOURCE = "start"
    REWRITTEN = "rewritten"
    """The source after the request's rewrites. With none, it is the source as it is."""
    INPUT = "input"
    PREPROCESSING = "preprocessing"
    BEFORE_CONST_EVAL = "before const-eval"
    """A snapshot with its large constants elided. It is skipped where const-eval is off."""
    GLOBAL_OPTIMIZATION = "global-optimization"
    DISPATCH_CREATION = "dispatch-creation"
    """Each dispatch still has a body of its own."""
    FLOW = "flow"
    STREAM_ASYNC = "stream-async"
    """Within `stream`: encodings are resolved, and tensors are not yet packed into slabs."""
    STREAM = "stream"
    EXECUTABLE_SOURCES = "executable-sources"
    EXECUTABLE_CONFIGURATIONS = "executable-configurations"
    EXECUTABLE_TARGETS = "executable-targets"
    END = "end"


_ORDER = list(Point)
# The activity that is reported on the way to each point.
_ACTIVITIES = {
    Point.INPUT: "converting the input",
    Point.PREPROCESSING: "converting the input",
    Point.GLOBAL_OPTIMIZATION: "optimising and evaluating constants",
    Point.DISPATCH_CREATION: "forming dispatches",
    Point.FLOW: "forming dispatches",
    Point.EXECUTABLE_SOURCES: "preparing the kernels",
    Point.EXECUTABLE_CONFIGURATIONS: "choosing the kernels' configurations",
    Point.EXECUTABLE_TARGETS: "generating code",
    Point.END: "generating code",
}


class Observer:
    """Reads one compile at some of its points. `run_pipeline` sets `compiler` before any hook.

    A hook gets the module that the compile goes on with. One that needs to change it works on
    `compiler.copy()`, unless nothing is observed after it.
    """

    compiler: Compiler
    reads_modules = True
    """If not, another compiler is spared its dumps, and the hooks get the source each time."""

    def hooks(self) -> Mapping[Point, Hook]:
        """What to call at each point. The points that a lowered source is past are skipped."""
        raise NotImplementedError

    def flags(self) -> Sequence[str]:
        """The flags of `iree-compile` that this observer needs beside the request's."""
        return ()

    def is_done(self) -> bool:
        """Whether the remaining hooks are no longer needed."""
        return False

    def unreadable(self, point: Point, error: Unreadable) -> None:
        """Called in place of the hook, where another compiler's IR cannot be read."""
        raise error


def run_pipeline(request: Request, folder: Path, *observers: Observer, phase: str = "") -> Compiler:
    """Compile the request as far as any observer wants, and return the compiler as it ended.

    `phase` is the one that the source has been through. Without it, that is told from its ops.
    """
    hooks = [(observer, observer.hooks()) for observer in observers]

    def wanting(point: Point) -> list[Hook]:
        return [own[point] for observer, own in hooks if point in own and not observer.is_done()]

    flags = [flag for observer in observers for flag in observer.flags()]
    if wanting(Point.BEFORE_CONST_EVAL):
        flags += _snapshot_flags(folder)
    if request.is_foreign:
        dumps = bool(request.rewrites) or any(observer.reads_modules for observer in observers)
        compiler: Compiler = ForeignCompiler(request, folder, flags, dumps=dumps)
    else:
        compiler = Compiler(request, folder, flags)
    if phase:
        compiler.phase = phase
    elif request.format == "mlir" and not request.is_dumps and any(map(wanting, _ORDER[1:])):
        compiler.phase = phase_of(compiler.module, request.name)
    for observer in observers:
        observer.compiler = compiler

    for point in (Point.SOURCE, *_ORDER[max(_ORDER.index(Point(compiler.phase)), 1) :]):
        if not (due := wanting(point)):
            continue
        _reach(compiler, point)
        try:
            module = _snapshot(compiler) if point is Point.BEFORE_CONST_EVAL else compiler.current()
        except Unreadable as error:
            for observer, own in hooks:
                if point in own:
                    observer.unreadable(point, error)
            continue
        for hook in due if module is not None else ():
            hook(module)
    return compiler


def convert_input(compiler: Compiler, *, names_weights: bool = False) -> None:
    """Brings the source to the phase that rewrites work on, where weights have lost their names."""
    if names_weights or narrowing.storage_of(compiler.request.rewrites):
        weights = Weights(compiler, Origins(compiler))
        compiler.weights, compiler.identify_weight = weights.table, weights.identify
    compiler.advance("input", "converting the input")


def _reach(compiler: Compiler, point: Point) -> None:
    """Run the pipeline on to this point."""
    if point is not Point.SOURCE and compiler.phase == "start" and compiler.request.rewrites:
        convert_input(compiler)
        rewrite(compiler)
    if point is Point.REWRITTEN:
        return
    if point is Point.BEFORE_CONST_EVAL:
        _reach(compiler, Point.GLOBAL_OPTIMIZATION)
    elif point is Point.STREAM_ASYNC:
        if compiler.phase != point.value:
            _reach(compiler, Point.FLOW)
            compiler.schedule_execution()
    elif point is Point.STREAM:
        if compiler.phase != "stream":
            _reach(compiler, Point.STREAM_ASYNC)
        compiler.schedule()
    elif point is not Point.SOURCE and compiler.phase != point.value:
        if point is Point.GLOBAL_OPTIMIZATION:  # This stop only makes the progress text finer.
            _reach(compiler, Point.PREPROCESSING)
        compiler.advance(point.value, _ACTIVITIES[point])


def _snapshot_flags(folder: Path) -> list[str]:
    """Const-eval runs in the middle of a phase, so these have the compile print its input."""
    return [
        f"--mlir-print-ir-before={compat.CONST_EVAL_PASS}",
        f"--mlir-print-ir-tree-dir={folder / _SNAPSHOTS}",
        "--mlir-print-debuginfo",
        "--mlir-elide-elementsattrs-if-larger=64",
        "--mlir-elide-resource-strings-if-larger=1",
    ]


def _snapshot(compiler: Compiler) -> ir.Operation | None:
    """Const-eval's input. Where it evaluated nothing, the live module saves parsing the print."""
    printed = next((compiler.folder / _SNAPSHOTS).rglob(f"*{compat.CONST_EVAL_PASS}*"), None)
    if printed is None:
        return None
    if printed.read_bytes().count(b"util.initializer") <= len(initializers(compiler.current())):
        return compiler.current()
    return compiler.parse_beside(printed)
