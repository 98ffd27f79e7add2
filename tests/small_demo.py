"""A stand-in for `demo.source` with the same names and three kernels, for quick examples."""

import numpy as np
import onnx

TEXT = """
<ir_version: 9, opset_import: ["" : 20]>
demo (int64[sequence_length] tokens) => (float[sequence_length, 16] shares) {
  ["/embeddings/Gather"] x = Gather("embeddings.token.weight", tokens)
  ["/head/MatMul"] logits = MatMul(x, "head.weight")
  ["/head/Softmax"] shares = Softmax(logits)
}
"""


def source():
    model, random = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
    for name, shape in {"embeddings.token.weight": (128, 32), "head.weight": (32, 16)}.items():
        values = random.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model
