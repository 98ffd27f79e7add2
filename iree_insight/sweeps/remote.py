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
from iree_insight.model.compile import compile_program, read_program
from iree_insight.toolchain import cache, flags, process, versions
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.parallel import run_on
from iree_insight.toolchain.request import Request, make_request

_HOST_FLAG = "--iree-llvmcpu-target-cpu=host"


@dataclass(frozen=True)
class RemoteRequest:
    """A request with all that it reads. `beside` is by path from the source, `named` by flag."""

    request: bytes
    source: bytes
    beside: dict[str, bytes]
    named: dict[str, bytes]
    versions: dict[str, str]
    host: str
    host_name: str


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
        return run_on(executor, read_remote, _pack(request, source, beside))

    return read


def _data_files(model: bytes) -> list[str]:
    listed = run_job("iree_insight.worker.jobs.onnx_files:data_files", model)
    return msgspec.msgpack.decode(listed, type=list[str])


def _pack(request: Request, source: bytes, beside: dict[str, bytes]) -> RemoteRequest:
    paths = (path for path in flags.named_files(request.flags) if path.is_file())
    named = {str(path): path.read_bytes() for path in paths}
    bare = msgspec.msgpack.encode(replace(request, content=None))
    name = _host_name() if _HOST_FLAG in request.flags else ""
    return RemoteRequest(bare, source, beside, named, request.versions(), versions.host_cpu(), name)


def _host_name() -> str:
    """What IREE calls this machine's CPU."""
    empty = make_request("func.func @empty() { return }", None, flags.complete([]))
    return next(
        (target.arch for target in compile_program(empty).targets if target.arch), "generic"
    )


def read_remote(remote: RemoteRequest) -> bytes:
    """On a worker: the packed `Reading`."""
    request = msgspec.msgpack.decode(remote.request, type=Request)
    if request.versions() != remote.versions:
        raise InsightError(f"A worker has {request.versions()}, and the client {remote.versions}.")
    words = list(request.flags)
    if versions.host_cpu() != remote.host:
        words = [
            w.replace("=host", f"={remote.host_name}") if w == _HOST_FLAG else w for w in words
        ]
    with process.scratch() as folder:
        for index, (name, content) in enumerate(remote.named.items()):
            copy = _write(folder / f"named{index}", Path(name).name, content)
            words = [flags.with_file(word, name, str(copy)) for word in words]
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
