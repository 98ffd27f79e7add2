"""Several calls of a module in one process, with every result read whole and in binary.

IREE's tools run one function. So a small VM module makes the calls, in order, and returns what
they give. The model's own module is loaded beside it, unchanged, and keeps its state between them.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment.failures import failure_of
from iree_insight.program.arrays import Array, decode
from iree_insight.program.symbols import escaped
from iree_insight.program.types import TensorType
from iree_insight.toolchain import cache, process, versions
from iree_insight.toolchain.programs import iree_program

FUNCTION = "run"
_NAME = "iree_insight_calls"
_REFERENCE = "!vm.ref<?>"
_EXPORT = re.compile(r"^ +\[ *\d+\] (.*)\(([^()]*)\) -> \(([^()]*)\)$((?:\n {8}.*)*)", re.M)
_PRINTED = re.compile(r"^((?:\d+x)*)([a-z][\w<>]*)=", re.M)
_DEVICE, _FENCE = "!vm.ref<!hal.device>", "!vm.ref<!hal.fence>"
_FENCE_IMPORTS = (
    f"vm.import private @hal.devices.get(%index: i32) -> {_DEVICE}",
    f"vm.import private @hal.fence.create(%device: {_DEVICE}, %flags: i64) -> {_FENCE}",
    f"vm.import private @hal.fence.await(%timeout: i32, %flags: i64, %fences: {_FENCE} ...) -> i32"
    " attributes {vm.yield}",
)


class _Signature(NamedTuple):
    """VM types. An asynchronous function also takes a fence to wait for and one to signal."""

    takes: list[str]
    gives: list[str]
    is_async: bool


class Slot(NamedTuple):
    """Something that the sequence returns: a call's result, or an argument after the call."""

    call: int
    position: int
    is_argument: bool


def write_sequence(module: Path, functions: Sequence[str], output: Path) -> list[Slot]:
    """Its function takes each call's arguments in turn, and returns each slot twice.

    A tool can either print a value's type or write its bytes, and both are needed.
    """
    name, signatures = _exports(module)
    numbers = itertools.count()
    imports, parameters, body, slots = {}, [], [], {}
    for call, function in enumerate(functions):
        takes, gives, is_async = signatures[function]
        callee = f'@"{escaped(name)}.{escaped(function)}"'
        arguments, results = ([f"%v{next(numbers)}" for _ in kinds] for kinds in (takes, gives))
        typed = [f"{value}: {kind}" for value, kind in zip(arguments, takes, strict=True)]
        fences = {f"%wait{call}": _FENCE, f"%signal{call}": _FENCE} if is_async else {}
        declared = ", ".join([*typed, *(f"{value}: {kind}" for value, kind in fences.items())])
        kinds = f"({', '.join([*takes, *fences.values()])}) -> ({', '.join(gives)})"
        imports[callee] = f"vm.import private {callee}({declared}) -> ({', '.join(gives)})"
        parameters += typed
        assigned = f"{', '.join(results)} = " if results else ""
        line = f"{assigned}vm.call {callee}({', '.join([*arguments, *fences])}) : {kinds}"
        body += _awaited(line, call) if is_async else [line]
        for position, pair in enumerate(zip(results, gives, strict=True)):
            slots[Slot(call, position, False)] = pair
        for position, pair in enumerate(zip(arguments, takes, strict=True)):
            if pair[1] == _REFERENCE:
                slots[Slot(call, position, True)] = pair
    values, kinds = (", ".join(f"{one[n]}, {one[n]}" for one in slots.values()) for n in (0, 1))
    lines = [
        f"vm.module public @{_NAME} {{",
        *imports.values(),
        *(_FENCE_IMPORTS if any(signatures[one].is_async for one in functions) else ()),
        f"vm.export @{FUNCTION}",
        f"vm.func @{FUNCTION}({', '.join(parameters)}) -> ({kinds}) {{",
        *body,
        f"vm.return {values} : {kinds}" if slots else "vm.return",
        "}}",
    ]
    output.write_bytes(_compiled("\n".join(lines)))
    return [*slots]


def _awaited(line: str, call: int) -> list[str]:
    """The call in `line` with its two fences, and then a wait until its results are ready."""
    return [
        f"%first{call} = vm.const.i32.zero",
        f"%forever{call} = vm.const.i32 -1",
        f"%flags{call} = vm.const.i64.zero",
        f"%device{call} = vm.call @hal.devices.get(%first{call}) : (i32) -> {_DEVICE}",
        f"%wait{call} = vm.const.ref.zero : {_FENCE}",
        f"%signal{call} = vm.call @hal.fence.create(%device{call}, %flags{call})"
        f" : ({_DEVICE}, i64) -> {_FENCE}",
        line,
        f"vm.call.variadic.yieldable @hal.fence.await(%forever{call}, %flags{call}, %signal{call})"
        " <segment_sizes = dense<[-1, -1, 1]> : vector<3xi16>,"
        f" segment_types = [i32, i64, {_FENCE}]>"
        f" : (i32, i64, {_FENCE}) -> ^done{call} (i32)",
        f"^done{call}(%status{call}: i32):",
        f'vm.cond_fail %status{call}, "the call did not complete"',
    ]


def read_slots(printed: str, files: Sequence[Path]) -> list[Array]:
    """`printed` has the type of each slot, and its file has the bytes."""
    types = _PRINTED.findall(printed)
    if len(types) != len(files):
        raise InsightError("The model returns something that is no tensor and no number.")
    found = []
    for (sizes, spelled), file in zip(types, files, strict=True):
        shape = tuple(map(int, sizes.split("x")[:-1]))
        dtype = re.sub(r"^cf(\d+)$", lambda bits: f"complex<f{int(bits[1]) // 2}>", spelled)
        data = memoryview(np.fromfile(file, np.uint8).data)
        tensor = TensorType(dtype.replace("si", "i"), shape)
        found.append(decode(data, tensor, splat=False).reshape(shape))
    return found


def _exports(module: Path) -> tuple[str, dict[str, _Signature]]:
    """The module's name, and the signature of each public function."""
    finished = process.run([iree_program("iree-dump-module"), "--output=metadata", module])
    if failure := failure_of(finished):
        raise failure
    name = re.findall(r"^// @(.*) : version", finished.stdout, re.M)[0]
    exported = finished.stdout.partition("Exported Functions:")[2].partition("\n//")[0]
    signatures = {}
    for function, *kinds, attributes in _EXPORT.findall(exported):
        takes, gives = ([*filter(None, one.split(", "))] for one in kinds)
        is_async = "iree.abi.model: coarse-fences" in attributes
        signatures[function] = _Signature(takes[:-2] if is_async else takes, gives, is_async)
    return name, signatures


def _compiled(text: str) -> bytes:
    def make() -> tuple[bytes, tuple[str, ...]]:
        with process.scratch() as folder:
            (folder / "calls.mlir").write_text(text, "utf-8")
            words = ["calls.mlir", "--compile-mode=vm", "-o", "calls.vmfb"]
            finished = process.run([iree_program("iree-compile"), *words], cwd=folder)
            if finished.returncode:
                raise InsightError("Cannot compile the calls of the model.", log=finished.stderr)
            return (folder / "calls.vmfb").read_bytes(), ()

    return cache.cached(cache.key("calls", text, versions.of_compile("iree-base-compiler")), make)
