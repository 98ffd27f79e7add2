"""A compile by another IREE, which runs as a program or has run before. We only read its dumps.

The program is run once from each point to the next. It hands the module on to itself as bytecode,
and dumps it for us as text in the generic form.
"""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.files import open_text
from iree_insight.toolchain import within_job
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.diagnostics import errors_of, refusal_of_flags
from iree_insight.toolchain.dump_folder import dumps_beside, dumps_in
from iree_insight.toolchain.flags import flag_name, grouped, merged
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.process import Finished
from iree_insight.toolchain.request import Request
from iree_insight.worker import compat, older_ir
from iree_insight.worker.compiler import STATISTICS_FORMATS, Compiler, Diagnostic, Unreadable
from iree_insight.worker.locations import Place
from iree_insight.worker.readers import mlir

_MISALIGNED = "is not aligned|trailing bytes in resource|expected alignment byte"
_GENERIC = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
_ELIDED = ("--mlir-elide-elementsattrs-if-larger=64", "--mlir-elide-resource-strings-if-larger=1")
_DUMPED_PHASES = ("input", "preprocessing", "global-optimization", "dispatch-creation", "flow")


class ForeignCompiler(Compiler):
    """`module` is the last dump that was read. With `dumps` off, that stays the source."""

    def __init__(
        self, request: Request, folder: Path, extra_flags: Sequence[str], *, dumps: bool
    ) -> None:
        # A dump with elided constants could not be read.
        kept = (flag for flag in extra_flags if not (dumps and flag.startswith("--mlir-elide-")))
        own = [w for g in grouped(request.flags) for w in g if not g[0].startswith("--mlir-elide-")]
        self._flags, self._dumps = (*own, *kept), dumps
        self._earlier = dumps_beside(Path(request.path or "")) if request.is_dumps else {}
        self._unread: Path | None = None
        self._dumps_read, self._first_phase, self._was_upgraded = 0, "stream", False
        self._input: tuple[Path, str] | None = None
        self._start: tuple[Path, str] | None = None
        super().__init__(request, folder)
        if request.is_dumps:
            self.phase = self._first_phase

    def _take_flags(self, flags: Sequence[str]) -> None:
        compat.parse_command_line([])

    @property
    def data_files(self) -> list[str]:
        read = (file for phase, file in self._earlier.items() if phase in _DUMPED_PHASES)
        return [*super().data_files, *(file.name for file in read)]

    def parse(self) -> ir.Module:
        """A source in another release's syntax is still one for the other compiler."""
        if self.request.is_dumps:
            return self._first_dump()
        try:
            return super().parse()
        except InsightError as error:
            if not str(error).startswith("Cannot parse"):
                raise
            self.unreadable_source = Unreadable(str(error).partition("\n")[0])
            self._errors.clear()
            return ir.Module.create(ir.Location.unknown(self.context))

    def _first_dump(self) -> ir.Module:
        """The earliest, if all after it are there too. The source itself is never dumped."""
        if all(phase in self._earlier for phase in _DUMPED_PHASES):
            try:
                module, self._first_phase = self._read(self._earlier["input"], "input"), "input"
                return module
            except Unreadable as error:
                self.unreadable_source = error
        return self._read(self._earlier["stream"], "stream")

    def current(self) -> ir.Operation:
        if self._dumps and self._unread is None and self.phase == "stream-async":
            raise Unreadable("No dump is from the middle of the stream phase.")
        if self._unread is not None:
            self.module = self._read(self._unread, self.phase).operation
            self._unread = None
        return self.module

    def parse_beside(self, path: Path) -> ir.Operation:
        return self._read(path, "global-optimization").operation

    def _read(self, dump: Path, phase: str) -> ir.Module:
        announce("reading the compiler's IR")
        cause = ""
        for file, upgrade in self._forms_of(dump):
            try:
                module = self._parse_numbered(file, upgrade)
            except ir.MLIRError as error:
                cause = "".join(one.message for one in error.error_diagnostics[:1])
            else:
                self._was_upgraded = upgrade
                return module
        whose = dump.name if self.request.is_dumps else f"the other compiler's {phase} IR"
        advice = " Dump with --mlir-print-op-generic." if self.request.is_dumps else ""
        cause = cause.partition("\n")[0][:200]
        raise Unreadable(f"The installed IREE cannot read {whose}: {cause}.{advice}")

    def _forms_of(self, dump: Path) -> Iterator[tuple[Path, bool]]:
        """Each file to try, and whether to upgrade it. A user's dump may be in the custom form."""
        yield from ((dump, False), (dump, True))
        if self.request.is_dumps and self.request.compiler:
            printer = shutil.which("iree-opt", path=program_of(self.request.compiler).parent)
            generic = self.folder / "generic.mlir"
            if printer and not within_job.run([printer, dump, *_GENERIC, "-o", generic]).returncode:
                yield generic, True

    def _parse_numbered(self, file: Path, upgrade: bool) -> ir.Module:
        """MLIR would rename a resource that an earlier dump has too, so each gets a suffix."""
        self._dumps_read += 1
        copy = self.folder / f"dump{self._dumps_read}.mlir"
        with open_text(file.open("rb")) as text, copy.open("w", encoding="utf-8") as to:
            for line in mlir.with_numbered_resources(text, self._dumps_read):
                to.write(older_ir.upgraded(line) if upgrade else line)
        self.places.renamed[str(copy)] = str(file)
        try:
            self._parsed_beside.append(compat.parse_file(copy, self.context))
        finally:
            copy.unlink()
        return self._parsed_beside[-1]

    def advance(self, phase: str, activity: str) -> None:
        announce(activity)
        self._step(phase)

    def rewritten(self) -> None:
        self._start = self._input = self._printed(self.module, "rewritten.mlir"), self.phase

    def schedule_execution(self) -> None:
        """The compiler cannot stop here. The run that writes the CSV prints the IR on its way."""
        announce("scheduling commands")
        tree = self.folder / "async"
        if self._dumps and not self.request.is_dumps:
            prints = f"--mlir-print-ir-before={compat.ALLOCATION_PASS}", *_GENERIC, *_ELIDED
            self._run("stream", *self._counting("csv"), *prints, f"--mlir-print-ir-tree-dir={tree}")
        self._unread, self.phase = next(tree.rglob("*.mlir"), None), "stream-async"

    def schedule(self) -> None:
        announce("scheduling memory")
        if self.phase == "stream" or self.request.is_dumps:
            # No compile is left that could take statistics, so our pass counts the ops of this IR.
            # Those of another release are not what their own pass would have counted.
            if self.phase != "stream":
                self._step("stream")
            self.current()
            if not self._was_upgraded:
                self._take_statistics(self._statistics_passes())
            return
        self._step("stream", *self._counting("pretty"))
        files = {name: self.folder / name for name in STATISTICS_FORMATS}
        self.statistics = {n: file.read_text("utf-8") for n, file in files.items() if file.exists()}

    def _counting(self, format: str) -> tuple[str, str]:
        option = "--iree-scheduling-dump-statistics"
        return f"{option}-format={format}", f"{option}-file={self.folder / format}"

    def write_module(self, output: Path) -> None:
        shutil.move(self._source()[0], output)

    def dry_run(self, copy: ir.Operation, after: str, through: str) -> list[Diagnostic]:
        """Without a compiler, or where it cannot read the copy, this finds nothing."""
        if self.request.compiler is None:
            return []
        groups = (one for one in grouped(self._flags) if not one[0].startswith("--mlir-print"))
        flags = [w for one in groups for w in one if flag_name(one[0]) not in compat.OUTPUT_FLAGS]
        source, output = self._printed(copy, "copy.mlir"), self.folder / "result.mlir"
        phases = f"--compile-from={after}", f"--compile-to={through}"
        program = program_of(self.request.compiler)
        finished = within_job.run([program, source, *flags, *phases, *_GENERIC, "-o", output])
        if finished.returncode == 0:
            try:
                result = self._read(output, through).operation
            except Unreadable:
                return []
            for op in [*mlir.children(copy)]:
                op.erase()
            for op in [*mlir.children(result)]:
                copy.regions[0].blocks[0].append(op)
        said = re.findall(r'(?:warning|remark): loc\("([^"]*)"\): (.*)', finished.stderr)
        return [Diagnostic(message, (Place(name),)) for name, message in said]

    def _printed(self, module: ir.Operation, name: str) -> Path:
        with (self.folder / name).open("wb") as stream:
            mlir.print_portably(module, stream)
        return self.folder / name

    def _source(self) -> tuple[Path, str]:
        """The file that the next run starts from, and the phase that it is at."""
        if self._input is None:
            if self.request.is_dumps:
                self._input = self._earlier["stream"], "stream"
            elif self.request.format == "mlir":
                self._input = Path(self.parsed_file), self.phase
            else:
                self._input = self._printed(self.module, "imported.mlir"), "start"
        return self._input

    def _step(self, phase: str, *flags: str) -> None:
        if phase in (*_DUMPED_PHASES, "stream") and self.request.is_dumps:
            self._unread = self._earlier[phase]
        else:
            shutil.rmtree(folder := self.folder / "phases", ignore_errors=True)
            if self._dumps and phase != "end":
                flags = (*flags, f"--dump-compilation-phases-to={folder}", *_GENERIC)
            output = self._run(phase, *flags)
            self._input = output, phase
            self._unread = next((one[phase] for one in dumps_in(folder).values()), None)
        self.phase = phase

    def _run(self, phase: str, *flags: str) -> Path:
        if self.request.compiler is None:
            raise InsightError(
                "This goes on with the compile, so it needs the compiler that wrote the dumps. "
                "Give it with compiler= or --compiler."
            )
        source, after = self._source()
        self._start = self._start or (source, after)
        output = self.folder / f"after-{phase}.mlirbc"
        phases = f"--compile-from={after}", f"--compile-to={phase}"
        form = [] if phase == "end" else ["--emit-mlir-bytecode"]
        program = program_of(self.request.compiler)
        given = merged(self._flags, flags)
        command: list[str | Path] = [program, source, *given, *phases, *form, "-o", output]
        finished = within_job.run(command)
        if re.search(_MISALIGNED, finished.stderr) and self._start != (source, after):
            # LLVM maps only a large file, and what it reads may miss its resources' alignment.
            earlier, start = self._start
            plain = [
                flag for flag in self._flags if not flag.startswith(("--mlir-el", "--mlir-pr"))
            ]
            again = f"--compile-from={start}", f"--compile-to={after}"
            within_job.run([program, earlier, *plain, *again, *_GENERIC, "-o", source])
            finished = within_job.run(command)
        sys.stderr.write(finished.stderr)
        if finished.returncode:
            raise self._refusal(finished)
        return output

    def _refusal(self, finished: Finished) -> InsightError:
        if known := finished.crash_error("IREE") or refusal_of_flags(finished):
            return InsightError(str(known))
        error = errors_of(finished.returncode, finished.stderr)[0]
        name = re.search(r'loc\([^"]*"([^"]*)"(?!:)', error.places)
        line = re.match(r"(?!<unknown>)(.+?):(\d+):(\d+): ", error.places)
        place = Place(
            name[1] if name else "", *((line[1], int(line[2]), int(line[3])) if line else ())
        )
        self._errors = [Diagnostic(error.message, (place,))]
        return self._failure()
