"""Attachments: facts about a compile that cost too much to gather with its `Program`.

Each is made on first request, cached on disk, and saved with the analysis. One that a file lacks,
or holds in another version, is made again when it is asked for.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from iree_insight.errors import InsightError
from iree_insight.toolchain import cache
from iree_insight.toolchain.jobs import run_job

T = TypeVar("T")


@dataclass(frozen=True)
class AttachmentKind(Generic[T]):
    """One kind of attachment. `make` gives its value from the `CompiledModel` and an argument.

    A field may be added to the `schema` with a default. Any other change needs a new `version`. A
    kind that holds weights is not `saved`.
    """

    name: str
    version: int
    schema: type[T]
    make: Callable[[Any, Any], T]
    saved: bool = True

    @classmethod
    def of_job(
        cls, name: str, version: int, schema: type[T], job: str, *, saved: bool = True
    ) -> "AttachmentKind[T]":
        """A kind that a function of `worker/jobs/` makes, through the disk cache.

        The job takes `(request, argument)`, and returns the value as MessagePack.
        """

        def make(model: Any, argument: object) -> T:
            request, files = model.request(), model.program.provenance.data_files
            packed = cache.cached(
                request.key((name, version, argument)),
                lambda: (run_job(job, (request, argument)), files),
                base=request.folder,
            )
            return msgspec.msgpack.decode(packed, type=schema)

        return cls(name, version, schema, make, saved)


class SavedAttachment(msgspec.Struct, frozen=True):
    """`key` is a digest of the argument that the value was made with."""

    kind: str
    version: int
    key: str
    value: Any


class Attachments:
    """Those of one compile. A saved one that this release does not know is saved again as it is."""

    def __init__(self, saved: tuple[SavedAttachment, ...] | None = None) -> None:
        # Nothing is made for a file until the user asks, since viewing one runs no compiler.
        self.is_from_file = saved is not None
        self._saved = {(one.kind, one.version, one.key): one.value for one in saved or ()}
        self._values: dict[tuple[str, int, str], Any] = {}

    def __len__(self) -> int:
        return len(self._saved.keys() | self._values.keys())

    def find(self, kind: AttachmentKind[T], argument: object = None) -> T | None:
        """The value if it is at hand. This never runs a compiler."""
        key = _key(kind, argument)
        if key not in self._values and key in self._saved:
            try:
                self._values[key] = msgspec.convert(self._saved[key], kind.schema, strict=False)
            except msgspec.ValidationError as error:
                raise InsightError(f"The saved {kind.name} is damaged: {error}.") from None
        return self._values.get(key)

    def get(self, kind: AttachmentKind[T], argument: object, make: Callable[[], T]) -> T:
        if (value := self.find(kind, argument)) is not None:
            return value
        value = make()
        if kind.saved:
            self._values[_key(kind, argument)] = value
        return value

    def put(self, kind: AttachmentKind[T], argument: object, value: T) -> None:
        """For the result of a run, which takes the place of the one before."""
        self._saved.pop(_key(kind, argument), None)
        self._values[_key(kind, argument)] = value

    def saved(self) -> tuple[SavedAttachment, ...]:
        made = {key: json_safe(msgspec.to_builtins(one)) for key, one in self._values.items()}
        return tuple(SavedAttachment(*key, value) for key, value in (made | self._saved).items())


def _key(kind: AttachmentKind[Any], argument: object) -> tuple[str, int, str]:
    return kind.name, kind.version, str(cache.key(argument))


def json_safe(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are saved as text, which the schema reads back."""
    if isinstance(value, Mapping):
        return {key: json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
