"""Seeded weights that can be recognised, and a search for them in every form that we know."""

import base64
import binascii
import contextlib
import html
import io
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

TYPES = {"f32": np.float32, "f16": np.float16, "f64": np.float64, "i32": np.int32, "i64": np.int64}
_FLOAT = re.compile(rb"(?<![\d.])\d+\.\d{3,}(?:[eE][-+]?\d+)?")


class Planted:
    """Floats lie between 300 and 900, far from a time or a share. Integers have nine digits."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self.tensors = []

    def tensor(self, dtype, *shape):
        if dtype.startswith("f"):
            values = self._random.uniform(300, 900, shape)
            if dtype == "f16":  # A whole number could be any count.
                values = np.floor(values / 2) + 0.25
        else:
            values = self._random.integers(200_000_000, 900_000_000, shape)
        self.tensors.append(np.asarray(values).astype(TYPES[dtype]))
        return self.tensors[-1]

    def literal(self, dtype, *shape):
        """The values as MLIR spells them, a row to a line."""
        return str(self.tensor(dtype, *shape).tolist()).replace("], ", "],\n    ")

    def found_in(self, output):
        """The planted values in a text, some bytes, a file or a folder, each with its form."""
        content = b"\n".join(_layers(output))
        lower = content.lower()
        floats = np.array([float(one) for one in set(_FLOAT.findall(content))] or [0.0])
        whole = set(re.findall(rb"\d+", content))
        found = []
        for tensor in self.tensors:
            flat = tensor.ravel()
            for at, value in enumerate(flat[:: max(len(flat) // 8, 1)]):
                raw = value.tobytes() if value.itemsize > 2 else flat[:4].tobytes()
                bits = int.from_bytes(value.tobytes(), "little")
                forms = {}
                if len(raw) >= 4 and (value.itemsize > 2 or not at):
                    forms |= {"bytes": raw in content, "hex": raw.hex().encode() in lower}
                if value.itemsize > 2:
                    halves = rb"#%d\W+t?movk\W+t?\w+, #%d, " % (bits & 0xFFFF, bits >> 16 & 0xFFFF)
                    forms["number in hex"] = b"%08x" % bits in lower
                    forms["integer"] = b"%d" % bits in whole
                    forms["halves"] = re.search(
                        halves.replace(b"t?movk", b"[nt\\\\]*movk"), content
                    )
                if tensor.dtype.kind == "f":
                    forms["text"] = (abs(floats / float(value) - 1) < 3e-7).any()
                found += [(value.item(), form) for form, is_there in forms.items() if is_there]
        return found


def _layers(output):
    """The content, and all that is zipped, deflated or escaped inside it."""
    if isinstance(output, Path):
        for file in output.rglob("*") if output.is_dir() else [output]:
            yield from _layers(file.read_bytes())
        return
    content = output.encode() if isinstance(output, str) else output
    if content.startswith(b"PK") and zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from _layers(archive.read(name))
        return
    yield content
    if b"&quot;" in content:
        yield html.unescape(content.decode(errors="replace")).encode()
    for text in re.findall(rb"[A-Za-z0-9+/]{100,}={0,2}", content):
        for window in (47, -15):
            with contextlib.suppress(binascii.Error, zlib.error):
                yield zlib.decompress(base64.b64decode(text), window)
