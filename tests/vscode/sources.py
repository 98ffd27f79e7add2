"""The files that the editor's tests analyse. Each figure that they expect is derived here."""

import json

from tests.verify.models import model, node, normal

BANDWIDTH = "MEMORY_BANDWIDTH_IN_GB_PER_S"

# With n rows, this reads n × 250 floats and writes as many: 2,000 n bytes, and a result of 1,000 n.
DOUBLE = """func.func @main(%x: tensor<?x250xf32>) -> tensor<?x250xf32> {
  %y = arith.addf %x, %x : tensor<?x250xf32>
  return %y : tensor<?x250xf32>
}
"""
BROKEN = DOUBLE.replace("%x, %x", "%x, %nothing")

# The host must read a number on line 5 before it can choose a branch, which is a finding.
WAITS = """func.func @main(%x: tensor<250xf32>) -> tensor<250xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %y = arith.addf %x, %x : tensor<250xf32>
  %first = tensor.extract %y[%c0] : tensor<250xf32>
  %positive = arith.cmpf ogt, %first, %zero : f32
  %z = scf.if %positive -> tensor<250xf32> {
    %square = arith.mulf %y, %y : tensor<250xf32>
    scf.yield %square : tensor<250xf32>
  } else {
    %power = math.exp %y : tensor<250xf32>
    scf.yield %power : tensor<250xf32>
  }
  return %z : tensor<250xf32>
}
"""

# A matrix is 8 vectors of 128 bits, or 4 of 256. Line 3 loads two matrices and stores one, and
# each vector of the product takes 4 multiplies and 3 additions.
PRODUCT = """typedef double m4 __attribute__((matrix_type(4, 4)));
void product(const m4 *a, const m4 *b, m4 *restrict c) {
  *c = *a * *b;
}
"""
AT_128 = "8 stores, 16 loads, 56 compute ops · 128-bit registers"
AT_256 = "4 stores, 8 loads, 28 compute ops · 256-bit registers"
TARGET = "aarch64-linux-gnu"


def board(gb_per_s):
    """A device file. With no cache and no overhead, time is bytes over this bandwidth."""
    device = {"ID": 0, "Type": "CPU", BANDWIDTH: gb_per_s, "DISPATCH_OVERHEAD_IN_NS": 0}
    device |= {"L1_CACHE_SIZE_IN_BYTES": 1024, "L2_CACHE_SIZE_IN_BYTES": 0}
    return json.dumps([device | {"L3_CACHE_SIZE_IN_BYTES": 0, "EFFICIENCY_ELEMENTWISE": 1}])


# IREE knows neither op, and names only the first.
UNSUPPORTED = """func.func @main(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %0 = torch.operator "acme.twist"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  %1 = torch.operator "acme.turn"(%0) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %1 : !torch.vtensor<[4],f32>
}
"""

# As a framework exports it. The op on line 5 is unknown, and m.py is not on this machine.
LOCATED = """#twist = loc("twist"("/src/m.py":40:8))
func.func @main(%x: !torch.vtensor<[4],f32> loc("x")) -> !torch.vtensor<[4],f32> {
  %0 = torch.aten.relu %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32> loc(FIRST)
  // A comment may have a loc( that is never closed.
  %1 = torch.operator "acme.twist"(%0) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> loc(OWN)
  return %1 : !torch.vtensor<[4],f32> loc(unknown)
} loc(unknown)
"""  # noqa: E501


def two_layers():
    """In ONNX. `wide` has 32 times the multiplications of `narrow`."""
    nodes = [node("MatMul", "x w", "h", "wide"), node("MatMul", "h v", "y", "narrow")]
    weights = {"w": normal(512, 256) / 16, "v": normal(256, 16) / 16}
    return model(nodes, {"x": normal(64, 512)}, weights).SerializeToString()
