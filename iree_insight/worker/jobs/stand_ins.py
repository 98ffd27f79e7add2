"""The job that makes up the external parameters for which the user has no file."""

import math
import zlib
from pathlib import Path

import numpy as np
from iree.runtime import ParameterIndex

from iree_insight.program.arrays import Array, is_integer, numpy_dtype
from iree_insight.program.narrowing import Scheme
from iree_insight.program.types import TensorType, element_bits
from iree_insight.toolchain.jobs import announce
from iree_insight.worker.narrowing.encoding import encode

# A parameter's key, its bytes, its type if the program states one, and any narrower scheme.
StandIn = tuple[str, int, TensorType | None, Scheme | None]


def write_stand_ins(payload: tuple[dict[str, list[StandIn]], bool], folder: Path) -> bytes:
    """The payload has the parameters of each archive by its path, and whether they are varied."""
    archives, varied = payload
    announce("making up the weights")
    for path, parameters in archives.items():
        index = ParameterIndex()
        for key, size, tensor, scheme in parameters:
            tensor = tensor or TensorType("f32", (-(-size // 4),))
            if scheme:
                wide = _varied(key, size, tensor).view(numpy_dtype(tensor.dtype))
                for name, part in zip(scheme.parts(key), encode(key, wide, scheme), strict=True):
                    index.add_buffer(name, part.reshape(-1).view(np.uint8))
            elif varied and size:
                index.add_buffer(key, _varied(key, size, tensor))
            else:
                index.add_splat(key, np.array(_filler(tensor.dtype), np.uint8), size)
        index.create_archive_file(path)
    return b""


def _varied(key: str, size: int, tensor: TensorType) -> Array:
    """A matrix is scaled so that its product keeps the scale of its input, or shrinks it.

    A vector is positive, since it may be a variance. Wide integers may be indices.
    """
    random, bits = np.random.default_rng(zlib.crc32(key.encode())), element_bits(tensor.dtype) or 8
    if bits < 8 or (is_integer(tensor.dtype) and bits == 8):
        return random.integers(0, 2 if bits == 1 else 256, size, np.uint8)
    wanted = numpy_dtype(tensor.dtype)
    count = -(-size // wanted.itemsize)
    sizes = [one for one in tensor.shape if one and one > 1]
    values: Array
    if is_integer(tensor.dtype):
        values = random.integers(0, 2, count)
    elif len(sizes) < 2:
        values = 0.5 + random.random(count, np.float32)
    else:
        terms = math.prod(sizes) / min(sizes[0], sizes[-1])
        values = random.standard_normal(count, np.float32) / np.float32(math.sqrt(terms))
    return values.astype(wanted, copy=False).view(np.uint8)[:size]


def _filler(dtype: str) -> int:
    """A byte that repeats into a small, normal number. Wide integers may be indices: they get 0."""
    bits = element_bits(dtype) or 0
    if is_integer(dtype):
        return 1 if bits <= 8 else 0
    return 0x3C if dtype == "bf16" else {8: 0x10, 16: 0x20, 64: 0x3F}.get(bits, 0x3C)
