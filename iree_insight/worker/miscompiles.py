"""The sources that an older IREE, given as `compiler=`, is known to compile to wrong results."""

import re

from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir

_FIRST_WITH_UNSIGNED_BYTES = (3, 13)
_PROMOTING = ("torch.aten.add.", "torch.aten.sub.")


def refuse_known_miscompiles(compiler: Compiler) -> None:
    """Call while the module is still the source."""
    request = compiler.request
    version = request.compiler and request.versions()["iree-base-compiler"]
    release = re.match(r"(\d+)\.(\d+)", version or "")
    if not release or (int(release[1]), int(release[2])) >= _FIRST_WITH_UNSIGNED_BYTES:
        return
    for op in mlir.descendants(compiler.module):
        if name := _taking_bytes_as_signed(op):
            raise InsightError(
                f"IREE {release[0]} takes the unsigned bytes of {name} as signed, so "
                f"{request.name} would give wrong results. Use IREE 3.13 or later."
            )


def _taking_bytes_as_signed(op: ir.Operation) -> str | None:
    if op.name == "torch.operator" and mlir.text(op, "name") == "onnx.MatMulInteger":
        zero_points = list(op.operands)[2:]
        return "onnx.MatMulInteger" if any(map(_is_unsigned_byte, zero_points)) else None
    if op.name.startswith(_PROMOTING) and not _is_unsigned_byte(op.results[0]):
        return str(op.name) if any(map(_is_unsigned_byte, op.operands)) else None
    return None


def _is_unsigned_byte(value: ir.Value) -> bool:
    kind = mlir.tensor_type(value.type)
    return kind is not None and kind.dtype == "ui8"
