"""The job that reads the example inputs of a `.pt2`."""

from pathlib import Path

import msgspec
import torch

from iree_insight.toolchain.request import Request
from iree_insight.worker.importers.torch_file import TorchFile
from iree_insight.worker.importers.torch_loading import load_examples


def read_examples(request: Request, folder: Path) -> bytes:
    """By argument position: torch's name of the element type, the shape, and the elements."""
    found = {}
    for position, tensor in load_examples(TorchFile(request)).items():
        flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
        data = flat.view(torch.uint8).numpy().tobytes()
        found[position] = str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), data
    return msgspec.msgpack.encode(found)
