"""The job that compiles a source to the `stream` phase and reads it on the way."""

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from iree.compiler import ir

from iree_insight.program.checkpoint import Reading
from iree_insight.program.schema import Origin, OtherProgram, Program, Provenance, Target
from iree_insight.toolchain import cache
from iree_insight.toolchain.flags import named_files
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.checkpoint import CheckpointObserver
from iree_insight.worker.compiler import Compiler, Unreadable
from iree_insight.worker.foreign import ForeignCompiler
from iree_insight.worker.miscompiles import refuse_known_miscompiles
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.const_eval import ConstantExpressions
from iree_insight.worker.readers.constants import Constants
from iree_insight.worker.readers.fusion import Fusions
from iree_insight.worker.readers.host import Host
from iree_insight.worker.readers.initializers import globals_of
from iree_insight.worker.readers.kernels import Fingerprints, read_fingerprints, read_kernels
from iree_insight.worker.readers.layers import infer_layers
from iree_insight.worker.readers.origins import Origins
from iree_insight.worker.readers.signatures import read_declared, read_entries
from iree_insight.worker.readers.startup import as_computed, read_stored_sizes
from iree_insight.worker.readers.strides import with_write_steps
from iree_insight.worker.readers.weights import Weights


def read_program(request: Request, folder: Path) -> bytes:
    """A packed `Reading`. Another compiler could not read a checkpoint that ours wrote."""
    observer, keeper = _ProgramObserver(), CheckpointObserver()
    run_pipeline(request, folder, *([] if request.is_foreign else [keeper]), observer)
    program = msgspec.Raw(msgspec.msgpack.encode(observer.program))
    return msgspec.msgpack.encode(Reading(program, keeper.checkpoint))


class _ProgramObserver(Observer):
    """Calls each reader at the points where the IR has what it needs."""

    program: Program

    def __init__(self) -> None:
        self._before_const_eval: ir.Operation | None = None
        self._fingerprints: Fingerprints = {}
        self._stored_sizes: dict[str, int | None] | None = None
        self._unread: dict[str, str] = {}
        self._has_a_gap = False

    def hooks(self) -> Mapping[Point, Hook]:
        early = {
            Point.BEFORE_CONST_EVAL: self._keep_const_eval_input,
            Point.GLOBAL_OPTIMIZATION: self._after_const_eval,
            Point.DISPATCH_CREATION: self._read_fusions,
            Point.FLOW: self._at_flow,
            Point.STREAM_ASYNC: self._read_stored_sizes,
        }
        guarded = {point: partial(self._unless_a_gap, hook) for point, hook in early.items()}
        return {Point.SOURCE: self._at_source, **guarded, Point.STREAM: self._at_stream}

    def _unless_a_gap(self, hook: Hook, module: ir.Operation) -> None:
        """Each reader builds on those before it. After a gap, `stream` is read as a source is."""
        if not self._has_a_gap:
            hook(module)

    def unreadable(self, point: Point, error: Unreadable) -> None:
        if point is Point.STREAM:
            self._without_a_program(error)
        elif point is not Point.STREAM_ASYNC and not self._has_a_gap:
            self._has_a_gap = True
            self._unread["weights"] = f"Weights, const-eval and fusions are unknown. {error}"

    def _without_a_program(self, error: Unreadable) -> None:
        """All that is left is the compiler's own statistics."""
        if not self.compiler.statistics:
            raise error
        made = _provenance(self.compiler, "stream", {"program": str(error)})
        required = (field.name for field in msgspec.structs.fields(Program) if field.required)
        tables: dict[str, Any] = dict.fromkeys(required, ())
        tables |= {"node_texts": {}, "line_texts": {}, "globals": {}, "origins": (Origin(),)}
        tables.update(provenance=made, statistics=self.compiler.statistics)
        self.program = Program(**tables)

    def _at_source(self, module: ir.Operation) -> None:
        compiler = self.compiler
        refuse_known_miscompiles(compiler)
        is_source_ir = compiler.request.format == "mlir" and compiler.phase == "start"
        if is_source_ir and infer_layers(module, compiler.parsed_file):
            compiler.rewritten()
        if compiler.unreadable_source:
            self.unreadable(Point.SOURCE, compiler.unreadable_source)
        elif compiler.request.is_dumps:
            self._unread["const-eval"] = "What const-eval folded is unknown: no dump has its input."
        self._origins = Origins(compiler)
        self._declared = read_declared(compiler)
        self._start_readers()

    def _start_readers(self) -> None:
        compiler = self.compiler
        self._input_phase = compiler.phase
        self._fusions = Fusions(self._origins, by_place=isinstance(compiler, ForeignCompiler))
        self._weights = Weights(compiler, self._origins)
        self._expressions = ConstantExpressions(compiler, self._origins, self._weights)
        self._constants = Constants(compiler, self._origins, self._weights, self._expressions)

    def _keep_const_eval_input(self, module: ir.Operation) -> None:
        self._before_const_eval = module

    def _after_const_eval(self, module: ir.Operation) -> None:
        before = module if self.compiler.request.is_dumps else self._before_const_eval
        self._expressions.read_const_eval(before, module)

    def _read_fusions(self, module: ir.Operation) -> None:
        self._fusions.read(module)

    def _at_flow(self, module: ir.Operation) -> None:
        self._expressions.read_remaining(
            "it was hoisted after const-eval had run, as data tiling's encodings are"
            if self._input_phase in ("start", "input")
            else "the input is past the phase where const-eval runs"
        )
        self._constants.read_flow()
        self._fingerprints = read_fingerprints(module)

    def _read_stored_sizes(self, module: ir.Operation) -> None:
        self._stored_sizes = read_stored_sizes(module)

    def _at_stream(self, module: ir.Operation) -> None:
        compiler, origins = self.compiler, self._origins
        announce("reading the program")
        if self._has_a_gap:
            self._start_readers()
        if not compiler.statistics:
            self._unread["stock"] = "IREE's statistics are unknown: dumps do not hold them."
        _flatten_control_flow(compiler)
        kernels = with_write_steps(module, read_kernels(module, origins, self._fingerprints))
        host = Host(module, origins, {k.id: i for i, k in enumerate(kernels)}, self._fusions)
        expressions, stored = as_computed(
            self._expressions.table,
            self._expressions.fingerprints,
            self._constants.read_stream(),
            self._stored_sizes,
        )
        self.program = Program(
            provenance=_provenance(compiler, self._input_phase, self._unread),
            targets=_targets(module),
            statistics=compiler.statistics,
            functions=host.functions,
            initializers=host.initializers,
            entries=read_entries(host, self._declared),
            globals=host.globals,
            submissions=tuple(host.submissions),
            commands=tuple(host.commands),
            allocations=tuple(host.allocations),
            syncs=tuple(host.syncs),
            kernels=tuple(kernels),
            weights=tuple(self._weights.table),
            expressions=expressions,
            constants=stored,
            variables=tuple(self._constants.variables or ()),
            origins=origins.table(),
            node_texts=origins.node_texts(),
            line_texts=origins.line_texts(),
            layer_classes=self.compiler.torch.layer_classes if self.compiler.torch else {},
        )


