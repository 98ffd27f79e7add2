"""A compile on an executor whose workers may share no folder, cache or CPU with this machine."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.files import require_file
from iree_insight.model.compile import read_program
from iree_insight.model.host_cpu import named_cpu_flags
from iree_insight.toolchain import cache, flags, process, versions
from iree_insight.toolchain.flag_paths import named_folders, named_paths
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.parallel import run_on
from iree_insight.toolchain.request import Request


@dataclass(frozen=True)
class RemoteRequest:
    """A request with all that it reads. `beside` is by path from the source.

    `named` has each file or folder that a flag names, as files by their path from its parent.
    """

    request: bytes
    source: bytes
    beside: dict[str, bytes]
    named: dict[str, dict[Path, bytes]]
    versions: dict[str, str]
    host: str
    cpu_flags: tuple[str, ...]


def reader(executor: Executor) -> Callable[[Request], bytes]:
    """A function for `compile_program` that has `executor` do the work, and waits for it."""
    local = isinstance(executor, ThreadPoolExecutor | ProcessPoolExecutor)
    # All points have the same source, so each content of its files is held once.
    contents: dict[str, bytes] = {}
    names = functools.cache(_data_files)

    def content_of(path: Path) -> bytes:
        data = require_file(path).read_bytes()
        return contents.setdefault(cache.digest(data), data)

    def read(request: Request) -> bytes:
        if request.is_dumps:  # Nothing is compiled.
            return read_program(request)
        if local:
            return run_on(executor, read_program, request)
        source = content_of(Path(request.path)) if request.path else request.content or b""
        listed = names(source) if request.format == "onnx" else []
        beside = {name: content_of(request.folder / name) for name in listed}
        others = tuple(
            replace(one, path=None, content=content_of(Path(one.path))) if one.path else one
            for one in request.others
        )
        return run_on(executor, read_remote, _pack(replace(request, others=others), source, beside))

    return read


def _data_files(model: bytes) -> list[str]:
    listed = run_job("iree_insight.worker.jobs.onnx_files:data_files", model)
    return msgspec.msgpack.decode(listed, type=list[str])


def _pack(request: Request, source: bytes, beside: dict[str, bytes]) -> RemoteRequest:
    folders = named_folders(request.flags)
    named = {
        str(path): {f.relative_to(path.parent): f.read_bytes() for f in folders.get(path, [path])}
        for path in named_paths(request.flags)
        if path in folders or path.is_file()
    }
    bare = msgspec.msgpack.encode(replace(request, content=None))
    cpu_flags = named_cpu_flags(request)
    host = versions.host_cpu()
    return RemoteRequest(bare, source, beside, named, request.versions(), host, cpu_flags)


def read_remote(remote: RemoteRequest) -> bytes:
    """On a worker: the packed `Reading`."""
    request = msgspec.msgpack.decode(remote.request, type=Request)
    if request.versions() != remote.versions:
        raise InsightError(f"A worker has {request.versions()}, and the client {remote.versions}.")
    words = list(request.flags)
    if versions.host_cpu() != remote.host:
        words = [*flags.merged(words, remote.cpu_flags)]
    with process.scratch() as folder:
        for index, (name, files) in enumerate(remote.named.items()):
            (home := folder / f"named{index}").mkdir()
            for path, content in files.items():
                _write(home, str(path), content)
            words = [flags.with_file(word, name, str(home / Path(name).name)) for word in words]
        for name, content in remote.beside.items():
            _write(folder / "source", name, content)
        path = _write(folder / "source", Path(request.name).name, remote.source)
        return read_program(replace(request, path=str(path), flags=tuple(words)))


def _write(folder: Path, name: str, content: bytes) -> Path:
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InsightError(f"The data file {name!r} lies outside the model's folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
