"""What a compile was made from: enough to make it again, with changes."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from iree_insight.device.choose import DeviceLike, choose, system_of
from iree_insight.device.description import DeviceDesc, SystemDesc
from iree_insight.device.flags import codegen_flags, target_flags
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.program.narrowing import is_storage
from iree_insight.toolchain import flags as compile_flags
from iree_insight.toolchain.archives import Archive, Parameters, archives_of
from iree_insight.toolchain.compilers import find_compiler
from iree_insight.toolchain.request import Request


class SourceMissing(InsightError):
    """A compile's source is gone or has changed. `cause` says so, and names no remedy."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Analyse the model again.")
        self.cause = cause


@dataclass(frozen=True)
class Recipe:
    """`source` has no flags, and `flags` are the user's own. Without a `system` there is no ID.

    `target` has the flags that name the compile's target, where they are not the device's.
    `codegen` likewise has those that only code generation reads.
    `archives` hold the external parameters, which no compile reads.
    """

    source: Request
    flags: tuple[str, ...] = ()
    system: SystemDesc | None = None
    device_id: int | None = None
    target: tuple[str, ...] | None = None
    archives: tuple[Archive, ...] = ()
    codegen: tuple[str, ...] | None = None

    @property
    def device(self) -> DeviceDesc | None:
        return None if self.system is None else choose(self.system, self.device_id)

    def request(self) -> Request:
        if self.source.is_dumps:
            if self.flags:
                raise InsightError(
                    f"{self.source.name} is compiled already, so flags cannot change it."
                )
            return self.source
        complete = compile_flags.complete(self.flags, self._target_flags())
        return msgspec.structs.replace(self.source, flags=complete)

    def _target_flags(self) -> tuple[str, ...]:
        if self.target is not None:
            return self.target
        device = self.device
        return tuple(target_flags(device)) if device else ()

    @property
    def codegen_flags(self) -> tuple[str, ...]:
        """Those that the kernels' code is generated with, beside the request's."""
        if self.codegen is not None:
            return self.codegen
        device = self.device
        return codegen_flags(device) if device else ()

    @property
    def device_flags(self) -> tuple[str, ...]:
        """What the same code needs beside the user's flags, where no device is given."""
        return (*self._target_flags(), *(self.codegen or ()))

    def estimated_for(self, device: DeviceLike | None, id: int | None = None) -> "Recipe":
        """Like `with_device`, but it compiles for the same target, and to the same code."""
        moved, target = self.with_device(device, id), self._target_flags()
        if moved.codegen_flags != self.codegen_flags:
            moved = replace(moved, codegen=self.codegen_flags)
        return moved if moved._target_flags() == target else replace(moved, target=target)

    def with_device(self, device: DeviceLike | None, id: int | None = None) -> "Recipe":
        """For this device, or the one of a system that has this ID, or else its lowest."""
        if device is None and id is None:
            return self
        system = self.system if device is None and self.system else system_of(device)
        chosen = choose(system, id).id
        return replace(self, system=system, device_id=chosen, target=None, codegen=None)

    def with_flags(self, flags: Sequence[str]) -> "Recipe":
        """These flags as well, in place of any of the same name."""
        return replace(self, flags=compile_flags.merged(self.flags, flags))

    def with_rewrites(self, rewrites: str | Iterable[str]) -> "Recipe":
        """These as well, after its own. A format for the weights replaces any, and comes first."""
        given = [rewrites] if isinstance(rewrites, str) else rewrites
        names = [*self.source.rewrites, *map(str, given)]
        formats = [*filter(is_storage, names)]
        others = dict.fromkeys(name for name in names if name not in formats)
        source = msgspec.structs.replace(self.source, rewrites=(*formats[-1:], *others))
        return replace(self, source=source)

    def with_compiler(self, compiler: PathLike | None) -> "Recipe":
        if compiler is None:
            return self
        found = find_compiler(compiler)
        if found and (before := self.source.compiler):  # Giving a compiler vouches for no flag.
            found = msgspec.structs.replace(found, refused=before.refused)
        return replace(self, source=msgspec.structs.replace(self.source, compiler=found))

    def with_parameters(self, parameters: Parameters | None) -> "Recipe":
        return self if parameters is None else replace(self, archives=archives_of(parameters))

    def require_source(self, sha256: str) -> None:
        """Raises unless the source is at hand, with the content that this hash was taken of."""
        source = self.source
        if source.content is not None:
            return
        if source.path is None:
            raise SourceMissing(f"This needs {source.name}, which was not saved as a file.")
        try:
            with Path(source.path).open("rb") as stream:
                found = hashlib.file_digest(stream, "sha256").hexdigest()
        except (OSError, ValueError):
            raise SourceMissing(f"This needs {source.path}, which is gone.") from None
        if found != sha256:
            raise SourceMissing(f"{source.path} has changed since it was analysed.")
