"""The small kernels that a calibration times: one MLIR module, with a function for each.

Together they cover every kind of kernel, each element type and each level of cache. Sizes that
depend on this machine's caches are dynamic, so the module is the same everywhere.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Shape = Sequence[int | str]
SOFTMAX_SHAPE = (640, 160)
_ROW = 256


class Probe(NamedTuple):
    """`body` reads its arguments as %a0, %a1, … and leaves its result in %r."""

    arguments: tuple[str, ...]
    result: str
    body: str
    tiled: bool = False


def _tensor(shape: Shape, dtype: str = "f32") -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{dtype}>"


def _named(op: str, inputs: Sequence[str], result: str, attributes: str = "") -> Probe:
    dtype = result[7:-1].rpartition("x")[2]
    zero = "0" if dtype.startswith("i") else "0.0"
    names = ", ".join(f"%a{index}" for index in range(len(inputs)))
    body = f"""%zero = arith.constant dense<{zero}> : {result}
  %r = linalg.{op} {attributes} ins({names} : {", ".join(inputs)})
      outs(%zero : {result}) -> {result}"""
    return Probe(tuple(inputs), result, body)


def _einsum(spec: str, sizes: dict[str, int], *steps: str, dtype: str = "f32") -> Probe:
    """The steps see the inputs as %x0, %x1, …, the result so far as %o, and step N as %sN."""
    *inputs, output = re.split(",|->", spec)
    types = [_tensor([sizes[axis] for axis in axes], dtype) for axes in (*inputs, output)]
    maps = (
        f"affine_map<({', '.join(sizes)}) -> ({', '.join(axes)})>" for axes in (*inputs, output)
    )
    loops = ('"parallel"' if axis in output else '"reduction"' for axis in sizes)
    attributes = f"{{indexing_maps = [{', '.join(maps)}], iterator_types = [{', '.join(loops)}]}}"
    values = "".join(f"%x{index}: {dtype}, " for index in range(len(inputs)))
    lines = "".join(f"    %s{index} = {step} : {dtype}\n" for index, step in enumerate(steps))
    last = f"%s{len(steps) - 1}" if steps else "%x0"
    region = f"{{\n  ^bb0({values}%o: {dtype}):\n{lines}    linalg.yield {last} : {dtype}\n  }} ->"
    probe = _named("generic", types[:-1], types[-1], attributes)
    head, _, tail = probe.body.rpartition("->")
    return probe._replace(body=head + region + tail)


def _matmul(m: int, n: int, k: int, dtype: str = "f32", into: str = "") -> Probe:
    inputs = [_tensor([m, k], dtype), _tensor([k, n], dtype)]
    return _named("matmul", inputs, _tensor([m, n], into or dtype))


def _product(spec: str, **sizes: int) -> Probe:
    return _einsum(spec, sizes, "arith.mulf %x0, %x1", "arith.addf %s0, %o")


def _conv(layout: str, size: int, before: int, after: int, window: int, stride: int = 1) -> Probe:
    span = (size - 1) * stride + window
    op, image, filters, result = {
        "nchw": (
            "conv_2d_nchw_fchw",
            [1, before, span, span],
            [after, before, window, window],
            [1, after, size, size],
        ),
        "nhwc": (
            "conv_2d_nhwc_hwcf",
            [1, span, span, before],
            [window, window, before, after],
            [1, size, size, after],
        ),
        "depthwise": (
            "depthwise_conv_2d_nchw_chw",
            [1, after, span, span],
            [after, window, window],
            [1, after, size, size],
        ),
        "pooling": (
            "pooling_nchw_max",
            [1, after, span, span],
            [window, window],
            [1, after, size, size],
        ),
    }[layout]
    steps = f"{{dilations = dense<1> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}"
    return _named(op, [_tensor(image), _tensor(filters)], _tensor(result), steps)


def _softmax(*, dynamic: bool) -> Probe:
    kind = _tensor(["?", "?"] if dynamic else SOFTMAX_SHAPE)
    body = f"""%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %d0 = tensor.dim %a0, %c0 : {kind}
  %d1 = tensor.dim %a0, %c1 : {kind}
  %e = tensor.empty({"%d0, %d1" if dynamic else ""}) : {kind}
  %r = linalg.softmax dimension(1) ins(%a0 : {kind}) outs(%e : {kind}) -> {kind}"""
    return Probe((kind,), kind, body)


def _copy() -> Probe:
    kind = _tensor(["?"])
    body = f"%r = tensor.concat dim(0) %a0, %a1 : ({kind}, {kind}) -> {kind}"
    return Probe((kind, kind), kind, body)


def _scale() -> Probe:
    """Whole rows need no masks, which on some cores would take longer than the memory does."""
    kind = _tensor(["?", _ROW])
    return Probe((kind,), kind, f"%r = arith.addf %a0, %a0 : {kind}")


def _pad(size: int) -> Probe:
    """A fill, then a strided copy."""
    small, large = _tensor([48, size, size]), _tensor([48, size + 2, size + 2])
    body = f"""%zero = arith.constant 0.0 : f32
  %r = tensor.pad %a0 low[0, 1, 1] high[0, 1, 1] {{
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %zero : f32
  }} : {small} to {large}"""
    return Probe((small,), large, body)


def _fill(count: int) -> Probe:
    kind = _tensor([count])
    return Probe(("f32",), kind, f"%r = flow.tensor.splat %a0 : {kind}")


def _gather(rows: int, width: int) -> Probe:
    table, indices, result = _tensor([4096, width]), _tensor([rows], "i64"), _tensor([rows, width])
    body = f"""%e = tensor.empty() : {result}
  %r = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%a1 : {indices}) outs(%e : {result}) {{
  ^bb0(%x: i64, %o: f32):
    %row = arith.index_cast %x : i64 to index
    %column = linalg.index 1 : index
    %v = tensor.extract %a0[%row, %column] : {table}
    linalg.yield %v : f32
  }} -> {result}"""
    return Probe((table, indices), result, body)


def _scatter(rows: int, width: int) -> Probe:
    table, indices, updates = _tensor([rows, width]), _tensor([rows], "i32"), _tensor([rows, width])
    body = f"""%r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%a0, %a1 : {updates}, {indices}) outs(%a2 : {table}) {{
  ^bb0(%new: f32, %old: f32):
    iree_linalg_ext.yield %new : f32
  }} -> {table}"""
    return Probe((updates, indices, table), table, body)


def _unpack(rows: int, columns: int) -> Probe:
    tiles, result = _tensor([rows // 8, columns // 8, 8, 8]), _tensor([rows, columns])
    body = f"""%e = tensor.empty() : {result}
  %r = linalg.unpack %a0 inner_dims_pos = [0, 1] inner_tiles = [8, 8]
      into %e : {tiles} -> {result}"""
    return Probe((tiles,), result, body)


def _attention(heads: int, tokens: int, width: int) -> Probe:
    kind = _tensor([heads, tokens, width])
    axes = ("b, m, k", "b, t, k", "b, t, n", "", "b, m, n")
    maps = ", ".join(f"affine_map<(b, m, n, k, t) -> ({used})>" for used in axes)
    body = f"""%scale = arith.constant 0.125 : f32
  %e = tensor.empty() : {kind}
  // The custom form differs between the releases that we support.
  %r = "iree_linalg_ext.attention"(%a0, %a1, %a2, %scale, %e) <{{indexing_maps = [{maps}]}}> ({{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }}) : ({kind}, {kind}, {kind}, f32, {kind}) -> {kind}"""
    return Probe((kind, kind, kind), kind, body)


def _contractions() -> Iterator[Probe]:
    for m, n, k in ((96, 96, 48), (192, 320, 160), (192, 448, 1280)):
        yield _matmul(m, n, k)
    for m, n, k in (
        (192, 256, 256),
        (96, 640, 448),
        (96, 1280, 640),
        (96, 256, 1280),
        (96, 640, 1920),
    ):
        yield _matmul(m, n, k)
    for m, n, k in ((192, 320, 160), (96, 640, 256), (96, 640, 1280)):
        yield _product("mk,nk->mn", m=m, n=n, k=k)
    for m, n, k in ((192, 256, 256), (256, 640, 640)):
        yield _matmul(m, n, k)._replace(tiled=True)
    yield _product("bmk,bnk->bmn", b=6, m=96, n=96, k=48)
    yield _product("k,kn->n", n=1280, k=448)
    yield _product("k,nk->n", n=1280, k=448)
    for dtype, into in (("f64", ""), ("f16", ""), ("bf16", ""), ("i32", ""), ("i8", "i32")):
        yield _matmul(96, 320, 320, dtype, into)
    yield _matmul(96, 320, 320, "i32", "i64")
    yield _attention(3, 96, 64)


def _windows() -> Iterator[Probe]:
    for size, before, after in (
        (40, 48, 96),
        (20, 96, 96),
        (12, 160, 96),
        (22, 96, 48),
        (10, 96, 96),
        (5, 192, 96),
    ):
        yield _conv("nchw", size, before, after, 3)
    yield _conv("nchw", 48, 16, 32, 3, 2)
    yield _conv("nchw", 20, 48, 96, 3, 2)
    yield _conv("nchw", 10, 48, 96, 3, 2)
    yield _conv("nchw", 20, 48, 96, 1, 2)
    yield _conv("nhwc", 20, 96, 96, 3)
    yield _conv("nhwc", 9, 96, 160, 3, 2)
    yield _conv("depthwise", 40, 96, 96, 3)
    yield _conv("pooling", 40, 48, 48, 3, 2)


def _others() -> Iterator[Probe]:
    plane = {"i": 160, "j": 320}
    polynomial = [f"arith.{('mulf', 'subf')[n % 2]} %s{n}, %x0" for n in range(11)]
    yield _einsum("ij->ij", plane, "arith.addf %x0, %x0", *polynomial)
    for function in ("math.exp %x0", "math.erf %x0", "math.tanh %x0", "arith.divf %x0, %x1"):
        yield _einsum("ij,j->ij", plane, function)
    yield _einsum("ij->i", plane, "arith.addf %x0, %o")
    yield _einsum("ij->i", {"i": 96, "j": 960}, "arith.mulf %x0, %x0", "arith.addf %s0, %o")
    yield _einsum("ij->ji", plane)
    yield _einsum("ij->ji", {"i": 640, "j": 960})
    yield _einsum("ijk->jik", {"j": 10, "i": 160, "k": 48})
    yield from (_softmax(dynamic=False), _softmax(dynamic=True))
    yield _einsum("i->i", {"i": 8}, "arith.addf %x0, %x0")  # Nothing but overhead.
    for rows in (40, 1600):
        yield _einsum("ij,j->ij", {"i": rows, "j": 320}, "arith.addf %x0, %x1")
    yield from (_fill(80_000), _fill(2_000_000), _pad(40))
    # These walk across rows, which no prefetcher follows, in each level of cache.
    for rows, columns in ((200, 300), (384, 1024), (1500, 1100), (2048, 2048)):
        yield _einsum("ij->j", {"j": columns, "i": rows}, "arith.addf %x0, %o")
        yield _einsum("ij->ji", {"j": columns, "i": rows})
    # Each step of these waits for the last, which shows the clock.
    for size in (4000, 12_000, 40_000):
        yield _einsum("i->", {"i": size}, "arith.mulf %x0, %o")
        yield _einsum("i,i->", {"i": size}, "math.fma %x0, %x1, %o")
    yield _einsum("ij->i", plane, "arith.maximumf %x0, %o")
    yield _einsum("ij->ij", plane, "math.sqrt %x0", "arith.divf %s0, %x0")
    yield from (_gather(160, 320), _scatter(160, 320), _unpack(160, 320))


def _irregular() -> Iterator[Probe]:
    """Ragged sizes, narrow types and short kernels, as real models have them."""
    add, most = "arith.addf %x0, %o", "arith.maximumf %x0, %o"
    for step, dtype in ((add, "f32"), (add, "f16"), (most, "f32")):
        yield _einsum("i->", {"i": 24_000}, step, dtype=dtype)
    for step in (add, most):
        yield _einsum("ij->i", {"i": 101, "j": 353}, step)
        yield _einsum("ij->i", {"i": 397, "j": 202}, step)
    yield _einsum("ij->i", {"i": 150, "j": 45}, add, dtype="f16")
    yield _einsum("ij,j->ij", {"i": 200, "j": 384}, "math.tanh %x0", dtype="f16")
    yield _einsum("ij,j->ij", {"i": 700, "j": 301}, "arith.mulf %x0, %x1")
    yield _einsum("ij,j->ij", {"i": 6000, "j": 320}, "arith.muli %x0, %x1", dtype="i32")
    yield _einsum("ijk->kji", {"k": 96, "j": 30, "i": 75}, dtype="i8")
    yield _einsum("ijk->ikj", {"i": 24, "k": 44, "j": 27})
    yield _product("mk,nk->mn", m=90, n=250, k=75)
    yield _product("mk,nk->mn", m=24, n=192, k=128)
    yield _product("bk,bnk->bn", b=4, n=300, k=96)
    yield _matmul(70, 200, 180)
    yield _matmul(70, 200, 180)._replace(tiled=True)
    yield _matmul(96, 320, 320, "i8", "i32")._replace(tiled=True)
    yield from (_attention(5, 40, 32), _attention(4, 24, 128))
    yield from (_conv("nchw", 7, 24, 32, 3), _conv("pooling", 28, 64, 64, 2, 2))
    for rows in (16, 64):
        yield _einsum("ij,j->ij", {"i": rows, "j": 256}, "math.exp %x0")
    # These walk down the columns of weights that most caches cannot hold.
    yield from (_matmul(16, 1024, 2560), _matmul(8, 2560, 2560))


_ALL = (*_contractions(), *_windows(), *_others(), *_irregular())
PROBES = {f"probe{index}": probe for index, probe in enumerate(_ALL)}
# These run at sizes for each level of cache. They move this many bytes for each unit of size.
PROBES |= {"copy": _copy(), "scale": _scale()}
STREAM_BYTES = {"copy": 16, "scale": 8 * _ROW}


def flags(*, tiled: bool) -> tuple[str, ...]:
    return ("--iree-opt-data-tiling",) if tiled else ("--iree-input-demote-f64-to-f32=false",)


def module(*, tiled: bool) -> str:
    """The probes that are compiled with data tiling, or all the others."""
    return "\n".join(
        f"func.func @{name}({', '.join(f'%a{i}: {t}' for i, t in enumerate(probe.arguments))})"
        f" -> {probe.result} {{\n  {probe.body}\n  return %r : {probe.result}\n}}"
        for name, probe in PROBES.items()
        if probe.tiled == tiled
    )
