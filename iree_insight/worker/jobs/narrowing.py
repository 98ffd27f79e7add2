"""The job that works out how each format would store each weight, and what it would lose."""

import math
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from iree.compiler import ir

from iree_insight.program import linked
from iree_insight.program.arrays import Array, decode
from iree_insight.program.narrowing import FORMATS, Narrowable, Scheme, is_storage
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.jobs.archives import own_reader, parameter_bytes
from iree_insight.worker.narrowing import encoding
from iree_insight.worker.narrowing.matrices import Matrix, matrices_of
from iree_insight.worker.pipeline import Hook, Observer, Point, convert_input, run_pipeline
from iree_insight.worker.rewrites import apply_rewrites


def describe_weights(payload: tuple[Request, dict[str, list[str]]], folder: Path) -> bytes:
    """The payload has the paths of each scope's archives. Gives a list of `Narrowable`."""
    request, archives = payload
    run_pipeline(request, folder, observer := _Observer(archives))
    return msgspec.msgpack.encode(observer.found)


class _Observer(Observer):
    def __init__(self, archives: dict[str, list[str]]) -> None:
        self._archives = archives
        self.found: list[Narrowable] = []

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.SOURCE: self._describe}

    def _describe(self, module: ir.Operation) -> None:
        compiler, names = self.compiler, [*self.compiler.request.rewrites, linked.REWRITE]
        convert_input(compiler, names_weights=True)
        earlier = names[: names.index(linked.REWRITE)]
        apply_rewrites(compiler, [name for name in earlier if not is_storage(name)])
        with compiler.context:
            matrices = matrices_of(compiler)
        announce("reading the values")
        holds_weights = compiler.torch and compiler.torch.weights and not self._archives
        self._own = own_reader(compiler.request) if holds_weights else None
        self.found = [_narrowable(one, self._values(one)) for one in matrices]

    def _values(self, matrix: Matrix) -> Array | None:
        if matrix.parameter is None:
            return matrix.data
        scope, key = matrix.parameter
        data = self._own(key) if self._own else parameter_bytes(self._archives.get(scope, ()), key)
        return None if data is None else decode(data, matrix.type, splat=False)


def _narrowable(matrix: Matrix, values: Array | None) -> Narrowable:
    schemes = {format: scheme for format in FORMATS if (scheme := matrix.scheme(format))}
    if values is None:
        return Narrowable(tuple(matrix.digests), schemes)
    wide = values.astype(np.float32, copy=False).reshape(matrix.shape)
    errors = {format: worst_error(wide, scheme) for format, scheme in schemes.items()}
    magnitude = float(np.abs(wide).max(where=np.isfinite(wide), initial=0))
    return Narrowable(tuple(matrix.digests), schemes, errors, magnitude)


def worst_error(weight: Array, scheme: Scheme) -> float:
    """Infinite where the scheme cannot hold the weight."""
    if (parts := encoding.encoded(weight, scheme)) is None:
        return math.inf
    with np.errstate(invalid="ignore"):  # An infinity that is stored as one has no error.
        errors = np.abs(encoding.decode(parts, scheme) - weight)
    return float(errors.max(where=np.isfinite(weight), initial=0))
