"""What to compile: any kind of source, reduced to plain data that a child process can take."""

import copy
import io
import os
import re
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from iree_insight.errors import InsightError
from iree_insight.files import as_path, require_file
from iree_insight.toolchain import archives, cache, compilers, versions
from iree_insight.toolchain.compilers import OtherCompiler
from iree_insight.toolchain.dump_folder import stream_dump
from iree_insight.toolchain.flags import named_files

Format = Literal["onnx", "mlir", "pt2"]
SUFFIXES: dict[str, Format] = {".onnx": "onnx", ".mlir": "mlir", ".mlirbc": "mlir", ".pt2": "pt2"}
_EXPORT_FIRST = "Export the module with torch.export.export, and give that program or its .pt2."
_LARGEST_CONTENT = 2 << 30
_ELSEWHERE = {
    ".insight": "Open a saved analysis with `load`.",
    ".vmfb": "A compiled module has no IR left: give the source that it was compiled from.",
    **dict.fromkeys((".pt", ".pth"), _EXPORT_FIRST),
    **dict.fromkeys(archives.SUFFIXES, "It holds only weights: give it as `parameters`."),
    **dict.fromkeys(
        (".c", ".cc", ".cpp", ".ll", ".bc"), "For C, C++ and LLVM IR, use `matrix_remarks`."
    ),
}


class Request(msgspec.Struct, frozen=True):
    """One compile. The source is the file at `path`, or else `content`.

    A tuned one names `rewrites` of `worker/rewrites/`. Its `tilings` have the text of a `Tiling`
    for some executables, by name, in place of the tiles that IREE chooses. Its
    `implementations` name one of our kernels for some layers, by their keys. A source that
    `is_dumps` is a folder of dumped phases, and `path` is its `stream` dump.

    A PyTorch program becomes the entry point `function`. Its `others` are more programs for the
    same module, each with a `function` of its own.
    """

    format: Format
    name: str
    path: str | None = None
    content: bytes | None = None
    pin: dict[str, int] = {}
    flags: tuple[str, ...] = ()
    rewrites: tuple[str, ...] = ()
    tilings: dict[str, str] = {}
    implementations: dict[str, str] = {}
    compiler: OtherCompiler | None = None
    is_dumps: bool = False
    function: str = "main"
    others: tuple["Request", ...] = ()

    @property
    def folder(self) -> Path:
        """Where the source's data files are."""
        return Path(self.path).parent if self.path else Path()

    @property
    def is_foreign(self) -> bool:
        """Whether the IR comes from another compiler than the installed one."""
        return self.compiler is not None or self.is_dumps

    @property
    def programs(self) -> dict[str, "Request"]:
        """Each PyTorch program as a source of its own, by its entry point."""
        found = {}
        for one in (self, *self.others):
            own = Path(one.path).name if one.path else f"{one.function}.pt2"
            name = own if self.others else self.name
            found[one.function] = Request("pt2", name, one.path, one.content, function=one.function)
        return found

    def program(self, function: str) -> "Request":
        """The PyTorch program of an entry point. A lone program stands for any."""
        programs = self.programs
        if self.others and function not in programs:
            raise InsightError(f"{self.name} has no program {function!r}. It has {[*programs]}.")
        return programs[function if self.others else self.function]

    def digest(self) -> str | None:
        """Of its own file or content, without its `others`. None if there is neither."""
        if self.content is not None:
            return cache.digest(self.content)
        return cache.file_digest(Path(self.path)) if self.path else None

    def key(self, purpose: object) -> str:
        """A cache key that holds everything the compile reads, but not where the source lies."""
        sources = (self, *self.others)
        contents = [(one.function, None if one.path else one.digest()) for one in sources]
        tools = (
            self.versions(),
            compilers.identity(self.compiler),
            self.is_dumps,
            versions.host_cpu(),
            cache.code_digest("worker/**/*.py", "program/*.py", "linked/*.py", "linked/*/*.h"),
        )
        return cache.key(
            purpose,
            self.format,
            contents,
            sorted(self.pin.items()),
            self.flags,
            tools,
            self.rewrites,
            self.tilings,
            sorted(self.implementations.items()),
            sources=[require_file(one.path) for one in sources if one.path],
            others=named_files(self.flags),
        )

    def versions(self) -> dict[str, str]:
        importer = {"onnx": ["onnx"], "pt2": ["torch"]}.get(self.format, [])
        found = versions.of_compile(compilers.DISTRIBUTION, *importer)
        if self.is_foreign:
            made_by = compilers.version_of(self.compiler) if self.compiler else "unknown"
            found |= {compilers.DISTRIBUTION: made_by, "read by": compilers.version_of(None)}
        return found


def is_source_text(source: str) -> bool:
    return any(mark in source for mark in "\n{}")


def make_request(
    source: object, pin: Mapping[str, int] | None = None, flags: tuple[str, ...] = ()
) -> Request:
    """`flags` are complete already: see `flags.complete`."""
    request = msgspec.structs.replace(_locate(source), pin=checked_pin(pin), flags=flags)
    if request.pin and request.format == "mlir":
        raise InsightError(
            "pin fixes the dimensions of an ONNX or PyTorch model. Bind those of MLIR after the "
            "compile, with at(dims=...) or --at."
        )
    return request


def checked_pin(pin: Mapping[str, int] | None) -> dict[str, int]:
    if pin is None:
        return {}
    if not isinstance(pin, Mapping):
        raise InsightError("pin maps dimension names to sizes, as in {'batch_size': 1}.")
    for name, size in pin.items():
        if isinstance(size, bool) or not hasattr(size, "__index__") or not 0 < size < 2**63:
            raise InsightError(f"pin: {name} must be a positive integer, not {size!r}.")
    return {str(name): int(size) for name, size in pin.items()}


