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
from iree_insight.program.types import TensorType
from iree_insight.toolchain import cache, process, versions
from iree_insight.toolchain.programs import iree_program

FUNCTION = "run"
_NAME = "iree_insight_calls"
_REFERENCE = "!vm.ref<?>"
_EXPORT = re.compile(r"^ +\[ *\d+\] (.*)\(([^()]*)\) -> \(([^()]*)\)$", re.M)
_PRINTED = re.compile(r"^((?:\d+x)*)([a-z][\w<>]*)=", re.M)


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
        takes, gives = signatures[function]
        callee = mlir_symbol(f"{name}.{function}")
        arguments, results = ([f"%v{next(numbers)}" for _ in kinds] for kinds in (takes, gives))
        typed = [f"{value}: {kind}" for value, kind in zip(arguments, takes, strict=True)]
        kinds = f"({', '.join(takes)}) -> ({', '.join(gives)})"
        imports[callee] = f"vm.import private {callee}({', '.join(typed)}) -> ({', '.join(gives)})"
        parameters += typed
        assigned = f"{', '.join(results)} = " if results else ""
        body.append(f"{assigned}vm.call {callee}({', '.join(arguments)}) : {kinds}")
        for position, pair in enumerate(zip(results, gives, strict=True)):
            slots[Slot(call, position, False)] = pair
        for position, pair in enumerate(zip(arguments, takes, strict=True)):
            if pair[1] == _REFERENCE:
                slots[Slot(call, position, True)] = pair
    values, kinds = (", ".join(f"{one[n]}, {one[n]}" for one in slots.values()) for n in (0, 1))
    lines = [
        f"vm.module public @{_NAME} {{",
        *imports.values(),
        f"vm.export @{FUNCTION}",
        f"vm.func @{FUNCTION}({', '.join(parameters)}) -> ({kinds}) {{",
        *body,
        f"vm.return {values} : {kinds}" if slots else "vm.return",
        "}}",
    ]
    output.write_bytes(_compiled("\n".join(lines)))
    return [*slots]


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


def mlir_symbol(name: str) -> str:
    """Each byte is escaped, so any name stays text."""
    return '@"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'


def _exports(module: Path) -> tuple[str, dict[str, tuple[list[str], list[str]]]]:
    """The module's name, and the VM types that each public function takes and gives."""
    finished = process.run([iree_program("iree-dump-module"), module])
    if failure := failure_of(finished):
        raise failure
    name = re.findall(r"^// @(.*) : version", finished.stdout, re.M)[0]
    exported = finished.stdout.partition("Exported Functions:")[2].partition("\n//")[0]
    return name, {
        function: ([*filter(None, takes.split(", "))], [*filter(None, gives.split(", "))])
        for function, takes, gives in _EXPORT.findall(exported)
    }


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
