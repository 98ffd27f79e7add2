"""What one of our own kernels says of itself in the IR, where its code is only an object file."""

from msgspec import Struct

from iree_insight.program.schema import Count, TensorOp

ATTRIBUTE = "insight.layer"
"""The attribute of the call to the kernel's function, which holds a `LinkedLayer` as JSON."""
REWRITE = "linked-kernels"
LEFT_TO_IREE = "IREE's own code"
"""The implementation of a layer that gets no kernel of ours."""


class LinkedBuffer(Struct, frozen=True, array_like=True):
    dtype: str
    extent: Count
    touched: Count
    write: bool


class LinkedLayer(Struct, frozen=True):
    """`key` stands for its structure, types and shapes. It has a buffer for each binding.

    The values of a `Count` are positions among the call's operands.
    """

    key: str
    kind: str
    implementation: str
    tensor_ops: tuple[TensorOp, ...]
    buffers: tuple[LinkedBuffer, ...]
    scalar_ops: tuple[str, ...]
    product_share: float