def _locate(source: Any) -> Request:
    if isinstance(source, str) and not source.strip():
        raise InsightError("The source is empty.")
    if isinstance(source, str) and is_source_text(source):
        return Request("mlir", "source.mlir", content=source.encode(errors="replace"))
    if isinstance(source, str | os.PathLike) and os.path.isdir(folder := as_path(source)):  # noqa: PTH112
        dump = require_file(stream_dump(folder)).absolute()
        return Request("mlir", dump.parent.resolve().name, path=str(dump), is_dumps=True)
    if isinstance(source, str | os.PathLike):
        return _of_file(require_file(source))
    if isinstance(source, Mapping):
        return _of_programs(source)
    if type(source).__name__ == "ModelProto":
        try:
            content = source.SerializeToString()
        except Exception as error:  # protobuf's error type depends on its backend.
            raise InsightError(
                f"Cannot serialise the model ({error}). Above 2 GB, save it with external data "
                "and give its path."
            ) from None
        return Request("onnx", f"{source.graph.name or 'model'}.onnx", content=content)
    if torch := sys.modules.get("torch"):  # Whoever has an object of torch's has imported it.
        if isinstance(source, torch.export.ExportedProgram):
            return Request("pt2", "model.pt2", content=_saved(source, torch))
        if isinstance(source, torch.nn.Module):
            raise InsightError(
                f"Cannot analyse a {type(source).__name__} as it is. {_EXPORT_FIRST}"
            )
    return Request("mlir", "module.mlir", content=_printed(source))


def _of_programs(sources: Mapping[Any, Any]) -> Request:
    if not sources:
        raise InsightError('The dict is empty. Give programs by name, as in {"decode": program}.')
    found = []
    for function, source in sources.items():
        if not isinstance(function, str) or not re.fullmatch(r"[A-Za-z]\w*", function, re.ASCII):
            raise InsightError(
                f"{function!r:.80} cannot name an entry point. A name starts with a letter, and "
                "has only letters, digits and underscores."
            )
        is_taken = isinstance(source, str | os.PathLike) or hasattr(source, "state_dict")
        if not is_taken or (one := _locate(source)).format != "pt2":
            raise InsightError(
                f"{function} is no PyTorch program. Each value of the dict is an ExportedProgram "
                "or the path of a .pt2."
            )
        found.append(msgspec.structs.replace(one, function=function))
    name = f"{'+'.join(sources)}.pt2" if found[1:] else found[0].name
    return msgspec.structs.replace(found[0], name=name, others=tuple(found[1:]))


def _saved(program: Any, torch: Any) -> bytes:
    held = {one.untyped_storage() for one in program.state_dict.values() if not one.is_meta}
    if (
        sum(storage.nbytes() for storage in held if storage.device.type != "meta")
        > _LARGEST_CONTENT
    ):
        raise InsightError("Above 2 GB, save the program with torch.export.save and give its path.")
    # Saving the nesting of inputs and outputs fails on types that torch has no name for.
    bare = copy.copy(program)
    bare._module_call_graph, bare._example_inputs = [], _flat_examples(program, torch)
    stream = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about a file that nobody keeps.
            torch.export.save(bare, stream)
    except Exception as error:  # torch has no one type for it.
        raise InsightError(f"torch cannot save the program: {str(error)[:300]}") from None
    return stream.getvalue()


def _flat_examples(program: Any, torch: Any) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The example inputs as plain tensors and numbers, with None for any other."""
    if program.example_inputs is None:
        return None

    def plain(leaf: Any) -> Any:
        if type(leaf) in (torch.Tensor, torch.nn.Parameter) and not leaf.is_meta:
            return leaf.detach().to("cpu", copy=True)  # A view would be saved with all its base.
        return leaf if type(leaf) in (int, float, bool) else None

    return tuple(map(plain, torch.utils._pytree.tree_leaves(program.example_inputs))), {}


def _of_file(path: Path) -> Request:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        kind = ".safetensors" if archives.is_index(path) else suffix
        advice = _ELSEWHERE.get(kind, "Give a .onnx, .pt2, .mlir or .mlirbc file.")
        raise InsightError(f"{path} is not a model that IREE compiles. {advice}")
    return Request(SUFFIXES[suffix], path.name, path=str(path.absolute()))


def _printed(source: Any) -> bytes:
    """The IR of an object from another library, with its locations where it can give them."""
    if hasattr(source, "compiler_ir"):  # A JAX lowering.
        source = source.compiler_ir()
    source = getattr(source, "mlir_module", source)  # An iree-turbine or JAX export.
    if callable(source) and not hasattr(source, "operation") and hasattr(source, "__self__"):
        source = source()
    operation = getattr(source, "operation", None)
    if hasattr(operation, "print"):
        # Text, not bytecode: the library's MLIR may be of another release than IREE's.
        stream = io.BytesIO()
        operation.print(file=stream, binary=True, enable_debug_info=True)  # type: ignore[union-attr]
        return stream.getvalue()
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    text = str(source)
    if "{" not in text or isinstance(source, list | tuple | set):
        raise InsightError(
            f"Cannot analyse a {type(source).__name__}. Give a path, MLIR text, an "
            "onnx.ModelProto, an ExportedProgram, or an object that prints as MLIR."
        )
    return text.encode(errors="replace")
