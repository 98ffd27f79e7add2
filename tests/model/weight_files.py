"""A small model with external parameters, and its weights in each format that IREE reads."""

import json
import struct

import ml_dtypes
import numpy as np

from tests.inputs import run

SOURCE = """
util.global private @w1 = #flow.parameter.named<"model"::"fc1.weight"> : tensor<64x128xf32>
util.global private @w2 = #flow.parameter.named<"model"::"fc2.weight"> : tensor<128x32xf32>
func.func @main(%x: tensor<1x64xf32>) -> tensor<1x32xf32> {
  %w1 = util.global.load @w1 : tensor<64x128xf32>
  %w2 = util.global.load @w2 : tensor<128x32xf32>
  %z1 = arith.constant dense<0.0> : tensor<1x128xf32>
  %z2 = arith.constant dense<0.0> : tensor<1x32xf32>
  %h = linalg.matmul ins(%x, %w1 : tensor<1x64xf32>, tensor<64x128xf32>)
                     outs(%z1 : tensor<1x128xf32>) -> tensor<1x128xf32>
  %y = linalg.matmul ins(%h, %w2 : tensor<1x128xf32>, tensor<128x32xf32>)
                     outs(%z2 : tensor<1x32xf32>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}
"""
_RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "fc1.weight": _RANDOM.normal(size=(64, 128)).astype(np.float32),
    "fc2.weight": _RANDOM.normal(size=(128, 32)).astype(np.float32),
}

# The name of a type in safetensors, and its number in GGUF.
_TYPES = {
    np.float32: ("F32", 0),
    np.float16: ("F16", 1),
    np.int8: ("I8", 24),
    np.uint8: ("U8", None),
    np.int16: ("I16", 25),
    np.int32: ("I32", 26),
    ml_dtypes.bfloat16: ("BF16", 30),
}


def write(path, weights=WEIGHTS):
    """The `weights`, in the format that the path's suffix names."""
    if path.suffix == ".irpa":
        plain = write(path.with_suffix(".safetensors"), weights)
        run("iree-convert-parameters", f"--parameters={plain}", f"--output={path}")
        return path
    ends = np.cumsum([0, *(one.nbytes for one in weights.values())]).tolist()
    header = (_gguf if path.suffix == ".gguf" else _safetensors)(weights, ends)
    path.write_bytes(header + b"".join(one.tobytes() for one in weights.values()))
    return path


def write_described(path, weights):
    """A `.irpa` that states each type and shape, as one from IREE's Python does."""
    from iree import runtime

    index = runtime.ParameterIndex()
    for name, one in weights.items():
        runtime.parameter_index_add_numpy_ndarray(index, name, one)
    index.create_archive_file(str(path))
    return path


def _safetensors(weights, ends):
    table = {
        name: {
            "dtype": _TYPES[one.dtype.type][0],
            "shape": one.shape,
            "data_offsets": ends[n : n + 2],
        }
        for n, (name, one) in enumerate(weights.items())
    }
    return struct.pack("<Q", 504) + json.dumps(table).ljust(504).encode()


def _gguf(weights, ends):
    header = b"GGUF" + struct.pack("<IQQ", 3, len(weights), 1)
    header += struct.pack("<Q6sIIQQ1sQ2s", 6, b"tokens", 9, 8, 2, 1, b"a", 2, b"bc")
    for (name, one), start in zip(weights.items(), ends, strict=False):
        header += struct.pack("<Q", len(name)) + name.encode()
        header += struct.pack(
            f"<I{one.ndim}QIQ", one.ndim, *one.shape[::-1], _TYPES[one.dtype.type][1], start
        )
    return header + bytes(-len(header) % 32)
