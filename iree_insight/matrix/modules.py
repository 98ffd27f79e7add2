"""A source, compiled as far as the matrix pass."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.files import decode, open_text, require_file
from iree_insight.matrix import rewrites
from iree_insight.matrix.sources import BITCODE_MAGICS, Source
from iree_insight.toolchain import cache
from iree_insight.toolchain.llvm import frontend
from iree_insight.toolchain.llvm.arguments import machine_flags
from iree_insight.toolchain.llvm.clang import Clang
from iree_insight.toolchain.llvm.targets import Target, chosen_target

_CXX_SIGNS = re.compile(
    r'\b(namespace|template|class|using|constexpr)\b|::|extern "C"|<\w+>\s*$', re.MULTILINE
)


class Module(msgspec.Struct, frozen=True, dict=True):
    """`machine` is clang's flags for `target`. There is no `text` if nothing was optimised.

    `digests` has the hash of the source's file and of each of the user's headers, by path.
    """

    text: str | None
    target: str
    machine: list[str]
    compiler: str
    digests: dict[str, str] = {}

    def require_same_files(self) -> None:
        """Raises unless a new compile would read what this one read."""
        for name, digest in self.digests.items():
            if cache.file_digest(require_file(name)) != digest:
                raise InsightError(f"{name} has changed since it was analysed. Analyse it again.")


def compile_module(
    clang: Clang, source: Source, named_target: str | None, flags: Sequence[str]
) -> Module:
    if source.text is None:
        data = require_file(source.name).read_bytes()
    else:
        data = source.text.encode(errors="replace")
    digests = {source.name: cache.digest(data)} if source.text is None else {}
    if source.kind == "ir":
        text, target = _read_ir(clang, source.name, data, named_target, flags)
        return _module(clang, text, target, flags, digests)
    target = chosen_target(named_target, flags)
    with open_text(io.BytesIO(data), newline="") as stream:
        text, encoding = stream.read(), stream.encoding
    # clang reads UTF-8 only, with or without a byte order mark.
    as_it_is = source.text is None and encoding.startswith("utf-8")
    given = Path(source.name).absolute() if as_it_is else text  # A stored name is never a flag.
    failures = []
    for language in _languages(source, text, flags):
        try:
            compiled = frontend.compile_source(clang, given, source.name, language, target, flags)
        except InsightError as error:
            if error.line is None:
                raise
            failures.append(error)
        else:
            return _module(clang, compiled.text, target, flags, digests | compiled.digests)
    raise failures[0]


def _module(
    clang: Clang, text: str | None, target: Target, flags: Sequence[str], digests: dict[str, str]
) -> Module:
    return Module(text, str(target), [*target.flags(), *machine_flags(flags)], clang.label, digests)


def _languages(source: Source, text: str, flags: Sequence[str]) -> list[str]:
    """The languages to try compiling the source as, the likelier first."""
    named = [flag[2:] for flag in flags if flag.startswith("-x")]
    if named or source.kind != "c or c++":
        return named[-1:] or [source.kind]
    if standards := [flag for flag in flags if flag.startswith("-std=")]:
        return ["c++" if "++" in standards[-1] else "c"]
    return ["c++", "c"] if _CXX_SIGNS.search(text) else ["c", "c++"]


def _read_ir(
    clang: Clang, name: str, data: bytes, named_target: str | None, flags: Sequence[str]
) -> tuple[str, Target]:
    if data.startswith(BITCODE_MAGICS):
        own = frontend.bitcode_triple(clang, Path(name).absolute())
    else:
        text = rewrites.upgrade_intrinsics(decode(data))
        own, data = rewrites.own_triple(text), text.encode()
    target = chosen_target(named_target, flags, own)
    text = frontend.print_module(clang, data, name, target)
    if "@llvm.matrix.columnwise." in text:  # It was in bitcode.
        text = frontend.print_module(
            clang, rewrites.upgrade_intrinsics(text).encode(), name, target
        )
    overruled = named_target or machine_flags(flags) or target.triple != (own or target.triple)
    return rewrites.without_machine(text) if overruled else text, target
