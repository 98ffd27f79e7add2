"""One ONNX model of many unconnected layers, with seeded odd sizes, strides and paddings."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """`expected` has, for each output, what made it and the kind of kernel that must compute it."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.feeds, self.inputs = [], [], {}, []
        self.expected, self.dims, self._numbers = {}, {}, itertools.count()

    def size(self, low, high):
        return int(self.random.integers(low, high + 1))

    def sizes(self, count, low, high):
        return [self.size(low, high) for _ in range(count)]

    def dynamic(self, low, high):
        """The name of a dimension that has a size only in the call."""
        self.dims[name := f"n{len(self.dims)}"] = self.size(low, high)
        return name

    def input(self, *shape, scale=1.0, values=None):
        name, sizes = f"x{next(self._numbers)}", [self.dims.get(one, one) for one in shape]
        normal = (scale * self.random.standard_normal(sizes)).astype("f")
        self.feeds[name] = normal if values is None else values
        kind = helper.np_dtype_to_tensor_dtype(self.feeds[name].dtype)
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values, dtype=None):
        self.weights.append(
            numpy_helper.from_array(np.array(values, dtype), f"w{next(self._numbers)}")
        )
        return self.weights[-1].name

    def weight(self, *shape, fan=1):
        return self.constant(self.random.standard_normal(shape) / fan**0.5, "f")

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"t{next(self._numbers)}" for _ in range(outputs)]
        self.nodes.append(
            helper.make_node(kind, inputs, names, f"/{names[0]}/{kind}", **attributes)
        )
        return names[0] if outputs == 1 else names

    def reshape(self, value, *shape):
        return self.op("Reshape", value, self.constant(shape, "i8"))

    def model(self):
        graph = helper.make_graph(self.nodes, "main", self.inputs, [], self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        known = {value.name: value for value in inferred.graph.value_info}
        model.graph.output.extend(known[name] for name in self.expected)
        return model


def convolution(g, rank, groups=1, inner=(1, 19), batch=None, op="Conv", **fixed):
    channels, filters = (groups * g.size(*inner) for _ in range(2))
    drawn = {"kernel_shape": g.sizes(rank, 2, 4), "strides": g.sizes(rank, 1, 3)}
    drawn |= {"dilations": g.sizes(rank, 1, 2), "pads": g.sizes(2 * rank, 0, 1)}
    options = drawn | fixed
    reach = max(options["kernel_shape"]) * max(options["dilations"])
    image = g.sizes(rank, reach + 2, reach + 40 // rank**2)
    x = g.input(batch or g.size(1, 2), channels, *image)
    shape = (filters, channels // groups) if op == "Conv" else (channels, filters // groups)
    weights = g.weight(*shape, *options["kernel_shape"], fan=channels // groups * 3**rank)
    return g.op(op, x, weights, g.weight(filters), group=groups, **options)


def silu(g, x):
    return g.op("Mul", x, g.op("Sigmoid", x))


def transposed(g, rank):
    strides = g.sizes(rank, 2, 3)
    options = {"dilations": [1] * rank, "pads": g.sizes(rank, 0, 1) * 2}  # IREE takes no others.
    return convolution(g, rank, inner=(8, 19), op="ConvTranspose", strides=strides, **options)


def winograd(g, rank, window, batch=None):
    steps = {"strides": [1] * rank, "kernel_shape": [window] * rank}
    return g.op("Relu", convolution(g, rank, inner=(16, 37), batch=batch, **steps))


def depthwise(g):
    """Between two convolutions, as in a network, with a sum that goes round it."""
    channels, side = g.size(9, 40), g.size(3, 5) * 2
    x = g.op("Conv", g.input(1, 5, side + 1, side), g.weight(channels, 5, 1, 1))
    return g.op(
        "Add", x, g.op("Conv", x, g.weight(channels, 1, 5, 5), group=channels, pads=[2] * 4)
    )


def pooling(g, kind):
    x = g.input(1, g.size(3, 20), *g.sizes(2, 7, 21))
    return g.op(kind, x, kernel_shape=[3, 3], strides=g.sizes(2, 1, 2), pads=[1] * 4)


def linear(g, rows):
    depth, columns = g.sizes(2, 33, 90)
    y = g.op("MatMul", g.input(2, rows, depth), g.weight(depth, columns, fan=depth))
    return g.op("Gelu", g.op("Add", y, g.weight(columns)))


def two_inputs(g):
    depth = g.dynamic(5, 40)
    return g.op("MatMul", g.input(3, g.size(7, 30), depth), g.input(3, depth, g.dynamic(9, 50)))


def gated_vector(g):
    """One of its matrices is stored by rows and the other by columns."""
    depth, columns = g.size(70, 150), 4 * g.size(9, 30)
    x = g.input(1, depth)
    gate = g.op("Gemm", x, g.weight(columns, depth, fan=depth), transB=1)
    return g.op("Mul", silu(g, gate), g.op("MatMul", x, g.weight(depth, columns, fan=depth)))


def byte_vector(g, shape=None):
    """Large enough to be read as it is stored."""
    depth, columns = shape or (g.size(257, 300), 4 * g.size(65, 70))
    steps = g.constant(g.random.integers(-128, 128, (columns, depth)), "i1")
    scales = g.constant(g.random.uniform(1e-4, 1e-3, columns), "f")
    return g.op(
        "Gemm", g.input(1, depth), g.op("DequantizeLinear", steps, scales, axis=0), transB=1
    )


def attention(g, queries, keys):
    heads, width = g.size(2, 3), g.size(5, 20)
    q, k, v = (g.input(1, n, heads, width) for n in (queries, keys, keys))
    q, v = (g.op("Transpose", one, perm=[0, 2, 1, 3]) for one in (q, v))
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 3, 1]))
    scores = g.op("Add", g.op("Div", scores, g.constant(3, "f")), g.input(1, 1, 1, keys))
    return g.op("MatMul", g.op("Softmax", scores), v)


def summed_scores(g):
    """As with relative positions, the scores are the sum of two products."""
    scores = (g.op("MatMul", g.input(2, 19, 8), g.input(2, 8, 21)) for _ in range(2))
    return g.op("MatMul", g.op("Softmax", g.op("Add", *scores)), g.input(2, 21, 9))


def masked_rows(g):
    """As PyTorch exports it: a row that is wholly masked gives zeros."""
    mask, nothing = np.zeros((19, 21), "f"), g.constant(-np.inf, "f")
    mask[3] = mask[5, 2:] = -np.inf
    scores = g.op("MatMul", g.input(2, 19, 8), g.input(2, 8, 21))
    scores = g.op("Add", scores, g.input(19, 21, values=mask))
    is_open = g.op("ReduceMax", g.op("Greater", scores, nothing), g.constant([2], "i8"))
    weights = g.op("Where", is_open, g.op("Softmax", scores), g.constant(0, "f"))
    return g.op("MatMul", weights, g.input(2, 21, 9))


def cropped(g):
    """The size of its input's first axis is in none of its indices."""
    ends = (g.constant(one, "i8") for one in ([1, 2], [-1, 1000]))
    return g.op("Relu", g.op("Slice", g.input(g.dynamic(4, 9), g.dynamic(9, 30)), *ends))


def reflected(g):
    pads = g.constant([0, 0, 2, 1, 0, 0, 1, 2], "i8")
    return g.op("Pad", g.input(1, 5, *g.sizes(2, 5, 19)), pads, mode="reflect")


def layer_norm(g):
    width, rows = g.size(33, 200), g.dynamic(1, 9)
    x = g.op("Add", g.input(rows, width), g.input(rows, width))
    return g.op("LayerNormalization", x, g.weight(width), g.weight(width))


def group_norm(g):
    groups, each, side = g.size(4, 6), g.size(2, 9), g.size(5, 9)
    x = g.op("Conv", g.input(1, 3, side, side), g.weight(groups * each, 3, 1, 1))
    normal = g.op(
        "InstanceNormalization", g.reshape(x, 1, groups, -1), *(g.weight(groups) for _ in "ab")
    )
    return silu(g, g.reshape(normal, 1, groups * each, side, side))


def resize(g, mode):
    scales = g.constant([1, 1, 2, g.size(2, 3)], "f")
    return g.op("Resize", g.input(1, g.size(2, 9), *g.sizes(2, 5, 13)), "", scales, mode=mode)


def rotation(g):
    """The halves of each row change places, as in a rotary embedding."""
    half = g.size(6, 24)
    x = g.input(g.size(3, 9), 2 * half)
    first, second = g.op("Split", x, axis=1, num_outputs=2, outputs=2)
    return g.op("Mul", g.op("Concat", g.op("Neg", second), first, axis=1), x)


def top_k(g, largest, shape=None):
    shape = shape or (3, g.size(70, 300))
    values = g.random.integers(0, 50, [g.dims.get(n, n) for n in shape]).astype("f")  # It has ties.
    x, k = g.input(*shape, values=values), g.constant([g.size(1, 9)], "i8")
    return g.op("TopK", x, k, largest=largest, outputs=2)


def recurrent(g, kind, gates):
    width, hidden = g.sizes(2, 9, 21)
    weights = [g.weight(1, gates * hidden, n, fan=n) for n in (width, hidden)]
    x = g.input(g.size(3, 7), g.size(1, 3), width)
    return g.op(kind, x, *weights, g.weight(1, 2 * gates * hidden), hidden_size=hidden)


def quantized_convolution(g, dtype, groups):
    channels, filters = groups * g.size(3, 11), groups * g.size(4, 19)
    scale, zero = g.constant(2**-5, "f"), g.constant(np.iinfo(dtype).min + g.size(90, 160), dtype)
    x = g.op("QuantizeLinear", g.input(1, channels, *g.sizes(2, 5, 9)), scale, zero)
    steps = g.constant(g.random.integers(-127, 128, (filters, channels // groups, 3, 3)), "i1")
    scales = g.constant(g.random.uniform(1e-3, 2e-3, filters), "f")
    weights = g.op("DequantizeLinear", steps, scales, axis=0)
    return g.op(
        "Conv", g.op("DequantizeLinear", x, scale, zero), weights, pads=[1] * 4, group=groups
    )


def integer_matmul(g):
    """The weights' zero point is at the end of its range, so a difference needs over a byte."""
    depth, columns = g.sizes(2, 17, 60)
    values = g.random.integers(0, 256, (g.size(5, 20), depth)).astype("u1")
    x = g.input(*values.shape, values=values)
    weights = g.constant(g.random.integers(0, 256, (depth, columns)), "u1")
    return g.op("MatMulInteger", x, weights, g.constant(255, "u1"), g.constant(0, "u1"))


def function(g, kind):
    ends = [0, -np.inf, np.inf, np.nan, 1e-20, 88, -87, 200, -200]
    values = np.array([*ends, *np.linspace(-10, 10, 301)], "f")
    return g.op(kind, g.input(len(values), values=values))


LAYERS = {
    "1-D convolution": ("conv", lambda g: silu(g, convolution(g, 1))),
    "2-D convolution": ("conv", lambda g: convolution(g, 2, inner=(4, 19), batch=g.dynamic(1, 3))),
    "3-D convolution": ("conv", lambda g: convolution(g, 3, inner=(4, 9))),
    "grouped convolution": ("conv", lambda g: convolution(g, 2, g.size(2, 5), (4, 9))),
    "1-D transposed convolution": ("conv", lambda g: transposed(g, 1)),
    "2-D transposed convolution": ("conv", lambda g: g.op("Relu", transposed(g, 2))),
    "window of 7": ("conv", lambda g: winograd(g, 1, 7)),
    "window of 3×3": ("conv", lambda g: winograd(g, 2, 3, g.dynamic(1, 2))),
    "depthwise convolution": ("conv", depthwise),
    "max pooling": ("pooling", lambda g: pooling(g, "MaxPool")),
    "linear layer": ("matmul", lambda g: linear(g, g.dynamic(1, 70))),
    "matmul of two inputs": ("matmul", two_inputs),
    "matrix-vector products": ("matmul", gated_vector),
    "matrix of bytes times a vector": ("matmul", byte_vector),
    "attention": ("attention", lambda g: attention(g, g.size(30, 130), g.size(9, 70))),
    "dynamic attention": ("attention", lambda g: attention(g, *[g.dynamic(2, 40)] * 2)),
    "summed scores": ("attention", summed_scores),
    "masked rows": ("attention", masked_rows),
    "dynamic slice": ("elementwise", cropped),
    "reflected padding": ("elementwise", reflected),
    "layer norm": ("norm", layer_norm),
    "group norm": ("norm", group_norm),
    "softmax of columns": (
        "softmax",
        lambda g: g.op("Softmax", g.input(*g.sizes(3, 5, 20)), axis=1),
    ),
    "long sum": (
        "reduction",
        lambda g: g.op("ReduceSum", g.op("Abs", g.input(6, g.size(22000, 23000)))),
    ),
    "linear resize": ("elementwise", lambda g: resize(g, "linear")),
    "rotation": ("elementwise", rotation),
    "largest k": ("top_k", lambda g: top_k(g, 1)),
    "smallest k": ("top_k", lambda g: top_k(g, 0, (g.dynamic(2, 4), 90))[1]),
    "dynamic k": ("top_k", lambda g: top_k(g, 1, (g.dynamic(2, 4), g.dynamic(20, 90)))[0]),
    "LSTM": ("recurrence", lambda g: recurrent(g, "LSTM", 4)),
    "unsigned QDQ convolution": ("conv", lambda g: quantized_convolution(g, "u1", 1)),
    "signed QDQ convolution": ("conv", lambda g: quantized_convolution(g, "i1", 2)),
    "integer matmul": ("matmul", integer_matmul),
    **{
        kind: ("elementwise", lambda g, kind=kind: function(g, kind))
        for kind in ("Exp", "Tanh", "Erf", "Log")
    },
}


def graph_of(seed, layers=LAYERS):
    graph = Graph(seed)
    for name, (kind, add) in layers.items():
        made = add(graph)
        graph.expected |= dict.fromkeys([made] if isinstance(made, str) else made, (name, kind))
    return graph
