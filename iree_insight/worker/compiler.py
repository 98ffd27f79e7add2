"""One `iree-compile`, run phase by phase on a module that stays in memory between phases.

Only `pipeline.run_pipeline` makes one and advances it. Readers use it for the module, its
locations, and experiments on copies. A process can hold only one, since IREE's flags are global.
"""

import re
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.files import open_text
from iree_insight.program.narrowing import NarrowedParameter
from iree_insight.program.schema import Weight
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.mlir_locations import copy_without_locations, lines_naming
from iree_insight.toolchain.request import Request
from iree_insight.worker import compat
from iree_insight.worker.importers.torch_model import import_torch
from iree_insight.worker.locations import Place, Places

if TYPE_CHECKING:
    from iree_insight.worker.importers.onnx_model import OnnxFacts

STATISTICS_FORMATS = ("pretty", "csv")
_BYTECODE_MAGIC = b"ML\xefR"


class Diagnostic(NamedTuple):
    message: str
    places: tuple[Place, ...]


class Unreadable(InsightError):
    """IR of another release of IREE, which the installed one cannot parse."""


def _is_a_device(attributes: ir.OpAttributeMap) -> bool:
    return "initial_value" in attributes and str(attributes["type"].value) == "!hal.device"


class Compiler:
    """`module` is the source at first, and each `advance` lowers it in place."""

    unreadable_source: Unreadable | None = None

    def __init__(self, request: Request, folder: Path, extra_flags: Sequence[str] = ()) -> None:
        announce("reading the source")
        self._take_flags([*request.flags, *extra_flags])
        self.started_ns = time.time_ns()
        self.request = request
        self.folder = folder
        self.places = Places()
        self.phase = "start"
        self.onnx: OnnxFacts | None = None
        self.torch = import_torch(request) if request.format == "pt2" else None
        self.parsed_file = ""
        self._is_text = False
        self._attempted: tuple[str, str] | None = None
        """The phase that the source had been through, and the last one that was begun."""
        self.statistics: dict[str, str] = {}
        self.matches: dict[str, int] = {}
        self.implementations: dict[str, str] = {}
        self.weights: list[Weight] = []
        """Those of the source, where a rewrite needs their names."""
        self.identify_weight: Callable[..., int | None] = lambda *evidence: None
        """`Weights.identify`, for those."""
        self.narrowed: list[NarrowedParameter] = []
        self.parts_of_weights: dict[str, list[str]] = {}
        """By the symbol of a narrow part, the digests of its weight and of any copies of that."""
        self._parsed_beside: list[ir.Module] = []
        self._errors: list[Diagnostic] = []
        self._session = compat.Session()
        self.context = self._session.context
        self.context.load_all_available_dialects()
        if request.format == "onnx":
            from iree_insight.worker.importers.onnx_model import import_onnx

            self._owner, self.onnx = import_onnx(request, self.context)
        elif self.torch:
            self._owner = ir.Module.parse(self.torch.bytecode, self.context)
        else:
            self._owner = self.parse()
        self.module = self._owner.operation
        self.context.attach_diagnostic_handler(self._record)

    def _take_flags(self, flags: Sequence[str]) -> None:
        compat.parse_command_line(flags)

    def current(self) -> ir.Operation:
        """The module at the phase that the compile has reached."""
        return self.module

    def rewritten(self) -> None:
        """Call after changing `module`, so that the compile goes on with the change."""

    @property
    def data_files(self) -> list[str]:
        """The files beside the source that the compile read."""
        return self.onnx.data_files if self.onnx else []

    def flags(self) -> dict[str, str]:
        """Every option's value in this compile, defaults included."""
        pairs = (flag.lstrip("-").partition("=") for flag in self._session.get_flags())
        return {name: value for name, _, value in pairs}

    def advance(self, phase: str, activity: str) -> None:
        """Run IREE's pipeline from the current phase to the end of this one."""
        announce(activity)
        self._attempt(phase)
        if not self._run_phases(self.module, self.phase, phase):
            raise self._failure()
        self.phase = phase

    def _attempt(self, phase: str) -> None:
        self._attempted = self._attempted[0] if self._attempted else self.phase, phase

    def _run_phases(self, module: ir.Operation, after: str, through: str) -> bool:
        invocation = self._invocation(module)
        compat.set_phases(invocation, after, through)
        return bool(invocation.execute())

    def devices(self) -> str:
        """The devices that the compile is for, as IREE prints them once it has assigned them."""
        probe = ir.Module.create(ir.Location.unknown(self.context))
        for name in self.module.attributes:
            if name == "hal.device.targets":
                probe.operation.attributes[name] = self.module.attributes[name]
        for module in (self.module, probe.operation):
            ops = (view.operation for view in module.regions[0].blocks[0].operations)
            stored = (op.attributes for op in ops if op.name == "util.global")
            if own := [str(one["initial_value"]) for one in stored if _is_a_device(one)]:
                return "".join(own)
            self.dry_run(probe.operation, "input", "preprocessing")
        return ""

    def copy(self, module: ir.Operation | None = None) -> ir.Operation:
        """A module to experiment on, which shares the weights' memory with the original."""
        return (self.module if module is None else module).clone(ip=False).operation

    def parse_beside(self, path: Path) -> ir.Operation:
        """Parse a file that the compile printed. The module lives as long as this compiler."""
        self._parsed_beside.append(compat.parse_file(path, self.context))
        return self._parsed_beside[-1].operation

    def dry_run(self, copy: ir.Operation, after: str, through: str) -> list[Diagnostic]:
        """Run phases on a copy, and return their diagnostics. No output file is written."""
        diagnostics: list[Diagnostic] = []

        def note(diagnostic: ir.Diagnostic) -> bool:
            diagnostics.append(Diagnostic(diagnostic.message, self.places.of(diagnostic.location)))
            return True

        outputs = {
            name: path
            for name, path in self.flags().items()
            if path and name in compat.OUTPUT_FLAGS
        }
        self._session.set_flags(*(f"--{name}=" for name in outputs))
        with self.context.attach_diagnostic_handler(note):
            self._run_phases(copy, after, through)
        self._session.set_flags(*(f"--{name}={path}" for name, path in outputs.items()))
        return diagnostics

    def run_passes(self, pipeline: str) -> None:
        if not self._invocation(self.module).execute_text_pass_pipeline(pipeline):
            raise self._failure()

    def schedule_execution(self) -> None:
        """Advance from `flow` to the middle of `stream`, where tensors have sizes in bytes."""
        announce("scheduling commands")
        self._attempt("stream")
        self.run_passes(",".join(compat.stream_phase_passes(self.flags(), ())[0]))
        self.phase = "stream-async"

    def schedule(self) -> None:
        """Advance from `stream-async` to `stream`, and keep IREE's `statistics` in each format.

        IREE takes its statistics in the middle of this phase and in one format a compile. So the
        phase is run from its registered parts, with the pass there once for each format.
        """
        passes = self._statistics_passes()
        if self.phase != "stream":
            announce("scheduling memory")
            _, passes = compat.stream_phase_passes(self.flags(), passes)
        self._take_statistics(passes)

    def _statistics_passes(self) -> list[str]:
        return [
            f"iree-stream-dump-statistics{{output-format={name} "
            f'output-file="{self.folder / name}"}}'
            for name in STATISTICS_FORMATS
        ]

    def _take_statistics(self, passes: Sequence[str]) -> None:
        self.run_passes(",".join(passes))
        self.phase = "stream"
        self.statistics = {
            name: (self.folder / name).read_text("utf-8") for name in STATISTICS_FORMATS
        }

    def write_module(self, output: Path) -> None:
        """Write the `.vmfb` of a compile that has reached its end."""
        sink = compat.Output.open_file(str(output))
        try:
            self._invocation(self.module).output_vm_bytecode(sink)
        except ValueError:
            raise self._failure() from None
        sink.keep()
        sink.close()

    def _invocation(self, module: ir.Operation) -> compat.Invocation:
        invocation = self._session.invocation()
        try:
            invocation.import_module(module)
        except RuntimeError:  # The module does not verify.
            raise self._failure() from None
        return invocation

    def parse(self) -> ir.Module:
        path = Path(self.request.path or self.folder / "source.mlir")
        if self.request.content is not None:
            path.write_bytes(self.request.content)
        with path.open("rb") as stream:
            is_bytecode = stream.read(len(_BYTECODE_MAGIC)) == _BYTECODE_MAGIC
        self._is_text = not is_bytecode
        self.parsed_file = str(path if is_bytecode else self._as_mlir_reads_text(path))
        try:
            module = compat.parse_file(self.parsed_file, self.context)
        except ir.MLIRError as error:
            for diagnostic in error.error_diagnostics:
                self._log("error", diagnostic)
            what = (
                "Cannot read the bytecode, which may be truncated"
                if is_bytecode
                else "Cannot parse"
            )
            failure = self._failure(what)
            raise (failure if is_bytecode else self._several_parts() or failure) from None
        nested = [op for op in module.body.operations if op.operation.name == "builtin.module"]
        if len(nested) > 1 and not is_bytecode and (several := self._several_parts()):
            raise several
        if not len(module.body.operations):
            raise InsightError(f"{self.request.name} is empty: it holds no operation.")
        return module

    def _several_parts(self) -> InsightError | None:
        """The error for a test file of several cases, or for a log of several prints."""
        with Path(self.parsed_file).open("rb") as stream:
            marks = [(n, line) for n, line in enumerate(stream, 1) if line.startswith(b"// -----")]
        dumps = [number for number, line in marks if b"IR Dump" in line]
        splits = [number for number, line in marks if line.strip() == b"// -----"]
        if len(dumps) > 1:
            fault, line = f"is a log of {len(dumps):,} IR dumps", dumps[1]
            advice = "Keep one dump of the whole module, or use iree-compile --compile-to."
        elif splits:
            fault, line = f"has {len(splits) + 1:,} parts, split by `// -----`", splits[0]
            advice = "They are not one module: put the part to analyse in a file of its own."
        else:
            return None
        message = f"{self.request.name} {fault}. {advice}"
        return InsightError(message, file=self.request.path, line=line)

    def _as_mlir_reads_text(self, path: Path) -> Path:
        """MLIR's parser takes only UTF-8 with line feeds, so any other file is copied as that."""
        with open_text(path.open("rb"), newline="") as text:
            head, is_utf8 = text.read(4096), text.encoding == "utf-8"
        if is_utf8 and re.search(r"[\x00-\x08]", head):
            raise InsightError(f"{self.request.name} is neither MLIR text nor MLIR bytecode.")
        if is_utf8 and not re.search(r"\r[^\n]", head):
            return path
        copy = self.folder / "decoded.mlir"
        with open_text(path.open("rb")) as text, copy.open("w", encoding="utf-8", newline="") as to:
            shutil.copyfileobj(text, to)
        return copy

    def _record(self, diagnostic: ir.Diagnostic) -> bool:
        self._log(diagnostic.severity.name.lower(), diagnostic)
        return True

    def _log(self, severity: str, diagnostic: ir.Diagnostic) -> None:
        places = self.places.of(diagnostic.location)
        if severity == "error":
            self._errors.append(Diagnostic(diagnostic.message, places))
        where = self._describe_place(places[0]) if places else "unknown place"
        print(f"{where}: {severity}: {diagnostic.message}", file=sys.stderr, flush=True)
        for note in diagnostic.notes:
            self._log("note", note)

    def _describe_place(self, place: Place) -> str:
        if self.onnx is not None:
            return f"ONNX node {place.name!r}"
        file = self.request.name if place.file == self.parsed_file else place.file
        line = f"{file}:{place.line}:{place.column}" if place.line else file
        return " in ".join(filter(None, (place.name, line, place.layer)))

    def _failure(self, what: str = "IREE cannot compile") -> InsightError:
        """An error for the first diagnostic, since the later ones follow from it."""
        message, places = self._errors[0] if self._errors else ("no diagnostic was given", ())
        cause = _cause(message)
        lines = [f"{what} {self.request.name}: {cause[:300]}{'…' if len(cause) > 300 else ''}"]
        place = next((p for p in places if p.line or p.name), None)
        is_own = place is not None and place.line and place.file == self.parsed_file
        line = place.line if place and is_own else self._line_in_text(message, place)
        if place is not None:
            lines.append(f"at {self._describe_place(place)}")
            if self.onnx is not None:
                lines.append(f"  {self.onnx.descriptions.get(place.name, '')[:200]}")
        if line:
            lines += [] if is_own else [f"at {self.request.name}:{line}"]
            with Path(self.parsed_file).open("rb") as stream:
                text = next((t for n, t in enumerate(stream, 1) if n == line), b"")
            lines.append(f"  {text.strip()[:160].decode(errors='replace')}")
        file = self.request.path
        if place and place.file not in ("", self.parsed_file) and not line:
            file, line = place.file, place.line
        return InsightError("\n".join(lines).rstrip(), file=file, line=line or None)

    def _line_in_text(self, message: str, place: Place | None) -> int | None:
        """The line of the source's op that has the error, where its `loc` names another place.

        If that location is on several lines or on none, a copy with no locations is made to fail.
        """
        if not self._is_text or not self._errors:
            return None
        source, copy = Path(self.parsed_file), self.folder / "unlocated.mlir"
        named = lines_naming(source, place.file, place.line, place.name) if place else []
        if len(named) != 1 and copy_without_locations(source, copy):
            cause = _cause(message)
            for again in self._diagnostics_of(copy):
                lines = [one.line for one in again.places if one.file == str(copy)]
                if lines and _cause(again.message) == cause:
                    return lines[0]
        return next(iter(named), None)

    def _diagnostics_of(self, source: Path) -> list[Diagnostic]:
        """Of another text, as far as this compile was going when it failed."""
        try:
            module = Compiler.parse_beside(self, source)  # Another compiler's would read a dump.
        except ir.MLIRError as error:
            found = error.error_diagnostics
            return [Diagnostic(one.message, self.places.of(one.location)) for one in found]
        return self.dry_run(module, *self._attempted) if self._attempted else []


def _cause(message: str) -> str:
    """A diagnostic's first line, without the targets and the locations that it prints."""
    cause = re.sub(r"#hal\.(executable|device)\.target<.*", "the target", message.split("\n")[0])
    return re.sub(r'\s*\bloc\((callsite|fused|unknown|").*', "", cause)
