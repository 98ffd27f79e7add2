"""The one way to cache a value that follows from an immutable object."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_RECENT_RESULTS = 4096


def derived(compute: F) -> F:
    """Keeps each result on the function's first argument, so that it lives as long as that does.

    Further arguments are positional and hashable. Results are shared: treat them as read-only. For
    an attribute, put `@property` above this.
    """

    name = f"{compute.__module__}.{compute.__qualname__}"

    @functools.wraps(compute)
    def cached(owner: Any, *arguments: Hashable) -> Any:
        results = owner.__dict__
        key = (name, arguments) if arguments else name
        if key not in results:
            results[key] = compute(owner, *arguments)
        return results[key]

    return cast(F, cached)


def last_derived(owner: Any, name: Hashable, needs: object, compute: Callable[[], T]) -> T:
    """Keeps one large result on `owner`, for as long as what it `needs` stays equal."""
    key = (__name__, name)
    kept = owner.__dict__.get(key)
    if kept is None or kept[0] != needs:
        kept = owner.__dict__[key] = needs, compute()
    return cast(T, kept[1])


def recently_derived(compute: F) -> F:
    """Like `derived`, but keeps only the latest results, for arguments that a user picks."""

    @derived
    @functools.wraps(compute)
    def recent(owner: Any) -> Callable[..., Any]:
        return functools.lru_cache(_RECENT_RESULTS)(functools.partial(compute, owner))

    return cast(F, functools.wraps(compute)(lambda owner, *arguments: recent(owner)(*arguments)))
