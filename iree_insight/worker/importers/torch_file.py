"""A `.pt2` as the zip of JSON and raw tensors that it is. Reading it needs no torch."""

import io
import zipfile
import zlib

import numpy as np
from msgspec import Struct

from iree_insight.errors import InsightError
from iree_insight.toolchain.request import Request

# What zipfile raises depends on which field is wrong.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class StoredTensor(Struct, frozen=True):
    """A strided view of one member. `width` is an element's bytes; the rest counts elements.

    The member is in the file of the entry point `function`.
    """

    member: str
    width: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    function: str


class TorchFile:
    """`sizes` has the bytes of each member, by its path below the zip's one folder."""

    def __init__(self, request: Request) -> None:
        self.name, self.function = request.name, request.function
        try:
            self._zip = zipfile.ZipFile(request.path or io.BytesIO(request.content or b""))
        except _DAMAGE:
            raise InsightError(
                f"{self.name} is not a file of torch.export.save, or it is truncated."
            ) from None
        self._members = {one.filename.partition("/")[2]: one for one in self._zip.infolist()}
        self.sizes = {name: one.file_size for name, one in self._members.items()}

    def read(self, member: str) -> bytes:
        try:
            return self._zip.read(self._members[member])
        except (KeyError, *_DAMAGE):
            raise InsightError(f"{self.name} is damaged: cannot read its {member}.") from None

    def elements(self, tensor: StoredTensor) -> bytes:
        """In row-major order, whatever layout the tensor was saved in."""
        data, width = self.read(tensor.member), tensor.width
        strides = [stride * width for stride in tensor.strides]
        try:
            view = np.ndarray(tensor.shape, f"V{width}", data, tensor.offset * width, strides)
        except (TypeError, ValueError):
            raise InsightError(f"{self.name} is damaged: {tensor.member} is too short.") from None
        return view.tobytes()


class TorchFiles:
    """The files of all of a source's programs."""

    def __init__(self, request: Request) -> None:
        self._files = {function: TorchFile(one) for function, one in request.programs.items()}

    def elements(self, tensor: StoredTensor) -> bytes:
        return self._files[tensor.function].elements(tensor)
