"""Small models, written op by op so that a test can state a model in a few lines."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_DTYPES = {"f32": np.float32, "f16": np.float16, "i8": np.int8, "i32": np.int32}


def tensor(shape, dtype="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{dtype}>"


class Function:
    """Each method writes an op and returns its value's name. Names count up, as a printer's do."""

    def __init__(self, name="main"):
        self.name, self.arguments, self.lines, self.globals, self.types = name, [], [], [], {}

    def _new(self, shape, dtype):
        name = f"%{len(self.types)}"
        self.types[name] = (tuple(shape), dtype)
        return name

    def type(self, value):
        return tensor(*self.types[value])

    def op(self, text, shape, dtype="f32"):
        name = self._new(shape, dtype)
        self.lines.append(f"{name} = {text.replace('$type', self.type(name))}")
        return name

    def argument(self, *shape, dtype="f32"):
        name = self._new(shape, dtype)
        self.arguments.append(f"{name}: {self.type(name)}")
        return name

    def weight(self, *shape, dtype="f32", seed=0):
        values = np.random.default_rng(seed).integers(-99, 99, shape)
        data = values.astype(_DTYPES.get(dtype, np.int8)).tobytes().hex()
        return self.op(f'arith.constant dense<"0x{data}"> : $type', shape, dtype)

    def parameter(self, key, *shape):
        symbol, kind = f"@{self.name}_{key}", tensor(shape)
        self.globals.append(
            f'util.global private {symbol} = #flow.parameter.named<"model"::"{key}"> : {kind}'
        )
        return self.op(f"util.global.load {symbol} : $type", shape)

    def splat(self, value, shape):
        return self.op(f"arith.constant dense<{value}> : $type", shape)

    def apply(self, op, *values, dtype=None):
        """An elementwise op, or with `dtype` a cast. MLIR would fold a bare one on constants."""
        shape, given = self.types[values[0]]
        empty = self.op("tensor.empty() : $type", shape, dtype or given)
        names = [f"%in{index}" for index in range(len(values))]
        signature = f"{given} to {dtype}" if dtype else given
        body = (
            f"({', '.join(f'{name}: {given}' for name in names)}, %out: {dtype or given}) {{ "
            f"%y = {op} {', '.join(names)} : {signature} linalg.yield %y : {dtype or given} }}"
        )
        inputs = f"ins({', '.join(values)} : {', '.join(map(self.type, values))})"
        return self.op(f"linalg.map {inputs} outs({empty} : $type) {body}", shape, dtype or given)

    def _structured(self, op, inputs, shape, suffix="", result=True):
        zero, kinds = self.splat(0.0, shape), ", ".join(map(self.type, inputs))
        operands = f"ins({', '.join(inputs)} : {kinds}) outs({zero} : $type)"
        return self.op(f"{op} {operands} {'-> $type' if result else suffix}", shape)

    def matmul(self, left, right):
        shape = self.types[left][0][0], self.types[right][0][1]
        return self._structured("linalg.matmul", [left, right], shape)

    def conv(self, image, filters):
        (n, h, w, _), (kh, kw, _, channels) = self.types[image][0], self.types[filters][0]
        shape = n, h - kh + 1, w - kw + 1, channels
        return self._structured("linalg.conv_2d_nhwc_hwcf", [image, filters], shape)

    def transpose(self, value):
        shape = self.types[value][0][::-1]
        return self._structured("linalg.transpose", [value], shape, "permutation = [1, 0]", False)

    def broadcast(self, value, size, axis=0):
        shape = list(self.types[value][0])
        shape.insert(axis, size)
        return self._structured("linalg.broadcast", [value], shape, f"dimensions = [{axis}]", False)

    def sum(self, value, axis=1):
        shape = [size for at, size in enumerate(self.types[value][0]) if at != axis]
        op = "linalg.reduce { arith.addf }"
        return self._structured(op, [value], shape, f"dimensions = [{axis}]", False)

    def concat(self, axis, *values):
        shape = list(self.types[values[0]][0])
        shape[axis] = sum(self.types[value][0][axis] for value in values)
        kinds = ", ".join(map(self.type, values))
        return self.op(f"tensor.concat dim({axis}) {', '.join(values)} : ({kinds}) -> $type", shape)

    def pad(self, value, margins):
        shape = [size + 2 * more for size, more in zip(self.types[value][0], margins, strict=True)]
        zero, indices = f"%zero{len(self.types)}", (f"%i{i}: index" for i in range(len(shape)))
        self.lines.append(f"{zero} = arith.constant 0.0 : f32")
        body = f"{{ ^bb0({', '.join(indices)}): tensor.yield {zero} : f32 }}"
        text = f"tensor.pad {value} low{margins} high{margins} {body} : {self.type(value)} to $type"
        return self.op(text, shape)

    def returning(self, *values):
        kinds = ", ".join(map(self.type, values))
        head = f"func.func @{self.name}({', '.join(self.arguments)}) -> ({kinds}) {{"
        body = (f"  {line}" for line in (*self.lines, f"return {', '.join(values)} : {kinds}"))
        return "\n".join((*self.globals, head, *body, "}\n"))


def onnx_chain(ops, *, naming="{op}_{index}", rows=8, width=32):
    """One node after the other. An op is a type, or `("MatMul", seed)` or `("Add", seed)`.

    `naming` may use a node's position, so that an insertion renumbers all that follow.
    """
    nodes, weights, value = [], [], "x"
    for index, op in enumerate(ops):
        kind, seed = (op, None) if isinstance(op, str) else op
        inputs = [value]
        if seed is not None:
            shape = (width, width) if kind == "MatMul" else (width,)
            data = np.random.default_rng(seed).standard_normal(shape, np.float32)
            inputs.append(naming.format(op="weight", index=index, seed=seed))
            weights.append(numpy_helper.from_array(data, inputs[-1]))
        value = f"value_{index}"
        nodes.append(
            helper.make_node(kind, inputs, [value], naming.format(op=kind, index=index, seed=seed))
        )
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows, width])]
        for name in ("x", value)
    )
    graph = helper.make_graph(nodes, "chain", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
