"""Every private call into IREE's Python bindings, and what differs between IREE's releases.

The rest of the worker uses only the bindings' public names. `docs/contributing/upgrading-iree.md`
says which tests tell whether each part still holds.
"""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from iree.compiler import ir
from iree.compiler._mlir_libs import _mlir, _mlirDialectsLinalg
from iree.compiler.api import ctypes_dl

from iree_insight.toolchain import versions

Session: TypeAlias = ctypes_dl.Session
Invocation: TypeAlias = ctypes_dl.Invocation
Output: TypeAlias = ctypes_dl.Output

CONST_EVAL_PASS = "iree-consteval-jit-globals"
# The first pass after the middle of `stream`, where tensors have sizes and no slab yet.
ALLOCATION_PASS = "iree-stream-schedule-allocation"
# With this environment variable set, const-eval gives a diagnostic for each initializer it skips.
CONST_EVAL_DEBUG_VARIABLE = "IREE_COMPILER_DEBUG_CONSTEVAL"
CONST_EVAL_SKIPPED = "skipping consteval initializer: "
# The flags with which a phase before `flow` writes a file.
OUTPUT_FLAGS = ("iree-parameter-export", "iree-parameter-splat")
# The option of the stream pipelines that each flag of `iree-compile` sets.
_STREAM_OPTIONS = {
    "iree-scheduling-initialization-mode": "initialization-mode",
    "iree-scheduling-optimize-bindings": "optimize-bindings",
    "iree-parameter-encoder-mode": "parameter-encoder-mode",
    "iree-parameter-encoder-output-file": "parameter-encoder-output-file",
    "iree-parameter-encoder-output-scope": "parameter-encoder-output-scope",
}


def stream_phase_passes(
    flags: Mapping[str, str], statistics: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The `stream` phase as its registered parts, up to the end of `async` and from there on.

    This restates the order of IREE's `buildStreamTransformPassPipeline`. `statistics` run where
    IREE takes its own.
    """
    options = " ".join(f'{o}="{flags[f]}"' for f, o in _STREAM_OPTIONS.items() if flags[f])
    tensor, asynchronous, command, optimization, cleanup = (
        f"iree-stream-{part}-pipeline{{{options}}}"
        for part in (
            "tensor-transformation",
            "async-transformation",
            "cmd-transformation",
            "optimization",
            "cleanup",
        )
    )
    return (
        ["iree-util-verify-initialization-order", tensor, asynchronous],
        [command, *statistics, optimization, cleanup, "symbol-dce"],
    )


def parse_command_line(flags: Sequence[str]) -> None:
    """Give the flags to IREE's own command-line parser. A process can do this only once."""
    ctypes_dl._initializeGlobalCL("iree-compile", *flags)


def set_phases(invocation: Invocation, after: str, through: str) -> None:
    """Set `--compile-from` and `--compile-to`, which the C API has and the bindings lack."""
    for setter, phase in (
        (ctypes_dl._dylib.ireeCompilerInvocationSetCompileFromPhase, after),
        (ctypes_dl._dylib.ireeCompilerInvocationSetCompileToPhase, through),
    ):
        setter.argtypes = [ctypes.c_void_p, ctypes.c_char_p]
        setter(invocation._inv_p, phase.encode())


def dense_bytes(value: ir.DenseElementsAttr, size: int) -> memoryview:
    """The first `size` bytes of a dense attribute, without a copy.

    The bindings' buffer protocol refuses bf16, f8 and i4, and MLIR's C API does not.
    """
    read = ctypes_dl._dylib.mlirDenseElementsAttrGetRawData
    read.argtypes, read.restype = [ctypes.c_void_p], ctypes.c_void_p
    handle = ctypes_dl.PyCapsule_GetPointer(value._CAPIPtr, b"iree.compiler.ir.Attribute._CAPIPtr")
    return memoryview((ctypes.c_ubyte * size).from_address(read(handle)))


def linalg_indexing_maps(op: ir.Operation) -> ir.ArrayAttr | None:
    """The dialect's public module has this too, but takes a third of a second to import."""
    return _mlirDialectsLinalg.get_indexing_maps(op)


@functools.cache
def op_class(name: str) -> type:
    """A class by which a walk can filter. The dialects' own take half a second to import."""
    kind = type("Op", (ir.OpView,), {"OPERATION_NAME": name})
    _mlir.globals._register_operation_impl(name, kind, replace=True)
    return kind


def _configure_bindings() -> None:
    # By default the bindings raise on a dense attribute of complex numbers.
    with ir.Context():
        dense = ir.Attribute.parse("dense<0> : tensor<1xi8>").typeid
    _mlir.register_type_caster(dense, replace=True)(ir.DenseElementsAttr)
    # By default they also import a large module for each dialect that they meet, and search again
    # at every op of a dialect that has none, such as `torch`.
    _mlir.globals.dialect_search_modules = []


def _hold_the_gil_while_compiling() -> None:
    """Before 3.14, a diagnostic's handler touches Python objects with no GIL, and so aborts.

    This cannot deadlock: MLIR reports its threads' diagnostics from the one that called it.
    """
    holding = ctypes.PyDLL(ctypes_dl._dylib._name)
    for call in ("Pipeline", "RunPassPipeline", "ImportBorrowModule", "OutputVMBytecode"):
        name = f"ireeCompilerInvocation{call}"
        old, new = getattr(ctypes_dl._dylib, name), getattr(holding, name)
        new.argtypes, new.restype = old.argtypes, old.restype
        setattr(ctypes_dl._dylib, name, new)


_configure_bindings()
if (versions.installed("iree-base-compiler") or "").startswith("3.13."):
    _hold_the_gil_while_compiling()


def parse_file(path: Path | str, context: ir.Context) -> ir.Module:
    """On one thread: the bindings hold the GIL, which another would wait for to report an error."""
    context.enable_multithreading(False)
    try:
        return ir.Module.parseFile(str(path), context=context)
    finally:
        context.enable_multithreading(True)  # --mlir-disable-threading still overrules this.