def _flatten_control_flow(compiler: Compiler) -> None:
    """Lower `scf` to branches and `affine` to arithmetic, so the interpreter needs fewer ops."""
    branches = (f"{owner}(convert-scf-to-cf)" for owner in ("util.func", "util.initializer"))
    compiler.run_passes(",".join(("lower-affine", *branches)))


def _targets(module: ir.Operation) -> tuple[Target, ...]:
    return tuple(
        Target(symbol.removeprefix("__"), *target)
        for symbol, op in globals_of(module).items()
        if mlir.spelling(op.attributes["type"].value) == "!hal.device"
        for target in mlir.targets_of(str(mlir.stored_value(op)))
    )


def _provenance(compiler: Compiler, phase: str, unread: dict[str, str]) -> Provenance:
    request = compiler.request
    if request.path:
        with Path(request.path).open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256")
    else:
        digest = hashlib.sha256(request.content or b"")
    return Provenance(
        request.name,
        request.format,
        digest.hexdigest(),
        request.flags,
        request.pin,
        request.versions(),
        phase,
        data_files=tuple(compiler.data_files),
        matches=compiler.matches,
        implementations=compiler.implementations,
        narrowed=tuple(compiler.narrowed),
        digests=_digests(compiler),
        decomposed=compiler.torch.decomposed if compiler.torch else (),
        holds_weights=bool(compiler.torch and compiler.torch.weights),
        function=request.function,
        others={one.function: OtherProgram(one.digest() or "") for one in request.others},
        compiler=request.compiler.path if request.compiler else None,
        is_dumps=request.is_dumps,
        unread=unread,
    )


def _digests(compiler: Compiler) -> dict[str, str]:
    """A file that the compile wrote is an output, and may change."""
    files = {str(path): path for path in named_files(compiler.request.flags)}
    files |= {name: compiler.request.folder / name for name in compiler.data_files}
    return {
        name: digest
        for name, path in files.items()
        if not cache.written_since(path, compiler.started_ns)
        and (digest := cache.file_digest(path))
    }
