"""The jobs that read and write parameter archives, with IREE's own code where it can."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from iree.runtime import ParameterIndex, ParameterIndexEntry

from iree_insight.errors import InsightError
from iree_insight.files import require_file
from iree_insight.program.arrays import Array, decode, numpy_dtype
from iree_insight.program.values import (
    ArchiveEntry,
    ArchiveListing,
    Contents,
    Facts,
    WantedParameter,
)
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers import gguf
from iree_insight.worker.importers.torch_file import TorchFiles
from iree_insight.worker.importers.torch_model import import_torch
from iree_insight.worker.narrowing.encoding import encode
from iree_insight.worker.readers.value_statistics import describe


def list_archives(paths: list[str], folder: Path) -> bytes:
    """An `ArchiveListing` for each."""
    return msgspec.msgpack.encode([*map(_listing, paths)])


def _listing(path: str) -> ArchiveListing:
    if not _is_gguf(path):
        found = _entries(path)
        header = _safetensors_header(path) if path.lower().endswith(".safetensors") else {}
        return ArchiveListing(
            {key: _stated(one.length, header.get(key, one.metadata)) for key, one in found.items()}
        )
    tensors = _gguf_tensors(path)
    entries = {
        key: ArchiveEntry(
            None if one.data is None else len(one.data), one.dtype, one.shape, one.is_quantized
        )
        for key, one in tensors.items()
    }
    return ArchiveListing(entries, all(one.is_read_by_iree for one in tensors.values()))


class _Metadata(msgspec.Struct):
    dtype: str | None = None
    shape: tuple[int, ...] | None = None


def _safetensors_header(path: str) -> dict[str, bytes]:
    """The JSON of each entry. IREE's reader keeps only where its bytes lie."""
    with Path(path).open("rb") as stream:
        text = stream.read(int.from_bytes(stream.read(8), "little"))
    try:
        header = msgspec.json.decode(text.rstrip(b"\0"), type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, ValueError) as error:
        raise InsightError(f"Cannot read the header of {path}: {error}.") from None
    return {key: bytes(entry) for key, entry in header.items()}


def _stated(length: int, metadata: bytes) -> ArchiveEntry:
    """In a `.irpa`, IREE's Python and iree-turbine put the JSON after a prefix."""
    try:
        stated = msgspec.json.decode(re.sub(rb"^\w+:", b"", metadata), type=_Metadata)
    except (msgspec.DecodeError, ValueError):
        return ArchiveEntry(length)
    return ArchiveEntry(length, stated.dtype, stated.shape)


def write_archive(payload: tuple[Request | None, list[str], Contents, str], folder: Path) -> bytes:
    """Writes a `.irpa` at the last path, from some archives, or else from the `.pt2` itself."""
    request, sources, contents, path = payload
    own, index = own_reader(request) if request else None, ParameterIndex()
    announce("writing the weights")
    for key, scheme in contents.items():
        data = own(key) if own else parameter_bytes(sources, key)
        assert data is not None
        if scheme is None:
            index.add_buffer(key, data)
            continue
        parts = encode(key, decode(data, scheme.type, splat=False), scheme)
        for name, values in zip(scheme.parts(key), parts, strict=True):
            index.add_buffer(name, values.reshape(-1).view("u1"))
    index.create_archive_file(path)
    return b""


def read_parameter(payload: tuple[Request | None, WantedParameter], folder: Path) -> bytes:
    """Its elements, as numpy holds them."""
    request, wanted = payload
    return _reader(request)(wanted).tobytes()


def describe_parameters(
    payload: tuple[Request | None, tuple[WantedParameter, ...]], folder: Path
) -> bytes:
    """`Facts` for each; None where numpy lacks its type."""
    request, parameters = payload
    read = _reader(request)
    announce("reading the values")
    facts: list[Facts | None] = []
    for wanted in parameters:
        try:
            numpy_dtype(wanted.type.dtype)
        except InsightError:
            facts.append(None)
        else:
            facts.append(describe(read(wanted), wanted.type))
    return msgspec.msgpack.encode(facts)


def own_reader(request: Request) -> Callable[[str], bytes]:
    file, stored = TorchFiles(request), import_torch(request).weights

    def read(key: str) -> bytes:
        if key not in stored:
            raise InsightError(f"{request.name} has no values for {key}.")
        return file.elements(stored[key])

    return read


def _reader(request: Request | None) -> Callable[[WantedParameter], Array]:
    """`request` is the source, if any parameter is to come from it."""
    own = own_reader(request) if request else None

    def read(wanted: WantedParameter) -> Array:
        if (origin := wanted.narrowed) is not None:
            key, scheme = origin.key, origin.scheme
            parts = encode(key, read(WantedParameter(key, scheme.type, wanted.archives)), scheme)
            return parts[[*scheme.parts(key)].index(wanted.key)].reshape(-1)
        if own and not wanted.archives:
            return decode(own(wanted.key), wanted.type, splat=False)
        paths = [archive.path for archive in wanted.archives]
        if (data := parameter_bytes(paths, wanted.key)) is None:
            raise InsightError(f"{wanted.key} is not in {wanted.archives[0].path}.")
        return decode(data, wanted.type, splat=False)

    return read


def parameter_bytes(paths: Iterable[str], key: str) -> bytes | memoryview | None:
    """From the first of these archives that has the key."""
    return next((data for path in paths if (data := _data(path, key)) is not None), None)


def _data(path: str, key: str) -> bytes | memoryview | None:
    if _is_gguf(path):
        return tensor.data if (tensor := _gguf_tensors(path).get(key)) else None
    if (entry := _entries(path).get(key)) is None:
        return None
    if entry.is_splat:
        return bytes(entry.splat_pattern * (entry.length // len(entry.splat_pattern)))
    return memoryview(entry.file_view)


def _is_gguf(path: str) -> bool:
    return Path(path).suffix.lower() == ".gguf"


@functools.cache
def _gguf_tensors(path: str) -> dict[str, gguf.Tensor]:
    require_file(path)
    return gguf.read_tensors(path)


@functools.cache
def _entries(path: str) -> dict[str, ParameterIndexEntry]:
    return dict(_opened(path).items())


@functools.cache  # An entry is valid for as long as its index lives.
def _opened(path: str) -> ParameterIndex:
    return load_archive(ParameterIndex(), path)


def load_archive(index: ParameterIndex, path: str) -> ParameterIndex:
    require_file(path)
    try:
        index.load(path, format=Path(path).suffix.lower().lstrip("."))
    except (RuntimeError, ValueError, IndexError) as error:
        status = re.search(r"\b[A-Z_]{5,}; (.*)", str(error))
        cause = status[1] if status else str(error)
        raise InsightError(f"IREE cannot read {path}: {cause[:300]}", log=str(error)) from None
    return index
